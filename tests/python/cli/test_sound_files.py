import struct
import wave

import numpy as np
import pytest
from small_models import floats, identity

from support import assert_close

# Exact in every sample format.
STEREO = (np.arange(-40, 40).reshape(40, 2) * [3, -1] / 128).astype(np.float32)
MONO = STEREO[:, :1]


def chunk(name, body, size=None):
    return name + struct.pack("<I", len(body) if size is None else size) + body + b"\0" * (len(body) % 2)


def write_wav(brink, samples, code="i2", extensible=False, data_size=None, encoding=None):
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
        header += struct.pack("<HHIH14x", 22, 8 * width, 0, encoding)
    body = b"WAVE" + chunk(b"fmt ", header) + chunk(b"LIST", b"odd") + chunk(b"data", data, data_size)
    (brink.folder / "s.wav").write_bytes(chunk(b"RIFF", body))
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
        (["n", 30], STEREO.mean(1)[None, :30]),
        ([1, 50, 2], np.pad(STEREO, [(0, 10), (0, 0)])[None]),
    ],
)
def test_shapes(brink, shape, expected):
    assert_close(brink.run(identity(brink, shape), write_wav(brink, STEREO))["y"], expected, 0)


def test_an_input_of_integers_gets_full_scale(brink):
    result = brink.run(identity(brink, ["t"], np.int16), write_wav(brink, MONO))
    assert_close(result["y"], (MONO[:, 0] * 32768).astype(np.int16))


def test_a_recording_from_a_pipe_has_no_length(brink):
    assert_close(brink.run(identity(brink, ["t"]), write_wav(brink, MONO, data_size=0xFFFFFFFF))["y"], MONO[:, 0], 0)


def test_it_says_what_it_did(brink):
    message = brink("run", identity(brink, [1, 30]), "-i", write_wav(brink, STEREO)).stderr
    assert "40 samples at 8000 Hz, mixed from 2 channels to one, cut to the first 30, from -1 to 1" in message


def test_refusals(brink):
    model = identity(brink, ["t"])
    brink.refuses("run", model, "-i", write_wav(brink, MONO, data_size=1000), saying="cut short")
    brink.refuses("run", model, "-i", write_wav(brink, MONO, "i1", encoding=7), saying="expected PCM")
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


def test_loud_output_is_clipped_with_a_warning(brink):
    done = brink("run", identity(brink, [3]), *brink.inputs({"x": floats(2, -2, 0.5)}), "-o", "out.wav")
    assert "2 of 3 samples" in done.stderr
    with wave.open(str(brink.folder / "out.wav")) as file:
        assert struct.unpack("<3h", file.readframes(3)) == (32767, -32768, 16384)
