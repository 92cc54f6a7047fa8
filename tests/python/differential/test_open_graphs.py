"""Random graphs with open sizes: one request over many shapes, against ONNX Runtime.

BRINK_SEEDS=FIRST:END chooses other graphs, as BRINK_SEEDS=0:5000 for a long run.
"""

import os
from collections import Counter

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from open_graphs import REFUSALS, REGULAR_RUNS, OpenGraph, reference_session
from open_rules import RULES
from random_graphs import F32_TOLERANCE

import brink

USUAL_SEEDS = "0:100"
SEEDS = range(*map(int, os.environ.get("BRINK_SEEDS", USUAL_SEEDS).split(":")))
#: The shapes grow, shrink and return. A regular run follows each of the others, which may fail.
ORDER = [0, 1, 2, 0, 4, 3, 5, 2, 6, 1, 7, 0]


class Pad(OpRun):
    """NumPy's, which reflects again and again where ONNX's own refuses a short axis."""

    def _run(self, x, pads, value=0, mode=None):
        return (np.pad(x, pads.reshape(2, -1).T, mode, **({"constant_values": value} if mode == "constant" else {})),)


class DequantizeLinear(OpRun):
    """ONNX's own starts at opset 19."""

    def _run(self, x, scale, zero, **_):
        return ((x.astype(np.float32) - zero) * scale,)


def attempt(refusals, function, *arguments):
    try:
        return function(*arguments)
    except refusals as error:
        return error


def answers_of_onnx_runtime(graph):
    """The outputs or the refusal, by run."""
    session = reference_session(graph.model())
    return {run: attempt(REFUSALS, session.run, None, graph.feed(run)) for run in set(ORDER) - graph.unjudged_runs}


def check(seed, device, threads=1):
    graph = OpenGraph(seed, RULES)
    model, expected = graph.model(), answers_of_onnx_runtime(graph)
    request = brink.compile(model.SerializeToString(), device, threads=threads).create_request()
    # All are run before any is compared, so a result that a later run overwrites is seen too.
    results = [attempt(brink.Error, request.infer, graph.feed(run)) for run in ORDER]
    for step, (run, actual) in enumerate(zip(ORDER, results, strict=True)):
        if run not in expected:
            continue
        wanted, feed = expected[run], graph.feed(run)
        where = f"step {step}, run {run}, on { {name: array.shape for name, array in feed.items()} }"
        if isinstance(refusal := wanted, Exception):
            assert run >= REGULAR_RUNS, f"{where}: {refusal}"
            # ONNX Runtime refuses many an empty tensor that has a result, and ONNX's evaluator is no better at them.
            if isinstance(actual, Exception) or graph.has_empty_tensor(run):
                continue
            wanted = attempt(Exception, ReferenceEvaluator(model, new_ops=[Pad, DequantizeLinear]).run, None, feed)
            assert not isinstance(wanted, Exception), f"{where}: only brink accepts it: {refusal}; {wanted}"
        assert not isinstance(actual, Exception), f"{where}: {actual}"
        assert list(actual) == graph.outputs
        tolerance = F32_TOLERANCE * graph.largest_value(run)
        for (name, tensor), reference in zip(actual.items(), wanted, strict=True):
            assert (tensor.dtype, tensor.shape) == (reference.dtype, reference.shape), f"{name} at {where}"
            np.testing.assert_allclose(tensor, reference, rtol=0, atol=tolerance, err_msg=f"{name} at {where}")


@pytest.mark.parametrize("seed", SEEDS)
def test_on_the_cpu(seed):
    check(seed, "CPU", threads=1 + seed % 2)


@pytest.mark.parametrize("seed", SEEDS[::10])
def test_on_the_reference_device(seed):
    check(seed, "REFERENCE")


# PoCL takes seconds to build the kernels that the first graphs need.
@pytest.mark.parametrize("seed", SEEDS[20::30])
def test_on_the_gpu(seed):
    if "GPU" not in (device.name for device in brink.available_devices()):
        pytest.skip("no OpenCL device")
    check(seed, "HETERO:GPU,CPU")


def test_the_usual_seeds_use_every_rule_and_every_kind_of_run():
    """A rule that ONNX Runtime always refused would drop out in silence."""
    rules, runs = set(), Counter()
    for graph in (OpenGraph(seed, RULES) for seed in range(*map(int, USUAL_SEEDS.split(":")))):
        rules |= {name for name, result in graph.applied if result in graph.needed}
        for run, answer in answers_of_onnx_runtime(graph).items():
            runs[
                "refused" if isinstance(answer, Exception) else "empty" if graph.has_empty_tensor(run) else "full"
            ] += 1
    assert rules == {function.__name__ for function, *_ in RULES}
    assert runs["refused"] >= 10 and runs["empty"] >= 10 and runs["full"] >= 600, runs
