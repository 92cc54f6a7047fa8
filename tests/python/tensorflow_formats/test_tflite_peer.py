"""Models from TensorFlow's converter, and written by hand, against LiteRT's built-in kernels."""

import numpy as np
import pytest
from flat_model import FlatModel, byte, int32, real

from support import DEVICES, assert_close, assert_outputs_close, noise

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def cases():
    import operator_cases

    return operator_cases


def litert(model, steps):
    """The outputs for each dict of inputs in turn."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    ports = {port["name"].removesuffix(":0"): port["index"] for port in interpreter.get_input_details()}
    for name, array in steps[0].items():
        interpreter.resize_tensor_input(ports[name], array.shape)
    interpreter.allocate_tensors()
    results = []
    for inputs in steps:
        for name, array in inputs.items():
            interpreter.set_tensor(ports[name], array)
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        results.append({port["name"].removesuffix(":0"): interpreter.get_tensor(port["index"]) for port in outputs})
    return results


def stacked(steps):
    return {name: np.stack([step[name] for step in steps]) for name in steps[0]}


def check(brink, model, inputs, tolerance=1e-4):
    expected = litert(model, [inputs])[0]
    for device in DEVICES:
        assert_outputs_close(brink.run(model, inputs, device=device), expected, tolerance)


def check_steps(brink, model, shape):
    steps = [{"x": noise(*shape, seed=seed)} for seed in range(3)]
    expected = stacked(litert(model, steps))
    for device in DEVICES:
        assert_outputs_close(brink.run(model, stacked(steps), device=device, command="stream"), expected)


def convert(tf, function, specs, path, **settings):
    function = tf.function(function, autograph=False).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    for name, value in settings.items():
        setattr(converter, name, value)
    path.write_bytes(converter.convert())
    return path


@pytest.mark.parametrize("sizes", ["known", "unknown"])
def test_builtin_operators(brink, tmp_path, cases, sizes):
    """One model holds every case, since converting takes much longer than running."""
    tf = cases.tf

    def everything(*tensors):
        named = dict(zip(cases.INPUTS, tensors, strict=True))
        return [y for case in cases.COMMON.values() for y in cases.results(case, named)]

    def shape_of(array):
        return array.shape if sizes == "known" or array.ndim < 3 else [None, None, *array.shape[2:]]

    specs = [tf.TensorSpec(shape_of(array), array.dtype, name) for name, array in cases.INPUTS.items()]
    check(brink, convert(tf, everything, specs, tmp_path / "model.tflite"), cases.INPUTS)


@pytest.mark.parametrize("storage", ["float16", "int8", "sparse"])
def test_compressed_weights(brink, tmp_path, cases, storage):
    """The weights are exact in every form, so TensorFlow's float result is the answer."""
    tf = cases.tf

    def weights(*shape):
        values = np.random.default_rng(shape).integers(-127, 128, shape) * (noise(*shape) > 0.8)
        values[(0,) * (len(shape) - 1)] = 127
        values[..., 0] = 127
        return (values / 128).astype(np.float32)

    def network(x, picks):
        y = tf.nn.depthwise_conv2d(
            tf.nn.conv2d(x, weights(3, 3, 4, 128), 2, "SAME"), weights(3, 3, 128, 1), [1] * 4, "SAME"
        )
        return tf.reduce_mean(y, [1, 2]) @ weights(128, 16), tf.gather(weights(64, 32), picks)

    inputs = {name: cases.INPUTS[name] for name in ("x", "picks")}
    optimisation = tf.lite.Optimize.EXPERIMENTAL_SPARSITY if storage == "sparse" else tf.lite.Optimize.DEFAULT
    target = tf.lite.TargetSpec(supported_types=[tf.float16] if storage == "float16" else [])
    specs = [tf.TensorSpec(array.shape, array.dtype, name) for name, array in inputs.items()]
    model = convert(tf, network, specs, tmp_path / "model.tflite", optimizations=[optimisation], target_spec=target)
    assert model.stat().st_size < 0.8 * 4 * (3 * 3 * 5 * 128 + 128 * 16 + 64 * 32)
    for device in DEVICES:
        for ours, theirs in zip(brink.run(model, inputs, device=device).values(), network(**inputs), strict=True):
            assert_close(ours, theirs.numpy())


def test_keras_text_model(brink, tmp_path, cases):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    tf = cases.tf
    layers = tf.keras.layers
    words = layers.Input((9,), 2, "int32")
    x = layers.Embedding(20, 8)(words)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    model = tf.keras.Model(words, layers.GRU(3)(layers.LSTM(4, return_sequences=True)(x)))
    function = tf.function(lambda words: model(words)).get_concrete_function(tf.TensorSpec([2, 9], tf.int32))
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    (tmp_path / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert())
    check(brink, tmp_path / "model.tflite", {"words": np.arange(18, dtype=int32).reshape(2, 9)})


def add_lstm_weights(graph, variant, features, cells, outputs, seed):
    """The seventeen operands of one direction."""
    seeds = iter(range(seed, seed + 17))

    def operand(*shape, present=True):
        return graph.constant(noise(*shape, seed=next(seeds)) / 2) if present else -1

    gates = ["coupled" not in variant, True, True, True]
    return [
        *(operand(cells, features, present=gate) for gate in gates),
        *(operand(cells, outputs, present=gate) for gate in gates),
        *(operand(cells, present=gate and "peepholes" in variant) for gate in gates[:3]),
        *(operand(cells, present=gate) for gate in gates),
        operand(outputs, cells, present="projected" in variant),
        operand(outputs, present="projected" in variant),
    ]


@pytest.mark.parametrize(
    ("variant", "shape"),
    [
        ("plain", (2, 5, 3)),
        ("long", (2, 140, 3)),
        ("time-major coupled peepholes", (5, 2, 3)),
        ("peepholes projected normalised", (2, 5, 3)),
        ("one-step projected", (2, 3)),
        ("bidirectional time-major peepholes", (5, 2, 3)),
    ],
)
def test_lstm_keeps_its_state(brink, tmp_path, variant, shape):
    model = FlatModel()
    graph = model.main
    outputs = 3 if "projected" in variant else 4
    operands = [graph.input("x", shape), *add_lstm_weights(graph, variant, 3, 4, outputs, 0)]
    states = [graph.variable(2, outputs), graph.variable(2, 4)]
    options = {0: byte(4), 1: real(0.7), 2: real(0.9)}
    if "bidirectional" in variant:
        operands += [
            *add_lstm_weights(graph, variant, 3, 4, 4, 20),
            *states,
            graph.variable(2, 4),
            graph.variable(2, 4),
        ]
        graph.add(52, operands + [-1] * 9, [graph.output("y")], (69, options | {3: byte(1)}))
    elif "one-step" in variant:
        graph.add(16, operands + states, [graph.output("y")], (14, options))
    else:
        norms = [graph.constant(noise(4, seed=gate)) if "normalised" in variant else -1 for gate in range(4)]
        graph.add(
            44, operands + states + norms, [graph.output("y")], (71, options | {3: byte("time-major" in variant)})
        )
    check_steps(brink, model.save(tmp_path), shape)


@pytest.mark.parametrize("outputs", [["forward", "backward"], ["merged"]])
def test_batch_major_bidirectional_lstm(brink, tmp_path, outputs):
    """LiteRT merges batch-major outputs wrongly after the first sample, so its time-major form gives the answer."""

    def saved(shape, time_major):
        model = FlatModel()
        graph = model.main
        operands = [graph.input("x", shape)]
        for seed in (0, 20):
            operands += add_lstm_weights(graph, "plain", 3, 4, 4, seed)
        operands += [graph.variable(2, 4) for _ in range(4)] + [-1] * 9
        options = {0: byte(4), 3: byte(len(outputs) == 1), 4: byte(time_major)}
        graph.add(52, operands, [graph.output(name) for name in outputs], (69, options))
        return model.save(tmp_path)

    x = noise(2, 5, 3)
    by_time = litert(saved((5, 2, 3), True), [{"x": x.swapaxes(0, 1).copy()}])[0]
    expected = {name: y.swapaxes(0, 1) for name, y in by_time.items()}
    assert_outputs_close(brink.run(saved(x.shape, False), {"x": x}), expected)


def test_speech_front_end(brink, tmp_path):
    from flatbuffers import flexbuffers

    frames = {"window_size": 50, "stride": 20, "magnitude_squared": True}
    bands = {"lower_frequency_limit": 20, "upper_frequency_limit": 3500}
    bands |= {"filterbank_channel_count": 8, "dct_coefficient_count": 5}
    model = FlatModel()
    graph = model.main
    power = graph.output("power")
    graph.add("AudioSpectrogram", [graph.input("x", (130, 1))], [power], bytes(flexbuffers.Dumps(frames)))
    graph.add("Mfcc", [power, graph.constant(int32([8000]))], [graph.output("y")], bytes(flexbuffers.Dumps(bands)))
    check(brink, model.save(tmp_path), {"x": noise(130, 1)})


def test_rnn_and_svdf_keep_their_state(brink, tmp_path):
    model = FlatModel()
    graph = model.main
    x = graph.input("x", (2, 5, 3))

    def rnn(seed):
        return [
            *(graph.constant(noise(*shape, seed=seed) / 2) for shape in ((4, 3), (4, 4), (4,))),
            graph.variable(2, 4),
        ]

    graph.add(35, [x, *rnn(0)], [graph.output("sequence")], (31, {0: byte(0), 1: byte(4)}))
    graph.add(
        46, [x, *rnn(1), *rnn(2), -1, -1, -1], [graph.output("forward"), graph.output("backward")], (70, {1: byte(1)})
    )
    frame = graph.tensor((2, 3))
    graph.add(40, [x, graph.constant(int32([1]))], [frame], (27, {}))
    graph.add(24, [frame, *rnn(3)], [graph.output("step")], (7, {0: byte(3)}))
    filters = [graph.constant(noise(*shape)) for shape in ((6, 3), (6, 4), (3,))]
    graph.add(27, [frame, *filters, graph.variable(2, 24)], [graph.output("svdf")], (6, {0: int32(2), 1: byte(1)}))
    check_steps(brink, model.save(tmp_path), (2, 5, 3))


def test_builtins_that_the_cases_do_not_reach(brink, tmp_path):
    model = FlatModel()
    graph = model.main
    x = graph.input("x", (2, 5, 6, 4))
    graph.add(12, [x], [graph.output("l2_pool")], (5, {1: int32(2), 2: int32(1), 3: int32(3), 4: int32(2)}))
    graph.add(25, [x], [graph.output("softmax")], (9, {0: real(0.3)}))
    graph.add(0, [x, x], [graph.output("clipped_sum")], (11, {0: byte(2)}))
    graph.add(152, [x], [graph.output("unit_relu")])
    graph.add(150, [x], [graph.output("gelu")], (116, {}))
    graph.add(80, [x], [graph.output("fake_quant")], (58, {0: real(-1), 1: real(2), 2: int32(4)}))
    graph.add(22, [x], [graph.output("old_reshape")], (17, {0: int32([-1, 12])}))
    graph.add(9, [x, graph.constant(noise(3, 8)), -1], [graph.output("flattening")], (8, {}))
    graph.add(7, [graph.constant(int32([1, 0, 1])), x], [graph.output("embedding")])
    graph.add(
        151, [x, graph.constant(noise(1, 2, 3, 4)), graph.constant(int32([1, 9, -2, 0]))], [graph.output("update")]
    )
    bounds = [graph.constant(int32(values)) for values in ([0, 1, 2, 0], [2, 2, 3, 4], [1] * 4)]
    graph.add(45, [x, *bounds], [graph.output("offset_slice")], (32, {5: byte(1)}))
    check(brink, model.save(tmp_path), {"x": noise(2, 5, 6, 4)})


@pytest.mark.parametrize(
    ("regular", "labels", "threshold"),
    [(False, 1, 0.3), (False, 1, 0.97), (False, 2, 0.3), (True, 1, 0.3), (True, 1, 0.97)],
)
def test_detection_post_process(brink, tmp_path, regular, labels, threshold):
    from flatbuffers import flexbuffers

    options = {"max_detections": 8, "max_classes_per_detection": labels, "detections_per_class": 3, "num_classes": 3}
    options |= {"use_regular_nms": regular, "nms_score_threshold": threshold, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    random = np.random.default_rng(3)
    inputs = {"offsets": noise(1, 60, 4), "odds": random.uniform(0, 1, (1, 60, 4)).astype(real)}
    model = FlatModel()
    graph = model.main
    operands = [graph.input(name, array.shape) for name, array in inputs.items()]
    operands.append(graph.constant(random.uniform(0.3, 0.7, (60, 4)).astype(real)))
    outputs = [graph.output(name) for name in ("boxes", "classes", "scores", "count")]
    graph.add("TFLite_Detection_PostProcess", operands, outputs, bytes(flexbuffers.Dumps(options)))
    path = model.save(tmp_path)

    expected = litert(path, [inputs])[0]
    found = int(expected["count"][0])
    assert 0 < found < 8 if threshold > 0.9 else found == 8
    # LiteRT leaves the places after the last detection unwritten.
    for name in ("boxes", "classes", "scores"):
        expected[name][:, found * labels :] = 0
    for source in (path, brink.convert(path, "onnx"), brink.convert(path, "xml")):
        for device in DEVICES:
            assert_outputs_close(brink.run(source, inputs, device=device), expected)
