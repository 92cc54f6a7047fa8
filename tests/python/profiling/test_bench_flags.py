import json
import re

import numpy as np
import pytest
from onnx.helper import make_node
from profiled_models import residual_block

from support import noise, save_onnx


def product(brink):
    """y = a * b, of any length."""
    return save_onnx(brink.folder / "m.onnx", [make_node("Mul", ["a", "b"], ["y"])], {"a": ["n"], "b": [1]}, ["y"])


@pytest.mark.parametrize(
    ("flags", "requests", "iterations"),
    [
        ("-niter 7", 1, 7),
        ("-niter 7 -t 0 -api sync", 1, 7),
        ("-niter 7 -api async -nireq 1", 1, 7),
        ("-niter 7 -api async -hint latency", 1, 7),
        ("-niter 12 -nireq 3", 3, 12),
        ("-niter 10 -api ASYNC -nireq 4", 4, 12),
        ("-niter 6 -hint none -nstreams 2", 2, 6),
        ("-niter 6 -nstreams CPU:3 -nthreads 1 -pin NO -inference_only -infer_precision f32", 3, 6),
        ("-niter 6 -api sync -nireq 3", 1, 6),
    ],
)
def test_requests_and_iterations(brink, flags, requests, iterations):
    report = brink.json("bench", "-m", residual_block(brink), *flags.split())
    assert (report["requests"], report["iterations"]) == (requests, iterations)
    assert report["throughput"] == pytest.approx(1000 * iterations / report["duration_ms"])


def test_the_throughput_hint_runs_a_request_for_each_core(brink):
    cores = int(re.search(r"(\d+) cores?", brink("devices").stdout)[1])
    report = brink.json("bench", residual_block(brink), "-hint", "throughput", "-t", "0.05")
    assert report["requests"] == cores
    assert report["duration_ms"] >= 50


def test_another_percentile(brink):
    flags = [residual_block(brink), "-niter", 20, "-latency_percentile", 100]
    latency = brink.json("bench", *flags)["latency_ms"]
    assert latency["chosen"] == latency["max"]
    text = brink("bench", *flags).stdout
    assert re.search(r"Latency: +(\S+)", text)[1] == re.search(r"Max: +(\S+)", text)[1]


@pytest.mark.parametrize("shapes", ["a[2][5][3],b[1]", " a [2] [5] [3] ", "[2][5][3],[1]"])
def test_data_shapes_are_taken_in_turn(brink, shapes):
    flags = [product(brink), "-data_shape", shapes, "-niter", 6]
    groups = brink.json("bench", *flags)["by_shape"]
    assert [group["shapes"] for group in groups] == [{"a": [size], "b": [1]} for size in (2, 5, 3)]
    assert "For a[5], b[1]:" in brink("bench", *flags, "-pcseq").stdout


@pytest.mark.parametrize("feed", ["a:folder,b:b.bin", "b:b.bin,a:folder/1.npy,folder/2.npy", "a=folder -i b=b.bin"])
def test_inputs_from_folders_and_lists(brink, feed):
    (brink.folder / "folder").mkdir()
    for size in (1, 2):
        np.save(brink.folder / f"folder/{size}.npy", noise(size))
    noise(1).tofile(brink.folder / "b.bin")
    done = brink("bench", product(brink), "-i", *feed.split(), "-niter", 2, "--json")
    assert done.stderr == ""
    assert [group["shapes"]["a"] for group in json.loads(done.stdout)["by_shape"]] == [[1], [2]]


def test_port_types(brink):
    model = residual_block(brink)
    assert "noise, u8[1,32,10,10]" in brink("bench", model, "-ip", "U8", "-op", "FP32", "-niter", 1).stderr
    assert "noise, f16[1,32,10,10]" in brink("bench", model, "-iop", "x:f16, y:f32", "-niter", 1).stderr
    brink("bench", model, "-infer_precision", "FP32", "-progress", "true", "-stream_output", "-niter", 1)


def test_counters_can_be_sorted(brink):
    counters = brink.json("bench", residual_block(brink), "-pcsort", "simple_sort", "-niter", 3)["counters"]
    times = [counter["time_us"] for counter in counters]
    assert times == sorted(times, reverse=True)
    assert {counter["status"] for counter in counters} == {"executed"}


def test_a_configuration_comes_back_as_it_was_dumped(brink):
    model = residual_block(brink)
    (brink.folder / "in.json").write_bytes(
        b'\xef\xbb\xbf{"cpu": {"num_streams": 3,\r\n"PERF_COUNT": "YES"}, "NPU": {"A": 1}}'
    )
    brink("bench", model, "-load_config", "in.json", "-nthreads", 1, "-niter", 1, "-dump_config", "out.json")
    dumped = json.loads((brink.folder / "out.json").read_text())
    assert dumped == {"CPU": {"NUM_STREAMS": "3", "INFERENCE_NUM_THREADS": "1", "PERF_COUNT": "YES"}}
    report = brink.json("bench", model, "-load_config", "out.json", "-niter", 1)
    assert (report["requests"], "counters" in report) == (3, True)
    assert brink.json("bench", model, "-load_config", "out.json", "-nstreams", 2, "-niter", 1)["requests"] == 2


@pytest.mark.parametrize(
    "text", ["", "[]", '{"CPU": 3}', '{"CPU": {"A": [1]}}', '{"CPU": {', "[" * 100_000], ids=lambda text: text[:20]
)
def test_a_damaged_configuration_is_refused(brink, text):
    (brink.folder / "in.json").write_text(text)
    brink.refuses("bench", product(brink), "-load_config", "in.json", saying=["in.json", "hint"])


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("-api both", "sync, async"),
        ("-nireq -1", "--nireq"),
        ("-nireq 100000", "1024"),
        ("-nstreams GPU:2", "'GPU'"),
        ("-t -1", "--time"),
        ("-latency_percentile 101", "--latency_percentile"),
        ("-data_shape a[2,3]", "cannot take [2,3]"),
        ("-data_shape a[?]", "must be a number"),
        ("-data_shape c[2]", "no input 'c'"),
        ("-data_shape [2]", "2 inputs"),
        ("-data_shape 2", "--data_shape"),
        ("-op f16", "output 'y' is f32"),
        ("-ip float128", "--ip"),
        ("-iop c:u8", "'c'"),
        ("-infer_precision bf16", "cannot be set to compute in bf16"),
        ("-report_type some", "average_counters"),
        ("-i a:missing.bin", "missing.bin"),
    ],
)
def test_bad_flags_are_refused(brink, flags, saying):
    brink.refuses("bench", product(brink), *flags.split(), saying=saying)


def test_what_is_not_done_is_said(brink):
    flags = ["-pin", "YES", "-cache_dir", "cache", "-api", "sync", "-nireq", 2, "-niter", 1]
    said = brink("bench", residual_block(brink), *flags).stderr
    assert all(text in said for text in ["pins no threads", "--cache_dir is not used", "one request at a time"])
