"""The suite's own rules: a test that cannot run fails, and does not drop out in silence."""

import os
import subprocess
import sys

import pytest

from support import ROOT

TESTS = """
import pytest
from support import shared_cases

def test_skipped():
    pytest.skip("no OpenCL")

@pytest.mark.parametrize("case", shared_cases())
def test_real(case):
    assert case.model
"""


@pytest.mark.parametrize(
    ("ci", "selection", "summary"),
    [("", "not real_models", "1 skipped, 1 deselected"), ("", "real_models", "1 failed, 1"), ("true", "", "2 failed")],
)
def test_skips_in_ci_and_missing_models_fail(tmp_path, ci, selection, summary):
    (tmp_path / "test_inner.py").write_text(TESTS)
    flags = ["-q", "-c", ROOT / "pyproject.toml", "-p", "conftest", "-p", "no:cacheprovider", "-m", selection]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *flags, tmp_path / "test_inner.py"],
        env=os.environ | {"CI": ci, "BRINK_SHARED": str(tmp_path / "absent")},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines()[-1].startswith(summary), done.stdout + done.stderr
