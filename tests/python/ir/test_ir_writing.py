"""The files that brink writes, with no OpenVINO installed."""

import shutil
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from ir_text import scale_and_clip
from onnx.helper import make_node

from support import assert_outputs_close, noise, save_onnx


def layers_of(path, kind):
    return [layer for layer in ElementTree.parse(path).iter("layer") if layer.get("type") == kind]


def test_a_pair_from_the_first_release_still_reads(brink):
    model = Path(__file__).with_name("fixtures") / "stamp_1.xml"
    assert_outputs_close(brink.run(model, {"x": np.float32([[1, -1]])}), {"y": np.float32([[2, 3]])})


def test_equal_weights_share_an_aligned_place(brink):
    nodes = [make_node("MatMul", [a, w], [b]) for a, w, b in [("x", "u", "a"), ("a", "v", "b"), ("b", "w", "y")]]
    weights = {"u": noise(5, 5), "v": noise(5, 5, seed=1), "w": noise(5, 5)}
    written = brink.convert(save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 5]}, ["y"], weights), "xml")
    assert [layer.find("data").get("offset") for layer in layers_of(written, "Const")] == ["0", "128", "0"]
    assert written.with_suffix(".bin").read_bytes()[128:228] == weights["v"].tobytes()


def test_f16_weights_sit_directly_behind_a_marked_convert(brink):
    node = make_node("Conv", ["x", "w", "b"], ["y"], group=2)
    weights = {"w": noise(32, 2, 3, 3), "b": noise(32)}
    source = save_onnx(brink.folder / "m.onnx", [node], {"x": [1, 4, 5, 5]}, ["y"], weights)
    written = brink.convert(source, "xml", "--compress_to_fp16")
    stored = [layer.find("data").attrib for layer in layers_of(written, "Const")]
    assert [(data["element_type"], data["shape"]) for data in stored] == [("f16", "2,16,2,3,3"), ("f16", "1,32,1,1")]
    marks = [layer.find("rt_info/attribute").get("name") for layer in layers_of(written, "Convert")]
    assert marks == ["decompression"] * 2


def test_metadata_and_inner_names_survive(brink):
    kept = '<brink.delay value="{&quot;y&quot;:3}"/><model_info><info name="my labels" value="a &amp; b"/></model_info>'
    source = scale_and_clip(brink.folder, extra=f'<rt_info>{kept}<MO_version value="old"/></rt_info>')
    written = brink.convert(brink.convert(source, "xml"), "xml")
    info = ElementTree.parse(written).find("rt_info")
    assert [entry.tag for entry in info] == ["brink.delay", "model_info"]
    assert info.find("brink.delay").get("value") == '{"y":3}'
    assert info.find("model_info/info").attrib == {"name": "my labels", "value": "a & b"}
    outputs = brink.run(written, {"x": np.float32([[1, 1]])}, "--output", "product")
    assert_outputs_close(outputs, {"product": np.float32([[2, -3]])})


def test_halves_of_different_conversions_are_refused(brink):
    written = brink.convert(scale_and_clip(brink.folder), "xml")
    earlier = shutil.copy(written, brink.folder / "earlier.xml")
    brink.convert(scale_and_clip(brink.folder, factors=(5, 7)), "xml")
    shutil.copy(written.with_suffix(".bin"), brink.folder / "earlier.bin")
    brink.refuses("inspect", earlier, saying=["earlier.bin is not the weights file", "hint"])

    # The same holds where the earlier XML was another tool's.
    (brink.folder / "model.bin").write_bytes(written.with_suffix(".bin").read_bytes())
    brink.refuses("inspect", "model.xml", saying="model.bin is not the weights file")


def test_an_earlier_file_stays_whole_if_the_other_cannot_be_written(brink):
    (brink.folder / "out.xml").write_text("earlier")
    (brink.folder / "out.bin").mkdir()
    brink.refuses("convert", scale_and_clip(brink.folder), "-o", "out.xml", saying="out.bin")
    assert (brink.folder / "out.xml").read_text() == "earlier"
    assert sorted(path.name for path in brink.folder.glob("out*")) == ["out.bin", "out.xml"]


def test_refuses_all_that_ir_lacks_in_one_message(brink):
    nodes = [
        make_node("LRN", ["x"], ["normal"], name="even", size=4),
        make_node("LSTM", ["normal", "w", "w", "", "", "", "", "p"], ["y"], name="peeping", hidden_size=2),
    ]
    weights = {"w": noise(1, 8, 2), "p": noise(1, 6)}
    source = save_onnx(brink.folder / "m.onnx", nodes, {"x": [3, 4, 2]}, ["y"], weights)
    brink.refuses(
        "convert", source, "-o", "out.xml", saying=["LRN (node 'even')", "LSTM (node 'peeping')", "peepholes"]
    )
    assert not list(brink.folder.glob("out*"))


def test_a_state_that_openvino_keeps_in_32_bits_reads_as_it_was(brink):
    """A running sum in i16, which OpenVINO holds in i32."""
    model = Path(__file__).with_name("fixtures") / "workaround_1.xml"
    assert [(state["name"], state["type"]) for state in brink.json("inspect", model)["state"]] == [("total", "i16")]
    sums = brink.run(model, {"x": np.int16([[30000], [5000]])}, command="stream")
    assert_outputs_close(sums, {"y": np.int16([[30000], [35000 - 65536]])})

    later = shutil.copy(model.with_suffix(".bin"), brink.folder / "later.bin").with_suffix(".xml")
    later.write_text(model.read_text().replace('brink_workaround="1"', 'brink_workaround="2"'))
    brink.refuses("run", later, *brink.inputs({"x": np.int16([1])}), saying='brink_workaround="2"')


@pytest.mark.parametrize(
    ("node", "x", "weights", "saying"),
    [
        (make_node("Relu", ["x"], ["y"]), None, {}, ["input 'x'", "rank", "--input_shape"]),
        (make_node("Squeeze", ["x"], ["y"], name="n"), ["a", 2], {}, ["node 'n'", "rank", "--input_shape"]),
        (make_node("Mul", ["x", "k"], ["y"], name="n"), (np.int64, [2]), {"k": 2**40}, ["node 'n'", str(2**40)]),
        (make_node("MaxPool", ["x"], ["y"], kernel_shape=[2] * 4), [1, 1, 3, 3, 3, 3], {}, "three spatial axes"),
    ],
)
def test_refuses_what_openvino_would_not_run_right(brink, node, x, weights, saying):
    source = save_onnx(brink.folder / "m.onnx", [node], {"x": x}, ["y"], weights)
    brink.refuses("convert", source, "-o", "out.xml", saying=saying)
    assert not list(brink.folder.glob("out*"))


ACTIVATIONS = ["LeakyRelu", "HardSigmoid", "HardSwish", "Gelu", "Mish", "Elu", "Selu", "Softplus"]
RECURRENT = {"LSTM": 4, "GRU": 3, "RNN": 1}


def whole_operators():
    for kind in ACTIVATIONS:
        yield kind, [make_node(kind, ["x"], ["y"])], {}
    for kind, gates in RECURRENT.items():
        weights = {"w": noise(1, gates * 2, 6), "r": noise(1, gates * 2, 2), "b": noise(1, gates * 4)}
        yield kind, [make_node(kind, ["x", *weights], ["y"], hidden_size=2)], weights
    for kind in ["Conv", "ConvTranspose"]:
        yield kind, [make_node(kind, ["x", "w", "b"], ["y"], group=2)], {"w": noise(4, 2, 3), "b": noise(4)}
    yield "LayerNorm", [make_node("LayerNormalization", ["x", "w", "b"], ["y"])], {"w": noise(6), "b": noise(1, 6)}
    yield "ArgMax", [make_node("ArgMax", ["x"], ["y"], axis=1)], {}


@pytest.mark.parametrize(("nodes", "weights"), [pytest.param(*rest, id=name) for name, *rest in whole_operators()])
def test_reads_back_to_the_same_work(brink, nodes, weights):
    source = save_onnx(brink.folder / "m.onnx", nodes, {"x": ["batch", 4, 6]}, ["y"], weights, opset=20)
    written = brink.convert(source, "xml")
    inputs = {"x": noise(3, 4, 6)}
    assert_outputs_close(brink.run(written, inputs), brink.run(source, inputs, device="REFERENCE"))

    def kernels(model):
        report = brink.json("bench", model, *brink.inputs(inputs), "-niter", 1, "--counters")
        return Counter(step["kernel"] for step in report["counters"] if step["status"] == "executed")

    assert kernels(written) == kernels(source)
