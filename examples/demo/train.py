"""Trains the demo's voice activity detector and writes it to voice_activity.onnx.

Needs NumPy, onnx and the espeak-ng program. The model is an ordinary whole-sequence network,
trained on three-second clips, and nothing in it knows about streaming:

    audio [1, 1, T] at 48 kHz
      -> low-pass filter at stride 6 -> 40 band energies every 10 ms -> log    (fixed)
      -> 1x1 -> five dilated residual blocks -> 1x1 -> sigmoid                 (trained)
    speech [1, 1, T / 480]
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import sounds
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper
from sounds import Array, Random

DECIMATION = 6
BANDS = 40
WINDOW = 256
WINDOW_PAD = (WINDOW - sounds.HOP) // 2
ENERGY_FLOOR = 1e-9
WIDTH = 32
# Each block's dilation, and how many frames it looks ahead.
BLOCKS = [(1, 1), (2, 2), (4, 4), (8, 0), (16, 0)]

UTTERANCES = 600
CLIPS = 3000
STEPS = 2500
BATCH = 16
LEARNING_RATE = 4e-3


def filter_bank() -> Array:
    """A windowed cosine and sine for each mel band from 100 to 3400 Hz, as [2 * BANDS, WINDOW]."""
    hertz = np.geomspace(700 + 100, 700 + 3400, BANDS)[:, None] - 700
    seconds = (np.arange(WINDOW) - (WINDOW - 1) / 2) / sounds.RATE
    duration = np.minimum(1.8 / np.gradient(hertz, axis=0), WINDOW / sounds.RATE)
    window = np.cos(np.pi * np.clip(seconds / duration, -0.5, 0.5)) ** 2
    waves = window / window.sum(axis=1, keepdims=True) * np.exp(2j * np.pi * hertz * seconds)
    return np.stack([waves.real, waves.imag], axis=1).reshape(-1, WINDOW).astype(np.float32)


def log_energies(sound: Array, bank: Array) -> Array:
    frames = sliding_window_view(np.pad(sound, WINDOW_PAD), WINDOW)[:: sounds.HOP]
    squares = (np.ascontiguousarray(frames) @ bank.T) ** 2
    return np.asarray(np.log(squares[:, 0::2] + squares[:, 1::2] + ENERGY_FLOOR), np.float32)


class Conv:
    """A trainable convolution over [clips, frames, channels], padded to keep the length."""

    def __init__(
        self,
        random: Random,
        inputs: int,
        outputs: int,
        taps: int = 1,
        dilation: int = 1,
        look_ahead: int = 0,
    ) -> None:
        self.taps = taps
        self.dilation = dilation
        self.pads = ((taps - 1) * dilation - look_ahead, look_ahead)
        # The last row is the bias.
        self.weights = np.zeros((taps * inputs + 1, outputs), np.float32)
        self.weights[:-1] = random.normal(0, 0.7 / np.sqrt(taps * inputs), (taps * inputs, outputs))
        self._mean = np.zeros_like(self.weights)
        self._variance = np.zeros_like(self.weights)

    def forward(self, x: Array) -> Array:
        padded = np.pad(x, [(0, 0), self.pads, (0, 0)])
        self._columns = np.concatenate(self._shifted(padded), axis=2)
        return self._columns @ self.weights[:-1] + self.weights[-1:]

    def backward(self, slope: Array) -> Array:
        """Turns the loss's slope at the output into the weights' gradient and the input's slope."""
        clips, frames, outputs = slope.shape
        rows = slope.reshape(-1, outputs)
        self._gradient = np.vstack([self._columns.reshape(len(rows), -1).T @ rows, rows.sum(0)])
        parts = np.split(slope @ self.weights[:-1].T, self.taps, axis=2)
        padded = np.zeros((clips, frames + sum(self.pads), parts[0].shape[2]), np.float32)
        for view, part in zip(self._shifted(padded), parts, strict=True):
            view += part
        return padded[:, self.pads[0] :][:, :frames]

    def adam_step(self, rate: float) -> None:
        self._mean += 0.1 * (self._gradient - self._mean)
        self._variance += 0.01 * (self._gradient**2 - self._variance)
        self.weights -= rate * (self._mean / (np.sqrt(self._variance) + 1e-8) + 0.05 * self.weights)

    def _shifted(self, padded: Array) -> list[Array]:
        frames = padded.shape[1] - sum(self.pads)
        return [padded[:, tap * self.dilation :][:, :frames] for tap in range(self.taps)]


class Detector:
    """The trained part of the model, from log energies to the logit of speech."""

    def __init__(self, random: Random, features: Array) -> None:
        self.centre = features.mean()
        self.spread = features.std()
        self.entry = Conv(random, BANDS, WIDTH)
        self.blocks = [
            (Conv(random, WIDTH, WIDTH, 3, dilation, look_ahead), Conv(random, WIDTH, WIDTH))
            for dilation, look_ahead in BLOCKS
        ]
        self.head = Conv(random, WIDTH, 1)

    def forward(self, features: Array) -> Array:
        x = self.entry.forward((features - self.centre) / self.spread)
        self._active = []
        for dilated, mix in self.blocks:
            hidden = dilated.forward(x)
            self._active.append(hidden > 0)
            x = x + mix.forward(np.maximum(hidden, 0))
        return self.head.forward(x)

    def learn(self, slope: Array, rate: float) -> None:
        slope = self.head.backward(slope)
        for dilated, mix in reversed(self.blocks):
            slope = slope + dilated.backward(mix.backward(slope) * self._active.pop())
        self.entry.backward(slope)
        for conv in (self.entry, self.head, *(conv for block in self.blocks for conv in block)):
            conv.adam_step(rate)


def make_examples(random: Random, utterance_count: int, clip_count: int) -> tuple[Array, Array]:
    bank = filter_bank()
    utterances = [sounds.speak(random) for _ in range(utterance_count)]
    features, labels = [], []
    for _ in range(clip_count):
        sound, speaking = sounds.clip(random, utterances)
        features.append(log_energies(sound, bank))
        labels.append(speaking[:, None])
    return np.array(features, np.float32), np.array(labels, np.float32)


def train(random: Random, features: Array, labels: Array) -> Detector:
    detector = Detector(random, features)
    for step in range(STEPS):
        batch = random.integers(len(features), size=BATCH)
        probability = 0.5 + 0.5 * np.tanh(0.5 * detector.forward(features[batch]))
        rate = LEARNING_RATE * min((step + 1) / 100, 1 - step / STEPS)
        detector.learn((probability - labels[batch]) / probability.size, rate)
    return detector


def export(detector: Detector) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def emit(op: str, name: str, inputs: list[str], *arrays: Any, **attributes: Any) -> str:
        names = [f"{name}.{index}" for index in range(len(arrays))]
        for array, array_name in zip(arrays, names, strict=True):
            constants.append(numpy_helper.from_array(np.asarray(array, np.float32), array_name))
        nodes.append(helper.make_node(op, inputs + names, [name], name, **attributes))
        return name

    def trained(name: str, x: str, conv: Conv) -> str:
        kernel = conv.weights[:-1].reshape(conv.taps, -1, conv.weights.shape[1]).T
        bias = conv.weights[-1]
        return emit("Conv", name, [x], kernel, bias, dilations=[conv.dilation], pads=conv.pads)

    # Training is at 8 kHz. This filter brings 48 kHz there and leaves the bands as they were.
    taps = 15 * DECIMATION
    low_pass = np.sinc((np.arange(taps) - (taps - 1) / 2) / DECIMATION) * np.hamming(taps)
    pads = [(taps - DECIMATION) // 2] * 2
    x = emit("Conv", "low_pass", ["audio"], [[low_pass / low_pass.sum()]], strides=[DECIMATION], pads=pads)
    x = emit("Conv", "bands", [x], filter_bank()[:, None], strides=[sounds.HOP], pads=[WINDOW_PAD] * 2)
    x = emit("Mul", "squares", [x, x])
    x = emit("Conv", "energy", [x], np.ones((BANDS, 2, 1)), [ENERGY_FLOOR] * BANDS, group=BANDS)
    x = emit("Log", "log_energy", [x])
    x = emit("Div", "normalised", [emit("Sub", "centred", [x], detector.centre)], detector.spread)
    x = trained("entry", x, detector.entry)
    for index, (dilated, mix) in enumerate(detector.blocks):
        hidden = emit("Relu", f"block{index}/relu", [trained(f"block{index}/dilated", x, dilated)])
        x = emit("Add", f"block{index}/sum", [x, trained(f"block{index}/mix", hidden, mix)])
    emit("Sigmoid", "speech", [trained("head", x, detector.head)])

    audio = helper.make_tensor_value_info("audio", TensorProto.FLOAT, [1, 1, "samples"])
    speech = helper.make_tensor_value_info("speech", TensorProto.FLOAT, [1, 1, "frames"])
    graph = helper.make_graph(nodes, "voice_activity", [audio], [speech], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    random = np.random.default_rng(0)
    print("Synthesising sounds", flush=True)
    examples = make_examples(random, UTTERANCES, CLIPS)
    print("Training", flush=True)
    detector = train(random, *examples)
    features, labels = make_examples(random, UTTERANCES // 10, CLIPS // 10)
    print(f"Right on {((detector.forward(features) > 0) == labels).mean():.1%} of held-out frames")
    onnx.save(export(detector), Path(__file__).with_name("voice_activity.onnx"))


if __name__ == "__main__":
    main()
