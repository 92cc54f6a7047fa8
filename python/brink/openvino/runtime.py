"""The names of `openvino`, which were under `openvino.runtime` until 2023."""

from brink.openvino._compiled import CompiledModel, InferRequest
from brink.openvino._core import Core, compile_model, convert_model, get_version, save_model, serialize
from brink.openvino._model import Model, Node, Output, get_batch, set_batch
from brink.openvino._queue import AsyncInferQueue
from brink.openvino._results import ProfilingInfo
from brink.openvino._rt_info import OVAny
from brink.openvino._values import Dimension, Layout, PartialShape, Shape, Tensor, Type

ConstOutput = Output

__all__ = [
    "AsyncInferQueue",
    "CompiledModel",
    "ConstOutput",
    "Core",
    "Dimension",
    "InferRequest",
    "Layout",
    "Model",
    "Node",
    "OVAny",
    "Output",
    "PartialShape",
    "ProfilingInfo",
    "Shape",
    "Tensor",
    "Type",
    "compile_model",
    "convert_model",
    "get_batch",
    "get_version",
    "save_model",
    "serialize",
    "set_batch",
]
