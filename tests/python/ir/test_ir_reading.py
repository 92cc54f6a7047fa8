"""Reading IR, with no OpenVINO installed."""

import numpy as np
import pytest
from ir_text import IrText, scale_and_clip

from support import DEVICES, assert_outputs_close

X = np.float32([[1, 2], [-1, -2]])
Y = np.float32([[2, 0], [0, 6]])


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def test_version_11_goes_by_tensor_names(brink):
    assert_outputs_close(brink.run(scale_and_clip(brink.folder), {"x": X}), {"y": Y})


def test_version_10_goes_by_layer_names_and_computes_f16_in_f32(brink):
    model = scale_and_clip(brink.folder, version=10, dtype="float16")
    assert_outputs_close(brink.run(model, {"input": X * 40001}), {"act": Y * 40001}, tolerance=0)


def test_version_11_keeps_f16_at_the_boundary(brink):
    model = scale_and_clip(brink.folder, dtype="float16")
    assert_outputs_close(brink.run(model, {"x": X.astype(np.float16)}), {"y": Y.astype(np.float16)})


def test_the_users_name_wins_among_several(brink):
    text = IrText()
    x = text.parameter("image", "2,2", names="12,image:0")
    model = text.save(brink.folder, text.layer("Abs", "a,b", x, names=r"7,a\,b"))
    assert_outputs_close(brink.run(model, {"image": X}), {"a,b": abs(X)})


@pytest.mark.parametrize("name", ["scaled", "product", "scale"])
def test_cuts_at_any_name_of_a_tensor(brink, name):
    outputs = brink.run(scale_and_clip(brink.folder), {"x": X}, "--output", name)
    assert_outputs_close(outputs, {name: X * np.float32([2, -3])})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reads_a_file_saved_on_windows(brink, encoding):
    model = scale_and_clip(brink.folder)
    edit(model, "<net", "<!-- edited by hand -->\n<net")
    edit(model, 'type="ReLU"', 'type="relu"')
    model.write_bytes(model.read_text().replace("\n", "\r\n").encode(encoding))
    assert_outputs_close(brink.run(model, {"x": X}), {"y": Y})


@pytest.mark.parametrize("device", DEVICES)
def test_state_starts_from_its_initial_value(brink, device):
    text = IrText()
    past = text.layer("ReadValue", "past", text.constant([10, 20]), opset="opset6", variable_id="total")
    total = text.layer("Add", "add", past, text.parameter("x", "2"), names="y")
    text.layer("Assign", "store", total, opset="opset6", variable_id="total")
    model = text.save(brink.folder, total)
    assert [state["name"] for state in brink.json("inspect", model)["state"]] == ["total"]
    outputs = brink.run(model, {"x": X}, command="stream", device=device)
    assert_outputs_close(outputs, {"y": np.float32([[11, 22], [10, 20]])})


def test_refuses_a_state_that_grows(brink):
    text = IrText()
    past = text.layer("ReadValue", "past", text.constant([1]), opset="opset6", variable_id="cache")
    longer = text.layer("Concat", "join", past, text.parameter("x", "2"), axis=0)
    text.layer("Assign", "store", longer, opset="opset6", variable_id="cache")
    brink.refuses("inspect", text.save(brink.folder, longer), saying=["'cache'", "[1]", "[3]", "hint"])


@pytest.mark.parametrize("device", DEVICES)
def test_detects_boxes_against_priors(brink, device):
    text = IrText()
    grid, image = text.constant([1, 2], "int64"), text.constant([10, 20], "int64")
    priors = text.layer("PriorBox", "priors", grid, image, min_size="8,10", offset=0.5, variance="0.5")
    priors = text.layer("Unsqueeze", "batched", priors, text.constant([0], "int64"))
    inputs = [text.parameter("offsets", "1,16"), text.parameter("scores", "1,8"), priors]
    settings = {"keep_top_k": 4, "nms_threshold": 0.5, "confidence_threshold": 0.1, "normalized": 1}
    model = text.save(brink.folder, text.layer("DetectionOutput", "found", *inputs, **settings))

    # Each cell has a box of 8 pixels inside one of 10, so they overlap by 0.64 and the weaker goes.
    offsets = np.zeros((1, 16), np.float32)
    offsets[0, 0] = 0.04
    scores = np.float32([[0, 0.6, 0, 0.5, 0, 0.7, 0, 0.9]])
    rows = [[0, 1, 0.9, 0.5, 0, 1, 1], [0, 1, 0.6, 0.07, 0.1, 0.45, 0.9], [-1] + [0] * 6, [0] * 7]
    outputs = brink.run(model, {"offsets": offsets, "scores": scores}, device=device)
    assert_outputs_close(outputs, {"found": np.float32([[rows]])})


@pytest.mark.parametrize("version", [1, 8, 12])
def test_names_another_version_and_the_way_out(brink, version):
    model = scale_and_clip(brink.folder, version=version)
    brink.refuses("inspect", model, saying=["model.xml", f"IR version {version}", "hint", "original"])


def test_says_that_the_weights_are_missing_or_short(brink):
    model = scale_and_clip(brink.folder)
    weights = model.with_suffix(".bin")
    weights.write_bytes(weights.read_bytes()[:-1])
    brink.refuses("inspect", model, saying=["model.bin has 8 bytes", "needs 9"])
    weights.unlink()
    brink.refuses("inspect", model, saying=["weights are missing", "model.bin"])


def test_a_model_without_constants_needs_no_weights(brink):
    text = IrText()
    model = text.save(brink.folder, text.layer("Negative", "y", text.parameter("x", "2,2")))
    model.with_suffix(".bin").unlink()
    assert_outputs_close(brink.run(model, {"x": X}), {"y": -X})


def test_lists_every_layer_that_it_lacks(brink):
    text = IrText()
    custom = text.layer("Cosh", "mine", text.parameter("x", "2,2"), opset="extension")
    model = text.save(brink.folder, text.layer("GatherTree", "beams", custom))
    saying = ["Cosh (node 'mine')", "custom layer from 'extension'", "GatherTree (node 'beams')"]
    brink.refuses("run", model, *brink.inputs({"x": X}), saying=saying)


@pytest.mark.parametrize(
    ("old", "new", "saying"),
    [
        ("</edges>", "", "damaged or cut short at line"),
        ('from-layer="2"', 'from-layer="77"', 'from-layer="77"'),
        ('from-layer="0"', 'from-layer="3"', "depends on its own result"),
        ('to-port="1"', 'to-port="0"', "two edges"),
        ('<edge from-layer="1" from-port="9" to-layer="2" to-port="1"/>', "", "layer 'scale': no edge"),
        ('id="2"', 'id="1"', "two layers have the id 1"),
        ('shape="?,2"', 'shape="?,two"', "not a shape"),
        ('shape="?,2"', 'shape="?,3"', "node 'scale' (Multiply)"),
        ('shape="2"', 'shape="200"', "takes 800 bytes"),
        ('offset="1"', 'offset="-1"', "negative"),
        ('element_type="f32"', 'element_type="string"', 'element_type="string"'),
    ],
)
def test_names_the_damage(brink, old, new, saying):
    model = scale_and_clip(brink.folder)
    edit(model, old, new)
    brink.refuses("inspect", model, saying=["model.xml", saying])
