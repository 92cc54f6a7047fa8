import importlib
import os
import sys

import pytest

# Tests send nothing anywhere, and both of these peers would report their use.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None
# The benchmarks block OpenVINO's conversion tools for the same reason, but some tests compare with those.
importlib.import_module("benchmarks")
del sys.modules["openvino.tools.ovc"]

pytest.register_assert_rewrite("support")

from support import ROOT, Brink  # noqa: E402

# For the Python processes that tests start.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT / "build/python"), os.environ.get("PYTHONPATH")]))


@pytest.fixture
def brink(tmp_path):
    """The tool, working in the test's own folder."""
    return Brink(tmp_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failed_if_skipped_in_ci((yield))


def failed_if_skipped_in_ci(report):
    """CI has all that the tests need, so a skip there means that something has gone missing."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"no test may be skipped in CI. {report.longrepr[-1]}"
    return report
