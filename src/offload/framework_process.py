"""Runs pieces of a model in the framework that they came from.

brink embeds this file and starts it; see framework_process.h.
It needs only NumPy and that framework, and keeps to what Python 3.8 has.
"""

from __future__ import annotations

import importlib
import os
import re
import socket
import struct
import sys
from typing import Any, NamedTuple, Protocol

CHANNEL = 3
#: brink's element types, with NumPy's names for them.
ELEMENTS = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "bool": "bool",
    "bf16": "bfloat16",
}
ELEMENT_OF = {theirs: ours for ours, theirs in ELEMENTS.items()}
#: What an open size is in a trial run. Not 1, which Squeeze and broadcasting treat differently.
TRIAL_SIZE = 8

np: Any = None


class Type(NamedTuple):
    """A tensor's type, which travels as "f32[1,?,3]" or "f32[...]". None is an open size or rank."""

    element: str
    shape: list[int | None] | None

    @staticmethod
    def parse(field: bytes) -> Type:
        element, sizes = field.decode()[:-1].split("[")
        if sizes == "...":
            return Type(element, None)
        return Type(element, [None if size == "?" else int(size) for size in sizes.split(",") if size])

    def field(self) -> bytes:
        sizes = "..." if self.shape is None else ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.element}[{sizes}]".encode()


class Cut(NamedTuple):
    """A model of one piece, with the framework's name for the element type of each input and output."""

    model: bytes
    inputs: list[str]
    outputs: list[str]


class Piece(Protocol):
    def infer(self, inputs: list[Type]) -> list[Type]: ...
    def run(self, inputs: list[Any], threads: int) -> list[Any]: ...


def with_ranks(piece: Piece, inputs: list[Type], outputs: list[Type]) -> list[Type]:
    """Learns from a trial run the ranks that the framework does not infer. The sizes may depend on the data."""
    if all(output.shape is not None for output in outputs) or any(given.shape is None for given in inputs):
        return outputs
    shapes = [[TRIAL_SIZE if size is None else size for size in given.shape or []] for given in inputs]
    try:
        results = piece.run([np.ones(shapes[i], ELEMENTS[given.element]) for i, given in enumerate(inputs)], 1)
    except Exception:  # The piece may be right to refuse these values, and an open rank is no error.
        return outputs
    return [
        Type(element, [None] * np.ndim(results[i]) if shape is None else shape)
        for i, (element, shape) in enumerate(outputs)
    ]


class TensorFlowPiece:
    """A GraphDef whose inputs and outputs are the nodes brink/input_N and brink/output_N."""

    tf: Any = None

    @classmethod
    def start(cls) -> None:
        os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"  # Or the first session would fix the number of threads.
        cls.tf = importlib.import_module("tensorflow").compat.v1

    @classmethod
    def name_of(cls, number: int) -> str:
        """The quantised types are plain integers to brink."""
        dtype = cls.tf.as_dtype(number).base_dtype
        return str(dtype.name[1:] if dtype.is_quantized else dtype.name)

    @classmethod
    def ports(cls, node: Any, side: str) -> list[tuple[str, int]]:
        """The name, as in "idx:0", and the type of each of a node's inputs or outputs."""
        definition = importlib.import_module("tensorflow.python.framework.op_def_registry").get(node.op)
        if definition is None:
            raise ValueError(f"it has no operator {node.op}")
        values = {**{attribute.name: attribute.default_value for attribute in definition.attr}, **node.attr}
        ports: list[tuple[str, int]] = []
        for argument in getattr(definition, side):
            if argument.type_list_attr:
                types = list(values[argument.type_list_attr].list.type)
            else:
                count = values[argument.number_attr].i if argument.number_attr else 1
                types = [argument.type or values[argument.type_attr].type] * count
            ports += [(f"{argument.name}:{index}", number) for index, number in enumerate(types)]
        return ports

    @staticmethod
    def copy_functions(graph: Any, library: Any) -> None:
        unused = {function.signature.name: function for function in library.function}
        pending = list(graph.node)
        while pending:
            node = pending.pop()
            called = [function.name for value in node.attr.values() for function in (value.func, *value.list.func)]
            for name in (node.op, *called):
                if name in unused:
                    graph.library.function.append(unused[name])
                    pending += unused.pop(name).node_def

    @classmethod
    def cut(cls, description: bytes, library: bytes, inputs: list[Type]) -> Cut:
        """Adds the inputs, and what takes TensorFlow's own definitions: types, and the numbers of named outputs."""
        graph = cls.tf.GraphDef.FromString(description)
        cls.copy_functions(graph, type(graph.library).FromString(library))
        ends = [node for node in graph.node if node.name.startswith("brink/output_")]
        inner = [node for node in graph.node if not node.name.startswith("brink/output_")]
        given = {
            f"brink/input_{i}": cls.tf.as_dtype(ELEMENTS[x.element]).as_datatype_enum for i, x in enumerate(inputs)
        }
        edges = {
            f"{node.name}:{spelling}": (f"{node.name}:{port}", number)
            for node in inner
            for port, (name, number) in enumerate(cls.ports(node, "output_arg"))
            for spelling in (port, name)
        }
        for node in inner:
            for port, (_, number) in enumerate(cls.ports(node, "input_arg")[: len(node.input)]):
                if node.input[port] in given:
                    given[node.input[port]] = number
        edges.update({name: (name, number) for name, number in given.items()})
        for node in graph.node:
            for edge in node.input:
                if edge not in edges:
                    raise ValueError(f"there is no output {edge}")
            if node.name.startswith("brink/output_"):
                node.attr["T"].type = edges[node.input[0]][1]
            node.input[:] = [edges[edge][0] for edge in node.input]
        outputs = [cls.name_of(node.attr["T"].type) for node in ends]
        for name, number in given.items():
            graph.node.add(name=name, op="Placeholder").attr["dtype"].type = number
        model = graph.SerializeToString(deterministic=True)
        return Cut(model, [cls.name_of(number) for number in given.values()], outputs)

    def __init__(self, model: bytes) -> None:
        self.graph = self.tf.GraphDef.FromString(model)
        self.nodes = {node.name: node for node in self.graph.node}
        self.inputs, self.outputs = (
            [f"{prefix}{i}" for i in range(sum(name.startswith(prefix) for name in self.nodes))]
            for prefix in ("brink/input_", "brink/output_")
        )
        self.calls: dict[int, Any] = {}

    def imported(self, shapes: list[Any]) -> tuple[Any, list[Any], list[Any]]:
        if len(shapes) != len(self.inputs):
            raise ValueError(f"the piece takes {len(self.inputs)} inputs, not {len(shapes)}")
        with self.tf.Graph().as_default() as graph:
            feeds = {
                name: self.tf.placeholder(self.nodes[name].attr["dtype"].type, shapes[i], name="brink/feed")
                for i, name in enumerate(self.inputs)
            }
            results = self.tf.import_graph_def(self.graph, feeds, [f"{name}:0" for name in self.outputs], name="")
        return graph, list(feeds.values()), results

    def infer(self, inputs: list[Type]) -> list[Type]:
        outputs = [
            Type(ELEMENT_OF[self.name_of(y.dtype)], None if y.shape.rank is None else y.shape.as_list())
            for y in self.imported([given.shape for given in inputs])[2]
        ]
        return with_ranks(self, inputs, outputs)

    def run(self, inputs: list[Any], threads: int) -> list[Any]:
        if threads not in self.calls:
            graph, feeds, results = self.imported([None] * len(inputs))
            settings = self.tf.ConfigProto(
                intra_op_parallelism_threads=threads, inter_op_parallelism_threads=-1, device_count={"GPU": 0}
            )
            self.calls[threads] = self.tf.Session(graph=graph, config=settings).make_callable(results, feeds)
        return list(self.calls[threads](*inputs))


class OnnxRuntimePiece:
    """An ONNX model in which axis A of input N has the size named inputN_axisA."""

    ort: Any = None

    @classmethod
    def start(cls) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        cls.ort = importlib.import_module("onnxruntime")

    @staticmethod
    def name_of(port: Any) -> str:
        """ONNX Runtime has no NumPy type for bfloat16, so that stays as it is spelt."""
        spelt = str(port.type)
        name = spelt[len("tensor(") : -1] if spelt.startswith("tensor(") and "bfloat" not in spelt else spelt
        return {"float": "float32", "double": "float64"}.get(name, name)

    @classmethod
    def cut(cls, description: bytes, _: bytes, inputs: list[Type]) -> Cut:
        session = cls(description).open(inputs, 1)
        ends = (session.get_inputs(), session.get_outputs())
        return Cut(description, *([cls.name_of(port) for port in ports] for ports in ends))

    def __init__(self, model: bytes) -> None:
        self.model = model
        self.sessions: dict[int, Any] = {}

    def open(self, inputs: list[Type], threads: int) -> Any:
        settings = self.ort.SessionOptions()
        settings.intra_op_num_threads = threads
        settings.log_severity_level = 3
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # brink needs the cores next.
        for index, given in enumerate(inputs):
            for axis, size in enumerate(given.shape or []):
                if size is not None:
                    settings.add_free_dimension_override_by_name(f"input{index}_axis{axis}", size)
        return self.ort.InferenceSession(self.model, settings, providers=["CPUExecutionProvider"])

    def infer(self, inputs: list[Type]) -> list[Type]:
        # An empty shape is a scalar's, or one of which nothing is known.
        outputs = [
            Type(ELEMENT_OF[self.name_of(y)], [size if isinstance(size, int) else None for size in y.shape] or None)
            for y in self.open(inputs, 1).get_outputs()
        ]
        return with_ranks(self, inputs, outputs)

    def run(self, inputs: list[Any], threads: int) -> list[Any]:
        if threads not in self.sessions:
            self.sessions[threads] = self.open([], threads)
        session = self.sessions[threads]
        return list(session.run(None, {port.name: inputs[i] for i, port in enumerate(session.get_inputs())}))


class SubgraphCopier:
    """Builds a TFLite model from parts of another, unpacking only what it takes."""

    def __init__(self, schema: Any, file: bytes) -> None:
        self.schema = schema
        self.file = file
        self.source = schema.Model.GetRootAs(file, 0)
        self.model = schema.ModelT()
        self.model.version = self.source.Version()
        self.model.operatorCodes, self.model.subgraphs, self.model.buffers = [], [], [schema.BufferT()]
        self.codes: dict[int, int] = {}
        self.callees: dict[int, int] = {}

    def stored(self, offset: int, size: int) -> Any:
        """Large files keep data after their tables."""
        return np.frombuffer(self.file, np.uint8, size, offset)

    def tensor(self, source: Any, is_input: bool) -> Any:
        tensor = self.schema.TensorT.InitFromObj(source)
        buffer = self.schema.BufferT.InitFromObj(self.source.Buffers(tensor.buffer))
        if getattr(buffer, "offset", 0) > 1:
            buffer.data, buffer.offset, buffer.size = self.stored(buffer.offset, buffer.size), 0, 0
        tensor.buffer = 0
        if buffer.data is not None and not is_input:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(buffer)
        return tensor

    def operator(self, source: Any) -> Any:
        op = self.schema.OperatorT.InitFromObj(source)
        if op.opcodeIndex not in self.codes:
            self.codes[op.opcodeIndex] = len(self.codes)
            code = self.source.OperatorCodes(op.opcodeIndex)
            self.model.operatorCodes.append(self.schema.OperatorCodeT.InitFromObj(code))
        op.opcodeIndex = self.codes[op.opcodeIndex]
        if getattr(op, "largeCustomOptionsOffset", 0) > 1:
            op.customOptions = self.stored(op.largeCustomOptionsOffset, op.largeCustomOptionsSize)
            op.largeCustomOptionsOffset = op.largeCustomOptionsSize = 0
        for options in filter(None, (op.builtinOptions, getattr(op, "builtinOptions2", None))):
            for key, value in list(vars(options).items()):
                if "subgraph" in key.lower() and value is not None:
                    setattr(options, key, [self.callee(i) for i in value] if np.ndim(value) else self.callee(value))
        return op

    def callee(self, index: int) -> int:
        if index not in self.callees:
            self.callees[index] = len(self.model.subgraphs)
            whole = self.source.Subgraphs(index)
            inputs = [whole.Inputs(i) for i in range(whole.InputsLength())]
            outputs = [whole.Outputs(i) for i in range(whole.OutputsLength())]
            self.add(index, list(range(whole.OperatorsLength())), inputs, outputs)
        return self.callees[index]

    def add(self, index: int, operators: list[int], inputs: list[int], outputs: list[int]) -> Any:
        source = self.source.Subgraphs(index)
        subgraph = self.schema.SubGraphT()
        self.model.subgraphs.append(subgraph)
        numbers: dict[int, int] = {}

        def renumbered(tensors: Any) -> list[int]:
            return [-1 if i < 0 else numbers.setdefault(i, len(numbers)) for i in ([] if tensors is None else tensors)]

        subgraph.inputs, subgraph.outputs = renumbered(inputs), renumbered(outputs)
        subgraph.operators = [self.operator(source.Operators(i)) for i in operators]
        for op in subgraph.operators:
            op.inputs, op.outputs, op.intermediates = map(renumbered, (op.inputs, op.outputs, op.intermediates))
        subgraph.tensors = [self.tensor(source.Tensors(i), i in inputs) for i in numbers]
        return subgraph

    def packed(self) -> bytes:
        builder = importlib.import_module("flatbuffers").Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


class LiteRtPiece:
    """A TFLite model."""

    runtime: Any = None
    schema: Any = None

    @classmethod
    def start(cls) -> None:
        try:
            package = importlib.import_module("ai_edge_litert").__name__
        except ImportError as missing:
            try:
                package = importlib.import_module("tensorflow.lite.python").__name__
            except ImportError:
                raise missing from None
        cls.runtime = importlib.import_module(f"{package}.interpreter")
        cls.schema = importlib.import_module(f"{package}.schema_py_generated")

    @classmethod
    def cut(cls, description: bytes, file: bytes, _: list[Type]) -> Cut:
        """`description` has four lines of indices: the subgraph, its operators, the inputs and the outputs."""
        (index,), *lists = ([int(word) for word in line.split()] for line in description.split(b"\n"))
        copier = SubgraphCopier(cls.schema, file)
        subgraph = copier.add(index, *lists)
        names = {number: name.lower() for name, number in vars(cls.schema.TensorType).items() if name.isupper()}
        ends = (subgraph.inputs, subgraph.outputs)
        return Cut(copier.packed(), *([names[subgraph.tensors[i].type] for i in tensors] for tensors in ends))

    def __init__(self, model: bytes) -> None:
        self.model = model
        self.interpreters: dict[int, Any] = {}
        self.shapes: dict[int, list[Any]] = {}

    def open(self, threads: int) -> Any:
        """Without XNNPACK, which fails on some parts of a model that it takes whole, such as its f16 weights."""
        own = self.runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        return self.runtime.Interpreter(
            model_content=self.model, num_threads=threads, experimental_op_resolver_type=own
        )

    @staticmethod
    def allocate(interpreter: Any, shapes: list[Any]) -> None:
        for i, port in enumerate(interpreter.get_input_details()):
            interpreter.resize_tensor_input(port["index"], shapes[i])
        interpreter.allocate_tensors()

    @staticmethod
    def has_memory(interpreter: Any, port: Any) -> bool:
        """A tensor whose size depends on the data has none until the model runs."""
        try:
            interpreter.get_tensor(port["index"])
        except ValueError:
            return False
        return True

    def infer(self, inputs: list[Type]) -> list[Type]:
        interpreter = self.open(1)
        stated = interpreter.get_output_details()
        shapes, is_static, is_as_stated = [], True, True
        for i, port in enumerate(interpreter.get_input_details()):
            given, saved = inputs[i].shape, port["shape"].tolist()
            sizes: list[int | None] = [None] * len(saved) if given is None else given
            shapes.append([saved[axis] if size is None else size for axis, size in enumerate(sizes)])
            is_static &= given is not None and None not in given
            signature = port["shape_signature"].tolist()
            is_as_stated &= len(sizes) == len(signature) and all(x in (-1, sizes[a]) for a, x in enumerate(signature))
        self.allocate(interpreter, shapes)

        outputs = []
        for i, port in enumerate(interpreter.get_output_details()):
            is_fixed = self.has_memory(interpreter, port)
            signature = [None if size < 0 else size for size in stated[i]["shape_signature"].tolist()]
            shape: list[int | None] | None = [None] * len(port["shape"]) if is_fixed else None
            if is_fixed and is_static:
                shape = port["shape"].tolist()
            elif is_as_stated and None in signature:
                shape = signature
            outputs.append(Type(ELEMENT_OF[np.dtype(port["dtype"]).name], shape))
        outputs = with_ranks(self, [Type(x.element, shapes[i]) for i, x in enumerate(inputs)], outputs)
        return [
            Type(element, [None] * len(stated[i]["shape"]) or None if shape is None else shape)
            for i, (element, shape) in enumerate(outputs)
        ]

    def run(self, inputs: list[Any], threads: int) -> list[Any]:
        if threads not in self.interpreters:
            self.interpreters[threads] = self.open(threads)
        interpreter = self.interpreters[threads]
        shapes = [x.shape for x in inputs]
        if self.shapes.pop(threads, None) != shapes:
            self.allocate(interpreter, shapes)
        self.shapes[threads] = shapes
        for i, port in enumerate(interpreter.get_input_details()):
            if inputs[i].size > 0:
                interpreter.set_tensor(port["index"], inputs[i])
        interpreter.invoke()
        return [
            np.empty(port["shape"], port["dtype"]) if 0 in port["shape"] else interpreter.get_tensor(port["index"])
            for port in interpreter.get_output_details()
        ]


FRAMEWORKS: dict[str, Any] = {"TensorFlow": TensorFlowPiece, "ONNX Runtime": OnnxRuntimePiece, "LiteRT": LiteRtPiece}


class Server:
    """Each public method answers the request of its name."""

    def __init__(self, framework: str) -> None:
        self.kind = FRAMEWORKS[framework]
        self.pieces: dict[bytes, Piece] = {}

    def start(self) -> list[Any]:
        """Nothing if the framework is there; otherwise this Python's path, and why not."""
        global np
        try:
            self.kind.start()
            np = importlib.import_module("numpy")
        except ImportError as error:
            return [os.fsencode(sys.executable), summary(error)]
        return []

    def cut(self, description: bytes, file: bytes, *inputs: bytes) -> list[Any]:
        """The model, then for each input and output the name of its type if brink lacks that, or else nothing."""
        cut: Cut = self.kind.cut(description, file, [Type.parse(field) for field in inputs])
        return [cut.model, *(b"" if name in ELEMENT_OF else name.encode() for name in cut.inputs + cut.outputs)]

    def load(self, key: bytes, model: bytes) -> list[Any]:
        self.pieces[key] = self.kind(model)
        return []

    def forget(self, *keys: bytes) -> list[Any]:
        for key in keys:
            del self.pieces[key]
        return []

    def infer(self, key: bytes, *inputs: bytes) -> list[Any]:
        return [output.field() for output in self.pieces[key].infer([Type.parse(field) for field in inputs])]

    def run(self, key: bytes, threads: bytes, *tensors: bytes) -> list[Any]:
        """A tensor is two fields: its type and its elements."""
        types = [Type.parse(field) for field in tensors[::2]]
        inputs = [np.frombuffer(tensors[2 * i + 1], ELEMENTS[x.element]).reshape(x.shape) for i, x in enumerate(types)]
        fields = []
        for result in map(np.asarray, self.pieces[key].run(inputs, int(threads))):
            dtype = result.dtype[0] if result.dtype.names else result.dtype  # TensorFlow's quantised types are records.
            fields += [Type(ELEMENT_OF[dtype.name], list(result.shape)).field(), result.tobytes()]
        return fields


def summary(error: BaseException) -> bytes:
    """The cause on one line, without the Python stack that TensorFlow adds to it."""
    text = str(getattr(error, "message", "") or error)
    for clutter in (
        r"Graph execution error:",
        r"Detected at node .*?(?=\nNode: )",
        r"\[\[.*?node .*?\]\]",
        r"Original stack trace.*",
    ):
        text = re.sub(clutter, "", text, flags=re.DOTALL)
    return (" ".join(text.split()) or type(error).__name__).encode(errors="replace")


def serve(framework: str) -> None:
    server = Server(framework)
    channel = socket.socket(fileno=CHANNEL)
    channel.set_inheritable(False)
    requests = channel.makefile("rb")
    while header := requests.read(8):
        (count,) = struct.unpack("=Q", header)
        name, *arguments = (requests.read(size) for size in struct.unpack(f"={count}Q", requests.read(8 * count)))
        try:
            reply = [b"done", *getattr(server, name.decode())(*arguments)]
        except Exception as error:  # Whatever the framework raises is brink's to report.
            reply = [b"refused", summary(error)]
        channel.sendall(b"".join([struct.pack(f"={len(reply) + 1}Q", len(reply), *map(len, reply)), *reply]))


if __name__ == "__main__":
    serve(sys.argv[1])
