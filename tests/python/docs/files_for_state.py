import onnx
from onnx.helper import make_node

from benchmarks.open_models import decoder
from support import save_onnx


def write_files(folder, brink):
    nodes = [make_node("Add", ["sum_in", "x"], ["sum_out"]), make_node("Relu", ["sum_out"], ["y"])]
    save_onnx(folder / "sum.onnx", nodes, {"x": ["batch", 2], "sum_in": ["batch", 2]}, ["y", "sum_out"])
    onnx.save(decoder(1), folder / "decoder.onnx")
