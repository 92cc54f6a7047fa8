"""Forms whose translation depends on a size, with that size left open; and the operators that ONNX has dropped."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import parser
from onnx_cases import IMAGE, Example, einsum, ints, node, run_peer, run_written, single

import brink
from support import DEVICES, assert_outputs_close, noise, save_onnx


def correlation(op, kernel, channels, x=IMAGE, **attributes):
    return Example([node(op, "x w b", **attributes)], {"x": x, "w": noise(*kernel)}, {"b": noise(channels)})


def part(split, index, **attributes):
    nodes = [
        node("SplitToSequence", "x" if split is None else "x split", "parts", **attributes),
        node("SequenceAt", "parts index"),
    ]
    return Example(nodes, {"x": IMAGE} | ({} if split is None else {"split": split}), {"index": np.int64(index)})


def joined(keepdims, **attributes):
    split = node("SplitToSequence", "x", "parts", axis=-2, keepdims=keepdims)
    return Example([split, node("ConcatFromSequence", "parts", **attributes)], {"x": IMAGE})


UPSAMPLING = {"strides": [3, 2], "group": 2}
EXAMPLES = {
    "conv": correlation("Conv", (6, 2, 3, 2), 6, group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 2, 1]),
    "conv_1d": correlation("Conv", (3, 4, 5), 3, IMAGE[:, :, 0]),
    **{
        f"conv_{padding}": correlation("Conv", (3, 4, 4, 2), 3, strides=[2, 3], auto_pad=padding)
        for padding in ("SAME_UPPER", "SAME_LOWER")
    },
    "transposed": correlation("ConvTranspose", (4, 3, 3, 2), 6, pads=[1, 0, 0, 1], output_padding=[2, 1], **UPSAMPLING),
    "transposed_same": correlation("ConvTranspose", (4, 3, 4, 3), 6, auto_pad="SAME_UPPER", **UPSAMPLING),
    "transposed_to_shape": correlation("ConvTranspose", (4, 3, 4, 3), 6, output_shape=[19, 12], **UPSAMPLING),
    **{
        f"output_shape_{rows}_{padding}": single(
            "ConvTranspose", IMAGE, noise(4, 3, 3, 2), noise(6), output_shape=[rows, 11], auto_pad=padding, **UPSAMPLING
        )
        for rows in (20, 22)
        for padding in ("NOTSET", "SAME_UPPER")
    },
    "einsum_sums_over_one": einsum("bchw,bchw->bhw", (2, 4, 5, 3), (2, 1, 5, 3)),
    "einsum_ones_on_both_sides": einsum("aij,bij->ab", (2, 1, 4), (3, 4, 1)),
    "part": part(np.array(3), 1, axis=2),
    "short_last_part": part(np.array(3), -1, axis=2),
    "listed_part": part(ints(1, 0, 5), 2, axis=-1),
    "part_with_axis": part(None, -2, axis=1),
    "part_without_axis": part(None, 3, axis=-1, keepdims=0),
    "parts_joined": joined(1, axis=2),
    "parts_stacked": joined(0, axis=0, new_axis=1),
    "image_scaler": single("ImageScaler", IMAGE, opset=8, scale=0.5, bias=[-1.0, 0.0, 2.0, 3.0]),
    "affine": single("Affine", IMAGE, opset=8, alpha=2.0, beta=3.0),
    "scale": single("Scale", IMAGE, opset=8, scale=2.0),
    "scaled_tanh": single("ScaledTanh", IMAGE, opset=8, alpha=2.0, beta=0.3),
    "parametric_softplus": single("ParametricSoftplus", IMAGE, opset=8, alpha=2.0, beta=0.3),
    "crop": single("Crop", IMAGE, opset=8, border=[1, 2, 0, 3]),
    "crop_to_size": single("Crop", IMAGE, opset=8, border=[1, 2, 0, 0], scale=[3, 4]),
    "dynamic_slice": single("DynamicSlice", IMAGE, ints(1, -4), ints(3, 99), ints(1, 3), opset=9),
    "early_mean_variance": single("MeanVarianceNormalization", IMAGE, opset=8, across_channels=1),
    "early_mean": single("MeanVarianceNormalization", IMAGE, opset=8, normalize_variance=0),
}


def assert_runs_and_converts(model, inputs, expected):
    loaded = brink.load(model)
    for device in DEVICES:
        assert_outputs_close(dict(loaded.compile(device).infer(inputs)), expected)
    loaded.save(model.with_name("written.onnx"))
    assert_outputs_close(run_written(model.with_name("written.onnx"), inputs), expected)
    loaded.save(model.with_name("written.xml"))
    assert_outputs_close(dict(brink.compile(model.with_name("written.xml")).infer(inputs)), expected)


@pytest.mark.parametrize("name", EXAMPLES)
def test_agrees_with_onnx_runtime(tmp_path, name):
    example = EXAMPLES[name]
    expected = run_peer(example.save(tmp_path / "m.onnx", open_sizes=True), example.inputs)
    for open_sizes in (False, True):
        assert_runs_and_converts(example.save(tmp_path / f"{open_sizes}.onnx", open_sizes), example.inputs, expected)


@pytest.mark.parametrize("rows", ["n", "4"])
def test_a_loop_goes_through_the_parts_of_a_tensor(tmp_path, rows):
    """As TorchScript writes `for row in x.unbind()`."""
    text = """<ir_version: 9, opset_import: ["": 18]>
    g (float[ROWS, 3] x, float[3] start) => (float[3] y) {
      rows = SplitToSequence<axis = 0, keepdims = 0>(x)
      count = SequenceLength(rows)
      y = Loop(count, "", start) <body = b (int64 i, bool go, float[3] sum) => (bool again, float[3] next) {
        row = SequenceAt(rows, i)
        bent = Tanh(sum)
        next = Add(bent, row)
        again = Identity(go)
      }>
    }"""
    onnx.save(parser.parse_model(text.replace("ROWS", rows)), tmp_path / "m.onnx")
    inputs = {"x": noise(4, 3), "start": noise(3)}
    assert_runs_and_converts(tmp_path / "m.onnx", inputs, run_peer(tmp_path / "m.onnx", inputs))


def test_a_part_that_is_not_there_is_an_error(tmp_path):
    example = part(np.array(3), 3, axis=2)
    with pytest.raises(brink.Error, match=r"SequenceAt.*index 3 is outside"):
        brink.compile(example.save(tmp_path / "m.onnx", open_sizes=True)).infer(example.inputs)


def test_a_model_that_was_saved_for_one_processor_has_its_own_hint(tmp_path):
    domain = "com.microsoft.nchwc"
    nodes = [node("ReorderInput", "x", "a", domain=domain), node("ReorderOutput", "a", domain=domain, channels=16)]
    with pytest.raises(brink.UnsupportedError) as refusal:
        brink.compile(save_onnx(tmp_path / "m.onnx", nodes, {"x": [1, 16, 4, 4]}, ["y"]))
    [hint] = str(refusal.value).split("hint: ")[1:]
    assert "reordered for one kind of processor" in hint
    assert hasattr(onnxruntime.GraphOptimizationLevel, hint.split()[-1])
