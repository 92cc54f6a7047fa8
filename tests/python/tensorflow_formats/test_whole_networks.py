"""Full-size networks, as TensorFlow 1 programs froze them."""

import onnx
import pytest

from benchmarks.twin_networks import NETWORKS, OnnxTwin, TensorFlowTwin, sample_image
from support import assert_close, assert_outputs_close

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module", params=NETWORKS)
def network(request, tmp_path_factory):
    """The name, the frozen graph, an input and TensorFlow's outputs."""
    name = request.param
    twin = TensorFlowTwin()
    path = tmp_path_factory.mktemp(name) / "model.pb"
    outputs = {output: f"{output}:0" for output in twin.write(NETWORKS[name][0], path)}
    image = sample_image(name)
    with twin.tf.Session(graph=twin.graph) as session:
        return name, path, {"image": image}, session.run(outputs, {"image:0": image})


def test_matches_tensorflow(brink, network):
    _, path, inputs, expected = network
    assert_outputs_close(brink.run(path, inputs), expected)


def test_the_channels_first_twin_is_the_same_network(brink, tmp_path, network):
    name, _, inputs, expected = network
    OnnxTwin().write(NETWORKS[name][0], tmp_path / "twin.onnx")
    outputs = brink.run("twin.onnx", {"image": inputs["image"].transpose(0, 3, 1, 2).copy()})
    for key, y in expected.items():
        assert_close(outputs[key], y.transpose(0, 3, 1, 2) if y.ndim == 4 else y)


@pytest.mark.parametrize("target", ["xml", "onnx"])
def test_conversion_has_exactly_the_outputs_asked_for(brink, network, target):
    _, path, inputs, expected = network
    wanted = dict(list(expected.items())[:0:-1])
    outputs = brink.run(brink.convert(path, target, "--output", ",".join(wanted)), inputs)
    assert list(outputs) == list(wanted)
    assert_outputs_close(outputs, wanted)


def test_transposes_remain_only_at_the_boundaries(brink, network):
    _, path, _, expected = network
    nodes = onnx.load(brink.convert(path, "onnx")).graph.node
    assert sum(node.op_type == "Transpose" for node in nodes) <= 1 + len(expected)


def test_no_step_reorders_a_tensor(brink, network):
    steps = brink.json("bench", network[1], "--counters", "-t", "0.01")["counters"]
    executed = {step["op"] for step in steps if step["status"] == "executed"}
    assert "Conv" in executed
    assert not executed & {"Transpose", "Reorder"}
