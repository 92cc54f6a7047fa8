"""A file that is no model gets a message that says what it is and what was expected."""

import gzip
import io
import zipfile

import numpy as np
import pytest
from onnx.helper import make_node
from PIL import Image

from support import noise, save_onnx


def written_by(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def archive(name):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as file:
            file.writestr(name, "content")

    return written_by(write)


def picture(kind):
    return written_by(lambda buffer: Image.new("RGB", (8, 8)).save(buffer, kind))


FOREIGN = {
    "empty": (b"", "is empty"),
    "png": (picture("PNG"), "an image"),
    "jpeg": (picture("JPEG"), "an image"),
    "npy": (written_by(lambda buffer: np.save(buffer, noise(3))), "a NumPy array"),
    "npz": (written_by(lambda buffer: np.savez(buffer, x=noise(3))), "a NumPy archive"),
    "pytorch": (archive("model/data.pkl"), "torch.onnx.export"),
    "zip": (archive("model.onnx"), "unpack it"),
    "gzip": (gzip.compress(b"content"), "unpack it"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
    "html": (b"\xef\xbb\xbf\r\n\r\n<!DOCTYPE HTML>\r\n<HTML></HTML>", "a web page"),
    "prototxt": (b'name: "net"\nlayer {\n  name: "a"\n  bottom: "data"\n}\n', "a Caffe model"),
    "caffemodel": (b"\x0a\x03net\xa2\x06\x09\x0a\x01a\x12\x04ReLU", "a Caffe model"),
    "safetensors": (b'\x10\0\0\0\0\0\0\0{"a":{}}        ', "weights without a graph"),
    "prose": (b"Dear reader, this is no model.\n", "none of these"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_named_for_what_it_is(brink, kind):
    content, saying = FOREIGN[kind]
    (brink.folder / "model.onnx").write_bytes(content)
    brink.refuses("inspect", "model.onnx", saying=["model.onnx: expected an ONNX", saying])


def test_a_folder_and_a_missing_file(brink):
    (brink.folder / "models").mkdir()
    brink.refuses("inspect", "models", saying=["models: ", "this is a folder"])
    brink.refuses("inspect", "absent.onnx", saying="absent.onnx: cannot be read")


def test_content_decides_the_format_and_a_cut_is_noticed(brink):
    nodes = [make_node("Add", ["x", "w"], ["y"])]
    whole = save_onnx(brink.folder / "whole.onnx", nodes, {"x": [64]}, ["y"], {"w": noise(64)}).read_bytes()
    (brink.folder / "model.tflite").write_bytes(whole)
    assert brink.json("inspect", "model.tflite")["format"] == "ONNX"
    for length in (1, 5, len(whole) // 2, len(whole) - 1):
        (brink.folder / "cut.onnx").write_bytes(whole[:length])
        brink.refuses("inspect", "cut.onnx", saying=["cut.onnx: ", "damaged"])
