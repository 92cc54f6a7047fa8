"""A compiled model and its requests, whose tensors stay in place from one inference to the next."""

import contextlib
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, get_args

import numpy as np

import brink
from brink import InvalidArgumentError, TensorInfo
from brink._drop_in import errors_in_words_of
from brink._options import Array, FilePath
from brink.openvino import _config
from brink.openvino._model import Key, Model, Output, Ports, Side
from brink.openvino._results import ProfilingInfo, Results
from brink.openvino._values import Tensor


class VariableState:
    def __init__(self, request: "InferRequest", name: str):
        self._request, self._shown, self.name = request._request, request._shown_states, name

    @property
    def state(self) -> Tensor:
        """What is written into it counts, until the next inference starts."""
        if self.name not in self._shown:
            self._shown[self.name] = Tensor(self._request.get_state(self.name))
        return self._shown[self.name]

    @state.setter
    def state(self, tensor: Tensor) -> None:
        self._request.set_state(self.name, np.asarray(tensor))
        self._shown.pop(self.name, None)

    def reset(self) -> None:
        self._request.reset_state(self.name)
        self._shown.pop(self.name, None)


class InferRequest:
    def __init__(self, model: "CompiledModel"):
        self._model, self._request = model, model._brink.create_request()
        # By position. A tensor is made only once it is needed, so results that nobody asks for are not copied.
        self._tensors: dict[Side, dict[int, Tensor]] = {"input": {}, "output": {}}
        self._shown_states: dict[str, Tensor] = {}
        self._results: list[Array] = []
        self._callback: Callable[[Any], object] | None = None
        # For the queue and the older API: called when an inference in the background has ended, with its error.
        self._on_end: Callable[[brink.Error | None], None] | None = None
        self._is_running = False
        self._callback_thread: int | None = None
        self._started = 0.0
        self.userdata: Any = None
        self.latency = 0.0

    def _require_idle(self) -> None:
        if self._is_running:
            raise InvalidArgumentError("the request is busy\n  hint: wait() for it, or create another")

    def _tensor(self, side: Side, key: Key) -> Tensor:
        self._require_idle()
        index, tensors = self._model._index(side, key), self._tensors[side]
        if index not in tensors and side == "output" and self._results:
            tensors[index] = Tensor(self._results[index])
        elif index not in tensors:
            info = self._model._infos(side)[index]
            shape = [0] if info.shape is None else [size if isinstance(size, int) else 0 for size in info.shape]
            tensors[index] = Tensor(info.dtype, shape)
        return tensors[index]

    def _set_tensor(self, side: Side, key: Key, tensor: Tensor) -> None:
        self._require_idle()
        index = self._model._index(side, key)
        info, array = self._model._infos(side)[index], tensor.data
        shape = array.shape if info.shape is None else info.shape
        fits = len(shape) == array.ndim and all(
            isinstance(size, str) or size == given for size, given in zip(shape, array.shape, strict=True)
        )
        if array.dtype != info.dtype or not fits:
            raise InvalidArgumentError(f"the {side} {info.name!r} is {info}, and cannot be {tensor}")
        self._tensors[side][index] = tensor

    def _side_of(self, key: "str | Output") -> Side:
        if isinstance(key, Output):
            return key._side
        names = (self._model._own_name("input", key), key.removesuffix(":0"))
        return "input" if any(info.name in names for info in self._model._brink.inputs) else "output"

    def get_tensor(self, key: "str | Output") -> Tensor:
        return self._tensor(self._side_of(key), key)

    def get_input_tensor(self, index: int | None = None) -> Tensor:
        return self._tensor("input", index)

    def get_output_tensor(self, index: int | None = None) -> Tensor:
        return self._tensor("output", index)

    def set_tensor(self, key: "str | Output", tensor: Tensor) -> None:
        self._set_tensor(self._side_of(key), key, tensor)

    def set_input_tensor(self, index: Any = None, tensor: Any = None) -> None:
        self._set_tensor("input", *((None, index) if tensor is None else (index, tensor)))

    def set_output_tensor(self, index: Any = None, tensor: Any = None) -> None:
        self._set_tensor("output", *((None, index) if tensor is None else (index, tensor)))

    def set_tensors(self, inputs: Mapping["str | Output", Tensor]) -> None:
        for key, tensor in inputs.items():
            self.set_tensor(key, tensor)

    def set_input_tensors(self, inputs: Mapping[int, Tensor]) -> None:
        for index, tensor in inputs.items():
            self._set_tensor("input", index, tensor)

    def set_output_tensors(self, outputs: Mapping[int, Tensor]) -> None:
        for index, tensor in outputs.items():
            self._set_tensor("output", index, tensor)

    @property
    def input_tensors(self) -> list[Tensor]:
        return [self._tensor("input", port) for port in self.model_inputs]

    @property
    def output_tensors(self) -> list[Tensor]:
        return [self._tensor("output", index) for index in range(len(self.model_outputs))]

    @property
    def model_inputs(self) -> list[Output]:
        return self._model.inputs

    @property
    def model_outputs(self) -> list[Output]:
        return self._model.outputs

    def get_compiled_model(self) -> "CompiledModel":
        return self._model

    def _by_key(self, inputs: Any) -> Mapping[Any, Any]:
        if inputs is None or isinstance(inputs, Mapping):
            return inputs or {}
        if not isinstance(inputs, list | tuple):
            return {None: inputs}
        # A list of plain numbers, however nested, is the data of a model's only input.
        is_data = len(self._model._brink.inputs) == 1 and not (inputs and hasattr(inputs[0], "__array__"))
        return {0: inputs} if is_data else dict(enumerate(inputs))

    def _take(self, key: Key, value: Any, share: bool) -> None:
        index, tensors = self._model._index("input", key), self._tensors["input"]
        dtype = self._model._infos("input")[index].dtype
        if isinstance(value, Tensor):
            self._set_tensor("input", index, value)
        elif share:
            tensors[index] = Tensor(np.asarray(value, dtype, order="C"), shared_memory=True)
        elif index in tensors and not tensors[index]._is_shared:
            tensors[index].copy_from(value)
        else:
            tensors[index] = Tensor(np.asarray(value, dtype))

    def _begin(self, inputs: Any, share: bool) -> list[Array]:
        """The arrays for brink, by position."""
        self._require_idle()
        if self._callback_thread not in (None, threading.get_ident()):
            # The last callback may not have returned yet. Its inference's error is past.
            with contextlib.suppress(brink.Error):
                self._request.wait()
            self._callback_thread = None
        for key, value in self._by_key(inputs).items():
            self._take(key, value, share)
        while self._shown_states:
            name, shown = self._shown_states.popitem()
            if shown.data.tobytes() != self._request.get_state(name).tobytes():
                self._request.set_state(name, shown.data)
        self._started = time.perf_counter()
        arrays = []
        for index, info in enumerate(self._model._brink.inputs):
            array = (self._tensors["input"].get(index) or self._tensor("input", index)).data
            step = self._model._host_steps.get(("input", info.name))
            arrays.append(step.apply(array) if step else array)
        return arrays

    def _finish(self, outputs: dict[str, Array]) -> None:
        steps = self._model._host_steps
        names = [info.name for info in self._model._infos("output")] if self._model._listed else outputs
        self._results = [steps["output", n].apply(outputs[n]) if ("output", n) in steps else outputs[n] for n in names]
        for index, tensor in self._tensors["output"].items():
            tensor.copy_from(self._results[index])
        self.latency = 1000 * (time.perf_counter() - self._started)

    @property
    def results(self) -> Results:
        self._require_idle()
        count = len(self._model._infos("output"))
        return Results(self._model, [self._output(index).copy() for index in range(count)])

    def _output(self, index: int) -> Array:
        is_untouched = self._results and index not in self._tensors["output"]
        return self._results[index] if is_untouched else self._tensor("output", index).data

    def _infer(self, inputs: Any, share_inputs: bool = False) -> Results:
        """The results cost no copy. They suit a caller who cannot also read the request's tensors."""
        self._finish(self._request.infer(*self._begin(inputs, share_inputs)))
        return Results(self._model, self._results)

    def infer(self, inputs: Any = None, share_inputs: bool = False, share_outputs: bool = False) -> Results:
        self._infer(inputs, share_inputs)
        return Results(self._model, [tensor.data for tensor in self.output_tensors]) if share_outputs else self.results

    def set_callback(self, callback: Callable[[Any], object], userdata: Any = None) -> None:
        self._callback, self.userdata = callback, userdata

    def start_async(self, inputs: Any = None, userdata: Any = None, share_inputs: bool = False) -> None:
        arrays = self._begin(inputs, share_inputs)
        if userdata is not None:
            self.userdata = userdata
        self._is_running = True
        try:
            self._request.start(*arrays, callback=self._on_done)
        except BaseException:
            self._is_running = False
            raise

    def _on_done(self, request: brink.Request, error: brink.Error | None) -> None:
        self._callback_thread = threading.get_ident()
        try:
            if not error:
                self._finish(request.outputs)
        finally:
            self._is_running = False
        if self._on_end:
            self._on_end(error)
        if self._callback and not error:
            self._callback(self.userdata)

    def wait(self) -> None:
        self._request.wait()

    def wait_for(self, timeout: int) -> bool:
        """In milliseconds."""
        return self._request.wait(timeout / 1000)

    def cancel(self) -> None:
        self._request.cancel()

    def query_state(self) -> list[VariableState]:
        return [VariableState(self, info.name) for info in self._model._brink.states]

    def reset_state(self) -> None:
        self._request.reset_state()
        self._shown_states.clear()

    def get_profiling_info(self) -> list[ProfilingInfo]:
        if not self._model._has_counters:
            _config.notice('there are no counters: compile the model with {"PERF_COUNT": "YES"}')
            return []
        return [ProfilingInfo(counter) for counter in self._request.counters()]

    profiling_info = property(get_profiling_info)


class RuntimeModel:
    """The steps that the device runs. It can only be saved, and that times one inference on zeros."""

    def __init__(self, model: brink.Model, device: str, options: brink.CompileOptions):
        self._model, self._device, self._options = model, device, options

    def serialize(self, path_to_xml: FilePath, path_to_bin: FilePath = "") -> None:
        options: brink.CompileOptions = {**self._options, "counters": True}
        compiled = self._model.compile(self._device, **options)
        zeros = {
            i.name: np.zeros([s if isinstance(s, int) else 1 for s in i.shape or ()], i.dtype) for i in compiled.inputs
        }
        brink.benchmark(compiled, zeros, iterations=1).files.save_execution_graph(path_to_xml)


class CompiledModel(Ports):
    _brink: brink.CompiledModel

    @errors_in_words_of("openvino")
    def __init__(self, model: Model, choice: _config.Choice, config: dict[str, str]):
        options = choice.options
        if choice.device.startswith("HETERO"):
            options = {**options, "affinity": model._affinity()}
        self._brink = model._brink.compile(choice.device, **options)
        self._host_steps, self._layouts, self._as_read = dict(model._host_steps), dict(model._layouts), model._as_read
        self._listed, self._names, self._port_infos = model._listed, dict(model._names), dict(model._port_infos)
        # Each inference looks up every port, and a compiled model's never change.
        self._ports = {side: model._infos(side) for side in get_args(Side)}
        self._positions: dict[tuple[Side, Key], int] = {}
        for side, infos in self._ports.items():
            for index, info in enumerate(infos):
                self._positions[side, index] = index
                self._positions.setdefault((side, info.name), index)
        self._runtime_model = RuntimeModel(model._brink, choice.device, options)
        self._one_call = threading.Lock()
        self._has_counters = options["counters"]
        self._properties: dict[str, Any] = {
            "PERFORMANCE_HINT": "LATENCY",
            "PERF_COUNT": "NO",
            "INFERENCE_NUM_THREADS": options["threads"],
            **config,
            "NETWORK_NAME": model.friendly_name,
            "EXECUTION_DEVICES": _config.device_names(self._brink.device),
            "NUM_STREAMS": choice.requests,
            "OPTIMAL_NUMBER_OF_INFER_REQUESTS": choice.requests,
        }

    def _infos(self, side: Side) -> Sequence[TensorInfo]:
        return self._ports[side]

    def _index(self, side: Side, key: Key) -> int:
        index = self._positions.get((side, key._name if isinstance(key, Output) else key))
        return super()._index(side, key) if index is None else index

    @cached_property
    def _request(self) -> InferRequest:
        return InferRequest(self)

    def create_infer_request(self) -> InferRequest:
        return InferRequest(self)

    def __call__(self, inputs: Any = None, share_inputs: bool = True, share_outputs: bool = False) -> Results:
        """Calls from several threads take turns, since they have one request."""
        with self._one_call:
            request = self._request
            return request.infer(inputs, share_inputs, True) if share_outputs else request._infer(inputs, share_inputs)

    def infer_new_request(self, inputs: Any = None) -> Results:
        return InferRequest(self)._infer(inputs, share_inputs=True)

    def query_state(self) -> list[VariableState]:
        return self._request.query_state()

    def reset_state(self) -> None:
        self._request.reset_state()

    def get_property(self, property: str) -> Any:
        return _config.look_up(self._properties, property)

    def get_runtime_model(self) -> RuntimeModel:
        return self._runtime_model
