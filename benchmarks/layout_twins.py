"""Times channels-last TensorFlow graphs against their channels-first ONNX twins: python -m benchmarks.layout_twins"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import difference, interleave
from benchmarks.tool import Brink
from benchmarks.twin_networks import NETWORKS, OnnxTwin, TensorFlowTwin, sample_image


def compare(brink: Brink, name: str, rounds: int, seconds: float) -> bool:
    """Prints a row of the table. Returns whether the twins give the same outputs."""
    image = sample_image(name)
    commands = {}
    for suffix, twin, array in (("pb", TensorFlowTwin(), image), ("onnx", OnnxTwin(), image.transpose(0, 3, 1, 2))):
        path = brink.folder / f"{name}.{suffix}"
        twin.write(NETWORKS[name][0], path)
        commands[suffix] = [path, *brink.feed(path.name, {"image": array.copy()})]

    last, first = (brink.outputs("run", *command) for command in commands.values())
    error = difference(last, {key: y.transpose(0, 2, 3, 1) if y.ndim == 4 else y for key, y in first.items()})
    timings = interleave({suffix: brink.timer(*command) for suffix, command in commands.items()}, rounds, seconds)
    last_ms, first_ms = timings["pb"].median, timings["onnx"].median
    print(f"| {name} | {last_ms:.2f} | {first_ms:.2f} | {last_ms / first_ms:.3f} | {error:.1e} |", flush=True)
    return error <= 1e-4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", help=f"of {', '.join(NETWORKS)}; by default all")
    parser.add_argument("--brink", type=Path, default=Path("build/bin/brink"))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3, help="of timing for each twin")
    options = parser.parse_args()
    if unknown := set(options.networks) - set(NETWORKS):
        parser.error(f"there is no network {', '.join(sorted(unknown))}")

    print("| Network | Channels-last, ms | Channels-first, ms | Ratio | Largest difference |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        brink = Brink(options.brink, options.threads, Path(folder))
        agreed = [compare(brink, name, options.rounds, options.seconds) for name in options.networks or NETWORKS]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
