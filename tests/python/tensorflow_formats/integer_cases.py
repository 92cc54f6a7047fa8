"""TFLite's integer operators, each on its own, for uint8, int8 and int16 activations."""

import zlib
from dataclasses import dataclass

import numpy as np
from flat_model import FlatModel, byte, int32, quantised, real

TYPES = ["uint8", "int8", "int16"]
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3


@dataclass
class Levels:
    """A tensor of the model, and what its integers stand for."""

    index: int
    scale: float = 0
    zero: int = 0


class IntegerModel:
    """Builds a model with seeded inputs, weights and scales. Results are outputs unless they are `inner`."""

    def __init__(self, dtype, name):
        self.dtype, self.name = dtype, name
        self.model = FlatModel()
        self.graph = self.model.main
        self.inputs = {}
        self.random = np.random.default_rng(zlib.crc32(name.encode()))

    def span(self, low, high, dtype=None):
        """A scale and zero point for about that range."""
        limits = np.iinfo(dtype or self.dtype)
        stretch = self.random.uniform(0.9, 1.1)
        if limits.bits == 16:
            return max(-low, high) * stretch / limits.max, 0
        return (high - low) * stretch / 255, round(limits.min - 255 * low / (high - low))

    def shares(self, signed=False):
        """The range that TFLite prescribes for [0, 1), or for [-1, 1)."""
        if self.dtype == "int16":
            return 2.0**-15, 0
        return (1 / 128, 128 + np.iinfo(self.dtype).min) if signed else (1 / 256, np.iinfo(self.dtype).min)

    def binary_span(self, low, high):
        """As span(), but with a power of two. LiteRT divides two scales in double where TFLite 2.19 did so in float."""
        scale, zero = self.span(low, high)
        return 2.0 ** np.round(np.log2(scale)), zero

    def integers(self, shape, dtype=None, lowest=None):
        limits = np.iinfo(dtype or self.dtype)
        return self.random.integers(limits.min if lowest is None else lowest, limits.max, shape, limits.dtype, True)

    def x(self, *shape, span=None, positive=False):
        scale, zero = span or self.span(-3, 5)
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.integers(shape, lowest=zero if positive else None)
        return Levels(self.graph.input(name, shape, self.dtype, quantised([scale], [zero])), scale, zero)

    def constant(self, *shape, span):
        return Levels(self.graph.constant(self.integers(shape), quantised([span[0]], [span[1]])), *span)

    def sizes(self, values):
        return Levels(self.graph.constant(int32(values)))

    def weights(self, x, shape, axis=0, per_channel=True, bias="usual"):
        """Weights that keep the size of the data, and a bias of that type."""
        channels = shape[axis]
        size = 1.7 / 127 / np.sqrt(np.prod(shape) / channels)
        old = self.dtype == "uint8"
        scales = real(size * self.random.uniform(0.5, 1.5, channels if per_channel and not old else 1))
        zeros = [121 if old else 0] * len(scales)
        values = self.integers(shape) if old else self.integers(shape, "int8", -127)
        weights = Levels(self.graph.constant(values, quantised(scales, zeros, axis)))
        if bias is None:
            return weights, Levels(-1)
        kind = bias if bias != "usual" else "int64" if self.dtype == "int16" else "int32"
        steps = scales * real(x.scale)
        offsets = (self.random.uniform(-1, 1, channels) / steps).astype(kind)
        return weights, Levels(self.graph.constant(offsets, quantised(steps, [0] * len(steps))))

    def op(self, code, inputs, options=None, span=None, dtype=None, inner=False, shape=()):
        """By default the result has the first input's scale."""
        scale, zero = span or (inputs[0].scale, inputs[0].zero)
        name = f"{self.name}/{len(self.graph.operators)}"
        fields = quantised([scale], [zero])
        dtype = dtype or self.dtype
        y = self.graph.tensor(shape, dtype, name, fields) if inner else self.graph.output(name, shape, dtype, fields)
        self.graph.add(code, [operand.index for operand in inputs], [y], options)
        return Levels(y, scale, zero)

    def conv(self, x, shape, padding=SAME, stride=1, dilation=1, activation=0, inner=False, **weights):
        """`stride` and `dilation` are along the height."""
        options = {0: byte(padding), 1: int32(1), 2: int32(stride), 3: byte(activation), 5: int32(dilation)}
        return self.op(3, [x, *self.weights(x, shape, **weights)], (1, options), self.span(-6, 8), inner=inner)

    def depthwise(self, x, shape, stride=1, multiplier=1, activation=0, inner=False, **weights):
        options = {0: byte(SAME), 1: int32(stride), 2: int32(stride), 3: int32(multiplier), 4: byte(activation)}
        return self.op(4, [x, *self.weights(x, shape, 3, **weights)], (2, options), self.span(-7, 7), inner=inner)

    def transposed(self, x, shape, sizes, padding=SAME, activation=0, inner=False):
        weights, bias = self.weights(x, shape)
        options = {0: byte(padding), 1: int32(1), 2: int32(2), 3: byte(activation)}
        return self.op(67, [self.sizes(sizes), weights, x, bias], (49, options), self.span(-4, 5), inner=inner)

    def pool(self, code, x, kernel, stride, padding=SAME, activation=0, inner=False):
        sizes = {1: int32(1), 2: int32(stride), 3: int32(2), 4: int32(kernel)}
        return self.op(code, [x], (5, {0: byte(padding), 5: byte(activation)} | sizes), inner=inner)

    def add(self, a, b, activation=0, inner=False):
        return self.op(0, [a, b], (11, {0: byte(activation), 1: byte(0)}), self.span(-5, 9), inner=inner)


@dataclass
class IntegerCase:
    build: object
    types: list
    #: How far the real function may be from TFLite's approximation of it, in 16 bits. In 8 bits it is one step.
    steps_in_16_bits: int

    def steps(self, dtype):
        return self.steps_in_16_bits if dtype == "int16" else 1


CASES = {}


def case(*types, steps_in_16_bits=1):
    def register(build):
        CASES[build.__name__] = IntegerCase(build, list(types or TYPES), steps_in_16_bits)

    return register


@case(steps_in_16_bits=2)
def convolution(m):
    x = m.x(2, 19, 12, 6)
    m.conv(x, (16, 3, 3, 6))
    m.conv(x, (9, 2, 3, 6), VALID, stride=2, activation=RELU6)
    m.conv(x, (8, 3, 1, 6), dilation=3, activation=RELU_N1_TO_1, per_channel=False)
    m.conv(x, (32, 1, 1, 6), activation=RELU, bias="int32")


@case("int8", "int16", steps_in_16_bits=2)
def grouped_convolution(m):
    m.conv(m.x(1, 9, 12, 6), (16, 3, 3, 3))


@case(steps_in_16_bits=2)
def depthwise_convolution(m):
    x = m.x(2, 19, 12, 6)
    m.depthwise(x, (1, 3, 3, 6))
    m.depthwise(x, (1, 5, 2, 12), stride=2, multiplier=2, activation=RELU, per_channel=False)


@case(steps_in_16_bits=2)
def transposed_convolution(m):
    x = m.x(1, 9, 12, 6)
    m.transposed(x, (8, 3, 3, 6), [1, 18, 12, 8], activation=RELU)
    m.transposed(x, (8, 2, 1, 6), [1, 18, 12, 8], VALID)


@case(steps_in_16_bits=2)
def fully_connected(m):
    x = m.x(6, 20, 24)
    m.op(9, [x, *m.weights(x, (40, 24))], (8, {0: byte(RELU)}), m.span(-6, 8))
    m.op(9, [x, *m.weights(x, (40, 24), per_channel=False)], (8, {2: byte(1)}), m.span(-6, 8))
    m.op(9, [x, *m.weights(x, (40, 24), per_channel=False, bias=None)], (8, {}), m.span(-6, 8))


@case("int8", "int16", steps_in_16_bits=2)
def batch_matmul(m):
    a = m.x(3, 20, 8, span=m.span(-1, 1.2))
    m.op(126, [a, m.x(3, 8, 30, span=m.span(-2, 1))], (101, {}), m.span(-4, 4))
    m.op(126, [a, m.constant(30, 20, span=m.span(-1, 1))], (101, {0: byte(1), 1: byte(1)}), m.span(-4, 4))


@case()
def arithmetic(m):
    a, b, row = m.x(40, 50), m.x(40, 50, span=m.span(-1, 0.4)), m.constant(50, span=m.span(-2, 2))
    for other, activation in (b, 0), (row, RELU6):
        m.add(a, other, activation)
        m.op(41, [a, other], (28, {0: byte(activation), 1: byte(0)}), m.span(-5, 7))
        m.op(18, [a, other], (21, {0: byte(activation)}), m.span(-7, 7))


@case("uint8", "int8")
def prelu(m):
    m.op(54, [m.x(1, 9, 20, 8), m.constant(1, 1, 8, span=m.span(-0.3, 0.6))], span=m.span(-1.5, 5))


@case("int8")
def squared_difference(m):
    m.op(99, [m.x(40, 50), m.x(40, 1, span=m.span(-1, 2))], span=m.span(0, 40))


@case()
def rectifiers(m):
    x = m.x(4000)
    m.op(19, [x], span=m.binary_span(0, 3))
    m.op(21, [x], span=m.binary_span(-1, 8))
    m.op(98, [x], (75, {0: real(0.125)}), m.binary_span(-0.5, 5))


@case("uint8", "int8")
def hard_swish_and_narrow_clip(m):
    for reach in 0.3, 4, 40:
        m.op(117, [m.x(2000, span=m.span(-reach, reach))], span=m.span(-min(reach, 0.4), reach))
    m.op(20, [m.x(2000)], span=m.span(-1, 1))


@case(steps_in_16_bits=4)
def sigmoid_and_tanh(m):
    for span in m.span(-4, 3), m.span(-14, 14), (2.0**-12, 0) if m.dtype == "int16" else m.span(-1, 1):
        x = m.x(20000, span=span)
        m.op(14, [x], span=m.shares())
        m.op(28, [x], span=m.shares(signed=True))


@case("int8", "int16", steps_in_16_bits=3)
def functions_from_tables(m):
    x = m.x(20000, span=m.span(-3, 2))
    m.op(47, [x], span=m.span(0, 25))
    m.op(101, [x], span=m.binary_span(0, 3.5))
    for approximate in 0, 1:
        m.op(150, [x], (116, {0: byte(approximate)}), m.span(-0.2, 4))


@case("int8")
def elu_log_and_root(m):
    m.op(111, [m.x(2000)], span=m.span(-1, 5))
    positive = m.x(2000, span=m.span(0, 9), positive=True)
    m.op(73, [positive], span=m.span(-4, 3))
    m.op(76, [positive], span=m.span(0, 4))


@case(steps_in_16_bits=12)
def softmax(m):
    for length, reach, beta in (10, 4, 1), (300, 12, 1), (3, 40, 1), (7, 4, 0.5):
        m.op(25, [m.x(60, length, span=m.span(-reach, reach))], (9, {0: real(beta)}), m.shares())


@case("uint8", "int8")
def unit_length(m):
    m.op(11, [m.x(200, 12)], (12, {}), m.shares(signed=True))


@case()
def pools(m):
    x = m.x(2, 15, 12, 5)
    for code in 1, 17:
        m.pool(code, x, 3, 2)
        m.pool(code, x, 4, 3, VALID, RELU)


@case()
def reductions(m):
    x = m.x(6, 7, 5, 40)
    m.op(40, [x, m.sizes([1, 2])], (27, {0: byte(1)}), m.span(-0.5, 2.5))
    m.op(40, [x, m.sizes([1, 2])], (27, {}))
    m.op(40, [x, m.sizes([-1])], (27, {}), m.span(-1, 3))
    m.op(74, [x, m.sizes([2])], (27, {}), m.span(-9, 20))
    m.op(82, [x, m.sizes([1])], (27, {}))


@case()
def resizes(m):
    x = m.x(1, 8, 5, 6)
    for corners, centres, sizes in (0, 0, [16, 10]), (1, 0, [29, 17]), (0, 1, [32, 10]):
        m.op(23, [x, m.sizes(sizes)], (15, {2: byte(corners), 3: byte(centres)}))
        m.op(97, [x, m.sizes(sizes)], (74, {0: byte(corners), 1: byte(centres)}))


@case(steps_in_16_bits=300)
def resize_by_an_odd_factor(m):
    """Signed tensors take their positions with 10 fractional bits."""
    m.op(23, [m.x(1, 4, 3, 6), m.sizes([7, 5])], (15, {3: byte(1)}))


@case("uint8")
def concatenation_of_other_scales(m):
    a = m.x(30, 20)
    m.op(2, [a, m.x(30, 40, span=m.span(-1, 9)), a], (10, {0: int32(1)}))


@case()
def movement(m):
    x = m.x(1, 6, 4, 8)
    margins = m.sizes([[0, 0], [1, 2], [2, 0], [0, 1]])
    m.op(34, [x, margins])
    m.op(60, [x, margins, m.constant(span=(x.scale, x.zero))])
    m.op(2, [x, m.op(39, [x, m.sizes([0, 1, 2, 3])], inner=True)], (10, {0: int32(3)}))
    m.op(38, [x, m.sizes([2, 2]), m.sizes([[1, 1], [0, 2]])])
    m.op(55, [x, m.constant(8, span=(x.scale, x.zero))])


@case()
def requantisation(m):
    x = m.x(3000)
    for dtype in ["int8", "int16"] if m.dtype == "int16" else TYPES:
        m.op(114, [x], span=m.span(-4, 4, dtype), dtype=dtype)


def dilated_in_blocks(m, x, channels, inner=False):
    """A causal convolution with dilation 2, as the converter spells it. The height of x is even."""
    batched = m.op(38, [x, m.sizes([2, 1]), m.sizes([[4, 0], [0, 0]])], inner=True)
    y = m.conv(batched, (channels, 3, 1, channels), VALID, inner=True)
    return m.op(37, [y, m.sizes([2, 1]), m.sizes([[0, 0], [0, 0]])], inner=inner)


@case(steps_in_16_bits=2)
def convolution_between_blocks(m):
    dilated_in_blocks(m, m.x(1, 12, 3, 4), 4)


def dense_layer(dtype, as_convolution):
    """The same weights and scales either way."""
    m = IntegerModel(dtype, "dense")
    x = m.x(1, 1, 300, 24)
    if as_convolution:
        m.conv(x, (40, 1, 1, 24))
    else:
        m.op(9, [x, *m.weights(x, (40, 24))], (8, {2: byte(1)}), m.span(-6, 8))
    return m


def built(name, dtype):
    model = IntegerModel(dtype, name)
    CASES[name].build(model)
    return model


def sequence_network(dtype, frames=48):
    """Time is the height. It has every kind of layer that pads along it."""
    m = IntegerModel(dtype, "sequence")
    x = m.x(1, frames, 3, 4)
    padded = m.op(34, [x, m.sizes([[0, 0], [2, 0], [0, 0], [0, 0]])], inner=True)
    first = m.conv(padded, (8, 3, 1, 4), VALID, activation=RELU, inner=True)
    y = m.add(first, m.depthwise(first, (1, 5, 3, 8), inner=True), inner=True)
    y = dilated_in_blocks(m, y, 8, inner=True)
    y = m.pool(17, m.conv(y, (8, 3, 3, 8), stride=2, inner=True), 3, 1, inner=True)
    y = m.transposed(y, (6, 4, 1, 8), [1, frames, 3, 6], inner=True)
    m.op(28, [m.pool(1, y, 2, 2, VALID, inner=True)], span=m.shares(signed=True))
    return m
