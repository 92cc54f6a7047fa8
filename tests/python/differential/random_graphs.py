"""Seeded ONNX graphs with odd sizes, broadcasts, shared tensors and inner tensors as outputs.

Every operator is continuous with a modest slope, or decides on a model input alone, so that two correct runtimes
differ only by rounding.
"""

import math
import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
MOST_ELEMENTS = 4000
#: Of the largest value in any tensor of the graph.
F32_TOLERANCE = 2e-5
RULES = []


def rule(weight, ranks=range(1, 6), among=RULES):
    """Registers a function that extends a graph from a tensor of one of those ranks, and returns the new tensor."""

    def register(function):
        among.append((function, weight, ranks))
        return function

    return register


class MisfitError(Exception):
    """The drawn attributes do not fit the tensor."""


class RandomGraph:
    rules = RULES

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs, self.types = [], {}, {}, {}
        self.tensors = [self.input(self.first_shape())]
        for _ in range(self.random.randint(3, 16)):
            self.grow()
        inner = self.random.sample(self.tensors, self.random.randint(0, min(2, len(self.tensors))))
        self.outputs = sorted({self.tensors[-1], *inner})

    def first_shape(self):
        rank = self.random.choice([1, 2, 3, 3, 4, 4, 4, 4, 5])
        sizes = [self.random.choice([1, 1, 2, 3]), self.random.choice([1, 2, 3, 4, 8, 17])]
        return [*sizes, *(self.random.randint(1, 9 if rank < 5 else 4) for _ in range(3))][:rank]

    def grow(self):
        x = self.random.choice(self.tensors) if self.random.random() < 0.25 else self.tensors[-1]
        before = len(self.nodes)
        try:
            self.tensors.append(self.apply(self.draw_rule(x), x))
        except MisfitError:
            del self.nodes[before:]

    def draw_rule(self, x):
        rank = len(self.shape(x))
        fitting = [entry for entry in self.rules if rank in entry[2]]
        return self.random.choices(fitting, [entry[1] for entry in fitting])[0][0]

    def apply(self, function, x):
        return function(self, x, self.shape(x))

    def shape(self, name):
        return [dim.dim_value for dim in self.types[name].tensor_type.shape.dim]

    def noise(self, shape, scale=1.0):
        return np.asarray(self.numbers.standard_normal(shape) * scale, np.float32)

    def declare(self, prefix, array):
        name = f"{prefix}{len(self.types)}"
        self.types[name] = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        return name

    def input(self, shape):
        array = self.noise(shape)
        self.inputs[name := self.declare("in", array)] = array
        return name

    def constant(self, value):
        array = np.int64(value) if isinstance(value, list | int) else np.asarray(value, np.float32)
        name = self.declare("c", array)
        self.weights[name] = numpy_helper.from_array(array, name)
        return name

    def emit(self, op, *operands, outputs=1, **attributes):
        """An operand that is not a tensor's name becomes a constant. Returns one of the outputs."""
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        names = [f"t{len(self.types)}_{i}" for i in range(outputs)]
        node = helper.make_node(op, inputs, names, name=f"{op}{len(self.types)}", **attributes)
        known = {name: self.weights[name] for name in inputs if name in self.weights}
        self.types |= onnx.shape_inference.infer_node_outputs(onnx.defs.get_schema(op, OPSET), node, self.types, known)
        if not all(
            min(shape := self.shape(name), default=0) > 0 and math.prod(shape) <= MOST_ELEMENTS for name in names
        ):
            raise MisfitError
        self.nodes.append(node)
        return self.random.choice(names)

    def axis(self, shape):
        return self.random.randrange(-len(shape), len(shape))

    def flip(self):
        return self.random.random() < 0.5

    def partner(self, shape):
        """An earlier tensor, an input or a constant that broadcasts to `shape`."""
        earlier = [name for name in self.tensors if self.shape(name) == shape]
        if earlier and self.flip():
            return self.random.choice(earlier)
        kept = self.random.choice(
            [[1], [len(shape) - 1], [], self.random.sample(range(len(shape)), len(shape) // 2 + 1)]
        )
        sizes = [size if axis in kept else 1 for axis, size in enumerate(shape)]
        while sizes and sizes[0] == 1 and self.flip():
            sizes.pop(0)
        return self.input(sizes) if self.random.random() < 0.2 else self.constant(self.noise(sizes))

    def window(self, shape, dilates=True):
        draw = self.random.choice
        kernel = [draw([1, 1, 2, 3, 3, 5]) for _ in shape[2:]]
        dilations = [draw([1, 1, 1, 2]) if dilates else 1 for _ in kernel]
        pads = [draw([k // 2, self.random.randrange(k)]) for k in kernel * 2]
        for size, k, dilation, before, after in zip(
            shape[2:], kernel, dilations, pads, pads[len(kernel) :], strict=False
        ):
            if size + before + after <= (k - 1) * dilation:
                raise MisfitError
        attributes = {"kernel_shape": kernel, "strides": [draw([1, 1, 2, 3]) for _ in kernel], "pads": pads}
        return attributes | ({"dilations": dilations} if dilates else {})

    def save(self, path, open_sizes=False):
        def declared(name):
            shape = self.shape(name)
            return [f"{name}_{axis}" if open_sizes and axis != 1 else size for axis, size in enumerate(shape)]

        used = {name for node in self.nodes for name in node.input}
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, declared(name)) for name in self.inputs],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self.outputs],
            [tensor for name, tensor in self.weights.items() if name in used],
        )
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9), path)
        return path


@rule(6)
def activation(g, x, shape):
    op = g.random.choice(
        ["Relu", "Relu", "Sigmoid", "Tanh", "LeakyRelu", "Elu", "HardSwish", "HardSigmoid", "Softplus"]
    )
    return g.emit(g.random.choice([op, op, op, g.random.choice(["Abs", "Neg", "Erf", "Sin", "Identity"])]), x)


@rule(3)
def composite_activation(g, x, shape):
    return g.random.choice(
        [
            lambda: g.emit("Clip", x, g.random.choice([0.0, -1.0]), g.random.choice([0.5, 6.0])),
            lambda: g.emit("Mul", x, g.emit("Sigmoid", x)),
            lambda: g.emit("Div", g.emit("Mul", x, g.emit("Clip", g.emit("Add", x, 3.0), 0.0, 6.0)), 6.0),
            lambda: g.emit("Max", x, g.emit("Mul", x, g.random.choice([0.1, 1.5, -0.5]))),
            lambda: g.emit("Exp", g.emit("Tanh", x)),
            lambda: g.emit("Sqrt", g.emit("Add", g.emit("Pow", x, 2.0), 1.0)),
            lambda: g.emit("PRelu", x, g.constant(g.noise([shape[1], *[1] * (len(shape) - 2)] if shape[1:] else [1]))),
        ]
    )()


@rule(9)
def arithmetic(g, x, shape):
    op, other = g.random.choice(["Add", "Add", "Sub", "Mul", "Mul", "Div", "Min", "Max"]), g.partner(shape)
    if op == "Div":
        return g.emit(op, x, g.emit("Add", g.emit("Abs", other), 1.0))
    if op == "Mul" and other in g.tensors:
        other = g.emit("Tanh", other)
    return g.emit(op, *g.random.sample([x, other], 2))


@rule(1)
def choice(g, x, shape):
    return g.emit("Where", g.emit("Greater", g.input(shape[-1:]), 0.0), x, g.partner(shape))


@rule(10, ranks=(3, 4, 5))
def convolution(g, x, shape):
    window = g.window(shape)
    groups = g.random.choice([1, 1, shape[1], math.gcd(shape[1], 2)])
    filters = g.random.choice([1, 2, 3, 8, 19] if groups == 1 else [1, 1, 2])
    taps = [shape[1] // groups, *window["kernel_shape"]]
    bias = [g.noise([groups * filters])] if g.flip() else []
    if g.random.random() < 0.2:
        weights = g.noise([shape[1], filters, *taps[1:]], math.prod(taps) ** -0.5)
        return g.emit("ConvTranspose", x, weights, *bias, group=groups, **window)
    return g.emit("Conv", x, g.noise([groups * filters, *taps], math.prod(taps) ** -0.5), *bias, group=groups, **window)


@rule(3, ranks=(3, 4, 5))
def channels_last_layer(g, x, shape):
    rank = len(shape)
    moved = g.emit("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)])
    result = g.random.choice([convolution, pooling])(g, moved, g.shape(moved))
    return g.emit("Transpose", result, perm=[0, *range(2, rank), 1])


@rule(3, ranks=(3, 4, 5))
def pooling(g, x, shape):
    op = g.random.choice(["MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"])
    if op.startswith("Global"):
        return g.emit(op, x)
    extra = {"count_include_pad": int(g.flip())} if op == "AveragePool" else {}
    return g.emit(op, x, **g.window(shape, dilates=False), **extra)


@rule(4, ranks=(2, 3, 4, 5))
def product(g, x, shape):
    columns = g.random.choice([1, 3, 16, 33])
    weights = g.noise([*g.random.choice([[], [], shape[-3:-2]]), shape[-1], columns], shape[-1] ** -0.5)
    if len(shape) == 2 and g.flip():
        return g.emit("Gemm", x, np.ascontiguousarray(weights.T), g.noise([columns]), transB=1, alpha=0.5)
    if g.random.random() < 0.25:
        other = g.emit("Transpose", g.emit("Tanh", x), perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])
        return g.emit("Mul", g.emit("MatMul", x, other), 1 / shape[-1])
    return g.emit("MatMul", x, weights)


@rule(3, ranks=(3, 4, 5))
def normalization(g, x, shape):
    scale, bias, mean, spread = (g.noise([shape[1]]) for _ in range(4))
    return g.random.choice(
        [
            lambda: g.emit("BatchNormalization", x, scale, bias, mean, np.abs(spread) + 1),
            lambda: g.emit("InstanceNormalization", x, scale, bias, epsilon=0.25),
            lambda: g.emit("LayerNormalization", x, g.noise(shape[-1:]), g.noise(shape[-1:]), epsilon=0.25),
        ]
    )()


@rule(3)
def reduction(g, x, shape):
    op = g.random.choice(["ReduceMean", "ReduceMax", "ReduceMin", "Softmax", "LogSoftmax"])
    if op.endswith("max"):
        return g.emit(op, x, axis=g.axis(shape))
    axes = g.random.sample(range(len(shape)), g.random.randint(1, len(shape)))
    return g.emit(op, x, axes=axes, keepdims=int(g.flip()))


@rule(4)
def transposition(g, x, shape):
    return g.emit("Transpose", x, perm=g.random.sample(range(len(shape)), len(shape)))


@rule(4)
def reshaping(g, x, shape):
    axis = g.random.randrange(len(shape))
    factor = math.gcd(shape[axis], 6)
    options = [
        lambda: g.emit("Flatten", x, axis=axis),
        lambda: g.emit("Reshape", x, [*shape[:axis], -1, *shape[axis + 2 :]]),
    ]
    if len(shape) < 5:
        options.append(lambda: g.emit("Unsqueeze", x, [axis]))
        options.append(lambda: g.emit("Reshape", x, [*[0] * axis, factor, -1, *shape[axis + 1 :]]))
    if 1 in shape:
        options.append(lambda: g.emit("Squeeze", x, [shape.index(1)]))
    return g.random.choice(options)()


@rule(3)
def concatenation(g, x, shape):
    axis = g.random.randrange(len(shape))
    fitting = [
        t for t in g.tensors if len(s := g.shape(t)) == len(shape) and [*s[:axis], shape[axis], *s[axis + 1 :]] == shape
    ]
    parts = [x, *g.random.choices(fitting, k=g.random.randint(1, 2))]
    return g.emit("Concat", *g.random.sample(parts, len(parts)), axis=axis)


@rule(4)
def selection(g, x, shape):
    axis = g.axis(shape)
    size, step = shape[axis], g.random.choice([1, 1, 1, 2, -1, -2])
    cut = g.random.randrange(size)
    return g.random.choice(
        [
            lambda: g.emit(
                "Slice", x, [cut - size * g.flip()], [g.random.choice([-1, 2**62 * step // 2])], [axis], [step]
            ),
            lambda: g.emit("Split", x, [cut, size - cut], axis=axis, outputs=2),
            lambda: g.emit("Gather", x, g.random.choice([cut, g.random.choices(range(-size, size), k=3)]), axis=axis),
        ]
    )()


@rule(3)
def extension(g, x, shape):
    mode = g.random.choice(["constant", "constant", "edge", "reflect"])
    pads = [g.random.randrange(min(size, 3)) if axis >= len(shape) - 2 else 0 for axis, size in enumerate(shape)]
    after = [g.random.randint(0, pad) for pad in pads]
    return g.random.choice(
        [
            lambda: g.emit("Pad", x, pads + after, mode=mode),
            lambda: g.emit("Pad", x, after + pads, g.random.choice([0.0, 1.5])),
            lambda: g.emit("Expand", x, [3 if size == 1 and g.flip() else 1 for size in shape]),
            lambda: g.emit("Tile", x, [g.random.choice([1, 1, 2]) for _ in shape]),
        ]
    )()


@rule(2, ranks=(4,))
def resampling(g, x, shape):
    if shape[1] % 4 == 0 and g.flip():
        return g.emit("DepthToSpace", x, blocksize=2, mode=g.random.choice(["DCR", "CRD"]))
    if g.flip():
        attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return g.emit("Resize", x, "", np.float32([1, 1, 2, g.random.choice([1, 2, 4])]), **attributes)
    sizes = [*shape[:2], g.random.randint(2, 12), g.random.randint(2, 12)]
    coordinates = g.random.choice(["half_pixel", "align_corners", "asymmetric"])
    return g.emit("Resize", x, "", "", sizes, mode="linear", coordinate_transformation_mode=coordinates)


@rule(2, ranks=(3,))
def recurrence(g, x, shape):
    op, gates = g.random.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction, hidden = g.random.choice(["forward", "reverse", "bidirectional"]), g.random.choice([1, 5, 16])
    rows = [1 + (direction == "bidirectional"), gates * hidden]
    weights = g.noise([*rows, shape[2]], shape[2] ** -0.5), g.noise([*rows, hidden], 0.5 * hidden**-0.5)
    return g.emit(op, x, *weights, g.noise([rows[0], 2 * rows[1]]), hidden_size=hidden, direction=direction, outputs=2)
