"""IR versions 2 to 7: each layer against its arithmetic, conversion to today's formats, and damaged files."""

import random
import re

import numpy as np
import onnxruntime
import pytest
from ir_peer import run_ir
from old_ir_cases import CASES, classifier
from old_ir_text import OldIr

import brink as package
from brink.openvino.inference_engine import IECore
from support import DEVICES, assert_outputs_close, noise


def infer(model, inputs, device="CPU"):
    return dict(model.compile(device, threads=1).infer(inputs))


@pytest.mark.parametrize("name", CASES)
def test_layers_and_their_conversion_to_ir(tmp_path, name):
    net = CASES[name]()
    model = package.load(net.save(tmp_path))
    for device in DEVICES:
        assert_outputs_close(infer(model, net.inputs, device), net.expected)
    model.save(tmp_path / "new.xml")
    assert_outputs_close(infer(package.load(tmp_path / "new.xml"), net.inputs), net.expected)


@pytest.mark.parametrize("name", CASES)
def test_conversion_to_onnx(tmp_path, name):
    net = CASES[name]()
    package.load(net.save(tmp_path)).save(tmp_path / "new.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "new.onnx")
    assert_outputs_close(
        dict(zip(net.expected, session.run(list(net.expected), net.inputs), strict=True)), net.expected
    )


@pytest.mark.peers
@pytest.mark.parametrize("name", ["windows_of_version_2", "two_stage_detector", "iterated_cell", "mean_image"])
def test_todays_openvino_runs_the_conversion(tmp_path, name):
    net = CASES[name]()
    package.load(net.save(tmp_path)).save(tmp_path / "new.xml")
    assert_outputs_close(run_ir(tmp_path / "new.xml", net.inputs), net.expected)


def test_an_iterated_cell_becomes_one_recurrent_layer(brink):
    written = brink.convert(CASES["iterated_cell"]().save(brink.folder), "xml").read_text()
    assert written.count('type="LSTMSequence"') == 2
    assert "<body>" not in written


def test_the_unread_ports_of_a_split_are_outputs_only_if_asked_for(tmp_path):
    net = OldIr(5)
    x, v = net.x(1, 5)
    parts = net.layer("Split", [x], [v[:, :1], v[:, 1:3], v[:, 3:]], {"axis": 1}, name="cut")
    net.layer("ReLU", [parts[1]], v[:, 1:3], name="y")
    path = net.save(tmp_path)
    assert_outputs_close(infer(package.load(path), net.inputs), {"y": np.maximum(v[:, 1:3], 0)})
    assert_outputs_close(infer(package.load(path, outputs=["cut.2"]), net.inputs), {"cut.2": v[:, 3:]})


def test_memory_is_a_state(brink):
    net = OldIr(4)
    x, v = net.x(1, 3)
    past = net.layer("Memory", [], v, {"id": "total", "index": 1, "size": 2})
    total = net.layer("Eltwise", [x, past], v, {"operation": "sum"})
    net.layer("Memory", [total], [], {"id": "total", "index": 0, "size": 2})
    net.layer("Power", [total], v, {"power": 1, "scale": 2, "shift": 0}, name="y")
    path = net.save(brink.folder)
    steps = noise(4, 1, 3)
    for model in [path, brink.convert(path, "xml")]:
        assert [state["name"] for state in brink.json("inspect", model)["state"]] == ["total"]
        assert_outputs_close(brink.run(model, {"x0": steps}, command="stream"), {"y": 2 * steps.cumsum(0)})


def test_a_model_follows_another_shape(tmp_path):
    path = classifier(OldIr()).save(tmp_path)
    larger = classifier(OldIr(), (2, 2, 5, 7))
    shapes = {"x0": [2, 2, 5, 7]}
    for model in [
        package.load(path, inputs=shapes),
        package.load(path, inputs={"x0": [-1, 2, -1, -1]}),
        package.load(path).with_shapes(shapes),
    ]:
        assert_outputs_close(infer(model, larger.inputs), larger.expected)


def test_the_inference_engines_classes_leave_the_layout_alone(tmp_path):
    net = classifier(OldIr())
    path = net.save(tmp_path)
    core = IECore()
    network = core.read_network(model=path, weights=path.with_suffix(".bin"))
    assert_outputs_close(core.load_network(network, "CPU").infer(net.inputs), net.expected)


def test_a_calibrated_file_says_that_it_stays_in_float(brink):
    net = classifier(OldIr())
    net.extra = "<statistics><layer><name>conv</name><min>-1, -1, -1</min><max>1, 1, 1</max></layer></statistics>"
    path = net.save(brink.folder)
    with pytest.warns(package.Notice, match="stay in float"):
        assert_outputs_close(infer(package.load(path), net.inputs), net.expected)
    assert "stay in float" in brink("convert", path, "-o", "new.onnx").stderr
    assert "stay in float" not in brink("run", "new.onnx", *brink.inputs(net.inputs)).stderr


def test_an_unknown_layer_is_named_and_can_be_cut_off(brink):
    net = classifier(OldIr())
    net.layer("BinaryConvolution", [net.x(1, 3)[0]], noise(1, 3), name="odd", weights=[1])
    path = net.save(brink.folder)
    path.write_text(re.sub(r'(name="odd".*<weights)', r'\1 precision="BIN"', path.read_text()))
    brink.refuses("convert", path, "-o", "new.onnx", saying=["'odd'", "BinaryConvolution"])
    assert_outputs_close(brink.run(path, {"x0": net.inputs["x0"]}, "--output", "y"), {"y": net.expected["y"]})


@pytest.mark.parametrize(
    ("name", "old", "new", "saying"),
    [
        (None, 'size="216"', 'size="212"', ["'conv'", "<weights> has 53 numbers", "[3,2,3,3]"]),
        (None, 'size="216"', 'size="215"', ["'conv'", "215 bytes of FP32"]),
        (None, 'offset="0"', 'offset="8"', ["weights are cut short", "needs 224"]),
        (None, "<weights", "<wights", ["'conv'", "it has no weights"]),
        (None, "<dim>4</dim>", "<dim>0</dim>", ["'x0'", "the size '0'"]),
        (None, "<dim>4</dim>", "<dim>9</dim>", ["'conv'", "gives [1,3,9,4], but its port says [1,3,4,4]", "hint"]),
        (None, 'kernel="3,3"', 'kernel="3"', ["'conv'", "does not fit"]),
        (None, "NEAREST", "CUBIC", ["'up'", 'type="caffe.ResampleParameter.CUBIC"']),
        (None, 'from-layer="1"', 'from-layer="77"', ['from-layer="77"', "no such layer"]),
        ("mean_values", 'id="2"><mean', 'id="3"><mean', ["<pre-process>", "not every channel"]),
        ("mean_values", "</channel>", '<scale value="2"/></channel>', ["<pre-process>", "<scale>"]),
        ("mean_values", 'layer-name="x0"', 'layer-name="image"', ["<pre-process>", "no input 'image'"]),
        ("iterated_sum", 'internal_port_id="1"', 'internal_port_id="5"', ["in its body has no input port 5"]),
        ("yolo", 'classes="3"', 'classes="80"', ["80 classes need an image of 170 channels"]),
    ],
)
def test_a_damaged_file_gets_an_error_that_names_the_place(tmp_path, name, old, new, saying):
    path = (CASES[name]() if name else classifier(OldIr())).save(tmp_path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(package.Error) as raised:
        package.load(path).compile()
    for text in ["model.xml", *saying]:
        assert text in str(raised.value)


@pytest.mark.parametrize("name", CASES)
def test_no_changed_number_or_lost_part_is_a_fault_of_brink(tmp_path, name):
    path = CASES[name]().save(tmp_path)
    text = path.read_text()
    numbers = list(re.finditer(r"(?<=[\">,])-?[\d.]+(?=[\"<,])", text))
    parts = list(re.finditer(r" [\w-]+=\"[^\"]*\"|<dim>\d+</dim>|<\w+ [^>]*/>|<port .*?</port>", text))
    chance = random.Random(name)
    refused = 0
    for _ in range(60):
        new = chance.choice(["", "", "", "0", "-1", "1", "7", "nan", str(2**63 - 1), str(-(2**63))])
        place = chance.choice(numbers if new else parts)
        path.write_text(text[: place.start()] + new + text[place.end() :])
        try:
            package.load(path)
        except (package.InvalidModelError, package.UnsupportedError):
            refused += 1
    assert refused > 0
