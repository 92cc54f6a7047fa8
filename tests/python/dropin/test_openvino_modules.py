"""What the scripts of test_scripts.py do not reach: mistakes, devices and the rarer calls."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx.helper import make_node

import brink
import brink.openvino as ov
from brink.openvino._offline_transformations import apply_low_latency_transformation, apply_make_stateful_transformation
from brink.openvino.inference_engine import Blob, IECore, IENetwork, IEPlugin, TensorDesc
from brink.openvino.preprocess import PrePostProcessor, ResizeAlgorithm
from support import assert_close, noise, save_onnx

pytestmark = pytest.mark.usefixtures("models")

STEP = np.float32([[1, 10]])


@pytest.mark.parametrize(
    ("device", "config", "requests", "devices"),
    [
        (None, {}, 1, ["CPU"]),
        ("AUTO:NPU,REFERENCE", {"CACHE_DIR": "cache", "INFERENCE_PRECISION_HINT": "f32"}, 1, ["REFERENCE"]),
        ("HETERO", {"MULTI_DEVICE_PRIORITIES": "REFERENCE,CPU"}, 1, ["REFERENCE", "CPU"]),
        ("CPU", {"NUM_STREAMS": 3}, 3, ["CPU"]),
        ("CPU", {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_NUM_THREADS": 4}, 4, ["CPU"]),
        ("CPU", {"CPU_THROUGHPUT_STREAMS": "CPU_THROUGHPUT_AUTO", "PERFORMANCE_HINT_NUM_REQUESTS": 1}, 1, ["CPU"]),
    ],
)
def test_devices_and_configuration(device, config, requests, devices):
    compiled = ov.Core().compile_model("sum.onnx", device, config)
    assert (len(ov.AsyncInferQueue(compiled)), compiled.get_property("EXECUTION_DEVICES")) == (requests, devices)
    assert_close(compiled([STEP, STEP])["y"], -2 * STEP)


def test_what_is_not_honoured_is_said():
    with pytest.warns(brink.Notice, match="does not take INFERENCE_PRECISION_HINT=bf16"):
        compiled = ov.compile_model("sum.onnx", "CPU", {"INFERENCE_PRECISION_HINT": ov.Type.bf16})
    with pytest.warns(brink.Notice, match="PERF_COUNT"):
        assert compiled.create_infer_request().profiling_info == []
    with pytest.warns(brink.Notice, match="no MULTI device"):
        ov.compile_model("sum.onnx", "MULTI:CPU(2),REFERENCE")
    with pytest.raises(RuntimeError, match="NUM_STEAMS"):
        ov.compile_model("sum.onnx", "CPU", {"NUM_STEAMS": 2})
    with pytest.raises(RuntimeError, match="NUM_STREAMS must be a whole number"):
        ov.compile_model("sum.onnx", "CPU", {"NUM_STREAMS": "many"})


@pytest.mark.filterwarnings("ignore::brink.Notice")
def test_affinity_moves_a_layer():
    net, plugin = IENetwork("sum.onnx"), IEPlugin("HETERO:VPU_SIM,CPU")
    x = noise(1, 2)
    plugin.set_initial_affinity(net)
    assert {layer.affinity for layer in net.layers.values()} == {"VPU_SIM"}
    assert not np.array_equal(plugin.load(net).infer({"x": x, "sum_in": x})["sum_out"], 2 * x)
    net.layers["add"].affinity = "CPU"
    assert np.array_equal(plugin.load(net).infer({"x": x, "sum_in": x})["sum_out"], 2 * x)


def test_changes_outlast_added_outputs_and_a_refused_one_leaves_the_model():
    model = ov.Core().read_model(Path("classifier.onnx").read_bytes())
    model.reshape([4, 3, 8, 8])
    ov.set_batch(model, 2)
    assert [port.shape for port in model.add_outputs(["features", "scores"])] == [[2, 10, 3, 3], [2, 10]]
    with pytest.raises(RuntimeError, match="featrues"):
        model.add_outputs("featrues")
    with pytest.raises(RuntimeError, match="conv"):
        model.reshape([1, 5, 8, 8])
    assert (len(model.outputs), ov.get_batch(model)) == (2, 2)
    model.reshape({"image": "[?,3,8..16,8]"})
    assert model.input().partial_shape == [-1, 3, -1, 8]


def test_the_callers_arrays_are_never_written():
    compiled, first, second = ov.compile_model("sum.onnx"), noise(1, 2), noise(1, 2, seed=1)
    request, kept = compiled.create_infer_request(), first.copy()
    result = request.infer([first, first], share_inputs=True)
    held = request.get_output_tensor(0)
    request.infer([second, second])
    assert_close(first, kept)
    assert_close(result[0], -2 * kept)
    assert_close(held.data, -2 * second)


def test_a_running_request_is_busy(tmp_path):
    may_end = threading.Event()

    @brink.operator("Gate")
    def gate(x):
        assert may_end.wait(60)
        return x

    path = save_onnx(tmp_path / "gate.onnx", [make_node("Gate", ["x"], ["y"], domain="test")], {"x": [1, 2]}, ["y"])
    may_end.set()
    model = ov.Model(brink.load(path, extensions=gate), "gate")
    request = ov.compile_model(model).create_infer_request()
    may_end.clear()
    request.start_async(STEP)
    try:
        assert not request.wait_for(0)
        with pytest.raises(RuntimeError, match="busy"):
            request.infer(2 * STEP)
    finally:
        may_end.set()
    request.wait()
    assert_close(request.results[0], STEP)


def test_errors_come_out_of_the_queue_which_goes_on():
    queue, seen = ov.AsyncInferQueue(ov.compile_model("sum.onnx"), 1), []
    queue.set_callback(lambda request, divisor: seen.append(1 / divisor))
    queue.start_async([STEP, STEP], 0)
    with pytest.raises(ZeroDivisionError):
        queue.wait_all()
    with pytest.raises(RuntimeError, match="'x'"):
        queue.start_async([noise(3), STEP], 1)
        queue.wait_all()
    queue.start_async([STEP, STEP], 2)
    queue.wait_all()
    assert seen == [0.5]


def test_a_callback_starts_the_next_inference():
    request, sums = IECore().load_network("sum.onnx", "CPU").requests[0], []

    def on_done(status, _):
        sums.append(request.outputs["sum_out"])
        if len(sums) < 3:
            request.async_infer({"sum_in": sums[-1]})

    request.set_completion_callback(on_done)
    request.async_infer({"x": STEP[0]})
    assert request.wait() == 0
    assert_close(np.stack(sums), np.stack([STEP, 2 * STEP, 3 * STEP]))


def test_state_and_blobs_in_the_older_api():
    model = ov.Core().read_model("sum.onnx")
    apply_make_stateful_transformation(model, {"sum_in": "sum_out"})
    ov.serialize(model, "stateful.xml", "stateful.bin")
    xml, weights = Path("stateful.xml").read_bytes(), Path("stateful.bin").read_bytes()
    core = IECore()
    net = core.read_network(xml, weights, init_from_buffer=True)
    net.outputs["y"].precision = "FP16"
    request = core.load_network(net, "CPU").requests[0]
    description = TensorDesc("FP32", [1, 2], "NC")
    request.set_blob("x", Blob(description, STEP))
    request.query_state()[0].state = Blob(description, 5 * STEP)
    request.infer()
    assert_close(request.output_blobs["y"].buffer, (-6 * STEP).astype(np.float16))


def test_low_latency(tmp_path):
    nodes, x = [make_node("RNN", ["x", "w", "r"], ["y"], hidden_size=2)], noise(4, 1, 3)
    path = save_onnx(
        tmp_path / "rnn.onnx", nodes, {"x": ["T", 1, 3]}, ["y"], {"w": noise(1, 2, 3), "r": noise(1, 2, 2)}
    )
    model = ov.convert_model(path, input=[("x", [1, 1, 3])])
    apply_low_latency_transformation(model)
    stepping = ov.compile_model(model)
    assert_close(np.concatenate([stepping(frame[None])[0] for frame in x]), ov.compile_model(path)(x)[0])


def test_older_api_names_the_shape_that_it_wants():
    net = IENetwork("classifier.onnx")
    with pytest.raises(ValueError, match=r"'image' is \[1,3,8,8\] \(NCHW\), not \[1, 8, 8, 3\]"):
        IEPlugin("CPU").load(net).infer({"image": noise(1, 8, 8, 3)})
    with pytest.raises(RuntimeError, match="transpose the array"):
        net.inputs["image"].layout = "NHWC"


def test_the_execution_graph_is_saved():
    IEPlugin("CPU").load(IENetwork("classifier.onnx")).get_exec_graph_info().serialize("graph.xml")
    assert "conv" in [layer.get("name") for layer in ElementTree.parse("graph.xml").iter("layer")]


def resizing(package, path, algorithm):
    steps = package.preprocess.PrePostProcessor(package.Core().read_model(path))
    steps.input().tensor().set_spatial_dynamic_shape().set_layout(package.Layout("NCHW"))
    steps.input().preprocess().resize(getattr(package.preprocess.ResizeAlgorithm, algorithm))
    return package.compile_model(steps.build(), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


@pytest.mark.peers
@pytest.mark.parametrize("algorithm", [algorithm.name for algorithm in ResizeAlgorithm])
def test_resizing_is_openvinos(tmp_path, algorithm):
    import openvino

    path = save_onnx(tmp_path / "neg.onnx", [make_node("Neg", ["x"], ["y"])], {"x": [1, 3, 8, 6]}, ["y"])
    ours, theirs = (resizing(package, path, algorithm) for package in (ov, openvino))
    for size in [(16, 12), (4, 3), (11, 29), (8, 5)]:
        assert_close(ours(noise(1, 3, *size))[0], theirs(noise(1, 3, *size))[0], name=str(size))


def test_preprocessing_that_cannot_be_kept_is_refused():
    model = ov.Core().read_model("classifier.onnx")
    steps = PrePostProcessor(model)
    steps.input().tensor().set_from(np.zeros((1, 20, 20, 3), np.uint8)).set_layout("NHWC")
    steps.input().model().set_layout("NCHW")
    with pytest.raises(RuntimeError, match=r"add preprocess\(\).resize\(\)"):
        steps.build()
    assert model.input().element_type == ov.Type.f32
    steps.input().preprocess().resize(ResizeAlgorithm.RESIZE_LINEAR)
    assert steps.build().input().shape == [1, 20, 20, 3]
    with pytest.raises(RuntimeError, match="cannot be saved"):
        ov.save_model(model, "resizing.xml")


def test_threads_that_call_one_model_get_their_own_results():
    compiled, interval = ov.compile_model("sum.onnx"), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(3) as pool:
            sums = list(pool.map(lambda gain: compiled([gain * STEP, STEP])["sum_out"][0, 0], range(2000)))
    finally:
        sys.setswitchinterval(interval)
    assert sums == list(range(1, 2001))


@pytest.mark.parametrize("name", ["sum.onnx", "sum.xml"])
def test_a_model_outlives_its_files(name):
    brink.convert("sum.onnx", "sum.xml")
    model = ov.convert_model(name, output="y")
    brink.convert("classifier.onnx", name)
    model.add_outputs("sum_out")
    assert_close(ov.compile_model(model)([STEP, STEP])["sum_out"], 2 * STEP)
    Path(name).unlink()
    assert len(model.add_outputs("x")) == 1


def with_both(script):
    """What the script gives on brink is what it gives on OpenVINO."""
    import openvino

    ours, theirs = script(ov), script(openvino)
    if isinstance(theirs, np.ndarray):
        assert_close(ours, theirs)
    else:
        assert str(ours) == str(theirs)


def run(package, model, inputs):
    return package.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(inputs)[0]


@pytest.mark.peers
@pytest.mark.parametrize(
    "input",
    [
        ["a", "b"],
        ([1, 2], [3, 2]),
        [[1, 2], (3, 2)],
        [("b", [1, 2]), ("a", [3, 2], np.float32)],
        (("b", [1, 2]), ("a", [3, 2])),
        [([1, 2], np.float16), ([1, 2], np.float16)],
        {"b": [1, 2]},
    ],
    ids=str,
)
def test_the_inputs_of_convert_model(input):
    path = save_onnx("add.onnx", [make_node("Add", ["a", "b"], ["y"])], {"a": ["m", 2], "b": ["n", 2]}, ["y"])
    with_both(lambda package: package.convert_model(path, input=input).inputs)


@pytest.mark.peers
@pytest.mark.parametrize(
    "input",
    [[], "image", ["image"], ["image", [2, 3, 8, 8]], (2, 3, 8, 8), ("image", [2, 3, 8, 8], np.float32)],
    ids=str,
)
def test_the_only_input_of_convert_model(input):
    with_both(lambda package: package.convert_model("classifier.onnx", input=input, share_weights=False).inputs)


@pytest.mark.peers
@pytest.mark.parametrize("where", ["the file", "the parameter", "an earlier build"])
def test_preprocessing_knows_the_models_layout(where):
    import openvino

    path = save_onnx("neg.onnx", [make_node("Neg", ["x"], ["y"])], {"x": [1, 3, 3, 3]}, ["y"])
    source = openvino.Core().read_model(path)
    source.get_parameters()[0].set_layout(openvino.Layout("NCHW"))
    openvino.save_model(source, "neg.xml")

    def script(package):
        model = package.Core().read_model("neg.xml" if where == "the file" else path)
        if where == "the parameter":
            assert model.get_parameters()[0].get_layout().empty
            model.get_parameters()[0].set_layout(package.Layout("NCHW"))
        if where == "an earlier build":
            steps = package.preprocess.PrePostProcessor(model)
            steps.input().model().set_layout(package.Layout("NCHW"))
            model = steps.build()
        steps = package.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_layout(package.Layout("NHWC"))
        steps.input().preprocess().mean([1.0, 2.0, 3.0])
        return run(package, steps.build(), noise(1, 3, 3, 3))

    with_both(script)


@pytest.mark.peers
def test_the_layout_says_which_axis_is_the_batch():
    def script(package):
        model = package.Core().read_model(
            save_onnx("neg.onnx", [make_node("Neg", ["x"], ["y"])], {"x": [5, 1, 2]}, ["y"])
        )
        model.input().node.layout = package.Layout("TNC")
        package.set_batch(model, 3)
        return package.get_batch(model), model.outputs

    with_both(script)


@pytest.mark.peers
def test_preprocessing_of_open_sizes():
    path = save_onnx("neg.onnx", [make_node("Neg", ["x"], ["y"])], {"x": ["n", 3, "h", "w"]}, ["y"])

    def fixed_and_reshaped(package):
        steps = package.preprocess.PrePostProcessor(package.Core().read_model(path))
        steps.input().tensor().set_shape([1, 3, 4, 5])
        steps.output().tensor().set_element_type(package.Type.f16)
        model = steps.build()
        before = str(model.inputs + model.outputs)
        model.reshape([2, 3, 6, 7])
        return before, model.outputs

    def resized_and_recoloured(package):
        names = package.preprocess
        steps = names.PrePostProcessor(package.Core().read_model(path))
        steps.input().tensor().set_layout(package.Layout("NHWC")).set_color_format(names.ColorFormat.BGR)
        steps.input().model().set_layout(package.Layout("NCHW"))
        steps.input().preprocess().resize(names.ResizeAlgorithm.RESIZE_LINEAR, 4, 5)
        steps.input().preprocess().reverse_channels().convert_color(names.ColorFormat.RGB)
        return run(package, steps.build(), noise(1, 7, 9, 3))

    def batched_afterwards(package):
        steps = package.preprocess.PrePostProcessor(package.convert_model(path, input=[1, 3, 4, 5]))
        steps.input().tensor().set_layout(package.Layout("NCHW")).set_spatial_static_shape(8, 9)
        steps.input().preprocess().resize(package.preprocess.ResizeAlgorithm.RESIZE_LINEAR)
        model = steps.build()
        package.set_batch(model, 2)
        return model.inputs + model.outputs

    with_both(batched_afterwards)
    with_both(fixed_and_reshaped)
    with_both(resized_and_recoloured)


def test_a_model_is_saved_into_a_new_folder_and_read_from_text():
    ov.save_model(ov.Core().read_model("sum.onnx"), "new/sum.xml")
    model = ov.Core().read_model(Path("new/sum.xml").read_text(), ov.Tensor(np.fromfile("new/sum.bin", np.uint8)))
    assert_close(ov.compile_model(model)([STEP, STEP])["y"], -2 * STEP)


@pytest.mark.peers
def test_a_layout_that_names_only_the_batch():
    def script(package):
        model = package.Core().read_model("classifier.onnx")
        model.input().node.layout = package.Layout("N???")
        steps = package.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_layout(package.Layout("NCHW"))
        steps.input().preprocess().mean([1.0, 2.0, 3.0])
        return run(package, steps.build(), noise(1, 3, 8, 8))

    with_both(script)
