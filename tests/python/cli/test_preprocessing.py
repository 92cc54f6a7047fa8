import numpy as np
import pytest
from onnx.helper import make_node
from small_models import convolution, floats, identity, onnxruntime_outputs, operators, two_inputs

from support import DEVICES, assert_close, assert_outputs_close, noise, save_onnx

MEAN, SCALE = floats(123, 117, 104), floats(58, 2, 30)
NORMALISE = ["--mean_values", "[123,117,104]", "--scale_values", "x(58,2,30)", "--reverse_input_channels"]
PICTURE = np.random.default_rng(0).integers(0, 256, (1, 8, 6, 3), np.uint8)
NORMALISED = (PICTURE[..., ::-1] - MEAN) / SCALE


def channels_first(array):
    return np.ascontiguousarray(array.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("pads", [0, 1])
@pytest.mark.parametrize("channels_last", [False, True])
def test_preprocessing_folds_where_that_is_exact(brink, pads, channels_last):
    arrange = np.asarray if channels_last else channels_first
    model = convolution(brink, arrange(PICTURE).shape, pads, channels_last)
    expected = onnxruntime_outputs(model, {"x": arrange(NORMALISED)})
    inputs = {"x": arrange(PICTURE).astype(np.float32)}
    for device in DEVICES:
        assert_outputs_close(brink.run(model, inputs, *NORMALISE, device=device), expected)
    assert_outputs_close(brink.run(brink.convert(model, "xml", *NORMALISE), inputs), expected)

    converted = brink.convert(model, "onnx", *NORMALISE)
    assert_outputs_close(onnxruntime_outputs(converted, inputs), expected)
    extra = [op for op in operators(converted) if op not in ("Conv", "Relu", "Transpose")]
    assert extra in ([["Sub"], ["Add"]])


@pytest.mark.parametrize("to", ["xml", "onnx"])
@pytest.mark.parametrize(
    "layout",
    [
        ["--layout", "x(nchw->nhwc),y(NC...->N...C)"],
        ["--source_layout", "x([n,c,h,w]),y(?c??)", "--target_layout", "x([batch,height,width,channels]),y(???c)"],
    ],
)
def test_bytes_in_another_layout(brink, to, layout):
    model = convolution(brink)
    expected = onnxruntime_outputs(model, {"x": channels_first(NORMALISED)})["y"].transpose(0, 2, 3, 1)
    converted = brink.convert(model, to, "--input", "x{u8}", *layout, *NORMALISE)
    assert_outputs_close(brink.run(converted, {"x": PICTURE}), {"y": expected})


def test_values_for_several_inputs(brink):
    inputs = {"a": floats(10, 20), "b": floats(100, 200)}
    for flags, expected in [
        (["--mean_values", "[1,2],[3,4]"], [-88, -178]),
        (["--input", "b,a", "--mean_values", "[1,2],[3,4]"], [-92, -182]),
        (["--mean_values", "b[-1]"], [-91, -181]),
        (["--scale", "10"], [-9, -18]),
    ]:
        assert_close(brink.run(two_inputs(brink), inputs, *flags)["difference"], floats(*expected))
    brink.refuses("inspect", "two.onnx", "--mean_values", "[1,2]", saying="without a name")
    brink.refuses("inspect", "two.onnx", "--mean_values", "a[1,2],[3,4]", saying="every list a name")


def test_reversal_passes_over_other_inputs_with_a_warning(brink):
    done = brink("inspect", two_inputs(brink, [1, 3, 2, 2], [1]), "--reverse_input_channels")
    assert "is not applied to 'b'" in done.stderr


def test_a_layout_settles_which_axis_is_the_channels(brink):
    model, x = identity(brink, [1, 3, 3, 3]), noise(1, 3, 3, 3)
    brink.refuses("inspect", model, "--reverse_input_channels", saying=["more than one axis", "--layout"])
    assert_close(brink.run(model, {"x": x}, "--reverse_input_channels", "-layout", "[NHWC]")["y"], x[..., ::-1], 0)


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--mean_values", "[1,2]"], "no axis of size 2"),
        (["--mean_values", "[1,2]", "--layout", "nchw"], "3 channels"),
        (["--mean_values", "z[1,2,3]"], "'z'"),
        (["--mean_values", "[1,nan,3]"], "finite"),
        (["--scale_values", "[1,0,1]"], "cannot be 0"),
        (["--layout", "nhw"], "4 axes"),
        (["--layout", "nchh"], "not a layout"),
        (["--layout", "nchw->ndhw"], "same axes"),
        (["--target_layout", "nhwc"], "model's own is not given"),
        (["--input", "hidden", "--scale", "2"], "not made by a cut"),
        (["--input", "hidden", "--reverse_input_channels"], "3 channels"),
    ],
    ids=str,
)
def test_requests_that_do_not_fit(brink, flags, saying):
    brink.refuses("inspect", convolution(brink), *flags, saying=saying)


def test_batch_reaches_sizes_that_the_exporter_fixed(brink):
    nodes = [make_node("Resize", ["x", "", "", "sizes"], ["large"]), make_node("Reshape", ["large", "flat"], ["y"])]
    weights = {"sizes": np.array([1, 2, 4, 4]), "flat": np.array([1, -1])}
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 2, 2, 2]}, ["y"], weights)
    x = noise(3, 2, 2, 2)
    expected = np.concatenate([onnxruntime_outputs(model, {"x": one[None]})["y"] for one in x])
    assert_close(onnxruntime_outputs(brink.convert(model, "onnx", "-b", "3"), {"x": x})["y"], expected, 0)


@pytest.mark.parametrize("sizes", [[3, 1, -1], [-1, 1, 4], [3, 1, 2, 2]], ids=str)
def test_batch_reaches_sizes_behind_a_transposition(brink, sizes):
    nodes = [make_node("Transpose", ["x"], ["t"], perm=[1, 0, 2]), make_node("Reshape", ["t", "sizes"], ["y"])]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 3, 4]}, ["y"], {"sizes": sizes})
    x = noise(5, 3, 4)
    expected = np.concatenate([onnxruntime_outputs(model, {"x": one[None]})["y"] for one in x], 1)
    assert_close(brink.run(model, {"x": x}, "-b", "5")["y"], expected, 0)


@pytest.mark.parametrize(
    ("nodes", "saying"),
    [
        ([make_node("Flatten", ["x"], ["y"], axis=0)], "output 'y' would be [1,10]"),
        ([make_node("Gather", ["x", "zero"], ["y"])], "output 'y' would be [5]"),
        ([make_node("ReduceMax", ["x"], ["y"])], "output 'y' would be [1,1]"),
        ([make_node("Reshape", ["x", "flat"], ["f"]), make_node("Softmax", ["f"], ["y"])], "across the samples"),
    ],
    ids=["merged", "first", "reduced", "mixed"],
)
def test_a_batch_that_misses_an_output_is_refused(brink, nodes, saying):
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 5]}, ["y"], {"zero": 0, "flat": [-1]})
    brink.refuses("inspect", model, "-b", "2", saying=[saying, "--input_shape"])
    brink("inspect", model, "--input_shape", "[2,5]")


def test_outputs_that_need_no_batch(brink):
    nodes = [make_node("Relu", ["x"], ["y"]), make_node("Shape", ["x"], ["sizes"]), make_node("Neg", ["w"], ["priors"])]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 5]}, ["y", "sizes", "priors"], {"w": noise(1, 4)})
    assert [port["shape"] for port in brink.json("inspect", model, "-b", "3")["outputs"]] == [[3, 5], [2], [1, 4]]
    loss = save_onnx(brink.folder / "m.onnx", [make_node("ReduceMean", ["x"], ["y"])], {"x": ["n", 5]}, ["y"])
    assert brink.json("inspect", loss, "-b", "3")["outputs"][0]["shape"] == [1, 1]


def test_batch_follows_the_layout(brink):
    model = two_inputs(brink, [1, 5], [2, 1, 5])
    brink.refuses("inspect", model, "-b", "4", saying=["'b'", "does not look like a batch"])
    report = brink.json("inspect", model, "-b", "4", "--layout", "b(?n?)")
    assert [port["shape"] for port in report["inputs"]] == [[4, 5], [2, 4, 5]]
