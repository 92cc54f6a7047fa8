"""Each form and attribute of the com.microsoft operators, and operands of open size, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx_cases import IMAGE, MS, ROWS, Example, floats, ints, node, run_peer, single, small

import brink
from support import DEVICES, assert_close, assert_within_steps, noise

U8, I8, F32 = np.uint8, np.int8, np.float32


def fed(example, *indices):
    """The same, with those of its constants as inputs."""
    moved = {f"w{i}": np.asarray(example.weights[f"w{i}"]) for i in indices}
    kept = {name: weight for name, weight in example.weights.items() if name not in moved}
    return Example(example.nodes, example.inputs | moved, kept, example.opset)


def ms(op, x, *weights, **attributes):
    return single(op, x, *weights, domain=MS, **attributes)


def attention(mask=None, bias=None, x=ROWS, **attributes):
    width = sum(attributes.get("qkv_hidden_sizes", [24]))
    mask = None if mask is None else np.int32(mask)
    example = ms("Attention", x, noise(8, width) / 2, noise(width), mask, None, bias, num_heads=2, **attributes)
    return fed(example, *(index for index, given in ((2, mask), (4, bias)) if given is not None))


def attentions():
    masks = {
        "none": None,
        "ends": [3, 5],
        "ends_out_of_range": [9, 0],
        "ends_and_starts": [4, 5, 1, 3],
        "start_past_end": [2, 5, 3, 0],
        "keys": [[1, 1, 1, 0, 0], [0, 1, 0, 1, 1]],
        "keys_of_any_value": [[2, -1, 1, 0, 7], [-5, 1, 0, 1, 1]],
        "dummy": [[0], [1]],
        "one_dummy": [[0]],
        "pairs": small(np.int32, 2, 5, 5) % 3 - 1,
    }
    for (name, mask), causal in itertools.product(masks.items(), (0, 1)):
        yield f"{name}_{causal}", attention(mask, unidirectional=causal)
        yield f"{name}_{causal}_soft", attention(mask, unidirectional=causal, mask_filter_value=-2.0)
    yield "one_end", attention([3], x=ROWS[:1])
    yield "one_end_and_start", attention([4, 2], x=ROWS[:1])
    yield "ends_and_offsets", attention([4, 2, 0, 4, 6, 0, 4, 6])
    yield "one_token", attention([[1], [0]], x=ROWS[:, :1], unidirectional=1)
    yield "scale", attention(scale=0.7)
    yield "narrow_values", attention([4, 2], qkv_hidden_sizes=[8, 8, 4])
    for lead, causal in itertools.product(((2, 2), (1, 2), (2, 1), (1, 1)), (0, 1)):
        yield f"bias_{lead}_{causal}", attention([4, 2], noise(*lead, 5, 5), unidirectional=causal)


def fused():
    for flags in itertools.product((0, 1), repeat=4):
        named = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True))
        yield f"matmul_{flags}", fed(ms("FusedMatMul", noise(3, 3, 3, 3), noise(3, 3, 3, 3, seed=1), **named), 0)
    yield "matmul_vector_first", ms("FusedMatMul", noise(4), noise(3, 4), transA=1, transB=1)
    yield "matmul_vector_second", ms("FusedMatMul", noise(3, 4), noise(4), transB=1)
    activations = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.3], "HardSigmoid": [0.3, 0.4]}
    for name, values in (activations | {"Clip": [-0.5, 1.0]}).items():
        given = {"activation": name, "strides": [2, 1], "group": 2} | ({"activation_params": values} if values else {})
        yield f"conv_{name}", fed(ms("FusedConv", IMAGE, noise(6, 2, 3, 3), noise(6), noise(2, 6, 3, 4), **given), 2)
    for name, values in (
        activations | {"Softplus": [], "Softsign": [], "Elu": [0.7], "ThresholdedRelu": [0.4]}
    ).items():
        given = dict(zip(("activation_alpha", "activation_beta"), values, strict=False), activation=name)
        yield f"gemm_{name}", ms("FusedGemm", noise(4, 3), noise(4, 5), noise(5), transA=1, beta=0.5, **given)
    selu = {"activation": "Selu", "activation_alpha": 1.2, "activation_gamma": 0.8}
    yield "gemm_Selu", ms("FusedGemm", noise(3, 4), noise(4, 5), **selu)
    yield "gelu", ms("Gelu", ROWS)
    yield "fast_gelu", ms("FastGelu", ROWS)
    yield "quick_gelu", ms("QuickGelu", ROWS, alpha=0.6)
    for op, shape in itertools.product(("SkipLayer", "SkipSimplifiedLayer"), ((2, 5, 8), (1, 5, 8), (5, 8))):
        operands = (ROWS, noise(*shape, seed=1), noise(8), noise(8, seed=1))
        yield f"{op}_{shape}", fed(ms(f"{op}Normalization", *operands, epsilon=0.1, outputs="y - - sum"), 0)
    for mode, padding in itertools.product(("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")):
        example = ms("GridSample", IMAGE, noise(2, 3, 5, 2), mode=mode, padding_mode=padding, align_corners=1)
        yield f"grid_{mode}_{padding}", fed(example, 0)


def quantised():
    # Values under 100 keep ONNX Runtime's sums from saturating on processors without VNNI.
    for kind in (U8, I8):
        name = kind.__name__
        x, image, b = small(kind, 2, 3, 8), small(kind, 2, 4, 7, 6), small(kind, 8, 5)
        first, second, result = (F32(0.05), kind(40)), (F32(0.03), kind(9)), (F32(0.04), kind(30))
        scales, zeros = abs(noise(5)) / 9, small(kind, 5)
        for label, given in {"tensor": second, "list": (floats(0.03), kind([9])), "column": (scales, zeros)}.items():
            whole = {
                "quantize": ms("QuantizeLinear", noise(2, 3, 5), *given, axis=-1),
                "dequantize": ms("DequantizeLinear", small(kind, 2, 5, 3), *given, axis=1),
                "dynamic": ms("DynamicQuantizeMatMul", abs(ROWS), b // 2, *given, noise(5)),
                "to_float": ms("MatMulIntegerToFloat", x, b, first[0], given[0], first[1], given[1], noise(5)),
                "gemm": ms("QGemm", x[0], *first, b, *given, small(np.int32, 5), alpha=0.5),
                "gemm_flipped": ms("QGemm", x[0].T, *first, b.T, *given, None, *result, transA=1, transB=1),
            }
            for op, example in whole.items():
                yield f"{op}_{label}_{name}", example
                yield f"{op}_{label}_{name}_fed", fed(example, *(int(key[1:]) for key in example.weights))
        for op in ("QLinearAdd", "QLinearMul"):
            yield f"{op}_{name}", fed(ms(op, x, *first, small(kind, 3, 1), *second, *result), 2)
        yield f"leaky_{name}", ms("QLinearLeakyRelu", x, *first, *result, alpha=0.3)
        yield f"sigmoid_{name}", ms("QLinearSigmoid", x, *first, F32(1 / 99), kind(3))
        yield f"global_pool_{name}", ms("QLinearGlobalAveragePool", image, *first, *second)
        for opset, axis in itertools.product((11, 13), ({}, {"axis": 1})):
            example = ms("QLinearSoftmax", x, *first, F32(1 / 256), kind(np.iinfo(kind).min), **axis)
            example.nodes[0].attribute.extend(node("", "", opset=opset).attribute)
            yield f"softmax_{name}_{opset}_{len(axis)}", example
        paddings = ({"pads": [1, 0, 1, 1]}, {}, {"auto_pad": "SAME_LOWER"})
        for ceil, counted, (index, pads) in itertools.product((0, 1), (0, 1), enumerate(paddings)):
            window = {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": ceil, "count_include_pad": counted}
            yield (
                f"pool_{name}_{ceil}{counted}{index}",
                ms("QLinearAveragePool", image, *first, *second, **window, **pads),
            )
        weights = dict(zip(("s", "z", "t", "u", "r", "v"), (*first, *second, *result), strict=True))
        join = node("QLinearConcat", "r v x s z other t u", axis=-2, domain=MS)
        yield f"concat_{name}", Example([join], {"x": x, "other": small(kind, 2, 1, 8)}, weights)
        choose = node("QLinearWhere", "c x s z other t u r v", domain=MS)
        yield f"where_{name}", Example([choose], {"c": noise(3, 8) > 0, "x": x, "other": small(kind, 8)}, weights)


def open_operands():
    """What these operands mean depends on their size."""
    ones = noise(1, 3, 1)
    yield "squeeze_nothing", fed(single("Squeeze", ones, ints()), 0)
    yield "squeeze_one", fed(single("Squeeze", ones, ints(0)), 0)
    yield "reduce_all", fed(single("ReduceSum", IMAGE, ints()), 0)
    yield "reduce_nothing", fed(single("ReduceSum", IMAGE, ints(), noop_with_empty_axes=1), 0)
    yield "quantize_list_of_one", fed(single("QuantizeLinear", IMAGE, floats(0.05), I8([3])), 0, 1)
    yield "dequantize_list_of_one", fed(single("DequantizeLinear", small(I8, 9), floats(0.05), I8([3])), 0, 1)
    a, b = small(U8, 2, 3, 4), small(U8, 4, 5)
    yield "matmul_integer", fed(single("MatMulInteger", a, b, U8([3]), U8([7])), 1, 2)
    yield "matmul_integer_vector", fed(single("MatMulInteger", a[0, 0], b, U8([3]), U8([7])), 1, 2)
    pair = floats(0.05), U8([30])
    yield "qlinear_matmul", fed(single("QLinearMatMul", a, *pair, b, *pair, *pair), 0, 1, 3, 4, 5, 6)
    image, kernel = small(U8, 1, 2, 5, 5), small(U8, 3, 2, 3, 3)
    yield "conv_integer", fed(single("ConvInteger", image, kernel, U8([3]), U8([7]), pads=[1] * 4), 1, 2)
    yield "qlinear_conv", fed(single("QLinearConv", image, *pair, kernel, *pair, *pair), 0, 1, 3, 4, 5, 6)
    for heads in (1, 2, 4):
        keys, mask = noise(2, heads, 6, 3), noise(5, 6)
        yield f"attention_{heads}", fed(single("Attention", noise(2, 4, 5, 3), keys, -keys, mask, opset=23), 0, 1, 2)


EXAMPLES = {
    f"{family.__name__}-{name}": example
    for family in (attentions, fused, quantised, open_operands)
    for name, example in family()
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_agrees_with_onnx_runtime(tmp_path, name):
    example = EXAMPLES[name]
    expected = run_peer(example.save(tmp_path / "m.onnx"), example.inputs)
    for open_sizes, device in itertools.product((False, True), DEVICES):
        model = example.save(tmp_path / f"{open_sizes}{device}.onnx", open_sizes)
        outputs = brink.compile(model, device, threads=1).infer(example.inputs)
        for output, theirs in expected.items():
            where = f"{output} on {device}, with {'open' if open_sizes else 'fixed'} sizes"
            if theirs.dtype in (U8, I8):
                assert_within_steps(outputs[output], theirs, 1, where)
            else:
                assert_close(outputs[output], theirs, name=where)


@pytest.mark.parametrize("open_sizes", [False, True])
def test_a_mask_of_no_known_length_is_an_error(tmp_path, open_sizes):
    example = attention([4, 2, 1])
    with pytest.raises(brink.Error, match="Attention"):
        brink.compile(example.save(tmp_path / "m.onnx", open_sizes)).infer(example.inputs)


@pytest.mark.parametrize("name", ["ends", "ends_and_starts", "dummy"])
def test_a_written_attention_keeps_every_form_of_mask(tmp_path, name):
    example = EXAMPLES[f"attentions-{name}_0"]
    model = example.save(tmp_path / "m.onnx", open_sizes=True)
    brink.convert(model, tmp_path / "written.onnx")
    assert_close(run_peer(tmp_path / "written.onnx", example.inputs)["y"], run_peer(model, example.inputs)["y"])
