"""Channels-last models as TensorFlow really exports them, against TensorFlow on a longer sequence."""

import pytest

from support import assert_close, noise

pytestmark = pytest.mark.peers


def network(tf):
    def weight(*shape):
        return tf.constant(noise(*shape) / 3)

    def layers(x):
        x = tf.nn.conv1d(tf.pad(x, [[0, 0], [4, 0], [0, 0]]), weight(3, 3, 4), 1, "VALID", dilations=2) + weight(4)
        x = x + tf.nn.relu(tf.nn.conv1d(x, weight(3, 4, 4), 1, "SAME", dilations=3) + weight(4))
        x = tf.nn.max_pool1d(tf.nn.conv1d(x, weight(5, 4, 4), 2, "SAME") + weight(4), 3, 1, "SAME")
        return tf.nn.softmax(tf.tensordot(tf.repeat(x, 2, axis=1), weight(4, 2), 1))

    return layers


@pytest.mark.parametrize("frames", [None, 20])
@pytest.mark.parametrize("suffix", ["pb", "tflite"])
def test_conv1d_layers_stream(brink, suffix, frames):
    import tensorflow as tf

    layers = network(tf)
    function = tf.function(layers, autograph=False).get_concrete_function(tf.TensorSpec([1, frames, 3], name="x"))
    model = brink.folder / f"model.{suffix}"
    if suffix == "pb":
        model.write_bytes(function.graph.as_graph_def().SerializeToString())
    else:
        model.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([function], function).convert())

    x = noise(1, 46, 3)
    name = brink.json("inspect", model)["inputs"][0]["name"]
    [y] = brink.run(model, {name: x}, "--axis=1", "--chunk=4", command="stream").values()
    assert_close(y, layers(x).numpy())
