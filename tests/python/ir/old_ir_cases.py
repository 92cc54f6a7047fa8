"""Small models for the layers of IR versions 2 to 7. Each takes an OldIr, and works out every layer's result."""

import itertools
import math

import numpy as np
from ir_text import attributes_text
from old_ir_text import OldIr

CASES = {}


def case(version, dtype="float32"):
    def decorate(build):
        def built():
            net = OldIr(version, dtype)
            build(net)
            return net

        CASES[build.__name__] = built
        return built

    return decorate


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def channels(values):
    return np.reshape(values, (-1, 1, 1))


def windows(x, kernel, strides, before, after, dilations=(1, 1), filler=0.0):
    """[N, C, rows, columns, kernel...]"""
    padded = np.pad(x, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=filler)
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(padded, spans, (2, 3))
    return every[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def convolved(x, w, *geometry, groups=1):
    parts = zip(np.split(windows(x, w.shape[2:], *geometry), groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwyx,ocyx->nohw", *part) for part in parts], 1)


def deconvolved(x, w, stride, groups=1):
    """The full result, before any cropping."""
    (n, _, height, width), kernel = x.shape, w.shape[2]
    y = np.zeros((n, w.shape[1] * groups, (height - 1) * stride + kernel, (width - 1) * stride + kernel))
    parts = list(zip(np.split(x, groups, 1), np.split(w, groups), strict=True))
    for row, column in itertools.product(range(kernel), repeat=2):
        tap = np.concatenate([np.einsum("nchw,co->nohw", a, b[:, :, row, column]) for a, b in parts], 1)
        y[:, :, row : row + height * stride : stride, column : column + width * stride : stride] += tap
    return y


def resized(x, sizes, weights):
    """`weights(positions, source size, target size)` is the weight of each source pixel in each target pixel."""
    rows, columns = (
        weights(np.arange(to)[:, None], np.arange(size), size, to) for size, to in zip(x.shape[2:], sizes, strict=True)
    )
    return (rows / rows.sum(1, keepdims=True)) @ x @ (columns / columns.sum(1, keepdims=True)).T


def triangle(distance):
    return np.maximum(1 - np.abs(distance), 0)


def planar(**pairs):
    return {f"{name}-{axis}": size for name, pair in pairs.items() for axis, size in zip("yx", pair, strict=True)}


@case(2)
def windows_of_version_2(n):
    x, v = n.x(1, 4, 8, 10)
    w, bias = n.w(6, 2, 3, 2), n.w(6)
    data = planar(kernel=(3, 2), stride=(2, 1), pad=(1, 0), dilation=(1, 2)) | {"output": 6, "group": 2}
    y = convolved(v, w, (2, 1), (1, 0), (1, 0), (1, 2), groups=2) + channels(bias)
    n.layer("Convolution", [x], y, data | {"stride": "1,1,2,1"}, weights=w, biases=bias)
    # Only the port tells of the padding at the end.
    w = n.w(2, 4, 3, 3)
    data = planar(kernel=(3, 3), stride=(2, 2), pad=(0, 0)) | {"output": 2}
    n.layer("Convolution", [x], convolved(v, w, (2, 2), (0, 0), (1, 1)), data, weights=w)
    n.layer("Convolution", [x], convolved(v, w, (2, 2), (0, 0), (2, 1)), data | {"pad-b": 2, "pad-r": 1}, weights=w)
    data = planar(kernel=(3, 3), stride=(2, 2)) | {"pool-method": "max"}
    for after in [(1, 1), (0, 0)]:
        n.layer("Pooling", [x], windows(v, (3, 3), (2, 2), (0, 0), after, filler=-np.inf).max((4, 5)), data)


@case(2)
def elements_named_after_layers(n):
    x, v = n.x(2, 3, 4, 5)
    w = n.w(2, 60)
    blob = f"<weights{n.place(w)}/>"
    n.layer("InnerProduct", [x], v.reshape(2, 60) @ w.T, inner=f'<fc_data out-size="2"/>{blob}')
    n.layer("Power", [x], 2 * v + 1, inner='<power_data power="1" scale="2" shift="1"/>')
    crops = '<crop-data><crop axis="2" offset="1" dim="2"/><crop axis="3" offset="2" dim="3"/></crop-data>'
    n.layer("Crop", [x], v[:, :, 1:3, 2:5], inner=crops)


@case(5, "float16")
def convolutions(n):
    x, v = n.x(2, 4, 6, 7)
    w, bias = n.w(3, 4, 3, 3), n.w(3)
    data = {"kernel": [3, 3], "strides": [2, 2], "output": 3, "pads_begin": [0, 1], "pads_end": [1, 1]}
    y = convolved(v, w, (2, 2), (0, 1), (1, 1)) + channels(bias)
    n.layer("Convolution", [x], y, data | {"auto_pad": "same_upper"}, weights=w, biases=bias)
    w, bias = n.w(4, 3, 3, 3), n.w(6)
    full = deconvolved(v, w, 2, groups=2) + channels(bias)
    data = {"kernel": [3, 3], "strides": [2, 2], "output": 6, "group": 2, "pads_begin": [1, 1], "pads_end": [1, 1]}
    n.layer("Deconvolution", [x], full[:, :, 1:-1, 1:-1], data, weights=w, biases=bias)
    n.layer("Deconvolution", [x], full[:, :, 1:, 1:], data, weights=w, biases=bias)
    n.layer("Deconvolution", [x], full[:, :, :-1, :-1], data | {"auto_pad": "same_upper"}, weights=w, biases=bias)


@case(4)
def averages(n):
    x, v = n.x(1, 3, 6, 7)
    data = {"kernel": [3, 3], "strides": [2, 2], "pool-method": "avg", "pads_begin": [1, 1], "pads_end": [1, 1]}
    inside = windows(v, (3, 3), (2, 2), (1, 1), (2, 1), filler=np.nan)
    n.layer("Pooling", [x], np.nanmean(inside, (4, 5)), data | {"exclude-pad": "true", "rounding_type": "ceil"})
    # The padding counts, but not what the last window covers beyond it.
    padded = windows(np.pad(v, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 2), (0, 0), (1, 0), filler=np.nan)
    n.layer("Pooling", [x], np.nanmean(padded, (4, 5)), data | {"exclude-pad": "false"})
    n.layer("Pooling", [x], np.nanmean(padded, (4, 5))[:, :, :3], data | {"rounding_type": "floor"})
    at_end = windows(v, (3, 3), (2, 2), (0, 0), (1, 0), filler=np.nan)
    n.layer("Pooling", [x], np.nanmean(at_end, (4, 5)), data | {"pads_begin": [0, 0], "pads_end": [1, 0]})


@case(5)
def resampling(n):
    x, v = n.x(1, 2, 4, 6)
    pads = {"pad_beg": 0, "pad_end": 0}
    corners = lambda i, j, size, to: triangle(i * (size - 1) / (to - 1) - j)  # noqa: E731
    n.layer("Interp", [x], resized(v, (7, 9), corners), pads | {"height": 7, "width": 9})
    n.layer("Interp", [x], resized(v[:, :, 1:, 1:], (5, 9), corners), pads | {"pad_beg": -1, "zoom_factor": 2})
    y = resized(v, (8, 12), lambda i, j, size, to: triangle(i * size / to - j))
    n.layer("Interp", [x], y, pads | {"align_corners": 0, "factor": 2.0, "height": 0, "width": 0})
    nearest, linear = ({"type": f"caffe.ResampleParameter.{name}", "antialias": 0} for name in ["NEAREST", "LINEAR"])
    n.layer("Resample", [x], v.repeat(2, 2).repeat(2, 3), nearest | {"factor": 2.0})
    n.layer("Resample", [x], v[:, :, 1::2, 1::2], nearest | {"factor": 0.5})
    y = resized(v, (12, 18), lambda i, j, size, to: triangle((i + 0.5) * size / to - 0.5 - j))
    n.layer("Resample", [x], y, linear | {"factor": 3.0})
    y = resized(v, (2, 3), lambda i, j, size, to: triangle((2 * i + 0.5 - j) / 2))
    n.layer("Resample", [x], y, linear | {"factor": 0.5, "antialias": 1})


@case(6)
def activations(n):
    x, v = n.x(2, 3, 2, 2)
    small, s = n.given(np.abs(np.tanh(v)) * 0.8 + 0.1)
    large, above = n.given(np.abs(v) + 1.5)
    n.layer("ReLU", [x], np.maximum(v, 0))
    n.layer("ReLU", [x], np.maximum(v, v / 10), {"negative_slope": 0.1})
    n.layer("Clamp", [x], v.clip(-0.5, 1), {"min": -0.5, "max": 1})
    n.layer("ReLU6", [x], v.clip(0, 0.5), {"n": 0.5})
    n.layer("Activation", [x], sigmoid(v), {"type": "sigmoid"})
    n.layer("Activation", [x], np.where(v < 0, 2 * np.expm1(v), v), {"type": "elu", "alpha": 2})
    n.layer("elu", [x], np.where(v < 0, np.expm1(v), v))
    n.layer("Selu", [x], 1.0507 * np.where(v < 0, 1.67326 * np.expm1(v), v))
    n.layer("HardSigmoid", [x], (0.3 * v + 0.5).clip(0, 1), {"alpha": 0.3})
    for slopes in [n.w(3), n.w(1)]:
        data = {"channel_shared": int(slopes.size == 1)}
        n.layer("PReLU", [x], np.where(v < 0, v * channels(slopes), v), data, weights=slopes)
    n.layer("Power", [large], (2 * above + 1) ** -0.5, {"power": -0.5, "scale": 2, "shift": 1})
    erf = np.vectorize(math.erf)
    as_in_numpy = ["Abs", "Ceil", "Cos", "Cosh", "Exp", "Floor", "Sign", "Sin", "Sinh", "TanH"]
    functions = {name: getattr(np, name.lower()) for name in as_in_numpy}
    functions |= {"Neg": np.negative, "Erf": erf, "Sigmoid": sigmoid, "Atan": np.arctan, "Asinh": np.arcsinh}
    functions |= {"Softplus": lambda x: np.log1p(np.exp(x)), "Softsign": lambda x: x / (1 + abs(x))}
    for kind, function in functions.items():
        n.layer(kind, [x], function(v))
    functions = {"Acos": np.arccos, "Asin": np.arcsin, "Atanh": np.arctanh, "Log": np.log, "Tan": np.tan}
    for kind, function in (functions | {"Reciprocal": np.reciprocal}).items():
        n.layer(kind, [small], function(s))
    n.layer("Acosh", [large], np.arccosh(above))


@case(6)
def eltwise(n):
    (x, a), (y, b), (z, c) = n.x(1, 3, 2, 4), n.x(1, 3, 2, 4), n.x(1, 3, 1, 1)
    n.layer("Eltwise", [x, y], a + b, {"coeff": "", "operation": "sum"})
    n.layer("Eltwise", [x, y, x], 2 * a - b + a / 2, {"coeff": [2, -1, 0.5], "operation": "sum"})
    operations = {"mul": a * c, "sub": a - c, "div": a / c, "max": np.maximum(a, c), "min": np.minimum(a, c)}
    operations |= {"squared_diff": (a - c) ** 2, "less": a < c, "greater_equal": a >= c, "not_equal": a != c}
    for operation, result in operations.items():
        n.layer("Eltwise", [x, z], result, {"operation": operation})
    below = n.layer("Eltwise", [x, y], a < b, {"operation": "less"})
    above = n.layer("Eltwise", [x, z], a > c, {"operation": "greater"})
    n.layer("Eltwise", [below, above], (a < b) & (a > c), {"operation": "logical_and"})
    n.layer("Activation", [below], a >= b, {"type": "not"})
    n.layer("Select", [below, x, y], np.minimum(a, b))


@case(4)
def normalisations(n):
    x, v = n.x(2, 5, 3, 4)
    w, bias = n.w(5), n.w(5)[::-1]
    n.layer("ScaleShift", [x], v * channels(w) + channels(bias), weights=w, biases=bias)
    n.layer("ScaleShift", [x], v * w[0], weights=w[:1])
    steps, u = n.x(1, 2, 5)
    n.layer("ScaleShift", [steps], u * w + bias, weights=w, biases=bias)
    y = (v - channels(bias)) / np.sqrt(channels(w**2) + 0.1)
    n.layer("BatchNormalization", [x], y, {"epsilon": 0.1}, weights=w**2, biases=bias)
    for across, shared in itertools.product([0, 1], repeat=2):
        scales = w[:1] if shared else w
        y = v / np.sqrt((v**2).sum((1, 2, 3) if across else 1, keepdims=True) + 0.5) * channels(scales)
        n.layer("Normalize", [x], y, {"across_spatial": across, "channel_shared": shared, "eps": 0.5}, weights=scales)
    n.layer("GRN", [x], v / np.sqrt((v**2).sum(1, keepdims=True) + 0.5), {"bias": 0.5})
    centred = v - v.mean((2, 3), keepdims=True)
    y = centred / np.sqrt((centred**2).mean((2, 3), keepdims=True) + 0.1)
    n.layer("MVN", [x], y, {"across_channels": 0, "normalize_variance": 1, "eps": 0.1})
    y = v - v.mean((1, 2, 3), keepdims=True)
    n.layer("MVN", [x], y, {"across_channels": 1, "normalize_variance": 0, "eps": 0.1})
    data = {"alpha": 0.5, "beta": 0.75, "local-size": 3}
    squares = np.pad(v**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
    energy = sum(squares[:, i : i + 5] for i in range(3)) / 3
    n.layer("Norm", [x], v / (1 + 0.5 * energy) ** 0.75, data | {"region": "across"})
    energy = windows(v**2, (3, 3), (1, 1), (1, 1), (1, 1)).mean((4, 5))
    n.layer("Norm", [x], v / (1 + 0.5 * energy) ** 0.75, data | {"region": "same"})
    n.layer("SoftMax", [x], softmax(v, 1))
    n.layer("LogSoftmax", [x], np.log(softmax(v, 3)))


@case(7)
def products_and_reductions(n):
    (x, v), (y, u), (z, c) = n.x(2, 3, 4, 5), n.x(2, 3, 6, 5), n.x(2, 3, 4, 6)
    w, bias = n.w(7, 60), n.w(7)
    n.layer("FullyConnected", [x], v.reshape(2, -1) @ w.T + bias, {"out-size": 7}, weights=w, biases=bias)
    n.layer("GEMM", [x, y, z], 2 * v @ u.swapaxes(2, 3) + 3 * c, {"transpose_b": "True", "alpha": 2, "beta": 3})
    for kind, function in {"ReduceMean": np.mean, "ReduceMax": np.max, "ReduceSum": np.sum}.items():
        n.layer(kind, [x, n.constant([1, 3], "int32")], function(v, (1, 3), keepdims=True))
    n.layer("ReduceL2", [x, n.constant([1], "int32")], np.linalg.norm(v, axis=1), {"keep_dims": "False"})
    n.layer("ReduceLogSumExp", [x, n.constant([3], "int32")], np.log(np.exp(v).sum(3, keepdims=True)))
    n.layer("ReduceAnd", [n.given([[2, 0], [-1, 3]])[0], n.constant([1], "int32")], np.array([[0], [1]]))
    order, best = np.argsort(-v, 1)[:, :2], -np.sort(-v, 1)[:, :2]
    n.layer("TopK", [x, n.constant([2], "int32")], [best, order], {"axis": 1, "mode": "max", "sort": "value"})
    n.layer("ArgMax", [x], order[:, :1], {"axis": 1, "top_k": 1, "out_max_val": 0})
    n.layer("ArgMax", [x], best, {"axis": 1, "top_k": 2, "out_max_val": 1})
    flat = v.reshape(2, -1)
    both = np.stack([np.argsort(-flat)[:, :3], -np.sort(-flat)[:, :3]], 1)
    n.layer("ArgMax", [x], both[..., None], {"top_k": 3, "out_max_val": 1})


@case(6)
def quantised_weights(n):
    x, v = n.x(1, 2, 4, 4)
    w = n.w(3, 2, 1, 1)

    def quantized(port, low, high, levels):
        bounds = [n.constant(np.full((1, 1, 1, 1), bound)) for bound in [low, high, low, high]]
        step = (high - low) / (levels - 1)
        y = np.round((port.value.clip(low, high) - low) / step) * step + low
        return n.layer("FakeQuantize", [port, *bounds], y, {"levels": levels})

    x, w = quantized(x, -1.28, 1.27, 256), quantized(n.constant(w), -1.27, 1.27, 255)
    y = convolved(x.value, w.value, (1, 1), (0, 0), (0, 0)) + channels([1, 2, 3])
    n.layer("Convolution", [x, w, n.constant([1.0, 2, 3])], y, {"kernel": [1, 1], "output": 3})
    assert np.abs(x.value - v).max() > 1e-3


@case(6)
def movement(n):
    (x, v), (other, u) = n.x(2, 6, 4, 5), n.x(2, 6, 2, 3)
    n.layer("Permute", [x], v.transpose(0, 2, 3, 1), {"order": [0, 2, 3, 1]})
    n.layer("Concat", [x, x], np.concatenate([v, v], 1), {"axis": 1})
    n.layer("Split", [x], np.split(v, [1, 3], 3), {"axis": 3})
    n.layer("Slice", [x], np.split(v, 3, 1))
    n.layer("Crop", [x], v[:, 1:3, :, 2:], {"axis": [1, 3], "offset": [1, 2], "dim": [2, 3]})
    n.layer("Crop", [x], v[:, :, 1:-2], {"axis": 2, "crop_begin": 1, "crop_end": 2})
    n.layer("Crop", [x, other], v[:, :, 1:3, 2:5], {"axis": [2, 3], "offset": [1, 2]})
    n.layer("Tile", [other], np.tile(u, (1, 1, 3, 1)), {"axis": 2, "tiles": 3})
    n.layer("Flatten", [x], v.reshape(2, 24, 5), {"axis": 1, "end_axis": 2})
    n.layer("Reshape", [x], v.reshape(2, -1, 2), {"axis": 0, "dim": [0, -1, 2], "num_axes": -1})
    n.layer("Reshape", [x], v.reshape(2, 3, 2, 4, 5), {"axis": 1, "dim": [3, 2], "num_axes": 1})
    lifted = n.layer("Unsqueeze", [other, n.constant([1], "int32")], u[:, None])
    n.layer("Squeeze", [lifted, n.constant([1], "int32")], u)
    pads = {"pads_begin": [0, 0, 1, 0], "pads_end": [0, 1, 0, 2]}
    margins = list(zip(*pads.values(), strict=True))
    n.layer("Pad", [x], np.pad(v, margins, constant_values=3), pads | {"pad_mode": "constant", "pad_value": 3})
    n.layer("Pad", [x], np.pad(v, margins, "reflect"), pads | {"pad_mode": "reflect"})
    n.layer("Gather", [x, n.constant([2.0, 0.0])], v[:, [2, 0]], {"axis": 1})
    bounds = [n.constant(values, "int32") for values in [[1, 1, 3, 0], [1, 5, 2, 4], [1, 2, 1, 1]]]
    n.layer("StridedSlice", [x, *bounds], v[:, 1:5:2, :2], {"begin_mask": [0, 1, 0, 1], "end_mask": [0, 1, 1, 0]})
    n.layer("ShuffleChannels", [x], v[:, [0, 3, 1, 4, 2, 5]], {"axis": 1, "group": 2})
    y = np.stack([v[0, [2, 1, 0, 3, 4, 5]], v[1, ::-1]])
    n.layer("ReverseSequence", [x, n.constant([3.0, 6.0])], y, {"seq_axis": 1, "batch_axis": 0})
    n.layer("Broadcast", [other, n.constant([2, 2, 6, 2, 3], "int32")], np.stack([u, u]))
    sizes = n.layer("Shape", [x], np.array(v.shape), dtype="int32")
    n.layer("Reshape", [n.layer("Flatten", [x], v.reshape(2, -1), {"axis": 1}), sizes], v)
    counted = n.layer("Range", [n.constant([value]) for value in [1.0, 7.0, 2.0]], np.array([1, 3, 5]))
    n.layer("Eltwise", [counted, n.given([1, 1, 1])[0]], np.array([2, 4, 6]))
    n.layer("Fill", [n.constant([2, 3], "int32"), n.given([7])[0]], np.full((2, 3), 7))
    n.layer("Convert", [n.layer("Copy", [other], u)], np.trunc(u), {"precision": "I32"}, dtype="int32")
    data = {"depth": 3, "on_value": 5, "off_value": 1, "axis": -1}
    n.layer("OneHot", [n.given([[2, 0]])[0]], np.array([[[1, 1, 5], [5, 1, 1]]]), data)


@case(4, "float16")
def sizes_that_f16_rounds(n):
    x, v = n.x(1, 4098)
    n.layer("Reshape", [x, n.constant([0, 2049, 2])], v.reshape(1, 2049, 2))


@case(5)
def yolo(n):
    x, v = n.x(1, 16, 2, 4)
    y = v.reshape(2, 8, 2, 4).copy()
    y[:, [0, 1, 4]] = sigmoid(y[:, [0, 1, 4]])
    data = {"axis": 1, "end_axis": 3, "classes": 3, "coords": 4}
    one_class = np.concatenate([y[:, :5], softmax(y[:, 5:], 1)], 1).reshape(1, -1)
    n.layer("RegionYolo", [x], one_class, data | {"num": 2, "do_softmax": 1})
    any_classes = np.concatenate([y[:, :5], sigmoid(y[:, 5:])], 1).reshape(v.shape)
    n.layer("RegionYolo", [x], any_classes, data | {"num": 6, "do_softmax": 0, "mask": [3, 4]})
    flat, values = n.x(1, 30)
    n.layer("RegionYolo", [flat], values, {"classes": 20, "coords": 4, "num": 2, "do_softmax": 0})
    y = v.reshape(4, 2, 2, 4, 2).transpose(2, 4, 0, 1, 3).reshape(1, 64, 1, 2)
    n.layer("ReorgYolo", [x], y, {"stride": 2})


@case(4)
def single_shot_detector(n):
    features, image = n.x(1, 2, 1, 2)[0], n.x(1, 3, 10, 20)[0]

    def priors(*sizes):
        boxes = [[x - w / 2, 5 - h / 2, x + w / 2, 5 + h / 2] for x in [5, 15] for w, h in sizes]
        corners = (np.array(boxes) / [20, 10, 20, 10]).ravel()
        return np.array([[corners, np.full_like(corners, 0.1)]])

    data = {"offset": 0.5, "variance": [0.1] * 4, "clip": 0, "flip": 0}
    y = priors((4, 4), (6, 6), (8, 2))
    n.layer("PriorBox", [features, image], y, data | {"min_size": 4, "max_size": 9, "aspect_ratio": 4})
    mxnet = {"min_size": [4, 6], "max_size": "", "aspect_ratio": [1, 4], "scale_all_sizes": 0, "step": 10}
    n.layer("PriorBox", [features, image], y, data | mxnet)
    boxes = n.layer("PriorBoxClustered", [features, image], priors((12, 4)), data | {"width": 12, "height": 4})
    offsets, scores = n.given(np.zeros((1, 8)))[0], n.given([[0.1, 0.9, 0.4, 0.6]])[0]
    rows = [[0, 1, 0.9, 0, 0.3, 0.55, 0.7], [0, 1, 0.6, 0.45, 0.3, 1, 0.7], [-1, 0, 0, 0, 0, 0, 0]]
    data = {"num_classes": 2, "nms_threshold": 0.5, "keep_top_k": 3, "top_k": 9, "clip": 1, "share_location": 1}
    data |= {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE", "confidence_threshold": 0.1}
    n.layer("DetectionOutput", [offsets, scores, boxes], np.array([[rows]]), data)


@case(5)
def two_stage_detector(n):
    """Each of three cells has one anchor of 8 by 8 pixels. The middle one loses to the last, which it overlaps."""
    scores = n.given(np.reshape([0, 0, 0, 0.6, 0.7, 0.8], (1, 2, 1, 3)))[0]
    deltas = n.given(np.reshape([0, 0.75, 0, *[0] * 9], (1, 4, 1, 3)))[0]
    data = {"base_size": 8, "feat_stride": 8, "min_size": 2, "ratio": 1, "scale": 1, "nms_thresh": 0.5}
    rows = np.array([[0, 16, 0, 23, 7], [0, 0, 0, 8, 7], [-1, 0, 0, 0, 0], [0] * 5])
    inputs = [scores, deltas, n.given([[8, 24, 1]])[0]]
    regions = n.layer("Proposal", inputs, rows, data | {"pre_nms_topn": 6000, "post_nms_topn": 4})
    n.layer("Power", [regions], rows, {"power": 1, "scale": 1, "shift": 0})
    x, v = n.x(1, 2, 3, 7)
    pooled = np.zeros((4, 2, 1, 1))
    pooled[:2, :, 0, 0] = v[0, :, :, 4:].max((1, 2)), v[0, :, :, :3].max((1, 2))
    n.layer("ROIPooling", [x, regions], pooled, {"pooled_h": 1, "pooled_w": 1, "spatial_scale": 0.25})
    pooled = pooled.copy()
    pooled[:2, :, 0, 0] = v[0, :, :2, 4:6].mean((1, 2)), v[0, :, :2, :3].mean((1, 2))
    n.layer("PSROIPooling", [x, regions], pooled, {"output_dim": 2, "group_size": 1, "spatial_scale": 0.25})


def lstm_step(x, h, c, w, bias):
    forget, write, candidate, read = np.split(np.hstack([x, h]) @ w.T + bias, 4, 1)
    c = sigmoid(forget) * c + sigmoid(write) * np.tanh(candidate)
    return [sigmoid(read) * np.tanh(c), c]


def lstm_steps(x, h, c, w, bias, backwards=False):
    y = np.zeros((*x.shape[:2], h.shape[1]))
    for time in range(x.shape[1])[:: -1 if backwards else 1]:
        h, c = lstm_step(x[:, time], h, c, w, bias)
        y[:, time] = h
    return [y, h, c]


@case(5)
def recurrent_layers(n):
    (x, v), (h, hv), (c, cv), (steps, sequence) = n.x(2, 5), n.x(2, 3), n.x(2, 3), n.x(2, 4, 5)
    w, bias, size = n.w(12, 8), n.w(12), {"hidden_size": 3}
    n.layer("LSTMCell", [x, h, c], lstm_step(v, hv, cv, w, bias), size, weights=w, biases=bias)
    y = lstm_steps(sequence, hv, cv, w, bias, backwards=True)
    n.layer("LSTMSequence", [steps, h, c], y, size | {"direction": "Backward", "axis": 1}, weights=w, biases=bias)
    y = lstm_steps(sequence.swapaxes(0, 1), np.zeros((4, 3)), 0, w, bias)[0].swapaxes(0, 1)
    n.layer("LSTMSequence", [steps], y, size | {"direction": "Forward", "axis": 0}, weights=w, biases=bias)
    joined = np.hstack([v, hv])
    n.layer("RNNCell", [x, h], np.tanh(joined @ w[:3].T + bias[:3]), size, weights=w[:3], biases=bias[:3])
    update, reset = np.split(sigmoid(joined @ w[:6].T + bias[:6]), 2, 1)
    y = update * hv + (1 - update) * np.tanh(np.hstack([v, reset * hv]) @ w[6:9].T + bias[6:9])
    n.layer("GRUCell", [x, h], y, size, weights=w[:9], biases=bias[:9])
    y = update * hv + (1 - update) * np.tanh(v @ w[6:9, :5].T + bias[6:9] + reset * (hv @ w[6:9, 5:].T + bias[9:]))
    n.layer("GRUCell", [x, h], y, size | {"linear_before_reset": 1}, weights=w[:9], biases=bias)


def iterator(n, inputs, results, body, entries, exits, back_edges):
    """`entries` and `exits` have a layer and a port of the body for each outer port, and how that is sliced."""
    links = [("input", *link) for link in entries] + [("output", *link) for link in exits]
    port_map = "".join(
        f'<{side} external_port_id="{outer}" internal_layer_id="{layer}" internal_port_id="{port}"'
        f"{attributes_text(parts)}/>"
        for outer, (side, layer, port, parts) in enumerate(links)
    )
    edges = "".join('<edge from-layer="{}" from-port="{}" to-layer="{}" to-port="{}"/>'.format(*e) for e in back_edges)
    inner = f"<port_map>{port_map}</port_map><back_edges>{edges}</back_edges><body>{body.text()}</body>"
    return n.layer("TensorIterator", inputs, results, inner=inner)


@case(4, "float16")
def iterated_cell(n):
    (x, v), (h, hv), (c, cv) = n.x(2, 4, 5), n.x(2, 3), n.x(2, 3)
    w, bias = n.w(12, 8), n.w(12)
    for parts in [{"axis": 1}, {"axis": 1, "start": -1, "end": 0, "stride": -1, "part_size": 1}]:
        body = OldIr(dtype=n.dtype, weights=n.weights)
        step = body.layer("Reshape", [v[:, :1]], v[:, 0], {"dim": [-1, 5]})
        state = body.layer("LSTMCell", [step, hv, cv], [hv, cv], {"hidden_size": 3}, weights=w, biases=bias)
        body.layer("Reshape", [state[0]], hv[:, None], {"dim": [-1, 1, 3]})
        entries, exits = [(0, 0, parts), (1, 1, {}), (1, 2, {})], [(2, 1, parts), (1, 3, {}), (1, 4, {})]
        y = lstm_steps(v, hv, cv, w, bias, "stride" in parts)
        iterator(n, [x, h, c], y, body, entries, exits, [(1, 3, 1, 1), (1, 4, 1, 2)])


@case(6)
def iterated_sum(n):
    (x, v), (first, start) = n.x(2, 4, 3), n.x(2, 1, 3)
    body = OldIr(weights=n.weights)
    body.layer("Eltwise", [start, start], start, {"operation": "sum"})
    entries = [(0, 0, {"axis": 1}), (0, 1, {})]
    iterator(n, [x, first], start + v.cumsum(1), body, entries, [(0, 2, {"axis": 1})], [(0, 2, 0, 1)])


@case(4)
def greedy_decoder(n):
    scores = n.given(np.eye(3)[[0, 0, 2, 0, 1, 0]][:, None])[0]
    marks = n.given([[0], [1], [1], [1], [1], [0]])[0]
    y = np.reshape([0, 0, 1, -1, -1, -1], (1, 6, 1, 1))
    n.layer("CTCGreedyDecoder", [scores, marks], y, {"ctc_merge_repeated": 1})


def with_means(n, means, result, precision=""):
    x, v = n.x(2, 3, 4, 5)
    n.layer("ReLU", [x], np.maximum(v - result, 0))
    listed = "".join(f'<channel id="{index}"><mean {mean}/></channel>' for index, mean in enumerate(means))
    n.extra = f'<pre-process reference-layer-name="x0" {precision}>{listed}</pre-process>'


@case(3)
def mean_values(n):
    with_means(n, [f'value="{value}"' for value in [0.5, -1, 0.25]], channels([0.5, -1, 0.25]))


@case(3, "float16")
def mean_image(n):
    image = n.w(3, 4, 5)
    with_means(n, [n.place(plane, "float32") for plane in image], image, 'mean-precision="FP32"')


def classifier(net, shape=(1, 2, 4, 4)):
    x, v = net.x(*shape)
    w = net.w(3, 2, 3, 3)
    y = convolved(v, w, (1, 1), (1, 1), (1, 1))
    data = {"kernel": [3, 3], "pads_begin": [1, 1], "pads_end": [1, 1], "output": 3}
    x = net.layer("Convolution", [x], y, data, name="conv", weights=w)
    y = y.repeat(2, 2).repeat(2, 3)
    x = net.layer("Resample", [x], y, {"type": "caffe.ResampleParameter.NEAREST", "factor": 2}, name="up")
    x = net.layer("Flatten", [x], y.reshape(len(y), -1), {"axis": 1})
    net.layer("Reshape", [x], y.reshape(len(y), -1, 2), {"dim": [0, -1, 2]}, name="y")
    return net
