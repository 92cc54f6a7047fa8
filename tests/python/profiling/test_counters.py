import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from profiled_models import branches, residual_block, vision_network

from support import noise, save_onnx, shared_cases

EVERY_DEVICE = ["CPU", "REFERENCE", "GPU", "VPU_SIM", "DSP_SIM", "HETERO:VPU_SIM,CPU"]


def measure(brink, model, *flags):
    return brink.json(
        "bench", model, "--counters", "--threads", 1, *(flags if "-niter" in flags else [*flags, "-niter", 1])
    )


def by_name(report):
    return {counter["name"]: counter for counter in report["counters"]}


def assert_accounts_for(report, nodes):
    counters = report["counters"]
    assert set(nodes) <= {counter["name"] for counter in counters}
    steps = [counter for counter in counters if counter["status"] == "executed"]
    assert all(step["device"] and step["kernel"] and step["precision"] for step in steps)
    covered = {(step["name"], origin) for step in steps for origin in step["origins"]}
    for counter in counters:
        assert counter["status"] == "executed" or counter["time_us"] == 0
        if counter["status"] == "fused" and counter["runs"] > 0:
            assert (counter["fused_into"], counter["name"]) in covered
        if counter["status"] == "folded":
            assert all(origin != counter["name"] for _, origin in covered)


@pytest.mark.parametrize("device", EVERY_DEVICE)
def test_counters_add_up_to_the_latency(brink, device):
    model = vision_network(brink)
    np.savez(brink.folder / "samples.npz", image=noise(2, 3, 64, 64))
    calibration = ["--calibration", "samples.npz"] if device == "DSP_SIM" else []
    report = measure(brink, model, "-d", device, *calibration, "-niter", 5)
    # Both are taken from the same inferences, so a busy machine slows them alike.
    assert sum(counter["time_us"] for counter in report["counters"]) == pytest.approx(
        1000 * report["latency_ms"]["median"], rel=0.1
    )
    assert_accounts_for(report, [node.name for node in onnx.load(model).graph.node])


def test_each_node_is_executed_fused_or_folded(brink):
    counters = by_name(measure(brink, residual_block(brink)))
    reorders = [counters.pop(name) for name in list(counters) if counters[name]["op"] == "Reorder"]
    assert "Reorder(y)" in [reorder["name"] for reorder in reorders]
    assert all(reorder["origins"] == [] and reorder["time_us"] > 0 for reorder in reorders)
    assert {name: (counter["status"], counter["fused_into"]) for name, counter in counters.items()} == {
        "conv": ("executed", None),
        "pad": ("fused", "conv"),
        "relu": ("fused", "conv"),
        "side": ("executed", None),
        "add": ("fused", "side"),
        "pool": ("executed", None),
        "negate": ("folded", None),
    }


def test_a_branch_that_was_not_taken_is_listed(brink):
    feed = brink.inputs({"x": noise(4), "flag": np.array(True)})
    counters = by_name(measure(brink, branches(brink), *feed))
    assert (counters["then_abs"]["status"], counters["then_abs"]["runs"]) == ("executed", 1)
    assert (counters["else_exp"]["fused_into"], counters["else_exp"]["runs"]) == ("choose", 0)
    assert "not run" in brink("bench", "branches.onnx", *feed, "-pc", "-niter", 1).stdout


@pytest.mark.parametrize("case", shared_cases("corpus", where=lambda case: case.format == "onnx"))
def test_real_models_are_accounted_for(brink, case):
    report = measure(brink, case.model, *case.options, "-i", case.folder / "inputs.npz")
    nodes = [node.name for node in onnx.load(case.model).graph.node if node.name and node.op_type != "Constant"]
    assert_accounts_for(report, nodes)


def test_work_is_counted_once_for_a_fused_step(brink):
    nodes = [make_node("MatMul", ["x", "w"], ["product"], name="matmul"), make_node("Relu", ["product"], ["y"])]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [24, 40]}, ["y"], {"w": noise(40, 56)})
    report = measure(brink, model)
    step, peak = by_name(report)["matmul"], report["peaks"][0]
    assert step["flops"] == 2 * 24 * 40 * 56 + 24 * 56
    assert step["bytes"] == 4 * (24 * 40 + 40 * 56 + 24 * 56)

    seconds = step["time_us"] / 1e6
    limits = [step["flops"] / peak["flops_per_second"]["f32"], step["bytes"] / peak["bytes_per_second"]]
    assert [step["arithmetic_share"], step["bandwidth_share"]] == pytest.approx([limit / seconds for limit in limits])
    assert step["lost_us"] == pytest.approx(1e6 * max(0, seconds - max(limits)))


def test_a_lookup_is_not_charged_with_its_whole_table(brink):
    nodes = [make_node("Gather", ["table", "ids"], ["y"], name="lookup")]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"ids": (np.int64, [3])}, ["y"], {"table": noise(1000, 8)})
    assert by_name(measure(brink, model))["lookup"]["bytes"] == 3 * 8 + 2 * 4 * 3 * 8


def test_winograd_is_charged_with_the_arithmetic_that_it_does(brink):
    nodes = [make_node("Conv", ["x", "w"], ["y"], name="conv", pads=[1] * 4)]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": [1, 64, 32, 32]}, ["y"], {"w": noise(64, 64, 3, 3)})
    step = by_name(measure(brink, model))["conv"]
    assert step["kernel"].startswith("winograd_4x4")
    assert step["flops"] == 2 * 64 * 64 * (32 // 4) ** 2 * 6**2


def test_work_is_the_mean_over_the_shapes(brink):
    model = save_onnx(brink.folder / "m.onnx", [make_node("Abs", ["x"], ["y"], name="abs")], {"x": ["n"]}, ["y"])
    step = by_name(measure(brink, model, "-data_shape", "[100][300]", "-niter", 4))["abs"]
    assert (step["flops"], step["bytes"], step["runs"]) == (200, 1600, 1)


@pytest.mark.parametrize("device", ["REFERENCE", "VPU_SIM"])
def test_a_device_that_is_no_hardware_has_no_roofline(brink, device):
    report = measure(brink, residual_block(brink), "-d", device)
    assert report["peaks"] == []
    assert {(c["arithmetic_share"], c["bandwidth_share"], c["lost_us"]) for c in report["counters"]} == {(None,) * 3}


def test_counters_are_off_unless_asked_for(brink):
    assert not {"counters", "peaks"} & set(brink.json("bench", residual_block(brink), "-niter", 1))
