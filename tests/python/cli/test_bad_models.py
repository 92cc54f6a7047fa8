import numpy as np
import pytest
from onnx.helper import make_node
from small_models import convolution

from support import noise, save_onnx

FOREIGN = {
    "empty": b"",
    "text": b"These are not the weights you are looking for.\n",
    "web page": b"<!DOCTYPE html><html><body>404</body></html>",
    "picture": b"\x89PNG\r\n\x1a\n" + bytes(100),
    "archive": b"PK\3\4" + bytes(100),
    "noise": np.random.default_rng(0).bytes(4096),
}


@pytest.mark.parametrize("command", ["run", "inspect", "convert", "bench"])
@pytest.mark.parametrize("kind", FOREIGN)
def test_foreign_files(brink, command, kind):
    (brink.folder / "model.onnx").write_bytes(FOREIGN[kind])
    brink.refuses(command, "model.onnx", saying=["model.onnx", "ONNX"])
    assert [path.name for path in brink.folder.iterdir()] == ["model.onnx"]


def test_truncated_model(brink):
    whole = convolution(brink).read_bytes()
    feed = brink.inputs({"x": noise(1, 3, 8, 6)})
    for length in range(1, len(whole), 17):
        (brink.folder / "cut.onnx").write_bytes(whole[:length])
        brink.refuses("run", "cut.onnx", *feed, saying="cut.onnx")


def test_absent_model_and_folder(brink):
    brink.refuses("inspect", "gone.onnx", saying=["gone.onnx", "No such file"])
    (brink.folder / "folder").mkdir()
    brink.refuses("inspect", "folder", saying="folder")


def test_content_decides_the_format(brink):
    convolution(brink).rename(brink.folder / "model.tflite")
    assert brink.json("inspect", "model.tflite")["format"] == "ONNX"


@pytest.mark.parametrize("op", ["LayerNormalization", "InstanceNormalization"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float64])
def test_a_normalisation_refuses_a_scale_of_another_type(brink, op, dtype):
    weights = {"scale": np.ones(4, dtype), "bias": np.zeros(4, np.float32)}
    nodes = [make_node(op, ["x", *weights], ["y"], "norm")]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 4, 4]}, ["y"], weights)
    brink.refuses("run", model, *brink.inputs({"x": np.zeros((1, 4, 4), np.float32)}), saying=["'norm'", "f32"])


def test_writing_onnx_without_a_rank_warns(brink):
    model = save_onnx(brink.folder / "m.onnx", [make_node("Relu", ["x"], ["y"])], {"x": None}, ["y"])
    assert "input 'x' has no rank" in brink("convert", model, "-o", "out.onnx").stderr
    assert "rank" not in brink("convert", model, "--input_shape", "[?,3]", "-o", "out.onnx").stderr
