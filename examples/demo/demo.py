"""Finds the speech in a real recording, with a small model run by brink.

Usage: python3 examples/demo/demo.py BRINK [FOLDER]

The recording and the results are left in FOLDER, by default build/demo.
"""

import math
import os
import shlex
import statistics
import subprocess
import sys
import wave
import zipfile
from array import array
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

MODEL = Path(__file__).resolve().with_name("voice_activity.onnx")
RECORDINGS = Path("/usr/share/sounds/alsa")
RATE = 48000
SAMPLES_PER_FRAME = 480
FRAMES_PER_COLUMN = 6
SAMPLES_PER_COLUMN = SAMPLES_PER_FRAME * FRAMES_PER_COLUMN
MARGIN = 10


def read_recording(name: str) -> Sequence[int]:
    """One of ALSA's speaker test sounds, cut to a whole number of the timeline's columns."""
    with wave.open(str(RECORDINGS / f"{name}.wav")) as file:
        return array("h", file.readframes(file.getnframes() // SAMPLES_PER_COLUMN * SAMPLES_PER_COLUMN))


def make_scenes() -> dict[str, Sequence[int]]:
    """Loudness alone would get the second and third wrong."""
    noise = read_recording("Noise")
    return {
        '"front, left"': read_recording("Front_Left"),
        "only noise": noise,
        '"rear, right" in noise': [voice + hiss for voice, hiss in zip(read_recording("Rear_Right"), cycle(noise))],
    }


def write_recording(path: Path, samples: Sequence[int]) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, len(samples), "NONE", ""))
        file.writeframes(array("h", samples))


def read_speech(path: Path) -> Sequence[float]:
    """The probabilities in an .npz: a zip of .npy files, whose values follow a header of the stated length."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("speech.npy")
    return array("f", content[10 + int.from_bytes(content[8:10], "little") :])


def columns(values: Sequence[float], width: int) -> list[float]:
    return [statistics.fmean(values[start : start + width]) for start in range(0, len(values), width)]


def draw(label: str, levels: Sequence[float]) -> None:
    """Two rows of bars, for levels from 0 to 1."""
    for row_label, floor in (("", 8), (label, 0)):
        bars = (" ▁▂▃▄▅▆▇█"[min(max(round(level * 16) - floor, 0), 8)] for level in levels)
        print(f"{row_label:>{MARGIN - 2}}  {''.join(bars)}".rstrip())


def draw_sound(scenes: dict[str, Sequence[int]]) -> None:
    titles = (f"│ {title}".ljust(len(samples) // SAMPLES_PER_COLUMN) for title, samples in scenes.items())
    print(" " * MARGIN + "".join(titles).rstrip())
    powers = columns([(sample / 32768) ** 2 for samples in scenes.values() for sample in samples], SAMPLES_PER_COLUMN)
    draw("loudness", [1 + (10 * math.log10(power + 1e-12) + 12) / 45 for power in powers])  # From -57 to -12 dB.


def show(*command: str | Path) -> None:
    """Prints a command as one would type it here."""
    words = (shorten(word) if isinstance(word, Path) else word for word in command)
    print(f"$ {shlex.join(words)}", flush=True)


def shorten(path: Path) -> str:
    return min(os.path.relpath(path), str(path), key=len)


def run(*command: str | Path) -> None:
    show(*command)
    if status := subprocess.run(command, check=False).returncode:
        sys.exit(f"brink ended with status {status}")
    print()


def main() -> None:
    if len(sys.argv) not in (2, 3) or not Path(sys.argv[1]).is_file():
        sys.exit(__doc__)
    if not RECORDINGS.is_dir():
        sys.exit(f"{RECORDINGS} is missing\n  hint: install the package alsa-utils, as `make demo` does")
    brink = Path(sys.argv[1]).absolute()
    folder = Path(sys.argv[2]) if len(sys.argv) == 3 else MODEL.parents[2] / "build/demo"
    folder.mkdir(parents=True, exist_ok=True)
    recording, whole, streamed = folder / "recording.wav", folder / "whole.npz", folder / "streamed.npz"

    scenes = make_scenes()
    samples = [sample for scene in scenes.values() for sample in scene]
    write_recording(recording, samples)
    print(
        f"Where is the speech in this {len(samples) / RATE:.1f} s recording? A small convolutional network listens.\n"
    )
    run(brink, "run", MODEL, "-i", recording, "-o", whole)
    draw_sound(scenes)
    draw("speech", columns(read_speech(whole), FRAMES_PER_COLUMN))

    print("\nThe network was trained on whole clips. Now brink feeds it 10 ms at a time, as a microphone would.\n")
    chunks = ["--axis", "2", "--chunk", str(SAMPLES_PER_FRAME)]
    run(brink, "stream", MODEL, *chunks, "--verify", "-i", recording, "-o", streamed)
    draw("whole", columns(read_speech(whole), FRAMES_PER_COLUMN))
    draw("streamed", columns(read_speech(streamed), FRAMES_PER_COLUMN))

    print("\nTry next:")
    show(brink, "inspect", MODEL)
    show(brink, "bench", MODEL, "-i", recording, "--counters")
    show(brink, "convert", MODEL, "--stream", "2", "--chunk", str(SAMPLES_PER_FRAME), "-o", folder / "streaming.onnx")


if __name__ == "__main__":
    main()
