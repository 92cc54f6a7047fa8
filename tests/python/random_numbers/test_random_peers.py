"""The random operators of TensorFlow, TFLite and IR, in files that their own frameworks wrote."""

import numpy as np
import pytest
from distributions import COUNT, assert_follows, assert_frequencies, assert_unrelated, normal, truncated_normal

import brink

pytestmark = pytest.mark.peers

WEIGHTS = np.float32([[1, 2, 5]])
FEED = {"sizes": np.int32([2, COUNT]), "logits": np.log(WEIGHTS)}
CHECKS = {
    "uniform": lambda samples: assert_follows(samples, lambda x: x),
    "normal": lambda samples: assert_follows(samples, normal),
    "truncated": lambda samples: assert_follows(samples, truncated_normal),
    "dice": lambda samples: assert_frequencies(samples + 2, [1] * 6),
    "classes": lambda samples: assert_frequencies(samples, WEIGHTS[0]),
}


def assert_distributions(path, feed, names):
    """Of the file, and of what brink writes for it. Only the outputs called "seeded" repeat in a new request."""
    for suffix in ("onnx", "xml"):
        brink.convert(path, path.with_name(f"written.{suffix}"))
    for file in (path, path.with_name("written.onnx"), path.with_name("written.xml")):
        compiled = brink.compile(file)
        first, second = (dict(zip(names, compiled.create_request()(feed), strict=True)) for _ in range(2))
        assert np.array_equal(first.pop("seeded"), second["seeded"])
        for name, samples in first.items():
            CHECKS[name](samples)
            assert_unrelated(samples, second[name])


def drawn_by(tf, sizes, logits):
    return {
        "classes": tf.raw_ops.Multinomial(logits=logits, num_samples=COUNT),
        "normal": tf.raw_ops.RandomStandardNormal(shape=sizes, dtype=tf.float32),
        "seeded": tf.raw_ops.RandomUniform(shape=sizes, dtype=tf.float32, seed=1 << 40, seed2=3),
        "uniform": tf.raw_ops.RandomUniform(shape=sizes, dtype=tf.float32),
    }


def test_tensorflow(tmp_path):
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        sizes, logits = (tf.compat.v1.placeholder(a.dtype, a.shape, name) for name, a in FEED.items())
        outputs = drawn_by(tf, sizes, logits)
        outputs["dice"] = tf.raw_ops.RandomUniformInt(shape=sizes, minval=-2, maxval=4)
        outputs["truncated"] = tf.raw_ops.TruncatedNormal(shape=sizes, dtype=tf.float32)
        for name, tensor in outputs.items():
            tf.identity(tensor, name)
    for name, samples in tf.compat.v1.Session(graph=graph).run(outputs, {f"{k}:0": a for k, a in FEED.items()}).items():
        CHECKS.get(name, CHECKS["uniform"])(samples)
    (path := tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert_distributions(path, FEED, [port.name for port in brink.load(path).outputs])


def test_tflite(tmp_path):
    import tensorflow as tf

    specs = [tf.TensorSpec(array.shape, array.dtype, name) for name, array in FEED.items()]
    function = tf.function(lambda *inputs: list(drawn_by(tf, *inputs).values())).get_concrete_function(*specs)
    (path := tmp_path / "model.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_concrete_functions([function]).convert()
    )
    assert brink.load(path).operator_counts.keys() == {"MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"}
    assert_distributions(path, FEED, ["classes", "normal", "seeded", "uniform"])


def test_ir(tmp_path):
    import openvino
    from openvino import opset13 as ops

    sizes, weights = ops.parameter([2], np.int32, name="sizes"), ops.parameter([1, 3], np.float32, name="weights")
    outputs = {
        "uniform": ops.random_uniform(sizes, np.float32(0), np.float32(1), "f32", 0, 0),
        "seeded": ops.random_uniform(sizes, np.float32(0), np.float32(1), "f32", 2**40, 2),
        "dice": ops.random_uniform(sizes, np.int32(-2), np.int32(4), "i32", 0, 0),
        "classes": ops.multinomial(weights, np.int64(COUNT), "i64", True, False),
    }
    openvino.save_model(openvino.Model(list(outputs.values()), [sizes, weights]), tmp_path / "model.xml", False)
    assert_distributions(tmp_path / "model.xml", {"sizes": FEED["sizes"], "weights": WEIGHTS}, list(outputs))


def test_ir_draws_classes_without_replacement(tmp_path):
    import openvino
    from openvino import opset13 as ops

    logits = ops.parameter([COUNT, 3], np.float32, name="logits")
    model = openvino.Model([ops.multinomial(logits, np.int64(2), "i32", False, True)], [logits])
    openvino.save_model(model, tmp_path / "model.xml", False)
    pairs = brink.compile(tmp_path / "model.xml", seed=1)(np.repeat(FEED["logits"], COUNT, 0))
    p = WEIGHTS[0] / WEIGHTS.sum()
    chances = [0 if i == j else p[i] * p[j] / (1 - p[i]) for i in range(3) for j in range(3)]
    assert_frequencies(3 * pairs[:, 0] + pairs[:, 1], chances)
