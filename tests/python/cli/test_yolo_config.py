"""The Model Optimizer's JSON files for YOLO."""

import json

import numpy as np
import pytest
from onnx.helper import make_node

from support import assert_outputs_close, noise, save_onnx
from tensorflow_formats.text_graph import const, node, placeholder, save

V2 = {"classes": 3, "coords": 4, "num": 2, "do_softmax": 1, "anchors": [0.5, 0.6, 1.8, 2.0]}
V3 = {"classes": 3, "coords": 4, "num": 3, "masks": [[1, 2], [0]], "entry_points": ["v3/Reshape", "v3/Reshape_4"]}


def config(folder, *replacements):
    entries = [{"id": name, "match_kind": "general", "custom_attributes": given} for name, given in replacements]
    (folder / "yolo.json").write_text(json.dumps(entries))
    return "yolo.json"


def two_heads(folder):
    """The second head has as many rows as channels, so only the format tells them apart."""
    nodes = [
        placeholder("x", 1, 2, 3, 16),
        placeholder("z", 1, 8, 3, 8),
        const("flat", [1], "int_val: -1", dtype="DT_INT32"),
    ]
    nodes += [node("v3/coarse", "Neg", "x"), node("v3/Reshape", "Reshape", "v3/coarse", "flat")]
    nodes += [node("v3/fine", "Neg", "z"), node("v3/Reshape_4", "Reshape", "v3/fine", "flat")]
    return save(folder, *nodes, node("boxes", "DecodeBoxes", "v3/Reshape", "v3/Reshape_4"))


def regions(image, softmax=False):
    """Of [N, C, H, W]. A region has x, y, width, height, objectness and three classes."""
    raw = image.reshape(-1, 8, *image.shape[2:])
    y = 1 / (1 + np.exp(-raw))
    y[:, 2:4] = raw[:, 2:4]
    if softmax:
        y[:, 5:] = np.exp(raw[:, 5:]) / np.exp(raw[:, 5:]).sum(1, keepdims=True)
    return y.reshape((len(image), -1) if softmax else image.shape)


def test_version_3_ends_the_model_at_its_entry_points(brink):
    flags = ["--tensorflow_use_custom_operations_config", config(brink.folder, ("TFYOLOV3", V3))]
    inputs = {"x": noise(1, 2, 3, 16), "z": noise(1, 8, 3, 8)}
    expected = {
        f"v3/{head}/YoloRegion": regions(-image.transpose(0, 3, 1, 2))
        for head, image in zip(["coarse", "fine"], inputs.values(), strict=True)
    }
    for to in ["xml", "onnx"]:
        outputs = brink.run(brink.convert(two_heads(brink.folder), to, *flags), inputs)
        assert list(outputs) == list(expected)
        assert_outputs_close(outputs, expected)


def test_the_files_of_2018_have_one_mask_for_all_entry_points(brink):
    given = {"classes": 3, "coords": 4, "num": 9, "mask": [0, 1], "entry_points": ["v3/Reshape"]}
    flags = ["--transformations_config", config(brink.folder, ("TFYOLOV3", given))]
    x = noise(1, 2, 3, 16)
    outputs = brink.run(two_heads(brink.folder), {"x": x}, *flags)
    assert_outputs_close(outputs, {"v3/coarse/YoloRegion": regions(-x.transpose(0, 3, 1, 2))})


def test_version_2_follows_every_output_in_either_layout(brink):
    flags = ["--transformations_config", config(brink.folder, ("TFYOLO", V2))]
    x = noise(2, 16, 3, 5)
    expected = {"y/YoloRegion": regions(-x, softmax=True)}
    model = save(brink.folder, placeholder("x", -1, 3, 5, 16), node("y", "Neg", "x"))
    assert_outputs_close(brink.run(model, {"x": x.transpose(0, 2, 3, 1)}, *flags), expected)
    model = save_onnx(brink.folder / "m.onnx", [make_node("Neg", ["x"], ["y"])], {"x": list(x.shape)}, ["y"])
    assert_outputs_close(brink.run(model, {"x": x}, *flags), expected)


@pytest.mark.parametrize(
    ("replacements", "saying"),
    [
        ([("TFYOLOV3", V3), ("ObjectDetectionAPIOutputReplacement", {})], "not 'ObjectDetectionAPIOutputReplacement'"),
        ([("TFYOLOV3", V3), ("TFYOLO", V2)], "2 replacements"),
        ([], "not a list of replacements"),
        ([("TFYOLOV3", V3 | {"classes": 80})], "does not fit 'v3/coarse': 2 regions with 4 coordinates and 80 classes"),
        ([("TFYOLOV3", V3 | {"classes": "many"})], "'classes' is 'many'"),
        ([("TFYOLOV3", V3 | {"masks": [[0, 1]]})], "no mask for the entry point 'v3/Reshape_4'"),
        ([("TFYOLOV3", V3 | {"entry_points": ["v3/Reshape_8"]})], "v3/Reshape_8"),
        ([("TFYOLOV3", V2)], "no list 'entry_points'"),
        ([("TFYOLO", {"classes": 3})], "no number 'coords'"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(brink, replacements, saying):
    flags = ["--transformations_config", config(brink.folder, *replacements)]
    brink.refuses("convert", two_heads(brink.folder), *flags, saying=["yolo.json", saying])


def test_the_entry_points_leave_no_choice_of_outputs(brink):
    flags = ["--transformations_config", config(brink.folder, ("TFYOLOV3", V3)), "--output", "v3/fine"]
    brink.refuses("convert", two_heads(brink.folder), *flags, saying="leave --output out")
