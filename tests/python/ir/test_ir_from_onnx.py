"""ONNX models that brink converts: OpenVINO, and brink reading them back, give ONNX Runtime's results."""

import numpy as np
import onnx
import onnxruntime
import pytest
from ir_peer import core, openvino, run_ir, step_ir
from onnx.helper import make_node

from support import assert_outputs_close, noise, save_onnx

pytestmark = pytest.mark.peers

X = {"x": noise(2, 4, 5, 6)}
SEQUENCE = {"x": noise(5, 2, 4)}


def check(brink, source, inputs):
    session = onnxruntime.InferenceSession(source)
    expected = dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))
    written = brink.convert(source, "xml")
    results = run_ir(written, inputs)
    assert list(results) == list(expected)
    assert_outputs_close(results, expected)
    assert_outputs_close(brink.run(written, inputs), expected)
    return written


def one(kind, *constants, inputs=X, outputs=1, fixed=False, id=None, **attributes):
    """A node that takes the inputs and then the constants, of which None is left out."""
    weights = {f"c{i}": np.asarray(value) for i, value in enumerate(constants) if value is not None}
    weights = {
        name: value.astype(np.float32) if value.dtype == np.float64 else value for name, value in weights.items()
    }
    names = [*inputs, *("" if value is None else f"c{i}" for i, value in enumerate(constants))]
    node = make_node(kind, names, [f"y{i}" for i in range(outputs)], **attributes)
    return pytest.param(node, inputs, weights, fixed, id=id or "-".join([kind, *map(str, attributes.values())]))


def resize(scales=None, sizes=None, roi=None, coordinates="half_pixel", **attributes):
    return one("Resize", roi, scales, sizes, coordinate_transformation_mode=coordinates, **attributes)


def recurrent(kind, gates, directions=1, extra=(), **attributes):
    weights = [noise(directions, gates * 3, 4), noise(directions, gates * 3, 3), noise(directions, gates * 6), *extra]
    return one(kind, *weights, inputs=SEQUENCE, outputs=3 if kind == "LSTM" else 2, hidden_size=3, **attributes)


POOL = {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}
TIES = {"x": np.float32([[1, 3, 3, 0], [2, 2, 1, 1]])}
OPERATORS = [
    *(one(kind) for kind in ["Reciprocal", "Round", "Softsign", "IsInf", "GlobalMaxPool", "Shape", "NonZero"]),
    *(one(kind, alpha=0.7) for kind in ["Celu", "ThresholdedRelu", "LeakyRelu", "HardSigmoid"]),
    one("Clip", None, 0.5),
    one("PRelu", noise(4), inputs={"x": noise(2, 4, 4)}),
    one("Pow", np.int64(2)),
    one("Div", np.int32(2), inputs={"x": np.int32([-7, 7])}),
    one("Conv", noise(6, 2, 3, 2), noise(6), group=2, auto_pad="SAME_LOWER", strides=[2, 2]),
    one("ConvTranspose", noise(4, 3, 3, 2), noise(6), group=2, strides=[2, 3], output_padding=[1, 2]),
    one("ConvTranspose", noise(4, 3, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
    one("MaxPool", outputs=2, dilations=[1, 2], **POOL),
    one("MaxPool", pads=[0, 1, 1, 1], **POOL),
    one("AveragePool", pads=[1, 0, 0, 0], count_include_pad=1, **POOL),
    one("AveragePool", pads=[1, 0, 2, 1], count_include_pad=1, **POOL),
    one("AveragePool", kernel_shape=[2, 2], dilations=[2, 1]),
    resize([1, 1, 2.0, 1.5], mode="nearest", coordinates="asymmetric", nearest_mode="floor"),
    resize(sizes=[7, 4], axes=[2, 3], mode="linear", coordinates="align_corners"),
    resize(sizes=[7, 9], axes=[1, 2], mode="linear", inputs={"x": noise(1, 4, 5, 3)}, fixed=True),
    resize(sizes=[3, 4], axes=[2, 3], mode="linear", antialias=1, exclude_outside=1),
    resize([1, 1, 0.6, 0.5], mode="linear", antialias=1, fixed=True),
    resize([1, 1, 2.0, 2], mode="cubic", exclude_outside=1, fixed=True),
    resize([1, 1, 1.5, 1.3], mode="linear", coordinates="half_pixel_symmetric", fixed=True),
    resize(
        None,
        [2, 4, 3, 3],
        [0, 0, 0.4, 0.6, 1, 1, 1.2, 1.7],
        "tf_crop_and_resize",
        mode="linear",
        extrapolation_value=9.0,
        fixed=True,
    ),
    *(one(f"Reduce{kind}", [1, -1], keepdims=0) for kind in ["SumSquare", "LogSumExp", "L2"]),
    one("ReduceMean"),
    one("ArgMax", inputs=TIES, axis=1, keepdims=0),
    one("ArgMin", inputs=TIES, axis=-1, select_last_index=1),
    one("TopK", [2], inputs=TIES, outputs=2),
    one("LRN", size=3, alpha=0.5, bias=1.5),
    one("InstanceNormalization", noise(4), noise(4, seed=1)),
    one("LayerNormalization", noise(5, 6), noise(5, 6, seed=1), axis=2),
    *(one("Flatten", axis=axis) for axis in [0, 1, -1]),
    one("Split", outputs=2, axis=2, num_outputs=2),
    one("Slice", [-1], [-(2**63)], [3], [-2]),
    one("Pad", [0, 0, 1, 2, 0, 0, 3, 0], mode="wrap", fixed=True),
    one("Pad", [0, 0, 1, 2, 0, 0, 3, 0], mode="wrap"),
    one("Pad", [0, 0, -1, 2, 0, 0, 3, 0], 1.5),
    one("Expand", [3, 1, 1, 1, 1]),
    one("Gather", [[-1, 0]], axis=2),
    one("ScatterND", [[-1], [0]], noise(2, 4, 5, 6), reduction="add"),
    one("QuantizeLinear", [0.01, 0.02, 0.1, 0.3], np.int8([0, 3, -9, 1]), fixed=True),
    one("DequantizeLinear", 0.5, np.uint8(7), inputs={"x": np.uint8([0, 9, 255])}),
    one("DFT", None, 1, inputs={"x": noise(2, 8, 1)}, fixed=True),
    recurrent("LSTM", 4),
    recurrent(
        "LSTM", 4, 2, [np.int32([5, 3]), noise(2, 2, 3), noise(2, 2, 3, seed=1)], direction="bidirectional", fixed=True
    ),
    recurrent("GRU", 3, direction="reverse"),
    recurrent("GRU", 3, linear_before_reset=1),
    recurrent("RNN", 1, activations=["Relu"]),
]


@pytest.mark.parametrize(("node", "inputs", "weights", "fixed"), OPERATORS)
def test_operator(brink, node, inputs, weights, fixed):
    """Unless the case is `fixed`, only axis 1 has a declared size."""
    shapes = {
        name: (array.dtype, [size if fixed or axis == 1 else f"size{axis}" for axis, size in enumerate(array.shape)])
        for name, array in inputs.items()
    }
    check(brink, save_onnx(brink.folder / "m.onnx", [node], shapes, list(node.output), weights, opset=20), inputs)


def parsed(brink, graph):
    path = brink.folder / "m.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]>\n{graph}'), path)
    return path


@pytest.mark.parametrize("limit", [1, 3, 2**31 - 1])
@pytest.mark.parametrize("flag", [False, True])
def test_loop_with_a_branch_inside(brink, limit, flag):
    graph = """
    g (int64 limit, bool flag, float[N] x) => (float[N] last, float[?, N] all) <bool go = {1}, int64 four = {4}> {
      last, all = Loop(limit, go, x) <body = b (int64 i, bool c, float[N] v) => (bool more, float[N] w, float[N] s) {
        more = Less(i, four)
        w = If(flag) <then_branch = t () => (float[N] a) { a = Add(v, x) },
                      else_branch = e () => (float[N] b) { b = Tanh(v) }>
        step = Cast<to = 1>(i)
        s = Mul(w, step)
      }>
    }"""
    check(brink, parsed(brink, graph), {"limit": np.array(limit), "flag": np.array(flag), "x": noise(3)})


@pytest.mark.parametrize(("mode", "shape"), [("cubic", [1, 3, 3, 8]), ("linear", [1, 3, 4, 5, 8])])
def test_a_resize_between_transposes_stays_on_the_last_axes(brink, mode, shape):
    """As vision transformers resize their position embeddings. Other runtimes get channels-last ones wrong."""
    spatial = list(range(1, len(shape) - 1))
    nodes = [
        make_node("Transpose", ["x"], ["first"], perm=[0, len(shape) - 1, *spatial]),
        make_node("Resize", ["first", "", "", "sizes"], ["resized"], mode=mode),
        make_node("Transpose", ["resized"], ["y"], perm=[0, *(axis + 1 for axis in spatial), 1]),
    ]
    sizes = [1, 8, *(shape[axis] + 2 for axis in spatial)]
    source = save_onnx(brink.folder / "m.onnx", nodes, {"x": shape}, ["y"], {"sizes": sizes})
    inputs = {"x": noise(*shape)}
    check(brink, source, inputs)
    (again,) = onnxruntime.InferenceSession(brink.convert(source, "onnx")).run(None, inputs)
    assert_outputs_close({"y": again}, brink.run(source, inputs))


def test_loop_whose_carried_tensor_grows(brink):
    graph = """
    g (float[2] x) => (float[?] y) <int64 count = {3}> {
      y = Loop(count, , x) <body = b (int64 i, bool c, float[?] v) => (bool more, float[?] w) {
        more = Identity(c)
        w = Concat<axis = 0>(v, x)
      }>
    }"""
    check(brink, parsed(brink, graph), {"x": noise(2)})


def test_names_and_outputs_are_exact(brink):
    x, y, inner = "in,put <&\"'>", "a\\,b é:0", "inner, tensor"
    nodes = [
        make_node("Relu", [x], [inner]),
        make_node("Exp", [inner], [y]),
        make_node("Identity", [y], ["twin"]),
        make_node("Identity", [x], ["copy"]),
        make_node("Identity", ["constant"], ["also constant"]),
    ]
    outputs = ["twin", y, "copy", x, "constant", "also constant"]
    source = save_onnx(brink.folder / "m.onnx", nodes, {x: [2], "unused": [1]}, outputs, {"constant": noise(3)})
    model = core().read_model(check(brink, source, {x: noise(2), "unused": noise(1)}))
    assert [port.any_name for port in model.inputs] == [x, "unused"]
    assert any(inner in port.names for node in model.get_ops() for port in node.outputs())


def test_f16_weights(brink):
    nodes = [make_node("LSTM", ["x", "w", "r", "b"], ["h"], hidden_size=8), make_node("MatMul", ["h", "m"], ["y"])]
    shapes = {"w": (1, 32, 4), "r": (1, 32, 8), "b": (1, 64), "m": (8, 5)}
    weights = {name: noise(*shape).astype(np.float16).astype(np.float32) for name, shape in shapes.items()}
    source = save_onnx(brink.folder / "m.onnx", nodes, {"x": [5, 2, 4]}, ["y"], weights)
    written = brink.convert(source, "xml", "--compress_to_fp16")
    assert written.with_suffix(".bin").stat().st_size < sum(array.nbytes for array in weights.values()) * 0.7
    assert_outputs_close(run_ir(written, SEQUENCE), {"y": onnxruntime.InferenceSession(source).run(None, SEQUENCE)[0]})


def test_a_streamed_model_keeps_its_state_and_delay(brink):
    nodes = [make_node("Conv", ["x", "w", "b"], ["h"], pads=[1, 1]), make_node("Conv", ["h", "w"], ["y"], pads=[2, 0])]
    source = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 2, "T"]}, ["y"], {"w": noise(2, 2, 3), "b": noise(2)})
    written = brink.convert(source, "xml", "--stream", "2", "--chunk", "4")
    assert core().read_model(written).get_rt_info("brink.delay").astype(str).replace(" ", "") == '{"y":1}'

    x = noise(1, 2, 12)
    chunks = step_ir(written, {"x": np.stack(np.split(x, 3, axis=2))})["y"]
    whole = onnxruntime.InferenceSession(source).run(None, {"x": x})[0]
    assert_outputs_close({"y": np.concatenate(chunks, axis=2)[..., 1:]}, {"y": whole[..., :-1]})


def test_a_pair_that_openvino_saved_again_still_reads(brink):
    source = save_onnx(
        brink.folder / "m.onnx", [make_node("Add", ["x", "w"], ["y"])], {"x": [3]}, ["y"], {"w": noise(3)}
    )
    again = brink.folder / "again.xml"
    openvino().save_model(core().read_model(brink.convert(source, "xml")), again, compress_to_fp16=False)
    assert_outputs_close(brink.run(again, {"x": noise(3)}), {"y": noise(3) * 2})
