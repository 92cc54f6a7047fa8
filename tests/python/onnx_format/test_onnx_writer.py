import numpy as np
import onnx
import pytest
from onnx_cases import EXAMPLES, IMAGE, node, run_peer, run_written, single

from support import all_cases, assert_close, assert_outputs_close, noise, save_onnx


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize("name", EXAMPLES)
def test_onnx_runtime_gets_the_same_from_the_written_file(brink, tmp_path, name, open_sizes):
    example = EXAMPLES[name]
    model = example.save(tmp_path / "m.onnx", open_sizes)
    written = brink.convert(model, "onnx")
    onnx.checker.check_model(written, full_check=True)
    assert_outputs_close(run_written(written, example.inputs), run_peer(model, example.inputs))


@pytest.mark.parametrize("case", all_cases(where=lambda case: case.converts_to("onnx") and case.runs_whole))
def test_onnx_runtime_runs_every_converted_case(brink, case):
    case.check(run_written(brink.convert(case.model, "onnx", *case.options), case.inputs()))


def test_names_symbols_and_metadata_are_kept(brink, tmp_path):
    nodes = [node("MatMul", "x w", "inner", name="layer"), node("Tanh", "inner")]
    path = save_onnx(tmp_path / "m.onnx", nodes, {"x": ["batch", 30]}, ["y"], {"w": noise(30, 20)})
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"labels": "cat, dog"})
    onnx.save(model, path)

    written = brink.convert(path, "onnx")
    model = onnx.load(written)
    first = model.graph.node[0]
    assert (first.name, list(first.input), list(first.output)) == ("layer", ["x", "w"], ["inner"])
    assert model.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    assert {entry.key: entry.value for entry in model.metadata_props} == {"labels": "cat, dog"}
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
    assert written.read_bytes().index(noise(30, 20).tobytes()) % 64 == 0


def test_outputs_may_be_inputs_constants_and_each_other(brink, tmp_path):
    nodes = [node("Relu", "x"), node("Identity", "y", "twin"), node("Identity", "x", "echo")]
    model = save_onnx(tmp_path / "m.onnx", nodes, {"x": [3]}, ["y", "twin", "echo", "x", "w"], {"w": noise(2)})
    x = noise(3)
    expected = {"y": np.maximum(x, 0), "twin": np.maximum(x, 0), "echo": x, "x": x, "w": noise(2)}
    assert_outputs_close(run_peer(brink.convert(model, "onnx"), {"x": x}), expected)


def test_compressed_weights_stay_f16(brink, tmp_path):
    model = single("Conv", IMAGE, noise(8, 4, 3, 3)).save(tmp_path / "m.onnx")
    written = brink.convert(model, "onnx", "--compress_to_fp16")
    assert [weight.data_type for weight in onnx.load(written).graph.initializer] == [onnx.TensorProto.FLOAT16]
    assert_close(run_written(written, {"x": IMAGE})["y"], run_peer(model, {"x": IMAGE})["y"], 2e-3)


def test_what_onnx_cannot_express_is_named_and_nothing_is_written(brink, tmp_path):
    nodes = [node("ConvInteger", "x w", "a", name="first"), node("Mystery", "x", "b", name="second", domain="custom")]
    inputs = {"x": (np.uint8, [1, 1, 3, 3]), "w": (np.uint8, [1, 1, 2, 2])}
    model = save_onnx(tmp_path / "m.onnx", nodes, inputs, ["a", "b"])
    (tmp_path / "out.onnx").write_text("earlier")
    brink.refuses("convert", model, "-o", "out.onnx", "--output", "a", saying=["'first'", "ONNX"])
    brink.refuses("convert", model, "-o", "out.onnx", saying="'second'")
    assert (tmp_path / "out.onnx").read_text() == "earlier"
