"""Every TFLite operator on edge values, against LiteRT: on each device, and written as ONNX."""

import re
from dataclasses import replace

import numpy as np
import pytest
import tflite_edge_arrays  # noqa: F401
import tflite_edge_layers  # noqa: F401
import tflite_edge_numbers  # noqa: F401
from edge_model import CASES, built, differences

import brink
from onnx_format.onnx_cases import run_written
from support import DEVICES, ROOT

#: LiteRT has no kernel for these. test_tflite_files.py works out their results.
NOT_IN_LITERT = {"CALL", "Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D"}
#: These have no values to compare. test_random_peers.py tests their distributions.
RANDOM = {"MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"}
#: LiteRT refuses a scale on their wide integers.
NEVER_LABELLED = {"reduction-REDUCE_PROD", "reduction_of_nothing-REDUCE_PROD"}
#: ONNX Runtime's own kernels round these absolutely, not relatively.
ROUNDED_IN_ONNX_RUNTIME = {"function-LOGISTIC", "function-ELU"}


def test_every_operator_that_brink_reads_has_a_case():
    section = (ROOT / "docs/operators.md").read_text().partition("### [TFLite]")[2].partition("###")[0]
    tested = {operator for case in CASES.values() for operator in case.operators}
    assert set(re.findall(r"`(\w+)`", section)) == tested | NOT_IN_LITERT | RANDOM


def forms(m):
    """The model with known sizes, and with open ones."""
    yield brink.load(m.model.bytes())
    m.open_sizes()
    yield brink.load(m.model.bytes())


def run(model, device, inputs):
    return model.compile(device, threads=1).infer({port.name: inputs[port.name] for port in model.inputs})


@pytest.mark.peers
@pytest.mark.parametrize("name", CASES)
def test_each_device_gives_what_litert_does(name):
    m, answers = built(name)
    for model in forms(m):
        for device in DEVICES:
            assert differences(run(model, device, m.inputs), answers, CASES[name]) == [], device


@pytest.mark.peers
@pytest.mark.parametrize("name", [name for name in CASES if name not in NEVER_LABELLED])
def test_a_scale_counts_only_where_litert_reads_it(name):
    m, answers = built(name, labelled=True)
    assert differences(run(brink.load(m.model.bytes()), "REFERENCE", m.inputs), answers, CASES[name]) == []


@pytest.mark.peers
@pytest.mark.parametrize("name", [name for name in CASES if name != "reduction_of_nothing-MEAN"])
def test_onnx_runtime_gives_what_litert_does(tmp_path, name):
    """But for the mean of nothing, which ONNX leaves open: it is NaN in LiteRT, and 0 in ONNX Runtime."""
    m, answers = built(name)
    # Its Where loses the sign of a zero.
    limits = replace(CASES[name], signed_zeros=False)
    limits.absolute += 2e-7 * (name in ROUNDED_IN_ONNX_RUNTIME)
    for model in forms(m):
        if name == "angle_in_64_bits":
            with pytest.raises(brink.Error, match="ONNX Runtime has no Atan for f64"):
                model.save(tmp_path / "model.onnx")
            continue
        model.save(tmp_path / "model.onnx")
        ports = brink.load(tmp_path / "model.onnx").inputs
        inputs = {
            port.name: m.inputs[port.name] if port.name in m.inputs else np.zeros(port.shape, port.dtype)
            for port in ports
        }
        results = run_written(tmp_path / "model.onnx", inputs)
        actual = {output: results[output] for output in answers[0]}
        assert differences(actual, answers, limits) == []
