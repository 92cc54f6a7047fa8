"""What the Python package costs: a call beside C++'s, two threads beside one, and the import.

After `make python`: PYTHONPATH=build/python python -m benchmarks.python_calls
"""

import compileall
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import brink
import brink.onnxruntime

ROUNDS = 7
CALLS = 20_000
SECONDS = 0.3
PORTS = 60


def product(rows: int, size: int) -> tuple[brink.CompiledModel, np.ndarray]:
    """A model that multiplies by one square matrix on one thread, and its input."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows, size]) for name in "xy")
    weights = numpy_helper.from_array(np.random.default_rng(0).random((size, size), np.float32), "w")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "product", [x], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    return brink.compile(model.SerializeToString(), threads=1), np.ones((rows, size), np.float32)


def many_ports() -> tuple[bytes, dict[str, np.ndarray]]:
    """A model that hands on as many small tensors as a decoder's cache has, and its inputs."""
    xs, ys = (
        [helper.make_tensor_value_info(f"{n}{i}", TensorProto.FLOAT, [1, 3, "t", 4]) for i in range(PORTS)]
        for n in "xy"
    )
    nodes = [helper.make_node("Identity", [x.name], [y.name]) for x, y in zip(xs, ys, strict=True)]
    model = helper.make_model(
        helper.make_graph(nodes, "ports", xs, ys), opset_imports=[helper.make_opsetid("", 17)], ir_version=8
    )
    return model.SerializeToString(), {x.name: np.ones((1, 3, 2, 4), np.float32) for x in xs}


def call_us(call: Callable[[], object], calls: int = CALLS) -> float:
    return statistics.median(timeit.repeat(call, number=calls, repeat=ROUNDS)) / calls * 1e6


def calls_per_second(model: brink.CompiledModel, x: np.ndarray, threads: int) -> float:
    def work(_: int) -> float:
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < SECONDS:
            model(x)
            calls += 1
        return calls / elapsed

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads)))


def gain(throughput: Callable[[int], float]) -> float:
    return statistics.median(throughput(2) / throughput(1) for _ in range(ROUNDS))


def import_ms() -> float:
    compileall.compile_dir(Path(brink.__file__).parent, quiet=2)  # As pip does.
    script = "import numpy, time; start = time.perf_counter(); import brink; print(time.perf_counter() - start)"
    return 1e3 * statistics.median(
        float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(ROUNDS)
    )


def main() -> None:
    model, x = product(1, 8)
    print(f"C++, infer() alone: {brink.benchmark(model, x, iterations=CALLS).latency_ms.median * 1e3:.2f} µs")
    print(f"model(x): {call_us(lambda: model(x)):.2f} µs")
    print(f"model.infer({{'x': x}}): {call_us(lambda: model.infer({'x': x})):.2f} µs")

    content, feed = many_ports()
    model, session = brink.compile(content, threads=1), brink.onnxruntime.InferenceSession(content)
    print(f"{PORTS} inputs and outputs, model.infer(): {call_us(lambda: model.infer(feed), CALLS // PORTS):.1f} µs")
    print(f"The same, session.run(): {call_us(lambda: session.run(None, feed), CALLS // PORTS):.1f} µs")

    model, x = product(256, 512)
    in_cpp = gain(lambda threads: brink.benchmark(model, x, seconds=SECONDS, requests=threads).throughput)
    in_python = gain(lambda threads: calls_per_second(model, x, threads))
    print(f"Two threads over one: {in_cpp:.2f} in C++, {in_python:.2f} in Python")
    print(f"import brink, after NumPy: {import_ms():.1f} ms")


if __name__ == "__main__":
    main()
