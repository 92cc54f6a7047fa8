"""The same mistake names the flag in the tool, and the argument in Python. C++'s is in its manual's test."""

import pickle
import re

import numpy as np
import pytest
from onnx.helper import make_node

import brink
import brink.onnxruntime as ort
import brink.openvino as ov
from support import Brink, noise, save_onnx

ODD_NAME = 'a "b" \\c'


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    strided = [make_node("Conv", ["x", "w"], ["y"], strides=[4])]
    save_onnx("strided.onnx", strided, {"x": [1, 1, "time"]}, ["y"], {"w": noise(1, 1, 4)})
    lacking = [make_node("Relu", ["x"], [ODD_NAME]), make_node("Mystery", [ODD_NAME], ["y"], name="mystery")]
    save_onnx("lacking.onnx", lacking, {"x": [2]}, ["y"])
    mean = [make_node("Relu", ["x"], ["r"]), make_node("ReduceMean", ["r"], ["y"], axes=[1], name="mean")]
    save_onnx("mean.onnx", mean, {"x": [1, 8]}, ["y"])
    save_onnx("unranked.onnx", [make_node("Relu", ["x"], ["y"])], {"x": None}, ["y"])
    save_onnx("square.onnx", [make_node("Relu", ["x"], ["y"])], {"x": [1, 3, 3, 3]}, ["y"])
    np.save("x.npy", noise(2))


def error_of(action):
    with pytest.raises(brink.Error) as raised:
        action()
    return raised.value


MISTAKES = {
    "chunk": (
        "convert strided.onnx --stream 2 --chunk 6",
        "are --chunk 4 and --chunk 8",
        lambda: brink.load("strided.onnx").streaming(2, 6),
        "are Model.streaming(chunk=4) and Model.streaming(chunk=8)",
        [("chunk", ("4",)), ("chunk", ("8",))],
    ),
    "window": (
        "convert mean.onnx --stream 1",
        "--output r, or slide a fixed window with --window mean=8",
        lambda: brink.load("mean.onnx").streaming(1),
        'brink.load(outputs=["r"]), or slide a fixed window with Model.streaming(windows={"mean": 8})',
        [("outputs", ("r",)), ("window", ("mean", "8"))],
    ),
    "shape": (
        "convert unranked.onnx --stream 0",
        "give it one with --input_shape",
        lambda: brink.load("unranked.onnx").streaming(0),
        "give it one with brink.load(inputs={NAME: SHAPE})",
        [("input_shape", ())],
    ),
    "layout": (
        "convert square.onnx --mean_values [1,2,3]",
        "--layout nchw",
        lambda: brink.load("square.onnx").with_preprocessing(mean=[1, 2, 3]),
        'Model.with_preprocessing(layout="nchw")',
        [("layout", ("nchw",))],
    ),
    "device": (
        "run square.onnx -d CUP",
        "`brink devices` says what each is, and --plugin adds",
        lambda: brink.compile("square.onnx", "CUP"),
        "brink.available_devices() says what each is, and brink.load_device_plugin() adds",
        [("list_devices", ()), ("plugin", ())],
    ),
    "data for a model": (
        "run x.npy",
        "are given with -i",
        lambda: brink.load("x.npy"),
        "are given with CompiledModel.infer()",
        [("input_data", ())],
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_front_end_names_its_own(mistake, tmp_path):
    command, flags, action, arguments, remedies = MISTAKES[mistake]
    Brink(tmp_path).refuses(*command.split(), saying=flags)
    error = error_of(action)
    assert arguments in str(error) and not re.search(r" --?[a-z]", str(error))
    assert [(one.kind, one.values) for one in error.remedies] == remedies
    assert all(one.text in str(error) for one in error.remedies)


def test_a_remedy_can_be_followed_by_its_values_or_its_text():
    error = error_of(lambda: brink.compile("lacking.onnx"))
    kinds = ["offload", "new_operator", "extension", "device", "gpu_layers", "outputs"]
    assert [one.kind for one in error.remedies] == kinds
    cut = error.remedies[-1]
    assert cut.values == (ODD_NAME,)
    for model in [brink.load("lacking.onnx", outputs=cut.values), eval(cut.text.replace("(", "('lacking.onnx', ", 1))]:
        assert model.compile()(np.float32([-1, 2])).tolist() == [0, 2]


def test_a_reason_that_waited_in_the_model_keeps_its_remedy():
    nodes = [make_node("Relu", ["x"], ["r"], name="relu")]
    brink.convert(save_onnx("relu.onnx", nodes, {"x": [2]}, ["r"]), "pieces.onnx", offload="Relu")
    [node] = brink.load("pieces.onnx").unsupported()
    assert node.reason.endswith("runs only with brink.load(offload=...)")
    error = error_of(lambda: brink.compile("pieces.onnx"))
    assert [(one.kind, one.values) for one in error.remedies] == [("offload", ()), ("offload", ("auto",))]


def test_remedies_cross_processes_and_are_empty_without_a_hint():
    error = error_of(lambda: brink.compile("lacking.onnx"))
    assert pickle.loads(pickle.dumps(error)).remedies == error.remedies != ()
    assert error_of(lambda: brink.load("absent.onnx")).remedies == ()
    assert brink.InvalidArgumentError("made in Python").remedies == ()


@pytest.mark.parametrize(
    ("load", "own"),
    [
        (ort.InferenceSession, ['SessionOptions.register_custom_ops_library("EXTENSION.so")', '{"device": "GPU"}']),
        (ov.compile_model, ['Core.add_extension("EXTENSION.so")', 'Core.compile_model(device_name="GPU")']),
    ],
)
def test_a_drop_in_names_its_own_arguments_or_else_the_packages(load, own):
    error = error_of(lambda: load("lacking.onnx"))
    assert isinstance(error, brink.UnsupportedError)
    assert all(text in str(error) for text in [*own, 'brink.load(offload="auto")'])
    assert all(one.text in str(error) for one in error.remedies)
