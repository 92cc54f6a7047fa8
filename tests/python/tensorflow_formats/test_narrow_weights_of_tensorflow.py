"""Large weights that TFLite and TensorFlow files hold in 16 or 8 bits are read that narrow. Against NumPy."""

import numpy as np
import pytest
from flat_model import FULLY_CONNECTED, FlatModel, quantised
from text_graph import const, node, placeholder, save

import brink
from support import assert_close, noise

DEQUANTIZE = 6
HALVES = noise(136, 160).astype(np.float16)
BYTES = np.random.default_rng(1).integers(-127, 128, HALVES.shape, np.int8)


def check_product(path, weights, kernel):
    compiled = brink.compile(path, counters=True)
    for rows in (9, 1):
        x = noise(rows, 160)
        assert_close(compiled(x), (x.astype(np.float64) @ weights.T).astype(np.float32), 2e-6)
    kernels = [counter.kernel for counter in compiled.request.counters() if counter.kernel]
    assert kernels and all(kernel in name for name in kernels)


@pytest.mark.parametrize("form", ["f16", "dynamic range"])
def test_tflite(tmp_path, form):
    model, scales = FlatModel(), np.linspace(0.01, 0.02, 136, dtype=np.float32)
    graph = model.main
    if form == "f16":
        graph.add(DEQUANTIZE, [graph.constant(HALVES)], [weights := graph.tensor(HALVES.shape)])
    else:
        weights = graph.constant(BYTES, quantised(scales, [0] * 136))
    x = graph.input("x", (1, 160), fields={7: np.int32([-1, 160])})
    graph.add(FULLY_CONNECTED, [x, weights, -1], [graph.output("y")])
    expected = (HALVES, "_f16_weights") if form == "f16" else (BYTES * scales[:, None], "_byte_weights")
    check_product(model.save(tmp_path), *expected)


def stored(array, dtype):
    content = "".join(f"\\{byte:03o}" for byte in array.tobytes())
    return const("q", array.shape, f'tensor_content: "{content}"', dtype=dtype)


@pytest.mark.parametrize("form", ["Cast", "SCALED", "MIN_FIRST"])
def test_tensorflow(tmp_path, form):
    if form == "Cast":
        nodes = [stored(HALVES, "DT_HALF"), node("w", "Cast", "q", SrcT="type: DT_HALF", DstT="type: DT_FLOAT")]
        expected = HALVES, "_f16_weights"
    else:
        codes, dtype = (BYTES, "DT_QINT8") if form == "SCALED" else (BYTES.view(np.uint8), "DT_QUINT8")
        nodes = [stored(codes, dtype), const("low", [], "float_val: -1"), const("high", [], "float_val: 2")]
        nodes.append(node("w", "Dequantize", "q", "low", "high", mode=f's: "{form}"', T=f"type: {dtype}"))
        expected = codes * (2 / 127) if form == "SCALED" else (codes - 85.0) * (3 / 255), "_byte_weights"
    product = node("y", "MatMul", "x", "w", transpose_b="b: true")
    check_product(save(tmp_path, placeholder("x", -1, 160), *nodes, product), *expected)
