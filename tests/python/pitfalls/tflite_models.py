"""TFLite pitfalls. Their scales leave no result near a tie, so every way to round gives the same integers."""

import numpy as np

from pitfalls import Pitfall
from pitfalls.arithmetic import convolve, convolve_transposed
from support import noise
from tensorflow_formats.flat_model import RESOURCE, FlatModel, byte, int32, quantised, real

CONCATENATION, CONV_2D, PAD, SLICE, TRANSPOSE_CONV = 2, 3, 34, 65, 67
CALL_ONCE, VAR_HANDLE, READ_VARIABLE, ASSIGN_VARIABLE = 129, 142, 143, 144
SAME, VALID, RELU = byte(0), byte(1), byte(1)


def conv_options(padding):
    return 1, {0: padding, 1: int32(1), 2: int32(1)}


def concat_options(axis):
    return 10, {0: int32(axis)}


def padding_with_the_zero_point(folder):
    """Both PAD and a convolution's SAME fill with the zero point, which is far from the byte 0."""
    rng, model = np.random.default_rng(0), FlatModel()
    x, kernel = rng.integers(-95, -85, (1, 5, 6, 2), np.int8), rng.integers(-2, 3, (3, 3, 3, 2), np.int8)
    graph, scale = model.main, quantised([0.5], [-90])
    given, padded = graph.input("x", x.shape, "int8", scale), graph.output("padded", (1, 6, 8, 2), "int8", scale)
    pads = [[0, 0], [1, 0], [0, 2], [0, 0]]
    graph.add(PAD, [given, graph.constant(int32(pads))], [padded])
    weights = graph.constant(kernel, quantised([0.25], [0]))
    bias = graph.constant(int32([4, 0, -9]), quantised([0.125], [0]))
    y = graph.output("y", (1, 5, 6, 3), "int8", quantised([0.125], [7]))
    graph.add(CONV_2D, [given, weights, bias], [y], conv_options(SAME))
    sums = convolve(x + 90.0, kernel.transpose(1, 2, 3, 0)) + np.array([4, 0, -9])
    expected = {"padded": np.pad(x, pads, constant_values=-90), "y": np.int8(sums + 7)}
    return Pitfall(model.save(folder), {"x": x}, expected)


def transposed_convolution_with_bias_and_relu(folder):
    """Its data is the third input, a bias the fourth, and its options have an activation that older ones lacked."""
    model, x, kernel, bias = FlatModel(), noise(1, 4, 5, 3), noise(2, 3, 4, 3), noise(2)
    graph, sizes = model.main, (1, 8, 10, 2)
    inputs = [graph.constant(int32(sizes)), graph.constant(kernel), graph.input("x", x.shape), graph.constant(bias)]
    graph.add(TRANSPOSE_CONV, inputs, [graph.output("y", sizes)], (49, {0: SAME, 1: int32(2), 2: int32(2), 3: RELU}))
    y = convolve_transposed(x, kernel.transpose(1, 2, 0, 3), 8, 10, 2) + bias
    return Pitfall(model.save(folder), {"x": x}, {"y": real(np.maximum(y, 0))})


def concatenation_of_other_scales(folder):
    """Inputs and output all differ in scale and zero point, so the bytes are rescaled and saturated, not copied."""
    model, values = FlatModel(), np.arange(256, dtype=byte).reshape(2, 128)
    graph, inputs, scales = model.main, {"a": values, "b": values[::-1].copy()}, {"a": (0.25, 30), "b": (1.0, 140)}
    parts = [graph.input(name, (2, 128), "uint8", quantised([s], [zero])) for name, (s, zero) in scales.items()]
    graph.add(CONCATENATION, parts, [graph.output("y", (2, 256), "uint8", quantised([0.75], [100]))], concat_options(1))
    meant = np.concatenate([(real(inputs[name]) - zero) * s for name, (s, zero) in scales.items()], 1)
    return Pitfall(model.save(folder), inputs, {"y": byte(np.clip(np.rint(meant / 0.75) + 100, 0, 255))})


def history_that_starts_once(folder):
    """A convolution's history is a variable, which CALL_ONCE sets to other values than 0, at the first call alone."""
    model, start, kernel, x = FlatModel(), noise(1, 1, 2, 3), noise(4, 1, 3, 3), noise(5, 1, 1, 1, 3)
    graph, first = model.main, model.subgraph()

    def handle(owner):
        resource = owner.tensor((), RESOURCE)
        owner.add(VAR_HANDLE, [], [resource], (111, {0: "", 1: "history"}))
        return resource

    first.add(ASSIGN_VARIABLE, [handle(first), first.constant(start)], [])
    graph.add(CALL_ONCE, [], [], (103, {0: first.index}))
    variable, past, window, kept = handle(graph), *map(graph.tensor, (start.shape, (1, 1, 3, 3), start.shape))
    graph.add(READ_VARIABLE, [variable], [past])
    graph.add(CONCATENATION, [past, graph.input("x", x.shape[1:])], [window], concat_options(2))
    graph.add(SLICE, [window, graph.constant(int32([0, 0, 1, 0])), graph.constant(int32(start.shape))], [kept])
    graph.add(ASSIGN_VARIABLE, [variable, kept], [])
    operands = [window, graph.constant(kernel), graph.constant(np.zeros(4, real))]
    graph.add(CONV_2D, operands, [graph.output("y", (1, 1, 1, 4))], conv_options(VALID))
    y = convolve(np.concatenate([start, *x], 2), kernel.transpose(1, 2, 3, 0), same=False)
    return Pitfall(model.save(folder), {"x": x}, {"y": real(y).reshape(5, 1, 1, 1, 4)}, has_state=True)


PITFALLS = [
    padding_with_the_zero_point,
    transposed_convolution_with_bias_and_relu,
    concatenation_of_other_scales,
    history_that_starts_once,
]
