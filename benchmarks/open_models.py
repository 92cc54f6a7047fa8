"""Models with open sizes and seeded weights, whose size arithmetic is spelled out as exporters leave it."""

import math

import numpy as np
import onnx
from onnx import TensorProto

from benchmarks.builder import Builder, Shape
from benchmarks.network import Array

_WIDTH, _HEADS, _HIDDEN, _VOCABULARY = 256, 4, 512, 1000
_HEAD = _WIDTH // _HEADS


def _weights(random: np.random.Generator, fan_in: int, *shape: int) -> Array:
    return random.standard_normal(shape, np.float32) / np.float32(math.sqrt(fan_in))


def decoder(layers: int) -> onnx.ModelProto:
    """A language model of Llama's kind, with the inputs and outputs that Optimum's export gives one."""
    net, random = Builder(), np.random.default_rng(0)
    emit = net.emit

    def size(x: str, axis: int) -> str:
        return emit("Gather", emit("Shape", x), axis)

    def reshape(x: str, *tail: int) -> str:
        leading = [emit("Unsqueeze", size(x, axis), [0]) for axis in (0, 1)]
        return emit("Reshape", x, emit("Concat", *leading, tail, axis=0))

    def linear(x: str, rows: int = _WIDTH, columns: int = _WIDTH, name: str = "") -> str:
        return emit("MatMul", x, _weights(random, rows, rows, columns), name=name)

    def norm(x: str) -> str:
        power = emit("ReduceMean", emit("Pow", x, np.float32(2)), axes=[-1])
        scaled = emit("Div", x, emit("Sqrt", emit("Add", power, np.float32(1e-5))))
        return emit("Mul", random.uniform(0.5, 1.5, _WIDTH).astype(np.float32), scaled)

    def heads(x: str) -> str:
        return emit("Transpose", reshape(linear(x), _HEADS, _HEAD), perm=[0, 2, 1, 3])

    def rotate(x: str) -> str:
        low, high = (emit("Slice", x, [start], [start + _HEAD // 2], [3]) for start in (0, _HEAD // 2))
        return emit("Add", emit("Mul", x, cos), emit("Mul", emit("Concat", emit("Neg", high), low, axis=3), sin))

    def remember(x: str, name: str) -> str:
        past = net.input(f"past_key_values.{name}", ["batch", _HEADS, "past", _HEAD])
        outputs[f"present.{name}"] = ["batch", _HEADS, "total", _HEAD]
        return emit("Concat", past, x, axis=2, name=f"present.{name}")

    def attention(x: str, layer: int) -> str:
        key, value = remember(rotate(heads(x)), f"{layer}.key"), remember(heads(x), f"{layer}.value")
        scores = emit("MatMul", rotate(heads(x)), emit("Transpose", key, perm=[0, 1, 3, 2]))
        shares = emit("Softmax", emit("Add", emit("Mul", scores, np.float32(_HEAD**-0.5)), bias))
        return linear(reshape(emit("Transpose", emit("MatMul", shares, value), perm=[0, 2, 1, 3]), -1))

    def feed_forward(x: str) -> str:
        gate, up = linear(x, columns=_HIDDEN), linear(x, columns=_HIDDEN)
        return linear(emit("Mul", emit("Mul", gate, emit("Sigmoid", gate)), up), rows=_HIDDEN)

    outputs: dict[str, Shape] = {"logits": ["batch", "length", _VOCABULARY]}
    ids = net.input("input_ids", ["batch", "length"], TensorProto.INT64)
    mask = net.input("attention_mask", ["batch", "total"], TensorProto.INT64)
    positions = net.input("position_ids", ["batch", "length"], TensorProto.INT64)

    frequencies = np.tile(1e4 ** -np.linspace(0, 1, _HEAD // 2, endpoint=False), 2).astype(np.float32)
    angles = emit("Mul", emit("Unsqueeze", emit("Cast", positions, to=TensorProto.FLOAT), [1, 3]), frequencies)
    cos, sin = emit("Cos", angles), emit("Sin", angles)

    total = size(mask, 1)
    queries = emit("Unsqueeze", emit("Range", emit("Sub", total, size(ids, 1)), total, 1), [1])
    causal = emit("LessOrEqual", emit("Range", 0, total, 1), queries)
    seen = emit("And", causal, emit("Unsqueeze", emit("Cast", mask, to=TensorProto.BOOL), [1, 2]))
    bias = emit("Where", seen, np.float32(0), np.finfo(np.float32).min)

    x = emit("Gather", _weights(random, 1, _VOCABULARY, _WIDTH), ids)
    for layer in range(layers):
        x = emit("Add", x, attention(norm(x), layer))
        x = emit("Add", x, feed_forward(norm(x)))
    linear(norm(x), columns=_VOCABULARY, name="logits")
    return net.finish("decoder", outputs)


def unet() -> onnx.ModelProto:
    """Three levels. Each is resized to the one above, so a picture of any size fits."""
    net, random = Builder(), np.random.default_rng(0)
    emit = net.emit

    def block(x: str, before: int, after: int) -> str:
        for channels in (before, after):
            kernel = _weights(random, 9 * channels // 2, after, channels, 3, 3)
            x = emit("Relu", emit("Conv", x, kernel, _weights(random, 100, after), pads=[1] * 4))
        return x

    def down(x: str) -> str:
        return emit("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])

    def up(x: str, skip: str) -> str:
        sizes = emit(
            "Concat", emit("Slice", emit("Shape", x), [0], [2]), emit("Slice", emit("Shape", skip), [2], [4]), axis=0
        )
        return emit("Concat", emit("Resize", x, "", "", sizes, mode="linear"), skip, axis=1)

    top = block(net.input("x", [1, 3, "height", "width"]), 3, 16)
    middle = block(down(top), 16, 32)
    x = block(up(block(down(middle), 32, 64), middle), 96, 32)
    emit("Conv", block(up(x, top), 48, 16), _weights(random, 16, 2, 16, 1, 1), name="y")
    return net.finish("unet", {"y": [1, 2, "height", "width"]})


def residual_layers(count: int, rows: int | str, *, nested: bool) -> onnx.ModelProto:
    """`count` small layers of three nodes each.

    A layer adds its own input. If they are `nested`, the second half also adds those of the first, last one first, so
    that `count / 2` tensors are alive at once in whatever order the nodes run.
    """
    net, random = Builder(), np.random.default_rng(0)
    x, waiting = net.input("x", [rows, 8]), list[str]()
    for layer in range(count):
        y = net.emit("Tanh", net.emit("MatMul", x, _weights(random, 8 * count**2, 8, 8)))
        if nested and layer < count // 2:
            waiting.append(x)
        x = net.emit("Sum", y, x, waiting.pop()) if waiting and layer >= count // 2 else net.emit("Add", y, x)
    return net.finish("layers", {net.emit("Identity", x, name="y"): [rows, 8]})
