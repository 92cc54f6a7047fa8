"""Folders with a model, inputs and expected outputs: the pitfalls, and real models from outside the repository."""

import atexit
import functools
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support.compare import assert_close, assert_within_steps
from support.tool import ROOT, load_arrays, save_arrays

SHARED = Path(os.environ.get("BRINK_SHARED", ROOT.parent / "shared"))


class Case:
    def __init__(self, folder):
        self.folder = folder
        self.name = folder.name
        self.info = json.loads((folder / "case.json").read_text())
        self.model = folder / self.info["model"]
        self.format = self.model.suffix[1:]
        #: The flags that the model needs.
        self.options = self.info.get("options", [])

    def converts_to(self, target):
        return target in self.info.get("via", [target])

    @property
    def runs_whole(self):
        """Whether one plain inference on inputs() gives expected.npz."""
        return "internal_state" not in self.info

    @property
    def has_steps(self):
        """Whether it has data for running step by step, under the prefix "stream_"."""
        return (self.folder / "stream_inputs.npz").exists()

    def inputs(self, prefix=""):
        return load_arrays(self.folder / f"{prefix}inputs.npz")

    def expected(self, prefix=""):
        return load_arrays(self.folder / f"{prefix}expected.npz")

    def check(self, outputs, prefix="", exact=False):
        """Compares a dict of arrays with the expected ones, within the case's own limit unless integers are `exact`."""
        expected = self.expected(prefix)
        assert sorted(outputs) == sorted(expected)
        for name, theirs in expected.items():
            ours = outputs[name]
            if "stride" not in self.info:
                assert ours.shape == theirs.shape, name
            ours, theirs = (x.ravel()[:: self.info.get("stride")][: self.info.get("first")] for x in (ours, theirs))
            if not exact and "mismatch" in self.info:
                assert np.mean(ours != theirs) <= self.info["mismatch"], name
            elif not exact and theirs.dtype.kind != "f":
                assert_within_steps(ours, theirs, self.info.get("steps", 0), name)
            else:
                assert_close(ours, theirs, self.info.get("tolerance", 1e-4), name)


@functools.cache
def built_pitfalls():
    from pitfalls import ir_models, onnx_models, tensorflow_graphs, tflite_models

    root, cases = Path(tempfile.mkdtemp(prefix="brink-pitfalls-")), []
    atexit.register(shutil.rmtree, root)
    for kind, module in {
        "ir": ir_models,
        "onnx": onnx_models,
        "tf": tensorflow_graphs,
        "tflite": tflite_models,
    }.items():
        for build in module.PITFALLS:
            folder = root / f"{kind}_{build.__name__}"
            folder.mkdir()
            pitfall = build(folder)
            prefix, info = ("stream_", {"internal_state": True}) if pitfall.has_state else ("", {})
            save_arrays(folder / f"{prefix}inputs.npz", pitfall.inputs)
            save_arrays(folder / f"{prefix}expected.npz", pitfall.expected)
            (folder / "case.json").write_text(json.dumps({"model": pitfall.model.name, **info}))
            cases.append(Case(folder))
    return cases


def pitfall_cases(where=lambda case: True):
    """Parameters for each of the pitfalls, which are built here."""
    return [pytest.param(case, id=case.name) for case in built_pitfalls() if where(case)]


class Missing:
    """Stands for cases that are not there, and fails the test that uses it."""

    def __init__(self, folder):
        self._folder = folder

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        pytest.fail(f"{self._folder} has no case for this test; set BRINK_SHARED, or leave out the marker real_models")


def shared_cases(group="corpus", where=lambda case: True):
    """Parameters for each case in a folder of $BRINK_SHARED or ../shared, with the marker `real_models`."""
    cases = (Case(file.parent) for file in sorted((SHARED / group).glob("*/case.json")))
    named = {case.name: case for case in cases if where(case)} or {"missing": Missing(SHARED / group)}
    return [pytest.param(case, id=name, marks=pytest.mark.real_models) for name, case in named.items()]


def all_cases(where=lambda case: True):
    return pitfall_cases(where) + shared_cases(where=where)
