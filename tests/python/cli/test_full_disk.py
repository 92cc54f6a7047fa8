"""Each kind of file that the tool writes, on a disk that has no room for it."""

import resource
import signal
import subprocess

import numpy as np
import pytest
from onnx.helper import make_node

from support import PROGRAM, noise, save_onnx

COMMANDS = {
    "onnx": "convert model.onnx -o out/model.onnx",
    "ir": "convert model.onnx -o out/model.xml",
    "outputs": "run model.onnx -i x.npy -o out/y.npz",
    "stream": "stream model.onnx --axis 2 --chunk 4 -i x.npy -o out/y.npz",
    "quantized": "quantize model.onnx --calibration samples.npz -o out/model.onnx",
    "dump": "check model.onnx -i x.npy --dump out/dump.npz",
    "report": "bench model.onnx -i x.npy -niter 1 --report out/report.html",
    "trace": "bench model.onnx -i x.npy -niter 1 --trace out/trace.json",
}


def leave_no_room():
    """Writes then fail with an error, as they do on a full disk."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_earlier_files_stay_whole(brink, command):
    nodes = [make_node("Conv", ["x", "w"], ["y"])]
    save_onnx(brink.folder / "model.onnx", nodes, {"x": [1, 2, 16]}, ["y"], {"w": noise(3, 2, 3)})
    np.save(brink.folder / "x.npy", noise(1, 2, 16))
    np.savez(brink.folder / "samples.npz", x=noise(4, 1, 2, 16))
    (folder := brink.folder / "out").mkdir()
    brink(*command.split())
    earlier = {path: path.read_bytes() for path in folder.iterdir()}
    assert earlier

    arguments = [PROGRAM, *command.split()]
    done = subprocess.run(arguments, cwd=brink.folder, capture_output=True, text=True, preexec_fn=leave_no_room)
    assert done.returncode == 2
    assert "out/" in done.stderr
    assert "cannot be written" in done.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == earlier
