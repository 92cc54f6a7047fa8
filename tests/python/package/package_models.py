"""Small models for the package's tests. Each function writes one into a folder, and returns its path."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper
from onnx.helper import make_node

from support import noise, save_onnx

WEIGHTS = noise(4, 3)
KERNELS = {"k1": noise(3, 2, 3), "k2": noise(2, 3, 5)}


def dense(folder):
    nodes = [make_node("MatMul", ["x", "w"], ["product"], "dense"), make_node("Relu", ["product"], ["y"], "relu")]
    return save_onnx(folder / "dense.onnx", nodes, {"x": ["batch", 4]}, ["y"], {"w": WEIGHTS})


def dense_of(x):
    return np.maximum(x @ WEIGHTS, 0)


def identity(folder, dtype=np.float32, shape=("rows", "columns")):
    return save_onnx(folder / "same.onnx", [make_node("Identity", ["x"], ["y"])], {"x": (dtype, shape)}, ["y"])


def pair(folder):
    nodes = [make_node("Add", ["a", "b"], ["sum"]), make_node("Sub", ["a", "b"], ["difference"])]
    return save_onnx(folder / "pair.onnx", nodes, {"a": [2], "b": [2]}, ["sum", "difference"])


def accumulator(folder):
    """With state from `next` to `total`, y is minus the sum of all x so far."""
    nodes = [make_node("Add", ["x", "total"], ["next"]), make_node("Neg", ["next"], ["y"])]
    return save_onnx(folder / "accumulator.onnx", nodes, {"x": [2], "total": [2]}, ["y", "next"])


def filters(folder):
    """Looks both back and ahead along axis 2. `gain` does not stream, and `level` has no time axis."""
    nodes = [
        make_node("Conv", ["x", "k1"], ["a"], "first", pads=[2, 0]),
        make_node("Relu", ["a"], ["b"], "relu"),
        make_node("Conv", ["b", "k2"], ["c"], "second", pads=[2, 2]),
        make_node("Mul", ["c", "gain"], ["y"], "amplify"),
        make_node("Neg", ["gain"], ["level"], "level"),
    ]
    return save_onnx(folder / "filters.onnx", nodes, {"x": [1, 2, "T"], "gain": [1]}, ["y", "level"], KERNELS)


def convolutions(folder):
    nodes = [
        make_node("Conv", ["x", "k1"], ["a"], "first", pads=[2, 0]),
        make_node("Relu", ["a"], ["b"], "relu"),
        make_node("Conv", ["b", "k2"], ["y"], "second", pads=[2, 2]),
    ]
    return save_onnx(folder / "convolutions.onnx", nodes, {"x": [1, 2, 16]}, ["y"], KERNELS)


def custom(folder, op="Swish", inputs=("x",), outputs=("y",), shape=(2, 3), **attributes):
    node = make_node(op, list(inputs), list(outputs), "mine", domain="example", **attributes)
    return save_onnx(folder / "custom.onnx", [node], {name: list(shape) for name in inputs if name}, list(outputs))


def endless(folder):
    """A loop of `count` additions."""

    def declare(name, kind, shape):
        return helper.make_tensor_value_info(name, kind, shape)

    body = helper.make_graph(
        [make_node("Identity", ["go"], ["again"]), make_node("Add", ["value", "one"], ["more"])],
        "body",
        [
            declare("i", TensorProto.INT64, []),
            declare("go", TensorProto.BOOL, []),
            declare("value", TensorProto.FLOAT, []),
        ],
        [declare("again", TensorProto.BOOL, []), declare("more", TensorProto.FLOAT, [])],
    )
    weights = {"yes": np.array(True), "zero": np.float32(0), "one": np.float32(1)}
    loop = make_node("Loop", ["count", "yes", "zero"], ["y"], body=body)
    return save_onnx(folder / "endless.onnx", [loop], {"count": (np.int64, [])}, ["y"], weights)


def by_onnxruntime(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)
