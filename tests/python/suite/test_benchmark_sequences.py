"""The benchmarks of sequence models and open shapes, on small generated models."""

import sys
from functools import partial

import numpy as np
import onnx
import pytest
from test_benchmark_command import python, row_names

from benchmarks import decoding, open_models, report, sequences
from benchmarks.measure import Pass
from benchmarks.sessions import Runtime, Runtimes
from support import PROGRAM, ROOT

RUNTIMES, NAMES = Runtimes(ROOT / "build/python", 1, 1), ["brink", "ONNX Runtime"]


@pytest.fixture
def decoder(tmp_path):
    onnx.save(open_models.decoder(1), tmp_path / "decoder.onnx")
    return tmp_path / "decoder.onnx"


def compare(model, script):
    return sequences.compare("small", sequences.Task(lambda: [model], script), RUNTIMES, NAMES)


def off_in_brink(session):
    for logits in sequences.complete(session, 3, 2):
        yield logits * (1.001 if "brink" in sys.modules else 1)


def test_steps_with_a_cache_give_the_logits_of_the_whole_sequence(decoder):
    session = Runtime("onnxruntime", 1).load(decoder)
    whole = session(sequences.decoder_feed(sequences.tokens(9), sequences.blank_cache(session)))["logits"]
    np.testing.assert_allclose(np.stack(list(sequences.complete(session, 5, 4)), 1), whole[:, 4:], atol=1e-4)


def test_a_pass_is_compared_with_onnx_runtime(decoder):
    assert report.agrees(compare(decoder, partial(sequences.complete, prompt=3, count=2)))
    assert compare(decoder, off_in_brink).difference == pytest.approx(1e-3, rel=0.01)


def refused_by_brink(session):
    if "brink" in sys.modules:
        session({})
    yield from sequences.complete(session, 3, 1)


def test_a_refusal_is_shown_and_is_no_agreement(decoder, capsys):
    result = compare(decoder, refused_by_brink)
    assert "brink.onnxruntime: " in capsys.readouterr().err
    _, row = report.sequence_table([result])
    assert row[1] == "refused" and row[3] != "refused" and not report.agrees(result)


def test_a_quantised_model_is_judged_by_its_distance_from_the_float_one(decoder, tmp_path):
    model = onnx.load(decoder)
    for weight in model.graph.initializer:
        if len(weight.dims) == 2:
            rounded = onnx.numpy_helper.to_array(weight).astype(np.float16).astype(np.float32)
            weight.CopyFrom(onnx.numpy_helper.from_array(rounded, weight.name))
    onnx.save(model, tmp_path / "rounded.onnx")
    task = sequences.Task(lambda: [tmp_path / "rounded.onnx"], off_in_brink, lambda: [decoder])
    result = sequences.compare("small", task, RUNTIMES, NAMES)
    assert 1e-5 < result.errors["ONNX Runtime"] <= result.tolerance < result.difference


@pytest.mark.peers
def test_openvino_runs_the_same_script(decoder):
    task = sequences.Task(lambda: [decoder], partial(sequences.complete, prompt=3, count=2))
    assert sequences.compare("small", task, RUNTIMES, ["OpenVINO"]).errors["OpenVINO"] < 1e-4


def test_a_wrong_row_stays_out_of_the_mean():
    def row(name, ours, error):
        passes = {"brink": ours, "ONNX Runtime": [Pass(2, 100)]}
        return report.SequenceComparison(name, passes, {"brink": error, "ONNX Runtime": 0}, 1e-4)

    rows = [row("a", [Pass(1, 50), Pass(2, 50), Pass(9, 50)], 0), row("b", [Pass(0.25, 800)], 0)]
    *_, wrong, mean = report.sequence_table([*rows, row("c", [Pass(0.01, 1)], 1)])
    assert wrong[-4:-1] == ["", "", "1.0e+00 WRONG"]
    assert (mean[0], *mean[-4:-2]) == ("Geometric mean of 2", "2.83", "2.00")


def test_decoding_with_state_is_checked_and_counts_no_table(decoder):
    table, error, tolerance = decoding.measure(sequences.Task(lambda: [decoder], sequences.complete), RUNTIMES)
    assert 0 < error <= tolerance and len(table) == 6
    graph = onnx.load(decoder).graph
    [embedding] = [node.input[0] for node in graph.node if "input_ids" in node.input[1:]]
    weights = [onnx.numpy_helper.to_array(one).nbytes for one in graph.initializer if one.name != embedding]
    assert decoding.weight_megabytes(decoder) == pytest.approx(sum(weights) / 1e6, rel=0.01)


def test_open_shapes_measures_the_rows_that_are_named():
    rows = ["pictures", "alive_open"]
    quick = ["--brink", PROGRAM, "--rounds", "1", "--shapes", "3", "--layers", "4"]
    assert row_names(python("-m", "benchmarks.open_shapes", *quick, *rows).stdout) == ["Row", *rows]
