"""The training script has its own convolution and gradients; these hold them to ONNX's and to calculus."""

import importlib

import numpy as np
import onnxruntime
import pytest

from support import ROOT, assert_close


@pytest.fixture
def train(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/demo")
    return importlib.import_module("train")


def test_the_exported_model_is_the_trained_one(train):
    random = np.random.default_rng(0)
    spectrum = np.fft.rfft(random.normal(0, 0.1, 8000))
    spectrum[3400:] = 0
    fade = np.hanning(48000) ** 0.5
    sound = (6 * np.fft.irfft(spectrum, 48000) * fade).astype(np.float32)
    # The low-pass filter is centred between the third and fourth of every six samples.
    features = train.log_energies((sound[2::6] + sound[3::6]) / 2, train.filter_bank())[None]
    detector = train.Detector(random, features)
    session = onnxruntime.InferenceSession(train.export(detector).SerializeToString())
    (speech,) = session.run(None, {"audio": sound[None, None]})
    assert np.abs(speech.ravel() - 1 / (1 + np.exp(-detector.forward(features).ravel()))).max() < 0.02


def test_a_convolutions_backward_pass_is_its_transpose(train):
    random = np.random.default_rng(0)
    conv = train.Conv(random, 3, 5, taps=3, dilation=4, look_ahead=1)
    x, slope = (random.standard_normal((2, 20, channels), np.float32) for channels in (3, 5))
    assert_close((conv.forward(x) * slope).sum(), (x * conv.backward(slope)).sum())
