"""The models of the drop-in tests, and a way to run a script on brink with only its imports changed."""

import re
from pathlib import Path

import onnx
from onnx.helper import make_node

from support import ROOT, noise, save_onnx


def write_models(folder):
    from docs.stand_ins import classifier  # It needs Pillow, which PyTorch's environment lacks.

    model = onnx.load(classifier(folder / "classifier.onnx", size=8))
    onnx.helper.set_model_props(model, {"labels": "ten"})
    onnx.save(model, folder / "classifier.onnx")
    nodes = [
        make_node("Add", ["sum_in", "x"], ["sum_out"], name="add"),
        make_node("Neg", ["sum_out"], ["y"], name="neg"),
    ]
    save_onnx(folder / "sum.onnx", nodes, {"x": [1, 2], "sum_in": [1, 2]}, ["y", "sum_out"])


def look_ahead_model(path):
    """Input 'audio' f32[1,2,T]; the output is two frames late."""
    nodes = [make_node("Conv", ["audio", "w"], ["filtered"], pads=[2, 2]), make_node("Tanh", ["filtered"], ["sound"])]
    return save_onnx(path, nodes, {"audio": [1, 2, "T"]}, ["sound"], {"w": noise(3, 2, 5) / 4})


def run_script(name, on_brink):
    """Returns the script's global names."""
    path = Path(__file__).with_name("scripts") / name
    code = path.read_text()
    if on_brink:
        code, count = re.subn(r"^(import|from) (openvino|onnxruntime)\b", r"\1 brink.\2", code, flags=re.MULTILINE)
        assert count > 0
    names = {"__name__": path.stem}
    exec(compile(code, path, "exec"), names)
    return names


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
