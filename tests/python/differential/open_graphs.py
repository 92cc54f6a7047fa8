"""The random graphs with open sizes: one graph, and the inputs of several runs that differ in shape.

A rule sees the shape of the first run, in which an open size is a Size. Where it puts one into a constant, the graph
computes that constant from Shape nodes. ONNX Runtime tries each rule's nodes on every run, and the rule is kept if the
regular runs pass. The other runs have sizes of 0 and 1, and the graph need not be valid for them.
"""

import functools
import operator

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors
from random_graphs import OPSET, MisfitError, RandomGraph

REGULAR_RUNS, RUNS = 4, 8
MOST_ELEMENTS = 30_000
#: ONNX Runtime may end the process if one of these gets an empty tensor.
FRAGILE = {"LSTM", "GRU", "RNN", "InstanceNormalization"}
REFUSALS = (ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.RuntimeException)


def reference_session(model):
    """ONNX Runtime's kernels alone, without its own optimiser."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # Its plan to reuse memory trusts sizes of the same name to stay equal through a broadcast.
    options.enable_mem_reuse = options.enable_mem_pattern = options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def as_model(graph):
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)


def reads(node):
    """With what its bodies take from outside."""
    names = set(node.input)
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        names |= outer_names(body.node) - {info.name for info in body.input}
    return names - {""}


def outer_names(nodes):
    return {name for node in nodes for name in reads(node)} - {name for node in nodes for name in node.output}


def is_undefined(node, values):
    """Whether ONNX gives the node no result, or no finite one, though ONNX Runtime has run it."""
    if node.op_type.startswith("Reduce") and values[node.output[0]].dtype == np.float32:
        return values[node.output[0]].size > 0 == values[node.input[0]].size
    if node.op_type == "Concat":
        # It passes over an empty part, whatever its other sizes are.
        shapes = (np.delete(values[name].shape, node.attribute[0].i) for name in node.input if name in values)
        return len(set(map(tuple, shapes))) > 1
    if node.op_type in ("MaxPool", "AveragePool"):
        given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        padded = values[node.input[0]].shape[2:] + np.reshape(given.get("pads", [0, 0]), (2, -1)).sum(axis=0)
        return "auto_pad" not in given and any(padded < given["kernel_shape"])
    return False


def _arithmetic(op, function, swapped=False):
    def method(self, other):
        if not isinstance(other, int):
            return NotImplemented
        a, b = (other, self) if swapped else (self, other)
        pairs = zip(in_each_run(a), in_each_run(b), strict=True)
        return Size([None if None in pair else function(*pair) for pair in pairs], lambda g: g.emit(op, a, b))

    return method


class Size(int):
    """As an int, its value in the first run. `build(graph)` emits the nodes that compute it, as a scalar."""

    def __new__(cls, runs, build=None):
        size = super().__new__(cls, runs[0])
        # None stands for a run that has already failed.
        size.runs, size.build = runs, build
        return size

    __add__, __radd__ = (_arithmetic("Add", operator.add, swapped) for swapped in (False, True))
    __sub__, __rsub__ = (_arithmetic("Sub", operator.sub, swapped) for swapped in (False, True))
    __mul__, __rmul__ = (_arithmetic("Mul", operator.mul, swapped) for swapped in (False, True))
    __floordiv__ = _arithmetic("Div", lambda a, b: int(a / b) if b else None)
    __mod__ = _arithmetic("Mod", lambda a, b: a % b if b else None)


def in_each_run(size):
    return size.runs if isinstance(size, Size) else [size] * RUNS


def is_open(size):
    return isinstance(size, Size)


class OpenGraph(RandomGraph):
    def __init__(self, seed, rules):
        self.rules = rules
        # What each tensor holds in each run, or None where it could not be computed.
        self.values, self.shapes, self.symbols, self.applied, self.count = {}, {}, {}, [], 0
        # The runs for which ONNX Runtime has no answer to trust.
        self.unjudged_runs = set()
        super().__init__(seed)
        # A node that no output needs could fail in one runtime and be dropped by the other.
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed |= reads(node)
                kept.append(node)
        self.nodes, self.needed = kept[::-1], needed

    def first_shape(self):
        draw = self.random.choice
        layout = draw(["T", "TC", "BTC", "BTC", "BTC", "BCT", "BCT", "BCTT", "BCTT", "BCTT", "BCTT", "BTTC", "BCTTT"])
        longest = {1: 36, 2: 18, 3: 5}[layout.count("T")]
        shape = [draw([1, 2, 3, 4, 8, 8, 16, 17]) if axis == "C" else 1 for axis in layout]
        free = [axis for axis, letter in enumerate(layout) if letter != "C"]
        opened = [axis for axis in free if self.random.random() < (0.4 if layout[axis] == "B" else 0.8)] or free[-1:]
        emptied = draw(opened)
        for axis in free:
            small, first, large = sorted(self.random.sample(range(2, 1 + (4 if layout[axis] == "B" else longest)), 3))
            regular = [first, large, small, draw([1, self.random.randint(1, large)])]
            others = [first, 1, 0 if axis == emptied else small, self.random.randint(1, large + 2)]
            shape[axis] = Size(regular + others) if axis in opened else draw([1, small])
        return shape

    def apply(self, function, x):
        result = super().apply(function, x)
        if not self.shape(result):
            raise MisfitError
        self.applied.append((function.__name__, result))
        return result

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def shape(self, name):
        if name not in self.shapes:
            self.try_new_nodes(name)
            arrays = self.values[name]
            regular = arrays[:REGULAR_RUNS]
            if any(a is None or a.ndim != arrays[0].ndim or not 0 < a.size <= MOST_ELEMENTS for a in regular):
                raise MisfitError
            self.shapes[name] = [
                Size([None if a is None else a.shape[axis] for a in arrays], functools.partial(read_size, name, axis))
                if any(a.shape[axis] != size for a in regular)
                else size
                for axis, size in enumerate(arrays[0].shape)
            ]
        return list(self.shapes[name])

    def try_new_nodes(self, name):
        """Runs the nodes whose results are not known yet."""
        if name in self.values:
            return
        nodes = [node for node in self.nodes if node.output[0] not in self.values]
        outer, made = sorted(outer_names(nodes)), [output for node in nodes for output in node.output]
        fed = {name: self.values[name] for name in outer if name not in self.weights}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(first.dtype), [None] * first.ndim)
            for name, (first, *_) in fed.items()
        ]
        weights = [self.weights[name] for name in outer if name in self.weights]
        graph = helper.make_graph(nodes, "trial", inputs, [onnx.ValueInfoProto(name=name) for name in made], weights)
        try:
            session = reference_session(as_model(graph))
        except REFUSALS as error:
            raise MisfitError from error
        results = [self.try_run(session, nodes, {name: fed[name][run] for name in fed}, run) for run in range(RUNS)]
        self.values |= {name: [result.get(name) for result in results] for name in made}

    def try_run(self, session, nodes, feed, run):
        if run in self.unjudged_runs or any(array is None for array in feed.values()):
            return {}
        if any(node.op_type in FRAGILE for node in nodes) and not all(array.size for array in feed.values()):
            self.unjudged_runs.add(run)
            return {}
        made = [output for node in nodes for output in node.output]
        try:
            values = feed | dict(zip(made, session.run(made, feed), strict=True))
        except REFUSALS as error:
            if run < REGULAR_RUNS:
                raise MisfitError from error
            # Where the padding crops all of its result, an empty tensor is as good as a refusal.
            if "running ConvTranspose node" in str(error):
                self.unjudged_runs.add(run)
            return {}
        if any(is_undefined(node, values) for node in nodes):
            if run < REGULAR_RUNS:
                raise MisfitError
            self.unjudged_runs.add(run)
        return values

    def new_size(self, choices):
        """For an input. Nothing in the graph gives it yet."""
        return Size(self.random.choices(choices, k=RUNS))

    def size_of(self, name, axis, size):
        """`size`, as read from an axis that is known to have it."""
        return Size(in_each_run(size), functools.partial(read_size, name, axis))

    def noise(self, shape, scale=1.0):
        if any(map(is_open, shape)):
            raise MisfitError
        return super().noise(shape, scale)

    def input(self, shape):
        symbols = [self.symbol(size) if is_open(size) else (size, in_each_run(size)) for size in shape]
        name = self.fresh("in")
        self.values[name] = [self.noise([sizes[run] for _, sizes in symbols]) for run in range(RUNS)]
        self.inputs[name] = [
            symbol if self.random.random() < 0.9 or symbol == sizes[0] else None for symbol, sizes in symbols
        ]
        return name

    def symbol(self, size):
        """A name that only equal sizes share, and its value in each run."""
        for name, sizes in self.symbols.items():
            if all(own in (None, other) for own, other in zip(size.runs, sizes, strict=True)):
                return name, sizes
        self.symbols[name := self.fresh("n")] = [int(size) if own is None else own for own in size.runs]
        return name, self.symbols[name]

    def constant(self, value):
        if is_open(value):
            return value.build(self)
        if isinstance(value, list) and any(map(is_open, value)):
            parts = [self.emit("Unsqueeze", size, [0]) if is_open(size) else [size] for size in value]
            return self.emit("Concat", *parts, axis=0) if parts[1:] else parts[0]
        array = np.asarray(value, {float: np.float32, bool: np.int64}.get(type(value)))
        name = self.fresh("c")
        self.weights[name] = numpy_helper.from_array(array, name)
        return name

    def emit(self, op, *operands, outputs=1, **attributes):
        return self.random.choice(self.emit_all(op, *operands, outputs=outputs, **attributes))

    def emit_all(self, op, *operands, outputs, **attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        names = [self.fresh("t") for _ in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, name=f"{op}{self.count}", **attributes))
        return names

    def partner(self, shape):
        """If it is an input, an open size may be 1 in some runs and whole in the others."""
        if not any(map(is_open, shape)) or self.random.random() < 0.5:
            alike = [name for name in self.tensors if alike_in_every_run(self.shape(name), shape)]
            if alike and self.flip():
                return self.random.choice(alike)
            return self.constant(self.noise([1 if is_open(size) or self.flip() else size for size in shape]))
        sizes = [
            Size([1 if self.flip() else own for own in size.runs]) if is_open(size) and self.flip() else size
            for size in shape
        ]
        sizes = [size if self.random.random() < 0.8 else 1 for size in sizes]
        return self.input(sizes[self.random.choice([0, self.random.randrange(len(shape))]) :])

    def window(self, shape, dilates=True):
        window = super().window(shape, dilates)
        if self.random.random() < 0.3:
            # Runtimes disagree on SAME where the stride is longer than the kernel, and the padding would be negative.
            strides = list(map(min, window["strides"], window["kernel_shape"]))
            padding = self.random.choice(["SAME_UPPER", "SAME_LOWER"])
            return {"kernel_shape": window["kernel_shape"], "strides": strides, "auto_pad": padding}
        return window

    def model(self):
        inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, self.inputs[name]) for name in self.feed(0)]
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self.outputs]
        weights = [tensor for name, tensor in self.weights.items() if name in self.needed]
        return as_model(helper.make_graph(self.nodes, "open", inputs, outputs, weights))

    def feed(self, run):
        return {name: self.values[name][run] for name in self.inputs if name in self.needed}

    def has_empty_tensor(self, run):
        arrays = (self.values[name][run] for name in self.needed & self.values.keys())
        return any(array is not None and not array.size for array in arrays)

    def largest_value(self, run):
        arrays = [self.values[name][run] for name in self.tensors if name in self.needed]
        return max(np.abs(a[np.isfinite(a)]).max(initial=1) for a in arrays if a is not None)


def alike_in_every_run(a, b):
    return [in_each_run(size)[:REGULAR_RUNS] for size in a] == [in_each_run(size)[:REGULAR_RUNS] for size in b]


def read_size(name, axis, g):
    """In the ways of PyTorch's two exporters and of tf2onnx."""
    form = g.random.randrange(4)
    if form == 0:
        return g.emit("Squeeze", g.emit("Shape", name, start=axis, end=axis + 1))
    if form == 1:
        narrow = g.emit("Slice", g.emit("Cast", g.emit("Shape", name), to=TensorProto.INT32), [axis], [axis + 1])
        return g.emit("Cast", g.emit("Squeeze", narrow, [0]), to=TensorProto.INT64)
    return g.emit("Gather", g.emit("Shape", name), axis)
