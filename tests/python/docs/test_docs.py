"""Runs every ```sh block of the manual.

A page's blocks run in order in one scratch folder, with `brink` on PATH and the files of stand_ins.py. If there is a
module files_for_PAGE.py here (files_for_readme.py, files_for_formats_onnx.py), its write_files(folder, brink) adds the
page's own; it sets NEEDS_PEERS if that takes a peer. A `make` line is not run here: it must be one that CI runs.
"""

import importlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from stand_ins import write_common_files

from support import PROGRAM, ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
SHELL_BLOCK = re.compile(r"^ *```(?:sh|bash|shell)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
MAKE_LINE = re.compile(r"^ *make(?: .*)?$", re.MULTILINE)


def name_of(page):
    return re.sub(r"\W", "_", str(page.relative_to(ROOT).with_suffix("")).removeprefix("docs/").lower())


def files_module(page):
    name = f"files_for_{name_of(page)}"
    return importlib.import_module(name) if Path(__file__).with_name(f"{name}.py").exists() else None


def script_of(page):
    return "".join(SHELL_BLOCK.findall(page.read_text()))


def pages_with_commands():
    for page in PAGES:
        if re.search(r"^ *[^#\s]", MAKE_LINE.sub("", script_of(page)), re.MULTILINE):
            needs_peers = getattr(files_module(page), "NEEDS_PEERS", False)
            yield pytest.param(page, id=name_of(page), marks=[pytest.mark.peers] if needs_peers else [])


def make_targets(script):
    words = (word for line in MAKE_LINE.findall(script) for word in shlex.split(line, comments=True)[1:])
    return {word for word in words if "=" not in word and not word.startswith("-")}


@pytest.mark.parametrize("page", list(pages_with_commands()))
def test_commands_run(page, brink):
    folder = brink.folder
    (folder / "build/bin").mkdir(parents=True)
    (folder / "build/bin/brink").symlink_to(PROGRAM)
    (folder / "examples").symlink_to(ROOT / "examples")
    write_common_files(folder)
    if module := files_module(page):
        module.write_files(folder, brink)

    path = os.pathsep.join([str(folder / "build/bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", MAKE_LINE.sub("", script_of(page))],
        cwd=folder,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]


def test_make_targets_exist_and_ci_runs_them():
    documented = make_targets("".join(map(script_of, PAGES)))
    assert "test" in documented
    assert documented <= make_targets((ROOT / ".ci/run").read_text())
    assert documented <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_listed_fixtures_exist():
    paths = re.findall(r"`(\w+/[\w/.]+)`", (ROOT / "docs/stored-formats.md").read_text())
    assert len(paths) >= 8
    assert [path for path in paths if not (ROOT / "tests" / path).exists()] == []
