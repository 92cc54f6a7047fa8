"""Weights that a file holds in 16 or 8 bits: the results, the kernels that read them, and the memory that they take."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_graph, make_tensor_value_info

import brink as package
from support import noise, save_onnx
from support.weights import BF16, ROWS, K, Model, N, check_rows, peak_megabytes


def test_products_read_each_encoding(tmp_path):
    m = Model()
    for reads, weights in [
        ("f16", m.halves(K, N)),
        ("bf16", m.halves(K, N, dtype=BF16)),
        ("f16", m.halves(2, K, N)),
        ("byte", m.bytes((K, N))),
        ("byte", m.bytes((K, N), dtype=np.uint8)),
        ("byte", m.bytes((K, N), dtype=np.uint8, has_zero_points=True)),
        ("byte", m.bytes((K, N), (N,), axis=1)),
        ("byte", m.bytes((K, N), (N,), axis=1, has_zero_points=True)),
        ("byte", m.bytes((2, K, N), (2,), axis=0)),
        ("byte", m.bytes((K, N), (5, N), axis=0, block_size=32)),
        ("byte", m.bytes((K, N), (3, N), np.uint8, True, axis=0, block_size=64)),
        # Scales that change from row to row, and matrices that stay in the L1 cache.
        (None, m.bytes((K, N), (K,), axis=0)),
        (None, m.bytes((K, N), (K, 5), axis=1, block_size=32)),
        (None, m.halves(K, 8)),
    ]:
        m.expect(reads, m.add("MatMul", "x", weights))
    m.expect("byte", m.add("Relu", m.add("Gemm", "x", m.bytes((N, K), (N,), axis=0), m.floats(N), transB=1)))
    steps = {step.name: step for step in check_rows(m, tmp_path) if step.kernel.startswith("gemv")}

    # One of the inferences had one row, and counters hold the mean of all. Scales are read too.
    names, data = list(m.kernels), 4 * (K + N)
    assert steps[names[0]].bytes * len(ROWS) == pytest.approx(data + N * 2 * K)
    assert steps[names[6]].bytes * len(ROWS) == pytest.approx(data + N * (K + 4))


def test_weights_stay_narrow_through_what_is_folded(tmp_path):
    m = Model()
    sizes = lambda *values: np.int64(values)  # noqa: E731
    cast = lambda dtype: m.add("Cast", m.integers((K, N), dtype), to=TensorProto.FLOAT)  # noqa: E731
    step = np.float32(0.0123)
    for reads, weights in [
        ("f16", m.add("Transpose", m.halves(N, K))),
        ("f16", m.add("Cast", m.add("Transpose", m.floats(N, K).astype(np.float16)), to=TensorProto.FLOAT)),
        ("byte", m.add("Transpose", m.bytes((N, K), (N,), axis=0))),
        ("byte", m.add("Transpose", m.bytes((N, K), (N, 5), np.uint8, True, axis=1, block_size=32))),
        ("byte", m.add("Reshape", m.bytes((10, 16, N), (N,), axis=2), sizes(K, N))),
        ("byte", m.add("Transpose", m.add("Reshape", m.bytes((N * 5, 32), (N * 5,), axis=0), sizes(N, K)))),
        ("f16", m.add("Concat", m.halves(K, N), m.halves(K, N), axis=1)),
        ("byte", m.add("Concat", m.bytes((K, N), has_zero_points=True), m.bytes((K, N), (N,), axis=1), axis=1)),
        ("byte", m.add("Slice", m.bytes((K, 2 * N)), sizes(3), sizes(N), sizes(1))),
        ("byte", m.add("Mul", m.scales(N), m.add("Sub", cast(np.uint8), m.integers(N, np.uint8).astype(np.float32)))),
        ("byte", m.add("Add", m.add("Mul", cast(np.uint8), step), step * -100)),
        # These have no encoding, and are computed once.
        (None, m.add("Add", m.add("Mul", cast(np.uint8), step), step * np.float32(-100.5))),
        (None, m.add("Reshape", m.bytes((N, K), (N,), axis=0), sizes(K, N))),
        (None, m.add("Concat", m.halves(K, N), m.bytes((K, N)), axis=1)),
        (None, m.add("Abs", m.halves(K, N))),
    ]:
        m.expect(reads, m.add("MatMul", "x", weights))
    assert {step.op for step in check_rows(m, tmp_path)} == {"MatMul"}


def test_tables_are_looked_up_narrow(tmp_path):
    m = Model()
    tied = m.halves(N, K)
    for reads, table in [
        ("f16", tied),
        ("bf16", m.halves(N, 5, 31, dtype=BF16)),
        ("byte", m.add("Cast", m.integers((N, K), np.int8), to=TensorProto.FLOAT)),
        ("byte", m.bytes((N, K), (N,), axis=0)),
        ("byte", m.add("Mul", m.add("Cast", m.integers((N, K), np.uint8), to=TensorProto.FLOAT), m.scales(K))),
        # The bytes themselves are gathered, and then dequantised.
        (None, m.bytes((N, K), (K,), np.uint8, True, axis=1)),
        ("byte", m.bytes((N, K), (N, 3), axis=1, block_size=64)),
        ("byte", m.bytes((N, K), (5, K), axis=0, block_size=32)),
    ]:
        m.expect(reads, m.add("Gather", table, "ids"))
    m.expect("f16", m.add("MatMul", next(iter(m.kernels)), m.add("Transpose", tied)))
    m.expect("byte", m.add("Gather", m.bytes((3, N, 50), (N,), axis=1), "ids", axis=1))
    feeds = [{"ids": m.random.integers(-N, N, (2, rows))} for rows in ROWS]
    m.check(tmp_path, {"ids": (np.int64, [2, "rows"])}, feeds)

    with pytest.raises(package.Error, match=f"index {N} is outside an axis of size {N}"):
        package.compile(tmp_path / "model.onnx")(np.full((2, 1), N))


def test_a_model_in_f16(tmp_path):
    m = Model()
    rows = m.add("Gather", m.floats(N, K).astype(np.float16), "ids")
    m.expect("f16", rows)
    m.expect("f16", m.add("Gemm", rows, m.floats(N, K).astype(np.float16), m.floats(N).astype(np.float16), transB=1))
    weights = m.add("DequantizeLinear", m.integers((N, K), np.int8), m.scales(N).astype(np.float16), axis=0)
    m.expect("byte", m.add("MatMul", rows, m.add("Transpose", weights)))
    m.check(tmp_path, {"ids": (np.int64, ["rows"])}, [{"ids": np.arange(rows)} for rows in ROWS], tolerance=1e-3)


def test_convolutions_and_recurrent_layers(tmp_path):
    m = Model()
    m.expect("f16", m.add("Conv", "x", m.halves(512, K, 1), m.floats(512)))
    m.expect("byte", m.add("Conv", "x", m.bytes((N, K, 5), (N,), np.uint8, True, axis=0), pads=[2, 2], strides=[2]))
    m.expect("byte", m.add("Conv", "x", m.bytes((600, K // 2, 3), (600,), axis=0), group=2, pads=[1, 1]))
    m.expect("byte", m.add("ConvTranspose", "x", m.bytes((K, 256, 4), (256,), axis=1), strides=[2]))
    m.expect(None, m.add("Conv", "x", m.halves(K, 1, 129), group=K, pads=[64, 64]))
    m.expect(None, m.add("Mul", m.add("Conv", "x", m.halves(512, K, 1)), m.floats(512, 1)))
    sequence = m.add("Transpose", "x", perm=[2, 0, 1])
    both = {"direction": "bidirectional", "hidden_size": N}
    m.expect("f16", m.add("LSTM", sequence, m.halves(2, 4 * N, K), m.halves(2, 4 * N, N), m.floats(2, 8 * N), **both))
    gates = [m.bytes((2, 3 * N, depth), (3 * N,), axis=1) for depth in (K, N)]
    m.expect("byte", m.add("GRU", sequence, *gates, m.floats(2, 6 * N), **both))
    steps = m.check(tmp_path, {"x": [1, K, "time"]}, [{"x": noise(1, K, time)} for time in (1, 30, 3)], tolerance=1e-5)
    assert "Mul" not in {step.op for step in steps}


def test_weights_in_and_around_bodies(tmp_path):
    m = Model()
    matrix = lambda name: make_tensor_value_info(name, TensorProto.FLOAT, ["rows", K])  # noqa: E731
    flag = lambda name: make_tensor_value_info(name, TensorProto.BOOL, [])  # noqa: E731
    outside = [m.halves(K, K), m.bytes((K, K), (K,), axis=1)]
    products = {}

    def body(x, inputs=(), outputs=()):
        outer, m.nodes = m.nodes, []
        for reads, weights in zip(["f16", "byte"] * 2, [*outside, m.halves(K, K), m.bytes((K, K))], strict=True):
            x = m.add("MatMul", x, weights)
            products[x] = reads
        nodes, m.nodes = m.nodes, outer
        return make_graph(nodes, "body", inputs, [*outputs, matrix(x)])

    chosen = m.add("If", "c", then_branch=body("x"), else_branch=body("x"))
    count = make_tensor_value_info("i", TensorProto.INT64, [])
    last = m.add("Loop", np.int64(2), "", chosen, body=body("h", [count, flag("go"), matrix("h")], [flag("go")]))
    m.expect(None, m.add("Neg", last))
    feeds = [{"x": noise(rows, K), "c": np.array(rows % 2 == 0)} for rows in ROWS]
    steps = m.check(tmp_path, {"x": ["rows", K], "c": (bool, [])}, feeds, tolerance=1e-5)
    kernels = {step.name: step.kernel for step in steps}
    assert all(f"_{reads}_weights" in kernels[name] for name, reads in products.items()), kernels


@pytest.mark.parametrize("form", ["f16", "cast", "bytes", "ir"])
def test_64_mb_of_weights_take_about_that(brink, form):
    m, size, x = Model(), 2048, "x"
    dtype = np.float16 if form == "f16" else np.float32
    codes = m.integers((size, size), np.int8)
    halves = codes.astype(np.float16) / 8192
    for layer in range(16 if form == "bytes" else 8):
        if form == "bytes":
            weights = m.add("DequantizeLinear", np.roll(codes, layer), m.scales(size) / 8, axis=int(layer > 0))
        else:
            weights = np.roll(halves, layer)
            weights = weights if form == "f16" else m.add("Cast", weights, to=TensorProto.FLOAT)
        x = m.add("MatMul", x, m.add("Transpose", weights) if layer == 0 else weights)
    path = save_onnx(brink.folder / "m.onnx", m.nodes, {"x": (dtype, ["rows", size])}, [x], m.weights, opset=21)
    if form == "ir":
        path = brink.convert(path, "xml", "--compress_to_fp16")
    np.save(brink.folder / "x.npy", np.ones((30, size), dtype))
    peak = peak_megabytes("run", path, "-i", brink.folder / "x.npy", "-o", brink.folder / "y.npz")
    assert (brink.folder / "y.npz").exists()
    # The tool and its reader take 25 to 40 MB. As floats the weights alone would take 128 or 256.
    assert 64 < peak < 120


def test_the_program_shows_each_encoding(brink):
    m = Model()
    weights = [m.halves(K, N), m.bytes((K, N), (5, N), np.uint8, True, axis=0, block_size=32)]
    outputs = [m.add("MatMul", x, w) for x in "xy" for w in weights]
    path = save_onnx(brink.folder / "m.onnx", m.nodes, {"x": [1, K], "y": ["rows", K]}, outputs, m.weights, opset=21)
    lines = brink("inspect", "--program", path).stdout.splitlines()
    assert sorted(line.split(": ")[1] for line in lines if line.startswith("w")) == [
        "f32[160,136] held as f16",
        "f32[160,136] held as u8 with a scale and zero point for each 32x1",
    ]
