"""Weights of 4 and 8 bits with a scale for each block: Microsoft's operators on them, and DequantizeLinear."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.helper import make_graph, make_tensor_value_info, tensor_dtype_to_np_dtype

import brink as package
from support import assert_close, noise, save_onnx
from support.weights import ROWS, K, Model, N, check_rows, peak_megabytes, plain_session

INT4, UINT4 = (tensor_dtype_to_np_dtype(code) for code in (TensorProto.INT4, TensorProto.UINT4))


def nbits(m, x="x", bits=4, block=32, zero=None, depth=K, columns=N, dtype=np.float32, others=(), **attributes):
    """A MatMulNBits, whose zero points are "packed", "flat", "floats" or absent."""
    blocks = -(-depth // block)
    packed = m.integers((columns, -(-blocks * bits // 8)), np.uint8)
    floats = m.random.uniform(5, 10, (columns, blocks)).astype(dtype)
    zero_points = {None: "", "packed": packed, "flat": packed.ravel(), "floats": floats}[zero]
    scales = (m.scales((columns, blocks)) * m.random.choice([-16, 16], (columns, blocks))).astype(dtype)
    inputs = [m.integers((columns, blocks, block * bits // 8), np.uint8), scales, zero_points, *others]
    return m.microsoft("MatMulNBits", x, *inputs, K=depth, N=columns, bits=bits, block_size=block, **attributes)


def nibbles(m, shape, dtype):
    return (m.random.integers(0, 16, shape) - (8 if dtype == INT4 else 0)).astype(dtype)


def blocks(m, shape, axis, dtype=INT4, block=32, has_zero_points=False, scale_type=np.float32):
    """The inputs of a DequantizeLinear of 4 bits."""
    counts = [-(-size // block) if i == axis else size for i, size in enumerate(shape)]
    zero_points = [nibbles(m, counts, dtype)] if has_zero_points else []
    return [nibbles(m, shape, dtype), (m.scales(counts) * 16).astype(scale_type), *zero_points]


def dequantized(m, shape, axis, dtype=INT4, block=32, **options):
    return m.add("DequantizeLinear", *blocks(m, shape, axis, dtype, block, **options), axis=axis, block_size=block)


def off_the_ties(rows):
    """Each block of 16 has the extreme 127/64, so that inputs round the same way whoever rounds them."""
    random = np.random.default_rng(rows)
    levels = random.integers(-126, 127, (rows, K)) + random.uniform(-0.4, 0.4, (rows, K))
    levels[:, ::16] = 127
    return (levels / 64).astype(np.float32)


def float_products():
    m = Model()
    groups = m.random.permutation(K).astype(np.int32) // 32
    for zero in (None, "packed", "flat", "floats"):
        m.expect("4bit", nbits(m, zero=zero))
    for block in (16, 64, 128, 256):
        m.expect("4bit", nbits(m, block=block, zero="packed", accuracy_level=1))
    m.expect("4bit", m.add("Relu", m.add("Add", nbits(m, others=["", m.floats(N)]), nbits(m, block=64))))
    m.expect("4bit", nbits(m, zero="floats", others=[groups]))
    m.expect("4bit", nbits(m, others=[np.sort(groups)], accuracy_level=4))
    for zero in (None, "packed"):
        m.expect("4bit", nbits(m, bits=2, zero=zero))
        m.expect("byte", nbits(m, bits=8, block=64, zero=zero))
    m.expect(None, nbits(m, columns=7, zero="packed"))
    for reads, weights in [
        ("4bit", dequantized(m, (K, N), 0)),
        ("4bit", dequantized(m, (K, N + 1), 0, UINT4, 48, has_zero_points=True)),
        ("4bit", m.add("Transpose", dequantized(m, (N, K), 1, has_zero_points=True))),
        # These are not the kernel's own form.
        ("byte", dequantized(m, (K, N), 0, block=8)),
        ("byte", dequantized(m, (2, K, N), 1)),
        ("4bit", m.add("Reshape", dequantized(m, (1, K, N), 1), np.int64([K, N]))),
        (None, dequantized(m, (K, N), 1)),
    ]:
        m.expect(reads, m.add("MatMul", "x", weights))
    m.expect("4bit", m.add("Gemm", "x", dequantized(m, (N, K), 1, UINT4), m.floats(N), transB=1))
    return m


def test_products_in_floats(tmp_path):
    steps = check_rows(float_products(), tmp_path)
    assert {step.precision for step in steps if step.op == "MatMul"} == {"f32"}


def test_packed_zero_points_go_by_the_group_index(tmp_path):
    """ONNX Runtime 1.32 ignores them there, against its own specification."""
    m = Model()
    groups = m.random.permutation(K).astype(np.int32) // 32
    y = nbits(m, zero="packed", others=[groups])
    data, scales, zero_points = (m.weights[name] for name in m.nodes[0].input[1:4])
    levels, zeros = (np.stack([a & 15, a >> 4], -1).reshape(N, -1).astype(np.float32) for a in (data, zero_points))
    path = save_onnx(tmp_path / "m.onnx", m.nodes, {"x": [K, K]}, [y], m.weights)
    assert_close(package.compile(path)(np.eye(K, dtype=np.float32)).T, (levels - zeros[:, groups]) * scales[:, groups])


def rounding_products():
    m = Model()
    for bits, reads in [(4, "4bit"), (8, "byte")]:
        for block, zero in [(16, None), (32, None), (32, "packed"), (64, "packed"), (256, None)]:
            m.expect(reads, nbits(m, bits=bits, block=block, zero=zero, others=["", m.floats(N)], accuracy_level=4))
    return m


def test_inputs_are_rounded_to_bytes_where_the_file_allows(tmp_path, brink):
    m = rounding_products()
    steps = m.check(tmp_path, {"x": ["rows", K]}, [{"x": off_the_ties(rows)} for rows in ROWS], tolerance=1e-5)
    assert {step.precision for step in steps if step.op == "MatMul"} == {"i8"}
    # The reference does not round, and the check allows for that.
    assert package.check(tmp_path / "model.onnx", inputs=noise(9, K)).ok


def tables():
    m = Model()
    for bits in (2, 4, 8):
        for zero_points in ([], [m.integers((N, -(-5 * bits // 8)), np.uint8)]):
            inputs = [m.integers((N, K * bits // 8), np.uint8), "ids", m.scales((N, 5)), *zero_points]
            reads = "byte" if bits == 8 else "4bit"
            m.expect(reads, m.microsoft("GatherBlockQuantized", *inputs, bits=bits, block_size=32))
    for shape, axis, gather_axis, dtype in [((N, K + 1), 1, 0, INT4), ((N, K), 0, 0, UINT4), ((2, N, 70), 2, 1, UINT4)]:
        data, *others = blocks(m, shape, axis, dtype, has_zero_points=axis != 0)
        attributes = {"block_size": 32, "quantize_axis": axis, "gather_axis": gather_axis}
        m.expect("4bit", m.microsoft("GatherBlockQuantized", data, "ids", *others, **attributes))
    return m


def test_tables(tmp_path):
    m = tables()
    # Unlike Gather, it gives zeros for an index that is out of range.
    feeds = [{"ids": m.random.integers(-N - 20, N + 20, (2, rows))} for rows in ROWS]
    m.check(tmp_path, {"ids": (np.int64, [2, "rows"])}, feeds)

    m = Model()
    m.expect("4bit", m.add("Gather", dequantized(m, (N, K), 1, UINT4, has_zero_points=True), "ids"))
    m.check(tmp_path, {"ids": (np.int32, [3])}, [{"ids": np.int32([0, -1, 7])}])


@pytest.mark.parametrize(("bits", "level"), [(4, 0), (4, 4), (8, 0), (8, 4)])
def test_a_table_that_is_the_output_head_too(brink, bits, level):
    m, words, reads = Model(), 515, "4bit" if bits == 4 else "byte"
    head = nbits(m, bits=bits, columns=words, zero="packed", accuracy_level=level)
    data, scales, zero_points = m.nodes[-1].input[1:4]
    table = m.add("Reshape", data, np.int64([words, K * bits // 8]))
    m.expect(reads, head)
    m.expect(reads, m.microsoft("GatherBlockQuantized", table, "ids", scales, zero_points, bits=bits, block_size=32))
    feeds = [{"x": off_the_ties(3), "ids": np.arange(words)}]
    m.check(brink.folder, {"x": ["rows", K], "ids": (np.int64, [words])}, feeds, tolerance=1e-5)
    assert brink("inspect", "--program", "model.onnx").stdout.count("held as") == 1


def test_a_model_in_f16(tmp_path):
    m = Model()
    data, scales = blocks(m, (N, K), 1, scale_type=np.float16)
    rows = m.microsoft("GatherBlockQuantized", data, "ids", scales, block_size=32)
    m.expect("4bit", rows)
    m.expect("4bit", nbits(m, rows, dtype=np.float16, zero="packed", others=["", m.floats(N).astype(np.float16)]))
    m.expect("4bit", m.add("MatMul", rows, m.add("Transpose", dequantized(m, (N, K), 1, scale_type=np.float16))))
    m.check(tmp_path, {"ids": (np.int64, ["rows"])}, [{"ids": np.arange(rows)} for rows in ROWS], tolerance=2e-3)


def test_weights_in_and_around_bodies(tmp_path):
    m = Model()
    outside, products = dequantized(m, (K, K), 0), []

    def body():
        outer, m.nodes = m.nodes, []
        products.append(nbits(m, columns=K))
        products.append(m.add("MatMul", products[-1], outside))
        products.append(m.add("MatMul", products[-1], dequantized(m, (K, N), 0, UINT4)))
        nodes, m.nodes = m.nodes, outer
        return make_graph(nodes, "body", [], [make_tensor_value_info(products[-1], TensorProto.FLOAT, ["rows", N])])

    m.expect(None, m.add("Neg", m.add("If", "c", then_branch=body(), else_branch=body())))
    feeds = [{"x": noise(rows, K), "c": np.array(rows % 2 == 0)} for rows in ROWS]
    kernels = {step.name: step.kernel for step in m.check(tmp_path, {"x": ["rows", K], "c": (bool, [])}, feeds, 1e-5)}
    assert all("_4bit_weights" in kernels[name] for name in products), kernels


@pytest.fixture(scope="module")
def every_form(tmp_path_factory):
    """A model's path, its inputs, and ONNX Runtime's results. The products' inputs need no rounding."""
    m = float_products()
    for other in (rounding_products(), tables()):
        prefix = f"{len(m.nodes)}_"
        renamed = lambda name: name if name in ("", "x", "ids") else prefix + name  # noqa: B023, E731
        for node in other.nodes:
            node.name, node.input[:], node.output[:] = (
                renamed(node.name),
                map(renamed, node.input),
                [renamed(node.name)],
            )
        m.nodes += other.nodes
        m.weights |= {renamed(name): value for name, value in other.weights.items()}
        m.kernels |= {renamed(name): value for name, value in other.kernels.items()}
    inputs = {"x": [4, K], "ids": (np.int64, [4])}
    path = save_onnx(tmp_path_factory.mktemp("blocks") / "m.onnx", m.nodes, inputs, list(m.kernels), m.weights, 21)
    feed = {"x": np.round(off_the_ties(4) * 64) / 64, "ids": np.int64([0, -1, 500, 3])}
    return path, feed, dict(zip(m.kernels, plain_session(path).run(None, feed), strict=True))


def assert_results(actual, expected, tolerance=1e-5):
    for name, values in expected.items():
        assert_close(actual[name], values, tolerance, name)


@pytest.mark.parametrize("device", ["REFERENCE", "HETERO:GPU,CPU", "HETERO:VPU_SIM,CPU"])
def test_other_devices(every_form, device):
    path, feed, expected = every_form
    assert_results(
        package.compile(path, device).create_request().infer(feed), expected, 1e-2 if "VPU" in device else 1e-5
    )


@pytest.mark.parametrize("suffix", ["onnx", "xml"])
def test_written_models_stay_small(every_form, tmp_path, suffix):
    path, feed, expected = every_form
    files = package.load(path).save(tmp_path / f"written.{suffix}").files
    weights = tmp_path / ("written.onnx" if suffix == "onnx" else "written.bin")
    assert weights.stat().st_size < 1.1 * path.stat().st_size
    request = package.compile(files[0], counters=True).create_request()
    assert_results(request.infer(feed), expected)
    assert any("_4bit_weights" in counter.kernel for counter in request.counters())
    if suffix == "onnx":
        assert {node.domain for node in onnx.load(weights).graph.node} == {""}
        session = plain_session(weights)
        assert_results(dict(zip(expected, session.run(list(expected), feed), strict=True)), expected)


@pytest.mark.peers
def test_openvino_runs_the_ir(every_form, tmp_path):
    import openvino

    path, feed, expected = every_form
    package.load(path).save(tmp_path / "written.xml")
    settings = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
    assert_results(openvino.Core().compile_model(tmp_path / "written.xml", "CPU", settings)(feed), expected)


def test_streaming_and_quantising(tmp_path):
    m, x = Model(), noise(1, 12, K)
    y = nbits(m, nbits(m, columns=K), zero="packed")
    path = save_onnx(tmp_path / "m.onnx", m.nodes, {"x": [1, "time", K]}, [y], m.weights, opset=21)
    (expected,) = plain_session(path).run(None, {"x": x})
    stream = package.stream(path, axis=1, chunk=4)
    assert_close(np.concatenate([stream.push(part) for part in np.split(x, 3, 1)], 1), expected, 1e-5)
    assert_close(package.quantize(path, [x, noise(1, 9, K)]).model.compile()(x), expected, 5e-2)


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"bits": 3}, "2, 4 or 8 bits, not 3"),
        ({"weight_prepacked": 1}, "weight_prepacked"),
        ({"others": [np.zeros(K, np.int32)]}, "each group of g_idx to have 32 terms"),
        ({"others": [np.zeros(3, np.int32)]}, "group indices should have 160 elements"),
        ({"depth": K + 32}, "cannot be multiplied"),
        ({"input": 1}, "weights should have 10880 elements"),
        ({"input": 2}, "scales should have 680 elements"),
        ({"input": 3}, "zero points should have 408 elements"),
    ],
)
def test_refusals(tmp_path, change, saying):
    m = Model()
    y = nbits(m, zero="packed", **{key: value for key, value in change.items() if key != "input"})
    if "input" in change:
        name = m.nodes[0].input[change["input"]]
        m.weights[name] = m.weights[name][1:]
    with pytest.raises(package.Error, match=f"(?s){y}.*{saying}"):
        package.compile(save_onnx(tmp_path / "m.onnx", m.nodes, {"x": [1, K]}, [y], m.weights))


@pytest.mark.parametrize("form", ["nbits", "standard"])
def test_64_mb_of_weights_take_about_that(brink, form):
    m, size, x = Model(), 2048, "x"
    for _ in range(26):
        x = nbits(m, x, depth=size, columns=size, accuracy_level=4)
    path = save_onnx(brink.folder / "m.onnx", m.nodes, {"x": ["rows", size]}, [x], m.weights)
    # What is written in one piece is cached in huge pages, and reading a tensor's header would count one of them.
    content = path.read_bytes()
    with path.open("wb", buffering=0) as file:
        file.writelines(content[first : first + 4096] for first in range(0, len(content), 4096))
    if form == "standard":
        path = brink.convert(path, "onnx")
    np.save(brink.folder / "x.npy", np.zeros((9, size), np.float32))
    peak = peak_megabytes("run", path, "-i", brink.folder / "x.npy", "-o", brink.folder / "y.npz")
    assert (brink.folder / "y.npz").exists()
    # With a byte each, the weights alone would take 117.
    assert 64 < peak < 105
