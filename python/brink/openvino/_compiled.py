"""A compiled model, with the hidden request that calling it uses."""

import threading
from functools import cached_property
from typing import Any

import numpy as np

import brink
from brink._drop_in import errors_in_words_of
from brink._options import FilePath
from brink.openvino import _config
from brink.openvino._model import Model, Ports
from brink.openvino._request import InferRequest, Results, VariableState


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
        self._listed = model._listed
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
