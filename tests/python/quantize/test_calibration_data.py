import subprocess
import sys
import wave

import numpy as np
import pytest
from onnx.helper import make_node
from PIL import Image
from quantize_models import SHAPE, calibration, convnet, one_conv, samples

from support import PROGRAM, noise, save_onnx

COMMANDS = {"quantize": ["-o", "q.onnx"], "bench": ["-d", "DSP_SIM", "-niter", 1]}


def spoiled(value):
    x = samples(6).astype(np.float64)
    x[4, 2, 1, 7] = value
    return x


BAD_DATA = {
    "empty": (samples(0), ["samples.npz", "empty"]),
    "empty_samples": (np.zeros((3, 3, 0, 12)), ["sample 0 (samples.npz)", "'x' is empty"]),
    "constant": (np.full((6, *SHAPE), 2.5), ["sample 0 (samples.npz)", "'x' is constant", "2.5"]),
    "zeros_of_both_signs": (samples(6) * 0, ["sample 0 (samples.npz)", "'x' is constant"]),
    "nan": (spoiled(np.nan), ["sample 4 (samples.npz)", "'x' holds NaN at [0,2,1,7]"]),
    "infinite": (spoiled(-np.inf), ["sample 4", "infinity"]),
    "too_large": (spoiled(1e300), ["sample 4", "too large"]),
    "shape": (noise(6, 12, 12, 3), ["sample 0 (samples.npz)", "[1,12,12,3]", "f32[batch,3,12,12]"]),
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("fault", BAD_DATA)
def test_bad_data_is_refused_with_its_sample_and_cause(brink, command, fault):
    x, words = BAD_DATA[fault]
    brink.refuses(command, one_conv(brink.folder), *calibration(brink, x), *COMMANDS[command], saying=words)
    assert [path.name for path in brink.folder.glob("*q.onnx*")] == []


def quantize_from(brink, model, *data):
    flags = [word for source in data for word in ("--calibration", source)]
    return brink.json("quantize", model, *flags, "-o", "q.onnx", "--ranges", "minmax")


def test_one_constant_sample_is_only_a_warning(brink):
    x = samples()
    x[3] = 0
    done = brink("quantize", one_conv(brink.folder), *calibration(brink, x), "-o", "q.onnx")
    assert "warning: sample 3 (samples.npz): input 'x' is constant" in done.stderr


def test_every_way_to_store_the_samples_gives_the_same_model(brink):
    model, folder, x = one_conv(brink.folder), brink.folder, samples(12)
    np.savez(folder / "plain.npz", x=x, labels=np.arange(12))
    np.savez_compressed(folder / "packed.npz", x[:, None].astype(">f8"))
    np.save(folder / "fortran.npy", np.asfortranarray(x))
    (folder / "files/more").mkdir(parents=True)
    (folder / "files/README.txt").write_text("no sample")
    for index, sample in enumerate(x[:-2]):
        np.save(folder / f"files/{index}.npy", sample)
    np.savez(folder / "files/more/10.npz", x=x[10:11])
    x[11].tofile(folder / "files/more/11.BIN")
    written = set()
    for data in ("plain.npz", "packed.npz", "fortran.npy", "files", "x=files"):
        assert quantize_from(brink, model, data)["samples"] == 12
        written.add((folder / "q.onnx").read_bytes())
    assert len(written) == 1


def test_a_fixed_batch_takes_rows_together(brink):
    assert quantize_from(brink, convnet(brink.folder, batch=4), calibration(brink, samples(10))[1])["samples"] == 2


def test_a_folder_of_pictures_is_read_and_a_bad_one_is_named(brink):
    model, photos = one_conv(brink.folder), brink.folder / "photos"
    photos.mkdir()
    brink.refuses("quantize", model, "--calibration", "photos", "-o", "q.onnx", saying=["photos", "empty"])
    for seed in range(3):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (20, 30, 3), np.uint8)).save(
            photos / f"{seed}.png"
        )
    report = quantize_from(brink, model, "photos")
    assert (report["samples"], report["conversions"][0]["scale"]) == (3, 1)
    (photos / "1.png").write_bytes((photos / "1.png").read_bytes()[:60])
    brink.refuses("quantize", model, "--calibration", "photos", "-o", "q.onnx", saying="photos/1.png")


def test_a_long_sound_gives_a_sample_for_each_window(brink):
    nodes = [make_node("Conv", ["x", "w"], ["y"])]
    model = save_onnx(brink.folder / "filter.onnx", nodes, {"x": [1, 1, 100]}, ["y"], {"w": noise(2, 1, 5)})
    (brink.folder / "sounds").mkdir()
    for name, length in [("long", 450), ("short", 60)]:
        with wave.open(str(brink.folder / f"sounds/{name}.wav"), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes((np.arange(length) * 50).astype("<i2").tobytes())
    report = quantize_from(brink, model, "sounds")
    assert report["samples"] == 5
    assert report["conversions"][0]["scale"] == pytest.approx(399 * 50 / 32768 / 255)


@pytest.mark.parametrize("length", [100, "t"])
def test_sounds_of_two_rates_are_refused(brink, length):
    nodes = [make_node("Conv", ["x", "w"], ["y"])]
    model = save_onnx(brink.folder / "filter.onnx", nodes, {"x": [1, 1, length]}, ["y"], {"w": noise(2, 1, 5)})
    (brink.folder / "sounds").mkdir()
    for name, rate in [("a", 16000), ("b", 44100)]:
        with wave.open(str(brink.folder / f"sounds/{name}.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes((np.arange(250) * 50).astype("<i2").tobytes())
    words = ["b.wav: it has 44100 Hz", "a.wav has 16000 Hz"]
    brink.refuses("quantize", model, "--calibration", "sounds", "-o", "q.onnx", saying=words)


def test_linked_folders_are_read_once(brink):
    for index, folder in enumerate(["data", "elsewhere", "unrelated"]):
        (brink.folder / folder).mkdir()
        np.save(brink.folder / folder / "sample.npy", samples(3)[index])
    links = {"data/more": "../elsewhere", "data/twice": "../elsewhere", "data/up": "..", "elsewhere/back": "../data"}
    for link, target in links.items():
        (brink.folder / link).symlink_to(target)
    assert quantize_from(brink, one_conv(brink.folder), "data")["samples"] == 2


def test_several_inputs_need_equally_many_samples_in_their_types(brink):
    nodes = [make_node("Cast", ["b"], ["real"], to=1), make_node("MatMul", ["a", "real"], ["y"])]
    model = save_onnx(brink.folder / "two.onnx", nodes, {"a": [1, 4], "b": (np.uint8, [4, 2])}, ["y"])
    a, b = noise(5, 4), np.arange(40).reshape(5, 4, 2)
    assert quantize_from(brink, model, calibration(brink, a=a, b=b)[1])["samples"] == 5
    for arrays, words in [
        ({"a": a, "b": b[:3]}, ["'b' has 3 samples", "'a' has 5"]),
        ({"a": a, "c": b}, ["no samples for input 'b'", "'c'"]),
        ({"a": a, "b": b * 10}, ["sample 3", "260", "u8"]),
        ({"a": a, "b": b / 4}, ["sample 0", "0.25 at [0,1]", "u8"]),
    ]:
        brink.refuses("quantize", model, *calibration(brink, **arrays), "-o", "q.onnx", saying=words)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_is_refused(brink, save):
    path = brink.folder / "samples.npz"
    save(path, x=samples(100))
    data = bytearray(path.read_bytes())
    data[len(data) * 3 // 4] ^= 1
    path.write_bytes(data)
    brink.refuses("quantize", one_conv(brink.folder), "--calibration", path, "-o", "q.onnx", saying="samples.npz")


def test_memory_does_not_grow_with_the_samples(brink):
    nodes = [make_node("Conv", ["x", "w"], ["y"], strides=[8, 8])]
    model = save_onnx(brink.folder / "wide.onnx", nodes, {"x": [1, 1, 256, 256]}, ["y"], {"w": noise(2, 1, 1, 1)})
    # A process of its own, since a child's peak starts at its parent's.
    measure = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    peaks_kib = []
    for count in (10, 210):
        flags = calibration(brink, np.tile(noise(2, 1, 256, 256), (count // 2, 1, 1, 1)))
        command = [sys.executable, "-S", "-c", measure, PROGRAM, "quantize", model, *flags, "-o", "q.onnx"]
        peaks_kib.append(int(subprocess.check_output(command, cwd=brink.folder)))
    assert peaks_kib[1] - peaks_kib[0] < 200 * 256 / 5
