"""Greedy decoding with the caches as state gives the tokens that ONNX Runtime does with them passed by hand."""

import numpy as np
import onnxruntime
import pytest

import brink
from benchmarks.sequences import MODELS
from support import assert_close

pytestmark = pytest.mark.real_models


def assert_same_tokens(path, prompt, count, inputs_for):
    """`inputs_for` gives the other inputs from the length of the cache, and that with the new tokens."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The two runtimes' idle threads would spin in each other's way.
    session = onnxruntime.InferenceSession(path, options)
    request = brink.load(path).with_state("auto").compile(threads=1).create_request()
    pasts = [port for port in session.get_inputs() if port.name.startswith("past")]
    cache = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in pasts}
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in cache)]
    ids, tokens = np.array([prompt]), []
    for _ in range(count):
        past = request.state_length()
        feed = {"input_ids": ids, **inputs_for(past, past + ids.shape[1])}
        expected, *presents = session.run(outputs, feed | cache)
        cache |= {name: present for name, present in zip(cache, presents, strict=True) if present.size}
        logits = request.infer(feed)["logits"]
        assert_close(logits, expected, 1e-3)
        tokens.append(expected[0, -1].argmax())
        assert logits[0, -1].argmax() == tokens[-1]
        ids = np.array([tokens[-1:]])
    assert request.state_length() == len(prompt) + count - 1


def test_smollm2():
    def inputs_for(past, total):
        return {"attention_mask": np.ones((1, total), np.int64), "position_ids": np.arange(past, total)[None]}

    assert_same_tokens(*MODELS["smollm2"].files(), [6403, 1980, 253, 655], 100, inputs_for)


@pytest.mark.parametrize(
    ("repository", "shape", "prompt"),
    [
        ("onnx-community/moonshine-tiny-ONNX", (1, 48000), [1]),
        ("Xenova/whisper-tiny", (1, 80, 3000), [50258, 50259, 50359, 50363]),
    ],
    ids=["moonshine", "whisper"],
)
def test_a_merged_decoder(repository, shape, prompt):
    from huggingface_hub import hf_hub_download

    encoder, decoder = (
        hf_hub_download(repository, f"onnx/{name}.onnx") for name in ("encoder_model", "decoder_model_merged")
    )
    session = onnxruntime.InferenceSession(encoder)
    sound = 0.1 * np.random.default_rng(0).standard_normal(shape, np.float32)
    (heard,) = session.run(["last_hidden_state"], {session.get_inputs()[0].name: sound})

    def inputs_for(past, _):
        return {"encoder_hidden_states": heard, "use_cache_branch": np.array([past > 0])}

    assert_same_tokens(decoder, prompt, 25, inputs_for)
