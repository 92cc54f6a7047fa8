"""ONNX's random operators: their distributions, their seeds, and what passes and writers may do to them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from distributions import COUNT, assert_follows, assert_frequencies, assert_unrelated, normal
from onnx import TensorProto, helper

import brink as package
from brink import onnxruntime as drop_in
from support import assert_outputs_close, noise, save_onnx

pytestmark = pytest.mark.filterwarnings("ignore::brink.Notice")

WEIGHTS = [[1, 2, 0, 5], [3, 1, 1, 1]]
with np.errstate(divide="ignore"):
    LOGITS = np.log(np.float32(WEIGHTS)) + 200
FEED = {"x": np.full((2, COUNT), 0.2, np.float32), "logits": LOGITS, "training": np.array(True)}


def node(op, inputs, outputs, **attributes):
    return helper.make_node(op, inputs.split(), outputs.split(), outputs.split()[0], **attributes)


@pytest.fixture
def model(tmp_path):
    nodes = [
        node("RandomNormal", "", "normal", shape=[COUNT], mean=3.0, scale=0.5),
        node("RandomNormalLike", "x", "normal_like"),
        node("RandomNormalLike", "x", "twin"),
        node("RandomUniform", "", "uniform", shape=[COUNT], low=-1.0, high=3.0),
        node("RandomUniform", "", "scalar", shape=[1]),
        node("RandomUniformLike", "x", "half", dtype=TensorProto.FLOAT16),
        node("Bernoulli", "x", "coins", dtype=TensorProto.INT32),
        node("Multinomial", "logits", "classes", sample_size=COUNT),
        node("Dropout", "x ratio training", "dropped kept"),
    ]
    inputs = {"x": ["N", "T"], "logits": ["N", 4], "training": (bool, [])}
    outputs = [name for one in nodes for name in one.output]
    return save_onnx(tmp_path / "model.onnx", nodes, inputs, outputs, {"ratio": np.float32(0.75)})


def assert_distributions(outputs):
    assert_follows(outputs["normal"], lambda x: normal((x - 3) / 0.5))
    assert_follows(outputs["normal_like"], normal)
    assert_unrelated(outputs["normal_like"], outputs["twin"])
    assert_follows(outputs["uniform"], lambda x: (x + 1) / 4)
    assert_follows(outputs["half"], lambda x: x)
    assert outputs["half"].dtype == np.float16 and outputs["half"].max() < 1
    assert_frequencies(outputs["coins"], [4, 1])
    assert_unrelated(outputs["coins"], outputs["kept"])
    for classes, weights in zip(outputs["classes"], WEIGHTS, strict=True):
        assert_frequencies(classes, weights)
    assert outputs["coins"].dtype == outputs["classes"].dtype == np.int32
    assert_frequencies(outputs["kept"], [3, 1])
    np.testing.assert_allclose(outputs["dropped"], 0.8 * outputs["kept"], 1e-6)


def assert_same(a, b):
    assert [name for name in a if not np.array_equal(a[name], b[name])] == []


def test_distributions(model):
    compiled = package.compile(model, seed=1)
    first, second = compiled.infer(FEED), compiled.infer(FEED)
    assert_distributions(first)
    for name in ("normal", "normal_like", "uniform", "coins", "kept"):
        assert_unrelated(first[name], second[name])
    assert first["scalar"] != second["scalar"]
    assert np.array_equal(compiled.infer(FEED | {"training": np.array(False)})["dropped"], FEED["x"])


def test_doubles_have_all_their_bits(tmp_path):
    nodes = [node(op, "", op, shape=[COUNT], dtype=TensorProto.DOUBLE) for op in ("RandomUniform", "RandomNormal")]
    path = save_onnx(tmp_path / "doubles.onnx", nodes, {}, ["RandomUniform", "RandomNormal"])
    for samples, cdf in zip(package.compile(path, seed=1)(), (lambda x: x, normal), strict=True):
        assert_follows(samples, cdf)
        assert np.mean(samples == samples.astype(np.float32)) < 0.01


@pytest.mark.parametrize(("device", "threads"), [("CPU", 2), ("REFERENCE", 1), ("HETERO:GPU,CPU", 1)])
def test_a_seed_gives_one_series_on_every_device(model, device, threads):
    expected = package.compile(model, threads=1, seed=7)
    request = package.compile(model, device, threads=threads).create_request()
    request(FEED)
    request.set_seed(7)
    for _ in range(2):
        assert_outputs_close(request.infer(FEED), expected.infer(FEED), 1e-6)


def test_requests_differ_unless_they_have_the_same_seed(model):
    compiled = package.compile(model)
    assert_unrelated(*(compiled.create_request().infer(FEED)["normal"] for _ in range(2)))
    assert_unrelated(*(package.compile(model, seed=seed).infer(FEED)["normal"] for seed in (1, 2)))
    with pytest.raises(package.InvalidArgumentError, match="-1"):
        compiled.request.set_seed(-1)


def test_neither_a_cut_nor_a_failed_inference_changes_the_numbers(model):
    whole, cut = package.compile(model, seed=3), package.load(model, outputs="twin").compile(seed=3)
    with pytest.raises(package.Error, match=r"'classes'.*row 0 has no class"):
        whole.infer(FEED | {"logits": np.full((2, 4), -np.inf, np.float32)})
    assert np.array_equal(whole.infer(FEED)["twin"], cut(FEED["x"]))


def test_the_tool_and_the_drop_in_take_the_seed(brink, model, monkeypatch):
    expected = package.compile(model, seed=5).infer(FEED)
    assert_same(brink.run(model, FEED, "--seed", "5"), expected)
    monkeypatch.setattr(drop_in, "_DEFAULTS", {})
    drop_in.set_seed(5)
    assert np.array_equal(drop_in.InferenceSession(model).run(["twin"], FEED)[0], expected["twin"])


@pytest.mark.parametrize("suffix", [None, "onnx", "xml"])
def test_a_node_with_its_own_seed_behaves_as_in_onnx_runtime(tmp_path, suffix):
    seeds = {"a": 0.0, "b": 0.0, "c": 4.0}
    nodes = [node("RandomUniform", "", name, shape=[1000], seed=seed) for name, seed in seeds.items()]
    path = save_onnx(tmp_path / "seeded.onnx", nodes, {}, list(seeds))
    original = package.compile(path).infer()
    if suffix:
        package.convert(path, path := tmp_path / f"written.{suffix}")
    compiled = package.compile(path)
    first, second = compiled.infer(), compiled.infer()
    assert_same(first, original)
    assert np.array_equal(first["a"], first["b"])
    for other in (first["c"], second["a"], package.compile(path, seed=9).infer()["a"]):
        assert_unrelated(first["a"], other)


def test_control_flow_on_constants_is_neither_folded_nor_merged(tmp_path):
    def graph(nodes, inputs, outputs):
        return helper.make_graph(nodes, "body", inputs, list(map(helper.make_empty_tensor_value_info, outputs)))

    declare = helper.make_tensor_value_info
    branch = graph([node("RandomUniform", "", "drawn", shape=[4], dtype=TensorProto.DOUBLE)], [], ["drawn"])
    steps = [node("If", "go", "chosen", then_branch=branch, else_branch=branch), node("Identity", "go", "again")]
    controls = [declare("i", TensorProto.INT64, []), declare("go", TensorProto.BOOL, [])]
    nodes = [node("Loop", "three yes", name, body=graph(steps, controls, ["again", "chosen"])) for name in "ab"]
    path = save_onnx(tmp_path / "loop.onnx", nodes, {}, ["a", "b"], {"three": np.int64(3), "yes": True})
    package.convert(path, tmp_path / "written.onnx")
    for file, device in ((path, "CPU"), (path, "REFERENCE"), (tmp_path / "written.onnx", "CPU")):
        compiled = package.compile(file, device, seed=1)
        assert len(np.unique([compiled(), compiled()])) == 2 * 2 * 3 * 4


def test_onnx_runtime_runs_what_is_written(model, tmp_path):
    package.convert(model, tmp_path / "written.onnx")
    onnx.checker.check_model(tmp_path / "written.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "written.onnx")
    assert_distributions(dict(zip([port.name for port in session.get_outputs()], session.run(None, FEED), strict=True)))


@pytest.mark.peers
def test_openvino_runs_what_is_written(model, tmp_path):
    import openvino

    package.convert(model, tmp_path / "written.xml")
    compiled = openvino.compile_model(tmp_path / "written.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert_distributions({port.any_name: array for port, array in compiled(FEED).items()})


@pytest.mark.parametrize("suffix", ["onnx", "xml"])
def test_a_converted_model_draws_the_same_numbers(model, tmp_path, suffix):
    package.convert(model, written := tmp_path / f"written.{suffix}")
    assert_outputs_close(*(package.compile(path, seed=2).infer(FEED) for path in (written, model)), 1e-5)


def test_ir_refuses_draws_that_openvino_would_merge(tmp_path):
    path = save_onnx(
        tmp_path / "two.onnx", [node("Multinomial", "x", name) for name in "ab"], {"x": [1, 3]}, ["a", "b"]
    )
    with pytest.raises(package.UnsupportedError, match="merge it with node 'b'"):
        package.convert(path, tmp_path / "two.xml")


@pytest.fixture
def noisy_filter(tmp_path):
    nodes = [node("RandomNormalLike", "x", "hiss"), node("Add", "x hiss", "sum"), node("Conv", "sum w", "y")]
    return save_onnx(tmp_path / "filter.onnx", nodes, {"x": [1, 4, "T"]}, ["y"], {"w": noise(4, 4, 3)})


@pytest.mark.parametrize("device", ["CPU", "GPU", "VPU_SIM"])
def test_check_gives_both_sides_the_same_numbers(noisy_filter, device):
    assert package.check(noisy_filter, device, samples=[noise(1, 4, 50, seed=seed) for seed in range(3)], seed=4)


def test_quantisation_is_judged_on_the_same_numbers(noisy_filter):
    samples = [noise(1, 4, 200, seed=seed) for seed in range(4)]
    model = package.load(noisy_filter, inputs={"x": [1, 4, 200]})
    expected = model.compile(seed=1)(samples[0])
    for compiled in (
        package.quantize(model, samples).model.compile(seed=1),
        model.compile("DSP_SIM", calibration=samples, seed=1),
    ):
        assert np.linalg.norm(compiled(samples[0]) - expected) < 0.1 * np.linalg.norm(expected)
    assert model.precision("DSP_SIM", samples, calibration=samples).outputs[0].snr_db > 20


def test_streaming_refuses_it_and_the_hint_helps(noisy_filter):
    with pytest.raises(package.UnsupportedError, match=r"'hiss' \(RandomNormalLike\) draws random numbers\n.*inputs="):
        package.stream(noisy_filter, 2)
    assert package.stream(package.load(noisy_filter, inputs="sum"), 2).push(noise(1, 4, 9)).shape == (1, 4, 7)
