"""A placeholder without a shape gets the rank that its readers need, so that what is written can be compiled."""

import numpy as np
import pytest
from text_graph import const, node, save

import brink
from support import assert_close, noise

X = node("x", "Placeholder", dtype="type: DT_FLOAT", shape="shape { unknown_rank: true }")
WEIGHTS = const("w", [1, 1, 3, 2], "float_val: 0.5")
WINDOW = {"strides": "list { i: [1, 1, 1, 1] }", "padding": 's: "SAME"'}


def convolved(tmp_path, *nodes):
    return save(tmp_path, X, WEIGHTS, *nodes, node("y", "Conv2D", "image", "w", **WINDOW))


def centred(*shape):
    mean = const("mean", shape, "float_val: 1")
    return mean, node("moved", "Sub", "x", "mean"), node("gate", "Sign", "moved"), node("image", "Mul", "moved", "gate")


@pytest.mark.parametrize(
    ("nodes", "rank"),
    [
        ([node("image", "Identity", "x")], 4),
        (centred(3), 4),
        ([const("axis", [], "int_val: 0", dtype="DT_INT32"), node("image", "ExpandDims", "x", "axis")], 3),
        # Broadcasting makes an image of any lower rank too.
        (centred(1, 1, 1, 3), None),
    ],
)
def test_rank_follows_from_the_readers(tmp_path, nodes, rank):
    shape = brink.load(convolved(tmp_path, *nodes)).inputs[0].shape
    assert (shape and len(shape)) == rank


def test_reader_in_a_branch_settles_nothing(tmp_path):
    flag = node("flag", "Placeholder", dtype="type: DT_BOOL", shape="shape { }")
    nodes = [node("fork", "Switch", "x", "flag"), node("sums", "Conv2D", "fork:1", "w", **WINDOW)]
    model = brink.load(save(tmp_path, X, WEIGHTS, flag, *nodes, node("y", "Merge", "fork", "sums")))
    assert_close(model.compile()(x=noise(5), flag=False), noise(5))


def test_rank_that_stays_open_is_refused_for_ir(tmp_path):
    with pytest.raises(brink.UnsupportedError, match=r"(?s)'x'.*rank.*inputs="):
        brink.load(convolved(tmp_path, *centred(1, 1, 1, 3))).save(tmp_path / "written.xml")


@pytest.mark.peers
def test_openvino_compiles_what_is_written(tmp_path):
    import openvino

    brink.load(convolved(tmp_path, *centred(3))).save(tmp_path / "written.xml")
    compiled = openvino.Core().compile_model(tmp_path / "written.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    x = noise(2, 5, 4, 3)
    assert_close(compiled(x)[0], np.abs(x - 1).sum(-1, keepdims=True).repeat(2, -1) / 2)
