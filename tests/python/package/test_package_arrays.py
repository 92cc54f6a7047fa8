"""How arrays go in and come out."""

import array
import gc
import types
import weakref

import ml_dtypes
import numpy as np
import package_models as models
import pytest

import brink
from support import noise

TYPES = ["float32", "float64", "float16", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


@pytest.mark.parametrize("dtype", [*TYPES, "bool", "longlong", ml_dtypes.bfloat16])
def test_each_type_goes_through(tmp_path, dtype):
    model = brink.compile(models.identity(tmp_path, dtype))
    x = np.arange(6).reshape(2, 3).astype(dtype)
    assert model.inputs[0].dtype == model(x).dtype == x.dtype
    assert model(x).tobytes() == x.tobytes()


@pytest.mark.parametrize(
    "change",
    [
        np.transpose,
        np.asfortranarray,
        unaligned,
        lambda x: x[::-1, ::2],
        lambda x: x[:0],
        lambda x: np.broadcast_to(x[:1], (3, 6)),
        lambda x: x.astype(">f4"),
    ],
)
def test_any_layout_gives_the_right_answer(tmp_path, change):
    x = change(noise(4, 6))
    np.testing.assert_array_equal(brink.compile(models.identity(tmp_path))(x), x)


def test_dlpack_buffers_lists_and_numbers(tmp_path):
    x = noise(4, 6)
    model = brink.compile(models.identity(tmp_path))
    np.testing.assert_array_equal(model(OnlyDLPack(x.T)), x.T)
    np.testing.assert_array_equal(model(memoryview(x)), x)
    assert model([[1, 2.5]]).tolist() == [[1, 2.5]]
    assert brink.compile(models.identity(tmp_path, np.int32, ["n"]))(array.array("i", [4, 5])).tolist() == [4, 5]
    count = brink.compile(models.identity(tmp_path, np.uint8, []))
    assert count(7) == count(np.uint8(7)) == 7
    with pytest.raises(brink.InvalidArgumentError, match=r"must be u8\[\], but is given f64"):
        count(7.5)
    with pytest.raises(OverflowError):
        count(256)
    counts = brink.compile(models.identity(tmp_path, np.uint8, ["n"]))
    assert counts([np.int64(255), 3]).tolist() == [255, 3]
    with pytest.raises(OverflowError):
        counts([np.int64(300)])


@pytest.mark.parametrize("wrap", [lambda x: x, OnlyDLPack])
def test_an_input_is_not_copied(tmp_path, wrap):
    request = brink.compile(models.identity(tmp_path)).create_request()
    x = np.zeros((2, 2), np.float32)
    request.set_inputs(wrap(x))
    x += 3
    assert request().tolist() == [[3, 3], [3, 3]]


def test_an_input_lives_as_long_as_it_is_needed(tmp_path):
    request = brink.compile(models.identity(tmp_path)).create_request()
    x = np.ones((2, 2), np.float32)
    watch = weakref.ref(x)
    request.set_inputs(x)
    del x
    assert request().sum() == 4
    del request
    assert watch() is None


@pytest.mark.parametrize("device", ["CPU", "REFERENCE"])
def test_a_model_lets_go_of_the_inputs_of_a_call(tmp_path, device):
    model = brink.compile(models.pair(tmp_path), device)
    a = np.ones(2, np.float32)
    watch = weakref.ref(a)
    results = model.infer({"a": a, "b": a})
    del a
    assert watch() is None
    assert results["sum"].tolist() == [2, 2]


@pytest.mark.parametrize("device", ["CPU", "REFERENCE"])
def test_results_are_the_callers_own(tmp_path, device):
    model = brink.compile(models.identity(tmp_path), device)
    x = np.zeros((1, 2), np.float32)
    results = []
    for step in range(5):
        x[:] = step
        results.append(model(x)[0])
    results[4] += 10
    del model
    gc.collect()
    assert [result[0] for result in results] == [0, 1, 2, 3, 14]
    assert x[0, 0] == 4


def test_ways_to_name_inputs(tmp_path):
    model = brink.compile(models.pair(tmp_path))
    a, b = np.float32([5, 7]), np.float32([1, 2])
    for total, difference in [
        model(a, b),
        model(b=b, a=a),
        model(a, b=b),
        model({"b:0": b, 0: a}),
        model(types.MappingProxyType({"a": a, "b": b})),
        model.infer(a, b).values(),
    ]:
        assert (total.tolist(), difference.tolist()) == ([6, 9], [4, 5])
    assert list(model.infer(a, b)) == ["sum", "difference"]
    np.savez(tmp_path / "inputs.npz", a=a, b=b)
    with np.load(tmp_path / "inputs.npz") as archive:
        assert model(archive)[0].tolist() == [6, 9]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, a: model(a), "no value was given for the input 'b'"),
        (lambda model, a: model(a, a, a), "3 inputs are given, but the model has 2"),
        (lambda model, a: model(a, a=a), "input 'a' is given twice"),
        (lambda model, a: model(a, c=a), "there is no input 'c'; the model's inputs are 'a'"),
        (lambda model, a: model({2: a}), "there is no input 2"),
        (lambda model, a: model(a, a.astype(float)), r"pair.onnx: input 'b' must be f32\[2\], but is given f64\[2\]"),
        (lambda model, a: model(a, a[:1]), r"but is given f32\[1\]"),
        (lambda model, a: model(a, None), "input 'b' must be an array of real numbers, but is given a NoneType"),
        (lambda model, a: model(a, "b.npy"), "but is given a str"),
        (lambda model, a: model(a, a * 1j), "of complex64"),
    ],
)
def test_wrong_inputs(tmp_path, call, message):
    model, a = brink.compile(models.pair(tmp_path)), np.float32([5, 7])
    model(a, a)
    with pytest.raises(brink.InvalidArgumentError, match=message):
        call(model, a)
    assert model(a, a)[0].tolist() == [10, 14]
