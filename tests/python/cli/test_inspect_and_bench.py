import json

import pytest
from onnx.helper import make_node
from small_models import convolution, identity, two_inputs

from support import DEVICES, noise, save_onnx

FROZEN_GRAPH = """
node { name: "photo" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 4 } } } } }
node { name: "hidden" op: "Relu" input: "photo" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "scores" op: "Softmax" input: "hidden" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "text" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
node { name: "odd" op: "Frobnicate" input: "hidden" input: "text" }
node { name: "init" op: "NoOp" }
"""


def test_inspect_counts(brink):
    report = brink.json("inspect", convolution(brink))
    assert report["inputs"] == [{"name": "x", "type": "f32", "shape": [1, 3, 8, 6]}]
    assert report["outputs"] == [{"name": "y", "type": "f32", "shape": [1, 4, 6, 4]}]
    assert (report["state"], report["unsupported"], report["operators"]) == ([], [], {"Conv": 1, "Relu": 1})
    assert report["weight_bytes"] == 4 * (4 * 27 + 4)
    assert 96 * 2 * 27 <= report["flops"] <= 96 * (2 * 27 + 2)  # The bias and the Relu may count.


def test_inspect_names_open_sizes(brink):
    model = convolution(brink, ["batch", 3, 8, 6])
    assert brink.json("inspect", model)["outputs"][0]["shape"] == ["batch", 4, 6, 4]
    assert "f32[batch,3,8,6]" in brink("inspect", model).stdout


def test_inspect_finds_the_ends_of_a_frozen_graph_that_cannot_run(brink):
    (brink.folder / "graph.pbtxt").write_text(FROZEN_GRAPH)
    report = brink.json("inspect", "graph.pbtxt")
    assert [port["name"] for port in report["inputs"]] == ["photo", "text"]
    assert [port["name"] for port in report["outputs"]] == ["scores", "odd"]
    assert {node["name"]: node["op"] for node in report["unsupported"]} == {"text": "Placeholder", "odd": "Frobnicate"}
    assert report["flops"] is None
    assert "Frobnicate" in brink("inspect", "graph.pbtxt").stdout.partition("CPU cannot run:")[2]
    assert brink.json("inspect", "graph.pbtxt", "--output", "scores")["unsupported"] == []
    brink.refuses("inspect", "graph.pbtxt", "--output", "scroes", saying="'scores'")


def test_names_stay_text(brink):
    name = 'a"\\\n\x1b[2J'
    assert brink.json("inspect", identity(brink, [2], name=name))["inputs"][0]["name"] == name
    assert "\x1b" not in brink("inspect", "identity.onnx").stdout


@pytest.mark.parametrize(
    ("flags", "state"),
    [
        (["--state", "b=sum"], "b"),
        (["--transform", "MakeStateful[param_res_names={'b': 'sum'}]"], "bsum"),
    ],
)
def test_state_flags(brink, flags, state):
    report = brink.json("inspect", two_inputs(brink), *flags)
    assert [[port["name"] for port in report[key]] for key in ("inputs", "outputs", "state")] == [
        ["a"],
        ["difference"],
        [state],
    ]


def test_low_latency_gives_a_recurrent_layer_state(brink):
    nodes = [make_node("RNN", ["x", "w", "r"], ["y"], hidden_size=2)]
    model = save_onnx(
        brink.folder / "m.onnx", nodes, {"x": [1, 1, 3]}, ["y"], {"w": noise(1, 2, 3), "r": noise(1, 2, 2)}
    )
    for transform in ["LowLatency2", "LowLatency2[use_const_initializer=False]"]:
        assert len(brink.json("inspect", model, "--transform", transform)["state"]) == 1


@pytest.mark.parametrize("device", DEVICES)
def test_bench_figures_agree(brink, device):
    done = brink("bench", convolution(brink), "-d", device, "-niter", "50", "--counters", "--json")
    assert "input 'x' is seeded noise" in done.stderr
    report = json.loads(done.stdout)
    latency = report["latency_ms"]
    assert report["iterations"] == 50
    assert 0 < latency["min"] <= latency["median"] <= latency["p99"] <= latency["p999"] <= latency["max"]
    assert 50 * latency["mean"] <= report["duration_ms"]
    assert report["throughput"] == pytest.approx(50_000 / report["duration_ms"])
    assert report["load_ms"] > 0
    assert 1e6 < report["peak_memory_bytes"] < 1e8
    counters = report["counters"]
    assert {counter["name"] for counter in counters} >= {"conv", "relu"}
    assert all(
        set(c) >= {"name", "op", "device", "kernel", "precision", "status", "time_us", "origins"} for c in counters
    )
    assert 0 < sum(counter["time_us"] for counter in counters) <= 1000 * latency["max"]


def test_bench_runs_for_the_time_and_the_count(brink):
    report = brink.json("bench", identity(brink, [2]), "-t", "0.1", "-niter", "150000", "-nthreads", "1")
    assert report["duration_ms"] >= 100
    assert report["iterations"] >= 150000


def test_bench_ends_as_benchmark_app_does(brink):
    done = brink("bench", "-m", convolution(brink), "-niter", "3", "-pc", *brink.inputs({"x": noise(1, 3, 8, 6)}))
    assert done.stderr == ""
    assert all(text in done.stdout for text in ["Count:      3 iterations", "Median:", " FPS", "executed"])


def test_bench_needs_sizes_but_not_a_batch(brink):
    model = convolution(brink, ["n", 3, "h", "w"])
    brink.refuses("bench", model, saying=["f32[n,3,h,w]", "--input_shape"])
    assert "f32[1,3,5,5]" in brink("bench", model, "-shape", "[?,3,5,5]", "-niter", "1").stderr


def test_the_streaming_form_is_what_is_inspected_and_timed(brink):
    flags = [convolution(brink, [1, 3, "time", 6]), "--stream", "2", "--chunk", "4"]
    report = brink.json("inspect", *flags)
    assert report["inputs"][0]["shape"] == [1, 3, 4, 6]
    assert report["state"]
    assert "seeded noise, f32[1,3,4,6]" in brink("bench", *flags, "-niter", "3").stderr
    assert brink.json("inspect", brink.convert(flags[0], "xml", *flags[1:]))["state"] == report["state"]


def test_throughput_counts_the_batch(brink):
    report = brink.json("bench", convolution(brink), "-b", "4", "-niter", "10")
    assert report["throughput"] == pytest.approx(40_000 / report["duration_ms"])


def test_inspect_prints_one_program_for_all_sizes(brink):
    program = brink("inspect", convolution(brink, ["batch", 3, 8, 6]), "--program").stdout
    assert "open block on CPU" in program
    (step,) = [line for line in program.splitlines() if "Conv<" in line]
    assert "f32[batch,4,6,4]" in step
    assert "then Relu" in step
    assert "fixed block on CPU" in brink("inspect", convolution(brink), "--program").stdout
