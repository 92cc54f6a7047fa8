import pickle
import re

import numpy as np
import onnx
import pytest
from cache_models import FORMS, HEAD, HEADS, WIDTH, ByHand, decoder
from onnx.helper import make_node

import brink as package
from benchmarks.open_models import decoder as language_model
from support import ROOT, assert_close, assert_outputs_close, noise, save_onnx

pytestmark = pytest.mark.filterwarnings("ignore::brink.Notice")
KEY = "past_key_values.0.key"


def stateful(form="plain"):
    return package.load(decoder(form).SerializeToString()).with_state("auto")


def step(request, expected, count, seed=0, tolerance=1e-4):
    feed = expected.feed(count, seed)
    assert_close(request(feed), expected(feed), tolerance)


@pytest.mark.parametrize("form", FORMS)
def test_a_random_history_gives_what_the_cache_passed_by_hand_does(form, tmp_path):
    model, expected, random = stateful(form), ByHand(decoder(form)), np.random.default_rng(0)
    compiled = [model.compile(threads=1), model.compile(threads=2, counters=True), model.compile("REFERENCE")]
    requests = [one.create_request() for one in [*compiled, compiled[0]]]
    request, longest = requests[0], 0
    actions = ["token"] * 8 + ["prompt", "prompt", "fail", "cut", "copy", "copy", "set", "save", "release", "reset"]
    for seed in range(80):
        action, other = random.choice(actions), requests[random.choice(4, p=[0.4, 0.25, 0.1, 0.25])]
        if action in ("token", "prompt"):
            step(request, expected, 1 if action == "token" else random.integers(2, 70), seed)
        elif action == "fail":
            with pytest.raises(package.Error, match="index 99"):
                request(expected.feed(random.integers(1, 70), seed) | {"pick": np.full(WIDTH, 99)})
        elif action == "cut":
            length = random.integers(expected.length // 2, expected.length + 1)
            request.truncate_state(length), expected.truncate(length)
        elif action == "copy":
            other.copy_state_from(request)
            if other is not request:
                # The source goes its own way, in memory that the copy must not share.
                request.truncate_state(expected.length // 2)
                request(expected.feed(1) | ({"use_cache_branch": [expected.length > 1]} if form == "merged" else {}))
        elif action == "set":
            other.set_states(expected.cache)
        elif action == "save":
            request.save_state(tmp_path / "saved")
            other.load_state(tmp_path / "saved")
        elif action == "release":
            request.release_memory()
        else:
            request.reset_state(), expected.reset(batch=int(random.integers(1, 4)))
        request = other if action in ("copy", "set", "save") else request
        longest = max(longest, expected.length)
        assert request.state_length() == expected.length
        if expected.length > 0:
            assert_outputs_close(request.get_states(), expected.cache)
    assert longest > 64


@pytest.mark.parametrize("form", ["plain", "transposed", "staged", "merged"])
def test_a_token_moves_no_more_than_its_own_keys_and_values(form):
    request, expected = stateful(form).compile(threads=1, counters=True).create_request(), ByHand(decoder(form))
    step(request, expected, 100), step(request, expected, 1)
    request.reset_counters()
    step(request, expected, 1)
    moved = sum(counter.bytes for counter in request.counters() if counter.kernel == "copy")
    assert 0 < moved < 20 * HEADS * HEAD * 4


@pytest.mark.parametrize("device", ["GPU", "HETERO:GPU,CPU", "VPU_SIM", "HETERO:VPU_SIM,CPU"])
def test_other_devices_copy_and_are_right(device):
    for form in ["plain", "merged"]:
        request, expected = stateful(form).compile(device).create_request(), ByHand(decoder(form))
        tolerance = 2e-2 if "SIM" in device else 1e-4
        step(request, expected, 3, 1, tolerance), step(request, expected, 1, 2, tolerance)
        request.truncate_state(3), expected.truncate(3)
        step(request, expected, 1, 3, tolerance)
        assert_outputs_close(request.get_states(), expected.cache, tolerance)


def test_a_device_that_quantises_is_calibrated_with_the_cache_growing():
    expected = ByHand(decoder())
    samples = [expected.feed(3, seed) for seed in range(4)]
    request = stateful().compile("HETERO:DSP_SIM,CPU", calibration=samples).create_request()
    for count in (3, 1, 2):
        step(request, expected, count, count, tolerance=0.1)  # Bytes, through a softmax.
    assert_outputs_close(request.get_states(), expected.cache, 0.1)


@pytest.mark.parametrize("device", ["CPU", "REFERENCE"])
@pytest.mark.parametrize("form", ["plain", "stacked", "merged"])
def test_a_step_past_the_limit_is_refused_and_nothing_is_lost(form, device, tmp_path):
    request, expected = stateful(form).compile(device, max_state_length=4).create_request(), ByHand(decoder(form))
    with pytest.raises(package.InvalidArgumentError, match="length 5, past the limit of 4"):
        request(expected.feed(5))
    step(request, expected, 3)
    with pytest.raises(package.InvalidArgumentError, match="length 5, past the limit of 4"):
        request(expected.feed(2))
    step(request, expected, 1)

    free = stateful(form).compile().create_request()
    free(ByHand(decoder(form)).feed(9))
    free.save_state(tmp_path / "long")
    for take in [
        lambda: request.copy_state_from(free),
        lambda: request.load_state(tmp_path / "long"),
        lambda: request.set_states(free.get_states()),
    ]:
        with pytest.raises(package.InvalidArgumentError, match="length 9, past the limit of 4"):
            take()
    assert_outputs_close(request.get_states(), expected.cache)


def test_a_language_model_with_masks_and_positions_takes_its_batch_from_the_first_step():
    by_hand = ByHand(language_model(1))
    request = package.load(language_model(1).SerializeToString()).with_state("auto").compile().create_request()
    for batch in (2, 1):
        request.reset_state(), by_hand.reset(batch)
        for count in (5, 1, 1):
            total = request.state_length() + count
            feed = {"input_ids": np.arange(batch * count).reshape(batch, count) + total}
            feed["attention_mask"] = np.ones((batch, total), np.int64)
            feed["position_ids"] = np.tile(np.arange(total - count, total), (batch, 1))
            assert_close(request(feed), by_hand(feed))
    assert pickle.loads(pickle.dumps(request)).state_length(KEY) == 7


def test_the_manuals_snippet_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(language_model(1), "decoder.onnx")
    (snippet,) = re.findall(r"^```python\n(.*?)^```$", (ROOT / "docs/state.md").read_text(), re.MULTILINE | re.DOTALL)
    names = {"brink": package}
    exec(snippet, names)
    chat, beam = (names[name].get_state(KEY) for name in ("chat", "beam"))
    assert (chat == beam).all(axis=(0, 1, 3)).tolist() == [True, True, True, False]


def test_wrong_calls_are_refused():
    request, expected = stateful().compile().create_request(), ByHand(decoder())
    step(request, expected, 3)
    for call, saying in [
        (lambda: request.truncate_state(4), "has the length 3, and cannot be cut back to 4"),
        (lambda: request.truncate_state(-1, KEY), "cannot be cut back to -1"),
        (lambda: request.set_state(KEY, noise(1, 3, 2, HEAD)), r"must be f32\[batch,2,past,512\]"),
        (lambda: request(expected.feed(1) | {"x": noise(2, 1, WIDTH)}), rf"state '{KEY}' as f32\[1,2,3,512\]"),
        (lambda: request.copy_state_from(stateful("stacked").compile().request), "different states"),
        (
            lambda: package.load(decoder().SerializeToString()).compile(max_state_length=4),
            "no state of the model grows",
        ),
        (lambda: package.load(decoder().SerializeToString()).compile().request.state_length(), "no state .* grows"),
    ]:
        with pytest.raises(package.InvalidArgumentError, match=saying):
            call()
    step(request, expected, 1)


def test_auto_says_what_it_paired_and_leaves_the_rest(brink):
    onnx.save(decoder("merged"), brink.folder / "merged.onnx")
    done = brink("inspect", "merged.onnx", "--state", "auto")
    assert "paired 4 caches" in done.stderr
    assert "past_key_values.0.encoder.key=present.0.encoder.key, growing along axis 2" in done.stderr
    listed = brink.json("inspect", "merged.onnx", "--state", "auto")
    assert [port["name"] for port in listed["inputs"]] == ["x", "heard", "use_cache_branch", "pick"]
    assert [port["name"] for port in listed["outputs"]] == ["y"]
    named = ",".join(f"{read}={write}" for read, write, *_ in package.load(brink.folder / "merged.onnx").cache_pairs())
    assert brink.json("inspect", "merged.onnx", "--state", named)["state"] == listed["state"]
    assert package.load(decoder("transposed").SerializeToString()).cache_pairs() == [
        ("past_key_0", "present_key_0", "", 3),
        ("past_value_0", "present_value_0", "", 2),
    ]


def test_the_tool_steps_and_checks_a_cache(brink):
    onnx.save(decoder(), brink.folder / "decoder.onnx")
    expected = ByHand(decoder())
    feeds = [expected.feed(2, seed) for seed in range(4)]
    steps = {name: np.stack([feed[name] for feed in feeds]) for name in feeds[0]}
    outputs = brink.run("decoder.onnx", steps, "--state", "auto", command="stream")
    assert_close(outputs["y"], np.stack([expected(feed) for feed in feeds]))
    brink("check", "decoder.onnx", "--state", "auto", *brink.inputs(steps))
    brink("bench", "decoder.onnx", "--state", "auto", "--max_state_length", 2, "-niter", 3, *brink.inputs(feeds[0]))
    limited = ["--state", "auto", "--max_state_length", 5, *brink.inputs(steps)]
    brink.refuses("stream", "decoder.onnx", *limited, saying="past the limit of 5")

    onnx.save(decoder("merged"), brink.folder / "merged.onnx")
    steps |= {"heard": noise(4, 1, 5, WIDTH), "use_cache_branch": np.arange(4)[:, None] > 0}
    brink("check", "merged.onnx", "--state", "auto", *brink.inputs(steps))


JOIN = make_node("Concat", ["past", "x"], ["present"], axis=1)


@pytest.mark.parametrize(
    ("nodes", "past", "pairs", "saying"),
    [
        ([JOIN], [1, 7, 4], "past=present", ["cannot grow", "fixed size along axis 1", "past[1,-1,4]"]),
        ([JOIN], [1, 7, 4], "auto", ["cannot grow", "fixed size along axis 1"]),
        ([make_node("Concat", ["x", "past"], ["present"], axis=1)], [1, "n", 4], "past=present", ["more appended"]),
        ([make_node("Concat", ["other", "x"], ["present"], axis=1)], [1, "n", 4], "past=present", ["other=present"]),
        ([make_node("Relu", ["past"], ["present"])], [1, "n", 4], "auto", ["keeps its size along axis 1", "--input"]),
        ([make_node("Tile", ["x", "twice"], ["present"])], [1, "n", 4], "auto", ["f32[1,n,4]", "its other sizes"]),
        (
            [make_node("Concat", ["past", "x"], ["joined"], axis=1), make_node("Cast", ["joined"], ["present"], to=10)],
            [1, "n", 4],
            "past=present",
            ["f16[1,", "keeps its type"],
        ),
    ],
)
def test_a_pair_that_cannot_grow_is_refused(brink, nodes, past, pairs, saying):
    inputs = {"x": [1, "t", 4], "past": past, "other": [1, "m", 4]}
    nodes = [*nodes, make_node("Concat", ["x", "past", "other"], ["y"], axis=1)]
    model = save_onnx(brink.folder / "m.onnx", nodes, inputs, ["y", "present"], {"twice": np.array([1, 1, 2])})
    brink.refuses("inspect", model, "--state", pairs, saying=saying)


def test_auto_refuses_a_model_without_caches(brink):
    model = save_onnx(brink.folder / "m.onnx", [make_node("Relu", ["x"], ["y"])], {"x": [2]}, ["y"])
    brink.refuses("inspect", model, "--state", "auto", saying=["named as a cache", "--state"])


@pytest.mark.parametrize("pairs", ["auto", {"past": "present"}])
def test_a_cache_grows_until_it_fills_its_window(pairs, tmp_path):
    nodes = [
        make_node("Concat", ["past", "x"], ["all"], axis=1),
        make_node("Slice", ["all", "start", "end", "axis"], ["present"]),
        make_node("ReduceMean", ["all"], ["y"]),
    ]
    bounds = {"start": np.int64([-3]), "end": np.int64([2**62]), "axis": np.int64([1])}
    model = save_onnx(tmp_path / "m.onnx", nodes, {"past": [1, "p"], "x": [1, "s"]}, ["y", "present"], bounds)
    compiled = package.compile(model, state=pairs)
    assert [compiled([[float(x)]]).item() for x in range(1, 7)] == [1, 1.5, 2, 2.5, 3.5, 4.5]
