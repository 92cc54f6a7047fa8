"""Builds extensions, and models with custom nodes."""

import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from support import ROOT, save_onnx

HERE = Path(__file__).parent
EXAMPLE = ROOT / "examples/warp_affine"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
_built = tempfile.TemporaryDirectory()


@functools.cache
def build(name, source, *command):
    library = Path(_built.name) / name
    subprocess.run([*command, "-shared", "-fPIC", "-I", ROOT / "include", source, "-o", library], check=True)
    return library


def c_library(*defines):
    name = f"libplain{''.join(defines).replace('=', '')}.so"
    flags = [*STRICT, "-Wno-unused-parameter", "-Wno-missing-field-initializers", *(f"-D{d}" for d in defines)]
    return build(name, HERE / "operators.c", "gcc", "-std=c99", *flags)


def warp_library():
    """With another compiler and another standard library than brink's."""
    return build("libwarp.so", EXAMPLE / "warp_affine.cpp", "clang++-19", "-std=c++17", "-stdlib=libc++", *STRICT)


def custom(op, inputs=("x",), outputs=("y",), name="mine", domain="mine", **attributes):
    return helper.make_node(op, inputs, outputs, name, domain=domain, **attributes)


def save_model(folder, nodes, inputs, outputs=("y",), declared=None, weights=None):
    """`declared` maps tensors to the shapes that the model states for them."""
    path = save_onnx(folder / "model.onnx", nodes, inputs, outputs, weights)
    model = onnx.load(path)
    for name, spec in (declared or {}).items():
        dtype, shape = spec if isinstance(spec, tuple) else (np.float32, spec)
        info = helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        port = next((port for port in model.graph.output if port.name == name), None)
        (port or model.graph.value_info.add()).CopyFrom(info)
    onnx.save(model, path)
    return path


def row_of(counters, node):
    (row,) = [row for row in counters if node in row["origins"] and row["op"] not in ("Reorder", "Transfer")]
    return row
