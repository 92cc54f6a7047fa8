"""State, counters, threads and inferences in the background."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import package_models as models
import pytest
from onnx.helper import make_node

import brink
from support import assert_close, noise, save_onnx

FOR_EVER = 2**40


@pytest.fixture
def summing(tmp_path):
    return brink.load(models.accumulator(tmp_path)).with_state({"total": "next"}).compile()


def test_a_model_and_each_request_keep_their_own_state(summing, tmp_path):
    request = summing.create_request()
    assert [summing([1, 2]).tolist() for _ in range(2)] == [[-1, -2], [-2, -4]]
    assert request([5, 5]).tolist() == [-5, -5]
    assert summing.request.get_state("total").tolist() == [2, 4]

    summing.request.save_state(tmp_path / "state")
    request.load_state(tmp_path / "state")
    assert request([1, 1]).tolist() == [-3, -5]
    request.set_state("total", [10, 20])
    request.get_states()["total"][:] = 0
    with pytest.raises(brink.InvalidArgumentError, match="there is no state 'wrong'"):
        request.set_states({"total": [0, 0], "wrong": [0, 0]})
    assert request([1, 1]).tolist() == [-11, -21]
    request.reset_state()
    assert request([1, 1]).tolist() == [-1, -1]


def test_all_shapes_share_one_block_of_memory_that_can_be_given_back(tmp_path):
    def resident_megabytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    nodes = [make_node("Mul", ["x", "w"], ["outer"]), make_node("ReduceMax", ["outer"], ["y"], keepdims=0)]
    weights = np.linspace(0, 1, 4000, dtype=np.float32)
    model = save_onnx(tmp_path / "m.onnx", nodes, {"x": ["n", 1]}, ["y"], {"w": weights})
    request = brink.compile(model, threads=1).create_request()
    before = resident_megabytes()
    for rows in [*range(2490, 2500), 2490]:
        assert request(np.full((rows, 1), rows, np.float32)) == rows
    assert 35 < resident_megabytes() - before < 60
    request.release_memory()
    assert resident_megabytes() - before < 10
    assert request(np.full((2495, 1), 3, np.float32)) == 3


def test_counters(tmp_path):
    model = brink.compile(models.dense(tmp_path), counters=True)
    model(noise(2, 4))
    step = next(row for row in model.request.counters() if "dense" in row.origins)
    assert (step.status, step.device, step.precision, step.runs) == ("executed", "CPU", "f32", 1)
    with pytest.raises(brink.InvalidArgumentError, match="no counters"):
        brink.compile(models.dense(tmp_path)).request.counters()


def test_many_threads_call_one_model(tmp_path):
    model = brink.compile(models.dense(tmp_path), threads=1)
    inputs = [noise(1 + seed % 3, 4, seed=seed) for seed in range(300)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(model, inputs), strict=True):
            assert_close(y, models.dense_of(x))


def test_other_threads_run_during_an_inference_but_cannot_share_its_request(tmp_path):
    request = brink.compile(models.endless(tmp_path), threads=1).create_request()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(request, FOR_EVER)
        with pytest.raises(brink.InvalidArgumentError, match="in use by another call"):
            while not running.done():
                request.set_inputs()
        while not running.done():
            request.cancel()
        assert isinstance(running.exception(), brink.CancelledError)
    assert request(3) == 3


def test_a_callback_gets_the_results_and_may_start_again(summing):
    seen = []

    def on_done(request, error):
        seen.append((request.outputs["y"][0], error, threading.current_thread() is threading.main_thread()))
        if len(seen) < 3:
            request.start([1, 1], callback=on_done)

    request = summing.create_request()
    request.start([1, 1], callback=on_done)
    assert request.wait()
    assert seen == [(-1, None, False), (-2, None, False), (-3, None, False)]


def test_wait_raises_what_the_callback_raised(summing):
    request = summing.create_request()
    request.start([1, 1], callback=lambda request, error: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        request.wait()
    assert request.wait()


def test_timeouts_and_cancelling(tmp_path):
    request, errors = brink.compile(models.endless(tmp_path), threads=1).create_request(), []
    request.start(FOR_EVER, callback=lambda request, error: errors.append(error))
    assert not request.wait(0)
    assert not request.wait(0.01)
    with pytest.raises(brink.InvalidArgumentError, match="still running"):
        request(1)
    request.cancel()
    with pytest.raises(brink.CancelledError):
        request.wait()
    assert [type(error) for error in errors] == [brink.CancelledError]


def test_a_request_that_is_dropped_still_calls_back(summing):
    done = threading.Event()
    summing.create_request().start([1, 1], callback=lambda request, error: done.set())
    assert done.wait(60)


@pytest.mark.parametrize(
    ("ending", "printed"),
    [
        ("request.start(1000, callback=lambda request, error: print(request.outputs['y']))", "1000.0\n"),
        ("def again(request, error): request.start(9, callback=again)\nagain(request, None)", ""),
        ("def spin():\n  while True: request(9)\nthreading.Thread(target=spin, daemon=True).start(); model(9999)", ""),
        (
            "request.start(2**40); threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()\n"
            "try: request.wait()\nexcept KeyboardInterrupt: request.cancel(); print('stopped')",
            "stopped\n",
        ),
    ],
    ids=["unwaited", "restarting", "daemon", "interrupted"],
)
def test_a_script_ends_cleanly(tmp_path, ending, printed):
    start = "import brink, signal, sys, threading\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    start += "model = brink.compile(sys.argv[1]); request = model.create_request()\n"
    command = [sys.executable, "-c", start + ending, models.endless(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, printed, "")


def test_recurrent_state(tmp_path):
    node = make_node("RNN", ["x", "w", "r"], ["y"], hidden_size=3)
    weights = {"w": noise(1, 3, 2), "r": noise(1, 3, 3)}
    path, x = save_onnx(tmp_path / "rnn.onnx", [node], {"x": ["T", 1, 2]}, ["y"], weights), noise(6, 1, 2)
    model = brink.load(path).with_recurrent_state().compile()
    assert_close(np.concatenate([model(x[:2]), model(x[2:])]), models.by_onnxruntime(path, x=x)[0])


def test_calls_go_back_to_the_models_request_after_an_overlap(tmp_path):
    entered, may_end = threading.Semaphore(0), {1: threading.Event(), 2: threading.Event()}

    @brink.operator("Swish")
    def gate(x):
        if event := may_end.get(x[0, 0]):
            entered.release()
            assert event.wait(60)
        return x

    model = brink.load(models.custom(tmp_path), extensions=gate).compile()
    with ThreadPoolExecutor(2) as pool:
        calls = {}
        for value in may_end:
            calls[value] = pool.submit(model, np.full((2, 3), value, np.float32))
            assert entered.acquire(timeout=60)
        for value, event in may_end.items():
            event.set()
            calls[value].result()
    model(x := noise(2, 3))
    assert_close(model.request.outputs["y"], x)
