"""SmolLM2 in 4 bits with its cache as state, on one thread, beside what the memory and the file allow."""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks import machine, report, sequences
from benchmarks.measure import Arrays
from benchmarks.network import Array
from benchmarks.sessions import Runtime, Runtimes, ScriptError, package_beside

_EARLY, _LATE = 50, 2000
# The two positions and the bandwidth are timed in turns, since a shared machine's speed drifts.
_TURNS, _TOKENS = 20, 6


@dataclass(frozen=True)
class Stage:
    """At one position. Sizes are in megabytes."""

    seconds: float
    peak: float
    cache: float


def weight_megabytes(model: Path) -> float:
    """What a token has to read: all the weights but the tables in which it only looks up a row."""
    graph = onnx.load(model).graph
    read = {name for node in graph.node if not node.op_type.startswith("Gather") for name in node.input}
    return sum(onnx.numpy_helper.to_array(one).nbytes for one in graph.initializer if one.name in read) / 1e6


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _bandwidth(matrix: Array) -> float:
    """Megabytes a second that NumPy reads, in one stream or in several."""
    return matrix.nbytes / 1e6 / min(_seconds(matrix.view(np.int32).max), _seconds(lambda: matrix @ matrix[0]))


def _step(request: Any, ids: Array) -> Array:
    past = request.state_length()
    total = past + ids.shape[1]
    feed = {"attention_mask": np.ones((1, total), np.int64), "position_ids": np.arange(past, total)[None]}
    logits: Array = request.infer(feed | {"input_ids": ids})["logits"][:, -1]
    return logits


def _token_times(request: Any, position: int) -> list[float]:
    """Less the first, which finds the processor's caches full of other things."""
    request.truncate_state(position)
    return [_seconds(partial(_step, request, ids)) for ids in np.hsplit(sequences.tokens(_TOKENS), _TOKENS)][1:]


def _decode(path: Path, runtime: Runtime) -> tuple[Stage, Stage, float, Arrays]:
    """Also the bandwidth, and the logits of sequences.complete()."""
    compiled = runtime.module.compile(path, state="auto", threads=1)
    shapes = {state.name: state.shape for state in compiled.states}
    position_megabytes = sum(4 * shape[1] * shape[3] for shape in shapes.values()) / 1e6
    request = compiled.create_request()
    logits = [_step(request, ids).copy() for ids in sequences.prompt_and_tokens()]
    peaks = [runtime.megabytes(peak=True)]

    # Noise in the cache costs as much to read as a prompt's keys and values, and takes no time to compute.
    for name, (_, heads, _, size) in shapes.items():
        request.set_state(name, np.random.default_rng(0).standard_normal((1, heads, _LATE, size), np.float32))
    _token_times(request, _LATE)
    peaks.append(runtime.megabytes(peak=True))

    short = compiled.create_request()
    _step(short, sequences.tokens(_EARLY))
    matrix = np.ones((1 << 15, 1 << 12), np.float32)
    turns = [(_token_times(short, _EARLY), _token_times(request, _LATE), _bandwidth(matrix)) for _ in range(_TURNS)]
    *times, speeds = zip(*turns, strict=True)
    early, late = (
        Stage(float(np.median(seconds)), peak, position * position_megabytes)
        for seconds, peak, position in zip(times, peaks, (_EARLY, _LATE), strict=True)
    )
    return early, late, statistics.median(speeds), {str(call): array for call, array in enumerate(logits)}


def _table(early: Stage, late: Stage, weights: float, file: float, speed: float) -> report.Table:
    explained = early.seconds + late.cache * (1 - _EARLY / _LATE) / speed
    rows = [
        (f"Weights read at position {_EARLY}, over the bandwidth", "GB/s", weights / early.seconds / 1e3, speed / 1e3),
        (f"Peak memory less the cache at {_EARLY}, over the file", "MB", early.peak - early.cache, file),
        (f"The same at {_LATE}", "MB", late.peak - late.cache, file),
        (f"A token at {_LATE}, over one at {_EARLY}", "ms", 1e3 * late.seconds, 1e3 * early.seconds),
        ("The same if the longer cache cost only its reading", "ms", 1e3 * explained, 1e3 * early.seconds),
    ]
    figures = [
        [name, f"{first:.1f} / {second:.1f} {unit}", f"{first / second:.2f}"] for name, unit, first, second in rows
    ]
    return [["Measure", "Figures", "Ratio"], *figures]


def measure(task: sequences.Task, runtimes: Runtimes) -> tuple[report.Table, float, float]:
    """The table, how far off the logits are, and how far they may be."""
    [path] = sequences.fetched(task.files)
    error_of, tolerance = sequences.yardstick(task, runtimes)
    rounds = [runtimes.once("brink", partial(_decode, path)) for _ in range(runtimes.rounds)]
    *stages, speeds, outputs = zip(*rounds, strict=True)
    early, late = (Stage(*np.median([astuple(one) for one in stage], axis=0)) for stage in stages)
    table = _table(early, late, weight_megabytes(path), path.stat().st_size / 1e6, statistics.median(speeds))
    return table, max(map(error_of, outputs)), tolerance


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.decoding", description=__doc__)
    add = parser.add_argument
    add("--rounds", type=int, default=3, metavar="N", help="new processes, of which the median counts (default: 3)")
    add("--markdown", action="store_true", help="print a Markdown table")
    default = Path(__file__).resolve().parents[1] / "build/bin/brink"
    add("--brink", type=Path, default=default, metavar="PROGRAM", help="default: build/bin/brink")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be positive")
    os.sched_setaffinity(0, machine.choose_cores(1))
    try:
        runtimes = Runtimes(package_beside(options.brink), 1, options.rounds)
        table, error, tolerance = measure(sequences.MODELS["smollm2_int4"], runtimes)
    except (ValueError, ScriptError) as problem:
        parser.error(str(problem))
    print(f"{machine.processor_name()}, one thread.\n\n{report.render(table, markdown=options.markdown)}\n")
    print(f"The logits are {error:.1e} from the float model's, and may be {tolerance:.1e}.")
    return 0 if error <= tolerance else 1


if __name__ == "__main__":
    sys.exit(main())
