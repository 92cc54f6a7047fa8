"""No command replaces what it reads, and a replaced output stays the file that it was."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from small_models import identity

from support import PROGRAM, Brink, noise, save_onnx


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    brink = Brink(tmp_path_factory.mktemp("workplace"))
    folder = brink.folder
    nodes = [make_node("Conv", ["x", "w"], ["y"], name="conv")]
    model = save_onnx(folder / "m.onnx", nodes, {"x": [1, 2, 8]}, ["y"], {"w": noise(2, 2, 1)})
    brink("convert", model, "-o", "ir.xml")
    onnx.save(onnx.load(model), folder / "split.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    np.save(folder / "x.npy", noise(1, 2, 8))
    (folder / "samples").mkdir()
    for index in range(2):
        np.save(folder / f"samples/{index}.npy", noise(1, 2, 8, seed=index))
    (folder / "samples/raw.bin").write_bytes(noise(1, 2, 8).tobytes())
    (folder / "affinity.txt").write_text("conv CPU")
    (folder / "config.json").write_text('{"CPU": {"NUM_STREAMS": "1"}, "GPU": {}}')
    (folder / "benchmark_average_counters_report.csv").write_text("conv CPU")
    (folder / "soft.npy").symlink_to("ir.bin")
    (folder / "here").symlink_to(".")
    (folder / "dangling.html").symlink_to("new.json")
    os.link(folder / "ir.bin", folder / "hard.bin")
    os.link(folder / "x.npy", folder / "m.onnx_CPU_dump.npz")
    return brink


def contents(folder):
    return {path: path.read_bytes() for path in [*folder.iterdir(), *folder.glob("samples/*")] if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "run ir.xml -i x.npy -o ir.bin",
        "run ir.xml -i x.npy -o soft.npy",
        "run ir.xml -i x.npy -o hard.bin",
        "run ir.xml -i x.npy -o here/ir.bin",
        "run split.onnx -i x.npy -o w.bin",
        "run split.onnx --input y[1,2,8] -i x.npy -o w.bin",
        "run m.onnx -i x=x.npy -o ./x.npy",
        "stream ir.xml --axis 2 -i x.npy -o ir.bin",
        "stream split.onnx --axis 2 -i x.npy -o x.npy",
        "bench split.onnx -niter 1 --trace w.bin",
        "bench ir.xml -niter 1 --exec_graph_path ir.xml",
        "bench m.onnx -niter 1 -i samples --report samples/1.npy",
        "bench m.onnx -niter 1 --load_config config.json --dump_config config.json",
        "bench m.onnx -niter 1 -d HETERO:CPU --affinity affinity.txt --report affinity.txt",
        "bench m.onnx -d HETERO:CPU --affinity benchmark_average_counters_report.csv -report_type average_counters",
        "check m.onnx --ref_m split.onnx --report w.bin",
        "check m.onnx -i x.npy --dump",
        "convert ir.xml -o hard.xml",
        "convert split.onnx -o w.xml",
        "convert ir.xml -o here",
        "quantize split.onnx --calibration samples -o w.xml",
        "quantize m.onnx --calibration samples -o samples/raw.xml",
        "quantize m.onnx --calibration samples -o q.onnx --report samples/1.npy",
    ],
)
def test_nothing_that_is_read_is_replaced(workplace, line):
    before = contents(workplace.folder)
    workplace.refuses(*line.split(), saying=["would replace", "which this command reads", "hint:"])
    assert contents(workplace.folder) == before


@pytest.mark.parametrize(
    "line",
    [
        "bench m.onnx -niter 1 --report new.json --trace here/new.json",
        "bench m.onnx -niter 1 --report dangling.html --trace new.json",
        "bench m.onnx -niter 1 --json_stats --trace benchmark_report.json",
        "quantize m.onnx --calibration samples -o q.xml --report q.bin",
    ],
)
def test_two_outputs_do_not_share_a_file(workplace, line):
    before = contents(workplace.folder)
    workplace.refuses(*line.split(), saying="are one file")
    assert contents(workplace.folder) == before


def test_the_standard_input_is_a_file_that_is_read(workplace):
    with (workplace.folder / "samples/raw.bin").open("rb") as frames:
        command = [PROGRAM, "stream", "m.onnx", "--axis", "2", "-o", "samples/raw.bin"]
        done = subprocess.run(command, cwd=workplace.folder, stdin=frames, capture_output=True, text=True, check=False)
    assert (done.returncode, "would replace" in done.stderr) == (2, True)


def test_an_output_keeps_its_mode_and_follows_its_links(brink):
    folder, x = brink.folder, noise(4)
    feed = [identity(brink, [4]), *brink.inputs({"x": x})]
    (folder / "far").mkdir()
    (folder / "link.npy").symlink_to("far/next.npy")
    (folder / "far/next.npy").symlink_to("real.npy")
    brink("run", *feed, "-o", "link.npy")
    for mode in (0o600, 0o666):
        (folder / "far/real.npy").write_bytes(b"earlier")
        (folder / "far/real.npy").chmod(mode)
        brink("run", *feed, "-o", "link.npy")
        assert (folder / "far/real.npy").stat().st_mode & 0o777 == mode
        assert np.array_equal(np.load(folder / "far/real.npy"), x)
    assert [path.is_symlink() for path in (folder / "link.npy", folder / "far/next.npy")] == [True, True]
    (folder / "loop.npy").symlink_to("loop.npy")
    brink.refuses("run", *feed, "-o", "loop.npy", saying="loop.npy: cannot be written")


def test_links_never_part_a_model_from_its_weights(brink):
    folder, x = brink.folder, noise(4)
    for gain in (2, 3):
        weights = {"w": np.full(4, gain, np.float32)}
        save_onnx(folder / f"{gain}.onnx", [make_node("Mul", ["x", "w"], ["y"])], {"x": [4]}, ["y"], weights)
    brink("convert", "2.onnx", "-o", "store/v1.xml")
    before = contents(folder / "store")
    for link, name in ((folder / "m.xml", "store/v1.xml"), (folder / "m.bin", "store/v1.bin")):
        link.symlink_to(name)
        brink.refuses("convert", "3.onnx", "-o", "m.xml", saying=[f"{link.name} is a link", "store/v1.xml"])
        assert (contents(folder / "store"), list(folder.glob("m.*"))) == (before, [link])
        link.unlink()
    for ending in (".xml", ".bin"):
        (folder / f"m{ending}").symlink_to(f"store/v1{ending}")
    brink("convert", "3.onnx", "-o", "m.xml")
    for model in ("m.xml", "store/v1.xml"):
        assert np.array_equal(brink.run(model, *brink.inputs({"x": x})[1:])["y"], 3 * x)


def test_an_output_reaches_a_file_that_the_caller_has_open(brink):
    x = noise(4)
    with (brink.folder / "open").open("w+b") as file:
        command = [PROGRAM, "run", identity(brink, [4]), *brink.inputs({"x": x}), "-o", "/dev/fd/1"]
        subprocess.run(command, cwd=brink.folder, stdout=file, check=True)
        assert np.array_equal(np.load(file)["y"], x)


@pytest.mark.parametrize("ending", [".tflite", ".PB", ".pt", ".h5", ".bin"])
def test_a_format_that_brink_does_not_write_is_refused(brink, ending):
    model = identity(brink, [4])
    for flag in ("-o", "--output_model"):
        brink.refuses("convert", model, flag, f"out/m{ending}", saying=[f"does not write {ending.lower()}", ".onnx"])
    assert list(brink.folder.iterdir()) == [model]


def test_a_folder_may_have_a_dot_in_its_name(brink):
    for folder in ("resnet.v2", "m.tflite/"):
        brink("convert", identity(brink, [4]), "-o", folder)
        assert (brink.folder / folder / "identity.xml").exists()
