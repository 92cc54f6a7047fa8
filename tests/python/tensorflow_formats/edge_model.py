"""Builds TFLite models by the names in LiteRT's schema, runs them in LiteRT, and compares element by element."""

import zlib
from dataclasses import dataclass
from functools import partial

import numpy as np
from flat_model import TYPES, FlatModel, int32, quantised

#: The builders of models, by name, and the operators that each one tests.
CASES = {}
#: With XNNPACK, which is the default; without it; and the reference kernels.
KERNEL_SETS = ["BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN_REF", "BUILTIN"]


@dataclass
class EdgeCase:
    build: object
    operators: list
    relative: float = 0
    #: For sums that cancel, and so may give either zero.
    absolute: float = 0
    #: False where the sign of a zero depends on the order of LiteRT's operands.
    signed_zeros: bool = True


def case(operators, **limits):
    """Registers a builder that uses all of `operators`."""

    def register(build):
        CASES[build.__name__] = EdgeCase(build, operators.split(), **limits)

    return register


def each(operators, **limits):
    """Registers a builder once for each operator, which it is told."""

    def register(build):
        for name in operators.split():
            CASES[f"{build.__name__}-{name}"] = EdgeCase(partial(build, name=name), [name], **limits)

    return register


def schema():
    from ai_edge_litert import schema_py_generated

    return schema_py_generated


class OptionTable:
    """Stands in for a FlatBuffers builder, to learn the id and type of each option from the schema."""

    def __init__(self, table, options):
        self.fields = {}
        for name, self.value in options.items():
            getattr(schema(), f"{table}OptionsAdd{name.title().replace('_', '')}")(self, 0)

    def __getattr__(self, method):
        kind = method.removeprefix("Prepend").removesuffix("Slot").lower()

        def keep(field, *_):
            self.fields[field] = self.value if "offset" in kind else np.dtype(kind).type(self.value)

        return keep


class EdgeModel:
    """An operand is an index from x() or op(), an array or a list for a constant, or None if it is left out."""

    def __init__(self, name):
        self.model = FlatModel()
        self.graph = self.model.main
        self.random = np.random.default_rng(zlib.crc32(name.encode()))
        self.inputs, self.used, self.open_axes = {}, set(), {}

    def noise(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def eighths(self, *shape):
        """Their sums and products are exact, and there are many ties."""
        return (self.random.integers(-16, 17, shape) / 8).astype(np.float32)

    def any(self, dtype, *shape):
        """Values from the whole range of the type."""
        if dtype == "bool":
            return self.random.random(shape) < 0.5
        if np.dtype(dtype).kind == "f":
            special = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1e-3, 6e4], dtype)
            return np.where(
                self.any("bool", *shape), self.noise(*shape).astype(dtype), self.random.choice(special, shape)
            )
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)

    def x(self, array, fields=None, fixed=()):
        """An input. In the open form of the model, each of its sizes may vary but the `fixed` ones."""
        name = f"x{len(self.inputs)}"
        array = self.inputs[name] = np.array(array, order="C")
        index = self.graph.input(name, array.shape, array.dtype.name, fields)
        self.open_axes[index] = [axis for axis in range(array.ndim) if axis not in fixed]
        return index

    def given(self, values, dtype="int32"):
        """Sizes, axes or positions that are only known as the model runs."""
        return self.x(np.array(values, dtype), fixed=range(np.ndim(values)))

    def operand(self, value):
        if value is None:
            return -1
        return (
            value if isinstance(value, int) else self.graph.constant(int32(value) if isinstance(value, list) else value)
        )

    def op(self, name, operands, to=None, options=None, inner=False, fields=None, **values):
        """`to` has a type for each result; by default one, of the first operand. `options` names the schema's table."""
        self.used.add(name)
        operands = [self.operand(value) for value in operands]
        types = [self.graph.tensors[operands[0]][1]] if to is None else to.split() if isinstance(to, str) else to
        label = f"{name}/{self.graph.index}/{len(self.graph.operators)}"
        add = (
            self.graph.tensor
            if inner
            else lambda shape, dtype, *rest: self.graph.output(rest[0], shape, dtype, rest[1])
        )
        results = [add((), dtype, f"{label}/{i}", fields) for i, dtype in enumerate(types)]
        if not hasattr(schema().BuiltinOperator, name):
            self.graph.add(name, operands, results, options)
        elif options is None:
            self.graph.add(getattr(schema().BuiltinOperator, name), operands, results)
        else:
            tag = getattr(schema().BuiltinOptions, f"{options}Options")
            self.graph.add(
                getattr(schema().BuiltinOperator, name), operands, results, (tag, OptionTable(options, values).fields)
            )
        if name == "BROADCAST_TO":
            self.model.codes[-1][2] = int32(2)  # It has no version 1.
        return results[0] if len(results) == 1 else results

    def declare_shapes(self, interpreter):
        """As the converter does, and as XNNPACK needs."""
        computed = {index for operator in self.graph.operators for index in operator[2]}
        for tensor in interpreter.get_tensor_details():
            if tensor["index"] in computed:
                self.graph.tensors[tensor["index"]][0] = int32(tensor["shape"])

    def label_integers(self):
        """Gives them all a scale and a zero point, which most kernels pass over."""
        for tensor in self.graph.tensors:
            if tensor[1] in (TYPES[dtype] for dtype in ("int8", "uint8", "int16", "int32", "int64")):
                tensor.setdefault(4, quantised([0.5], [0 if tensor[1] == TYPES["int16"] else 5])[4])

    def open_sizes(self):
        computed = {index for operator in self.graph.operators for index in operator[2]}
        for index, tensor in enumerate(self.graph.tensors):
            signature = tensor[7] = tensor[0].copy()
            signature[slice(None) if index in computed else self.open_axes.get(index, [])] = -1


def run_litert(content, inputs, kernels):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType[kernels], num_threads=1
    )
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        if inputs[port["name"]].size:
            interpreter.set_tensor(port["index"], inputs[port["name"]])
    interpreter.invoke()

    def read(port):
        return interpreter.get_tensor(port["index"]) if port["shape"].all() else np.zeros(port["shape"], port["dtype"])

    return interpreter, {port["name"]: read(port) for port in interpreter.get_output_details()}


def built(name, labelled=False):
    """The model, and its results from each of LiteRT's sets of kernels that can run it."""
    m = EdgeModel(name)
    CASES[name].build(m)
    if labelled:
        m.label_integers()
    assert m.used >= set(CASES[name].operators)
    interpreter, first = run_litert(m.model.bytes(), m.inputs, KERNEL_SETS[0])
    m.declare_shapes(interpreter)
    answers = [first]
    for kernels in KERNEL_SETS[1:]:
        try:
            answers.append(run_litert(m.model.bytes(), m.inputs, kernels)[1])
        except (RuntimeError, ValueError):
            continue  # The first set alone has every operator and type.
    return m, answers


def agreeing(actual, expected, case):
    if expected.dtype.kind != "f":
        return actual == expected
    # LiteRT flushes denormal numbers to zero.
    limits = np.finfo(expected.dtype)
    tiny = float(limits.tiny) if expected.itemsize > 2 else 0
    # Its kernels that can clamp always do, at the least to the finite numbers.
    actual = np.where(abs(expected) == limits.max, actual.clip(limits.min, limits.max), actual)
    with np.errstate(all="ignore"):
        close = np.isclose(actual.astype(float), expected.astype(float), case.relative, max(case.absolute, tiny), True)
    other_zero = (actual == 0) & (expected == 0) & (np.signbit(actual) != np.signbit(expected))
    return close & ~other_zero if case.signed_zeros and not case.absolute else close


def differences(actual, answers, case):
    """Each element must be what one of LiteRT's sets of kernels gives: they differ, as on NaN in a maximum."""
    assert sorted(actual) == sorted(answers[0])
    found = []
    for name, expected in answers[0].items():
        ours = np.asarray(actual[name])
        if (ours.dtype, ours.shape) != (expected.dtype, expected.shape):
            found.append(f"{name}: {ours.dtype}{ours.shape}, not {expected.dtype}{expected.shape}")
            continue
        options = [answer[name] for answer in answers if answer[name].shape == ours.shape]
        wrong = ~np.any([agreeing(ours, y, case) for y in options], axis=0)
        if wrong.any():
            places = np.flatnonzero(wrong)
            shown = [f"{ours.flat[i]} at {i}, not {'|'.join({str(y.flat[i]) for y in options})}" for i in places[:4]]
            found.append(f"{name}: {len(places)} of {ours.size} differ: {'; '.join(shown)}")
    return found
