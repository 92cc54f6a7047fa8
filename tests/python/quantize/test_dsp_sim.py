import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from quantize_models import (
    SHAPE,
    by_name,
    calibration,
    convnet,
    fragile_chain,
    one_conv,
    quantize,
    run_onnx,
    samples,
    snr_db,
)

from support import noise, save_onnx

BOTH = "HETERO:DSP_SIM,CPU"


def inspect(brink, model, *settings, device="DSP_SIM"):
    flags = [word for setting in settings for word in ("--set", setting)]
    return brink.json("inspect", model, "-d", device, *calibration(brink), *flags)


def refused(brink, model, *flags):
    return {row["name"]: row["reason"] for row in brink.json("inspect", model, "-d", "DSP_SIM", *flags)["unsupported"]}


@pytest.mark.parametrize("batch", [1, "batch"])
@pytest.mark.parametrize(("bits", "least_db"), [(8, 28), (16, 70)])
def test_a_float_model_runs_in_integers_and_one_line_says_so(brink, bits, least_db, batch):
    model, x = convnet(brink.folder, batch), samples(1, seed=2)
    flags = ["-d", "DSP_SIM", "--tensor_bits", bits, *calibration(brink)]
    notes = brink("run", model, *brink.inputs({"x": x}), "-o", "y.npz", *flags).stderr.splitlines()
    assert sum(f"float layers in {bits}-bit integers" in line for line in notes) == 1
    assert any("not bit-exact" in line for line in notes)
    assert least_db < snr_db(run_onnx(model, x=x)["logits"], np.load(brink.folder / "y.npz")["logits"]) < 110

    counters = brink.json("bench", model, "-niter", 1, "--counters", *flags)["counters"]
    layers = [row for row in counters if row["status"] == "executed" and row["origins"]]
    assert len(layers) >= 12
    assert {row["precision"] for row in layers} <= ({"u8", "i8"} if bits == 8 else {"i16"})


def test_check_finds_nothing_wrong_at_16_bits(brink):
    flags = ["-d", "DSP_SIM", "--tensor_bits", 16, *calibration(brink), *brink.inputs({"x": samples(1)})]
    assert brink.json("check", convnet(brink.folder), *flags)["ok"]


def test_without_calibration_it_is_inspected_but_not_run(brink):
    model = convnet(brink.folder)
    brink.refuses("run", model, *brink.inputs({"x": samples(1)}), "-d", "DSP_SIM", saying="--calibration")
    report = brink.json("inspect", model, "-d", "DSP_SIM", "--tensor_bits", 16)
    assert (report["unsupported"], report["has_run"]) == ([], False)
    assert {(row["declared"], row["precision"], row["scale"]) for row in report["layers"]} == {("f32", "i16", None)}
    assert {row["name"]: row["emulated"] for row in brink.json("devices")}["DSP_SIM"]


def test_a_quantised_model_keeps_its_scales_unless_told_otherwise(brink):
    own = by_name(quantize(brink, convnet(brink.folder), "--int8", "*"))
    inputs = {"x": samples()}
    np.testing.assert_array_equal(brink.run("q.onnx", inputs, device="DSP_SIM")["y"], brink.run("q.onnx", inputs)["y"])
    done = brink("inspect", "q.onnx", "-d", "DSP_SIM", "--tensor_bits", 16)
    assert "own types and scales, whatever tensor_bits" in done.stderr
    kept = by_name(inspect(brink, "q.onnx"))["head"]
    assert (kept["declared"], kept["precision"], kept["scale"]) == ("u8", "u8", own["head"]["scale"])
    anew = by_name(inspect(brink, "q.onnx", "tensor_bits=16", "advanced_options:prequantized_model=0"))["head"]
    assert (anew["declared"], anew["precision"]) == ("u8", "i16")
    assert anew["snr_db"] > kept["snr_db"] + 20


def test_the_float_layers_of_a_quantised_model_go_to_the_processor_unless_they_are_calibrated(brink):
    quantize(brink, convnet(brink.folder))
    assert list(refused(brink, "q.onnx")) == ["softmax"]
    brink.refuses("bench", "q.onnx", "-d", "DSP_SIM", saying=["'softmax'", "--calibration", BOTH])
    inputs = {"x": samples()}
    np.testing.assert_array_equal(brink.run("q.onnx", inputs, device=BOTH)["y"], brink.run("q.onnx", inputs)["y"])
    assert refused(brink, "q.onnx", *calibration(brink)) == {}
    assert by_name(inspect(brink, "q.onnx"))["softmax"]["type"] == "u8"


def test_a_u8_input_is_widened_exactly(brink):
    pixels = np.random.default_rng(0).integers(0, 256, (4, *SHAPE), np.uint8)
    flags = ["--input", "x{u8}", "-d", "DSP_SIM", "--tensor_bits", 16, *calibration(brink, pixels)]
    first = brink.json("inspect", one_conv(brink.folder), *flags)["conversions"][0]
    assert [first[key] for key in ("tensor", "from", "type", "snr_db")] == ["x", "u8", "i16", 999]


def test_indices_that_come_as_floats_are_not_rounded(brink):
    nodes = [
        make_node("Cast", ["x"], ["indices"], to=TensorProto.INT64),
        make_node("Gather", ["table", "indices"], ["rows"]),
        make_node("MatMul", ["rows", "w"], ["y"]),
    ]
    model = save_onnx(
        brink.folder / "ids.onnx", nodes, {"x": [1, 9]}, ["y"], {"table": noise(999, 8), "w": noise(8, 4)}
    )
    x = np.random.default_rng(0).integers(0, 999, (8, 9)).astype(np.float32)
    actual = brink.run(model, {"x": x[:1]}, *calibration(brink, x), device=BOTH)["y"]
    assert snr_db(run_onnx(model, x=x[:1])["y"], actual) > 28


def test_it_takes_casts_at_the_ends_of_a_model(brink):
    nodes = [
        make_node("Cast", ["x"], ["wide"], to=TensorProto.FLOAT),
        make_node("MatMul", ["wide", "w"], ["sums"]),
        make_node("Cast", ["sums"], ["y"], to=TensorProto.FLOAT16),
    ]
    model = save_onnx(brink.folder / "half.onnx", nodes, {"x": (np.float16, [1, 8])}, ["y"], {"w": noise(8, 4)})
    x = noise(16, 8).astype(np.float16)
    actual = brink.run(model, {"x": x[:1]}, *calibration(brink, x), device="DSP_SIM")["y"]
    assert snr_db(run_onnx(model, x=x[:1])["y"], actual) > 28


def test_what_it_cannot_run_goes_to_the_processor_with_the_reason(brink):
    model = convnet(brink.folder, pool=4)
    reason = "a pool must be 1x1, 2x2 or 3x3 at stride 1 or 2, not 4x4 at stride 4x4"
    assert refused(brink, model) == {"pool": reason}
    brink.refuses("bench", model, "-d", "DSP_SIM", *calibration(brink), saying=["'pool'", reason])
    report = inspect(brink, model, device=BOTH)
    assert [(row["name"], row["precision"]) for row in report["layers"] if row["device"] == "CPU"] == [("pool", "f32")]
    assert {"residual", "small"} <= {row["tensor"] for row in report["conversions"]}
    actual = brink.run(model, {"x": samples()}, *calibration(brink), device=BOTH)
    assert snr_db(run_onnx(model, x=samples())["logits"], actual["logits"]) > 28


def layer(op, *constants, **attributes):
    return op, constants, attributes


LIMITS = [
    (layer("Conv", noise(2, 3, 3, 3), strides=[3, 3]), None),
    (layer("Conv", noise(2, 3, 3, 3), strides=[1, 2]), "strides must be equal"),
    (layer("Conv", noise(2, 3, 9, 9), strides=[2, 2]), "at most 7"),
    (layer("Conv", noise(2, 3, 11, 11), strides=[4, 4]), None),
    (layer("Conv", noise(2, 3, 3, 3), strides=[4, 4]), "only 11x11"),
    (layer("Conv", noise(3, 1, 4, 4), group=3), "depthwise"),
    (layer("ConvTranspose", noise(3, 2, 4, 4), strides=[2, 2]), None),
    (layer("ConvTranspose", noise(3, 2, 3, 3), strides=[2, 2]), "2x2 or 4x4"),
    (layer("AveragePool", kernel_shape=[12, 12]), None),
    (layer("MaxPool", kernel_shape=[5, 5]), "a pool must be"),
    (layer("Resize", None, np.float32([1, 1, 2, 2]), mode="linear"), None),
    (layer("Resize", None, np.float32([1, 1, 2, 2])), "round_prefer_ceil"),
    (layer("Resize", None, np.float32([1, 1, 3, 3]), mode="linear"), "power of two"),
    (layer("Slice", *np.int64([[0], [12], [3], [2]])), "step 1"),
    (layer("Pad", np.int64([0, 1, 0, 0, 0, 0, 0, 0])), "height and width"),
    (layer("Softmax", axis=1), "height or width"),
    (layer("Clip", np.float32(1), np.float32(2)), "min <= 0"),
    (layer("Sin"), "it has no Sin"),
    (layer("LayerNormalization", np.ones(12, np.float32)), None),
    (layer("Div", np.float32([1, 2, 3]).reshape(3, 1, 1)), None),
    (layer("PRelu", np.float32([0.1, 0.2, 0.3]).reshape(3, 1, 1)), None),
]


@pytest.mark.parametrize(("case", "reason"), LIMITS, ids=[f"{case[0]}-{reason}" for case, reason in LIMITS])
def test_operator_limits(brink, case, reason):
    op, constants, attributes = case
    weights = {f"c{i}": constant for i, constant in enumerate(constants) if constant is not None}
    names = [f"c{i}" if f"c{i}" in weights else "" for i in range(len(constants))]
    nodes = [make_node(op, ["x", *names], ["y"], name="layer", **attributes)]
    model = save_onnx(brink.folder / "layer.onnx", nodes, {"x": [1, *SHAPE]}, ["y"], weights)
    if reason:
        assert reason in refused(brink, model)["layer"]
        return
    x = samples()[:1]
    actual = brink.run(model, {"x": x}, "--tensor_bits", 16, *calibration(brink), device="DSP_SIM")["y"]
    assert 55 < snr_db(run_onnx(model, x=x)["y"], actual) < 110


def test_deny_and_allow_lists(brink):
    model = convnet(brink.folder)
    assert sorted(refused(brink, model, "--deny_list", "maxpool, Relu")) == ["peak", "relu"]
    assert sorted(refused(brink, model, "--set", "deny_list:layer_name=*wise,logits")) == [
        "dense",
        "depthwise",
        "pointwise",
    ]
    layers = inspect(brink, model, "allow_list:layer_name=head", device=BOTH)["layers"]
    assert [row["name"] for row in layers if row["precision"] != "f32"] == ["head"]
    brink.refuses("inspect", model, "-d", BOTH, "--set", "deny_list:layer_name=haed", saying=["'haed'", "'head'"])
    assert "no layer of the model" in brink("inspect", model, "-d", BOTH, "--deny_list", "MaxPol").stderr


def test_an_affinity_can_give_it_one_layer(brink):
    (brink.folder / "affinity.txt").write_text("head DSP_SIM\n")
    flags = ["-d", "HETERO:CPU,DSP_SIM", "--affinity", "affinity.txt", *calibration(brink)]
    layers = brink.json("inspect", convnet(brink.folder), *flags)["layers"]
    assert [(row["name"], row["device"]) for row in layers if row["precision"] != "f32"] == [("head", "DSP_SIM")]


def test_mixed_precision_by_name_and_by_factor(brink):
    model = fragile_chain(brink.folder)
    plain = inspect(brink, model)["output_errors"][0]["snr_db"]
    report = inspect(brink, model, "advanced_options:output_feature_16bit_names_list=c6", "params_16bit_names_list=c6")
    layers = by_name(report)
    assert [layers["c6"]["type"], layers["c6"]["weights"], layers["c7"]["precision"]] == ["i16", "i16", "i16"]
    assert report["output_errors"][0]["snr_db"] > plain + 15

    report = inspect(brink, model, "advanced_options:mixed_precision_factor=1.3")
    assert 2 <= sum(row["precision"] == "i16" for row in report["layers"]) <= 3
    assert report["output_errors"][0]["snr_db"] > plain + 15


def test_calibration_settings(brink):
    model = one_conv(brink.folder)
    x = samples()
    assert inspect(brink, model, "accuracy_level=2")["conversions"][0]["scale"] == pytest.approx(
        max(x.max() / 127, x.min() / -128)
    )
    for setting in ("accuracy_level=0", "advanced_options:quantization_scale_type=1"):
        assert np.frexp(inspect(brink, model, setting)["layers"][0]["scale"])[0] == 0.5
    assert inspect(brink, model, "quantization_scale_type=4")["layers"][0]["zero_point"] > 100
    flags = ["inspect", model, "-d", "DSP_SIM", *calibration(brink), "--set"]
    assert "calibrated on 5 samples" in brink(*flags, "advanced_options:calibration_frames=5").stderr
    assert "unless accuracy_level is 9" in brink(*flags, "advanced_options:bias_calibration=0").stderr
    for setting in ("tensor_bits=32", "accuracy_level=5", "mixed_precision_factor=0.5", "debug_level=x"):
        brink.refuses(*flags, setting, saying=setting.split("=")[0])
    brink.refuses(*flags, "prequantized_model=1", saying="a float model")
    assert "add_data_convert_ops" in brink(*flags, "add_data_convert_ops=1").stdout


def test_traces_hold_each_layers_integers_and_floats(brink):
    model, x = convnet(brink.folder), samples()[:1]
    stem = by_name(inspect(brink, model))["stem"]
    flags = [*calibration(brink), "--set", "artifacts_folder=traces", "--debug_level"]
    brink.run(model, {"x": x}, *flags, 3, device="DSP_SIM")
    folder = brink.folder / "traces"
    assert len(list(folder.glob("*.y"))) >= 12
    assert not list(folder.glob("*_float.bin"))

    brink.run(model, {"x": x}, *flags, 4, device="DSP_SIM")
    rows = [line.split() for line in (folder / "tempDir/dsp_sim.layer_info.txt").read_text().splitlines()]
    number = next(int(data) for _, data, name in rows if name == "features")
    stem_path = folder / f"tidl_trace{number:04}_00001_00008_00012x00012"
    integers, floats = np.fromfile(f"{stem_path}.y", np.uint8), np.fromfile(f"{stem_path}_float.bin", np.float32)
    np.testing.assert_array_equal(floats, integers * np.float32(stem["scale"]))
    assert (
        snr_db(brink.run(model, {"x": x}, "--output", "features", device="REFERENCE")["features"].ravel(), floats) > 30
    )
