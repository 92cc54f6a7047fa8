"""One model against another."""

import numpy as np
import onnx
import pytest
from check_models import LAYER_OF, all_tensors, altered, body, check, node, small_network, snr_db
from onnx import helper

from support import noise, save_onnx

X = {"x": noise(1, 3, 12, 12)}


@pytest.fixture
def good(brink):
    return small_network(brink.folder / "good.onnx")


@pytest.mark.parametrize("devices", [["CPU", "REFERENCE"], ["CPU", "CPU"], ["REFERENCE", "CPU"]], ids="-".join)
@pytest.mark.parametrize("weight", LAYER_OF)
def test_names_the_altered_layer_and_no_other(brink, good, weight, devices):
    bad = altered(good, brink.folder / "bad.onnx", weight)
    result = check(brink, bad, "--ref_m", good, "-d", devices[0], "--ref_d", devices[1], *brink.inputs(X), status=1)
    assert result["faults"] == {LAYER_OF[weight]: "error"}
    assert result["by_name"][LAYER_OF[weight]]["node"] == f"{LAYER_OF[weight]}_node"


def test_finds_one_altered_element(brink, good):
    def nudge(weights):
        weights[3, 1, 1, 1] += 0.002
        return weights

    bad = altered(good, brink.folder / "bad.onnx", "w1", change=nudge)
    result = check(brink, bad, "--ref_m", good, status=1)
    assert result["faults"] == {"conv1": "error"}
    assert result["by_name"]["conv1"]["inside"] == "relu1"


def test_finds_two_faults_at_once(brink, good):
    bad = altered(good, brink.folder / "bad.onnx", "gamma", "w4")
    assert list(check(brink, bad, "--ref_m", good, status=1)["faults"]) == ["norm", "up"]


def test_accumulated_and_own_errors_are_onnx_runtimes(brink, good):
    bad = altered(good, brink.folder / "bad.onnx", "w1", "w4", change=lambda weights: weights * 1.1)
    only_later = altered(good, brink.folder / "later.onnx", "w4", change=lambda weights: weights * 1.1)
    expected, actual = all_tensors(good, X), all_tensors(bad, X)
    layers = check(brink, bad, "--ref_m", good, *brink.inputs(X), status=1)["by_name"]
    for name in ["relu1", "relu3", "up", "scores"]:
        error = np.abs(actual[name] - expected[name]).max()
        assert layers[name]["max_abs"] == pytest.approx(error, rel=1e-3)
        assert layers[name]["max_rel"] == pytest.approx(error / np.abs(expected[name]).max(), rel=1e-3)
        assert layers[name]["snr_db"] == pytest.approx(snr_db(actual[name], expected[name]), abs=0.01)
        assert layers[name]["values"]["max"] == pytest.approx(actual[name].max(), rel=1e-4)
        assert layers[name]["reference_values"]["max"] == pytest.approx(expected[name].max(), rel=1e-4)
    own = all_tensors(only_later, X)["up"]
    assert layers["up"]["own_max_abs"] == pytest.approx(np.abs(own - expected["up"]).max(), rel=1e-3)
    assert layers["up"]["own_snr_db"] == pytest.approx(20, abs=0.01)
    assert layers["relu3"]["own_max_rel"] < 1e-5


def test_limits_can_be_set(brink, good):
    bad = altered(good, brink.folder / "bad.onnx", "w4")  # An error of 1%, or 40 dB.
    check(brink, bad, "--ref_m", good, "--tolerance", 0.011)
    check(brink, bad, "--ref_m", good, "--min_snr", 39)
    assert check(brink, bad, "--ref_m", good, "--tolerance", 0.009, status=1)["first_bad"] == "up"
    assert check(brink, bad, "--ref_m", good, "--min_snr", 41, status=1)["first_bad"] == "up"


@pytest.mark.parametrize("flags", [["xml"], ["onnx"], ["xml", "--compress_to_fp16"]], ids=" ".join)
def test_a_converted_model_passes_and_its_altered_source_does_not(brink, good, flags):
    converted = brink.convert(good, *flags)
    assert {"relu1", "up", "scores"} <= set(check(brink, converted, "--ref_m", good)["by_name"])
    check(brink, good, "--ref_m", converted)
    bad = altered(good, brink.folder / "bad.onnx", "w4", change=lambda weights: weights * 1.1)
    assert check(brink, converted, "--ref_m", bad, status=1)["faults"] == {"up": "error"}


def test_pairs_channels_first_with_channels_last(brink):
    for name, shape, gain in [("nchw", [1, 3, 4, 5], (3, 1, 1)), ("nhwc", [1, 4, 5, 3], (3,))]:
        nodes = [node("Mul", [name, "gain"], "scaled"), node("Exp", ["scaled"], "y")]
        save_onnx(brink.folder / f"{name}.onnx", nodes, {name: shape}, ["y"], {"gain": noise(3).reshape(gain)})
    check(brink, "nchw.onnx", "--ref_m", "nhwc.onnx")
    check(brink, "nchw.onnx", "--ref_m", "nhwc.onnx", *brink.inputs({"nhwc": noise(1, 4, 5, 3)}))
    bad = altered(brink.folder / "nhwc.onnx", brink.folder / "bad.onnx", "gain")
    assert check(brink, bad, "--ref_m", "nchw.onnx", status=1)["faults"] == {"scaled": "error"}


def test_another_shape_is_a_fault(brink):
    for stride in (1, 2):
        nodes = [node("MaxPool", ["x"], "y", kernel_shape=[2], strides=[stride])]
        save_onnx(brink.folder / f"{stride}.onnx", nodes, {"x": [1, 1, 8]}, ["y"])
    result = check(brink, "2.onnx", "--ref_m", "1.onnx", status=1)
    assert result["faults"] == {"y": "shape"}
    assert "[1,1,4]" in result["summary"]


def renamed(source, target, prefix):
    model = onnx.load(source)
    onnx.save(onnx.compose.add_prefix(model, prefix), target)
    return target


def write_mapping(path, prefix):
    entries = (
        f'<map><framework name="{name}_node" out_port_id="0"/>'
        f'<IR name="{prefix}{name}_node" out_port_id="2" id="1"/></map>'
        for name in ["relu1", "prelu", "conv3", "relu3", "up"]
    )
    path.write_text(f'<?xml version="1.0" ?>\n<mapping>\n{"".join(entries)}</mapping>\n')
    return path


def test_mapping_files_pair_layers_of_other_names(brink, good):
    bad = renamed(altered(good, brink.folder / "bad.onnx", "w3"), brink.folder / "a.onnx", "a/")
    other = renamed(good, brink.folder / "b.onnx", "b/")
    ours, theirs = write_mapping(brink.folder / "a.mapping", "a/"), write_mapping(brink.folder / "b.mapping", "b/")

    unmapped = check(brink, bad, "-ref_m", other, "--tolerance", 1e-5, status=1)
    assert list(unmapped["by_name"]) == ["a/scores"]
    assert "'b/scores', the only one that is left" in unmapped["warnings"][0]
    assert check(brink, bad, "-ref_m", other, "-map", ours, "-ref_map", theirs, status=1)["first_bad"] == "a/conv3"
    assert check(brink, bad, "-ref_m", good, "-map", ours, status=1)["first_bad"] == "a/conv3"


def test_refuses_models_with_nothing_in_common(brink, good):
    nodes = [node("Neg", ["p"], "a"), node("Abs", ["p"], "b")]
    other = save_onnx(brink.folder / "other.onnx", nodes, {"p": [1, 3, 12, 12]}, ["a", "b"])
    brink.refuses("check", good, "--ref_m", other, saying=["no tensor has the same name", "'scores'", "'a', 'b'"])
    two = save_onnx(brink.folder / "two.onnx", [node("Add", ["p", "q"], "scores")], {"p": [2], "q": [2]}, ["scores"])
    brink.refuses("check", good, "--ref_m", two, saying=["the inputs 'p', 'q'", "'x'"])
    small = save_onnx(brink.folder / "small.onnx", [node("Neg", ["x"], "scores")], {"x": [2]}, ["scores"])
    brink.refuses("check", good, "--ref_m", small, saying=["small.onnx: input 'x' is f32[2]", "--input_shape"])


def test_names_a_fused_layer_inside_a_loop(brink):
    steps = [
        node("MatMul", ["h", "w"], "product"),
        node("Add", ["product", "b"], "shifted"),
        node("Tanh", ["shifted"], "next"),
        node("Identity", ["go"], "more"),
    ]
    loop = body(steps, ["i", "go", "h"], ["more", "next"], {"w": noise(6, 6) / 3, "b": noise(6)})
    nodes = [helper.make_node("Loop", ["count", "", "x"], ["last"], body=loop), node("Neg", ["last"], "y")]
    good = save_onnx(brink.folder / "good.onnx", nodes, {"x": [2, 6], "count": (np.int64, [])}, ["y"])
    data = brink.inputs({"x": noise(2, 6), "count": np.int64(5)})
    assert check(brink, good, *data)["by_name"]["next"]["elements"] == 5 * 12
    for weight, layer in [("w", "product"), ("b", "shifted")]:
        bad = altered(good, brink.folder / "bad.onnx", weight)
        for device in ["REFERENCE", "CPU"]:
            result = check(brink, bad, "--ref_m", good, "--ref_d", device, *data, status=1)
            assert result["faults"] == {layer: "error"}


@pytest.fixture
def recurrent(brink):
    nodes = [
        node("MatMul", ["h", "w"], "remembered"),
        node("Add", ["remembered", "x"], "mixed"),
        node("Tanh", ["mixed"], "h_next"),
        node("Exp", ["h_next"], "y"),
    ]
    return save_onnx(brink.folder / "rnn.onnx", nodes, {"x": [1, 4], "h": [1, 4]}, ["y", "h_next"], {"w": noise(4, 4)})


def test_steps_a_model_with_state(brink, recurrent):
    bad = altered(recurrent, brink.folder / "bad.onnx", "w")
    flags = [bad, "--ref_m", recurrent, "--state", "h=h_next"]
    check(brink, *flags, "--steps", 1)  # The state is still zero, so the weights do not matter yet.
    result = check(brink, *flags, status=1)
    assert result["faults"] == {"remembered": "error"}
    state = result["layers"][-1]
    assert (state["name"], state["op"], state["elements"]) == ("h", "State", 8 * 4)
    assert state["max_abs"] > 1e-4 > state["own_max_abs"]


def test_takes_arrays_with_an_axis_of_steps(brink, recurrent):
    bad = altered(recurrent, brink.folder / "bad.onnx", "w")
    steps = noise(5, 1, 4)
    flags = [bad, "--ref_m", recurrent, "--state", "h=h_next", *brink.inputs({"x": steps})]

    def outputs(w):
        h = np.zeros((1, 4))
        return np.array([np.exp(h := np.tanh(h @ w + x)) for x in steps])

    error = np.abs(outputs(noise(4, 4) * 1.01) - outputs(noise(4, 4))).max()
    assert check(brink, *flags, status=1)["by_name"]["y"]["max_abs"] == pytest.approx(error, rel=1e-3)
    assert check(brink, *flags, "--steps", 3, status=1)["by_name"]["y"]["elements"] == 12
    brink.refuses("check", *flags, "--steps", 6, saying="holds only 5")


def channels_last(path, order):
    """Three convolutions whose results have 4 channels, each with the axes in `order`."""
    nodes, source = [node("Transpose", ["x"], "in0", perm=[0, 3, 1, 2])], "in0"
    for index in (1, 2, 3):
        nodes += [
            node("Conv", [source, f"w{index}"], f"conv{index}"),
            node("Transpose", [f"conv{index}"], f"turned{index}", perm=order),
            node("Elu", [f"turned{index}"], f"elu{index}"),
            node("Transpose", [f"elu{index}"], source := f"back{index}", perm=np.argsort(order)),
        ]
    weights = {f"w{index}": noise(4, 4, kernel, kernel) / 3 for index, kernel in enumerate([2, 1, 3], 1)}
    return save_onnx(path, [*nodes, node("Flatten", [source], "y")], {"x": [1, 5, 5, 4]}, ["y"], weights)


@pytest.mark.parametrize("to", ["xml", "onnx"])
def test_a_converted_model_names_the_tensors_whose_axes_it_has_moved(brink, to):
    good = channels_last(brink.folder / "good.onnx", [0, 2, 3, 1])
    converted = brink.convert(good, to)
    assert len(check(brink, converted, "--ref_m", good)["layers"]) >= 4
    bad = altered(good, brink.folder / "bad.onnx", "w2")
    assert check(brink, converted, "--ref_m", bad, status=1)["faults"] == {"conv2": "error"}


def test_a_tensor_with_equal_sizes_is_turned_like_its_neighbours(brink):
    first = channels_last(brink.folder / "first.onnx", [0, 1, 2, 3])
    last = channels_last(brink.folder / "last.onnx", [0, 2, 3, 1])
    model = onnx.load(first)
    for each in model.graph.node:
        for names in (each.input, each.output):
            names[:] = [f"own_{name}" if name[:4] in ("conv", "back", "in0") else name for name in names]
    onnx.save(model, first)
    assert "elu1" in check(brink, first, "--ref_m", last)["by_name"]


def test_an_activation_that_saturates_does_not_hide_altered_weights(brink):
    nodes = [node("Conv", ["x", "w", "b"], "conv"), node("Clip", ["conv", "low", "high"], "y")]
    weights = {"w": noise(4, 3, 1, 1), "b": np.full(4, 50, np.float32), "low": np.float32(0), "high": np.float32(6)}
    good = save_onnx(brink.folder / "good.onnx", nodes, {"x": [1, 3, 12, 12]}, ["y"], weights)
    assert list(check(brink, good, "--ref_m", good)["by_name"]) == ["y"]
    result = check(brink, altered(good, brink.folder / "bad.onnx", "b"), "--ref_m", good, status=1)
    assert result["faults"] == {"conv": "error"}
    assert result["by_name"]["y"]["max_abs"] == 0
