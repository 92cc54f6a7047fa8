"""DetectionOutput, written as ONNX and run by ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from ir_peer import run_ir
from ir_text import IrText

import brink
from support import assert_outputs_close, noise

PRIORS, CLASSES = 40, 4
USUAL = {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE", "normalized": True, "nms_threshold": 0.3}
USUAL |= {"confidence_threshold": 0.4, "top_k": 12, "keep_top_k": 20, "share_location": True, "background_label_id": 0}
FORMS = {
    "usual": {},
    "corners": {"code_type": "caffe.PriorBoxParameter.CORNER", "background_label_id": 2},
    "own_boxes": {"share_location": False, "background_label_id": -1},
    "clipped": {"clip_before_nms": True},
    "clipped_last": {"clip_after_nms": True},
    "no_variances": {"variance_encoded_in_target": True},
    "pixels": {"normalized": False, "input_height": 30, "input_width": 40, "variance_encoded_in_target": True},
    "mxnet": {"decrease_label_id": True},
    "refined": {"objectness_score": 0.3},
    "keeps_all": {"keep_top_k": -1},
    "no_limits": {"keep_top_k": -1, "top_k": -1},
    "more_rows_than_boxes": {"keep_top_k": 500, "top_k": 100},
    "nothing_found": {"confidence_threshold": 2},
}


def detector(folder, form, images=2):
    """The IR, whose batch is open, and inputs for it."""
    random = np.random.default_rng(1)
    corners = random.uniform(0, 0.7, (PRIORS, 2))
    boxes = np.hstack([corners, corners + random.uniform(0.1, 0.5, (PRIORS, 2))])
    priors = np.stack([boxes.ravel(), np.tile([0.1, 0.1, 0.2, 0.2], PRIORS)])[None]
    if form == "pixels":
        priors = np.hstack([np.zeros((PRIORS, 1)), boxes * [40, 30, 40, 30]]).reshape(1, 1, -1)
    if form == "no_variances":
        priors = priors[:, :1]
    inputs = {"offsets": noise(images, PRIORS * 4 * (CLASSES if form == "own_boxes" else 1))}
    inputs["scores"] = random.random((images, PRIORS * CLASSES), np.float32)
    if form == "refined":
        inputs |= {
            "objectness": random.random((images, PRIORS * 2), np.float32),
            "first": noise(images, PRIORS * 4, seed=1),
        }
    text = IrText()
    layers = [text.parameter(name, f"?,{array.shape[1]}", names=name) for name, array in inputs.items()]
    layers.insert(2, text.constant(priors))
    found = text.layer("DetectionOutput", "found", *layers, names="y", opset="opset8", **USUAL | FORMS[form])
    return text.save(folder, found), inputs


def as_onnx(model, inputs, **options):
    written = model.with_suffix(".onnx")
    brink.convert(model, written, **options)
    onnx.checker.check_model(written, full_check=True)
    return {"y": onnxruntime.InferenceSession(written).run(None, inputs)[0]}


@pytest.mark.peers
@pytest.mark.parametrize("form", FORMS)
def test_it_finds_what_openvino_does(tmp_path, form):
    model, inputs = detector(tmp_path, form, 1 if form == "refined" else 2)
    assert_outputs_close(as_onnx(model, inputs), run_ir(model, inputs))


@pytest.mark.parametrize("opset", [None, 11])
@pytest.mark.parametrize("form", FORMS)
def test_it_breaks_ties_as_the_layer_does(tmp_path, form, opset):
    model, inputs = detector(tmp_path, form, 3)
    inputs["scores"] = np.round(inputs["scores"] * 8) / 8
    assert_outputs_close(as_onnx(model, inputs, opset=opset), brink.compile(model, "REFERENCE").infer(inputs))
