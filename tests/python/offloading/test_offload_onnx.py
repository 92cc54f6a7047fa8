"""Offloading to ONNX Runtime, which also stands for what the three frameworks share."""

import numpy as np
import onnx
import pytest
from offload_support import (
    AUTO,
    FIXTURES,
    check_division_of_work,
    executed_steps,
    inverse,
    node,
    onnx_runtime,
    pieces_in,
    whitening,
)
from onnx import TensorProto, helper, numpy_helper

from support import DEVICES, assert_close, assert_outputs_close, noise, save_onnx


def square(*batch):
    return noise(*batch, 3, 3) + 4 * np.eye(3, dtype=np.float32)


def check(brink, model, inputs, *flags, pieces):
    assert_outputs_close(brink.run(model, inputs, *flags), onnx_runtime(model, inputs))
    assert pieces_in(brink.json("inspect", model, *flags)) == pieces


@pytest.mark.parametrize("device", [*DEVICES, "HETERO:VPU_SIM,CPU"])
def test_matches_onnx_runtime(brink, device):
    model, inputs = whitening(brink.folder / "model.onnx")
    tolerance = 1e-2 if "VPU_SIM" in device else 1e-4  # It computes in f16.
    assert_outputs_close(brink.run(model, inputs, *AUTO, device=device), onnx_runtime(model, inputs), tolerance)


def test_pieces_show_in_inspect_and_the_counters(brink):
    model, _ = whitening(brink.folder / "model.onnx")
    check_division_of_work(executed_steps(brink, model, *AUTO), "ONNX Runtime", ["head/inverse"])
    description = brink.json("inspect", model, *AUTO)
    assert description["offloaded"] == [
        {"framework": "ONNX Runtime", "nodes": [{"name": "head/inverse", "op": "Inverse"}]}
    ]
    assert (description["unsupported"], description["outputs"][0]["shape"]) == ([], [1, 2, 6, 6])
    assert "Offloaded pieces:\n  ONNX Runtime  'head/inverse'  Inverse" in brink("inspect", model, *AUTO).stdout


HEAD = ["head/regular", "head/inverse", "head/relu"]


@pytest.mark.parametrize(
    ("flags", "pieces"),
    [
        (["--offload", "Inverse"], [["head/inverse"]]),
        (["--offload", "Conv, AUTO"], [["features"], ["head/inverse"], ["y"]]),
        (["--offload", "Inverse", "--offload", "Relu"], [HEAD[1:]]),
        (["--offload", "head"], [HEAD]),
        (["--offload", "*/re*,Inverse"], [HEAD]),
        (["--offload", r"head/\w{5,7}$"], [HEAD[:2]]),
        (["--offload", ".*"], [["features", *HEAD, "y"]]),
        (["--offload_unsupported_operations_to_tf"], [["head/inverse"]]),
        (["--tensorflow_subgraph_patterns", "head/i,head/rel"], [HEAD[1:]]),
        (["--tensorflow_operation_patterns", "Inv,A.d"], [HEAD[:2]]),
    ],
    ids=str,
)
def test_choosing_nodes(brink, flags, pieces):
    model, _ = whitening(brink.folder / "model.onnx")
    assert pieces_in(brink.json("convert", model, *flags, "-o", "out.xml")) == pieces


def test_a_type_does_not_also_match_names(brink):
    nodes = [node("Exp", "x", "grown"), node("Neg", "grown", "ExpandDims_1")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [3]}, ["ExpandDims_1"])
    check(brink, model, {"x": noise(3)}, "--offload", "Exp", pieces=[["grown"]])


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--offload", "Invers"], ["'Invers' matches no node", "'Inverse'"]),
        (["--offload", "auto,"], "empty entry"),
        (["--tensorflow_subgraph_patterns", "head/("], "'head/(' is not a regular expression"),
        (["--tensorflow_operation_patterns", "head"], "matches no node that can be offloaded, by its type"),
        (["--offload", "Relu"], ["Inverse (node 'head/inverse')", "--offload auto"]),
        (["--offload_python", "python3"], "has no effect without --offload"),
        ([*AUTO, "--offload_timeout", "0"], "must be above 0"),
    ],
    ids=str,
)
def test_bad_choices(brink, flags, saying):
    model, inputs = whitening(brink.folder / "model.onnx")
    brink.refuses("run", model, *brink.inputs(inputs), *flags, saying=saying)


def test_neighbours_stay_apart_where_brink_works_between_them(brink):
    nodes = [inverse("x", "a"), node("Relu", "a", "b"), node("Add", "a b", "c"), inverse("c", "y")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [3, 3]}, ["y", "b"])
    check(brink, model, {"x": square()}, "--offload", "auto,Add", pieces=[["a"], ["c", "y"]])


def test_open_sizes_and_reshapes(brink):
    model, _ = whitening(brink.folder / "model.onnx", "batch")
    inputs = {"x": noise(3, 3, 6, 6)}
    expected = onnx_runtime(model, inputs)
    assert_outputs_close(brink.run(model, inputs, *AUTO), expected)
    converted = brink.convert(model, "xml", *AUTO, "--batch", "1")
    assert_outputs_close(brink.run(converted, inputs, *AUTO, "--batch", "3"), expected)


def test_sizes_that_depend_on_the_data(brink):
    nodes = [node("Relu", "x", "a"), node("NonZero", "a", "b"), node("Cast", "b", "c", to=1), node("Exp", "c", "y")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [2, 4]}, ["y"])
    for x in (noise(2, 4), np.zeros((2, 4), np.float32)):
        inputs = {"x": x}
        assert_outputs_close(brink.run(model, inputs, "--offload", "NonZero"), onnx_runtime(model, inputs))


def test_a_piece_without_inputs_runs_in_every_inference(brink):
    nodes = [node("RandomNormal", "", "noise", shape=[2]), node("Add", "noise last", "y"), node("Identity", "x", "z")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [2], "last": [2]}, ["y", "z"])
    outputs = brink.run(
        model, {"x": np.zeros((3, 2), np.float32)}, "--offload", "RandomNormal", "--state", "last=z", command="stream"
    )
    assert len(np.unique(outputs["y"])) == 6


def test_a_rank_that_only_a_trial_shows(brink):
    nodes = [node("ReduceSum", "x", "total", keepdims=0), node("Shape", "total", "rank0"), node("Mul", "total x", "y")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [2, 4]}, ["y", "rank0"])
    check(brink, model, {"x": noise(2, 4)}, "--offload", "ReduceSum", pieces=[["total"]])


def test_strings_stay_inside_a_piece(brink):
    words = {"domain": "ai.onnx.ml", "cats_int64s": [0, 1, 2], "cats_strings": ["a", "b", "c"]}
    nodes = [
        node("Abs", "x", "index"),
        node("CategoryMapper", "index", "words", **words),
        node("Constant", "", "extra", value=helper.make_tensor("", TensorProto.STRING, [1], [b"c"])),
        node("Concat", "words extra", "more", axis=0),
        node("CategoryMapper", "more", "numbers", **words),
        node("Neg", "numbers", "y"),
    ]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": (np.int64, [3])}, ["y"])
    check(brink, model, {"x": np.array([-2, 0, 1])}, *AUTO, pieces=[["words", "extra", "more", "numbers"]])
    brink.refuses("convert", model, *AUTO, "--output", "words", saying="'words' is of the type string")


def test_a_piece_makes_the_sequence_that_it_reads(brink):
    nodes = [node("Relu", "x", "a"), node("SequenceConstruct", "a x", "list"), node("SequenceAt", "list i", "y")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [3], "i": (np.int64, [])}, ["y"])
    inputs = {"x": noise(3), "i": np.array(0)}
    check(brink, model, inputs, "--offload", "SequenceAt", pieces=[["list", "y"]])


def body(nodes, inputs, outputs):
    return helper.make_graph(nodes, "body", inputs, [helper.make_empty_tensor_value_info(name) for name in outputs])


@pytest.mark.parametrize("target", [None, "xml", "onnx"])
def test_a_node_in_a_loop_is_offloaded_alone(brink, target):
    declare = helper.make_tensor_value_info
    inputs = [declare("i", 7, []), declare("go", 9, []), declare("m", 1, [3, 3])]
    steps = [node("Identity", "go", "on"), node("Add", "m ridge", "sum"), inverse("sum", "next")]
    loop = node("Loop", "count true x", "y", body=body(steps, inputs, ["on", "next"]))
    weights = {"count": np.int64(3), "true": np.True_, "ridge": square()}
    model = save_onnx(brink.folder / "model.onnx", [loop], {"x": [3, 3]}, ["y"], weights)
    expected = onnx_runtime(model, {"x": square()})
    if target:
        model = brink.convert(model, target, *AUTO)
    assert_outputs_close(brink.run(model, {"x": square()}, *AUTO), expected)
    assert pieces_in(brink.json("inspect", model, *AUTO)) == [["next"]]


def test_a_branch_goes_whole_if_strings_leave_it(brink):
    def branch(word):
        value = helper.make_tensor("", TensorProto.STRING, [1], [word])
        return body([node("Constant", "", f"c{word}", value=value), node("Identity", f"c{word}", word)], [], [word])

    nodes = [
        node("If", "which", "word", then_branch=branch("a"), else_branch=branch("b")),
        node("CategoryMapper", "word", "y", domain="ai.onnx.ml", cats_int64s=[5, 7], cats_strings=["a", "b"]),
    ]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"which": (bool, [])}, ["y"])
    check(brink, model, {"which": np.array(False)}, *AUTO, pieces=[["word", "y"]])


def test_each_call_of_a_function_has_its_own_attributes(brink):
    scaler = node("Scaler", "a", "b", domain="ai.onnx.ml", offset=[0.0])
    scaler.attribute.add(name="scale", ref_attr_name="factor", type=onnx.AttributeProto.FLOATS)
    nodes = [node("Times", x, y, domain="mine", factor=[k]) for x, y, k in (("x", "h", 2.0), ("h", "y", 5.0))]
    path = save_onnx(brink.folder / "model.onnx", nodes, {"x": [1, 3]}, ["y"])
    model = onnx.load(path)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    model.functions.append(helper.make_function("mine", "Times", ["a"], ["b"], [scaler], opsets, ["factor"]))
    model.opset_import.append(opsets[1])
    onnx.save(model, path)
    assert_close(brink.run(path, {"x": noise(1, 3)}, "--offload", "Scaler")["y"], 10 * noise(1, 3))
    assert_close(brink.run(path, {"x": noise(1, 3)}, "--offload", "Times")["y"], 10 * noise(1, 3))


def test_cuts_through_a_piece(brink):
    model, _ = whitening(brink.folder / "model.onnx")
    given = noise(1, 4, 6, 6) + 6 * np.eye(6, dtype=np.float32)
    flags = ["--offload", "head", "--input", "head/regular", "--output", "head/inverse,head/relu"]
    expected = {"head/inverse": np.linalg.inv(given), "head/relu": np.maximum(np.linalg.inv(given), 0)}
    assert_outputs_close(brink.run(model, {"head/regular": given}, *flags), expected)


def test_state_and_check_work_across_a_piece(brink):
    nodes = [node("Add", "x sum_in", "sum_out"), inverse("sum_out", "y")]
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [3, 3], "sum_in": [3, 3]}, ["y", "sum_out"])
    outputs = brink.run(model, {"x": square(4)}, *AUTO, "--state", "sum_in=sum_out", command="stream")
    assert_close(outputs["y"], np.linalg.inv(square(4).cumsum(0)))
    report = brink.json("check", model, "-d", "CPU", *brink.inputs({"x": square(), "sum_in": square()}), *AUTO)
    assert report["ok"]
    assert "y" in [layer["name"] for layer in report["layers"]]


def test_quantizing_leaves_a_piece_in_float(brink):
    model, inputs = whitening(brink.folder / "model.onnx")
    np.savez(brink.folder / "samples.npz", x=inputs["x"][None])
    command = ["quantize", model, "--calibration", "samples.npz", "-o", "small.onnx"]
    brink.refuses(*command, saying="--offload auto")
    brink(*command, *AUTO)
    assert_outputs_close(
        brink.run("small.onnx", inputs, *AUTO), onnx_runtime(model, inputs), 0.03
    )  # A few steps of 8 bits.
    assert pieces_in(brink.json("inspect", "small.onnx")) == [["head/inverse"]]


@pytest.mark.parametrize("target", ["xml", "onnx"])
def test_a_converted_model_needs_no_source(brink, target):
    model, inputs = whitening(brink.folder / "model.onnx")
    expected = onnx_runtime(model, inputs)
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights", size_threshold=0)
    converted = brink.convert(model, target, "--offload", "head/.*")
    model.unlink()
    (brink.folder / "weights").unlink()
    assert_outputs_close(brink.run(converted, inputs, "--offload", "head/.*"), expected)
    again = brink.convert(converted, "onnx" if target == "xml" else "xml", *AUTO)
    assert_outputs_close(brink.run(again, inputs, *AUTO), expected)
    assert pieces_in(brink.json("inspect", again)) == [HEAD]


@pytest.mark.parametrize("target", ["xml", "onnx"])
def test_every_element_type_passes(brink, target):
    kinds = ["float16", "float64", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool"]
    nodes = [node("Transpose", kind, f"{kind}, turned") for kind in kinds]
    outputs = [entry.output[0] for entry in nodes]
    model = save_onnx(brink.folder / "model.onnx", nodes, {kind: (kind, [2, 3]) for kind in kinds}, outputs)
    inputs = {kind: np.arange(6).reshape(2, 3).astype(kind) for kind in kinds}
    converted = brink.convert(model, target, "--offload", "Transpose")
    assert_outputs_close(brink.run(converted, inputs, *AUTO), {f"{k}, turned": x.T for k, x in inputs.items()})


def test_stored_pieces_of_version_1_still_run(brink):
    assert_close(brink.run(FIXTURES / "onnx_runtime_1.onnx", {"x": square()}, *AUTO)["y"], np.linalg.inv(square()))


@pytest.mark.parametrize(
    ("attribute", "saying"),
    [
        (helper.make_attribute("piece_version", 2), "of version 2, and this brink reads version 1"),
        (helper.make_attribute("framework", "Torch"), "its 'framework' is missing or wrong"),
        (helper.make_attribute("input_types", "f32,f32"), "takes 2 inputs, but is given 1"),
        (helper.make_attribute("model", "text"), "its 'model' is missing or wrong"),
        (helper.make_attribute("model", numpy_helper.from_array(np.ones(9, np.uint8))), "ONNX Runtime says: "),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_damaged_pieces(brink, attribute, saying):
    model = onnx.load(FIXTURES / "onnx_runtime_1.onnx")
    next(old for old in model.graph.node[0].attribute if old.name == attribute.name).CopyFrom(attribute)
    onnx.save(model, brink.folder / "damaged.onnx")
    brink.refuses("run", "damaged.onnx", *brink.inputs({"x": square()}), *AUTO, saying=["damaged.onnx", saying])
