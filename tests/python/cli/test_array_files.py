import io
import struct
import subprocess
import zipfile

import numpy as np
import pytest
from onnx.helper import make_node
from small_models import floats, identity, two_inputs

from support import PROGRAM, assert_close, noise, save_onnx

TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def through(brink, array, content, name="x.npy"):
    (brink.folder / name).write_bytes(content)
    return brink.run(identity(brink, list(array.shape), array.dtype), name)["y"]


@pytest.mark.parametrize("code", TYPES)
def test_every_type_in_big_endian_fortran_order(brink, code):
    array = (np.arange(24).reshape(2, 3, 4) * 5 % 7).astype(code)
    stored = np.asfortranarray(array.astype(array.dtype.newbyteorder(">")))
    assert_close(through(brink, array, npy_bytes(stored)), array, 0)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (5,), (2, 3)])
def test_every_version_and_rank(brink, version, shape):
    assert_close(through(brink, noise(*shape), npy_bytes(noise(*shape), version)), noise(*shape), 0)


def test_an_array_without_elements(brink):
    assert brink.run(identity(brink, ["n", 3]), {"x": noise(0, 3)})["y"].shape == (0, 3)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("zip64", [False, True])
def test_archives(brink, monkeypatch, compression, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    array = noise(50, 40)
    with zipfile.ZipFile(brink.folder / "in.npz", "w", compression) as archive:
        archive.writestr("labels.npy", npy_bytes(noise(30)))
        archive.writestr("x:0.npy", npy_bytes(array))
        archive.comment = b"a comment"
    monkeypatch.undo()
    done = brink("run", identity(brink, [50, 40]), "-i", "in.npz", "-o", "y.npy")
    assert "no input for 'labels'" in done.stderr
    assert_close(np.load(brink.folder / "y.npy"), array, 0)


def test_any_name_survives_and_files_repeat(brink):
    names = ["a/b:1", "../up", "1", "é 名", "x.npy", "file", "k=v"]
    model = save_onnx(brink.folder / "m.onnx", [make_node("Neg", ["i=0"], [n]) for n in names], {"i=0": [2]}, names)
    np.save(brink.folder / "v=1.npy", floats(1, 2))
    for target, source in [("one.npz", "i=0=v=1.npy"), ("two.npz", "v=1.npy")]:
        brink("run", model, "-i", source, "-o", target)
    with np.load(brink.folder / "one.npz") as result:
        assert list(result) == names
        assert all(result[name].tolist() == [-1, -2] for name in names)
    assert (brink.folder / "one.npz").read_bytes() == (brink.folder / "two.npz").read_bytes()


def test_raw_data_in_and_out(brink):
    array = noise(1, 5, 3)
    array.tofile(brink.folder / "x.bin")
    brink("run", identity(brink, ["n", "t", 3]), "-i", "x.bin", "-o", "y.bin")
    assert (brink.folder / "y.bin").read_bytes() == array.tobytes()
    assert brink.run("identity.onnx", "x.bin")["y"].shape == (1, 5, 3)
    brink.refuses("run", identity(brink, [4, 4]), "-i", "x.bin", saying=["x.bin", "60 bytes", "64 are expected"])
    brink.refuses("run", identity(brink, [1, "h", "w"]), "-i", "x.bin", saying="--input_shape")


def test_several_files(brink):
    model = two_inputs(brink)
    np.save(brink.folder / "one.npy", floats(5, 7))
    np.savez(brink.folder / "other.npz", floats(1, 2))
    assert brink.run(model, "one.npy", "-i", "b=other.npz")["difference"].tolist() == [4, 5]
    brink.refuses("run", model, "-i", "one.npy", saying=["which input", "-i NAME=one.npy"])
    brink.refuses("run", model, "-i", "a=one.npy", "-i", "a=one.npy", saying="given twice")
    brink.refuses("run", model, "-i", "c=one.npy", saying=["no input 'c'", "'a' as f32[2]"])


@pytest.mark.parametrize(
    ("arrays", "saying"),
    [
        ({"a": noise(2)}, ["missing", "'b' as f32[2]"]),
        ({"a": noise(2), "B": noise(2)}, ["missing", "'b' as f32[2]", "no input for 'B'"]),
        ({"a": noise(2), "b": noise(3)}, ["given.npz", "holds f32[3]", "f32[2] is expected", "'b'"]),
        ({"a": noise(2), "b": noise(1, 2)}, ["holds f32[1,2]", "f32[2] is expected"]),
        ({"a": np.zeros(2), "b": noise(2)}, ["holds f64[2]", "f32[2] is expected", "a{f64}"]),
        ({"a": np.array([{}, {}])}, ["pickled"]),
        ({"a": np.array(["x", "y"])}, ["NumPy type 'U1'"]),
        ({"a": np.zeros(2, [("p", "f4")])}, ["records"]),
    ],
)
def test_wrong_inputs_say_what_was_expected(brink, arrays, saying):
    brink.refuses("run", two_inputs(brink), *brink.inputs(arrays), "-o", "out.npz", saying=saying)
    assert not list(brink.folder.glob("out.npz*"))


def test_absent_inputs(brink):
    brink.refuses("run", identity(brink, [2]), saying=["missing", "'x' as f32[2]"])
    brink.refuses("run", "identity.onnx", "-i", "gone.npy", saying=["gone.npy", "No such file"])


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_damaged_files_are_refused_or_read_rightly(brink, save):
    array = noise(6)
    file = io.BytesIO()
    save(file, array)
    whole = file.getvalue()
    model = identity(brink, [6])
    for length in range(0, len(whole), 13):
        (brink.folder / "cut").write_bytes(whole[:length])
        brink.refuses("run", model, "-i", "x=cut", saying="cut: ")
    if save is not np.save:
        (brink.folder / "cut").write_bytes(whole[:90] + bytes([whole[90] ^ 4]) + whole[91:])
        brink.refuses("run", model, "-i", "x=cut", saying="damaged")


def test_an_archive_cannot_claim_more_than_it_holds(brink):
    np.savez_compressed(brink.folder / "in.npz", x=noise(6))
    whole = (brink.folder / "in.npz").read_bytes()
    directory = whole.index(b"PK\1\2")
    for field, size in [(20, 1 << 30), (24, 1 << 30), (24, 1000), (24, 140)]:
        at = directory + field
        (brink.folder / "in.npz").write_bytes(whole[:at] + struct.pack("<I", size) + whole[at + 4 :])
        brink.refuses("run", identity(brink, [6]), "-i", "in.npz", saying=["in.npz", "damaged"])


def test_an_archive_goes_through_pipes(brink):
    feed = brink.inputs({"a": noise(2), "b": noise(2)})
    brink("run", two_inputs(brink), *feed, "-o", "out.npz")
    command = [PROGRAM, "run", two_inputs(brink), "-i", "/dev/stdin", "-o", "/dev/stdout"]
    piped = subprocess.check_output(command, cwd=brink.folder, input=(brink.folder / "given.npz").read_bytes())
    assert piped == (brink.folder / "out.npz").read_bytes()
    # Readers of streams go by the entry's own header, and not by the directory.
    with zipfile.ZipFile(io.BytesIO(piped)) as archive:
        assert archive.testzip() is None
        for entry in archive.infolist():
            stated = struct.unpack_from("<III", piped, entry.header_offset + 14)
            assert stated == (entry.CRC, entry.file_size, entry.file_size)


def test_no_hint_leads_to_a_cast_with_loss(brink):
    model = identity(brink, [2], np.uint8)
    brink.refuses("run", model, *brink.inputs({"x": floats(3, 200)}), saying='--input "x{f32}"')
    for values in [floats(3, 0.5), floats(3, 256), floats(-1, 3), floats(np.nan, 3)]:
        assert "--input" not in brink.refuses("run", model, *brink.inputs({"x": values}), saying="u8 cannot hold")


def test_raw_booleans_are_0_or_1(brink):
    (brink.folder / "mask.bin").write_bytes(bytes([0, 1, 2, 255]))
    nodes = [make_node("Cast", ["x"], ["y"], to=1)]
    model = save_onnx(brink.folder / "m.onnx", nodes, {"x": (np.bool_, [4])}, ["y"])
    assert brink.run(model, "mask.bin")["y"].tolist() == [0, 1, 1, 1]


def test_output_paths(brink):
    feed = [two_inputs(brink), *brink.inputs({"a": noise(2), "b": noise(2)})]
    brink.refuses("run", *feed, "-o", "out.npy", saying=["one output", "--output"])
    brink.refuses("run", *feed, "-o", "other.onnx", saying="ends in .npz")
    brink.refuses("run", *feed, "-o", "absent/out.npz", saying="cannot be written")


def test_summary_ranks_scores(brink):
    scores = floats(1, 9, 3, 7, 5, 0, 8, 2, 4, 6).reshape(1, 10)
    feed = [identity(brink, [1, 10]), *brink.inputs({"x": scores})]
    lines = [line.split() for line in brink("run", *feed).stdout.splitlines()]
    assert lines[:2] == [["y", "f32[1,10]"], ["min", "0", "max", "9", "mean", "4.5"]]
    assert [line[1] for line in lines[3:]] == ["1", "6", "3", "9", "4"]
    assert brink.json("run", *feed)["outputs"][0]["top"][0] == {"index": 1, "value": 9}


def test_summary_counts_what_is_not_finite(brink):
    feed = [identity(brink, [2, 2]), *brink.inputs({"x": floats(1, np.nan, np.inf, 3).reshape(2, 2)})]
    assert "2 of 4 values are NaN or infinite" in brink("run", *feed).stdout
    summary = brink.json("run", *feed)["outputs"][0]
    assert (summary["mean"], summary["not_finite"], summary["top"]) == (2, 2, [])
