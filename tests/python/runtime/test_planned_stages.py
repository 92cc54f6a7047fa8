"""Models that need more than one static program, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto
from onnx.helper import make_graph, make_node, make_tensor_value_info

from support import DEVICES, assert_outputs_close, noise, save_onnx, shared_cases

pytestmark = pytest.mark.parametrize("device", DEVICES)


def check(brink, model, inputs, device, *flags):
    session = onnxruntime.InferenceSession(model)
    expected = dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))
    assert_outputs_close(brink.run(model, inputs, *flags, device=device), expected)


@pytest.mark.parametrize("threshold", [0.5, 100])
def test_work_after_non_max_suppression(brink, device, threshold):
    nodes = [
        make_node("Sigmoid", ["logits"], ["scores"]),
        make_node("NonMaxSuppression", ["boxes", "scores", "most", "overlap", "threshold"], ["kept"]),
        make_node("Gather", ["kept", "two"], ["index"], axis=1),
        make_node("Gather", ["boxes", "index"], ["chosen"], axis=1),
        make_node("MatMul", ["chosen", "w"], ["y"]),
    ]
    weights = {
        "most": [10],
        "overlap": np.float32([0.3]),
        "threshold": np.float32([threshold]),
        "two": 2,
        "w": noise(4, 3),
    }
    inputs = {"boxes": noise(1, 20, 4), "logits": noise(1, 1, 20)}
    shapes = {"boxes": [1, "n", 4], "logits": [1, 1, "n"]}
    check(brink, save_onnx(brink.folder / "nms.onnx", nodes, shapes, ["y", "kept", "scores"], weights), inputs, device)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_loop_whose_carried_value_grows(brink, device, count):
    body = make_graph(
        [
            make_node("Identity", ["go"], ["more"]),
            make_node("MatMul", ["rows", "w"], ["mixed"]),
            make_node("Concat", ["mixed", "x"], ["longer"], axis=0),
            make_node("ReduceMax", ["longer"], ["largest"], axes=[0], keepdims=0),
        ],
        "body",
        [
            make_tensor_value_info("i", TensorProto.INT64, []),
            make_tensor_value_info("go", TensorProto.BOOL, []),
            make_tensor_value_info("rows", TensorProto.FLOAT, [None, 3]),
        ],
        [
            make_tensor_value_info("more", TensorProto.BOOL, []),
            make_tensor_value_info("longer", TensorProto.FLOAT, [None, 3]),
            make_tensor_value_info("largest", TensorProto.FLOAT, [3]),
        ],
    )
    nodes = [make_node("Loop", ["count", "", "x"], ["last", "each"], body=body), make_node("Tanh", ["last"], ["y"])]
    shapes = {"x": [1, 3], "count": (np.int64, [])}
    model = save_onnx(brink.folder / "loop.onnx", nodes, shapes, ["y", "each"], {"w": noise(3, 3)})
    check(brink, model, {"x": noise(1, 3), "count": np.array(count)}, device)


@pytest.mark.parametrize("case", shared_cases("corpus", where=lambda case: case.name == "onnx_silero_vad"))
def test_a_state_follows_the_given_batch(brink, device, case):
    inputs = {"input": noise(3, 576) / 10, "sr": np.array(16000)}
    session = onnxruntime.InferenceSession(case.model)
    (expected,) = session.run(["output"], {**inputs, "state": np.zeros((2, 3, 128), np.float32)})
    outputs = brink.run(case.model, inputs, "--input", "input[3,576]", "--state", "state=stateN", device=device)
    assert_outputs_close(outputs, {"output": expected})


def branch(nodes, *outputs):
    return make_graph(nodes, "branch", [], [make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs])


@pytest.mark.parametrize("shape", [(2, 3, 1), (2, 3, 4), (1, 3, 1)])
def test_a_squeeze_of_an_open_size_as_pytorch_exports_it(brink, device, shape):
    squeezed = [make_node("Squeeze", ["r", "last"], ["a"]), make_node("Identity", ["x"], ["b"])]
    kept = [make_node("Identity", ["r"], ["c"]), make_node("Unsqueeze", ["x", "ends"], ["d"])]
    nodes = [
        make_node("Relu", ["x"], ["r"]),
        make_node("Shape", ["r"], ["size"], start=-1),
        make_node("Equal", ["size", "one"], ["is_one"]),
        make_node(
            "If", ["is_one"], ["s", "z"], then_branch=branch(squeezed, "a", "b"), else_branch=branch(kept, "c", "d")
        ),
        make_node("Softmax", ["s"], ["y"]),
    ]
    constants = {"last": [-1], "one": [1], "ends": [0, -1]}
    model = save_onnx(brink.folder / "squeeze.onnx", nodes, {"x": ["n", 3, "t"]}, ["y", "z"], constants)
    check(brink, model, {"x": noise(*shape)}, device)
    assert brink("inspect", model, "--program").stdout.count(" block on ") == 1
