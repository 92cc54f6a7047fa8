"""Builds ONNX graphs with seeded weights, in the form that PyTorch's exporter gives at opset 17."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]


@dataclass
class Value:
    """A tensor of the graph, with what it holds for the sample input."""

    name: str
    sample: Array

    @property
    def channels(self) -> int:
        return int(self.sample.shape[1])


@dataclass(frozen=True)
class Generated:
    """A finished model, the input that it was fitted to, and the arithmetic for that input."""

    model: onnx.ModelProto
    inputs: dict[str, Array]
    flops: int


Activation = Callable[[Value], Value]


def _taps(x: Array, kernel: Sequence[int], stride: int, dilation: int) -> list[Array]:
    """The view of padded `x` that each position of a sliding window reads."""
    spans = [size - (k - 1) * dilation for size, k in zip(x.shape[2:], kernel, strict=True)]
    views = []
    for tap in np.ndindex(*kernel):
        starts = [position * dilation for position in tap]
        window = [slice(s, s + span, stride) for s, span in zip(starts, spans, strict=True)]
        views.append(x[(slice(None), slice(None), *window)])
    return views


def _padded(x: Array, pad: int, fill: float) -> Array:
    return np.pad(x, [(0, 0), (0, 0)] + [(pad, pad)] * (x.ndim - 2), constant_values=fill)


def _convolve(x: Array, weights: Array, stride: int, dilation: int) -> Array:
    """Dense or depthwise convolution of one padded image, as [channels, *spatial]."""
    taps = _taps(x, weights.shape[2:], stride, dilation)
    per_tap = np.ascontiguousarray(weights.reshape(*weights.shape[:2], -1).transpose(2, 0, 1))
    combine = np.matmul if weights.shape[1] == x.shape[1] else np.multiply
    total = np.zeros((len(weights), taps[0][0, 0].size), np.float32)
    for tap_weights, tap in zip(per_tap, taps, strict=True):
        total += combine(tap_weights, tap.reshape(x.shape[1], -1))
    return total.reshape(-1, *taps[0].shape[2:])


class Network:
    """A graph under construction.

    Each layer is evaluated on the sample input as it is added. That is what lets a batch norm be
    fitted: without it, random weights drive activations to zero or infinity, where neither the
    timings nor the comparison of outputs would mean anything.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._random = np.random.default_rng(list(name.encode()))
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._inputs: list[Value] = []
        self._counts: Counter[str] = Counter()
        self._flops = 0

    def input(self, name: str, shape: Sequence[int], *, zeros: bool = False) -> Value:
        # Inputs have a generator of their own, so that weights do not depend on input shapes.
        noise = np.random.default_rng(len(self._inputs)).standard_normal(shape, np.float32)
        self._inputs.append(Value(name, np.zeros_like(noise) if zeros else noise))
        return self._inputs[-1]

    def finish(self, outputs: Mapping[str, Value], *, dynamic_length: bool = False) -> Generated:
        """Names the outputs. `dynamic_length` leaves the last axis of the boundary open."""

        def declare(name: str, value: Value) -> onnx.ValueInfoProto:
            *leading, last = value.sample.shape
            shape = [*leading, "time" if dynamic_length else last]
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        renamed = {value.name: name for name, value in outputs.items()}
        for node in self._nodes:
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
        graph = helper.make_graph(
            self._nodes,
            self._name,
            [declare(value.name, value) for value in self._inputs],
            [declare(name, value) for name, value in outputs.items()],
            self._weights,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return Generated(model, {value.name: value.sample for value in self._inputs}, self._flops)

    # Layers with weights.

    def conv(
        self,
        x: Value,
        channels: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        depthwise: bool = False,
        dilation: int = 1,
        padded: bool = True,
        gain: float = 1.0,
        batch_norm: bool = True,
    ) -> Value:
        """A convolution, with a fitted batch norm folded into it. `gain` scales the result."""
        rank = x.sample.ndim - 2
        pad = dilation * (kernel // 2) if padded else 0
        shape = (channels, 1 if depthwise else x.channels, *[kernel] * rank)
        weights = self._normal(shape, np.prod(shape[1:]) ** -0.5)
        y = _convolve(_padded(x.sample, pad, 0), weights, stride, dilation)
        rows = y.reshape(channels, -1)
        scale = np.full(channels, gain, np.float32)
        bias = self._normal([channels], 0.1 * gain)
        if batch_norm:
            # Shifts are mostly positive, as a random network whose rectifiers all sit at their
            # kink amplifies rounding errors from layer to layer far more than a trained one.
            bias += np.float32(0.5 * gain)
            scale *= self._random.uniform(0.7, 1.1, channels) / np.sqrt(rows.var(axis=1) + 1e-3)
            bias -= rows.mean(axis=1) * scale
        weights *= scale.reshape(-1, *[1] * (rank + 1))
        self._flops += 2 * rows.shape[1] * weights.size
        return self._emit(
            "Conv",
            [x, self._weight(weights), self._weight(bias)],
            (rows * scale[:, None] + bias[:, None]).reshape(1, *y.shape),
            dilations=[dilation] * rank,
            group=x.channels if depthwise else 1,
            kernel_shape=[kernel] * rank,
            pads=[pad] * 2 * rank,
            strides=[stride] * rank,
        )

    def conv_transpose_2x2(self, x: Value, channels: int) -> Value:
        weights = self._normal((x.channels, channels, 2, 2), x.channels**-0.5)
        bias = self._normal([channels], 0.1)
        _, _, height, width = x.sample.shape
        y = np.einsum("nchw,cdij->ndhiwj", x.sample, weights, optimize=True)
        self._flops += 2 * height * width * weights.size
        return self._emit(
            "ConvTranspose",
            [x, self._weight(weights), self._weight(bias)],
            y.reshape(1, channels, 2 * height, 2 * width) + bias[:, None, None],
            dilations=[1, 1],
            group=1,
            kernel_shape=[2, 2],
            pads=[0] * 4,
            strides=[2, 2],
        )

    def linear(self, x: Value, channels: int) -> Value:
        weights = self._normal((channels, x.channels), x.channels**-0.5)
        bias = self._normal([channels], 0.1)
        self._flops += 2 * weights.size
        inputs = [x, self._weight(weights), self._weight(bias)]
        y = x.sample @ weights.T + bias
        return self._emit("Gemm", inputs, y, alpha=1.0, beta=1.0, transB=1)

    # Activations.

    def relu(self, x: Value) -> Value:
        return self._emit("Relu", [x], np.maximum(x.sample, 0))

    def relu6(self, x: Value) -> Value:
        limits = [self._constant(np.array(limit, np.float32)) for limit in (0, 6)]
        return self._emit("Clip", [x, *limits], np.clip(x.sample, 0, 6))

    def leaky_relu(self, x: Value, slope: float) -> Value:
        return self._emit("LeakyRelu", [x], np.maximum(x.sample, slope * x.sample), alpha=slope)

    def sigmoid(self, x: Value) -> Value:
        return self._emit("Sigmoid", [x], 0.5 + 0.5 * np.tanh(0.5 * x.sample))

    def silu(self, x: Value) -> Value:
        return self.mul(x, self.sigmoid(x))

    def hard_sigmoid(self, x: Value) -> Value:
        return self._emit("HardSigmoid", [x], np.clip(x.sample / 6 + 0.5, 0, 1), alpha=1 / 6)

    def hard_swish(self, x: Value) -> Value:
        return self._emit("HardSwish", [x], x.sample * np.clip(x.sample / 6 + 0.5, 0, 1))

    # Joins, pools and changes of shape.

    def add(self, a: Value, b: Value) -> Value:
        return self._emit("Add", [a, b], a.sample + b.sample)

    def mul(self, a: Value, b: Value) -> Value:
        return self._emit("Mul", [a, b], a.sample * b.sample)

    def concat(self, a: Value, b: Value, axis: int) -> Value:
        return self._emit("Concat", [a, b], np.concatenate([a.sample, b.sample], axis), axis=axis)

    def max_pool(self, x: Value, kernel: int, stride: int, pad: int = 0) -> Value:
        return self._emit(
            "MaxPool",
            [x],
            np.max(_taps(_padded(x.sample, pad, -np.inf), [kernel] * 2, stride, 1), axis=0),
            ceil_mode=0,
            dilations=[1, 1],
            kernel_shape=[kernel] * 2,
            pads=[pad] * 4,
            strides=[stride] * 2,
        )

    def global_average_pool(self, x: Value) -> Value:
        return self._emit("GlobalAveragePool", [x], x.sample.mean(axis=(2, 3), keepdims=True))

    def flatten(self, x: Value) -> Value:
        return self._emit("Flatten", [x], x.sample.reshape(1, -1), axis=1)

    def upsample_nearest(self, x: Value) -> Value:
        return self._resize(x, x.sample.repeat(2, 2).repeat(2, 3), "nearest", "asymmetric")

    def upsample_bilinear(self, x: Value) -> Value:
        y = x.sample
        for axis in (2, 3):
            near = np.arange(2 * y.shape[axis]) // 2
            far = near + np.resize([-1, 1], near.size)
            y = 0.75 * y.take(near, axis) + 0.25 * y.take(far, axis, mode="clip")
        return self._resize(x, y, "linear", "half_pixel")

    def zero_pad(self, x: Value, pads: Sequence[int]) -> Value:
        """`torch.nn.functional.pad`, whose (before, after) pairs start at the last axis."""
        pairs = np.zeros((x.sample.ndim, 2), np.int64)
        pairs.flat[: len(pads)] = pads
        pairs = pairs[::-1]
        inputs = [x, self._integers(*pairs.T.flat), None]
        return self._emit("Pad", inputs, np.pad(x.sample, pairs), mode="constant")

    def drop_first_frame(self, x: Value) -> Value:
        bounds = [self._integers(bound) for bound in (1, np.iinfo(np.int64).max, 2, 1)]
        return self._emit("Slice", [x, *bounds], x.sample[:, :, 1:])

    def _resize(self, x: Value, y: Array, mode: str, coordinates: str) -> Value:
        return self._emit(
            "Resize",
            [x, None, self._constant(np.array([1, 1, 2, 2], np.float32))],
            y,
            coordinate_transformation_mode=coordinates,
            cubic_coeff_a=-0.75,
            mode=mode,
            nearest_mode="floor",
        )

    def _normal(self, shape: Sequence[int], deviation: float) -> Array:
        return self._random.standard_normal(shape, np.float32) * np.float32(deviation)

    def _weight(self, array: Array) -> Value:
        name = f"weight_{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(array, name))
        return Value(name, array)

    def _constant(self, array: Array) -> Value:
        return self._emit("Constant", [], array, value=numpy_helper.from_array(array))

    def _integers(self, *values: int) -> Value:
        return self._constant(np.array(values, np.int64))

    def _emit(self, op: str, inputs: Sequence[Value | None], sample: Array, **attributes: Any) -> Value:
        name = f"/{op}_{self._counts[op]}"
        self._counts[op] += 1
        output = Value(f"{name}_output_0", sample)
        names = [value.name if value else "" for value in inputs]
        self._nodes.append(helper.make_node(op, names, [output.name], name, **attributes))
        return output
