import numpy as np
import pytest
from device_models import counted_devices, counters_of, expected_outputs, mixed_model, node, planned_devices
from onnx import TensorProto, helper

from support import assert_close, assert_outputs_close, noise, pitfall_cases, save_onnx

FALLBACK = ["-d", "HETERO:VPU_SIM,CPU"]
AUTOMATIC = {
    "stem/conv": "VPU_SIM",
    "stem/relu": "VPU_SIM",
    "exp": "CPU",
    "head/conv": "VPU_SIM",
    "head/add": "VPU_SIM",
}


def affinity(brink, text):
    (brink.folder / "affinity.txt").write_bytes(text.encode())
    return ["--affinity", "affinity.txt"]


@pytest.mark.parametrize("batch", [1, "batch"])
def test_each_node_runs_where_inspect_says(brink, batch):
    model = mixed_model(brink.folder, batch)
    assert planned_devices(brink, model, *FALLBACK) == counted_devices(brink, model, *FALLBACK) == AUTOMATIC
    report = brink.json("inspect", model, "-d", " hetero: vpu_sim , cpu")
    assert (report["device"], report["provisional"]) == ("HETERO:VPU_SIM,CPU", batch != 1)
    assert [piece["device"] for piece in report["pieces"]] == ["VPU_SIM", "CPU", "VPU_SIM"]
    assert [piece["input_bytes"] for piece in report["pieces"]] == ([756, 560, 1120] if batch == 1 else [None] * 3)
    nodes = {entry["name"]: entry for entry in report["placement"]}
    assert (nodes["exp"]["piece"], nodes["exp"]["reason"]) == (1, "VPU_SIM: Exp is not among its operators")
    assert nodes["same"]["status"] == "folded"
    assert "Exp is not among its operators" in brink("inspect", model, *FALLBACK).stdout


@pytest.mark.parametrize("device", ["HETERO:VPU_SIM,CPU", "HETERO:VPU_SIM,REFERENCE"])
def test_pieces_give_the_models_result(brink, device):
    model, inputs = mixed_model(brink.folder, "batch"), {"x": noise(2, 3, 9, 7)}
    assert_outputs_close(brink.run(model, inputs, device=device), expected_outputs(model, inputs), 3e-3)


def test_counters_have_a_row_for_each_transfer(brink):
    rows = counters_of(brink, mixed_model(brink.folder), *FALLBACK)
    kernels = [row["kernel"] for row in rows if row["op"] == "Transfer"]
    assert kernels == ["to_device", "from_device", "to_device", "to_device", "from_device"]


def test_a_bare_hetero_takes_openvinos_setting(brink):
    flags = ["-d", "HETERO", "--set", "MULTI_DEVICE_PRIORITIES=VPU_SIM,CPU"]
    assert planned_devices(brink, mixed_model(brink.folder), *flags) == AUTOMATIC


@pytest.mark.parametrize(
    ("device", "saying"),
    [
        ("HETERO", "HETERO:GPU,CPU"),
        ("HETERO:", "lacks the name of a device"),
        ("HETERO:CPU,", "lacks the name of a device"),
        ("HETERO:CPU,cpu", "lists CPU twice"),
        ("HETERO:TPU,CPU", "there is no device 'TPU'"),
        ("HETERO:HETERO:CPU", "one of its own devices"),
        ("MULTI:CPU,GPU", "HETERO:A,B"),
        ("HETERO:MYRIAD,CPU", "no driver for MYRIAD"),
    ],
)
def test_a_wrong_list_is_refused(brink, device, saying):
    brink.refuses("inspect", mixed_model(brink.folder), "-d", device, saying=saying)


@pytest.mark.parametrize(
    ("text", "on_cpu"),
    [
        ("head/conv CPU\n", {"head/conv"}),
        ("\ufeff# comment\r\n\r\nhead/conv = cpu  # slow\r\n", {"head/conv"}),
        ('"head/conv": "CPU",\nstem/relu,CPU', {"head/conv", "stem/relu"}),
        ("head/* CPU", {"head/conv", "head/add"}),
        ("* CPU\nstem/* VPU_SIM\nstem/relu CPU\n", {"stem/relu", "head/conv", "head/add"}),
        ("", set()),
    ],
)
def test_an_affinity_moves_the_nodes_that_it_names(brink, text, on_cpu):
    model, flags = mixed_model(brink.folder), [*FALLBACK, *affinity(brink, text)]
    expected = AUTOMATIC | dict.fromkeys(on_cpu, "CPU")
    assert planned_devices(brink, model, *flags) == counted_devices(brink, model, *flags) == expected


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("head/cnv CPU", ["no such node", "'head/conv'"]),
        ("tail/* CPU", "no such node"),
        ("exp_out CPU", "that is a tensor, which comes from node 'exp'"),
        ("exp REFERENCE", "not among the devices chosen"),
        ("exp VPU_SIM", ["'exp'", "the affinity puts it on VPU_SIM"]),
        ("exp CPU\nexp\n", "affinity.txt:2"),
        ("exp CPU\nexp VPU_SIM\n", "an earlier line"),
    ],
)
def test_a_wrong_affinity_is_refused(brink, text, saying):
    brink.refuses("bench", mixed_model(brink.folder), "-niter", "1", *FALLBACK, *affinity(brink, text), saying=saying)


def test_a_loops_body_is_split_and_follows_the_loops_affinity(brink):
    def port(name, kind, shape):
        return helper.make_tensor_value_info(name, kind, shape)

    body = helper.make_graph(
        [node("Cos", ["v"], "cos"), node("Tanh", ["cos_out"], "tanh"), node("Identity", ["go"], "same")],
        "body",
        [port("i", TensorProto.INT64, []), port("go", TensorProto.BOOL, []), port("v", TensorProto.FLOAT, [5])],
        [port("same_out", TensorProto.BOOL, []), port("tanh_out", TensorProto.FLOAT, [5])],
    )
    loop = node("Loop", ["count", "true", "x"], "loop", body=body)
    weights = {"count": np.int64(3), "true": np.bool_(True)}
    model, inputs = save_onnx(brink.folder / "loop.onnx", [loop], {"x": [5]}, ["loop_out"], weights), {"x": noise(5)}
    assert_outputs_close(brink.run(model, inputs, device=FALLBACK[1]), expected_outputs(model, inputs), 2e-3)
    split = {"loop": "CPU", "cos": "CPU", "tanh": "VPU_SIM"}
    assert planned_devices(brink, model, *FALLBACK) == counted_devices(brink, model, *FALLBACK) == split
    assert counted_devices(brink, model, *FALLBACK, *affinity(brink, "loop CPU"))["tanh"] == "CPU"


def test_state_passes_between_devices(brink):
    nodes = [node("Add", ["x", "total"], "sum"), node("Sin", ["sum_out"], "next"), node("Neg", ["next_out"], "y")]
    model = save_onnx(brink.folder / "state.onnx", nodes, {"x": [2], "total": [2]}, ["y_out", "next_out"])
    steps, total, expected = noise(6, 2), np.zeros(2, np.float32), []
    for x in steps:
        total = np.sin(x + total)
        expected.append(-total)
    result = brink.run(model, {"x": steps}, "--state", "total=next_out", device=FALLBACK[1], command="stream")
    assert_close(result["y_out"], np.stack(expected), 1e-2)


@pytest.mark.parametrize("case", pitfall_cases(lambda case: case.runs_whole))
def test_pitfalls_pass_with_every_other_node_on_another_device(brink, case):
    names = [entry["name"] for entry in brink.json("inspect", case.model, *case.options)["placement"]]
    flags = affinity(brink, "".join(f'"{name}" REFERENCE\n' for name in names[::2]))
    case.check(brink.run(case.model, case.inputs(), *case.options, *flags, device="HETERO:CPU,REFERENCE"))
