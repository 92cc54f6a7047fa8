"""The framework's process: when it starts, how its failures read, and that it never outlives brink."""

import os
import shlex
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import numpy as np
import pytest
from offload_support import AUTO, FIXTURES, inverse, node, onnx_runtime, whitening

from support import PROGRAM, assert_outputs_close, noise, save_onnx
from tensorflow_formats import text_graph


@pytest.fixture
def fake_framework(tmp_path, monkeypatch):
    """Puts Python code in place of the onnxruntime module. It first writes its process's id to the file `pid`."""

    def install(code):
        (tmp_path / "modules").mkdir()
        note = f"import os, time\nopen('{tmp_path}/pid.new', 'w').write(str(os.getpid()))\n"
        note += f"os.rename('{tmp_path}/pid.new', '{tmp_path}/pid')\n"
        (tmp_path / "modules/onnxruntime.py").write_text(note + code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "modules"))

    return install


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize("command", ["run", "bench", "check", "convert"])
def test_a_stored_piece_does_not_run_without_the_flag(brink, fake_framework, command):
    fake_framework("")
    model = FIXTURES / "onnx_runtime_1.onnx"
    flags = {"run": brink.inputs({"x": noise(3, 3)}), "check": ["-d", "CPU"]}.get(command, [])
    brink.refuses(command, model, *flags, saying=["offloaded to ONNX Runtime", f"brink run {model} --offload auto"])
    description = brink.json("inspect", model)
    assert description["offloaded"][0]["nodes"] == [{"name": "y", "op": "Inverse"}]
    assert [entry["op"] for entry in description["unsupported"]] == ["Offload"]
    assert not (brink.folder / "pid").exists()


def test_no_framework_starts_for_a_model_that_needs_none(brink, fake_framework):
    fake_framework("")
    save_onnx(brink.folder / "model.onnx", [node("Relu", "x", "y")], {"x": [3]}, ["y"])
    assert brink.json("inspect", "model.onnx", *AUTO)["offloaded"] == []
    assert not (brink.folder / "pid").exists()


def test_modules_beside_the_model_are_not_imported(brink):
    model, inputs = whitening(brink.folder / "model.onnx")
    for module in ("onnxruntime", "numpy", "socket"):
        (brink.folder / f"{module}.py").write_text("raise SystemExit('imported')")
    assert_outputs_close(brink.run(model, inputs, *AUTO), onnx_runtime(model, inputs))


@pytest.mark.parametrize(
    ("fixture", "package"),
    [
        ("onnx_runtime_1.onnx", "onnxruntime"),
        ("tensorflow_1.xml", "tensorflow"),
        ("litert_1.xml", "ai-edge-litert"),
    ],
)
def test_a_missing_framework_says_what_to_install(brink, monkeypatch, fixture, package):
    venv.create(brink.folder / "bare", symlinks=True)
    monkeypatch.setenv("PATH", str(brink.folder / "bare/bin"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    advice = [f"{brink.folder}/bare/bin/python3 -m pip install {package}\n", "--offload_python PATH"]
    brink.refuses("bench", FIXTURES / fixture, *AUTO, saying=advice)


def test_python_by_path(brink, monkeypatch):
    model, inputs = whitening(brink.folder / "model.onnx")
    monkeypatch.setenv("PATH", str(brink.folder))
    brink.refuses("convert", model, *AUTO, saying=["python3 cannot be started", "pip install onnxruntime"])
    for python in (sys.executable, Path(sys.executable).parents[1]):
        assert_outputs_close(brink.run(model, inputs, *AUTO, "--offload_python", python), onnx_runtime(model, inputs))
    brink.refuses("convert", model, *AUTO, "--offload_python", ".", saying="has no bin/python3")
    brink.refuses("convert", model, *AUTO, "--offload_python", model, saying="model.onnx cannot be started")


@pytest.mark.parametrize(
    ("code", "saying"),
    [
        ("def SessionOptions(): print('goodbye', flush=True); os.kill(os.getpid(), 9)", ["signal 9", "| goodbye"]),
        ("os._exit(3)", "exited with status 3"),
        ("raise RuntimeError('built for another NumPy')", ["built for another NumPy", "pip install onnxruntime"]),
    ],
)
def test_a_crash_is_an_error(brink, fake_framework, code, saying):
    model, _ = whitening(brink.folder / "model.onnx")
    fake_framework(code)
    assert "ONNX Runtime" in brink.refuses("convert", model, *AUTO, saying=saying)


def test_a_hang_is_an_error(brink, fake_framework):
    model, _ = whitening(brink.folder / "model.onnx")
    fake_framework("time.sleep(1000)")
    brink.refuses("convert", model, *AUTO, "--offload_timeout", "0.5", saying=["within 0.5 s", "--offload_timeout"])
    pid = brink.folder / "pid"
    assert not (pid.exists() and is_running(pid.read_text()))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stuck_framework_ends_with_brink(brink, fake_framework, ending):
    model, _ = whitening(brink.folder / "model.onnx")
    fake_framework("import ctypes; ctypes.PyDLL(None).sleep(1000)")  # It holds the interpreter's lock.
    with subprocess.Popen(
        [PROGRAM, "inspect", model, *AUTO], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as tool:
        has_started = eventually((brink.folder / "pid").exists)
        tool.send_signal(ending)
    assert has_started
    pid = int((brink.folder / "pid").read_text())
    if not eventually(lambda: not is_running(pid)):
        os.kill(pid, signal.SIGKILL)
        pytest.fail("the framework's process outlived brink")


def test_values_that_the_framework_refuses(brink):
    nodes = [node("Gather", "x i", "picked"), node("Neg", "picked", "y")]
    save_onnx(brink.folder / "model.onnx", nodes, {"x": [3], "i": (np.int64, [1])}, ["y"])
    flags = brink.inputs({"x": noise(3), "i": np.array([7])})
    saying = ["model.onnx", "node 'picked' (Gather)", "ONNX Runtime says", "idx=7"]
    brink.refuses("run", "model.onnx", *flags, "--offload", "Gather", saying=saying)


def test_an_operator_that_the_framework_lacks_too(brink):
    nodes = [inverse("x", "a"), node("Warp", "a", "y", domain="mine")]
    save_onnx(brink.folder / "model.onnx", nodes, {"x": [3, 3]}, ["y"])
    saying = ["Warp (node 'y'): ONNX Runtime says", "brink new-op model.onnx Warp"]
    assert "--offload auto" not in brink.refuses("convert", "model.onnx", *AUTO, saying=saying)


def test_an_input_that_nothing_can_stand_in_for(brink):
    nodes = [
        text_graph.placeholder("file", dtype="DT_STRING"),
        text_graph.node("image", "Abs", "file", T="type: DT_FLOAT"),
        text_graph.node("y", "Relu", "image", T="type: DT_FLOAT"),
    ]
    saying = ["brink has no string tensors; it cannot be offloaded", "--input image"]
    message = brink.refuses("convert", text_graph.save(brink.folder, *nodes), *AUTO, saying=saying)
    assert message.count("hint: ") == 1


def test_ir_has_no_framework(brink):
    model = save_onnx(brink.folder / "model.onnx", [node("Relu", "x", "y")], {"x": [3]}, ["y"])
    brink.refuses("inspect", brink.convert(model, "xml"), "--offload", "ReLU", saying="IR has no framework")


def test_the_error_lists_ways_out_that_work(brink):
    _, inputs = whitening(brink.folder / "my model.onnx")
    feed = brink.inputs(inputs)
    message = brink.refuses("run", "my model.onnx", *feed, saying="Inverse (node 'head/inverse')")
    hints = [line.removeprefix("  hint: ") for line in message.splitlines() if line.startswith("  hint: ")]
    offload, skeleton, extension, kernel, cut = (shlex.split(hint.partition(": brink ")[2]) for hint in hints)
    brink(*offload, *feed)
    brink(*cut)
    brink(*skeleton)
    assert extension[-2:] == ["-l", "EXTENSION.so"]
    assert kernel[-4:] == ["-d", "GPU", "-c", "LAYERS.xml"]
    description = brink("inspect", "my model.onnx").stdout
    assert all(hint in description for hint in hints)
