"""What the Python tests share: the tool, comparisons, small ONNX models and the cases of ../shared."""

from support.cases import Case, shared_cases
from support.compare import assert_close, assert_outputs_close, assert_within_steps
from support.models import noise, save_onnx
from support.tool import DEVICES, PROGRAM, ROOT, Brink

__all__ = [
    "DEVICES",
    "PROGRAM",
    "ROOT",
    "Brink",
    "Case",
    "assert_close",
    "assert_outputs_close",
    "assert_within_steps",
    "noise",
    "save_onnx",
    "shared_cases",
]
