"""Names, rt_info, cropping, configuration keys and the offloading library of OpenVINO's Python API."""

import importlib
import re

import numpy as np
import pytest
from onnx.helper import make_node

import brink
import brink.openvino as ov
from brink.openvino import _config
from brink.openvino.inference_engine import IECore, IENetwork, IEPlugin
from offloading.offload_support import onnx_runtime, whitening
from support import ROOT, assert_close, noise, save_onnx

pytestmark = pytest.mark.usefixtures("models")

STEP = np.float32([[1, 10]])


@pytest.fixture(params=["brink", pytest.param("openvino", marks=pytest.mark.peers)])
def package(request):
    """Each test that takes it shows that OpenVINO does the same."""
    return ov if request.param == "brink" else importlib.import_module("openvino")


def test_ports_take_other_names(package):
    model = package.Core().read_model("sum.onnx")
    model.input("x").get_tensor().set_names({"step"})
    model.output(0).set_names({"z", "negated"})
    model.output("sum_out").tensor.add_names({"total"})
    model.reshape({"step": [3, 2]})
    assert [(port.any_name, port.index) for port in model.outputs] == [("negated", 0), ("sum_out", 0)]
    assert model.output("total").names == {"sum_out", "total"}

    request = package.compile_model(model, "CPU").create_infer_request()
    assert_close(request.infer({"step": STEP.repeat(3, 0), "sum_in": STEP})["z"], -2 * STEP.repeat(3, 0))
    assert [request.get_tensor(name).data[2, 1] for name in ("step", "total")] == [10, 20]

    package.save_model(model, "named.xml")
    again = package.Core().read_model("named.xml")
    assert "step" in again.input(0).names and again.output(0).names & {"z", "negated"}


def test_names_that_cannot_be_kept_are_refused():
    model = ov.Core().read_model("sum.onnx")
    with pytest.raises(brink.UnsupportedError, match="name of another output"):
        model.output(0).set_names({"sum_out"})
    model.output(0).set_names({"z"})
    with pytest.raises(brink.UnsupportedError, match=r"save it as \.xml"):
        ov.save_model(model, "named.onnx")


def test_rt_info(package):
    model = package.Core().read_model("classifier.onnx")
    assert model.get_rt_info(["framework", "labels"]).astype(str) == "ten"
    assert not model.has_rt_info("model_info") and not model.has_rt_info(["framework", "other"])
    with pytest.raises(RuntimeError):
        model.get_rt_info(["model_info", "labels"])
    model.set_rt_info('cat <"dog"', ["model_info", "labels"])
    model.set_rt_info(0.5, ["model_info", "iou threshold"])
    model.set_rt_info(True, "reverse")
    model.output().get_rt_info()["mine"] = "kept"
    assert "mine" in model.output().rt_info

    package.save_model(model, "labelled.xml")
    for reader in (package, ov):
        again = reader.Core().read_model("labelled.xml")
        assert again.get_rt_info()["model_info"]["labels"].astype(str) == 'cat <"dog"'
        assert again.get_rt_info(["model_info", "labels"]).aslist(str) == ["cat", '<"dog"']
        assert again.get_rt_info(["model_info", "iou threshold"]).astype(float) == 0.5
        assert again.get_rt_info("reverse").astype(bool) is True
        assert again.get_rt_info("framework").value == {"labels": "ten"}


@pytest.mark.parametrize("moves_first", [False, True])
def test_cropping(package, moves_first):
    path = save_onnx("neg.onnx", [make_node("Neg", ["x"], ["y"])], {"x": [1, 3, 4, 2]}, ["y"])
    steps = package.preprocess.PrePostProcessor(package.Core().read_model(path))
    steps.input().tensor().set_layout(package.Layout("NHWC")).set_shape([1, 7, 5, 4])
    steps.input().model().set_layout(package.Layout("NCHW"))
    if moves_first:
        steps.input().preprocess().convert_layout(package.Layout("NCHW")).crop([0, 0, 2, -3], [1, 3, -1, 4])
    else:
        steps.input().preprocess().crop([0, 2, -3, 0], [1, -1, 4, 3])
    steps.input().preprocess().mean([1.0, 2.0, 3.0])
    compiled, x = package.compile_model(steps.build(), "CPU"), noise(1, 7, 5, 4)
    assert list(compiled.input().shape) == [1, 7, 5, 4]
    assert_close(compiled(x)[0], (np.float32([1, 2, 3]) - x[:, 2:6, 2:4, :3]).transpose(0, 3, 1, 2))


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore::brink.Notice")
def test_every_key_of_openvinos_cpu_is_taken_and_spelt_alike():
    import openvino

    core = openvino.Core()
    keys = [key for key, access in core.get_property("CPU", "SUPPORTED_PROPERTIES").items() if access == "RW"]
    assert len(keys) > 20
    config = {key: core.get_property("CPU", key) for key in keys}
    config = {key: getattr(value, "name", value) for key, value in config.items()}
    assert_close(ov.compile_model("sum.onnx", "CPU", config)([STEP, STEP])[0], -2 * STEP)

    for module in ["", *(f".{name}" for name in ov.properties.__all__)]:
        ours, theirs = (
            __import__(f"{root}.properties{module}", fromlist="_") for root in ("brink.openvino", "openvino")
        )
        for name, value in vars(ours).items():
            if isinstance(value, ov.properties.Key):
                assert str(getattr(theirs, name)) == value or getattr(theirs, name)() == value
            elif hasattr(value, "__members__"):
                assert set(value.__members__) <= set(getattr(theirs, name).__members__)


def test_python_and_cpp_take_the_same_keys():
    source = (ROOT / "src/compat/engine/config.cpp").read_text()
    tables = dict(re.findall(r"(k\w+)\[\] = \{(.*?)\};", source, re.S))
    assert set(re.findall(r'"(\w+)"', tables["kWithoutEffect"])) == _config._WITHOUT_EFFECT
    assert set(re.findall(r'"(\w+)"', tables["kPrecisionKeys"])) == _config._PRECISION_KEYS
    assert dict(re.findall(r'"(\w+)", "(\w+)"', tables["kOtherSpellings"])) == _config._OTHER_SPELLINGS


def test_a_narrow_cache_gets_a_notice():
    with pytest.warns(brink.Notice, match="does not take KV_CACHE_PRECISION=u8"):
        ov.compile_model("sum.onnx", "CPU", {ov.properties.hint.kv_cache_precision: ov.Type.u8})


def test_throughput_takes_the_cores_that_the_quota_allows(monkeypatch):
    """tests/base shows that usable_cores() reads the quota."""
    monkeypatch.setattr(brink._core, "usable_cores", lambda: 5)
    compiled = ov.compile_model("sum.onnx", "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
    assert compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS") == 5


def test_the_call_layer_library_turns_offloading_on(models):
    source, inputs = whitening(models / "whitening.onnx")
    brink.convert(source, "whitening.xml", offload="auto")
    plugin, net = IEPlugin("CPU"), IENetwork("whitening.xml", "whitening.bin")
    with pytest.raises(brink.UnsupportedError, match="offload"):
        plugin.load(net)
    with pytest.warns(brink.Notice, match="hands the nodes that it lacks"):
        plugin.add_cpu_extension("/nowhere/libtensorflow_call_layer.so")
    assert plugin.get_supported_layers(net) >= set(net.layers)
    results = plugin.load(net).infer(inputs)
    for name, expected in onnx_runtime(source, inputs).items():
        assert_close(results[name], expected)

    core = IECore()
    with pytest.warns(brink.Notice):
        core.add_extension("libtensorflow_call_layer.so", "CPU")
    brink.convert("sum.onnx", "sum.xml")
    assert_close(core.load_network("sum.xml", "CPU").infer({"x": STEP, "sum_in": STEP})["y"], -2 * STEP)
