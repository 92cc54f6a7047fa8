"""ONNX Runtime's Python API, on brink: `import brink.onnxruntime as ort`."""

import ctypes
import enum
import itertools
import json
import math
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import brink
from brink import InvalidArgumentError, TensorInfo, _core
from brink._drop_in import errors_in_words_of, tidl_benchmark_data
from brink._errors import notify
from brink._options import Array, FilePath
from brink._records import OnnxHeader
from brink.onnxruntime._labels import Maps, Strings, labelled_outputs
from brink.onnxruntime._tidl import TIDL_PROVIDERS, TidlModel
from brink.onnxruntime.capi import onnxruntime_pybind11_state  # noqa: F401

# The version of ONNX Runtime whose API this is, since scripts compare it. get_build_info() has brink's.
__version__ = "1.32.0"

_CPU, _BRINK = "CPUExecutionProvider", "BrinkExecutionProvider"
_PLAIN = frozenset([np.ndarray])
_DEFAULTS: brink.CompileOptions = {}
_NO_VERSION = 2**63 - 1
_TYPE_NAMES = {"float32": "float", "float64": "double"}
# By their numbers in TensorProto.
_ONNX_TYPES = {
    1: "f4",
    2: "u1",
    3: "i1",
    4: "u2",
    5: "i2",
    6: "i4",
    7: "i8",
    9: "?",
    10: "f2",
    11: "f8",
    12: "u4",
    13: "u8",
}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED, ORT_ENABLE_LAYOUT = range(4)
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL, ORT_PARALLEL = range(2)


class ExecutionOrder(enum.IntEnum):
    DEFAULT, PRIORITY_BASED, MEMORY_EFFICIENT = range(3)


def install() -> None:
    """From now on `import onnxruntime` gives this module, also in the processes that multiprocessing starts."""
    own = sys.modules[__name__]
    if sys.modules.setdefault("onnxruntime", own) is not own:
        raise InvalidArgumentError(
            "ONNX Runtime has been imported already, and whatever imported it would go on using it\n"
            "  hint: call brink.onnxruntime.install() first, or run python -m brink.onnxruntime SCRIPT"
        )
    if (alias := str(Path(__file__).with_name("_alias"))) not in sys.path:
        sys.path.insert(0, alias)


def set_seed(seed: int) -> None:
    """For the random operators of the sessions that are created from now on."""
    _DEFAULTS["seed"] = seed % 2**63


def get_available_providers() -> list[str]:
    return [_BRINK, *TIDL_PROVIDERS, _CPU]


get_all_providers = get_available_providers


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"brink {brink.__version__}, with the Python API of ONNX Runtime {__version__}"


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """brink has no log. Its notices are warnings of the class brink.Notice."""


set_default_logger_verbosity = set_default_logger_severity


def disable_telemetry_events() -> None:
    """brink has no telemetry."""


@dataclass(slots=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: FilePath = ""
    # The rest tune ONNX Runtime's own machinery, and change nothing here.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)
    _sizes: dict[str, int] = field(default_factory=dict)
    _libraries: list[FilePath] = field(default_factory=list)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size

    def register_custom_ops_library(self, path: FilePath) -> None:
        """Takes a library that was written for brink."""
        self._libraries.append(path)


@dataclass(slots=True)
class RunOptions:
    terminate: bool = False
    """Is read when a run starts."""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """These tune ONNX Runtime's own machinery."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


class NodeArg(NamedTuple):
    name: str
    type: str
    shape: list[int | str | None]

    def __str__(self) -> str:
        return repr(self)


class ModelMetadata(NamedTuple):
    custom_metadata_map: dict[str, str]
    producer_name: str = ""
    domain: str = ""
    version: int = 0
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""


def _type_name(dtype: str) -> str:
    return f"tensor({_TYPE_NAMES.get(dtype, dtype)})"


def _node_arg(info: TensorInfo, declared: Sequence[int | str], labels: Strings | Maps | None = None) -> NodeArg:
    """Where brink has not worked out a size, scripts expect what the file declares."""
    if labels:
        return NodeArg(info.name, labels.type_name, [] if isinstance(labels, Maps) else _node_arg(info, declared).shape)
    dtype = "bfloat16" if info.type == "bf16" else info.dtype.name
    if info.shape is None:
        return NodeArg(info.name, _type_name(dtype), [None if size == "" else size for size in declared])
    shape = [None if size == "?" else size for size in info.shape]
    if len(shape) == len(declared):
        shape = [own if isinstance(own, int) else said or own for own, said in zip(shape, declared, strict=True)]
    return NodeArg(info.name, _type_name(dtype), shape)


def _metadata(entries: dict[str, str], header: OnnxHeader | None) -> ModelMetadata:
    if header is None:
        return ModelMetadata(entries)
    version = _NO_VERSION if header.model_version is None else header.model_version
    about = header.description, header.graph_name, header.graph_description
    return ModelMetadata(entries, header.producer_name, header.domain, version, *about)


def _dtype(element_type: Any) -> "np.dtype[Any]":
    """From NumPy's type, or from its number in ONNX."""
    return np.dtype(_ONNX_TYPES.get(element_type, element_type))


def _require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise brink.UnsupportedError(f"brink takes and gives tensors in the memory of 'cpu', not of {device_type!r}")


class OrtValue:
    """Shares a NumPy array."""

    def __init__(self, array: Array):
        if isinstance(array, list):
            raise brink.UnsupportedError("an OrtValue holds an array\n  hint: get a list of maps from run()")
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        _require_host(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype(element_type)), device_type)

    def numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def data_type(self) -> str:
        return _type_name(self._array.dtype.name)

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def update_inplace(self, data: Array) -> None:
        if (data.dtype, data.shape) != (self._array.dtype, self._array.shape):
            given, own = (f"{array.dtype}{list(array.shape)}" for array in (data, self._array))
            raise InvalidArgumentError(f"a value of {own} cannot take {given}")
        self._array[...] = data


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    """The caller's own memory, such as that of a PyTorch tensor."""
    if not address or element_type is None or shape is None:
        raise InvalidArgumentError("to bind memory, give its element_type, its shape and a buffer_ptr that is not 0")
    dtype = _dtype(element_type)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class IOBinding:
    def __init__(self, session: "InferenceSession | None" = None):
        self._inputs: dict[str, Any] = {}
        # None leaves it to each run to make the value.
        self._targets: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: "Array | OrtValue") -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        _require_host(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Any = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_host(device_type)
        self._targets[name] = OrtValue(_array_at(buffer_ptr, element_type, shape)) if buffer_ptr else None
        self._results.pop(name, None)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self._results.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets, self._results = {}, {}

    def synchronize_inputs(self) -> None:
        """A run has ended when it returns, so there is nothing to wait for."""

    synchronize_outputs = synchronize_inputs


def _chosen_providers(providers: Sequence[Any] | None, options: Sequence[Any] | None) -> dict[str, dict[str, Any]]:
    """Those that brink has, each with its options."""
    if isinstance(providers, str):
        providers = [providers]
    if providers and options and len(options) != len(providers):
        raise InvalidArgumentError("providers and provider_options must have the same length")
    pairs: Iterable[tuple[Any, Any]] = zip(providers or (), options or itertools.repeat({}), strict=False)
    wanted = dict((provider, given) if isinstance(provider, str) else provider for provider, given in pairs)
    chosen = {name: dict(given) for name, given in wanted.items() if name in get_available_providers()}
    for name in wanted.keys() - chosen.keys():
        text = f"brink has no {name}. To choose a device, give providers=[({_BRINK!r}, {{'device': 'GPU'}})]"
        warnings.warn(text, brink.Notice, stacklevel=5)
    # The first takes every node.
    chosen = {name: given for at, (name, given) in enumerate(chosen.items()) if at == 0 or name not in TIDL_PROVIDERS}
    return chosen | {_CPU: chosen.get(_CPU, {})}


class InferenceSession:
    """Any number of threads may run it at once."""

    @errors_in_words_of("onnxruntime")
    def __init__(
        self,
        path_or_bytes: "FilePath | bytes",
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **others: Any,
    ):
        for key in others.keys() - {"disabled_optimizers", "enable_fallback"}:
            warnings.warn(f"the keyword {key!r} has no effect", brink.Notice, stacklevel=3)
        self._options = options = sess_options or SessionOptions()
        model = brink.load(path_or_bytes, extensions=options._libraries)
        shapes = {
            info.name: [options._sizes.get(size, -1) if isinstance(size, str) else size for size in info.shape]
            for info in model.inputs
            if info.shape and options._sizes.keys() & set(info.shape)
        }
        header = model._native.onnx_header()
        self._labels, entries = labelled_outputs(model.metadata)
        self._metadata = _metadata(entries, header)
        self._declared = dict(header.inputs + header.outputs) if header else {}
        self._output_names = [name for name, _ in header.outputs] if header else [info.name for info in model.outputs]
        self._inputs = {info.name: info for info in model.inputs}
        self._scalars = {info.name for info in model.inputs if info.shape == ()}
        if shapes:
            model = model.with_shapes(shapes)
        if options.optimized_model_filepath:
            model.save(options.optimized_model_filepath)
        self._recipe = model._recipe
        self._compile(model._native, providers, provider_options)

    @errors_in_words_of("onnxruntime")
    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        self._compile(self._recipe.remade(), providers, provider_options)

    def _compile(
        self, model: _core.Model, providers: Sequence[Any] | None, provider_options: Sequence[Mapping[str, Any]] | None
    ) -> None:
        """Uses `model` up, so that each weight is freed once it is packed."""
        chosen = _chosen_providers(providers, provider_options)
        first = next(iter(chosen))
        settings = dict(chosen[_BRINK]) if first == _BRINK else {}
        device, threads = settings.pop("device", "CPU"), settings.pop("threads", self._options.intra_op_num_threads)
        options: brink.CompileOptions = {"threads": int(threads), "counters": self._options.enable_profiling}
        options |= _DEFAULTS
        if "calibration" in settings:
            options["calibration"] = settings.pop("calibration")
        options["settings"] = settings
        compiled: brink.CompiledModel | TidlModel
        if first in TIDL_PROVIDERS:
            compiled = TidlModel(model, self._recipe, first, chosen[first], options)
        else:
            compiled = brink.CompiledModel(model, self._recipe, device, options, last=True)
        notify(compiled.notices)
        self._compiled, self._providers, self._last_run_ns = compiled, chosen, (0, 0)

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        return {name: dict(options) for name, options in self._providers.items()}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(info, self._declared.get(info.name, ())) for info in self._compiled.inputs]

    def get_outputs(self) -> list[NodeArg]:
        infos = {info.name: info for info in self._compiled.outputs}
        return [
            _node_arg(infos[name], self._declared.get(name, ()), self._labels.get(name)) for name in self._output_names
        ]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """brink takes every initializer for a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata._replace(custom_metadata_map=dict(self._metadata.custom_metadata_map))

    def disable_fallback(self) -> None:
        """brink never changes provider after an error."""

    def _array(self, name: str, value: Any) -> Any:
        if isinstance(value, OrtValue):
            value = value.numpy()
        elif isinstance(value, list):
            value = np.array(value, self._inputs[name].dtype if name in self._inputs else None)
        # ONNX Runtime does not check the shape of a scalar, and scripts give np.array([16000]) for one.
        return np.reshape(value, ()) if name in self._scalars and np.size(value) == 1 else value

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        if run_options and run_options.terminate:
            raise brink.CancelledError("the run's options say to terminate")
        # A decoder has dozens of inputs, and they are nearly always plain arrays.
        if self._scalars or type(input_feed) is not dict or not _PLAIN.issuperset(map(type, input_feed.values())):
            input_feed = {name: self._array(name, value) for name, value in input_feed.items()}
        start_ns = time.perf_counter_ns()
        outputs = self._compiled.infer(input_feed)
        self._last_run_ns = start_ns, time.perf_counter_ns()
        try:
            return [
                self._labels[name](outputs[name]) if name in self._labels else outputs[name]
                for name in output_names or self._output_names
            ]
        except KeyError as error:
            known = ", ".join(map(repr, outputs))
            raise InvalidArgumentError(f"{self._recipe.path}: there is no output {error}: it has {known}") from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback` with the outputs, `user_data` and the error's message, or else ""."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except (brink.Error, TypeError, ValueError) as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def get_TI_benchmark_data(self) -> dict[str, int]:
        """The times of the last run on this processor, which say nothing about a DSP."""
        return tidl_benchmark_data(*self._last_run_ns, isinstance(self._compiled, TidlModel))

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._targets:
            raise InvalidArgumentError("no output is bound\n  hint: call bind_output()")
        results = self.run(list(iobinding._targets), iobinding._inputs, run_options)
        values = {}
        for (name, target), array in zip(iobinding._targets.items(), results, strict=True):
            # A value that an earlier run made is filled again, so scripts may hold on to it.
            earlier = iobinding._results.get(name)
            target = target or (earlier if earlier and earlier.numpy().shape == array.shape else None)
            if target:
                target.update_inplace(array)
            values[name] = target or OrtValue(array)
        iobinding._results = values

    def end_profiling(self) -> str:
        """Writes a trace with the mean time of each step, and returns its path."""
        if not self._options.enable_profiling:
            return ""
        events, start = [], 0.0
        compiled = self._compiled
        for step in (compiled if isinstance(compiled, TidlModel) else compiled.request).counters():
            if step.status == "executed":
                arguments = {"op_name": step.op, "provider": _BRINK, "device": step.device, "kernel": step.kernel}
                event = {"cat": "Node", "name": f"{step.name}_kernel_time", "ph": "X", "pid": os.getpid(), "tid": 0}
                events.append(event | {"ts": start, "dur": step.time_us, "args": arguments})
                start += step.time_us
        path = Path(f"{self._options.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json")
        path.write_text(json.dumps(events, indent=1))
        return str(path)
