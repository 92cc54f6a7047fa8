"""Writes down what a recording says, with Moonshine or Whisper.

python examples/voice/transcribe.py speech.wav --model Xenova/whisper-tiny
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import brink

RATE, MOST_SECONDS, MOST_TOKENS = 16000, 30, 190
ENCODER, DECODER = "onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx"


def fetch(model: str) -> Path:
    files = [ENCODER, DECODER, "tokenizer.json", "generation_config.json", "preprocessor_config.json"]
    return Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=files))


def read_sound(path: Path) -> Any:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), rate, RATE)


def transcribe(folder: Path, sound: Any, language: str = "en", load: Callable[[Path], Any] = brink.compile) -> str:
    encoder, decoder = load(folder / ENCODER), load(folder / DECODER)
    config = json.loads((folder / "generation_config.json").read_text())
    tokens = [config["decoder_start_token_id"]]
    if encoder.inputs[0].name == "input_features":  # Whisper takes a spectrogram, and is told its task.
        from transformers import WhisperFeatureExtractor

        feed = dict(WhisperFeatureExtractor.from_pretrained(folder)(sound, sampling_rate=RATE, return_tensors="np"))
        if config["is_multilingual"]:
            tokens += [config["lang_to_id"][f"<|{language}|>"], config["task_to_id"]["transcribe"]]
        tokens.append(config["no_timestamps_token_id"])
    else:
        feed = {"input_values": sound[None]}
    heard = encoder.infer(feed)["last_hidden_state"]

    pasts = [port for port in decoder.inputs if port.name.startswith("past_key_values")]
    cache = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in pasts}
    written: list[int] = []
    while len(written) < MOST_TOKENS:
        step = {"input_ids": np.array([tokens]), "encoder_hidden_states": heard}
        outputs = decoder.infer(step | cache | {"use_cache_branch": np.array([bool(written)])})
        # The keys and values of the sound are made once, in the first step.
        changed = [name for name in cache if ".decoder." in name or not written]
        cache |= {name: outputs[name.replace("past_key_values", "present")] for name in changed}
        tokens = [int(outputs["logits"][0, -1].argmax())]
        if tokens == [config["eos_token_id"]]:
            break
        written += tokens
    return str(Tokenizer.from_file(str(folder / "tokenizer.json")).decode(written)).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recording", type=Path, help=f"a sound file of up to {MOST_SECONDS} s")
    parser.add_argument("--model", default="onnx-community/moonshine-tiny-ONNX", help="on Hugging Face, or a folder")
    parser.add_argument("--language", default="en", help="for Whisper")
    options = parser.parse_args()
    sound = read_sound(options.recording)
    if len(sound) > MOST_SECONDS * RATE:
        parser.error(f"{options.recording} is longer than the {MOST_SECONDS} s that these models take")
    print(transcribe(fetch(options.model), sound, options.language))


if __name__ == "__main__":
    main()
