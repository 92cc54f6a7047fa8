"""How time and memory grow with ten times the pixels, batch or nodes: python -m benchmarks.scaling"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import report, vision
from benchmarks.measure import interleave
from benchmarks.network import Generated, Network
from benchmarks.suite import generate
from benchmarks.tool import Arguments, Brink


def _chain(blocks: int) -> Generated:
    net = Network("chain")
    x = net.input("input", (1, 16, 14, 14))
    for _ in range(blocks):
        x = net.add(x, net.conv(net.relu(net.conv(x, 16, 3, depthwise=True)), 16, gain=0.01))
    return net.finish({"output": x})


def _growth(brink: Brink, small: Arguments, large: Arguments, rounds: int, seconds: float) -> list[str]:
    timings = interleave({1: brink.timer(*small), 10: brink.timer(*large)}, rounds, seconds)
    starts = [[brink.cold_start(*arguments) for _ in range(rounds)] for arguments in (small, large)]
    first = [min(start.milliseconds for start in runs) for runs in starts]
    memory = [runs[0].peak_megabytes for runs in starts]
    ratios = (timings[10].median / timings[1].median, first[1] / first[0], memory[1] / memory[0])
    return [f"{ratio:.1f}" for ratio in ratios]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brink", type=Path, default=Path("build/bin/brink"))
    parser.add_argument("--seconds", type=float, default=3, help="of timing for each size")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        brink = Brink(options.brink, 1, Path(folder))
        mobilenet = generate("mobilenet_v2", vision.mobilenet_v2, brink.folder).model
        short = generate("short", lambda: _chain(250), brink.folder).model
        long = generate("long", lambda: _chain(2500), brink.folder).model
        cases: dict[str, tuple[Arguments, Arguments]] = {
            "Pixels": ([mobilenet], [mobilenet, "-shape", "[1,3,448,1120]"]),
            "Batch": ([mobilenet], [mobilenet, "-b", "10"]),
            "Nodes": ([short], [long]),
        }
        rows = [[name, *_growth(brink, *sizes, options.rounds, options.seconds)] for name, sizes in cases.items()]
    print(report.render([["Ten times the", "Inference", "To the first result", "Peak memory"], *rows], markdown=True))


if __name__ == "__main__":
    main()
