"""brink in ONNX Runtime's place, under code that imports onnxruntime itself."""

import subprocess
import sys

import pytest
from dropin_models import python_blocks

import brink.onnxruntime

LIBRARY = """
import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

def answer():
    session = onnxruntime.InferenceSession("sum.onnx")
    try:
        session.run(None, {})
    except InvalidArgument:
        ones = np.ones((1, 2), np.float32)
        return onnxruntime.get_build_info().split()[0], session.run(["y"], {"x": ones, "sum_in": ones})[0].tolist()
"""
SCRIPT = """
import multiprocessing, sys
import library

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(library.answer(), pool.apply(library.answer), sys.argv[1:])
    sys.exit(7)
"""
ANSWER = "('brink', [[-2.0, -2.0]])"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("command", [["app/script.py"], ["-m", "script"]])
def test_a_script_its_imports_and_its_workers_get_brink(models, command):
    (folder := models / "app" if len(command) == 1 else models).mkdir(exist_ok=True)
    (folder / "library.py").write_text(LIBRARY)
    (folder / "script.py").write_text(SCRIPT)
    done = python("-m", "brink.onnxruntime", *command, "-m", "--help")
    assert (done.returncode, done.stdout.strip()) == (7, f"{ANSWER} {ANSWER} ['-m', '--help']"), done.stderr


def test_the_call_in_the_manual(models):
    (models / "library.py").write_text(LIBRARY)
    done = python("-c", python_blocks("drop-in.md")[-1] + "import library; print(library.answer())")
    assert done.stdout.strip() == ANSWER, done.stderr


def test_it_is_too_late_once_onnx_runtime_is_imported():
    import onnxruntime

    with pytest.raises(brink.InvalidArgumentError, match="hint: call"):
        brink.onnxruntime.install()
    assert sys.modules["onnxruntime"] is onnxruntime


def test_a_missing_script_is_named(models):
    done = python("-m", "brink.onnxruntime", "absent.py")
    assert done.returncode == 2 and "'absent.py'" in done.stderr
