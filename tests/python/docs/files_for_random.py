import numpy as np
from onnx.helper import make_node

from support import noise, save_onnx


def write_files(folder, brink):
    nodes = [make_node("RandomNormalLike", ["x"], ["hiss"]), make_node("Add", ["x", "hiss"], ["y"])]
    save_onnx(folder / "noisy.onnx", nodes, {"x": [1, "time"]}, ["y"])
    np.save(folder / "x.npy", noise(1, 100))
