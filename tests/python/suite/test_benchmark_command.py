import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

from benchmarks import tcn
from support import PROGRAM, ROOT


def python(*arguments, status=0):
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def benchmark(folder, *arguments, status=0):
    quick = ["--brink", PROGRAM, "--folder", folder, "--seconds", "0.05", "--rounds", "1"]
    return python("-m", "benchmarks", *quick, *arguments, status=status)


def row_names(markdown):
    return [line.split("|")[1].strip() for line in markdown.splitlines() if line.startswith("| ") and "--" not in line]


@pytest.mark.peers
def test_compares_a_vision_model(tmp_path):
    printed = benchmark(tmp_path, "mobilenet_v2", "--markdown").stdout
    assert row_names(printed) == ["Model", "mobilenet_v2", "Geometric mean of 1"]
    assert "fails" not in printed


@pytest.mark.peers
def test_compares_int8_with_all_three_peers(tmp_path):
    printed = benchmark(tmp_path, "mobilenet_v2", "--int8", "--markdown").stdout
    assert all(column in printed for column in ("ONNX Runtime, .onnx", "OpenVINO, .onnx", "LiteRT, .tflite"))
    assert "fails" not in printed


@pytest.mark.peers
def test_compares_cold_starts(tmp_path):
    assert row_names(benchmark(tmp_path, "mobilenet_v2", "--cold", "--markdown").stdout) == ["Model", "mobilenet_v2"]


def test_scaling_has_a_row_for_each_way_to_grow():
    assert row_names(
        python("-m", "benchmarks.scaling", "--brink", PROGRAM, "--seconds", "0.02", "--rounds", "1").stdout
    )[1:] == [
        "Pixels",
        "Batch",
        "Nodes",
    ]


@pytest.mark.peers
def test_steps_the_tcn_in_five_ways_that_agree(tmp_path):
    assert len(row_names(benchmark(tmp_path, "tcn", "--markdown").stdout)) == 1 + 5


@pytest.mark.peers
def test_outputs_beyond_a_cases_tolerance_fail_the_run(tmp_path):
    generated = tcn.whole_sequence()
    for name, case in {"plain": {}, "strict": {"tolerance": 1e-12}, "integer": {"quantised": True}}.items():
        (tmp_path / name).mkdir()
        onnx.save(generated.model, tmp_path / name / "model.onnx")
        np.savez(tmp_path / name / "inputs.npz", **generated.inputs)
        (tmp_path / name / "case.json").write_text(json.dumps(case))
    printed = benchmark(tmp_path, "--cases", tmp_path, "--markdown", status=1).stdout
    assert row_names(printed) == ["Model", "plain", "strict", "Geometric mean of 1"]
    assert row_names("\n".join(line for line in printed.splitlines() if "WRONG" in line)) == ["strict"]


@pytest.mark.peers
def test_openvinos_telemetry_is_never_loaded():
    python("-c", "import sys, benchmarks, openvino; assert not any('telemetry' in name for name in sys.modules)")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnet19"], "no model is called resnet19; there are mobilenet_v1"),
        (["--cases", "docs"], "no subfolder of docs"),
        (["--rounds", "0"], "must be positive"),
        (["--threads", "100000"], "may use only"),
        (["--brink", "nowhere"], "nowhere does not exist"),
    ],
)
def test_refuses_bad_options(tmp_path, arguments, message):
    assert message in benchmark(tmp_path, *arguments, status=2).stderr
