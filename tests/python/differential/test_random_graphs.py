"""Random graphs through the optimiser, the writers and each device, against ONNX Runtime.

BRINK_SEEDS=FIRST:END chooses other graphs, as BRINK_SEEDS=0:10000 for a long run.
"""

import os

import numpy as np
import onnxruntime
import pytest
from random_graphs import F32_TOLERANCE, RandomGraph

SEEDS = range(*map(int, os.environ.get("BRINK_SEEDS", "0:60").split(":")))
#: Of the largest value in any tensor of the graph. FP16 keeps 11 bits, and a graph has some tens of layers.
SIXTEEN_BIT_TOLERANCE = 2e-2
#: PoCL takes seconds to build the kernels for one graph.
GPU_PERIOD = 20


def every_tensor(graph, folder):
    """By ONNX Runtime's kernels alone, without its own optimiser."""
    outputs, graph.outputs = graph.outputs, graph.tensors
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(graph.save(folder / "every_tensor.onnx"), options)
    graph.outputs = outputs
    return dict(zip(graph.tensors, session.run(None, graph.inputs), strict=True))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_to_run_a_graph_agrees(brink, seed):
    graph = RandomGraph(seed)
    expected = every_tensor(graph, brink.folder)
    scale = max(1, *(np.abs(tensor).max() for tensor in expected.values()))
    model = graph.save(brink.folder / "random.onnx", open_sizes=seed % 3 == 0)
    moved = (node.name for node in graph.nodes if graph.flip())
    placed = {node["name"] for node in brink.json("inspect", model)["placement"]}
    (brink.folder / "affinity.txt").write_text("".join(f"{name} REFERENCE\n" for name in moved if name in placed))

    np.savez(brink.folder / "samples.npz", **{name: np.stack([x, x / 2]) for name, x in graph.inputs.items()})
    calibrated = ["--calibration", "samples.npz", "--tensor_bits", "16", "--set", "accuracy_level=2"]

    ways = [
        (model, "REFERENCE", []),
        (model, "CPU", ["--threads", str(1 + seed % 2)]),
        (model, "HETERO:CPU,REFERENCE", ["--affinity", "affinity.txt"]),
        (model, "HETERO:VPU_SIM,CPU", []),
        (model, "HETERO:DSP_SIM,CPU", calibrated),
        (brink.convert(model, "xml" if seed % 2 else "onnx"), "CPU", []),
    ]
    if seed % GPU_PERIOD == 1 and "GPU" in (device["name"] for device in brink.json("devices")):
        ways.append((model, "HETERO:GPU,CPU", []))
    for file, device, flags in ways:
        actual = brink.run(file, graph.inputs, *flags, device=device)
        assert list(actual) == graph.outputs
        for name, tensor in actual.items():
            way = f"{name} of {file.name} on {device}"
            assert (tensor.dtype, tensor.shape) == (expected[name].dtype, expected[name].shape), way
            tolerance = SIXTEEN_BIT_TOLERANCE if "_SIM" in device else F32_TOLERANCE
            np.testing.assert_allclose(tensor, expected[name], rtol=0, atol=tolerance * scale, err_msg=way)
