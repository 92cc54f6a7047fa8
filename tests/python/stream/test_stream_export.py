"""The streaming form, written out and driven in other runtimes as docs/streaming.md tells their users to."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import stream_models
from attention_models import attention, compared, relative_table, rotary
from stream_models import run_whole, save

from support import ROOT, assert_close, assert_outputs_close, shared_cases
from support.tool import load_arrays

MODELS = [
    stream_models.cumulative_layer_norm,
    stream_models.encodec,
    stream_models.gated_unet,
    stream_models.hifi_gan,
    stream_models.position_table,
    stream_models.inverse_stft(),
    attention(compared(1, 1, chunk=3), bias=relative_table, turn=rotary),
    attention(compared(None), bias=relative_table),
]


class OnnxRuntime:
    suffix = "onnx"

    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        self.delays = json.loads(self.session.get_modelmeta().custom_metadata_map["brink.delay"])
        types = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(int64)": np.int64}
        self.states = {
            port.name.removesuffix(".in"): np.zeros(
                [size if isinstance(size, int) else 0 for size in port.shape], types[port.type]
            )
            for port in self.session.get_inputs()
            if port.name.endswith(".in")
        }

    def step(self, chunks, filler):
        for name, count in filler.items():
            if f"{name}.filler" in self.states:
                self.states[f"{name}.filler"] = np.array([count], np.int32)
        results = self.session.run(None, chunks | {f"{name}.in": value for name, value in self.states.items()})
        outputs = dict(zip((port.name for port in self.session.get_outputs()), results, strict=True))
        self.states = {name: outputs.pop(f"{name}.out") for name in self.states}
        return outputs


class OpenVino:
    suffix = "xml"

    def __init__(self, path):
        import openvino

        self.tensor = openvino.Tensor
        model = openvino.Core().read_model(path)
        self.delays = json.loads(model.get_rt_info(["brink.delay"]).astype(str))
        compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        self.request = compiled.create_infer_request()

    def step(self, chunks, filler):
        for state in self.request.query_state():
            if count := filler.get(state.name.removesuffix(".filler")):
                state.state = self.tensor(np.array([count], np.int32))
        results = self.request.infer(chunks)
        return {name: results[name].copy() for name in self.delays}


RUNTIMES = [OnnxRuntime, pytest.param(OpenVino, marks=pytest.mark.peers)]


def check_exported(brink, runtime, model, axes, chunk, inputs, expected):
    flags = [*(f"--stream={name}={axis}" for name, axis in axes.items()), f"--chunk={chunk}"]
    peer = runtime(brink.convert(model, runtime.suffix, *flags))
    report = brink.json("stream", model, *flags, *brink.inputs(inputs))
    assert peer.delays == report["delay"]

    length = next(inputs[name].shape[axis] for name, axis in axes.items())
    steps = []
    for end in range(chunk, length + report["latency_frames"] + 8 * chunk, chunk):
        # What follows the end may be anything.
        frames = np.arange(end - chunk, end) % length
        chunks = {name: np.take(inputs[name], frames, axis) for name, axis in axes.items()}
        steps.append(peer.step(chunks, dict.fromkeys(axes, max(0, end - length))))

    outputs = {}
    for name, whole in expected.items():
        axis = report["axis"][name]
        frames = peer.delays[name] + np.arange(whole.shape[axis])
        outputs[name] = np.concatenate([step[name] for step in steps], axis).take(frames, axis)
    assert_outputs_close(outputs, expected)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("layers", MODELS)
def test_the_start_and_the_end_are_exact(brink, layers, runtime):
    net = save(brink.folder / "model.onnx", layers)
    check_exported(brink, runtime, net.path, net.axes, 6, *run_whole(brink.folder, layers, 41))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("case", shared_cases("streams"))
def test_shared_streams(brink, case, runtime):
    stream, expected = case.info["stream"], load_arrays(case.folder / "expected.npz")
    check_exported(brink, runtime, case.model, stream["axes"], stream["chunks"][0], case.inputs(), expected)


def test_a_causal_model_has_only_histories(brink):
    net = save(brink.folder / "model.onnx", stream_models.weight_normed_tcn)
    peer = OnnxRuntime(brink.convert(net.path, "onnx", "--stream=2", "--chunk=1"))
    assert sorted(state.shape for state in peer.states.values()) == [(1, 4, 2), (1, 4, 4), (1, 4, 8)]
    assert list(peer.delays.values()) == [0]


def test_the_manuals_script_gives_the_whole_sequence(brink, monkeypatch):
    inputs, expected = run_whole(brink.folder, stream_models.hifi_gan, 10)
    np.save(brink.folder / "mel.npy", inputs["mel"])
    brink("convert", "whole.onnx", "--stream=2", "--chunk=4", "-o", "streaming.onnx")
    monkeypatch.chdir(brink.folder)
    variables = {}
    exec((ROOT / "docs/streaming.md").read_text().rpartition("```python\n")[2].partition("```")[0], variables)
    assert_close(variables["sound"], *expected.values())


@pytest.mark.parametrize("suffix", ["onnx", "xml"])
def test_a_streaming_form_from_the_first_release_still_runs(brink, suffix):
    """It is of y[t] = 100 x[t - 2] + 10 x[t - 1] + x[t]."""
    model = Path(__file__).with_name("fixtures") / f"streamed_1.{suffix}"
    flags = ["--state", "Conv_0.history.in=Conv_0.history.out"] if suffix == "onnx" else []
    outputs = brink.run(model, {"x": np.float32([1, 2, 3, 4]).reshape(4, 1, 1, 1)}, *flags, command="stream")
    assert outputs["y"].ravel().tolist() == [1, 12, 123, 234]
