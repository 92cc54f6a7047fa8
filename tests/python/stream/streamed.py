"""Streams in this process, against ONNX Runtime on the whole sequence."""

import numpy as np
import onnxruntime

from support import assert_close, noise


def noise_for(net, frames, seed=0):
    shapes = {name: list(shape) for name, shape in net.inputs.items()}
    for name, axis in net.axes.items():
        shapes[name][axis] = frames
    return {name: noise(*shape, seed=seed) for name, shape in shapes.items()}


def by_onnxruntime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, inputs)[0]


def check_stream(compiled, net, frames, whole=None):
    """`whole` is the same model with time open, if that of `net` is fixed."""
    inputs, stream = noise_for(net, frames), compiled.create_stream()
    pieces = np.array_split(inputs["x"], [1, 4, 4, 23], net.axes["x"])
    parts = [*(stream.push(piece) for piece in pieces), stream.flush()]
    assert_close(np.concatenate(parts, stream.info.outputs[0].axis), by_onnxruntime((whole or net).path, inputs))
