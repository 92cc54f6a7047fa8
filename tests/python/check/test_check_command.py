"""The flags of `brink check`, and what it prints."""

import re

import pytest
from check_models import altered, check, node, small_network

from support import ROOT, noise, save_onnx


@pytest.fixture
def good(brink):
    return small_network(brink.folder / "good.onnx")


def test_prints_a_table_and_the_verdict(brink, good):
    bad = altered(good, brink.folder / "bad.onnx", "gamma")
    lines = brink("check", bad, "--ref_m", good, status=1).stdout.splitlines()
    assert [line.split("  <- ")[1] for line in lines if "FAULT" in line] == ["FAULT: error, inside 'relu1'"]
    assert lines[-1].startswith("The first layer at fault is 'norm' (BatchNormalization, node 'norm_node', fused into")
    assert brink("check", good).stdout.splitlines()[-1].startswith("No layer is at fault")


def test_noise_fills_open_sizes_and_says_how(brink, good):
    done = brink("check", good, "--input_shape", "[?,3,?,12]")
    assert "seeded noise, f32[1,3,64,12]; --input_shape" in done.stderr


def test_layers_picks_what_is_listed(brink, good):
    def listed(model, layers, status=0):
        return list(check(brink, model, "--ref_m", good, "-layers", layers, status=status)["by_name"])

    assert listed(good, "None") == ["scores"]
    assert listed(good, "up:0, norm_node.0") == ["norm", "up"]
    assert {"scaled", "conv1", "norm", "depthwise", "conv3", "sum", "product"} <= set(listed(good, "all"))
    assert listed(altered(good, brink.folder / "bad.onnx", "w3"), "None", status=1) == ["conv3", "scores"]
    brink.refuses("check", good, "--layers", "relu2", saying=["good.onnx", "no layer 'relu2'", "'relu1'"])


def test_takes_a_cross_check_tool_command_line(brink, good):
    brink.inputs({"x": noise(1, 3, 12, 12)})
    (brink.folder / "cpu.conf").write_bytes(b"\xef\xbb\xbf# counters\r\nPERF_COUNT YES\r\n")
    flags = "--input given.npz -d CPU --reference_device REFERENCE -conf cpu.conf -ref_conf cpu.conf -ni 2 -v"
    done = brink("check", "--model", good, *flags.split())
    assert "noise" not in done.stderr
    block = done.stdout.split("Layer relu1 statistics\n")[1].split("Layer ")[0]
    assert block.startswith("Max absolute difference".rjust(35) + " : ")
    assert "Number of NAN" in done.stdout and "Real time, microsec" in done.stdout
    assert "Overall max absolute difference = " in done.stdout
    assert done.stdout.endswith("Execution successful\n")


def test_times_layers_only_when_asked(brink, good):
    assert check(brink, good)["by_name"]["relu1"]["time_us"] is None
    assert check(brink, good, "-ni", 2)["by_name"]["relu1"]["time_us"] > 0


def test_report_marks_the_fault(brink, good):
    bad = altered(good, brink.folder / "bad.onnx", "gamma")
    result = check(brink, bad, "--ref_m", good, "--report", "out.html", status=1)
    page = (brink.folder / "out.html").read_text()
    assert result["by_name"]["norm"]["reason"] in page
    assert all(name in page for name in result["by_name"])


def test_refuses_bad_flags_and_files(brink, good):
    (brink.folder / "a.conf").write_text("COLOUR red\n")
    brink.refuses("check", good, "-conf", "a.conf", saying="COLOUR")
    brink.refuses("check", good, "-ref_conf", "a.conf", saying="COLOUR")
    (brink.folder / "b.conf").write_text("\nCOLOUR\n")
    brink.refuses("check", good, "-conf", "b.conf", saying="b.conf:2")
    brink.refuses("check", good, "-map", "a.conf", saying=["a.conf", "XML"])
    brink.refuses("check", good, "--ref_m", "missing.onnx", saying="missing.onnx")
    brink.refuses("check", good, "--ref_d", "TPU", saying="TPU")
    brink.refuses("check", good, "--tolerance=-1", saying="0 or more")
    assert "compared with itself" in brink("check", good, "--ref_d", "cpu").stderr


def test_the_manuals_snippet_is_in_the_program_that_runs_it():
    (snippet,) = re.findall(r"^```cpp\n(.*?)^```$", (ROOT / "docs/check.md").read_text(), re.MULTILINE | re.DOTALL)
    assert " ".join(snippet.split()) in " ".join((ROOT / "tests/analysis/check/check_test.cpp").read_text().split())


def test_quotes_keep_a_name_with_a_comma_whole(brink):
    nodes = [node("Exp", ["x"], "a,b"), node("Neg", ["a,b"], "it's"), node("Abs", ["it's"], "y")]
    model = save_onnx(brink.folder / "odd.onnx", nodes, {"x": [4]}, ["y"])
    assert list(check(brink, model, "--layers", """'a,b',"it's\"""")["by_name"]) == ["a,b", "it's"]


def test_a_cut_model_agrees_with_the_whole_one(brink, good):
    cut = brink.convert(good, "xml", "--output", "prelu")
    assert "prelu" in check(brink, cut, "--ref_m", good)["by_name"]
    assert check(brink, good, "--ref_m", cut)["warnings"] == ["the reference has nothing for output 'scores'"]


def test_a_fault_in_merged_layers_lists_the_originals_nodes(brink, good):
    converted = brink.convert(altered(good, brink.folder / "bad.onnx", "gamma"), "xml")
    result = check(brink, converted, "--ref_m", good, status=1)
    assert result["first_bad"] == "norm"
    assert "'conv1_node', 'norm_node'" in result["warnings"][0]


def test_options_that_were_converted_in_go_to_the_original_alone(brink, good):
    options = ["--mean_values", "[1,2,3]", "--reverse_input_channels"]
    converted = brink.convert(good, "xml", *options)
    check(brink, converted, "--ref_m", good, *options, status=1)
    check(brink, converted, "--ref_m", good, *options, "--as_converted")
    brink.refuses("check", converted, "--as_converted", saying="--ref_m")

    nodes = [node("Add", ["x", "h"], "y"), node("Neg", ["y"], "z")]
    stepped = save_onnx(brink.folder / "sum.onnx", nodes, {"x": [4], "h": [4]}, ["y", "z"])
    against = ["check", brink.convert(stepped, "xml", "--state", "h=y"), "--ref_m", stepped]
    brink.refuses(*against, saying="--as_converted")
    brink.refuses(*against, "--state", "h=y", saying="--as_converted")
    brink(*against, "--state", "h=y", "--as_converted")


@pytest.mark.parametrize(
    "line",
    [
        "check good.onnx --report good.onnx",
        "check good.converted.xml --ref_m good.onnx --report ./good.onnx",
        "check good.converted.xml --report good.converted.bin",
        "check good.onnx -i given.npz --dump given.npz",
        "inspect good.onnx --report good.onnx",
        "bench good.onnx -i x=given.npz --trace given.npz",
    ],
)
def test_no_report_replaces_a_file_that_is_read(brink, good, line):
    brink.convert(good, "xml")
    brink.inputs({"x": noise(1, 3, 12, 12)})
    target = brink.folder / line.split()[-1]
    before = target.read_bytes()
    brink.refuses(*line.split(), saying=["which this command reads", "choose another name"])
    assert target.read_bytes() == before
