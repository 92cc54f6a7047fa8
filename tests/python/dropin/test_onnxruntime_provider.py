"""The execution provider inside ONNX Runtime, against ONNX Runtime alone."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from dropin_models import python_blocks
from onnx import helper, numpy_helper
from onnx.helper import make_node
from tidl_flow import check_mobilenet, stock_options

from support import PROGRAM, assert_close, noise, save_onnx, shared_cases
from support.cases import SHARED

LIBRARY = str(PROGRAM.resolve().parents[1] / "lib/libbrink_onnxruntime.so")
NAME = "BrinkExecutionProvider"

pytestmark = pytest.mark.integrations


@pytest.fixture
def open_session():
    ort.register_execution_provider_library("brink", LIBRARY)

    def open_session(model, whole=False, **provider_options):
        options = ort.SessionOptions()
        options.log_severity_level = 1
        options.intra_op_num_threads = 1
        if whole:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        devices = [device for device in ort.get_ep_devices() if device.ep_name == NAME]
        options.add_provider_for_devices(devices, {"threads": "1", **provider_options})
        session = ort.InferenceSession(model, options)
        assert session.get_providers()[0] == NAME
        return session

    yield open_session
    ort.unregister_execution_provider_library("brink")


def alone(model, inputs):
    options = ort.SessionOptions()
    # Without VNNI its products of bytes would saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return ort.InferenceSession(model, options).run(None, inputs)


def assert_agrees(session, model, inputs, tolerance=1e-4):
    for ours, theirs in zip(session.run(None, inputs), alone(model, inputs), strict=True):
        assert_close(ours, theirs, tolerance)


def network(folder, middle="Relu", batch="batch"):
    """Two convolutions, and a path from the first that goes round the node between them."""
    nodes = [
        make_node("Conv", ["image", "w1", "b1"], ["a"], name="first", pads=[1, 1, 1, 1]),
        make_node(middle, ["a"], ["b"], name="middle"),
        make_node("Conv", ["b", "w2"], ["c"], name="second", auto_pad="SAME_UPPER"),
        make_node("Add", ["c", "a"], ["scores"]),
    ]
    weights = {"w1": noise(8, 3, 3, 3) / 4, "b1": noise(8), "w2": noise(8, 8, 3, 3) / 8}
    return save_onnx(folder / "model.onnx", nodes, {"image": [batch, 3, 8, 8]}, ["scores"], weights)


def image(batch=1, seed=0):
    return {"image": noise(batch, 3, 8, 8, seed=seed)}


def relative_error(session, model, inputs):
    [ours], [theirs] = session.run(None, inputs), alone(model, inputs)
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


@pytest.mark.parametrize("device", ["CPU", "reference", "HETERO:GPU,CPU"])
def test_takes_a_whole_model_with_an_open_size(open_session, tmp_path, device):
    model = network(tmp_path)
    session = open_session(model, whole=True, device=device)
    for batch in (1, 3):
        assert_agrees(session, model, image(batch))


def test_a_node_that_the_device_lacks_stays_and_the_log_says_why(open_session, tmp_path, capfd):
    model = network(tmp_path, middle="Sin")
    session = open_session(model, device="VPU_SIM")
    assert 1e-5 < relative_error(session, model, image()) < 1e-2
    log = capfd.readouterr().err
    assert "VPU_SIM takes 3 of 4 nodes, in 2 pieces" in log
    assert re.search(r"node 'middle' \(Sin\) stays in ONNX Runtime: .*\w", log)


@pytest.mark.parametrize(
    ("options", "summary"),
    [
        ({"deny_list": "relu"}, "3 of 4 nodes, in 2 pieces"),
        ({"deny_list:layer_type": "Conv, Add"}, "1 of 4 nodes, in 1 piece"),
        ({"deny_list:layer_name": "sco*"}, "3 of 4 nodes, in 1 piece"),
        ({"allow_list:layer_name": "first,c"}, "2 of 4 nodes, in 2 pieces"),
        ({"deny_list": "Relu", "max_num_subgraphs": "1"}, "2 of 4 nodes, in 1 piece"),
    ],
)
def test_lists_keep_nodes_in_onnxruntime(open_session, tmp_path, capfd, options, summary):
    model = network(tmp_path)
    assert_agrees(open_session(model, **options), model, image())
    assert f"CPU takes {summary}" in capfd.readouterr().err


@pytest.mark.parametrize(("bits", "least", "most"), [("8", 1e-3, 1e-1), ("16", 1e-6, 1e-3)])
def test_the_first_runs_calibrate_the_dsp(open_session, tmp_path, capfd, bits, least, most):
    model = network(tmp_path, middle="Sin", batch=1)
    options = {"advanced_options:calibration_frames": "4", "advanced_options:params_16bit_names_list": "second"}
    session = open_session(model, device="DSP_SIM", tensor_bits=bits, **options)
    assert "the first 4 runs calibrate DSP_SIM, and are computed in float" in capfd.readouterr().err
    for seed in range(4):
        assert relative_error(session, model, image(seed=seed)) < 1e-6
    assert least < relative_error(session, model, image()) < most
    assert "calibrated on 4 samples" in capfd.readouterr().err


@pytest.mark.parametrize("denied", ["", "Sin"])
def test_artifacts_keep_the_calibration(open_session, tmp_path, capfd, denied):
    model, folder = network(tmp_path, middle="Sin", batch=1), str(tmp_path / "artifacts")
    options = {key: str(value) for key, value in stock_options(folder).items()} | {"deny_list": denied}
    compiling = open_session(model, artifacts="write", **options)
    for seed in range(2):
        assert relative_error(compiling, model, image(seed=seed)) < 1e-6
    assert capfd.readouterr().err.count("not bit-exact") == 1
    running = open_session(model, artifacts="read", artifacts_folder=folder)
    assert 1e-3 < relative_error(running, model, image()) < 1e-1
    np.testing.assert_array_equal(running.run(None, image()), compiling.run(None, image()))
    with pytest.raises(Exception, match="compiled for another model"):
        open_session(network(tmp_path, middle="Sin", batch=2), artifacts="read", **options)


def test_a_quantised_model_needs_no_frames(open_session, brink):
    model, quantised = network(brink.folder, batch=1), brink.folder / "quantised.onnx"
    np.savez(brink.folder / "frames.npz", image=noise(4, 1, 3, 8, 8))
    brink("quantize", model, "--calibration", "frames.npz", "-o", quantised)
    assert_agrees(open_session(quantised, whole=True, device="DSP_SIM"), quantised, image(), 0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "NPU"}, "NPU"),
        ({"device": "MYRIAD"}, "hint: the provider option device=VPU_SIM imitates"),
        ({"tensor_bits": "16"}, "tensor_bits"),
        ({"device": "DSP_SIM", "tensor_bits": "12"}, r"one of \[8,16\]"),
        ({"device": "DSP_SIM"}, "set the provider option calibration_frames"),
        ({"threads": "many"}, "threads must be a number"),
        ({"deny_list:layer_name": "frist"}, "(?s)no layer 'frist'.*'first'"),
        ({"deny_list": "Relu", "allow_list:layer_name": "first"}, "exclude each other"),
    ],
)
def test_wrong_options_are_refused(open_session, tmp_path, options, message):
    with pytest.raises(Exception, match=message):
        open_session(network(tmp_path, batch=1), **options)


def test_attributes_of_every_kind_scalars_and_empty_tensors(open_session, tmp_path):
    nodes = [
        make_node("Shape", ["x"], ["shape"]),
        make_node("ConstantOfShape", ["shape"], ["sevens"], value=numpy_helper.from_array(np.int32([7]))),
        make_node(
            "RNN",
            ["x", "w", "r"],
            ["", "h"],
            hidden_size=4,
            direction="bidirectional",
            activations=["LeakyRelu", "Tanh"],
            activation_alpha=[0.3],
        ),
        make_node("Clip", ["h", "", "top"], ["clipped"]),
        make_node("LeakyRelu", ["nothing"], ["still_nothing"], alpha=0.2),
    ]
    declared = {"x": ["T", 1, 3], "top": [], "nothing": ["none", 2]}
    weights = {"w": noise(2, 4, 3), "r": noise(2, 4, 4)}
    model = save_onnx(tmp_path / "model.onnx", nodes, declared, ["sevens", "clipped", "still_nothing"], weights)
    inputs = {"x": noise(5, 1, 3), "top": np.array(0.5, np.float32), "nothing": noise(0, 2)}
    assert_agrees(open_session(model, whole=True), model, inputs)


def test_strings_and_operators_that_brink_lacks_stay(open_session, tmp_path, capfd):
    nodes = [
        make_node("Cast", ["text"], ["x"], to=onnx.TensorProto.FLOAT),
        make_node("Exp", ["x"], ["grown"]),
        make_node("Inverse", ["grown"], ["inverse"], domain="com.microsoft"),
        make_node("Mul", ["inverse", "grown"], ["y"]),
    ]
    model = save_onnx(tmp_path / "model.onnx", nodes, {"text": (object, [2, 2])}, ["y"])
    assert_agrees(open_session(model), model, {"text": np.array([["0.5", "2"], ["1", "0"]], object)})
    assert "CPU takes 2 of 4 nodes, in 2 pieces" in capfd.readouterr().err


def test_random_numbers_stay_those_of_onnxruntime(open_session, tmp_path, capfd):
    nodes = [make_node("RandomNormalLike", ["x"], ["hiss"], seed=3.0), make_node("Add", ["x", "hiss"], ["y"])]
    model = save_onnx(tmp_path / "model.onnx", nodes, {"x": [4]}, ["y"])
    assert_agrees(open_session(model), model, {"x": noise(4)})
    assert "CPU takes 1 of 2 nodes" in capfd.readouterr().err


def test_bodies_read_weights_and_tensors_from_outside(open_session, tmp_path, capfd):
    def branch(op):
        result = helper.make_tensor_value_info(op, onnx.TensorProto.FLOAT, [3])
        return helper.make_graph([make_node(op, ["shifted", "w"], [op])], op, [], [result])

    nodes = [
        make_node("Add", ["x", "w"], ["shifted"]),
        make_node("If", ["flag"], ["chosen"], then_branch=branch("Mul"), else_branch=branch("Div")),
        make_node("Sub", ["chosen", "shifted"], ["y"]),
    ]
    model = save_onnx(tmp_path / "model.onnx", nodes, {"x": [3], "flag": (bool, [])}, ["y"], {"w": noise(3, seed=1)})
    session = open_session(model)
    assert capfd.readouterr().err.count("CPU takes 1 of 1 nodes of a body") == 2
    for flag in (True, False):
        assert_agrees(session, model, {"x": noise(3), "flag": np.array(flag)})


def test_a_weight_that_is_also_an_input_can_be_overridden(open_session, tmp_path):
    nodes, weights = [make_node("Mul", ["x", "gain"], ["y"])], {"gain": noise(3, seed=1)}
    model = save_onnx(tmp_path / "model.onnx", nodes, {"x": [3], "gain": [3]}, ["y"], weights)
    session = open_session(model, whole=True)
    assert_agrees(session, model, {"x": noise(3)})
    assert_agrees(session, model, {"x": noise(3), "gain": noise(3, seed=2)})


def test_threads_share_a_session(open_session, tmp_path):
    model = network(tmp_path)
    session, inputs = open_session(model, whole=True), [image(1 + seed % 3, seed) for seed in range(12)]
    expected = [alone(model, feed)[0] for feed in inputs]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed)[0], inputs * 20))
    for ours, theirs in zip(results, expected * 20, strict=True):
        assert_close(ours, theirs)


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, frames = network(tmp_path, batch=1), noise(4, 1, 3, 8, 8)
    np.save("frames.npy", [*frames, frames[0]])
    [code] = python_blocks("onnxruntime-provider.md")
    names = {"library": LIBRARY}
    exec(code, names)
    scores = names.pop("scores")
    names.clear()
    ort.unregister_execution_provider_library("brink")
    assert_close(scores, alone(model, {"image": frames[0]})[0], 1e-3)


@pytest.mark.parametrize("case", shared_cases("corpus", where=lambda case: case.format == "onnx" and not case.options))
def test_real_models(open_session, case):
    session = open_session(case.model)
    names = [output.name for output in session.get_outputs()]
    case.check(dict(zip(names, session.run(None, case.inputs()), strict=True)))


@pytest.mark.real_models
def test_mobilenet_in_two_processes(brink):
    script = f"""
import onnxruntime as ort
ort.register_execution_provider_library("brink", {LIBRARY!r})
settings = ort.SessionOptions()
devices = [device for device in ort.get_ep_devices() if device.ep_name == {NAME!r}]
settings.add_provider_for_devices(devices, {{key: str(value) for key, value in dict(options, artifacts=mode).items()}})
session = ort.InferenceSession(model, settings)
for frame in frames:
    [scores] = session.run(None, {{session.get_inputs()[0].name: frame}})
"""
    check_mobilenet(brink, brink.convert(SHARED / "corpus/tflite_mobilenet_v1_float/model.tflite", "onnx"), script)
