"""`quantize --weights`: what it writes, how near that is to the floats, and what it says."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnxruntime.capi._pybind_state import quantize_matmul_4bits, quantize_matmul_8bits

import brink as package
from support import assert_close, noise, save_onnx
from support.weights import K, Model, N, plain_session


def snr_db(actual, expected):
    actual, expected = (np.asarray(array, np.float64) for array in (actual, expected))
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))


def language_model(folder, dtype=np.float32):
    """A table whose rows are not whole blocks, two products, and a head that is the table's transpose."""
    m, width = Model(), 150
    floats = lambda *shape: m.floats(*shape).astype(dtype)  # noqa: E731
    table = m.name(floats(N, width))
    x = m.add("Relu", m.add("MatMul", m.add("Gather", table, "ids"), floats(width, K)))
    x = m.add("Gemm", x, floats(width, K), floats(width), transB=1)
    x = m.add("MatMul", m.add("MatMul", x, m.add("Transpose", table)), floats(N, 5))
    return save_onnx(folder / "m.onnx", m.nodes, {"ids": (np.int64, ["n"])}, [x], m.weights)


@pytest.mark.parametrize(
    ("flags", "dtype", "least_db"),
    [
        (["--weights", 4], np.float32, 15),
        (["--weights", 4, "--symmetric", "--block_size", 64], np.float16, 14),
        (["--weights", 8, "--block_size", 16], np.float32, 38),
    ],
)
def test_the_file_is_standard_and_runs_everywhere(brink, flags, dtype, least_db):
    source, bits = language_model(brink.folder, dtype), flags[1]
    report = brink.json("quantize", source, *flags, "-o", "q.onnx")
    assert [(layer["op"], layer["bits"]) for layer in report["layers"]] == [
        ("Gather", 8),
        ("MatMul", bits),
        ("Gemm", bits),
        ("MatMul", bits),
    ]
    written = onnx.load(brink.folder / "q.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert [(opset.domain, opset.version) for opset in written.opset_import] == [("", 21)]
    # The graph, the small weights and the padding of the table's rows come on top.
    assert 0 < (brink.folder / "q.onnx").stat().st_size - report["bytes_after"] < 12000

    feed = {"ids": np.arange(N)}
    (floats,), (exact,) = (plain_session(path).run(None, feed) for path in (source, brink.folder / "q.onnx"))
    assert snr_db(exact, floats) > least_db
    assert snr_db(onnxruntime.InferenceSession(brink.folder / "q.onnx").run(None, feed)[0], exact) > 33
    request = package.compile(brink.folder / "q.onnx", counters=True).create_request()
    assert_close(*request.infer(feed).values(), exact, 1e-5 if dtype == np.float32 else 4e-3)
    steps = [step for step in request.counters() if step.status == "executed"]
    assert sum(f"_{'4bit' if bits == 4 else 'byte'}_weights" in step.kernel for step in steps) == 3
    brink("quantize", source, *flags, "-o", "q.xml")
    assert_close(package.compile(brink.folder / "q.xml")(feed), exact, 1e-5 if dtype == np.float32 else 4e-3)


def one_product(folder, weights):
    m = Model()
    y = m.add("MatMul", "x", weights)
    return save_onnx(folder / "m.onnx", m.nodes, {"x": [len(weights)] * 2}, [y], m.weights)


def rounded_by_onnxruntime(weights, bits, symmetric):
    """With the routine that its MatMulNBitsQuantizer calls."""
    (depth, columns), blocks = weights.shape, len(weights) // 32
    packed = np.zeros((columns, blocks, 4 * bits), np.uint8)
    scales, zeros = np.zeros((columns, blocks), np.float32), np.zeros((columns, -(-blocks * bits // 8)), np.uint8)
    routine = quantize_matmul_4bits if bits == 4 else quantize_matmul_8bits
    routine(packed, weights, scales, zeros, 32, columns, depth, symmetric)
    unpack = lambda a: (np.stack([a & 15, a >> 4], -1) if bits == 4 else a).reshape(columns, -1).astype(float)  # noqa: E731
    zero_points = 1 << bits - 1 if symmetric else unpack(zeros)[:, :blocks, None]
    return ((unpack(packed).reshape(columns, blocks, 32) - zero_points) * scales[..., None]).reshape(columns, depth).T


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_less_error_than_onnx_runtimes_quantiser(tmp_path, bits, symmetric):
    weights = np.random.default_rng(0).standard_t(5, (K, N)).astype(np.float32)
    result = package.quantize_weights(one_product(tmp_path, weights), bits, symmetric=symmetric)
    result.model.save(tmp_path / "q.onnx")
    (rounded,) = plain_session(tmp_path / "q.onnx").run(None, {"x": np.eye(K, dtype=np.float32)})
    assert result.layers[0].snr_db == pytest.approx(snr_db(rounded, weights), abs=0.01)
    assert result.layers[0].snr_db > snr_db(rounded_by_onnxruntime(weights, bits, symmetric), weights) + 0.2


@pytest.mark.parametrize("symmetric", [False, True])
def test_blocks_of_any_size_and_sign(tmp_path, symmetric):
    weights = noise(K, N) * np.float32(10) ** np.linspace(-30, 25, N, dtype=np.float32)
    weights[:32], weights[32:64], weights[64:96] = 0, abs(weights[32:64]), -abs(weights[64:96])
    weights[100] = 0
    model = package.quantize_weights(one_product(tmp_path, weights), symmetric=symmetric).model
    rounded = model.compile()(np.eye(K, dtype=np.float32))
    assert not rounded[weights == 0].any()
    assert min(snr_db(rounded[:, column], weights[:, column]) for column in range(N)) > 17


def test_layers_by_name(brink):
    source = language_model(brink.folder)
    text = brink("quantize", source, "--weights", 4, "--int8", "MatMul*", "--float", "MatMul1", "-o", "q.onnx").stdout
    rows = {line.split()[0]: line for line in text.splitlines()}
    assert "float" in rows["MatMul1"] and "as asked" in rows["MatMul1"] and "a table has 8 bits" in rows["Gather0"]
    assert rows["MatMul5"].split()[3] == "8" and rows["Gemm3"].split()[3] == "4"
    stored = [tensor for tensor in onnx.load(brink.folder / "q.onnx").graph.initializer if np.prod(tensor.dims) > 16384]
    assert {tensor.data_type for tensor in stored} == {
        getattr(TensorProto, t) for t in ["INT8", "UINT8", "UINT4", "FLOAT"]
    }


def test_refusals(brink):
    source = language_model(brink.folder)
    for flags, saying in [
        (["--weights", 3], "--weights"),
        (["--weights", 4, "--block_size", 24], "--block_size"),
        (["--weights", 4, "--calibration", "x.npz"], "--calibration"),
        (["--block_size", 32], "--block_size goes with --weights"),
        (["--weights", 4, "--float", "head"], "no layer with large weights is called 'head'"),
        (["--weights", 4, "--float", "*"], "no weights can be rounded"),
    ]:
        brink.refuses("quantize", source, *flags, "-o", "q.onnx", saying=saying)
    assert not (brink.folder / "q.onnx").exists()
    with pytest.raises(package.Error, match="no weights can be rounded"):
        package.quantize_weights(one_product(brink.folder, np.full((K, N), np.inf, np.float32)))
    with pytest.raises(package.Error, match="16, 32, 64, 128 or 256, not 0"):
        package.quantize_weights(source, block_size=0)


@pytest.mark.parametrize("bits", [4, 8])
def test_the_branches_of_a_merged_decoder_run_in_onnx_runtime(brink, bits):
    def branch(op):
        nodes = [helper.make_node("MatMul", ["x", "w"], [f"{op}_sum"]), helper.make_node(op, [f"{op}_sum"], [op])]
        return helper.make_graph(nodes, op, [], [helper.make_tensor_value_info(op, TensorProto.FLOAT, None)])

    choice = helper.make_node("If", ["first"], ["y"], then_branch=branch("Abs"), else_branch=branch("Neg"))
    x, w = noise(1, 128), noise(128, 128)
    source = save_onnx(brink.folder / "m.onnx", [choice], {"first": (bool, [1]), "x": [1, 128]}, ["y"], {"w": w})
    brink.json("quantize", source, "--weights", bits, "-o", "q.onnx")
    session = onnxruntime.InferenceSession(brink.folder / "q.onnx")
    for first, expected in [(True, np.abs(x @ w)), (False, -x @ w)]:
        assert snr_db(session.run(None, {"first": np.array([first]), "x": x})[0], expected) > 18
