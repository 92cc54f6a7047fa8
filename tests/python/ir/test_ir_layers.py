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


def open_slopes(n, free):
    return [n.prelu(n.x(*shape, free=free), n.w(4)) for shape in ([2, 3, 4], [2, 4, 3], [2, 4, 4])]


def open_kernels(n, free):
    x, window = n.x(2, 4, 7, 6), [[2, 1], [1, 0], [0, 2], [1, 2]]
    return [
        n.convolution(x, n.x(3, 4, 3, 2, free=free), *window),
        n.group_convolution(x, n.x(2, 3, 2, 2, 2, free=free[3:]), *window, auto_pad="SAME_LOWER"),
        n.convolution_backprop_data(x, n.x(4, 3, 3, 2, free=free), window[0], None, *window[1:]),
    ]


@pytest.mark.parametrize("build", [open_slopes, open_kernels])
def test_open_sizes_that_openvino_needs_fixed(brink, build):
    fixed, left_open = Net(), Net()
    expected = run_ir(fixed.save(build(fixed, []), brink.folder / "fixed.xml"), fixed.inputs)
    model = left_open.save(build(left_open, range(5)), brink.folder / "open.xml")
    assert_outputs_close(brink.run(model, fixed.inputs), expected)
    assert_outputs_close(run_ir(brink.convert(model, "xml"), fixed.inputs), expected)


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
