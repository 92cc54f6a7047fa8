import numpy as np
import onnx
from onnx import numpy_helper

from support import noise


def with_scaled_weights(folder, name, factor):
    model = onnx.load(folder / "model.onnx")
    weights = model.graph.initializer[0]
    weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights) * np.float32(factor), weights.name))
    onnx.save(model, folder / name)


def write_files(folder, brink):
    with_scaled_weights(folder, "edited.onnx", 1.01)
    with_scaled_weights(folder, "loud.onnx", 32768)
    np.savez(folder / "samples.npz", image=noise(4, 3, 224, 224))
