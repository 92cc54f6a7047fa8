"""Forms that ONNX allows and ONNX Runtime lacks or gets wrong. With its default options, it must run what brink writes.

Where it cannot run the source, the results come from the reference implementation of the onnx package.
"""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_cases import Example, floats, ints, node, run_peer, run_written, single

import brink
from support import assert_outputs_close, assert_within_steps, noise

REALS = ["float16", "float32", "float64"]
SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]
NUMBERS = REALS + INTEGERS


def written(example, folder, open_sizes=False):
    brink.load(example.save(folder / "source.onnx", open_sizes)).save(folder / "written.onnx")
    onnx.checker.check_model(folder / "written.onnx", full_check=True)
    return run_written(folder / "written.onnx", example.inputs)


def by_definition(example, folder):
    evaluator = ReferenceEvaluator(str(example.save(folder / "definition.onnx")))
    return dict(zip(evaluator.output_names, evaluator.run(None, example.inputs), strict=True))


def values(dtype, *shape):
    x = noise(*shape)
    if dtype in REALS:
        return (x.astype(np.float64) / 3).astype(dtype)
    return x > 0 if dtype == "bool" else (x * 3 if dtype in SIGNED else abs(x * 3)).astype(dtype)


def on(op, *operands, **attributes):
    """Makes the example for a type. An operand may be a function of the type."""
    return lambda dtype: single(
        op, values(dtype, 2, 4, 4, 6), *(x(dtype) if callable(x) else x for x in operands), opset=21, **attributes
    )


def row(dtype):
    return np.arange(1, 7).astype(dtype)


def rows(dtype):
    return values(dtype, 3, 4, 4, 6)


FUNCTIONS = "Relu LeakyRelu ThresholdedRelu HardSigmoid HardSwish Elu Selu Softsign Tan Sigmoid Softmax"
#: Each operator, the types that are written, and those that are refused.
TYPED = {
    **{op: (on(op), REALS, []) for op in FUNCTIONS.split()},
    **{op: (on(op), REALS[:2], ["float64"]) for op in ("Atan", "Erf", "Gelu", "Softplus", "Sinh")},
    **{op: (on(op, row), NUMBERS, []) for op in ("Add", "Div", "Max", "Less", "Mod")},
    "Fmod": (on("Mod", row, fmod=1), NUMBERS, []),
    "PRelu": (on("PRelu", row), [*REALS, "int32", "int64", "uint32", "uint64"], []),
    "Pow": (on("Pow", np.uint8([2])), [*REALS, "int32", "int64"], []),
    "Clip": (on("Clip", lambda dtype: np.array(1, dtype), lambda dtype: np.array(3, dtype)), NUMBERS, []),
    "ReduceSum": (on("ReduceSum", ints(1)), [*REALS, "uint32", "uint64"], []),
    "ReduceMax": (on("ReduceMax", ints(1)), [*REALS, "uint8", "uint32", "int64"], ["uint64"]),
    "ArgMax": (on("ArgMax"), NUMBERS[:-1], ["uint64"]),
    "CumSum": (on("CumSum", np.int64(1)), [*REALS, "uint32", "uint64"], []),
    "Unique": (on("Unique"), NUMBERS[:-1], ["uint64"]),
    "DepthToSpace": (on("DepthToSpace", blocksize=2), [*NUMBERS, "bool"], []),
    "SpaceToDepth": (on("SpaceToDepth", blocksize=2), [*NUMBERS, "bool"], []),
    "Pad": (on("Pad", ints(0, 0, 1, 0, 0, 0, 0, 2)), [*NUMBERS, "bool"], []),
    "ScatterND": (on("ScatterND", ints([1], [0], [1]), rows, reduction="add"), NUMBERS, []),
    "nearest": (on("Resize", None, floats(1, 1, 2, 2)), NUMBERS, []),
    "linear": (on("Resize", None, floats(1, 1, 2, 2), mode="linear"), REALS[:2], ["float64"]),
    "MaxPool": (on("MaxPool", kernel_shape=[2, 2], strides=[2, 2]), [*REALS, "int8", "uint8"], []),
    "AveragePool": (on("AveragePool", kernel_shape=[2, 2]), REALS[:2], ["float64"]),
    "Conv": (on("Conv", lambda dtype: values(dtype, 3, 4, 2, 2)), REALS[:2], ["float64"]),
}


@pytest.mark.parametrize("name", TYPED)
def test_every_element_type_runs_or_is_refused_by_name(tmp_path, name):
    make, supported, refused = TYPED[name]
    for dtype in supported:
        tolerance = {"float16": 4e-3, "float64": 1e-13}.get(dtype, 1e-5)
        # The reference takes the slope of HardSwish in f32.
        tolerance = max(tolerance, 1e-7) if name == "HardSwish" else tolerance
        assert_outputs_close(written(make(dtype), tmp_path), by_definition(make(dtype), tmp_path), tolerance)
    for dtype in refused:
        with pytest.raises(brink.Error, match=f"ONNX Runtime has no .* for {dtype[0]}64"):
            written(make(dtype), tmp_path)


def test_long_integers_keep_every_digit(tmp_path):
    x = ints(2**62 + 1, -(2**61) - 3, 5)
    assert written(single("Mod", x, ints(10), fmod=1), tmp_path)["y"].tolist() == [5, -5, 5]
    assert written(single("Clip", x, np.int64(0)), tmp_path)["y"].tolist() == [2**62 + 1, 0, 5]


def pooled(op, x, kernel, stride, dilation, before, after, ceil_mode, count_padding):
    """Along the last axis, by the words of the specification."""
    size, span = x.shape[-1], (kernel - 1) * dilation + 1
    count = (size + before + after - span + (stride - 1) * ceil_mode) // stride + 1
    count -= ceil_mode and (count - 1) * stride >= size + before
    results = []
    for start in range(-before, count * stride - before, stride):
        taps = range(start, start + span, dilation)
        inside = x[..., [tap for tap in taps if 0 <= tap < size]]
        divisor = sum(tap < size + after for tap in taps) if count_padding else inside.shape[-1]
        results.append(inside.max(-1) if op == "MaxPool" else inside.sum(-1) / np.float32(divisor))
    return np.stack(results, -1)


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize(("op", "count_padding"), [("MaxPool", 0), ("AveragePool", 0), ("AveragePool", 1)])
def test_pools_keep_their_windows(tmp_path, op, count_padding, open_sizes):
    x = noise(1, 2, 11) - 2
    nodes, expected = [], {}
    for kernel, stride, dilation, pad in itertools.product([1, 2, 3], [1, 2, 4], [1, 2], [0, 1, 2, "same"]):
        span = (kernel - 1) * dilation + 1
        attributes = {"kernel_shape": [kernel], "strides": [stride], "dilations": [dilation]}
        attributes |= {"count_include_pad": 1} if count_padding else {}
        if pad == "same":
            total = max((-(-11 // stride) - 1) * stride + span - 11, 0)
            attributes["auto_pad"], window = "SAME_UPPER", (total // 2, total - total // 2, 0)
        elif pad < span:
            attributes, window = attributes | {"pads": [pad, pad], "ceil_mode": 1}, (pad, pad, 1)
        else:
            continue
        name = f"y{len(nodes)}"
        expected[name] = pooled(op, x, kernel, stride, dilation, *window, count_padding)
        nodes.append(node(op, "x", name, **attributes))
    nodes.append(node("Concat", " ".join(expected), axis=2))
    actual = written(Example(nodes, {"x": x}, opset=22), tmp_path, open_sizes)
    assert_outputs_close(actual, {"y": np.concatenate(list(expected.values()), 2)}, 1e-6)


def test_a_pool_that_rounds_up_needs_no_newer_opset(tmp_path):
    pool = node("MaxPool", "x", "p", kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    example = Example(
        [pool, node("Flatten", "p", "q"), node("MatMul", "q w")], {"x": noise(1, 1, 5, 5)}, {"w": noise(9, 2)}, 22
    )
    assert_outputs_close(written(example, tmp_path), run_peer(tmp_path / "source.onnx", example.inputs))
    assert onnx.load(tmp_path / "written.onnx").opset_import[0].version == 17


UNUSUAL = {
    "blend_of_channels": single("Resize", noise(2, 3, 4, 5), None, None, ints(2, 5, 4, 9), mode="linear"),
    "cubic_line": single("Resize", noise(2, 3, 6), None, floats(1, 1, 2), mode="cubic"),
    "cubic_channels_last": single("Resize", noise(1, 4, 5, 2), None, floats(1, 2, 2, 1), mode="cubic"),
    "even_response_norm": single("LRN", noise(5, 5, 2, 3), size=4, alpha=0.5),
    "offset_in_32_bits": single("DequantizeLinear", np.int32([7, -900]), np.float32(0.5), np.int32(3), opset=19),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_attributes_that_onnx_runtime_refuses(tmp_path, name):
    assert_outputs_close(written(UNUSUAL[name], tmp_path), by_definition(UNUSUAL[name], tmp_path))


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize("op", ["Conv", "ConvInteger"])
def test_same_padding_with_a_stride_past_the_kernel(tmp_path, op, open_sizes):
    dtype = "float32" if op == "Conv" else "uint8"
    x, weights = values(dtype, 1, 2, 12), values(dtype, 3, 2, 1)
    actual = written(single(op, x, weights, strides=[4], auto_pad="SAME_UPPER"), tmp_path, open_sizes)["y"]
    np.testing.assert_allclose(actual, weights[..., 0].astype(float) @ x[..., ::4], 1e-5)


def test_exact_sums_of_large_bytes_do_not_saturate(tmp_path):
    x, weights = np.full((3, 64), 255, np.uint8), np.full((64, 16), -127, np.int8)
    assert (written(single("MatMulInteger", x, weights), tmp_path)["y"] == 64 * 255 * -127).all()


@pytest.mark.parametrize("shape", [(6, 32), (2, 3, 32)])
@pytest.mark.parametrize(
    ("first", "second"), [("uint8", "uint8"), ("int8", "int8"), ("int8", "int16"), ("int16", "int16")]
)
def test_quantised_dense_layers_come_through_the_optimiser(tmp_path, first, second, shape):
    """Large bytes saturate a product of u8 and i8, and 16 bits must not be rounded to 8."""
    random = np.random.default_rng(0)
    nodes, constants, source = [], {}, "x"
    for layer, dtype in enumerate([first, second, second]):
        constants[f"s{layer}"] = np.float32(4 / np.iinfo(dtype).max)
        constants[f"z{layer}"] = np.array(3 * (first == second), dtype)
        nodes.append(node("QuantizeLinear", f"{source} s{layer} z{layer}", f"q{layer}"))
        if layer == 2:
            break
        constants[f"w{layer}"], constants[f"b{layer}"] = random.integers(-127, 128, (32, 32), np.int8), noise(32) / 4
        nodes += [
            node("DequantizeLinear", f"q{layer} s{layer} z{layer}", f"a{layer}"),
            node("DequantizeLinear", f"w{layer} step zero", f"r{layer}"),
            node("MatMul", f"a{layer} r{layer}", f"p{layer}"),
            node("Add", f"p{layer} b{layer}", source := f"y{layer}"),
        ]
    example = Example(
        nodes, {"x": noise(*shape) * 2}, constants | {"step": np.float32(1 / 1024), "zero": np.int8(0)}, 21
    )
    actual = written(example, tmp_path)["q2"]
    assert_within_steps(actual, run_peer(tmp_path / "source.onnx", example.inputs)["q2"], 2)
