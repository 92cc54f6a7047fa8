"""Small files under the names that every page may use."""

import wave

import numpy as np
from onnx.helper import make_node
from PIL import Image

from support import noise, save_onnx


def classifier(path, size=224):
    """Input 'image' f32[batch,3,size,size], inner tensor 'features', output 'scores' f32[batch,10]."""
    nodes = [
        make_node("Conv", ["image", "w", "b"], ["convolved"], name="conv", strides=[2, 2]),
        make_node("Relu", ["convolved"], ["features"], name="relu"),
        make_node("GlobalAveragePool", ["features"], ["pooled"], name="pool"),
        make_node("Flatten", ["pooled"], ["flat"], name="flatten"),
        make_node("Softmax", ["flat"], ["scores"], name="softmax"),
    ]
    weights = {"w": noise(10, 3, 3, 3) / 256, "b": noise(10)}
    return save_onnx(path, nodes, {"image": ["batch", 3, size, size]}, ["scores"], weights)


def sound(path, seconds=1.0, rate=16000):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((8000 * np.sin(np.arange(int(seconds * rate)) / 9)).astype("<i2").tobytes())


def write_common_files(folder):
    classifier(folder / "model.onnx")
    np.savez(folder / "inputs.npz", image=noise(1, 3, 224, 224))
    Image.radial_gradient("L").convert("RGB").save(folder / "photo.jpg")
    sound(folder / "speech.wav")
