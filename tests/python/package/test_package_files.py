"""A model does not depend on its files once it is read, and is never a mix of two."""

import os
import pickle
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import brink
import brink.onnxruntime
from support import PROGRAM, noise, save_onnx

#: Two weights of this many floats are past the size up to which the package keeps a copy of the file.
LARGE = 17 * 2**20


def gains(path, gain, size):
    """y = gain * x, and z[i] = gain. No device packs such weights."""
    nodes = [make_node("Gather", ["a", "i"], ["g"]), make_node("Mul", ["g", "x"], ["y"])]
    nodes.append(make_node("Gather", ["b", "i"], ["z"]))
    weights = {"a": np.full(size, gain, np.float32), "b": np.full(size, gain, np.float32)}
    return save_onnx(path, nodes, {"x": ["n"], "i": (np.int64, ["n"])}, ["y", "z"], weights)


def gains_of(compiled, size, count=2):
    indices = np.linspace(0, size - 1, count).astype(np.int64)
    return set(np.concatenate(compiled(np.ones(count, np.float32), indices)).tolist())


def resident_bytes():
    return 1024 * int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def test_a_large_file_may_be_written_over_and_is_not_kept_in_memory(tmp_path):
    gain = 2 + 2**-20  # Not exact in 16 bits, or the CPU would make itself a narrow copy.
    path = gains(tmp_path / "large.onnx", gain, LARGE)
    before = resident_bytes()
    model = brink.load(path)
    compiled = [model.compile(device, threads=1) for device in ("CPU", "REFERENCE")]
    assert gains_of(compiled[0], LARGE) == {gain}
    assert resident_bytes() - before < 1.25 * path.stat().st_size
    session = brink.onnxruntime.InferenceSession(path)

    moved = path.rename(tmp_path / "moved.onnx")
    assert gains_of(pickle.loads(pickle.dumps(compiled[0])), LARGE) == {gain}
    with moved.open("r+b") as file:
        file.seek(-(2**20), os.SEEK_END)
        file.write(bytes(2**20))
    with pytest.raises(brink.FileError, match="has changed since the model was read"):
        pickle.dumps(model)
    moved.write_bytes(b"")
    for one in [*compiled, model.compile()]:
        assert gains_of(one, LARGE, count=3) == {gain}
    assert [port.shape for port in session.get_inputs()] == [["n"], ["n"]]


@pytest.mark.parametrize("make", ["brink.compile(path, threads=1)", "brink.onnxruntime.InferenceSession(path)"])
def test_the_weights_are_in_memory_once(tmp_path, make):
    weights = {f"w{i}": noise(1024, 1024, seed=i) for i in range(12)}
    nodes = [make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(12)]
    path = save_onnx(tmp_path / "dense.onnx", nodes, {"x0": [8, 1024]}, ["x12"], weights)
    script = f"""
import re, sys, brink.onnxruntime
def size(key):
    return 1024 * int(re.findall(key + r":\\s*(\\d+)", open("/proc/self/status").read())[0])
path, before = sys.argv[1], size("VmRSS")
model = {make}
print(size("VmHWM") - before)
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    peak = int(subprocess.check_output([sys.executable, "-c", script, path], env=environment))
    assert 0.9 < peak / path.stat().st_size < 1.5
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("scratch", [".", "absent"])
def test_the_copy_of_a_file_outlasts_it_with_or_without_a_scratch_folder(tmp_path, monkeypatch, scratch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / scratch))
    size = 2**20
    path = gains(tmp_path / "m.onnx", 2, size)
    compiled, session = brink.compile(path), brink.onnxruntime.InferenceSession(path)
    assert (f"{tmp_path}/#" in Path("/proc/self/maps").read_text()) == (scratch == ".")
    gains(path, 3, size)
    assert gains_of(pickle.loads(pickle.dumps(compiled)), size) == {2}
    session.set_providers([("BrinkExecutionProvider", {"device": "REFERENCE"})])
    assert gains_of(lambda x, i: session.run(None, {"x": x, "i": i}), size) == {2}
    compiled = session = None
    assert f"{tmp_path}/#" not in Path("/proc/self/maps").read_text()


def test_a_large_file_pickles_for_as_long_as_its_content_is_the_same(tmp_path):
    path = gains(tmp_path / "large.onnx", 2, LARGE)
    model, before = brink.load(path), path.stat()
    path.chmod(0o600)
    os.link(path, tmp_path / "link.onnx")
    assert gains_of(pickle.loads(pickle.dumps(model)).compile(threads=1), LARGE) == {2}

    # As `cp -p` does.
    with path.open("r+b") as file:
        file.seek(2**26)
        file.write(b"\xff")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    path.rename(tmp_path / "moved.onnx")
    with pytest.raises(brink.FileError, match="has changed since the model was read"):
        pickle.dumps(model)


@pytest.mark.parametrize("device", ["CPU", "REFERENCE"])
@pytest.mark.parametrize("form", ["live.onnx", "live.xml", "split.onnx"])
def test_the_tool_goes_on_while_its_model_is_written_over(tmp_path, form, device):
    width = 2**17  # Smaller files are not mapped at all.
    nodes, weights = [make_node("Mul", ["x", "g"], ["y"])], {"g": np.full((1, width, 1), 2, np.float32)}
    source = save_onnx(tmp_path / "source.onnx", nodes, {"x": [1, width, "t"]}, ["y"], weights)
    if form == "split.onnx":
        onnx.save(onnx.load(source), tmp_path / form, save_as_external_data=True, location="weights")
    else:
        brink.convert(source, tmp_path / form)
    command = [PROGRAM, "stream", tmp_path / form, "--axis", "2", "--chunk", "1", "--threads", "1", "-d", device]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tool:
        for size in (8 * width, 0, 0):
            tool.stdin.write(np.ones(width, np.float32).tobytes())
            tool.stdin.flush()
            assert np.frombuffer(tool.stdout.read(4 * width), np.float32).tolist() == [2] * width
            for path in tmp_path.iterdir():
                path.write_bytes(bytes(size))
    assert tool.returncode == 0


def test_a_model_that_is_copied_over_while_it_is_read_is_one_of_the_two(tmp_path):
    size = 2**19
    versions = [gains(tmp_path / "live.onnx", gain, size).read_bytes() for gain in (2, 3)]
    done = threading.Event()

    def copy():
        while not done.wait(0.01):
            versions.reverse()
            (tmp_path / "live.onnx").write_bytes(versions[0])

    copier = threading.Thread(target=copy)
    copier.start()
    results = []
    try:
        while len(results) < 60:
            try:
                results.append(gains_of(brink.compile(tmp_path / "live.onnx", threads=1), size, count=64))
            except (brink.FileError, brink.InvalidModelError, brink.UnsupportedError):
                continue
    finally:
        done.set()
        copier.join()
    assert all(result in ({2}, {3}) for result in results)


def test_a_pair_that_is_replaced_in_the_middle_of_a_reading_is_read_again(tmp_path):
    def export(weight):
        nodes = [make_node("Mine", ["x"], ["m"], domain="example"), make_node("Add", ["m", "w"], ["s"])]
        nodes.append(make_node("LeakyRelu", ["s"], ["y"], alpha=weight))
        path = save_onnx(tmp_path / "m.onnx", nodes, {"x": [4]}, ["y"], {"w": np.full(4, -weight, np.float32)})
        (tmp_path / "w").unlink(missing_ok=True)
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=0)
        return path

    pending = [3.0]

    def infer(x):
        if pending:
            export(pending.pop())
        return x

    model = brink.load(export(2.0), extensions=[brink.operator("Mine", infer=infer)(lambda x: x)])
    assert model.compile()(np.zeros(4, np.float32)).tolist() == [-9] * 4


def test_bytes_have_no_folder_for_external_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(gains("m.onnx", 2, 512)), "m.onnx", save_as_external_data=True, location="weights")
    assert gains_of(brink.compile("m.onnx"), 512) == {2}
    for read in (brink.load, brink.onnxruntime.InferenceSession):
        with pytest.raises(brink.FileError, match="given as bytes has no folder"):
            read(Path("m.onnx").read_bytes())
