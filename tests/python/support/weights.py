"""Models whose layers each read weights in another encoding, and are checked against ONNX Runtime."""

import itertools
import subprocess
import sys

import numpy as np
import onnxruntime
from onnx import TensorProto
from onnx.helper import make_node, tensor_dtype_to_np_dtype

import brink as package
from support.compare import assert_close
from support.models import noise, save_onnx
from support.tool import PROGRAM

K, N = 160, 136
BF16 = tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
ROWS = [1, 3, 4, 5, 130, 2]


def plain_session(path):
    """ONNX Runtime without its optimiser, which would round the activations of a product with integer weights."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


class Model:
    """Each method adds nodes, and returns the name of the result, which the last node has too."""

    def __init__(self):
        self.nodes, self.weights, self.kernels = [], {}, {}
        self.random = np.random.default_rng(1)
        self.numbers = itertools.count()

    def name(self, value):
        if isinstance(value, str):
            return value
        self.weights[name := f"c{len(self.weights)}"] = value
        return name

    def add(self, op, *inputs, **attributes):
        name = f"{op}{next(self.numbers)}"
        self.nodes.append(make_node(op, [self.name(value) for value in inputs], [name], name, **attributes))
        return name

    def microsoft(self, op, *inputs, **attributes):
        return self.add(op, *inputs, domain="com.microsoft", **attributes)

    def floats(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32) / 8

    def halves(self, *shape, dtype=np.float16):
        return self.add("Cast", self.floats(*shape).astype(dtype), to=TensorProto.FLOAT)

    def integers(self, shape, dtype):
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def scales(self, shape):
        return self.random.uniform(0.001, 0.002, shape).astype(np.float32)

    def bytes(self, shape, scales=(), dtype=np.int8, has_zero_points=False, **attributes):
        zero_points = [self.integers(scales, dtype)] if has_zero_points else []
        return self.add(
            "DequantizeLinear", self.integers(shape, dtype), self.scales(scales), *zero_points, **attributes
        )

    def expect(self, reads, name):
        """`name` is an output, and its step `reads` weights of f16, bf16, bytes or 4 bits; or None for floats."""
        self.kernels[name] = reads

    def check(self, folder, inputs, feeds, tolerance=2e-6):
        path = save_onnx(folder / "model.onnx", self.nodes, inputs, list(self.kernels), self.weights, opset=21)
        session = plain_session(path)
        request = package.compile(path, counters=True).create_request()
        for feed in feeds:
            results = request.infer(feed)
            for name, expected in zip(self.kernels, session.run(None, feed), strict=True):
                assert_close(results[name], expected, tolerance, name)
        steps = [counter for counter in request.counters() if counter.status == "executed"]
        for name, reads in self.kernels.items():
            kernels = " ".join(step.kernel for step in steps if name in step.origins and step.op != "Reorder")
            assert kernels and (f"_{reads}_weights" in kernels if reads else "_weights" not in kernels), (name, kernels)
        return steps


def check_rows(model, folder):
    return model.check(folder, {"x": ["rows", K]}, [{"x": noise(rows, K)} for rows in ROWS])


# A child's peak starts at its parent's, so a small process has to stand between pytest and the tool.
MEASURE = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"


def peak_megabytes(*arguments):
    """Of one call of the tool."""
    return int(subprocess.check_output([sys.executable, "-c", MEASURE, PROGRAM, *arguments]).split()[-1]) / 1024
