"""The flags, reports and pipes of `brink stream`."""

import select
import subprocess

import numpy as np
import onnx
import pytest
import stream_models
from onnx.helper import make_node
from stream_models import run_whole, save

from support import PROGRAM, assert_close, noise, save_onnx


def centred(net):
    return [net.conv(net.input("x", 1, 2, None), 2, 3, 5, pads=[2, 2], name="y")]


def strided(net):
    return [net.conv(net.input("x", 1, 2, None), 2, 2, 5, strides=[4], auto_pad="SAME_UPPER", name="y")]


@pytest.fixture
def model(brink):
    return save(brink.folder / "model.onnx", centred).path


@pytest.fixture
def accumulator(brink):
    return stream_models.save_accumulator(brink.folder / "sum.onnx")


def start(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([PROGRAM, "stream", *arguments], bufsize=0, **pipes)


def piped(data, *arguments):
    with start(*arguments) as process:
        output, errors = process.communicate(data, timeout=60)
    assert process.returncode == 0, errors
    return output, errors.decode()


def test_verify_reports_the_difference_the_delay_and_the_time(brink, model):
    feed = brink.inputs({"x": noise(1, 2, 30)})
    report = brink.json("stream", model, "--axis=-1", "--chunk=4", "--verify", *feed)
    assert (report["ok"], report["delay"], report["latency_frames"], report["steps"]) == (True, {"y": 2}, 2, 7)
    assert report["difference"]["y"]["max_abs"] < 1e-5
    assert 0 < report["step_ms"]["min"] <= report["step_ms"]["median"]
    text = brink("stream", model, "--axis=2", "--verify").stdout
    assert all(part in text for part in ("delay of 2 frames", "agrees with the whole sequence", "time per step"))


def test_an_output_that_is_all_nan_is_not_called_verified(brink, model):
    np.save(brink.folder / "x.npy", np.full((1, 2, 30), np.nan, np.float32))
    with start(model, "--axis=2", "--verify", "-i", brink.folder / "x.npy") as process:
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 1
    assert b"NOT VERIFIED" in output


def test_same_padding_is_exact_on_a_file_and_on_a_pipe_exact_or_refused(brink):
    model = save(brink.folder / "model.onnx", strided).path
    inputs, expected = run_whole(brink.folder, strided, 21)
    assert_close(brink.run(model, inputs, "--axis=2", command="stream")["y"], expected["y"])

    data = inputs["x"][0].T.tobytes()
    output, _ = piped(data, model, "--axis=2", "--length=21")
    assert_close(np.frombuffer(output, np.float32).reshape(-1, 2).T, expected["y"][0])

    with start(model, "--axis=2") as process:
        _, errors = process.communicate(data, timeout=60)
    assert process.returncode == 2
    assert b"node 'y' (Conv) has SAME padding and a stride" in errors
    assert b"a multiple of 4, but it is 21" in errors
    written = onnx.load(brink.convert(model, "onnx", "--stream=2"))
    assert "a multiple of 4" in {entry.key: entry.value for entry in written.metadata_props}["brink.assumptions"]


@pytest.mark.parametrize(
    "layer",
    [
        lambda net, x: net.op("Slice", x, [0], [6], [2]),
        lambda net, x: net.op("Slice", x, [-4], [stream_models.END], [2]),
        lambda net, x: net.op("Gather", x, 9, axis=2),
    ],
)
def test_a_baked_position_streams_only_the_exported_length(brink, layer):
    def layers(net):
        return [net.op("Relu", layer(net, net.input("x", 1, 2, None)))]

    model = save(brink.folder / "model.onnx", layers, 10).path
    inputs, expected = run_whole(brink.folder, layers, 10)
    assert_close(brink.run(model, inputs, "--axis=2", command="stream")["y"], expected["y"])
    saying = ["may count from either end", "the 10 frames that it was exported with"]
    brink.refuses("stream", model, "--axis=2", *brink.inputs({"x": noise(1, 2, 15)}), saying=[*saying, "not 15"])
    brink.refuses("convert", model, "--stream=2", "-o", "out.onnx", saying=[*saying, "--length"])
    brink("convert", model, "--stream=2", "--length=10", "-o", "out.onnx")


@pytest.mark.parametrize("axis", [1, 2])
def test_dividing_by_the_length_holds_a_stream_to_it(brink, axis):
    def layers(net):
        x = net.input("x", 1, 2, None)
        return [net.op("Div", x, net.op("Cast", net.op("Gather", net.op("Shape", x), axis), to=1))]

    model, x = save(brink.folder / "model.onnx", layers, 10).path, noise(1, 2, 15)
    if axis == 1:
        assert_close(brink.run(model, {"x": x}, "--axis=2", command="stream")["y"], x / 2)
    else:
        brink.refuses("stream", model, "--axis=2", *brink.inputs({"x": x}), saying="computes with the length")


def test_verify_takes_a_clip_where_the_length_is_baked_in(brink):
    model = save(brink.folder / "model.onnx", stream_models.pixel_shuffle, 10).path
    done = brink("stream", model, "--axis=2", "--verify", *brink.inputs({"x": noise(1, 2, 30)}))
    assert "only the length it was exported with" in done.stderr
    assert "agrees" in done.stdout


def test_an_open_batch_follows_the_data(brink):
    def layers(net):
        return [net.op("CumSum", net.input("x", "batch", "channels", None), 2)]

    model, x = save(brink.folder / "model.onnx", layers).path, noise(3, 2, 9)
    assert_close(brink.run(model, {"x": x}, "--axis=2", "--chunk=2", command="stream").popitem()[1], x.cumsum(2))
    brink.refuses("convert", model, "--stream=2", "-o", "out.onnx", saying="--input_shape")


def test_frames_come_out_as_they_go_in(brink, model):
    inputs, expected = run_whole(brink.folder, centred, 11)
    data = inputs["x"][0].T.tobytes()
    with start(model, "--axis=2", "--chunk=4") as process:
        for piece in (data[:5], data[5:32]):
            process.stdin.write(piece)
        assert select.select([process.stdout], [], [], 60)[0]
        early = process.stdout.read(1000)
        rest, errors = process.communicate(data[32:] + b"abc", timeout=60)
    assert (process.returncode, len(early)) == (0, 2 * 3 * 4)
    assert_close(np.frombuffer(early + rest, np.float32).reshape(-1, 3).T, expected["y"][0])
    assert b"ends 3 bytes into a frame of 8" in errors


def test_sixteen_bit_sound_is_scaled_and_clipped(brink):
    model = save(brink.folder / "model.onnx", lambda net: [net.op("Add", net.input("x", 1, None), 0.5)]).path
    output, errors = piped(np.array([0, -32768, 100, 30000], np.int16).tobytes(), model, "--axis=1", "--raw=s16")
    assert np.frombuffer(output, np.int16).tolist() == [16384, -16384, 16484, 32767]
    assert "--raw f32" in errors


def test_an_empty_pipe_gives_nothing(model):
    assert piped(b"", model, "--axis=2") == (b"", "")


def test_a_reader_that_leaves_ends_the_stream_quietly(model):
    with start(model, "--axis=2") as process:
        process.stdout.close()
        process.stdin.write(bytes(800))
        assert process.wait(60) == 0
        assert process.stderr.read() == b""


def test_a_pipe_can_have_a_file_beside_it(brink):
    def layers(net):
        return [net.op("Mul", net.input("x", 1, None), net.input("gain", 1))]

    model = save(brink.folder / "model.onnx", layers).path
    np.save(brink.folder / "gain.npy", np.float32([3]))
    output, _ = piped(np.float32([1, 2]).tobytes(), model, "--axis=1", "-i", "-", "-i", f"gain={brink.folder}/gain.npy")
    assert np.frombuffer(output, np.float32).tolist() == [3, 6]


def test_a_model_with_state_is_stepped(brink, accumulator):
    x = noise(5, 2)
    outputs = brink.run(accumulator, {"x": x}, "--state=before=after", command="stream")
    assert list(outputs) == ["y"]
    assert_close(outputs["y"], -x.cumsum(0))
    assert piped(x.tobytes(), accumulator, "--state=before=after")[0] == outputs["y"].tobytes()


def test_bench_and_inspect_take_the_streaming_form(brink, model):
    flags = ["--stream=2", "--chunk=4"]
    report = brink.json("inspect", model, *flags)
    assert report["inputs"][0]["shape"] == [1, 2, 4]
    assert {state["name"]: state["shape"] for state in report["state"]} == {"x.filler": [1], "y.history": [1, 2, 4]}
    assert brink.json("bench", model, *flags, "-t", "0.01")["latency_ms"]["median"] > 0


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--axis=2", "--chunk=6"], "--chunk 4 and --chunk 8"),
        (["--axis=2", "--chunk=1"], "is --chunk 4"),
        (["--axis=2", "--chunk=0"], "--chunk"),
        (["--axis=3"], "no axis 3"),
        (["--axis=time"], "expected AXIS or INPUT=AXIS"),
        (["--axis=z=2"], "'z'"),
        (["--axis=2", "--axis=x=2"], "two time axes"),
        (["--chunk=4"], "needs a time axis"),
        ([], "no state to step"),
        (["--axis=2", "--window=yy=3"], "did you mean 'y'"),
        (["--axis=2", "--window=y=0"], "from 1 to"),
        (["--axis=2", "--window=3"], "NODE=FRAMES"),
        (["--axis=2", "--raw=s16"], "--raw goes with"),
        (["--axis=2", "--tolerance=1"], "--verify"),
        (["--axis=2", "-o", "-", "--json"], "both need the standard output"),
    ],
)
def test_bad_flags_are_refused(brink, flags, saying):
    model = save(brink.folder / "model.onnx", strided).path
    brink.refuses("stream", model, *flags, *brink.inputs({"x": noise(1, 2, 8)}), saying=saying)


def test_data_that_does_not_fit_is_refused(brink, model, accumulator):
    brink.refuses("stream", model, "--axis=2", *brink.inputs({"x": noise(1, 3, 8)}), saying="f32[1,2,time]")
    pair = "--state=before=after"
    brink.refuses("stream", accumulator, pair, *brink.inputs({"x": noise(2)}), saying="f32[steps,2]")
    brink.refuses("stream", accumulator, pair, "--axis=0", *brink.inputs({"x": noise(2)}), saying="has state already")


def test_hints_can_be_pasted_and_a_window_takes_a_tensors_name(brink):
    nodes = [make_node("Relu", ["x"], ["a;b"]), make_node("GlobalMaxPool", ["a;b"], ["y"], "my pool")]
    model = save_onnx(brink.folder / "pool.onnx", nodes, {"x": [1, 1, "time"]}, ["y"])
    brink.refuses("stream", model, "--axis", 2, "--verify", saying=["--output 'a;b'", "--window 'my pool=FRAMES'"])
    x = {"x": np.float32([[[1, 3, 2, 0]]])}
    assert brink.run(model, x, "--axis", 2, "--window", "y=2", command="stream")["y"].tolist() == [[[3, 3, 2]]]
