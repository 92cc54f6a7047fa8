import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_cases import EXAMPLES, IMAGE, F, floats, ints, node, run_peer, single, subgraph

from support import DEVICES, assert_close, assert_outputs_close, noise, save_onnx


def edit(path, change):
    model = onnx.load(path, load_external_data=False)
    change(model)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("name", EXAMPLES)
def test_agrees_with_onnx_runtime(brink, tmp_path, name):
    example = EXAMPLES[name]
    expected = run_peer(example.save(tmp_path / "m.onnx"), example.inputs)
    for device, open_sizes in zip(DEVICES, (True, False), strict=True):
        model = example.save(tmp_path / "m.onnx", open_sizes)
        assert_outputs_close(brink.run(model, example.inputs, device=device), expected)


@pytest.mark.parametrize(
    "example",
    [
        single("LSTM", noise(2, 5, 8), noise(1, 12, 8), noise(1, 12, 3), outputs="y h", hidden_size=3, layout=1),
        single(
            "DeformConv",
            IMAGE,
            noise(6, 2, 2, 3),
            noise(2, 24, 4, 4),
            noise(6),
            noise(2, 12, 4, 4),
            opset=19,
            group=2,
            offset_group=2,
            strides=[2, 1],
            pads=[1, 0, 0, 0],
        ),
        single("Log1p", floats(1e-8, -1e-3, 4), opset=29),
        single("DFT", noise(2, 6, 2), opset=20, inverse=1, onesided=1),
    ],
    ids=lambda example: example.nodes[0].op_type,
)
def test_agrees_with_the_reference_evaluator(brink, tmp_path, example):
    model = example.save(tmp_path / "m.onnx")
    expected = ReferenceEvaluator(str(model)).run(None, example.inputs)
    for ours, theirs in zip(brink.run(model, example.inputs).values(), expected, strict=True):
        assert_close(ours, theirs)


def test_a_model_without_ranks_runs(brink, tmp_path):
    nodes = [node("GlobalAveragePool", "x", "a"), node("Softmax", "a")]
    model = save_onnx(tmp_path / "m.onnx", nodes, {"x": None}, ["y"], opset=11)
    assert_outputs_close(brink.run(model, {"x": IMAGE}), run_peer(model, {"x": IMAGE}))


def test_wrong_declared_shapes_and_reused_symbols_are_only_hints(brink, tmp_path):
    model = save_onnx(tmp_path / "m.onnx", [node("Relu", "x")], {"x": ["n", "n"]}, ["y"])
    edit(model, lambda m: m.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", F, [7])))
    assert_close(brink.run(model, {"x": noise(2, 3)})["y"], np.maximum(noise(2, 3), 0))


def test_typed_fields_sparse_and_4_bit_tensors(brink, tmp_path):
    nodes = [
        node("Cast", "half", "a", to=F),
        node("DequantizeLinear", "nibbles scale", "b"),
        node("Sum", "x a b sparse"),
    ]

    def add_weights(model):
        model.graph.initializer.append(helper.make_tensor("half", TensorProto.FLOAT16, [3], [1.5, -2, 0.25]))
        model.graph.initializer.append(helper.make_tensor("nibbles", TensorProto.INT4, [3], [-8, 7, -1]))
        model.graph.initializer.append(helper.make_tensor("scale", F, [], [10]))
        values, indices = numpy_helper.from_array(floats(100), "sparse"), numpy_helper.from_array(ints([1, 2]))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))

    model = edit(save_onnx(tmp_path / "m.onnx", nodes, {"x": [1]}, ["y"], opset=21), add_weights)
    assert_close(brink.run(model, {"x": floats(0)})["y"], floats([-78.5, 68, -9.75], [-78.5, 68, 90.25]))


def with_functions(path, call, *functions):
    model = save_onnx(path, [call], {"x": [2, 3]}, ["y"])
    return edit(model, lambda m: m.functions.extend(functions))


def function(name, inputs, nodes, **options):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), ["out"], nodes, opsets, **options)


def referring(op, name, reference):
    op.attribute.add(name=name, ref_attr_name=reference, type=onnx.AttributeProto.FLOAT)
    return op


def test_functions_pass_on_attributes_and_missing_inputs(brink, tmp_path):
    leaky = [referring(node("LeakyRelu", "a", "b"), "alpha", "slope"), node("Clip", "b low", "out")]
    inner = function("Inner", "a low", leaky, attribute_protos=[helper.make_attribute("slope", 0.25)])
    calls = [
        referring(node("Inner", "a", "b", domain="local"), "slope", "s"),
        node("Inner", "b", "out", domain="local"),
    ]
    outer = function("Outer", "a", calls, attributes=["s"])
    model = with_functions(tmp_path / "m.onnx", node("Outer", "x", domain="local", s=0.5), inner, outer)
    x = noise(2, 3)
    assert_close(brink.run(model, {"x": x})["y"], np.where(x < 0, x * 0.125, x))


def test_a_function_that_calls_itself_is_refused(brink, tmp_path):
    endless = function("Again", "a", [node("Again", "a", "out", domain="local")])
    model = with_functions(tmp_path / "m.onnx", node("Again", "x", domain="local"), endless)
    brink.refuses("run", model, *brink.inputs({"x": noise(2, 3)}), saying="nest deeper")


def test_only_the_branch_that_runs_has_to_fit(brink, tmp_path):
    nodes = [
        node(
            "If",
            "c",
            then_branch=subgraph([node("MatMul", "x x", "a")], {}, {"a": F}),
            else_branch=subgraph([node("Neg", "x", "b")], {}, {"b": F}),
        )
    ]
    model = save_onnx(tmp_path / "m.onnx", nodes, {"x": [2, 3], "c": (bool, [])}, ["y"])
    assert_close(brink.run(model, {"x": noise(2, 3), "c": np.array(False)})["y"], -noise(2, 3))


def test_everything_unsupported_is_listed_once(brink, tmp_path):
    nodes = [
        node("Mystery", "x", "a", domain="custom", name="first"),
        node("Transpose", "a", "b", name="innocent"),
        node("Enigma", "b", "c", domain="custom", name="second"),
        node("Relu", "x", "d", name="third", novel=1),
        node("Add", "c d"),
    ]
    model = save_onnx(tmp_path / "m.onnx", nodes, {"x": [2]}, ["y"])
    assert [entry["name"] for entry in brink.json("inspect", model)["unsupported"]] == ["first", "second", "third"]
    brink.refuses("run", model, *brink.inputs({"x": noise(2)}), saying=["Mystery", "Enigma", "'novel'"])


def test_a_newer_opset_is_refused(brink, tmp_path):
    brink.refuses("inspect", single("Relu", IMAGE, opset=99).save(tmp_path / "m.onnx"), saying="opset 99")


@pytest.mark.parametrize("kept", [2, 40, -30, -6])
def test_a_truncated_file_is_called_that(brink, tmp_path, kept):
    model = EXAMPLES["gemm"].save(tmp_path / "m.onnx")
    model.write_bytes(model.read_bytes()[:kept])
    brink.refuses("inspect", model, saying=["m.onnx", "truncated"])


@pytest.fixture
def external(tmp_path):
    """Makes a model in its own folder whose one weight is said to be at a location."""
    (tmp_path / "model").mkdir()

    def save(location):
        def move_out(model):
            weight = model.graph.initializer[0]
            onnx.external_data_helper.set_external_data(weight, location, offset=4)
            weight.ClearField("raw_data")

        return edit(single("Add", floats(1, 2), floats(0, 0)).save(tmp_path / "model/m.onnx"), move_out)

    return save


def test_external_data_is_found_from_the_model(brink, tmp_path, external):
    (tmp_path / "model/weights").mkdir()
    floats(0, 10, 20).tofile(tmp_path / "model/weights/w.bin")
    assert_close(brink.run(external("weights/w.bin"), {"x": floats(1, 2)})["y"], floats(11, 22))


def test_missing_or_short_external_data_is_named(brink, tmp_path, external):
    brink.refuses("inspect", external("w.bin"), saying=["w.bin", "missing"])
    floats(0, 10).tofile(tmp_path / "model/w.bin")
    brink.refuses("inspect", external("w.bin"), saying=["w.bin", "truncated"])


def test_external_data_stays_in_the_folder(brink, tmp_path, external):
    floats(0, 10, 20).tofile(tmp_path / "outside.bin")
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "outside.bin")
    for location in ["../outside.bin", str(tmp_path / "outside.bin"), "link.bin"]:
        brink.refuses("inspect", external(location), saying="model's folder")


@pytest.mark.parametrize(("initial", "first"), [("start", floats(5, 6)), ("x", floats(1, 2))])
def test_read_value_and_assign_are_state(brink, tmp_path, initial, first):
    nodes = [
        node("ReadValue", initial, "total", domain="org.example", variable_id="sum"),
        node("Add", "total x"),
        node("Assign", "y", "unused", domain="org.example", variable_id="sum"),
    ]
    model = save_onnx(tmp_path / "m.onnx", nodes, {"x": [2]}, ["y"], {"start": floats(5, 6)})
    steps = floats([1, 2], [3, 4], [5, 6])
    expected = first + steps.cumsum(0)
    assert_close(brink.run(model, {"x": steps}, command="stream")["y"], expected)

    written = brink.convert(model, "onnx")
    states = [port for port in onnx.load(written).graph.input if port.name.endswith(".in")]
    assert states[0].name == "sum.in"
    state = {
        port.name: np.zeros([d.dim_value for d in t.shape.dim], helper.tensor_dtype_to_np_dtype(t.elem_type))
        for port in states
        for t in [port.type.tensor_type]
    }
    for x, y in zip(steps, expected, strict=True):
        outputs = run_peer(written, {"x": x, **state})
        state = {name: outputs[name.removesuffix(".in") + ".out"] for name in state}
        assert_close(outputs["y"], y)
