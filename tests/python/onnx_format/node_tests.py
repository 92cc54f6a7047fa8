"""The node tests that the installed onnx package generates. As a script, it writes them into the folder that is given.

Each is a folder with model.onnx, input_N.pb and output_N.pb, and its relative and absolute `tolerance`.
Only tensors are written: brink refuses other ports. Where ONNX's own data is disputed, rival_N.pb is right too.
"""

import fcntl
import importlib.metadata
import os
import re
import shutil
import sys
import warnings
from pathlib import Path


def rival_outputs(case, inputs):
    import onnxruntime
    from onnx.reference import ReferenceEvaluator

    feed = {port.name: value for port, value in zip(case.model.graph.input, inputs, strict=True)}
    # The data counts what the last window overhangs as padding. ONNX Runtime and PyTorch do not.
    if case.name == "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True":
        return onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, feed)
    # The data is that of the whole operator. Its expansion takes Log(1 + tiny), which is 0 in the graph's own type.
    if re.fullmatch("test_logsoftmax_small_log_probability_.*_expanded(_ver18)?", case.name):
        return ReferenceEvaluator(case.model).run(None, feed)
    return []


def write_case(case, folder):
    import onnx

    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    (folder / "tolerance").write_text(f"{case.rtol} {case.atol}\n")
    [(inputs, outputs)] = case.data_sets
    graph = case.model.graph
    sides = {"input": inputs, "output": outputs, "rival": rival_outputs(case, inputs)}
    for side, values in sides.items():
        for index, value in enumerate(values):
            if (graph.input if side == "input" else graph.output)[index].type.HasField("tensor_type"):
                tensor = value if isinstance(value, onnx.TensorProto) else onnx.numpy_helper.from_array(value)
                onnx.save_tensor(tensor, folder / f"{side}_{index}.pb")


def node_tests(folder):
    """The folder of each test. Generating them takes seconds, so they stay until onnx or this file changes."""
    stamp, wanted = folder / "stamp", importlib.metadata.version("onnx") + Path(__file__).read_text()
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            from onnx.backend.test.loader import load_model_tests

            stamp.unlink(missing_ok=True)
            for stale in list(folder.glob("test_*")):
                shutil.rmtree(stale)
            # The generators divide by zero and overflow on purpose.
            with warnings.catch_warnings(action="ignore"):
                cases = load_model_tests(kind="node")
            for case in cases:
                write_case(case, folder / case.name)
            stamp.write_text(wanted)
    return sorted(folder.glob("test_*"))


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    node_tests(Path(sys.argv[1]))
