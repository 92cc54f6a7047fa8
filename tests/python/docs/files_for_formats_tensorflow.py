import shutil

from support import ROOT
from tensorflow_formats.text_graph import const, node, placeholder, save


def write_files(folder, brink):
    shutil.copytree(ROOT / "tests/python/tensorflow_formats/fixtures/dense", folder / "saved")
    nodes = [
        placeholder("image", 1, -1, -1, 3),
        placeholder("is_training", dtype="DT_BOOL"),
        const("weights", [1, 1, 3, 2], "float_val: 0.5"),
        node("features", "Conv2D", "image", "weights", strides="list { i: [1, 1, 1, 1] }", padding='s: "SAME"'),
        node("fork", "Switch", "features", "is_training"),
        node("scores", "Merge", "fork", "fork:1"),
    ]
    save(folder, *nodes).rename(folder / "frozen.pbtxt")
