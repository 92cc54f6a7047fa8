"""The ways in which OpenVINO's tools store an int8 model run in integer kernels, with OpenVINO's results."""

import numpy as np
import pytest
from ir_peer import Net, run_ir

from support import DEVICES, assert_outputs_close, noise
from support.integers import executed, integer_kernels_of

pytestmark = pytest.mark.peers


def fake(n, x, low, high, levels=256):
    low, high = np.float32(low), np.float32(high)
    return n.layer("FakeQuantize", 1, x, low, high, low, high, levels=levels)


def stored_weights(n, form, shape, channel_axes):
    values = noise(*shape) / np.float32(np.sqrt(np.prod(shape[channel_axes:])))
    reach = np.abs(values).max(axis=tuple(range(channel_axes, len(shape))), keepdims=True)
    levels = np.round(values / reach * 127)
    if form == "floats":
        return fake(n, n.constant(values), -reach, reach, 255)
    if form == "levels":
        stored = n.convert(n.constant(np.uint8(levels + 127)), np.float32)
        return n.layer("FakeQuantize", 1, stored, 0.0, 254.0, -reach, reach, levels=255)
    if form == "scaled":
        return n.multiply(n.convert(n.constant(np.int8(levels)), np.float32), reach / 127)
    centred = n.subtract(n.convert(n.constant(np.uint8(levels + 128)), np.float32), np.float32(128))
    return n.multiply(centred, reach / 127)


def network(form, path, compress):
    n = Net()
    window = [1, 1], [1, 1], [1, 1], [1, 1]
    x = fake(n, n.x(1, 4, 8, 8), -4 * 128 / 127, 4)
    y = n.relu(n.add(n.convolution(x, stored_weights(n, form, (8, 4, 3, 3), 1), *window), n.w(1, 8, 1, 1)))
    # Before a depthwise convolution each channel has its own range.
    y = fake(n, y, np.zeros((1, 8, 1, 1)), np.linspace(2, 4, 8).reshape(1, 8, 1, 1))
    y = fake(n, n.group_convolution(y, stored_weights(n, form, (8, 1, 1, 3, 3), 2), *window), -3, 3, 255)
    y = fake(n, n.group_convolution(y, stored_weights(n, form, (2, 3, 4, 3, 3), 2), *window), -1.55, 1)
    y = n.matmul(n.reshape(y, [1, -1], False), stored_weights(n, form, (10, 384), 1), False, True)
    return n.save(y, path, compress), n.inputs


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("form", ["floats", "levels", "scaled", "shifted"])
def test_forms_of_weights(brink, tmp_path, form, compress):
    model, inputs = network(form, tmp_path / "model.xml", compress)
    # The last two forms are the same weights, and OpenVINO's own results for them are 1% apart.
    expected = run_ir(network("scaled", tmp_path / "twin.xml", compress)[0] if form == "shifted" else model, inputs)
    for device in DEVICES:
        assert_outputs_close(brink.run(model, inputs, device=device), expected, 0.01)
    steps = executed(brink, model)
    assert integer_kernels_of(steps) == 4
    assert {step["op"] for step in steps} <= {"QuantizeLinear", "Conv", "MatMul", "Reorder", "Reshape"}


def test_a_range_without_a_level_for_zero_stays_exact(brink, tmp_path):
    n = Net()
    x = n.x(1, 200)
    model = n.save(fake(n, x, -1, 1), tmp_path / "model.xml")
    levels = np.round((np.clip(n.inputs["x0"], -1, 1) + 1) * 127.5)
    assert_outputs_close(brink.run(model, n.inputs), {"y0": np.float32(levels / 127.5 - 1)})
