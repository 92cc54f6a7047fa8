"""Single operators as IR for an old OpenVINO: those of test_ir_from_onnx.py, and those that a target rewrites."""

import numpy as np
import onnxruntime
import pytest
from test_ir_from_onnx import OPERATORS, one

from support import noise, save_onnx

TARGETS = {"openvino-2021.4": (10, 7), "openvino-2022.3": (11, 10)}
ROWS = {"x": noise(3, 5)}
NIBBLES = np.arange(3, 227, 7, dtype=np.uint8).reshape(4, 1, 8)
BOXES = np.float32([[[0, 0, 1, 1], [0, 0.1, 1, 1.1], [2, 2, 3, 3]]])

REWRITTEN = [
    one("GroupNormalization", noise(4), noise(4, seed=1), num_groups=2),
    one("Gelu"),
    one("Softmax", axis=-2),
    one("Gather", inputs=ROWS | {"at": np.int32([-1, 2, -5])}, axis=-1, id="Gather-computed"),
    one("GatherElements", inputs=ROWS | {"at": np.int32([[-1, 2], [0, -5]])}, axis=1),
    one("GatherND", [[-1, 2], [0, -5]], inputs=ROWS),
    one("GatherND", [[[-1], [2], [0], [1]]] * 2, batch_dims=2),
    one("ScatterElements", [[-1, 0]], noise(1, 2), inputs=ROWS, axis=1),
    one("ScatterND", [[-1, -2], [0, 1]], noise(2), inputs=ROWS, id="ScatterND-replace"),
    one("Slice", [1, -4], [2**63 - 1, -1], [-1, 1], [2, 1], id="Slice-forwards"),
    one("Slice", [-9, 9], [-99, 1], [1, 2], [-1, -2], id="Slice-from-beyond"),
    one("Pad", [0, 0, -1, 2, 0, 0, 3, -2], mode="reflect"),
    one("MaxPool", kernel_shape=[1, 1], strides=[3, 3], ceil_mode=1),
    one("AveragePool", kernel_shape=[2, 2], strides=[3, 3], pads=[0, 1, 1, 1], ceil_mode=1),
    one("Mul", np.int8(7), inputs={"x": np.int8([-128, -20, 3, 100])}),
    one("DFT", None, 1, inputs={"x": noise(2, 8, 1)}, onesided=1),
    one("Resize", None, [1, 1, 2.0, 2], mode="linear", id="Resize-twice"),
    one("Resize", None, None, [2, 4, 9, 4], mode="cubic", id="Resize-cubic"),
    one("ArgMax", inputs={"x": np.float32([[1, 3] * 20, [2, 2] * 20])}, axis=1, id="ArgMax-kept"),
    one("Min", np.uint8([1, 200, 7]), inputs={"x": np.uint8([3, 250, 0])}),
    one(
        "Resize",
        None,
        [1, 1, 2.0, 2],
        inputs={"x": np.arange(24, dtype=np.uint8).reshape(1, 2, 3, 4)},
        id="Resize-bytes",
    ),
    one(
        "MatMulNBits",
        NIBBLES,
        noise(4),
        inputs={"x": noise(2, 16)},
        domain="com.microsoft",
        K=16,
        N=4,
        bits=4,
        block_size=16,
        id="MatMulNBits",
    ),
    one("Trilu", 9, inputs=ROWS, upper=0),
    one("NonMaxSuppression", np.float32([[[0.9, 0.8, 0.7]]]), [3], [0.5], inputs={"x": BOXES}),
    one("Unique", inputs=ROWS),
    one("GridSample", noise(2, 3, 3, 2)),
]

#: What each target has no way to express, and a word of the refusal.
NOWHERE = {
    "Unique": "has no Unique",
    "AveragePool-[2, 2]-[2, 1]": "AvgPool of opset 16",
    "ScatterND-add": "ScatterNDUpdate of opset 15",
}
REFUSED = {
    "openvino-2022.3": NOWHERE,
    "openvino-2021.4": NOWHERE
    | {
        "NonMaxSuppression": "depends on the data",
        "NonZero": "depends on the data",
        "GridSample": "GridSample of opset 9",
        "MaxPool-[1, 2]-[3, 2]-[2, 2]-1": "MaxPool of opset 8",
    },
}


def operator_cases():
    """Parameters `target` and `case`, less those that are refused."""
    return [
        pytest.param(target, case, id=f"{target}-{case.id}")
        for target in TARGETS
        for case in OPERATORS + REWRITTEN
        if case.id not in REFUSED[target]
    ]


def source_of(case, folder):
    """The model with fixed sizes, its inputs, and ONNX Runtime's outputs."""
    node, inputs, weights, _ = case.values
    shapes = {name: (array.dtype, array.shape) for name, array in inputs.items()}
    source = save_onnx(folder / "m.onnx", [node], shapes, list(node.output), weights, opset=21)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    results = onnxruntime.InferenceSession(source, options).run(None, inputs)
    return source, inputs, dict(zip(node.output, results, strict=True))
