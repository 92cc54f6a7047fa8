"""Networks to build channels-last with TensorFlow, or channels-first as ONNX, with the same weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.network import Array


@dataclass(frozen=True)
class Map:
    """A feature map: a tensor of either framework, and its sizes."""

    tensor: Any
    height: int
    width: int
    channels: int


class Twin(ABC):
    """The layers. Every convolution and pool pads as TensorFlow's SAME does."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def _normal(self, deviation: float, *shape: int) -> Array:
        return (self._random.standard_normal(shape) * deviation).astype(np.float32)

    def conv(self, x: Map, channels: int, kernel: int = 3, stride: int = 1, *, norm: bool = False) -> Map:
        weights = self._normal((kernel * kernel * x.channels) ** -0.5, kernel, kernel, x.channels, channels)
        y = self._conv(x.tensor, weights, stride)
        if norm:
            scale, shift, mean, variance = self._normal(0.1, 4, channels)
            y = self._batch_norm(y, [scale + 1.3, shift, mean, variance + 1])
        else:
            y = self._bias(y, self._normal(0.1, channels))
        return Map(y, -(-x.height // stride), -(-x.width // stride), channels)

    def double(self, x: Map) -> Map:
        """A transposed convolution of 2 by 2 with stride 2."""
        weights = self._normal(x.channels**-0.5, 2, 2, x.channels, x.channels)
        y = self._bias(self._double(x, weights), self._normal(0.1, x.channels))
        return Map(y, x.height * 2, x.width * 2, x.channels)

    def leaky(self, x: Map, slope: float) -> Map:
        return Map(self._leaky(x.tensor, slope), x.height, x.width, x.channels)

    def pool(self, x: Map, stride: int) -> Map:
        return Map(self._pool(x.tensor, stride), x.height // stride, x.width // stride, x.channels)

    def resize(self, x: Map, height: int, width: int, mode: str) -> Map:
        return Map(self._resize(x, height, width, mode), height, width, x.channels)

    def concat(self, a: Map, b: Map) -> Map:
        return Map(self._concat(a.tensor, b.tensor), a.height, a.width, a.channels + b.channels)

    def boxes(self, x: Map, anchors: Sequence[int], stride: int) -> Any:
        """YOLO's decoding, to [1, boxes, 85]."""
        columns, rows = np.meshgrid(np.arange(x.width), np.arange(x.height))
        grid = np.stack([columns, rows], -1).reshape(1, -1, 1, 2).astype(np.float32)
        return self._boxes(x, grid, np.array(anchors, np.float32).reshape(3, 2), stride)

    @abstractmethod
    def image(self, height: int, width: int) -> Map: ...
    @abstractmethod
    def disparity(self, x: Map) -> Map:
        """0.3 times the sigmoid of the first two channels."""

    @abstractmethod
    def write(self, network: "Network", path: Path) -> list[str]:
        """Returns the names of the outputs."""

    @abstractmethod
    def _conv(self, x: Any, weights: Array, stride: int) -> Any: ...
    @abstractmethod
    def _double(self, x: Map, weights: Array) -> Any: ...
    @abstractmethod
    def _bias(self, x: Any, bias: Array) -> Any: ...
    @abstractmethod
    def _batch_norm(self, x: Any, parameters: Sequence[Array]) -> Any: ...
    @abstractmethod
    def _leaky(self, x: Any, slope: float) -> Any: ...
    @abstractmethod
    def _pool(self, x: Any, stride: int) -> Any: ...
    @abstractmethod
    def _resize(self, x: Map, height: int, width: int, mode: str) -> Any: ...
    @abstractmethod
    def _concat(self, a: Any, b: Any) -> Any: ...
    @abstractmethod
    def _boxes(self, x: Map, grid: Array, anchors: Array, stride: int) -> Any: ...


Network = Callable[[Twin], dict[str, Any]]


class TensorFlowTwin(Twin):
    """Spelt as the TensorFlow 1 programs of these networks spell them."""

    def __init__(self) -> None:
        import tensorflow

        super().__init__()
        self.tf = tensorflow.compat.v1
        self.graph = self.tf.Graph()

    def image(self, height: int, width: int) -> Map:
        return Map(self.tf.placeholder(self.tf.float32, [1, height, width, 3], "image"), height, width, 3)

    def disparity(self, x: Map) -> Map:
        return Map(0.3 * self.tf.sigmoid(self.tf.slice(x.tensor, [0, 0, 0, 0], [-1, -1, -1, 2])), x.height, x.width, 2)

    def write(self, network: Network, path: Path) -> list[str]:
        with self.graph.as_default():
            names = [self.tf.identity(tensor, name).op.name for name, tensor in network(self).items()]
        path.write_bytes(self.graph.as_graph_def().SerializeToString())
        return names

    def _conv(self, x: Any, weights: Array, stride: int) -> Any:
        return self.tf.nn.conv2d(x, weights, [1, stride, stride, 1], "SAME")

    def _double(self, x: Map, weights: Array) -> Any:
        return self.tf.nn.conv2d_transpose(x.tensor, weights, self.tf.shape(x.tensor) * [1, 2, 2, 1], [1, 2, 2, 1])

    def _bias(self, x: Any, bias: Array) -> Any:
        return self.tf.nn.bias_add(x, bias)

    def _batch_norm(self, x: Any, parameters: Sequence[Array]) -> Any:
        return self.tf.nn.fused_batch_norm(x, *parameters, epsilon=1e-3, is_training=False)[0]

    def _leaky(self, x: Any, slope: float) -> Any:
        return self.tf.maximum(slope * x, x)

    def _pool(self, x: Any, stride: int) -> Any:
        return self.tf.nn.max_pool2d(x, 2, stride, "SAME")

    def _resize(self, x: Map, height: int, width: int, mode: str) -> Any:
        resize = self.tf.image.resize_bilinear if mode == "linear" else self.tf.image.resize_nearest_neighbor
        return resize(x.tensor, [height, width])

    def _concat(self, a: Any, b: Any) -> Any:
        return self.tf.concat([a, b], 3)

    def _boxes(self, x: Map, grid: Array, anchors: Array, stride: int) -> Any:
        tf = self.tf
        centres, sizes, odds = tf.split(tf.reshape(x.tensor, [-1, x.height * x.width, 3, 85]), [2, 2, 81], -1)
        parts = [(tf.sigmoid(centres) + grid) * stride, tf.exp(sizes) * anchors, tf.sigmoid(odds)]
        return tf.reshape(tf.concat(parts, -1), [1, -1, 85])


class OnnxTwin(Twin):
    def __init__(self) -> None:
        super().__init__()
        self._graph = helper.make_graph([], "twin", [], [])

    def _emit(self, op: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self._graph.initializer.append(
                    numpy_helper.from_array(np.asarray(value), f"w{len(self._graph.initializer)}")
                )
            names.append(value if isinstance(value, str) else self._graph.initializer[-1].name)
        self._graph.node.append(helper.make_node(op, names, [f"{op}{len(self._graph.node)}"], **attributes))
        return str(self._graph.node[-1].output[0])

    def image(self, height: int, width: int) -> Map:
        self._graph.input.append(helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, height, width]))
        return Map("image", height, width, 3)

    def disparity(self, x: Map) -> Map:
        y = self._emit("Sigmoid", self._emit("Slice", x.tensor, [0], [2], [1]))
        return Map(self._emit("Mul", y, np.float32(0.3)), x.height, x.width, 2)

    def write(self, network: Network, path: Path) -> list[str]:
        for name, tensor in network(self).items():
            self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
            self._graph.output.append(helper.make_empty_tensor_value_info(name))
        onnx.save(helper.make_model(self._graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
        return [output.name for output in self._graph.output]

    def _conv(self, x: Any, weights: Array, stride: int) -> Any:
        return self._emit("Conv", x, weights.transpose(3, 2, 0, 1), strides=[stride] * 2, auto_pad="SAME_UPPER")

    def _double(self, x: Map, weights: Array) -> Any:
        return self._emit("ConvTranspose", x.tensor, weights.transpose(3, 2, 0, 1), strides=[2, 2])

    def _bias(self, x: Any, bias: Array) -> Any:
        return self._emit("Add", x, bias.reshape(-1, 1, 1))

    def _batch_norm(self, x: Any, parameters: Sequence[Array]) -> Any:
        return self._emit("BatchNormalization", x, *parameters, epsilon=1e-3)

    def _leaky(self, x: Any, slope: float) -> Any:
        return self._emit("LeakyRelu", x, alpha=slope)

    def _pool(self, x: Any, stride: int) -> Any:
        return self._emit("MaxPool", x, kernel_shape=[2, 2], strides=[stride] * 2, auto_pad="SAME_UPPER")

    def _resize(self, x: Map, height: int, width: int, mode: str) -> Any:
        sampling = {"mode": mode, "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self._emit("Resize", x.tensor, "", "", [1, x.channels, height, width], **sampling)

    def _concat(self, a: Any, b: Any) -> Any:
        return self._emit("Concat", a, b, axis=1)

    def _boxes(self, x: Map, grid: Array, anchors: Array, stride: int) -> Any:
        cells = self._emit("Reshape", self._emit("Transpose", x.tensor, perm=[0, 2, 3, 1]), [1, -1, 3, 85])
        centres, sizes, odds = (self._emit("Slice", cells, [a], [b], [3]) for a, b in ((0, 2), (2, 4), (4, 85)))
        centres = self._emit("Mul", self._emit("Add", self._emit("Sigmoid", centres), grid), np.float32(stride))
        sizes = self._emit("Mul", self._emit("Exp", sizes), anchors)
        return self._emit(
            "Reshape", self._emit("Concat", centres, sizes, self._emit("Sigmoid", odds), axis=3), [1, -1, 85]
        )


def tiny_yolov3(net: Twin) -> dict[str, Any]:
    def block(x: Map, channels: int, kernel: int = 3) -> Map:
        return net.leaky(net.conv(x, channels, kernel, norm=True), 0.1)

    x = net.image(416, 416)
    for channels in (16, 32, 64, 128):
        x = net.pool(block(x, channels), 2)
    fine = block(x, 256)
    coarse = block(block(net.pool(block(net.pool(fine, 2), 512), 1), 1024), 256, 1)
    large = net.conv(block(coarse, 512), 255, 1)
    small = net.conv(block(net.concat(net.resize(block(coarse, 128, 1), 26, 26, "nearest"), fine), 256), 255, 1)
    return {
        "large_boxes": net.boxes(large, [81, 82, 135, 169, 344, 319], 32),
        "small_boxes": net.boxes(small, [10, 14, 23, 27, 37, 58], 16),
    }


def pydnet(net: Twin) -> dict[str, Any]:
    x = net.image(256, 512)
    pyramid = []
    for channels in (16, 32, 64, 96, 128, 192):
        x = net.leaky(net.conv(net.leaky(net.conv(x, channels, stride=2), 0.2), channels), 0.2)
        pyramid.append(x)
    outputs = {}
    coarser = None
    for level, x in reversed(list(enumerate(pyramid, 1))):
        if coarser is not None:
            x = net.concat(x, net.leaky(net.double(coarser), 0.2))
        for channels in (96, 64, 32):
            x = net.leaky(net.conv(x, channels), 0.2)
        coarser = net.conv(x, 8)
        if level <= 3:
            outputs[f"disparity{level}"] = net.resize(net.disparity(coarser), 256, 512, "linear").tensor
    return outputs


# Each network, and the height and width of its image.
NETWORKS: dict[str, tuple[Network, tuple[int, int]]] = {
    "tiny_yolov3": (tiny_yolov3, (416, 416)),
    "pydnet": (pydnet, (256, 512)),
}


def sample_image(name: str) -> Array:
    """Channels-last."""
    return np.random.default_rng(1).uniform(0, 1, (1, *NETWORKS[name][1], 3)).astype(np.float32)
