"""OpenVINO loads the IR that brink writes for each real model and pitfall, and gives the expected outputs."""

import pytest
from ir_peer import core, run_ir, step_ir

from support import all_cases

pytestmark = pytest.mark.peers

# With open sizes, the branches of this model's If nodes differ in rank, which OpenVINO's CPU device cannot run in any
# format. Fixed sizes settle the branches.
NEEDS_FIXED_SIZES = {"onnx_silero_vad"}


@pytest.mark.parametrize("case", all_cases(where=lambda case: case.converts_to("xml")))
def test_openvino_runs_the_written_ir(brink, case):
    options = case.options
    if case.name in NEEDS_FIXED_SIZES:
        with pytest.raises(Exception, match="Exception from"):
            core().compile_model(case.model, "CPU")
        core().read_model(brink.convert(case.model, "xml"))
        options = ["--input", ",".join(f"{name}{list(array.shape)}" for name, array in case.inputs().items())]
    path = brink.convert(case.model, "xml", *options)
    if case.runs_whole:
        case.check(run_ir(path, case.inputs()))
    else:
        case.check(step_ir(path, case.inputs("stream_")), "stream_")
