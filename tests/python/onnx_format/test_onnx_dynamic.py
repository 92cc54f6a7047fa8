"""What ONNX Runtime's quantize_dynamic writes: its results, its steps, and writing it again.

ONNX Runtime's sums of signed weights can saturate, so those are compared with ONNX's reference evaluator.
"""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_cases import BOOL, I64, MS, F, node, run_peer, run_written, small, subgraph
from onnxruntime.quantization import QuantType, quantize_dynamic

import brink
from support import DEVICES, assert_close, assert_outputs_close, noise, save_onnx

KINDS = {"u8": QuantType.QUInt8, "i8": QuantType.QInt8}


def quantised(folder, nodes, inputs, outputs, weights, kind="u8", **options):
    source = onnx.load(save_onnx(folder / "float.onnx", nodes, inputs, outputs, weights))
    extra = {"EnableSubgraph": True, "DefaultTensorType": F}
    quantize_dynamic(source, folder / "dynamic.onnx", weight_type=KINDS[kind], extra_options=extra, **options)
    return folder / "dynamic.onnx"


def by_reference(model, inputs):
    evaluator = ReferenceEvaluator(str(model))
    return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))


def with_steps(model, inputs):
    """The CPU's outputs, and the steps that ran, each as its kernel without the instruction set, and its precision."""
    request = brink.compile(model, threads=1, counters=True).create_request()
    outputs = dict(request.infer(inputs))
    ran = [step for step in request.counters() if step.status == "executed"]
    names = [step.kernel.removesuffix("_vnni").removesuffix("_dot").rsplit("_", 1)[0] for step in ran]
    return outputs, [(name, step.precision) for name, step in zip(names, ran, strict=True)]


def integer_steps(steps):
    return [
        name.removeprefix("integer_") for name, precision in steps if name.startswith("integer_") and precision == "u8"
    ]


LEVELS = {
    "noise": noise(3, 70),
    "positive": abs(noise(50)) + 1,
    "negative": -abs(noise(50)) - 1,
    "zeros": np.zeros(9, np.float32),
    "ties": np.arange(-200, 311, dtype=np.float32) / 2,
    "one": np.float32([-3]),
    "tiny": noise(40) * np.float32(1e-30),
    "huge": noise(40) * np.float32(1e37),
    "for_two_threads": noise(300, 400),
}


@pytest.mark.parametrize("device", DEVICES)
def test_the_bytes_are_those_of_onnx_runtime(tmp_path, device):
    nodes = [node("DynamicQuantizeLinear", "x", "y scale zero")]
    model = save_onnx(tmp_path / "m.onnx", nodes, {"x": None}, ["y", "scale", "zero"])
    compiled = brink.compile(model, device, threads=2)
    for x in LEVELS.values():
        assert_outputs_close(dict(compiled.infer({"x": x})), run_peer(model, {"x": x}), 0)


def dense_layer(folder, kind="u8", per_channel=False):
    nodes = [node("MatMul", "x w", "a"), node("Add", "b a", "c"), node("Add", "c r", "d"), node("Relu", "d")]
    inputs = {"x": ["n", "t", 72], "r": ["n", "t", 40]}
    weights = {"w": noise(72, 40) + noise(40) / 2, "b": noise(40)}
    return quantised(folder, nodes, inputs, ["y"], weights, kind, per_channel=per_channel)


@pytest.mark.filterwarnings("ignore:VPU_SIM is emulated")
@pytest.mark.parametrize(("kind", "per_channel"), list(itertools.product(KINDS, (False, True))))
def test_a_layer_is_one_step(tmp_path, kind, per_channel):
    model = dense_layer(tmp_path, kind, per_channel)
    brink.convert(model, tmp_path / "written.onnx")
    brink.convert(model, tmp_path / "written.xml")
    for rows, kernel in [((1, 1), "gemv"), ((2, 9), "gemm")]:
        inputs = {"x": noise(*rows, 72), "r": noise(*rows, 40)}
        expected = by_reference(model, inputs)
        outputs, steps = with_steps(model, inputs)
        assert steps == [(f"integer_dynamic_{kernel}", "u8")]
        assert_outputs_close(outputs, expected, 1e-6)
        assert_outputs_close(run_written(tmp_path / "written.onnx", inputs), expected, 1e-6)
        for form, device in [(model, "REFERENCE"), (model, "HETERO:VPU_SIM,CPU"), (tmp_path / "written.xml", "CPU")]:
            tolerance = 1e-2 if "VPU" in device else 1e-6  # It computes in f16.
            assert_outputs_close(dict(brink.compile(form, device).infer(inputs)), expected, tolerance)
    written = [step.op_type for step in onnx.load(tmp_path / "written.onnx").graph.node]
    assert sorted(written) == sorted(step.op_type for step in onnx.load(model).graph.node)


def test_no_rows_and_values_that_are_not_finite(tmp_path):
    model = dense_layer(tmp_path)
    for device in DEVICES:
        compiled = brink.compile(model, device)
        assert compiled.infer({"x": noise(1, 0, 72), "r": noise(1, 0, 40)})["y"].shape == (1, 0, 40)
        for value in (np.nan, np.inf):
            x = noise(1, 2, 72)
            x[0, 1, 50] = value
            assert np.isnan(compiled.infer({"x": x, "r": noise(1, 2, 40)})["y"]).all()


def test_products_of_one_input_share_its_quantisation(tmp_path):
    nodes = [node("MatMul", f"x w{name}", name) for name in "qkv"]
    weights = {f"w{name}": noise(24, 20, seed=seed) for seed, name in enumerate("qkv")}
    model = quantised(tmp_path, nodes, {"x": ["t", 24]}, list("qkv"), weights)
    inputs = {"x": noise(7, 24)}
    outputs, steps = with_steps(model, inputs)
    assert steps == [("dynamic_quantize", "f32"), *[("integer_dynamic_gemm", "u8")] * 3]
    assert_outputs_close(outputs, run_peer(model, inputs), 1e-6)


WINDOWS = {
    "padded": ((2, 5, 9, 8), (6, 5, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
    "same": ((1, 3, 9, 8), (6, 3, 3, 2), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    "stride_past_the_kernel": ((1, 4, 12), (3, 4, 1), {"auto_pad": "SAME_UPPER", "strides": [4]}),
    "dilated": ((1, 8, 30), (20, 8, 3), {"dilations": [2], "pads": [4, 0]}),
    "grouped": ((1, 6, 7, 7), (4, 3, 3, 3), {"group": 2, "pads": [1] * 4}),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_a_convolution(tmp_path, name):
    shape, filters, attributes = WINDOWS[name]
    nodes = [node("Conv", "x w b", "c", **attributes), node("Tanh", "c")]
    weights = {"w": noise(*filters) / 5, "b": noise(filters[0])}
    model = quantised(tmp_path, nodes, {"x": list(shape)}, ["y"], weights)
    inputs = {"x": noise(*shape) + 1}
    expected = dict(brink.compile(model, "REFERENCE").infer(inputs))
    # ONNX Runtime starts such a window before the input.
    if name != "stride_past_the_kernel":
        assert_outputs_close(expected, run_peer(model, inputs), 1e-5)
    outputs, steps = with_steps(model, inputs)
    assert_outputs_close(outputs, expected, 1e-5)
    if name == "grouped":
        assert integer_steps(steps) == ["conv_gemm"]
    else:
        assert [step for step in steps if step[0] != "copy"] == [("integer_dynamic_conv_gemm", "u8")]
    brink.convert(model, tmp_path / "written.onnx")
    assert_outputs_close(run_written(tmp_path / "written.onnx", inputs), expected, 1e-5)


def scaled_product(x, weights, result):
    return [
        node("DynamicQuantizeLinear", x, f"{result}_q {result}_s {result}_z"),
        node("MatMulInteger", f"{result}_q {weights} {result}_z zero", f"{result}_sums"),
        node("Cast", f"{result}_sums", f"{result}_reals", to=F),
        node("Mul", f"{result}_s scale", f"{result}_both"),
        node("Mul", f"{result}_reals {result}_both", result),
    ]


def test_branches_share_weights_and_a_table_from_outside(tmp_path):
    """As in a merged decoder, whose output head is its embedding."""

    def branch(name):
        nodes = [
            node("Gather", "table ids", f"{name}_rows"),
            node("DequantizeLinear", f"{name}_rows scale zero", f"{name}_x"),
            *scaled_product(f"{name}_x", "w", f"{name}_hidden"),
            node("Transpose", "table", f"{name}_head"),
        ]
        if name == "then":
            nodes += scaled_product("then_hidden", "then_head", "then")
        else:
            nodes += [
                node("DequantizeLinear", "else_head scale zero", "reals"),
                node("MatMul", "else_hidden reals", "else"),
            ]
        return subgraph(nodes, {}, {name: F})

    nodes = [node("If", "first", then_branch=branch("then"), else_branch=branch("else"))]
    weights = {"table": small(np.uint8, 900, 128), "w": small(np.uint8, 128, 128), "scale": np.float32(0.01)}
    ports = {"first": (bool, [1]), "ids": (np.int64, [1, "t"])}
    model = save_onnx(tmp_path / "m.onnx", nodes, ports, ["y"], weights | {"zero": np.uint8(50)})
    brink.convert(model, tmp_path / "written.onnx")
    assert (tmp_path / "written.onnx").stat().st_size < 1.05 * model.stat().st_size
    for first, products in [(True, 2), (False, 1)]:
        inputs = {"first": np.array([first]), "ids": np.int64([[3, 899, 40]])}
        expected = run_peer(model, inputs)
        outputs, steps = with_steps(model, inputs)
        assert_outputs_close(outputs, expected, 1e-5)
        assert integer_steps(steps) == ["dynamic_gemm"] * products
        assert ("gather", "u8") in steps
        assert_outputs_close(run_written(tmp_path / "written.onnx", inputs), expected, 1e-5)


def test_a_loop_whose_rows_grow(tmp_path):
    nodes = [
        *scaled_product("rows", "w", "more"),
        node("Concat", "rows more", "all", axis=0),
        node("Identity", "go", "on"),
    ]
    body = subgraph(nodes, {"turn": (I64, []), "go": (BOOL, []), "rows": F}, {"on": (BOOL, []), "all": F})
    weights = {"w": small(np.uint8, 16, 16), "zero": np.uint8(50), "scale": np.float32(0.01), "turns": np.int64(3)}
    model = save_onnx(tmp_path / "m.onnx", [node("Loop", "turns - x", body=body)], {"x": [1, 16]}, ["y"], weights)
    inputs = {"x": noise(1, 16)}
    outputs, steps = with_steps(model, inputs)
    assert_outputs_close(outputs, run_peer(model, inputs), 1e-5)
    assert integer_steps(steps) in (["dynamic_gemm"], ["dynamic_gemv", "dynamic_gemm"])
    assert_close(brink.compile(model, "HETERO:CPU,REFERENCE").infer(inputs)["y"], outputs["y"], 1e-5)


def test_sums_that_something_else_reads_stay_exact(tmp_path):
    weights = {"w": small(np.uint8, 900, 6) + 155, "zero": np.uint8(3), "scale": np.float32(0.01)}
    model = save_onnx(tmp_path / "m.onnx", scaled_product("x", "w", "y"), {"x": [3, 900]}, ["y", "y_sums"], weights)
    inputs = {"x": abs(noise(3, 900)) + 9}
    outputs, steps = with_steps(model, inputs)
    assert_outputs_close(outputs, run_peer(model, inputs), 1e-6)
    assert integer_steps(steps) == ["gemm"]


def attention_layer(**attributes):
    """The float operators that ONNX Runtime's optimiser leaves of an encoder's first layer."""
    embedding = "ids segments words places kinds gamma beta mask"
    nodes = [
        node("EmbedLayerNormalization", embedding, "x lengths", epsilon=1e-3, domain=MS),
        node("Attention", "x w b lengths", num_heads=2, domain=MS, **attributes),
    ]
    tables = {"words": noise(30, 16), "places": noise(9, 16), "kinds": noise(2, 16)}
    return nodes, tables | {"gamma": noise(16), "beta": noise(16, seed=1), "w": noise(16, 48) / 4, "b": noise(48)}


@pytest.mark.parametrize(("kind", "per_channel", "causal"), [("u8", False, 0), ("i8", False, 1), ("i8", True, 0)])
def test_quantised_embedding_and_attention(tmp_path, kind, per_channel, causal):
    nodes, weights = attention_layer(unidirectional=causal)
    ports = dict.fromkeys(("ids", "segments", "mask"), (np.int32, ["n", "t"]))
    operators = ["Attention", "EmbedLayerNormalization"]
    options = {"per_channel": per_channel, "reduce_range": kind == "i8", "op_types_to_quantize": operators}
    model = quantised(tmp_path, nodes, ports, ["y", "lengths"], weights, kind, **options)
    assert {"QAttention", "QEmbedLayerNormalization"} <= {step.op_type for step in onnx.load(model).graph.node}
    ids = small(np.int32, 2, 7)
    inputs = {"ids": ids % 30, "segments": ids % 2, "mask": np.int32(np.arange(7) < [[7], [4]])}
    expected = run_peer(model, inputs)
    outputs, steps = with_steps(model, inputs)
    assert_outputs_close(outputs, expected)
    assert integer_steps(steps) == ["dynamic_gemm"]
    assert steps.count(("gather", "u8")) + steps.count(("gather", "i8")) == 3
    assert_outputs_close(dict(brink.compile(model, "REFERENCE").infer(inputs)), expected)
    brink.convert(model, tmp_path / "written.onnx")
    assert_outputs_close(run_written(tmp_path / "written.onnx", inputs), expected)


def test_quantised_attention_with_a_cache(tmp_path):
    nodes = [
        node("DynamicQuantizeLinear", "x", "q scale zero"),
        node("QAttention", "q w b scale ws - zero wz past", "y present", num_heads=2, unidirectional=1, domain=MS),
    ]
    weights = {"w": small(np.uint8, 16, 48), "b": noise(48), "ws": np.float32(0.01), "wz": np.uint8(50)}
    model = save_onnx(
        tmp_path / "m.onnx", nodes, {"x": [1, "t", 16], "past": [2, 1, 2, "p", 8]}, ["y", "present"], weights
    )
    inputs = {"x": noise(1, 3, 16), "past": noise(2, 1, 2, 5, 8)}
    for device in DEVICES:
        assert_outputs_close(dict(brink.compile(model, device).infer(inputs)), run_peer(model, inputs))


def test_the_weights_of_an_lstm_stay_bytes(tmp_path):
    weights = {"w": noise(1, 512, 64) / 9, "r": noise(1, 512, 128) / 9}
    model = quantised(tmp_path, [node("LSTM", "x w r", hidden_size=128)], {"x": [1, 1, 64]}, ["y"], weights)
    inputs = {"x": noise(1, 1, 64)}
    outputs, steps = with_steps(model, inputs)
    assert_outputs_close(outputs, run_peer(model, inputs), 0.025)  # ONNX Runtime rounds the inputs too.
    assert ("lstm_byte_weights", "f32") in steps
