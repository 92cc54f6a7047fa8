"""The records that the binding makes. brink.results is their public name, and says how to read them."""

import os
from typing import Any, Literal, NamedTuple

import numpy as np

from brink import _core, _display
from brink._options import FilePath


class TensorQuantization(NamedTuple):
    """An integer q stands for scale * (q - zero_point)."""

    scale: float
    zero_point: int


class TensorInfo(NamedTuple):
    """An input, output or state."""

    name: str
    type: str
    """In brink's words, as "f32"."""
    shape: tuple[int | str, ...] | None
    """An open size is its name, a formula or "?". None if even the rank is unknown."""
    quantization: TensorQuantization | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return _core.dtype_of(self.type)

    def __str__(self) -> str:
        return f"{self.type}[{'...' if self.shape is None else ','.join(map(str, self.shape))}]"


class OnnxHeader(NamedTuple):
    """For the drop-ins alone."""

    producer_name: str
    domain: str
    model_version: int | None
    description: str
    graph_name: str
    graph_description: str
    inputs: list[tuple[str, list[int | str]]]
    outputs: list[tuple[str, list[int | str]]]


class DeviceSetting(NamedTuple):
    key: str
    description: str
    aliases: list[str]


class DeviceInfo(NamedTuple):
    name: str
    description: str
    emulated: bool
    settings: list[DeviceSetting]


class UnsupportedOperation(NamedTuple):
    name: str
    op: str
    reason: str


class OffloadedPiece(NamedTuple):
    framework: str
    nodes: list[tuple[str, str]]
    """The name and the operator of each."""


class SaveReport(NamedTuple):
    files: list[str]
    kept_in_f32: list[str]


class StreamPort(NamedTuple):
    name: str
    axis: int | None
    frames: int
    delay: int
    is_answer_so_far: bool


class StreamInfo(NamedTuple):
    inputs: list[StreamPort]
    outputs: list[StreamPort]
    chunk: int
    latency: int
    assumptions: list[str]


class Counter(NamedTuple):
    """A step that a device ran, or a source node that has no step of its own."""

    name: str
    op: str
    device: str
    kernel: str
    precision: str | None
    status: Literal["executed", "fused", "folded"]
    time_us: float
    origins: list[str]
    fused_into: str
    runs: float
    flops: float
    bytes: float
    result: TensorInfo | None
    inputs: list[int]


class Counters(list[Counter]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return _display.table(self, ["name", "op", "status", "device", "kernel", "precision", "time_us"])


class Report(NamedTuple):
    """A page with a graph, a plot and a sortable table, which needs no network and no other file."""

    title: str
    summary: str
    html: str

    def save(self, path: FilePath) -> None:
        _core.write_file(os.fspath(path), self.html)

    def __repr__(self) -> str:
        return f"<brink.results.Report {self.title!r}>"

    def _repr_html_(self) -> str:
        return _display.frame(self.html)


class NodePlacement(NamedTuple):
    name: str
    op: str
    status: Literal["placed", "folded", "unsupported", "unknown"]
    device: str
    piece: int | None
    reason: str


class PlacementPiece(NamedTuple):
    device: str
    input_bytes: int | None


class PlacementReport(NamedTuple):
    device: str
    nodes: list[NodePlacement]
    pieces: list[PlacementPiece]
    is_provisional: bool
    notices: list[str]

    def _repr_html_(self) -> str:
        return _display.table(self.nodes, NodePlacement._fields)


class TensorPrecision(NamedTuple):
    name: str
    type: str
    scale: float | None
    zero_point: int | None
    clipped: float | None
    snr_db: float | None


class LayerPrecision(NamedTuple):
    name: str
    op: str
    origins: list[str]
    device: str
    declared: str
    precision: str
    weights: str | None
    result: TensorPrecision
    inputs: list[int]
    note: str


class LayerWeights(NamedTuple):
    name: str
    op: str
    shape: list[int]
    bits: int | None
    snr_db: float | None
    note: str


class Conversion(NamedTuple):
    from_type: str
    result: TensorPrecision
    device: str


class PrecisionReport(NamedTuple):
    device: str
    layers: list[LayerPrecision]
    conversions: list[Conversion]
    outputs: list[TensorPrecision]
    has_run: bool
    samples: int
    is_against_unrounded: bool
    notices: list[str]
    page: Report

    def _repr_html_(self) -> str:
        return self.page._repr_html_()


class Deviation(NamedTuple):
    max_abs: float
    max_rel: float
    snr_db: float


class ValueCensus(NamedTuple):
    min: float
    max: float
    zeros: int
    nans: int
    infinities: int


class CheckedLayer(NamedTuple):
    name: str
    node: str
    op: str
    covers: list[str]
    inputs: list[int]
    inside: str
    device: str
    kernel: str
    precision: str
    time_us: float | None
    accumulated: Deviation
    own: Deviation
    values: ValueCensus
    reference_values: ValueCensus
    elements: int
    saturated: int
    fault: str | None
    reason: str


class CheckResult(NamedTuple):
    """It is true if no layer is at fault, so that `assert brink.check(...)` means what it says."""

    tested: str
    reference: str
    layers: list[CheckedLayer]
    notices: list[str]
    warnings: list[str]
    first_bad: CheckedLayer | None
    summary: str
    page: Report

    @property
    def ok(self) -> bool:
        return self.first_bad is None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<brink.results.CheckResult: {self.summary}>"

    def _repr_html_(self) -> str:
        return self.page._repr_html_()


class Latency(NamedTuple):
    min: float
    median: float
    mean: float
    p99: float
    p999: float
    max: float


class Roofline(NamedTuple):
    arithmetic_share: float | None
    bandwidth_share: float | None
    lost_us: float | None


class Benchmark(NamedTuple):
    device: str
    notices: list[str]
    first_inference_ms: float
    iterations: int
    duration_ms: float
    latency_ms: Latency
    throughput: float
    peak_memory_bytes: int | None
    counters: Counters
    rooflines: list[Roofline]
    """One for each counter."""
    page: Report | None
    """None unless the model was compiled with counters."""
    files: _core.BenchmarkFiles
    """Writes the trace, the execution graph and benchmark_app's statistics."""

    def __repr__(self) -> str:
        figures = f"median {self.latency_ms.median:.4g} ms, {self.throughput:.4g} samples a second"
        return f"<brink.results.Benchmark on {self.device}: {figures}>"

    def _repr_html_(self) -> str:
        return (
            self.page._repr_html_() if self.page else _display.table([self.latency_ms], Latency._fields, "Latency, ms")
        )
