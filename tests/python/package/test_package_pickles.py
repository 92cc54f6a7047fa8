"""Streams, and moving models and streams between processes."""

import copy
import multiprocessing
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import package_models as models
import pytest

import brink
from support import assert_close, noise, pitfall_cases

SOUND, GAIN = noise(1, 2, 23), np.float32([3])


def moved(thing):
    return pickle.loads(pickle.dumps(thing))


def finish(stream, start):
    return stream.push(SOUND[..., start:]), stream.flush()


def assert_whole(path, *parts):
    y, level = models.by_onnxruntime(path, x=SOUND, gain=GAIN)
    assert_close(np.concatenate([part[0] for part in parts], axis=2), y)
    assert all(part[1] is None for part in parts[:-1])
    assert_close(parts[-1][1], level)


@pytest.mark.parametrize("split", [0, 3, 4, 10, 23])
def test_a_stream_moves_at_any_frame(tmp_path, split):
    path = models.filters(tmp_path)
    stream, gain = brink.stream(path, {"x": 2}, chunk=4), GAIN.copy()
    first = stream.push(SOUND[..., :split], gain)
    gain[:] = 0
    other = brink.stream(path, {"x": 2}, 4, "REFERENCE")
    other.restore(stream.snapshot())
    for going_on in [moved(moved(stream)), copy.copy(stream), other, stream]:
        assert_whole(path, first, *finish(going_on, split))
    with pytest.raises(brink.InvalidArgumentError, match="the stream has ended"):
        moved(stream).push(SOUND)
    stream.reset()
    assert_whole(path, *finish(stream, 0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "has version 2"),
        ({"steps": -1}, "its 'steps' cannot be"),
        ({"steps": 1}, "did not take 4 frames each"),
        ({"phase": 3}, "its 'phase' cannot be"),
        ({"waiting/x": noise(1, 3, 2)}, "its 'waiting/x' cannot be"),
        ({"output/level": None}, "lacks 'output/level'"),
        ({"state/other": GAIN}, "has 'state/other' too"),
    ],
)
def test_a_wrong_snapshot_changes_nothing(tmp_path, change, message):
    path = models.filters(tmp_path)
    stream = brink.stream(path, {"x": 2}, chunk=4)
    first = stream.push(SOUND[..., :10], GAIN)
    with pytest.raises(brink.Error, match=message):
        stream.restore({key: value for key, value in (stream.snapshot() | change).items() if value is not None})
    assert_whole(path, first, *finish(stream, 10))


def test_a_pickle_of_version_1(tmp_path):
    """The stream of the test above, after its first push."""
    path = models.filters(tmp_path)
    first = brink.stream(path, {"x": 2}, chunk=4).push(SOUND[..., :10], GAIN)
    assert_whole(
        path, first, *finish(pickle.loads((Path(__file__).parent / "fixtures/stream_1.pickle").read_bytes()), 10)
    )


@pytest.mark.parametrize("method", ["spawn", "fork"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_stream_goes_on_in_another_process(tmp_path, method):
    path = models.filters(tmp_path)
    stream = brink.stream(path, {"x": 2}, chunk=4, threads=2)
    first = stream.push(SOUND[..., :10], GAIN)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_whole(path, first, *pool.apply_async(finish, (stream, 10)).get(60))
        with pytest.raises(brink.FileError, match="absent"):
            pool.apply_async(brink.load, ("absent",)).get(60)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_restarts_and_replaces_what_it_inherits(tmp_path):
    path, x = models.dense(tmp_path), noise(3, 4)

    def started(request):
        request.start(x)
        request.wait()
        assert_close(request.outputs["y"], models.dense_of(x))
        return request

    def child():
        started(requests[0])
        # The new threads get the stacks, and so the handles, of the parent's.
        requests[:] = [started(brink.compile(path, threads=2).create_request())]
        started(requests[0])

    requests = [started(brink.compile(path, threads=2).create_request()) for _ in range(2)]
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.parametrize("form", ["onnx", "external", "ir", "bytes"])
def test_a_pickle_needs_no_file(tmp_path, form):
    (folder := tmp_path / "source").mkdir()
    path = models.dense(folder)
    if form == "external":
        (folder / "data").mkdir()
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="data/weights", size_threshold=0)
    if form == "ir":
        path = brink.convert(path, folder / "dense.xml").files[0]
    model = brink.load(path.read_bytes() if form == "bytes" else path, inputs={"x": [None, 4]}).with_batch(2)
    compiled = model.compile("REFERENCE", counters=True)
    for file in folder.rglob("*"):
        if file.is_file():
            file.write_bytes(b"written over")
    shutil.rmtree(folder)

    x = noise(2, 4)
    assert_close(model.compile()(x), models.dense_of(x))
    assert (moved(model).format, moved(model).inputs) == (model.format, model.inputs)
    assert_close(moved(moved(model)).compile()(x), models.dense_of(x))
    assert_close((again := moved(compiled))(x), models.dense_of(x))
    assert again.request.counters()[0].device == "REFERENCE"


def test_state_goes_along(tmp_path):
    model = brink.load(models.accumulator(tmp_path)).with_state([brink.StatePair("total", "next", "sum")]).compile()
    request = model.create_request()
    model([1, 1]), request([5, 5])
    assert (moved(model)([1, 1])[0], moved(request)([1, 1])[0]) == (-2, -6)
    assert moved(request).get_states().keys() == {"sum"}


def test_a_streaming_model_stays_one(tmp_path):
    form = moved(brink.load(models.filters(tmp_path)).streaming({"x": 2}, 4))
    assert (form.info.chunk, form.info.outputs[0].delay, form.info.inputs[1].axis) == (4, 2, None)
    stream = moved(brink.compile(form)).create_stream()
    assert_whole(models.filters(tmp_path), stream.push(SOUND, GAIN), stream.flush())


@pytest.mark.parametrize("case", pitfall_cases(lambda case: case.runs_whole))
def test_pitfalls_after_a_move(case):
    case.check(moved(brink.compile(case.model)).infer(case.inputs()))
