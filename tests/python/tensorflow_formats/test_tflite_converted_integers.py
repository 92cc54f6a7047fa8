"""Models that TensorFlow's converter has quantised, against LiteRT's reference kernels."""

import numpy as np
import pytest
from test_tflite_integers import assert_all_within, reference_kernels

from support import assert_outputs_close, noise
from support.integers import executed, integer_kernels_of

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def tf():
    import operator_cases

    return operator_cases.tf


def quantise(tf, network, shape, path, bits=8):
    """Its input 'x' and its outputs are integers too."""
    function = tf.function(network, autograph=False).get_concrete_function(tf.TensorSpec(shape, tf.float32, "x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([noise(*shape, seed=seed)] for seed in range(8))
    kinds = tf.lite.OpsSet
    wide = kinds.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
    converter.target_spec.supported_ops = [kinds.TFLITE_BUILTINS_INT8 if bits == 8 else wide]
    converter.inference_input_type = converter.inference_output_type = tf.int8 if bits == 8 else tf.int16
    path.write_bytes(converter.convert())
    return path


def weights(*shape):
    return noise(*shape) / np.float32(np.sqrt(np.prod(shape[:-1])))


def levels(shape, bits=8, seed=0):
    return (noise(*shape, seed=seed).clip(-3, 3) * 2**bits / 8).astype(f"int{bits}")


@pytest.mark.parametrize("bits", [8, 16])
def test_an_encoder_and_decoder(brink, tmp_path, tf, bits):
    def network(x):
        first = tf.nn.relu6(tf.nn.conv2d(tf.pad(x, [[0, 0], [0, 1], [0, 1], [0, 0]]), weights(3, 3, 3, 8), 2, "VALID"))
        y = tf.nn.depthwise_conv2d(first, weights(3, 3, 8, 1), [1] * 4, "SAME", dilations=[2, 2]) + noise(8)
        y = y * tf.sigmoid(y)
        y *= tf.sigmoid(tf.nn.conv2d(tf.reduce_mean(y, [1, 2], True), weights(1, 1, 8, 8), 1, "SAME"))
        y = tf.concat([tf.nn.leaky_relu(y + first), tf.nn.max_pool2d(first, 3, 1, "SAME")], 3)
        y = tf.nn.conv2d_transpose(y, weights(2, 2, 4, 16), [1, 16, 16, 4], 2)
        return tf.nn.softmax(tf.image.resize(y, [32, 32]))

    shape = (1, 16, 16, 3)
    model = quantise(tf, network, shape, tmp_path / "model.tflite", bits)
    inputs = {"x": levels(shape, bits)}
    expected = reference_kernels(model, [inputs])[0]
    assert_outputs_close(brink.run(model, inputs, device="REFERENCE"), expected)
    assert_all_within(brink.run(model, inputs), expected, 4 if bits == 8 else 16)
    steps = executed(brink, model)
    assert integer_kernels_of(steps) == 4
    assert [step["op"] for step in steps if step["kernel"] == "reference"] == []


def test_dilated_convolutions_of_a_sequence_stream(brink, tmp_path, tf):
    def network(x):
        for dilation in 1, 2, 4:
            padded = tf.pad(x, [[0, 0], [2 * dilation, 0], [0, 0]])
            x += tf.nn.relu(tf.nn.conv1d(padded, weights(3, 8, 8), 1, "VALID", dilations=dilation) + noise(8) / 4)
        return x

    shape = (1, 40, 8)
    model = quantise(tf, network, shape, tmp_path / "model.tflite")
    inputs = {"x": levels(shape)}
    streamed = brink.run(model, inputs, "--axis", "1", "--chunk", "1", device="REFERENCE", command="stream")
    assert_outputs_close(streamed, reference_kernels(model, [inputs])[0])
    assert integer_kernels_of(executed(brink, brink.convert(model, "xml", "--stream=1", "--chunk=1"))) == 3


def test_layer_normalisation_and_attention(brink, tmp_path, tf):
    def network(x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        y = (x - mean) * tf.math.rsqrt(variance + 1e-3)
        return tf.nn.softmax(tf.matmul(y, y, transpose_b=True) / 8) @ y

    shape = (2, 6, 16)
    model = quantise(tf, network, shape, tmp_path / "model.tflite")
    inputs = {"x": levels(shape)}
    expected = reference_kernels(model, [inputs])[0]
    assert_outputs_close(brink.run(model, inputs, device="REFERENCE"), expected)
    assert_all_within(brink.run(model, inputs), expected, 4)
