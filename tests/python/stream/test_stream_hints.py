"""Every hint of a refusal is followed, and must get past what it was given for."""

import numpy as np
import pytest
from attention_models import attend, compared
from stream_models import END, save

import brink
from support import noise


def body(net):
    return net.op("Relu", net.input("x", 1, 2, None), name="body")


def shuffled_sum(net):
    x = net.op("Reshape", net.op("Transpose", body(net), perm=[0, 2, 1]), [-1])
    return [net.op("ScatterND", np.zeros(5), (np.arange(16) ** 2 % 5)[:, None], x, reduction="add")]


def two_blockers(net):
    x = net.op("Relu", net.op("Slice", body(net), [-1], [-END], [2], [-1]))
    return [net.op("ReduceMax", x, axes=[2])]


def frames_as_weights(net):
    return [net.op("Conv", net.weight(1, 2, 20), body(net))]


def pooled(net):
    return [net.op("Softmax", net.op("Flatten", net.op("GlobalAveragePool", body(net))))]


def flattened(net):
    return [net.op("Gemm", net.op("Flatten", body(net)), net.weight(2 * 5, 3))]


def baked_reshape(net):
    return [net.op("Reshape", body(net), [2, 12])]


def length_alone(net):
    return [net.size(body(net), 2, None)]


def length_too(net):
    x = body(net)
    return [x, net.size(x, 2, None)]


def weights_too(net):
    x = attend(net, net.input("x", 1, 2, None, 4), compared(2))
    return [x, next(node.output[0] for node in net.nodes if node.op_type == "Softmax")]


def second_input(net):
    return [net.op("Add", body(net), net.op("Neg", net.input("other", 1, 2, 8)))]


def table_from_a_vector(net):
    return [net.op("Add", body(net), net.op("MatMul", net.input("other", 1, 2, 3), net.weight(3, 8)))]


def follow(path, remedy, message):
    if remedy.kind == "outputs":
        return brink.load(path, outputs=list(remedy.values)).streaming({"x": 2})
    if remedy.kind == "window":
        name, frames = remedy.values
        return brink.load(path).streaming({"x": 2}, windows={name: 6 if frames == "FRAMES" else int(frames)})
    frames = int(message.partition("give 'x' the ")[2].split()[0])
    return brink.load(path, inputs={"x": [1, 2, frames]}).streaming({"x": 2})


@pytest.mark.parametrize(
    ("layers", "frames", "kinds"),
    [
        (shuffled_sum, 8, ["outputs"]),
        (two_blockers, "time", ["outputs", "window"]),
        (frames_as_weights, 8, ["outputs"]),
        (pooled, "time", ["outputs", "window"]),
        (flattened, "time", ["outputs", "window"]),
        (baked_reshape, "time", ["input_shape", "outputs"]),
        (length_alone, "time", []),
        (length_too, "time", ["outputs"]),
        (weights_too, "time", ["outputs"]),
    ],
)
def test_a_hint_leads_past_its_node(tmp_path, layers, frames, kinds):
    path = save(tmp_path / "model.onnx", layers, frames).path
    with pytest.raises(brink.UnsupportedError) as refusal:
        brink.load(path).streaming({"x": 2})
    assert [remedy.kind for remedy in refusal.value.remedies] == kinds
    for remedy in refusal.value.remedies:
        if layers is two_blockers and remedy.kind == "window":
            with pytest.raises(brink.UnsupportedError, match="reverses time") as left:
                follow(path, remedy, "")
            assert "ReduceMax" not in str(left.value)
        else:
            assert follow(path, remedy, str(refusal.value)).info.chunk == 1


def test_another_time_axis_is_named_only_if_there_is_one(tmp_path):
    model = brink.load(save(tmp_path / "model.onnx", second_input, 8).path)
    with pytest.raises(
        brink.UnsupportedError, match=r"hint: name axis 2 of input 'other' as a time axis too, or stream"
    ):
        model.streaming({"x": 2})
    assert model.streaming({"x": 2, "other": 2}).info.chunk == 1
    with pytest.raises(brink.UnsupportedError, match="does not stream") as refusal:
        brink.load(save(tmp_path / "model.onnx", table_from_a_vector, 8).path).streaming({"x": 2})
    assert "time axis" not in str(refusal.value)


@pytest.mark.filterwarnings("ignore::brink.Notice")
@pytest.mark.parametrize(("start", "end", "opens"), [(0, 6, False), (-6, END, True)])
def test_opening_time_is_suggested_only_if_the_model_then_streams(tmp_path, start, end, opens):
    path = save(tmp_path / "model.onnx", lambda net: [net.op("Slice", body(net), [start], [end], [2])], 8).path
    with pytest.raises(brink.InvalidArgumentError, match="and not 9") as refusal:
        brink.stream(path, 2).push(noise(1, 2, 9))
    assert ("leave time open" in str(refusal.value)) == opens
    if opens:
        assert brink.load(path, inputs={"x": [1, 2, -1]}).streaming(2).info.assumptions == []


def resized_to_the_input(net):
    x = body(net)
    return [net.op("Resize", net.conv(x, 2, 2, 2, strides=[2]), "", "", net.op("Shape", x))]


def same_padding(net):
    return [net.conv(body(net), 2, 2, 3, strides=[2], auto_pad="SAME_UPPER")]


@pytest.mark.filterwarnings("ignore::brink.Notice")
@pytest.mark.parametrize(("layers", "helps"), [(same_padding, True), (resized_to_the_input, False)])
def test_giving_the_length_is_suggested_only_if_it_lines_the_stream_up(tmp_path, layers, helps):
    model = brink.load(save(tmp_path / "model.onnx", layers).path)
    stream = model.streaming(2).compile().create_stream()
    stream.push(noise(1, 2, 9))
    with pytest.raises(brink.InvalidArgumentError, match="a multiple of 2, but it is 9") as refusal:
        stream.flush()
    assert bool(refusal.value.remedies) == helps
    if helps:
        stream = model.streaming(2, length=9).compile().create_stream()
        assert stream.push(noise(1, 2, 9)).shape[2] + stream.flush().shape[2] == 5


def test_the_chunk_that_a_window_suggests_fits(tmp_path):
    model = brink.load(
        save(tmp_path / "model.onnx", lambda net: [net.op("GlobalMaxPool", body(net), name="pool")]).path
    )
    with pytest.raises(brink.InvalidArgumentError, match=r"chunk=4096\)"):
        model.streaming(2, 5000, windows={"pool": 2})
    assert model.streaming(2, 4096, windows={"pool": 2}).info.chunk == 4096
