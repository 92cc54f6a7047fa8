"""GroupQueryAttention's cache either grows, or has its whole capacity from the start."""

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node

import brink
from support import assert_close, noise, save_onnx

PASTS, PRESENTS = ["past_key", "past_value"], ["present_key", "present_value"]


@pytest.mark.parametrize("length", ["past", 256])
def test_it_is_a_state_either_way(length, tmp_path):
    operands = ["q", "k", "v", *PASTS, "last", "total"]
    node = make_node(
        "GroupQueryAttention", operands, ["y", *PRESENTS], domain="com.microsoft", num_heads=4, kv_num_heads=2
    )
    inputs = {
        "q": [1, "new", 64],
        "k": [1, "new", 32],
        "v": [1, "new", 32],
        "last": (np.int32, [1]),
        "total": (np.int32, []),
    }
    path = save_onnx(
        tmp_path / "m.onnx", [node], inputs | {name: [1, 2, length, 16] for name in PASTS}, ["y", *PRESENTS]
    )
    session = onnxruntime.InferenceSession(path)
    request = brink.load(path).with_state("auto").compile(counters=True).create_request()
    cache, total = [np.zeros((1, 2, 0 if length == "past" else length, 16), np.float32)] * 2, 0
    for count in (100, 1, 1):
        total += count
        feed = {name: noise(1, count, inputs[name][2], seed=total + seed) for seed, name in enumerate("qkv")}
        feed |= {"last": np.int32([total - 1]), "total": np.array(total, np.int32)}
        y, *cache = session.run(None, feed | dict(zip(PASTS, cache, strict=True)))
        request.reset_counters()
        assert_close(request(feed), y)
    assert_close(request.get_state("past_key")[:, :, :total], cache[0][:, :, :total])
    if length == "past":
        assert 0 < sum(counter.bytes for counter in request.counters() if counter.kernel == "copy") < 4096
