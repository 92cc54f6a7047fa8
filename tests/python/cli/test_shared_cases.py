"""Every pitfall and real model: as it is on each device, and after conversion to each format."""

import pytest

from support import DEVICES, all_cases, shared_cases
from support.integers import executed, integer_kernels_of


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", all_cases(where=lambda case: case.runs_whole))
def test_directly(brink, case, device):
    outputs = brink.run(case.model, case.folder / "inputs.npz", *case.options, device=device)
    case.check(outputs, exact=device == "REFERENCE")


def check_converted(brink, case, to):
    case.check(brink.run(brink.convert(case.model, to, *case.options), case.folder / "inputs.npz"))


@pytest.mark.parametrize("case", all_cases(where=lambda case: case.runs_whole and case.converts_to("xml")))
def test_through_ir(brink, case):
    check_converted(brink, case, "xml")


@pytest.mark.parametrize("case", all_cases(where=lambda case: case.runs_whole and case.converts_to("onnx")))
def test_through_onnx(brink, case):
    check_converted(brink, case, "onnx")


@pytest.mark.parametrize("case", shared_cases("corpus", where=lambda case: case.info.get("quantised")))
def test_quantised_convolutions_have_integer_kernels(brink, case):
    assert integer_kernels_of(executed(brink, case.model)) > 0
