"""Whole-sequence ONNX models, node for node as the frameworks export them.

Each takes a Net, adds its layers and returns its outputs. Where `net.frames` is a number, the length is baked in as a
trace at that length bakes it, and otherwise it is computed from shapes.
"""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from support import noise, save_onnx

END = np.iinfo(np.int64).max


class Net:
    def __init__(self, frames="time"):
        self.frames = frames
        self.is_fixed = not isinstance(frames, str)
        self.nodes, self.weights, self.inputs, self.axes = [], {}, {}, {}
        self.random = np.random.default_rng(0)
        self.opset = 17

    def input(self, name, *shape, frames=None):
        """None in the shape stands for time."""
        if None in shape:
            self.axes[name] = shape.index(None)
        self.inputs[name] = [(frames or self.frames) if size is None else size for size in shape]
        return name

    def constant(self, value):
        value = np.asarray(value)
        self.weights[f"w{len(self.weights)}"] = value.astype(np.float32) if value.dtype.kind == "f" else value
        return f"w{len(self.weights) - 1}"

    def weight(self, *shape):
        return self.constant(self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:])))

    def op(self, op, *inputs, outputs=1, name=None, **attributes):
        name = name or f"{op}{len(self.nodes)}"
        results = [f"{name}/out{i or ''}" for i in range(outputs)]
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, inputs, results, name=name, **attributes))
        return results if outputs > 1 else results[0]

    def conv(self, x, channels, filters, *kernel, group=1, **attributes):
        weights = self.weight(filters, channels // group, *kernel)
        return self.op("Conv", x, weights, self.weight(filters), group=group, **attributes)

    def deconv(self, x, channels, filters, *kernel, **attributes):
        return self.op("ConvTranspose", x, self.weight(channels, filters, *kernel), self.weight(filters), **attributes)

    def pad(self, x, before, after, mode="constant"):
        return self.op("Pad", x, [0, 0, before, 0, 0, after], mode=mode)

    def rnn(self, op, x, features, hidden, *more, **attributes):
        rows = {"RNN": 1, "GRU": 3, "LSTM": 4}[op] * hidden
        count = 2 if attributes.get("direction") == "bidirectional" else 1
        weights = self.weight(count, rows, features), self.weight(count, rows, hidden), self.weight(count, 2 * rows)
        return self.op(op, x, *weights, *more, outputs=3 if op == "LSTM" else 2, hidden_size=hidden, **attributes)

    def size(self, x, axis, baked):
        """A list of one size. `baked` gives it from the model's fixed length."""
        return [baked(self.frames)] if self.is_fixed else self.op("Gather", self.op("Shape", x), [axis])

    def sizes(self, *parts):
        return self.op("Concat", *([part] if isinstance(part, int) else part for part in parts), axis=0)

    def zeros(self, *sizes):
        return self.op("ConstantOfShape", self.sizes(*sizes), value=numpy_helper.from_array(np.zeros(1, np.float32)))

    def noise(self):
        return {name: noise(*shape, seed=seed) for seed, (name, shape) in enumerate(self.inputs.items())}

    @property
    def flags(self):
        return [f"--stream={name}={axis}" for name, axis in self.axes.items()]


def save(path, layers, frames="time"):
    net = Net(frames)
    outputs = []
    for index, value in enumerate(layers(net)):
        outputs.append(f"y{index or ''}")
        net.nodes.append(helper.make_node("Identity", [value], outputs[-1:]))
    net.path = save_onnx(path, net.nodes, net.inputs, outputs, net.weights, net.opset)
    return net


def run_whole(folder, layers, frames):
    """Noise of that length, and what ONNX Runtime makes of it."""
    net = save(folder / "whole.onnx", layers, frames)
    session = onnxruntime.InferenceSession(net.path)
    inputs = net.noise()
    return inputs, dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def weight_normed_tcn(net):
    x = net.input("x", 1, 4, None)
    for dilation in (1, 2, 4):
        v = net.weight(4, 4, 3)
        weights = net.op("Mul", net.op("Div", v, net.op("ReduceL2", v, axes=[1, 2])), net.weight(4, 1, 1))
        y = net.op("Conv", x, weights, net.weight(4), dilations=[dilation], pads=[2 * dilation] * 2)
        x = net.op("Add", x, net.op("Relu", net.op("Slice", y, [0], [-2 * dilation], [2], [1])))
    return [x]


def cumulative_layer_norm(net):
    x = net.conv(net.input("x", 1, 1, None), 1, 6, 4, strides=[2], pads=[2, 0])
    limit = net.op("Mul", net.op("Add", net.size(x, 2, lambda frames: frames // 2), [1]), [6])
    count = net.op("Cast", net.op("Range", 6, net.op("Squeeze", limit), 6), to=TensorProto.FLOAT)
    total = net.op("CumSum", net.op("ReduceSum", x, [1], keepdims=0), 1)
    power = net.op("CumSum", net.op("ReduceSum", net.op("Pow", x, 2.0), [1], keepdims=0), 1)
    count = net.op("Expand", net.op("Reshape", count, [1, -1]), net.op("Shape", total))
    mean = net.op("Div", total, count)
    variance = net.op("Sub", net.op("Div", power, count), net.op("Mul", mean, mean))
    deviation = net.op("Sqrt", net.op("Add", variance, 1e-3))
    mean, deviation = (net.op("Expand", net.op("Unsqueeze", y, [1]), net.op("Shape", x)) for y in (mean, deviation))
    return [net.deconv(net.op("Div", net.op("Sub", x, mean), deviation), 6, 1, 4, strides=[2])]


def hifi_gan(net):
    x = net.conv(net.input("mel", 1, 5, None), 5, 8, 7, pads=[3, 3])
    for channels, stride in ((8, 4), (4, 2)):
        x = net.op("LeakyRelu", x, alpha=0.1)
        x = net.deconv(x, channels, channels // 2, 2 * stride, strides=[stride], pads=[stride // 2] * 2)
        branches = [
            net.op("Add", x, net.conv(x, channels // 2, channels // 2, k, dilations=[3], pads=[k // 2 * 3] * 2))
            for k in (3, 5)
        ]
        x = net.op("Div", net.op("Add", *branches), 2.0)
    return [net.op("Tanh", net.conv(x, 2, 1, 7, pads=[3, 3]))]


def encodec(net):
    """Pads by reflection, and at the end to a whole number of frames, which it works out in floats."""
    x = net.input("x", 1, 1, None)
    for channels, stride in ((1, 2), (4, 3)):
        length = net.op("Gather", net.op("Shape", x), [2])
        count = net.op("Ceil", net.op("Div", net.op("Cast", length, to=TensorProto.FLOAT), float(stride)))
        extra = net.op("Sub", net.op("Mul", net.op("Cast", count, to=TensorProto.INT64), [stride]), length)
        x = net.op("Pad", x, net.sizes(0, 0, stride, 0, 0, extra), mode="reflect")
        x = net.op("Elu", net.conv(x, channels, 4, 2 * stride, strides=[stride]))
    y = net.op("Squeeze", net.rnn("LSTM", net.op("Transpose", x, perm=[2, 0, 1]), 4, 4)[0], [1])
    x = net.deconv(net.op("Add", x, net.op("Transpose", y, perm=[1, 2, 0])), 4, 1, 12, strides=[6])
    return [net.op("Slice", x, [0], net.op("Sub", net.op("Gather", net.op("Shape", x), [2]), [6]), [2])]


def crn(net):
    x = net.input("x", 2, 1, None, 9)
    e = net.op("Slice", net.conv(x, 1, 3, 2, 3, strides=[1, 2], pads=[1, 0, 1, 0]), [0], [-1], [2])
    time = net.size(e, 2, lambda frames: frames)
    y = net.op("Reshape", net.op("Transpose", e, perm=[0, 2, 1, 3]), net.sizes(2, time, -1))
    y = net.rnn("LSTM", net.op("Transpose", y, perm=[1, 0, 2]), 12, 12, "", net.zeros(1, 2, 12), net.zeros(1, 2, 12))[0]
    y = net.op("Reshape", net.op("Transpose", net.op("Squeeze", y, [1]), perm=[1, 0, 2]), net.sizes(2, time, 3, 4))
    y = net.deconv(net.op("Concat", net.op("Transpose", y, perm=[0, 2, 1, 3]), e, axis=1), 6, 1, 2, 3, strides=[1, 2])
    return [net.op("Slice", y, [0], time, [2])]


def recurrence_along_frequency(net):
    x = net.op("Transpose", net.conv(net.input("x", 1, 2, None, 5), 2, 3, 3, 1, pads=[1, 0, 1, 0]), perm=[0, 2, 3, 1])
    time = net.size(x, 1, lambda frames: frames)
    x = net.op("Transpose", net.op("Reshape", x, net.sizes(time, 5, 3)), perm=[1, 0, 2])
    y = net.rnn("GRU", x, 3, 2, "", net.zeros(2, time, 2), direction="bidirectional")[0]
    return [net.op("Reshape", net.op("Transpose", y, perm=[2, 0, 1, 3]), net.sizes(1, time, 5, 4))]


def pixel_shuffle(net):
    x = net.conv(net.input("x", 1, 2, None), 2, 6, 3, pads=[1, 1])
    time = net.size(x, 2, lambda frames: frames)
    x = net.op("Transpose", net.op("Reshape", x, net.sizes(1, 2, 3, time)), perm=[0, 1, 3, 2])
    x = net.op("Reshape", x, net.sizes(1, 2, net.op("Mul", time, [3])))
    x = net.op("DepthToSpace", net.op("Unsqueeze", net.conv(x, 2, 4, 3, pads=[1, 1]), [3]), blocksize=2, mode="CRD")
    return [x, net.op("SpaceToDepth", net.conv(x, 1, 1, 3, 1, pads=[1, 0, 1, 0]), blocksize=2)]


def gated_unet(net):
    """The upsampled branch is cut to the length of the skip."""
    x = net.input("x", 1, 2, None)
    a, b = net.op("Split", net.conv(x, 2, 8, 3, strides=[2], pads=[1, 1]), [4, 4], axis=1, outputs=2)
    y = net.op("Mul", a, net.op("Sigmoid", b))
    doubled = net.op("Mul", net.size(y, 2, lambda frames: (frames + 1) // 2), [2])
    y = net.op("Resize", y, "", "", net.sizes(1, 4, doubled), mode="linear")
    y = net.op("Slice", y, [0], net.size(x, 2, lambda frames: frames), [2])
    return [net.conv(net.op("Concat", y, x, axis=1), 6, 2, 3, pads=[1, 1])]


def unpadded_residual(net):
    """WaveNet's blocks, where the skip is cut to the length of the branch from its start."""
    x = net.input("x", 1, 2, None)
    y = net.conv(x, 2, 2, 2, dilations=[2])
    return [net.op("Add", y, net.op("Slice", x, net.op("Neg", net.size(y, 2, lambda frames: frames - 2)), [END], [2]))]


def unfolded(net):
    """F.unfold, which gathers windows of 6 frames, 2 apart."""
    x = net.pad(net.input("x", 1, 2, None), 3, 1)
    limit = net.op("Squeeze", net.op("Sub", net.size(x, 2, lambda frames: frames + 4), [5]))
    indices = net.op("Add", net.op("Unsqueeze", net.op("Range", 0, limit, 2), [0]), np.arange(6)[:, None])
    return [net.conv(net.op("Reshape", net.op("Gather", x, indices, axis=2), [1, 12, -1]), 12, 2, 3, pads=[1, 1])]


def channels_last(net):
    """TensorFlow's Conv1D: causal, then SAME with a stride."""
    x = net.op("Pad", net.input("x", 1, None, 3), [0, 4, 0, 0, 0, 0])
    for options in ({"dilations": [1, 2]}, {"strides": [1, 2], "auto_pad": "SAME_UPPER"}):
        x = net.conv(net.op("Transpose", net.op("Unsqueeze", x, [-3]), perm=[0, 3, 1, 2]), 3, 3, 1, 3, **options)
        x = net.op("Relu", net.op("Squeeze", net.op("Transpose", x, perm=[0, 2, 3, 1]), [-3]))
    return [net.op("Softmax", net.op("MatMul", x, net.weight(3, 2)))]


def conditioned(net):
    """A speaker, an initial state, and features at a quarter of the rate."""
    x = net.conv(net.input("x", 1, 1, None), 1, 2, 3, pads=[1, 1])
    features = net.input("features", 1, 2, None, frames=net.frames // 4 if net.is_fixed else "hops")
    x = net.op("Add", x, net.op("Resize", features, "", [1.0, 1.0, 4.0], mode="nearest"))
    speaker = net.op("Unsqueeze", net.input("speaker", 1, 3), [2])
    speaker = net.op("Tile", speaker, net.sizes(1, 1, net.size(x, 2, lambda frames: frames)))
    x = net.op("Transpose", net.op("Concat", x, speaker, axis=1), perm=[2, 0, 1])
    return net.rnn("LSTM", x, 5, 3, "", net.input("h0", 1, 1, 3), net.input("c0", 1, 1, 3))


def pooled(net):
    x = net.op("MaxPool", net.input("x", 1, 2, None), kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1)
    x = net.op("AveragePool", net.pad(x, 2, 1, "edge"), kernel_shape=[4], pads=[2, 1], count_include_pad=0)
    last = net.op("Gather", net.op("Relu", x), -1, axis=2)
    return [x, net.op("Gemm", last, net.weight(2, 3), net.weight(3))]


def position_table(net):
    x = net.conv(net.input("x", 1, 2, None), 2, 2, 3, pads=[1, 1])
    return [net.op("Add", x, net.op("Slice", net.weight(1, 2, 100), [0], net.size(x, 2, lambda frames: frames), [2]))]


def inverse_stft(window=8, hop=2, crop=4):
    """torch.istft after its DFT: windows are added up by a ScatterND, and divided by the same sum of their taper."""
    taper = np.hamming(window)

    def layers(net):
        frames = net.op("Transpose", net.conv(net.input("x", 2, 3, None), 3, window, 3, pads=[1, 1]), perm=[0, 2, 1])
        if net.is_fixed:
            places = (hop * np.arange(net.frames)[:, None] + np.arange(window)).reshape(-1, 1)
            total = places.max() + 1
            envelope = np.bincount(places.ravel(), np.tile(taper**2, net.frames))[None, crop : total - crop]
            zeros = np.zeros((total, 2))
        else:
            count = net.size(frames, 1, None)
            starts = net.op("Range", 0, net.op("Squeeze", net.op("Mul", count, [hop])), hop)
            places = net.op("Reshape", net.op("Add", net.op("Unsqueeze", starts, [1]), np.arange(window)), [-1, 1])
            total = net.op("Add", net.op("Mul", count, [hop]), [window - hop])
            zeros = net.zeros(total, 2)

        def summed(windows, zeros, batch):
            updates = net.op("Transpose", net.op("Reshape", windows, [batch, -1]), perm=[1, 0])
            sums = net.op("Transpose", net.op("ScatterND", zeros, places, updates, reduction="add"), perm=[1, 0])
            return net.op("Slice", sums, [crop], [-crop or END], [1])

        if not net.is_fixed:
            envelope = summed(net.op("Expand", taper**2, net.sizes(1, count, window)), net.zeros(total, 1), 1)
        return [net.op("Div", summed(net.op("Mul", frames, taper), zeros, 2), envelope)]

    return layers


def spotter(head):
    def layers(net):
        x = net.op("Relu", net.conv(net.input("x", 1, 3, None), 3, 4, 3, strides=[2]), name="body")
        if head == "Flatten":
            return [net.op("Gemm", net.op("Flatten", x, name="head"), net.weight(4 * 7, 5))]
        pool = net.op(head, x, name="head", **({"kernel_shape": [7]} if head == "MaxPool" else {}))
        return [net.op("Softmax", net.op("Gemm", net.op("Flatten", pool), net.weight(4, 5)))]

    return layers


def save_accumulator(path):
    """A model with a cache of its own: "after" is the next step's "before"."""
    nodes = [helper.make_node("Add", ["x", "before"], ["after"]), helper.make_node("Neg", ["after"], ["y"])]
    return save_onnx(path, nodes, {"x": [2], "before": [2]}, ["y", "after"])


STREAMABLE = [
    weight_normed_tcn,
    cumulative_layer_norm,
    hifi_gan,
    encodec,
    crn,
    recurrence_along_frequency,
    pixel_shuffle,
    gated_unet,
    unpadded_residual,
    unfolded,
    channels_last,
    conditioned,
    pooled,
    position_table,
]
