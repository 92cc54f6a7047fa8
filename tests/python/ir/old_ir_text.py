"""Writes small files of IR versions 2 to 7, as the Model Optimizer of 2018 and 2019 did."""

from typing import NamedTuple

import numpy as np
from ir_text import attributes_text

from support import noise

PRECISIONS = {"float32": "FP32", "float16": "FP16", "int32": "I32"}


class Port(NamedTuple):
    """An output port, and the value that it should have."""

    layer: int
    id: int
    value: np.ndarray


def port_text(number, value):
    return f'<port id="{number}">' + "".join(f"<dim>{size}</dim>" for size in value.shape) + "</port>"


def listed(value):
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


class OldIr:
    def __init__(self, version=6, dtype="float32", weights=None):
        self.version = version
        self.dtype = dtype
        self.weights = bytearray() if weights is None else weights
        self.layers = []
        self.edges = []
        self.inputs = {}
        self.unread = {}
        self.extra = ""

    @property
    def expected(self):
        """The outputs: whatever nothing reads."""
        return dict(self.unread.values())

    def place(self, values, dtype=None):
        data = np.asarray(values).astype(dtype or self.dtype).tobytes()
        self.weights += data
        return attributes_text({"offset": len(self.weights) - len(data), "size": len(data)})

    def layer(self, kind, inputs, results, data=None, *, name=None, dtype=None, inner="", **blobs):
        """`results` is the expected array, or a list of them. An input that is an array has no edge."""
        number = len(self.layers)
        name = name or f"{kind.lower()}{number}"
        arrays = [np.asarray(one) for one in (results if isinstance(results, list) else [results])]
        ports = [Port(number, len(inputs) + i, array) for i, array in enumerate(arrays)]
        for index, source in enumerate(inputs):
            if isinstance(source, Port):
                ends = {"from-layer": source.layer, "from-port": source.id, "to-layer": number, "to-port": index}
                self.edges.append(f"<edge{attributes_text(ends)}/>")
                self.unread.pop(source[:2], None)
        for index, port in enumerate(ports if kind not in ["Input", "Const"] else []):
            value = port.value.astype(np.int32 if dtype == "int32" else np.float32)
            self.unread[port[:2]] = (f"{name}.{index}" if len(ports) > 1 else name, value)
        heading = {"id": number, "name": name, "precision": PRECISIONS[dtype or self.dtype], "type": kind}
        operands = "".join(port_text(i, x.value if isinstance(x, Port) else x) for i, x in enumerate(inputs))
        stored = "".join(f"<{key}{self.place(values, dtype)}/>" for key, values in blobs.items())
        self.layers.append(
            f"<layer{attributes_text(heading)}>"
            + (f"<data{attributes_text({key: listed(value) for key, value in data.items()})}/>" if data else "")
            + (f"<input>{operands}</input>" if inputs else "")
            + (f"<output>{''.join(port_text(port.id, port.value) for port in ports)}</output>" if ports else "")
            + (f"<blobs>{stored}</blobs>" if blobs else "")
            + f"{inner}</layer>"
        )
        return ports if isinstance(results, list) else ports[0]

    def given(self, values):
        """An input with this value. Returns its port and the value."""
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.float32(values)
        return self.layer("Input", [], self.inputs[name], name=name), self.inputs[name]

    def x(self, *shape):
        return self.given(noise(*shape, seed=len(self.inputs)))

    def w(self, *shape):
        """Weights that the file's precision holds exactly."""
        return (noise(*shape, seed=100 + len(self.layers) + len(shape)) / 2).astype(self.dtype).astype(np.float32)

    def constant(self, values, dtype=None):
        return self.layer("Const", [], np.array(values), dtype=dtype, custom=values)

    def text(self):
        return "\n".join(["<layers>", *self.layers, "</layers>", "<edges>", *self.edges, "</edges>", self.extra])

    def save(self, folder, name="model"):
        path = folder / f"{name}.xml"
        path.write_text(
            f'<?xml version="1.0" ?>\n<net batch="1" name="old" version="{self.version}">\n{self.text()}</net>\n'
        )
        path.with_suffix(".bin").write_bytes(self.weights)
        return path
