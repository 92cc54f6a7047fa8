"""Speaks a text with a Piper voice. The vocoder is streamed, so sound comes out before the sentence is finished.

python examples/voice/speak.py "Hello there." -o hello.wav
python examples/voice/speak.py "Hello there." | aplay -r 22050 -f S16_LE
"""

import argparse
import json
import sys
import time
import wave
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

import brink
import brink.onnxruntime

brink.onnxruntime.install()  # Only Piper's phonemes are used, but it imports onnxruntime.

from piper.phoneme_ids import phonemes_to_ids  # noqa: E402
from piper.phonemize_espeak import EspeakPhonemizer  # noqa: E402

# About 0.2 s of sound.
CHUNK_FRAMES = 16


def fetch(voice: str) -> Path:
    """The model, which has its .onnx.json beside it."""
    if Path(voice).is_dir():
        return min(Path(voice).glob("*.onnx"))
    if Path(voice).exists():
        return Path(voice)
    locale, speaker, quality = voice.split("-")
    name = f"{locale.partition('_')[0]}/{locale}/{speaker}/{quality}/{voice}.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    return Path(hf_hub_download("rhasspy/piper-voices", name))


class Voice:
    """A voice with one speaker."""

    def __init__(self, path: Path, seed: int | None = None) -> None:
        self.config = json.loads(Path(f"{path}.json").read_text())
        self.phonemizer = EspeakPhonemizer()
        # The vocoder starts at the layer with these weights. All that comes before it needs the whole sentence.
        [cut] = [node.input[0] for node in onnx.load(path).graph.node if "dec.conv_pre.weight" in node.input]
        self.front = brink.load(path, outputs=cut).compile(seed=seed)
        channels = self.front.outputs[0].shape[1]  # type: ignore[index]
        self.vocoder = brink.stream(brink.load(path, inputs={cut: [1, int(channels), None]}), 2, CHUNK_FRAMES)

    def sentences(self, text: str) -> Iterator[dict[str, Any]]:
        """The model's inputs for each."""
        scales = [self.config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
        for phonemes in self.phonemizer.phonemize(self.config["espeak"]["voice"], text):
            ids = phonemes_to_ids(phonemes, self.config["phoneme_id_map"])
            yield {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.array(scales, "f")}

    def speak(self, text: str) -> Iterator[Any]:
        """Samples from -1 to 1, as they become ready."""
        for sentence in self.sentences(text):
            frames = self.front(sentence)
            self.vocoder.reset()
            for start in range(0, frames.shape[2], CHUNK_FRAMES):
                yield self.vocoder.push(frames[:, :, start : start + CHUNK_FRAMES]).ravel()
            yield self.vocoder.flush().ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text")
    parser.add_argument("--voice", default="en_US-ljspeech-medium", help="of rhasspy/piper-voices, or a file or folder")
    parser.add_argument("-o", dest="output", help="a WAV file; without it, 16-bit samples go to standard output")
    parser.add_argument("--seed", type=int, help="to say it the same way each time")
    options = parser.parse_args()
    if not options.output and sys.stdout.isatty():
        parser.error("give -o FILE, or pipe the sound to a player")
    voice = Voice(fetch(options.voice), options.seed)
    rate = voice.config["audio"]["sample_rate"]

    with ExitStack() as stack:
        if options.output:
            file = stack.enter_context(wave.open(options.output, "wb"))
            file.setparams((1, 2, rate, 0, "NONE", ""))
        write = file.writeframes if options.output else sys.stdout.buffer.write
        start, first, count = time.perf_counter(), 0.0, 0
        for samples in voice.speak(options.text):
            write((samples * 32767).astype("<i2").tobytes())
            sys.stdout.flush()
            count += len(samples)
            if count and not first:
                first = time.perf_counter() - start
    total = time.perf_counter() - start
    print(
        f"{count / rate:.1f} s of sound in {1e3 * total:.0f} ms; the first after {1e3 * first:.0f} ms", file=sys.stderr
    )


if __name__ == "__main__":
    main()
