"""The method: what is timed, how runtimes take turns, and how their outputs are compared."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from benchmarks.network import Array

Arrays = dict[str, Array]
Name = TypeVar("Name")

# Worker threads spin for a while after a run, and would take the cores from the next runtime.
_SETTLE_SECONDS = 0.1


@dataclass(frozen=True)
class Workload:
    """A model and its inputs."""

    name: str
    model: Path
    inputs: Arrays
    # Inputs that take the value which an output had one step earlier.
    state: Mapping[str, str] = field(default_factory=dict)
    # Ten times the error of Winograd F(4x4) in f32, and far below that of any 16-bit type.
    tolerance: float = 1e-4
    # What the outputs should be. If this is missing, brink's are compared with those of each peer.
    expected: Arrays | None = None
    # Runtimes round a quantised model each in its own way, so they are judged by their distance from `expected`.
    quantized: bool = False


@dataclass(frozen=True)
class Timing:
    """Latency in milliseconds."""

    min: float
    median: float
    p999: float


@dataclass(frozen=True)
class ColdStart:
    """From the file to the first result, in a new process."""

    milliseconds: float
    peak_megabytes: float


@dataclass(frozen=True)
class Pass:
    """Once through a sequence model's work, in a new process."""

    seconds: float
    peak_megabytes: float


# Runs a model again and again for so many seconds.
Timer = Callable[[float], Timing]


def time_calls(call: Callable[[], float], seconds: float) -> Timing:
    """`call` runs once and returns the milliseconds it took. The first call only warms the caches."""
    call()
    deadline = time.perf_counter() + seconds
    samples = [call()]
    while time.perf_counter() < deadline:
        samples.append(call())
    return Timing(min(samples), statistics.median(samples), float(np.quantile(samples, 0.999, method="higher")))


def interleave(timers: Mapping[Name, Timer], rounds: int, seconds: float) -> dict[Name, Timing]:
    """Gives each timer `seconds` in all. Another one goes first each round, so that drift falls on all alike."""
    names = list(timers)
    turns: dict[Name, list[Timing]] = {name: [] for name in names}
    for first in range(rounds):
        for offset in range(len(names)):
            name = names[(first + offset) % len(names)]
            time.sleep(_SETTLE_SECONDS)
            turns[name].append(timers[name](seconds / rounds))
    return {name: _combine(timings) for name, timings in turns.items()}


def _combine(turns: Sequence[Timing]) -> Timing:
    return Timing(
        min(turn.min for turn in turns),
        statistics.median(turn.median for turn in turns),
        statistics.median(turn.p999 for turn in turns),
    )


def difference(actual: Arrays, expected: Arrays) -> float:
    """The largest error of any output, over that output's largest value.

    Infinite for an output that is missing, has another shape, or is not finite.
    """
    worst = 0.0
    for name, array in expected.items():
        if name not in actual or actual[name].shape != array.shape:
            return math.inf
        reference = array.astype(np.float64)
        error = float(np.abs(actual[name] - reference).max(initial=0))
        if not math.isfinite(error):
            return math.inf
        worst = max(worst, error / (float(np.abs(reference).max(initial=0)) or 1.0))
    return worst


def distance(actual: Arrays, expected: Arrays) -> float:
    """The length of the error over that of the outputs, which are matched by size, since converters rename them."""
    ours, theirs = (
        [outputs[name].astype(np.float64).ravel() for name in sorted(outputs, key=lambda n: (outputs[n].size, n))]
        for outputs in (actual, expected)
    )
    if list(map(len, ours)) != list(map(len, theirs)):
        return math.inf
    reference = np.concatenate(theirs)
    return float(np.linalg.norm(np.concatenate(ours) - reference) / (np.linalg.norm(reference) or 1.0))
