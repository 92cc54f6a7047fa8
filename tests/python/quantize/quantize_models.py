"""Small float models to quantise, and what the tests read from the results."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.helper import make_node

from support import noise, save_onnx
from support.tool import save_arrays

SHAPE = (3, 12, 12)


def conv(name, source, result, **attributes):
    return make_node("Conv", [source, f"{name}.w", f"{name}.b"], [result], name=name, **attributes)


def weights_of(**shapes):
    weights = {}
    for seed, (name, shape) in enumerate(shapes.items()):
        weights[f"{name}.w"] = noise(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))
        weights[f"{name}.b"] = noise(shape[0], seed=seed) / 4
    return weights


def convnet(folder, batch="batch", pool=2):
    """One of each common layer: x f32[batch,3,12,12] to logits and y, f32[batch,5]."""
    same = {"pads": [1] * 4}
    nodes = [
        conv("stem", "x", "stem_sum", **same),
        make_node("Relu", ["stem_sum"], ["features"], name="relu"),
        conv("depthwise", "features", "depthwise_sum", group=8, **same),
        make_node("Clip", ["depthwise_sum", "zero", "six"], ["clipped"], name="clip"),
        conv("pointwise", "clipped", "mixed"),
        make_node("Add", ["mixed", "features"], ["residual"], name="add"),
        make_node("AveragePool", ["residual"], ["small"], name="pool", kernel_shape=[pool] * 2, strides=[pool] * 2),
        make_node("Resize", ["small", "", "", "sizes"], ["large"], name="resize", mode="linear", axes=[2, 3]),
        make_node("HardSwish", ["large"], ["gated"], name="gate"),
        make_node("Concat", ["gated", "clipped"], ["both"], name="concat", axis=1),
        make_node("MaxPool", ["both"], ["peaks"], name="peak", kernel_shape=[2, 2], strides=[2, 2]),
        conv("head", "peaks", "maps"),
        make_node("GlobalAveragePool", ["maps"], ["means"], name="mean"),
        make_node("Flatten", ["means"], ["flat"], name="flatten"),
        make_node("Gemm", ["flat", "dense.w", "dense.b"], ["logits"], name="dense", transB=1),
        make_node("Softmax", ["logits"], ["y"], name="softmax"),
    ]
    weights = weights_of(
        stem=(8, 3, 3, 3), depthwise=(8, 1, 3, 3), pointwise=(8, 8, 1, 1), head=(8, 16, 1, 1), dense=(5, 8)
    )
    weights |= {"zero": np.float32(0), "six": np.float32(6), "sizes": np.int64([12, 12])}
    return save_onnx(folder / "convnet.onnx", nodes, {"x": [batch, *SHAPE]}, ["logits", "y"], weights, opset=18)


def one_conv(folder, weights=None, **attributes):
    """x f32[batch,3,12,12] to y."""
    nodes = [conv("conv", "x", "y", **attributes)]
    weights = weights or weights_of(conv=(4, 3, 3, 3))
    return save_onnx(folder / "conv.onnx", nodes, {"x": ["batch", *SHAPE]}, ["y"], weights)


def fragile_chain(folder, length=12, fragile=6):
    """Pointwise layers c0, c1 and so on. One gives a huge channel that the next ignores, which ruins the others."""
    names = [f"c{i}" for i in range(length)]
    tensors = ["x", *(f"t{i}" for i in range(length - 1)), "y"]
    rotation = np.linalg.qr(noise(3, 3))[0].astype(np.float32)
    weights = {}
    for index, name in enumerate(names):
        matrix = np.zeros((3 if index == length - 1 else 4, 4 if index else 3, 1, 1), np.float32)
        matrix[:3, :3, 0, 0] = rotation
        matrix[3:, 0] = 100 if index == fragile else 0
        weights |= {f"{name}.w": matrix, f"{name}.b": np.zeros(len(matrix), np.float32)}
    nodes = [conv(name, tensors[i], tensors[i + 1]) for i, name in enumerate(names)]
    return save_onnx(folder / "chain.onnx", nodes, {"x": ["batch", *SHAPE]}, ["y"], weights)


def samples(count=24, seed=1):
    return noise(count, *SHAPE, seed=seed)


def calibration(brink, x=None, **others):
    """Writes the samples, and returns the flags that name them."""
    save_arrays(brink.folder / "samples.npz", others or {"x": samples() if x is None else x})
    return ["--calibration", "samples.npz"]


def quantize(brink, model, *flags, x=None, to="q.onnx"):
    return brink.json("quantize", model, *calibration(brink, x), "-o", to, *flags)


def by_name(report):
    return {layer["name"]: layer for layer in report["layers"]}


def snr_db(expected, actual):
    expected = expected.astype(np.float64)
    return 10 * np.log10(np.sum(expected**2) / max(np.sum((expected - actual) ** 2), 1e-300))


def run_onnx(path, **inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


class Written:
    """A QDQ file."""

    def __init__(self, path):
        self.model = onnx.load(path)
        self.nodes = list(self.model.graph.node)
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer}
        self.producers = {output: node for node in self.nodes for output in node.output}

    def of_type(self, *types):
        return [node for node in self.nodes if node.op_type in types]

    def stored(self, layer, index):
        """The integers (None for an activation), scale and zero point behind an input of the layer."""
        node = self.producers[next(node for node in self.nodes if node.name == layer).input[index]]
        assert node.op_type == "DequantizeLinear"
        return [self.constants.get(name) for name in node.input]
