"""Intel's OpenVINO 2021.4 and 2022.3, each in a process of its own from build-conda."""

import functools
import json
import os
import subprocess
from pathlib import Path

import numpy as np

from support import ROOT

APIS = {"openvino-2021.4": "inference_engine", "openvino-2022.3": "runtime"}


@functools.cache
def worker(target):
    prefix = ROOT / "build-conda" / target
    script = Path(__file__).with_name("old_openvino_worker.py")
    # The wheel of 2021 links libpython.
    environment = os.environ | {"LD_LIBRARY_PATH": str(prefix / "lib")}
    return subprocess.Popen(
        [prefix / "bin/python", "-I", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    )


def run_old(target, model, steps, api=None, device="CPU"):
    """The outputs for each dict of inputs, on one request. Raises RuntimeError with what OpenVINO said."""
    files = [model.with_name(f"step{i}.npz") for i in range(len(steps))]
    for file, inputs in zip(files, steps, strict=True):
        np.savez(file, *inputs.values())
    job = {"api": api or APIS[target], "device": device, "model": str(model), "steps": list(map(str, files))}
    process = worker(target)
    print(json.dumps(job | {"inputs": list(steps[0]) if steps else []}), file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        worker.cache_clear()
        raise RuntimeError(f"{target} ended with status {process.wait()}")
    answer = json.loads(line)
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return [dict(zip(answer["outputs"], np.load(file).values(), strict=True)) for file in files]


def in_types_of(expected, outputs):
    """Unless it is asked for another type, the Inference Engine hands out integers and booleans as i32 or f32."""
    exact = {name: array.astype(expected[name].dtype) for name, array in outputs.items()}
    assert all(np.array_equal(exact[name], array, equal_nan=True) for name, array in outputs.items())
    return exact
