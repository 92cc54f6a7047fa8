import numpy as np
import onnx
import pytest
from onnx.helper import make_empty_tensor_value_info, make_graph, make_node
from small_models import floats

from support import assert_close, noise, save_onnx

pytestmark = pytest.mark.parametrize("to", ["xml", "onnx"])


def stored_bytes(path):
    return (path.with_suffix(".bin") if path.suffix == ".xml" else path).stat().st_size


def product(brink, weights):
    nodes = [make_node("MatMul", ["x", "w"], ["y"], name="dense")]
    return save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, len(weights)]}, ["y"], {"w": weights})


def test_weights_are_rounded_and_arithmetic_is_not(brink, to):
    weights, x = noise(64, 64), noise(1, 64) * 1e6
    converted = brink.convert(product(brink, weights), to, "--compress_to_fp16")
    assert stored_bytes(converted) < 0.55 * weights.nbytes
    assert_close(brink.run(converted, {"x": x})["y"], x @ weights.astype(np.float16).astype(np.float32), 1e-5)


@pytest.mark.parametrize(("factor", "reason"), [(1e5, "would overflow"), (1e-7, "would lose precision")])
def test_what_f16_cannot_hold_stays_and_is_reported(brink, to, factor, reason):
    weights, x = noise(8, 8) * np.float32(factor), noise(1, 8)
    done = brink("convert", product(brink, weights), "--data_type", "FP16", "--log_level", "ERROR", "-o", f"out.{to}")
    assert all(text in done.stderr for text in ["kept in f32", "'dense'", reason])
    assert_close(brink.run(f"out.{to}", {"x": x})["y"], x @ weights, 1e-5)


def test_resize_scales_keep_their_value(brink, to):
    # In f16, 1.1 is 1.0996, which would give 109 columns.
    nodes = [make_node("Resize", ["x", "", "scales"], ["y"])]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 1, 1, "w"]}, ["y"], {"scales": floats(1, 1, 1, 1.1)})
    converted = brink.convert(model, to, "--compress_to_fp16")
    assert brink.run(converted, {"x": noise(1, 1, 1, 100)})["y"].shape == (1, 1, 1, 110)


def test_weights_inside_branches(brink, to):
    def branch(name, weights):
        outputs, stored = [make_empty_tensor_value_info(name)], [onnx.numpy_helper.from_array(weights, f"{name}.w")]
        return make_graph([make_node("MatMul", ["x", f"{name}.w"], [name])], name, [], outputs, stored)

    weights, x = noise(64, 64), noise(1, 64)
    node = make_node("If", ["flag"], ["y"], then_branch=branch("a", weights), else_branch=branch("b", 2 * weights))
    model = save_onnx(brink.folder / "m.onnx", [node], {"x": [1, 64], "flag": (bool, [])}, ["y"])
    converted = brink.convert(model, to, "--compress_to_fp16")
    assert stored_bytes(converted) < 1.1 * weights.nbytes
    result = brink.run(converted, {"x": x, "flag": np.array(True)})["y"]
    assert_close(result, x @ weights.astype(np.float16).astype(np.float32), 1e-5)
