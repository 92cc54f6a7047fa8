import numpy as np
import pytest
from onnxruntime import quantization
from quantize_models import run_onnx, snr_db

from support import shared_cases

LABELLED = shared_cases("corpus", where=lambda case: (case.folder / "labelled.npz").exists())


def quantized_by_onnx_runtime(model, name, x, bits):
    class Reader(quantization.CalibrationDataReader):
        batches = iter([{name: x}])

        def get_next(self):
            return next(self.batches, None)

    target = model.with_name("theirs.onnx")
    kind = quantization.QuantType.QInt8 if bits == 8 else quantization.QuantType.QInt16
    quantization.quantize_static(model, target, Reader(), per_channel=True, activation_type=kind, weight_type=kind)
    return target


@pytest.mark.parametrize(("bits", "most_lost"), [(8, 0.01), (16, 0.002)])
@pytest.mark.parametrize("case", LABELLED)
def test_accuracy_on_a_labelled_set(brink, case, bits, most_lost):
    (name,) = case.inputs()
    data, labelled = case.folder / "calibration.npz", np.load(case.folder / "labelled.npz")
    inputs = {name: labelled[name].astype(np.float32)}
    as_onnx = brink.convert(case.model, "onnx")
    brink("quantize", case.model, "--calibration", data, "--bits", bits, "-o", "q.onnx")
    peer = quantized_by_onnx_runtime(as_onnx, name, np.load(data)[name].astype(np.float32), bits)

    (exact,), (theirs,) = (run_onnx(path, **inputs).values() for path in (as_onnx, peer))
    (ours,), (ours_there,) = brink.run("q.onnx", inputs).values(), run_onnx(brink.folder / "q.onnx", **inputs).values()
    (on_dsp,) = brink.run(case.model, inputs, "--calibration", data, "--tensor_bits", bits, device="DSP_SIM").values()

    def top1(scores):
        return np.mean(scores.argmax(axis=1) == labelled["labels"].ravel())

    assert min(top1(ours), top1(on_dsp)) >= top1(exact) - most_lost
    assert snr_db(exact, ours) >= snr_db(exact, theirs)
    assert np.mean(ours.argmax(axis=1) == ours_there.argmax(axis=1)) >= 0.995


@pytest.mark.parametrize("case", shared_cases("corpus", where=lambda case: case.name.startswith("tflite_mobilenet_v1")))
def test_the_dsp_takes_a_real_mobilenet_whole(brink, case):
    flags = ["--calibration", case.folder / "inputs.npz"]
    (scores,) = brink.run(case.model, case.inputs(), *flags, device="DSP_SIM").values()
    (expected,) = np.load(case.folder / "expected.npz").values()
    assert scores.argmax() == expected.argmax()


@pytest.mark.parametrize("case", shared_cases("corpus", where=lambda case: case.name == "tflite_resnet8_int8"))
def test_a_deny_list_takes_tflites_numbers(brink, case):
    unsupported = brink.json("inspect", case.model, "-d", "DSP_SIM", "--deny_list", "1, 25")["unsupported"]
    assert [row["op"] for row in unsupported] == ["AVERAGE_POOL_2D", "SOFTMAX"]
