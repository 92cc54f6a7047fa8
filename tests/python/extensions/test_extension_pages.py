"""Runs the code of the manual's pages on custom operators. tests/python/docs runs their commands."""

import re

import pytest
from extension_support import build, custom, save_model

from support import ROOT, assert_close, noise


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(("language", "compiler", "op", "gain"), [("c", "gcc", "Twice", 2), ("cpp", "g++", "Gain", 5)])
def test_the_libraries(brink, language, compiler, op, gain):
    source = brink.folder / f"page.{language}"
    source.write_text(blocks("add-an-operator.md", language)[0])
    model, x = save_model(brink.folder, [custom(op, gain=5.0)], {"x": [3]}), noise(3)
    assert_close(brink.run(model, {"x": x}, "-l", build(f"lib{op}.so", source, compiler))["y"], gain * x)


def test_the_gpu_layer(brink):
    (brink.folder / "gain.xml").write_text(blocks("simplegpu.md", "xml")[0])
    (brink.folder / "gain.cl").write_text(blocks("simplegpu.md", "opencl")[0])
    model, x = save_model(brink.folder, [custom("Gain", gain=5.0)], {"x": [3]}, declared={"y": [3]}), noise(3)
    assert_close(brink.run(model, {"x": x}, "-c", "gain.xml", device="GPU")["y"], 5 * x)


def test_the_operator_of_the_program_is_the_one_that_is_tested():
    program = (ROOT / "tests/api/extensions/extensions_test.cpp").read_text()
    assert " ".join(blocks("add-an-operator.md", "cpp")[1].split()) in " ".join(program.split())
