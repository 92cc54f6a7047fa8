"""Custom operators as Python functions."""

import pickle

import numpy as np
import package_models as models
import pytest
from onnx.numpy_helper import from_array

import brink
from support import assert_close, noise


@brink.operator("Swish")
def swish(x, beta=1.0):
    return x / (1 + np.exp(-beta * x))


def compiled(path, *extensions, device="CPU"):
    return brink.load(path, extensions=extensions).compile(device)


@pytest.mark.parametrize("device", ["CPU", "REFERENCE"])
def test_attributes_that_it_names_are_passed(tmp_path, device):
    x = noise(2, 3)
    model = compiled(models.custom(tmp_path, beta=2.0, comment="unused"), swish, device=device)
    assert_close(model(x), x / (1 + np.exp(-2 * x)))
    assert_close(pickle.loads(pickle.dumps(model))(x), swish(x, 2))


def test_every_kind_of_attribute_and_an_absent_input(tmp_path):
    seen = {}

    @brink.operator("Look", domain="example")
    def look(x, absent, z, **attributes):
        seen.update(attributes, absent=absent)
        x += z
        return x

    attributes = {"count": 3, "rate": 0.5, "mode": "é", "sizes": [1, 2], "rates": [0.5], "modes": ["a", "b"]}
    path = models.custom(tmp_path, "Look", ["x", "", "z"], table=from_array(np.int32([7, 8])), **attributes)
    x = noise(2, 3)
    assert_close(compiled(path, look)(x, x), 2 * noise(2, 3))
    assert_close(x, noise(2, 3))
    assert seen.pop("table").tolist() == [7, 8]
    assert seen == {**attributes, "absent": None}


def test_inference_of_several_outputs_with_open_sizes(tmp_path):
    def shapes(x):
        return brink.TensorSpec(x.dtype, x.shape[::-1]), brink.TensorSpec(np.int64, [None])

    @brink.operator("Survey", infer=shapes)
    def survey(x):
        return x.T, np.flatnonzero(x > 0)

    model = compiled(models.custom(tmp_path, "Survey", outputs=["turned", "places"], shape=["rows", 3]), survey)
    for x in [noise(2, 3), noise(5, 3)]:
        turned, places = model(x)
        assert_close(turned, x.T)
        assert places.tolist() == np.flatnonzero(x > 0).tolist()


def test_it_runs_in_the_background(tmp_path):
    request, x = compiled(models.custom(tmp_path), swish).create_request(), noise(2, 3)
    request.start(x)
    request.wait()
    assert_close(request.outputs["y"], swish(x))


def test_its_exception_is_the_cause_of_one_that_names_the_node(tmp_path):
    @brink.operator("Swish")
    def failing(x):
        raise raised

    model, raised = compiled(models.custom(tmp_path), failing), LookupError("no table")
    with pytest.raises(brink.Error, match=r"custom.onnx: .*'mine'.*LookupError: no table") as caught:
        model(noise(2, 3))
    assert caught.value.__cause__ is raised
    raised = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        model(noise(2, 3))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.astype(np.float64), r"gives f64\[2,3\] as its output 0"),
        (lambda x: x[0], r"gives f32\[3\]"),
        (lambda x: None, "must be an array of real numbers, but is given a NoneType"),
        (lambda x: (), "must give 1 tensors"),
        (lambda x, y: x, "missing 1 required positional argument"),
    ],
)
def test_wrong_results(tmp_path, function, message):
    with pytest.raises(brink.Error, match=message):
        compiled(models.custom(tmp_path), brink.operator("Swish")(function))(noise(2, 3))


def test_wrong_use_of_the_decorator(tmp_path):
    with pytest.raises(TypeError, match="the name that the operator has"):
        brink.operator(swish)
    with pytest.raises(brink.InvalidArgumentError, match="is not an operator"):
        compiled(models.custom(tmp_path), lambda x: x)
    with pytest.raises(brink.Error, match=r"infer must return a brink\.TensorSpec"):
        compiled(models.custom(tmp_path), brink.operator("Swish", infer=lambda x: x.shape)(lambda x: x))
    with pytest.raises(brink.Error, match=r"absent\.so"):
        compiled(models.custom(tmp_path), tmp_path / "absent.so")
