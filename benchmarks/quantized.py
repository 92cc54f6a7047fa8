"""The int8 forms of a generated network, each made by its own format's quantiser and not by brink's."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.measure import Arrays, Workload
from benchmarks.network import Array


def as_qdq(workload: Workload) -> Workload:
    """By ONNX Runtime: u8 activations, and i8 weights with a scale for each channel."""
    from onnxruntime import quantization

    class Samples:
        def __init__(self) -> None:
            self._left: Iterator[Arrays] = iter([workload.inputs])

        def get_next(self) -> Arrays | None:
            return next(self._left, None)

    path = workload.model.with_suffix(".int8.onnx")
    # It advises a preprocessing step, which has nothing to do on these graphs.
    logging.disable(logging.WARNING)
    quantization.quantize_static(
        workload.model, path, Samples(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    logging.disable(logging.NOTSET)
    return replace(workload, model=path)


def as_tflite(workload: Workload) -> Workload:
    """By TensorFlow's converter, from the same layers and weights with their channels last."""
    import tensorflow as tf

    ((name, image),) = workload.inputs.items()
    image = _channels_last(image)
    graph = onnx.load(workload.model).graph
    function = tf.function(lambda x: _in_tensorflow(graph, x), autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec(image.shape, name=name))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[image]]
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    path = workload.model.with_suffix(".int8.tflite")
    path.write_bytes(converter.convert())
    expected = {key: _channels_last(array) for key, array in (workload.expected or {}).items()}
    return replace(workload, model=path, inputs={name: image}, expected=expected)


def _channels_last(array: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(array, 1, -1))


def _in_tensorflow(graph: onnx.GraphProto, image: Any) -> list[Any]:
    """Covers the operators that `Network` writes for the vision models."""
    import tensorflow as tf

    def padded(x: Any, pads: list[int], size: int, stride: int) -> tuple[Any, str]:
        if stride == 1 and pads == [size // 2] * 4:
            return x, "SAME"
        return tf.pad(x, [[0, 0], pads[::2], pads[1::2], [0, 0]]) if any(pads) else x, "VALID"

    def conv(x: Any, weights: Any, bias: Any, *, group: int, pads: list[int], strides: list[int], **_: Any) -> Any:
        x, padding = padded(x, pads, weights.shape[-1], strides[0])
        if group == 1:
            return tf.nn.conv2d(x, weights.transpose(2, 3, 1, 0), strides, padding) + bias
        return tf.nn.depthwise_conv2d(x, weights.transpose(2, 3, 0, 1), [1, *strides, 1], padding) + bias

    def conv_transpose(x: Any, weights: Any, bias: Any, **_: Any) -> Any:
        shape = [1, 2 * x.shape[1], 2 * x.shape[2], len(bias)]
        return tf.nn.conv2d_transpose(x, weights.transpose(2, 3, 1, 0), shape, 2, "VALID") + bias

    def max_pool(x: Any, *, kernel_shape: list[int], pads: list[int], strides: list[int], **_: Any) -> Any:
        # The pools that pad come after a ReLU, so zeros do no harm.
        x, padding = padded(x, pads, kernel_shape[0], strides[0])
        return tf.nn.max_pool2d(x, kernel_shape, strides, padding)

    def resize(x: Any, *_: Any, mode: bytes, **__: Any) -> Any:
        return tf.image.resize(x, [2 * size for size in x.shape[1:3]], "nearest" if mode == b"nearest" else "bilinear")

    operators: dict[str, Callable[..., Any]] = {
        "Add": tf.add,
        "Clip": lambda x, *_: tf.nn.relu6(x),
        "Concat": lambda *parts, axis: tf.concat(parts, -1),
        "Constant": lambda value: numpy_helper.to_array(value),
        "Conv": conv,
        "ConvTranspose": conv_transpose,
        "Flatten": lambda x, **_: tf.reshape(x, [1, -1]),
        "Gemm": lambda x, weights, bias, **_: tf.matmul(x, weights.T) + bias,
        "GlobalAveragePool": lambda x: tf.reduce_mean(x, [1, 2], keepdims=True),
        "HardSigmoid": lambda x, **_: tf.nn.relu6(x + 3) * (1 / 6),
        "HardSwish": lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
        "LeakyRelu": tf.nn.leaky_relu,
        "MaxPool": max_pool,
        "Mul": tf.multiply,
        "Pad": lambda x, pads, *_, **__: tf.pad(x, pads.reshape(2, 4).T[[0, 2, 3, 1]]),
        "Relu": tf.nn.relu,
        "Resize": resize,
        "Sigmoid": tf.sigmoid,
    }
    values = {weight.name: numpy_helper.to_array(weight) for weight in graph.initializer} | {graph.input[0].name: image}
    for node in graph.node:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        values[node.output[0]] = operators[node.op_type](*map(values.get, node.input), **attributes)
    return [values[output.name] for output in graph.output]
