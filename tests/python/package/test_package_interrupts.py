"""Ctrl-C stops every call that blocks, and leaves the state as it was."""

import contextlib
import signal
import subprocess
import sys
import time

import numpy as np
import package_models as models
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node

import brink
import brink.onnxruntime
import brink.openvino
from support import assert_close, noise, save_onnx

#: Minutes of work.
LONG = 2**30
ONE = np.ones(1, np.float32)


def counting(folder):
    """y = total + x, after a loop of n idle turns."""
    kinds = {"i": TensorProto.INT64, "go": TensorProto.BOOL, "v": TensorProto.FLOAT, "next": TensorProto.FLOAT}
    i, go, v, following = (helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items())
    body = helper.make_graph([make_node("Abs", ["v"], ["next"])], "body", [i, go, v], [go, following])
    nodes = [make_node("Add", ["total", "x"], ["sum"]), make_node("Loop", ["n", "", "sum"], ["y"], body=body)]
    return save_onnx(folder / "counting.onnx", nodes, {"x": [1], "n": (np.int64, []), "total": [1]}, ["y", "sum"])


@contextlib.contextmanager
def interrupted():
    """An alarm stands for Ctrl-C, with the same handler."""
    earlier, start = signal.signal(signal.SIGALRM, signal.default_int_handler), time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    assert time.monotonic() - start < 10


@pytest.mark.parametrize("device", ["CPU", "REFERENCE"])
def test_calls_and_waits_stop_and_keep_the_state(tmp_path, device):
    model = brink.load(counting(tmp_path)).with_state({"total": "sum"}).compile(device, threads=1)
    assert model(ONE, 1) == 1
    for call in (model, model.infer, model.request):
        with interrupted():
            call(ONE, LONG)
    model.request.start(ONE, LONG)
    with interrupted():
        model.request.wait()
    assert model(ONE, 1) == 2


def test_studies_and_drop_ins_stop(tmp_path):
    path, feed = counting(tmp_path), {"x": ONE, "n": np.array(LONG), "total": ONE}
    model = brink.load(path)
    session = brink.onnxruntime.InferenceSession(path)
    compiled = brink.openvino.Core().compile_model(path, "CPU")
    queue = brink.openvino.AsyncInferQueue(compiled, 1)
    calls = [
        lambda: brink.check(model, inputs=feed),
        lambda: brink.quantize(model, [feed | {"x": 2 * ONE, "total": 2 * ONE}, feed]),
        lambda: brink.benchmark(model, feed),
        lambda: session.run(None, feed),
        lambda: compiled(feed),
        lambda: (queue.start_async(feed), queue.wait_all()),
    ]
    for call in calls:
        with interrupted():
            call()
    results = []
    queue.set_callback(lambda request, _: results.append(request.results[0].item()))
    queue.start_async(feed | {"n": np.array(1)})
    queue.wait_all()
    assert results == [2]
    queue.start_async(feed)
    queue[0].cancel()
    with pytest.raises(brink.CancelledError):
        queue.wait_all()


def test_one_long_layer_stops(tmp_path):
    nodes = [make_node("MatMul", ["x", "x"], ["y"])]
    model = brink.compile(save_onnx(tmp_path / "m.onnx", nodes, {"x": [6000, 6000]}, ["y"]), "REFERENCE")
    with interrupted():
        model(np.zeros((6000, 6000), np.float32))


def test_a_stream_goes_on_from_before_the_push(tmp_path):
    path, gain, x = models.filters(tmp_path), ONE, noise(1, 2, 40)
    stream = brink.load(path).streaming({"x": 2}, 1).compile("REFERENCE").create_stream()
    parts = [stream.push(x[..., :20], gain)[0]]
    with interrupted():
        stream.push(np.zeros((1, 2, 2**22), np.float32))
    parts += [stream.push(x[..., 20:])[0], stream.flush()[0]]
    assert_close(np.concatenate(parts, 2), models.by_onnxruntime(path, x=x, gain=gain)[0])


def test_a_handler_that_does_not_raise_stops_nothing(tmp_path):
    model, calls = brink.compile(counting(tmp_path), threads=1), []
    earlier = signal.signal(signal.SIGALRM, lambda *_: calls.append(1))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        turns = 2**16
        while len(calls) < 3:
            calls.clear()
            assert model(ONE, turns := 2 * turns, ONE)[0] == 2
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def test_a_script_that_is_interrupted_does_not_wait_for_its_inferences(tmp_path):
    script = f"""import brink
request = brink.compile({str(counting(tmp_path))!r}, threads=1).create_request()
request.start([1], {LONG}, [1])
raise KeyboardInterrupt"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=30, check=False)
    assert done.stderr.endswith("KeyboardInterrupt\n")
