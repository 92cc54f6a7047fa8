"""Runs one script through `onnxruntime`, `brink.onnxruntime` and `openvino`, each time in a new process."""

import importlib
import multiprocessing
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.machine import megabytes
from benchmarks.measure import Arrays
from benchmarks.peers import OnnxRuntime, OpenVino
from benchmarks.tool import Brink

Result = TypeVar("Result")

MODULES = {Brink.NAME: "brink.onnxruntime", OnnxRuntime.NAME: OnnxRuntime.MODULE, OpenVino.NAME: OpenVino.MODULE}


class ScriptError(Exception):
    """A runtime refused a script, or crashed in it."""


class Session(ABC):
    """A model whose inputs and outputs go by name."""

    # Only the sizes that are fixed are numbers.
    input_shapes: dict[str, list[Any]]

    @abstractmethod
    def __call__(self, feed: Arrays) -> Arrays: ...


class _InferenceSession(Session):
    def __init__(self, module: Any, model: Path, threads: int, entries: Mapping[str, str]) -> None:
        options = module.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        for entry in entries.items():
            options.add_session_config_entry(*entry)
        self._session = module.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.input_shapes = {info.name: info.shape for info in self._session.get_inputs()}

    def __call__(self, feed: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))


class _OpenVinoSession(Session):
    def __init__(self, module: Any, model: Path, threads: int) -> None:
        compiled = module.Core().compile_model(model, "CPU", OpenVino.settings(threads))
        self._request = compiled.create_infer_request()
        # An output also keeps the names of tensors that were merged into it.
        self._outputs = [port.names for port in compiled.outputs]
        self.input_shapes = {
            name: [size.get_length() if size.is_static else None for size in port.partial_shape]
            for port in compiled.inputs
            for name in port.names
        }

    def __call__(self, feed: Arrays) -> Arrays:
        arrays = self._request.infer(feed, share_inputs=True).to_tuple()
        return {name: array for names, array in zip(self._outputs, arrays, strict=True) for name in names}


class Runtime:
    """One of the modules, in the process that runs the script."""

    def __init__(self, module: str, threads: int) -> None:
        self._python_megabytes = megabytes("VmRSS")
        self.module = importlib.import_module(module)
        self.threads = threads

    def load(self, model: Path, entries: Mapping[str, str] | None = None) -> Session:
        """`entries` are for the configuration of ONNX Runtime's session."""
        if self.module.__name__ == OpenVino.MODULE:
            return _OpenVinoSession(self.module, model, self.threads)
        return _InferenceSession(self.module, model, self.threads, entries or {})

    def megabytes(self, *, peak: bool) -> float:
        """Resident memory, less what the process held before it imported the runtime."""
        return megabytes("VmHWM" if peak else "VmRSS") - self._python_megabytes


Script = Callable[[Runtime], Result]


def _run(script: Script[Result], module: str, package: Path, threads: int) -> Result:
    sys.path.insert(0, str(package))
    try:
        return script(Runtime(module, threads))
    except Exception as error:  # The runtimes' own classes cannot be unpickled in a process that has not imported them.
        raise ScriptError(f"{module}: {error}") from None


@dataclass(frozen=True)
class Runtimes:
    """`package` is the folder that holds brink's Python package."""

    package: Path
    threads: int
    rounds: int

    def __post_init__(self) -> None:
        if not any(self.package.glob("brink/_core.*.so")):
            raise ValueError(f"{self.package} does not hold brink's Python package; `make python` builds it")

    def once(self, module: str, script: Script[Result]) -> Result:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                return process.submit(_run, script, module, self.package, self.threads).result()
            except RuntimeError as error:
                raise ScriptError(f"{module}: {error}") from None

    def turns(self, names: Sequence[str]) -> Iterator[str]:
        """The runtimes for all the rounds, in each of which another goes first."""
        for first in range(self.rounds):
            yield from (names[(first + offset) % len(names)] for offset in range(len(names)))

    def alternate(self, script: Script[Result]) -> dict[str, list[Result]]:
        """What the script returned in each round, in brink and in ONNX Runtime."""
        results: dict[str, list[Result]] = {Brink.NAME: [], OnnxRuntime.NAME: []}
        for name in self.turns(list(results)):
            results[name].append(self.once(MODULES[name], script))
        return results


def package_beside(program: Path) -> Path:
    """Where a build folder has the Python package that goes with its tool."""
    return program.resolve().parents[1] / "python"
