"""Models from ONNX Runtime's own quantisers: their results, their kernels, streaming them, and writing them."""

import numpy as np
import pytest
from onnx_cases import node, run_peer, small
from onnxruntime import quantization

from support import DEVICES, assert_close, assert_outputs_close, noise, save_onnx
from support.integers import PEERS_SATURATE, executed, integer_kernels_of

TYPES = {
    "u8": quantization.QuantType.QUInt8,
    "i8": quantization.QuantType.QInt8,
    "u16": quantization.QuantType.QUInt16,
    "i16": quantization.QuantType.QInt16,
}
PICTURE = (2, 3, 12, 12)


def weights(*shape):
    return noise(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def classifier(path):
    """Five products, a residual, two pools, a join and a gate."""
    nodes = [
        node("Conv", "x w1 b1", "a", pads=[1] * 4),
        node("Relu", "a", "b"),
        node("Pad", "b pads", "c"),
        node("Conv", "c w2 b1", "d", group=8),
        node("Clip", "d low high", "e"),
        node("Add", "b e", "f"),
        node("MaxPool", "f", "g", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "g w3", "h"),
        node("Sigmoid", "h", "i"),
        node("Mul", "h i", "j"),
        node("Concat", "g j", "k", axis=1),
        node("AveragePool", "k", "l", kernel_shape=[3, 3], strides=[3, 3]),
        node("Reshape", "l flat", "m"),
        node("Gemm", "m w4 b4", "n", transB=1),
        node("MatMul", "n w5", "y"),
        node("Softmax", "y", "p"),
    ]
    constants = {"w1": weights(8, 3, 3, 3), "b1": noise(8), "w2": weights(8, 1, 3, 3), "w3": weights(4, 8, 1, 1)}
    constants |= {"w4": weights(16, 48), "b4": noise(16), "w5": weights(16, 10), "flat": np.int64([2, 48])}
    constants |= {"pads": np.int64([0, 0, 1, 1] * 2), "low": np.float32(0), "high": np.float32(2)}
    return save_onnx(path, nodes, {"x": list(PICTURE)}, ["y", "p"], constants, opset=21)


def causal_network(path):
    nodes = [
        node("Conv", "x w1 b1", "a", pads=[2, 0]),
        node("Conv", "a w2", "b", pads=[2, 2], dilations=[2]),
        node("Add", "a b", "c"),
        node("ConvTranspose", "c w3", "y", strides=[2], pads=[1, 1]),
    ]
    constants = {"w1": weights(8, 3, 3), "b1": noise(8), "w2": weights(8, 8, 3), "w3": weights(8, 2, 4)}
    return save_onnx(path, nodes, {"x": [1, 3, "time"]}, ["y"], constants, opset=21)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, shape):
        self.samples = ({"x": noise(*shape, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.samples, None)


def quantised(source, shape, form="QDQ", activations="u8", per_channel=True, reduce_range=False, **extra):
    target = source.with_name("quantised.onnx")
    quantization.quantize_static(
        source,
        target,
        Samples(shape),
        quant_format=quantization.QuantFormat[form],
        activation_type=TYPES[activations],
        weight_type=TYPES["i8"],
        per_channel=per_channel,
        reduce_range=reduce_range,
        extra_options=extra,
    )
    return target


def assert_agree(actual, expected):
    """A step of 8 bits is under 1% of the largest value, and one tie that goes the other way early on moves a few."""
    assert_outputs_close(actual, expected, 0.025)


STATIC = {
    "qdq_u8": {},
    "qdq_i8_per_tensor": {"activations": "i8", "per_channel": False},
    "qdq_with_relu_kept": {"activations": "i8", "ActivationSymmetric": True, "QDQKeepRemovableActivations": True},
    "qdq_with_float_weights": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True},
    "qdq_i16": {"activations": "i16"},
    "qdq_u16": {"activations": "u16"},
    # Weights of 7 bits cannot saturate.
    "qlinear": {"form": "QOperator", "reduce_range": PEERS_SATURATE},
}


@pytest.mark.parametrize("options", STATIC.values(), ids=STATIC)
def test_static_quantisation(brink, tmp_path, options):
    model = quantised(classifier(tmp_path / "float.onnx"), PICTURE, **options)
    inputs = {"x": noise(*PICTURE)}
    expected = run_peer(model, inputs)
    for device in DEVICES:
        assert_agree(brink.run(model, inputs, device=device), expected)
    assert_agree(run_peer(brink.convert(model, "onnx"), inputs), expected)

    for form in model, brink.convert(model, "xml"):
        assert_agree(brink.run(form, inputs), expected)
        steps = executed(brink, form)
        assert integer_kernels_of(steps) == 5
        assert {step["op"] for step in steps if step["precision"] == "f32"} <= {"QuantizeLinear", "Softmax"}
        assert not {"Pad", "Relu", "Clip", "Sigmoid", "Mul"} & {step["op"] for step in steps}


@pytest.mark.peers
@pytest.mark.parametrize("activations", ["u8", "i8"])
def test_openvino_runs_the_written_model_in_integers(brink, tmp_path, activations):
    from ir.ir_peer import core

    model = quantised(classifier(tmp_path / "float.onnx"), PICTURE, activations=activations, reduce_range=True)
    inputs = {"x": noise(*PICTURE)}
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = core().compile_model(brink.convert(model, "xml"), "CPU", settings)
    assert_agree({port.any_name: array for port, array in compiled(inputs).items()}, run_peer(model, inputs))
    layers = [op.get_rt_info() for op in compiled.get_runtime_model().get_ops()]
    kinds = {
        layer["runtimePrecision"].astype(str) for layer in layers if layer["layerType"].astype(str) == "Convolution"
    }
    assert kinds & {"u8", "i8"}


@pytest.mark.parametrize("activations", ["u8", "i16"])
def test_a_stream_keeps_integer_kernels_and_state(brink, tmp_path, activations):
    model = quantised(causal_network(tmp_path / "float.onnx"), (1, 3, 40), activations=activations, per_channel=False)
    inputs = {"x": noise(1, 3, 41)}
    flags = ["--axis", "2", "--chunk", "4"]
    for device in DEVICES:
        whole = brink.run(model, inputs, device=device)
        assert_outputs_close(brink.run(model, inputs, *flags, device=device, command="stream"), whole, 0)

    written = brink.convert(model, "xml", "--stream=2", "--chunk=4")
    steps = executed(brink, written)
    assert integer_kernels_of(steps) == 3
    assert [step["precision"] for step in steps if step["op"] == "Add" and step["precision"] == "f32"] == []
    histories = [state for state in brink.json("inspect", written)["state"] if "history" in state["name"]]
    assert {state["type"] for state in histories} == {activations}


def test_dynamic_quantisation(brink, tmp_path):
    model = tmp_path / "dynamic.onnx"
    quantization.quantize_dynamic(classifier(tmp_path / "float.onnx"), model, weight_type=TYPES["u8"])
    inputs = {"x": noise(*PICTURE)}
    expected = run_peer(model, inputs)
    for device in DEVICES:
        assert_agree(brink.run(model, inputs, device=device), expected)
    assert_agree(run_peer(brink.convert(model, "onnx"), inputs), expected)
    assert_agree(brink.run(brink.convert(model, "xml"), inputs), expected)
    steps = executed(brink, model)
    assert integer_kernels_of(steps) == 5
    assert [step["op"] for step in steps if step["kernel"] == "reference"] == []


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantised_lstm(brink, tmp_path, per_channel):
    nodes = [node("LSTM", "x w r b", "y", hidden_size=8, direction="bidirectional")]
    constants = {"w": noise(2, 32, 6) / 3, "r": noise(2, 32, 8) / 3, "b": noise(2, 64)}
    source = save_onnx(tmp_path / "float.onnx", nodes, {"x": [5, 1, 6]}, ["y"], constants)
    quantization.quantize_dynamic(source, tmp_path / "dynamic.onnx", per_channel=per_channel, reduce_range=True)
    inputs = {"x": noise(5, 1, 6)}
    assert_agree(brink.run("dynamic.onnx", inputs), run_peer(tmp_path / "dynamic.onnx", inputs))


@pytest.mark.parametrize("zero_is_known", [True, False])
@pytest.mark.parametrize("op", ["ConvInteger", "MatMulInteger"])
def test_integer_operators_are_exact(brink, tmp_path, op, zero_is_known):
    """The sums are too large for a float to hold."""
    is_conv = op == "ConvInteger"
    x, w = (
        small(np.uint8, *shape) + 155 for shape in ([(1, 90, 5, 5), (6, 90, 3, 3)] if is_conv else [(3, 900), (900, 6)])
    )
    zero = {"zero": np.array(7, np.uint8)}
    inputs = {"x": x} | ({} if zero_is_known else zero)
    constants = {"w": w, "w_zero": np.uint8(3) if is_conv else small(np.uint8, 6) // 9} | (
        zero if zero_is_known else {}
    )
    nodes = [node(op, "x w zero w_zero", **({"pads": [1, 0, 2, 1], "strides": [2, 1]} if is_conv else {}))]
    types = {name: (array.dtype, array.shape) for name, array in inputs.items()}
    model = save_onnx(tmp_path / "m.onnx", nodes, types, ["y"], constants)
    expected = run_peer(model, inputs)["y"]
    assert expected.max() > 2**24
    for device in DEVICES:
        assert_close(brink.run(model, inputs, device=device)["y"], expected)
    assert_close(run_peer(brink.convert(model, "onnx"), inputs)["y"], expected)
    assert_close(brink.run(brink.convert(model, "xml"), inputs)["y"], expected)
    assert integer_kernels_of(executed(brink, model)) == 1


@pytest.mark.parametrize("bias_shape", [(3,), (1,), (1, 3), (2, 3), (2, 1)])
def test_the_bias_of_qgemm_broadcasts(brink, tmp_path, bias_shape):
    constants = {
        "xs": np.float32(0.05),
        "xz": np.uint8(9),
        "w": small(np.int8, 3, 8),
        "b": small(np.int32, *bias_shape) * 99,
    }
    constants |= {"ws": np.float32([0.01, 0.02, 0.03]), "wz": np.zeros(3, np.int8)}
    nodes = [node("QGemm", "x xs xz w ws wz b", transB=1, domain="com.microsoft")]
    model = save_onnx(tmp_path / "m.onnx", nodes, {"x": (np.uint8, [2, 8])}, ["y"], constants)
    inputs = {"x": small(np.uint8, 2, 8)}
    assert_outputs_close(brink.run(model, inputs), run_peer(model, inputs))
    assert integer_kernels_of(executed(brink, model)) == 1


def test_qlinear_where(brink, tmp_path):
    constants = {"b": small(np.uint8, 8), "zero": np.uint8(9), "s1": np.float32(0.051), "s2": np.float32(0.0313)}
    nodes = [node("QLinearWhere", "c a s1 zero b s2 zero s1 zero", domain="com.microsoft")]
    inputs = {"c": noise(2, 8) > 0, "a": small(np.uint8, 2, 8)}
    types = {name: (array.dtype, array.shape) for name, array in inputs.items()}
    model = save_onnx(tmp_path / "m.onnx", nodes, types, ["y"], constants)
    assert_outputs_close(brink.run(model, inputs), run_peer(model, inputs))


@pytest.mark.parametrize(("shape", "groups", "axis"), [((6, 4), 2, 1), ((6, 1), 6, 0), ((6, 3), 6, 1), ((6, 4), 2, 0)])
def test_a_grouped_transposed_convolution_with_a_scale_for_each_channel(brink, shape, groups, axis):
    nodes = [
        node("QuantizeLinear", "x step zero", "levels"),
        node("DequantizeLinear", "levels step zero", "reals"),
        node("DequantizeLinear", "stored steps", "w", axis=axis),
        node("ConvTranspose", "reals w b", "y", group=groups, strides=[2]),
    ]
    constants = {"step": np.float32(0.03), "zero": np.uint8(120), "b": noise(shape[1] * groups)}
    constants |= {"stored": (noise(*shape, 3) * 30).astype(np.int8), "steps": np.exp(noise(shape[axis])) / 100}
    model = save_onnx(brink.folder / "model.onnx", nodes, {"x": [2, 6, 9]}, ["y"], constants)
    inputs = {"x": noise(2, 6, 9)}
    assert_outputs_close(brink.run(model, inputs), run_peer(model, inputs))
    kernel = next(step["kernel"] for step in executed(brink, model) if step["op"] == "ConvTranspose")
    sums_across_scales = axis == 0 and groups < shape[0]
    assert kernel.startswith("integer_") != sums_across_scales
