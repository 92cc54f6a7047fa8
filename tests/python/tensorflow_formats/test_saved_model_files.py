"""A small SavedModel, whole and damaged, without TensorFlow."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import brink as package
from support import assert_outputs_close

#: TensorFlow 2.22 wrote it. With w = [[1, 2], [3, 4]] and b = [0.5, -1], "serving_default" gives y = x w + b, and
#: "transposed" gives z = x w'.
FIXTURE = Path(__file__).with_name("fixtures") / "dense"
INDEX, SHARD = "variables/variables.index", "variables/variables.data-00000-of-00001"
X = {"x": np.float32([[1, 10]])}
Y, Z = {"y": np.float32([[31.5, 41]])}, {"z": np.float32([[21, 43]])}


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "saved")


def test_the_tool_takes_the_folder_or_its_file(brink, saved):
    for path in "saved", "saved/", "saved/saved_model.pb":
        assert_outputs_close(brink.run(path, X), Y)
    assert_outputs_close(brink.run("saved", X, "--signature", "transposed"), Z)
    report = brink.json("inspect", "saved")
    assert (report["signatures"], report["signature"]) == (["serving_default", "transposed"], "serving_default")
    brink.refuses("inspect", "saved", "--signature", "other", saying=["no signature 'other'", "'transposed'"])


def test_the_model_optimizers_flags(brink, saved):
    brink("convert", "--saved_model_dir", "saved", "--saved_model_tags", "serve", "--input_shape", "[1,2]")
    assert_outputs_close(brink.run("saved_model.xml", X), Y)
    brink.refuses("inspect", "saved_model.xml", "--saved_model_tags", "serve", saying="only a SavedModel has tags")
    brink.refuses("inspect", "saved_model.xml", "--signature", "transposed", saying="has no signatures")


def test_its_variables_are_never_replaced(brink, saved):
    (saved.parent / "model.bin").symlink_to(saved / SHARD)
    brink.refuses("convert", "saved", "-o", "model.xml", saying="would replace")
    assert (saved / SHARD).read_bytes() == (FIXTURE / SHARD).read_bytes()


def test_a_pickle_holds_the_whole_folder(saved):
    model = package.load(saved, signature="transposed")
    compiled = model.with_batch(1).compile()
    shutil.rmtree(saved)
    again = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert (again.path, again.signature) == (str(saved), "transposed")
    assert_outputs_close(again.compile().infer(X), Z)
    assert_outputs_close(pickle.loads(pickle.dumps(compiled)).infer(X), Z)


def test_a_meta_graph_with_its_fields_in_another_order(saved):
    """An empty object graph comes first."""
    content = (saved / "saved_model.pb").read_bytes()
    assert content[:3] == b"\x08\x01\x12" and len(content) < 2**14
    meta_graph = b"\x3a\x00" + content[5:]
    (saved / "saved_model.pb").write_bytes(content[:3] + two_byte_varint(len(meta_graph)) + meta_graph)
    assert_outputs_close(package.compile(saved).infer(X), Y)


def two_byte_varint(number):
    return bytes([number % 128 + 128, number // 128])


def with_trailer(block, compression):
    """CRC-32C bit by bit, and LevelDB's mask."""
    block, remainder = block + bytes([compression]), 2**32 - 1
    for byte in block:
        remainder ^= byte
        for _ in range(8):
            remainder = remainder >> 1 ^ 0x82F63B78 * (remainder & 1)
    checksum = remainder ^ 2**32 - 1
    return block + (((checksum >> 15 | checksum << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def test_a_compressed_index(saved):
    """Some builds of TensorFlow compress with Snappy. Here each kind of copy stands for four bytes of one key."""
    table = (saved / INDEX).read_bytes()
    entries = table[: table[-48] - 128 + table[-47] * 128 - 5]
    first, second = entries.index(b"/.ATTRIBUTES/"), entries.rindex(b"/.ATTRIBUTES/")
    distance, rest = second - first, entries[second + 12 :]
    copies = [0b1, distance, 0b1110, distance, 0, 0b1111, distance, 0, 0, 0]
    block = two_byte_varint(len(entries)) + bytes([240, second - 1]) + entries[:second] + bytes(copies)
    block += bytes([0, rest[0], 244, len(rest) - 2, 0]) + rest[1:]
    listing = b"\0\0\3\0" + two_byte_varint(len(block)) + bytes(4)
    footer = b"\0\0" + two_byte_varint(len(block) + 5) + bytes([len(listing)])
    (saved / INDEX).write_bytes(
        with_trailer(block, 1) + with_trailer(listing, 0) + footer.ljust(40, b"\0") + table[-8:]
    )
    assert_outputs_close(package.compile(saved).infer(X), Y)


def test_bytes_have_no_variables(saved):
    with pytest.raises(package.Error, match="give its folder instead"):
        package.load((saved / "saved_model.pb").read_bytes())


def flipped(content):
    return bytes([content[0] ^ 1]) + content[1:]


@pytest.mark.parametrize(
    ("name", "change", "saying"),
    [
        (INDEX, None, "with its folder 'variables'"),
        (SHARD, None, "cannot be read"),
        (INDEX, lambda content: content[:-1], "damaged or cut short"),
        (INDEX, flipped, "checksum is wrong"),
        (SHARD, lambda content: content[:9], "is cut short"),
        (SHARD, flipped, "checksum of"),
        ("saved_model.pb", lambda content: content[:-100], "truncated or damaged"),
        ("saved_model.pb", lambda content: content[:2] + bytes(99) + content[101:], "damaged"),
        ("saved_model.pb", lambda _: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_damage_is_named(saved, name, change, saying):
    (saved / name).write_bytes(change((saved / name).read_bytes())) if change else (saved / name).unlink()
    with pytest.raises(package.Error) as caught:
        package.load(saved)
    assert all(text in str(caught.value) for text in (name, saying, "hint: "))


@pytest.mark.parametrize("name", [INDEX, SHARD])
def test_no_change_to_the_variables_goes_unnoticed(saved, name):
    content, refusals = (saved / name).read_bytes(), 0
    for at in range(min(len(content), 400)):
        (saved / name).write_bytes(content[:at] + flipped(content[at:]))
        try:
            assert_outputs_close(package.compile(saved, "REFERENCE").infer(X), Y)
        except (package.InvalidModelError, package.UnsupportedError):
            refusals += 1
    assert refusals >= 24  # The bytes of w and b.
