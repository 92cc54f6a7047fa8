"""What session_script.py does not reach."""

import json
from pathlib import Path

import numpy as np
import pytest

import brink
import brink.onnxruntime as ort
from support import assert_close, noise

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
