"""What session_script.py does not reach."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import brink
import brink.onnxruntime as ort
from support import assert_close, noise, save_onnx

pytestmark = pytest.mark.usefixtures("models")

FEED = {"x": noise(1, 2), "sum_in": noise(1, 2, seed=1)}
SUM = FEED["x"] + FEED["sum_in"]


def test_provider_options_choose_the_device():
    with pytest.warns(brink.Notice, match="VPU_SIM"):
        session = ort.InferenceSession("sum.onnx", providers=[("BrinkExecutionProvider", {"device": "VPU_SIM"})])
    assert session.get_providers() == ["BrinkExecutionProvider", "CPUExecutionProvider"]
    [rounded] = session.run(["sum_out"], FEED)
    assert 0 < np.abs(rounded - SUM).max() < 1e-2
    session.set_providers(["CPUExecutionProvider"])
    assert np.array_equal(session.run(["sum_out"], FEED)[0], SUM)
    with pytest.raises(ValueError, match="tensor_bits"):
        session.set_providers(["BrinkExecutionProvider"], [{"tensor_bits": 8}])


def test_a_provider_that_brink_lacks_is_named():
    with pytest.warns(brink.Notice, match="brink has no CUDAExecutionProvider"):
        session = ort.InferenceSession("sum.onnx", providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_the_profile_and_the_optimised_model_are_written():
    options = ort.SessionOptions()
    options.enable_profiling, options.optimized_model_filepath = True, "optimised.onnx"
    session = ort.InferenceSession("classifier.onnx", options)
    feed = {"image": noise(1, 3, 8, 8)}
    assert_close(ort.InferenceSession("optimised.onnx").run(None, feed)[0], session.run(None, feed)[0])
    assert "Conv" in [event["args"]["op_name"] for event in json.loads(Path(session.end_profiling()).read_text())]


def test_a_misspelt_option_or_output_is_refused():
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 1
    with pytest.raises(ValueError, match="no output 'sum': it has 'y', 'sum_out'"):
        ort.InferenceSession("sum.onnx").run(["sum"], FEED)


@pytest.mark.parametrize("version", [None, 0, 300, -2])
def test_shapes_and_metadata_are_as_the_file_declares(version):
    nodes = [helper.make_node("NonZero", ["x"], ["found"]), helper.make_node("Squeeze", ["x"], ["rest"])]
    model = onnx.load(save_onnx("declared.onnx", nodes, {"x": ["batch", "?", -1]}, []))
    model.graph.output.append(helper.make_tensor_value_info("found", onnx.TensorProto.INT64, [3, "count"]))
    model.graph.output.append(helper.make_tensor_value_info("rest", onnx.TensorProto.FLOAT, ["rows", 300]))
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string = "maker", "example", "A test", "é"
    helper.set_model_props(model, {"labels": "cat,dog"})
    if version is not None:
        model.model_version = version

    def described(package):
        session = package.InferenceSession(model.SerializeToString())
        about = session.get_modelmeta()
        fields = ["producer_name", "domain", "version", "description", "graph_name", "graph_description"]
        fields.append("custom_metadata_map")
        return [str(port) for port in session.get_inputs() + session.get_outputs()], [
            getattr(about, one) for one in fields
        ]

    assert described(ort) == described(onnxruntime)


@pytest.mark.parametrize("package", [ort, onnxruntime])
def test_an_overridden_size_outlasts_a_change_of_providers(package):
    path = save_onnx("open.onnx", [helper.make_node("Neg", ["x"], ["y"])], {"x": ["batch", 2]}, ["y"])
    options = package.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 1)
    session = package.InferenceSession(path, options)
    session.set_providers(["CPUExecutionProvider"])
    assert session.get_inputs()[0].shape == [1, 2]
    assert_close(session.run(None, {"x": SUM.tolist()})[0], -SUM)


@pytest.mark.parametrize("package", [ort, onnxruntime])
def test_a_cache_that_is_fed_back_grows_and_its_earlier_values_stay(package):
    past, present = ([f"{word}{i}" for i in range(60)] for word in ("past", "present"))
    nodes = [helper.make_node("Concat", [a, "x"], [b], axis=0) for a, b in zip(past, present, strict=True)]
    inputs = {"x": [1, 2]} | {name: ["length", 2] for name in past}
    session = package.InferenceSession(save_onnx("cache.onnx", nodes, inputs, present))
    first, rows = noise(60, 1, 2), noise(5, 2, seed=1)
    caches = [list(first)]
    for row in rows:
        caches.append(session.run(None, {"x": row[None], **dict(zip(past, caches[-1], strict=True))}))
    for length, cache in enumerate(caches):
        assert np.array_equal(cache, [np.concatenate([start, rows[:length]]) for start in first])


@pytest.mark.parametrize("package", [ort, onnxruntime])
def test_memory_is_bound_by_its_address(package):
    session, result = package.InferenceSession("sum.onnx"), np.zeros((1, 2), np.float32)
    binding = package.IOBinding(session)
    binding.bind_input("x", "cpu", 0, np.float32, (1, 2), FEED["x"].ctypes.data)
    binding.bind_input("sum_in", "cpu", 0, onnx.TensorProto.FLOAT, (1, 2), FEED["sum_in"].ctypes.data)
    binding.bind_output("sum_out", "cpu", 0, np.float32, result.shape, result.ctypes.data)
    session.run_with_iobinding(binding)
    assert_close(result, SUM)


@pytest.mark.parametrize("package", [ort, onnxruntime])
def test_what_onnx_runtime_lets_pass(package):
    path = save_onnx("gain.onnx", [helper.make_node("Mul", ["x", "gain"], ["y"])], {"x": [1, 2], "gain": []}, ["y"])
    options, run_options = package.SessionOptions(), package.RunOptions()
    options.execution_order = package.ExecutionOrder.DEFAULT
    run_options.add_run_config_entry("disable_synchronize_execution_providers", "0")
    session = package.InferenceSession(path, options, provider_options=[{}])
    assert_close(session.run(None, {"x": SUM, "gain": np.float32([3])}, run_options)[0], 3 * SUM)


def test_an_unknown_keyword_is_named():
    with pytest.warns(brink.Notice, match="'provider' has no effect"):
        ort.InferenceSession("sum.onnx", provider=["CPUExecutionProvider"])


@pytest.mark.parametrize("package", [ort, onnxruntime])
def test_an_output_that_is_listed_twice_comes_twice(package):
    nodes = [helper.make_node("Neg", ["x"], ["y"]), helper.make_node("Abs", ["x"], ["z"])]
    session = package.InferenceSession(save_onnx("twice.onnx", nodes, {"x": [1, 2]}, ["y", "y", "z", "y"]))
    assert [port.name for port in session.get_outputs()] == ["y", "y", "z", "y"]
    assert_close(np.stack(session.run(None, {"x": SUM})), np.stack([-SUM, -SUM, abs(SUM), -SUM]))


@pytest.mark.parametrize("package", [ort, onnxruntime])
def test_a_bound_output_is_filled_by_each_run(package):
    session = package.InferenceSession("sum.onnx")
    binding, x = session.io_binding(), package.OrtValue.ortvalue_from_shape_and_type([1, 2], onnx.TensorProto.FLOAT)
    binding.bind_ortvalue_input("x", x)
    binding.bind_cpu_input("sum_in", FEED["sum_in"])
    binding.bind_output("sum_out")
    session.run_with_iobinding(binding)
    held = binding.get_outputs()[0]
    x.update_inplace(FEED["x"])
    session.run_with_iobinding(binding)
    assert_close(held.numpy(), SUM)


def test_the_version_is_that_of_the_api():
    assert ort.__version__.split(".")[:2] == onnxruntime.__version__.split(".")[:2]
    assert f"brink {brink.__version__}" in ort.get_build_info()
