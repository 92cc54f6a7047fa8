"""Scripts that were written for another runtime give the same results on brink."""

import numpy as np
import onnxruntime
import pytest
from dropin_models import python_blocks, run_script

import brink
from brink.openvino.inference_engine import IECore
from support import assert_close, noise
from tensorflow_formats.text_graph import const, node, placeholder, save


def assert_same(ours, theirs, where):
    if isinstance(theirs, np.ndarray):
        assert_close(ours, theirs, name=where)
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), where
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    else:
        assert ours == theirs, where


@pytest.mark.parametrize("script", ["session_script.py", pytest.param("core_script.py", marks=pytest.mark.peers)])
def test_only_the_import_changes(models, script):
    theirs, ours = (run_script(script, on_brink)["results"] for on_brink in (False, True))
    assert list(ours) == list(theirs)
    for key in theirs:
        assert_same(ours[key], theirs[key], key)


def pictures(*shape):
    return np.random.default_rng(0).integers(0, 256, shape).astype(np.float32)


@pytest.fixture(params=["plugin_script.py", "iecore_script.py"])
def classify(request):
    return run_script(request.param, on_brink=True)["classify"]


ignore_cpu_extension = pytest.mark.filterwarnings("ignore:.*cpu_extension.*is not loaded")


@ignore_cpu_extension
def test_older_scripts(models, classify):
    brink.convert("classifier.onnx", "classifier.xml")
    images = pictures(2, 3, 8, 8)
    [expected] = onnxruntime.InferenceSession("classifier.onnx").run(None, {"image": images})
    for result in classify("classifier.xml", "classifier.bin", images):
        assert_close(result, expected)


@ignore_cpu_extension
@pytest.mark.parametrize("form", ["frozen graph", "IR", "IR in NCHW"])
def test_older_scripts_feed_nchw_to_tensorflow_models(tmp_path, classify, form):
    weights = noise(3, 5)
    path = save(
        tmp_path,
        placeholder("image", 1, 6, 7, 3),
        const("weights", [1, 1, 3, 5], f"float_val: {weights.ravel().tolist()}"),
        node("features", "Conv2D", "image", "weights", strides="list { i: [1, 1, 1, 1] }", padding='s: "SAME"'),
    )
    model = brink.load(path)
    if form == "IR in NCHW":
        model = model.with_preprocessing(layout="nhwc", caller_layout="nchw").with_output_layout(
            "features", "nhwc", "nchw"
        )
    if form != "frozen graph":
        path = tmp_path / "model.xml"
        model.save(path)
    images = pictures(2, 3, 6, 7)
    for result in classify(str(path), "", images):
        assert_close(result, np.einsum("nchw,ck->nkhw", images, weights))


def test_a_frozen_graph_that_gives_no_rank_takes_nchw(tmp_path):
    path = save(
        tmp_path,
        node("image", "Placeholder", dtype="type: DT_FLOAT", shape="shape { unknown_rank: true }"),
        const("weights", [1, 1, 3, 1], "float_val: 1"),
        node("sums", "Conv2D", "image", "weights", strides="list { i: [1, 1, 1, 1] }", padding='s: "SAME"'),
    )
    images = pictures(1, 3, 6, 7)
    assert_close(IECore().load_network(path, "CPU").infer({"image": images})["sums"], images.sum(1, keepdims=True))


def test_the_manual(models):
    brink.convert("classifier.onnx", "classifier.xml")
    image = noise(1, 3, 8, 8)
    [expected] = onnxruntime.InferenceSession("classifier.onnx").run(None, {"image": image})
    *blocks, _ = python_blocks("drop-in.md")  # The last needs a process of its own.
    assert len(blocks) == 3
    for code in blocks:
        names = {"image": image}
        exec(code, names)
        assert_close(names["scores"], expected)
