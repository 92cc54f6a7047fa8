"""IR for the old releases of OpenVINO, as far as it can be judged without them. test_old_openvino.py has them."""

from xml.etree import ElementTree

import numpy as np
import pytest
from ir_text import IrText
from onnx.helper import make_node
from target_cases import OPERATORS, REFUSED, REWRITTEN, TARGETS, operator_cases, source_of

import brink as package
from support import assert_outputs_close, noise, save_onnx


def opsets_of(path):
    return {layer.get("type"): int(layer.get("version")[5:]) for layer in ElementTree.parse(path).iter("layer")}


@pytest.mark.parametrize(("target", "case"), operator_cases())
def test_an_operator_stays_within_the_target_and_keeps_its_result(tmp_path, target, case):
    source, inputs, expected = source_of(case, tmp_path)
    written = tmp_path / "written.xml"
    package.convert(source, written, target=target)
    version, newest_opset = TARGETS[target]
    assert ElementTree.parse(written).getroot().get("version") == str(version)
    assert max(opsets_of(written).values()) <= newest_opset
    assert_outputs_close(dict(package.compile(written, "REFERENCE").infer(inputs)), expected)


@pytest.mark.parametrize("target", TARGETS)
def test_what_a_target_lacks_is_refused(tmp_path, target):
    cases = {case.id: case for case in OPERATORS + REWRITTEN}
    for name, saying in REFUSED[target].items():
        with pytest.raises(package.UnsupportedError, match=saying):
            package.convert(source_of(cases[name], tmp_path)[0], tmp_path / "written.xml", target=target)


def test_each_layer_is_of_the_oldest_opset_without_a_target(brink):
    nodes = [
        make_node("Resize", ["x", "", "scales"], ["large"], mode="linear"),
        make_node("Slice", ["large", "from", "to", "axes"], ["part"]),
        make_node("Gather", ["part", "at"], ["chosen"], axis=2),
        make_node("MaxPool", ["chosen"], ["pooled"], kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1),
        make_node("Softmax", ["pooled"], ["y"]),
    ]
    weights = {"scales": np.float32([1, 1, 2, 2]), "from": [1], "to": [-1], "axes": [-1], "at": [-1, 0, 5]}
    opsets = opsets_of(
        brink.convert(save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 2, 8, 8]}, ["y"], weights), "xml")
    )
    assert opsets.pop("Interpolate") == 4
    assert opsets == dict.fromkeys(["Parameter", "Const", "StridedSlice", "Gather", "MaxPool", "SoftMax", "Result"], 1)


def test_one_message_names_all_that_the_target_lacks(brink):
    nodes = [
        make_node("GridSample", ["x", "grid"], ["sampled"], name="warp"),
        make_node("MaxPool", ["sampled"], ["y"], name="wide", kernel_shape=[2, 2], dilations=[2, 2]),
    ]
    source = save_onnx(brink.folder / "m.onnx", nodes, {"x": ["batch", 2, 8, 8]}, ["y"], {"grid": noise(1, 4, 4, 2)})
    saying = ["GridSample (node 'warp')", "MaxPool (node 'wide')", "OpenVINO 2021.4", "'x'", "--input_shape"]
    brink.refuses("convert", source, "-o", "out.xml", "--target", "openvino-2021.4", saying=saying)
    assert not list(brink.folder.glob("out*"))
    assert "IR version 11" in brink("convert", source, "-o", "out.xml", "--target", "openvino-2022.3").stdout


def test_lengths_of_sequences_need_fixed_sizes(tmp_path):
    node = make_node("RNN", ["x", "w", "w", "", "lengths"], ["y"], hidden_size=2)
    inputs = {"x": ["T", 1, 2], "lengths": (np.int32, [1])}
    source = save_onnx(tmp_path / "m.onnx", [node], inputs, ["y"], {"w": noise(1, 2, 2)})
    with pytest.raises(package.UnsupportedError, match="honours its lengths only with fixed sizes"):
        package.convert(source, tmp_path / "written.xml", target="openvino-2022.3")


def test_version_10_names_a_layer_after_each_output(brink):
    nodes = [
        make_node("Relu", ["x"], ["inner"], name="left"),
        make_node("Split", ["inner"], ["left", "right"], name="x"),
    ]
    source = save_onnx(brink.folder / "m.onnx", nodes, {"x": [4]}, ["left", "right"])
    assert "IR version 10" in brink("convert", source, "-o", "out.xml", "--target", "openvino-2021.4").stdout
    outputs = brink.run("out.xml", {"x": np.float32([1, -2, 3, 4])})
    assert_outputs_close(outputs, {"left": np.float32([1, 0]), "right": np.float32([3, 4])})


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["-o", "out.xml", "--target", "openvino-2020.1"], ["'openvino-2022.3'", "'openvino-2021.4'"]),
        (["-o", "out.onnx", "--target", "openvino-2022.3"], ["--target is for OpenVINO IR", "--opset"]),
        (["-o", "out.xml", "--opset", "11"], ["--opset is for ONNX", "--target"]),
        (["-o", "out.onnx", "--opset", "9"], ["--opset is 9", "opsets 11 to"]),
    ],
)
def test_a_wrong_target_or_opset_is_refused(brink, flags, saying):
    source = save_onnx(brink.folder / "m.onnx", [make_node("Relu", ["x"], ["y"])], {"x": [2]}, ["y"])
    brink.refuses("convert", source, *flags, saying=saying)
    assert not list(brink.folder.glob("out*"))


def test_a_state_starts_from_zeros_and_takes_its_first_value_by_a_flag(brink):
    text = IrText()
    past = text.layer("ReadValue", "past", text.constant([10, 20]), opset="opset6", variable_id="total")
    total = text.layer("Add", "sum", past, text.parameter("x", "2", names="x"), names="y")
    text.layer("Assign", "store", total, opset="opset6", variable_id="total")
    written = brink.convert(text.save(brink.folder, total), "xml", "--target", "openvino-2022.3")
    assert [state["name"] for state in brink.json("inspect", written)["state"]] == ["total", "brink.started"]
    sums = brink.run(written, {"x": np.float32([[1, 2], [3, 4]])}, command="stream")
    assert_outputs_close(sums, {"y": np.float32([[11, 22], [14, 26]])})
