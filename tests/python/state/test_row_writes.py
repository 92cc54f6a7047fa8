"""A scatter into a state of one size, against ONNX Runtime with the state passed by hand."""

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node

import brink
from support import assert_close, noise, save_onnx

ROWS = 4096
KINDS = ["ScatterND", "ScatterElements", "TensorScatter"]


def writer(path, kind, count, outputs=("y", "next")):
    """Writes `count` rows, and then reads some. With "before", it also reads the rows as they were."""
    at = {"ScatterND": [2, count, 2], "ScatterElements": [2, count, 8], "TensorScatter": [2]}[kind]
    operands = ["cache", "rows", "at"] if kind == "TensorScatter" else ["cache", "at", "rows"]
    nodes = [
        make_node(kind, operands, ["next"], **({"axis": 1} if kind == "ScatterElements" else {})),
        make_node("Gather", ["next", "pick"], ["y"], axis=1),
        make_node("Gather", ["cache", "pick"], ["before"], axis=1),
        make_node("Identity", ["next"], ["whole"]),
    ]
    inputs = {"cache": [2, ROWS, 8], "at": (np.int64, at), "rows": [2, count, 8], "pick": (np.int64, [6])}
    return save_onnx(path, nodes, inputs, outputs, opset=24)


def feed_for(kind, count, seed):
    starts = np.random.default_rng(seed).integers(0, 4, 2)
    positions = starts[:, None] + np.arange(count)
    at = {
        "ScatterND": np.stack(np.broadcast_arrays(np.arange(2)[:, None], positions - ROWS), axis=2),
        "ScatterElements": positions[:, :, None] + np.arange(8) % 2,
        "TensorScatter": starts,
    }
    return {"at": at[kind], "rows": noise(2, count, 8, seed=seed), "pick": np.arange(6)}


@pytest.mark.parametrize("outputs", [("y", "next"), ("y", "before", "next"), ("y", "whole", "next")], ids="-".join)
@pytest.mark.parametrize("count", [2, "count"])
@pytest.mark.parametrize("kind", KINDS)
def test_rows_are_written_and_a_failed_step_is_undone(kind, count, outputs, tmp_path):
    path = writer(tmp_path / "m.onnx", kind, count, outputs)
    session, cache = onnxruntime.InferenceSession(path), np.zeros((2, ROWS, 8), np.float32)
    compiled = brink.load(path).with_state({"cache": "next"}).compile(counters=True)
    request, copy, history = compiled.create_request(), compiled.create_request(), []
    for seed in range(4):
        feed = feed_for(kind, count if count == 2 else 1 + seed, seed)
        *expected, cache = session.run(None, feed | {"cache": cache})
        history += zip(request.infer(feed).values(), expected, strict=True)
        copy.copy_state_from(request)

        late = feed["at"].copy()
        late.flat[-1] = ROWS
        for wrong in [{"pick": np.full(6, ROWS)}, {"at": late}]:
            with pytest.raises(brink.Error, match=f"index {ROWS} is outside"):
                request(feed | {"rows": -feed["rows"]} | wrong)
        assert_close(request.get_state("cache"), cache, 0)
        request(feed | {"rows": -feed["rows"]})
        request, copy = copy, request
    for actual, expected in history:
        assert_close(actual, expected, 0)

    if outputs == ("y", "next"):
        assert sum(counter.bytes for counter in request.counters() if counter.kernel in ("scatter", "copy")) < 4096
    request.reset_state()
    assert not request.get_state("cache").any()
    assert not compiled.create_request().get_state("cache").any()
