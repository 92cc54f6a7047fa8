"""A classifier's strings and maps: in brink.onnxruntime as in ONNX Runtime, and as numbers everywhere else."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import brink
import brink.onnxruntime as ort
from support import assert_close, noise
from support.ml_models import FEATURES, linear_classifier, ml, save_ml, svm_classifier, trees

FEED = {"x": noise(30, FEATURES)}
WORDS = ["zebra", 'a "cat" <&>\n', "Ära"]
NUMBERS = [7, -2, 2**30 + 1]


def zipped(classifier, **keys):
    """As skl2onnx and onnxmltools end a classifier."""
    return [classifier, ml("ZipMap", "scores", "all/p", **keys), helper.make_node("Identity", ["label"], ["best"])]


def chosen(*nodes):
    """The label is looked up by the place of the best score."""
    return [helper.make_node("ArgMax", ["x"], ["place"], axis=1), *nodes, helper.make_node("Neg", ["x"], ["all/p"])]


FOREST = trees("class", lambda _: [0, 1, 2])
MODELS = {
    "numbers": zipped(linear_classifier(classlabels_ints=NUMBERS), classlabels_int64s=NUMBERS),
    "linear": zipped(linear_classifier(classlabels_strings=WORDS), classlabels_strings=WORDS),
    "svm": zipped(svm_classifier([2, 3, 2], classlabels_strings=WORDS), classlabels_strings=WORDS),
    "trees": zipped(
        ml("TreeEnsembleClassifier", "x", "label scores", classlabels_strings=WORDS, **FOREST),
        classlabels_strings=WORDS,
    ),
    "extracted": chosen(
        ml("ArrayFeatureExtractor", "classes place", "row"),
        helper.make_node("Reshape", ["row", "flat"], ["list"]),
        helper.make_node("Cast", ["list"], ["best"], to=TensorProto.STRING),
    ),
    "encoded": chosen(
        ml("LabelEncoder", "place", "one", keys_int64s=[0, 1, 3], values_strings=WORDS, default_string="other"),
        ml("LabelEncoder", "place", "two", keys_int64s=[2, 1], values_strings=["new", WORDS[0]]),
        helper.make_node("Concat", ["one", "two"], ["best"], axis=1),
    ),
}


def saved(folder, nodes, outputs=("best", "all/p")):
    known = {"classes": np.array([*WORDS, "zebra", ""], object), "flat": [-1]}
    weights = {name: value for name, value in known.items() if any(name in node.input for node in nodes)}
    path = save_ml(folder / "model.onnx", nodes, FEED["x"], outputs, weights)
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path)), path)
    return path


def assert_same(session, real):
    assert [(port.name, port.type) for port in session.get_outputs()] == [(p.name, p.type) for p in real.get_outputs()]
    assert session.get_modelmeta().custom_metadata_map == {}
    (label, scores), (wanted_label, wanted_scores) = session.run(None, FEED), real.run(None, FEED)
    assert len(set(wanted_label.flat)) > 2
    assert_close(label, wanted_label)
    assert type(scores) is type(wanted_scores)
    if isinstance(scores, list):
        assert session.get_outputs()[1].shape == real.get_outputs()[1].shape
        for row, wanted in zip(scores, wanted_scores, strict=True):
            assert row == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_gives_what_onnx_runtime_gives_before_and_after_a_conversion(tmp_path, name):
    path = saved(tmp_path, MODELS[name])
    real = onnxruntime.InferenceSession(path)
    assert_same(ort.InferenceSession(path), real)
    brink.convert(path, tmp_path / "written.onnx")
    onnx.checker.check_model(tmp_path / "written.onnx", full_check=True)
    assert_same(onnxruntime.InferenceSession(tmp_path / "written.onnx"), real)
    assert_same(ort.InferenceSession(tmp_path / "written.onnx"), real)
    if name != "trees":
        brink.convert(path, tmp_path / "written.xml")
        assert_same(ort.InferenceSession(tmp_path / "written.xml"), real)


def test_the_package_gives_places_and_a_matrix(tmp_path):
    path = saved(tmp_path, MODELS["linear"])
    label, maps = onnxruntime.InferenceSession(path).run(None, FEED)
    model = brink.load(path)
    lists = {entry: json.loads(text) for entry, text in model.metadata.items()}
    assert lists == {"brink.strings.best": WORDS, "brink.keys.all/p": WORDS}
    outputs = model.compile().infer(FEED)
    assert_close(outputs["best"], np.int64([WORDS.index(word) for word in label]))
    assert_close(outputs["all/p"], np.float32([[row[word] for word in WORDS] for row in maps]))
    assert list(brink.load(path, outputs="label").metadata) == ["brink.strings.label"]


def test_the_tool_says_what_its_numbers_stand_for(brink):
    path = saved(brink.folder, zipped(linear_classifier(2, classlabels_strings=["a", "b"]), classlabels_int64s=[4, 9]))
    for said in (brink("inspect", path).stdout, brink("run", path, *brink.inputs(FEED), "-o", "out.npz").stderr):
        assert """'best' holds places in the list of labels ["a","b"]""" in said
        assert "'all/p' has one column for each of the keys [4,9]" in said


def test_a_stored_ir_keeps_its_labels():
    session = ort.InferenceSession(Path(__file__).with_name("fixtures") / "labels_1.xml")
    label, maps = session.run(None, {"x": np.float32([[1, 2], [4, 3]])})
    assert (label.tolist(), maps) == (["dog", "cat"], [{"cat": 1, "dog": 2}, {"cat": 4, "dog": 3}])


def test_maps_are_no_ort_values(tmp_path):
    session = ort.InferenceSession(saved(tmp_path, MODELS["numbers"]))
    with pytest.raises(brink.UnsupportedError, match=r"from run\(\)"):
        session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(FEED["x"])})


def test_strings_that_are_computed_with_are_refused(tmp_path):
    """Their places would give other numbers."""
    nodes = [
        linear_classifier(classlabels_strings=["1.5", "7", "-2"], name="choose"),
        helper.make_node("Identity", ["label"], ["text"]),
        helper.make_node("Cast", ["text"], ["y"], to=TensorProto.FLOAT),
    ]
    path = saved(tmp_path, nodes, ["y"])
    with pytest.raises(brink.UnsupportedError, match=r"'choose'\): its labels are strings"):
        ort.InferenceSession(path)
    [expected] = onnxruntime.InferenceSession(path).run(None, FEED)
    assert_close(brink.load(path, offload="auto").compile().infer(FEED)["y"], expected)
