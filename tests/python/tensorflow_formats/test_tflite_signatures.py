"""What TensorFlow's converter writes beside the builtins: signatures, Flex operators, and inputs without a rank."""

import numpy as np
import pytest

import brink as package
from support import DEVICES, assert_close, assert_outputs_close, noise

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def tf():
    import tensorflow

    return tensorflow


def traced(tf, function, *shape, ranked=True):
    return tf.function(function, autograph=False).get_concrete_function(
        tf.TensorSpec(shape if ranked else None, name="x")
    )


def converted(tf, folder):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    converter._experimental_lower_tensor_list_ops = False
    return converter.convert()


@pytest.fixture(scope="module")
def module(tf, tmp_path_factory):
    """One file with a signature for each subject."""
    m, folder = tf.Module(), tmp_path_factory.mktemp("signatures")
    m.lstm = tf.keras.layers.LSTM(3, return_sequences=True)
    m.lstm.build((None, None, 4))
    m.weights = [variable.value for variable in m.lstm.variables]

    def doublings(x):
        start = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        step = lambda y, array: (y * 2, array.write(array.size(), y))  # noqa: E731
        return {"y": tf.while_loop(lambda y, _: tf.reduce_max(abs(y)) < 100, step, (x, start))[1].stack()}

    def read_text(x):
        decoded = tf.nn.ctc_greedy_decoder(tf.math.erf(x), tf.fill(tf.shape(x)[1:2], tf.shape(x)[0]))[0][0]
        return {"text": tf.sparse.to_dense(decoded, -1)}

    m.functions = {
        "any_rank": traced(tf, lambda x: {"y": tf.nn.relu(x) + 1}, ranked=False),
        "convolve": traced(tf, lambda x: {"y": tf.nn.conv2d(x, noise(2, 2, 4, 3), 1, "SAME")}, ranked=False),
        "doublings": traced(tf, doublings, None, 4),
        "lstm": traced(tf, lambda x: {"y": m.lstm(x)}, None, None, 4),
        "read_text": traced(tf, read_text, None, None, 4),
        "scalar": traced(tf, lambda x: {"x": x * 2, "same": x}),
    }
    tf.saved_model.save(m, folder, signatures=dict(m.functions))
    m.path = folder / "model.tflite"
    m.path.write_bytes(converted(tf, folder))
    return m


@pytest.mark.parametrize(
    ("signature", "shapes"),
    [
        ("any_rank", [(), (2, 3, 4)]),
        ("convolve", [(1, 3, 5, 4)]),
        ("doublings", [(2, 4)]),
        ("lstm", [(2, 5, 4), (1, 1, 4)]),
        ("read_text", [(9, 2, 4)]),
    ],
)
def test_each_signature_gives_what_was_converted(tmp_path, module, signature, shapes):
    """LiteRT's package cannot run Flex operators."""
    model = package.load(module.path, signature=signature)
    assert signature in ("any_rank", "convolve") or any(op.startswith("Flex") for op in model.operator_counts)
    model.save(tmp_path / "model.onnx")
    for compiled in [*map(model.compile, DEVICES), package.compile(tmp_path / "model.onnx")]:
        for shape in shapes:
            x = np.asarray(noise(1, *shape)[0])
            expected = {name: np.asarray(y) for name, y in module.functions[signature](x).items()}
            assert_outputs_close(compiled.infer({"x": x}), expected)


def test_a_rank_is_open_only_where_the_file_leaves_it_so(module):
    shapes = {name: package.load(module.path, signature=name).inputs[0].shape for name in module.functions}
    assert (shapes["any_rank"], shapes["scalar"], len(shapes["convolve"])) == (None, (), 4)


def test_the_tool_lists_and_chooses(brink, module):
    from ai_edge_litert.interpreter import Interpreter

    listed = list(Interpreter(str(module.path)).get_signature_list())
    report = brink.json("inspect", module.path)
    assert (sorted(report["signatures"]), report["signature"]) == (sorted(listed), "any_rank")
    assert report["inputs"][0]["name"] == "any_rank_x"
    assert "any_rank (shown), convolve" in brink("inspect", module.path).stdout
    results = brink.run(module.path, {"x": np.float32(3)}, "--signature", "scalar")
    assert_close(results.pop("x_out"), np.float32(6))
    assert_outputs_close(results, {"same": np.float32(3)})
    brink.refuses(
        "inspect", module.path, "--signature", "other", saying=["no signature 'other'", "--signature any_rank"]
    )
