"""Whole models on this machine's OpenCL device."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node

import brink as package
from benchmarks import vision
from support import PROGRAM, ROOT, all_cases, assert_outputs_close, noise, save_onnx, shared_cases

HETERO = "HETERO:GPU,CPU"


def peer_outputs(model, inputs):
    session = onnxruntime.InferenceSession(model)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


@pytest.mark.parametrize("case", all_cases(where=lambda case: case.runs_whole))
def test_shared_cases(brink, case):
    # The GPU lacks only the last layer of this detector, and naming it alone shows that nothing falls back.
    device = HETERO if "DetectionOutput" in case.info.get("ops", ()) else "GPU"
    case.check(brink.run(case.model, case.inputs(), *case.options, device=device))


@pytest.mark.parametrize("case", all_cases(where=lambda case: case.has_steps))
def test_shared_cases_step_by_step(brink, case):
    flags = [*case.options, *(f"--state={read}={written}" for read, written in case.info.get("state", {}).items())]
    case.check(brink.run(case.model, case.inputs("stream_"), *flags, command="stream", device=HETERO), "stream_")


@pytest.mark.parametrize("case", shared_cases("streams"))
def test_shared_streams_in_their_largest_chunk(brink, case):
    stream = case.info["stream"]
    flags = [f"--chunk={max(stream['chunks'])}", *(f"--axis={name}={axis}" for name, axis in stream["axes"].items())]
    case.check(brink.run(case.model, case.inputs(), *flags, command="stream", device=HETERO))


@pytest.mark.parametrize("name", ["mobilenet_v3_large", "resnet18", "tiny_yolov3", "depth_pyramid"])
def test_vision_models_run_wholly_on_the_gpu(brink, name):
    generated = vision.MODELS[name]()
    model = brink.folder / "model.onnx"
    onnx.save(generated.model, model)
    assert_outputs_close(brink.run(model, generated.inputs, device="GPU"), peer_outputs(model, generated.inputs))


@pytest.fixture
def small(brink):
    """A model of any height, and an input."""
    nodes = [
        make_node("Conv", ["x", "w"], ["sums"], name="conv", pads=[1] * 4),
        make_node("Relu", ["sums"], ["features"], name="relu"),
        make_node("MaxPool", ["features"], ["y"], name="pool", kernel_shape=[2, 2]),
    ]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [1, 8, "H", 12]}, ["y"], {"w": noise(32, 8, 3, 3)})
    return model, {"x": noise(1, 8, 10, 12)}


def test_check_sees_the_layers(brink, small):
    model, inputs = small
    report = brink.json("check", model, *brink.inputs(inputs), "-d", "GPU")
    assert report["ok"]
    assert {"features", "y"} <= {layer["name"] for layer in report["layers"]}


def test_half_precision_is_asked_for_and_shown(brink, small):
    model, inputs = small
    flags = ["--set", "GPU_PRECISION=FP16", "--set", "CACHE_DIR="]
    outputs = brink.run(model, inputs, *flags, device="GPU")
    assert_outputs_close(outputs, peer_outputs(model, inputs), 2e-3)
    np.testing.assert_array_equal(outputs["y"].astype(np.float16), outputs["y"])
    for more, precision in ((flags, "f16"), ([], "f32")):
        rows = brink.json("bench", model, *brink.inputs(inputs), "-d", "GPU", "--counters", "-niter", 1, *more)
        assert {row["precision"] for row in rows["counters"] if row["name"] in ("conv", "pool")} == {precision}


def test_a_device_with_tiny_work_groups(brink, small, monkeypatch):
    if "Portable Computing Language" not in brink("devices").stdout.split(";")[0]:
        pytest.skip("only PoCL can be told to have them")
    monkeypatch.setenv("POCL_MAX_WORK_GROUP_SIZE", "8")
    model, inputs = small
    assert_outputs_close(brink.run(model, inputs, "--set", "CACHE_DIR=", device="GPU"), peer_outputs(model, inputs))
    brink.refuses("run", model, *brink.inputs(inputs), "-d", "GPU", "--set", "GPU_KERNELS=tiled", saying="has 8")


def test_what_the_gpu_lacks_is_refused_by_name_or_left_to_the_cpu(brink):
    nodes = [make_node("Neg", ["x"], ["negated"], name="neg"), make_node("Det", ["negated"], ["y"], name="volume")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [3, 3]}, ["y"])
    inputs = {"x": noise(3, 3)}
    brink.refuses("run", model, *brink.inputs(inputs), "-d", "GPU", saying=["'volume'", "no kernel", HETERO])
    assert_outputs_close(brink.run(model, inputs, device=HETERO), peer_outputs(model, inputs))


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_one_request_goes_over_many_shapes(small, precision):
    model, _ = small
    with pytest.warns(package.Notice):
        compiled = package.compile(model, "GPU", settings={"GPU_PRECISION": precision}, counters=True)
    request = compiled.create_request()
    for height in (10, 2, 31, 10):
        inputs = {"x": noise(1, 8, height, 12)}
        assert_outputs_close(request.infer(inputs), peer_outputs(model, inputs), 2e-3 if precision == "f16" else 1e-5)
        if height == 31:
            request.release_memory()


def test_sizes_that_depend_on_data_need_no_other_device(brink):
    nodes = [
        make_node("ArgMax", ["x"], ["best"]),
        make_node("Slice", ["x", "zero", "best"], ["head"]),
        make_node("Relu", ["head"], ["positive"]),
        make_node("NonZero", ["positive"], ["places"]),
        make_node("Squeeze", ["best"], ["count"]),
        make_node("Range", ["one", "count", "one"], ["steps"]),
        make_node("Add", ["steps", "steps"], ["even"]),
    ]
    constants = {"zero": np.array([0]), "one": np.array(1)}
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": ["n"]}, ["positive", "places", "even"], constants)
    inputs = {"x": np.array([1, -2, 3, 0, 9, 4], np.float32)}
    assert_outputs_close(brink.run(model, inputs, device="GPU"), peer_outputs(model, inputs))


@pytest.mark.peers
def test_the_benchmark_script(brink):
    flags = ["--brink", PROGRAM, "--products", "9x20x33", "--models", "resnet18", "--rounds", "1", "--seconds", "0.01"]
    command = [sys.executable, "-m", "benchmarks.gpu", *flags]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[0] in brink("devices").stdout
    assert [line.split()[1] for line in lines if line.startswith("| ")] == ["GFLOP/s", "9x20x33", "Model", "resnet18"]
