"""brink, driven through its command line."""

import json
import subprocess
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.measure import Arrays, ColdStart, Timer, Timing

Arguments = Sequence[str | Path]


class BrinkError(Exception):
    """brink refused a command or crashed."""


@dataclass(frozen=True)
class Brink:
    NAME = "brink"

    program: Path
    threads: int
    # Where arrays and converted models are written.
    folder: Path

    def __call__(self, *arguments: str | Path) -> str:
        done = subprocess.run([self.program, *arguments], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BrinkError(f"`brink {arguments[0]}` ended with status {done.returncode}: {done.stderr.strip()}")
        return done.stdout

    def feed(self, name: str, inputs: Arrays) -> Arguments:
        """Saves the inputs, and returns the flags that read them."""
        path = self.folder / f"{name}.inputs.npz"
        with zipfile.ZipFile(path, "w") as archive:
            for key, array in inputs.items():
                with archive.open(f"{key}.npy", "w") as entry:
                    np.save(entry, array)
        return ["-i", path]

    def outputs(self, command: str, *arguments: str | Path) -> Arrays:
        path = self.folder / "outputs.npz"
        path.unlink(missing_ok=True)
        self(command, *arguments, "-o", path, "--threads", str(self.threads))
        with np.load(path) as archive:
            return dict(archive)

    def cold_start(self, *arguments: str | Path) -> ColdStart:
        report = json.loads(self("bench", *arguments, "-niter", "1", "--threads", str(self.threads), "--json"))
        return ColdStart(report["load_ms"] + report["first_inference_ms"], report["peak_memory_bytes"] / 1e6)

    def timer(self, *arguments: str | Path) -> Timer:
        def time(seconds: float) -> Timing:
            report = self("bench", *arguments, "-t", f"{seconds:f}", "--threads", str(self.threads), "--json")
            latency = json.loads(report)["latency_ms"]
            return Timing(latency["min"], latency["median"], latency["p999"])

        return time
