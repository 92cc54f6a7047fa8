"""What tensors, results and states share and keep. Each test holds for OpenVINO itself too."""

import importlib
import re

import numpy as np
import pytest
from onnx.helper import make_node

from ir.ir_text import IrText
from support import assert_close, save_onnx

pytestmark = pytest.mark.usefixtures("models")

STEP = np.float32([[1, 10]])


@pytest.fixture(params=["brink.openvino", pytest.param("openvino", marks=pytest.mark.peers)])
def ov(request):
    return importlib.import_module(request.param)


def request_for(ov, model):
    return ov.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}).create_infer_request()


def test_a_tensor_keeps_its_memory_while_that_has_room(ov):
    tensor = ov.Tensor(np.arange(6, dtype=np.float32))
    tensor.shape = [2, 2]
    assert tensor.data.tolist() == [[0, 1], [2, 3]]
    tensor.shape = [5]
    assert tensor.data.tolist() == [0, 1, 2, 3, 4]


def test_a_tensor_never_lets_go_of_a_shared_array(ov):
    mine = np.zeros(4, np.float32)
    tensor = ov.Tensor(mine, shared_memory=True)
    tensor.copy_from(np.float32([7, 8]))
    assert mine.tolist() == [7, 8, 0, 0]
    with pytest.raises(RuntimeError):
        tensor.shape = [5]


def test_a_tensor_of_another_type_reads_the_same_bytes(ov):
    assert ov.Tensor(np.float32([1, 2]), ov.Shape([1]), ov.Type.i32).data.tolist() == [0x3F800000]


def test_an_output_of_open_size_goes_into_the_callers_array(ov):
    request = request_for(ov, save_onnx("neg.onnx", [make_node("Neg", ["x"], ["y"])], {"x": [1, "n"]}, ["y"]))
    mine = np.zeros((1, 3), np.float32)
    request.set_output_tensor(0, ov.Tensor(mine, shared_memory=True))
    request.infer(STEP)
    assert mine.tolist() == [[-1, -10, 0]]


def test_results_are_copies_unless_they_are_shared(ov):
    request = request_for(ov, "sum.onnx")
    request.infer([STEP, STEP])["y"][:] = 0
    request.results["y"][:] = 0
    assert_close(request.get_tensor("y").data, -2 * STEP)
    shared = request.infer([STEP, STEP], share_outputs=True)["y"]
    request.infer([STEP, 2 * STEP])
    assert_close(shared, -3 * STEP)


def test_an_input_tensor_stays_in_place(ov):
    request, tensor = request_for(ov, "sum.onnx"), ov.Tensor(STEP)
    request.set_tensor("x", tensor)
    request.infer([2 * STEP, STEP])
    tensor.data[:] = 5 * STEP
    assert_close(request.infer()["y"], -6 * STEP)


def test_a_state_is_changed_in_place(ov):
    model, manager = (
        ov.Core().read_model("sum.onnx"),
        (passes := importlib.import_module(f"{ov.__name__}.passes")).Manager(),
    )
    manager.register_pass(passes.MakeStateful({"sum_in": "sum_out"}))
    manager.run_passes(model)
    request = request_for(ov, model)
    request.infer(STEP)
    request.query_state()[0].state.data[:] = 100
    assert_close(request.infer(STEP)[0], -100 - STEP)
    assert_close(request.infer(STEP)[0], -100 - 2 * STEP)


def test_an_output_that_is_listed_twice_comes_twice(ov):
    nodes = [make_node("Neg", ["x"], ["y"]), make_node("Abs", ["x"], ["z"])]
    model = ov.Core().read_model(save_onnx("twice.onnx", nodes, {"x": [1, 2]}, ["y", "y", "z"]))
    assert [port.any_name for port in model.outputs] == ["y", "y", "z"]
    request = request_for(ov, model)
    assert_close(np.stack(request.infer(STEP).to_tuple()), np.stack([-STEP, -STEP, STEP]))
    assert_close(request.get_output_tensor(2).data, STEP)


def test_two_results_of_one_port_are_two_outputs(ov, tmp_path):
    text = IrText()
    x = text.parameter("x", "1,2", names="x")
    y, z = text.layer("Negative", "y", x, names="y"), text.layer("Abs", "z", x, names="z")
    results = request_for(ov, text.save(tmp_path, y, y, z)).infer(STEP)
    assert_close(np.stack(results.to_tuple()), np.stack([-STEP, -STEP, STEP]))


def test_the_version_is_one_of_openvinos(ov):
    version = ov.Core().get_versions("CPU")["CPU"]
    assert (version.major, version.minor) == (2026, 5)
    assert re.match(r"2026\.5\.\d+-\d+-", ov.__version__)
    assert ov.get_version() == ov.__version__ == version.build_number
