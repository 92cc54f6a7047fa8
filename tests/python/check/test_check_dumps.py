from pathlib import Path

import numpy as np
import pytest
from check_models import all_tensors, altered, check, node, small_network

from support import assert_close, noise, save_onnx
from support.tool import load_arrays, save_arrays

X = {"x": noise(1, 3, 12, 12)}
VERSION_1 = Path(__file__).parent / "fixtures/dump_1.npz"


@pytest.fixture
def good(brink):
    return small_network(brink.folder / "good.onnx")


def test_a_dump_is_plain_arrays_under_the_source_names(brink, good):
    assert brink.json("check", "--dump", "good.onnx", *brink.inputs(X)) == {"dump": "good.onnx_CPU_dump.npz"}
    dump = load_arrays(brink.folder / "good.onnx_CPU_dump.npz")
    expected = all_tensors(good, X) | X
    tensors = [name for name in dump if not name.startswith("brink:")]
    assert {"x", "relu1", "up", "scores"} <= set(tensors) and "conv1" not in tensors
    for name in tensors:
        assert_close(dump[name], expected[name], 1e-5, name)


@pytest.mark.parametrize(
    "flags, blamed",
    [([], "relu1"), (["-d", "REFERENCE"], "norm"), (["--layers", "all"], "norm"), (["--layers", "up"], "up")],
)
def test_blames_as_closely_as_the_dump_allows(brink, good, flags, blamed):
    brink("check", good, "--dump", "good.npz", *flags)
    check(brink, good, "--load", "good.npz")
    bad = altered(good, brink.folder / "bad.onnx", "gamma")
    assert check(brink, bad, "--load", "good.npz", status=1)["faults"] == {blamed: "error"}


def test_a_dump_of_a_narrow_device_brings_its_tolerance(brink, good):
    assert "emulated" in brink("check", good, "-d", "VPU_SIM", "--dump", "vpu.npz").stderr
    result = check(brink, good, "--load", "vpu.npz")
    assert result["reference"].endswith("good.onnx on VPU_SIM")
    assert result["by_name"]["up"]["own_max_rel"] > 1e-4


def test_takes_the_arrays_of_another_runtime(brink, good):
    save_arrays(brink.folder / "ort.npz", {f"{name}:0": array for name, array in all_tensors(good, X).items()})
    brink.refuses("check", good, "--load", "ort.npz", saying=["ort.npz", "does not hold input 'x'", "-i"])
    check(brink, good, "--load", "ort.npz", *brink.inputs(X))
    bad = altered(good, brink.folder / "bad.onnx", "w3")
    assert check(brink, bad, "--load", "ort.npz", *brink.inputs(X), status=1)["faults"] == {"conv3": "error"}


def accumulator(path, decay):
    nodes = [
        node("Mul", ["total", "decay"], "kept"),
        node("Add", ["kept", "x"], "next"),
        node("QuantizeLinear", ["next", "scale"], "y"),
    ]
    weights = {"decay": np.float32(decay), "scale": np.float32(0.25)}
    return save_onnx(path, nodes, {"x": [2], "total": [2]}, ["y", "next"], weights)


def test_reads_version_1_with_steps_state_and_scales(brink):
    flags = ["--state", "total=next", "--load", VERSION_1]
    layers = check(brink, accumulator(brink.folder / "same.onnx", 0.5), *flags)["by_name"]
    # The steps are [1, 2], [3, 4] and [5, 6].
    assert layers["total"]["reference_values"]["max"] == layers["y"]["reference_values"]["max"] == 6 + 4 / 2 + 2 / 4
    assert check(brink, accumulator(brink.folder / "other.onnx", 0.75), *flags, status=1)["first_bad"] == "kept"


def test_refuses_what_it_cannot_use(brink, good):
    brink("check", good, "--dump", "good.npz")
    dump = load_arrays(brink.folder / "good.npz")

    def refuses(arrays, saying):
        save_arrays(brink.folder / "spoilt.npz", arrays)
        brink.refuses("check", good, "--load", "spoilt.npz", saying=["spoilt.npz", saying])

    refuses(dump | {"brink:version": np.int64(2)}, "version 2")
    refuses(dump | {"brink:scales::up": np.zeros(2)}, "'brink:scales::up' is damaged")
    refuses(dump | {"brink:tensor:99999999999:up": dump["up"]}, "is damaged")
    refuses({"x": dump["x"], "other": dump["up"]}, "no tensor has the same name")
    refuses({"up": np.array({"blob": dump["up"]})}, "pickled")
    brink.refuses("check", good, "--load", good, saying="a dump is an .npz file")
    brink.refuses("check", good, "--load", "good.npz", *brink.inputs(X), saying="other data for input 'x'")
    brink.refuses("check", good, "--load", "good.npz", "--ref_d", "CPU", saying="cannot be combined")
    brink.refuses("check", good, "--load", "good.npz", "--dump", saying="cannot be combined")
