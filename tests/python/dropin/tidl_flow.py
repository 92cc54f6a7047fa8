"""TIDL's compile-then-run flow, for the tests of the three ways into it."""

import json
import subprocess
import sys
import warnings

import numpy as np
from dropin_models import python_blocks
from onnx.helper import make_node

import brink
from support import noise, save_onnx
from support.cases import SHARED, Case

DEVICE = "HETERO:DSP_SIM,CPU"
ADVANCED = "advanced_options:"
FILE = "brink_artifacts.json"

#: Of the options that TI's example scripts give, those that mean nothing here.
IDLE = {"tidl_tools_path": "/opt/tidl_tools", "platform": "J7", "version": "7.2", "model_type": ""}
IDLE |= {"ti_internal_nc_flag": 1601}
IDLE |= {ADVANCED + key: 0 for key in ["high_resolution_optimization", "inference_mode", "channel_wise_quantization"]}
IDLE |= {ADVANCED + key: 1 for key in ["pre_batchnorm_fold", "num_cores", "activation_clipping", "weight_clipping"]}
IDLE |= {ADVANCED + "bias_calibration": 1}


def stock_options(folder):
    """All that those scripts give, with their values."""
    options = {"artifacts_folder": str(folder), "tensor_bits": 8, "debug_level": 0, "max_num_subgraphs": 16}
    options |= {"deny_list": "", "deny_list:layer_type": "", "deny_list:layer_name": "", "accuracy_level": 1}
    advanced = {"calibration_frames": 2, "calibration_iterations": 5, "mixed_precision_factor": -1}
    advanced |= {"output_feature_16bit_names_list": "", "params_16bit_names_list": ""}
    advanced |= {"quantization_scale_type": 0, "add_data_convert_ops": 3}
    options |= IDLE | {ADVANCED + key: value for key, value in advanced.items()}
    assert len(options) == 28
    return options


def two_convolutions(folder, middle="Relu", seed=0):
    nodes = [
        make_node("Conv", ["image", "w1", "b1"], ["a"], name="first", pads=[1, 1, 1, 1]),
        make_node(middle, ["a"], ["b"], name="middle"),
        make_node("Conv", ["b", "w2"], ["c"], name="second"),
        make_node("Tanh", ["c"], ["scores"], name="last"),
    ]
    weights = {"w1": noise(4, 3, 3, 3, seed=seed) / 4, "b1": noise(4), "w2": noise(2, 4, 3, 3) / 8}
    return save_onnx(folder / "model.onnx", nodes, {"image": [1, 3, 8, 8]}, ["scores"], weights)


def on_dsp(model, frames, image, **settings):
    """What the device gives when it is calibrated directly."""
    with warnings.catch_warnings(action="ignore", category=brink.Notice):
        return brink.compile(model, DEVICE, calibration=frames, settings=settings)(image)


def recipe(holding):
    [code] = [block for block in python_blocks("migrating.md") if holding in block]
    return code


def check_mobilenet(tool, model, script):
    """Runs `script` to compile, then to run. It has `model`, `mode`, `options` and `frames`, and sets `scores`."""
    case = Case(SHARED / "corpus/tflite_mobilenet_v1_float")
    [(name, image)], [expected] = case.inputs().items(), case.expected().values()
    frames = np.stack([image[:, :, ::-1], image[:, ::-1] * np.float32(0.8)])
    np.savez(tool.folder / "write.npz", **{name: frames})
    np.savez(tool.folder / "read.npz", **{name: image[None]})
    start = "import json, sys, numpy as np\nmodel, mode, options = *sys.argv[1:3], json.loads(sys.argv[3])\n"
    code = f"{start}[frames] = np.load(mode + '.npz').values()\n{script}\nnp.save(mode, scores)"
    # The last bits of a float sum, and so of a range, may depend on the threads.
    options = stock_options("artifacts") | {"threads": 1}
    for mode in ("write", "read"):
        command = [sys.executable, "-c", code, model, mode, json.dumps(options)]
        done = subprocess.run(command, cwd=tool.folder, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        assert done.stderr.count("not bit-exact") == 1
    flags = ["--calibration", "write.npz", "--set", "calibration_iterations=5", "--threads", "1"]
    [by_tool] = tool.run(model, {name: image}, *flags, device="DSP_SIM").values()
    scores = np.load(tool.folder / "read.npy")
    np.testing.assert_array_equal(scores, by_tool)
    assert np.abs(scores - expected).max() > 1e-3
    assert expected.argmax() in np.argsort(scores[0])[-5:]
