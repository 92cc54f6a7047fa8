"""Loading, looking at, changing and saving models."""

import os
import pickle
import subprocess
import sys

import numpy as np
import package_models as models
import pytest
from onnx.helper import make_node

import brink
from support import Brink, assert_close, noise, save_onnx


def test_facts_are_those_of_the_tool(tmp_path):
    path = models.convolutions(tmp_path)
    model, listed = brink.load(path), Brink(tmp_path).json("inspect", path)
    assert model.inputs == (("x", "f32", (1, 2, 16), None),)
    assert (model.format, model.operator_counts) == ("ONNX", {"Conv": 2, "Relu": 1})
    assert (model.flops, model.weight_bytes) == (listed["flops"], listed["weight_bytes"])
    assert model.unsupported() == model.offloaded == []
    assert [node.name for node in model.placement("REFERENCE").nodes] == ["first", "relu", "second"]
    assert str(brink.load(models.dense(tmp_path)).outputs[0]) == "f32[batch,3]"
    assert brink.__version__ in Brink(tmp_path)("--version").stdout


def test_the_scale_of_an_integer_input(tmp_path):
    node, numbers = make_node("DequantizeLinear", ["q", "s", "z"], ["y"]), {"s": np.float32(0.5), "z": np.uint8(3)}
    model = brink.load(save_onnx(tmp_path / "q.onnx", [node], {"q": (np.uint8, [2])}, ["y"], numbers))
    assert (model.inputs[0].quantization, model.outputs[0].quantization) == ((0.5, 3), None)


def test_errors_have_the_messages_of_the_tool(tmp_path):
    (tmp_path / "cut.onnx").write_bytes(models.dense(tmp_path).read_bytes()[:60])
    for path, kind in [
        (tmp_path / "absent.onnx", brink.FileError),
        (tmp_path / "cut.onnx", brink.InvalidModelError),
        (models.custom(tmp_path), brink.UnsupportedError),
    ]:
        with pytest.raises(kind) as caught:
            brink.compile(path)
        own, tools = f"brink: {caught.value}\n", Brink(tmp_path)("bench", path, status=2).stderr
        if caught.value.remedies:  # Each words its hints for its own users.
            own, tools = (text.partition("  hint:")[0] for text in (own, tools))
        assert tools.endswith(own)


def test_wrong_options_are_named(tmp_path):
    path = models.dense(tmp_path)
    with pytest.raises(TypeError, match="no option 'thread'"):
        brink.compile(path, thread=1)
    with pytest.raises(TypeError, match="no option 'output'"):
        brink.load(path, output="y")
    with pytest.raises(TypeError, match="the path or the bytes of a model, not int"):
        brink.load(3)
    with pytest.raises(ValueError, match="threads: 'str' object"):
        brink.compile(path, threads="2")
    with pytest.raises(ValueError, match="'complex64' is not one of brink's element types"):
        brink.load(path, inputs=brink.Input("x", dtype=np.complex64))
    with pytest.raises(ValueError, match="null"):
        brink.load(f"{path}\0.txt")
    with pytest.raises(brink.Error, match="TPU"):
        brink.compile(path, "TPU")


def test_cutting_freezing_and_reshaping(tmp_path):
    x = noise(2, 4)
    assert_close(brink.load(models.dense(tmp_path), outputs="product").compile()(x), x @ models.WEIGHTS)
    assert brink.load(models.dense(tmp_path), inputs={"product": [None, 3]}).compile()([[-1, 0, 2]]).sum() == 2
    assert brink.load(models.pair(tmp_path), inputs=brink.Input("b", frozen=[1, 2])).compile()([5, 5])[0][1] == 7
    model = brink.load(models.dense(tmp_path))
    assert model.with_shapes({"x": (5, 4)}).outputs[0].shape == model.with_batch(5).outputs[0].shape == (5, 3)


def test_preprocessing_and_layouts(tmp_path):
    model = brink.load(models.identity(tmp_path, shape=[1, 3, 2, 4]))
    changed = model.with_preprocessing(
        dtype=np.uint8, layout="nchw", caller_layout="nhwc", reverse_channels=True, mean=[1, 2, 3], scale=2
    ).with_output_layout("y", "nchw", "nhwc")
    image = np.arange(24, dtype=np.uint8).reshape(1, 2, 4, 3)
    assert_close(changed.compile()(image), (image[..., ::-1] - np.float32([1, 2, 3])) / 2)


def test_converting_and_reading_from_memory(tmp_path):
    x = noise(2, 4)
    brink.convert(models.dense(tmp_path), tmp_path / "again.onnx")
    assert_close(models.by_onnxruntime(tmp_path / "again.onnx", x=x)[0], models.dense_of(x))
    xml, weights = tmp_path / "dense.xml", tmp_path / "dense.bin"
    assert brink.load(models.dense(tmp_path).read_bytes()).save(xml).files == [str(xml), str(weights)]
    weights = weights.rename(tmp_path / "elsewhere")
    for model in [brink.load(xml.read_bytes(), weights.read_bytes()), brink.load(xml, weights)]:
        assert_close(model.compile()(x), models.dense_of(x))
    with pytest.raises(brink.InvalidArgumentError, match="only for OpenVINO IR"):
        brink.load(models.dense(tmp_path), weights)


def test_bytes_do_not_take_the_weights_of_a_model_nearby(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    brink.convert(models.dense(tmp_path), "model.xml")
    with pytest.raises(brink.FileError, match="its weights are missing"):
        brink.load((tmp_path / "model.xml").read_bytes())


def test_a_pipe_is_read_once(tmp_path):
    reading, writing = os.pipe()
    os.write(writing, models.dense(tmp_path).read_bytes())
    os.close(writing)
    model = brink.load(f"/dev/fd/{reading}")
    os.close(reading)
    assert pickle.loads(pickle.dumps(model)).outputs[0].name == "y"


def test_devices_settings_and_notices(tmp_path):
    assert brink.available_devices()[0].name == "CPU"
    with pytest.warns(brink.Notice, match="emulat") as notices:
        model = brink.compile(models.dense(tmp_path), "hetero:vpu_sim,cpu", affinity={"dense": "CPU"}, counters=True)
    assert notices[0].filename == __file__
    model(noise(1, 4))
    assert {row.device for row in model.request.counters() if row.name == "dense"} == {"CPU"}
    with pytest.raises(brink.InvalidArgumentError, match=r"(?i)colour"):
        brink.compile(models.dense(tmp_path), settings={"colour": 3})


def test_offloading_uses_this_python(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    model, x = brink.load(models.dense(tmp_path), offload="Relu"), noise(2, 4)
    assert model.offloaded == [("ONNX Runtime", [("relu", "Relu")])]
    assert_close(model.compile()(x), models.dense_of(x))


def test_operator_project(tmp_path):
    files = brink.load(models.custom(tmp_path)).write_operator_project("Swish", tmp_path / "swish")
    assert files[0] == str(tmp_path / "swish/Makefile")


def test_names_stay_text_in_a_notebook(tmp_path):
    name = "<script>é&"
    model = brink.load(save_onnx(tmp_path / "m.onnx", [make_node("Neg", [name], ["y"], name)], {name: [2]}, ["y"]))
    compiled = model.compile(counters=True)
    compiled({name: [1, 2]})
    for shown in [model, compiled, compiled.request.counters(), model.placement()]:
        assert "&lt;script&gt;é&amp;" in shown._repr_html_()
        assert "<script>" not in shown._repr_html_()
    assert repr(model) == f"<brink.Model {str(tmp_path / 'm.onnx')!r} ({name}: f32[2]) -> (y: f32[2])>"


def test_import_is_light():
    script = "import numpy, sys; before = {*sys.modules}; import brink; print(*{*sys.modules} - before)"
    added = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[0] for name in added} <= {"atexit", "brink"}
