"""MakeStateful and LowLatency2, step by step beside OpenVINO's own."""

import numpy as np
import pytest
from onnx.helper import make_node

from support import DEVICES, assert_close, noise, save_onnx

pytestmark = pytest.mark.peers


def openvino_steps(path, make_pass, frames):
    """The names of the states, and the output for each frame."""
    import openvino
    from openvino import passes

    model = openvino.Core().read_model(path)
    manager = passes.Manager()
    manager.register_pass(make_pass(passes))
    manager.run_passes(model)
    request = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}).create_infer_request()
    return [state.name for state in request.query_state()], np.stack([request.infer({"x": x})["y"] for x in frames])


def assert_steps(brink, model, transform, frames, expected):
    for device in DEVICES:
        outputs = brink.run(model, {"x": frames}, "--transform", transform, device=device, command="stream")
        assert_close(outputs["y"], expected)


def test_make_stateful(brink):
    nodes = [make_node("Add", ["x", "h_in"], ["h_out"]), make_node("Tanh", ["h_out"], ["y"])]
    model = save_onnx(brink.folder / "sum.onnx", nodes, {"x": [1, 4], "h_in": [1, 4]}, ["y", "h_out"])
    frames = noise(5, 1, 4)
    names, expected = openvino_steps(model, lambda passes: passes.MakeStateful({"h_in": "h_out"}), frames)
    transform = "MakeStateful[param_res_names={'h_in':'h_out'}]"
    assert [state["name"] for state in brink.json("inspect", model, "--transform", transform)["state"]] == names
    assert_steps(brink, model, transform, frames, expected)


@pytest.mark.parametrize(("cell", "gates"), [("LSTM", 4), ("GRU", 3)])
@pytest.mark.parametrize("from_zeros", [True, False])
def test_low_latency(brink, cell, gates, from_zeros):
    nodes = [make_node(cell, ["x", "w", "r", "", "", "h"], ["y"], name="cell", hidden_size=4)]
    weights = {"w": noise(1, gates * 4, 3), "r": noise(1, gates * 4, 4), "h": noise(1, 1, 4)}
    model = save_onnx(brink.folder / "cell.onnx", nodes, {"x": [1, 1, 3]}, ["y"], weights)
    frames = noise(5, 1, 1, 3)
    _, expected = openvino_steps(model, lambda passes: passes.LowLatency2(from_zeros), frames)
    assert_steps(brink, model, f"LowLatency2[use_const_initializer={from_zeros}]", frames, expected)
