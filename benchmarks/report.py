"""Results, and the tables that show them."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.measure import ColdStart, Pass, Timing
from benchmarks.tool import Brink

Table = list[list[str]]

HAND_CACHED = "hand-cached"


@dataclass(frozen=True)
class Comparison:
    """One model in brink and in the peers that could run it."""

    name: str
    # None for a peer that reads the format and fails on the model.
    timings: Mapping[str, Timing | None]
    difference: float
    tolerance: float
    has_state: bool = False

    def speedup(self, statistic: str) -> float:
        """The fastest peer's time over brink's slowest, by the "min" or the "median"."""
        times = {runtime: getattr(timing, statistic) for runtime, timing in self.timings.items() if timing}
        own = [times.pop(runtime) for runtime in list(times) if runtime.startswith(Brink.NAME)]
        return float(min(times.values()) / max(own))


@dataclass(frozen=True)
class Step:
    """One way to run the TCN a frame at a time."""

    runtime: str
    form: str
    timing: Timing
    difference: float
    tolerance: float


@dataclass(frozen=True)
class SequenceComparison:
    """The rounds of one sequence model, by runtime. One that refused it has no rounds and no error."""

    name: str
    passes: Mapping[str, Sequence[Pass]]
    errors: Mapping[str, float]
    tolerance: float

    @property
    def difference(self) -> float:
        return self.errors.get(Brink.NAME, math.inf)

    def ratios(self, peer: str) -> tuple[float, float] | None:
        """The speed-up by median, and brink's peak of memory over the peer's. The time of a wrong answer has none."""
        if not agrees(self) or not self.passes[peer]:
            return None
        ours, theirs = _summary(self.passes[Brink.NAME]), _summary(self.passes[peer])
        return theirs[1] / ours[1], ours[2] / theirs[2]


@dataclass(frozen=True)
class Ratio:
    """The cost of a hard case and that of an easy one, by runtime."""

    name: str
    unit: str
    figures: Mapping[str, Sequence[float]]
    difference: float
    tolerance: float


Checked = Comparison | Step | SequenceComparison | Ratio


def agrees(result: Checked) -> bool:
    return result.difference <= result.tolerance


def comparison_table(results: Sequence[Comparison]) -> Table:
    runtimes = list(dict.fromkeys(runtime for result in results for runtime in result.timings))
    runtimes.sort(key=lambda runtime: not runtime.startswith(Brink.NAME))
    statistics_shown = ("min", "median")
    table = [["Model", *runtimes, "Speed-up", "Difference"]]
    for result in results:
        times = [_times(result.timings[runtime]) if runtime in result.timings else "" for runtime in runtimes]
        speedups = " / ".join(f"{result.speedup(statistic):.2f}" for statistic in statistics_shown)
        table.append([result.name, *times, speedups if agrees(result) else "", _difference(result)])
    # The time of a wrong answer counts for nothing.
    right = [result for result in results if agrees(result)]
    for label, group in (("{}", right), ("the {} with state", [result for result in right if result.has_state])):
        if group:
            means = [statistics.geometric_mean(result.speedup(by) for result in group) for by in statistics_shown]
            figures = " / ".join(f"{mean:.2f}" for mean in means)
            table.append([f"Geometric mean of {label.format(len(group))}", *[""] * len(runtimes), figures, ""])
    return table


def step_table(steps: Sequence[Step]) -> Table:
    baseline = min(step.timing.median for step in steps if step.runtime != Brink.NAME)
    table = [["Runtime and model", "Min", "Median", "99.9%", "Speed-up", "Difference"]]
    for step in steps:
        times = [_figure(1e3 * time) for time in (step.timing.min, step.timing.median, step.timing.p999)]
        speedup = f"{baseline / step.timing.median:.2f}" if agrees(step) else ""
        table.append([f"{step.runtime}, {step.form}", *times, speedup, _difference(step)])
    return table


def cold_start_table(starts: Mapping[str, Mapping[str, ColdStart]]) -> Table:
    runtimes = list(dict.fromkeys(runtime for row in starts.values() for runtime in row))
    table = [["Model", *runtimes, "Speed-up", "Memory ratio"]]
    for name, row in starts.items():
        cells = [
            f"{_figure(row[r].milliseconds)} / {_figure(row[r].peak_megabytes)}" if r in row else "" for r in runtimes
        ]
        peers = [start for runtime, start in row.items() if runtime != Brink.NAME]
        speedup = min(peer.milliseconds for peer in peers) / row[Brink.NAME].milliseconds
        memory = min(peer.peak_megabytes for peer in peers) / row[Brink.NAME].peak_megabytes
        table.append([name, *cells, f"{speedup:.2f}", f"{memory:.2f}"])
    return table


def sequence_table(results: Sequence[SequenceComparison]) -> Table:
    def own_cells(result: SequenceComparison, runtime: str) -> list[str]:
        if not result.passes[runtime]:
            return ["refused", ""]
        least, median, peak = _summary(result.passes[runtime])
        mark = "*" if runtime != Brink.NAME and result.errors[runtime] > result.tolerance else ""
        return [f"{_figure(least)} / {_figure(median)}{mark}", _figure(peak)]

    def ratio_cells(ratios: Iterable[float] | None) -> list[str]:
        return [f"{ratio:.2f}" for ratio in ratios] if ratios else ["", ""]

    peers = [runtime for runtime in results[0].passes if runtime != Brink.NAME]
    table = [["Model", Brink.NAME, "MB"]]
    table += [[result.name, *own_cells(result, Brink.NAME)] for result in results]
    right = [result for result in results if agrees(result)]
    means = [f"Geometric mean of {len(right)}", "", ""]
    for peer in peers:
        table[0] += [peer, "MB", "Speed-up", "Memory"]
        for row, result in zip(table[1:], results, strict=True):
            row += [*own_cells(result, peer), *ratio_cells(result.ratios(peer))]
        ratios = [pair for result in right if (pair := result.ratios(peer))]
        count = f"of {len(ratios)}" if len(ratios) < len(right) else ""
        means += [count, "", *ratio_cells([statistics.geometric_mean(one) for one in zip(*ratios, strict=True)])]
    table[0] += ["Difference", "Limit"]
    for row, result in zip(table[1:], results, strict=True):
        row += [_difference(result) if result.passes[Brink.NAME] else "", f"{result.tolerance:.1e}"]
    return [*table, [*means, "", ""]] if right else table


def ratio_table(results: Sequence[Ratio]) -> Table:
    table = [["Row", Brink.NAME, "Ratio", "ONNX Runtime", "Ratio", "Difference"]]
    for result in results:
        row = [result.name]
        for hard, easy in result.figures.values():
            row += [f"{_figure(hard)} / {_figure(easy)} {result.unit}", f"{hard / easy:.2f}" if agrees(result) else ""]
        table.append([*row, _difference(result)])
    return table


def render(table: Table, *, markdown: bool) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rule = ["-" * width for width in widths]
    if markdown:
        rule[1:] = [dashes[:-1] + ":" for dashes in rule[1:]]
    lines = []
    for name, *figures in [table[0], rule, *table[1:]]:
        cells = [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]
        lines.append(f"| {' | '.join(cells)} |" if markdown else "   ".join(cells).rstrip())
    return "\n".join(lines)


def _summary(passes: Sequence[Pass]) -> tuple[float, float, float]:
    seconds = [one.seconds for one in passes]
    return min(seconds), statistics.median(seconds), statistics.median(one.peak_megabytes for one in passes)


def _times(timing: Timing | None) -> str:
    return f"{_figure(timing.min)} / {_figure(timing.median)}" if timing else "fails"


def _figure(value: float) -> str:
    """Three significant digits, and never an exponent for a large value."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _difference(result: Checked) -> str:
    return f"{result.difference:.1e}" + ("" if agrees(result) else " WRONG")
