"""Pitfalls of OpenVINO's IR."""

import numpy as np

from ir.ir_text import IrText
from pitfalls import Pitfall
from support import noise


def halves_that_only_store_weights(folder):
    """The hidden values pass the largest f16, and the last layer's weights are all subnormal in it."""
    text, x = IrText(), noise(2, 6) * 90
    layers = [np.float16(noise(6, 9) * 900), np.float16(noise(9, 4) * 1e-5)]
    y = text.parameter("x", "2,6", names="x")
    for name, weights in zip(("hidden", "y"), layers, strict=True):
        widened = text.layer("Convert", f"{name}_weights", text.constant(weights, "float16"), destination_type="f32")
        y = text.layer("MatMul", name, y, widened, names=name, transpose_a="false", transpose_b="false")
    hidden = np.float64(x) @ layers[0]
    assert abs(hidden).max() > np.finfo(np.float16).max
    assert abs(layers[1]).max() < np.finfo(np.float16).smallest_normal
    return Pitfall(text.save(folder, y), {"x": x}, {"y": np.float32(hidden @ layers[1])})


def state_that_no_result_reads(folder):
    """ReadValue starts from its input at the first call alone. Assign feeds no Result, but is not dead or an output."""
    text, start, x = IrText(), np.float32([[3, -5, 8]]), noise(4, 1, 3)
    past = text.layer("ReadValue", "past", text.constant(start), opset="opset6", variable_id="level")
    level = text.layer("Add", "level", past, text.parameter("x", "1,3", names="x"))
    decayed = text.layer("Multiply", "decayed", level, text.constant([[0.5]]))
    text.layer("Assign", "store", decayed, opset="opset6", variable_id="level")
    y = text.layer("Negative", "y", level, names="y")
    levels = [start + x[0]]
    for frame in x[1:]:
        levels.append(levels[-1] / 2 + frame)
    return Pitfall(text.save(folder, y), {"x": x}, {"y": -np.stack(levels)}, has_state=True)


PITFALLS = [halves_that_only_store_weights, state_that_no_result_reads]
