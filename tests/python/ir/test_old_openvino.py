"""Intel's OpenVINO 2021.4 and 2022.3 load what brink writes for them, and give the expected outputs."""

import numpy as np
import onnx
import onnxruntime
import pytest
from old_openvino import in_types_of, run_old
from onnx.helper import make_node
from target_cases import TARGETS, operator_cases, source_of

import brink as package
from benchmarks.vision import depth_pyramid
from support import all_cases, assert_outputs_close, noise, save_onnx

pytestmark = pytest.mark.old_openvino
each_target = pytest.mark.parametrize("target", TARGETS)

#: The cases that a target cannot express, and the node that it names.
BEYOND = {("openvino-2021.4", "tf_idle_ports_and_control_inputs"): "Assert (node 'check')"}


@pytest.fixture(scope="module")
def pyramid(tmp_path_factory):
    generated, source = depth_pyramid(), tmp_path_factory.mktemp("pyramid") / "pyramid.onnx"
    onnx.save(generated.model, source)
    return source, generated.inputs


@each_target
@pytest.mark.parametrize("halves", [False, True], ids=["f32", "f16"])
def test_a_depth_pyramid(pyramid, tmp_path, target, halves):
    source, inputs = pyramid
    written = tmp_path / "written.xml"
    package.convert(source, written, target=target, compress_to_fp16=halves)
    (outputs,) = run_old(target, written, [inputs])
    assert_outputs_close(outputs, package.compile(written).infer(inputs))
    if not halves:
        assert_outputs_close(outputs, {"output": onnxruntime.InferenceSession(source).run(None, inputs)[0]})


@each_target
@pytest.mark.parametrize("case", all_cases(where=lambda case: not case.info.get("quantised")))
def test_a_float_case_or_a_pitfall(brink, target, case):
    steps = [case.inputs()] if case.runs_whole else unstacked(case.inputs("stream_"))
    shapes = ",".join(f"{name}{list(array.shape)}" for name, array in steps[0].items())
    flags = ["--target", target, *(case.options or ["--input", shapes])]
    if saying := BEYOND.get((target, case.name)):
        brink.refuses("convert", case.model, "-o", "out.xml", *flags, saying=saying)
        return
    written = brink.convert(case.model, "xml", *flags)
    outputs = run_old(target, written, steps)
    if case.runs_whole:
        case.check(in_types_of(case.expected(), outputs[0]))
    else:
        case.check({name: np.stack([step[name] for step in outputs]) for name in outputs[0]}, "stream_")


def unstacked(arrays):
    return [dict(zip(arrays, step, strict=True)) for step in zip(*arrays.values(), strict=True)]


@pytest.mark.parametrize(("target", "case"), operator_cases())
def test_an_operator(tmp_path, target, case):
    source, inputs, expected = source_of(case, tmp_path)
    package.convert(source, tmp_path / "written.xml", target=target)
    (outputs,) = run_old(target, tmp_path / "written.xml", [inputs])
    assert_outputs_close(in_types_of(expected, outputs), expected)


@each_target
def test_the_inference_engine_knows_the_outputs_by_their_names(tmp_path, target):
    nodes = [
        make_node("Relu", ["x"], ["positive"], name="left"),
        make_node("Split", ["positive"], ["left", "right"], name="x", axis=1),
        make_node("Identity", ["positive"], ["twin"]),
        make_node("Identity", ["x"], ["copy"]),
    ]
    source = save_onnx(tmp_path / "m.onnx", nodes, {"x": [1, 4]}, ["left", "right", "positive", "twin", "copy"])
    package.convert(source, tmp_path / "written.xml", target=target)
    x = noise(1, 4)
    (outputs,) = run_old(target, tmp_path / "written.xml", [{"x": x}], "inference_engine")
    y = np.maximum(x, 0)
    assert_outputs_close(outputs, {"left": y[:, :2], "right": y[:, 2:], "positive": y, "twin": y, "copy": x})


@each_target
def test_a_streamed_model_keeps_its_state(tmp_path, target):
    nodes = [make_node("Conv", ["x", "w"], ["h"], pads=[2, 0]), make_node("Conv", ["h", "w"], ["y"], pads=[2, 0])]
    source = save_onnx(tmp_path / "m.onnx", nodes, {"x": [1, 2, "T"]}, ["y"], {"w": noise(2, 2, 3)})
    package.load(source).streaming(2, chunk=4).save(tmp_path / "written.xml", target=target)
    x = noise(1, 2, 12)
    steps = run_old(target, tmp_path / "written.xml", [{"x": chunk} for chunk in np.split(x, 3, axis=2)])
    (whole,) = onnxruntime.InferenceSession(source).run(None, {"x": x})
    assert_outputs_close({"y": np.concatenate([step["y"] for step in steps], axis=2)}, {"y": whole})


def test_2022_takes_open_sizes(tmp_path):
    nodes = [make_node("Resize", ["x", "", "scales"], ["large"], mode="linear"), make_node("Softmax", ["large"], ["y"])]
    source = save_onnx(tmp_path / "m.onnx", nodes, {"x": [1, 2, "H", "W"]}, ["y"], {"scales": np.float32([1, 1, 2, 3])})
    package.convert(source, tmp_path / "written.xml", target="openvino-2022.3")
    steps = [{"x": noise(1, 2, 4, 5)}, {"x": noise(1, 2, 7, 3)}]
    for inputs, outputs in zip(steps, run_old("openvino-2022.3", tmp_path / "written.xml", steps), strict=True):
        assert_outputs_close(outputs, {"y": onnxruntime.InferenceSession(source).run(None, inputs)[0]})
