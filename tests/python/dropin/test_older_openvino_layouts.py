"""Scripts of 2018 feed NCHW. Whether a model is transposed for them follows from its layers, never from its sizes."""

import numpy as np
import pytest
from onnx.helper import make_node

import brink
from brink.openvino import inference_engine
from brink.openvino.inference_engine import IECore, IENetwork
from support import assert_close, noise, save_onnx
from tensorflow_formats.flat_model import FlatModel, byte, int32, quantised
from tensorflow_formats.text_graph import const, node, placeholder, save

# Channels, height and width: many channels, a height or a width like that of colours, and no way to tell.
SIZES = [(8, 5, 6), (8, 3, 6), (8, 6, 1), (3, 3, 3)]


def check_pointwise(path, weights, sizes):
    x = noise(1, *sizes)
    [y] = IECore().load_network(path, "CPU").infer({"x": x}).values()
    assert_close(y, np.einsum("nchw,ck->nkhw", x, weights))


def as_ir(path):
    brink.convert(path, path.with_suffix(".xml"))
    return path.with_suffix(".xml")


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_a_frozen_graph_and_its_ir(tmp_path, sizes, layout):
    weights, window = noise(sizes[0], 3), {"strides": "list { i: [1, 1, 1, 1] }", "padding": 's: "SAME"'}
    path = save(
        tmp_path,
        placeholder("x", 1, *(sizes["CHW".index(axis)] for axis in layout[1:])),
        node("same", "Identity", "x"),
        const("weights", [1, 1, *weights.shape], f"float_val: {weights.ravel().tolist()}"),
        node("y", "Conv2D", "same", "weights", data_format=f's: "{layout}"', **window),
    )
    check_pointwise(path, weights, sizes)
    check_pointwise(as_ir(path), weights, sizes)


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_ir_from_onnx_is_left_alone(tmp_path, sizes):
    weights, nodes = noise(sizes[0], 3), [make_node("Conv", ["x", "w"], ["y"])]
    path = save_onnx(tmp_path / "m.onnx", nodes, {"x": [1, *sizes]}, ["y"], {"w": weights.T[..., None, None]})
    check_pointwise(as_ir(path), weights, sizes)


def test_quantised_tflite_that_begins_by_moving_its_channels_is_left_alone(tmp_path):
    model, scale = FlatModel(), quantised([1], [0])
    graph, pool = model.main, {0: byte(1), 1: int32(1), 2: int32(1), 3: int32(2), 4: int32(2)}
    x, moved = graph.input("x", (1, 8, 5, 4), "int8", scale), graph.tensor((1, 5, 4, 8), "int8", "", scale)
    graph.add(39, [x, graph.constant(int32([0, 2, 3, 1]))], [moved])
    graph.add(17, [moved], [graph.output("y", (1, 4, 3, 8), "int8", scale)], (5, pool))
    assert IENetwork(model.save(tmp_path)).inputs["x"].shape == [1, 8, 5, 4]


def test_a_network_that_was_saved_is_not_transposed_again(tmp_path):
    net = IENetwork(save(tmp_path, placeholder("x", 1, 5, 6, 3), node("y", "Neg", "x")))
    net.serialize(tmp_path / "saved.xml")
    assert net.inputs["x"].shape == IENetwork(tmp_path / "saved.xml").inputs["x"].shape == [1, 3, 5, 6]


def test_an_input_of_no_rank_is_no_picture_unless_a_layer_says_so(tmp_path):
    unranked = node("x", "Placeholder", dtype="type: DT_FLOAT", shape="shape { unknown_rank: true }")
    net = IECore().load_network(save(tmp_path, unranked, node("y", "Softmax", "x")), "CPU")
    x = noise(1, 2, 3, 4)
    assert_close(net.infer({"x": x})["y"], np.exp(x) / np.exp(x).sum(-1, keepdims=True))


def test_the_version_is_of_those_years():
    assert inference_engine.get_version().startswith("2021.4.")
    assert IECore().get_versions("CPU")["CPU"].build_number == inference_engine.get_version()
