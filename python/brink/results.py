"""What brink reports. Each class has the fields of the C++ struct of that name, whose header explains them.

Precisions are in brink's words, such as "f32" and "i8". A position refers to the list that the record is in.
"""

from typing import NamedTuple

from brink._model import Model
from brink._records import (
    Benchmark,
    CheckedLayer,
    CheckResult,
    Conversion,
    Counter,
    Counters,
    Deviation,
    DeviceInfo,
    DeviceSetting,
    Latency,
    LayerPrecision,
    LayerWeights,
    NodePlacement,
    OffloadedPiece,
    PlacementPiece,
    PlacementReport,
    PrecisionReport,
    Report,
    Roofline,
    SaveReport,
    StreamInfo,
    StreamPort,
    TensorInfo,
    TensorPrecision,
    TensorQuantization,
    UnsupportedOperation,
    ValueCensus,
)

__all__ = [
    "Benchmark",
    "CheckResult",
    "CheckedLayer",
    "Conversion",
    "Counter",
    "Counters",
    "Deviation",
    "DeviceInfo",
    "DeviceSetting",
    "Latency",
    "LayerPrecision",
    "LayerWeights",
    "NodePlacement",
    "OffloadedPiece",
    "PlacementPiece",
    "PlacementReport",
    "PrecisionReport",
    "QuantizeResult",
    "QuantizeWeightsResult",
    "Report",
    "Roofline",
    "SaveReport",
    "StreamInfo",
    "StreamPort",
    "TensorInfo",
    "TensorPrecision",
    "TensorQuantization",
    "UnsupportedOperation",
    "ValueCensus",
]


class QuantizeResult(NamedTuple):
    model: Model
    report: PrecisionReport
    widened: list[str]
    reaches_target: bool
    trials: int
    warnings: list[str]
    byte_inputs: list[str]

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


class QuantizeWeightsResult(NamedTuple):
    model: Model
    layers: list[LayerWeights]
    bytes_before: int
    bytes_after: int


# Pickles store the module of a class, and only the public one is there to stay.
for _name in __all__:
    globals()[_name].__module__ = __name__
