"""Custom nodes in each format, and through conversions."""

import numpy as np
import onnx
import pytest
from extension_support import c_library, custom, save_model
from flatbuffers import flexbuffers
from onnx import numpy_helper

from ir.ir_text import IrText
from support import assert_close, noise
from tensorflow_formats import text_graph
from tensorflow_formats.flat_model import FlatModel, quantised

TABLE = np.float32([[1.5, 2], [3, 4]])


def onnx_model(folder, op):
    node = custom(op, factor=0.1, sizes=[2, -3], mode="a <b>", big=2**60 + 1, table=numpy_helper.from_array(TABLE))
    return save_model(folder, [node], {"x": [2, 3]})


def ir_model(folder, op):
    text = IrText()
    x = text.parameter("x", "2,3")
    node = text.layer(op, "mine", x, names="y", opset="mine", factor=0.1, sizes="2,-3", mode="a <b>", big=2**60 + 1)
    text.weights = TABLE.tobytes()
    text.layers[node] = text.layers[node].replace("</layer>", '<blobs><table offset="0" size="16"/></blobs></layer>')
    return text.save(folder, node)


def tensorflow_model(folder, op):
    table = f"tensor {{ dtype: DT_FLOAT tensor_shape {{ {text_graph.dims([2, 2])} }} float_val: [1.5, 2, 3, 4] }}"
    attributes = {"factor": "f: 0.1", "sizes": "list { i: [2, -3] }", "mode": 's: "a <b>"', "big": f"i: {2**60 + 1}"}
    return text_graph.save(
        folder, text_graph.placeholder("x", 2, 3), text_graph.node("y", op, "x", table=table, **attributes)
    )


def tflite_model(folder, op):
    model = FlatModel()
    options = flexbuffers.Dumps({"factor": 0.1, "sizes": [2, -3], "mode": "a <b>", "big": 2**60 + 1})
    model.main.add(op, [model.main.input("x", (2, 3))], [model.main.output("y", (2, 3))], bytes(options))
    return model.save(folder)


MODELS = [onnx_model, ir_model, tensorflow_model, tflite_model]


def conversions(brink, model):
    """The model, then as each format, then from each to the other."""
    yield model
    for first, second in (("xml", "onnx"), ("onnx", "xml")):
        once = brink.convert(model, first, "-l", c_library())
        yield once
        yield brink.convert(once, second, "-l", c_library())


def attributes_in(brink, model, x=None):
    """By name: the text, the integers, the reals and the tensor's elements, as the library sees them."""
    output = brink.run(model, {"x": noise(2, 3) if x is None else x}, "-l", c_library())["y"]

    def numbers(text, kind):
        return None if text == "-" else [kind(word) for word in text.split()]

    rows = (line.split("|") for line in output.tobytes().decode().splitlines())
    return {n: (bytes.fromhex(t), numbers(i, int), numbers(r, float), numbers(e, float)) for n, t, i, r, e in rows}


@pytest.mark.parametrize("write", MODELS)
def test_a_custom_node_runs_before_and_after_conversion(brink, write):
    x = noise(2, 3)
    for model in conversions(brink, write(brink.folder, "Scale")):
        assert_close(brink.run(model, {"x": x}, "-l", c_library())["y"], x * np.float32(0.1))
        report = brink.json("inspect", model)
        assert [node["op"] for node in report["unsupported"]] == ["Scale"]


@pytest.mark.parametrize("write", MODELS)
def test_attributes_read_the_same_in_every_format(brink, write):
    expected = {
        "factor": (b"0.1", None, [0.1], []),
        "sizes": (b"2,-3", [2, -3], [2, -3], []),
        "mode": (b"a <b>", None, None, []),
        "big": (str(2**60 + 1).encode(), [2**60 + 1], [2.0**60], []),
    }
    if write is not tflite_model:
        expected["table"] = (b"", None, None, TABLE.ravel().tolist())
    for model in conversions(brink, write(brink.folder, "Describe")):
        found = attributes_in(brink, model)
        found.pop("custom_options", None)
        assert found == expected


def test_raw_options_and_quantisation_reach_the_operator(brink):
    model = FlatModel()
    x = model.main.input("x", (2,), "int8", quantised([0.25], [-3]))
    model.main.add("Describe", [x], [model.main.output("y", (), "uint8")], b"\0\1\xff raw")
    for file in conversions(brink, model.save(brink.folder)):
        found = attributes_in(brink, file, np.int8([1, 2]))
        assert found["custom_options"][0] == b"\0\1\xff raw"
        assert (found["input_0_scale"][2], found["input_0_zero_point"][1]) == ([0.25], [-3])


def test_text_that_xml_cannot_hold_survives_ir(brink):
    model = save_model(brink.folder, [custom("Describe", lines="a\n\tb", binary=b"a\0\1", empty="")], {"x": [2, 3]})
    found = attributes_in(brink, brink.convert(model, "xml", "-l", c_library()))
    assert {name: forms[0] for name, forms in found.items()} == {"lines": b"a\n\tb", "binary": b"a\0\1", "empty": b""}


@pytest.mark.parametrize(
    ("attributes", "saying"), [({"a b": 1}, "an attribute named 'a b'"), ({"names": ["a,b", "c"]}, "'names' apart")]
)
def test_what_ir_would_change_is_refused(brink, attributes, saying):
    model = save_model(brink.folder, [custom("Describe", **attributes)], {"x": [2, 3]})
    brink.refuses("convert", model, "-l", c_library(), "-o", "out.xml", saying=saying)


def test_the_written_onnx_is_valid_and_keeps_types_domain_and_shapes(brink):
    nodes = [custom("Margin", outputs=["m"], whole=2.0, one=[4]), onnx.helper.make_node("Abs", ["m"], ["y"])]
    written = onnx.load(brink.convert(save_model(brink.folder, nodes, {"x": [3]}), "onnx", "-l", c_library()))
    onnx.checker.check_model(written, full_check=True)
    assert written.graph.node[0] == nodes[0]
    assert [(info.name, info.type.tensor_type.shape.dim[0].dim_value) for info in written.graph.value_info] == [
        ("m", 5)
    ]


def test_tensorflow_need_not_read_every_output(brink):
    nodes = [text_graph.node("both", "Both", "x", "x"), text_graph.node("y", "Neg", "both", T="type: DT_FLOAT")]
    model = text_graph.save(brink.folder, text_graph.placeholder("x", 2), *nodes)
    x = noise(2)
    assert_close(brink.run(model, {"x": x}, "-l", c_library())["y"], -2 * x)
    assert_close(brink.run(model, {"x": x}, "-l", c_library(), "--output", "both:1")["both:1"], x * x)
