"""Writes TFLite files without any framework, for operators and encodings that the converter does not produce."""

import struct

import numpy as np

TYPES = {"float32": 0, "float16": 1, "int32": 2, "uint8": 3, "int64": 4, "bool": 6, "int16": 7, "int8": 9}
TYPES |= {"complex64": 8, "float64": 10, "uint32": 15, "uint16": 16}
RESOURCE, INT4, INT2, UINT4 = 13, 17, 19, 20
FULLY_CONNECTED, CUSTOM = 9, 32

byte, int32, uint32, real = np.uint8, np.int32, np.uint32, np.float32


def flatbuffer(root):
    """A table is a dict by field id. Its values are NumPy scalars and arrays, text, tables and lists of tables."""
    out = bytearray(b"\0\0\0\0TFL3")

    def align(remainder):
        out.extend(bytes((remainder - len(out)) % 16))

    def link(position, value):
        struct.pack_into("<I", out, position, write(value) - position)

    def write(value):
        if isinstance(value, dict):
            slots = [8 + 8 * i if i in value else 0 for i in range(max(value, default=-1) + 1)]
            align(0)
            vtable = len(out)
            out.extend(struct.pack(f"<{len(slots) + 2}H", 4 + 2 * len(slots), 8 + 8 * len(slots), *slots))
            align(0)
            start = len(out)
            out.extend(struct.pack("<i", start - vtable) + bytes(4 + 8 * len(slots)))
            for i, field in value.items():
                if isinstance(field, np.generic):
                    out[start + slots[i] : start + slots[i] + field.nbytes] = field.tobytes()
                else:
                    link(start + slots[i], field)
            return start
        value = np.frombuffer(value.encode(), byte) if isinstance(value, str) else value
        align(12)
        start = len(out)
        is_tables = isinstance(value, list)
        out.extend(struct.pack("<I", len(value)) + (bytes(4 * len(value)) if is_tables else value.tobytes()) + b"\0")
        for i, table in enumerate(value if is_tables else []):
            link(start + 4 + 4 * i, table)
        return start

    link(0, root)
    return bytes(out)


class Subgraph:
    def __init__(self, model):
        self.model = model
        self.index = int32(len(model.subgraphs))
        self.tensors, self.inputs, self.outputs, self.operators = [], [], [], []

    def tensor(self, shape=(), dtype="float32", name="", fields=None):
        kind = byte(TYPES.get(dtype, dtype))
        self.tensors.append({0: int32(list(shape)), 1: kind, 3: name} | (fields or {}))
        return len(self.tensors) - 1

    def input(self, name, shape, dtype="float32", fields=None):
        self.inputs.append(self.tensor(shape, dtype, name, fields))
        return self.inputs[-1]

    def output(self, name, shape=(), dtype="float32", fields=None):
        self.outputs.append(self.tensor(shape, dtype, name, fields))
        return self.outputs[-1]

    def constant(self, array, fields=None):
        self.model.buffers.append({0: np.frombuffer(array.tobytes(), byte)})
        return self.tensor(array.shape, array.dtype.name, "", {2: uint32(len(self.model.buffers) - 1)} | (fields or {}))

    def variable(self, *shape):
        return self.tensor(shape, fields={5: byte(1)})

    def add(self, code, inputs, outputs, options=None):
        """`code` is a builtin's number, with `options` as (union tag, table), or a custom name, with bytes."""
        is_custom = isinstance(code, str)
        number = CUSTOM if is_custom else code
        self.model.codes.append({0: byte(min(number, 127)), 3: int32(number)} | ({1: code} if is_custom else {}))
        operator = {0: uint32(len(self.model.codes) - 1), 1: int32(inputs), 2: int32(outputs)}
        if is_custom:
            operator[5] = np.frombuffer(options or b"", byte)
        elif options:
            operator |= {3: byte(options[0]), 4: options[1]}
        self.operators.append(operator)


class FlatModel:
    def __init__(self):
        self.codes, self.buffers, self.subgraphs = [], [{}], []
        self.main = self.subgraph()

    def subgraph(self):
        self.subgraphs.append(Subgraph(self))
        return self.subgraphs[-1]

    def bytes(self):
        subgraphs = [{0: s.tensors, 1: int32(s.inputs), 2: int32(s.outputs), 3: s.operators} for s in self.subgraphs]
        return flatbuffer({0: uint32(3), 1: self.codes, 2: subgraphs, 4: self.buffers})

    def save(self, folder):
        (folder / "model.tflite").write_bytes(self.bytes())
        return folder / "model.tflite"


def quantised(scales, zero_points, axis=0):
    """The field of a tensor that makes it quantised."""
    return {4: {2: real(scales), 3: np.int64(zero_points), 6: int32(axis)}}


def dense_model(weights):
    """y = x times the weights that `weights` adds to the subgraph."""
    model = FlatModel()
    graph = model.main
    graph.add(
        FULLY_CONNECTED,
        [graph.input("x:0", (2, 4), fields={7: int32([-1, 4])}), weights(graph), -1],
        [graph.output("y:0")],
    )
    return model
