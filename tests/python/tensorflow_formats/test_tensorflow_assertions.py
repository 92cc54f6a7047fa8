"""A graph that fails an assertion in TensorFlow gives no result in brink, nor in the files that brink writes."""

import numpy as np
import onnxruntime
import pytest
from text_graph import const, node, placeholder, save

import brink
from support import DEVICES, assert_close, noise

GOOD = np.float32([[1, 2], [3, 4], [5, 6]])
NEGATIVE = np.float32([[1, 2], [3, -4], [5, 6]])
AXES = const("axes", [2], "int_val: [0, 1]", dtype="DT_INT32")
POSITIVE = (
    placeholder("x", -1, 2),
    const("zero", [], "float_val: 0"),
    AXES,
    node("above", "Greater", "x", "zero"),
    node("all", "All", "above", "axes"),
    const("text", [], 'string_val: "x must be positive"', dtype="DT_STRING"),
    node("check", "Assert", "all", "text"),
    node("doubled", "Add", "x", "x"),
    const("one", [], "float_val: 1", "^check"),
    node("y", "Add", "doubled", "one"),
)
THREE_ROWS = (
    placeholder("x", -1, 2),
    node("check", "EnsureShape", "x", shape="shape { dim { size: 3 } dim { size: -1 } }"),
    node("y", "Neg", "check"),
)


@pytest.mark.parametrize("device", DEVICES)
def test_failure_names_the_node_and_its_message(tmp_path, device):
    compiled = brink.compile(save(tmp_path, *POSITIVE), device)
    with pytest.raises(brink.InvalidArgumentError, match=r"'check' \(Assert\).*x must be positive"):
        compiled(NEGATIVE)
    assert_close(compiled(GOOD), GOOD * 2 + 1)


def test_only_what_the_outputs_wait_for_is_checked(tmp_path):
    path = save(tmp_path, *POSITIVE)
    assert_close(brink.load(path, outputs="doubled").compile()(NEGATIVE), NEGATIVE * 2)
    with pytest.raises(brink.InvalidArgumentError, match="'check'"):
        brink.load(path, outputs=["doubled:0", "y"]).compile()(NEGATIVE)


def test_assertion_can_be_frozen_or_cut_off(tmp_path):
    path = save(tmp_path, *POSITIVE)
    assert_close(brink.load(path, inputs=brink.Input("check", frozen=True)).compile()(NEGATIVE), NEGATIVE * 2 + 1)
    cut = brink.load(path, inputs="doubled")
    assert [port.name for port in cut.inputs] == ["doubled"]
    assert_close(cut.compile()(NEGATIVE), NEGATIVE + 1)


def test_assertion_on_known_sizes_is_settled_ahead_of_time(tmp_path):
    path = save(tmp_path, *THREE_ROWS)
    with pytest.raises(brink.InvalidArgumentError, match=r"'check'.*shape \[3,\?\]"):
        brink.compile(path)(GOOD[:2])
    with pytest.raises(brink.InvalidArgumentError, match=r"'check'.*whatever the inputs are"):
        brink.load(path, inputs={"x": [2, 2]}).save(tmp_path / "two.onnx")
    brink.load(path, inputs={"x": [3, 2]}).save(tmp_path / "three.onnx")
    assert brink.load(tmp_path / "three.onnx").operator_counts == {"Neg": 1}


@pytest.mark.parametrize("suffix", ["onnx", "xml"])
def test_written_files_keep_the_assertion(tmp_path, suffix):
    written = tmp_path / f"written.{suffix}"
    brink.load(save(tmp_path, *POSITIVE)).save(written)
    assert_close(brink.compile(written)(GOOD), GOOD * 2 + 1)
    with pytest.raises(brink.Error, match="check"):
        brink.compile(written)(NEGATIVE)


@pytest.mark.parametrize("chunk", [1, 4])
def test_streams_check_each_real_frame(tmp_path, chunk):
    """The zeros that fill the last chunk would fail."""
    compiled = brink.load(save(tmp_path, *POSITIVE)).streaming(0, chunk).compile()
    stream = compiled.create_stream()
    assert_close(np.concatenate([stream.push(GOOD), stream.flush()]), GOOD * 2 + 1)
    stream = compiled.create_stream()
    with pytest.raises(brink.InvalidArgumentError, match="'check'"):
        stream.push(np.concatenate([GOOD, NEGATIVE, GOOD]))


def test_check_numerics_between_layers(tmp_path):
    path = save(
        tmp_path,
        placeholder("x", 1, -1, 1, 2),
        const("w", [3, 1, 2, 2], "float_val: 0.5"),
        node("sums", "Conv2D", "x", "w", strides="list { i: [1, 1, 1, 1] }", padding='s: "SAME"'),
        node("check", "CheckNumerics", "sums", message='s: "sums"'),
        node("y", "Relu", "check"),
    )
    x = noise(1, 9, 1, 2)
    expected = np.convolve(x.sum(-1).ravel() / 2, np.ones(3, np.float32), "same").clip(0).repeat(2).reshape(x.shape)
    stream = brink.load(path).streaming(1, 2).compile().create_stream()
    assert_close(np.concatenate([stream.push(x), stream.flush()], 1), expected)
    x[0, 4] = -np.inf
    with pytest.raises(brink.InvalidArgumentError, match=r"'check' \(CheckNumerics\).*infinity: sums"):
        brink.compile(path)(x)


def forms(tf):
    """Each gives a result for GOOD. For NEGATIVE, those whose names start with 'idle' do too."""

    def checked(x):
        with tf.control_dependencies([tf.debugging.assert_positive(x)]):
            return x * 2

    def in_branch(x, taken):
        return tf.cond(x[0, 0] > (0 if taken else 9), lambda: checked(x - 0.5), lambda: x)

    def in_loop(x, count):
        return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, checked(y + 1)), (0, x))[1]

    def before_loop(x):
        with tf.control_dependencies([tf.debugging.assert_positive(x)]):
            return tf.while_loop(lambda y: y[0, 0] < 4, lambda y: [y + 1], [x])[0]

    def unreachable():
        with tf.control_dependencies([tf.Assert(False, ["no such case"])]):
            return tf.zeros([3, 2])

    def side_effect(x):
        tf.debugging.assert_positive(x)

    def after_side_effect(x):
        tf.function(side_effect, autograph=False)(x)
        return x + 1

    return {
        "guarded": checked,
        "numerics": lambda x: tf.debugging.check_numerics(tf.sqrt(x), "root") + x,
        "branch": lambda x: in_branch(x, True),
        "idle_branch": lambda x: in_branch(x, False),
        "nested": lambda x: tf.cond(x[0, 1] > 0, lambda: in_branch(x, True), lambda: -x),
        "case": lambda x: tf.switch_case(tf.cast(x[0, 0], tf.int32), [lambda: x, lambda: checked(x)]),
        "unreachable": lambda x: tf.cond(x[1, 1] > 0, lambda: x, unreachable),
        "loop": lambda x: in_loop(x, 2),
        "idle_loop": lambda x: in_loop(x, tf.cast(x[0, 0], tf.int32) - 1),
        "condition": lambda x: tf.while_loop(lambda y: checked(y)[0, 0] < 9, lambda y: [y * 2], [x])[0],
        "before_loop": before_loop,
        "call": tf.function(checked, autograph=False),
        "side_effect": tf.function(after_side_effect, autograph=False),
    }


def graph_defs(tf, name):
    """As TensorFlow 1 and 2 write it, and as freezing lowers the latter."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    v1, form = tf.compat.v1, forms(tf)[name]
    for choose in (v1.disable_control_flow_v2, v1.enable_control_flow_v2):
        choose()
        with tf.Graph().as_default() as graph:
            tf.identity(form(v1.placeholder(tf.float32, GOOD.shape, "x")), "Identity")
        yield graph.as_graph_def()
    function = tf.function(lambda x: form(x), autograph=False).get_concrete_function(tf.TensorSpec(GOOD.shape))
    if name != "case":  # Freezing makes it a _SwitchN, which brink refuses.
        yield convert_variables_to_constants_v2(function, lower_control_flow=True).graph.as_graph_def()


def outcome(run, x, errors):
    try:
        return np.asarray(run(x), np.float64).round(4).tolist()
    except errors:
        return "fails"


@pytest.mark.peers
@pytest.mark.parametrize(
    "name",
    [
        "guarded",
        "numerics",
        "branch",
        "idle_branch",
        "nested",
        "case",
        "unreachable",
        "loop",
        "idle_loop",
        "condition",
        "before_loop",
        "call",
        "side_effect",
    ],
)
def test_assertions_fail_where_tensorflow_fails(tmp_path, name):
    import openvino
    import tensorflow as tf
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException

    for graph_def in list(graph_defs(tf, name)):
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            tf.import_graph_def(graph_def, name="")
            in_tensorflow = session.make_callable("Identity:0", ["x:0"])
            expected = [outcome(in_tensorflow, x, tf.errors.InvalidArgumentError) for x in (GOOD, NEGATIVE)]
        assert [result == "fails" for result in expected] == [False, not name.startswith("idle")]

        model = brink.load(graph_def.SerializeToString(), outputs="Identity")
        model.save(tmp_path / "written.onnx")
        model.save(tmp_path / "written.xml")
        onnx = onnxruntime.InferenceSession(tmp_path / "written.onnx")
        ir = openvino.Core().compile_model(tmp_path / "written.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        runs = {device: (model.compile(device), brink.InvalidArgumentError) for device in DEVICES}
        runs["ONNX Runtime"] = (lambda x, onnx=onnx: onnx.run(None, {"x": x})[0], (Fail, RuntimeException))
        runs["OpenVINO"] = (lambda x, ir=ir: ir(x)[0], RuntimeError)
        for runtime, (run, errors) in runs.items():
            assert [outcome(run, x, errors) for x in (GOOD, NEGATIVE)] == expected, runtime
