"""Streamed models against ONNX Runtime on the whole sequence."""

import numpy as np
import pytest
import stream_models
from stream_models import STREAMABLE, run_whole, save, spotter

from support import DEVICES, all_cases, assert_close, assert_outputs_close, noise, shared_cases


def lengths_for(layers):
    """One shorter than the receptive field and one off the grid, where the model takes them."""
    return {stream_models.conditioned: (4, 52), stream_models.encodec: (9, 53)}.get(layers, (3, 53))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layers", STREAMABLE)
def test_a_model_of_any_length(brink, layers, device):
    net = save(brink.folder / "model.onnx", layers)
    for frames, chunk in zip(lengths_for(layers), (["--chunk=12"], []), strict=True):
        inputs, expected = run_whole(brink.folder, layers, frames)
        assert_outputs_close(brink.run(net.path, inputs, *net.flags, *chunk, command="stream", device=device), expected)


@pytest.mark.parametrize("layers", [layers for layers in STREAMABLE if layers is not stream_models.position_table])
def test_a_model_exported_at_a_fixed_length_streams_a_longer_one(brink, layers):
    net = save(brink.folder / "model.onnx", layers, 24)
    inputs, expected = run_whole(brink.folder, layers, 84)
    assert_outputs_close(brink.run(net.path, inputs, *net.flags, "--chunk=24", command="stream"), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", shared_cases("streams"))
def test_shared_streams(brink, case, device):
    axes = [f"--axis={name}={axis}" for name, axis in case.info["stream"]["axes"].items()]
    for chunk in case.info["stream"]["chunks"]:
        case.check(brink.run(case.model, case.inputs(), *axes, f"--chunk={chunk}", command="stream", device=device))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", all_cases(where=lambda case: case.has_steps))
def test_shared_models_with_state(brink, case, device):
    pairs = [f"--state={a}={b}" for a, b in case.info.get("state", {}).items()]
    outputs = brink.run(case.model, case.inputs("stream_"), *case.options, *pairs, command="stream", device=device)
    case.check(outputs, "stream_")


def test_filler_that_is_infinite_reaches_no_frame_of_a_wide_layer(brink):
    def layers(net):
        x = net.op("Log", net.op("Abs", net.input("x", 1, 64, None, 32)))
        return [
            net.conv(x, 64, 64, 3, 3, pads=[2, 1, 0, 1]),
            net.conv(x, 64, 64, 5, 5, group=64, pads=[4, 2, 0, 2], strides=[2, 2]),
            net.conv(net.op("Slice", x, [0], [3], [1]), 3, 32, 3, 3, pads=[2, 1, 0, 1], strides=[2, 2]),
            net.deconv(x, 64, 32, 3, 3, strides=[2, 2]),
            net.op("Resize", x, "", [1.0, 1.0, 1.0, 2.0], mode="linear"),
            net.op("AveragePool", x, kernel_shape=[3, 3], pads=[2, 1, 0, 1]),
            net.op("MatMul", x, net.weight(32, 512)),
        ]

    model = save(brink.folder / "model.onnx", layers).path
    inputs, expected = run_whole(brink.folder, layers, 21)
    for chunk in (4, 16):
        assert_outputs_close(brink.run(model, inputs, "--axis=2", f"--chunk={chunk}", command="stream"), expected)


def test_a_norm_of_each_frame_streams_from_ir(brink):
    def layers(net):
        return [net.op("LayerNormalization", net.input("x", 1, None, 3, 2), net.weight(3, 2), axis=2)]

    model = brink.convert(save(brink.folder / "model.onnx", layers, 8).path, "xml")
    inputs, expected = run_whole(brink.folder, layers, 13)
    assert_outputs_close(brink.run(model, inputs, "--axis=1", "--chunk=2", command="stream"), expected)


@pytest.mark.parametrize("chunk", [2, 6])
@pytest.mark.parametrize("head", ["GlobalAveragePool", "MaxPool", "Flatten"])
def test_a_window_gives_the_result_of_every_clip(brink, head, chunk):
    model = save(brink.folder / "model.onnx", spotter(head), 15).path
    brink.refuses("stream", model, "--axis=2", "--verify", saying=["node 'head'", "--window head=7"])

    x = noise(1, 3, 26)
    [streamed] = brink.run(
        model, {"x": x}, "--axis=2", f"--chunk={chunk}", "--window=head=7", command="stream"
    ).values()
    clips = [brink.run(model, {"x": x[..., i : i + 15]}, device="REFERENCE").popitem()[1] for i in range(0, 12, 2)]
    assert_close(streamed, np.concatenate(clips))


def test_a_window_scales_each_frame_by_the_frames_up_to_it(brink):
    def squeeze_excite(net):
        x = net.input("x", 1, 2, None)
        return [net.op("Mul", x, net.op("Tanh", net.op("ReduceMean", x, axes=[2], name="mean")))]

    model, x = save(brink.folder / "model.onnx", squeeze_excite).path, noise(1, 2, 11)
    [y] = brink.run(model, {"x": x}, "--axis=2", "--chunk=3", "--window=mean=4", command="stream").values()
    means = np.stack([x[..., max(0, end - 4) : max(4, end)].mean(2) for end in range(1, 12)], axis=2)
    assert_close(y, x * np.tanh(means))


@pytest.mark.parametrize("case", shared_cases("corpus", where=lambda case: case.name == "tf_kws_dscnn"))
def test_a_real_keyword_spotter_runs_continuously(brink, case):
    flags = [*case.options, "--axis=1"]
    message = brink.refuses("stream", case.model, *flags, "--verify", saying="--window ")
    window = message.rpartition("--window ")[2].strip()
    case.check(brink.run(case.model, case.inputs(), *flags, "--window", window, command="stream"))

    [(name, clip)] = case.inputs().items()
    longer = {name: np.concatenate([clip[:, :1].repeat(40, axis=1), clip], axis=1)}
    [scores] = brink.run(case.model, longer, *flags, "--window", window, "--chunk=4", command="stream").values()
    [whole] = brink.run(case.model, case.inputs(), *case.options).values()
    assert scores.shape == (21, 12)
    assert scores[-1].argmax() == whole.argmax()


@pytest.mark.parametrize("frames", ["time", 20])
def test_every_node_in_the_way_is_named_at_once(brink, frames):
    def layers(net):
        x = net.conv(net.input("audio", 1, 2, None), 2, 4, 3, pads=[1, 1], name="block")
        x = net.op("Mul", x, net.op("Sigmoid", net.op("GlobalAveragePool", x, name="squeeze")))
        x = net.op("InstanceNormalization", x, net.weight(4), net.weight(4), name="norm")
        x = net.op("Slice", x, [-1], [-stream_models.END], [2], [-1], name="flip")
        scores = net.op("MatMul", net.op("Transpose", x, perm=[0, 2, 1]), x, name="attention")
        x = net.op("Transpose", net.op("MatMul", x, net.op("Softmax", scores)), perm=[2, 0, 1])
        y = net.rnn("GRU", x, 4, 3, direction="bidirectional", name="both")[0]
        return [net.op("CumSum", y, 0, reverse=1, name="remaining")]

    model = save(brink.folder / "model.onnx", layers, frames).path
    message = brink.refuses("convert", model, "--stream=2", "-o", "out.onnx", saying="axis 2 of input 'audio'")
    named = [line.split("'")[1] for line in message.splitlines() if line.startswith("  node")]
    assert named == ["squeeze", "norm", "flip", "attention", "both", "remaining"]
    assert "(GlobalAveragePool) averages all of time in 'block/out'" in message
    assert "hint: stream up to it with --output block/out, or slide a fixed window with --window squeeze=" in message
    brink("stream", model, "--axis=2", "--output=block/out", "--verify")


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (lambda net, x: net.op("Concat", x, x, axis=2), "another stream"),
        (lambda net, x: net.op("Slice", x, [0], [5], [2]), "only the first frames"),
        (lambda net, x: net.op("Resize", x, "", [1.0, 1.0, 1.5]), "not whole"),
        (
            lambda net, x: net.op("Resize", x, "", [1.0, 1.0, 2.0], coordinate_transformation_mode="align_corners"),
            "align",
        ),
        (lambda net, x: net.op("Reshape", x, [1, -1]), "flattens all of time"),
        (lambda net, x: net.op("Div", x, net.op("Cast", net.size(x, 2, None), to=1)), "length of the whole sequence"),
        (lambda net, x: net.op("Add", x, net.conv(x, 2, 2, 2, strides=[2])), "different rates"),
    ],
)
def test_a_node_that_cannot_stream_says_why(brink, layer, reason):
    model = save(brink.folder / "model.onnx", lambda net: [layer(net, net.input("x", 1, 2, None))]).path
    brink.refuses("stream", model, "--axis=2", "--verify", saying=["cannot stream", reason])
