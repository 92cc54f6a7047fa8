"""What OpenVINO's CPU device gets wrong or crashes on in the plainest IR, brink writes in a form that it gets right."""

import itertools

import numpy as np
import onnxruntime
import pytest
from ir_peer import Net, apart, run_ir, run_ir_by_default, step_ir
from onnx import TensorProto
from onnx.helper import make_empty_tensor_value_info, make_graph, make_node, tensor_dtype_to_np_dtype
from onnxruntime.quantization import QuantType, quantize_dynamic

import brink as package
from support import assert_outputs_close, noise, save_onnx

pytestmark = pytest.mark.peers

FORMS = {}


def form(name, nodes, inputs, constants=None, fixed=False):
    """Unless it is `fixed`, a form is tried with open sizes too. The last node gives the outputs."""
    for is_open in [False] if fixed else [False, True]:
        FORMS[f"{name}-{'open' if is_open else 'fixed'}"] = (nodes, inputs, constants or {}, is_open)


def one(name, kind, inputs, constants=(), outputs=1, fixed=False, **attributes):
    given = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs)}
    stored = {f"c{i}": value for i, value in enumerate(constants) if value is not None}
    names = [*given, *("" if value is None else f"c{i}" for i, value in enumerate(constants))]
    node = make_node(kind, names, [f"y{i}" for i in range(outputs)], **attributes)
    form(f"{kind}-{name}", [node], given, stored, fixed)


def chain(name, x, *steps, **options):
    """Each step is an operator, its constant operands, and last a dict of attributes if it has any."""
    nodes, constants = [], {}
    for index, (kind, *operands) in enumerate(steps):
        attributes = operands.pop() if operands and isinstance(operands[-1], dict) else {}
        own = {f"c{index}_{i}": value for i, value in enumerate(operands)}
        nodes.append(make_node(kind, [f"t{index}", *own], [f"t{index + 1}"], **attributes))
        constants |= own
    form(name, nodes, {"t0": x}, constants, **options)


def integers(dtype, *shape, seed=0):
    """Over the whole range of the type, or of i32 if that is less."""
    low, high = max(np.iinfo(dtype).min, -(2**31)), min(np.iinfo(dtype).max, 2**31 - 1)
    return np.random.default_rng(seed).integers(low + 1, high, shape).astype(dtype)


f32 = np.float32

for dtype, value in [(f32, 1.5), (np.uint8, 7), (np.int32, 2**26 + 1)]:
    pad = make_node("Pad", ["x", "pads", "value"], ["y"])
    x, value, pads = (noise(2, 3) * 50).astype(np.int8).astype(dtype), np.array(value, dtype), {"pads": [0, 1, 2, -1]}
    form(f"Pad-computed-{value.dtype}", [pad], {"x": x, "value": value}, pads)
one("large-integer", "Pad", [np.int32([1, 2])], [[1, 1], np.int32(2**26 + 1)])
for mode in ["reflect", "edge", "wrap"]:
    one(f"cropped-{mode}", "Pad", [noise(2, 9)], [[0, -2, 0, 3]], mode=mode, fixed=mode == "wrap")

one("fewer-indices", "GatherElements", [noise(2, 5, 6), integers(np.uint8, 1, 4, 9).astype(int) % 12 - 6], axis=2)
one("fewer-indices", "ScatterElements", [noise(2, 5), [[-1, 0]], noise(1, 2)], axis=1)
one("nothing", "Gather", [noise(2, 3), np.int64([])], fixed=True)
one("none", "TopK", [noise(2, 3)], [[0]], outputs=2, fixed=True)
one("no-terms", "MatMul", [noise(2, 0)], [noise(0, 3)], fixed=True)
one("empty", "Flatten", [noise(0, 3, 2)], axis=2)
one("computed", "Tile", [noise(2, 3, 4, 5), [2, 2, 2, 3]], fixed=True)
one("computed", "Unsqueeze", [noise(2, 3), [-1, 1]], fixed=True)
one("computed", "ReduceLogSum", [abs(noise(2, 3, 4)), [2, 0]], keepdims=0, fixed=True)
one("computed", "ReduceMin", [noise(4, 2) > -0.5, [1]], fixed=True)
one("no-axes", "ReduceSum", [noise(2, 3)], [np.int64([])], noop_with_empty_axes=1)

for (kind, gates), direction in itertools.product(
    {"LSTM": 4, "GRU": 3, "RNN": 1}.items(), ["forward", "bidirectional"]
):
    count = 1 + (direction == "bidirectional")
    ends = ["y", "h", "c"][: 3 if kind == "LSTM" else 2]
    node = make_node(kind, ["x", "w", "r", "", "lengths", "first"], ends, hidden_size=5, direction=direction)
    inputs = {"x": noise(6, 4, 3), "lengths": np.int32([2, 5, 0, 4]), "first": noise(count, 4, 5)}
    form(f"{kind}-{direction}", [node], inputs, {"w": noise(count, gates * 5, 3), "r": noise(count, gates * 5, 5) / 2})

for bounds in [(0, 1, 0.01), (1, 0, -0.01), (0, 0.3, 0.1), (0.1, 1.1, 0.25), (0, 123, 41), (0, 50, 0.001), (5, 2, 1)]:
    start, limit, step = (np.array(bound, f32) for bound in bounds)
    one(str(bounds), "Range", [start, limit, step], fixed=True)
    node = make_node("Range", ["start", "limit", "step"], ["y"])
    form(f"Range-to-{bounds}", [node], {"limit": limit}, {"start": start, "step": step}, fixed=True)
for bounds in [(5, 2, 1), (2, 5, -1), (7, 0, -2)]:
    one(f"integers-{bounds}", "Range", bounds, fixed=True)
    one(f"from-{bounds}", "Range", bounds[:1], bounds[1:], fixed=True)


def resize(name, x, sizes=None, scales=None, **options):
    one(name, "Resize", [x], [None, scales, sizes], **options)


for a in [-0.5, -0.75]:
    options = {"mode": "cubic", "antialias": 1, "exclude_outside": 1, "cubic_coeff_a": a, "fixed": a != -0.5}
    resize(f"antialiased{a}", noise(1, 2, 9, 11), [5, 5], axes=[2, 3], **options)
for mode in ["nearest", "linear"]:
    resize(f"channels-last-{mode}", noise(1, 5, 7, 3), [8, 4], axes=[1, 2], mode=mode)
resize("batch-and-channels", noise(2, 3, 4, 5), [3, 5, 4, 7], fixed=True)
resize("six-axes", noise(1, 1, 2, 2, 3, 3), [1, 1, 2, 2, 5, 4], fixed=True)
resize("bytes", integers(np.uint8, 1, 1, 3, 3), scales=f32([1, 1, 2, 2]))
for padding in ["SAME_UPPER", "SAME_LOWER"]:
    one(padding, "MaxPool", [noise(2, 2, 8, 7)], outputs=2, kernel_shape=[3, 4], strides=[2, 3], auto_pad=padding)
one("channels", "LRN", [noise(2, 6, 2, 3)], size=3, alpha=0.5, bias=1.5)
grid = np.round(noise(1, 9, 9, 2) * 8) / 4
one("ties", "GridSample", [noise(1, 2, 4, 5), grid], mode="nearest", padding_mode="reflection", fixed=True)
one("padded", "DFT", [noise(2, 7, 3, 1)], [np.int64(16), np.int64(1)], onesided=1, fixed=True)
one("negative", "Celu", [noise(9)], alpha=-0.5)

boxes = f32([[[0, 0, 1, 1], [0, 0, 1, 2], [5, 5, 6, 6]]])
for overlap in [0, 0.5]:
    one(f"at-{overlap}", "NonMaxSuppression", [boxes, f32([[[0.9, 0.8, 0.7]]])], [[9], f32([overlap])])

for divisor in [41, 0.1, 255]:
    multiples = np.arange(-200, 200, dtype=f32) * f32(divisor)
    chain(f"Floor-of-{divisor}ths", multiples, ("Div", f32(divisor)), ("Floor",))
chain("Cast-of-41sts", np.arange(200, dtype=f32) * 41, ("Div", f32(41)), ("Add", f32(1)), ("Cast", {"to": 6}))
quotients = {
    "a": np.append(noise(999) * 99, f32([np.inf, 1e38, 1])),
    "b": np.append(noise(999, seed=1), f32([2, 2, 0])),
}
nodes = [make_node("Div", ["a", "b"], ["q"]), make_node("Equal", ["q", "exact"], ["y"])]
with np.errstate(divide="ignore"):
    form("Div-compared", nodes, quotients | {"exact": quotients["a"] / quotients["b"]})
for kind in ["IsNaN", "IsInf"]:
    nodes = [
        make_node("Add", ["x", "x"], ["sum"]),
        make_node(kind, ["sum"], ["odd"]),
        make_node("Where", ["odd", "zero", "sum"], ["kept"]),
        make_node("Mul", ["kept", "sum"], ["product"]),
        make_node("Add", ["product", "kept"], ["y"]),
    ]
    form(f"{kind}-masks", nodes, {"x": np.append(noise(30), f32([np.nan, np.inf, -np.inf]))}, {"zero": f32(0)})

for dtype in [np.int8, np.uint8, np.int16]:
    operands = [integers(dtype, 40), integers(dtype, 40, seed=1) | 1]
    for kind in ["Add", "Sub", "Mul", "Div"]:
        one(dtype.__name__, kind, operands)
for dtype in [np.int32, np.int64]:
    operands = [integers(dtype, 300), (integers(dtype, 300, seed=1) >> np.arange(300, dtype=dtype) % 30) | 1]
    one(dtype.__name__, "Div", operands)
    for fmod in [0, 1]:
        one(f"{dtype.__name__}-{fmod}", "Mod", operands, fmod=fmod)
one("int32", "Relu", [integers(np.int32, 20)])
for direction in ["LEFT", "RIGHT"]:
    one(direction, "BitShift", [np.uint32([5, 5, 5, 5]), np.uint32([1, 2, 32, 33])], direction=direction)
for kind in ["Add", "Mul", "Max"]:
    for axis in [1, 2]:
        counts = integers(np.int8, 2, 3, 8).astype(np.int64)
        chain(f"{kind}-of-integer-sums-{axis}", counts, ("ReduceSum", [axis], {"keepdims": 0}), (kind, np.int64(3)))

for pads in [[0, 0, 0, 0], [2, 2, 2, 2]]:
    enlarge = ("ConvTranspose", noise(4, 4, 3, 3), {"pads": pads, "strides": [2, 2]})
    chain(f"Pad-ConvTranspose-{pads[0]}", noise(1, 4, 5, 6), ("Pad", [0, 0, 1, 1, 0, 0, 1, 1]), enlarge)
turn = ("Transpose", {"perm": [0, 3, 1, 2]})
chain("Pad-turned-ConvTranspose", noise(1, 5, 6, 4), ("Pad", [0, 1, 1, 0, 0, 1, 1, 0]), turn, enlarge)
resize("all-sizes", noise(2, 3, 4, 5), [2, 3, 8, 7])
one("computed-scales", "Resize", [noise(2, 3, 4, 5), f32([]), f32([1, 1, 2, 2])], fixed=True)

for kind, *operands in [
    ("Slice", [1], [2]),
    ("Gather", [1, 0]),
    ("GatherND", [[1]]),
    ("GatherElements", np.ones((1, 4, 5, 5), int)),
    ("Concat", np.zeros((1, 4, 5, 5), f32), {"axis": 0}),
    ("ReduceMax", [0]),
    ("ReduceMin", [1]),
    ("Transpose",),
    ("Tile", [1, 1, 2, 1]),
    ("Expand", [2, 1, 1, 1, 1]),
    ("Pad", [0, 0, 1, 1, 0, 0, 1, 1]),
    ("DepthToSpace", {"blocksize": 2}),
    ("MaxPool", {"kernel_shape": [2, 2]}),
    ("Resize", f32([]), f32([1, 1, 2, 2])),
    ("ScatterND", [[0]], np.zeros((1, 4, 5, 5), f32)),
]:
    multiples = np.arange(200, dtype=f32).reshape(2, 4, 5, 5) * 41
    chain(f"Floor-after-{kind}", multiples, ("Div", f32(41)), (kind, *operands), ("Floor",), fixed=True)
divide, floor = make_node("Div", ["x", "k"], ["q"]), make_node("Floor", ["r"], ["y"])
floored = make_graph([make_node("Floor", ["q"], ["f"])], "floored", [], [make_empty_tensor_value_info("f")])
divided = make_graph([divide], "divided", [], [make_empty_tensor_value_info("q")])
for name, nodes in {
    "after-Split": [divide, make_node("Split", ["q"], ["unused", "r"], num_outputs=2), floor],
    "after-If": [make_node("If", ["flag"], ["r"], then_branch=divided, else_branch=divided), floor],
    "in-If": [divide, make_node("If", ["flag"], ["y"], then_branch=floored, else_branch=floored)],
}.items():
    form(f"Floor-{name}", nodes, {"x": multiples, "flag": np.array(True)}, {"k": f32(41)}, fixed=True)
one("ties", "QuantizeLinear", [np.arange(500, dtype=f32) * f32(20.5)], [f32(41), np.uint8(1)])

distant, magic = noise(1, 4, 3, 3) + f32(1e6), f32(3 << 22)
chain("shift-Mul", distant, ("Sub", f32(1e6)), ("Mul", f32(0.37)))
chain("shift-Div", distant, ("Sub", np.full((4, 1, 1), 1e6, f32)), ("Div", f32(0.37)))
chain("shifts-round", noise(64) * 9, ("Add", magic), ("Sub", magic))
chain("shifts-round-a-Conv", noise(1, 4, 3, 3), ("Conv", noise(4, 4, 1, 1)), ("Add", magic), ("Sub", magic))
chain("shifts-round-a-MatMul", noise(4, 16), ("MatMul", noise(16, 16)), ("Add", magic), ("Sub", magic))
chain("list-after-a-sum", noise(3, 2, 13), ("ReduceSum", np.int64([2])), ("Mul", f32(0.5)), ("Add", noise(2, 1)))

for dtype in [np.int32, np.int64]:
    one(f"of-3-{dtype.__name__}", "Pow", [np.array(3, dtype), np.arange(20, dtype=dtype)])
    for exponent in [dtype(2), f32(2)]:
        one(f"{dtype.__name__}-{exponent.dtype}", "Pow", [np.array([4097, -12345, 46339, 0], dtype)], [exponent])
one("signs", "Pow", [np.int32([-7, -1, -1, 0, 1, 0]), np.int32([11, 33, 40, 50, 99, 0])])


def written(source):
    target = source.with_suffix(".xml")
    package.load(source).save(target)
    return target


@pytest.mark.parametrize("name", FORMS)
def test_form(tmp_path, name):
    nodes, inputs, constants, is_open = FORMS[name]
    declared = {
        key: (x.dtype, [f"{key}_{axis}" for axis in range(x.ndim)] if is_open else list(x.shape))
        for key, x in inputs.items()
    }
    outputs = list(nodes[-1].output)
    source = save_onnx(tmp_path / "m.onnx", nodes, declared, outputs, constants, opset=20)
    expected = dict(zip(outputs, onnxruntime.InferenceSession(source).run(None, inputs), strict=True))
    model = written(source)
    assert_outputs_close(apart(run_ir, model, inputs), expected)
    for path in source, model:
        assert_outputs_close(package.compile(path, threads=1).infer(inputs), expected)


def assert_exact_when_written(tmp_path, nodes, inputs, expected, constants=None):
    declared = {name: (x.dtype, x.shape) for name, x in inputs.items()}
    model = written(save_onnx(tmp_path / "m.onnx", nodes, declared, ["y"], constants or {}, opset=20))
    np.testing.assert_array_equal(apart(run_ir, model, inputs)["y"], expected)
    np.testing.assert_array_equal(package.compile(model, threads=1).infer(inputs)["y"], expected)


@pytest.mark.parametrize("divisor_is_constant", [False, True])
def test_float_remainders_are_exact(tmp_path, divisor_is_constant):
    b = np.append(noise(4000), f32([41, 0.1, 7, np.inf, 1e38, 0, 2]))
    quotients = noise(4000, seed=1) * f32(2) ** (np.arange(4000, dtype=f32) % 45 - 5)
    quotients[::2] = np.round(quotients[::2])
    a = np.append(quotients * b[:4000], f32([41, 1, 1e9, -3, 5, 1, np.inf]))
    inputs, constants = ({"a": a}, {"b": b}) if divisor_is_constant else ({"a": a, "b": b}, {})
    with np.errstate(invalid="ignore"):
        expected = np.fmod(a, b)
    assert_exact_when_written(tmp_path, [make_node("Mod", ["a", "b"], ["y"], fmod=1)], inputs, expected, constants)


def test_batch_normalisation_takes_off_a_distant_mean_first(tmp_path):
    constants = {name: np.full(4, c, f32) for name, c in {"scale": 0.37, "bias": 0, "mean": 1e6, "variance": 1}.items()}
    node = make_node("BatchNormalization", ["x", *constants], ["y"], epsilon=0.0)
    assert_exact_when_written(tmp_path, [node], {"x": distant}, (distant - f32(1e6)) * f32(0.37), constants)


def test_a_float_remainder_with_the_sign_of_its_divisor(tmp_path):
    net = Net()
    a, b = np.arange(-50, 50, dtype=f32)[:, None], f32([0.1, -0.1, 41, -7])
    source = net.save(net.floor_mod(net.given(a), net.given(b)), tmp_path / "source.xml")
    package.load(source).save(tmp_path / "m.xml")
    np.testing.assert_array_equal(apart(run_ir, tmp_path / "m.xml", net.inputs)["y0"], np.mod(a, b))


@pytest.mark.parametrize("half", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_a_cast_to_16_bits_and_back_rounds(tmp_path, half):
    ties = np.arange(8192, dtype=f32)
    ends = f32([65519, 65520, -1e5, 3e38, 3.4e38, -np.inf, np.nan])
    x = np.concatenate([noise(999) * f32(2) ** (np.arange(999, dtype=f32) % 60 - 40), ties, ties * f32(2**-25), ends])
    with np.errstate(over="ignore"):
        expected = x.astype(tensor_dtype_to_np_dtype(half)).astype(f32)
    nodes = [make_node("Cast", ["x"], ["half"], to=half), make_node("Cast", ["half"], ["y"], to=TensorProto.FLOAT)]
    assert_exact_when_written(tmp_path, nodes, {"x": x}, expected)


@pytest.mark.parametrize(
    ("shape", "operand", "staying", "changing"),
    [
        (["n", "c", "h", "w"], "sizes", [2, 3, 8, 6], [1, 3, 8, 6]),
        (["n", "c", "h", "w"], "sizes", [2, 3, 8, 6], [2, 6, 8, 6]),
        (["n", "c", "h", "w"], "sizes", [2, 3, 8, 6], [3, 2, 8, 6]),
        (["n", "c", "h", "w"], "scales", f32([1, 1, 2, 2]), f32([1, 2, 2, 2])),
        (["n", 3, 4, 3], "sizes", [2, 6, 8, 3], [1, 6, 8, 3]),
    ],
)
def test_openvino_stops_where_it_would_resize_the_batch_or_the_channels(tmp_path, shape, operand, staying, changing):
    node = make_node("Resize", ["x", "", "scales"] if operand == "scales" else ["x", "", "", "sizes"], ["y"])
    for amounts in staying, changing:
        inputs, declared, constants = {"x": noise(2, 3, 4, 3)}, {"x": shape}, {operand: amounts}
        if operand == "scales":
            inputs, declared, constants = inputs | constants, declared | {operand: [4]}, {}
        source = save_onnx(tmp_path / "m.onnx", [node], declared, ["y"], constants, opset=20)
        expected = {"y": onnxruntime.InferenceSession(source).run(None, inputs)[0]}
        model = written(source)
        assert_outputs_close(package.compile(model, threads=1).infer(inputs), expected)
        if amounts is staying:
            assert_outputs_close(apart(run_ir, model, inputs), expected)
            continue
        with pytest.raises(RuntimeError, match="cannot_resize_the"):
            apart(run_ir_by_default, model, inputs)


def test_attention_gives_zeros_for_a_row_that_sees_nothing(tmp_path):
    inputs = {"q": noise(1, 1, 2, 4), "v": noise(1, 1, 2, 4, seed=1), "mask": np.bool_([[0, 0], [0, 1]])}
    declared = {name: (x.dtype, x.shape) for name, x in inputs.items()}
    node = make_node("Attention", ["q", "q", "v", "mask"], ["y"])
    model = written(save_onnx(tmp_path / "m.onnx", [node], declared, ["y"], opset=23))
    assert_outputs_close(apart(run_ir, model, inputs), {"y": inputs["v"] * f32([[0], [1]])})


def test_a_dynamically_quantised_convolution_pads_with_its_zero_point(tmp_path):
    node = make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)
    source = save_onnx(tmp_path / "float.onnx", [node], {"x": [1, 3, 8, 8]}, ["y"], {"w": noise(8, 3, 3, 3)})
    quantize_dynamic(source, tmp_path / "m.onnx", weight_type=QuantType.QUInt8)
    inputs = {"x": noise(1, 3, 8, 8)}
    (expected,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)
    assert_outputs_close(apart(run_ir, written(tmp_path / "m.onnx"), inputs), {"y": expected})


STATE_TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"


@pytest.mark.parametrize("dtype", STATE_TYPES.split())
@pytest.mark.parametrize("shape", [(), (2, 20)])
def test_a_state_of_each_type(tmp_path, dtype, shape):
    """Two states in a row delay the input by two steps."""
    nodes = [make_node("Identity", [a], [b]) for a, b in [("x", "next"), ("first", "later"), ("second", "y")]]
    declared = dict.fromkeys(["x", "first", "second"], (dtype, shape))
    source = save_onnx(tmp_path / "m.onnx", nodes, declared, ["y", "next", "later"])
    model = package.load(source).with_state({"first": "next", "second": "later"})
    model.save(tmp_path / "m.xml")
    steps = (integers(np.int8, 6, *shape) // 2 + 64).astype(dtype)
    expected = {"y": np.concatenate([np.zeros_like(steps[:2]), steps[:-2]])}
    assert_outputs_close(apart(step_ir, tmp_path / "m.xml", {"x": steps}), expected)

    again = package.load(tmp_path / "m.xml")
    kept = {state.name: (state.dtype, state.shape) for state in again.states}
    assert kept == dict.fromkeys(["first", "second"], (np.dtype("float32" if dtype == "float16" else dtype), shape))
    compiled = again.compile()
    assert_outputs_close({"y": np.stack([compiled(np.asarray(step)) for step in steps])}, expected)
