import re

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from quantize_models import (
    SHAPE,
    Written,
    by_name,
    calibration,
    convnet,
    fragile_chain,
    one_conv,
    quantize,
    run_onnx,
    samples,
    snr_db,
    weights_of,
)

from support import ROOT, noise, save_onnx


@pytest.mark.parametrize(("bits", "stored", "zero", "least_db"), [(8, np.uint8, 128, 28), (16, np.int16, 0, 70)])
def test_the_result_is_standard_qdq_that_runs_in_integers(brink, bits, stored, zero, least_db):
    model = convnet(brink.folder)
    report = quantize(brink, model, "--bits", bits)
    written = Written(brink.folder / "q.onnx")
    onnx.checker.check_model(written.model, full_check=True)
    assert {node.domain for node in written.nodes} == {""}
    for layer in ["stem", "depthwise", "pointwise", "head"]:
        (_, x_scale, _), (weights, scales, zeros), (bias, bias_scales, _) = (written.stored(layer, i) for i in range(3))
        assert (weights.dtype, bias.dtype, scales.shape, set(zeros)) == (stored, np.int32, (len(weights),), {zero})
        np.testing.assert_array_equal(bias_scales, x_scale * scales)

    unseen = samples(8, seed=2)
    expected, theirs = run_onnx(model, x=unseen), run_onnx(brink.folder / "q.onnx", x=unseen)
    ours = brink.run("q.onnx", {"x": unseen})
    assert snr_db(expected["logits"], ours["logits"]) > least_db
    assert np.abs(ours["logits"] - theirs["logits"]).max() <= 2.01 * by_name(report)["dense"]["scale"]

    counters = brink.json("bench", "q.onnx", "-niter", 1, "--counters")["counters"]
    precisions = {row["precision"] for row in counters if row["name"] in ("stem", "depthwise", "head", "dense")}
    assert precisions == {"u8" if bits == 8 else "i16"}


def test_the_report_has_the_figures_that_onnx_runtime_gives(brink):
    model = one_conv(brink.folder)
    report = quantize(brink, model, "--ranges", "percentile", "--percentile", 99, "--report", "page.html")
    expected, actual = run_onnx(model, x=samples())["y"], run_onnx(brink.folder / "q.onnx", x=samples())["y"]
    (layer,) = report["layers"]
    assert [layer[key] for key in ("name", "declared", "precision", "weights")] == ["conv", "f32", "u8", "i8"]
    assert layer["snr_db"] == pytest.approx(snr_db(expected, actual), abs=0.05)
    levels = np.rint(expected / layer["scale"]) + layer["zero_point"]
    assert layer["clipped"] == pytest.approx(np.mean((levels < 0) | (levels > 255)), rel=0.02)
    assert 0.01 < layer["clipped"] < 0.025
    assert [(row["tensor"], row["from"], row["type"]) for row in report["conversions"]] == [
        ("x", "f32", "u8"),
        ("y", "u8", "f32"),
    ]
    assert "Zero point" in (brink.folder / "page.html").read_text()


def test_every_layer_is_measured_and_the_head_says_why_it_is_float(brink):
    layers = by_name(quantize(brink, convnet(brink.folder)))
    assert min(layer["snr_db"] for layer in layers.values()) > 20
    assert layers["stem"]["origins"] == ["stem", "relu"]
    assert [name for name, layer in layers.items() if layer["precision"] != "u8"] == ["softmax"]
    assert layers["softmax"]["note"] == "no integer product follows it"


def test_an_outlier_stretches_only_the_min_max_range(brink):
    x = samples(64)
    x[5, 0, 0, 0] = 300
    model = one_conv(brink.folder)
    scales = {
        method: quantize(brink, model, "--ranges", method, x=x)["conversions"][0]["scale"]
        for method in ("minmax", "percentile", "mse")
    }
    assert scales["minmax"] == pytest.approx((300 - x.min()) / 255)
    assert scales["percentile"] < 10 / 255 < scales["mse"] <= scales["minmax"]


def test_bias_correction_cancels_the_mean_error(brink):
    # One large weight makes the others coarse, and an input far from zero turns their errors into an offset.
    weights = weights_of(conv=(4, 3, 3, 3))
    weights["conv.w"][:, 0, 0, 0] = 20
    model = one_conv(brink.folder, weights, pads=[1] * 4)
    x = samples() + 8
    offsets = []
    for flags in ([], ["--no_bias_correction"]):
        quantize(brink, model, "--ranges", "minmax", *flags, x=x)
        error = run_onnx(brink.folder / "q.onnx", x=x)["y"] - run_onnx(model, x=x)["y"]
        offsets.append(np.abs(error.mean(axis=(0, 2, 3))).max())
    assert offsets[0] < offsets[1] / 10


def test_a_large_bias_beside_tiny_weights_does_not_overflow(brink):
    weights = weights_of(conv=(4, 3, 3, 3))
    weights["conv.w"][0] *= 1e-9
    weights["conv.w"][1] = 0
    weights["conv.b"][:2] = 3
    model = one_conv(brink.folder, weights)
    for bits in (8, 16):
        quantize(brink, model, "--bits", bits)
        np.testing.assert_allclose(run_onnx(brink.folder / "q.onnx", x=samples())["y"][:, :2], 3, atol=0.03)


def test_scales_can_be_powers_of_two_and_per_tensor(brink):
    report = quantize(brink, convnet(brink.folder), "--power_of_two", "--per_tensor")
    written = Written(brink.folder / "q.onnx")
    nodes = written.of_type("QuantizeLinear", "DequantizeLinear")
    assert nodes
    for node in nodes:
        scale, zero_point = (written.constants[name] for name in node.input[1:])
        assert (scale.shape, np.frexp(scale)[0], zero_point) == ((), 0.5, 0)
    assert by_name(report)["dense"]["snr_db"] > 20


def test_chosen_layers_get_their_widths(brink):
    model = convnet(brink.folder)
    report = quantize(brink, model, "--int16", "*wise,features", "--float", "head,pointwise", "--int8", "softmax")
    precisions = {name: layer["precision"] for name, layer in by_name(report).items()}
    wanted = {"stem": "i16", "depthwise": "i16", "pointwise": "f32", "head": "f32", "dense": "u8"}
    assert {name: precisions[name] for name in wanted} == wanted
    assert by_name(report)["softmax"]["type"] == "u8"
    assert snr_db(run_onnx(model, x=samples())["y"], run_onnx(brink.folder / "q.onnx", x=samples())["y"]) > 25
    brink.refuses(
        "quantize", model, *calibration(brink), "-o", "q.onnx", "--int16", "stme", saying=["'stme'", "'stem'"]
    )


def test_a_target_widens_only_the_layer_that_reads_a_fragile_tensor(brink):
    model = fragile_chain(brink.folder)
    assert quantize(brink, model)["output_errors"][0]["snr_db"] < 10
    assert quantize(brink, model, "--int16", "c6")["output_errors"][0]["snr_db"] < 10
    report = quantize(brink, model, "--target-snr", 25)
    assert (report["widened"], report["reaches_target"]) == (["c7"], True)
    assert [name for name, layer in by_name(report).items() if layer["precision"] == "i16"] == ["c7"]
    assert snr_db(run_onnx(model, x=samples())["y"], run_onnx(brink.folder / "q.onnx", x=samples())["y"]) >= 25


def test_a_target_beyond_16_bits_takes_float_or_is_missed(brink):
    model = fragile_chain(brink.folder)
    report = quantize(brink, model, "--target_snr", 65)
    assert [name for name, layer in by_name(report).items() if layer["precision"] != "i16"] == ["c6", "c7"]
    assert report["widened"] == list(by_name(report)), "the layers that went from 8 to 16 bits are widened too"
    assert report["output_errors"][0]["snr_db"] >= 65
    missed = brink("quantize", model, *calibration(brink), "-o", "q.onnx", "--target_snr", 200, status=1)
    assert "200 dB is not reached" in missed.stderr


def test_an_input_of_bytes_can_become_u8(brink):
    model = one_conv(brink.folder, pads=[1] * 4)
    pixels = np.random.default_rng(0).integers(0, 256, (8, *SHAPE), np.uint8)
    flags = ["--mean_values", "[120,110,100]", "--scale", 60, "-o", "q.onnx"]
    assert "--u8_input" in brink("quantize", model, *calibration(brink, pixels), *flags).stderr
    brink("quantize", model, *calibration(brink, pixels), *flags, "--u8_input")
    expected = run_onnx(model, x=(pixels - np.float32([120, 110, 100]).reshape(3, 1, 1)) / 60)["y"]
    assert snr_db(expected, run_onnx(brink.folder / "q.onnx", x=pixels)["y"]) > 33
    brink.refuses("quantize", model, *calibration(brink), *flags, "--u8_input", saying=["sample 0", "can become u8"])


def test_attention_keeps_its_mask_and_its_norm_in_float(brink):
    mask = np.triu(np.full((6, 6), -np.inf, np.float32), 1)
    nodes = [
        make_node("MatMul", ["x", "w"], ["q"], name="project"),
        make_node("Transpose", ["q"], ["k"], name="turn", perm=[0, 2, 1]),
        make_node("MatMul", ["q", "k"], ["scores"], name="score"),
        make_node("Add", ["scores", "mask"], ["masked"], name="hide"),
        make_node("Softmax", ["masked"], ["shares"], name="softmax"),
        make_node("MatMul", ["shares", "x"], ["mixed"], name="mix"),
        make_node("LayerNormalization", ["mixed", "gain"], ["y"], name="norm"),
    ]
    weights = {"w": noise(8, 8) / 6, "mask": mask, "gain": np.ones(8, np.float32)}
    model = save_onnx(brink.folder / "attention.onnx", nodes, {"x": ["batch", 6, 8]}, ["y"], weights)
    x = noise(16, 6, 8)
    layers = by_name(quantize(brink, model, x=x))
    assert [name for name, layer in layers.items() if layer["precision"] == "f32"] == ["hide", "softmax", "norm"]
    assert snr_db(run_onnx(model, x=x)["y"], run_onnx(brink.folder / "q.onnx", x=x)["y"]) > 28


@pytest.mark.parametrize("source", ["constant", "bytes", "bytes that hid nothing"])
def test_any_attention_mask_is_added_in_float(brink, source):
    shown = np.uint8([[[1, 1, 1, 1, 0, 0]]] * 16)
    data, inputs = {"x": noise(16, 6, 8)}, {"x": ["batch", 6, 8]}
    weights = {"w": noise(8, 8) / 8, "one": np.float32(1), "low": np.float32(-1000)}
    if source == "constant":
        weights["shown"] = shown[0]
    else:
        data["shown"], inputs["shown"] = shown, (np.uint8, ["batch", 1, 6])
    nodes = [
        make_node("Cast", ["shown"], ["flags"], to=onnx.TensorProto.FLOAT),
        make_node("Sub", ["one", "flags"], ["hidden"]),
        make_node("Mul", ["hidden", "low"], ["mask"]),
        make_node("MatMul", ["x", "w"], ["q"]),
        make_node("Transpose", ["x"], ["k"], perm=[0, 2, 1]),
        make_node("MatMul", ["q", "k"], ["scores"]),
        make_node("Add", ["scores", "mask"], ["masked"], name="hide"),
        make_node("Softmax", ["masked"], ["shares"]),
        make_node("MatMul", ["shares", "x"], ["y"]),
    ]
    model = save_onnx(brink.folder / "attention.onnx", nodes, inputs, ["y"], weights)
    seen = data | {"shown": np.ones_like(shown)} if "nothing" in source else data
    np.savez(brink.folder / "seen.npz", **seen)
    report = brink.json("quantize", model, "--calibration", "seen.npz", "-o", "q.onnx")
    assert by_name(report)["hide"]["note"] == "it adds an attention mask"
    assert snr_db(run_onnx(model, **data)["y"], run_onnx(brink.folder / "q.onnx", **data)["y"]) > 28


def test_the_logarithm_of_a_power_stays_in_float_unless_it_is_chosen(brink):
    nodes = [
        make_node("MatMul", ["x", "basis"], ["spectrum"]),
        make_node("Mul", ["spectrum", "spectrum"], ["power"]),
        make_node("Add", ["power", "floor"], ["positive"]),
        make_node("Log", ["positive"], ["levels"], name="log"),
        make_node("MatMul", ["levels", "w"], ["y"]),
    ]
    weights = {"basis": noise(16, 8) / 4, "floor": np.float32(1e-6), "w": noise(8, 4)}
    model, x = save_onnx(brink.folder / "log.onnx", nodes, {"x": ["batch", 16]}, ["y"], weights), noise(64, 16, seed=1)
    quantize(brink, model, "--bits", 16, x=x)
    assert snr_db(run_onnx(model, x=x)["y"], run_onnx(brink.folder / "q.onnx", x=x)["y"]) > 45
    assert {layer["precision"] for layer in quantize(brink, model, "--int8", "*", x=x)["layers"]} == {"u8"}


def test_a_model_in_f16_keeps_its_boundary(brink):
    weights = {name: array.astype(np.float16) for name, array in weights_of(conv=(4, 3, 3, 3)).items()}
    nodes = [make_node("Conv", ["x", "conv.w", "conv.b"], ["y"], name="conv")]
    model = save_onnx(brink.folder / "half.onnx", nodes, {"x": (np.float16, ["batch", *SHAPE])}, ["y"], weights)
    assert by_name(quantize(brink, model))["conv"]["declared"] == "f16"
    x = samples().astype(np.float16)
    actual = brink.run("q.onnx", {"x": x})["y"]
    assert actual.dtype == np.float16
    assert snr_db(run_onnx(model, x=x)["y"], actual) > 33


def test_samples_are_consecutive_steps_for_a_model_with_state(brink):
    nodes = [make_node("Add", ["sum_in", "x"], ["sum_out"]), make_node("MatMul", ["sum_out", "w"], ["y"], name="dense")]
    inputs = {"x": [1, 4], "sum_in": [1, 4]}
    model = save_onnx(brink.folder / "sum.onnx", nodes, inputs, ["y", "sum_out"], {"w": noise(4, 4)})
    x = np.abs(noise(50, 1, 4))
    report = quantize(brink, model, "--state", "sum_in=sum_out", "--ranges", "minmax", x=x, to="q.xml")
    assert report["conversions"][0]["scale"] == pytest.approx(x.sum(axis=0).max() / 255, rel=1e-4)
    assert snr_db(x.cumsum(axis=0) @ noise(4, 4), brink.run("q.xml", {"x": x}, command="stream")["y"]) > 35


@pytest.mark.parametrize("bits", [8, 16])
def test_ir_holds_the_same_model(brink, bits):
    model = convnet(brink.folder)
    step = by_name(quantize(brink, model, "--bits", bits))["dense"]["scale"]
    quantize(brink, model, "--bits", bits, to="q.xml")
    as_onnx, as_ir = (brink.run(path, {"x": samples()})["logits"] for path in ("q.onnx", "q.xml"))
    assert np.abs(as_onnx - as_ir).max() <= 2.01 * step
    layers = brink.json("inspect", "q.xml", "-d", "CPU", "-i", "samples.npz")["layers"]
    assert [row["precision"][1:] for row in layers if row["weights"]] == [str(bits)] * 5


def test_what_cannot_be_quantised_is_refused(brink):
    quantize(brink, one_conv(brink.folder))
    brink.refuses("quantize", "q.onnx", *calibration(brink), "-o", "twice.onnx", saying="quantised already")
    brink.refuses("quantize", "conv.onnx", *calibration(brink), "-o", "conv.onnx", saying="would replace")
    brink.refuses("quantize", "conv.onnx", *calibration(brink), "-o", "q.tflite", saying=".onnx")
    brink.refuses("quantize", "conv.onnx", "-o", "q.onnx", saying="--calibration")
    nodes = [make_node("LRN", ["x"], ["y"], name="norm", size=3)]
    model = save_onnx(brink.folder / "lrn.onnx", nodes, {"x": [1, *SHAPE]}, ["y"])
    brink.refuses("quantize", model, *calibration(brink), "-o", "q.onnx", saying=["no layer", "'norm'"])


def test_the_manuals_snippet_is_in_the_program_that_runs_it():
    program = " ".join((ROOT / "tests/analysis/precision/quantize_test.cpp").read_text().split())
    (snippet,) = re.findall(r"^```cpp\n(.*?)^```$", (ROOT / "docs/quantize.md").read_text(), re.MULTILINE | re.DOTALL)
    assert " ".join(snippet.split()) in program
