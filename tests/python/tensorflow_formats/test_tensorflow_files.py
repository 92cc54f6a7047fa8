"""The TensorFlow reader on text graphs written here, against NumPy."""

import numpy as np
import pytest
from damaged_copies import assert_survives_damage
from text_graph import const, node, placeholder, save

from support import DEVICES, assert_outputs_close, noise

SCALED = (
    placeholder("x", -1, 4),
    const("scale", [4], "float_val: 0.5 float_val: -2e0f"),
    const("shift", [1], r'tensor_content: "\000\000\x80?"'),
    node("product", "Mul", "x:0", "scale"),
    node("y", "AddV2", "product", "shift", "^check"),
    node("check", "Assert", "x"),
    node("init", "NoOp"),
)
X = np.float32([[1, 2, 3, 4]])
Y = np.float32([[1.5, -3, -5, -7]])

SWITCHED = (
    placeholder("x", 1, 4),
    placeholder("training", dtype="DT_BOOL"),
    node("pivot", "Switch", "training", "training"),
    node("cond/switch_t", "Identity", "pivot:1"),
    node("cond/switch_f", "Identity", "pivot"),
    const("half", [], "float_val: 0.5", "^cond/switch_t"),
    const("three", [], "float_val: 3", "^cond/switch_f"),
    node("factor", "Merge", "three", "half"),
    node("fork", "Switch", "x", "training"),
    node("negated", "Neg", "fork:1"),
    node("joined", "Merge", "fork", "negated"),
    node("y", "Mul", "joined", "factor"),
)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "# A { comment\n\n" + text.replace("\n", '  # it\'s "here"\n'),
        lambda text: text.replace(" {", ": <").replace("}", ">;").replace('"', "'").replace("'Mul'", "'M' 'ul'"),
        lambda text: text.replace("0.5 float_val: -2e0f", "[0.5, -2]").replace("DT_FLOAT", "1"),
    ],
)
def test_spellings_of_the_text_form(brink, tmp_path, respell):
    path = save(tmp_path, *SCALED)
    path.write_bytes(respell(path.read_text()).encode())
    assert_outputs_close(brink.run(path, {"x": X}), {"y": Y})


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("op:", "opp:", "line 3: a GraphDef has no field 'opp'"),
        ('"x"', '"x', "line 2: a string is not closed"),
        ("size: 4", "size: four", "'four' is not an integer"),
        ("27 }", "27", "ends inside a message"),
        ('input: "scale"', 'input: "scales"', "'scales'"),
        ("float_val: 0.5", "float_val: [1, 2, 3, 4]", "lists 5 values"),
        ('input: "x:0"', 'input: "y"', "depends on its own result"),
    ],
)
def test_mistakes_are_named(brink, tmp_path, right, wrong, message):
    path = save(tmp_path, *SCALED, node("z", "Neg", "y"))
    path.write_text(path.read_text().replace(right, wrong, 1))
    brink.refuses("inspect", path, saying=["model.pbtxt", message])


def test_likely_inputs_and_outputs(brink, tmp_path):
    axis = const("axis", [], "int_val: 1", dtype="DT_INT32")
    path = save(
        tmp_path, *SCALED, placeholder("unused", 1), axis, node("parts", "Split", "axis", "product", num_split="i: 2")
    )
    report = brink.json("inspect", path)
    assert [port["name"] for port in report["inputs"]] == ["x"]
    assert [port["name"] for port in report["outputs"]] == ["y", "parts", "parts:1"]
    assert_outputs_close(
        brink.run(path, {"x": X}, "--output", "parts:1,product:0"), {"parts:1": Y[:, 2:] - 1, "product": Y - 1}
    )
    brink.refuses("inspect", path, "--output", "prodcut", saying="'product'")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("training", "factor"), [(False, 3), (True, -0.5)])
def test_switch_and_merge(brink, tmp_path, device, training, factor):
    path = save(tmp_path, *SWITCHED)
    fed = brink.run(path, {"x": X, "training": np.bool_(training)}, device=device)
    frozen = brink.run(path, {"x": X}, "--input", f"training->{training}", device=device)
    assert_outputs_close(fed, {"y": X * factor})
    assert_outputs_close(frozen, {"y": X * factor})


def test_unknown_operator_in_a_branch_that_can_be_frozen_away(brink, tmp_path):
    path = save(tmp_path, *(text.replace('"Neg"', '"Dropout"') for text in SWITCHED))
    brink.refuses("bench", path, saying=["Dropout", "freeze that input"])
    assert_outputs_close(brink.run(path, {"x": X}, "--input", "training->False"), {"y": X * 3})


def test_front_end_on_strings_is_cut_off(brink, tmp_path):
    path = save(tmp_path, placeholder("wav", dtype="DT_STRING"), node("x", "DecodeWav", "wav"), *SCALED[1:])
    assert "DecodeWav" in [entry["op"] for entry in brink.json("inspect", path)["unsupported"]]
    assert_outputs_close(brink.run(path, {"x": X}, "--input", "x[1,4]"), {"y": Y})


def test_variables_are_refused_with_the_way_out(brink, tmp_path):
    path = save(
        tmp_path, placeholder("x", 1), node("w", "VariableV2", dtype="type: DT_FLOAT"), node("y", "Mul", "x", "w")
    )
    brink.refuses("inspect", path, saying=["'w'", "convert_variables_to_constants"])


def test_function_that_calls_itself(brink, tmp_path):
    body = node("again", "forever", "a").replace("node", "node_def", 1)
    signature = 'signature { name: "forever" input_arg { name: "a" } output_arg { name: "b" } }'
    library = f'library {{ function {{ {signature} {body} ret {{ key: "b" value: "again:b:0" }} }} }}'
    brink.refuses("inspect", save(tmp_path, placeholder("x", 1), node("y", "forever", "x"), library), saying="deep")


@pytest.mark.parametrize("nodes", [SCALED, SWITCHED])
def test_damage_never_crashes(tmp_path, nodes):
    assert_survives_damage(save(tmp_path, *nodes).read_bytes(), tmp_path)


def stored(name, array):
    return const(name, array.shape, " ".join(f"float_val: {value}" for value in array.flat))


def test_batch_norms_that_tensorflow_no_longer_runs(brink, tmp_path):
    x, (scale, offset, mean, variance) = noise(2, 3, 2, 4), np.abs(noise(4, 4))
    old = ["BatchNormWithGlobalNormalization", "x", "mean", "variance", "offset", "scale"]
    fused = ["_FusedBatchNormEx", "x", "scale", "offset", "mean", "variance"]
    model = save(
        tmp_path,
        placeholder("x", *x.shape),
        *map(stored, ("scale", "offset", "mean", "variance"), (scale, offset, mean, variance)),
        node("scaled", *old, variance_epsilon="f: 0.1", scale_after_normalization="b: true"),
        node("unscaled", *old, variance_epsilon="f: 0.1", scale_after_normalization="b: false"),
        node("residual", *fused, "x", epsilon="f: 0.1", is_training="b: false", activation_mode='s: "Relu"'),
    )
    normal = (x - mean) / np.sqrt(variance + 0.1)
    expected = {"scaled": normal * scale + offset, "unscaled": normal + offset}
    assert_outputs_close(brink.run(model, {"x": x}), expected | {"residual": np.maximum(expected["scaled"] + x, 0)})


def test_fused_depthwise_convolution(brink, tmp_path):
    x, kernel, bias = noise(2, 4, 6, 3) * 3, noise(2, 2, 3, 2), noise(6)
    options = {"strides": "list { i: [1, 2, 2, 1] }", "padding": 's: "VALID"'}
    fused = node(
        "y", "_FusedDepthwiseConv2dNative", "x", "w", "b", fused_ops='list { s: ["BiasAdd", "Relu6"] }', **options
    )
    model = save(tmp_path, placeholder("x", *x.shape), stored("w", kernel), stored("b", bias), fused)
    sums = np.einsum("nhywxc,yxcm->nhwcm", x.reshape(2, 2, 2, 3, 2, 3), kernel).reshape(2, 2, 3, 6)
    assert_outputs_close(brink.run(model, {"x": x}), {"y": np.clip(sums + bias, 0, 6)})


def test_speech_model_is_cut_after_its_decoder(brink, tmp_path):
    model = save(
        tmp_path,
        placeholder("file", dtype="DT_STRING"),
        node("wav", "DecodeWav", "file"),
        node("power", "AudioSpectrogram", "wav", window_size="i: 480", stride="i: 160", magnitude_squared="b: true"),
        node("y", "Mfcc", "power", "wav:1"),
    )
    brink.refuses("bench", model, saying="DecodeWav")
    brink.refuses("bench", model, "--input", "wav:0[16000,1],wav:1{i32}", saying="'wav:1{i32}->VALUE'")
    cut = "wav:0[16000,1],wav:1{i32}->16000"
    brink.refuses("inspect", model, "--input", cut, "--output", "power", saying="no output depends on 'wav:1'")
    # Silence is at the floor of 1e-12 in all 40 bands, so only the constant term remains.
    expected = np.zeros((1, 98, 13), np.float32)
    expected[..., 0] = np.sqrt(2 * 40) * np.log(1e-12)
    assert_outputs_close(brink.run(model, {"wav": np.zeros((16000, 1), np.float32)}, "--input", cut), {"y": expected})
