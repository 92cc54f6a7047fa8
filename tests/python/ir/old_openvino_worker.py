"""Runs IR in an old OpenVINO, in that release's own Python 3.8. See old_openvino.py for the other end."""

import json
import os
import sys

import numpy as np

sys.modules["openvino_telemetry"] = None


def inference_engine(model, device):
    """The API of 2021, which knows inputs and outputs by the names of layers."""
    from openvino.inference_engine import IECore

    core = IECore()
    network = core.load_network(core.read_network(model), device)
    # It drops the inputs that nothing reads.
    return lambda inputs: network.infer({name: inputs[name] for name in network.input_info})


def runtime(model, device):
    from openvino.runtime import Core

    compiled = Core().compile_model(model, device, {"INFERENCE_PRECISION_HINT": "f32"})
    request = compiled.create_infer_request()
    return lambda inputs: {port.any_name: array for port, array in request.infer(inputs).items()}


def serve(job):
    infer = {"inference_engine": inference_engine, "runtime": runtime}[job["api"]](job["model"], job["device"])
    names = []
    for path in job["steps"]:
        with np.load(path) as given:
            outputs = infer({name: given[f"arr_{i}"] for i, name in enumerate(job["inputs"])})
        names = sorted(outputs)
        np.savez(path, *(outputs[name] for name in names))
    return names


if __name__ == "__main__":
    # OpenVINO prints to standard output too.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        try:
            answer = {"outputs": serve(json.loads(line))}
        except Exception as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), file=answers, flush=True)
