import struct
import wave

import numpy as np
import pytest
from onnx.helper import make_node
from small_models import floats, identity

from support import assert_close, save_onnx

# Exact in every sample format.
STEREO = (np.arange(-40, 40).reshape(40, 2) * [3, -1] / 128).astype(np.float32)
MONO = STEREO[:, :1]


def chunk(name, body, size=None):
    return name + struct.pack("<I", len(body) if size is None else size) + body + b"\0" * (len(body) % 2)


def write_wav(brink, samples, code="i2", extensible=False, data_size=None, encoding=None, riff_size=None, tail=b""):
    width, channels = int(code[1]), samples.shape[1]
    if code[0] == "f":
        data = samples.astype(code).tobytes()
    else:
        levels = (samples.astype(float) * 2 ** (8 * width - 1)).astype("<i8") + (128 if width == 1 else 0)
        data = levels.reshape(-1, 1).view(np.uint8)[:, :width].tobytes()
    encoding = encoding or (3 if code[0] == "f" else 1)
    frame = channels * width
    header = struct.pack("<HHIIHH", 0xFFFE if extensible else encoding, channels, 8000, 8000 * frame, frame, 8 * width)
    if extensible:
        header += struct.pack("<HHIH", 22, 8 * width, 0, encoding) + bytes.fromhex("000000001000800000aa00389b71")
    body = b"WAVE" + chunk(b"fmt ", header) + chunk(b"LIST", b"odd") + chunk(b"data", data, data_size) + tail
    (brink.folder / "s.wav").write_bytes(chunk(b"RIFF", body, riff_size))
    return "s.wav"


@pytest.mark.parametrize("code", ["i1", "i2", "i3", "i4", "f4", "f8"])
@pytest.mark.parametrize("extensible", [False, True])
def test_sample_formats(brink, code, extensible):
    result = brink.run(identity(brink, [1, "t", 2]), write_wav(brink, STEREO, code, extensible))
    assert_close(result["y"], STEREO[None], 0)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (["t"], STEREO.mean(1)),
        (["n", "t"], STEREO.mean(1)[None]),
        (["n", 1, "t"], STEREO.mean(1)[None, None]),
        (["n", "t", 1], STEREO.mean(1)[None, :, None]),
        ([1, 2, "t"], STEREO.T[None]),
        (["n", "c", "t"], STEREO.T[None]),
        (["n", 40], STEREO.mean(1)[None]),
        ([1, 50, 2], np.pad(STEREO, [(0, 10), (0, 0)])[None]),
    ],
)
def test_shapes(brink, shape, expected):
    assert_close(brink.run(identity(brink, shape), write_wav(brink, STEREO))["y"], expected, 0)


def test_an_input_of_integers_gets_full_scale(brink):
    result = brink.run(identity(brink, ["t"], np.int16), write_wav(brink, MONO))
    assert_close(result["y"], (MONO[:, 0] * 32768).astype(np.int16))


@pytest.mark.parametrize("samples", [MONO, 0 * MONO])
@pytest.mark.parametrize(
    ("riff_size", "data_size"),
    [(None, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x7FFFF024, 0x7FFFF000), (36, 0), (0, 0), (None, 0)],
)
def test_a_recording_without_its_length_holds_its_samples(brink, samples, riff_size, data_size):
    sound = write_wav(brink, samples, data_size=data_size, riff_size=riff_size)
    assert_close(brink.run(identity(brink, ["t"]), sound)["y"], samples[:, 0], 0)


def test_rf64_is_read_whole_or_refused(brink):
    riff = (
        (brink.folder / write_wav(brink, MONO, data_size=0xFFFFFFFF)).read_bytes().replace(chunk(b"LIST", b"odd"), b"")
    )
    rf64 = b"RF64\xff\xff\xff\xffWAVE" + chunk(b"ds64", struct.pack("<QQQI", len(riff) + 28, 80, 40, 0)) + riff[12:]
    (brink.folder / "whole.wav").write_bytes(rf64)
    (brink.folder / "cut.wav").write_bytes(rf64[:-20])
    assert_close(brink.run(identity(brink, ["t"]), "whole.wav")["y"], MONO[:, 0], 0)
    for length in (0, 20):
        (brink.folder / "open.wav").write_bytes(rf64[:20] + struct.pack("<QQQ", 0, length, 0) + rf64[44:])
        assert_close(brink.run(identity(brink, ["t"]), "open.wav")["y"], MONO[:, 0], 0)
    brink.refuses("run", identity(brink, ["t"]), "-i", "cut.wav", saying="expected 80 bytes of samples, but it has 60")


@pytest.mark.parametrize("riff_size", [None, 68])
def test_samples_past_a_stale_length_are_read(brink, riff_size):
    sound = write_wav(brink, MONO, data_size=20, riff_size=riff_size)
    assert_close(brink.run(identity(brink, ["t"]), sound)["y"], MONO[:, 0], 0)
    assert "past the length in its header" in brink("run", identity(brink, ["t"]), "-i", sound).stderr


@pytest.mark.parametrize(
    "tail",
    [
        chunk(b"LIST", b"INFO" + chunk(b"INAM", b"title")),
        chunk(b"mine", b""),
        b"ID3\4" + bytes(6),
        b"TAG" + b"title".ljust(125),
        bytes(300),
    ],
    ids=["list", "unknown", "id3v2", "id3v1", "padding"],
)
def test_a_chunk_after_the_samples_is_no_sound(brink, tail):
    sound = write_wav(brink, MONO, tail=tail)
    assert_close(brink.run(identity(brink, ["t"]), sound)["y"], MONO[:, 0], 0)


@pytest.mark.parametrize("command", [["run"], ["bench", "-niter", 1]])
def test_a_sound_is_never_cut_to_fit(brink, command):
    saying = ["s.wav", "40 samples", "only 30", "brink stream"]
    brink.refuses(*command, identity(brink, [1, 30]), "-i", write_wav(brink, MONO), saying=saying)


def test_check_takes_a_long_sound_step_by_step(brink):
    assert "running 2 steps" in brink("check", identity(brink, [1, 30]), "-i", write_wav(brink, MONO)).stderr


def test_floats_too_loud_for_an_input_of_integers_are_refused(brink):
    loud = write_wav(brink, 2 * MONO, "f4")
    brink.refuses("run", identity(brink, ["t"], np.int16), "-i", loud, saying=["s.wav", "-1.875"])
    assert_close(brink.run(identity(brink, ["t"]), loud)["y"], 2 * MONO[:, 0], 0)


def test_it_says_what_it_did(brink):
    message = brink("run", identity(brink, [1, 50]), "-i", write_wav(brink, STEREO)).stderr
    assert "40 samples at 8000 Hz, mixed from 2 channels to one, padded with silence to 50, from -1 to 1" in message


def test_refusals(brink):
    model = identity(brink, ["t"])
    brink.refuses("run", model, "-i", write_wav(brink, MONO, data_size=1000), saying="cut short")
    brink.refuses("run", model, "-i", write_wav(brink, MONO, encoding=0x1234), saying=["s.wav", "libsndfile"])
    brink.refuses("run", model, "-i", write_wav(brink, MONO[:0], tail=chunk(b"LIST", b"INFO")), saying="no samples")
    brink.refuses("run", model, "-i", write_wav(brink, MONO[:0]), saying="no samples")
    brink.refuses(
        "run", identity(brink, [1, 49, 10]), "-i", write_wav(brink, MONO), saying=["f32[1,49,10]", "features"]
    )


@pytest.mark.parametrize("shape", [[1, 2, "t"], [1, "t", 2]])
def test_sound_out_has_the_rate_of_sound_in(brink, shape):
    brink("run", identity(brink, shape), "-i", write_wav(brink, STEREO), "-o", "out.wav")
    with wave.open(str(brink.folder / "out.wav")) as file:
        assert file.getparams()[:4] == (2, 2, 8000, 40)
        assert file.readframes(40) == (STEREO * 32768).astype("<i2").tobytes()


def test_loud_output_is_kept_as_floats(brink):
    x = floats(2, -3, 0.5, np.nan)
    done = brink("run", identity(brink, [4]), *brink.inputs({"x": x}), "-o", "out.wav", "--rate", 22050)
    assert "3 of 4 samples" in done.stderr
    data = (brink.folder / "out.wav").read_bytes()
    assert struct.unpack("<HHI", data[20:28]) == (3, 1, 22050)
    assert data.endswith(chunk(b"data", x.tobytes()))


def test_full_scale_stays_sixteen_bits(brink):
    brink("run", identity(brink, [3]), *brink.inputs({"x": floats(1, -1, 0.5)}), "-o", "out.wav", "--rate", 8000)
    with wave.open(str(brink.folder / "out.wav")) as file:
        assert struct.unpack("<3h", file.readframes(3)) == (32767, -32768, 16384)


def rate_of(brink):
    with wave.open(str(brink.folder / "out.wav")) as file:
        return file.getframerate()


def test_a_rate_is_never_guessed(brink):
    nodes = [make_node("Resize", ["x", "", "scales"], ["y"])]
    model = save_onnx(brink.folder / "up.onnx", nodes, {"x": [1, 1, "t"]}, ["y"], {"scales": floats(1, 1, 3)})
    array = brink.inputs({"x": MONO.T[None]})
    for command in (["run"], ["stream", "--axis=2"]):
        brink.refuses(*command, model, *array, "-o", "out.wav", saying=["no input is a sound", "--rate"])
        brink.refuses(*command, model, *array, "-o", "out.npy", "--rate=8000", saying="--rate goes with")
    sound = ["-i", write_wav(brink, MONO), "-o", "out.wav"]
    brink.refuses("run", model, *sound, saying=["120 samples of 40 at 8000 Hz", "--rate"])
    assert not (brink.folder / "out.wav").exists()

    brink("stream", model, "--axis=2", *sound)
    assert rate_of(brink) == 24000
    brink("run", model, *sound, "--rate=11025")
    assert rate_of(brink) == 11025


@pytest.mark.parametrize(
    ("shape", "expected"), [([1, 2, 17], STEREO), ([17, 2], STEREO), ([1, 17], STEREO.mean(1)[:, None])]
)
def test_a_model_with_state_takes_a_sound_step_by_step(brink, shape, expected):
    nodes = [make_node("Identity", ["before"], ["y"]), make_node("Identity", ["x"], ["after"])]
    model = save_onnx(brink.folder / "late.onnx", nodes, {"x": shape, "before": shape}, ["y", "after"])
    brink(
        "stream",
        model,
        "--state=before=after",
        "-i",
        write_wav(brink, np.pad(STEREO, [(0, 20), (0, 0)])),
        "-o",
        "out.wav",
    )
    with wave.open(str(brink.folder / "out.wav")) as file:
        assert (file.getnchannels(), file.getframerate()) == (expected.shape[1], 8000)
        assert file.readframes(100) == (np.pad(expected, [(17, 11), (0, 0)]) * 32768).astype("<i2").tobytes()


def test_a_stream_lays_a_sound_along_its_own_time_axis(brink):
    result = brink.run(identity(brink, ["frames", "batch"]), write_wav(brink, MONO), "--axis=0", command="stream")
    assert_close(result["y"], MONO, 0)
