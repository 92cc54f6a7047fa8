import signal
import subprocess
import sys

import pytest
from onnx.helper import make_node
from small_models import convolution

from support import PROGRAM, noise, save_onnx

# A child's peak starts at its parent's, so a small process has to stand between pytest and the tool.
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.fixture(scope="module")
def large_model(tmp_path_factory):
    """Eleven layers of Conv, BatchNormalization and Relu, in 104 MB."""
    nodes, weights, kernel = [], {}, noise(512, 512, 3, 3)
    for i in range(11):
        statistics = {f"{name}{i}": abs(noise(512, seed=4 * i + k)) + 1 for k, name in enumerate("sbmv")}
        weights |= {f"w{i}": kernel / (60 + i), **statistics}
        nodes += [
            make_node("Conv", [f"x{i}", f"w{i}"], [f"c{i}"], pads=[1] * 4),
            make_node("BatchNormalization", [f"c{i}", *statistics], [f"n{i}"]),
            make_node("Relu", [f"n{i}"], [f"x{i + 1}"]),
        ]
    path = save_onnx(tmp_path_factory.mktemp("large") / "large.onnx", nodes, {"x0": [1, 512, 4, 4]}, ["x11"], weights)
    assert path.stat().st_size > 100e6
    yield path
    path.unlink()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in (".xml", ".bin", ".onnx")}


@pytest.mark.parametrize("flags", [[], ["--compress_to_fp16"]], ids=["f32", "f16"])
@pytest.mark.parametrize("to", ["xml", "onnx"])
def test_memory_stays_below_250_mb(large_model, tmp_path, to, flags):
    command = [PROGRAM, "convert", large_model, *flags, "-o", tmp_path / f"out.{to}"]
    peak = int(subprocess.check_output([sys.executable, "-c", PRINT_PEAK, *command]))
    print(f"peak: {peak / 1e6:.0f} MB")
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) > (50e6 if flags else 100e6)
    for path in tmp_path.iterdir():
        path.unlink()
    assert peak < 250e6


@pytest.mark.parametrize("to", ["xml", "onnx"])
def test_a_killed_conversion_leaves_the_earlier_output_whole(large_model, brink, to):
    target = brink.folder / "out" / f"model.{to}"
    brink("convert", convolution(brink), "-o", target)
    earlier = contents(target.parent)

    # A limit on the size of files kills the tool at a known point: a tenth of the way through the weights.
    limit = ["prlimit", "--fsize=10000000", "--core=0"]
    done = subprocess.run([*limit, PROGRAM, "convert", large_model, "-o", target], capture_output=True)
    assert done.returncode == -signal.SIGXFSZ
    assert contents(target.parent) == earlier
