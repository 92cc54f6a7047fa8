import numpy as np
import onnx
import onnxruntime
from onnx.helper import make_node

from support import noise, save_onnx


def identity(brink, shape, dtype=np.float32, name="x"):
    """Hands back what the tool made of an input file, as 'y'."""
    return save_onnx(
        brink.folder / "identity.onnx", [make_node("Identity", [name], ["y"])], {name: (dtype, shape)}, ["y"]
    )


def convolution(brink, shape=(1, 3, 8, 6), pads=0, channels_last=False):
    """x, 'conv' giving 'hidden', then 'relu' giving y."""
    nodes = [
        make_node("Transpose", ["x"], ["first"], perm=[0, 3, 1, 2] if channels_last else [0, 1, 2, 3]),
        make_node("Conv", ["first" if channels_last else "x", "w", "b"], ["hidden"], name="conv", pads=[pads] * 4),
        make_node("Relu", ["hidden"], ["y"], name="relu"),
    ]
    weights = {"w": noise(4, 3, 3, 3), "b": noise(4)}
    return save_onnx(brink.folder / "conv.onnx", nodes[0 if channels_last else 1 :], {"x": list(shape)}, ["y"], weights)


def two_inputs(brink, a=(2,), b=(2,)):
    """sum = a + b and difference = a - b."""
    nodes = [
        make_node("Add", ["a", "b"], ["sum"], name="add"),
        make_node("Sub", ["a", "b"], ["difference"], name="sub"),
    ]
    return save_onnx(brink.folder / "two.onnx", nodes, {"a": list(a), "b": list(b)}, ["sum", "difference"])


def onnxruntime_outputs(model, inputs):
    session = onnxruntime.InferenceSession(model)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def operators(model):
    return [node.op_type for node in onnx.load(model).graph.node]


def floats(*values):
    return np.array(values, np.float32)
