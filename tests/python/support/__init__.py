"""What the Python tests share: the tool, comparisons, small ONNX models and whole cases."""

from support.cases import Case, all_cases, pitfall_cases, shared_cases
from support.compare import assert_close, assert_outputs_close, assert_within_steps
from support.models import noise, save_onnx
from support.tool import DEVICES, PROGRAM, ROOT, Brink

__all__ = [
    "DEVICES",
    "PROGRAM",
    "ROOT",
    "Brink",
    "Case",
    "all_cases",
    "assert_close",
    "assert_outputs_close",
    "assert_within_steps",
    "noise",
    "pitfall_cases",
    "save_onnx",
    "shared_cases",
]
