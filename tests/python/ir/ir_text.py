"""Writes small IR files as text, with no help from OpenVINO."""

from xml.sax.saxutils import quoteattr

import numpy as np

TYPES = {"float32": ("f32", "FP32"), "float16": ("f16", "FP16"), "int64": ("i64", "I64")}


def attributes_text(attributes):
    return "".join(f" {name}={quoteattr(str(value))}" for name, value in attributes.items())


class IrText:
    """Each method adds a layer with one output, and returns its id."""

    def __init__(self, version=11, dtype="float32"):
        self.version = version
        self.dtype = dtype
        self.layers = []
        self.edges = []
        self.weights = b""

    def layer(self, kind, name, *inputs, names=None, opset="opset1", dtype=None, **data):
        number = len(self.layers)
        self.edges += [
            f'<edge from-layer="{source}" from-port="9" to-layer="{number}" to-port="{port}"/>'
            for port, source in enumerate(inputs)
        ]
        port = {"id": 9, "precision": TYPES[dtype or self.dtype][1]} | ({"names": names} if names else {})
        self.layers.append(
            f"<layer{attributes_text({'id': number, 'name': name, 'type': kind, 'version': opset})}>"
            f"<data{attributes_text(data)}/>"
            + ("<input>" + "".join(f'<port id="{i}"/>' for i in range(len(inputs))) + "</input>" if inputs else "")
            + ("" if kind == "Result" else f"<output><port{attributes_text(port)}/></output>")
            + "</layer>"
        )
        return number

    def parameter(self, name, shape, names=None):
        return self.layer("Parameter", name, names=names, shape=shape, element_type=TYPES[self.dtype][0])

    def constant(self, values, dtype=None):
        array = np.array(values, dtype or self.dtype)
        # Real files have constants at odd offsets too.
        self.weights += b"\0" + array.tobytes()
        place = {"offset": len(self.weights) - array.nbytes, "size": array.nbytes}
        kind = {"element_type": TYPES[array.dtype.name][0], "shape": ", ".join(map(str, array.shape))}
        return self.layer("Const", f"constant{len(self.layers)}", dtype=array.dtype.name, **place, **kind)

    def save(self, folder, *outputs, extra=""):
        for output in outputs:
            self.layer("Result", f"result{len(self.layers)}", output)
        parts = ["<layers>", *self.layers, "</layers>", "<edges>", *self.edges, "</edges>", extra, "</net>"]
        path = folder / "model.xml"
        path.write_text("\n".join(['<?xml version="1.0"?>', f'<net name="test" version="{self.version}">', *parts]))
        path.with_suffix(".bin").write_bytes(self.weights)
        return path


def scale_and_clip(folder, factors=(2, -3), extra="", **options):
    """y = relu(x * factors). Its layers are input, scale and act; in version 11 its tensors are x, scaled and y."""
    text = IrText(**options)
    x = text.parameter("input", "?,2", names="x")
    scaled = text.layer("Multiply", "scale", x, text.constant(factors), names="scaled,product")
    return text.save(folder, text.layer("ReLU", "act", scaled, names="y"), extra=extra)
