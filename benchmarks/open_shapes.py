"""What a new shape costs in time and in memory, and how loading grows: python -m benchmarks.open_shapes

Each row sets a hard case over an easy one, in brink and in ONNX Runtime.
"""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks import machine, open_models, report
from benchmarks.measure import Workload, difference
from benchmarks.network import Array
from benchmarks.peers import OnnxRuntime
from benchmarks.sequences import blank_cache, complete, decoder_feed, next_cache, tokens
from benchmarks.sessions import Runtime, Runtimes, Script, ScriptError, Session, package_beside
from benchmarks.tool import Brink

_TOKENS = 64
_SAMPLES = 64


@dataclass(frozen=True)
class Reading:
    """What one process measured, and a sample of every output that it computed."""

    figures: list[float]
    samples: list[Array]


def _sample(output: Array) -> Array:
    return output.ravel()[np.linspace(0, output.size - 1, _SAMPLES, dtype=int)]


def _token_times(model: Path, runtime: Runtime) -> Reading:
    """Each step runs twice. The second time its length is known."""
    decoder = runtime.load(model)
    cache, samples = blank_cache(decoder), []
    new, known = list[float](), list[float]()
    for token in np.hsplit(tokens(_TOKENS), _TOKENS):
        feed = decoder_feed(token, cache)
        for times in (new, known):
            start = time.perf_counter()
            outputs = decoder(feed)
            times.append(1e3 * (time.perf_counter() - start))
            samples.append(_sample(outputs["logits"]))
            cache = next_cache(outputs)
    return Reading([statistics.median(new), statistics.median(known)], samples)


def _pictures(count: int, unet: Session, alone: bool) -> Iterator[Array]:
    random = np.random.default_rng(0)
    *others, largest = itertools.product(range(64, 257), repeat=2)
    sizes = [others[index] for index in random.choice(len(others), count - 1, replace=False)]
    sizes.insert(count // 2, largest)
    for size in [largest] if alone else sizes:
        yield unet({"x": random.standard_normal((1, 3, *size), np.float32)})["y"]


def _prompts(count: int, decoder: Session, alone: bool) -> Iterator[Array]:
    for length in [count] if alone else np.random.default_rng(0).permutation(range(1, count + 1)):
        yield decoder(decoder_feed(tokens(length), blank_cache(decoder)))["logits"]


def _growing_cache(count: int, decoder: Session, alone: bool) -> Iterable[Array]:
    if alone:
        return [decoder(decoder_feed(tokens(1), blank_cache(decoder, count - 1)))["logits"]]
    return complete(decoder, 1, count - 1)


def _memory(model: Path, work: Callable[[Session, bool], Iterable[Array]], alone: bool, runtime: Runtime) -> Reading:
    session = runtime.load(model)
    samples = list(map(_sample, work(session, alone)))
    return Reading([runtime.megabytes(peak=False)], samples)


def _loading(model: Path, runtime: Runtime) -> Reading:
    """Up to the first result, since a runtime may put work off until it knows the sizes."""
    feed = {"x": np.linspace(-1, 1, 32, dtype=np.float32).reshape(4, 8)}
    start = time.perf_counter()
    session = runtime.load(model)
    output = session(feed)["y"]
    return Reading([1e3 * (time.perf_counter() - start)], [output])


@dataclass(frozen=True)
class Scripts:
    """Writes the models of a row. Its scripts give two figures between them, that of the hard case first."""

    folder: Path
    shapes: int
    layers: int

    def token(self) -> list[Script[Reading]]:
        return [partial(_token_times, self._save(open_models.decoder(12)))]

    def memory(
        self, model: onnx.ModelProto, work: Callable[[int, Session, bool], Iterable[Array]]
    ) -> list[Script[Reading]]:
        path = self._save(model)
        return [partial(_memory, path, partial(work, self.shapes), alone) for alone in (False, True)]

    def loading(self, rows: int | str, *, nested: bool) -> list[Script[Reading]]:
        models = (open_models.residual_layers(factor * self.layers, rows, nested=nested) for factor in (10, 1))
        return [partial(_loading, self._save(model)) for model in models]

    def _save(self, model: onnx.ModelProto) -> Path:
        path = self.folder / f"{model.graph.name}_{len(model.graph.node)}.onnx"
        onnx.save(model, path)
        return path


_ROWS: dict[str, tuple[str, Callable[[Scripts], list[Script[Reading]]]]] = {
    "token": ("ms", Scripts.token),
    "pictures": ("MB", lambda scripts: scripts.memory(open_models.unet(), _pictures)),
    "prompts": ("MB", lambda scripts: scripts.memory(open_models.decoder(2), _prompts)),
    "cache": ("MB", lambda scripts: scripts.memory(open_models.decoder(12), _growing_cache)),
    "nodes": ("ms", lambda scripts: scripts.loading(4, nested=False)),
    "nodes_open": ("ms", lambda scripts: scripts.loading("rows", nested=False)),
    "alive": ("ms", lambda scripts: scripts.loading(4, nested=True)),
    "alive_open": ("ms", lambda scripts: scripts.loading("rows", nested=True)),
}


def _measure(name: str, scripts: Scripts, runtimes: Runtimes) -> report.Ratio:
    unit, write = _ROWS[name]
    figures: dict[str, list[float]] = {Brink.NAME: [], OnnxRuntime.NAME: []}
    worst = 0.0
    for script in write(scripts):
        rounds = runtimes.alternate(script)
        for runtime, readings in rounds.items():
            figures[runtime] += np.median([reading.figures for reading in readings], axis=0).tolist()
        expected = {"all": np.stack(rounds[OnnxRuntime.NAME][0].samples)}
        worst = max(worst, *(difference({"all": np.stack(ours.samples)}, expected) for ours in rounds[Brink.NAME]))
    return report.Ratio(name, unit, figures, worst, Workload.tolerance)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.open_shapes", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"some of {', '.join(_ROWS)} (default: all)")
    add("--brink", type=Path, default=Path("build/bin/brink"), metavar="PROGRAM", help="the tool of the build to time")
    add("--rounds", type=int, default=3, metavar="N", help="processes for each figure (default: 3)")
    add("--shapes", type=int, default=500, metavar="N", help="for the rows of memory (default: 500)")
    add("--layers", type=int, default=400, metavar="N", help="of the smaller model to load (default: 400)")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.rows if name not in _ROWS]:
        parser.error(f"no row is called {', '.join(unknown)}; there are {', '.join(_ROWS)}")
    if options.rounds < 1 or min(options.shapes, options.layers) < 2:
        parser.error("--rounds must be at least 1, and --shapes and --layers at least 2")
    try:
        runtimes = Runtimes(package_beside(options.brink), 1, options.rounds)
    except ValueError as error:
        parser.error(str(error))

    os.sched_setaffinity(0, machine.choose_cores(1))
    ratios, failures = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.rows or _ROWS:
            print(name, file=sys.stderr)
            try:
                ratios.append(_measure(name, Scripts(Path(folder), options.shapes, options.layers), runtimes))
            except ScriptError as error:
                failures.append(f"{name} was not measured: {error}")
    print("\n\n".join([report.render(report.ratio_table(ratios), markdown=True), *failures]))
    return 0 if not failures and all(map(report.agrees, ratios)) else 1


if __name__ == "__main__":
    sys.exit(main())
