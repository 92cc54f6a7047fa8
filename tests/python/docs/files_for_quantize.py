import calibration_files
import numpy as np
from onnx.helper import make_node

from support import noise, save_onnx


def write_files(folder, brink):
    calibration_files.write_files(folder, brink)
    nodes = [
        make_node("Gather", ["table", "ids"], ["rows"], name="embedding"),
        make_node("MatMul", ["rows", "w"], ["hidden"], name="layer"),
        make_node("MatMul", ["hidden", "w"], ["logits"], name="/lm_head/MatMul"),
    ]
    weights = {"table": noise(200, 128), "w": noise(128, 128)}
    save_onnx(folder / "decoder.onnx", nodes, {"ids": (np.int64, ["n"])}, ["logits"], weights)
