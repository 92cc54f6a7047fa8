"""The TFLite reader on files written here, against NumPy."""

import struct

import numpy as np
import pytest
from damaged_copies import assert_survives_damage
from flat_model import INT4, RESOURCE, FlatModel, byte, dense_model, flatbuffer, int32, quantised, real, uint32

from support import DEVICES, assert_close, assert_outputs_close, noise

ADD, DEQUANTIZE, EMBEDDING_LOOKUP, MUL, LESS, QUANTIZE = 0, 6, 7, 18, 58, 114
IF, WHILE, DENSIFY, CALL_ONCE, VAR_HANDLE, READ_VARIABLE, ASSIGN_VARIABLE, COMPOSITE = (
    118,
    119,
    124,
    129,
    142,
    143,
    144,
    206,
)


def check_weights(brink, path, expected):
    x = noise(3, 4)
    for device in DEVICES:
        assert_outputs_close(brink.run(path, {"x": x}, device=device), {"y": x @ expected.astype(real).T})


def test_weights_quantised_per_channel(brink, tmp_path):
    stored = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)
    model = dense_model(lambda graph: graph.constant(stored, quantised([0.5, 2, 3], [0, 1, -2])))
    check_weights(brink, model.save(tmp_path), (stored - [[0], [1], [-2]]) * [[0.5], [2], [3]])


def test_four_bit_weights(brink, tmp_path):
    fields = {0: int32([1, 4]), 1: byte(INT4)} | quantised([0.5], [0])
    model = dense_model(lambda graph: graph.constant(byte([0xF1, 0x87]), fields))
    check_weights(brink, model.save(tmp_path), np.array([[1, -1, 7, -8]]) * 0.5)


def sparse_model():
    """Blocks of 1 by 2, of which row 0 has the second, row 1 none and row 2 both."""

    def weights(graph):
        blocks = {0: byte(1), 2: byte(1), 3: {0: int32([0, 1, 1, 3])}, 4: byte(3), 5: {0: byte([1, 0, 1])}}
        sparsity = {0: int32([0, 1, 2]), 1: int32([1]), 2: [{1: int32(3)}, blocks, {1: int32(2)}]}
        half, full = graph.tensor((3, 4), "float16"), graph.tensor((3, 4))
        graph.add(DENSIFY, [graph.constant(np.float16([1, 2, 3, 4, 5, 6]), {0: int32([3, 4]), 6: sparsity})], [half])
        graph.add(DEQUANTIZE, [half], [full])
        return full

    return dense_model(weights)


def test_sparse_half_precision_weights(brink, tmp_path):
    check_weights(brink, sparse_model().save(tmp_path), np.array([[0, 0, 1, 2], [0, 0, 0, 0], [3, 4, 5, 6]]))


def test_buffer_after_the_tables(brink, tmp_path):
    weights = noise(3, 4)
    model = dense_model(lambda graph: graph.constant(weights))
    model.buffers[1] = {1: np.uint64(4097), 2: np.uint64(weights.nbytes)}
    path = tmp_path / "model.tflite"
    path.write_bytes(model.bytes().ljust(4097, b"\0") + weights.tobytes())
    check_weights(brink, path, weights)
    path.write_bytes(path.read_bytes()[:-1])
    brink.refuses("inspect", path, saying="cut short")


def test_embeddings_quantised_per_row(brink, tmp_path):
    stored = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)
    model = FlatModel()
    graph = model.main
    table = graph.constant(stored, quantised([0.5, 2, 3], [0, 0, 0]))
    graph.add(EMBEDDING_LOOKUP, [graph.input("ids", (2,), "int32"), table], [graph.output("y")])
    assert_close(brink.run(model.save(tmp_path), {"ids": int32([2, 0])})["y"], real([stored[2] * 3, stored[0] * 0.5]))


def test_quantised_ports_around_float_work(brink, tmp_path):
    model = FlatModel()
    graph = model.main
    x = graph.tensor((4,))
    graph.add(DEQUANTIZE, [graph.input("x", (4,), "uint8", quantised([0.5], [100]))], [x])
    graph.add(QUANTIZE, [x], [graph.output("y", (4,), "int8", quantised([1], [60]))])
    # Halves round away from zero, and 137 saturates.
    outputs = brink.run(model.save(tmp_path), {"x": byte([101, 95, 100, 255])}, device="REFERENCE")
    assert_close(outputs["y"], np.int8([61, 57, 60, 127]))


def test_unsupported_nodes_are_reported(brink, tmp_path):
    model = FlatModel()
    graph = model.main
    x = graph.input("x", (2,), "int8", quantised([0.5, 1], [3, 3]))
    graph.add(ADD, [x, x], [graph.output("sum", (2,), "int8", quantised([1], [0]))])
    graph.add("Mystery", [x], [graph.output("other", (2,))])
    report = brink.json("inspect", model.save(tmp_path))
    assert [(node["name"], node["op"]) for node in report["unsupported"]] == [("sum", "ADD"), ("other", "Mystery")]
    brink.refuses("bench", "model.tflite", saying=["only weights may have more than one", "Mystery"])


def with_handle(graph):
    handle = graph.tensor((), RESOURCE)
    graph.add(VAR_HANDLE, [], [handle], (111, {1: "total"}))
    return handle


def running_total_model():
    model = FlatModel()
    graph, start = model.main, model.subgraph()
    start.add(ASSIGN_VARIABLE, [with_handle(start), start.constant(real([10, 20]))], [])
    graph.add(CALL_ONCE, [], [], (103, {0: start.index}))
    handle, total = with_handle(graph), graph.tensor((2,))
    before = graph.output("before", (2,))
    graph.add(READ_VARIABLE, [handle], [before])
    graph.add(ADD, [before, graph.input("x", (2,))], [total])
    graph.add(ASSIGN_VARIABLE, [handle, total], [])
    graph.add(READ_VARIABLE, [handle], [graph.output("after", (2,))])
    return model


@pytest.mark.parametrize("device", DEVICES)
def test_variables_are_state(brink, tmp_path, device):
    path = running_total_model().save(tmp_path)
    assert [state["name"] for state in brink.json("inspect", path)["state"]] == ["total"]
    outputs = brink.run(path, {"x": real([[1, 2], [3, 4]])}, device=device, command="stream")
    assert_outputs_close(outputs, {"before": real([[10, 20], [11, 22]]), "after": real([[11, 22], [14, 26]])})


def control_flow_model():
    """Adds 4 to x while it is below 10, and then squares it by a composite if x was negative at first."""
    model = FlatModel()
    graph, goes_on, step, then, otherwise, square = model.main, *(model.subgraph() for _ in range(5))
    goes_on.add(LESS, [goes_on.input("v", ()), goes_on.constant(real(10))], [goes_on.output("c", (), "bool")])
    step.add(ADD, [step.input("v", ()), step.constant(real(4))], [step.output("v")])
    square.add(MUL, [square.input("v", ())] * 2, [square.output("v")])
    then.add(COMPOSITE, [then.input("v", ())], [then.output("v")])
    then.operators[0] |= {11: byte(21), 12: {0: "test.square", 1: square.index}}
    otherwise.outputs.append(otherwise.input("v", ()))
    x, grown, negative = graph.input("x", ()), graph.tensor(), graph.tensor((), "bool")
    graph.add(WHILE, [x], [grown], (93, {0: goes_on.index, 1: step.index}))
    graph.add(LESS, [x, graph.constant(real(0))], [negative])
    graph.add(IF, [negative, grown], [graph.output("y")], (92, {0: then.index, 1: otherwise.index}))
    return model


@pytest.mark.parametrize(("x", "y"), [(1, 13), (-1, 121), (50, 50)])
def test_subgraphs(brink, tmp_path, x, y):
    assert_outputs_close(brink.run(control_flow_model().save(tmp_path), {"x": real(x)}), {"y": real(y)})


def test_subgraph_that_calls_itself(brink, tmp_path):
    model = control_flow_model()
    model.subgraphs[3].operators[0][12][1] = int32(3)
    brink.refuses("inspect", model.save(tmp_path), saying="call one another")


def test_local_response_normalisation(brink, tmp_path):
    x = noise(2, 3, 2, 7)
    model = FlatModel()
    graph = model.main
    options = {0: int32(2), 1: real(1.5), 2: real(0.3), 3: real(0.6)}
    graph.add(13, [graph.input("x", x.shape)], [graph.output("y")], (13, options))
    energy = np.stack([(x[..., max(c - 2, 0) : c + 3] ** 2).sum(-1) for c in range(7)], -1)
    assert_close(brink.run(model.save(tmp_path), {"x": x})["y"], x / (1.5 + 0.3 * energy) ** 0.6)


def test_mediapipe_pooling_and_unpooling(brink, tmp_path):
    options = struct.pack("<10i", 1, 3, 2, 3, 2, 0, 0, 0, 0, 0)
    model = FlatModel()
    graph = model.main
    pooled = [graph.output("largest"), graph.output("places")]
    graph.add("MaxPoolingWithArgmax2D", [graph.input("x", (1, 4, 6, 2))], pooled, options)
    graph.add("MaxUnpooling2D", pooled, [graph.output("spread")], options)
    x = noise(1, 4, 6, 2)
    windows = x.reshape(1, 2, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 2, 2, 2, 6)
    largest = windows.max(-1)
    spread = np.where(x == largest.repeat(2, 1).repeat(3, 2), x, 0)
    for device in DEVICES:
        outputs = brink.run(model.save(tmp_path), {"x": x}, device=device)
        assert_outputs_close(outputs, {"largest": largest, "places": windows.argmax(-1).astype(real), "spread": spread})


@pytest.mark.parametrize(("padding", "shape"), [(1, (2, 4, 9, 2)), (2, (2, 5, 10, 2))])
def test_unpooling_to_positions_in_the_sample(brink, tmp_path, padding, shape):
    x = noise(2, 2, 3, 2)
    expected = np.zeros(shape, real)
    positions = np.random.default_rng(0).permutation(expected[0].size)[: x.size].reshape(x.shape).astype(int32)
    np.put_along_axis(expected.reshape(2, -1), positions.reshape(2, -1), x.reshape(2, -1), 1)
    model = FlatModel()
    graph = model.main
    operands = [graph.input("x", x.shape), graph.constant(positions)]
    graph.add("MaxUnpooling2D", operands, [graph.output("y")], struct.pack("<6i", padding, 3, 2, 4, 3, 0))
    assert_close(brink.run(model.save(tmp_path), {"x": x})["y"], expected)


def test_mediapipe_transposed_convolution(brink, tmp_path):
    x, weights, bias = noise(1, 3, 4, 2), noise(5, 2, 2, 2), noise(5)
    model = FlatModel()
    graph = model.main
    operands = [graph.input("x", x.shape), graph.constant(weights), graph.constant(bias)]
    graph.add("Convolution2DTransposeBias", operands, [graph.output("y")], struct.pack("<3i", 1, 2, 2))
    expected = np.einsum("nhwi,oyxi->nhywxo", x, weights).reshape(1, 6, 8, 5) + bias
    assert_close(brink.run(model.save(tmp_path), {"x": x})["y"], expected)


@pytest.mark.parametrize(
    ("table", "field", "value", "message"),
    [
        ("operators", 1, int32([0, 99]), "tensor 99"),
        ("operators", 0, uint32(7), "operator code 7"),
        ("tensors", 2, uint32(9), "buffer 9"),
    ],
)
def test_indices_are_checked(brink, tmp_path, table, field, value, message):
    model = dense_model(lambda graph: graph.constant(noise(3, 4)))
    getattr(model.main, table)[0][field] = value
    brink.refuses("inspect", model.save(tmp_path), saying=["model.tflite", message])


def test_another_version_is_named_whatever_its_tables_are(brink, tmp_path):
    (tmp_path / "model.tflite").write_bytes(flatbuffer({0: uint32(4), 2: uint32(1 << 30)}))
    brink.refuses("inspect", tmp_path / "model.tflite", saying="version 4 of TFLite's schema")


@pytest.mark.parametrize("make", [sparse_model, running_total_model, control_flow_model])
def test_damage_never_crashes(tmp_path, make):
    assert_survives_damage(make().bytes(), tmp_path)


def test_call_runs_its_subgraph(brink, tmp_path):
    model = FlatModel()
    body = model.subgraph()
    body.add(59, [body.input("argument", (3,))], [body.output("negated", (3,))])
    model.main.add(31, [model.main.input("x", (3,))], [model.main.output("y")], (16, {0: body.index}))
    x = real([1, -2, np.inf])
    np.testing.assert_array_equal(brink.run(model.save(tmp_path), {"x": x})["y"], -x)
