"""The GPU device on machines that are not this one: through a mock of OpenCL, or with none."""

import json
import subprocess
from pathlib import Path

import pytest
from onnx.helper import make_node

from support import noise, save_onnx


@pytest.fixture(scope="module")
def mock_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opencl")
    source = Path(__file__).with_name("mock_opencl.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libOpenCL.so.1"], check=True)
    return folder


@pytest.fixture
def mock(mock_folder, monkeypatch, tmp_path):
    """Sets a variable that the mock reads."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(mock_folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda name, value: monkeypatch.setenv(f"MOCK_{name}", str(value))


@pytest.fixture
def run(brink):
    """The arguments that run one convolution, from 0.13 MB to 0.26 MB, on the GPU."""
    nodes = [make_node("Conv", ["x", "w"], ["y"], name="stem")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [1, 8, 64, 64]}, ["y"], {"w": noise(16, 8, 1, 1)})
    return ["run", model, *brink.inputs({"x": noise(1, 8, 64, 64)}), "-d", "GPU"]


def lists_gpu(brink):
    return "GPU" in [device["name"] for device in brink.json("devices")]


def test_without_a_loader(brink, run, monkeypatch):
    (brink.folder / "libOpenCL.so.1").write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(brink.folder))
    brink.refuses(*run, saying=["needs OpenCL", "libOpenCL.so.1", "hint: install the OpenCL loader"])
    brink(*run[:-1], "CPU")
    assert not lists_gpu(brink)


@pytest.mark.parametrize("device", ["GPU", "HETERO:GPU,CPU"])
def test_without_a_driver(brink, run, monkeypatch, device):
    (brink.folder / "vendors").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(brink.folder / "vendors"))
    brink.refuses(*run[:-1], device, saying=["needs an OpenCL driver", "pocl-opencl-icd", "-d CPU"])
    brink.refuses("bench", run[1], "-d", device, "-infer_precision", "f16", saying="needs an OpenCL driver")
    planned = brink("inspect", run[1], "-d", device, "--set", "GPU_PRECISION=f16", "--json")
    assert "needs an OpenCL driver" in planned.stderr
    assert [layer["precision"] for layer in json.loads(planned.stdout)["layers"]] == ["f16"]
    assert not lists_gpu(brink)


@pytest.mark.parametrize(("only", "saying"), [(-1, "the drivers find none"), (1, "OpenCL C 1.1, and brink needs 1.2")])
def test_without_a_usable_device(brink, run, mock, only, saying):
    mock("ONLY", only)
    brink.refuses(*run, saying=[saying, "hint:"])


def test_a_card_is_preferred_and_the_others_can_be_chosen(brink, run, mock):
    assert "GPU is the OpenCL device Mock card (Mock)\n" in brink(*run).stderr
    assert "Mock built-in (Mock)\n" in brink(*run, "--set", "DEVICE_ID=1").stderr
    assert "which is a CPU and not a GPU" in brink(*run, "--set", "GPU_DEVICE=PROCESSOR").stderr
    brink.refuses(*run, "--set", "GPU_DEVICE=4", saying=["'4'", "0: Mock card", "2: Mock processor"])
    assert "GPU.1 is Mock built-in" in brink("devices").stdout
    assert "Mock built-in (Mock)\n" in brink(*run[:-1], "HETERO:gpu.1,CPU").stderr
    brink.refuses(*run[:-1], "GPU.1", "--set", "GPU_DEVICE=0", saying="both choose")


@pytest.mark.parametrize(("choice", "kernel"), [("card", "product_tiled"), ("built-in", "product_direct")])
def test_counters_come_from_events(brink, run, mock, choice, kernel):
    rows = brink.json("bench", *run[1:], "--counters", "-niter", 3, "--set", f"GPU_DEVICE={choice}")["counters"]
    assert [row["op"] for row in rows] == ["Transfer", "Reorder", "Conv", "Reorder", "Transfer", "Dispatch"]
    assert [row["time_us"] for row in rows[:-1]] == pytest.approx([7] * 5)
    assert (rows[2]["name"], rows[2]["kernel"], rows[2]["device"]) == ("stem", kernel, "GPU")


def test_a_numbered_gpu_takes_the_flags_of_the_gpu(brink, run, mock):
    flags = ["-d", "GPU.1", "-infer_precision", "FP16", "-nstreams", "GPU:1", "-cache_dir", "kept", "-niter", 1]
    assert "as f16" in brink("bench", run[1], *flags).stderr
    assert any((brink.folder / "kept").iterdir())


def test_nothing_is_timed_without_counters(brink, run, mock):
    assert "a timed queue" not in brink("bench", *run[1:], "-niter", 1).stderr
    assert "a timed queue" in brink("bench", *run[1:], "-niter", 1, "--counters").stderr


def test_a_device_without_long_integers_refuses_what_needs_them(brink, run, mock):
    model = save_onnx(brink.folder / "top.onnx", [make_node("ArgMax", ["x"], ["y"])], {"x": [1, 8, 64, 64]}, ["y"])
    brink.refuses("run", model, *run[2:], "--set", "GPU_DEVICE=built-in", saying=["ArgMax", "64-bit integers"])


@pytest.mark.parametrize(
    ("failure", "saying"),
    [
        ("clBuildProgram -11", ["'stem'", "cannot build brink's kernel", "'Mock card'", "run out of registers"]),
        ("clCreateContext -2", ["opening 'Mock card'", "CL_DEVICE_NOT_AVAILABLE"]),
        ("clCreateBuffer -4", ["'stem'", "ran out of memory", "for weights", "GPU_PRECISION=f16"]),
        ("clEnqueueWriteBuffer -4", ["ran out of memory", "CL_MEM_OBJECT_ALLOCATION_FAILURE"]),
        ("clEnqueueNDRangeKernel -5", ["ran out of memory or of another resource", "CL_OUT_OF_RESOURCES"]),
        ("clFinish -6", ["ran out of memory while running the model"]),
        ("clWaitForEvents -14", ["the OpenCL driver failed while running the model"]),
        ("clCreateKernel -9999", ["the OpenCL driver failed", "error -9999"]),
    ],
)
def test_a_failing_driver(brink, run, mock, failure, saying):
    mock("FAIL", failure)
    brink.refuses(*run, "-o", "out.npz", saying=[*saying, "model.onnx", "hint:"])
    assert not (brink.folder / "out.npz").exists()


def test_a_tensor_larger_than_one_buffer(brink, run, mock):
    mock("MEMORY", 800_000)
    brink.refuses(*run, saying=["'stem'", "f32[1,16,64,64]", "0.3 MB in one piece", "allows 0.2 MB"])


def test_requests_that_fill_the_memory(brink, run, mock):
    mock("MEMORY", 1_200_000)
    brink("bench", *run[1:], "-niter", 4, "-nireq", 2)
    brink.refuses(
        "bench", *run[1:], "-niter", 4, "-nireq", 4, saying=["ran out of memory", "of the 1.2 MB", "requests"]
    )


def builds(brink, *arguments):
    return brink(*arguments).stderr.count("mock: from source")


def test_built_programs_are_kept_for_each_device(brink, run, mock):
    assert builds(brink, *run) == len(list((brink.folder / "cache/brink/opencl").iterdir())) > 0
    assert builds(brink, *run) == 0
    assert builds(brink, *run, "--set", "GPU_DEVICE=built-in") > 0
    mock("FAIL", "clCreateProgramWithBinary -42")
    assert builds(brink, *run) > 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda kept: b"",
        lambda kept: kept[:-1],
        lambda kept: kept[:-1] + b"?",
        lambda kept: kept.replace(b"program 2 ", b"program 3 ", 1),
        lambda kept: kept.replace(b"Mock card", b"Mock cart", 1),
    ],
)
def test_a_damaged_program_is_built_again(brink, run, mock, damage):
    count = builds(brink, *run)
    assert count > 0
    for file in (brink.folder / "cache/brink/opencl").iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert [builds(brink, *run), builds(brink, *run)] == [count, 0]


def test_the_cache_can_be_moved_or_turned_off(brink, run, mock):
    assert builds(brink, *run, "--set", "CACHE_DIR=") == builds(brink, *run, "--set", "CACHE_DIR=my/kernels") > 0
    assert builds(brink, *run, "--set", "CACHE_DIR=my/kernels") == 0
    assert "cannot keep its built kernels in model.onnx" in brink(*run, "--set", "CACHE_DIR=model.onnx").stderr
    assert not (brink.folder / "cache").exists()


@pytest.mark.parametrize("setting", ["GPU_PRECISION=int8", "GPU_KERNELS=fast"])
def test_bad_settings(brink, run, setting):
    brink.refuses(*run, "--set", setting, saying=setting.split("="))
