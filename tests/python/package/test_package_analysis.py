"""check(), benchmark() and quantize()."""

import json
import pickle

import numpy as np
import package_models as models
import pytest

import brink
from support import Brink, assert_close, noise

pytestmark = pytest.mark.filterwarnings("ignore::brink.Notice")

SAMPLES = noise(12, 1, 2, 16)


def snr_db(actual, expected):
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))


def test_check_passes_a_right_model_and_says_that_it_used_noise(tmp_path):
    with pytest.warns(brink.Notice, match="seeded noise"):
        result = brink.check(models.filters(tmp_path))
    assert result.ok and result and result.first_bad is None
    assert {"y", "level"} <= {layer.name for layer in result.layers}
    assert result._repr_html_().startswith("<iframe sandbox")
    result.page.save(tmp_path / "check.html")
    assert (tmp_path / "check.html").read_text() == result.page.html


def test_check_names_the_layer_that_overflows(tmp_path):
    result = brink.check(models.dense(tmp_path), "VPU_SIM", inputs=np.sign(models.WEIGHTS.T) * 60000)
    assert not result
    assert (result.first_bad.fault, result.first_bad.precision) == ("overflow", "f16")


def test_check_against_another_model_and_a_dump(tmp_path):
    path, x = models.dense(tmp_path), noise(2, 4)
    assert brink.check(brink.convert(path, tmp_path / "dense.xml").files[0], reference=path, samples=[x, -x])
    dump = brink.record_dump(path, "REFERENCE", inputs={"x": x})
    assert_close(dump["product"], x @ models.WEIGHTS)
    np.savez(tmp_path / "dump.npz", **dump)
    assert brink.check(path, reference=tmp_path / "dump.npz")
    assert brink.check(path, reference={"x": x, "y": models.dense_of(x) + 1}).first_bad.name == "y"


def test_benchmark(tmp_path):
    model = brink.compile(models.dense(tmp_path), threads=1, counters=True)
    result = brink.benchmark(model, iterations=6, requests=2)
    assert result.iterations == 6
    assert 0 < result.latency_ms.min <= result.latency_ms.median <= result.latency_ms.max
    assert len(result.rooflines) == len(result.counters) > 0
    result.files.save_trace(tmp_path / "trace.json")
    assert "dense" in json.dumps(json.loads((tmp_path / "trace.json").read_text()))
    assert len(result.files.save_statistics(tmp_path / "reports", counters="average")) == 2
    assert "<iframe" in result._repr_html_()
    assert "median" in brink.benchmark(models.dense(tmp_path), iterations=2)._repr_html_()
    with pytest.raises(brink.InvalidArgumentError, match="its sizes are needed"):
        brink.benchmark(models.filters(tmp_path))
    with pytest.raises(ZeroDivisionError):
        brink.benchmark(models.dense(tmp_path), noise(1, 4), seconds=600, progress=lambda fraction: 1 / 0)


def test_quantize_gives_what_the_tool_gives(tmp_path):
    path, stages = models.convolutions(tmp_path), set()
    np.savez(tmp_path / "samples.npz", x=SAMPLES)
    Brink(tmp_path)("quantize", path, "--calibration", "samples.npz", "-o", "tool.onnx")
    expected = brink.compile(tmp_path / "tool.onnx")(SAMPLES[0])
    assert snr_db(expected, models.by_onnxruntime(path, x=SAMPLES[0])[0]) > 25
    for samples in [SAMPLES, {"x": SAMPLES}, tmp_path / "samples.npz", ({"x": x} for x in SAMPLES)]:
        result = brink.quantize(path, samples, progress=lambda stage, fraction: stages.add(stage))
        np.testing.assert_array_equal(result.model.compile()(SAMPLES[0]), expected)
    assert stages
    assert {layer.weights for layer in result.report.layers if layer.name in ("first", "second")} == {"i8"}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).model.compile()(SAMPLES[0]), expected)


def test_a_generator_may_reuse_its_buffer(tmp_path):
    def refilled():
        buffer = np.empty_like(SAMPLES[0])
        for sample in SAMPLES:
            buffer[:] = sample
            yield buffer

    path = models.convolutions(tmp_path)
    assert brink.quantize(path, refilled()).report.outputs == brink.quantize(path, SAMPLES).report.outputs


def test_a_device_takes_calibration(tmp_path):
    model = brink.load(models.convolutions(tmp_path))
    options = {"settings": {"tensor_bits": 16}, "calibration": SAMPLES}
    assert model.precision("DSP_SIM", **options).outputs[0].snr_db > 60
    compiled = model.compile("DSP_SIM", **{**options, "calibration": iter(SAMPLES)})
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(compiled))(SAMPLES[0]), compiled(SAMPLES[0]))


def test_wrong_samples(tmp_path):
    class Failing(list):
        def __getitem__(self, index):
            raise OSError("the disk is gone")

    path = models.convolutions(tmp_path)
    with pytest.raises(OSError, match=r"^the disk is gone$"):
        brink.quantize(path, Failing([0]))
    for samples, message in [
        ({"z": SAMPLES}, r"inputs are \['x'\], but there is data for \['z'\]"),
        (SAMPLES[..., :3], r"\[1,2,3\]"),
        ([], "sample"),
        (path, "expected a whole .npy or .npz"),
        (tmp_path / "absent.npz", "cannot be read"),
    ]:
        with pytest.raises(brink.Error, match=message):
            brink.quantize(path, samples)
