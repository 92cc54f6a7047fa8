"""The benchmarks of sequence models and open shapes, on small generated models."""

import sys
from functools import partial

import numpy as np
import onnx
import pytest
from test_benchmark_command import python, row_names

from benchmarks import open_models, report, sequences
from benchmarks.measure import Pass
from benchmarks.sessions import Runtime, Runtimes, ScriptError
from support import PROGRAM, ROOT


@pytest.fixture
def decoder(tmp_path):
    onnx.save(open_models.decoder(1), tmp_path / "decoder.onnx")
    return tmp_path / "decoder.onnx"


def compare(model, script):
    return sequences.compare("small", sequences.Task(lambda: [model], script), Runtimes(ROOT / "build/python", 1, 1))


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


def test_a_refusal_names_the_runtime(tmp_path):
    with pytest.raises(ScriptError, match=r"brink\.onnxruntime: .*absent\.onnx"):
        compare(tmp_path / "absent.onnx", sequences.embed)


def test_a_wrong_row_stays_out_of_the_mean():
    theirs = [Pass(2, 100)]
    *_, wrong, mean = report.sequence_table(
        [
            report.SequenceComparison("a", [Pass(1, 50), Pass(2, 50), Pass(9, 50)], theirs, 0, 1e-4),
            report.SequenceComparison("b", [Pass(0.25, 800)], theirs, 0, 1e-4),
            report.SequenceComparison("c", [Pass(0.01, 1)], theirs, 1, 1e-4),
        ]
    )
    assert wrong[-3:] == ["", "", "1.0e+00 WRONG"]
    assert (mean[0], *mean[-3:-1]) == ("Geometric mean of 2", "4.00 / 2.83", "2.00")


def test_open_shapes_measures_the_rows_that_are_named():
    rows = ["pictures", "alive_open"]
    quick = ["--brink", PROGRAM, "--rounds", "1", "--shapes", "3", "--layers", "4"]
    assert row_names(python("-m", "benchmarks.open_shapes", *quick, *rows).stdout) == ["Row", *rows]
