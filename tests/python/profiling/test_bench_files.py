import json
import re
from itertools import pairwise
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from profiled_models import branches, residual_block, vision_network

from support import noise, shared_cases

HEADER = ["layerName", "execStatus", "layerType", "execType", "realTime (ms)", "cpuTime (ms)"]
AWKWARD_NAMES = ['=a;b"\nc', "<r&\u00e9>", "s\\,1", "add", "pool"]


def blocks_of(path):
    """Reads a CSV file as scripts for benchmark_app do."""
    text = path.read_text()
    assert text.endswith(";\n\n")
    blocks = [[line.split(";") for line in block.split("\n")] for block in text[:-2].split("\n\n")]
    assert all(row.pop() == "" for block in blocks for row in block)
    return blocks


def test_the_statistics(brink):
    flags = ["-niter", 8, "-nireq", 2, "-b", 3, "-report_type", "no_counters", "-report_folder", "new/folder"]
    report = brink.json("bench", "-m", residual_block(brink).name, *flags)
    assert [path.name for path in (brink.folder / "new/folder").iterdir()] == ["benchmark_report.csv"]
    blocks = {block[0][0]: dict(block[1:]) for block in blocks_of(brink.folder / "new/folder/benchmark_report.csv")}
    assert list(blocks) == ["Command line parameters", "Configuration setup", "Execution results"]
    assert blocks["Command line parameters"].items() >= {"m": "block.onnx", "niter": "8", "b": "3"}.items()
    assert blocks["Configuration setup"] == {
        "topology": "block",
        "target device": "CPU",
        "API": "async",
        "precision": "FP32",
        "batch size": "3",
        "number of iterations": "8",
        "number of parallel infer requests": "2",
        "duration (ms)": "0",
    }
    results = {key: float(value) for key, value in blocks["Execution results"].items()}
    expected = {
        "first inference time (ms)": report["first_inference_ms"],
        "total execution time (ms)": report["duration_ms"],
        "total number of iterations": 8,
        "latency (ms)": report["latency_ms"]["median"],
        "throughput": report["throughput"],
    }
    assert {key: results[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    assert results["read network time (ms)"] + results["load network time (ms)"] == pytest.approx(
        report["load_ms"], abs=1e-5
    )


@pytest.mark.parametrize(("kind", "count"), [("average", 1), ("detailed", 3)])
def test_the_counters_by_request(brink, kind, count):
    flags = ["-niter", 6, "-nireq", 3, "-report_type", f"{kind}_counters"]
    counters = brink.json("bench", residual_block(brink, AWKWARD_NAMES), *flags)["counters"]
    blocks = blocks_of(brink.folder / f"benchmark_{kind}_counters_report.csv")
    assert len(blocks) == count
    for header, *rows, total in blocks:
        assert header == HEADER
        assert [unquote(row[0]) for row in rows] == [counter["name"] for counter in counters]
        assert [row[1] == "EXECUTED" for row in rows] == [counter["status"] == "executed" for counter in counters]
        assert all(len(row) == 6 and re.fullmatch(r"\d+\.\d{6}", row[4]) and row[0][0] != "=" for row in rows)
        assert total[:4] == ["Total", "", "", ""]
        assert float(total[4]) == pytest.approx(sum(float(row[4]) for row in rows), abs=1e-5)
    means = np.mean([[float(row[4]) for row in block[1:-1]] for block in blocks], axis=0)
    assert means == pytest.approx([counter["time_us"] / 1000 for counter in counters], abs=1e-6)


def test_the_statistics_as_json(brink):
    flags = [branches(brink), *brink.inputs({"x": noise(4), "flag": np.array(True)}), "-niter", 2, "-json_stats"]
    brink("bench", *flags, "-report_type", "average_counters")
    brink("bench", *flags, "-report_type", "detailed_counters", "-nireq", 2)
    summary, average, detailed = (
        json.loads((brink.folder / f"benchmark{kind}_report.json").read_text())
        for kind in ("", "_average_counters", "_detailed_counters")
    )
    assert list(summary) == ["cmd_options", "configuration_setup", "execution_results"]
    assert summary["execution_results"]["total number of iterations"] == 2
    nodes = average["avg_performance"]["nodes"]
    assert {node["name"]: node["status"] for node in nodes}.items() >= {
        ("then_abs", "EXECUTED"),
        ("else_exp", "NOT_RUN"),
    }
    assert len(detailed["detailed_performance"]) == 2


def test_a_failure_replaces_the_results(brink):
    message = brink.refuses("bench", "missing.onnx", "-report_type", "average_counters", saying="missing.onnx")
    title, (key, error) = blocks_of(brink.folder / "benchmark_report.csv")[-1]
    assert (title, key) == (["Execution results"], "error")
    assert error in message


@pytest.mark.parametrize("flag", ["--report", "--trace", "-exec_graph_path", "-dump_config", "-report_folder"])
def test_a_bad_path_is_refused_before_the_run(brink, flag):
    model = residual_block(brink)
    before = model.read_bytes()
    brink.refuses("bench", model, "-t", 1000, flag, "block.onnx/out", saying="block.onnx/out")
    brink.refuses("bench", model, "-t", 1000, flag, "./block.onnx", saying="block.onnx")
    assert model.read_bytes() == before


def execution_graph(brink, model, *flags):
    """The layers by name, and the edges as pairs of names."""
    brink("bench", model, *flags, "-niter", 1, "--threads", 1, "-exec_graph_path", "graph.xml")
    net = ElementTree.parse(brink.folder / "graph.xml").getroot()
    layers = {layer.get("id"): layer for layer in net.iter("layer")}
    edges = set()
    for edge in net.iter("edge"):
        source, target = layers[edge.get("from-layer")], layers[edge.get("to-layer")]
        assert source.find(f"output/port[@id='{edge.get('from-port')}']") is not None
        assert target.find(f"input/port[@id='{edge.get('to-port')}']") is not None
        edges.add((source.get("name"), target.get("name")))
    named = {layer.get("name"): layer for layer in layers.values()}
    assert len(named) == len(layers)
    return named, edges


def test_the_execution_graph_goes_into_a_folder(brink):
    model = residual_block(brink)
    for given, written in [(".", "exec_graph.xml"), ("new/graphs/", "new/graphs/exec_graph.xml")]:
        brink("bench", model, "-niter", 1, "--exec_graph_path", given)
        assert ElementTree.parse(brink.folder / written).find("layers/layer/data[@execOrder]") is not None
    brink("convert", model, "-o", "new/exec_graph.xml")
    brink.refuses("bench", "new/exec_graph.xml", "-t", 1000, "--exec_graph_path", "new", saying="exec_graph.xml")


def test_the_execution_graph(brink):
    conv, relu, side, _, _ = AWKWARD_NAMES
    layers, edges = execution_graph(brink, residual_block(brink, AWKWARD_NAMES))
    for_conv, for_side = f"Reorder(for {conv})", f"Reorder(for {side})"
    assert list(layers) == ["x", for_conv, conv, for_side, side, "pool", "Reorder(y)", "y"]
    assert edges == {
        *pairwise(["x", for_conv, conv, side, "pool", "Reorder(y)", "y"]),
        *pairwise(["x", for_side, side]),
    }
    assert [layers[name].get("type") for name in ("x", for_conv, conv, "y")] == ["Input", "Reorder", "Conv", "Output"]
    data = layers[conv].find("data").attrib
    assert data["originalLayersNames"] == f"{conv},pad,{relu}"
    assert (data["execOrder"], data["runtimePrecision"], data["outputPrecisions"]) == ("2", "f32", "f32")
    assert float(data["execTimeMcs"]) > 0
    assert layers["x"].find("data").get("execTimeMcs") == "not_executed"
    assert [dim.text for dim in layers["pool"].findall("output/port/dim")] == ["1", "16", "5", "5"]


def test_transfers_are_on_the_way_from_the_input_to_the_output(brink):
    layers, edges = execution_graph(brink, vision_network(brink), "-d", "GPU")
    chain = [name for name in layers if name != "Dispatch"]
    assert edges == set(pairwise(chain))
    assert (chain[:2], chain[-2:]) == (["image", "Transfer(image)"], ["Transfer(scores)", "scores"])


@pytest.mark.parametrize("case", shared_cases("corpus", where=lambda case: case.runs_whole))
def test_the_graph_of_a_real_model_leads_from_its_inputs_to_its_outputs(brink, case):
    layers, edges = execution_graph(brink, case.model, *case.options, "-i", case.folder / "inputs.npz")
    reached = {name for name, layer in layers.items() if layer.get("type") == "Input"}
    order = {name: position for position, name in enumerate(layers)}
    for source, target in sorted(edges, key=lambda edge: order[edge[1]]):
        reached |= {target} if source in reached else set()
    assert {name for name, layer in layers.items() if layer.get("type") in ("Output", "Conv")} <= reached


def test_the_trace(brink):
    flags = ["-niter", 6, "-nireq", 2, "--trace", "trace.json"]
    counters = brink.json("bench", residual_block(brink, AWKWARD_NAMES), *flags)["counters"]
    steps = [counter["name"] for counter in counters if counter["status"] == "executed"]
    events = json.loads((brink.folder / "trace.json").read_text())["traceEvents"]
    for request in (0, 1):
        spans = [event for event in events if event["ph"] == "X" and event["tid"] == request]
        assert [span["name"] for span in spans] == ["inference", *steps] * 3
        whole, *parts = spans[-len(steps) - 1 :]
        assert whole["ts"] <= parts[0]["ts"]
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(parts))
        assert parts[-1]["ts"] + parts[-1]["dur"] <= whole["ts"] + whole["dur"] + 1e-6
