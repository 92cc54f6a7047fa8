"""f32 weights that are exactly narrower ones, or that a file holds twice: they take less memory, and mean the same."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_graph, make_tensor_value_info

import brink as package
from support import noise, save_onnx
from support.weights import BF16, ROWS, K, Model, N, check_rows, peak_megabytes

# With these, a model is too large for the cache.
WIDE = 27000


def exact(m, *shape, dtype=BF16):
    return m.floats(*shape).astype(dtype).astype(np.float32)


def with_last(weights, value):
    weights.flat[-1] = value
    return weights


def test_exact_weights_are_kept_narrow(tmp_path):
    m = Model()
    shared = m.name(exact(m, K, N))
    for reads, weights in [
        ("bf16", exact(m, K, WIDE)),
        ("f16", exact(m, K, N + 1, dtype=np.float16)),
        ("bf16", exact(m, 3, K, N)),
        (None, with_last(exact(m, K, N), 1 + 2**-23)),
        (None, with_last(exact(m, K, N, dtype=np.float16), 2**-25)),
        (None, with_last(exact(m, K, N, dtype=np.float16), 65536 + 64)),
        # Something else needs these as floats.
        (None, shared),
    ]:
        m.expect(reads, m.add("MatMul", "x", weights))
    m.expect(None, m.add("Mul", m.add("ReduceSum", "x"), shared))
    m.expect(None, m.add("Conv", m.add("Unsqueeze", "x", np.int64([2])), exact(m, N, K, 1)))
    check_rows(m, tmp_path)


def test_a_small_model_stays_in_floats(tmp_path):
    m = Model()
    m.expect(None, m.add("MatMul", "x", exact(m, K, N)))
    check_rows(m, tmp_path)


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_every_number_of_the_type_comes_back(tmp_path, dtype):
    m = Model()
    codes = np.arange(1 << 16, dtype=np.uint16).view(dtype).astype(np.float32)
    table = np.resize(codes[np.isfinite(codes)], (WIDE, K + 1))
    rows = m.add("Gather", table, "ids")
    path = save_onnx(tmp_path / "m.onnx", m.nodes, {"ids": (np.int64, ["n"])}, [rows], m.weights)
    request = package.compile(path, counters=True).create_request()
    ids = np.arange(-500, 0)
    np.testing.assert_array_equal(request.infer({"ids": ids})[rows].view(np.uint32), table[ids].view(np.uint32))
    assert any("16_weights" in counter.kernel for counter in request.counters())


@pytest.mark.parametrize("reads", [None, "bf16", "f16"])
@pytest.mark.parametrize("form", ["copy", "transpose", "almost"])
def test_a_table_that_is_the_output_head_too(brink, reads, form):
    m = Model()
    words = WIDE if reads == "bf16" else 523
    values = exact(m, words, K, dtype={None: np.float32, "bf16": BF16, "f16": np.float16}[reads])

    def stored(floats):
        return m.add("Cast", floats.astype(np.float16), to=TensorProto.FLOAT) if reads == "f16" else m.name(floats)

    table, copy = stored(values), values.T.copy()
    head = (
        m.add("Transpose", table) if form == "transpose" else stored(with_last(copy, 3) if form == "almost" else copy)
    )
    rows = m.add("Gather", table, "ids")
    m.expect(reads, rows)
    m.expect(reads, m.add("Add", m.add("MatMul", rows, head), m.floats(words)))
    feeds = [{"ids": m.random.integers(-words, words, rows)} for rows in ROWS]
    m.check(brink.folder, {"ids": (np.int64, ["rows"])}, feeds)
    lines = brink("inspect", "--program", "model.onnx").stdout.splitlines()
    matrices = [line for line in lines if line.startswith("w") and str(K) in line.split(":")[1]]
    assert len(matrices) == (2 if form == "almost" else 1)


def test_branches_share_their_narrow_weights(tmp_path):
    m = Model()
    weights, products = m.name(exact(m, K, WIDE)), []

    def body():
        products.append(m.add("MatMul", "x", weights))
        return make_graph([m.nodes.pop()], "body", [], [make_tensor_value_info(products[-1], TensorProto.FLOAT, None)])

    m.expect(None, m.add("Neg", m.add("If", "c", then_branch=body(), else_branch=body())))
    feeds = [{"x": noise(1, K), "c": np.array(c)} for c in (True, False)]
    kernels = {step.name: step.kernel for step in m.check(tmp_path, {"x": [1, K], "c": (bool, [])}, feeds)}
    assert all("_bf16_weights" in kernels[name] for name in products), kernels


def test_narrowing_frees_floats_but_not_those_of_a_model_that_lives_on(brink):
    m = Model()
    table = np.resize(exact(m, 1001), (32768, 1024))
    rows = m.add("Gather", table, "ids")
    path = save_onnx(brink.folder / "m.onnx", m.nodes, {"ids": (np.int64, [2])}, [rows], m.weights)
    ids = np.int64([1, 30000])
    np.save(brink.folder / "ids.npy", ids)
    # The floats take 128 MB, and their halves 64 more.
    assert 128 < peak_megabytes("run", path, "-i", brink.folder / "ids.npy", "-o", brink.folder / "y.npz") < 175
    model = package.load(path)
    for device in ("CPU", "CPU", "REFERENCE"):
        np.testing.assert_array_equal(model.compile(device)(ids), table[ids])
