"""Long and live recordings: the memory that they take, and how they end."""

import json
import os
import signal
import struct
import subprocess
import sys
import time
import wave

import numpy as np
import pytest
from stream_models import save

from support import PROGRAM, assert_close, noise

# A child starts with its parent's peak, so a small process stands between the tests and the tool.
MEASURE = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"


def negated(net):
    return [net.op("Neg", net.input("x", 1, 2, None))]


def write_input(path, levels):
    x = np.float32(levels / 32768)[None]
    if path.suffix == ".wav":
        with wave.open(str(path), "wb") as file:
            file.setparams((2, 2, 8000, 0, "NONE", ""))
            file.writeframes(levels.T.tobytes())
    elif path.suffix == ".npz":
        np.savez(path, x=x)
    elif path.suffix == ".npy":
        np.save(path, np.asfortranarray(x) if path.stem == "fortran" else x)
    else:
        path.write_bytes((x[0].T if path.suffix == ".pipe" else x).tobytes())
    return x


def read_output(path):
    if path.suffix == ".wav":
        with wave.open(str(path)) as file:
            levels = np.frombuffer(file.readframes(file.getnframes()), np.int16)
            return np.float32(levels.reshape(1, -1, file.getnchannels()).transpose(0, 2, 1) / 32768)
    if path.suffix == ".bin":
        return np.fromfile(path, np.float32).reshape(1, 2, -1)
    return np.load(path)["y"] if path.suffix == ".npz" else np.load(path)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("x.wav", "y.wav"),
        ("x.npy", "y.npz"),
        ("x.npz", "y.npy"),
        ("fortran.npy", "y.bin"),
        ("x.bin", "y.npy"),
        ("x.pipe", "y.npy"),
    ],
)
def test_memory_does_not_grow_with_the_length(brink, source, target):
    model = save(brink.folder / "model.onnx", negated).path
    source, target = brink.folder / source, brink.folder / target
    peaks = []
    for frames in (700_001, 3_000_001):
        x = write_input(source, np.random.default_rng(0).integers(-30000, 30000, (2, frames), np.int16))
        flags = ["--axis=2", "--chunk=1000", "--threads=1", "--json", "-o", target]
        flags += [] if source.suffix == ".pipe" else ["-i", source]
        with source.open("rb") as file:
            command = [sys.executable, "-S", "-c", MEASURE, PROGRAM, "stream", model, *flags]
            output = subprocess.run(command, stdin=file, capture_output=True, text=True, check=True).stdout
        report, _, kilobytes = output.rstrip().rpartition("\n")
        peaks.append(int(kilobytes))
        assert np.array_equal(read_output(target), -x)
        assert json.loads(report)["outputs"][0]["mean"] == pytest.approx(-x.mean(dtype=float))
    # The longer input has 18 MB more.
    assert peaks[1] < peaks[0] + 5000


def record(brink, layers, frames, *flags, header=b""):
    """Returns the tool, which is past its start and waits for more, and the samples that it has been sent."""
    model = save(brink.folder / "model.onnx", layers).path
    command = [PROGRAM, "stream", model, "--axis=2", "--chunk=160", "-o", brink.folder / "heard.npy", *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}

    def heed_signals():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    process = subprocess.Popen(command, preexec_fn=heed_signals, **pipes)
    x = noise(frames)
    process.stdin.write(header + x.tobytes())  # More than a pipe holds.
    process.stdin.flush()
    return process, x


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_a_recording_with_all_that_was_sent(brink, ending):
    def layers(net):
        return [net.op("Conv", net.input("x", 1, 1, None), np.ones((1, 1, 3)), pads=[1, 1])]

    process, x = record(brink, layers, 300_007)
    with process:
        process.send_signal(ending)
        assert process.wait(60) == 0
    assert_close(np.load(brink.folder / "heard.npy")[0, 0], np.convolve(x, np.ones(3, np.float32), "same"))


@pytest.mark.parametrize("length", [2**31, 2**24])
def test_a_signal_ends_a_wav_that_is_piped_as_a_file(brink, length):
    def layers(net):
        return [net.op("Neg", net.input("x", 1, 1, None))]

    form = struct.pack("<IHHIIHH", 16, 3, 1, 8000, 32000, 4, 32)
    header = b"RIFF" + struct.pack("<I", length + 36) + b"WAVEfmt " + form + b"data" + struct.pack("<I", length)
    process, x = record(brink, layers, 300_007, "-i", "/dev/stdin", header=header)
    with process:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert np.array_equal(np.load(brink.folder / "heard.npy")[0, 0], -x)


def slow(net):
    """y = |x|, at some milliseconds a frame on the reference device."""
    wide = net.op("Conv", net.input("x", 1, 1, None), np.ones((1024, 1, 1)))
    mixed = net.op("Conv", net.op("Abs", wide), np.full((1024, 1024, 1), 1 / 1024))
    return [net.op("Conv", net.op("Abs", mixed), np.full((1, 1024, 1), 1 / 1024))]


def test_a_second_signal_drops_the_backlog(brink):
    process, x = record(brink, slow, 16384 + 1024, "-d", "REFERENCE")
    with process:
        for _ in range(2):
            process.send_signal(signal.SIGINT)
            time.sleep(0.2)
        assert process.wait(60) == 0
        assert b"second signal" in process.stderr.read()
    heard = np.load(brink.folder / "heard.npy")[0, 0]
    assert 0 < len(heard) < len(x)
    assert_close(heard, np.abs(x[: len(heard)]))


def test_a_third_signal_ends_the_tool(brink):
    # Nobody reads it, so the tool cannot finish.
    os.mkfifo(brink.folder / "heard.npy")
    process, _ = record(brink, negated, 300_000)
    with process:
        for _ in range(3):
            assert process.poll() is None
            process.terminate()
            time.sleep(0.3)
        process.kill()
        assert process.wait(60) == -signal.SIGTERM


@pytest.mark.parametrize(("is_interrupted", "status"), [(True, 0), (False, 2)])
def test_a_recording_is_kept_where_the_model_cannot_end(brink, is_interrupted, status):
    def layers(net):
        return [net.op("Conv", net.input("x", 1, 1, None), np.ones((1, 1, 3)), strides=[2], auto_pad="SAME_UPPER")]

    process, x = record(brink, layers, 300_007)
    with process:
        process.terminate() if is_interrupted else process.stdin.close()
        assert process.wait(60) == status
        assert (b"results are left out" if is_interrupted else b"until it stopped") in process.stderr.read()
    sums = np.convolve(x, np.ones(3, np.float32), "valid")[::2]
    assert_close(np.load(brink.folder / "heard.npy")[0, 0], sums[:149_999])


def test_a_target_that_cannot_be_written_is_refused_before_the_recording(brink):
    model = save(brink.folder / "model.onnx", negated).path
    with subprocess.Popen(
        [PROGRAM, "stream", model, "--axis=2", "-o", brink.folder / "absent/y.npy"], stdin=subprocess.PIPE
    ) as process:
        assert process.wait(60) == 2


def test_an_output_that_is_no_sound_is_refused_before_the_recording(brink):
    model = save(brink.folder / "model.onnx", lambda net: [net.op("Neg", net.input("x", 1, 80, None))]).path
    command = [PROGRAM, "stream", model, "--axis=2", "--rate=8000", "-o", brink.folder / "y.wav"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 2
        assert b"y.wav: f32[1,80,1] is no sound" in process.stderr.read()


def test_the_header_of_a_wav_is_not_taken_for_raw_samples(brink):
    model = save(brink.folder / "model.onnx", negated).path
    write_input(brink.folder / "x.wav", np.zeros((2, 50), np.int16))
    data = (brink.folder / "x.wav").read_bytes()
    done = subprocess.run([PROGRAM, "stream", model, "--axis=2", "--raw=s16"], input=data, capture_output=True)
    assert done.returncode == 2
    assert b"is a WAV file" in done.stderr
    assert b"arecord -t raw" in done.stderr


def test_a_raw_recording_takes_its_rate_from_the_flag(brink):
    model = save(brink.folder / "model.onnx", negated).path
    for flags, rate in (([], 16000), (["--rate=44100"], 44100)):
        command = [PROGRAM, "stream", model, "--axis=2", "--raw=s16", "-o", brink.folder / "y.wav", *flags]
        errors = subprocess.run(command, input=bytes(40), capture_output=True, check=True).stderr
        assert (b"--rate" in errors) == (not flags)
        with wave.open(str(brink.folder / "y.wav")) as file:
            assert file.getparams()[:4] == (2, 2, rate, 10)
