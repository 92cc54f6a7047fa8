import json

import files_for_formats_old_ir
import files_for_formats_tensorflow

from tensorflow_formats.text_graph import const, node, placeholder, save


def write_yolo_files(folder):
    nodes = [
        placeholder("inputs", -1, 8, 8, 3),
        const("weights", [1, 1, 3, 18], "float_val: 0.5"),
        node("head", "Conv2D", "inputs", "weights", strides="list { i: [1, 1, 1, 1] }", padding='s: "SAME"'),
        const("sizes", [3], "int_val: [-1, 192, 6]", dtype="DT_INT32"),
        node("Reshape", "Reshape", "head", "sizes"),
    ]
    save(folder, *nodes).rename(folder / "yolo_v3.pb")
    given = {"classes": 1, "coords": 4, "num": 3, "masks": [[0, 1, 2]], "entry_points": ["Reshape"]}
    (folder / "yolo_v3.json").write_text(json.dumps([{"id": "TFYOLOV3", "custom_attributes": given}]))


def write_files(folder, brink):
    files_for_formats_old_ir.write_files(folder, brink)
    files_for_formats_tensorflow.write_files(folder, brink)
    write_yolo_files(folder)
