"""Builds graphs of edge cases, runs them in TensorFlow and compares element by element. Imports TensorFlow."""

from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.meta_graph import strip_graph_default_valued_attrs
from tensorflow.python.framework.op_def_library import value_to_attr_value

v1 = tf.compat.v1

#: The relative error that each element may have.
TOLERANCES = {np.float16: 2e-3, np.float32: 1e-5, np.float64: 1e-11}


@dataclass
class Result:
    """A tensor to compare. `atol` is for sums whose terms cancel, `signed` for whether a zero's sign is defined."""

    tensor: object
    atol: float = 0
    signed: bool = True


def each(results, **changes):
    results = [item if isinstance(item, Result) else Result(item) for item in tf.nest.flatten(results)]
    return [replace(result, **changes) for result in results]


def unsigned(results):
    """Where TensorFlow's vector and scalar code disagree on a zero's sign, or the order of a sum decides it."""
    return each(results, signed=False)


def summed(results, size=1.0):
    """Sums of terms of about that size."""
    return each(results, atol=1e-5 * size, signed=False)


def fed(value, dtype=None, open_sizes=True):
    """A placeholder for the value, so that nothing is computed ahead of time."""
    value = np.asarray(value, dtype)
    tensor = v1.placeholder(value.dtype, [None] * value.ndim if open_sizes else value.shape, "x")
    v1.add_to_collection("feeds", (tensor, value))
    return tensor


def spelled(twin, op, inputs, **attributes):
    """A node that TensorFlow no longer runs, or not on this processor. `twin` computes the same in another way."""
    stand_in = tf.identity(twin, op.strip("_"))
    v1.add_to_collection(
        "respelled", (stand_in.op.name, op, [tf.convert_to_tensor(x).name for x in inputs], attributes)
    )
    return stand_in


def attribute(value):
    if isinstance(value, v1.AttrValue):
        return value
    first = value[0] if isinstance(value, list) else value
    kind = {bool: "bool", int: "int", float: "float", str: "string"}.get(type(first), "type")
    return value_to_attr_value(value, f"list({kind})" if isinstance(value, list) else kind, "value")


class EdgeGraph:
    def __init__(self, case):
        with tf.Graph().as_default() as graph:
            self.results = {
                tf.identity(result.tensor, f"{result.tensor.op.name.split('/')[-1]}.{i}").op.name: result
                for i, result in enumerate(each(case()))
            }
        feeds = graph.get_collection("feeds")
        self.inputs = {tensor.op.name: value for tensor, value in feeds}
        config = v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})
        with v1.Session(graph=graph, config=config) as session:
            self.expected = session.run({name: f"{name}:0" for name in self.results}, dict(feeds))

        self.graph_def = graph.as_graph_def()
        nodes = {node.name: node for node in self.graph_def.node}
        for name, op, inputs, attributes in graph.get_collection("respelled"):
            nodes[name].op, nodes[name].input[:] = op, inputs
            for key, value in attributes.items():
                nodes[name].attr[key].CopyFrom(attribute(value))

    def operators(self):
        """Those that the results depend on, and those of the functions."""
        nodes = v1.graph_util.extract_sub_graph(self.graph_def, list(self.results)).node
        return {node.op for node in nodes} | {node.op for f in self.graph_def.library.function for node in f.node_def}

    @staticmethod
    def strip_defaults(graph_def):
        """As in a SavedModel."""
        meta_graph = v1.MetaGraphDef(graph_def=graph_def)
        strip_graph_default_valued_attrs(meta_graph)
        graph_def.CopyFrom(meta_graph.graph_def)

    def content(self, open_sizes):
        graph_def = v1.GraphDef.FromString(self.graph_def.SerializeToString())
        if open_sizes:
            self.strip_defaults(graph_def)
        for node in graph_def.node:
            if node.name in self.inputs and not open_sizes:
                node.attr["shape"].shape.CopyFrom(tf.TensorShape(self.inputs[node.name].shape).as_proto())
        return graph_def.SerializeToString()

    def differences(self, actual, signed=True):
        found = {
            name: difference(actual[name], self.expected[name], result.atol, signed and result.signed)
            for name, result in self.results.items()
        }
        return [f"{name}: {text}" for name, text in found.items() if text]


def difference(actual, expected, atol, signed):
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} is not {expected.dtype}{expected.shape}"
    right = actual == expected
    if expected.dtype.kind == "f":
        # TensorFlow flushes results below the smallest normal number to zero.
        least = max(atol, np.finfo(expected.dtype).tiny)
        right = np.isclose(actual, expected, TOLERANCES[expected.dtype.type], least, equal_nan=True)
        if signed:
            right &= (actual != 0) | (expected != 0) | (np.signbit(actual) == np.signbit(expected))
    wrong = np.flatnonzero(~right)
    shown = wrong[:6]
    return len(wrong) and f"{len(wrong)} wrong, at {shown}: {actual.flat[shown]} is not {expected.flat[shown]}"
