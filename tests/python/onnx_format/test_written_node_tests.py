"""ONNX Runtime gets the same from each node test once brink has written it again."""

import re

import numpy as np
import onnx
from node_tests import node_tests
from onnx import numpy_helper
from onnx_cases import run_peer, run_written
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph, RuntimeException
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

import brink
from support import ROOT, assert_outputs_close

PEER_REFUSALS = (Fail, InvalidArgument, InvalidGraph, NoKernel, RuntimeError, RuntimeException)


def arrays(folder, side, ports):
    return {p.name: numpy_helper.to_array(onnx.load_tensor(folder / f"{side}_{i}.pb")) for i, p in enumerate(ports)}


def difference(actual, expected):
    try:
        assert_outputs_close(actual, expected, 1e-3)
    except AssertionError as error:
        return " ".join(str(error).split())[:300]
    return ""


def test_node_tests_survive_the_writer(tmp_path):
    compared, failures, written = 0, [], tmp_path / "written.onnx"
    for folder in node_tests(ROOT / "build/onnx-node-tests"):
        model = folder / "model.onnx"
        # api_test sees to it that brink refuses no more than it should.
        try:
            brink.convert(model, written)
        except brink.UnsupportedError:
            continue
        graph = onnx.load(model).graph
        inputs = arrays(folder, "input", graph.input)
        try:
            original = run_peer(model, inputs)
        except PEER_REFUSALS:
            continue
        compared += 1
        try:
            ours = run_written(written, inputs)
        except PEER_REFUSALS as error:
            failures.append(f"{folder.name}: {error}")
            continue
        if re.fullmatch(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)", folder.name):
            # Their numbers are random, so only types and shapes count.
            ours, original = ({name: np.zeros_like(array) for name, array in side.items()} for side in (ours, original))
        # ONNX Runtime gets a few of the originals wrong.
        if (problem := difference(ours, original)) and difference(ours, arrays(folder, "output", graph.output)):
            failures.append(f"{folder.name}: {problem}")
    assert not failures, "\n".join(failures)
    assert compared >= 1460, "ONNX Runtime 1.32 runs that many"
