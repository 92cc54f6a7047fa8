"""Rules for graphs with open sizes, in the forms that exporters write. They come on top of those for fixed sizes.

As there, whatever is not continuous decides on sizes or on a model input alone.
"""

import functools
import math

import numpy as np
import random_graphs
from onnx import TensorProto, helper
from open_graphs import in_each_run, is_open
from random_graphs import MisfitError, activation, arithmetic

RULES = list(random_graphs.RULES)
rule = functools.partial(random_graphs.rule, among=RULES)
FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def open_axis(g, shape):
    """Any axis, if none is open."""
    return g.random.choice([axis for axis, size in enumerate(shape) if is_open(size)] or range(len(shape)))


def replaced(shape, axis, *sizes):
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def one_of(g, *options):
    return g.random.choice(options)()


def to_float(g, x):
    return g.emit("Cast", x, to=FLOAT)


def dense(g, x, rows, columns):
    y = g.emit("MatMul", x, g.noise([rows, columns], int(rows) ** -0.5))
    return g.emit("Add", y, g.noise([columns])) if g.flip() else y


def scaled_size(g, size):
    """As a scalar, by way of floats."""
    product = g.emit("Mul", to_float(g, size), g.random.choice([0.5, 0.7, 1.5, 2.0]))
    rounded = g.emit(g.random.choice(["Floor", "Ceil", "Identity"]), product)
    return g.emit("Max", g.emit("Cast", rounded, to=INT64), 1)


def counted(g, size):
    """A scalar from 1 to `size` that depends on data."""
    scores = g.input([size])
    if g.flip():
        return g.emit("Add", g.emit("ArgMax", scores, keepdims=0), 1)
    return g.emit("Max", g.emit("ReduceSum", g.emit("Cast", g.emit("Greater", scores, 0.0), to=INT64), keepdims=0), 1)


def computed(g, size):
    """A vector of one value from 1 to `size`."""
    scalar = one_of(g, lambda: counted(g, size), lambda: (size + 1) // 2, lambda: g.emit("Min", size, 3))
    return g.emit("Unsqueeze", scalar, [0])


# Arithmetic on sizes.


@rule(5, ranks=(2, 3, 4, 5))
def computed_reshape(g, x, shape):
    axis = g.random.randrange(len(shape) - 1)
    merged = g.random.choice([-1, shape[axis] * shape[axis + 1]])
    flat = g.emit("Reshape", x, [*shape[:axis], merged, *shape[axis + 2 :]], allowzero=int(merged != -1 and g.flip()))
    return one_of(
        g,
        lambda: flat,
        lambda: g.emit("Reshape", activation(g, flat, None), g.random.choice([shape, g.emit("Shape", x)])),
        lambda: g.emit("Reshape", flat, [*shape[:axis], shape[axis + 1], shape[axis], *shape[axis + 2 :]]),
    )


@rule(2, ranks=(1, 2, 3, 4))
def windows(g, x, shape):
    """Pads an axis to a multiple and splits it, as Swin does. It may be joined and cropped again."""
    axis, width = open_axis(g, shape), g.random.choice([2, 3, 4])
    size = shape[axis]
    missing = (width - size % width) % width
    padded = g.emit("Pad", x, [0] * len(shape) + replaced([0] * len(shape), axis, missing))
    split = g.emit("Reshape", padded, replaced(shape, axis, (size + (width - 1)) // width, width))
    y = g.emit("Softmax", split, axis=axis + 1)
    return g.emit("Slice", g.emit("Reshape", y, replaced(shape, axis, -1)), [0], [size], [axis]) if g.flip() else y


@rule(3)
def filled(g, x, shape):
    axis = open_axis(g, shape)
    sizes = replaced(shape, axis, g.random.choice([1, shape[axis], shape[axis] // 2]))
    value = helper.make_tensor("value", FLOAT, [1], [g.random.choice([0.0, 1.0, -0.5])])
    part = one_of(
        g,
        lambda: g.emit("ConstantOfShape", sizes, value=value),
        lambda: g.emit("Expand", g.noise([1 if is_open(size) else size for size in sizes]), sizes),
    )
    return g.emit("Concat", *g.random.sample([x, part], 2), axis=axis)


@rule(2)
def expansion(g, x, shape):
    """PyTorch's expand(), whose -1 keeps a size."""
    axis = open_axis(g, shape)
    sizes = g.constant(replaced([-1] * len(shape), axis, shape[axis]))
    ones = g.emit("ConstantOfShape", g.emit("Shape", sizes), value=helper.make_tensor("value", INT64, [1], [1]))
    sizes = g.emit("Where", g.emit("Equal", sizes, g.emit("Mul", ones, -1)), ones, sizes)
    spread = g.emit("Expand", g.emit("ReduceMean", x, axes=[axis]), sizes)
    return g.emit("Sub", x, spread) if g.flip() else g.emit("Concat", x, spread, axis=g.axis(shape))


@rule(3)
def positions(g, x, shape):
    axis = open_axis(g, shape)
    size, tail = shape[axis], [1] * (len(shape) - axis - 1)
    return one_of(
        g,
        lambda: g.emit("Gather", x, g.emit("Range", size - 1, -1, g.random.choice([-1, -2])), axis=axis),
        lambda: g.emit("Add", x, g.emit("Gather", g.noise([64, *tail]), g.emit("Range", 0, size, 1))),
        lambda: g.emit("Add", x, g.emit("Slice", g.noise([64, *tail]), [0], [size])),
        lambda: g.emit(
            "Mul", x, g.emit("Reshape", g.emit("Cos", g.emit("Range", 0.0, to_float(g, size), 1.0)), [-1, *tail])
        ),
        lambda: g.emit("Div", x, g.emit("Sqrt", to_float(g, size + 1))),
    )


@rule(4)
def computed_extent(g, x, shape):
    axis = open_axis(g, shape)
    size, other = shape[axis], shape[open_axis(g, shape)]
    zeros, mode = [0] * len(shape), g.random.choice(["constant", "edge"])
    return one_of(
        g,
        lambda: g.emit("Slice", x, [size // 2], [size + g.random.choice([0, 5])], [axis]),
        lambda: g.emit("Slice", x, [0 - other], [2**63 - 1], [axis]),
        lambda: g.emit("Slice", x, [0], g.emit("Unsqueeze", scaled_size(g, size), [0]), [axis]),
        lambda: g.emit("Pad", x, replaced(zeros, axis, size % 2) + replaced(zeros, axis, other // 2), mode=mode),
        lambda: g.emit("Tile", x, replaced([1] * len(shape), g.random.randrange(len(shape)), other % 3 + 1)),
    )


@rule(4, ranks=(3, 4))
def computed_resize(g, x, shape):
    def by_floats():
        sizes = [g.emit("Unsqueeze", scaled_size(g, size), [0]) for size in shape[2:]]
        return "", g.emit("Concat", g.emit("Slice", g.emit("Shape", x), [0], [2]), *sizes, axis=0)

    def by_computed_scales():
        return (g.emit("Div", to_float(g, [*shape[:2], *(size * 2 for size in shape[2:])]), to_float(g, shape)),)

    if g.random.random() < 0.3:
        doubled = one_of(g, by_computed_scales, lambda: ("", [*shape[:2], *(size * 2 for size in shape[2:])]))
        return g.emit("Resize", x, "", *doubled, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    target = one_of(
        g,
        by_floats,
        lambda: ("", [*shape[:2], *(size + g.random.randint(1, 3) for size in shape[2:])]),
        lambda: (np.float32([1, 1, *g.random.choices([0.5, 0.75, 1.5, 2, 2.5], k=len(shape) - 2)]),),
    )
    coordinates = g.random.choice(["half_pixel", "pytorch_half_pixel", "asymmetric"])
    return g.emit("Resize", x, "", *target, mode="linear", coordinate_transformation_mode=coordinates)


# Layers.


def same_convolution(g, x, rank, before, after, groups=1):
    kernel = [g.random.choice([1, 3, 3, 3] if groups == 1 else [3, 5])] * (rank - 2)
    weights = g.noise([after, before // groups, *kernel], (int(before) // groups * math.prod(kernel)) ** -0.5)
    padding = g.random.choice([{"pads": [k // 2 for k in kernel * 2]}] * 2 + [{"auto_pad": "SAME_UPPER"}])
    return g.emit("Conv", x, weights, g.noise([after]), group=groups, **padding)


@rule(8, ranks=(3, 4))
def residual_convolution(g, x, shape):
    channels, rank = g.random.choice([8, 16, 24, 32]), len(shape)
    x = g.emit("Relu", same_convolution(g, x, rank, shape[1], channels))
    y = same_convolution(g, x, rank, channels, channels, g.random.choice([1, 1, channels]))
    if g.flip():
        y = same_convolution(g, activation(g, y, None), rank, channels, channels)
    skip = x if g.flip() else g.partner(replaced(shape, 1, channels))
    total = g.emit("Add", *g.random.sample([y, skip], 2))
    return g.emit("Relu", total) if g.flip() else total


@rule(6, ranks=(4,))
def down_and_up(g, x, shape):
    """A level of a U-Net, whose way up must match an odd size."""
    pool = g.emit("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], pads=[0, 0, 1, 1])
    low = same_convolution(g, pool, 4, shape[1], 8)
    if g.flip():
        up = g.emit("Resize", low, "", "", replaced(shape, 1, 8), mode="linear")
    else:
        up = g.emit("ConvTranspose", low, g.noise([8, 8, 2, 2], 0.35), strides=[2, 2])
        up = g.emit("Slice", up, [0, 0], shape[2:], [2, 3])
    return g.emit("Concat", up, x, axis=1)


@rule(5, ranks=(2, 3, 4))
def residual_product(g, x, shape):
    hidden = g.random.choice([8, 20, 48])
    y = dense(g, activation(g, dense(g, x, shape[-1], hidden), None), hidden, shape[-1])
    return g.emit("Add", *g.random.sample([y, x if g.flip() else g.partner(shape)], 2))


@rule(4, ranks=(2, 3, 4))
def spelled_out_layer(g, x, shape):
    """What a runtime gathers into one step: layer norm, RMS norm and GELU."""
    gain = g.noise([1 if is_open(shape[-1]) else shape[-1]])

    def scaled(y):
        power = g.emit("ReduceMean", g.emit("Pow", y, 2.0), axes=[-1])
        return g.emit("Mul", g.emit("Div", y, g.emit("Sqrt", g.emit("Add", power, 0.25))), gain)

    return one_of(
        g,
        lambda: scaled(x),
        lambda: g.emit("Add", scaled(g.emit("Sub", x, g.emit("ReduceMean", x, axes=[-1]))), gain),
        lambda: g.emit("LayerNormalization", x, g.noise(shape[-1:]), g.noise(shape[-1:]), epsilon=0.25),
        lambda: g.emit("Mul", g.emit("Mul", x, g.emit("Add", g.emit("Erf", g.emit("Div", x, 2**0.5)), 1.0)), 0.5),
    )


def masked(g, scores, batch, length, total):
    """The first key is never hidden, since a row that is all masked has no answer to agree on."""
    keys = g.emit("Range", 0, total, 1)
    seen = one_of(
        g,
        lambda: g.emit("Or", g.emit("Greater", g.input([batch, 1, 1, total]), 0.0), g.emit("Equal", keys, 0)),
        lambda: g.emit("LessOrEqual", keys, g.emit("Unsqueeze", g.emit("Range", total - length, total, 1), [1])),
    )
    hidden = g.random.choice([-1e4, float(np.finfo(np.float32).min), -math.inf])
    triangle = lambda: g.emit("Trilu", g.emit("Expand", hidden, [length, total]), total - length + 1)  # noqa: E731
    return one_of(
        g,
        lambda: g.emit("Where", seen, scores, hidden),
        lambda: g.emit("Add", scores, g.emit("Where", seen, 0.0, hidden)),
        lambda: g.emit("Add", scores, g.emit("Mul", g.emit("Sub", 1.0, to_float(g, seen)), -1e4)),
        lambda: g.emit("Add", scores, triangle()),
        lambda: scores,
    )


@rule(12, ranks=(3,))
def attention(g, x, shape):
    """Over the tensor itself, and perhaps over a cache that is empty in some runs."""
    (batch, length, width), heads, size = shape, g.random.choice([1, 2, 3]), g.random.choice([4, 8, 9])
    bounded, total = g.emit("Tanh", x), length
    split = g.random.choice([[batch, length, heads, size], [0, 0, heads, size], [batch, -1, heads, size]])
    query, key, value = (
        g.emit("Transpose", g.emit("Reshape", dense(g, bounded, width, heads * size), split), perm=[0, 2, 1, 3])
        for _ in range(3)
    )
    if g.flip():
        past = g.new_size([0, 1, 2, 7, 19])
        key, value = (g.emit("Concat", g.input([batch, heads, past, size]), new, axis=2) for new in (key, value))
        total = g.size_of(key, 2, length + past)
    scores = g.emit("MatMul", query, g.emit("Transpose", key, perm=[0, 1, 3, 2]))
    scores = g.emit("Div", scores, size**0.5) if g.flip() else g.emit("Mul", scores, size**-0.5)
    mixed = g.emit("MatMul", g.emit("Softmax", masked(g, scores, batch, length, total)), value)
    joined = g.emit("Reshape", g.emit("Transpose", mixed, perm=[0, 2, 1, 3]), [batch, length, heads * size])
    return g.emit("Add", x, dense(g, joined, heads * size, width))


@rule(6, ranks=(3,))
def recurrence_with_state(g, x, shape):
    """Batch first, from a state of the batch's size."""
    (op, gates), hidden = g.random.choice([("LSTM", 4), ("GRU", 3)]), g.random.choice([3, 16])
    weights = g.noise([1, gates * hidden, shape[2]], int(shape[2]) ** -0.5), g.noise([1, gates * hidden, hidden], 0.1)
    sizes = [1, shape[0], hidden]
    state = one_of(g, lambda: g.emit("ConstantOfShape", sizes), lambda: g.input(sizes))
    steps = g.emit(op, g.emit("Transpose", x, perm=[1, 0, 2]), *weights, "", "", state, hidden_size=hidden)
    return g.emit("Transpose", g.emit("Squeeze", steps, [1]), perm=[1, 0, 2])


@rule(4, ranks=(2, 3, 4))
def quantized_layers(g, x, shape):
    """On a new input. A step of a result is an odd number of steps of its sum, so no value is near a tie."""
    convolves = len(shape) == 4 and not is_open(shape[1])
    axis = 1 if convolves else len(shape) - 1
    zero = g.random.choice([np.uint8(128), np.uint8(100), np.int8(0), np.int8(-7)])

    def rounded(y, step):
        return g.emit("DequantizeLinear", g.emit("QuantizeLinear", y, step, zero), step, zero)

    if is_open(shape[axis]):
        raise MisfitError
    channels, step = g.random.choice([3, 8, 16]), 2.0**-5
    y = rounded(g.input(replaced(shape, axis, channels)), step)
    for width in [g.random.choice([8, 20]), shape[axis]][g.flip() :]:
        kernel = g.random.choice([1, 3]) if convolves else 1
        sizes = [width, channels, kernel, kernel] if convolves else [channels, width]
        ratio = 2 * int(20 * kernel * channels**0.5) + 1
        unit = 2.0 ** -round(math.log2(ratio))
        weights = g.emit("DequantizeLinear", g.numbers.integers(-127, 128, sizes, np.int8), unit, np.int8(0))
        y = g.emit("Conv", y, weights, pads=[kernel // 2] * 4) if convolves else g.emit("MatMul", y, weights)
        channels, step = width, step * unit * ratio
        y = rounded(g.emit("Relu", y) if g.flip() else y, step)
    return g.emit("Add", x, y)


# Sizes that depend on data.


@rule(5)
def chosen_by_data(g, x, shape):
    axis = open_axis(g, shape)
    size = shape[axis]
    wanted = lambda: g.emit("Greater", g.input([size]), -0.8)  # noqa: E731
    return one_of(
        g,
        lambda: g.emit("Gather", x, g.emit("Squeeze", g.emit("NonZero", wanted()), [0]), axis=axis),
        lambda: g.emit("GatherND", x, g.emit("Transpose", g.emit("NonZero", g.emit("Relu", g.input(shape[:2]))))),
        lambda: g.emit("Compress", x, wanted(), axis=axis),
        lambda: g.emit_all("TopK", x, computed(g, size), axis=axis, largest=int(g.flip()), outputs=2)[0],
        lambda: g.emit("Gather", x, g.emit_all("TopK", g.input([size]), computed(g, size), outputs=2)[1], axis=axis),
        lambda: g.emit("Slice", x, [0], g.emit("Unsqueeze", counted(g, size), [0]), [axis]),
        lambda: g.emit("Slice", x, g.emit("Neg", computed(g, size)), [size], [axis]),
    )


# Control flow.


def body(g, first_node, inputs, outputs):
    """Moves the nodes from `first_node` on into a graph. Inputs and outputs are names, with their types and ranks."""
    nodes, g.nodes[first_node:] = g.nodes[first_node:], []
    declare = [
        [helper.make_tensor_value_info(n, t, [None] * rank) for n, t, rank in side] for side in (inputs, outputs)
    ]
    return helper.make_graph(nodes, g.fresh("body"), *declare)


@rule(5)
def branches(g, x, shape):
    """Each is any rule that keeps the rank, so their sizes may differ."""
    graphs = []
    for _ in range(2):
        first_node = len(g.nodes)
        y = g.apply(g.draw_rule(x), x)
        if len(g.shape(y)) != len(shape):
            del g.nodes[first_node:]
            y = g.emit("Neg", x)
        graphs.append(body(g, first_node, [], [(y, FLOAT, len(shape))]))
    size = shape[open_axis(g, shape)]
    condition = one_of(
        g,
        lambda: g.emit("Greater", g.input([1]), 0.0),
        lambda: g.emit("Less", size, int(size)),
        lambda: g.emit("Equal", size, 1),
    )
    return g.emit("If", condition, then_branch=graphs[0], else_branch=graphs[1])


@rule(4, ranks=(1, 2, 3, 4))
def loop(g, x, shape):
    """Carries a tensor of steady shape and one that grows, and stacks the first."""
    axis, rank = open_axis(g, shape), len(shape)
    size = shape[axis]
    trips = one_of(g, lambda: 2, lambda: size % 3 + 1, lambda: counted(g, 4))
    # The mean of nothing is undefined.
    g.unjudged_runs.update(run for run, own in enumerate(in_each_run(size)) if own == 0)
    other = g.emit("Tanh", arithmetic(g, x, shape))
    first_node = len(g.nodes)
    index, going, steady, growing = (g.fresh("carried") for _ in range(4))
    summary = g.emit("ReduceMean", g.emit("Mul", growing, g.emit("Softmax", growing, axis=axis)), axes=[axis])
    stepped = g.emit("Add", g.emit("Mul", activation(g, g.emit("Add", steady, summary), None), 0.5), other)
    piece = one_of(
        g,
        lambda: summary,
        lambda: g.emit("Slice", stepped, [0], g.emit("Unsqueeze", g.emit("Add", index, 1), [0]), [axis]),
    )
    grown = g.emit("Concat", growing, g.emit("Tanh", piece), axis=axis)
    goes_on = one_of(
        g,
        lambda: g.emit("Identity", going),
        lambda: g.emit("Less", g.emit("Gather", g.emit("Shape", grown), axis), size + size // 2),
    )
    graph = body(
        g,
        first_node,
        [(index, INT64, 0), (going, BOOL, 0), (steady, FLOAT, rank), (growing, FLOAT, rank)],
        [(goes_on, BOOL, 0), (stepped, FLOAT, rank), (grown, FLOAT, rank), (g.fresh("t"), FLOAT, rank)],
    )
    graph.node.append(helper.make_node("Neg", [stepped], [graph.output[-1].name]))
    results = g.emit_all("Loop", trips, np.bool_(True), x, g.emit("Tanh", x), body=graph, outputs=3)
    return g.random.choice([*results, results[1]])
