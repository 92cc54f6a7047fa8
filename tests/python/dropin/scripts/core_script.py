"""A script for OpenVINO since 2022. It runs in a folder of models, and leaves what it found in `results`."""

import numpy as np
import openvino as ov
import openvino.properties as props
import openvino.properties.hint as hints
from openvino.passes import MakeStateful, Manager
from openvino.preprocess import ColorFormat, PrePostProcessor, ResizeAlgorithm

results = {}
rng = np.random.default_rng(0)
core = ov.Core()
core.set_property("CPU", {props.inference_num_threads: 1, hints.inference_precision: ov.Type.f32})
results["has_cpu"] = "CPU" in core.available_devices and bool(core.get_property("CPU", "FULL_DEVICE_NAME"))

# Ports and shapes
model = core.read_model("classifier.onnx")
port = model.input(0)
results["port"] = [port.any_name, port.names, str(port.partial_shape), str(port.element_type), repr(port)]
results["open"] = [model.is_dynamic(), port.partial_shape[0].is_dynamic, port.partial_shape[1].get_length()]
model.reshape({port: ov.PartialShape([2, 3, 8, 8])})
results["reshaped"] = [list(port.shape), str(model.output().shape), model.output("scores").shape == [2, 10]]
model.add_outputs("features")
results["placed"] = core.query_model(model, "CPU")["relu"]

# Each way to pass inputs and to find results
compiled = core.compile_model(model, "CPU", {"PERF_COUNT": "YES"})
image = rng.random((2, 3, 8, 8), np.float32)
first = compiled(image)
results["by_port"] = first[compiled.output(0)]
results["cast"] = compiled([image.astype(np.float64)])[model.output(0).any_name]
results["by_name"] = compiled({"image": ov.Tensor(image[::-1].copy())})["features"]
results["by_index"] = compiled.infer_new_request({compiled.input(): image * 2})[1]
results["kept"] = first[0]
results["keys"] = [[key.any_name for key in first], len(first.to_tuple()), first.names()]

request = compiled.create_infer_request()
request.get_input_tensor().data[:] = image * 3
scores = request.get_output_tensor(0)
request.infer()
results["in_place"] = scores.data.copy()
mine = np.zeros((2, 10), np.float32)
request.set_output_tensor(0, ov.Tensor(mine, shared_memory=True))
request.set_tensor("image", ov.Tensor(image * 4))
heard = []
request.set_callback(heard.append, "done")
request.start_async(userdata="done")
request.wait()
results["own_buffer"] = [mine, heard, request.wait_for(10), request.latency > 0]

# Profiling
executed = [row for row in request.profiling_info if row.status == ov.ProfilingInfo.Status.EXECUTED]
results["profile"] = [
    any(row.node_name.startswith("conv") and row.node_type.startswith("Conv") and row.exec_type for row in executed),
    "relu" in [row.node_name for row in request.get_profiling_info()],
    all(row.real_time.total_seconds() >= 0 and row.cpu_time.total_seconds() >= 0 for row in executed),
]

# The queue, fed from one array that is overwritten at once
queue = ov.AsyncInferQueue(compiled, 3)
answers = {}
queue.set_callback(lambda request, index: answers.update({index: request.get_output_tensor(0).data.copy()}))
for index in range(20):
    image[:] = rng.random(image.shape)
    queue.start_async({0: image}, userdata=index)
queue.wait_all()
results["queue"] = [len(queue), queue.is_ready(), np.stack([answers[index] for index in range(20)])]
fast = core.compile_model("classifier.onnx", "CPU", {hints.performance_mode: hints.PerformanceMode.THROUGHPUT})
results["jobs"] = len(ov.AsyncInferQueue(fast)) == fast.get_property(props.optimal_number_of_infer_requests)
results["any_batch"] = [fast(image[:1])[0], fast(image)[0]]

# State
model = core.read_model("sum.onnx")
manager = Manager()
manager.register_pass(MakeStateful({"sum_in": "sum_out"}))
manager.run_passes(model)
ov.save_model(model, "stateful.xml", compress_to_fp16=False)
compiled = core.compile_model(core.read_model("stateful.xml", "stateful.bin"), "CPU")
request, step = compiled.create_infer_request(), np.float32([[1, 10]])
results["steps"] = [request.infer([step])[0] for _ in range(3)]
[state] = request.query_state()
results["state"] = [state.name, state.state.data.copy(), [port.any_name for port in compiled.inputs]]
state.state = ov.Tensor(np.float32([[100, 200]]))
results["set"] = request.infer(step)[0]
state.reset()
results["reset"] = request.infer(step)[0]
results["hidden_request"] = [compiled(step)[0], compiled(step)[0], compiled.infer_new_request(step)[0]]
compiled.reset_state()
results["hidden_reset"] = compiled(step)[0]

# Preprocessing
model = core.read_model("classifier.onnx")
model.reshape([1, 3, 8, 8])
steps = PrePostProcessor(model)
steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC")).set_color_format(ColorFormat.BGR)
steps.input().tensor().set_spatial_dynamic_shape()
steps.input().preprocess().convert_element_type(ov.Type.f32).resize(ResizeAlgorithm.RESIZE_LINEAR)
steps.input().preprocess().mean([1.0, 2.0, 3.0]).convert_color(ColorFormat.RGB).scale([2.0, 4.0, 8.0]).mean(0.5)
steps.input().model().set_layout(ov.Layout("NCHW"))
steps.output().tensor().set_element_type(ov.Type.f32)
model = steps.build()
model.add_outputs(["features"])
compiled = core.compile_model(model, "CPU")
results["supplied"] = [str(compiled.input().partial_shape), compiled.input().element_type == ov.Type.u8]
for size in ((1, 8, 8, 3), (1, 21, 13, 3), (1, 5, 6, 3)):
    results[f"picture{size}"] = compiled(rng.integers(0, 256, size, np.uint8))["features"]

for name, mistake in {
    "missing_file": lambda: core.read_model("missing.xml"),
    "wrong_device": lambda: core.compile_model(model, "NOWHERE"),
    "wrong_shape": lambda: request.infer([np.zeros(5, np.float32)]),
    "wrong_name": lambda: model.input("nothing"),
}.items():
    try:
        mistake()
    except RuntimeError:
        results[name] = "refused"
