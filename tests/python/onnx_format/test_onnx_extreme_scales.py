"""Scales that no quantiser would choose. Each device gives what ONNX Runtime's plain kernels do."""

import numpy as np
import pytest
from onnx_cases import Example, node, run_peer, single

import brink
from support import DEVICES, assert_within_steps

EXTREMES = [np.nan, np.inf, 0, -0.05, 1e12, 1e-38, 1e-44, 3e38]
#: Of the input, the second operand and the result.
SCALES = [tuple(scale if i == place else 0.05 for i in range(3)) for scale in EXTREMES for place in range(3)]
SCALES += [(1e30, 0.05, 1e-30), (1e-30, 0.05, 1e30), (1e20, 1e-20, 0.05), (3e38, 0.05, 3e38), (1e-38, 0.05, 1e-38)]


def check(example, path):
    expected = run_peer(example.save(path), example.inputs)["y"]
    for device in DEVICES:
        actual = brink.compile(path, device, threads=1).infer(example.inputs)["y"]
        assert_within_steps(actual, expected, 1, f"{device} with {example.weights}")


@pytest.mark.parametrize("op", ["Conv", "MatMul", "Add", "Mul", "Max", "Identity", "Relu", "Sigmoid"])
def test_a_layer_between_conversions(tmp_path, op):
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (1, 8, 4, 8), np.uint8)
    x[0, :, 0] = 100
    weights = random.integers(-127, 128, {"Conv": (8, 8, 1, 1), "MatMul": (8, 8)}.get(op, x.shape), np.int8)
    nodes = [
        node("DequantizeLinear", "x s0 z0", "a"),
        node("DequantizeLinear", "w s1 z1", "b"),
        node(op, "a" if op in ("Identity", "Relu", "Sigmoid") else "a b", "c"),
        node("QuantizeLinear", "c s2 z2"),
    ]
    for scales in SCALES:
        constants = {f"s{i}": np.float32(scale) for i, scale in enumerate(scales)}
        constants |= {"w": weights, "z0": np.uint8(100), "z1": np.int8(0), "z2": np.uint8(90)}
        check(Example(nodes, {"x": x}, constants), tmp_path / "model.onnx")


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
def test_quantising_what_is_not_finite(tmp_path, dtype):
    x = np.resize(np.float32([np.nan, np.inf, -np.inf, 0, 1, -1, 3e38]), 40)
    for scale in 0.05, *EXTREMES:
        check(single("QuantizeLinear", x, np.float32(scale), np.array(9, dtype), opset=21), tmp_path / "model.onnx")
