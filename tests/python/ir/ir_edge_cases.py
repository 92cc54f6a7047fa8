"""Each layer on the values where implementations part: signed zeros, tiny and huge values, NaN and infinity, ties,
negative integers, and empty tensors."""

import dataclasses
import itertools
import math
from collections.abc import Callable

import numpy as np
from ir_layer_cases import i32, uniform

INF, NAN = np.inf, np.nan
SIZES = [1e-30, 1e-12, 1e-4, 0.3, 0.49999997, 0.5, 0.99, 1, 1.5, 2.5, 3, 6, 17, 80, 1e4, 8388609, 1e20, 3e38]
FINITE = np.float32([0.0, -0.0, *SIZES, *(-size for size in SIZES)])
REALS = np.append(FINITE, np.float32([INF, -INF, NAN]))


@dataclasses.dataclass
class Edge:
    build: Callable
    # Where OpenVINO's CPU device contradicts its specification: how, and what the specification gives for the inputs.
    departure: str = ""
    specified: Callable | None = None
    # The error allowed in every element, as a share of the largest: for sums, whose terms may cancel.
    floor: float = 0


EDGES = {}


def edge(name, build, *rest, **named):
    assert name not in EDGES
    EDGES[name] = Edge(build, *rest, **named)


def pairs(left, right):
    return [np.array(side, left.dtype) for side in zip(*itertools.product(left, right.astype(left.dtype)), strict=True)]


def layer(kind, *inputs, opset=13, **attributes):
    """One layer, with each array as an input of the model and anything else as a constant."""
    return lambda n: n.layer(
        kind, opset, *(n.given(x) if isinstance(x, np.ndarray) else x for x in inputs), **attributes
    )


def in_f64(formula):
    """What a formula of the specification gives for the inputs."""

    def specified(*inputs):
        with np.errstate(all="ignore"):
            return [formula(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs))]

    return specified


# Element by element

EXACT = "Abs Negative Sign Floor Ceiling Sqrt Log Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh"
for kind in [*EXACT.split(), "Sigmoid", "HSwish", "SoftSign", "Swish", "IsNaN", "IsFinite"]:
    edge(kind, layer(kind, REALS))
edge("IsInf", layer("IsInf", REALS, detect_negative=False, detect_positive=True))
edge("Identity", layer("Identity", REALS, opset=16))
edge("PRelu", layer("PRelu", REALS, [-0.3]))
edge("Round-even", layer("Round", REALS, mode="half_to_even"))
edge("Select", layer("Select", np.signbit(REALS), REALS[::-1].copy(), REALS))

LOSES_NAN = "it turns NaN into a number"
edge("Exp", layer("Exp", REALS), LOSES_NAN, in_f64(np.exp))
edge("Relu", layer("Relu", REALS), LOSES_NAN, in_f64(lambda x: np.maximum(x, 0)))
edge("Clamp", layer("Clamp", REALS, min=-0.3, max=2.0), LOSES_NAN, in_f64(lambda x: x.clip(-0.3, 2)))
edge("HSigmoid", layer("HSigmoid", REALS), LOSES_NAN, in_f64(lambda x: (x + 3).clip(0, 6) / 6))
edge("HardSigmoid", layer("HardSigmoid", REALS, 0.3, 0.4), LOSES_NAN, in_f64(lambda x: (0.3 * x + 0.4).clip(0, 1)))


def elu(x, alpha):
    return np.where(x < 0, alpha * np.expm1(x), x)


def gelu(x):
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def gelu_tanh(x):
    return x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


CANCELS = "small results cancel to zero"
edge("Erf", layer("Erf", REALS), CANCELS, in_f64(np.vectorize(math.erf)))
edge("Elu", layer("Elu", REALS, alpha=0.7), CANCELS, in_f64(lambda x: elu(x, 0.7)))
edge("Selu", layer("Selu", REALS, [1.6], [1.1]), CANCELS, in_f64(lambda x: 1.1 * elu(x, 1.6)))
edge("SoftPlus", layer("SoftPlus", REALS), CANCELS, in_f64(lambda x: np.logaddexp(x, 0)))
edge("Mish", layer("Mish", FINITE), CANCELS, in_f64(lambda x: x * np.tanh(np.logaddexp(x, 0))))
edge("Gelu-erf", layer("Gelu", REALS, approximation_mode="ERF"), CANCELS, in_f64(gelu))
edge("Gelu-tanh", layer("Gelu", REALS, approximation_mode="TANH"), CANCELS, in_f64(gelu_tanh))
edge(
    "Round-away",
    layer("Round", REALS, mode="half_away_from_zero"),
    "it rounds the float below a half up",
    in_f64(lambda x: np.trunc(x + np.copysign(0.5, x))),
)

FEW = np.float32([0, -0.0, 1e-20, 0.5, -0.5, 2, -2, 3, -7.5, 1e20, INF, -INF, NAN])
COMPARISONS = ["Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"]
for kind in ["Add", "Subtract", "Multiply", "Divide", "SquaredDifference", "Power", *COMPARISONS]:
    edge(kind, layer(kind, *pairs(FEW, FEW)))
for kind, formula in {"Minimum": np.minimum, "Maximum": np.maximum}.items():
    edge(kind, layer(kind, *pairs(FEW, FEW)), LOSES_NAN, in_f64(formula))
for kind, formula in {"Mod": np.fmod, "FloorMod": np.mod}.items():
    edge(kind, layer(kind, *pairs(FEW, FEW)), "it subtracts a rounded product", in_f64(formula))
for kind in ["LogicalAnd", "LogicalOr", "LogicalXor", "BitwiseAnd"]:
    edge(f"{kind}-bool", layer(kind, *pairs(np.bool_([0, 1]), np.bool_([0, 1]))))
edge("Xor", layer("Xor", *pairs(np.bool_([0, 1]), np.bool_([0, 1])), opset=1))

SATURATES = "it saturates bytes, which its reference implementation wraps"
for dtype in ["int8", "uint8", "int32", "int64"]:
    whole = np.array([0, 1, 7, 100, 127, *([255] if dtype == "uint8" else [-1, -7, -127])], dtype)
    operands = pairs(whole, whole[1:])
    for kind, formula in {"Add": np.add, "Subtract": np.subtract, "Multiply": np.multiply}.items():
        edge(f"{kind}-{dtype}", layer(kind, *operands), *([SATURATES, in_f64(formula)] if "8" in dtype else []))
    for kind in ["Minimum", "Mod", "FloorMod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
        edge(f"{kind}-{dtype}", layer(kind, *operands))
    for floors in [False, True]:
        edge(f"Divide-{dtype}-{floors}", layer("Divide", *operands, m_pythondiv=floors))
    for kind in ["BitwiseLeftShift", "BitwiseRightShift"]:
        edge(f"{kind}-{dtype}", layer(kind, *pairs(whole, np.int8([0, 1, 7])), opset=15))
    for kind in [
        "Abs",
        "Sign",
        "Relu",
        "BitwiseNot",
        "Floor",
        "Erf",
        "Tanh",
        "Atan",
        *([] if dtype == "uint8" else ["Cos", "Sin"]),
    ]:
        edge(f"{kind}-{dtype}", layer(kind, whole))
    for kind in ["Sqrt", "Log", "Exp", "Sigmoid", "Cosh"]:
        edge(f"{kind}-{dtype}", layer(kind, np.array([1, 2, 3, 4], dtype)))
    for kind in ["Sum", "Mean", "L1", "L2", "Prod"]:
        rows = np.array([[1, 2], [7, 0], [3, 4] if dtype == "uint8" else [-7, 2]], dtype)
        edge(f"Reduce{kind}-{dtype}", layer(f"Reduce{kind}", rows, [1], keep_dims=False))
    edge(f"Clamp-{dtype}", layer("Clamp", whole, min=-2.5, max=1e20))
edge("Power-int32", layer("Power", *pairs(i32(1, -1, 7, -7), i32(0, 1, 2, 3, -1, -2))))
edge("Clamp-beyond-f32", layer("Clamp", i32(16777216, 16777217, 16777219, 2**31 - 1), min=16777217.0, max=2147483001.0))

for to in ["i8", "u8", "i16", "u16", "i32", "f16"]:
    edge(f"Convert-{to}", lambda n, to=to: n.convert(n.given(REALS), to))
for to in ["i8", "u8", "i16", "u16", "boolean", "f16"]:
    edge(f"Convert-integers-{to}", lambda n, to=to: n.convert(n.given(i32(0, -1, 128, 256, -129, 40000, -70000)), to))
edge("Convert-boolean", lambda n: n.convert(n.given(REALS), "boolean"), "NaN is false", in_f64(lambda x: x != 0))
edge("ConvertLike", lambda n: n.convert_like(n.given(REALS), n.constant(i32(1))))

HALVES = np.append(np.arange(-8, 520, dtype=np.float32) / 2, REALS[:-1])
edge("FakeQuantize-5", layer("FakeQuantize", HALVES / 4, -1.0, 1.0, -1.0, 1.0, levels=5))
edge("FakeQuantize-256", layer("FakeQuantize", HALVES, 0.0, 255.0, 0.0, 255.0, levels=256))
edge("FakeQuantize-inverted", layer("FakeQuantize", FINITE, 1.0, -1.0, 0.0, 4.0, levels=5))

# Reductions

ROWS = np.float32([[1e-12, 2e-12, -1e-12], [1e12, 2e12, 3e12], [0, -0.0, 0], [1e4, 1e4 + 1, 1e4 + 2], [80, 0, -80]])
ODD_ROWS = np.vstack([ROWS, np.float32([[-INF] * 3, [1, INF, 2], [NAN, 1, 2], [1, NAN, 0], [-INF, 1, 2]])])
for kind in ["Sum", "Mean", "Prod", "L1", "L2", "Max", "Min"]:
    extreme = {"Max": np.max, "Min": np.min}.get(kind)
    departure = ["it skips NaN, and starts from a finite float", in_f64(lambda x, f=extreme: f(x, 1))]
    edge(f"Reduce{kind}", layer(f"Reduce{kind}", ODD_ROWS, [1], keep_dims=False), *(departure if extreme else []))
    edge(f"Reduce{kind}-no-axes", lambda n, kind=kind: n.layer(f"Reduce{kind}", 13, n.x(2, 3), np.int64([])))
for kind in ["Sum", "Prod", "L1", "L2"]:
    edge(f"Reduce{kind}-empty", layer(f"Reduce{kind}", np.zeros((2, 0), np.float32), [1], keep_dims=False))
edge("CumSum", layer("CumSum", ODD_ROWS, 1))
LOGITS = np.vstack([ROWS, ODD_ROWS[-1:]])
edge("Softmax", layer("Softmax", LOGITS, axis=1))
edge(
    "LogSoftmax",
    layer("LogSoftmax", LOGITS, axis=1),
    CANCELS,
    in_f64(lambda x: -np.logaddexp.reduce(x[:, None, :] - x[:, :, None], axis=2)),
)
for mode, k in itertools.product(["max", "min"], [1, 2]):
    ordered = ODD_ROWS[~np.isnan(ODD_ROWS).any(1)]
    attributes = {"axis": 1, "mode": mode, "sort": "value", "stable": True, "index_element_type": "i32"}
    edge(f"TopK-{mode}-{k}", layer("TopK", ordered, k, **attributes))
for mode in ["add", "max"]:
    edge(f"NormalizeL2-{mode}", layer("NormalizeL2", ODD_ROWS, [1], eps=1e-10, eps_mode=mode))
edge(
    "NormalizeL2-no-axes",
    lambda n: n.layer("NormalizeL2", 1, n.given(FINITE[None]), np.int64([]), eps=1e-4, eps_mode="add"),
)
for mode in ["inside_sqrt", "outside_sqrt"]:
    edge(f"MVN-{mode}", layer("MVN", ROWS, [1], eps=1e-9, normalize_variance=True, eps_mode=mode), floor=1e-6)
edge(
    "LRN-fractional-bias",
    layer("LRN", uniform(1, 5, 2, 2), [1], alpha=0.7, beta=0.6, bias=1.5, size=1),
    "it drops the fraction of the bias",
    in_f64(lambda x: x / (1.5 + 0.7 * x * x) ** 0.6),
)
edge("MatMul-empty", layer("MatMul", np.zeros((2, 0), np.float32), np.zeros((0, 3), np.float32)))

# Shapes and positions

edge("Gather-outside", layer("Gather", uniform(3, 2), i32(-1, 3, -4, 0), 0))
edge("Gather-outside-constant", layer("Gather", uniform(2, 3), [[5, 1]], 1))
edge("Gather-outside-batched", layer("Gather", uniform(2, 2, 3, 2), np.int32([[0, 7], [-9, -1]]), 2, batch_dims=1))
edge("GatherElements-negative", layer("GatherElements", uniform(3), i32(-1, 0), axis=0))
edge("GatherND-negative", layer("GatherND", uniform(3), np.int32([[-1]])))
edge("Scatter-negative", lambda n: n.scatter_elements_update(n.x(4), n.given(i32(-1, 3, 0)), n.x(3), 0, "sum", False))
edge("OneHot-outside", layer("OneHot", i32(-1, 0, 3, -5), 3, 1.0, 0.0, axis=0))
for name, x in {"reals": REALS, "scalar": np.array(2, np.float32), "none": np.zeros((2, 2), np.float32)}.items():
    edge(f"NonZero-{name}", layer("NonZero", x))
edge("Unique", lambda n: n.unique(n.given(np.float32([0, -0.0, INF, -INF, 1, 1, INF]))))
for right in [False, True]:
    bounds = [-1.0, 0, 0, 1]
    edge(f"Bucketize-{right}", layer("Bucketize", REALS[:-1], bounds, output_type="i32", with_right_bound=right))
    edge(f"SearchSorted-{right}", layer("SearchSorted", bounds, REALS[:-1], opset=15, right_mode=right))

EMPTY = np.zeros((0, 4, 2), np.float32)
edge("Roll-far", layer("Roll", uniform(3, 4), [-9, 7, 1], [0, 1, 1]))
edge("Roll-empty", layer("Roll", EMPTY, [1], [0]))
for sizes in [[0, -1], [0, 2, -1]]:
    edge(f"Reshape-empty-{len(sizes)}", layer("Reshape", EMPTY, sizes, special_zero=True))
edge("Concat-empty", layer("Concat", EMPTY, uniform(1, 4, 2), axis=0))
for count in [0, -1]:
    edge(f"Tile-{count}", layer("Tile", uniform(2, 3), [count, 2]))
edge("Eye-outside", lambda n: n.eye(n.given(np.int32(3)), np.int32(2), np.int32(-5), "f32"))
edge("ReverseSequence-none", lambda n: n.reverse_sequence(n.x(3, 4), n.given(i32(0, 1, 4)), 0, 1))
for bounds in [(-100, -200, -1), (100, 200, 1), (-100, 100, 1), (100, -100, -3), (2, 2, 1), (3, 1, 1)]:
    lists = [[bound] for bound in bounds]
    edge(f"Slice-{bounds}", layer("Slice", uniform(5), *lists))
    if bounds[1] != -200:
        edge(f"StridedSlice-{bounds}", layer("StridedSlice", uniform(5), *lists, begin_mask=[0], end_mask=[0]))
for mode in ["edge", "reflect", "symmetric", "constant"]:
    edge(f"Pad-cropped-{mode}", layer("Pad", uniform(6), [-3], [4], pad_mode=mode))

RANGES = [(0, 1, 0.01), (1, 0, -0.1), (0, 100, 0.01), (2, 2, 1), (0.5, 7.5, 1.5), (-3.5, 3, 1.5)]
for bounds, to in itertools.product(RANGES, ["f32", "i32"]):
    given = [np.array(bound, np.float32) for bound in bounds]
    edge(f"Range-{bounds}-{to}", layer("Range", *given, output_type=to))
    if to == "f32" or abs(bounds[2]) >= 1:
        folded = layer("Range", *map(float, bounds), output_type=to)
        edge(f"Range-constant-{bounds}-{to}", lambda n, folded=folded: [folded(n), n.relu(n.x(1))], floor=1e-7)

# Images

IMAGE = np.arange(6 * 14, dtype=np.float32).reshape(1, 1, 6, 14)


def resized(targets, **attributes):
    """The image at each of the sizes, or scales if they are floats."""

    def build(n):
        x = n.given(IMAGE)
        kinds = ["scales" if isinstance(target[0], float) else "sizes" for target in targets]
        return [
            n.layer("Interpolate", 11, x, target, [2, 3], shape_calculation_mode=kind, **attributes)
            for target, kind in zip(targets, kinds, strict=True)
        ]

    return build


SCALES = [[1.1, 1.05], [0.7, 0.34], [1 / 3, 1 / 7], [1.1, 2.3], [0.17, 0.1]]
for coordinates in ["half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"]:
    common = {"coordinate_transformation_mode": coordinates}
    for rounding in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"]:
        # With aligned corners the CPU device misses ties that its reference implementation meets, as from 14 to 23.
        sizes = [[9, 4], [1, 1], [11, 42], *([] if coordinates == "align_corners" else [[6, 23], [23, 12]])]
        edge(f"nearest-{coordinates}-{rounding}", resized(sizes, mode="nearest", nearest_mode=rounding, **common))
    for mode in ["nearest", "linear", "linear_onnx", "cubic"]:
        edge(f"scaled-{coordinates}-{mode}", resized(SCALES, mode=mode, **common), floor=1e-6)
for mode in ["bilinear_pillow", "bicubic_pillow"]:
    targets = [[1, 1], [6, 5], [11, 30], [0.7, 0.34], [1.3, 2.3]]
    edge(mode, resized(targets, mode=mode, cube_coeff=-0.75), floor=1e-6)

BOXES = np.float32([[[0, 0, 1, 1], [0, 0, 1, 2], [5, 5, 6, 6], [6, 6, 5, 5], [9, 9, 9, 9], [9, 9, 9, 9]]])
SCORES = np.float32([[[0.9, 0.8, 0.5, 0.5, 0.25, 0.25]]])
for opset, limits in itertools.product([1, 4, 9], [(9, 0.5, 0.25), (9, 0.0, 0.0), (9, 1.0, 0.5)]):
    attributes = {"opset": opset, "box_encoding": "corner", "sort_result_descending": False}
    edge(f"NonMaxSuppression-{opset}-{limits}", layer("NonMaxSuppression", BOXES, SCORES, *limits, **attributes))
for opset, encoding in itertools.product([5, 9], ["corner", "center"]):
    attributes = {"opset": opset, "box_encoding": encoding, "sort_result_descending": False}
    operands = [uniform(2, 7, 4) + 1, uniform(2, 3, 7), 5, 0.2, 0.1, 0.25]
    edge(f"NonMaxSuppression-soft-{opset}-{encoding}", layer("NonMaxSuppression", *operands, **attributes))
edge(
    "ROIAlign-outside",
    layer(
        "ROIAlign",
        uniform(1, 1, 4, 4),
        np.float32([[-5, -5, -2, -2], [2, 2, 9, 9], [1, 1, 1, 1]]),
        i32(0, 0, 0),
        **{"pooled_h": 2, "pooled_w": 2, "spatial_scale": 1.0, "mode": "avg", "sampling_ratio": 2},
    ),
)
WINDOW = {"strides": [1], "pads_begin": [1], "pads_end": [0], "kernel": [2]}
edge("MaxPool-ties", layer("MaxPool", np.vstack([ROWS, ODD_ROWS[6:7]])[None], opset=8, dilations=[1], **WINDOW))
edge("AvgPool", layer("AvgPool", ODD_ROWS[None], opset=1, **WINDOW, **{"exclude-pad": True}))

# Sequences and state


def attention(n, queries, *mask, **attributes):
    inputs = [n.x(1, 2, queries, 8), n.x(1, 2, 3, 8), n.x(1, 2, 3, 8), *map(n.given, mask)]
    return n.scaled_dot_product_attention(*inputs, **attributes)


def sequence_of_no_steps(n):
    inputs = [n.x(2, 3, 4), n.x(2, 1, 3), n.x(2, 1, 3), n.given(i32(0, 2)), n.w(1, 12, 4), n.w(1, 12, 3), n.w(1, 12)]
    return n.lstm_sequence(*inputs, 3, "forward")


def variable(n):
    past = n.read_value(n.constant(REALS), "past", np.float32, list(REALS.shape))
    n.sinks.append(n.assign(n.given(REALS), "past"))
    return n.negative(past)


edge("attention-infinite-mask", lambda n: attention(n, 2, np.float32([[0, -INF, 1], [-INF, -INF, 0]])), floor=1e-6)
edge("attention-causal-unequal", lambda n: attention(n, 2, causal=True), floor=1e-6)
edge("LSTMSequence-no-steps", sequence_of_no_steps, floor=1e-6)
edge("ReadValue", variable)
