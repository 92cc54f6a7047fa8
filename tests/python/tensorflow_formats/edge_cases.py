"""Every TensorFlow operator that brink reads, on edge values. A case returns the tensors to compare."""

# ruff: noqa: E501
import itertools

import numpy as np
import tensorflow as tf
from edge_graphs import each, fed, spelled, summed, unsigned, v1

from support import noise

raw = tf.raw_ops
f16, f32, f64, i32, i64 = np.float16, np.float32, np.float64, np.int32, np.int64
INF, NAN = np.inf, np.nan
SIGNED = (np.int8, np.int16, i32, i64)
INTEGERS = (*SIGNED, np.uint8)


def both_signs(*sizes):
    return [sign * size for size in sizes for sign in (1.0, -1.0)]


def reals(dtype=f32):
    """Zeros, ties, the ends of the range and where functions change their formula; and some of every size between."""
    limits = np.finfo(dtype)
    random = np.random.default_rng(0)
    sizes = [0, limits.tiny * 4, limits.eps / 4, limits.eps, 1e-3, 0.3, np.nextafter(dtype(0.5), dtype(0)), 0.5, 1 - limits.epsneg, 1, 1 + limits.eps,
             1.5, 2.5, 4, 6, 9, 17, 25, 80, 100, 1000, 1 / limits.eps + 1, limits.max / 8, INF]  # fmt: skip
    spread = 10 ** random.uniform(-4, 1.5, 80) * random.choice([-1, 1], 80)
    return np.array([*both_signs(*map(float, sizes)), NAN, *spread], dtype)


def few_reals(dtype=f32):
    limits = np.finfo(dtype)
    return np.array([*both_signs(0, limits.tiny**0.75, 0.1, 0.5, 1, 2, 3, 7.5, limits.max**0.75, INF), NAN], dtype)


def whole_numbers(dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.min + 1, -65, -7, -2, -1, 0, 1, 2, 3, 7, 8, 31, 32, 64, limits.max - 1, limits.max]
    return np.array([value for value in values if value >= limits.min], dtype)


def pairs(left, right=None):
    """Each with each, by broadcasting."""
    return fed(left[:, None]), fed(left if right is None else right)


def spoiled(*shape, seed=0):
    """Noise with a NaN, infinities and signed zeros in it."""
    values = noise(*shape, seed=seed)
    values.flat[np.random.default_rng(seed).choice(values.size, 5, replace=False)] = NAN, INF, -INF, 0.0, -0.0
    return values


def tied(*shape):
    return np.round(noise(*shape)) + f32(0)


def weights(*shape):
    return noise(*shape, seed=7) / 3


def op(name, *inputs, **attributes):
    """The raw operator, with its inputs by position."""
    function = getattr(raw, name)
    return function(**dict(zip(function.__signature__.parameters, inputs, strict=False)), **attributes)


def ops(names, *inputs, **attributes):
    return [op(name, *inputs, **attributes) for name in names.split()]


# fmt: off
def functions():
    results = []
    for dtype in (f32, f64, f16):
        x = fed(reals(dtype))
        results += ops("Abs Neg Ceil Floor Reciprocal Inv Sqrt Square Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Sigmoid "
                       "Softsign IsNan IsInf IsFinite Rsqrt Softplus", x)
        results += [op("Erf", tf.clip_by_value(x, -1e4, 1e4))]  # Far beyond that, TensorFlow gives NaN for f64.
        results += ops("Rint Asinh Acosh Atanh", x) if dtype != f16 else []
        results += unsigned([ops("Round Sign Relu Relu6", x), [op("LeakyRelu", x, alpha=alpha) for alpha in (0.2, -0.5, 3.0)]])
        # TensorFlow takes exp(x) - 1 as it stands.
        results += each(ops("Elu Selu", x), atol=np.finfo(dtype).eps * 2, signed=False) if dtype != f64 else summed(ops("Elu Selu", x), 0.1)
    return results


def composed_functions():
    """Those that brink builds from others, which must survive in the files that it writes."""
    x, (a, b) = fed(reals()), pairs(few_reals())
    tail = fed(np.linspace(-3, 9.1, 500), f32)
    ranges = [op("Range", *(fed(bound, f32) for bound in bounds)) for bounds in ((0, 1, 0.01), (1, 0, -0.1), (0.3, 2.1, 0.3), (2, 2, 1), (0, 1, 1 / 16000))]
    return [ops("Log1p Expm1 Erfc", x), op("Erfc", tail), ops("Atan2 TruncateDiv", a, b), summed(ranges, 0.01),
            op("Range", 0.0, 1.0, 0.01), summed(tf.nn.gelu(tail), 0.1)]


def composed_functions_of_other_types():
    results = [op("Erfc", fed(np.linspace(-3, 26, 500), f64))]
    for dtype in (f64, f16):
        results += [ops("Log1p Expm1 Erfc", fed(reals(dtype))), ops("Atan2 TruncateDiv", *pairs(few_reals(dtype)))]
    return results


def arithmetic():
    results = []
    for dtype in (f32, f64):
        a, b = pairs(few_reals(dtype))
        results += ops("Add AddV2 Sub Mul Div RealDiv TruncateDiv FloorDiv Mod TruncateMod FloorMod Pow SquaredDifference Equal NotEqual Less LessEqual "
                       "Greater GreaterEqual", a, b)
        results += unsigned([ops("Minimum Maximum DivNoNan MulNoNan Xdivy Xlogy", a, b), op("AddN", [b, b, -b]),
                             op("ClipByValue", b, dtype(-1), dtype(0.5)), op("ClipByValue", b, dtype(2), dtype(1)),
                             spelled(b + b, "AccumulateNV2", [b, b])])
    # Constant operands invite rewrites. TensorFlow itself makes a root of a power of 0.5, and flushes tiny quotients.
    x = fed([value for value in reals() if not value < -1e30], f32)
    with_constants = [op(name, *operands) for name in ("AddV2", "Sub", "Mul", "RealDiv", "FloorDiv", "Pow", "Maximum", "Minimum")
                      for c in (0.0, 1.0, 0.1, 2.0, -1.0, 0.5) for operands in ((x, c), (c, x))]
    return results + unsigned(with_constants)


def integers():
    results = []
    for dtype in INTEGERS:
        values = whole_numbers(dtype)
        a, b = pairs(values)
        results += ops("AddV2 Sub Mul Minimum Maximum Less Equal BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", a, b) + ops("Invert Square Relu Relu6", b)
        # The processor traps on the lowest number divided by -1.
        for dividends, divisors in ((values[1:], values[values != 0]), (values[:1], values[(values != 0) & (values != -1)])):
            results += ops("Div TruncateDiv FloorDiv FloorMod" + (" Mod TruncateMod" if dtype in (i32, i64) else ""), *pairs(dividends, divisors))
        if dtype in SIGNED:
            results += [ops("Abs Neg Sign", b), op("Pow", *pairs(values, np.array([0, 1, 2, 5, 33], dtype)))]
    a, b = pairs(np.array([False, True]))
    return results + ops("LogicalAnd LogicalOr Equal NotEqual", a, b) + ops("LogicalNot", a)


def casts():
    types = (f16, f32, f64, *INTEGERS, np.uint16, np.uint32, np.uint64, bool)
    results = [op("Cast", fed(whole_numbers(source)), DstT=target) for source in (*INTEGERS, np.uint64) for target in types]
    sizes = both_signs(127.9, 128, 255.5, 256, 32767.5, 32768, 65535, 65520, 2**31, 2**32, 3e9, 2**63, 2**64)
    for source, target in itertools.product((f16, f32, f64), types):
        with np.errstate(over="ignore"):
            values = np.append(reals(source), np.array(sizes).astype(source))
        # What does not fit is undefined. TensorFlow's vector code, which takes whole blocks, is regular but for these.
        if target in (np.uint32, np.uint64):
            values = values[(values > -1) & (values.astype(f64) < 2**31)]
        elif target in (np.int8, np.uint8, np.int16, np.uint16):
            values = values[np.abs(values.astype(f64)) < (2**15 if target == np.uint8 else 2**31)]
        results.append(op("Cast", fed(np.resize(values, 256)), DstT=target))
    return [*results, tf.cast(op("Cast", fed(reals()), DstT=tf.bfloat16), f32)]


def reductions():
    results = []
    for values in (spoiled(4, 5, 6), np.zeros((2, 0, 3), f32), np.abs(noise(3, 4, 5)) * 1e-12):
        x = fed(values)
        for axes, keep in (([], False), ([1], True), ([-1, 0], False), ([0, 1, 2], True)):
            results += summed(ops("Sum Mean Max Min Prod", x, tf.constant(axes, tf.int32), keep_dims=keep), min(np.abs(values).sum(where=np.isfinite(values)), 1))
            results += ops("Any All", x > 0, tf.constant(axes, tf.int32), keep_dims=keep) + (ops("EuclideanNorm", x, axes, keep_dims=keep) if axes else [])
        results += [op("L2Loss", x), summed([op("Cumsum", x, 1, exclusive=e, reverse=r) for e in (False, True) for r in (False, True)])]
    for dtype in (i32, i64, np.int8):
        x = fed(np.array([[-7, 0, 0], [5, 2, 1], [-1, -1, 0], [100, 100, 100]], dtype))
        results += [ops("Sum Mean Max Min Prod", x, 1), op("EuclideanNorm", x[:3], 1), op("Cumsum", x, -1), ops("Sum Max Min Prod", x[:, :0], 1)]
    logits = fed([[0, 0, 0], [1000, 999, -1000], [-INF, 0, 1], [-80, 0, -40], [-INF] * 3, [INF, 0, 1], [NAN, 0, 1], [-1e30, -1e30, -2e30]], f32)
    return [*results, op("Softmax", logits), summed(op("LogSoftmax", logits), 0.02), ops("Softmax LogSoftmax", logits[:0])]


def choices():
    results = []
    special = np.array([[0.0, -0.0, 0.0, -0.0], [INF, 1, INF, -INF], [-INF] * 4, [INF] * 4], f32)
    for values in (tied(5, 9), special, tied(5, 9).astype(i32), np.array([[2**53, 2**53 + 1, 0, -1]]), np.zeros((0, 4), f32)):
        x = fed(values)
        results += [ops("ArgMax ArgMin", x, -1, output_type=dtype) for dtype in (i32, i64)]
        results += unsigned([op("TopKV2", x, k, index_type=dtype) for k in (0, 1, 3, fed(4, i32)) for dtype in (i32, i64, np.int16)])
        results += unsigned(spelled(op("TopKV2", x, 2).values, "TopK", [x], k=2))
    with_nan = fed([[1, NAN, 2], [NAN, 1, 2], [1, 2, NAN], [NAN] * 3], f32)
    bounds = [-1.0, 0.0, 0.0, 0.1, 2.5, 16777216.0]
    buckets = [op("Bucketize", fed(values), boundaries=bounds) for values in (reals(), np.append(reals(f64), [0.1, 2.5 - 1e-12]), whole_numbers(i64))]
    return results + ops("ArgMax ArgMin", with_nan, 1) + buckets + [op("Bucketize", with_nan, boundaries=[])]


def products():
    results = []
    for a, b in ((spoiled(6, 6), noise(6, 6)), (np.zeros((0, 0), f32), np.zeros((0, 0), f32)), (tied(4, 4).astype(i32), tied(4, 4).astype(i32) * 2**29)):
        a, b = fed(a), fed(b)
        for first, second in itertools.product((False, True), repeat=2):
            results += [op("MatMul", a, b, transpose_a=first, transpose_b=second), op("BatchMatMul", a[None], b[None], adj_x=first, adj_y=second),
                        op("BatchMatMulV2", tf.stack([a, b])[:, None], tf.stack([b, b, b]), adj_x=first, adj_y=second)]
        results += [op("Einsum", [a, b], equation="ij,kj->ki"), op("Einsum", [a], equation="ii->i"), op("Einsum", [a, b], equation="...j,...j->...")]
    small = fed(np.full((1, 2, 3), -128, np.int8))
    x, bias = fed(spoiled(5, 6)), weights(3)
    fused = spelled(tf.nn.tanh(x @ weights(6, 3) + bias), "_FusedMatMul", [x, weights(6, 3), bias], fused_ops=["BiasAdd", "Tanh"])
    return summed([results, op("BatchMatMulV3", small, small, Tout=i32, adj_y=True), op("MatMul", fed(np.zeros((2, 0), f32)), fed(np.zeros((0, 3), f32))), fused])


def convolutions():
    results = []
    kernel, bias = weights(3, 2, 4, 5), weights(5)
    for values in (spoiled(2, 7, 8, 4), noise(1, 3, 2, 4), np.zeros((0, 7, 8, 4), f32)):
        x = fed(values)
        for padding, stride in itertools.product(("SAME", "VALID"), (1, 2, 4)):
            window = {"strides": [1, stride, stride, 1], "padding": padding}
            y = op("Conv2D", x, kernel, **window)
            results += [y, op("DepthwiseConv2dNative", x, kernel, **window), op("Conv2DBackpropInput", tf.shape(x), kernel, tf.ones_like(y), **window)]
        pads = {"strides": [1, 2, 2, 1], "padding": "EXPLICIT", "explicit_paddings": [0, 0, 4, 0, 1, 3, 0, 0]}
        results += [*ops("Conv2D DepthwiseConv2dNative", x, kernel, **pads), op("Conv2D", x, kernel, strides=[1] * 4, padding="SAME", dilations=[1, 3, 2, 1])]
    x, window = fed(spoiled(1, 7, 8, 4)), {"strides": [1, 1, 1, 1], "padding": "SAME"}
    dense, depthwise = op("Conv2D", x, kernel, **window), op("DepthwiseConv2dNative", x, kernel[..., :1], **window)
    results += [op("BiasAdd", dense, bias), spelled(dense + bias, "BiasAddV1", [dense, bias]), op("BiasAdd", x, weights(7), data_format="NCHW"),
                spelled(tf.nn.leaky_relu(dense + bias, 0.3), "_FusedConv2D", [x, kernel, bias], fused_ops=["BiasAdd", "LeakyRelu"], leakyrelu_alpha=0.3, **window),
                [spelled(depthwise + bias[:4], name, [x, kernel[..., :1], bias[:4]], fused_ops=["BiasAdd"], **window)
                 for name in ("_FusedDepthwiseConv2dNative", "FusedDepthwiseConv2dNative")]]
    for mode in ("REFLECT", "SYMMETRIC"):
        pads = [[0, 0], [6, 0], [1, 7], [0, 0]]
        results += [op("FusedPadConv2D", x, pads, kernel, mode=mode, **window), op("FusedResizeAndPadConv2D", fed(noise(1, 3, 4, 4)), [7, 9], pads, kernel, mode=mode, **window)]
    volume, kernel = fed(spoiled(1, 4, 5, 6, 2)), weights(2, 3, 1, 2, 3)
    for padding in ("SAME", "VALID"):
        window = {"strides": [1, 3, 1, 2, 1], "padding": padding}
        y = op("Conv3D", volume, kernel, **window)
        results += [y, op("Conv3DBackpropInputV2", tf.shape(volume), kernel, tf.ones_like(y), **window)]
    return summed(results)


def pools():
    results = []
    infinite = tied(2, 5, 7, 3)
    infinite[0, 0, 0], infinite[1, 2, 3] = -INF, INF
    for values in (infinite, -np.abs(tied(1, 3, 2, 3)) - 1):
        x = fed(values)
        for padding, size, stride in itertools.product(("SAME", "VALID"), (1, 2), (1, 3)):
            window = {"ksize": [1, size + 1, size, 1], "strides": [1, stride, stride, 1], "padding": padding}
            volume = {"ksize": [1, 1, size + 1, size, 1], "strides": [1, 1, stride, stride, 1], "padding": padding}
            results += [ops("MaxPool MaxPoolV2 AvgPool", x, **window), ops("MaxPool3D AvgPool3D", x[:, None], **volume),
                        op("MaxPoolWithArgmax", x, include_batch_in_index=size == 1, **window)]
    for values in (spoiled(2, 5, 7, 3), whole_numbers(i64)[:16].reshape(1, 4, 4, 1)):
        results += [op("ExtractImagePatches", fed(values), ksizes=[1, 2, 3, 1], strides=[1, stride, 2, 1], rates=[1, rate, 1, 1], padding=padding)
                    for padding in ("SAME", "VALID") for stride, rate in ((1, 3), (4, 1))]
    return summed(results, 0.1)


def norms():
    x = fed(spoiled(2, 3, 4, 8))
    scale, offset, mean = weights(3, 8)
    variance = f32([0, 1e-12, 1e-3, 0.5, 1, 4, 1e6, 1e20])
    results = [op(name, x, scale, offset, mean, variance, epsilon=0.01, is_training=False).y for name in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")]
    results += [spelled(results[0], "BatchNormWithGlobalNormalization", [x, mean, variance, offset, scale], variance_epsilon=0.01, scale_after_normalization=True),
                spelled(results[0] + x, "_FusedBatchNormEx", [x, scale, offset, mean, variance, x], epsilon=0.01, is_training=False)]
    for values in (noise(2, 3, 4, 8), noise(1, 1, 1, 8)):
        results += [op("FusedBatchNormV3", fed(values), scale, offset, mean, variance, epsilon=0.01, exponential_avg_factor=factor)[:3] for factor in (1.0, 0.25)]
    x = fed(noise(1, 2, 3, 8))
    return summed(results + [op("LRN", x, depth_radius=radius, bias=0.5, alpha=2.0, beta=beta) for radius in (0, 2, 9) for beta in (0.5, 1.0, 0.75)])


MODES = ({}, {"align_corners": True}, {"half_pixel_centers": True})


def resizes():
    results = []
    for values, sizes in ((noise(1, 5, 7, 2), ([1, 1], [13, 3], [10, 28], [5, 7])), (noise(2, 1, 2, 1), ([3, 5],)), (np.arange(0, 240, 20, np.uint8).reshape(1, 3, 4, 1), ([7, 3],))):
        x = fed(values)
        for size, mode in itertools.product([*sizes, tf.shape(x)[1:3] * 3], MODES):
            results += summed(ops("ResizeBilinear ResizeBicubic ResizeNearestNeighbor", x, size, **mode), np.abs(values).max())
    # At these sizes a position in f32 falls just short of a pixel's border.
    for source, result in ((2, 82), (14, 46), (26, 22), (26, 11), (14, 23), (15, 47), (3, 83), (27, 23), (14, 45)):
        x = fed(np.arange(source, dtype=f32).reshape(1, 1, -1, 1))
        results += [op("ResizeNearestNeighbor", x, [1, result], **mode) for mode in MODES]
    return results


def filtered_resizes():
    results = []
    kernels = ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")
    x, pixel, ramp = fed(noise(2, 12, 7, 2)), fed(noise(1, 1, 1, 1)), fed(np.arange(0, 240, 20, np.uint8).reshape(1, 3, 4, 1))
    for kernel, antialias in zip(kernels * 2, [True] * 8 + [False] * 8, strict=True):
        # The last columns lie beside the image.
        results.append(op("ScaleAndTranslate", x, [5, 13], [0.375, 1.5], [0.25, -1.0], kernel_type=kernel, antialias=antialias))
    results += [tf.image.resize(image, size, method, antialias=True) for image, size, method in (
        (x, [1, 7], "bilinear"), (x, [5, 3], "bicubic"), (pixel, [2, 3], "lanczos3"), (x[:0], [3, 3], "gaussian"), (x, fed([4, 9], i32, False), "bilinear"))]
    results += [op("ResizeArea", x, size, align_corners=corners) for size in ([5, 3], [1, 16]) for corners in (False, True)]
    return summed(results) + summed([op("ResizeArea", ramp, [2, 7]), op("ScaleAndTranslate", ramp, [2, 2], [0.5, 0.5], [0.0, 0.0], kernel_type="box")], 200)


def crops():
    boxes = fed([[0, 0, 1, 1], [1, 1, 0, 0], [0.5, 0.5, 0.5, 0.5], [-0.25, 0.125, 1.25, 0.875], [0.125, 0.375, 0.625, 2]], f32)
    x, owners = fed(noise(2, 5, 9, 2)), fed([0, 1, 1, 0, 1], i32)
    return summed([op("CropAndResize", x, boxes[:count], owners[:count], size, method=method, extrapolation_value=-3.0)
                             for size in ([1, 1], [3, 9]) for method in ("bilinear", "nearest") for count in (0, 5)])


def shapes():
    results = []
    for values in (spoiled(2, 1, 6), np.zeros((2, 1, 0), f32), whole_numbers(i64)[5:].reshape(2, 1, 6)):
        x, last = fed(values), values.shape[-1]
        results += [ops("Rank ZerosLike OnesLike Identity StopGradient PreventGradient Snapshot DeepCopy GuaranteeConst", x), op("IdentityN", [x, x]),
                    [[ops("Shape Size", x, out_type=dtype), op("ShapeN", [x, x[0]], out_type=dtype)] for dtype in (i32, i64)],
                    op("Reshape", x, [-1, 2]), op("Reshape", x, tf.reverse(tf.shape(x), [0])), op("Squeeze", x), op("Squeeze", x, axis=[-2]), [op("ExpandDims", x, axis) for axis in (-4, -1, 3)],
                    op("Transpose", x, [2, 0, 1]), op("Concat", -1, [x, x[..., :0], x]), op("ConcatV2", [x[:0], x], -3), [op("Pack", [x], axis=axis) for axis in (-4, 3)],
                    op("Unpack", x, num=2, axis=-3), op("Split", -1, x, num_split=3), op("SplitV", x, [0, -1, 1], 0, num_split=3), op("SplitV", x, [last, -1], 2, num_split=2),
                    x[:0, 0], op("Tile", x, [1, 0, 2]), op("Tile", x, [2, 3, 1]), op("BroadcastTo", x, [3, 2, 4, last]), op("BroadcastTo", x, [0, 2, 1, last]), op("BroadcastArgs", tf.shape(x), [5, 1]),
                    op("ReverseV2", x, [-1, 0]), op("ReverseV2", x, tf.constant([], tf.int32)), op("Roll", x, [-13, 1, 4], [2, 0, -1]), op("Roll", x, fed(0, i32), 2),
                    op("Pad", x, [[0, 0], [2, 0], [1, 3]]), op("PadV2", x, fed([[1, 0], [0, 0], [0, 2]], i32, False), values.dtype.type(-7)),
                    op("MirrorPad", x, [[2, 1], [1, 1], [0, last]], mode="SYMMETRIC"), op("MirrorPad", x[..., 0:1] if last else tf.ones([2, 1, 1]), [[1, 1], [0, 0], [0, 0]], mode="REFLECT"),
                    op("Select", fed([True, False]), x, -x), op("Select", fed(False), x, -x), op("Select", x > 0, x, -x), op("SelectV2", fed([[True], [False]]), x, x[0])]
    x, scalar = fed(spoiled(4, 2, 6, 4)), fed(-0.0, f32)
    results += [op("DepthToSpace", x, block_size=2), op("SpaceToDepth", x, block_size=2), op("SpaceToBatch", x, [[0, 2], [1, 1]], block_size=2), op("BatchToSpace", x, [[0, 4], [1, 2]], block_size=2),
                op("SpaceToBatchND", x, [1, 4, 3], [[0, 1], [2, 0], [1, 1]]), op("BatchToSpaceND", x, [4], [[3, 1]]), op("Fill", [2, 0], scalar), op("Fill", fed([2, 3], i64, False), scalar),
                op("Pack", [scalar, scalar]), op("Reshape", scalar, [1, 1]), ops("Shape Size Rank", scalar), op("PlaceholderWithDefault", f32([NAN, -0.0]), shape=[2])]
    results += [spelled(x, name, [x]) for name in ("Print", "RefIdentity", "ReadVariableOp", "DebugIdentityV2")]
    rows = fed([[3, 0], [1, 1], [0, 2], [2, 3]], i32)
    results += [spelled(tf.gather(x, rows), "ResourceGather", [x, rows]), spelled(tf.gather(x, rows % 2, batch_dims=1), "ResourceGather", [x, rows % 2], batch_dims=1),
                spelled(tf.gather_nd(x, rows[:2]), "ResourceGatherNd", [x, rows[:2]]), spelled(tf.shape(x), "VariableShape", [x])]
    v1.add_to_collection("respelled", (scalar.op.name, "PlaceholderV2", [], {}))
    for dtype in (i32, i64):
        top = np.iinfo(dtype).max
        results += [op("Range", *(fed(bound, dtype) for bound in bounds)) for bounds in ((3, 3, 1), (5, -6, -4), (-3, 4, 7), (top - 9, top - 1, 3), (0, 2**30, 2**29 - 1))]
    return results + [op("LinSpace", fed(start, f32), fed(stop, f32), count) for start, stop in ((1, 1e-9), (-3, -3), (0, 1e30)) for count in (1, 2, 7)]


def slices():
    x = fed(spoiled(3, 2, 4))
    results = [x[begin:end:step] for begin in (None, -9, -4, -3, -1, 0, 2, 9) for end in (None, -9, -1, 0, 9) for step in (-2, -1, 1, 5)]
    for position in (-9, -3, -1, 0, 3):
        at = fed(position, i32)
        results += [x[at::-1], x[:at:-1], x[at:], x[..., at::-2], x[:0][at::-1], x[fed(1, i32), :, at::-1]]
    results += [x[-3], x[..., None, -1], x[None, :, None, ..., None], x[fed(-1, i32), ..., fed(-4, i32)], x[2**31 - 1 : -(2**31) : -1]]
    return results + [op("Slice", x, begin, size) for begin, size in (([3, 0, 0], [-1, -1, -1]), ([1, 2, 0], [1, 0, 4]), (fed([0, 1, 4], i32, False), fed([-1, 1, -1], i32, False)))]


def indexing():
    x, none = fed(spoiled(4, 3, 5)), fed(np.zeros((0, 1), i32))
    rows, picks = fed([[3], [0], [3]], i32), fed([[2, 0], [1, 1], [0, 2], [2, 2]], i64)
    results = [op("Gather", x, picks), op("GatherV2", x, none, -1), op("GatherV2", x, fed(2, i32), 1), [op("GatherV2", x, picks, 2, batch_dims=count) for count in (1, -1)],
               op("GatherNd", x, picks), op("GatherNd", x, none), op("GatherNd", x, tf.zeros([2, 0], tf.int32)), op("Where", x), op("Where", x[:0] > 0),
               [op("OneHot", fed([[-1, 0], [2, 3]], dtype), depth, NAN, -0.0, axis=axis) for dtype in (i32, i64) for depth, axis in ((3, -1), (0, 0), (1, 1))],
               op("OneHot", fed([255, 1], np.uint8), 256, True, False), op("ReverseSequence", x, fed([0, 1, 5], i32), seq_dim=2, batch_dim=1),
               op("SparseToDense", picks[:3], [3, 3], NAN, -INF, validate_indices=False), op("SparseToDense", fed(1, i32), [3], 2, 7), op("SparseToDense", none, [2], x[:0, 0, 0], 1.0)]
    for where, updates in ((rows, fed(noise(3, 3, 5) * f32([1, INF, 0, 1, 1]))), (none, x[:0])):
        results += unsigned([ops("TensorScatterUpdate TensorScatterAdd", x, where, updates), ops("TensorScatterMin TensorScatterMax", fed(noise(4, 3, 5)), where, updates), op("ScatterNd", where, updates, [4, 3, 5])])
    segments = fed([2, -1, 2, 0], i32)
    for values in (noise(4, 3) * f32([1, INF, -INF]), noise(4).astype(f64), tied(4, 2).astype(i32), tied(4).astype(i64)):
        data = fed(values)
        results += unsigned([ops("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax", data, segments, 4), op("SegmentSum", data, fed([1, 1, 3, 3], i32)),
                             op("SegmentSum", data[:0], segments[:0]), op("UnsortedSegmentSum", data[:0], segments[:0], 0)])
    results += [op("MatrixBandPart", x, *band) for band in ((0, 0), (-1, 1), (3, -1), (fed(1, i32), fed(5, i32)))]
    for matrix, diagonal in ((x, x[..., 0]), (tf.transpose(x, [0, 2, 1]), x[..., 1])):
        results += [op("MatrixSetDiag", matrix, diagonal), ops("MatrixSetDiagV2 MatrixSetDiagV3", matrix, diagonal, 0)]
    results += [op("MatrixDiag", x), op("MatrixDiag", x[:0]), ops("MatrixDiagV2 MatrixDiagV3", x, 0, -1, -1, -INF)]
    line, patch = fed(noise(5)), fed([NAN, -0.0], f32)
    return results + [spelled(tf.concat([line[:at], patch, line[at + 2 :]], 0), "XlaDynamicUpdateSlice", [line, patch, fed([start], i32, False)]) for start, at in ((-2, 0), (1, 1), (9, 3))]


def suppression():
    # Equal boxes, flipped corners, no area, and overlaps and scores that lie on the thresholds.
    corners = f32([[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 0], [0, 0, 1, 0.5], [0.5, 0.5, 0.5, 0.5], [0.5, 0.5, 0.5, 0.5], [2, 2, 3, 3], [0, 1, 1, 2], [-1, -1, 0, 0]])
    boxes, scores = fed(corners), fed([0.9, 0.9, 0.8, 0.7, 0.6, 0.6, 0.5, -1, -INF], f32)
    results = []
    for count, most, overlap in ((9, 20, 0.5), (9, 20, 0.0), (9, 20, 1.0), (9, 2, 0.25), (9, 0, 0.5), (0, 3, 0.5)):
        given = boxes[:count], scores[:count], most
        results += [op("NonMaxSuppression", *given, iou_threshold=overlap), op("NonMaxSuppressionV2", *given, overlap), op("NonMaxSuppressionV3", *given, overlap, 0.5),
                    [[op("NonMaxSuppressionV4", *given, overlap, -INF, pad_to_max_output_size=pad), op("NonMaxSuppressionV5", *given, overlap, 0.0, 0.0, pad_to_max_output_size=pad)] for pad in (False, True)]]
    by_class = fed(np.random.default_rng(0).permutation(36).reshape(2, 9, 2) / 32 - 0.25, f32, False)
    return results + [op("CombinedNonMaxSuppression", tf.stack([boxes, boxes])[:, :, None], by_class, 3, total, 0.5, least, pad_per_class=pad, clip_boxes=pad)
                      for total, least in ((4, 0.5), (30, -1.0), (2, 9.0)) for pad in (False, True)]


def soft_suppression():
    """Scores decay past one another and past the threshold, and negative ones rise."""
    corners = f32([[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 0.1], [0, 0, 1, 0.5], [0.5, 0.5, 0.5, 0.5], [2, 2, 3, 3], [2, 2, 3, 3.5], [2, 2.5, 3, 3], [0, 0, 1, 0.9], [5, 5, 6, 6]])
    boxes, scores = fed(corners), fed([0.9, 0.9, 0.8, 0.7, 0.6, 0.5, -0.2, -0.1, -0.3, NAN], f32)
    results = [op("NonMaxSuppressionV5", boxes[:count], scores[:count], most, 0.5, least, sigma, pad_to_max_output_size=pad)
               for count, most, least, sigma, pad in ((10, 12, -INF, 0.5, False), (10, 12, 0.3, 0.25, True), (10, 2, 0.0, 9.0, False), (10, 0, 0.0, 0.5, False),
                                                      (0, 3, 0.0, 0.5, True), (10, 9, 0.0, fed(0.1, f32), False), (10, 9, 0.0, fed(0, f32), False))]
    random = np.random.default_rng(0)
    own_boxes, by_class = fed(random.integers(0, 6, (2, 9, 3, 4)) / 4, f32), fed(random.permutation(54).reshape(2, 9, 3) / 32 - 0.25, f32, False)
    return results + [op("CombinedNonMaxSuppression", given, by_class, 4, total, 0.25, 0.0, pad_per_class=pad, clip_boxes=pad)
                      for given in (own_boxes, own_boxes[:, :, :1]) for total, pad in ((5, False), (30, True))]


def greedy_decoding():
    """There are ties, and a sequence of no frames."""
    logits, lengths = fed(tied(9, 4, 3)), fed([9, 0, 1, 6], i32)
    results = [op("CTCGreedyDecoder", logits, lengths, merge_repeated=merge, blank_index=blank) for merge, blank in ((True, -1), (False, -1), (True, 0), (False, -2))]
    return unsigned([*results, op("CTCGreedyDecoder", logits[..., :1], lengths), tf.sparse.to_dense(tf.nn.ctc_greedy_decoder(logits, lengths)[0][0], -1)])


def beam_decoding():
    logits, lengths = fed(noise(14, 5, 6) * f32([[0.5], [1], [3], [30], [1]])), fed([14, 13, 14, 9, 1], i32)
    results = [op("CTCBeamSearchDecoder", logits, lengths, beam_width=width, top_paths=paths, merge_repeated=merge)
               for width, paths, merge in ((1, 1, False), (2, 2, True), (5, 3, False), (100, 2, True))]
    in_function = tf.function(lambda x: op("CTCBeamSearchDecoder", x, lengths, beam_width=3, top_paths=2))(tf.cast(logits, f64))
    return summed([*results, op("CTCBeamSearchDecoder", logits, lengths * 0, beam_width=2, top_paths=1), in_function[:3], tf.cast(in_function[3], f32)])


def detections():
    """TensorFlow cannot run the node. Each anchor is its own box, and the second overlaps the first."""
    anchors, scores = f32([[1, 1, 2, 2], [1, 1, 2, 1.5], [7, 7, 1, 1]]), fed([[[0, 0.9, 0], [0, 0.8, 0], [0, 0.1, 0.25]]], f32, False)
    options = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2, "use_regular_nms": False, "nms_score_threshold": 0.25, "nms_iou_threshold": 0.5}
    return spelled(tf.constant([[[0, 0, 2, 2], [6.5, 6.5, 7.5, 7.5], [0, 0, 0, 0]]], f32), "TFLite_Detection_PostProcess", [fed(np.zeros((1, 3, 4), f32)), scores, anchors],
                   **options, **{f"{axis}_scale": 10.0 for axis in "yxhw"})


def quantisation():
    x = fed(np.append(np.arange(-300, 300) / 64, both_signs(0, 1e-30, 1e30, INF)).reshape(-1, 2), f32)
    results = []
    for (low, high), bits, narrow in itertools.product(((-4.0, 3.96875), (0.0, 6.0), (-1.0, 1.0), (0.5, 2.0), (-3.0, -1.0)), (2, 8, 16), (False, True)):
        grid = {"num_bits": bits, "narrow_range": narrow}
        results += [op("FakeQuantWithMinMaxArgs", x, min=low, max=high, **grid), op("FakeQuantWithMinMaxVars", x, low, high, **grid),
                    op("FakeQuantWithMinMaxVarsPerChannel", x, [low, 0.0], [high, 0.0], **grid),
                    op("QuantizeAndDequantizeV2", x, low, high, range_given=True, round_mode="HALF_UP", **grid),
                    op("QuantizeAndDequantizeV3", x, low, high, bits, signed_input=low < 0, narrow_range=narrow),
                    op("QuantizeAndDequantizeV4", x[:300], [0.0, 0], [0.0, 0], axis=1, signed_input=low < 0, **grid)]
    results += [op("QuantizeAndDequantizeV2", fed(np.zeros(3, f32)), 0.0, 0.0), op("FakeQuantWithMinMaxVars", x, 0.0, 0.0)]
    for dtype, mode, (low, high) in itertools.product((tf.quint8, tf.qint8, tf.quint16, tf.qint16, tf.qint32), ("MIN_COMBINED", "MIN_FIRST", "SCALED"), ((-1.3, 2.1), (0.0, 6.0), (1.0, 1.0))):
        stored = whole_numbers(np.dtype(dtype.as_numpy_dtype)[0]).astype(dtype.as_numpy_dtype)[: -2 if dtype == tf.qint32 else None]  # These wrap around in TensorFlow.
        results.append(op("Dequantize", tf.constant(stored, dtype), fed(low, f32), fed(high, f32), mode=mode, narrow_range=low < 0))
    return summed(results, 0.1)


def parts(*numbers):
    return [part(z) for z in tf.nest.flatten(numbers) for part in (tf.math.real, tf.math.imag)]


def complex_numbers():
    z = op("Complex", *pairs(few_reals()))
    finite = np.array(both_signs(0, 1e-25, 0.5, 3, 1e25), f32)
    w = op("Complex", *pairs(finite, finite[2:]))
    results = [ops("Real Imag Angle", z), parts(ops("Conj Neg", z), z + z, op("Cast", z, DstT=tf.complex128), op("Cast", fed(reals()), DstT=tf.complex64)), op("ComplexAbs", w), op("Cast", z, DstT=f32)]
    x = op("Complex", fed(noise(2, 6)), fed(noise(2, 6, seed=1)))
    results += summed(parts(x * x[0], x / x[0], tf.exp(x), ops("FFT IFFT", x), ops("FFT IFFT", x[:, :1]), tf.reduce_mean(x, 0), (x * 1e25) / (x[0] * 1e25), (x * 1e-25) / (x[0] * 1e-25)))
    sound = fed(noise(2, 5, 6))
    return results + summed([parts([op("RFFT", sound, [length]) for length in (1, 2, 5, 6)], [op("RFFT2D", sound, lengths) for lengths in ([1, 6], [5, 3], [4, 1])]),
                             [op("IRFFT", x, [length]) for length in (1, 2, 7, 10)]])


def speech():
    sound = fed(noise(70, 2) * f32([1, 0]))
    results = summed([op("AudioSpectrogram", sound, window_size=size, stride=stride, magnitude_squared=squared)
                      for size, stride in ((2, 1), (17, 30), (64, 7), (70, 1)) for squared in (False, True)], 10)
    power = fed(noise(2, 3, 33) ** 2 * f32([[1], [0], [1e10]]), open_sizes=False)
    results += summed([op("Mfcc", power, rate, filterbank_channel_count=bands, dct_coefficient_count=count, lower_frequency_limit=low)
                       for rate, bands, count, low in ((16000, 40, 13, 20.0), (8000, 4, 4, 0.0), (44100, 1, 1, 300.0))], 30)
    x = fed(noise(3, 2, 3) * f32([[1], [200]]), open_sizes=False)
    cell = [weights(2, 4) * 20, -weights(2, 4), weights(7, 16), *weights(3, 4), weights(16)]
    for peephole, clip in ((False, 0.0), (True, 0.3), (True, -1.0)):
        options = {"use_peephole": peephole, "cell_clip": clip}
        results += summed([op("LSTMBlockCell", x[0], *cell, forget_bias=-2.0, **options), ops("BlockLSTM BlockLSTMV2", 3, x, *cell, **options),
                           [op("BlockLSTM", fed(length, i64), x, *cell, **options).h for length in (0, 2)]])
    return results


def control_flow():
    """Loops that run no time or once, indices out of range, and lists with elements that are never written."""
    x = fed(spoiled(3, 4))
    results = []

    def watched(value):
        with tf.control_dependencies([tf.Assert(tf.size(value) > 0, [value]), tf.no_op()]):
            return op("EnsureShape", value, shape=[3, None])

    for count, wrapped in itertools.product((-1, 0, 1, 3), (tf.identity, watched)):
        n = fed(count, i32)
        results += [tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, wrapped(-y)), (0, x), shape_invariants=(tf.TensorShape([]), x.shape)),  # noqa: B023
                    tf.cond(n > 0, lambda: wrapped(x), lambda: x[:0]), tf.switch_case(n, [lambda: -x, lambda: wrapped(x)]), tf.function(wrapped)(x)]  # noqa: B023
    full, sparse = (tf.TensorArray(f32, fed(4, i32), element_shape=[4], clear_after_read=False) for _ in range(2))
    full, sparse = full.unstack(tf.concat([x, x[:1]], 0)), sparse.write(2, x[0])
    size = op("TensorListLength", sparse.flow) if sparse.handle is None else op("TensorArraySizeV3", sparse.handle, sparse.flow)
    finite = fed([0, -0.0, 3e38], f32)
    return [*results, full.read(3), full.gather([2, 2, 0]), sparse.stack(), size, ops("CheckNumerics CheckNumericsV2", finite, message="finite")]


def growing_arrays():
    """They grow by none, one or several elements at a time, and in one branch only."""
    x, results = fed(spoiled(3, 4)), []

    def collected(count, write, **options):
        start = tf.TensorArray(f32, 0, dynamic_size=True, **options)
        return tf.while_loop(lambda i, _: i < count, lambda i, array: (i + 1, write(i, array)), (0, start))[1]

    def sometimes(i, array):
        return tf.cond(i > 0, lambda: array.write(array.size(), x[i]), lambda: array)

    for count in (0, 1, 3):
        array = collected(fed(count, i32), lambda i, array: array.write(i, tf.reshape(x[i], [2, 2])), element_shape=[2, 2])
        results += [array.stack(), array.size()]
    three = fed(3, i32)
    results += [collected(three, lambda i, array: array.write(i, x * tf.cast(i, f32))).stack(), collected(three, lambda i, array: array.write(i, x[i, 0])).stack(),
                collected(three, sometimes).stack()]
    gaps = tf.TensorArray(f32, 1, dynamic_size=True, element_shape=[4])
    return [*results, gaps.write(fed(3, i32), x[0]).scatter([4, 1], x[1:]).stack()]


def lists():
    x, sizes = fed(spoiled(3, 4)), {"element_shape": [4], "element_dtype": f32}
    pushed = op("EmptyTensorList", -1, -1, element_dtype=f32)
    pushed = tf.while_loop(lambda i, _: i < 3, lambda i, items: (i + 1, op("TensorListPushBack", items, x[i])), (fed(0, i32), pushed))[1]
    rest, last = tf.function(lambda items: op("TensorListPopBack", items, **sizes))(pushed)
    made = [pushed, rest, op("EmptyTensorList", -1, -1, element_dtype=f32), op("TensorListReserve", -1, 2, element_dtype=f32), op("TensorListScatter", x, [4, 0, 2], [4]),
            *(op("TensorListResize", pushed, fed(size, i32)) for size in (0, 2, 5)), *(op("TensorListScatterV2", x, [2, 0, 3], [4], count) for count in (-1, 6))]
    return [growing_arrays(), last, [op("TensorListStack", items, **sizes) for items in made]]


def control_flow_of_tensorflow_1():
    v1.disable_control_flow_v2()
    try:
        results = [control_flow(), growing_arrays()]
    finally:
        v1.enable_control_flow_v2()
    x = fed(spoiled(3, 4))
    sides = op("Switch", x, fed(True))
    merged = op("Merge", [sides[0], -sides[1]])
    v1.add_to_collection("respelled", (sides[0].op.name, "RefSwitch", list(sides[0].op.node_def.input), {}))
    v1.add_to_collection("respelled", (merged[0].op.name, "RefMerge", list(merged[0].op.node_def.input), {}))
    return [results, merged]


CASES = {case.__name__: case for case in (
    functions, composed_functions, composed_functions_of_other_types, arithmetic, integers, casts, reductions, choices, products, convolutions, pools, norms,
    resizes, filtered_resizes, crops, shapes, slices, indexing, suppression, soft_suppression, greedy_decoding, beam_decoding, detections, quantisation,
    complex_numbers, speech, control_flow, lists, control_flow_of_tensorflow_1)}
# fmt: on
