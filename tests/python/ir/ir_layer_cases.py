"""Small models for each layer, by name. Each takes a Net and returns its outputs."""

import itertools

import numpy as np
from ir_peer import Net, openvino

from support import noise

CASES = {}


def add(name, build):
    assert name not in CASES
    CASES[name] = build


def case(build):
    add(build.__name__, build)


def variants(**choices):
    """Adds a case for each combination of the choices."""

    def decorate(build):
        for values in itertools.product(*choices.values()):
            chosen = dict(zip(choices, values, strict=True))
            label = "-".join(str(value).replace(" ", "") for value in values)
            add(f"{build.__name__}-{label}", lambda n, chosen=chosen: build(n, **chosen))

    return decorate


def i32(*values):
    return np.array(values, np.int32)


def uniform(*shape, low=0.0, high=1.0):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


# Element by element


@case
def unary_functions(n):
    x, unit = n.x(2, 7), n.given(uniform(2, 7, low=0.1, high=0.9))
    anywhere = (
        "Abs Negative Sign Floor Ceiling Exp Erf Sin Cos Atan Sinh Cosh Tanh Asinh Relu Sigmoid HSwish HSigmoid Mish "
        "SoftPlus SoftSign Swish"
    )
    inside = ["Sqrt", "Log", "Tan", "Asin", "Acos", "Atanh"]
    return [
        *(n.layer(kind, 13, x) for kind in anywhere.split()),
        *(n.layer(kind, 13, unit) for kind in inside),
        n.acosh(n.exp(unit)),
        n.identity(x),
    ]


@case
def activations_with_parameters(n):
    x = n.x(2, 3, 5, 3)
    return [
        n.elu(x, 0.7),
        n.clamp(x, -0.3, 0.6),
        n.gelu(x, "ERF"),
        n.gelu(x, "TANH"),
        n.layer("Gelu", 2, x),
        n.layer("HardSigmoid", 1, x, 0.3, 0.4),
        n.layer("Selu", 1, x, [1.6], [1.1]),
        n.layer("Swish", 4, x, 1.7),
        *(n.prelu(x, n.w(*shape)) for shape in [(1,), (3,), (3, 1, 1), (1, 1, 1, 3), (5, 1)]),
    ]


@case
def bitwise_masks(n):
    a, b = (n.greater(n.x(3, 5), n.constant(np.float32(0))) for _ in range(2))
    return [n.bitwise_not(a), n.bitwise_and(a, b), n.bitwise_or(a, b), n.bitwise_xor(a, b)]


@case
def rounding_and_special_values(n):
    halves = n.given(np.float32([-2.5, -1.5, -0.5, 0.3, 0.5, 1.5, 2.5, 2.7]))
    odd = n.given(np.float32([-np.inf, -1, np.nan, 3, np.inf]))
    signs = itertools.product([False, True], repeat=2)
    return [
        n.round(halves, "half_to_even"),
        n.round(halves, "half_away_from_zero"),
        n.is_nan(odd),
        n.is_finite(odd),
        *(n.is_inf(odd, {"detect_negative": low, "detect_positive": high}) for low, high in signs),
    ]


@case
def binary_functions(n):
    a, b = n.x(2, 3, 4), n.x(3, 1)
    kinds = "Add Subtract Multiply Divide Minimum Maximum SquaredDifference Mod FloorMod Less Greater"
    return [*(n.layer(kind, 13, a, b) for kind in kinds.split()), n.power(n.abs(a), b), n.select(n.less(a, b), a, b)]


@case
def integer_functions(n):
    a, b = n.given(i32(7, -7, 7, -7, 3, 0)), n.given(i32(2, 2, -2, -2, 3, 5))
    kinds = "Mod FloorMod Equal NotEqual LessEqual GreaterEqual BitwiseAnd BitwiseOr BitwiseXor"
    p, q = n.less(a, b), n.less(b, n.constant(i32(3)))
    return [
        *(n.layer(kind, 13, a, b) for kind in kinds.split()),
        *(n.layer(kind, 13, p, q) for kind in ["LogicalAnd", "LogicalOr", "LogicalXor"]),
        n.layer("Divide", 1, a, b, m_pythondiv=False),
        n.layer("Divide", 1, a, b, m_pythondiv=True),
        n.bitwise_left_shift(n.abs(a), n.abs(b)),
        n.bitwise_right_shift(n.abs(a), n.abs(b)),
        n.bitwise_not(a),
        n.logical_not(p),
        n.clamp(a, -2.5, 4.5),
    ]


@case
def conversions(n):
    x = n.given(np.float32([0, 1.7, 100.2, 3]))
    return [*(n.convert(x, kind) for kind in ["i32", "i64", "u8", "boolean"]), n.convert_like(x, n.constant(i32(1)))]


@case
def half_precision_boundary(n):
    x = n.given(noise(2, 8).astype(np.float16))
    return n.relu(x)


@variants(levels=[2, 16, 256])
def fake_quantize(n, levels):
    x = n.x(1, 3, 4, 4)
    low, high = -uniform(1, 3, 1, 1, low=0.5), uniform(1, 3, 1, 1, low=0.5, high=2)
    return [
        n.layer("FakeQuantize", 1, x, low, high, low * 2, high * 3, levels=levels),
        n.layer("FakeQuantize", 1, x, n.given(np.float32(-0.25)), 0.25, -1.0, 1.0, levels=levels),
    ]


@variants(kind=["u1", "u2", "u4", "i4", "u8", "i8", "nf4", "f4e2m1", "f8e4m3", "f8e5m2", "f8e8m0", "f16", "bf16"])
def stored_weights(n, kind):
    tensor = openvino().Tensor(getattr(openvino().Type, kind), [8, 8])
    raw = tensor.data.view(np.uint8)
    # Bit 6 is the top of a float's exponent: without it there are no infinities.
    mask = 0xBF if kind in ("f8e4m3", "f8e5m2", "f16", "bf16") else 0x7F if kind == "f8e8m0" else 0xFF
    raw[...] = np.random.default_rng(0).integers(0, 256, raw.shape, np.uint8) & mask
    return n.multiply(n.x(8, 8), n.convert(openvino().op.Constant(tensor), "f32"))


@case
def weights_compressed_in_groups(n):
    codes = np.random.default_rng(0).integers(0, 16, (6, 2, 8))
    weights = n.convert(
        openvino().op.Constant(openvino().Type.u4, openvino().Shape(codes.shape), codes.ravel().tolist()), "f16"
    )
    centered = n.subtract(weights, n.constant(np.float16([8])))
    scaled = n.multiply(centered, n.constant(np.float16(2.0 ** -np.arange(12).reshape(6, 2, 1))))
    return n.add(n.x(6, 16), n.convert(n.reshape(scaled, [6, 16], False), "f32"))


# Shapes and positions


@variants(free=[(), (0, 2)])
def reshaping(n, free):
    x = n.x(2, 1, 6, 4, free=free)
    return [
        n.reshape(x, [0, -1, 2], True),
        n.squeeze(x, [1]),
        n.unsqueeze(x, -1),
        n.unsqueeze(x, [0, 3]),
        n.transpose(x, [2, 0, 3, 1]),
        n.transpose(x, np.int64([])),
        n.tile(x, [2, 1]),
        n.tile(x, [2, 1, 1, 1, 2]),
        n.concat([x, n.relu(x)], -2),
        n.shape_of(x, "i32"),
        n.layer("ShapeOf", 1, x),
        n.broadcast(n.x(6, 1), n.shape_of(x)),
        n.broadcast(x, [3, 1, 1], broadcast_spec="BIDIRECTIONAL"),
        n.broadcast(n.x(2, 4), [2, 3, 4], [0, 2], "EXPLICIT"),
    ]


@case
def squeeze_keeps_larger_axes(n):
    x = n.x(1, 3, 1)
    return [n.layer("Squeeze", 1, x), n.layer("Squeeze", 1, x, [0, 1])]


@variants(free=[(), (1,)])
def splitting_and_slicing(n, free):
    x = n.x(2, 6, 5, free=free)
    return [
        n.split(x, 1, 3),
        n.variadic_split(x, -2, [1, -1, 2]),
        n.slice(x, [4, 1], [-9, 100], [-2, 2], [1, -1]),
        n.slice(x, [1], [2], [1]),
        n.strided_slice(x, [0, 1, 4], [0, 5, 0], [1, 2, -1], [1, 0, 0], [1, 0, 1]),
        n.strided_slice(x, [0, 0, -1], [0, 0, 0], [1, 1, 1], [0] * 3, [0] * 3, [1, 0, 0], [0, 0, 1], [0, 1, 0]),
        n.roll(x, [2, -1], [1, 2]),
        n.layer("Reverse", 1, x, [0, 2], mode="index"),
    ]


@variants(mode=["constant", "edge", "reflect", "symmetric"])
def pad(n, mode):
    x = n.x(1, 2, 4, 5)
    value = [1.5] if mode == "constant" else []
    return [
        n.layer("Pad", 1, x, [0, 0, 1, 2], [0, 0, 3, 0], *value, pad_mode=mode),
        n.layer("Pad", 12, x, [0, 0, -1, 1], [0, 0, 0, 1], pad_mode=mode),
    ]


@case
def blocks(n):
    x = n.x(2, 12, 4, 6)
    return [
        *(n.depth_to_space(x, mode, 2) for mode in ["blocks_first", "depth_first"]),
        *(n.space_to_depth(x, mode, 2) for mode in ["blocks_first", "depth_first"]),
        n.shuffle_channels(x, 1, 3),
        n.shuffle_channels(x, -1, 2),
        n.space_to_batch(x, [1, 1, 2, 4], [0, 0, 1, 0], [0, 0, 1, 2]),
        n.batch_to_space(x, [1, 1, 2, 1], [0, 0, 1, 0], [0, 0, 0, 2]),
        n.reorg_yolo(x, [2]),
        n.extract_image_patches(x, [2, 3], [2, 1], [1, 2], "valid"),
        n.extract_image_patches(x, [2, 3], [1, 2], [1, 1], "same_upper"),
    ]


@case
def generated_tensors(n):
    count = n.given(np.int32(4))
    return [
        n.layer("Range", 4, 1, count, 1, output_type="f32"),
        n.layer("Range", 1, 2.0, 0.0, -0.5),
        n.eye(count, np.int32(5), np.int32(1), "f32"),
        n.layer("OneHot", 1, n.given(i32(0, 2, 5)), 3, 2.0, -1.0, axis=0),
        n.layer("OneHot", 16, n.given(i32(0, -1)), 3, 1.0, 0.0, axis=-1, negative_indices_mode="normalize"),
        n.non_zero(n.relu(n.x(3, 4)), "i32"),
    ]


@case
def gathering(n):
    x, rows = n.x(2, 3, 4), n.given(np.int32([[2, 0], [1, 1]]))
    return [
        n.layer("Gather", 1, x, rows, 1),
        n.layer("Gather", 7, x, rows, 2, batch_dims=1),
        n.layer("Gather", 8, x, -1, -1),
        n.layer("Gather", 8, x, rows, 1, batch_dims=-1),
        n.gather_elements(x, n.given(np.int32([[[1], [0], [3]], [[2], [2], [0]]])), -1),
        n.gather_nd(x, n.given(np.int32([[1, 2], [0, 0]]))),
        *(n.layer("GatherND", opset, x, np.ones((2, 3, 1), np.int64), batch_dims=2) for opset in [5, 8]),
        n.embedding_bag_packed_sum(n.x(5, 3), rows, n.x(2, 2)),
        n.embedding_bag_packed(n.x(5, 3), rows, reduction="mean"),
    ]


@case
def scattering(n):
    x = n.x(3, 4)
    spots, updates = n.given(np.int32([[1, 1], [0, 3], [2, 2]])), n.x(3, 2)
    return [
        n.layer("ScatterElementsUpdate", 3, x, np.int32([[1, 0], [0, 3], [2, 1]]), updates, 1),
        *(
            n.scatter_elements_update(x, spots, updates, 1, reduction, initial)
            for reduction in ["sum", "prod", "min", "max"]
            for initial in [True, False]
        ),
        n.layer("ScatterNDUpdate", 4, x, [[2], [0]], n.x(2, 4)),
        *(n.scatter_nd_update(x, n.constant([[2], [2]]), n.x(2, 4), how) for how in ["sum", "sub", "prod", "max"]),
        n.layer("ScatterUpdate", 3, x, [[3, 0]], n.x(3, 1, 2), 1),
        n.layer("SliceScatter", 15, x, n.x(3, 2), [0], [4], [2], [1]),
    ]


@variants(right=[False, True])
def searching(n, right):
    values, bounds = n.given(np.float32([[0, 1, 2.5], [3, 9, 2]])), n.constant(np.float32([1, 2, 3]))
    return [n.bucketize(values, bounds, "i32", right), n.search_sorted(bounds, values, right)]


@variants(sort=[False, True])
def unique(n, sort):
    x = n.given(np.float32([[3, 1], [2, 2], [3, 1], [1, 3]]))
    return [n.unique(x, sorted=sort), n.unique(x, n.constant(0), sorted=sort)]


# Reductions


@variants(keep=[False, True])
def reductions(n, keep):
    x = n.x(2, 3, 4)
    positive = n.greater(x, n.constant(np.float32(0)))
    kinds = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2"]
    return [
        *(n.layer(f"Reduce{kind}", 4, x, axes, keep_dims=keep) for kind in kinds for axes in [[0, -1], 1]),
        *(n.layer(f"ReduceLogical{kind}", 1, positive, [1], keep_dims=keep) for kind in ["And", "Or"]),
        n.cum_sum(x, 1, exclusive=keep, reverse=not keep),
    ]


@variants(opset=[1, 3, 11], mode=["max", "min"])
def top_k(n, opset, mode):
    x = n.x(3, 7, 2)
    return [
        n.layer("TopK", opset, x, 3, axis=1, mode=mode, sort="value", index_element_type="i32"),
        n.layer("TopK", opset, x, 4, axis=-2, mode=mode, sort="index", index_element_type="i32"),
        n.layer("TopK", opset, x, 1, axis=0, mode=mode, sort="none", index_element_type="i32").output(1),
    ]


@case
def normalisations(n):
    x = n.x(2, 6, 4, 5)
    statistics = [n.w(6, seed=1), n.w(6, seed=2), n.w(6, seed=3), n.constant(uniform(6, low=0.5))]
    return [
        n.layer("Softmax", 1, x, axis=1),
        n.softmax(x, -2),
        n.log_softmax(x, -1),
        n.batch_norm_inference(x, *statistics, 0.1),
        n.group_normalization(x, *statistics[:2], 3, 0.1),
        *(n.normalize_l2(x, axes, 4.0, mode) for axes in [[1], [1, 2, 3]] for mode in ["add", "max"]),
        *(n.lrn(x, n.constant(axes), 0.7, 0.6, 2.0, 3) for axes in [[1], [2, 3]]),
        n.grn(x, 0.3),
    ]


@variants(scales=[False, True])
def mvn(n, scales):
    x = n.x(2, 3, 4, 5)
    return [
        *(openvino().opset2.mvn(x, across, scales, 0.3) for across in [False, True]),
        *(
            n.mvn(x, n.constant(axes), scales, 0.3, mode)
            for axes in [[-1], [2, 3], [1, 2, 3], [1]]
            for mode in ["inside_sqrt", "outside_sqrt"]
        ),
    ]


# Convolution, pooling and resampling

PADDINGS = ["explicit", "valid", "same_upper", "same_lower"]


@variants(padding=PADDINGS, free=[(), (0, 2, 3)])
def convolution(n, padding, free):
    x = n.x(1, 4, 8, 7, free=free)
    window = ([2, 1], [1, 0], [2, 1], [1, 2], padding)
    return [
        n.add(n.convolution(x, n.w(3, 4, 3, 2), *window), n.w(1, 3, 1, 1)),
        n.group_convolution(x, n.w(2, 3, 2, 3, 2), *window),
        n.convolution(n.x(1, 2, 9), n.w(3, 2, 4), [2], [1], [1], [1], padding),
    ]


@variants(padding=PADDINGS, size=[None, [8, 6], [11, 5]], free=[(), (2, 3)])
def transposed_convolution(n, padding, size, free):
    x = n.x(1, 4, 4, 3, free=free)
    window = {
        "output_shape": size and n.constant(size),
        "pads_begin": [1, 0],
        "pads_end": [0, 1],
        "dilations": [1, 1],
        "auto_pad": padding,
        "output_padding": [0, 0] if size else [1, 0],
    }
    return [
        n.convolution_backprop_data(x, n.w(4, 2, 3, 3), [2, 2], **window),
        n.group_convolution_backprop_data(x, n.w(2, 2, 3, 3, 3), [2, 2], **window),
    ]


@variants(padding=PADDINGS, rounding=["floor", "ceil"], free=[(), (2, 3)])
def pooling(n, padding, rounding, free):
    x = n.x(2, 2, 8, 7, free=free)
    window = {"strides": [2, 2], "pads_begin": [1, 0], "pads_end": [1, 1], "kernel": [3, 3]}
    window |= {"rounding_type": rounding, "auto_pad": padding}
    return [
        n.layer("MaxPool", 1, x, **window),
        *(n.layer("AvgPool", 1, x, **window, **{"exclude-pad": exclude}) for exclude in [False, True]),
    ]


@case
def newer_pooling(n):
    x = n.x(2, 2, 5, 7)
    window = {"strides": [2, 2], "pads_begin": [1, 1], "pads_end": [1, 1], "kernel": [2, 2]}
    return [
        *(n.layer("MaxPool", 8, x, **window, dilations=[1, 2], axis=axis, index_element_type="i32") for axis in [0, 2]),
        n.layer("MaxPool", 14, x, **window, dilations=[1, 1], rounding_type="ceil_torch").output(0),
        n.layer("AvgPool", 14, x, **window, rounding_type="ceil_torch", **{"exclude-pad": False}),
        n.layer("AvgPool", 16, x, **window, dilations=[2, 1], **{"exclude-pad": True}),
    ]


@variants(bins=[[1, 1], [3, 2], [4, 3]])
def adaptive_pooling(n, bins):
    x = n.x(2, 3, 6, 8)
    largest = n.adaptive_max_pool(x, n.constant(i32(*bins)), "i32")
    return [n.adaptive_avg_pool(x, n.constant(i32(*bins))), largest]


@variants(bins=[[5], [2, 3], [9, 4], [2, 1, 3]])
def adaptive_pooling_of_open_sizes(n, bins):
    x = n.x(2, 3, *[7, 8, 5][: len(bins)], free=range(5))
    return [
        n.adaptive_avg_pool(x, n.constant(i32(*bins))),
        n.adaptive_max_pool(x, n.constant(i32(*bins)), "i32"),
        n.adaptive_avg_pool(x, n.given(i32(*bins))),
    ]


@variants(batch=[[2], []])
def col2im(n, batch):
    x = n.x(*batch, 12, 12, free=range(3))
    window = {"strides": [2, 1], "dilations": [1, 2], "pads_begin": [1, 0], "pads_end": [0, 1]}
    return n.layer("Col2Im", 15, x, [5, 7], [2, 3], **window)


@variants(mode=["nearest", "linear", "cubic"], corners=[False, True])
def interpolate_1(n, mode, corners):
    x = n.x(1, 2, 4, 7)
    common = {"mode": mode, "align_corners": corners, "antialias": False, "pads_begin": [0], "pads_end": [0]}
    return [
        n.layer("Interpolate", 1, x, [8, 5], axes=[2, 3], **common),
        n.layer("Interpolate", 1, x, [9], axes=[3], **common),
    ]


@variants(
    mode=["nearest", "linear", "linear_onnx", "cubic"],
    coordinates=["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "tf_half_pixel_for_nn"],
)
def interpolate(n, mode, coordinates):
    x = n.x(1, 2, 4, 6)
    common = {"mode": mode, "coordinate_transformation_mode": coordinates}
    return [
        n.layer("Interpolate", 4, x, [7, 5], [1.0, 1.0], [2, 3], shape_calculation_mode="sizes", **common),
        n.layer("Interpolate", 4, x, [1, 1, 1, 1], [1, 1, 2.0, 0.5], shape_calculation_mode="scales", **common),
        n.layer("Interpolate", 11, x, [2.0, 2.0], [2, 3], shape_calculation_mode="scales", **common),
    ]


@case
def interpolate_variants(n):
    x = n.x(1, 2, 4, 9)
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"]

    def resize(mode, **attributes):
        return n.interpolate(x, n.constant([8, 4]), mode, "sizes", axes=n.constant([2, 3]), **attributes)

    return [
        *(resize("nearest", nearest_mode=mode, coordinate_transformation_mode="asymmetric") for mode in roundings),
        resize("linear", antialias=True),
        resize("linear_onnx", pads_begin=[0, 0, 1, 0], pads_end=[0, 0, 0, 2]),
        resize("bilinear_pillow"),
        resize("bicubic_pillow", cube_coeff=-0.5),
    ]


@variants(mode=["bilinear", "bicubic", "nearest"], padding=["zeros", "border", "reflection"])
def grid_sample(n, mode, padding):
    x, grid = n.x(2, 3, 4, 5), n.x(2, 3, 6, 2)
    return [
        n.layer("GridSample", 9, x, grid, mode=mode, padding_mode=padding, align_corners=corners)
        for corners in [False, True]
    ]


@case
def roi_align(n):
    inputs = [n.x(2, 3, 8, 8), n.given(np.float32([[1, 2, 9, 12], [3.5, 0.5, 4, 7]])), n.given(i32(1, 0))]
    common = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.5, "mode": "avg"}
    alignments = ["asymmetric", "half_pixel_for_nn", "half_pixel"]
    return [
        n.layer("ROIAlign", 3, *inputs, sampling_ratio=0, **common),
        *(n.layer("ROIAlign", 9, *inputs, sampling_ratio=2, aligned_mode=mode, **common) for mode in alignments),
    ]


# Signals


@variants(kind=["DFT", "IDFT", "RDFT", "IRDFT"])
def fourier_transform(n, kind):
    x = n.x(3, 6, 5, 2)
    if "R" in kind:
        # OpenVINO crashes on real transforms of several axes that are out of order or padded.
        return [n.layer(kind, 9, x, [1]), n.layer(kind, 9, x, [-2, -1]), n.layer(kind, 9, x, [2], [4])]
    return [n.layer(kind, 9, x, [1]), n.layer(kind, 9, x, [-1, 0]), n.layer(kind, 9, x, [1, 2], [-1, 8])]


@variants(batch=[(), (2,)])
def short_time_transform(n, batch):
    signal, spectra, window = n.x(*batch, 40), n.x(*batch, 5, 6, 2), uniform(6, low=0.5)
    return [
        *(n.layer("STFT", 15, signal, window, 8, 3, transpose_frames=swap) for swap in [False, True]),
        n.layer("ISTFT", 16, spectra, window, 8, 3, center=False, normalized=True),
        n.layer("ISTFT", 16, spectra, window, 8, 3, center=True, normalized=False),
        *(n.layer("ISTFT", 16, spectra, window, 8, 3, length, center=True, normalized=False) for length in [12, 30]),
    ]


# Sequences


@case
def einsum_and_reverse_sequence(n):
    x = n.x(2, 4, 3)
    return [n.einsum([x, n.w(5, 3)], "bij,kj->bki"), n.reverse_sequence(x, n.given(i32(3, 4)), 0, 1)]


@variants(left=[False, True], right=[False, True])
def matmul(n, left, right):
    return [n.matmul(n.x(2, 4, 4), n.w(4, 4), left, right), n.matmul(n.x(4), n.x(4), left, right)]


@variants(mask=["none", "causal", "boolean", "float", "scaled"])
def attention(n, mask):
    query, key, value = n.x(2, 2, 5, 8, free=[2]), n.x(2, 2, 5, 8, free=[2]), n.x(2, 2, 5, 8, free=[2])
    extra = {
        "causal": lambda: {"causal": True},
        "boolean": lambda: {"attention_mask": n.given(np.triu(np.ones((5, 5), bool)))},
        "float": lambda: {"attention_mask": n.x(2, 1, 5, 5)},
        "scaled": lambda: {"attention_mask": n.x(5, 5), "scale": n.constant(np.float32(0.7))},
    }
    return n.scaled_dot_product_attention(query, key, value, **extra.get(mask, dict)())


CELLS = {"lstm": ("LSTM", 4, 4, {}), "gru": ("GRU", 3, 3, {}), "rnn": ("RNN", 1, 1, {})}
CELLS["gru_linear"] = ("GRU", 3, 4, {"linear_before_reset": True})
ACTIVATIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}


def recurrent_weights(n, cell, *leading):
    _, gates, biases, _ = CELLS[cell]
    return [n.w(*leading, gates * 3, 4), n.w(*leading, gates * 3, 3), n.w(*leading, biases * 3)]


@variants(cell=list(CELLS), direction=["forward", "reverse", "bidirectional"], lengths=[[5, 5], [5, 2]])
def recurrent_sequence(n, cell, direction, lengths):
    kind, _, _, attributes = CELLS[cell]
    count = 2 if direction == "bidirectional" else 1
    states = [n.x(2, count, 3) for _ in range(2 if cell == "lstm" else 1)]
    inputs = [n.x(2, 5, 4), *states, i32(*lengths), *recurrent_weights(n, cell, count)]
    return n.layer(
        f"{kind}Sequence", 5, *inputs, hidden_size=3, direction=direction, activations=ACTIVATIONS[kind], **attributes
    )


@variants(cell=list(CELLS), form=["plain", "clipped", "relu"])
def recurrent_cell(n, cell, form):
    kind, _, _, attributes = CELLS[cell]
    states = [n.x(2, 3) for _ in range(2 if cell == "lstm" else 1)]
    activations = [name.replace("tanh", "relu") if form == "relu" else name for name in ACTIVATIONS[kind]]
    attributes = {**attributes, "hidden_size": 3, "activations": activations, "clip": 0.6 if form == "clipped" else 0.0}
    return n.layer(f"{kind}Cell", 4, n.x(2, 4), *states, *recurrent_weights(n, cell), **attributes)


@variants(merge=[False, True])
def ctc_decoding(n, merge):
    mask = np.ones((12, 2), np.float32)
    mask[7:, 1] = 0
    return [
        n.ctc_greedy_decoder(n.x(12, 2, 3), n.given(mask), merge),
        n.ctc_greedy_decoder_seq_len(n.x(2, 12, 3), n.given(i32(12, 5)), merge_repeated=merge),
        n.ctc_greedy_decoder_seq_len(n.x(2, 12, 3), n.given(i32(9, 12)), n.constant(i32(0)), merge),
    ]


# Detection

PRIORS = {
    "caffe": {"min_size": [16.0, 30.0], "max_size": [38.0, 60.0], "aspect_ratio": [2.0, 3.0, 2.0], "flip": True},
    "stepped": {
        "min_size": [16.0],
        "aspect_ratio": [2.0],
        "step": 16.0,
        "clip": True,
        "variance": [0.1, 0.1, 0.2, 0.3],
    },
    "ratios_first": {
        "min_size": [16.0],
        "max_size": [38.0],
        "aspect_ratio": [2.0],
        "min_max_aspect_ratios_order": False,
    },
    "mxnet": {"min_size": [0.2, 0.4], "aspect_ratio": [1.0, 2.0, 0.5], "scale_all_sizes": False, "step": -1.0},
    "mxnet_stepped": {"min_size": [0.2], "scale_all_sizes": False, "step": 0.1, "variance": [0.3]},
    "dense": {"fixed_size": [32.0, 15.0], "density": [2.0, 3.0], "fixed_ratio": [2.0], "step": 8.0},
    "dense_ratios": {"fixed_size": [32.0], "density": [2.0], "aspect_ratio": [2.0], "flip": True},
}


def grid_and_image(n, free):
    return [n.slice(n.shape_of(n.x(1, 1, *size, free=free)), [2], [4], [1]) for size in [(3, 5), (48, 64)]]


@variants(form=list(PRIORS))
def prior_box(n, form):
    return n.layer("PriorBox", 8, *grid_and_image(n, ()), offset=0.3, **PRIORS[form])


@variants(steps=[{}, {"step": 16.0}, {"step_w": 10.0, "step_h": 12.0}], free=[(), (2, 3)])
def clustered_prior_box(n, steps, free):
    sizes = {"width": [9.0, 40.0], "height": [15.0, 22.0], "variance": [0.1, 0.1, 0.2, 0.2]}
    return n.layer("PriorBoxClustered", 1, *grid_and_image(n, free), offset=0.5, clip=not steps, **sizes, **steps)


DETECTIONS = {
    "ssd": {},
    "corners": {"code_type": "caffe.PriorBoxParameter.CORNER", "clip_before_nms": True},
    "few_candidates": {"top_k": 5, "keep_top_k": [-1], "clip_after_nms": True},
    "unlimited": {"top_k": -1, "keep_top_k": [-1], "background_label_id": -1},
    "own_boxes": {"share_location": False, "background_label_id": 2},
    "no_variances": {"variance_encoded_in_target": True},
    "pixels": {"normalized": False, "input_height": 30, "input_width": 40},
    "mxnet": {"decrease_label_id": True},
    "nothing_found": {"confidence_threshold": 2.0},
    "refined": {"objectness_score": 0.4},
}


@variants(form=list(DETECTIONS))
def detection_output(n, form):
    attributes = {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE", "normalized": True, "nms_threshold": 0.3}
    attributes |= {"confidence_threshold": 0.4, "top_k": 30, "keep_top_k": [20], **DETECTIONS[form]}
    corners = uniform(40, 2, high=0.7)
    boxes = np.hstack([corners, corners + uniform(2, 40, low=0.1, high=0.5).T])
    priors = np.stack([boxes.ravel(), np.tile(np.float32([0.1, 0.1, 0.2, 0.2]), 40)])[None]
    if form == "pixels":
        priors = np.hstack([np.zeros((40, 1)), boxes * [40, 30, 40, 30]]).astype(np.float32).reshape(1, 1, -1)
        attributes["variance_encoded_in_target"] = True
    if form == "no_variances":
        priors = priors[:, :1]
    images = 1 if form == "refined" else 2
    inputs = [n.x(images, 160 * (3 if form == "own_boxes" else 1)), n.given(uniform(images, 120)), priors]
    if form == "refined":
        inputs += [n.given(uniform(images, 80)), n.x(images, 160)]
    return n.layer("DetectionOutput", 8, *inputs, **attributes)


@variants(opset=[3, 5, 9], encoding=["corner", "center"], sort=[False, True])
def non_max_suppression(n, opset, encoding, sort):
    corners = uniform(2, 20, 2)
    boxes = np.concatenate([corners, corners + uniform(2, 20, 2, low=0.3)], axis=2)
    inputs = [n.given(boxes), n.given(uniform(2, 2, 20)), 6, 0.3, 0.5]
    return n.layer("NonMaxSuppression", opset, *inputs, box_encoding=encoding, sort_result_descending=sort)


@case
def region_yolo(n):
    x = n.x(2, 16, 3, 4)
    return [n.region_yolo(x, 4, 3, 2, True, [], 1, 3), n.region_yolo(x, 4, 3, 6, False, [3, 4], 1, 3)]


@variants(framework=["", "tensorflow"])
def proposal(n, framework):
    """The inputs are no noise, as the order of equal scores is not defined."""
    scores, deltas = n.given(uniform(2, 12, 4, 5)), n.given(uniform(2, 24, 4, 5, low=-0.5, high=0.5))
    common = {"base_size": 8, "feat_stride": 8, "ratio": [0.5, 1.0, 2.0], "scale": [1.0, 2.5], "framework": framework}
    plain = {"clip_before_nms": True, "clip_after_nms": False, "normalize": False}
    plain |= {"box_size_scale": 1.0, "box_coordinate_scale": 1.0, "nms_thresh": 0.5}
    other = {"clip_before_nms": False, "clip_after_nms": True, "normalize": True}
    other |= {"box_size_scale": 5.0, "box_coordinate_scale": 10.0, "nms_thresh": 0.2}
    one_scale, two_scales = n.given(np.float32([32, 40, 1.5])), n.given(np.float32([32, 40, 1, 2]))
    few = {"pre_nms_topn": 50, "post_nms_topn": 10, "min_size": 4}
    every = {"pre_nms_topn": 6000, "post_nms_topn": 60, "min_size": 1}
    return [
        n.layer("Proposal", 4, scores, deltas, one_scale, **common, **plain, **few),
        n.layer("Proposal", 1, scores, deltas, two_scales, **common, **other, **every),
    ]


def regions(count, low, high):
    """In either of two samples. Some are upside down."""
    return np.hstack([np.arange(count)[:, None] % 2, uniform(count, 4, low=low, high=high)]).astype(np.float32)


@case
def roi_pooling(n):
    x = n.x(2, 3, 11, 19)
    in_pixels = np.vstack(
        [regions(30, -8, 45), np.float32([[1, -90, -90, 200, 200], [0, 1, 3, 5, 7], [-1, 0, 0, 9, 9]])]
    )
    in_shares = np.vstack([regions(8, -0.1, 1.1), np.float32([[1, 0.3, 0.1, 1, 1]])])

    def pooled(boxes, height, width, method, scale):
        sizes = {"output_size": [height, width], "pooled_h": height, "pooled_w": width}
        return n.layer("ROIPooling", 2, x, n.given(boxes), **sizes, method=method, spatial_scale=scale)

    return [
        pooled(in_pixels, 2, 3, "max", 0.5),
        pooled(in_pixels, 1, 1, "max", 0.5),
        pooled(in_shares, 4, 3, "bilinear", 1.0),
        pooled(in_shares, 1, 1, "bilinear", 1.0),
    ]


@case
def position_sensitive_pooling(n):
    x = n.x(2, 18, 7, 9)
    averages = {"output_dim": 2, "spatial_scale": 0.25, "spatial_bins_x": 1, "spatial_bins_y": 1, "mode": "average"}
    points = {"output_dim": 3, "spatial_scale": 1.0, "spatial_bins_x": 2, "spatial_bins_y": 3, "mode": "bilinear"}
    return [
        n.layer("PSROIPooling", 1, x, n.given(regions(20, -5, 40)), group_size=3, **averages),
        n.layer("PSROIPooling", 1, x, n.given(regions(8, -0.1, 1.1)), group_size=2, **points),
    ]


# Bodies


def body_of(inner, outputs):
    return openvino().Model([inner.result(output) for output in outputs], inner.parameters)


@variants(condition=[False, True])
def branches(n, condition):
    x, y = n.x(2, 3), n.x(2, 3)
    first, second = Net(), Net()
    a, b, c = first.x(2, 3), first.x(2, 3), second.x(2, 3)
    then_body = body_of(first, [first.add(a, b), first.multiply(a, first.w(3))])
    else_body = body_of(second, [second.relu(c), second.negative(c)])
    layer = n.if_op(n.given(np.bool_(condition)))
    layer.set_then_body(then_body)
    layer.set_else_body(else_body)
    layer.set_input(x.output(0), a, None)
    layer.set_input(y.output(0), b, c)
    return [layer.set_output(*pair) for pair in zip(then_body.results, else_body.results, strict=True)]


@variants(stride=[1, -1, 2], free=[(), (1,)])
def tensor_iterator(n, stride, free):
    x, initial, weights = n.x(2, 6, 3, free=free), n.x(2, abs(stride), 3), n.x(3)
    inner = Net()
    part, carried, invariant = inner.x(2, abs(stride), 3), inner.x(2, abs(stride), 3), inner.x(3)
    total = inner.tanh(inner.add(part, inner.multiply(carried, invariant)))
    body = body_of(inner, [total, inner.negative(total)])
    start, end = (0, -1) if stride > 0 else (-1, 0)
    layer = n.tensor_iterator()
    layer.set_function(body)
    layer.set_sliced_input(part, x.output(0), start, stride, abs(stride), end, 1)
    layer.set_merged_input(carried, initial.output(0), body.results[0].output(0))
    layer.set_invariant_input(invariant, weights.output(0))
    return [
        layer.get_concatenated_slices(body.results[0].output(0), start, stride, abs(stride), end, 1),
        *(layer.get_iter_value(result.output(0), -1) for result in body.results),
    ]


@variants(cell=["lstm", "gru_linear"], axis=[0, 1], stride=[1, -1])
def iterated_cell(n, cell, axis, stride):
    kind, _, _, attributes = CELLS[cell]
    inner = Net()
    frame = inner.x(*((1, 2, 4) if axis == 0 else (2, 1, 4)))
    states = [inner.x(2, 3) for _ in range(2 if cell == "lstm" else 1)]
    inputs = [inner.squeeze(frame, [axis]), *states, *recurrent_weights(inner, cell)]
    step = inner.layer(f"{kind}Cell", 4, *inputs, hidden_size=3, activations=ACTIVATIONS[kind], **attributes)
    body = body_of(inner, [inner.unsqueeze(step.output(0), [axis]), *step.outputs()])
    frames, *lasts = (result.output(0) for result in body.results)
    parts = (0, 1, 1, -1, axis) if stride > 0 else (-1, -1, 1, 0, axis)
    layer = n.tensor_iterator()
    layer.set_function(body)
    layer.set_sliced_input(frame, n.x(*((5, 2, 4) if axis == 0 else (2, 5, 4))).output(0), *parts)
    for state, last in zip(states, lasts, strict=True):
        layer.set_merged_input(state, n.x(2, 3).output(0), last)
    return [layer.get_concatenated_slices(frames, *parts), *(layer.get_iter_value(last, -1) for last in lasts)]


# OpenVINO crashes now and then on a count of -1 that is not a constant.
@variants(limit=[(2, False), (9, False), (2, True), (9, True), (-1, True)])
def loop(n, limit):
    count, constant = limit
    inner = Net()
    step, carried = inner.given(np.int64([0])), inner.x(1, 3)
    total = inner.add(carried, inner.convert(step, "f32"))
    body = body_of(inner, [inner.less(step, inner.constant([4])), total])
    layer = n.loop((n.constant if constant else n.given)(np.int64(count)), n.constant(True))
    layer.set_function(body)
    layer.set_special_body_ports([0, 0])
    layer.set_merged_input(carried, n.x(1, 3).output(0), body.results[1].output(0))
    outputs = [
        layer.get_iter_value(body.results[1].output(0), -1),
        layer.get_concatenated_slices(body.results[1].output(0), 0, 1, 1, -1, 0),
    ]
    layer.validate_and_infer_types()
    return outputs
