"""The values that the pitfalls work out by hand are what each format's own runtime gives."""

import numpy as np
import pytest

from ir.ir_peer import run_ir, step_ir
from support import pitfall_cases


def test_none_is_missing():
    assert len(pitfall_cases()) == 24


@pytest.mark.peers
@pytest.mark.parametrize("case", pitfall_cases(lambda case: case.format == "pbtxt"))
def test_tensorflow(case):
    import tensorflow as tf
    from google.protobuf import text_format

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(text_format.Parse(case.model.read_text(), tf.compat.v1.GraphDef()), name="")
        fetched = {name: f"{name}:0" for name in case.expected()}
        case.check(session.run(fetched, {f"{name}:0": x for name, x in case.inputs().items()}))


@pytest.mark.peers
@pytest.mark.parametrize("case", pitfall_cases(lambda case: case.format == "tflite"))
def test_litert(case):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(str(case.model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()

    def run(inputs):
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], inputs[port["name"]])
        interpreter.invoke()
        return {port["name"]: interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()}

    if case.runs_whole:
        case.check(run(case.inputs()))
    else:
        case.check({"y": np.stack([run({"x": x})["y"] for x in case.inputs("stream_")["x"]])}, "stream_")


@pytest.mark.peers
@pytest.mark.parametrize("case", pitfall_cases(lambda case: case.format == "xml"))
def test_openvino(case):
    if case.runs_whole:
        case.check(run_ir(case.model, case.inputs()))
    else:
        case.check(step_ir(case.model, case.inputs("stream_")), "stream_")
