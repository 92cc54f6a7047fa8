import json

import numpy as np
import pytest
from device_models import counters_of, expected_outputs, mixed_model, node

from support import assert_outputs_close, noise, save_onnx


def half(array):
    with np.errstate(over="ignore"):
        return np.asarray(array).astype(np.float16).astype(np.float32)


def overflowing_model(folder):
    """In f32 the two scales cancel, and would be folded into the convolution."""
    nodes = [
        node("Conv", ["x", "w"], "conv"),
        node("Mul", ["conv_out", "up"], "grow"),
        node("Mul", ["grow_out", "down"], "shrink"),
        node("Relu", ["shrink_out"], "relu"),
    ]
    weights = {"w": np.full((2, 3, 1, 1), 40, np.float32), "up": np.float32(4096), "down": np.float32(1 / 4096)}
    return save_onnx(folder / "overflow.onnx", nodes, {"x": [1, 3, 4, 4]}, ["relu_out"], weights)


def test_every_tensor_and_weight_is_rounded_as_numpy_rounds(brink):
    nodes = [node("Mul", ["x", "a"], "scale"), node("Add", ["scale_out", "b"], "shift")]
    x = noise(4000) * np.logspace(-9, 5, 4000, dtype=np.float32)
    a, b = noise(4000, seed=1), noise(4000, seed=2) * 1e-5
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [4000]}, ["shift_out"], {"a": a, "b": b})
    expected = half(half(half(x) * half(a)) + half(b))
    assert np.isinf(expected).any()
    np.testing.assert_array_equal(brink.run(model, {"x": x}, device="VPU_SIM")["shift_out"], expected)


def test_a_product_sums_in_f32(brink):
    model = save_onnx(
        brink.folder / "m.onnx",
        [node("Gemm", ["x", "w", "b"], "y")],
        {"x": [1, 3000]},
        ["y_out"],
        {"w": np.full((3000, 1), 32, np.float32), "b": np.float32([-64000])},
    )
    assert brink.run(model, {"x": np.ones((1, 3000), np.float32)}, device="VPU_SIM")["y_out"] == 32000


def test_an_overflow_is_not_optimised_away(brink):
    model, inputs = overflowing_model(brink.folder), {"x": np.ones((1, 3, 4, 4), np.float32)}
    assert (brink.run(model, inputs)["relu_out"] == 120).all()
    assert np.isinf(brink.run(model, inputs, device="VPU_SIM")["relu_out"]).all()


def test_check_names_the_tensor_that_overflows(brink):
    feed = brink.inputs({"x": np.ones((1, 3, 4, 4), np.float32)})
    done = brink("check", overflowing_model(brink.folder), "-d", "VPU_SIM", *feed, "--json", status=1)
    assert json.loads(done.stdout)["first_bad"] == "grow_out"
    assert brink.json("check", mixed_model(brink.folder), "-d", "HETERO:VPU_SIM,CPU")["ok"]


def test_it_says_that_it_is_emulated_and_which_weights_overflow(brink):
    weights = {"big": np.float32([1, 7e4]), "edge": np.float32([65519, -np.inf])}
    nodes = [node("Mul", ["x", "big"], "first"), node("Max", ["first_out", "edge"], "second")]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [2]}, ["second_out"], weights)
    for command in (["inspect"], ["bench", "-niter", "1"]):
        notes = brink(*command, model, "-d", "VPU_SIM").stderr
        assert "VPU_SIM is emulated" in notes
        assert "the weights of 'first' go past" in notes
    assert {device["name"]: device["emulated"] for device in brink.json("devices")}["VPU_SIM"] is True


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_other_types_keep_theirs_at_the_boundary(brink, dtype):
    nodes = [
        node("Cast", ["x"], "wide", to=1),
        node("Softmax", ["wide_out"], "scores"),
        node("ArgMax", ["scores_out"], "best", axis=1),
        node("Cast", ["scores_out"], "narrow", to=10),
    ]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": (dtype, [2, 3])}, ["best_out", "narrow_out"])
    inputs = {"x": np.array([[1, 5, 2], [9, 3, 4]], dtype)}
    assert_outputs_close(brink.run(model, inputs, device="VPU_SIM"), expected_outputs(model, inputs), 2e-3)
    assert {row["precision"] for row in counters_of(brink, model, "-d", "VPU_SIM") if row["op"] == "Softmax"} == {"f16"}


def test_arithmetic_on_open_sizes_is_not_held_against_it(brink):
    nodes = [
        node("Shape", ["x"], "shape"),
        node("Mul", ["shape_out", "factors"], "sizes"),
        node("Resize", ["x", "", "", "sizes_out"], "resize"),
    ]
    weights = {"factors": np.int64([1, 1, 2, 2])}
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 2, "h", "w"]}, ["resize_out"], weights)
    inputs = {"x": half(noise(1, 2, 3, 5))}
    assert_outputs_close(brink.run(model, inputs, device="VPU_SIM"), expected_outputs(model, inputs), 0)


@pytest.mark.parametrize(
    ("layer", "shape", "weights", "reason"),
    [
        (node("Erf", ["x"], "n"), [4], {}, "Erf is not among its operators"),
        (node("NonZero", ["x"], "n"), [4], {}, "NonZero is not among its operators"),
        (node("Conv", ["x", "w"], "n"), [1, 1, 3, 3, 3], {"w": noise(2, 1, 2, 2, 2)}, "no 3-D layers"),
        (node("ReduceMean", ["x"], "n", axes=[1]), [1, 2, 3, 4], {}, "global pooling"),
        (node("Pad", ["x", "p"], "n"), [2, 3], {"p": np.int64([1, 1, 1, 1])}, "only 4-D"),
        (node("Slice", ["x", "a", "b", "a", "b"], "n"), [9], {"a": np.int64([0]), "b": np.int64([3])}, "step of 1"),
        (node("Add", ["x", "x"], "n"), (np.int32, [4]), {}, "only in FP16, not in i32"),
        (node("Relu", ["x"], "n"), (np.float64, [4]), {}, "no type f64"),
        (node("QuantizeLinear", ["x", "s"], "n"), [4], {"s": np.float32(0.5)}, "quantised"),
        (node("GlobalAveragePool", ["x"], "n"), ["batch", 2, 3, 4], {}, None),
    ],
)
def test_what_it_lacks_is_named_with_the_reason(brink, layer, shape, weights, reason):
    model = save_onnx(brink.folder / "m.onnx", [layer], {"x": shape}, ["n_out"], weights)
    unsupported = brink.json("inspect", model, "-d", "VPU_SIM")["unsupported"]
    assert [(entry["name"], reason in entry["reason"]) for entry in unsupported] == ([("n", True)] if reason else [])


def test_a_quantised_layer_falls_back_whole(brink):
    nodes = [
        node("DequantizeLinear", ["x", "scale"], "real"),
        node("DequantizeLinear", ["w", "scale"], "weights"),
        node("Conv", ["real_out", "weights_out"], "conv"),
        node("Relu", ["conv_out"], "relu"),
        node("QuantizeLinear", ["relu_out", "scale"], "y"),
    ]
    weights = {"w": (noise(4, 3, 3, 3) * 9).astype(np.int8), "scale": np.float32(0.05)}
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": (np.uint8, [1, 3, 6, 6])}, ["y_out"], weights)
    rows = counters_of(brink, model, "-d", "HETERO:VPU_SIM,CPU")
    assert {(row["device"], row["precision"]) for row in rows if row["status"] == "executed"} == {("CPU", "u8")}


def test_a_refusal_points_to_the_fallback(brink):
    model = mixed_model(brink.folder)
    brink.refuses("bench", model, "-d", "VPU_SIM", saying=["mixed.onnx", "'exp'", "HETERO:VPU_SIM,CPU"])


@pytest.mark.parametrize("name", ["MYRIAD", "myriad", "MYRIAD.1.2-ma2480", "HDDL"])
def test_myriad_is_explained(brink, name):
    brink.refuses(
        "bench",
        mixed_model(brink.folder),
        "-d",
        name,
        saying=["no driver", "VPU_SIM", "brink convert", "--target openvino-2022.3"],
    )


@pytest.mark.parametrize(("batch", "has_run"), [(1, True), ("n", False)])
def test_inspect_gives_f16_whether_or_not_the_model_runs(brink, batch, has_run):
    nodes = [node("Conv", ["x", "w"], "conv"), node("Exp", ["conv_out"], "exp")]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [batch, 3, 4, 4]}, ["exp_out"], {"w": noise(2, 3, 1, 1)})
    report = brink.json("inspect", model, "-d", "HETERO:VPU_SIM,CPU")
    assert report["has_run"] == has_run
    types = [(layer["precision"], layer["weights"], layer["type"]) for layer in report["layers"]]
    assert types == [("f16", "f16", "f16"), ("f32", None, "f32")]
