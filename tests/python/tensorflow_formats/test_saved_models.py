"""SavedModels that TensorFlow writes, against the functions that were saved."""

import numpy as np
import pytest

import brink as package
from support import DEVICES, assert_outputs_close, noise

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def tf():
    import tensorflow

    return tensorflow


def arrays(results):
    return {name: np.asarray(value) for name, value in results.items()}


def check(model, inputs, expected):
    for device in DEVICES:
        assert_outputs_close(model.compile(device).infer(inputs), arrays(expected))


def concrete(tf, function, **specs):
    named = [tf.TensorSpec(*spec, name=name) for name, spec in specs.items()]
    return tf.function(function, autograph=False).get_concrete_function(*named)


def test_keras_export(tmp_path, tf):
    layers = tf.keras.layers
    words, extra = layers.Input((None,), dtype="int32", name="words"), layers.Input((3,), name="extra")
    x = layers.BatchNormalization(moving_mean_initializer="uniform")(layers.Embedding(9, 4)(words))
    y = layers.Dense(2)(layers.Concatenate()([layers.LSTM(5, dropout=0.5)(x), extra]))
    model = tf.keras.Model({"words": words, "extra": extra}, {"scores": y})
    model.export(tmp_path, verbose=False)
    loaded = package.load(tmp_path)
    assert (loaded.signatures, loaded.signature, loaded.states) == (["serve", "serving_default"], "serving_default", ())
    for shape in (2, 7), (1, 1):
        inputs = {"words": np.random.default_rng(0).integers(0, 9, shape, np.int32), "extra": noise(shape[0], 3)}
        check(loaded, inputs, model(inputs))


@pytest.fixture(scope="module")
def module(tf, tmp_path_factory):
    """It has a signature for each way to use a variable."""
    m = tf.Module()
    m.folder = tmp_path_factory.mktemp("module")
    values = [True, np.float16(2.5), np.float64(1 / 3), np.int8(-3), np.int64(2**40), np.zeros((0, 2), np.float32)]
    m.typed, m.turn = [tf.Variable(value) for value in values], tf.Variable(np.complex64([1 + 2j]))
    # So many that the index has several points to restart its keys at.
    m.many = [tf.Variable(noise(2, seed=i)) for i in range(40)]
    m.weights, m.total, m.scratch = tf.Variable(noise(2, 2)), tf.Variable([1.0, 2.0]), tf.Variable([0.0, 0.0])
    add, double = tf.function(lambda x: m.total.assign_add(x)), tf.function(lambda: m.total * 2)

    def accumulate(x):
        before = double()
        add(x)
        after = double()
        m.scratch.assign(x * 3)
        m.total.assign_sub(m.scratch / 7)
        return {"before": before, "after": after, "scratch": m.scratch + 0}

    def repeated(x, step):
        return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, step(y)), (0, x))[1]

    functions = {
        "types": lambda x: {f"y{i}": tf.identity(v) for i, v in enumerate(m.typed)} | {"angle": tf.math.angle(m.turn)},
        "many": lambda x: {"x": tf.stack(m.many) * x, "same": x},
        "loop": lambda x: {"y": repeated(x, lambda y: tf.cond(y[0] > 0, lambda: m.weights[0] * y, lambda: -y))},
        "accumulate": accumulate,
        "assign_in_loop": lambda x: {"y": repeated(x, lambda y: y + m.total.assign_add(y))},
        "assign_part": lambda x: {"y": m.total[:1].assign(x[:1]) * x},
    }
    m.functions = {name: concrete(tf, function, x=([2], tf.float32)) for name, function in functions.items()}
    tf.saved_model.save(m, m.folder, signatures=dict(m.functions))
    return m


X = {"x": np.float32([0.5, -3])}


@pytest.mark.parametrize("signature", ["types", "loop"])
def test_variables_are_constants(module, signature):
    check(package.load(module.folder, signature=signature), X, module.functions[signature](X["x"]))


def test_an_output_with_the_name_of_an_input_gets_another(brink, module):
    results = arrays(module.functions["many"](X["x"]))
    expected = {"same": results["same"], "x_out": results["x"]}
    check(package.load(module.folder, signature="many"), X, expected)
    brink("convert", module.folder, "--signature", "many", "-o", "many.onnx")
    assert_outputs_close(brink.run("many.onnx", X), expected)


def test_assigned_variables_are_state(tf, module):
    model = package.load(module.folder, signature="accumulate")
    assert [state.shape for state in model.states] == [(2,)]
    for device in DEVICES:
        request, saved = model.compile(device).create_request(), tf.saved_model.load(module.folder)
        for step in range(3):
            x = noise(2, seed=step)
            assert_outputs_close(request.infer({"x": x}), arrays(saved.signatures["accumulate"](x=x)))


@pytest.mark.parametrize(("signature", "op"), [("assign_in_loop", "While"), ("assign_part", "StridedSliceAssign")])
def test_other_changes_to_variables_are_refused(module, signature, op):
    with pytest.raises(package.UnsupportedError, match=rf"{op}\) changes a part of a variable"):
        package.load(module.folder, signature=signature)


def test_one_of_several_signatures_must_be_chosen(brink, module):
    brink.refuses("inspect", module.folder, saying=["'accumulate', 'assign_in_loop'", "--signature accumulate"])


def test_offloading_takes_variables_along(module):
    model = package.load(module.folder, signature="many", offload="Pack")
    assert len(model.offloaded) == 1
    assert_outputs_close({"x": model.compile().infer(X)["x_out"]}, {"x": module.functions["many"](X["x"])["x"].numpy()})


@pytest.mark.parametrize(("as_text", "use_resource"), [(False, False), (True, True)])
def test_tensorflow_1(brink, tmp_path, tf, as_text, use_resource):
    """Two graphs, a partitioned variable, a counter, and a signature whose names are those of other nodes."""
    v1 = tf.compat.v1
    builder = v1.saved_model.Builder(str(tmp_path / "saved"))
    with v1.Session(graph=tf.Graph()) as session, v1.variable_scope("", use_resource=use_resource):
        ids, x = v1.placeholder(tf.int32, [None], "ids"), v1.placeholder(tf.float32, [None, 2], "image")
        table = v1.get_variable("table", [300, 2], partitioner=v1.fixed_size_partitioner(3))
        calls = v1.get_variable("calls", initializer=10.0)
        scaled = tf.multiply(x, 2.0, "y")
        y = tf.add(tf.gather(tf.convert_to_tensor(table), ids), scaled, "sum")
        outputs = {"y": y, "count": v1.assign_add(calls, 1.0) + 0}
        session.run(v1.global_variables_initializer())
        signatures = {
            "predict": v1.saved_model.predict_signature_def({"ids:0": ids, "x": x}, outputs),
            "inner": v1.saved_model.predict_signature_def({"ids": ids, "scaled": scaled}, {"y": y}),
        }
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph(["serve", "gpu"], {"inner": signatures["inner"]})
        builder.add_meta_graph(["serve"], {"serving_default": signatures["predict"]})
        inputs = {"ids": np.int32([299, 0, 100, 150]), "x": noise(4, 2)}
        expected = [session.run(outputs, {ids: inputs["ids"], x: inputs["x"]}) for _ in range(2)]
    builder.save(as_text)

    request = package.load(tmp_path / "saved").compile().create_request()
    for step in expected:
        assert_outputs_close(request.infer(inputs), arrays(step))
    y = {"y": expected[0]["y"]}
    halfway = {"ids": inputs["ids"], "scaled": inputs["x"] * 2}
    assert_outputs_close(brink.run("saved", halfway, "--saved_model_tags", "gpu,serve"), y)
    own_names = {"ids": inputs["ids"], "image": inputs["x"]}
    assert_outputs_close(brink.run("saved", own_names, "--input", "image[4,2]", "--output", "y"), y)
    flags = ["--saved_model_tags", "train", "--output", "sum"]
    assert_outputs_close(brink.run("saved", own_names, *flags), {"sum": y["y"]})
    brink.refuses("inspect", "saved", "--saved_model_tags", "train", saying=["has no signature", "--output"])
    brink.refuses("inspect", "saved", "--saved_model_tags", "gpu", saying=["'train', 'serve,gpu', 'serve'"])


def test_what_loading_assigns_comes_after_the_checkpoint(brink, tmp_path, tf):
    v1 = tf.compat.v1
    builder = v1.saved_model.Builder(str(tmp_path / "saved"))
    with v1.Session(graph=tf.Graph()) as session:
        x, scale, shift = v1.placeholder(tf.float32, [2], "x"), v1.Variable(2.0), v1.Variable(1.0, name="shift")
        session.run(v1.global_variables_initializer())
        results = {"set": x * scale, "computed": x + shift}
        signatures = {name: v1.saved_model.predict_signature_def({"x": x}, {"y": y}) for name, y in results.items()}
        main_op = tf.group(scale.assign(3.0), shift.assign_add(1.0))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=main_op)
    builder.save()
    assert_outputs_close(brink.run("saved", X, "--signature", "set"), {"y": X["x"] * 3})
    flags = ["--signature", "computed", "-o", "model.onnx"]
    brink.refuses("convert", "saved", *flags, saying=["the variable 'shift'", "computes its value on loading"])


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_list_of_unlike_elements_is_refused(tmp_path, tf, in_a_loop):
    """The first has one row, which would broadcast."""

    def first_element(x):
        items = tf.TensorArray(tf.float32, size=2, infer_shape=False)
        if in_a_loop:
            items = tf.while_loop(lambda i, _: i < 2, lambda i, old: (i + 1, old.write(i, x[: i + 1])), (0, items))[1]
        else:
            items = items.write(0, x[:1]).write(1, x)
        return {"y": items.read(0)}

    tf.saved_model.save(tf.Module(), tmp_path, signatures=concrete(tf, first_element, x=[(None, 3)]))
    with pytest.raises(package.Error, match="differ in shape" if in_a_loop else "has the shape"):
        package.load(tmp_path).compile().infer({"x": noise(4, 3)})
