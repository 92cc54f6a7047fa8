import runpy

import cv2
import numpy as np
import onnx
import pytest
from extension_support import EXAMPLE, custom, row_of, save_model, warp_library

MAKER = runpy.run_path(str(EXAMPLE / "make_model.py"))
KERNEL = ["-c", EXAMPLE / "warp_affine.xml"]
# Coordinates up to 128 in f32 are good to about 1e-5 pixels, and the picture drops by 255 at its edge.
GREY_LEVELS = 0.01


def opencv(images, matrices, height, width):
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pairs = zip(images, np.broadcast_to(matrices.reshape(-1, 2, 3), (len(images), 2, 3)), strict=True)
    return np.array([[cv2.warpAffine(plane, m, (width, height), flags=flags) for plane in image] for image, m in pairs])


@pytest.fixture
def flags():
    return ["-l", warp_library(), *KERNEL]


@pytest.fixture
def model(brink):
    onnx.save(MAKER["model"](), brink.folder / "warp.onnx")
    return brink.folder / "warp.onnx"


@pytest.fixture
def inputs():
    return {"image": MAKER["picture"](), "matrix": MAKER["turn"](30, 0.6)}


@pytest.mark.parametrize("device", ["CPU", "GPU", "HETERO:GPU,CPU"])
def test_each_device_gives_opencvs_picture(brink, model, inputs, flags, device):
    expected = opencv(*inputs.values(), 60, 80)
    assert 0.1 < (expected == 0).mean() < 0.5
    np.testing.assert_allclose(brink.run(model, inputs, *flags, device=device)["picture"], expected, atol=GREY_LEVELS)


@pytest.mark.parametrize("device", ["CPU", "GPU"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_batch_with_open_sizes_and_a_scale(brink, flags, device, count):
    node = custom("WarpAffine", ["x", "m"], keep_scale_on_reshape="true", scale=[1.5, 0.5])
    model = save_model(brink.folder, [node], {"x": ["n", 2, "h", "w"], "m": ["k", 2, 3]})
    x = np.random.default_rng(0).uniform(0, 255, (2, 2, 7, 75)).astype(np.float32)
    m = np.float32([[[1, 0, 0], [0, 1, 0]], [[2.1, 0.3, -1.5], [-0.1, 0.8, 0.25]]])[:count]
    result = brink.run(model, {"x": x, "m": m}, *flags, device=device)["y"]
    np.testing.assert_allclose(result, opencv(x, m, 10, 37), atol=GREY_LEVELS)
    np.testing.assert_array_equal(result[0, :, :7], x[0, :, :, :37])


def test_the_kernel_runs_from_ir_without_the_library(brink, model, inputs, flags):
    result = brink.run(brink.convert(model, "xml", *flags), inputs, *KERNEL, device="GPU")
    np.testing.assert_allclose(result["picture"], opencv(*inputs.values(), 60, 80), atol=GREY_LEVELS)


def test_the_counters_show_it_executed_with_its_own_time(brink, model, flags):
    command = ["bench", "-m", model, "-d", "GPU", *flags, "-niter", 2, "-report_type", "detailed_counters"]
    row = row_of(brink.json(*command)["counters"], "warp")
    assert (row["op"], row["device"], row["status"], row["origins"]) == ("WarpAffine", "GPU", "executed", ["warp"])
    assert "warp_affine" in row["kernel"]
    assert row["time_us"] > 0


def test_check_passes_it_and_finds_a_wrong_kernel(brink, model, inputs, flags):
    command = ["check", model, "-d", "GPU", *brink.inputs(inputs)]
    assert brink.json(*command, *flags)["ok"]
    (brink.folder / "warp_affine.xml").write_text((EXAMPLE / "warp_affine.xml").read_text())
    (brink.folder / "warp_affine.cl").write_text((EXAMPLE / "warp_affine.cl").read_text().replace("m[2]", "m[5]"))
    assert '"first_bad": "warped"' in brink(*command, *flags, "-c", "warp_affine.xml", "--json", status=1).stdout


def test_an_exception_in_the_library_becomes_a_message(brink, flags):
    model = save_model(brink.folder, [custom("WarpAffine", ["x", "m"])], {"x": [1, 1, 2, 2], "m": [6]})
    brink.refuses("inspect", model, *flags, saying="libwarp.so: its attribute 'output_shape' is missing")
