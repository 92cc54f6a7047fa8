"""Every operator on edge values, against TensorFlow and element by element, so that small results count."""

import functools
import re

import onnxruntime
import pytest

import brink
from support import DEVICES, ROOT

pytestmark = pytest.mark.peers

CASES = """
functions composed_functions composed_functions_of_other_types arithmetic integers casts reductions choices products
convolutions pools norms resizes filtered_resizes crops shapes slices indexing suppression soft_suppression
greedy_decoding beam_decoding detections quantisation complex_numbers speech control_flow lists
control_flow_of_tensorflow_1
""".split()  # noqa: SIM905
#: These have no values to compare. test_random_peers.py tests their distributions.
RANDOM = {"Multinomial", "RandomStandardNormal", "RandomUniform", "RandomUniformInt", "TruncatedNormal"}


@functools.cache
def graph_of(case):
    import edge_cases
    import edge_graphs

    assert list(edge_cases.CASES) == CASES
    return edge_graphs.EdgeGraph(edge_cases.CASES[case])


def load(graph, open_sizes):
    model = brink.load(graph.content(open_sizes), outputs=list(graph.results))
    return model, {port.name: graph.inputs[port.name] for port in model.inputs}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("sizes", ["known", "open"])
def test_edge_values(case, sizes):
    graph = graph_of(case)
    model, inputs = load(graph, sizes == "open")
    found = [
        f"{device}, {text}" for device in DEVICES for text in graph.differences(model.compile(device).infer(inputs))
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "case", ["composed_functions", "resizes", "filtered_resizes", "slices", "soft_suppression", "greedy_decoding"]
)
@pytest.mark.parametrize("suffix", ["onnx", "xml"])
def test_what_is_written_keeps_them(tmp_path, case, suffix):
    import openvino

    graph = graph_of(case)
    model, inputs = load(graph, open_sizes="resizes" not in case)
    path = tmp_path / f"written.{suffix}"
    model.save(path)
    if suffix == "onnx":
        results = onnxruntime.InferenceSession(path).run(list(graph.results), inputs)
    else:
        results = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(inputs).to_tuple()
    # Both runtimes turn -0 into 0 here and there, as ONNX Runtime does in Where.
    found = graph.differences(dict(zip(graph.results, results, strict=True)), signed=False)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("suffix", ["onnx", "xml"])
def test_no_format_can_hold_a_beam_search(tmp_path, suffix):
    with pytest.raises(brink.UnsupportedError, match="CTCBeamSearch"):
        load(graph_of("beam_decoding"), open_sizes=False)[0].save(tmp_path / f"written.{suffix}")


def test_gelu_stays_one_layer(tmp_path):
    import edge_graphs
    import tensorflow as tf

    graph = edge_graphs.EdgeGraph(lambda: tf.nn.gelu(edge_graphs.fed([-5, 1], "float32")))
    assert "Erfc" in graph.operators()
    load(graph, open_sizes=True)[0].save(tmp_path / "written.xml")
    assert brink.load(tmp_path / "written.xml").operator_counts == {"Gelu": 1}


def test_every_operator_has_a_case():
    section = (ROOT / "docs/operators.md").read_text().split("### [TensorFlow]")[1].split("###")[0]
    listed = set(re.findall(r"`(\w+)`", section))
    assert f"{len(listed)} operators" in section
    assert sorted(listed.difference(RANDOM, *(graph_of(case).operators() for case in CASES))) == []
