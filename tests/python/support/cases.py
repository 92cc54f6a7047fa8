"""Real models and known pitfalls, kept outside the repository: in $BRINK_SHARED, or in ../shared."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from support.compare import assert_close, assert_within_steps
from support.tool import ROOT, load_arrays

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

    def check(self, outputs, prefix="", exact=False):
        """Compares a dict of arrays with the expected ones, within the case's own limit unless integers are `exact`."""
        expected = load_arrays(self.folder / f"{prefix}expected.npz")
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


def shared_cases(*groups, where=lambda case: True):
    """Parameters for each case in the groups (by default "corpus" and "pitfalls"), or one that is skipped."""
    if not SHARED.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason="no shared folder beside the checkout"), id="none")]
    files = sorted(file for group in groups or ("corpus", "pitfalls") for file in (SHARED / group).glob("*/case.json"))
    cases = (Case(file.parent) for file in files)
    return [pytest.param(case, id=case.name) for case in cases if where(case)]
