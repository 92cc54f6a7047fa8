"""What the tests of devices share."""

import subprocess

import onnxruntime
from onnx.helper import make_node

from support import ROOT, noise, save_onnx

EXAMPLE_PLUGIN = ROOT / "examples/device_plugin/example_device.c"


def node(op, inputs, name, **attributes):
    """A node whose only output is `name` + "_out"."""
    return make_node(op, inputs, [f"{name}_out"], name=name, **attributes)


def mixed_model(folder, batch=1):
    """Two convolutions around an Exp, which only the CPU has, and a shortcut past it."""
    nodes = [
        node("Conv", ["x", "w1", "b1"], "stem/conv", pads=[1, 1, 1, 1], strides=[2, 1]),
        node("Relu", ["stem/conv_out"], "stem/relu"),
        node("Exp", ["stem/relu_out"], "exp"),
        node("Conv", ["exp_out", "w2"], "head/conv", group=2, dilations=[1, 2], auto_pad="NOTSET", pads=[1, 2, 1, 2]),
        node("Add", ["head/conv_out", "stem/relu_out"], "head/add"),
        node("Identity", ["head/add_out"], "same"),
    ]
    weights = {"w1": noise(4, 3, 3, 3) / 8, "b1": noise(4) / 4, "w2": noise(4, 2, 3, 3) / 8}
    return save_onnx(folder / "mixed.onnx", nodes, {"x": [batch, 3, 9, 7]}, ["same_out"], weights)


def expected_outputs(model, inputs):
    session = onnxruntime.InferenceSession(model)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def planned_devices(brink, model, *flags):
    return {n["name"]: n["device"] for n in brink.json("inspect", model, *flags)["placement"] if n["device"]}


def counters_of(brink, model, *flags):
    return brink.json("bench", model, "-niter", "1", "--threads", "1", "--counters", *flags)["counters"]


def counted_devices(brink, model, *flags):
    steps = (row for row in counters_of(brink, model, *flags) if row["status"] == "executed")
    return {name: row["device"] for row in steps for name in row["origins"] if name != "same"}


def build_plugin(source, library, *flags):
    warnings = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(
        ["cc", *warnings, "-shared", "-fPIC", "-I", ROOT / "include", *flags, source, "-o", library], check=True
    )
    return library
