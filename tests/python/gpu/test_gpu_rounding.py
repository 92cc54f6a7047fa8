"""Quotients and roots are correctly rounded, also where the driver's own are not."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

from support import save_onnx


@pytest.mark.parametrize("driver_offers_it", [True, False])
def test_quotients_and_roots_equal_numpys(brink, monkeypatch, driver_offers_it):
    shim = brink.folder / "sloppy.so"
    source = Path(__file__).with_name("sloppy_opencl.c")
    subprocess.run(
        ["cc", "-shared", "-fPIC", source, "-o", shim, "-Wl,--no-as-needed", "-l:libOpenCL.so.1"], check=True
    )
    monkeypatch.setenv("LD_PRELOAD", str(shim))
    monkeypatch.setenv("XDG_CACHE_HOME", str(brink.folder / "cache"))
    if not driver_offers_it:
        monkeypatch.setenv("SLOPPY_ALWAYS", "1")

    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((2, 20000)) * 10.0 ** rng.integers(-9, 9, (2, 20000))).astype(np.float32)
    b[:1000] = np.arange(1, 1001)
    a[:1000] = b[:1000] * rng.integers(1, 1000, 1000)
    edges = np.float32([0, -0.0, 1, -3, np.inf, -np.inf, np.nan, 3e38])
    a[-64:], b[-64:] = np.repeat(edges, 8), np.tile(edges, 8)
    nodes = [
        make_node("Div", ["a", "b"], ["quotient"]),
        make_node("Reciprocal", ["b"], ["inverse"]),
        make_node("Sqrt", ["a"], ["root"]),
    ]
    model = save_onnx(
        brink.folder / "m.onnx", nodes, {"a": list(a.shape), "b": list(b.shape)}, ["quotient", "inverse", "root"]
    )
    got = brink.run(model, {"a": a, "b": b}, device="GPU")
    with np.errstate(all="ignore"):
        for name, expected in {"quotient": a / b, "inverse": 1 / b, "root": np.sqrt(a)}.items():
            np.testing.assert_array_equal(got[name], expected, err_msg=name)
