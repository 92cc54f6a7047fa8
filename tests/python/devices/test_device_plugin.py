import json
from pathlib import Path

import numpy as np
import pytest
from device_models import (
    EXAMPLE_PLUGIN,
    build_plugin,
    counters_of,
    expected_outputs,
    mixed_model,
    node,
    planned_devices,
)

from support import assert_outputs_close, noise, save_onnx

ECHO_PLUGIN = Path(__file__).with_name("echo_device.c")
ON_EXAMPLE = "HETERO:EXAMPLE,CPU"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return build_plugin(EXAMPLE_PLUGIN, tmp_path_factory.mktemp("example") / "libexample.so", "-O1")


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    return build_plugin(ECHO_PLUGIN, tmp_path_factory.mktemp("echo") / "libecho.so")


@pytest.mark.parametrize("batch", [2, "batch"])
def test_the_example_runs_its_part_of_a_model(brink, example, batch):
    model, inputs = mixed_model(brink.folder, batch), {"x": noise(2, 3, 9, 7)}
    result = brink.run(model, inputs, "--plugin", example, device=ON_EXAMPLE)
    assert_outputs_close(result, expected_outputs(model, inputs), 1e-5)
    devices = planned_devices(brink, model, "--plugin", example, "-d", ON_EXAMPLE)
    assert [name for name, device in devices.items() if device != "EXAMPLE"] == ["exp"]


def test_counters_show_the_plugins_own_steps(brink, example):
    rows = counters_of(brink, mixed_model(brink.folder), "--plugin", example, "-d", ON_EXAMPLE)
    steps = [row for row in rows if row["status"] == "executed" and row["device"] == "EXAMPLE"]
    assert [(row["op"], row["kernel"], row["origins"]) for row in steps[:3]] == [
        ("Transfer", "to_device", []),
        ("Conv", "example_conv", ["stem/conv", "stem/relu"]),
        ("Transfer", "from_device", []),
    ]
    assert steps[1]["time_us"] > 0


def test_check_blames_the_kernel_that_is_wrong(brink, example):
    model = mixed_model(brink.folder)
    assert brink.json("check", model, "--plugin", example, "-d", ON_EXAMPLE)["ok"]
    source = brink.folder / "wrong.c"
    source.write_text(EXAMPLE_PLUGIN.read_text().replace("* dilations[1] - pads[1]", "- pads[1]"))
    wrong = build_plugin(source, brink.folder / "libwrong.so")
    done = brink("check", model, "--plugin", wrong, "-d", ON_EXAMPLE, "--json", status=1)
    assert json.loads(done.stdout)["first_bad"] == "head/conv_out"


def test_it_is_found_by_file_folder_or_variable(brink, example, monkeypatch):
    def listed(*flags):
        return [device for device in brink.json("devices", *flags) if device["name"] == "EXAMPLE"]

    assert listed() == []
    (device,) = listed("--plugin", example)
    assert (device["emulated"], device["settings"][0]["key"]) == (True, "memory_kb")
    monkeypatch.setenv("BRINK_DEVICE_PLUGINS", f":{example.parent}")
    assert listed() == listed("--plugin", example) == [device]
    monkeypatch.setenv("BRINK_DEVICE_PLUGINS", "gone.so")
    brink.refuses("devices", saying=["BRINK_DEVICE_PLUGINS", "gone.so"])


@pytest.mark.parametrize(
    ("setting", "saying"),
    [("memory_kb=1", "do not fit"), ("MEMORY_KB=lots", "whole number"), ("memory=1", "'memory_kb'")],
)
def test_settings_reach_it(brink, example, setting, saying):
    flags = ["--plugin", example, "-d", ON_EXAMPLE, "--set", setting]
    brink.refuses("bench", mixed_model(brink.folder), *flags, saying=[saying, "EXAMPLE"])


@pytest.mark.parametrize(
    ("fault", "saying"),
    [
        ("null", "returned null"),
        ("version", "version 77"),
        ("size", "struct_size"),
        ("name", "needs a name"),
        ("taken", "taken by brink"),
        ("function", "needs the functions"),
        ("absent", "no board is plugged in"),
        ("steps", "lists no steps"),
        ("index", "out of range"),
        ("run", "the board has overheated"),
    ],
)
def test_a_faulty_plugin_is_named(brink, fault, saying):
    library = build_plugin(ECHO_PLUGIN, brink.folder / "libfaulty.so", f'-DFAULT="{fault}"')
    brink.refuses(
        "bench", mixed_model(brink.folder), "--plugin", library, "-d", "ECHO", saying=["libfaulty.so", saying]
    )
    if fault == "absent":
        assert "ECHO" not in brink("devices", "--plugin", library).stdout


def test_other_files_are_refused(brink):
    (brink.folder / "empty").mkdir()
    (brink.folder / "other.c").write_text("int other;\n")
    build_plugin(brink.folder / "other.c", brink.folder / "other.so")
    for path, saying in [
        ("gone.so", "gone.so"),
        ("other.c", "other.c"),
        ("other.so", "no entry point"),
        ("empty", "no library"),
    ]:
        brink.refuses("devices", "--plugin", path, saying=saying)


def integers(**lists):
    return {name: np.int64(values) for name, values in lists.items()}


WINDOW = "kernel_shape=3,2 strides=2,1 dilations=1,1 pads="


@pytest.mark.parametrize(
    ("op", "attributes", "weights", "shown"),
    [
        (
            "Conv",
            {"auto_pad": "SAME_UPPER", "strides": [2, 1], "group": 2},
            {"w": noise(2, 2, 3, 2)},
            f"Conv/2 {WINDOW}0,0,1,1 group=2",
        ),
        (
            "ConvTranspose",
            {"strides": [2, 1], "output_padding": [1, 0]},
            {"w": noise(4, 2, 3, 2)},
            f"ConvTranspose/2 {WINDOW}0,0,-1,0 group=1",
        ),
        (
            "MaxPool",
            {"kernel_shape": [3, 2], "strides": [2, 1], "ceil_mode": 1},
            {},
            f"MaxPool/1 {WINDOW}0,0,0,0 ceil_mode=1",
        ),
        ("Clip", {}, {"low": np.float32(-0.5), "high": np.float32(6)}, "Clip/1 min=-0.5 max=6.0"),
        ("GlobalAveragePool", {}, {}, "ReduceMean/1 axes=2,3 keepdims=1"),
        ("Softmax", {"axis": -3}, {}, "Softmax/1 axis=1"),
        ("ArgMin", {"axis": -1, "keepdims": 0}, {}, "ArgMin/1 axis=3 keepdims=0 select_last_index=0"),
        ("Flatten", {}, {}, "Reshape/1"),
        ("Transpose", {"perm": [0, 3, 1, 2]}, {}, "Transpose/1 perm=0,3,1,2"),
        ("Slice", {}, integers(a=[-1], b=[0], axes=[2], steps=[-2]), "Slice/1 starts=0,0,5,0 steps=1,1,-2,1"),
        (
            "Pad",
            {"mode": "reflect"},
            integers(p=[0, 0, 1, 2, 0, 0, 3, 4]),
            "Pad/1 mode=reflect pads=0,0,1,2,0,0,3,4 value=0.0",
        ),
        (
            "Resize",
            {"mode": "linear"},
            {"": None, "s": np.float32([1, 1, 2, 1.5])},
            "Resize/1 mode=linear coordinate_transformation_mode=half_pixel nearest_mode=round_prefer_floor",
        ),
        ("Resize", {}, {"": None, "s": np.float32([1, 1, 1.7, 1])}, "the plugin interface cannot describe this Resize"),
        ("DepthToSpace", {"blocksize": 2, "mode": "CRD"}, {}, "DepthToSpace/1 blocksize=2 mode=CRD"),
        ("LayerNormalization", {"epsilon": 0.25}, {"g": noise(8)}, "LayerNormalization/2 epsilon=0.25 axis=3"),
        ("Gather", {"axis": -1}, integers(i=[3, 1]), "Gather/2 axis=3"),
        ("CumSum", {}, integers(axis=1), "the plugin interface cannot describe this CumSum"),
    ],
)
def test_a_node_is_shown_in_its_documented_form(brink, echo, op, attributes, weights, shown):
    layer = node(op, ["x", *weights], "n", **attributes)
    stored = {name: array for name, array in weights.items() if name}
    model = save_onnx(brink.folder / "m.onnx", [layer], {"x": [1, 4, 6, 8]}, ["n_out"], stored)
    assert [
        entry["reason"] for entry in brink.json("inspect", model, "--plugin", echo, "-d", "ECHO")["unsupported"]
    ] == [shown]
