"""Times the GPU device: its matrix product beside CLBlast's, and whole models. python -m benchmarks.gpu"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from benchmarks import vision
from benchmarks.clblast import Clblast, OpenClError
from benchmarks.measure import Timer, Timing, Workload, difference, interleave
from benchmarks.peers import OnnxRuntime
from benchmarks.suite import generate
from benchmarks.tool import Arguments, Brink, BrinkError

# Rows x terms x columns: squares, two convolutions of a ResNet, and a classifier's last layer.
PRODUCTS = ["256x256x256", "1024x1024x1024", "3136x576x64", "49x4608x512", "1x2048x1000"]
MODELS = ["mobilenet_v2", "resnet50", "tiny_yolov3", "depth_pyramid"]
KERNELS = ["direct", "tiled"]


def bench(brink: Brink, arguments: Arguments, seconds: float) -> Any:
    return json.loads(brink("bench", *arguments, "-t", f"{seconds:f}", "--counters", "--json"))


def milliseconds(report: Any, counts: Callable[[str], bool]) -> float:
    """The mean time of the steps whose operator counts."""
    return float(sum(row["time_us"] for row in report["counters"] if counts(row["op"]))) / 1e3


def timer_without_transfers(brink: Brink, arguments: Arguments) -> Timer:
    """As CLBlast is timed: from operands on the device to a result there, with repacking and waiting included."""

    def time(seconds: float) -> Timing:
        mean = milliseconds(bench(brink, arguments, seconds), lambda op: op != "Transfer")
        return Timing(mean, mean, mean)

    return time


def compare_product(brink: Brink, clblast: Clblast, size: str, flags: Arguments, rounds: int, seconds: float) -> bool:
    """Prints a row of the table. Returns whether all agree with NumPy."""
    rows, terms, columns = map(int, size.split("x"))
    random = np.random.default_rng(1)
    a, b = (random.standard_normal(shape, np.float32) for shape in ((rows, terms), (terms, columns)))
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape) for name, x in (("a", a), ("b", b))]
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, (rows, columns))
    model = brink.folder / "product.onnx"
    graph = helper.make_graph([helper.make_node("MatMul", ["a", "b"], ["y"])], "product", ports, [result])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), model)

    results = [{"y": clblast.load(a, b)}]
    timers: dict[str, Timer] = {Clblast.NAME: clblast.time}
    for kernels in KERNELS:
        arguments = [model, *brink.feed("product", {"a": a, "b": b}), *flags, "--set", f"GPU_KERNELS={kernels}"]
        results.append(brink.outputs("run", *arguments))
        timers[kernels] = timer_without_transfers(brink, arguments)
    error = max(difference(outputs, {"y": a @ b}) for outputs in results)
    timings = interleave(timers, rounds, seconds)
    speeds = (2e-6 * rows * terms * columns / timings[name].median for name in (*KERNELS, Clblast.NAME))
    print(f"| {size} | {' | '.join(f'{speed:.1f}' for speed in speeds)} | {error:.1e} |", flush=True)
    return error <= Workload.tolerance


def time_model(brink: Brink, name: str, flags: Arguments, seconds: float) -> bool:
    """Prints a row of the table. Returns whether the outputs agree with ONNX Runtime's."""
    workload = generate(name, vision.MODELS[name], brink.folder)
    arguments = [workload.model, *brink.feed(name, workload.inputs), *flags]
    error = difference(brink.outputs("run", *arguments), OnnxRuntime(workload, 1).run(workload.inputs))
    report = bench(brink, arguments, seconds)
    events, counters = milliseconds(report, lambda op: op != "Dispatch"), milliseconds(report, lambda op: True)
    print(
        f"| {name} | {report['latency_ms']['median']:.1f} | {counters:.1f} | {events:.1f} | {error:.1e} |", flush=True
    )
    return error <= workload.tolerance


def run(brink: Brink, options: argparse.Namespace) -> bool:
    flags = ["-d", "GPU"]
    described = [device["description"] for device in json.loads(brink("devices", "--json")) if device["name"] == "GPU"]
    if not described:
        raise OpenClError("brink finds no OpenCL device")
    hardware = described[0].split(";")[0]
    print(hardware)
    agreed = []
    if options.products:
        clblast = Clblast(hardware)
        print(f"\n| GFLOP/s | {' | '.join(f'brink, {kernels}' for kernels in KERNELS)} | CLBlast | Largest error |")
        print("|---" * (len(KERNELS) + 3) + "|")
        agreed += [compare_product(brink, clblast, s, flags, options.rounds, options.seconds) for s in options.products]
    if options.models:
        print("\n| Model | Latency, ms | All counters, ms | Events alone, ms | Largest error |\n|---|---|---|---|---|")
        agreed += [time_model(brink, name, flags, options.seconds) for name in options.models]
    return all(agreed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", nargs="*", default=PRODUCTS, metavar="ROWSxTERMSxCOLUMNS")
    parser.add_argument("--models", nargs="*", default=MODELS, choices=vision.MODELS)
    parser.add_argument("--brink", type=Path, default=Path("build/bin/brink"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5, help="of timing for each figure")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            return 0 if run(Brink(options.brink, 1, Path(folder)), options) else 1
    except (BrinkError, OpenClError, OSError) as error:
        print(f"{error}\nThis needs an OpenCL driver and CLBlast (Debian: libclblast1).", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
