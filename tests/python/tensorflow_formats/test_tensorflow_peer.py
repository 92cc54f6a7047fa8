"""Graphs that TensorFlow builds and runs, against brink."""

import textwrap

import numpy as np
import onnx
import pytest

from support import DEVICES, assert_outputs_close, noise

pytestmark = pytest.mark.peers

FAMILIES = """
unary positive activations binary integers logic casts reductions cumsum products conv2d conv2d_forms depthwise
conv3d transposed transposed_by_shape pools dilated dilated_1d blocks norms resize shapes joins slices pads gathers
scatters matrices spectrum suppression loop branches new_axes more_unary special_values more_integers more_shapes
updates einsum grouped more_pools argmax_pool patches batch_statistics fused_padding bicubic crops more_suppression
fake_quant dequantize constants passing calls switch_case lists inverse_spectrum complex cepstrum speech_features
block_lstm
""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def cases():
    import operator_cases

    return operator_cases


@pytest.fixture(scope="module")
def tf(cases):
    return cases.tf


def build(cases, case, path, shape_of=lambda array: array.shape):
    """Writes the case's graph. Returns its inputs and TensorFlow's outputs."""
    v1 = cases.v1
    inputs = {name: cases.INPUTS[name] for name in cases.parameters(case)}
    with v1.Graph().as_default() as graph:
        tensors = {name: v1.placeholder(array.dtype, shape_of(array), name) for name, array in inputs.items()}
        outputs = {f"out{i}": v1.identity(y, f"out{i}") for i, y in enumerate(cases.results(case, tensors))}
    path.write_bytes(graph.as_graph_def().SerializeToString())
    # Grappler would only slow these single runs down.
    config = v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})
    with v1.Session(graph=graph, config=config) as session:
        return inputs, session.run(outputs, {tensors[name]: array for name, array in inputs.items()})


def check(brink, model, inputs, expected, *flags, devices=DEVICES):
    for device in devices:
        assert_outputs_close(brink.run(model, inputs, *flags, device=device), expected)


def naming(outputs):
    return "--output", ",".join(outputs)


def test_every_family_is_listed(cases):
    assert list(cases.ALL) == FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("sizes", ["known", "unknown"])
def test_operators(brink, tmp_path, cases, family, sizes):
    shape_of = (lambda array: array.shape) if sizes == "known" else (lambda array: [None] * array.ndim)
    inputs, expected = build(cases, cases.ALL[family], tmp_path / "model.pb", shape_of)
    check(brink, "model.pb", inputs, expected, *naming(expected))
    # IR needs known sizes for TensorFlow's half-pixel bicubic, and for the rank of a GatherNd.
    for target in ["onnx"] if family in ("bicubic", "gathers") and sizes == "unknown" else ["onnx", "xml"]:
        check(brink, brink.convert("model.pb", target, *naming(expected)), inputs, expected, devices=["CPU"])


@pytest.mark.parametrize(
    "family", ["conv2d", "depthwise", "transposed_by_shape", "pools", "resize", "pads", "norms", "dilated", "new_axes"]
)
def test_placeholders_without_a_shape(brink, tmp_path, cases, family):
    inputs, expected = build(cases, cases.ALL[family], tmp_path / "model.pb", lambda array: None)
    check(brink, "model.pb", inputs, expected)


@pytest.mark.parametrize("family", ["loop", "branches", "switch_case", "lists"])
def test_control_flow_of_tensorflow_1(brink, tmp_path, cases, family):
    cases.v1.disable_control_flow_v2()
    try:
        inputs, expected = build(cases, cases.ALL[family], tmp_path / "model.pb")
    finally:
        cases.v1.enable_control_flow_v2()
    assert family == "switch_case" or b"Merge" in (tmp_path / "model.pb").read_bytes()
    check(brink, "model.pb", inputs, expected, *naming(expected))


@pytest.mark.parametrize("family", ["constants", "calls", "conv2d_forms", "dequantize", "loop", "complex"])
def test_text_form(brink, tmp_path, cases, family):
    inputs, expected = build(cases, cases.ALL[family], tmp_path / "model.pb")
    (tmp_path / "model.pbtxt").write_text(str(cases.v1.GraphDef.FromString((tmp_path / "model.pb").read_bytes())))
    check(brink, "model.pbtxt", inputs, expected, *naming(expected), devices=["REFERENCE"])


@pytest.mark.parametrize("family", ["dilated", "dilated_1d"])
@pytest.mark.parametrize("sizes", ["known", "unknown"])
def test_space_to_batch_becomes_dilation(brink, tmp_path, cases, family, sizes):
    def shape_of(array):
        return array.shape if sizes == "known" else [*[None] * (array.ndim - 1), array.shape[-1]]

    _, expected = build(cases, cases.COMMON[family], tmp_path / "model.pb", shape_of)
    nodes = onnx.load(brink.convert("model.pb", "onnx")).graph.node
    dilations = [a.ints for node in nodes for a in node.attribute if a.name == "dilations" and max(a.ints) > 1]
    assert len(dilations) == len(expected)
    assert sizes == "unknown" or "Pad" not in [node.op_type for node in nodes]


def test_dropout_that_keeps_everything(brink, tmp_path, cases, tf):
    v1 = cases.v1
    with tf.Graph().as_default() as graph:
        x, keep = v1.placeholder(tf.float32, [None, 6], "x"), v1.placeholder(tf.float32, [], "keep_prob")
        old = x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x), 0.0, tf.constant(1.0)))
        tf.identity(tf.nn.dropout(old, 1 - keep), "y")
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    check(brink, "model.pb", {"x": noise(2, 6)}, {"y": noise(2, 6)}, "--input", "keep_prob->1", "--output", "y")
    flags = ["--input", "keep_prob->0.5", "--output", "y", "--seed", "1"]
    twice_halved = brink.run("model.pb", {"x": np.ones((2000, 6), np.float32)}, *flags)["y"]
    assert set(np.unique(twice_halved)) == {0, 4} and abs(twice_halved.mean() - 1) < 0.1


def test_channels_first(brink, tmp_path, cases, tf):
    """TensorFlow's own CPU kernels lack NCHW, so the channels-last twin gives the expected values."""

    def network(x, layout):
        def at(*values):
            return [1, *values, 1] if layout == "NHWC" else [1, 1, *values]

        x = tf.nn.bias_add(
            tf.nn.conv2d(x, cases.weights(3, 2, 4, 4), at(2, 1), "SAME", layout), cases.weights(4), layout
        )
        x = tf.nn.depthwise_conv2d(x, cases.weights(2, 2, 4, 2), at(1, 1), "VALID", layout)
        x = cases.normalised(x, 8, is_training=False, data_format=layout).y
        x = tf.nn.depth_to_space(tf.nn.avg_pool2d(x, at(2, 3), at(1, 2), "SAME", layout), 2, data_format=layout)
        sizes = [2, 12, 15, 3] if layout == "NHWC" else [2, 3, 12, 15]
        return tf.nn.conv2d_transpose(x, cases.weights(3, 3, 3, 2), sizes, at(2, 2), "SAME", layout)

    inputs, expected = build(cases, lambda x: network(x, "NHWC"), tmp_path / "model.pb")
    with tf.Graph().as_default() as graph:
        x = tf.transpose(cases.v1.placeholder(tf.float32, inputs["x"].shape, "x"), [0, 3, 1, 2])
        tf.transpose(network(x, "NCHW"), [0, 2, 3, 1], name="out0")
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    check(brink, "model.pb", inputs, expected)


def test_operators_that_grappler_fused(brink, tmp_path, cases, tf):
    from tensorflow.python.grappler import tf_optimizer

    def network(x, m):
        y = tf.nn.leaky_relu(tf.nn.bias_add(cases.convolved(x), cases.weights(5)), 0.3)
        z = tf.nn.relu6(cases.normalised(cases.convolved(x * 2), 5, is_training=False).y)
        return y, z, tf.nn.elu(tf.nn.bias_add(m @ cases.weights(6, 3), cases.weights(3)))

    inputs, expected = build(cases, network, tmp_path / "model.pb")
    with tf.Graph().as_default() as graph, tf.device("/device:CPU:0"):
        tf.import_graph_def(cases.v1.GraphDef.FromString((tmp_path / "model.pb").read_bytes()), name="")
        for name in expected:
            graph.add_to_collection("train_op", graph.get_operation_by_name(name))
        meta_graph = cases.v1.train.export_meta_graph()
    config = cases.v1.ConfigProto(graph_options={"rewrite_options": {"optimizers": ["remap"], "min_graph_nodes": -1}})
    fused = tf_optimizer.OptimizeGraph(config, meta_graph)
    assert {"_FusedConv2D", "_FusedMatMul"} <= {node.op for node in fused.node}
    (tmp_path / "model.pb").write_bytes(fused.SerializeToString())
    check(brink, "model.pb", inputs, expected)


def test_fused_padding_of_a_batch(brink, tmp_path, cases, tf):
    """After the first sample TensorFlow's fused kernel is wrong, so the unfused operators give the answer."""
    pads, kernel = [[0, 0], [1, 1], [2, 1], [0, 0]], cases.weights(3, 3, 4, 5)

    def fused(x):
        return cases.raw.FusedPadConv2D(
            input=x, paddings=pads, filter=kernel, mode="REFLECT", strides=[1] * 4, padding="VALID"
        )

    inputs, _ = build(cases, fused, tmp_path / "model.pb")
    expected = tf.nn.conv2d(np.pad(inputs["x"], pads, "reflect"), kernel, 1, "VALID").numpy()
    check(brink, "model.pb", inputs, {"out0": expected})


@pytest.mark.parametrize("lowered", [False, True])
def test_frozen_keras_model(brink, tmp_path, tf, lowered):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            layers.Input((12, 3)),
            layers.Conv1D(4, 3, padding="causal", dilation_rate=2),
            layers.BatchNormalization(),
            layers.Bidirectional(layers.LSTM(5, return_sequences=True)),
            layers.LayerNormalization(),
            layers.GRU(4),
            layers.Dense(3, activation="softmax"),
        ]
    )
    function = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec([None, 12, 3]))
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=lowered)
    (tmp_path / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    x = noise(2, 12, 3)
    check(brink, "model.pb", {"x": x}, {"Identity": function(x).numpy()})


def run_hint(message, folder, monkeypatch):
    """Runs the Python that a message ends with."""
    code = textwrap.dedent(message.split("frozen.pb:\n")[1]).replace("OUTPUT_NODE", "y")
    monkeypatch.chdir(folder)
    exec(code, {})


def test_a_function_without_its_variables_is_refused(brink, tmp_path, tf):
    module = tf.Module()
    module.scale = tf.Variable([2.0, 3.0])
    serve = tf.function(lambda x: x * module.scale, input_signature=[tf.TensorSpec([2])])
    (tmp_path / "function.pb").write_bytes(serve.get_concrete_function().graph.as_graph_def().SerializeToString())
    brink.refuses("inspect", "function.pb", saying=["is a variable", "tf.saved_model.save"])


def test_checkpoint_is_told_how_to_freeze(brink, tmp_path, cases, tf, monkeypatch):
    v1 = cases.v1
    with v1.Session(graph=tf.Graph()) as session:
        tf.multiply(v1.placeholder(tf.float32, [2], "x"), v1.Variable([2.0, 3.0], name="scale"), "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "run/model.ckpt"))
        (tmp_path / "graph.pb").write_bytes(session.graph_def.SerializeToString())
    for path in ("run", *(f"run/model.ckpt{end}" for end in ("", ".meta", ".index", ".data-00000-of-00001"))):
        run_hint(brink.refuses("inspect", path, saying="checkpoint"), tmp_path, monkeypatch)
        check(brink, "frozen.pb", {"x": np.float32([1, 10])}, {"y": np.float32([2, 30])}, devices=["REFERENCE"])
        (tmp_path / "frozen.pb").unlink()
    brink.refuses("inspect", "graph.pb", saying=["'scale'", "is a variable", "convert_variables_to_constants"])
