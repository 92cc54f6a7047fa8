"""Results, and the tables that show them."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.measure import Timing
from benchmarks.peers import PEERS
from benchmarks.tool import Brink

Table = list[list[str]]

HAND_CACHED = "hand-cached"


@dataclass(frozen=True)
class Comparison:
    """One model in brink and in the peers that could run it."""

    name: str
    timings: Mapping[str, Timing]
    difference: float
    tolerance: float

    def speedup(self, statistic: str) -> float:
        """The faster peer's time over brink's, by the "min" or the "median"."""
        times: dict[str, float] = {runtime: getattr(timing, statistic) for runtime, timing in self.timings.items()}
        own = times.pop(Brink.NAME)
        return min(times.values()) / own


@dataclass(frozen=True)
class Step:
    """One way to run the TCN a frame at a time."""

    runtime: str
    form: str
    timing: Timing
    difference: float
    tolerance: float


def agrees(result: Comparison | Step) -> bool:
    return result.difference <= result.tolerance


def comparison_table(results: Sequence[Comparison]) -> Table:
    runtimes = [Brink.NAME, *(peer.NAME for peer in PEERS)]
    statistics_shown = ("min", "median")
    table = [["Model", *runtimes, "Speed-up", "Difference"]]
    for result in results:
        timings = [result.timings.get(runtime) for runtime in runtimes]
        times = [f"{_figure(timing.min)} / {_figure(timing.median)}" if timing else "fails" for timing in timings]
        speedups = " / ".join(f"{result.speedup(statistic):.2f}" for statistic in statistics_shown)
        table.append([result.name, *times, speedups if agrees(result) else "", _difference(result)])
    # The time of a wrong answer counts for nothing.
    if right := [result for result in results if agrees(result)]:
        means = [statistics.geometric_mean(result.speedup(by) for result in right) for by in statistics_shown]
        blanks = [""] * len(runtimes)
        table.append([f"Geometric mean of {len(right)}", *blanks, " / ".join(f"{mean:.2f}" for mean in means), ""])
    return table


def step_table(steps: Sequence[Step]) -> Table:
    baseline = min(step.timing.median for step in steps if step.runtime != Brink.NAME and step.form == HAND_CACHED)
    table = [["Runtime and model", "Min", "Median", "99.9%", "Speed-up", "Difference"]]
    for step in steps:
        times = [_figure(1e3 * time) for time in (step.timing.min, step.timing.median, step.timing.p999)]
        speedup = f"{baseline / step.timing.median:.2f}" if agrees(step) else ""
        table.append([f"{step.runtime}, {step.form}", *times, speedup, _difference(step)])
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


def _figure(value: float) -> str:
    """Three significant digits, and never an exponent for a large value."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _difference(result: Comparison | Step) -> str:
    return f"{result.difference:.1e}" + ("" if agrees(result) else " WRONG")
