"""Published text and speech models, on work that brings a new shape at every call.

Tokens are seeded noise. A decoder is given its next token and does not choose it, so both runtimes do the same work
even where two logits are a rounding apart.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import Arrays, Pass, Workload, difference
from benchmarks.network import Array
from benchmarks.peers import OnnxRuntime
from benchmarks.report import SequenceComparison
from benchmarks.sessions import Runtime, Runtimes, ScriptError, Session
from benchmarks.tool import Brink

_ROOT = Path(__file__).resolve().parents[1]
_PAST, _PRESENT = "past_key_values.", "present."
_SAMPLE_RATE = 16000


def tokens(count: int) -> Array:
    """A batch of one, from the part of the vocabulary that every model here has."""
    return np.random.default_rng(count).integers(3, 1000, (1, count))


def blank_cache(decoder: Session, length: int = 0) -> Arrays:
    return {
        name: np.zeros((1, shape[1], length, shape[3]), np.float32)
        for name, shape in decoder.input_shapes.items()
        if name.startswith(_PAST)
    }


def next_cache(outputs: Arrays) -> Arrays:
    return {name.replace(_PRESENT, _PAST): array for name, array in outputs.items() if name.startswith(_PRESENT)}


def decoder_feed(ids: Array, cache: Arrays) -> Arrays:
    """For a language model with the inputs that Optimum's export gives it."""
    past = next(iter(cache.values())).shape[2]
    total = past + ids.shape[1]
    mask, positions = np.ones((1, total), np.int64), np.arange(past, total)[None]
    return {"input_ids": ids, "attention_mask": mask, "position_ids": positions, **cache}


def embed(encoder: Session) -> Iterator[Array]:
    """60 sentences, one of each length from 5 to 64 tokens, in no order."""
    for length in np.random.default_rng(0).permutation(range(5, 65)):
        ids = tokens(length)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        yield encoder(feed)["last_hidden_state"]


def transcribe(encoder: Session, decoder: Session) -> Iterator[Array]:
    """Three utterances, and 25 tokens for each."""
    for seconds in (6.5, 7.0, 6.0):
        sound = 0.1 * np.random.default_rng(0).standard_normal((1, int(seconds * _SAMPLE_RATE)), np.float32)
        heard = encoder({"input_values": sound})["last_hidden_state"]
        yield heard
        cache = blank_cache(decoder)
        for step, token in enumerate(np.hsplit(tokens(25), 25)):
            branch = np.array([step > 0])
            outputs = decoder({"input_ids": token, "encoder_hidden_states": heard, "use_cache_branch": branch, **cache})
            # Only the first step makes the caches of the encoder's output.
            cache |= {name: array for name, array in next_cache(outputs).items() if step == 0 or ".decoder." in name}
            yield outputs["logits"]


def complete(decoder: Session, prompt: int = 33, count: int = 48) -> Iterator[Array]:
    """A prompt in one call, and then `count` tokens."""
    cache = blank_cache(decoder)
    for ids in np.hsplit(tokens(prompt + count), range(prompt, prompt + count)):
        outputs = decoder(decoder_feed(ids, cache))
        cache = next_cache(outputs)
        yield outputs["logits"][:, -1].copy()


def _download(repository: str, *names: str) -> list[Path]:
    from huggingface_hub import hf_hub_download

    return [Path(hf_hub_download(repository, f"onnx/{name}.onnx")) for name in names]


def _export(repository: str) -> list[Path]:
    """Optimum exports it once, into Hugging Face's cache. It needs PyTorch, and so has an environment of its own."""
    from huggingface_hub import cached_assets_path

    model = Path(cached_assets_path("brink", repository, "onnx")) / "model.onnx"
    if not model.exists():
        if os.environ.get("SETUP") != "no":
            subprocess.run([_ROOT / "scripts/setup.sh", "export"], check=True)
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            script = "import sys; from optimum.exporters.onnx import main_export; main_export(*sys.argv[1:])"
            python = _ROOT / "build-conda/export/bin/python"
            command = [str(python), "-c", script, repository, folder, "text-generation-with-past"]
            subprocess.run(command, check=True, stdout=sys.stderr)
            Path(folder, model.name).rename(model)
    return [model]


@dataclass(frozen=True)
class Task:
    files: Callable[[], list[Path]]
    # Takes a session for each file, and yields the outputs to compare.
    script: Callable[..., Iterator[Array]]


MODELS = {
    "minilm": Task(partial(_download, "Xenova/all-MiniLM-L6-v2", "model"), embed),
    "moonshine": Task(
        partial(_download, "onnx-community/moonshine-tiny-ONNX", "encoder_model", "decoder_model_merged"), transcribe
    ),
    "smollm2": Task(partial(_export, "HuggingFaceTB/SmolLM2-135M-Instruct"), complete),
}


def _one_pass(script: Callable[..., Iterator[Array]], files: Sequence[Path], runtime: Runtime) -> tuple[Pass, Arrays]:
    sessions = [runtime.load(file) for file in files]
    start = time.perf_counter()
    outputs = {str(call): array for call, array in enumerate(script(*sessions))}
    return Pass(time.perf_counter() - start, runtime.megabytes(peak=True)), outputs


def compare(name: str, task: Task, runtimes: Runtimes) -> SequenceComparison:
    try:
        files = task.files()
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise ScriptError(f"its files could not be fetched or exported: {error}") from error
    rounds = runtimes.alternate(partial(_one_pass, task.script, files))
    expected = rounds[OnnxRuntime.NAME][0][1]
    worst = max(difference(outputs, expected) for _, outputs in rounds[Brink.NAME])
    ours, theirs = ([figures for figures, _ in rounds[runtime]] for runtime in (Brink.NAME, OnnxRuntime.NAME))
    return SequenceComparison(name, ours, theirs, worst, Workload.tolerance)
