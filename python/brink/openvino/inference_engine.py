"""OpenVINO's Python API of 2018 to 2021, on brink: `from brink.openvino.inference_engine import IECore`."""

import enum
import threading
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

import brink
from brink._compiled import cancelled_on_interrupt
from brink._options import Array, FilePath
from brink.openvino import _compiled, _config
from brink.openvino._compiled import CompiledModel, RuntimeModel
from brink.openvino._core import Core, Version
from brink.openvino._network import PRECISIONS, IENetwork, Network, layout_of, precision_of
from brink.openvino._values import Tensor

__all__ = [
    "Blob",
    "ExecutableNetwork",
    "IECore",
    "IENetwork",
    "IEPlugin",
    "InferRequest",
    "StatusCode",
    "TensorDesc",
    "WaitMode",
    "get_version",
]


def get_version() -> str:
    """Opens with the last version of OpenVINO that had this API alone."""
    return f"2021.4.2-0-brink-{brink.__version__}"


class StatusCode(enum.IntEnum):
    OK = 0
    GENERAL_ERROR = -1
    REQUEST_BUSY = -8
    RESULT_NOT_READY = -9
    INFER_NOT_STARTED = -11


class WaitMode(enum.IntEnum):
    RESULT_READY = -1
    STATUS_ONLY = 0


def _seconds(timeout: int | None) -> float | None:
    return None if timeout is None or timeout < 0 else timeout / 1000


class TensorDesc(NamedTuple):
    precision: str
    dims: list[int]
    layout: str


class Blob:
    def __init__(self, tensor_desc: TensorDesc, array: Array | None = None):
        if tensor_desc.layout.upper() not in (layout_of(len(tensor_desc.dims)), "ANY"):
            raise brink.UnsupportedError(f"a blob cannot be {tensor_desc.layout}\n  hint: transpose the array")
        dtype = PRECISIONS[tensor_desc.precision].to_dtype()
        data = np.zeros(tensor_desc.dims, dtype) if array is None else np.ascontiguousarray(array, dtype)
        self.tensor_desc, self.buffer = tensor_desc, data.reshape(tensor_desc.dims)


def _blob(tensor: Tensor, array: Array) -> Blob:
    return Blob(TensorDesc(precision_of(tensor.get_element_type()), list(array.shape), layout_of(array.ndim)), array)


class VariableState:
    def __init__(self, state: _compiled.VariableState):
        self._state, self.name, self.reset = state, state.name, state.reset

    @property
    def state(self) -> Blob:
        tensor = self._state.state
        return _blob(tensor, tensor.data)

    @state.setter
    def state(self, blob: Blob) -> None:
        self._state.state = Tensor(blob.buffer)


class InferRequest:
    def __init__(self, model: CompiledModel, ended: threading.Condition):
        self._request, self._ended = model.create_infer_request(), ended
        self._callback: tuple[Callable[[int, Any], object], Any] | None = None
        self._has_started = False
        # Inferences whose callbacks have not returned. A callback may start the next.
        self._unfinished = 0

    def _tensors(self, ports: list[Any]) -> dict[str, Tensor]:
        return {port.any_name: self._request.get_tensor(port) for port in sorted(ports, key=lambda one: one.any_name)}

    @property
    def inputs(self) -> dict[str, Array]:
        """The request's own memory."""
        return {name: tensor.data for name, tensor in self._tensors(self._request.model_inputs).items()}

    @property
    def outputs(self) -> dict[str, Array]:
        """Copies."""
        return {name: tensor.data.copy() for name, tensor in self._tensors(self._request.model_outputs).items()}

    @property
    def input_blobs(self) -> dict[str, Blob]:
        return {name: _blob(one, one.data) for name, one in self._tensors(self._request.model_inputs).items()}

    @property
    def output_blobs(self) -> dict[str, Blob]:
        return {name: _blob(one, one.data.copy()) for name, one in self._tensors(self._request.model_outputs).items()}

    @property
    def latency(self) -> float:
        return self._request.latency

    def set_blob(self, blob_name: str, blob: Blob) -> None:
        self._request.set_tensor(blob_name, Tensor(blob.buffer, shared_memory=True))

    def _fill(self, inputs: Mapping[str, Any] | None) -> None:
        """Arrays are broadcast, so a picture may leave out its batch axis."""
        for name, value in (inputs or {}).items():
            port = self._request.get_compiled_model().input(name)
            tensor = self._request.get_tensor(port)
            try:
                is_open = port.get_partial_shape().is_dynamic
                tensor.copy_from(value if is_open else np.broadcast_to(value, tensor.data.shape))
            except ValueError as error:
                wanted = f"{port.get_shape()} ({layout_of(tensor.data.ndim)})"
                raise brink.InvalidArgumentError(
                    f"the input {name!r} is {wanted}, not {list(np.shape(value))}"
                ) from error
        self._has_started = True

    def infer(self, inputs: Mapping[str, Any] | None = None) -> None:
        self._fill(inputs)
        self._request._infer(None)

    def async_infer(self, inputs: Mapping[str, Any] | None = None) -> None:
        self._fill(inputs)
        self._request._on_end = self._on_end
        self._count(+1)
        try:
            self._request.start_async()
        except BaseException:
            self._count(-1)
            raise

    def _count(self, change: int) -> None:
        with self._ended:
            self._unfinished += change
            self._ended.notify_all()

    def _on_end(self, error: brink.Error | None) -> None:
        try:
            if self._callback:
                self._callback[0](StatusCode.GENERAL_ERROR if error else StatusCode.OK, self._callback[1])
        finally:
            self._count(-1)

    def set_completion_callback(self, py_callback: Callable[[int, Any], object], py_data: Any = None) -> None:
        self._callback = py_callback, py_data

    def wait(self, timeout: int | None = None) -> int:
        """-1 blocks, 0 polls, and any other is in milliseconds. An inference that failed raises its error."""
        if not self._has_started:
            return StatusCode.INFER_NOT_STARTED
        if self._request._callback_thread == threading.get_ident() and not self._request._is_running:
            return StatusCode.OK
        return StatusCode.OK if self._request._request.wait(_seconds(timeout)) else StatusCode.RESULT_NOT_READY

    def query_state(self) -> list[VariableState]:
        return [VariableState(state) for state in self._request.query_state()]

    def get_perf_counts(self) -> dict[str, dict[str, Any]]:
        """In microseconds. The steps of one node are added up."""
        counts: dict[str, dict[str, Any]] = {}
        for info in self._request.get_profiling_info():
            row: dict[str, Any] = {
                "status": info.status.name,
                "exec_type": info.exec_type,
                "layer_type": info.node_type,
            }
            row = counts.setdefault(
                info.node_name, row | {"real_time": 0, "cpu_time": 0, "execution_index": len(counts)}
            )
            row["real_time"] += info.real_time // timedelta(microseconds=1)
            row["cpu_time"] += info.cpu_time // timedelta(microseconds=1)
        return counts


class ExecutableNetwork(Network):
    _ports: CompiledModel

    def __init__(self, model: CompiledModel, num_requests: int):
        if num_requests < 0:
            raise brink.InvalidArgumentError(
                f"num_requests must be 0, for the best number, or more; not {num_requests}"
            )
        self._ports, self._ended = model, threading.Condition()
        count = num_requests or model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self.requests = [InferRequest(model, self._ended) for _ in range(count)]

    def infer(self, inputs: Mapping[str, Any] | None = None) -> dict[str, Array]:
        self.requests[0].infer(inputs)
        return self.requests[0].outputs

    def start_async(self, request_id: int, inputs: Mapping[str, Any] | None = None) -> InferRequest:
        if not 0 <= request_id < len(self.requests):
            raise brink.InvalidArgumentError(f"there is no request {request_id}: num_requests is {len(self.requests)}")
        self.requests[request_id].async_infer(inputs)
        return self.requests[request_id]

    def _idle(self) -> list[int]:
        return [index for index, request in enumerate(self.requests) if request._unfinished == 0]

    def get_idle_request_id(self) -> int:
        return next(iter(self._idle()), -1)

    def wait(self, num_requests: int | None = None, timeout: int | None = None) -> int:
        """Until that many requests are idle, by default all."""
        count = len(self.requests) if num_requests is None else min(num_requests, len(self.requests))
        with cancelled_on_interrupt(request._request._request for request in self.requests), self._ended:
            if not self._ended.wait_for(lambda: len(self._idle()) >= count, _seconds(timeout)):
                return StatusCode.RESULT_NOT_READY
        for index in self._idle():
            self.requests[index].wait()
        return StatusCode.OK

    def get_metric(self, metric_name: str) -> Any:
        return self._ports.get_property(metric_name)

    def get_config(self, config_name: str) -> str:
        return _as_config(self._ports.get_property(config_name))

    def get_exec_graph_info(self) -> RuntimeModel:
        return self._ports.get_runtime_model()


def _as_config(value: Any) -> str:
    return _config.as_text({"": value})[""]


class IECore:
    def __init__(self) -> None:
        self._core = Core()

    @property
    def available_devices(self) -> list[str]:
        return self._core.get_available_devices()

    def read_network(self, model: Any, weights: Any = "", init_from_buffer: bool = False) -> IENetwork:
        return IENetwork(model, weights, core=self._core)

    def load_network(
        self, network: Any, device_name: str, config: Mapping[str, Any] | None = None, num_requests: int = 1
    ) -> ExecutableNetwork:
        net = network if isinstance(network, IENetwork) else self.read_network(network)
        return ExecutableNetwork(self._core.compile_model(net._ports, device_name, config), num_requests)

    def query_network(
        self, network: IENetwork, device_name: str, config: Mapping[str, Any] | None = None
    ) -> dict[str, str]:
        return self._core.query_model(network._ports, device_name, config)

    def add_extension(self, extension_path: FilePath, device_name: str = "CPU") -> None:
        self._core.add_extension(extension_path)

    def set_config(self, config: Mapping[str, Any], device_name: str = "") -> None:
        self._core.set_property(device_name, config)

    def get_metric(self, device_name: str, metric_name: str) -> Any:
        return self._core.get_property(device_name, metric_name)

    def get_config(self, device_name: str, config_name: str) -> str:
        return _as_config(self._core.get_property(device_name, config_name))

    def get_versions(self, device_name: str) -> dict[str, Version]:
        """In those years a device gave the version of this API, 2.1."""
        found = self._core.get_versions(device_name)
        return {name: Version(version.description, get_version(), 2, 1) for name, version in found.items()}


class IEPlugin:
    """`plugin_dirs` is where OpenVINO's own libraries were, and is not used."""

    def __init__(self, device: str, plugin_dirs: Any = None):
        self.device, self.version, self._core = device, get_version(), IECore()

    def add_cpu_extension(self, extension_path: FilePath) -> None:
        self._core.add_extension(extension_path)

    def set_config(self, config: Mapping[str, Any]) -> None:
        self._core.set_config(config)

    def get_supported_layers(self, net: IENetwork) -> set[str]:
        return set(self._core.query_network(net, self.device))

    def set_initial_affinity(self, net: IENetwork) -> None:
        layers = net.layers
        for name, device in self._core.query_network(net, self.device).items():
            if name in layers:
                layers[name].affinity = device

    def load(
        self, network: IENetwork, num_requests: int = 1, config: Mapping[str, Any] | None = None
    ) -> ExecutableNetwork:
        return self._core.load_network(network, self.device, config, num_requests)
