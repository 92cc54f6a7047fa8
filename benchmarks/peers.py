"""ONNX Runtime, OpenVINO and LiteRT, each driven so that as little Python as possible is on its clock.

Tensors are bound once. State goes back and forth between two sets of buffers and is never copied.
The runtimes are imported on first use, so that they see the cores that the process was pinned to.
"""

import itertools
import time
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import onnx

from benchmarks.measure import Arrays, Timing, Workload, time_calls


class Peer(ABC):
    """A workload compiled by another runtime."""

    NAME: ClassVar[str]
    PACKAGE: ClassVar[str]
    MODULE: ClassVar[str]
    SUFFIXES: ClassVar[tuple[str, ...]]
    # The bound memory of everything that is not state.
    _inputs: Arrays
    _outputs: Arrays

    @abstractmethod
    def __init__(self, workload: Workload, threads: int) -> None: ...

    @abstractmethod
    def _step(self) -> float:
        """Runs once, and returns the milliseconds that it took."""

    @classmethod
    def first_result(cls, workload: Workload, threads: int) -> None:
        """Loads the model and runs it once, with none of the preparation for timing."""
        cls(workload, threads).run(workload.inputs)

    def run(self, inputs: Arrays) -> Arrays:
        for name in self._inputs:
            self._inputs[name][...] = inputs[name]
        self._step()
        return {name: array.copy() for name, array in self._outputs.items()}

    def time(self, seconds: float) -> Timing:
        return time_calls(self._step, seconds)


class OnnxRuntime(Peer):
    NAME = "ONNX Runtime"
    PACKAGE = MODULE = "onnxruntime"
    SUFFIXES = (".onnx",)

    def __init__(self, workload: Workload, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # brink specialises a model to its input shapes, so the peers get to know them too.
        for declared in _graph(workload).input:
            if declared.name in workload.inputs:
                sizes = workload.inputs[declared.name].shape
                for dim, size in zip(declared.type.tensor_type.shape.dim, sizes, strict=False):
                    if dim.dim_param:
                        options.add_free_dimension_override_by_name(dim.dim_param, size)
        self._session = onnxruntime.InferenceSession(workload.model, options, ["CPUExecutionProvider"])

        inputs = {name: array.copy() for name, array in workload.inputs.items()}
        names = [output.name for output in self._session.get_outputs()]
        outputs = dict(zip(names, map(np.array, self._session.run(names, inputs)), strict=True))
        self._inputs = {name: array for name, array in inputs.items() if name not in workload.state}
        self._outputs = {name: array for name, array in outputs.items() if name not in workload.state.values()}
        self._values = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in (inputs | outputs).items()
        }
        bindings = []
        for partner in ({}, _both_ways(workload)):
            binding = self._session.io_binding()
            for name in inputs:
                binding.bind_ortvalue_input(name, self._values[partner.get(name, name)])
            for name in outputs:
                binding.bind_ortvalue_output(name, self._values[partner.get(name, name)])
            bindings.append(binding)
        self._bindings = itertools.cycle(bindings)

    @classmethod
    def first_result(cls, workload: Workload, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        onnxruntime.InferenceSession(workload.model, options, ["CPUExecutionProvider"]).run(None, workload.inputs)

    def _step(self) -> float:
        run, binding, clock = self._session.run_with_iobinding, next(self._bindings), time.perf_counter
        start = clock()
        run(binding)
        return (clock() - start) * 1e3


class OpenVino(Peer):
    NAME = "OpenVINO"
    PACKAGE = MODULE = "openvino"
    SUFFIXES = (".onnx", ".xml", ".pb", ".tflite")

    @staticmethod
    def settings(threads: int) -> dict[str, Any]:
        return {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}

    @staticmethod
    def _compile(workload: Workload, threads: int) -> Any:
        import openvino

        core = openvino.Core()
        model = core.read_model(workload.model)
        if workload.model.suffix in (".pb", ".tflite"):  # Here a node's first tensor goes by the node's name.
            for port in [*model.inputs, *model.outputs]:
                port.get_tensor().set_names({name.removesuffix(":0") for name in port.names})
        if model.is_dynamic():
            model.reshape({name: openvino.PartialShape(array.shape) for name, array in workload.inputs.items()})
        return core.compile_model(model, "CPU", OpenVino.settings(threads))

    @classmethod
    def first_result(cls, workload: Workload, threads: int) -> None:
        cls._compile(workload, threads).create_infer_request().infer(workload.inputs)

    def __init__(self, workload: Workload, threads: int) -> None:
        compiled = self._compile(workload, threads)
        first = compiled.create_infer_request()
        first.infer(workload.inputs)
        first.reset_state()
        self._inputs = {name: first.get_tensor(name).data for name in workload.inputs if name not in workload.state}
        names = [port.any_name for port in compiled.outputs]
        if workload.expected is not None and workload.model.suffix != ".onnx":
            names = [min(port.names & set(workload.expected), default=port.any_name) for port in compiled.outputs]
        if workload.model.suffix == ".onnx":  # An output also keeps the names of tensors that were merged into it.
            names = [output.name for output in _graph(workload).output]
        self._outputs = {name: first.get_tensor(name).data for name in names if name not in workload.state.values()}
        requests = [first]
        if workload.state:
            partner = _both_ways(workload)
            requests.append(compiled.create_infer_request())
            for name in [*self._inputs, *self._outputs, *partner]:
                requests[1].set_tensor(name, first.get_tensor(partner.get(name, name)))
        self._requests = itertools.cycle(requests)

    def _step(self) -> float:
        request = next(self._requests)
        request.infer(share_outputs=True)
        # OpenVINO's own clock, which leaves out the wrapping of the results for Python.
        return float(request.latency)


class LiteRt(Peer):
    """With its default delegate, XNNPACK. State goes back in between the timed calls."""

    NAME = "LiteRT"
    PACKAGE = "ai-edge-litert"
    MODULE = "ai_edge_litert.interpreter"
    SUFFIXES = (".tflite",)

    def __init__(self, workload: Workload, threads: int) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = interpreter = Interpreter(str(workload.model), num_threads=threads)
        interpreter.allocate_tensors()
        ports = [*interpreter.get_input_details(), *interpreter.get_output_details()]
        self._indices = {port["name"].removesuffix(":0"): port["index"] for port in ports}
        self._output_names = [port["name"].removesuffix(":0") for port in interpreter.get_output_details()]
        self._state = workload.state

    def run(self, inputs: Arrays) -> Arrays:
        for name, array in inputs.items():
            self._interpreter.set_tensor(self._indices[name], array)
        self._step()
        return {name: self._interpreter.get_tensor(self._indices[name]) for name in self._output_names}

    def _step(self) -> float:
        # The public method's checks in Python would take as long as a small model.
        interpreter, invoke, clock = self._interpreter, self._interpreter._interpreter.Invoke, time.perf_counter
        start = clock()
        invoke()
        milliseconds = (clock() - start) * 1e3
        for name, output in self._state.items():
            interpreter.set_tensor(self._indices[name], interpreter.get_tensor(self._indices[output]))
        return milliseconds


def _graph(workload: Workload) -> onnx.GraphProto:
    return onnx.load(workload.model, load_external_data=False).graph


def _both_ways(workload: Workload) -> dict[str, str]:
    """For each state input or output, the tensor whose memory it uses on odd steps."""
    return {**workload.state, **{output: name for name, output in workload.state.items()}}


PEERS: tuple[type[Peer], ...] = (OnnxRuntime, OpenVino, LiteRt)


def peers_for(workload: Workload) -> list[type[Peer]]:
    return [peer for peer in PEERS if workload.model.suffix in peer.SUFFIXES]
