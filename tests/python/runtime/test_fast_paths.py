"""Models that depend on the last digits, which a rewrite or a processor mode could take from them."""

import numpy as np
import pytest
from onnx.helper import make_node

from support import noise, save_onnx


def convolve(x, weights):
    windows = np.lib.stride_tricks.sliding_window_view(x[0].astype(np.float64), weights.shape[2:], (1, 2))
    return np.tensordot(weights, windows, ((1, 2, 3), (0, 3, 4)))[None]


def test_a_denormal_epsilon_counts_unless_flushing_is_asked_for(brink):
    nodes = [
        make_node("MatMul", ["x", "w"], ["s"]),
        make_node("Add", ["s", "e"], ["t"]),
        make_node("Log", ["t"], ["y"]),
    ]
    constants = {"w": noise(8, 8), "e": np.full(8, 1e-38, np.float32)}
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 8]}, ["y"], constants)
    silence = {"x": np.zeros((1, 8), np.float32)}
    np.testing.assert_allclose(brink.run(model, silence)["y"], np.log(1e-38), rtol=1e-6)
    assert (brink.run(model, silence, "--set", "CPU_FLUSH_DENORMALS=YES")["y"] == -np.inf).all()


@pytest.mark.parametrize("written_as", [None, "onnx", "xml"])
def test_a_large_mean_is_taken_off_before_a_convolution(brink, written_as):
    pascals = 101325 + 5 * noise(1, 2, 9, 9)
    constants = {"mean": np.float32(101325), "deviation": np.float32(5), "w": noise(4, 2, 3, 3)}
    nodes = [
        make_node("Sub", ["x", "mean"], ["centered"]),
        make_node("Div", ["centered", "deviation"], ["z"]),
        make_node("Conv", ["z", "w"], ["y"]),
    ]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": list(pascals.shape)}, ["y"], constants)
    got = brink.run(brink.convert(model, written_as) if written_as else model, {"x": pascals})["y"]
    np.testing.assert_allclose(got, convolve((pascals - 101325) / 5, constants["w"]), atol=1e-5)


@pytest.mark.parametrize("shape", [[], [16]])
def test_adding_and_subtracting_a_large_number_rounds(brink, shape):
    x = 3 * noise(5, 16)
    constants = {"w": noise(16, 16), "c": np.full(shape, 1.5 * 2**23, np.float32)}
    nodes = [
        make_node("MatMul", ["x", "w"], ["s"]),
        make_node("Add", ["s", "c"], ["t"]),
        make_node("Sub", ["t", "c"], ["y"]),
    ]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": list(x.shape)}, ["y"], constants)
    np.testing.assert_array_equal(brink.run(model, {"x": x})["y"], np.rint(x.astype(np.float64) @ constants["w"]))


def test_a_power_of_one_half_is_not_quite_a_root(brink):
    nodes = [make_node("Pow", ["x", "half"], ["y"])]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [4]}, ["y"], {"half": np.float32(0.5)})
    got = brink.run(model, {"x": np.float32([-0.0, -np.inf, -1, 4])})["y"]
    np.testing.assert_array_equal(got, [0, np.inf, np.nan, 2])
    assert not np.signbit(got[0])


@pytest.mark.parametrize("device", ["CPU", "REFERENCE"])
def test_a_batch_norm_of_halves_computes_in_floats(brink, device):
    x = (10 + 0.8 * noise(1, 2, 50)).astype(np.float16)
    statistics = {"gamma": [1, 1e-3], "beta": [0, 0], "mean": [10, -3000], "variance": [0.64, 1e7]}
    constants = {name: np.float32(values) for name, values in statistics.items()}
    nodes = [make_node("BatchNormalization", ["x", *constants], ["y"])]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": (np.float16, [1, 2, 50])}, ["y"], constants)
    gamma, _, mean, variance = (values[:, None].astype(np.float64) for values in constants.values())
    expected = (x - mean) / np.sqrt(variance + 1e-5) * gamma
    np.testing.assert_allclose(brink.run(model, {"x": x}, device=device)["y"], expected, rtol=1e-3, atol=2e-6)
