"""Callers that share a batch, each against ONNX Runtime on its own whole sequence."""

import numpy as np
import onnxruntime
import pytest
import stream_models
from attention_models import attention, compared, relative_table, rotary
from stream_models import STREAMABLE, inverse_stft, save
from streamed import by_onnxruntime, noise_for

import brink
from support import ROOT, assert_close, noise

MODELS = {layers.__name__: layers for layers in STREAMABLE if layers is not stream_models.conditioned} | {
    "attention": attention(compared(1, chunk=2), bias=relative_table, turn=rotary),
    "inverse_stft": inverse_stft(),
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def check_results(parts, info, expected):
    for port, frames, whole in zip(info.outputs, zip(*parts, strict=True), expected, strict=True):
        joined = np.concatenate(frames, port.axis)
        assert_close(joined[-1] if port.is_answer_so_far else joined, whole, name=port.name)


def converse(caller, net, session, info, random):
    """Yields after each call, so that others come between."""
    [(name, axis)] = net.axes.items()
    for _ in range(2):
        frames = 2 * random.integers(5, 25) if info.assumptions else random.integers(9, 50)
        inputs, parts = noise_for(net, frames, random.integers(1000)), []
        for piece in np.array_split(inputs[name], np.sort(random.integers(0, 50, 4)), axis):
            caller.push(piece)
            yield
            if random.random() < 0.7:
                parts.append(as_tuple(caller.pull()))
                yield
        if random.random() < 0.8:
            check_results([*parts, as_tuple(caller.flush())], info, session.run(None, inputs))
        yield
        caller.reset()
    caller.leave()


@pytest.mark.filterwarnings("ignore::brink.Notice")
@pytest.mark.parametrize("layers", MODELS.values(), ids=MODELS)
def test_callers_join_and_leave_in_any_order(tmp_path, layers):
    net = save(tmp_path / "model.onnx", layers)
    batch = brink.load(net.path).streaming(net.axes, 6).batch(3, threads=1)
    session, random = onnxruntime.InferenceSession(net.path), np.random.default_rng(0)
    talks, to_come = [], 7
    while talks or to_come:
        if to_come and len(batch) < batch.capacity and (not talks or random.random() < 0.2):
            talks.append(converse(batch.join(), net, session, batch.info, random))
            to_come -= 1
        talk = talks[random.integers(len(talks))]
        if next(talk, "left"):
            talks.remove(talk)
    assert len(batch) == 0


def test_each_caller_has_its_own_inputs_that_do_not_stream(tmp_path):
    net = save(tmp_path / "model.onnx", stream_models.conditioned)
    batch = brink.load(net.path).streaming(net.axes, 8).batch(3)
    callers, given = [batch.join(), batch.join()], []
    for seed, (caller, hops) in enumerate(zip(callers, (5, 9), strict=True)):
        given.append(noise_for(net, hops, seed) | {"x": noise(1, 1, 4 * hops)})
        caller.push(given[-1])
    for caller, inputs in zip(callers, given, strict=True):
        check_results([caller.flush()], batch.info, onnxruntime.InferenceSession(net.path).run(None, inputs))


def test_bad_data_fails_only_its_own_caller(tmp_path):
    def layers(net):
        x = net.op("Cast", net.input("x", 1, None), to=7)
        return [net.op("CumSum", net.op("Gather", np.arange(4.0), x), 1)]

    batch = brink.load(save(tmp_path / "model.onnx", layers).path).streaming(1).batch(4)
    good, bad, other = batch.join(), batch.join(), batch.join()
    good.push([[1, 2, 3]]), bad.push([[1, 9, 1]]), other.push([[np.float32(3), 3, 3, 3]])
    assert good.pull().tolist() == [[1, 3, 6]]
    with pytest.raises(brink.Error, match=r"Gather.*9"):
        bad.pull()
    with pytest.raises(brink.InvalidArgumentError, match="has failed"):
        bad.push([[1]])
    bad.reset()
    bad.push([[2, 2]])
    assert (bad.flush().tolist(), other.flush().tolist()) == ([[2, 4]], [[3, 6, 9, 12]])


def test_mistakes_are_refused_and_change_nothing(tmp_path):
    net = save(tmp_path / "model.onnx", stream_models.position_table)
    form = brink.load(net.path).streaming(2)
    with pytest.raises(brink.InvalidArgumentError, match="from 1 to 4096 callers, not 0"):
        form.batch(0)
    batch, x = form.batch(1), noise(1, 2, 60)
    with batch.join() as caller:
        caller.push(x)
        for mistake, saying in (
            (batch.join, "the batch is full"),
            (lambda: caller.push(x), "ends after 100"),
            (lambda: caller.push(x[:, :1]), r"takes f32\[1,2,1\]"),
        ):
            with pytest.raises(brink.InvalidArgumentError, match=saying):
                mistake()
        assert_close(caller.flush(), by_onnxruntime(net.path, {"x": x}))
        with pytest.raises(brink.InvalidArgumentError, match="has ended"):
            caller.flush()
    batch.join()
    with pytest.raises(brink.InvalidArgumentError, match="not in the batch"):
        caller.pull()


def test_a_state_that_grows_is_refused(tmp_path):
    form = brink.load(save(tmp_path / "model.onnx", attention(compared(None))).path).streaming(2)
    with pytest.raises(brink.UnsupportedError, match=r"grows.*\n  hint: give each caller a stream"):
        form.batch(2)


def test_the_manuals_callers_get_their_own_sequences(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"brink": brink, "np": np, "mel": noise(1, 5, 30), "other_mel": noise(1, 5, 9)}
    net = save(tmp_path / "vocoder.onnx", stream_models.hifi_gan)
    exec((ROOT / "docs/streaming.md").read_text().split("```python\n")[1].partition("```")[0], names)
    assert_close(names["sound"], by_onnxruntime(net.path, {"mel": names["mel"]}))
    assert_close(names["other_sound"], by_onnxruntime(net.path, {"mel": names["other_mel"]}))
