"""Microsoft's attention operators against ONNX Runtime, and what the CPU makes of ONNX's own."""

import itertools

import numpy as np
import pytest
from onnx_cases import MS, Example, node, run_peer

import brink
from support import DEVICES, assert_close, noise, save_onnx

I32 = np.int32


def call(op, operands, outputs="y", constants=(), domain=MS, **attributes):
    """One node. Its operands are inputs of the model, but for the `constants`, and None leaves one out."""
    given = {f"x{i}": np.asarray(x) for i, x in enumerate(operands) if x is not None}
    names = " ".join(f"x{i}" if x is not None else "-" for i, x in enumerate(operands))
    weights = {f"x{i}": given.pop(f"x{i}") for i in constants if f"x{i}" in given}
    return Example([node(op, names, outputs, domain=domain, **attributes)], given, weights, 17 if domain else 23)


def tables(width):
    angles = noise(40, width // 2) * 3
    return np.cos(angles), np.sin(angles)


def grouped(count, lengths, total, past=None, packed=False, width=0, more=(), **attributes):
    batch = len(lengths)
    q, k, v = (noise(batch, count, heads * 16, seed=i) for i, heads in enumerate((4, 2, 2)))
    new = [np.concatenate([q, k, v], 2), None, None] if packed else [q, k, v]
    cache = [None if past is None else noise(batch, 2, past, 16, seed=seed) for seed in (3, 4)]
    rotary = tables(width) if width else (None, None)
    operands = [*new, *cache, I32(lengths) - 1, I32(total), *rotary, *more]
    attributes |= {"num_heads": 4, "kv_num_heads": 2, "do_rotary": int(width > 0)}
    return call("GroupQueryAttention", operands, "y k v", (7, 8), **attributes)


def group_query():
    steps = {
        "prompt": (5, [5, 5], 5, None),
        "empty_past": (5, [5, 5], 5, 0),
        "padded_prompt": (5, [3, 5], 5, 0),
        "token": (1, [8, 8], 8, 7),
        "ragged_token": (1, [4, 8], 8, 7),
        "second_prompt": (3, [9], 9, 6),
        "prompt_in_capacity": (5, [5, 4], 5, 12),
        "token_in_capacity": (1, [6, 3], 6, 12),
    }
    for name, step in steps.items():
        yield name, grouped(*step)
        yield f"{name}_rotated", grouped(*step, packed=True, width=16, rotary_interleaved=len(name) % 2, scale=0.3)
    for name in ("prompt", "token", "second_prompt", "token_in_capacity"):
        count, lengths, total, _ = step = steps[name]
        yield f"{name}_window", grouped(*step, local_window_size=2, softcap=1.5)
        yield f"{name}_bias", grouped(*step, more=[None, noise(1, 4, count, total)])
        positions = np.arange(3, 3 + count)[None].repeat(len(lengths), 0)
        yield f"{name}_positions", grouped(*step, width=16, more=[positions])
    yield "sinks", grouped(*steps["token"], more=[None, None, noise(4)])
    yield "smooth", grouped(*steps["prompt"], smooth_softmax=1)
    yield "not_causal", grouped(*steps["prompt"], causal=0)


def multi_head():
    q, k, v = noise(2, 3, 8), noise(2, 5, 8, seed=1), noise(2, 5, 12, seed=2)
    masks = {
        "none": None,
        "lengths": I32([2, 5]),
        "keys": I32([[1, 1, 0, 1, 0], [0, 0, 0, 0, 0]]),
        "pairs": I32(noise(2, 3, 5) > 0),
    }
    for name, mask in masks.items():
        yield name, call("MultiHeadAttention", [q, k, v, noise(28), mask], num_heads=2, mask_filter_value=-20.0)
    yield "bias", call("MultiHeadAttention", [q, k, v, None, None, noise(1, 2, 3, 5)], num_heads=2, scale=0.7)
    projected = [noise(2, 2, 5, 4, seed=seed) for seed in (1, 2)]
    yield "projected", call("MultiHeadAttention", [q, *projected, noise(24)], num_heads=2)
    for count in (1, 3):
        operands = [*(noise(2, count, 8, seed=seed) for seed in range(3)), noise(24), None, None, *projected]
        yield f"past_{count}", call("MultiHeadAttention", operands, "y k v", num_heads=2, unidirectional=1)


def with_past():
    for count, mask in itertools.product((1, 3), (False, True)):
        keys = I32(np.arange(2 * (4 + count)).reshape(2, -1) % 3 != 1) if mask else None
        operands = [noise(2, count, 8), noise(8, 24) / 2, noise(24), keys, noise(2, 2, 2, 4, 4)]
        yield f"{count}_{mask}", call("Attention", operands, "y present", (1, 2), num_heads=2, unidirectional=1)


def rotary():
    positions = {"each": np.array([[0, 7, 2], [5, 5, 39]]), "offset": np.array([4])}
    for (name, ids), interleaved in itertools.product(positions.items(), (0, 1)):
        for form, x, width, more in (
            ("merged", noise(2, 3, 16), 8, {}),
            ("heads", noise(2, 2, 3, 8), 8, {}),
            ("partial", noise(2, 3, 16), 4, {"rotary_embedding_dim": 4, "num_heads": 2}),
        ):
            example = call("RotaryEmbedding", [x, ids, *tables(width)], "y", (2, 3), interleaved=interleaved, **more)
            yield f"{name}_{form}_{interleaved}", example


def embeddings():
    words, segments, mask = I32([[1, 4, 0], [2, 2, 3]]), I32([[0, 1, 1], [0, 0, 1]]), I32([[1, 1, 0], [1, 0, 1]])
    weights = [noise(5, 8), noise(4, 8, seed=1), noise(2, 8, seed=2), noise(8), noise(8, seed=1)]
    cases = {
        "all": [words, segments, *weights, mask],
        "no_segments": [words, None, *weights[:2], None, *weights[3:]],
        "positions": [words, segments, *weights, mask, I32([[3, 0, 1]])],
    }
    for name, operands in cases.items():
        yield name, call("EmbedLayerNormalization", operands, "y lengths sum", range(2, 7), epsilon=1e-3)


EXAMPLES = {
    f"{family.__name__}-{name}": example
    for family in (group_query, multi_head, with_past, rotary, embeddings)
    for name, example in family()
}


def assert_gives(tmp_path, example, expected):
    for open_sizes, device in itertools.product((False, True), DEVICES):
        model = example.save(tmp_path / f"{open_sizes}{device}.onnx", open_sizes)
        outputs = brink.compile(model, device, threads=1).infer(example.inputs)
        for name, theirs in expected.items():
            assert_close(outputs[name], theirs, name=f"{name} on {device}, open sizes: {open_sizes}")


@pytest.mark.parametrize("name", EXAMPLES)
def test_agrees_with_onnx_runtime(tmp_path, name):
    example = EXAMPLES[name]
    assert_gives(tmp_path, example, run_peer(example.save(tmp_path / "m.onnx"), example.inputs))


@pytest.mark.parametrize("name", ["group_query-ragged_token_rotated", "multi_head-past_3", "embeddings-all"])
def test_is_written_as_standard_onnx(tmp_path, name):
    example = EXAMPLES[name]
    model = example.save(tmp_path / "m.onnx", open_sizes=True)
    brink.convert(model, tmp_path / "written.onnx")
    written = run_peer(tmp_path / "written.onnx", example.inputs)
    for output, theirs in run_peer(model, example.inputs).items():
        assert_close(written[output], theirs, name=output)


def packed_forms():
    """ONNX Runtime has these on GPUs only, so it is given the plain form of each."""
    q, k, v = (noise(2, 3, 8, seed=seed) for seed in range(3))
    plain = call("MultiHeadAttention", [q, k, v], num_heads=2)
    stacked = np.stack([x.reshape(2, 3, 2, 4) for x in (q, k, v)], 3)
    yield call("MultiHeadAttention", [stacked], num_heads=2), plain
    yield call("MultiHeadAttention", [q, stacked[:, :, :, 1:].copy()], num_heads=2), plain
    square = I32(noise(2, 1, 6, 6) > -0.5) | np.eye(6, dtype=I32)
    masks = (square, square[:, 0, :3, :3].copy())
    yield tuple(call("Attention", [q, noise(8, 24), noise(24), mask], "y", (1, 2), num_heads=2) for mask in masks)


@pytest.mark.parametrize(("example", "plain"), list(packed_forms()))
def test_a_packed_form_gives_what_the_plain_one_does(tmp_path, example, plain):
    assert_gives(tmp_path, example, run_peer(plain.save(tmp_path / "m.onnx"), plain.inputs))


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (grouped(1, [8], 8, 7, local_window_size=7, sliding_window_cache=1), "sliding_window_cache"),
        (grouped(1, [8], 8, 7, k_quant_type="PER_TENSOR"), "k_quant_type"),
        (grouped(3, [5], 5), "total_sequence_length"),
        (grouped(1, [20], 8, 7), "GroupQueryAttention"),
        (grouped(1, [10], 10, 4), "seqlens_k"),
        (grouped(1, [-2], 5, 4), "seqlens_k"),
        (grouped(3, [2], 2, 4), "seqlens_k"),
    ],
)
def test_what_is_not_honoured_is_refused(tmp_path, example, cause):
    with pytest.raises(brink.Error, match=cause):
        brink.compile(example.save(tmp_path / "m.onnx")).infer(example.inputs)


def test_a_causal_layer_of_any_length_has_no_square_tensor(tmp_path):
    nodes = [
        node("RMSNormalization", "x scale", "n"),
        node("RotaryEmbedding", "n cos sin ids", "q", num_heads=4),
        node("Attention", "q k k", is_causal=1, q_num_heads=4, kv_num_heads=2),
    ]
    shapes = {"x": (np.float32, [1, "S", 64]), "k": (np.float32, [1, "S", 32]), "ids": (np.int64, [1, "S"])}
    weights = dict(zip(("cos", "sin", "scale"), (*tables(16), noise(64)), strict=True))
    model = save_onnx(tmp_path / "m.onnx", nodes, shapes, ["y"], weights, 23)
    inputs = {"x": noise(1, 37, 64), "k": noise(1, 37, 32), "ids": np.arange(37)[None]}
    request = brink.compile(model, threads=1, counters=True).create_request()
    assert_close(request.infer(inputs)["y"], run_peer(model, inputs)["y"])
    steps = [step for step in request.counters() if step.kernel]
    assert {"RmsNorm", "RotaryEmbedding", "Attention"} <= {step.op for step in steps}
    assert not [step for step in steps if step.result and list(step.result.shape).count(37) > 1]
