import numpy as np
from onnx import TensorProto, helper
from onnx.helper import make_node

from support import noise, save_onnx


def residual_block(brink, names=("conv", "relu", "side", "add", "pool"), shape=(1, 32, 10, 10)):
    """pool(relu(conv(pad(x))) + side(x)), with a Pad 'pad' and a constant Neg 'negate' that need no step."""
    conv, relu, side, add, pool = names
    nodes = [
        make_node("Neg", ["minus_w"], ["w"], name="negate"),
        make_node("Pad", ["x", "pads"], ["padded"], name="pad"),
        make_node("Conv", ["padded", "w"], ["convolved"], name=conv),
        make_node("Relu", ["convolved"], ["rectified"], name=relu),
        make_node("Conv", ["x", "w_side"], ["beside"], name=side),
        make_node("Add", ["beside", "rectified"], ["sum"], name=add),
        make_node("MaxPool", ["sum"], ["y"], name=pool, kernel_shape=[2, 2], strides=[2, 2]),
    ]
    weights = {"minus_w": noise(16, 32, 3, 3), "w_side": noise(16, 32, 1, 1), "pads": np.array([0, 0, 1, 1] * 2)}
    return save_onnx(brink.folder / "block.onnx", nodes, {"x": list(shape)}, ["y"], weights)


def vision_network(brink):
    """Large enough for its kernels, and not the calls to them, to take the time."""
    nodes, weights, x, channels = [], {}, "image", 3
    for stage, wider in enumerate([16, 32, 64]):
        weights[f"w{stage}"] = noise(wider, channels, 3, 3) / channels / 3
        nodes += [
            make_node("Conv", [x, f"w{stage}"], [f"c{stage}"], name=f"conv{stage}", pads=[1] * 4),
            make_node("Relu", [f"c{stage}"], [f"r{stage}"], name=f"relu{stage}"),
            make_node(
                "MaxPool", [f"r{stage}"], [f"p{stage}"], name=f"pool{stage}", kernel_shape=[2, 2], strides=[2, 2]
            ),
        ]
        x, channels = f"p{stage}", wider
    nodes += [
        make_node("GlobalAveragePool", [x], ["mean"], name="mean"),
        make_node("Flatten", ["mean"], ["flat"], name="flatten"),
        make_node("Softmax", ["flat"], ["scores"], name="softmax"),
    ]
    return save_onnx(brink.folder / "vision.onnx", nodes, {"image": [1, 3, 64, 64]}, ["scores"], weights)


def branches(brink):
    """'choose' runs 'then_abs' if the input 'flag' is true, and else 'else_exp'."""

    def branch(op, name):
        result = helper.make_tensor_value_info(name, TensorProto.FLOAT, [4])
        return helper.make_graph([make_node(op, ["x"], [name], name=name)], name, [], [result])

    bodies = {"then_branch": branch("Abs", "then_abs"), "else_branch": branch("Exp", "else_exp")}
    nodes = [make_node("If", ["flag"], ["y"], name="choose", **bodies)]
    return save_onnx(brink.folder / "branches.onnx", nodes, {"x": [4], "flag": (np.bool_, [])}, ["y"])


def ladder(brink, rungs):
    """Two steps for each rung, which no kernel fuses, and an edge past every second."""
    nodes, x = [], "x"
    for rung in range(rungs):
        nodes += [
            make_node("Softmax", [x], [f"s{rung}"], name=f"rung{rung}/softmax"),
            make_node("Max", [x, f"s{rung}"], [f"m{rung}"], name=f"rung{rung}/max"),
        ]
        x = f"m{rung}"
    return save_onnx(brink.folder / "ladder.onnx", nodes, {"x": [2, 16]}, [x])
