"""The stamp that pairs a model with its external data. The fixture is y = 2 * x, written with a low size limit."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from support import noise

X = noise(300)


@pytest.fixture
def pair(tmp_path):
    return [
        Path(shutil.copy(path, tmp_path)) for path in sorted((Path(__file__).parent / "fixtures").glob("stamp_1.*"))
    ]


def store_anew(model):
    loaded = onnx.load(model)
    Path(f"{model}.data").unlink()
    onnx.save(loaded, model, save_as_external_data=True, location=f"{model.name}.data")


def test_brink_and_other_tools_open_the_pair(brink, pair):
    onnx.checker.check_model(pair[0], full_check=True)
    assert np.array_equal(onnxruntime.InferenceSession(pair[0]).run(None, {"x": X})[0], 2 * X)
    assert np.array_equal(brink.run(pair[0], {"x": X})["y"], 2 * X)
    store_anew(pair[0])
    assert np.array_equal(brink.run(pair[0], {"x": X})["y"], 2 * X)


@pytest.mark.parametrize("kept", [0, 1], ids=["model", "data"])
def test_a_half_with_a_stamp_does_not_go_with_one_without(brink, pair, kept):
    stamped = pair[kept].read_bytes()
    store_anew(pair[0])
    pair[1].write_bytes(pair[1].read_bytes() * 8)
    pair[kept].write_bytes(stamped)
    brink.refuses("inspect", pair[0], saying="stamp_1.onnx.data is not the weights file that was written with it")


def test_a_later_version_is_refused_by_name(brink, pair):
    for path in pair:
        path.write_bytes(path.read_bytes().replace(b"brink-weights-1", b"brink-weights-2"))
    brink.refuses("run", pair[0], saying=["brink-weights-2", "later version"])
