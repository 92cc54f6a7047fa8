"""TIDL's providers in brink.onnxruntime, and their artifacts."""

import gc
import json
import re
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from tidl_flow import ADVANCED, FILE, IDLE, check_mobilenet, on_dsp, recipe, stock_options, two_convolutions

import brink
import brink.onnxruntime as ort
from support import assert_close, noise
from support.cases import SHARED

FRAMES, IMAGE = noise(2, 1, 3, 8, 8), noise(1, 3, 8, 8, seed=1)
FIXTURES = Path(__file__).with_name("fixtures")

pytestmark = pytest.mark.filterwarnings("ignore::brink.Notice")


def session_of(model, provider, options, **keywords):
    return ort.InferenceSession(
        model, providers=[provider, "CPUExecutionProvider"], provider_options=[options, {}], **keywords
    )


def compiled(model, options, frames=FRAMES):
    session = session_of(model, "TIDLCompilationProvider", options)
    for frame in frames:
        session.run(None, {"image": frame})
    return session


def loaded(model, options):
    return session_of(model, "TIDLExecutionProvider", options)


def scores_of(session):
    return session.run(None, {"image": IMAGE})[0]


def in_float(model):
    return scores_of(onnxruntime.InferenceSession(model))


def notices_of(action):
    with warnings.catch_warnings(record=True, action="always") as caught:
        action()
        gc.collect()
    return [str(one.message) for one in caught if one.category is brink.Notice]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"tensor_bits": 16},
        {"accuracy_level": 0},
        {"accuracy_level": 9, ADVANCED + "bias_calibration": 0},
        {ADVANCED + "quantization_scale_type": 4},
        {ADVANCED + "mixed_precision_factor": 1.8},
        {ADVANCED + "params_16bit_names_list": "second", ADVANCED + "output_feature_16bit_names_list": "first"},
        {ADVANCED + "add_data_convert_ops": 0},
        {"deny_list": "Tanh"},
        {"deny_list:layer_name": "first"},
    ],
    ids=str,
)
def test_the_artifacts_give_what_the_device_gives(tmp_path, changes):
    model, options = two_convolutions(tmp_path), stock_options(tmp_path / "new/artifacts") | changes
    expected = on_dsp(model, FRAMES, IMAGE, calibration_iterations=5, **changes)
    least, most = (1e-6, 1e-3) if options["tensor_bits"] == 16 else (1e-3, 0.3)
    assert least < np.abs(expected - in_float(model)).max() < most
    np.testing.assert_array_equal(scores_of(compiled(model, options)), expected)
    np.testing.assert_array_equal(scores_of(loaded(model, options)), expected)
    np.testing.assert_array_equal(scores_of(loaded(model, {"artifacts_folder": tmp_path / "new/artifacts"})), expected)


def test_each_thing_is_said_once(tmp_path):
    model, options = two_convolutions(tmp_path, middle="Sin"), stock_options(tmp_path)
    for said in (
        notices_of(lambda: scores_of(compiled(model, options))),
        notices_of(lambda: scores_of(loaded(model, options))),
    ):
        for part in ["not bit-exact", "8-bit integers", "calibrated on 2 samples", "3 of 4 layers, in 2 subgraphs"]:
            assert sum(part in line for line in said) == 1, part
        [idle] = [line for line in said if "no effect" in line]
        assert sorted(idle.split(": ")[1].split(", ")) == sorted(IDLE)


def test_the_frames_run_in_float_and_too_few_write_nothing(tmp_path):
    model, options = two_convolutions(tmp_path), {"artifacts_folder": tmp_path}
    said = notices_of(lambda: assert_close(scores_of(compiled(model, options)), in_float(model)))
    assert said[-1].endswith(f"{FILE} was not written: only 3 of the 20 calibration_frames were run")
    with pytest.raises(brink.FileError, match=r"(?s)there are no artifacts.*hint: compile the model first"):
        loaded(model, options)


def test_the_subgraphs_past_the_limit_run_in_float(tmp_path):
    model, options = two_convolutions(tmp_path, middle="Sin"), stock_options(tmp_path) | {"max_num_subgraphs": 1}
    assert any("2 of 4 layers, in 1 subgraph," in line for line in notices_of(lambda: compiled(model, options)))
    expected = on_dsp(model, FRAMES, IMAGE, calibration_iterations=5, **{"deny_list:layer_name": "first"})
    np.testing.assert_array_equal(scores_of(loaded(model, options)), expected)


def test_32_bits_are_float_and_say_so(tmp_path):
    model, options = two_convolutions(tmp_path), stock_options(tmp_path) | {"tensor_bits": 32}
    compiled(model, options, frames=[])
    said = notices_of(lambda: assert_close(scores_of(loaded(model, {"artifacts_folder": tmp_path})), in_float(model)))
    assert said == ["tensor_bits is 32, so the model runs in float on CPU, and nothing is quantised"]


def test_a_quantised_model_needs_no_frames(tmp_path):
    model = tmp_path / "quantised.onnx"
    brink.quantize(brink.load(two_convolutions(tmp_path)), FRAMES).model.save(model)
    options = stock_options(tmp_path) | {ADVANCED + "prequantized_model": 1}
    compiled(model, options, frames=[])
    np.testing.assert_array_equal(scores_of(loaded(model, options)), on_dsp(model, None, IMAGE))


def test_traces_go_beside_the_artifacts(tmp_path):
    model, options = two_convolutions(tmp_path), stock_options(tmp_path / "artifacts")
    compiled(model, options)
    scores_of(loaded(model, options | {"debug_level": 3}))
    assert len(list(tmp_path.glob("artifacts/tidl_trace*.y"))) == 3


def test_names_of_any_text(tmp_path):
    model, options = two_convolutions(tmp_path), stock_options(tmp_path)
    model.write_bytes(model.read_bytes().replace(b"first", b'%41"\xff').replace(b"second", "zwölf".encode()))
    expected = scores_of(compiled(model, options))
    np.testing.assert_array_equal(scores_of(loaded(model, options)), expected)


def test_benchmark_data_has_the_keys_that_scripts_read(tmp_path):
    model = two_convolutions(tmp_path)
    for session, subgraphs in [(compiled(model, stock_options(tmp_path)), 1), (ort.InferenceSession(model), 0)]:
        scores_of(session)
        data = session.get_TI_benchmark_data()
        assert data["ts:run_end"] > data["ts:run_start"] > 0
        assert data["ddr:read_end"] - data["ddr:read_start"] == data["ddr:write_end"] - data["ddr:write_start"] == 0
        numbers = re.findall(r"ts:subgraph_(\d+)_proc_start", " ".join(data))
        spent = [
            data[f"ts:subgraph_{number}_{phase}_end"] - data[f"ts:subgraph_{number}_{phase}_start"]
            for number in numbers
            for phase in ("copy_in", "proc", "copy_out")
        ]
        assert sum(spent) == subgraphs * (data["ts:run_end"] - data["ts:run_start"])


def test_profiling_names_the_device(tmp_path):
    model, options, settings = two_convolutions(tmp_path), stock_options(tmp_path), ort.SessionOptions()
    compiled(model, options)
    settings.enable_profiling, settings.profile_file_prefix = True, str(tmp_path / "profile")
    session = session_of(model, "TIDLExecutionProvider", options, sess_options=settings)
    scores_of(session)
    assert {event["args"]["device"] for event in json.loads(Path(session.end_profiling()).read_text())} == {"DSP_SIM"}


def test_only_the_first_provider_counts(tmp_path):
    session = ort.InferenceSession(two_convolutions(tmp_path), providers=ort.get_available_providers())
    assert session.get_providers() == ["BrinkExecutionProvider", "CPUExecutionProvider"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"artifacts_folder": None}, "artifacts_folder must name the folder"),
        ({"artifacts_folder": "/dev/null/artifacts"}, "the folder for the artifacts cannot be made"),
        ({"tensor_bits": 12}, r"one of \[8,16\]"),
        ({"tensor_bit": 8}, "(?s)not a setting of DSP_SIM.*'tensor_bits'"),
        ({"device": "CPU"}, "only DSP_SIM has artifacts"),
        ({"calibration_frames": 3}, "calibration_frames is given twice"),
        ({ADVANCED + "calibration_frames": 0}, "must be a number from 1"),
        ({ADVANCED + "quant_params_proto_path": "ranges.prototxt"}, "does not have TIDL's option .*proto_path"),
        ({"deny_list:layer_name": "frist"}, "(?s)no layer 'frist'.*'first'"),
        ({"deny_list": "Relu", "allow_list:layer_name": "first"}, "exclude each other"),
    ],
)
def test_wrong_options_are_refused(tmp_path, changes, message):
    with pytest.raises(brink.Error, match=message):
        compiled(two_convolutions(tmp_path), stock_options(tmp_path) | changes, frames=[])


def test_wrong_inputs_are_no_frames(tmp_path):
    model = two_convolutions(tmp_path)
    session = compiled(model, stock_options(tmp_path), frames=FRAMES[:1])
    for feed, message in [({"picture": IMAGE}, "the inputs are"), ({"image": IMAGE[0]}, "'image'")]:
        with pytest.raises(brink.InvalidArgumentError, match=message):
            session.run(None, feed)
    session.run(None, {"image": FRAMES[1]})
    np.testing.assert_array_equal(scores_of(session), on_dsp(model, FRAMES, IMAGE, calibration_iterations=5))


def test_artifacts_of_another_model_or_other_options_are_refused(tmp_path):
    model, options = two_convolutions(tmp_path), stock_options(tmp_path)
    compiled(model, options)
    loaded(model, options | {ADVANCED + "mixed_precision_factor": -1.0, "platform": "AM62A", "threads": 1})
    loaded(model, options | {"accuracy_level": None})
    with pytest.raises(brink.InvalidArgumentError, match=f"{FILE}: .* with tensor_bits=8, but the option is now '16'"):
        loaded(model, options | {"tensor_bits": 16})
    with pytest.raises(brink.InvalidArgumentError, match="without deny_list:layer_type, but the option is now 'Relu'"):
        loaded(model, options | {"deny_list": "Relu"})
    with pytest.raises(brink.InvalidArgumentError, match=rf"{FILE}: .* another model than .*model\.onnx"):
        loaded(two_convolutions(tmp_path, seed=1), options)


def test_damaged_artifacts_are_refused(tmp_path):
    model, options = two_convolutions(tmp_path), stock_options(tmp_path)
    compiled(model, options)
    text = (tmp_path / FILE).read_text()
    for damaged, message in [
        ("", "damaged or cut short"),
        (text[: len(text) // 2], "damaged or cut short"),
        ("{}", "they have no version"),
        (text.replace('"tensor_bits": "8"', '"tensor_bits": "16"'), "checksum does not match"),
        (text.replace('"8 8 8"', '"8 8 16"', 1), "checksum does not match"),
        (text.replace('"version": "1"', '"version": "2"'), "have version 2, but this brink reads version 1"),
    ]:
        (tmp_path / FILE).write_text(damaged)
        with pytest.raises(brink.Error, match=f"{FILE}: .*{message}"):
            loaded(model, options)


def test_version_1_opens():
    model, folder = FIXTURES / "artifacts_1/model.onnx", FIXTURES / "artifacts_1"
    scores = scores_of(loaded(model, {"artifacts_folder": folder}))
    assert 1e-3 < np.abs(scores - in_float(model)).max() < 0.3
    [ranges] = [table for name, table in json.loads((folder / FILE).read_text()).items() if name.endswith(" ranges")]
    low, high = map(float, ranges["scores"].split())
    steps = scores / max(-low / 128, high / 127)
    np.testing.assert_allclose(steps, np.round(steps), atol=1e-3)


def test_the_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, names = two_convolutions(tmp_path), {"frames": FRAMES, "image": IMAGE}
    exec(recipe("TIDLCompilationProvider"), names)
    np.testing.assert_array_equal(names["scores"], on_dsp(model, FRAMES, IMAGE))


@pytest.mark.real_models
def test_mobilenet_in_two_processes(brink):
    script = """
import brink.onnxruntime as rt
provider = {"write": "TIDLCompilationProvider", "read": "TIDLExecutionProvider"}[mode]
session = rt.InferenceSession(model, providers=[provider, "CPUExecutionProvider"], provider_options=[options, {}])
for frame in frames:
    [scores] = session.run(None, {session.get_inputs()[0].name: frame})
"""
    check_mobilenet(brink, brink.convert(SHARED / "corpus/tflite_mobilenet_v1_float/model.tflite", "onnx"), script)
