import subprocess
import sys

import numpy as np
from extension_support import custom, save_model
from onnx import numpy_helper
from onnx.helper import make_node

from support import noise
from tensorflow_formats import text_graph


def make_test(folder):
    command = ["make", "-C", folder, "test", f"PYTHON={sys.executable}", "CXXFLAGS=-Wall -Wextra -Werror"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def assert_passes(folder):
    done = make_test(folder)
    assert done.returncode == 0, done.stderr
    assert "Ran 2 tests" in done.stderr
    assert "skipped" not in done.stderr


def test_the_project_builds_and_its_test_can_fail(brink):
    attributes = {"class": 1, "gain": 0.5, "sizes": [1, 2], "mode": 'a"\n', "table": numpy_helper.from_array(noise(2))}
    nodes = [
        make_node("Relu", ["x"], ["r"]),
        custom("MyOp2D", ["r", "k"], ["a", "b"], **attributes),
        custom("MyOp2D", ["a", "k"], ["y", "c"], "second", **{"class": 1.5}),
    ]
    shape, small = ["n", 3, 4], (np.int32, ["n", 5])
    declared = {"a": shape, "y": shape, "b": small, "c": small}
    model = save_model(brink.folder, nodes, {"x": shape}, ["y", "b"], declared, {"k": np.int64([7])})
    folder = brink.folder / brink.json("new-op", model, "myop2d")["folder"]
    assert_passes(folder)

    x = noise(2, 3, 4)
    result = brink.run(model, {"x": x}, "-l", folder / "libmy_op2d.so")
    np.testing.assert_array_equal(result["y"], np.maximum(x, 0))
    assert result["b"].shape == (2, 5)

    kernel = folder / "my_op2d.cl"
    kernel.write_text(kernel.read_text().replace("? input0[i]", "? input0[i] * ATTR_GAIN"))
    assert "FAIL: test_gpu" in make_test(folder).stderr
    brink.refuses("new-op", model, "MyOp2D", saying="my_op2d: it exists")
    assert "ATTR_GAIN" in kernel.read_text()


def test_a_node_with_an_awkward_type_and_no_declared_shape(brink):
    node = text_graph.node("y", '3<\\"Op\\">', "x")
    model = text_graph.save(brink.folder, text_graph.placeholder("x", -1, 4, dtype="DT_INT32"), node)
    brink("new-op", "-m", model, "y", "-o", "a folder/op")
    assert_passes(brink.folder / "a folder/op")


def test_a_wrong_operator_is_answered_with_those_that_are_missing(brink):
    model = save_model(brink.folder, [custom("Mine")], {"x": [2]})
    brink.refuses("new-op", model, "Other", saying=["no operator or node 'Other'", "'Mine'"])
    brink.refuses("new-op", model, saying="no operator is given")
