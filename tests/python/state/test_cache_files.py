"""A growing state in the files that brink writes."""

import numpy as np
import onnxruntime
import pytest
from cache_models import FORMS, ByHand, decoder
from onnx.helper import make_node

import brink
from ir.ir_peer import openvino
from support import assert_close, save_onnx


def converted(form, path):
    brink.load(decoder(form).SerializeToString()).with_state("auto").save(path)
    return path


def follow(form, infer, reset):
    expected = ByHand(decoder(form))
    for batch in (2, 1):
        reset(), expected.reset(batch)
        for seed, count in enumerate([3, 1, 2]):
            feed = expected.feed(count, seed)
            assert_close(infer(feed), expected(feed))
    return expected


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["m.xml", "m.onnx"])
def test_brink_reads_it_back(form, name, tmp_path):
    model = brink.load(converted(form, tmp_path / name))
    request = (model if name == "m.xml" else model.with_state("auto")).compile().create_request()
    expected = follow(form, request, request.reset_state)
    request.truncate_state(2), expected.truncate(2)
    assert_close(request(expected.feed(1)), expected(expected.feed(1)))


@pytest.mark.parametrize("form", ["plain", "merged"])
def test_onnxruntime_runs_it_with_each_output_fed_to_its_input(form, tmp_path):
    session, expected = onnxruntime.InferenceSession(converted(form, tmp_path / "m.onnx")), ByHand(decoder(form))
    cache = list(expected.cache.values())
    for count in (3, 1, 1):
        feed = expected.feed(count)
        given = {f"{name}.in": value for name, value in zip(expected.cache, cache, strict=True)}
        y, *cache = session.run(["y", *(f"{name}.out" for name in expected.cache)], feed | given)
        assert_close(y, expected(feed))


@pytest.mark.peers
@pytest.mark.parametrize("form", FORMS)
def test_openvino_runs_it(form, tmp_path):
    path = converted(form, tmp_path / "m.xml")
    compiled = (
        openvino().Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"})
    )
    request = compiled.create_infer_request()
    expected = follow(form, lambda feed: request.infer(feed)["y"], request.reset_state)
    for state in request.query_state():
        assert_close(np.array(state.state.data), expected.cache[state.name])


@pytest.mark.parametrize("runtime", ["brink", pytest.param("openvino", marks=pytest.mark.peers)])
@pytest.mark.parametrize("dtype", [np.int64, np.float16])
def test_a_type_that_openvino_keeps_as_another(dtype, runtime, tmp_path):
    nodes = [make_node("Concat", ["past", "x"], ["present"], axis=1), make_node("Neg", ["present"], ["y"])]
    inputs = {"x": (dtype, ["batch", "length"]), "past": (dtype, ["batch", "past"])}
    source = save_onnx(tmp_path / "m.onnx", nodes, inputs, ["y", "present"])
    brink.load(source).with_state("auto").save(tmp_path / "m.xml")
    if runtime == "brink":
        request = brink.load(tmp_path / "m.xml").compile().create_request()
    else:
        request = openvino().Core().compile_model(tmp_path / "m.xml", "CPU").create_infer_request()
    x = np.arange(6, dtype=dtype).reshape(2, 3)
    request.infer({"x": x[:, :2].copy()})
    assert_close(request.infer({"x": x[:, 2:].copy()})["y"], -x, 0)
