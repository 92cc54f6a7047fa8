"""PyTorch modules, against PyTorch. `make test-integrations` runs these in an environment that has it."""

import pickle

import numpy as np
import pytest
import torch
from dropin_models import python_blocks

import brink.openvino as ov
import brink.torch
from support import assert_close

pytestmark = pytest.mark.integrations
nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture(params=["tracing", "dynamo"])
def exporter(request, monkeypatch):
    """Each exporter alone."""

    def absent(*arguments):
        raise RuntimeError("this exporter is absent")

    monkeypatch.setattr(brink.torch, "_by_dynamo" if request.param == "tracing" else "_by_tracing", absent)


class Causal(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv1d(4, 4, 3, dilation=2**layer) for layer in range(3))
        self.norm, self.drop = nn.BatchNorm1d(4), nn.Dropout(0.5)

    def forward(self, audio):
        for conv in self.convs:
            audio = audio + self.drop(torch.relu(conv(nn.functional.pad(audio, (2 * conv.dilation[0], 0)))))
        return self.norm(audio)


class Chomped(nn.Module):
    """The usual TCN pads both ends and cuts off the second."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(4, 4, 3, padding=4, dilation=2)

    def forward(self, x):
        return self.conv(x)[:, :, :-4].contiguous()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 5, batch_first=True)

    def forward(self, x):
        return self.lstm(x.transpose(1, 2))[0].transpose(1, 2)


def look_ahead():
    return nn.Sequential(nn.Conv1d(4, 6, 4, stride=2, padding=1), nn.GELU(), nn.ConvTranspose1d(6, 2, 4, 2, 1))


def whole(module, *inputs):
    with torch.no_grad():
        return module.eval()(*inputs).numpy()


def streamed(stream, x):
    return np.concatenate([*(stream.push(part) for part in x.split([1, 7, 0, 30, 62], -1)), stream.flush()], -1)


def test_a_causal_network_streams_and_is_left_as_it_was(exporter):
    module, x = Causal(), torch.randn(1, 4, 100)
    stream = brink.torch.stream(module, torch.zeros(1, 4, 32), axis=2)
    assert all(part.training for part in module.modules())
    assert (stream.info.inputs[0].name, stream.info.latency) == ("audio", 0)
    assert_close(streamed(pickle.loads(pickle.dumps(stream)), x), whole(module, x))


@pytest.mark.parametrize("make", [Chomped, Recurrent, look_ahead])
def test_other_networks_stream(make):
    module, x = make(), torch.randn(2, 4, 100)
    assert_close(streamed(brink.torch.stream(module, torch.zeros(2, 4, 32), axis=-1), x), whole(module, x))


class Encoder(nn.Module):
    def __init__(self, back):
        super().__init__()
        layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.layers, self.back = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), back

    def forward(self, x):
        ones = torch.ones(x.shape[2], x.shape[2], dtype=torch.bool)
        hidden = ones.triu(1) if self.back is None else ones.triu(3) | ones.tril(-self.back)
        return self.layers(x.transpose(1, 2), mask=hidden, is_causal=False).transpose(1, 2)


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Conv1d(9, 9, 3, padding=1)

    def forward(self, x):
        window = torch.hann_window(16)
        parts = torch.view_as_real(torch.stft(x, 16, 4, window=window, return_complex=True))
        gains = self.gate(parts.square().sum(-1)).sigmoid()
        return torch.istft(torch.view_as_complex(parts * gains[..., None]), 16, 4, window=window)


@pytest.mark.parametrize(
    ("make", "sizes"), [(lambda: Encoder(6), (1, 4)), (lambda: Encoder(None), (1, 4)), (Denoiser, (1,))]
)
def test_attention_and_an_inverse_stft_stream(make, sizes):
    module, x = make(), torch.randn(*sizes, 100)
    assert_close(streamed(brink.torch.stream(module, torch.randn(*sizes, 32), axis=-1), x), whole(module, x))


def test_inputs_by_keyword_and_nested_outputs():
    class Conditioned(nn.Module):
        def forward(self, audio, gain):
            audio *= gain[:, :, None]
            return {"sums": [audio.cumsum(2)], "audio": audio}

    example, x = {"gain": torch.full((1, 2), 3.0), "audio": torch.ones(1, 2, 8)}, torch.randn(1, 2, 5)
    stream = brink.torch.stream(Conditioned(), example, axis=2)
    assert [port.name for port in stream.info.outputs] == ["sums.0", "audio_out"]
    assert example["audio"].max() == 1
    assert_close(stream.push(audio=x, gain=example["gain"])[0], (3 * x).cumsum(2).numpy())


class Smoother(nn.Module):
    def __init__(self):
        super().__init__()
        self.level = brink.torch.State(torch.tensor([[1.0, 2.0]]))
        self.calls = brink.torch.State(dtype=torch.int64)
        self.unwritten = brink.torch.State(torch.ones(2))

    def forward(self, x):
        self.calls.write(self.calls.read() + 1)
        level = self.level.read()
        level *= 0.5
        self.level.write(level + x)
        return self.level.read() / self.calls.read() + self.unwritten.read()


def test_state_anywhere_in_a_module(exporter, tmp_path):
    module, steps = nn.Sequential(nn.Linear(2, 2), Smoother()), torch.randn(5, 1, 2)
    expected = [whole(module, step) for step in steps[:2]]
    model = brink.torch.load(module, steps[0])
    expected += [whole(module, step) for step in steps[2:]]
    assert {"1.level", "1.calls"} <= {state.name for state in model.states}
    assert sorted(module.state_dict()) == ["0.bias", "0.weight"]

    model.save(tmp_path / "model.xml")
    for compiled in (model.compile(), brink.compile(tmp_path / "model.xml")):
        assert_close(np.stack([compiled(step) for step in steps]), np.stack(expected))
    brink.torch.reset_state(module)
    assert_close(whole(module, steps[0]), expected[0])


@pytest.mark.parametrize(
    ("module", "axis", "message"),
    [
        (nn.Softmax(1), 1, "cannot stream"),
        (nn.ReLU(), 2, r"has the shape \[1, 2\], so no axis"),
        (nn.ReLU(), {"x": 1}, "no input 'x': it has 'input'"),
        (Smoother(), 1, "keeps its own state"),
    ],
)
def test_what_cannot_stream_is_refused(module, axis, message):
    with pytest.raises(brink.Error, match=message):
        brink.torch.stream(module, torch.zeros(1, 2), axis)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("function", "saying"),
    [
        (lambda x: x / int(x.shape[1]), "a size of"),
        (lambda x: x if x.shape[1] % 2 == 0 else -x, "a size of 9 in place of 8"),
        (lambda x: x if x.sum() > 0 else -x, "other values"),
    ],
)
def test_what_the_example_alone_decided_is_refused(function, saying):
    with pytest.raises(brink.UnsupportedError, match=f"with {saying}.*'output'"):
        brink.torch.load(Function(function), torch.ones(1, 8), open_axes={"x": [1]})


def test_a_check_of_sizes_in_python_is_harmless():
    def checked(x):
        assert x.shape[1] >= 8
        return x / x.shape[1]

    with pytest.warns(torch.jit.TracerWarning):
        model = brink.torch.load(Function(checked), torch.ones(1, 8), open_axes={"x": [1]})
    assert_close(model.compile()(torch.ones(1, 16)), np.full((1, 16), 1 / 16, np.float32))


def test_a_state_keeps_its_shape():
    with pytest.raises(ValueError, match=r"float32\[1, 2\] cannot take .*\[3, 2\]"):
        brink.torch.load(Smoother(), torch.zeros(3, 2))


def test_openvinos_convert_model_takes_a_module():
    module, x = Causal(), torch.randn(2, 4, 9)
    assert_close(
        ov.compile_model(ov.convert_model(module, example_input=torch.zeros(1, 4, 16)))(x)[0], whole(module, x)
    )


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    streaming, state = python_blocks("pytorch.md")
    names = {"net": Causal(), "audio": torch.randn(1, 4, 1000)}
    exec(streaming, names)
    assert len([line for line in streaming.splitlines() if line]) == 5
    assert_close(names["result"], whole(names["net"], names["audio"]))
    exec(state, names)
    assert (names["first"], names["second"]) == (2, 3)
