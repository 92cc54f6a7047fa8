"""Each opset that can be asked for: ONNX's checker passes the file, and ONNX Runtime gets the same from it."""

import numpy as np
import onnx
import pytest
from onnx_cases import EXAMPLES, IMAGE, Example, floats, ints, node, run_peer, run_written, single

import brink as package
from support import assert_outputs_close, noise, save_onnx

OPSETS = range(11, 29)
ROWS = noise(3, 7)
TIES = np.float32([[1, 3, 3, 0], [2, 2, 1, 1]])

#: What the older opsets lack or spell otherwise.
YOUNGER = {
    **{op: single(op, IMAGE, opset=20) for op in ["Gelu", "Mish", "HardSwish", "Celu"]},
    "gelu_tanh": single("Gelu", IMAGE, opset=20, approximate="tanh"),
    "layer_norm": single("LayerNormalization", ROWS, noise(7), noise(7, seed=1)),
    "softmax": single("LogSoftmax", IMAGE, axis=1),
    "last_maximum": single("ArgMax", TIES, axis=1, select_last_index=1),
    "at_least": single("GreaterOrEqual", TIES, floats(2)),
    "integer_maximum": single("Max", ints(1, -5, 9), ints(2)),
    "integer_exponent": single("Pow", ROWS, ints(3)),
    "sum": single("ReduceSum", IMAGE, ints(1, -1), keepdims=0),
    "mean": single("ReduceMean", IMAGE, ints(2), opset=18),
    "unsqueeze": single("Unsqueeze", ROWS, ints(0, -1)),
    "uneven_split": single("Split", ROWS, opset=18, outputs="a b c", axis=1, num_outputs=3),
    "computed_split": Example([node("Split", "x sizes", "a b", axis=1)], {"x": ROWS, "sizes": ints(5, 2)}),
    "resize_by_scales": single("Resize", IMAGE, None, floats(2, 1.5), opset=18, axes=[3, 2], mode="linear"),
    "resize_by_sizes": single("Resize", IMAGE, None, None, ints(9, 4), opset=18, axes=[2, 3]),
    "wrap": single("Pad", ROWS, ints(1, -2, 2, 4), opset=19, mode="wrap"),
    "counted_padding": single(
        "AveragePool",
        IMAGE,
        opset=19,
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1, 0, 0, 1],
        ceil_mode=1,
        count_include_pad=1,
    ),
    "scatter": single("ScatterElements", ROWS, ints(2, 0)[None], noise(1, 2), axis=1),
}


def check_in_opset(source, inputs, opset, expected):
    written = source.with_name("written.onnx")
    package.convert(source, written, opset=opset)
    onnx.checker.check_model(written, full_check=True)
    assert onnx.load(written).opset_import[0].version == opset
    assert_outputs_close(run_written(written, inputs), expected)


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize("name", YOUNGER)
def test_a_younger_operator_is_written_in_every_opset(tmp_path, name, open_sizes):
    example = YOUNGER[name]
    source = example.save(tmp_path / "m.onnx", open_sizes)
    expected = run_peer(source, example.inputs)
    for opset in OPSETS:
        check_in_opset(source, example.inputs, opset, expected)


#: The examples that the oldest opset cannot express, and the first opset that can.
FIRST_OPSETS = {"col2im": 16, "grid_sample_cubic": 16, "dft_17": 17, "dft_20": 17, "resize_antialias": 18}
FIRST_OPSETS |= {"grid_sample_3d": 20, "dequantize_blocks": 21}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_written_in_the_oldest_opset_that_can_express_it(tmp_path, name):
    example, opset = EXAMPLES[name], FIRST_OPSETS.get(name, OPSETS[0])
    source = example.save(tmp_path / "m.onnx")
    if name in FIRST_OPSETS:
        with pytest.raises(package.UnsupportedError, match=f"came with opset {opset}"):
            package.convert(source, tmp_path / "written.onnx", opset=opset - 1)
    check_in_opset(source, example.inputs, opset, run_peer(source, example.inputs))


def test_one_message_names_all_that_an_opset_lacks(brink):
    nodes = [
        node("GridSample", "x grid", "sampled", name="warp"),
        node("Resize", "sampled - scales", name="shrink", mode="linear", antialias=1),
    ]
    weights = {"grid": noise(1, 4, 4, 2), "scales": floats(1, 1, 0.5, 0.5)}
    source = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 2, 8, 8]}, ["y"], weights, opset=18)
    saying = ["GridSample (node 'warp')", "opset 16", "Resize (node 'shrink')", "give --opset 18"]
    brink.refuses("convert", source, "-o", "out.onnx", "--opset", 13, saying=saying)
    assert not list(brink.folder.glob("out*"))
    assert brink.json("convert", source, "-o", "out.onnx")["version"] == 18
