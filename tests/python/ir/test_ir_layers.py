"""Layers that OpenVINO saved: brink gives OpenVINO's results, and so does OpenVINO on what brink writes back."""

import numpy as np
import pytest
from ir_layer_cases import CASES
from ir_peer import Net, run_ir, step_ir

from support import assert_outputs_close, noise

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("name", CASES)
def test_layer(brink, name):
    net = Net()
    model = net.save(CASES[name](net), brink.folder / "model.xml")
    expected = run_ir(model, net.inputs)
    assert_outputs_close(brink.run(model, net.inputs, device="REFERENCE"), expected)

    written = brink.convert(model, "xml")
    assert_outputs_close(run_ir(written, net.inputs), expected)
    assert_outputs_close(brink.run(written, net.inputs), expected)


def test_an_iterated_cell_becomes_one_recurrent_layer(brink):
    net = Net()
    model = net.save(CASES["iterated_cell-lstm-1--1"](net), brink.folder / "model.xml")
    written = brink.convert(model, "xml").read_text()
    assert 'type="LSTMSequence"' in written
    assert "<body>" not in written


def test_weights_compressed_to_f16(brink):
    net = Net()
    features = net.group_convolution(net.x(1, 32, 5, 5), net.w(2, 64, 16, 3, 3), [1, 1], [0, 0], [0, 0], [1, 1])
    model = net.save(net.prelu(features, net.w(128)), brink.folder / "model.xml", compress=True)
    assert 'element_type="f16"' in model.read_text()
    assert_outputs_close(brink.run(model, net.inputs), run_ir(model, net.inputs))


@pytest.mark.parametrize("start", ["zeros", "constant", "broadcast", "input"])
def test_state(brink, start):
    net = Net()
    x = net.x(2, 600)
    initial = {
        "zeros": [],
        "constant": [net.w(2, 600)],
        "broadcast": [net.broadcast(net.w(600), net.shape_of(x))],
        "input": [net.negative(x)],
    }[start]
    past = net.read_value(*initial, "total", np.float32, [2, 600])
    total = net.add(net.tanh(past), x)
    net.sinks.append(net.assign(total, "total"))
    model = net.save(net.multiply(total, past), brink.folder / "model.xml")
    steps = {"x0": noise(4, 2, 600)}
    expected = step_ir(model, steps)
    assert_outputs_close(brink.run(model, steps, command="stream"), expected)
    assert_outputs_close(step_ir(brink.convert(model, "xml"), steps), expected)
