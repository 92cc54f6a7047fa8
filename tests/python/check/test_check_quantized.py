"""Models that ONNX Runtime has quantised, against their float originals."""

import numpy as np
import onnx
import pytest
from check_models import all_tensors, altered, check, node, snr_db
from onnxruntime import quantization

from support import noise, save_onnx

X = {"x": noise(1, 3, 16, 16)}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantized")
    nodes, weights, source = [], {}, "x"
    for index, channels in enumerate([3, 8, 8], 1):
        nodes += [
            node("Conv", [source, f"w{index}"], f"conv{index}", pads=[1, 1, 1, 1]),
            node("Relu", [f"conv{index}"], source := f"relu{index}"),
        ]
        weights[f"w{index}"] = noise(8, channels, 3, 3, seed=index) / 5
    original = save_onnx(folder / "float.onnx", nodes, {"x": [1, 3, 16, 16]}, ["relu3"], weights)

    class Calibration(quantization.CalibrationDataReader):
        samples = iter([X])

        def get_next(self):
            return next(self.samples, None)

    quantization.quantize_static(original, folder / "int8.onnx", Calibration())
    return original, folder / "int8.onnx"


@pytest.mark.parametrize("device", ["CPU", "REFERENCE"])
def test_noise_of_each_layer_is_onnx_runtimes(brink, models, device):
    original, quantized = models
    layers = check(brink, quantized, "--ref_m", original, "-d", device, *brink.inputs(X))["by_name"]
    assert list(layers) == ["x_QuantizeLinear_Output", "relu1", "relu2", "relu3"]
    expected, actual = all_tensors(original, X), all_tensors(quantized, X)
    for name in ["relu1", "relu2"]:
        assert layers[name]["precision"] == "i8"
        theirs = snr_db(actual[f"{name}_DequantizeLinear_Output"], expected[name])
        assert layers[name]["snr_db"] == pytest.approx(theirs, abs=0.1)
    assert layers["relu3"]["own_snr_db"] > layers["relu3"]["snr_db"] + 1
    check(brink, original, "--ref_m", quantized, "-d", device, *brink.inputs(X))


def test_a_range_that_is_too_short_shows_as_saturation(brink, models):
    original, quantized = models
    bad = altered(quantized, brink.folder / "bad.onnx", "relu2_scale", change=lambda scale: scale / 8)
    result = check(brink, bad, "--ref_m", original, *brink.inputs(X), status=1)
    assert result["faults"] == {"relu2": "saturation"}
    scale = next(onnx.numpy_helper.to_array(t) for t in onnx.load(bad).graph.initializer if t.name == "relu2_scale")
    assert result["by_name"]["relu2"]["saturated"] == np.sum(all_tensors(original, X)["relu2"] > 256 * scale)


def test_steps_that_are_too_coarse_are_a_fault(brink, models):
    original, quantized = models
    bad = altered(quantized, brink.folder / "bad.onnx", "relu1_scale", change=lambda scale: scale * 100)
    assert check(brink, bad, "--ref_m", original, *brink.inputs(X), status=1)["faults"] == {"relu1": "error"}


@pytest.mark.parametrize("layer", [1, 2])
def test_integer_kernels_pass_and_altered_integers_do_not(brink, models, layer):
    _, quantized = models
    check(brink, quantized, *brink.inputs(X))
    bad = altered(quantized, brink.folder / "bad.onnx", f"w{layer}_quantized", change=lambda weights: weights * 0.95)
    assert check(brink, bad, "--ref_m", quantized, *brink.inputs(X), status=1)["faults"] == {f"relu{layer}": "error"}


def test_a_dump_keeps_the_scales(brink, models):
    original, quantized = models
    brink("check", quantized, "--dump", "int8.npz", *brink.inputs(X))
    live = check(brink, original, "--ref_m", quantized, "--ref_d", "CPU", *brink.inputs(X))["by_name"]
    saved = check(brink, original, "--load", "int8.npz")["by_name"]
    assert saved["relu2"]["snr_db"] == live["relu2"]["snr_db"]
    check(brink, quantized, "--load", "int8.npz", "-d", "REFERENCE")


@pytest.mark.parametrize("reader, faults", [("Tanh", {}), ("Neg", {"wide": "saturation"})])
def test_saturation_is_no_fault_if_the_next_layer_flattens_it(brink, reader, faults):
    weights = {"gain": np.float32(10), "scale": np.float32(4 / 127), "zero": np.int8(0)}
    rounding = [
        node("QuantizeLinear", ["wide", "scale", "zero"], "q"),
        node("DequantizeLinear", ["q", "scale", "zero"], "d"),
    ]
    for name, middle, source in [("float", [], "wide"), ("int8", rounding, "d")]:
        nodes = [node("Mul", ["x", "gain"], "wide"), *middle, node(reader, [source], "y")]
        save_onnx(brink.folder / f"{name}.onnx", nodes, {"x": [1, 3, 16, 16]}, ["y"], weights)
    result = check(brink, "int8.onnx", "--ref_m", "float.onnx", *brink.inputs(X), status=len(faults))
    assert result["faults"] == faults
    assert result["by_name"]["wide"]["saturated"] > 400
