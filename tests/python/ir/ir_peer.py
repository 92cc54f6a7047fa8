"""Real OpenVINO: builds IR with its operator API, and runs IR on its CPU device in f32."""

import concurrent.futures
import functools
import multiprocessing
import sys
from pathlib import Path

import numpy as np

from support import noise
from support.integers import PEERS_SATURATE

# With its integer kernels off, OpenVINO runs a quantised model as the IR spells it.
EXACT_SUMS = {"LP_TRANSFORMS_MODE": False} if PEERS_SATURATE else {}


@functools.cache
def openvino():
    # A child process has not run conftest.py.
    sys.modules["openvino_telemetry"] = None
    import openvino

    return openvino


@functools.cache
def core():
    return openvino().Core()


class Request:
    """Runs an IR file, keeping its state from call to call."""

    def __init__(self, path):
        model = core().read_model(path)
        assert all(len(port.names) == 1 for port in [*model.inputs, *model.outputs])
        self.output_names = [port.any_name for port in model.outputs]
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        # What brink writes has to be right without that help.
        if "brink_weights=" not in Path(path).read_text():
            settings |= EXACT_SUMS
        self.request = core().compile_model(model, "CPU", settings).create_infer_request()

    def __call__(self, inputs):
        results = self.request.infer(inputs)
        return {name: np.array(results[index]) for index, name in enumerate(self.output_names)}


def run_ir(path, inputs):
    return Request(path)(inputs)


def run_ir_by_default(path, inputs):
    """With INFERENCE_NUM_THREADS at 1, OpenVINO swallows the errors of a run."""
    return np.array(core().compile_model(path, "CPU")(inputs)[0])


def step_ir(path, inputs):
    """Every array has a leading axis of steps."""
    steps = [dict(zip(inputs, step, strict=True)) for step in zip(*inputs.values(), strict=True)]
    request = Request(path)
    results = [request(step) for step in steps]
    return {name: np.stack([result[name] for result in results]) for name in results[0]}


@functools.cache
def child_process():
    return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def apart(function, *arguments):
    """Calls a function of this module in a child process, so that a crash of OpenVINO fails one test only."""
    try:
        return child_process().submit(function, *arguments).result()
    except concurrent.futures.BrokenExecutor:
        child_process.cache_clear()
        raise


class Net:
    """Collects a model's inputs with their values. Any other attribute is the operator of that name: net.relu(x)."""

    def __init__(self):
        self.parameters = []
        self.inputs = {}
        self.noisy = set()
        self.sinks = []

    def __getattr__(self, name):
        return getattr(openvino().opset16, name)

    def given(self, array, shape=None):
        """An input with this value. `shape` may declare sizes as -1."""
        array = np.asarray(array)
        name = f"x{len(self.inputs)}"
        parameter = self.parameter(array.shape if shape is None else shape, array.dtype, name=name)
        parameter.output(0).set_names({name})
        self.parameters.append(parameter)
        self.inputs[name] = array
        return parameter

    def x(self, *shape, free=()):
        """An input of noise. The sizes of the axes in `free` are not declared."""
        self.noisy.add(f"x{len(self.inputs)}")
        return self.given(
            noise(*shape, seed=len(self.inputs)), [-1 if axis in free else size for axis, size in enumerate(shape)]
        )

    def w(self, *shape, seed=100):
        return self.constant(noise(*shape, seed=seed) * np.float32(0.5))

    def layer(self, kind, opset, *inputs, **attributes):
        """Any version of any layer. Python's integers become i64 constants, and its floats f32."""

        def wire(value):
            if isinstance(value, openvino().Node):
                return value.output(0)
            if isinstance(value, openvino().Output):
                return value
            array = np.asarray(value)
            return self.constant(array.astype(np.float32) if array.dtype == np.float64 else array).output(0)

        factory = openvino().utils.node_factory.NodeFactory(f"opset{opset}")
        return factory.create(kind, [wire(value) for value in inputs], attributes)

    def model(self, result):
        """`result` is a node, or a list of nodes and outputs. They become the outputs y0, y1 and so on."""
        outputs = []
        for item in result if isinstance(result, list) else [result]:
            outputs += item.outputs() if isinstance(item, openvino().Node) else [item]
        for index, output in enumerate(outputs):
            output.set_names({f"y{index}"})
        return openvino().Model([self.result(output) for output in outputs], self.sinks, self.parameters, "test")

    def save(self, result, path, compress=False):
        openvino().save_model(self.model(result), path, compress_to_fp16=compress)
        return path
