"""Quantised TFLite models: against LiteRT's reference kernels, in integer kernels, streamed, and written."""

import numpy as np
import pytest
from flat_model import FlatModel, byte, int32, quantised, real
from integer_cases import CASES, TYPES, IntegerModel, built, dense_layer, sequence_network

from ir.ir_peer import apart, step_ir
from support import DEVICES, assert_outputs_close, assert_within_steps
from support.integers import PRODUCTS, executed, integer_kernels_of

EVERY_CASE = [(name, dtype) for name, case in CASES.items() for dtype in case.types]


def reference_kernels(model, steps):
    """LiteRT's outputs for each dict of inputs in turn."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    results = []
    for inputs in steps:
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], inputs[port["name"].removesuffix(":0")])
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        results.append({port["name"].removesuffix(":0"): interpreter.get_tensor(port["index"]) for port in outputs})
    return results


def assert_all_within(actual, expected, steps):
    assert sorted(actual) == sorted(expected)
    for name in expected:
        assert_within_steps(actual[name], expected[name], steps, name)


@pytest.mark.peers
@pytest.mark.parametrize(("name", "dtype"), EVERY_CASE)
def test_reference_has_every_bit_of_litert(brink, tmp_path, name, dtype):
    m = built(name, dtype)
    model = m.model.save(tmp_path)
    # After TFLite 2.19, this one operator went from a fixed-point multiplier to a float. See the next test.
    steps = 1 if name == "fully_connected" else 0
    assert_all_within(brink.run(model, m.inputs, device="REFERENCE"), reference_kernels(model, [m.inputs])[0], steps)


@pytest.mark.peers
@pytest.mark.parametrize("dtype", TYPES)
def test_a_dense_layer_has_every_bit_of_a_pointwise_convolution(brink, tmp_path, dtype):
    twin, dense = dense_layer(dtype, as_convolution=True), dense_layer(dtype, as_convolution=False)
    expected = reference_kernels(twin.model.save(tmp_path), [twin.inputs])[0]
    assert_outputs_close(brink.run(dense.model.save(tmp_path), dense.inputs, device="REFERENCE"), expected)


@pytest.mark.parametrize(("name", "dtype"), EVERY_CASE)
def test_cpu_and_written_models_are_close_to_reference(brink, tmp_path, name, dtype):
    from onnx_format.onnx_cases import run_written

    m = built(name, dtype)
    model = m.model.save(tmp_path)
    expected = brink.run(model, m.inputs, device="REFERENCE")
    steps = CASES[name].steps(dtype)
    assert_all_within(brink.run(model, m.inputs), expected, steps)
    assert_all_within(run_written(brink.convert(model, "onnx"), m.inputs), expected, steps)
    assert_all_within(brink.run(brink.convert(model, "xml"), m.inputs), expected, steps)


@pytest.mark.peers
@pytest.mark.parametrize(("name", "dtype"), EVERY_CASE)
def test_openvino_runs_the_written_model(brink, tmp_path, name, dtype):
    from ir.ir_peer import run_ir

    m = built(name, dtype)
    model = m.model.save(tmp_path)
    expected = brink.run(model, m.inputs, device="REFERENCE")
    assert_all_within(run_ir(brink.convert(model, "xml"), m.inputs), expected, CASES[name].steps(dtype))


@pytest.mark.peers
@pytest.mark.parametrize("dtype", TYPES)
def test_a_network_has_every_bit_of_litert(brink, tmp_path, dtype):
    m = sequence_network(dtype)
    model = m.model.save(tmp_path)
    assert_outputs_close(brink.run(model, m.inputs, device="REFERENCE"), reference_kernels(model, [m.inputs])[0])


@pytest.mark.parametrize("form", ["tflite", "onnx", "xml"])
@pytest.mark.parametrize("dtype", TYPES)
def test_a_network_runs_on_integers_throughout(brink, tmp_path, dtype, form):
    model = sequence_network(dtype).model.save(tmp_path)
    steps = executed(brink, model if form == "tflite" else brink.convert(model, form))
    assert integer_kernels_of(steps) == 5
    # No float, and neither the Pad nor any change of layout is a step of its own.
    assert {step["op"] for step in steps} - PRODUCTS == {"Add", "MaxPool", "AveragePool", "Lookup"}
    assert all(step["precision"] != "f32" for step in steps)


@pytest.mark.parametrize("chunk", [4, 12])
@pytest.mark.parametrize("device", ["CPU", "REFERENCE"])
@pytest.mark.parametrize("dtype", TYPES)
def test_a_stream_has_every_bit_of_the_whole_sequence(brink, tmp_path, dtype, device, chunk):
    m = sequence_network(dtype)
    model = m.model.save(tmp_path)
    streamed = brink.run(model, m.inputs, "--axis", "1", "--chunk", chunk, device=device, command="stream")
    assert_outputs_close(streamed, brink.run(model, m.inputs, device=device))


def test_a_streamed_average_counts_only_real_frames(brink, tmp_path):
    m = IntegerModel("int8", "average")
    m.pool(1, m.x(1, 20, 3, 4), 5, 1)
    model = m.model.save(tmp_path)
    streamed = brink.run(model, m.inputs, "--axis", "1", "--chunk", "2", command="stream")
    assert_all_within(streamed, brink.run(model, m.inputs, device="REFERENCE"), 1)


@pytest.mark.parametrize(
    ("scale", "zero", "message"),
    [(0, 0, "has the scale 0"), (np.nan, 0, "has the scale nan"), (-1, 0, "scale -1"), (1, 200, "zero point 200")],
)
def test_impossible_parameters_are_named(brink, tmp_path, scale, zero, message):
    model = FlatModel()
    x = model.main.input("x", (4,), "int8", quantised([scale], [zero]))
    model.main.add(0, [x, x], [model.main.output("sum", (4,), "int8", quantised([1], [0]))])
    brink.refuses("bench", model.save(tmp_path), saying=["'sum'", "'x'", message])


def integer_lstm():
    """One step for each inference, with its state in 8 and 16 bits, as the converter writes it."""
    m = IntegerModel("int8", "lstm")
    x, hidden, units = m.x(1, 1, 6), m.span(-1, 1), 8
    inputs, biases = zip(*(m.weights(x, (units, 6), per_channel=False) for _ in range(4)), strict=True)
    recurrent = [m.weights(x, (units, units), per_channel=False, bias=None)[0] for _ in range(4)]
    states = [
        m.graph.tensor((1, units), dtype, name, quantised([scale], [zero]) | {5: byte(1)})
        for name, dtype, (scale, zero) in [("h", "int8", hidden), ("c", "int16", (2.0**-12, 0))]
    ]
    operands = [operand.index for operand in (x, *inputs, *recurrent)] + [-1] * 3 + [bias.index for bias in biases]
    y = m.graph.output("y", (1, 1, units), "int8", quantised([hidden[0]], [hidden[1]]))
    m.graph.add(44, [*operands, -1, -1, *states, *[-1] * 4], [y], (71, {0: byte(4), 1: real(10)}))
    intermediates = [m.graph.tensor((0,)) for _ in range(4)]
    intermediates.append(m.graph.tensor((0,), "int8", fields=quantised([hidden[0]], [hidden[1]])))
    m.graph.operators[-1][8] = int32(intermediates)
    return m


@pytest.mark.peers
def test_an_integer_lstm_keeps_its_state(brink, tmp_path):
    m = integer_lstm()
    model = m.model.save(tmp_path)
    frames = m.integers((20, 1, 1, 6))
    expected = np.stack([step["y"] for step in reference_kernels(model, [{"x0": frame} for frame in frames])])
    assert {state["name"]: state["type"] for state in brink.json("inspect", model)["state"]} == {"h": "i8", "c": "i16"}
    for device in DEVICES:
        assert_within_steps(brink.run(model, {"x0": frames}, device=device, command="stream")["y"], expected, 2)


@pytest.mark.peers
def test_onnx_runtime_steps_an_integer_lstm(brink, tmp_path):
    from onnx_format.onnx_cases import run_written

    m = integer_lstm()
    model = m.model.save(tmp_path)
    written = brink.convert(model, "onnx")
    frames = [{"x0": frame} for frame in m.integers((20, 1, 1, 6))]
    ports = brink.json("inspect", written)["inputs"]
    types = {"i8": np.int8, "i16": np.int16, "f32": np.float32}
    state = {port["name"]: np.zeros(port["shape"], types[port["type"]]) for port in ports if port["name"] != "x0"}
    for frame, expected in zip(frames, reference_kernels(model, frames), strict=True):
        results = run_written(written, frame | state)
        state = {name: results[name.removesuffix(".in") + ".out"] for name in state}
        assert_within_steps(results["y"], expected["y"], 2)


@pytest.mark.peers
def test_an_integer_lstm_runs_in_openvino(brink, tmp_path):
    m = integer_lstm()
    model = m.model.save(tmp_path)
    frames = m.integers((20, 1, 1, 6))
    expected = np.stack([step["y"] for step in reference_kernels(model, [{"x0": frame} for frame in frames])])
    written = brink.convert(model, "xml")
    assert_within_steps(apart(step_ir, written, {"x0": frames})["y"], expected, 2)
    assert_within_steps(brink.run(written, {"x0": frames}, command="stream")["y"], expected, 2)
    assert {state["name"]: state["type"] for state in brink.json("inspect", written)["state"]} == {
        "h": "i8",
        "c": "i16",
    }


@pytest.mark.parametrize("form", ["tflite", "onnx", "xml"])
def test_inspect_gives_the_scales_of_inputs_and_outputs(brink, tmp_path, form):
    m = IntegerModel("int8", "ports")
    x = m.x(1, 5, 5, 3)
    y = m.conv(x, (4, 3, 3, 3))
    model = m.model.save(tmp_path)
    model = model if form == "tflite" else brink.convert(model, form)
    report = brink.json("inspect", model)
    for port, levels in (report["inputs"][0], x), (report["outputs"][0], y):
        assert (port["scale"], port["zero_point"]) == (pytest.approx(levels.scale), levels.zero)
    assert f"zero point {x.zero}" in brink("inspect", model).stdout
