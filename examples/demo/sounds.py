"""Synthesises the training sounds: speech by espeak-ng, and things that are not speech."""

import io
import subprocess
import wave

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Random = np.random.Generator

RATE = 8000
HOP = 80
CLIP_FRAMES = 300
_CLIP = CLIP_FRAMES * HOP

_LANGUAGES = ["en-us", "en-gb", "de", "fr", "es", "it", "nl", "pl", "sv", "pt", "fi", "tr"]
_VOICES = ["m1", "m2", "m3", "m4", "m7", "f1", "f2", "f3", "f4", "f5", "klatt", "klatt2", "klatt3"]
_ONSETS = ["", "th", "sh", "st", "br", "pl", *"bdfghjklmnprstvwz"]
_VOWELS = ["ee", "oo", "ai", "ou", *"aeiou"]
_CODAS = ["", "", "", "nd", "ng", "st", *"klmnprst"]


def speak(random: Random) -> Array:
    """A few nonsense words in a random voice."""

    def word() -> str:
        parts = (_ONSETS, _VOWELS, _CODAS) * int(random.integers(1, 3))
        return "".join(random.choice(part) for part in parts)

    command = [
        *("espeak-ng", "--stdout", "-z"),
        *("-v", f"{random.choice(_LANGUAGES)}+{random.choice(_VOICES)}"),
        *("-s", str(random.integers(85, 200)), "-p", str(random.integers(20, 85))),
        " ".join(word() for _ in range(random.integers(1, 5))) + random.choice(list(".?!,")),
    ]
    with wave.open(io.BytesIO(subprocess.check_output(command))) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        # Playing a little fast or slow moves the formants, like another length of vocal tract.
        length = int(len(samples) * RATE / file.getframerate() * random.uniform(0.85, 1.15))
    return _unit(np.fft.irfft(np.fft.rfft(samples), length)[:_CLIP])


def clip(random: Random, utterances: list[Array]) -> tuple[Array, NDArray[np.bool_]]:
    """Three seconds of sound, and for each hop whether someone is speaking."""
    speech = np.zeros(_CLIP, np.float32)
    start = int(random.integers(_CLIP))
    while start < _CLIP:
        utterance = utterances[random.integers(len(utterances))][: _CLIP - start]
        speech[start : start + len(utterance)] = utterance
        start += len(utterance) + int(random.uniform(0.3, 2) * RATE)
    audible = (speech.reshape(-1, HOP) ** 2).mean(axis=1) > 0.003

    sound = _coloured(random, _in_a_room(random, speech)) * speech.std()
    for source in (_noise, _noise, _tones, _clicks):
        if random.random() < 0.4:
            level = _gain(random, -35, -3) * (_gate(random) if random.random() < 0.6 else 1)
            sound += level * _coloured(random, source(random))
    return sound * _gain(random, -45, -8), _bridge_pauses(audible)


def _unit(x: NDArray[np.floating]) -> Array:
    return np.asarray(x / (x.std() + 1e-9), np.float32)


def _gain(random: Random, low_db: float, high_db: float) -> float:
    return float(10 ** (random.uniform(low_db, high_db) / 20))


def _bridge_pauses(audible: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A pause of up to 100 ms belongs to the word around it."""
    window = np.ones(11)
    widened = np.convolve(audible, window, "same") > 0
    return np.convolve(~widened, window, "same") < 1


def _coloured(random: Random, x: Array) -> Array:
    """Applies a random tilt and ripple to the spectrum, as a microphone and a room would."""
    octaves = np.log2(np.maximum(np.fft.rfftfreq(len(x), 1 / RATE), 40) / 40)
    ripple = np.interp(octaves, np.linspace(0, octaves[-1], 9), random.normal(0, 5, 9))
    decibels = ripple + random.uniform(-6, 2) * octaves
    return _unit(np.fft.irfft(np.fft.rfft(x) * np.exp(decibels * np.log(10) / 20)))


def _in_a_room(random: Random, x: Array) -> Array:
    decay = np.exp(-np.arange(RATE // 4) / (random.uniform(0.002, 0.04) * RATE))
    response = random.standard_normal(len(decay)) * decay * _gain(random, -50, -15)
    response[0] = 1
    length = len(x) + len(response)
    return _unit(np.fft.irfft(np.fft.rfft(x, length) * np.fft.rfft(response, length))[: len(x)])


def _gate(random: Random) -> Array:
    """Switches a sound on and off, so that a mere onset is not taken for speech."""
    edges = np.sort(random.integers(_CLIP, size=random.integers(1, 7)))
    return ((np.searchsorted(edges, np.arange(_CLIP)) + random.integers(2)) % 2).astype(np.float32)


def _noise(random: Random) -> Array:
    swell = np.interp(np.arange(_CLIP), np.linspace(0, _CLIP, 12), random.standard_normal(12))
    return _unit(random.standard_normal(_CLIP) * np.exp(swell * random.uniform(0, 0.7)))


def _tones(random: Random) -> Array:
    """Hums, beeps and plucked notes: harmonic like a vowel, but steady in pitch."""
    sound = np.zeros(_CLIP, np.float32)
    partials = np.arange(1, random.choice([2, 3, 6, 12]), dtype=np.float32)[:, None]
    for start in random.integers(-_CLIP // 4, _CLIP, random.integers(1, 6)).clip(0):
        seconds = np.arange(_CLIP - start, dtype=np.float32) / RATE
        hertz = partials * 50 * 2 ** random.uniform(0, 6)
        note = (np.sin(2 * np.pi * hertz * seconds) * (hertz < RATE / 2) / partials).sum(axis=0)
        sound[start:] += note * np.exp(-seconds * random.choice([0, 2, 8]))
    return sound


def _clicks(random: Random) -> Array:
    envelope = np.zeros(_CLIP)
    for start in random.integers(_CLIP, size=random.integers(1, 10)):
        envelope[start:] += np.exp(-np.arange(_CLIP - start) / random.uniform(10, 400))
    return _unit(envelope * random.standard_normal(_CLIP))
