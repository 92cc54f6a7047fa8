import shlex
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from support import DEVICES, PROGRAM, ROOT, assert_close

DEMO = ROOT / "examples/demo"
MODEL = DEMO / "voice_activity.onnx"
RECORDINGS = Path("/usr/share/sounds/alsa")
SPOKEN = [
    "Front_Center",
    "Front_Left",
    "Front_Right",
    "Rear_Center",
    "Rear_Left",
    "Rear_Right",
    "Side_Left",
    "Side_Right",
]


def read_samples(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / 32768


@pytest.mark.parametrize("name", SPOKEN)
def test_finds_the_words_and_not_the_pause_in_a_real_recording(brink, name):
    speech = brink.run(MODEL, RECORDINGS / f"{name}.wav")["speech"][0, 0] > 0.5
    frames = read_samples(RECORDINGS / f"{name}.wav")[: 480 * len(speech)].reshape(-1, 480)
    loudness = np.sqrt((frames**2).mean(axis=1))
    assert speech[loudness > 0.04].mean() > 0.8
    assert speech[loudness < 0.001].mean() < 0.2


def test_finds_no_speech_in_noise(brink):
    assert brink.run(MODEL, RECORDINGS / "Noise.wav")["speech"].max() < 0.5


@pytest.mark.parametrize("device", DEVICES)
def test_agrees_with_onnx_runtime(brink, device):
    recording = RECORDINGS / "Side_Left.wav"
    (expected,) = onnxruntime.InferenceSession(MODEL).run(None, {"audio": read_samples(recording)[None, None]})
    assert_close(brink.run(MODEL, recording, device=device)["speech"], expected)


def test_the_demo_draws_the_speech_and_its_suggestions_work(tmp_path):
    # -S hides every installed package: the demo must run on a bare Python.
    command = [sys.executable, "-S", DEMO / "demo.py", PROGRAM, tmp_path]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True).stdout
    lines = printed.splitlines()
    titles = next(line for line in lines if "only noise" in line)
    _, first, second, third = np.cumsum([0] + [len(part) + 1 for part in titles.split("│")])[:4] - 1
    above_half = lines[next(index for index, line in enumerate(lines) if line.startswith("  speech")) - 1]
    assert "████" in above_half[first:second]
    assert above_half[second:third].isspace()
    assert "████" in above_half[third:]

    assert_close(np.load(tmp_path / "streamed.npz")["speech"], np.load(tmp_path / "whole.npz")["speech"])

    suggestions = printed.partition("Try next:\n")[2].splitlines()
    assert suggestions
    for suggestion in suggestions:
        words = shlex.split(suggestion.removeprefix("$ "))
        subprocess.run(words + ["-t", "0.01"] * ("bench" in words), cwd=tmp_path, capture_output=True, check=True)
