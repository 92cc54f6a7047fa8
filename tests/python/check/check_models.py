"""Small models for `brink check`, and ways to spoil them."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support import noise, save_onnx


def node(op, inputs, output, **attributes):
    """Its name is its output's, with "_node"."""
    return helper.make_node(op, inputs, [output], name=f"{output}_node", **attributes)


def small_network(path):
    """Input 'x' f32[1,3,12,12]. Most of its layers fuse with a neighbour."""
    nodes = [
        node("Mul", ["x", "gain"], "scaled"),
        node("Conv", ["scaled", "w1", "b1"], "conv1", pads=[1, 1, 1, 1]),
        node("BatchNormalization", ["conv1", "gamma", "beta", "mean", "variance"], "norm"),
        node("Relu", ["norm"], "relu1"),
        node("Conv", ["relu1", "w2"], "depthwise", pads=[1, 1, 1, 1], group=8),
        node("PRelu", ["depthwise", "slope"], "prelu"),
        node("Conv", ["prelu", "w3"], "conv3"),
        node("Add", ["conv3", "relu1"], "sum"),
        node("Relu", ["sum"], "relu3"),
        node("ConvTranspose", ["relu3", "w4"], "up", strides=[2, 2]),
        node("GlobalAveragePool", ["up"], "pooled"),
        node("Flatten", ["pooled"], "flat"),
        node("MatMul", ["flat", "w5"], "product"),
        node("Add", ["product", "b5"], "logits"),
        node("Softmax", ["logits"], "scores"),
    ]
    weights = {
        "gain": 1 + noise(1, 3, 1, 1) / 8,
        "w1": noise(8, 3, 3, 3) / 4,
        "b1": noise(8),
        "gamma": 1 + noise(8, seed=1) / 8,
        "beta": noise(8, seed=2),
        "mean": noise(8, seed=3),
        "variance": 1 + noise(8, seed=4) ** 2,
        "w2": noise(8, 1, 3, 3) / 3,
        "slope": noise(8, 1, 1) / 2,
        "w3": noise(8, 8, 1, 1) / 3,
        "w4": noise(8, 6, 2, 2) / 3,
        "w5": noise(6, 10),
        "b5": noise(10),
    }
    return save_onnx(path, nodes, {"x": [1, 3, 12, 12]}, ["scores"], weights)


#: The tensor that each weight of small_network() goes into.
LAYER_OF = {
    "gain": "scaled",
    "w1": "conv1",
    "b1": "conv1",
    "gamma": "norm",
    "beta": "norm",
    "mean": "norm",
    "variance": "norm",
    "w2": "depthwise",
    "slope": "prelu",
    "w3": "conv3",
    "w4": "up",
    "w5": "product",
    "b5": "logits",
}


def graphs_in(graph):
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("g"):
            yield from graphs_in(attribute.g)


def altered(source, target, *names, change=lambda weights: weights * 1.01):
    """Writes a copy of the model with those initialisers changed, and returns its path."""
    model = onnx.load(source)
    found = [tensor for graph in graphs_in(model.graph) for tensor in graph.initializer if tensor.name in names]
    assert len(found) == len(names)
    for tensor in found:
        weights = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(change(weights.copy()).astype(weights.dtype), tensor.name))
    onnx.save(model, target)
    return target


def body(nodes, inputs, outputs, weights):
    def declare(name):
        kind = {"i": TensorProto.INT64, "go": TensorProto.BOOL, "more": TensorProto.BOOL}.get(name, TensorProto.FLOAT)
        return helper.make_tensor_value_info(name, kind, None if kind == TensorProto.FLOAT else [])

    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    return helper.make_graph(nodes, "body", list(map(declare, inputs)), list(map(declare, outputs)), tensors)


def check(brink, *arguments, status=0):
    """The JSON document, with its layers also by name under "by_name", and those at fault under "faults"."""
    result = json.loads(brink("check", *arguments, "--threads", 1, "--json", status=status).stdout)
    assert result["ok"] == (status == 0)
    result["by_name"] = {layer["name"]: layer for layer in result["layers"]}
    result["faults"] = {layer["name"]: layer["fault"] for layer in result["layers"] if layer["fault"]}
    assert result["first_bad"] == next(iter(result["faults"]), None)
    return result


def all_tensors(path, inputs):
    """Every tensor of the model, as ONNX Runtime computes it."""
    import onnxruntime

    model = onnx.load(path)
    del model.graph.output[:]
    names = [name for node in model.graph.node for name in node.output]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip(names, session.run(names, inputs), strict=True))


def snr_db(actual, expected):
    expected = expected.astype(np.float64)
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))
