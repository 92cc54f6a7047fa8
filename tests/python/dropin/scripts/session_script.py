"""A script for ONNX Runtime. It runs in a folder of models, and leaves what it found in `results`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort

results = {}
rng = np.random.default_rng(0)
ort.set_default_logger_severity(3)
options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.inter_op_num_threads = 1
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
options.add_session_config_entry("session.intra_op.allow_spinning", "0")

session = ort.InferenceSession("classifier.onnx", sess_options=options, providers=["CPUExecutionProvider"])
results["providers"] = [session.get_providers(), "CPUExecutionProvider" in ort.get_available_providers()]
results["ports"] = [[port.name, port.type, port.shape] for port in session.get_inputs() + session.get_outputs()]
results["metadata"] = session.get_modelmeta().custom_metadata_map

image = rng.random((2, 3, 8, 8), np.float32)
results["all"] = session.run(None, {"image": image})
results["named"] = session.run(["scores"], {"image": image[::-1, :, :, ::-1]}, ort.RunOptions())
results["lists"] = session.run([], {"image": image.tolist()})
value = ort.OrtValue.ortvalue_from_numpy(image * 2)
[answer] = session.run_with_ort_values(["scores"], {"image": value})
results["values"] = [answer.numpy(), answer.shape(), answer.data_type(), answer.device_name()]

binding, mine = session.io_binding(), np.zeros((2, 10), np.float32)
binding.bind_cpu_input("image", image * 3)
binding.bind_output("scores")
session.run_with_iobinding(binding)
results["bound"] = binding.copy_outputs_to_cpu()
binding.bind_ortvalue_output("scores", ort.OrtValue.ortvalue_from_numpy(mine))
session.run_with_iobinding(binding)
results["own_buffer"] = mine

with ThreadPoolExecutor(4) as pool:
    results["threads"] = list(pool.map(lambda gain: session.run(None, {"image": image * gain})[0], range(40)))

options.intra_op_num_threads = 2
options.add_free_dimension_override_by_name("batch", 2)
fixed, done = ort.InferenceSession(Path("classifier.onnx").read_bytes(), options), threading.Event()
results["fixed"] = fixed.get_inputs()[0].shape


def on_done(outputs, name, error):
    results[name] = [outputs, error]
    done.set()


feed = {"image": image}
fixed.run_async(["scores"], feed, on_done, "async")
done.wait(60)

# State that the caller passes round
session, total = ort.InferenceSession(Path("sum.onnx")), np.zeros((1, 2), np.float32)
for step in range(3):
    total, results[f"step{step}"] = session.run(["sum_out", "y"], {"x": np.float32([[1, 10]]), "sum_in": total})

for name, (outputs, feed) in {
    "missing_input": (None, {"x": total}),
    "unknown_input": (None, {"x": total, "sum_in": total, "z": total}),
    "unknown_output": (["z"], {"x": total, "sum_in": total}),
    "wrong_type": (None, {"x": total.astype(np.float64), "sum_in": total}),
    "wrong_shape": (None, {"x": total[0], "sum_in": total}),
}.items():
    try:
        session.run(outputs, feed)
    except Exception:
        results[name] = "refused"
