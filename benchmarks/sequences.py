"""Published text and speech models, on work that brings a new shape at every call.

Tokens are seeded noise. A decoder is given its next token and does not choose it, so both runtimes do the same work
even where two logits are a rounding apart.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import published
from benchmarks.measure import Arrays, Pass, Workload, difference, distance
from benchmarks.network import Array
from benchmarks.peers import OnnxRuntime
from benchmarks.report import SequenceComparison
from benchmarks.sessions import MODULES, Runtime, Runtimes, ScriptError, Session

_PAST, _PRESENT = "past_key_values.", "present."
_SAMPLE_RATE = 16000
_PROMPT, _COMPLETION = 33, 48
# Without VNNI, ONNX Runtime's products of unsigned and signed bytes saturate, unless it is told to avoid that.
_NO_SATURATION = {"session.x64quantprecision": "1"}
_QUANTIZED_ALLOWANCE = 1.1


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


def prompt_and_tokens(prompt: int = _PROMPT, count: int = _COMPLETION) -> list[Array]:
    """A prompt for one call, and then `count` single tokens."""
    return np.hsplit(tokens(prompt + count), range(prompt, prompt + count))


def complete(decoder: Session, prompt: int = _PROMPT, count: int = _COMPLETION) -> Iterator[Array]:
    cache = blank_cache(decoder)
    for ids in prompt_and_tokens(prompt, count):
        outputs = decoder(decoder_feed(ids, cache))
        cache = next_cache(outputs)
        yield outputs["logits"][:, -1].copy()


def speak(voice: Session) -> Iterator[Array]:
    """13 sentences of 20 to 80 phonemes, with the voice's noise off."""
    start, end, first_letter, last_letter = 1, 2, 14, 38
    for count in np.random.default_rng(0).permutation(range(20, 81, 5)).tolist():
        ids = np.zeros((1, 2 * count + 3), np.int64)  # Piper puts a 0 between any two.
        ids[0, ::2] = np.r_[start, np.random.default_rng(count).integers(first_letter, last_letter + 1, count), end]
        scales = np.array([0, 1, 0], np.float32)
        yield voice({"input": ids, "input_lengths": np.array([ids.size]), "scales": scales})["output"]


@dataclass(frozen=True)
class Task:
    files: Callable[[], list[Path]]
    # Takes a session for each file, and yields the outputs to compare.
    script: Callable[..., Iterator[Array]]
    # For a quantised model: the files that it was made from.
    float_files: Callable[[], list[Path]] | None = None


MODELS = {
    "minilm": Task(published.minilm, embed),
    "minilm_int8": Task(partial(published.minilm, "_quantized"), embed, published.minilm),
    "moonshine": Task(published.moonshine, transcribe),
    "moonshine_int8": Task(partial(published.moonshine, "_quantized"), transcribe, published.moonshine),
    "smollm2": Task(published.smollm2, complete),
    "smollm2_int8": Task(published.smollm2_int8, complete, published.smollm2),
    "smollm2_int4": Task(published.smollm2_int4, complete, published.smollm2),
    "piper": Task(published.piper, speak),
}


def _one_pass(
    script: Callable[..., Iterator[Array]], files: Sequence[Path], entries: Mapping[str, str], runtime: Runtime
) -> tuple[Pass, Arrays]:
    sessions = [runtime.load(file, entries) for file in files]
    start = time.perf_counter()
    outputs = {str(call): array for call, array in enumerate(script(*sessions))}
    return Pass(time.perf_counter() - start, runtime.megabytes(peak=True)), outputs


def fetched(files: Callable[[], list[Path]]) -> list[Path]:
    try:
        return files()
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise ScriptError(f"its files could not be fetched or made: {error}") from error


def yardstick(task: Task, runtimes: Runtimes) -> tuple[Callable[[Arrays], float], float]:
    """How to measure the error of a pass, and how large that may be."""

    def reference(files: Callable[[], list[Path]]) -> Arrays:
        return runtimes.once(OnnxRuntime.MODULE, partial(_one_pass, task.script, fetched(files), _NO_SATURATION))[1]

    if task.float_files is None:
        return partial(difference, expected=reference(task.files)), Workload.tolerance
    # One rounding that falls the other way changes all the later ones, so two right answers differ by up to half of
    # what quantising costs. What it costs hardly varies.
    error_of = partial(distance, expected=reference(task.float_files))
    return error_of, _QUANTIZED_ALLOWANCE * error_of(reference(task.files))


def compare(name: str, task: Task, runtimes: Runtimes, names: Sequence[str] = tuple(MODULES)) -> SequenceComparison:
    """`names` are the runtimes. One that refuses the model, or crashes, gets no figures."""
    error_of, tolerance = yardstick(task, runtimes)
    script = partial(_one_pass, task.script, fetched(task.files), {})
    passes: dict[str, list[Pass]] = {runtime: [] for runtime in names}
    errors = dict.fromkeys(names, 0.0)
    for runtime in runtimes.turns(names):
        if runtime not in errors:
            continue
        try:
            figures, outputs = runtimes.once(MODULES[runtime], script)
        except ScriptError as error:
            print(f"{name}: {' '.join(str(error).split()):.400}", file=sys.stderr)
            passes[runtime].clear()
            del errors[runtime]
            continue
        passes[runtime].append(figures)
        errors[runtime] = max(errors[runtime], error_of(outputs))
    return SequenceComparison(name, passes, errors, tolerance)
