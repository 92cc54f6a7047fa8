"""Runs the ```python blocks of a page in order."""

import re

import numpy as np
import package_models as models
import pytest

from docs.stand_ins import classifier
from support import ROOT, assert_close, noise


@pytest.mark.filterwarnings("ignore::brink.Notice")
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    classifier(tmp_path / "model.onnx")
    models.accumulator(tmp_path), models.custom(tmp_path), models.convolutions(tmp_path).rename("filter.onnx")
    image, sound = noise(1, 3, 224, 224), noise(1, 2, 16)
    names = {"image": image, "sound": sound, "photo": np.zeros((1, 224, 224, 3), np.uint8), "samples": [image, -image]}
    for block in re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL):
        exec(block, names)
    assert_close(names["scores"], models.by_onnxruntime("model.onnx", image=image)[0])
    if page != "README.md":
        assert_close(np.concatenate(names["parts"], axis=2), models.by_onnxruntime("filter.onnx", x=sound)[0])
