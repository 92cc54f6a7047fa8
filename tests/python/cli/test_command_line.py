import re
import subprocess

import pytest
from small_models import identity

from support import PROGRAM, ROOT

COMMANDS = ["run", "inspect", "convert", "bench", "stream", "devices"]


def test_overview_names_every_command(brink):
    text = brink("--help").stdout
    assert all(f"brink {command}" in text for command in COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_examples(brink, command):
    text = brink(command, "--help").stdout
    assert f"Examples:\n  brink {command}" in text
    assert text == brink(command, "-h").stdout == brink("help", command).stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_manual_names_every_flag(brink, command):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    flags = re.findall(r"^  (-\S+)", brink(command, "--help").stdout, re.MULTILINE)
    assert flags
    for names in flags:
        assert any(re.search(rf"`-*{name.lstrip('-')}\b", manual) for name in names.split(",")), names


def test_version_is_the_projects(brink):
    version = re.search(r"project\(brink VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert brink("--version").stdout == brink("convert", "--version").stdout == f"brink {version}\n"


@pytest.mark.parametrize(
    "words",
    [
        ["--input_shape", "[2,5]"],
        ["--input-shape=[2,5]"],
        ["-input_shape", "(2, 5)"],
        ["-shape", "x[2,5]"],
        ["--shape", "2,5"],
        ["--input", "x[2 5]"],
        ["--input", "x:0[2,5]"],
        ["--input", "x", "--input_shape", "[2,5]"],
    ],
    ids=" ".join,
)
def test_spellings_of_a_shape(brink, words):
    assert brink.json("inspect", "-m", identity(brink, ["n", "t"]), *words)["inputs"][0]["shape"] == [2, 5]


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        ([], "expected one of run"),
        (["fly"], "'fly' is not a command"),
        (["run"], "no model is given"),
        (["run", "identity.onnx", "--thraeds", "1"], "did you mean --threads"),
        (["run", "identity.onnx", "--threads"], "--threads needs a value"),
        (["run", "identity.onnx", "-o", "--json"], "-o needs a value"),
        (["run", "identity.onnx", "--threads", "many"], "--threads: expected a whole number"),
        (["run", "identity.onnx", "--threads", "-1"], "--threads: expected a whole number"),
        (["run", "identity.onnx", "-d", "TOASTER"], "CPU"),
        (["run", "identity.onnx", "other.onnx"], "other.onnx"),
        (["run", "identity.onnx", "-m", "other.onnx"], "more than once"),
        (["run", "identity.onnx", "--json=maybe"], "takes no value"),
        (["bench", "identity.onnx", "-t", "0"], "more than 0 seconds"),
        (["bench", "identity.onnx", "-t", "nan"], "expected a number"),
        (["bench", "identity.onnx", "-niter", "0"], "--niter"),
        (["bench", "identity.onnx", "-nstreams", "many"], "--nstreams"),
        (["bench", "identity.onnx", "-shape", "[99999999999]"], "99999999999"),
    ],
    ids=str,
)
def test_mistakes_are_refused(brink, words, saying):
    identity(brink, [2])
    brink.refuses(*words, saying=saying)


def test_a_full_disk_under_stdout_is_an_error():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run([PROGRAM, "devices"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "No space left" in done.stderr


def test_running_out_of_memory_is_a_refusal(brink):
    command = ["prlimit", "--as=1000000000", PROGRAM, "bench", identity(brink, [1_000_000_000]), "--threads", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "memory" in done.stderr


def test_devices(brink):
    devices = brink.json("devices")
    assert devices[0]["name"] == "CPU"
    assert all(device["description"] for device in devices)
    emulated = {device["name"]: device["emulated"] for device in devices if not device["name"].startswith("GPU")}
    assert emulated == {"CPU": False, "REFERENCE": False, "VPU_SIM": True, "DSP_SIM": True}
    assert "REFERENCE" in brink("devices").stdout
