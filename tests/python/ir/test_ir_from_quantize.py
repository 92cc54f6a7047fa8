import numpy as np
import pytest
from ir_peer import run_ir
from onnx.helper import make_node

from support import noise, save_onnx


@pytest.mark.peers
@pytest.mark.parametrize("bits", [8, 16])
def test_openvino_runs_what_quantize_writes(brink, bits):
    nodes = [
        make_node("Conv", ["x", "w", "b"], ["sum"], pads=[1] * 4),
        make_node("Relu", ["sum"], ["features"]),
        make_node("Conv", ["features", "v"], ["mixed"]),
        make_node("Add", ["mixed", "features"], ["y"]),
    ]
    weights = {"w": noise(8, 3, 3, 3) / 5, "b": noise(8), "v": noise(8, 8, 1, 1) / 3}
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [1, 3, 9, 9]}, ["y"], weights)
    np.savez(brink.folder / "samples.npz", x=noise(16, 3, 9, 9))
    report = brink.json("quantize", model, "--calibration", "samples.npz", "--bits", bits, "-o", "q.xml")
    inputs = {"x": noise(16, 3, 9, 9)[:1]}
    difference = run_ir(brink.folder / "q.xml", inputs)["y"] - brink.run("q.xml", inputs)["y"]
    assert np.abs(difference).max() <= 3.01 * report["layers"][-1]["scale"]


@pytest.mark.peers
@pytest.mark.parametrize("widths", [(8, 16, 4), (64, 32, 32, 10)])
def test_dense_layers_in_a_row_neither_saturate_nor_fuse_wrongly(brink, widths):
    nodes = [make_node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(len(widths) - 1)]
    weights = {f"w{i}": noise(*widths[i : i + 2], seed=i) / 3 for i in range(len(nodes))}
    (y,) = nodes[-1].output
    model = save_onnx(brink.folder / "model.onnx", nodes, {"t0": [4, widths[0]]}, [y], weights)
    np.savez(brink.folder / "samples.npz", t0=noise(16, 4, widths[0]))
    report = brink.json("quantize", model, "--calibration", "samples.npz", "-o", "q.xml")
    inputs = {"t0": noise(16, 4, widths[0])[0]}
    difference = run_ir(brink.folder / "q.xml", inputs)[y] - brink.run("q.xml", inputs)[y]
    assert np.abs(difference).max() <= 3.01 * report["layers"][-1]["scale"]
