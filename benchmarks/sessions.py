"""Runs one script through `onnxruntime` and through `brink.onnxruntime`, each time in a new process."""

import importlib
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.machine import megabytes
from benchmarks.measure import Arrays
from benchmarks.peers import OnnxRuntime
from benchmarks.tool import Brink

Result = TypeVar("Result")


class ScriptError(Exception):
    """A runtime refused a script, or crashed in it."""


class Session:
    """An InferenceSession whose outputs have their names."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._outputs = [output.name for output in session.get_outputs()]
        self.input_shapes: dict[str, list[Any]] = {info.name: info.shape for info in session.get_inputs()}

    def __call__(self, feed: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))


class Runtime:
    """One of the two modules, in the process that runs the script."""

    def __init__(self, module: str, threads: int) -> None:
        self._python_megabytes = megabytes("VmRSS")
        self._module = importlib.import_module(module)
        self._threads = threads

    def load(self, model: Path) -> Session:
        options = self._module.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 3
        return Session(self._module.InferenceSession(str(model), options, providers=["CPUExecutionProvider"]))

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

    def alternate(self, script: Script[Result]) -> dict[str, list[Result]]:
        """What the script returned in each round, by runtime."""
        results: dict[str, list[Result]] = {Brink.NAME: [], OnnxRuntime.NAME: []}
        for name, module in self._turns():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                try:
                    results[name].append(process.submit(_run, script, module, self.package, self.threads).result())
                except RuntimeError as error:
                    raise ScriptError(f"{module}: {error}") from None
        return results

    def _turns(self) -> Iterator[tuple[str, str]]:
        order = [(Brink.NAME, "brink.onnxruntime"), (OnnxRuntime.NAME, "onnxruntime")]
        for _ in range(self.rounds):
            yield from order
            order.reverse()


def package_beside(program: Path) -> Path:
    """Where a build folder has the Python package that goes with its tool."""
    return program.resolve().parents[1] / "python"
