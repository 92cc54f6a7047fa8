"""Writes warp.onnx, which turns a picture and shrinks it, and warp_inputs.npz to run it on."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

IMAGE_SHAPE = [1, 3, 96, 128]
RESULT_SHAPE = [1, 3, 60, 80]


def model() -> onnx.ModelProto:
    nodes = [
        helper.make_node("Div", ["image", "white"], ["scaled"], "scale"),
        helper.make_node(
            "WarpAffine", ["scaled", "matrix"], ["warped"], "warp", domain="custom_layers", output_shape=RESULT_SHAPE
        ),
        helper.make_node("Mul", ["warped", "white"], ["picture"], "restore"),
    ]

    def tensor(name: str, shape: list[int]) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    graph = helper.make_graph(
        nodes,
        "warp",
        [tensor("image", IMAGE_SHAPE), tensor("matrix", [1, 6])],
        [tensor("picture", RESULT_SHAPE)],
        [numpy_helper.from_array(np.array(255, np.float32), "white")],
        # With this, the GPU kernel needs no library to infer the shape.
        value_info=[tensor("warped", RESULT_SHAPE)],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("custom_layers", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def picture() -> NDArray[np.float32]:
    """Red and green ramps, with blue rings."""
    y, x = np.indices(IMAGE_SHAPE[2:])
    rings = 0.5 + 0.5 * np.cos(np.hypot(x - 64, y - 48) / 3)
    return np.array([[x / x.max(), y / y.max(), rings]], np.float32) * np.float32(255)


def turn(degrees: float, zoom: float) -> NDArray[np.float32]:
    """The matrix that maps a pixel of the result to one of the image, centre to centre."""
    cosine, sine = np.cos(np.radians(degrees)) / zoom, np.sin(np.radians(degrees)) / zoom
    linear = np.array([[cosine, -sine], [sine, cosine]])
    source, target = ((np.array([shape[3], shape[2]]) - 1) / 2 for shape in (IMAGE_SHAPE, RESULT_SHAPE))
    return np.column_stack([linear, source - linear @ target]).astype(np.float32).reshape(1, 6)


if __name__ == "__main__":
    onnx.save(model(), "warp.onnx")
    np.savez("warp_inputs.npz", image=picture(), matrix=turn(30, 0.6))
