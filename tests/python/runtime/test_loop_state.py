"""What LowLatency2 keeps of a loop."""

import numpy as np
from onnx import TensorProto, helper
from onnx.helper import make_node

from support import save_onnx


def test_a_loop_keeps_an_integer_sum_and_restarts_its_counter(brink):
    names = ("sum", "count", "item", "new_sum", "new_count", "sums", "counts")
    ports = {name: helper.make_tensor_value_info(name, TensorProto.INT64, []) for name in names}
    nodes = [make_node("Add", ["sum", "item"], ["new_sum"]), make_node("Add", ["count", "one"], ["new_count"])]
    nodes += [make_node("Identity", ["new_sum"], ["sums"]), make_node("Identity", ["new_count"], ["counts"])]
    body = helper.make_graph(nodes, "body", [ports[name] for name in names[:3]], [ports[name] for name in names[3:]])
    scan = make_node("Scan", ["zero", "zero", "x"], ["a", "b", "y", "places"], body=body, num_scan_inputs=1)
    model = save_onnx(brink.folder / "m.onnx", [scan], {"x": (np.int64, [3])}, ["y", "places"], {"zero": 0, "one": 1})
    steps = brink.run(model, {"x": np.arange(6).reshape(2, 3)}, "--transform", "LowLatency2", command="stream")
    assert steps["y"].ravel().tolist() == np.cumsum(range(6)).tolist()
    assert steps["places"].ravel().tolist() == [1, 2, 3, 1, 2, 3]
