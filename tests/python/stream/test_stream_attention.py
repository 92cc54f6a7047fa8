"""Attention and overlap-add, streamed, against ONNX Runtime on the whole sequence."""

import pickle

import numpy as np
import pytest
from attention_models import (
    added,
    attend,
    attention,
    compared,
    distances,
    filled,
    from_table,
    guarded,
    merged_heads,
    multiplied,
    operator,
    poisoned_input,
    positions,
    relative_table,
    rotary,
    slopes,
    triangles,
)
from stream_models import inverse_stft, save
from streamed import by_onnxruntime, check_stream, noise_for

import brink
from support import assert_close

BANDS = {
    "compared": attention(compared(4)),
    "looking_ahead": attention(compared(3, 2), weigh=guarded),
    "only_itself": attention(compared(0)),
    "triangles": attention(triangles(5, 1), weigh=added()),
    "chunks": attention(compared(2, chunk=3), weigh=multiplied, bias=relative_table),
    "chunks_ahead": attention(compared(0, 1, chunk=2), weigh=merged_heads),
    "operator": operator(compared(3, 1), softcap=2.0),
    "causal_operator": operator(compared(3, 9), is_causal=1),
}
BY_POSITION = {
    "rotary": attention(compared(4, 1), turn=rotary),
    "slopes": attention(compared(1, chunk=3), bias=slopes),
}


def first_frames_too(net, x):
    return net.op(
        "And", net.op("Or", compared(3)(net, x), net.op("Less", positions(net, x), 2)), compared(None)(net, x)
    )


CAUSAL = {
    "compared": attention(compared(None), turn=rotary, weigh=guarded),
    "triangles": attention(triangles(None, 2), weigh=added(), bias=relative_table),
    "chunks": attention(compared(None, chunk=3), bias=slopes, weigh=merged_heads),
    "first_frames_too": attention(first_frames_too),
    "operator": operator(is_causal=1),
}


def compiled(net, chunk=None, device="CPU"):
    return brink.load(net.path).streaming(2, chunk).compile(device, threads=1)


def grows(model):
    return any(not isinstance(size, int) for state in model.states for size in state.shape)


@pytest.mark.parametrize("layers", (BANDS | BY_POSITION).values(), ids=BANDS | BY_POSITION)
def test_a_band_is_exact_from_the_first_frame_to_the_last(tmp_path, layers):
    net = save(tmp_path / "model.onnx", layers)
    for chunk, device in ((None, "CPU"), (12, "CPU"), (6, "REFERENCE")):
        model = compiled(net, chunk, device)
        assert not grows(model)
        for frames in (1, 5, 131):
            check_stream(model, net, frames)


@pytest.mark.parametrize("layers", BANDS.values(), ids=BANDS)
def test_a_band_at_a_fixed_length_streams_any_other(tmp_path, layers):
    model = compiled(net := save(tmp_path / "fixed.onnx", layers, 24), 6)
    for frames in (2, 77):
        check_stream(model, net, frames, save(tmp_path / "open.onnx", layers))


@pytest.mark.parametrize("layers", CAUSAL.values(), ids=CAUSAL)
def test_causal_attention_keeps_a_state_that_grows(tmp_path, layers):
    net = save(tmp_path / "model.onnx", layers)
    for chunk, device in ((None, "CPU"), (6, "REFERENCE")):
        model = compiled(net, chunk, device)
        assert grows(model)
        for frames in (1, 131):
            check_stream(model, net, frames)


def test_a_stream_that_grows_is_pickled_and_reset(tmp_path):
    net = save(tmp_path / "model.onnx", CAUSAL["compared"])
    stream, x = compiled(net, 2).create_stream(), noise_for(net, 20)["x"]
    first = stream.push(x[:, :, :9])
    copy = pickle.loads(pickle.dumps(stream))
    expected = by_onnxruntime(net.path, {"x": x})
    assert_close(np.concatenate([first, copy.push(x[:, :, 9:]), copy.flush()], 2), expected)
    stream.reset()
    assert_close(stream.push(x), expected)


def test_a_look_back_longer_than_the_first_look_at_the_mask_is_kept(tmp_path):
    for back, is_growing in ((150, False), (1100, True)):
        net = save(tmp_path / "model.onnx", attention(compared(back), depth=1))
        model = compiled(net, 50)
        assert grows(model) == is_growing
        check_stream(model, net, back + 200)


@pytest.mark.parametrize(
    ("layers", "frames"),
    [
        (attention(from_table(None, 40)), "time"),
        (attention(from_table(3, 40)), "time"),
        (attention(compared(None, chunk=2), bias=relative_table), 40),
        (attention(compared(100)), 40),
        (attention(first_frames_too), 40),
        (BY_POSITION["slopes"], 40),
    ],
)
def test_a_mask_that_ends_ends_the_stream(tmp_path, layers, frames):
    model = compiled(net := save(tmp_path / "model.onnx", layers, frames))
    for length in (7, 40):
        check_stream(model, net, length, save(tmp_path / "open.onnx", layers))
    with pytest.raises(brink.InvalidArgumentError, match="ends after 40"):
        model.create_stream().push(noise_for(net, 41))


@pytest.mark.parametrize(
    ("mask", "chunk", "latency", "history"),
    [(compared(4), 1, 0, 4), (compared(4, 2), 1, 2, 6), (compared(2, chunk=4), 4, 0, 8)],
)
def test_the_latency_and_the_history_are_those_of_the_mask(tmp_path, mask, chunk, latency, history):
    form = brink.load(save(tmp_path / "model.onnx", attention(mask, depth=1)).path).streaming(2)
    assert (form.info.chunk, form.info.latency, form.info.assumptions) == (chunk, latency, [])
    assert max(np.prod(state.shape) for state in form.states) == 8 * history


def test_a_finite_mask_says_what_it_assumes(tmp_path):
    net = save(tmp_path / "model.onnx", attention(compared(4), weigh=added(-10000.0)))
    with pytest.warns(brink.Notice, match="lowers scores by 10000 and not to -inf"):
        check_stream(compiled(net), net, 50)


def half_the_length(net, x):
    behind = distances(net, x)
    half = net.op("Div", net.size(x, 2, None), 2)
    return net.op("And", net.op("GreaterOrEqual", behind, 0), net.op("LessOrEqual", behind, half))


def chunks_from_the_end(net, x):
    chunks = net.op("Div", net.op("Sub", net.size(x, 2, None), positions(net, x)), 4)
    return net.op("Equal", net.op("Unsqueeze", chunks, [1]), chunks)


def share_of_the_length(net, x):
    return net.op("Div", *(net.op("Cast", y, to=1) for y in (distances(net, x), net.size(x, 2, None))))


@pytest.mark.parametrize(
    ("layers", "reason"),
    [
        (operator(), "relates every frame to every other"),
        (attention(lambda net, x: net.op("LessOrEqual", distances(net, x), 3)), "relates every frame"),
        (attention(compared(4), weigh=added(-100.0)), "lowered by only 100"),
        (attention(compared(4), weigh=lambda *given: given[0].op("Add", filled()(*given), 0.1)), "relates every frame"),
        (
            attention(
                compared(4),
                weigh=lambda net, scores, mask: net.op(
                    "Softmax", net.op("Tanh", net.op("Where", mask, scores, -np.inf))
                ),
            ),
            "relates every frame",
        ),
        (attention(half_the_length), "length"),
        (attention(chunks_from_the_end), "length|does not repeat"),
        (attention(compared(4), bias=share_of_the_length), "length"),
    ],
)
def test_attention_that_no_stream_equals_is_refused(tmp_path, layers, reason):
    with pytest.raises(brink.UnsupportedError, match=rf"node '(scores|Attention)\d+' .*({reason})"):
        compiled(save(tmp_path / "model.onnx", layers))


def random_layers(seed):
    """Attention between convolutions that stride and look ahead, so that it meets every delay and rate."""

    def layers(net):
        random = np.random.default_rng(seed)

        def pick(*choices):
            return choices[random.integers(len(choices))]

        x = poisoned_input(net)
        for _ in range(pick(1, 2, 3)):
            before = pick(0, 1, 2)
            x = net.conv(x, 2, 2, 3, 1, pads=[before, 0, 2 - before, 0], strides=[pick(1, 1, 2), 1])
            back, ahead = pick(0, 1, 2, 7, None), pick(0, 0, 1, 3)
            mask = pick(compared(back, ahead), triangles(back, ahead), compared(back, ahead, pick(2, 3, 4)))
            weigh = pick(filled(), added(), guarded, multiplied, merged_heads)
            x = attend(net, x, mask, weigh, pick(None, None, relative_table, slopes), pick(None, rotary))
        return [x]

    return layers


@pytest.mark.parametrize("seed", range(25))
def test_random_attention(tmp_path, seed):
    net = save(tmp_path / "model.onnx", random_layers(seed))
    model = compiled(net, brink.load(net.path).streaming(2).info.chunk * (1 + seed % 3))
    for frames in (1 + seed % 7, 60 + seed):
        check_stream(model, net, frames)


@pytest.mark.parametrize("frames", ["time", 20])
@pytest.mark.parametrize(("window", "hop", "crop"), [(8, 2, 4), (8, 4, 0), (7, 3, 3), (6, 1, 3)])
def test_an_inverse_stft_has_its_envelope_at_both_ends(tmp_path, frames, window, hop, crop):
    layers = inverse_stft(window, hop, crop)
    net, whole = save(tmp_path / "model.onnx", layers, frames), save(tmp_path / "open.onnx", layers)
    for chunk, device in ((1, "CPU"), (3, "CPU"), (2, "REFERENCE")):
        model = compiled(net, chunk, device)
        assert model.info.assumptions == []
        for length in (6, 20, 45):
            check_stream(model, net, length, whole)


def test_an_envelope_too_short_to_show_its_middle_holds_the_stream_to_its_length(tmp_path):
    net = save(tmp_path / "model.onnx", inverse_stft(8, 2, 0), 3)
    with pytest.warns(brink.Notice, match="3 frames that it was exported with"):
        model = compiled(net)
    check_stream(model, net, 3)
    with pytest.raises(brink.InvalidArgumentError, match="and not 4"):
        model.create_stream().push(noise_for(net, 4))
