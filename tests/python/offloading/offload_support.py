from pathlib import Path

import numpy as np
import onnxruntime
from onnx.helper import make_node

from support import noise, save_onnx

FIXTURES = Path(__file__).with_name("fixtures")
AUTO = ["--offload", "auto"]


def node(op, inputs, output, **attributes):
    """An ONNX node with the name of its output."""
    return make_node(op, inputs.split(), [output], name=output, **attributes)


def inverse(x, y):
    """ONNX Runtime has it, and brink does not."""
    return node("Inverse", x, y, domain="com.microsoft")


def whitening(path, batch=1):
    """Two convolutions with an Inverse between them. Returns the path and an input."""
    nodes = [
        node("Conv", "x w", "features", pads=[1, 1, 1, 1]),
        node("Add", "features ridge", "head/regular"),
        inverse("head/regular", "head/inverse"),
        node("Relu", "head/inverse", "head/relu"),
        node("Conv", "head/relu v", "y"),
    ]
    weights = {"w": noise(4, 3, 3, 3) / 8, "v": noise(2, 4, 1, 1), "ridge": 6 * np.eye(6, dtype=np.float32)}
    return save_onnx(path, nodes, {"x": [batch, 3, 6, 6]}, ["y"], weights), {"x": noise(1, 3, 6, 6)}


def onnx_runtime(path, inputs):
    session = onnxruntime.InferenceSession(path)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def pieces_in(description):
    """The names of each piece's nodes, from the JSON of `inspect` or `convert`."""
    return [[node["name"] for node in piece["nodes"]] for piece in description["offloaded"]]


def executed_steps(brink, model, *flags):
    steps = brink.json("bench", model, *flags, "--counters", "-t", "0.01", "--threads", "1")["counters"]
    return [step for step in steps if step["status"] == "executed"]


def check_division_of_work(steps, framework, offloaded):
    """The nodes in `offloaded` ran in the framework, and convolutions on brink's own kernels."""
    pieces = [step for step in steps if step["op"] == "Offload"]
    assert {step["kernel"] for step in pieces} == {f"offload:{framework}"}
    assert all(step["time_us"] > 0 for step in pieces)
    assert {name for step in pieces for name in step["origins"]} == set(offloaded)
    convolutions = {step["kernel"] for step in steps if step["op"] == "Conv"}
    assert convolutions
    assert not convolutions & {"reference", "host"}
