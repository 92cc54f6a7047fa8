"""examples/voice on the published models, beside ONNX Runtime."""

import importlib
import json
import re
import shlex
import subprocess
import sys
import wave
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import published, sequences
from benchmarks.sessions import Runtime
from support import ROOT

pytestmark = pytest.mark.real_models

SENTENCE = "The quick brown fox jumps over the lazy dog, and then it runs back into the forest."
RECORDINGS = [f"/usr/share/sounds/alsa/{name}.wav" for name in ("Front_Left", "Front_Right", "Front_Center")]


def example(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/voice")
    return importlib.import_module(name)


def run(folder, *arguments, given=""):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def run_from_manual(folder, name, *more, given=""):
    [command] = re.findall(rf"^python (examples/voice/{name} .*)$", (ROOT / "docs/speech.md").read_text(), re.MULTILINE)
    script, *arguments = shlex.split(command)
    return run(folder, ROOT / script, *arguments, *more, given=given)


def words(text):
    return re.findall(r"\w+", text.lower())


def samples_in(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(-1), "<i2").astype(int)


class InOnnxRuntime:
    def __init__(self, path):
        self.infer = Runtime("onnxruntime", 1).load(path)
        self.inputs = [SimpleNamespace(name=name, shape=shape) for name, shape in self.infer.input_shapes.items()]


@pytest.mark.parametrize("model", ["onnx-community/moonshine-tiny-ONNX", "Xenova/whisper-tiny"])
def test_a_transcript_is_onnx_runtimes(model, monkeypatch):
    transcribe = example("transcribe", monkeypatch)
    folder, sound = transcribe.fetch(model), np.concatenate(list(map(transcribe.read_sound, RECORDINGS)))
    text = transcribe.transcribe(folder, sound)
    assert text == transcribe.transcribe(folder, sound, load=InOnnxRuntime)
    assert words(text)[:4] == ["front", "left", "front", "right"]


def test_what_is_spoken_comes_early_and_is_understood(tmp_path):
    whole, first = map(int, re.findall(r"(\d+) ms", run_from_manual(tmp_path, "speak.py").stderr))
    assert first < whole
    assert words(run_from_manual(tmp_path, "transcribe.py").stdout) == words(SENTENCE)


def test_without_noise_the_voice_is_pipers_own(tmp_path):
    from huggingface_hub import hf_hub_download

    [model] = published.piper()
    config = hf_hub_download("rhasspy/piper-voices", f"en/en_US/ljspeech/medium/{model.name}.json")
    quiet = json.loads(Path(config).read_text()) | {"inference": {"noise_scale": 0, "length_scale": 1, "noise_w": 0}}
    (tmp_path / "voice.onnx").symlink_to(model)
    (tmp_path / "voice.onnx.json").write_text(json.dumps(quiet))
    piper = ["-m", "piper", "-m", "voice.onnx", "--no-normalize", "-f"]
    run(tmp_path, *piper, "theirs.wav", given=SENTENCE)
    run(tmp_path, "-m", "brink.onnxruntime", *piper, "whole.wav", given=SENTENCE)
    run(tmp_path, ROOT / "examples/voice/speak.py", SENTENCE, "--voice", ".", "-o", "streamed.wav")
    expected = samples_in(tmp_path / "theirs.wav")
    assert np.abs(expected).max() > 5000
    for name in ("whole.wav", "streamed.wav"):
        assert np.abs(samples_in(tmp_path / name) - expected).max() <= 32767 * 1e-3


def greedy_tokens(module, path, prompt, count):
    session = Runtime(module, 1).load(path)
    ids, cache, tokens = np.array([prompt]), sequences.blank_cache(session), []
    while len(tokens) < count:
        outputs = session(sequences.decoder_feed(ids, cache))
        ids, cache = outputs["logits"][:, -1:].argmax(-1), sequences.next_cache(outputs)
        tokens.append(ids.item())
    return tokens


def test_smollm2_writes_what_it_does_in_onnx_runtime(tmp_path):
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    (folder := tmp_path / "smollm2").mkdir()
    (path := folder / "model.onnx").symlink_to(*published.smollm2())
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        (folder / name).symlink_to(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name))
    tokenizer, question = AutoTokenizer.from_pretrained(folder), "Tell me a long story about a lighthouse."
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)
    expected = greedy_tokens("onnxruntime", path, prompt["input_ids"], 100)
    assert greedy_tokens("brink.onnxruntime", path, prompt["input_ids"], 100) == expected

    talk = run_from_manual(
        tmp_path, "chat.py", "--tokens", "100", given=f"{question}\nWhat is the capital of France?\n"
    ).stdout
    assert talk.startswith(tokenizer.decode(expected)) and "Paris" in talk
