"""C++17 programs for OpenVINO build on brink's headers, and give what OpenVINO or ONNX Runtime gives."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node

import brink
from extensions.extension_support import c_library
from offloading.offload_support import onnx_runtime, whitening
from support import ROOT, assert_close, noise, save_onnx

PROGRAMS = Path(__file__).with_name("programs")
HEADERS = ["-I", ROOT / "include/brink/openvino", "-I", ROOT / "build/generated/openvino"]
LIBRARIES = [ROOT / "build/libbrink.a", "-lcpuinfo", "-lisal", "-lpugixml", "-lsnappy"]
ON_BRINK = [*HEADERS, *LIBRARIES, "-Wall", "-Wextra", "-Wpedantic", "-Werror"]

GAIN_NET = """<net name="gain" version="10"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="1,2,8,8" element_type="f32"/>
  <output><port id="0" precision="FP32">{0}</port></output></layer>
<layer id="1" name="amplify" type="Gain" version="custom"><data gain="2.5"/>
  <input><port id="0">{0}</port></input><output><port id="1" precision="FP32">{0}</port></output></layer>
<layer id="2" name="y" type="Negative" version="opset1">
  <input><port id="0">{0}</port></input><output><port id="1" precision="FP32">{0}</port></output></layer>
<layer id="3" name="y/sink" type="Result" version="opset1"><input><port id="0">{0}</port></input></layer>
</layers><edges>
<edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
<edge from-layer="1" from-port="1" to-layer="2" to-port="0"/>
<edge from-layer="2" from-port="1" to-layer="3" to-port="0"/>
</edges></net>""".format("<dim>1</dim><dim>2</dim><dim>8</dim><dim>8</dim>")


def ramp(*shape):
    """What the programs fill a blob with."""
    return (np.arange(np.prod(shape)) * 7 % 11).astype(np.float32).reshape(shape)


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(folder, name, flags):
    run(folder, "c++", "-std=c++17", PROGRAMS / f"{name}.cpp", *flags, "-pthread", "-o", name)
    return folder / name


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has each model as ONNX and as IR."""
    folder = tmp_path_factory.mktemp("programs")

    def save(name, *arguments):
        brink.convert(save_onnx(folder / f"{name}.onnx", *arguments), folder / f"{name}.xml")

    filters = {"w": ramp(8, 3, 3, 3) - 5}
    conv = make_node("Conv", ["image", "w"], ["convolved"], name="conv")
    total = [make_node("Add", ["convolved", "total_in"], ["total_out"]), make_node("Neg", ["total_out"], ["y"])]
    save("total", [conv, *total], {"image": [1, 3, 34, 34], "total_in": [1, 8, 32, 32]}, ["y", "total_out"], filters)
    save("filter", [conv, make_node("Abs", ["convolved"], ["y"])], {"image": [1, 3, 4, 4]}, ["y"], filters)
    nodes = [
        make_node("Transpose", ["image"], ["planes"], perm=[0, 3, 1, 2]),
        make_node("Conv", ["planes", "w"], ["convolved"], name="conv"),
        make_node("Transpose", ["convolved"], ["y"], perm=[0, 2, 3, 1]),
        make_node("ReduceSum", ["convolved", "axes"], ["sums"], keepdims=0),
        make_node("Relu", ["sums"], ["positive"]),
        make_node("NonZero", ["positive"], ["found"]),
    ]
    save("last", nodes, {"image": ["batch", 4, 5, 3]}, ["y", "found"], filters | {"axes": np.int64([2, 3])})
    lstm = make_node("LSTM", ["x", "W", "R"], ["y"], name="lstm", hidden_size=3)
    save("lstm", [lstm], {"x": ["T", 1, 2]}, ["y"], {"W": noise(1, 12, 2) / 8, "R": noise(1, 12, 3)})
    return folder


def test_a_program_with_state_and_counters(folder):
    assert run(folder, build(folder, "core_program", ON_BRINK)) == (PROGRAMS / "core_program.txt").read_text()


@pytest.mark.peers
def test_openvino_prints_the_same(folder):
    """Intel's Python package has the C++ headers and libraries too."""
    package = Path(importlib.util.find_spec("openvino").origin).parent
    [library] = package.glob("libs/libopenvino.so*")
    program = build(folder, "core_program", ["-isystem", package / "include", library, f"-Wl,-rpath,{library.parent}"])
    assert run(folder, program) == (PROGRAMS / "core_program.txt").read_text()


@pytest.fixture(scope="module")
def engine(folder):
    """Runs a part of the older program. Gives its lines by label, with blobs as arrays."""
    program = build(folder, "engine_program", ON_BRINK)

    def parsed(text):
        sizes, bar, values = text.partition("|")
        return np.float32(values.split()).reshape([*map(int, sizes.split())]) if bar else text.strip()

    def part(*arguments, cwd=folder):
        lines = (line.split(":", 1) for line in run(cwd, program, *arguments).splitlines())
        return {label: parsed(text) for label, text in lines}

    return part


def test_a_simplegpu_layer_is_executed_and_timed(engine, tmp_path):
    page = (ROOT / "docs/simplegpu.md").read_text()
    for name, language in [("gain_layer.xml", "xml"), ("gain.cl", "opencl")]:
        (tmp_path / name).write_text(page.split(f"```{language}\n")[1].split("```")[0])
    (tmp_path / "gain.xml").write_text(GAIN_NET)
    printed = engine("custom_layer", cwd=tmp_path)
    assert "Core::SetConfig({{CONFIG_KEY(CONFIG_FILE)" in printed["without it"]
    assert_close(printed["y"], -2.5 * ramp(1, 2, 8, 8))
    op, status, microseconds = printed["counter"].split()
    assert (op, status, printed["gain"]) == ("Gain", "EXECUTED", "2.5") and int(microseconds) > 0


def test_an_extension_that_comes_after_the_network(engine, tmp_path):
    (tmp_path / "extended.xml").write_text(GAIN_NET.replace("Gain", "Scale").replace("gain=", "factor="))
    assert_close(engine("extension", c_library(), cwd=tmp_path)["y"], -2.5 * ramp(1, 2, 8, 8))


def test_the_call_layer_library_turns_offloading_on(engine, tmp_path, monkeypatch):
    source, _ = whitening(tmp_path / "whitening.onnx")
    brink.convert(source, tmp_path / "extended.xml", offload="auto")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    printed = engine("extension", "libtensorflow_call_layer.so", cwd=tmp_path)
    assert_close(printed["y"], onnx_runtime(source, {"x": ramp(1, 3, 6, 6)})["y"])


def test_precisions_layouts_and_resizing(engine, folder, tmp_path):
    (tmp_path / "filter.xml").write_bytes((folder / "filter.xml").read_bytes())
    (tmp_path / "elsewhere.weights").write_bytes((folder / "filter.bin").read_bytes())
    session = onnxruntime.InferenceSession(folder / "filter.onnx")

    def filtered(images):
        return np.concatenate([session.run(None, {"image": image[None]})[0] for image in images])

    printed = engine("pictures", cwd=tmp_path)
    assert (printed["batch"], printed["outputs"]) == ("2 2", "2")
    assert_close(printed["planes"], filtered(ramp(2, 3, 4, 4)))
    assert_close(printed["interleaved"], filtered(ramp(2, 4, 4, 3).transpose(0, 3, 1, 2)))
    # Halving blends each square of four pixels.
    picture = np.rint(ramp(1, 4, 2, 4, 2, 3).mean(axis=(2, 4)))[..., ::-1] - np.float32([0, 0, 5])
    assert_close(printed["resized"].reshape(1, 2, 2, 8), filtered(picture.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1))
    assert "call allocate()" in printed["unallocated"]
    assert "'image' is U8[2,3,4,4] in NCHW, and cannot be U8[1,3,8,8] in NHWC" in printed["too large"]
    assert "setPrecision()" in printed["precision"]


def test_a_plugin_of_2019_feeds_nchw_and_reads_i32(engine, folder):
    image = ramp(2, 3, 4, 5).transpose(0, 2, 3, 1)
    y, found = onnxruntime.InferenceSession(folder / "last.onnx").run(None, {"image": image})
    printed = engine("plugin_of_2019")
    assert_close(printed["channels first"], y.transpose(0, 3, 1, 2))
    assert found.size > 0 and np.array_equal(printed["found"], found)
    rows = printed["channels first"].reshape(2, -1)
    assert [row[int(best)] for row, best in zip(rows, printed["best"].split(), strict=True)] == list(rows.max(axis=1))
    assert printed["counted"] == "1"


def test_low_latency_goes_on_from_step_to_step(engine, folder):
    [whole] = onnxruntime.InferenceSession(folder / "lstm.onnx").run(None, {"x": ramp(1, 1, 2).repeat(4, 0)})
    printed = engine("low_latency")
    for label, step in [("first", 0), ("third", 2), ("fourth", 3)]:
        assert_close(printed[label], whole[step : step + 1], name=label)
    assert [printed[label] for label in ("unstarted", "waited", "requests", "own")] == ["-11", "0", "1", "step 3"]
    assert "InferRequest::QueryState()" in printed["no request"]


def test_what_is_not_covered_does_not_compile(tmp_path):
    lines = [
        "#include <inference_engine.hpp>",
        "struct Mine : InferenceEngine::IExtension {};",
        "auto area = InferenceEngine::RESIZE_AREA;",
        "void f(InferenceEngine::InferRequest request) { request.SetBatch(2); }",
    ]
    (tmp_path / "main.cpp").write_text("\n".join(lines))
    command = ["c++", "-std=c++17", "-fsyntax-only", *HEADERS, "main.cpp"]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert re.findall(r"^(\S+):(\d+):\d+: error", errors, re.M) == [("main.cpp", line) for line in "234"]
