"""Offloading to TensorFlow and LiteRT. TensorFlow takes seconds to start, so each of its models holds many cases."""

import numpy as np
import pytest
from offload_support import AUTO, FIXTURES, check_division_of_work, executed_steps, onnx_runtime, pieces_in

from benchmarks.twin_networks import OnnxTwin, TensorFlowTwin, sample_image, tiny_yolov3
from support import assert_close, assert_outputs_close, noise
from tensorflow_formats.flat_model import FlatModel, byte

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def tf():
    import tensorflow

    return tensorflow


def freeze(tf, graph, path, inputs, outputs):
    """Writes the graph, and returns what TensorFlow computes."""
    path.write_bytes(graph.as_graph_def().SerializeToString())
    with tf.compat.v1.Session(graph=graph) as session:
        return session.run({name: f"{name}:0" for name in outputs}, {f"{k}:0": x for k, x in inputs.items()})


def litert(path, inputs):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    for port in interpreter.get_input_details():
        interpreter.resize_tensor_input(port["index"], inputs[port["name"]].shape)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], inputs[port["name"]])
    interpreter.invoke()
    return {port["name"]: interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()}


def to_tflite(tf, function, specs, path, **settings):
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
    for name, value in settings.items():
        setattr(converter, name, value)
    path.write_bytes(converter.convert())
    return path


def test_operators_that_brink_lacks_match_tensorflow(brink, tf):
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [1, 6, 6, 3], "x")
        features = tf.nn.relu(tf.nn.conv2d(x, noise(3, 3, 3, 4), 1, "SAME"))
        gamma = tf.math.digamma(tf.math.lgamma(features + 3, "lgamma"), "digamma")
        tf.identity(tf.nn.conv2d(gamma, noise(1, 1, 4, 2), 1, "SAME"), "y")
    inputs = {"x": noise(1, 6, 6, 3)}
    expected = freeze(tf, graph, brink.folder / "model.pb", inputs, ["y"])
    brink.refuses("convert", "model.pb", saying="offload to TensorFlow: brink run model.pb --offload auto")
    assert_outputs_close(brink.run("model.pb", inputs, *AUTO), expected)
    check_division_of_work(executed_steps(brink, "model.pb", *AUTO), "TensorFlow", ["lgamma", "digamma"])


def test_awkward_tensorflow_pieces_survive_conversion(brink, tf):
    v1 = tf.compat.v1

    @tf.function(autograph=False)
    def factors(matrix):
        q, r = tf.linalg.qr(matrix)
        return tf.linalg.matmul(r, r) + q  # The second output is read first.

    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        which = v1.placeholder(tf.bool, [], "which")
        values, places = tf.unique(tf.round(tf.reshape(x, [-1])))
        words = tf.reshape(tf.strings.as_string(tf.cast(x * 100, tf.int32)), [-1])
        spectrum = tf.signal.fft(tf.complex(x, x * x))
        quantised = tf.quantization.quantize(x, -4.0, 4.0, tf.quint8)
        scatter = tf.linalg.matmul(x, x, transpose_a=True) + tf.eye(4)
        results = {
            "data_dependent": tf.gather(values * 2, places),
            "strings": tf.strings.length(tf.strings.join([words, tf.constant("!")])) + 1,
            "complex": tf.math.real(tf.math.asinh(spectrum)),
            "quantised": tf.cast(tf.bitcast(quantised.output, tf.uint8), tf.float32),
            "function": factors(scatter),
            "loop": tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.math.lgamma(y * y + 2)), (0, x))[1],
            "after_dropout": tf.math.digamma(tf.floor(1 + tf.random.uniform([4])) * x * x + 1),
        }
        v1.disable_control_flow_v2()
        try:
            results["switch"] = tf.cond(which, lambda: tf.math.cumprod(x) + 1, lambda: tf.math.lgamma(x * x + 3))
            results["frames"] = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.math.cumprod(y)), (0, x))[1]
        finally:
            v1.enable_control_flow_v2()
        outputs = [tf.identity(tensor, f"out/{name}").op.name for name, tensor in results.items()]
    inputs = {"x": noise(5, 4), "which": np.array(False)}
    expected = freeze(tf, graph, brink.folder / "model.pb", inputs, outputs)
    flags = ["--offload_unsupported_operations_to_tf", "--output", ",".join(outputs)]
    converted = brink.convert("model.pb", "onnx", *flags)
    (brink.folder / "model.pb").unlink()
    assert_outputs_close(brink.run(converted, inputs, *AUTO), expected)
    types = {node["op"] for piece in brink.json("inspect", converted)["offloaded"] for node in piece["nodes"]}
    assert {"Qr", "AsString", "Lgamma", "Cumprod"} <= types
    assert not types & {"MatMul", "While", "StatelessWhile", "RandomUniform"}


class ScopedTensorFlowTwin(TensorFlowTwin):
    def _boxes(self, *arguments):
        with self.tf.name_scope("decode"):
            return super()._boxes(*arguments)


class ScopedOnnxTwin(OnnxTwin):
    def _boxes(self, *arguments):
        first = len(self._graph.node)
        boxes = super()._boxes(*arguments)
        for node in self._graph.node[first:]:
            node.name = f"decode/{node.output[0]}"
        return boxes


def check_yolo(brink, model, flags, inputs, expected, framework):
    """Converts it, and runs it without the source. Each of the two heads is one piece."""
    description = brink.json("convert", model, *flags, "-o", "yolo.xml")
    model.unlink()
    assert [piece["framework"] for piece in description["offloaded"]] == [framework] * 2
    assert all(len(names) >= 8 and all("decode" in name for name in names) for names in pieces_in(description))
    assert [output["shape"] for output in description["outputs"]] == [list(y.shape) for y in expected.values()]
    assert_outputs_close(brink.run("yolo.xml", inputs, *AUTO, "--threads", "1"), expected)
    layers = (brink.folder / "yolo.xml").read_text()
    assert (layers.count('type="Convolution"'), layers.count('type="Exp"')) == (13, 0)


def test_tiny_yolov3_decodes_its_boxes_in_tensorflow(brink, tf):
    twin, model = ScopedTensorFlowTwin(), brink.folder / "yolo.pb"
    inputs = {"image": sample_image("tiny_yolov3")}
    expected = freeze(tf, twin.graph, model, inputs, twin.write(tiny_yolov3, model))
    check_yolo(brink, model, ["--tensorflow_subgraph_patterns", r"decode(_\d)?/"], inputs, expected, "TensorFlow")


def test_tiny_yolov3_decodes_its_boxes_in_onnx_runtime(brink):
    model = brink.folder / "yolo.onnx"
    ScopedOnnxTwin().write(tiny_yolov3, model)
    inputs = {"image": sample_image("tiny_yolov3").transpose(0, 3, 1, 2).copy()}
    check_yolo(brink, model, ["--offload", "decode/*"], inputs, onnx_runtime(model, inputs), "ONNX Runtime")


def test_tiny_yolov3_decodes_its_boxes_in_litert(brink, tf):
    twin, model = ScopedTensorFlowTwin(), brink.folder / "yolo.tflite"
    ends = [f"{name}:0" for name in twin.write(tiny_yolov3, brink.folder / "yolo.pb")]
    with tf.compat.v1.Session(graph=twin.graph) as session:
        image, *boxes = map(twin.graph.get_tensor_by_name, ["image:0", *ends])
        model.write_bytes(tf.compat.v1.lite.TFLiteConverter.from_session(session, [image], boxes).convert())
    inputs = {"image": sample_image("tiny_yolov3")}
    check_yolo(brink, model, ["--offload", "decode"], inputs, litert(model, inputs), "LiteRT")


def test_operators_that_brink_lacks_match_litert(brink, tf):
    def network(x):
        features = tf.nn.relu(tf.nn.conv2d(x, noise(3, 3, 3, 4), 1, "SAME"))
        signs = tf.cast(tf.bitcast(x, tf.int32, "bits") < 0, tf.float32)
        values, places = tf.unique(tf.round(tf.reshape(x, [-1])), name="unique")
        flipped = tf.while_loop(
            lambda i, _: i < 3, lambda i, y: (i + 1, tf.bitcast(tf.bitcast(y, tf.int32) + 4096, tf.float32)), (0, x)
        )[1]
        return features, tf.nn.conv2d(signs, noise(1, 1, 3, 2), 1, "SAME"), values * 2, places, flipped

    model = to_tflite(tf, network, [tf.TensorSpec([None, 6, 6, 3], name="x")], brink.folder / "model.tflite")
    inputs = {"x": noise(2, 6, 6, 3)}
    expected = litert(model, inputs)
    brink.refuses("convert", model, saying=["BITCAST", "UNIQUE", "offload to LiteRT"])
    assert_outputs_close(brink.run(model, inputs, *AUTO), expected)
    assert_outputs_close(brink.run(model, inputs, "--offload", "auto,WHILE"), expected)
    assert_outputs_close(brink.run(brink.convert(model, "xml", *AUTO), inputs, *AUTO), expected)

    description = brink.json("inspect", model, *AUTO)
    assert {node["op"] for piece in description["offloaded"] for node in piece["nodes"]} == {"BITCAST", "UNIQUE"}
    names = [name for piece in pieces_in(description) for name in piece]
    check_division_of_work(executed_steps(brink, model, *AUTO, *brink.inputs(inputs)), "LiteRT", names)


def test_a_quantised_layer_runs_in_litert(brink, tf):
    def network(x):
        for channels in (4, 5):
            x = tf.nn.relu(tf.nn.conv2d(x, noise(3, 3, x.shape[-1], channels), 1, "SAME"))
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
        return x

    settings = {"optimizations": [tf.lite.Optimize.DEFAULT], "representative_dataset": lambda: [[noise(1, 8, 8, 3)]]}
    model = to_tflite(tf, network, [tf.TensorSpec([1, 8, 8, 3], name="x")], brink.folder / "model.tflite", **settings)
    inputs = {"x": noise(1, 8, 8, 3)}
    expected = litert(model, inputs)
    # Pooling rounds nothing, so with the convolutions in LiteRT every integer is LiteRT's.
    assert_outputs_close(brink.run(model, inputs, "--offload", "CONV_2D,QUANTIZE"), expected, 1e-6)
    assert_outputs_close(
        brink.run(model, inputs, "--offload", "MAX_POOL_2D"), brink.run(model, inputs, device="CPU"), 1e-6
    )


def test_a_file_without_shapes_or_signatures(brink):
    unique, negate = 103, 59
    model = FlatModel()
    graph = model.main
    values = graph.tensor()
    graph.add(unique, [graph.input("x", [6])], [values, graph.output("i", dtype="int32")], (80, {0: byte(2)}))
    graph.add(negate, [values], [graph.output("y")])
    outputs = brink.run(model.save(brink.folder), {"x": np.float32([3, 1, 3, 2, 1, 3])}, *AUTO)
    assert_outputs_close(outputs, {"i": np.int32([0, 1, 0, 2, 1, 0]), "y": np.float32([-3, -1, -2])})


def test_a_piece_of_constants_alone(brink):
    add, dequantize = 0, 6
    model = FlatModel()
    graph = model.main
    bias = graph.tensor([2])
    graph.add(dequantize, [graph.constant(np.float16([1, 2]))], [bias])
    graph.add(add, [graph.input("x", [2]), bias], [graph.output("y", [2])])
    outputs = brink.run(model.save(brink.folder), {"x": np.float32([10, 20])}, "--offload", "DEQUANTIZE")
    assert_close(outputs["y"], np.float32([11, 22]))


def test_a_custom_operator_that_litert_lacks_too(brink):
    model = FlatModel()
    model.main.add("Warp", [model.main.input("x", [2])], [model.main.output("y", [2])])
    saying = ["Warp (node 'y'): LiteRT says", "brink new-op"]
    brink.refuses("convert", model.save(brink.folder), *AUTO, saying=saying)


@pytest.mark.parametrize("fixture", ["tensorflow_1.xml", "litert_1.xml"])
def test_stored_pieces_of_version_1_still_run(brink, fixture):
    assert_close(brink.run(FIXTURES / fixture, {"x": noise(3)}, *AUTO)["y"], -noise(3))
