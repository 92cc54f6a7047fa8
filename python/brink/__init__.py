"""Runs ONNX, TensorFlow, TFLite and OpenVINO IR models.

>>> model = brink.compile("classifier.onnx")
>>> scores = model(image)
"""

from brink import results
from brink._analysis import benchmark, check, quantize, quantize_weights, record_dump
from brink._batch import Caller, StreamBatch
from brink._compiled import CompiledModel, CompiledStreamingModel, Request, Stream
from brink._core import version as _version
from brink._devices import available_devices, load_device_plugin
from brink._errors import (
    CancelledError,
    Error,
    FileError,
    InternalError,
    InvalidArgumentError,
    InvalidModelError,
    Notice,
    Remedy,
    UnsupportedError,
)
from brink._model import Model, StreamingModel, compile, convert, load, stream
from brink._operators import TensorSpec, operator
from brink._options import CompileOptions, Input, LoadOptions, StatePair
from brink.results import TensorInfo

__version__ = _version()

__all__ = [
    "Caller",
    "CancelledError",
    "CompileOptions",
    "CompiledModel",
    "CompiledStreamingModel",
    "Error",
    "FileError",
    "Input",
    "InternalError",
    "InvalidArgumentError",
    "InvalidModelError",
    "LoadOptions",
    "Model",
    "Notice",
    "Remedy",
    "Request",
    "StatePair",
    "Stream",
    "StreamBatch",
    "StreamingModel",
    "TensorInfo",
    "TensorSpec",
    "UnsupportedError",
    "available_devices",
    "benchmark",
    "check",
    "compile",
    "convert",
    "load",
    "load_device_plugin",
    "operator",
    "quantize",
    "quantize_weights",
    "record_dump",
    "results",
    "stream",
]
