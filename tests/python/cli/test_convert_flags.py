import re
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from small_models import convolution, floats, identity, onnxruntime_outputs, operators, two_inputs

from support import assert_outputs_close, noise, save_onnx


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        ([], ["net.v2.bin", "net.v2.xml"]),
        (["-o", "a/b"], ["a/b/net.v2.bin", "a/b/net.v2.xml"]),
        (["--output_dir=a/", "--model_name", "m.1"], ["a/m.1.bin", "a/m.1.xml"]),
        (["-o", "a/m.xml"], ["a/m.bin", "a/m.xml"]),
        (["-o", "m.onnx"], ["m.onnx"]),
        (["--output_model", "a/m"], ["a/m.bin", "a/m.xml"]),
        (["--output_model", "a/"], ["a/net.v2.bin", "a/net.v2.xml"]),
        (["--output_d", "a", "--model_n", "m"], ["a/m.bin", "a/m.xml"]),
    ],
)
def test_output_names(brink, flags, files):
    source = convolution(brink).rename(brink.folder / "net.v2.model")
    brink("convert", "--input_model", source, *flags)
    written = [path for path in sorted(brink.folder.rglob("*")) if path.is_file() and path != source]
    assert written == [brink.folder / file for file in files]


def test_closing_lines_and_net_name(brink):
    lines = brink("convert", convolution(brink), "-n", "a<b", "--silent").stdout.splitlines()
    assert lines[:3] == [
        "[ SUCCESS ] Generated IR version 11 model.",
        f"[ SUCCESS ] XML file: {brink.folder}/a<b.xml",
        f"[ SUCCESS ] BIN file: {brink.folder}/a<b.bin",
    ]
    assert re.fullmatch(r"\[ SUCCESS \] Total execution time: \d+\.\d\d seconds\.", lines[3])
    assert ElementTree.parse(brink.folder / "a<b.xml").getroot().get("name") == "a<b"


def test_json_report(brink):
    report = brink.json("convert", convolution(brink), "-o", "out.onnx")
    assert (report["files"], report["outputs"][0]["name"]) == ([str(brink.folder / "out.onnx")], "y")


def test_log_levels(brink):
    command = ["convert", convolution(brink), "--scale", "0.5"]
    assert "--scale divides" in brink(*command).stderr
    assert brink(*command, "--log_level", "ERROR").stderr == ""
    assert "1 Conv" in brink(*command, "--log_level=DEBUG").stderr


def test_the_source_is_never_replaced(brink):
    before = convolution(brink).read_bytes()
    brink.refuses("convert", "conv.onnx", "-o", "./conv.onnx", saying="would replace")
    source = (brink.folder / "conv.onnx").rename(brink.folder / "conv.bin")
    brink.refuses("convert", source, saying="would replace")
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("weights", "target"),
    [("conv.bin", "."), ("other.bin", "other.xml"), ("m.onnx.data", "m.onnx"), ("m.onnx", "m.onnx")],
)
@pytest.mark.parametrize("flags", [[], ["--scale", "2"], ["--input", "hidden[2,3]"]])
def test_external_weights_are_never_replaced(brink, weights, target, flags):
    source = convolution(brink)
    onnx.save(onnx.load(source), source, save_as_external_data=True, location=weights, size_threshold=0)
    before = (brink.folder / weights).read_bytes()
    brink.refuses("convert", source, *flags, "-o", target, saying=["would replace", weights])
    assert (brink.folder / weights).read_bytes() == before
    brink("convert", source, *flags, "-o", "elsewhere")


def test_the_weights_of_an_ir_source_are_never_replaced(brink):
    brink("convert", convolution(brink))
    source = (brink.folder / "conv.xml").rename(brink.folder / "conv.old")
    brink.refuses("convert", source, "--compress_to_fp16", saying=["would replace", "conv.bin"])


@pytest.mark.parametrize("to", ["xml", "onnx"])
def test_cuts_keep_names_and_order(brink, to):
    converted = brink.convert(two_inputs(brink), to, "--input", "b,a", "--output", "difference,sum")
    report = brink.json("inspect", converted)
    assert [port["name"] for port in report["inputs"] + report["outputs"]] == ["b", "a", "difference", "sum"]
    converted = brink.convert(convolution(brink), to, "--input", "hidden[2,3]")
    assert_outputs_close(brink.run(converted, {"hidden": noise(2, 3)}), {"y": np.maximum(noise(2, 3), 0)})


@pytest.mark.parametrize(
    "flags",
    [
        ["--input", "a,b->[20 15]"],
        ["--input", "a[2],b[2]{f32}->[20, 15]"],
        ["--input", "b{f32}[2]->[20,15]"],
        ["--freeze_placeholder_with_value", "b->[20 15]"],
    ],
    ids=" ".join,
)
def test_frozen_values(brink, flags):
    converted = brink.convert(two_inputs(brink), "onnx", *flags)
    assert onnxruntime_outputs(converted, {"a": floats(1, 2)})["sum"].tolist() == [21, 17]


@pytest.mark.parametrize(("value", "expected"), [("True", 1), ("false", -1)])
def test_frozen_truth(brink, value, expected):
    nodes = [make_node("Neg", ["x"], ["minus"]), make_node("Where", ["flag", "x", "minus"], ["y"])]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1], "flag": (bool, [])}, ["y"])
    assert brink.run(model, {"x": floats(1)}, "--input", f"x,flag->{value}")["y"] == expected


@pytest.mark.parametrize("flag", ["--input", "--input_shape"])
def test_shapes_by_position(brink, flag):
    report = brink.json("inspect", two_inputs(brink), flag, "[3,1],[4..4]")
    assert report["outputs"][0]["shape"] == [3, 4]


@pytest.mark.parametrize(
    "flags", [["--freeze_placeholder_with_value", "a->[1 2]"], ["--input", "a->[1 2]"], ["--input", "a->[1 2],b"]]
)
def test_a_shape_without_a_name_passes_over_frozen_inputs(brink, flags):
    report = brink.json("inspect", two_inputs(brink), *flags, "--input_shape", "[3,2]")
    assert report["inputs"] == [{"name": "b", "type": "f32", "shape": [3, 2]}]


@pytest.mark.parametrize("size", ["?", "-1", "1..10", "..10", "1.."])
def test_open_sizes(brink, size):
    converted = brink.convert(identity(brink, [1, 2]), "onnx", "--input_shape", f"[{size},2]")
    assert onnxruntime_outputs(converted, {"x": noise(5, 2)})["y"].shape == (5, 2)


def test_disable_fusing(brink):
    nodes = [make_node("Conv", ["x", "w"], ["c"]), make_node("Mul", ["c", "k"], ["y"])]
    weights = {"w": noise(4, 3, 1, 1), "k": noise(4, 1, 1)}
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 3, 5, 5]}, ["y"], weights)
    assert operators(brink.convert(model, "onnx")) == ["Conv"]
    assert operators(brink.convert(model, "onnx", "--disable_fusing")) == ["Conv", "Mul"]


@pytest.mark.parametrize(
    ("flags", "halved"),
    [
        ([], False),
        (["--data_type", "FP32"], False),
        (["--data_type=FP16"], True),
        (["--data_type", "half"], True),
        (["--compress_to_fp16"], True),
        (["--compress_to_fp16=True"], True),
        (["--compress_to_fp16=False"], False),
        (["--compress_to_fp16", "False"], False),
    ],
    ids=str,
)
def test_ways_to_ask_for_fp16(brink, flags, halved):
    weights = onnx.load(brink.convert(convolution(brink), "onnx", *flags)).graph.initializer
    assert any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in weights) == halved


@pytest.mark.parametrize(
    "flag",
    [
        "--input_checkpoint",
        "--finegrain_fusing",
        "--disable_gfusing",
        "--move_to_preprocess",
        "--keep_shape_ops",
        "--tensorflow_object_detection_api_pipeline_config",
        "--input_proto",
    ],
)
def test_flags_that_are_not_honoured_are_refused_by_name(brink, flag):
    message = brink.refuses("convert", "model.pb", flag, "value", saying=[f"{flag} is not supported", "hint: "])
    assert message.startswith("[ ERROR ] ")


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--input", "x[1,3"], "--input: 'x[1,3' lacks a closing ]"),
        (["--input", "x[1,three]"], "'three' is not a size"),
        (["--input", "x[1,,3]"], "empty item"),
        (["--input", "x{f31}"], "'f31' is not a type"),
        (["--input", "x->maybe"], "'maybe' is not a number"),
        (["--input", "x[1]", "--input_shape", "[1]"], "given twice"),
        (["--input", "x", "--input_shape", "[1],[2]"], "one shape for each"),
        (["--input_shape", "[1],[2]"], "one for each input"),
        (["--input_shape", "[1,3,8,6]", "--batch", "2"], "--input_shape and --batch cannot be combined"),
        (["--input", "x->1", "--freeze_placeholder_with_value", "x->2"], "two values"),
        (["--output", "hiden"], "'hidden'"),
        (["--batch", "0"], "--batch"),
        (["--scale", "2", "--scale_values", "[1,2,3]"], "cannot be combined"),
        (["--layout", "nchw", "--target_layout", "nhwc"], "cannot be combined"),
        (["--data_type", "INT8"], "expected one of FP32"),
        (["--data_type", "FP32", "--compress_to_fp16"], "cannot be combined"),
        (["--log_level", "LOUD"], "--log_level"),
        (["--framework", "tf"], "is ONNX"),
        (["--framework", "caffe"], "expected one of onnx"),
        (["--input_model_is_text"], "is for TensorFlow"),
        (["--static_shape", "--input_shape", "[?,3,8,6]"], "--static_shape"),
        (["--transform", "Pruning"], "'Pruning' is not supported"),
        (["--transform", "LowLatency2[speed=9]"], "no setting 'speed'"),
        (["--transform", "MakeStateful"], "param_res_names"),
        (["--state", "x"], "expected A=B"),
        (["--inp", "x"], "did you mean"),
        (["-o", "conv.onnx/inside.xml"], "cannot be made"),
    ],
    ids=str,
)
def test_mistakes_are_refused_and_write_nothing(brink, flags, saying):
    brink.refuses("convert", convolution(brink), *flags, saying=saying)
    assert [path.name for path in brink.folder.iterdir()] == ["conv.onnx"]


@pytest.mark.parametrize(("dtype", "value"), [(np.int32, 2.5), (np.uint8, 300), (np.uint8, -1), (np.float16, 1e6)])
def test_a_frozen_value_that_its_type_cannot_hold_is_refused(brink, dtype, value):
    inputs = {"a": (dtype, [1]), "b": (dtype, [1])}
    model = save_onnx(brink.folder / "m.onnx", [make_node("Add", ["a", "b"], ["y"])], inputs, ["y"])
    brink.refuses("inspect", model, "--input", f"a,b->{value}", saying=["'b'", "cannot hold"])
