"""Random channels-last graphs against TensorFlow. BRINK_SEEDS chooses them, as for test_random_graphs.py."""

import os

import numpy as np
import pytest

pytestmark = pytest.mark.peers

SEEDS = range(*map(int, os.environ.get("BRINK_SEEDS", "0:40").split(":")))
#: Of the largest value in any tensor of the graph.
TOLERANCE = 2e-5


@pytest.mark.parametrize("seed", SEEDS)
def test_brink_agrees_with_tensorflow(brink, seed):
    from random_tensorflow_graphs import RandomTensorFlowGraph, v1

    drawn = RandomTensorFlowGraph(seed)
    config = v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})
    with v1.Session(graph=drawn.graph, config=config) as session:
        expected = session.run(drawn.tensors, {"x:0": drawn.input})
    scale = max(1, *(np.abs(tensor).max() for tensor in expected))
    (model := brink.folder / "random.pb").write_bytes(drawn.graph.as_graph_def().SerializeToString())

    naming = ["--output", ",".join(drawn.outputs)]
    converted = brink.convert(model, "xml" if seed % 2 else "onnx", *naming)
    for file, device, flags in [(model, "REFERENCE", naming), (model, "CPU", naming), (converted, "CPU", [])]:
        actual = brink.run(file, {"x": drawn.input}, *flags, device=device)
        assert list(actual) == list(drawn.outputs)
        for name, index in drawn.outputs.items():
            way = f"{name} of {file.name} on {device}"
            assert actual[name].shape == expected[index].shape, way
            np.testing.assert_allclose(actual[name], expected[index], rtol=0, atol=TOLERANCE * scale, err_msg=way)
