"""One model on two devices."""

import numpy as np
import pytest
from check_models import check, node, small_network

from support import noise, save_onnx, shared_cases


def test_lists_the_fused_steps_that_run(brink):
    model = small_network(brink.folder / "model.onnx")
    assert "seeded noise" in brink("check", model).stderr
    layers = check(brink, model)["by_name"]
    assert "conv1" not in layers
    assert layers["relu1"]["origins"][-3:] == ["conv1_node", "norm_node", "relu1_node"]
    kernels = {row["name"]: row["kernel"] for row in brink.json("bench", model, "-niter", 1, "--counters")["counters"]}
    assert layers["relu1"]["kernel"] == kernels["conv1_node"]
    assert all(layer["max_rel"] < 1e-5 for layer in layers.values())


def test_blames_the_fusion_if_each_layer_is_right_alone(brink):
    # Folded into the bias, two small shifts cancel. One after the other, they round so tiny a result.
    nodes = [node("Conv", ["x", "w"], "conv"), node("Add", ["conv", "up"], "high"), node("Add", ["high", "down"], "y")]
    weights = {"w": noise(4, 4, 1, 1) / 1e4, "up": np.float32(200), "down": np.float32(-200)}
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [1, 4, 5, 5]}, ["y"], weights)
    result = check(brink, model, status=1)
    assert result["faults"] == {"y": "fusion"}
    assert [layer["inside"] for layer in result["layers"]] == ["y", "y", None]


def overflowing(path, op):
    """`big` passes 65504 for an input of 100, and the output does not."""
    grow = {
        "Conv": node("Conv", ["first", "large"], "big"),
        "Mul": node("Mul", ["first", "first"], "big"),
        "Div": node("Div", ["first", "small"], "big"),
    }[op]
    nodes = [
        node("Conv", ["x", "ones"], "first"),
        grow,
        node("Relu", ["big"], "active"),
        node("Conv", ["active", "tiny"], "y"),
    ]
    ones = np.ones((4, 4, 1, 1), np.float32)
    weights = {"ones": ones, "large": ones * 100, "tiny": ones / 1024, "small": np.float32(1 / 256)}
    return save_onnx(path, nodes, {"x": [1, 4, 3, 3]}, ["y"], weights)


@pytest.mark.parametrize("op", ["Conv", "Mul", "Div"])
def test_names_the_place_where_fp16_overflows(brink, op):
    model = overflowing(brink.folder / "model.onnx", op)
    x = np.ones((1, 4, 3, 3), np.float32)
    check(brink, model, "-d", "VPU_SIM", *brink.inputs({"x": x}))
    x[0, :, 1, 1] = 100
    check(brink, model, "-d", "CPU", *brink.inputs({"x": x}))
    result = check(brink, model, "-d", "VPU_SIM", *brink.inputs({"x": x}), status=1)
    assert result["first_bad"] == "big"
    big = result["by_name"]["big"]
    assert (big["fault"], big["precision"], big["values"]["inf"], big["saturated"]) == ("overflow", "f16", 4, 4)
    assert "4 of 36 values overflow f16" in result["summary"]
    assert result["by_name"]["y"]["values"]["inf"] == 4
    assert "y" not in result["faults"]


def test_names_an_input_that_overflows(brink):
    model = save_onnx(brink.folder / "model.onnx", [node("Sigmoid", ["x"], "y")], {"x": [1, 2]}, ["y"])
    result = check(brink, model, "-d", "VPU_SIM", *brink.inputs({"x": np.float32([[1, 1e5]])}), status=1)
    assert result["faults"] == {"x": "overflow"}


def test_does_not_blame_a_layer_for_the_rounding_before_it(brink):
    nodes = [node("Relu", ["x"], "active"), node("ArgMax", ["active"], "best", axis=1)]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [1, 2]}, ["best"])
    tie_in_fp16 = np.float32([[1, 1.0001]])
    best = check(brink, model, "-d", "HETERO:VPU_SIM,CPU", *brink.inputs({"x": tie_in_fp16}))["by_name"]["best"]
    assert (best["max_abs"], best["own_max_abs"]) == (1, 0)


def test_small_errors_that_ruin_an_output_are_a_fault(brink):
    nodes = [node("Add", ["x", "shift"], "high"), node("Relu", ["high"], "active"), node("Sub", ["active", "z"], "y")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [1, 64], "z": [1]}, ["y"], {"shift": np.float32(3000)})
    data = brink.inputs({"x": noise(1, 64), "z": np.float32([3000])})
    result = check(brink, model, "-d", "VPU_SIM", *data, status=1)
    assert result["faults"] == {"y": "drift"}


def test_nan_on_both_sides_is_no_difference_but_is_told(brink):
    nodes = [node("Log", ["x"], "log"), node("Softmax", ["log"], "y")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [2, 2]}, ["y"])
    result = check(brink, model, *brink.inputs({"x": np.float32([[-1, 1], [0, 1]])}))
    assert [result["by_name"]["log"]["values"][kind] for kind in ("nan", "inf")] == [1, 1]
    assert "NaN from 'log' on" in result["warnings"][0]


def test_nan_on_one_side_is_a_fault(brink):
    nodes = [node("Add", ["x", "shift"], "y"), node("Neg", ["y"], "z")]
    for name, shift in [("good", [0, 0]), ("bad", [0, np.nan])]:
        save_onnx(brink.folder / f"{name}.onnx", nodes, {"x": [2]}, ["z"], {"shift": np.float32(shift)})
    result = check(brink, "bad.onnx", "--ref_m", "good.onnx", status=1)
    assert result["faults"] == {"y": "not_finite"}
    assert result["by_name"]["z"]["snr_db"] == -999


SMALL = ("dtln", "gtcrn", "landmarks_f16", "silero", "resnet8", "kws", "mobilenet_v1_float", "wakeword")


@pytest.mark.parametrize("device", ["CPU", "HETERO:VPU_SIM,CPU"])
@pytest.mark.parametrize("case", shared_cases("corpus", where=lambda case: any(part in case.name for part in SMALL)))
def test_real_models_pass(brink, case, device):
    result = check(brink, case.model, *case.options, "-i", case.folder / "inputs.npz", "-d", device)
    assert len(result["layers"]) > 10


def test_a_view_of_a_rounded_tensor_is_not_blamed_and_nor_is_its_reader(brink):
    nodes = [
        node("Tanh", ["x"], "rounded"),
        node("Slice", ["rounded", "start", "end", "axis", "step"], "view"),
        node("Exp", ["view"], "y"),
    ]
    bounds = {"start": [0], "end": [64], "axis": [1], "step": [2]}
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [2, 64]}, ["view", "y"], bounds)
    layers = check(brink, model, "-d", "HETERO:VPU_SIM,CPU")["by_name"]
    assert [layers[name]["device"] for name in ("rounded", "view", "y")] == ["VPU_SIM", "CPU", "CPU"]


def test_a_view_of_an_input_that_only_another_device_rounds_is_not_blamed(brink):
    nodes = [node("Unsqueeze", ["x", "axis"], "view"), node("Exp", ["view"], "y"), node("Tanh", ["x"], "z")]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [2, 64]}, ["view", "y", "z"], {"axis": [0]})
    assert check(brink, model, "-d", "HETERO:VPU_SIM,CPU")["by_name"]["view"]["device"] == "CPU"
