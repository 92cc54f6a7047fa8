import json
import os
import subprocess
import zipfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = Path(os.environ.get("BRINK", ROOT / "build/bin/brink")).resolve()
DEVICES = ["CPU", "REFERENCE"]


def save_arrays(path, arrays):
    """As np.savez, which cannot take the names 'file' and 'allow_pickle'."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as entry:
                np.lib.format.write_array(entry, np.asarray(array))


def load_arrays(path):
    with np.load(path) as archive:
        return dict(archive)


class Brink:
    """Runs the command-line tool in `folder`."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def __call__(self, *arguments, status=0):
        """Checks the exit status, and returns the finished process with its stdout and stderr as text."""
        command = [str(argument) for argument in (PROGRAM, *arguments)]
        done = subprocess.run(
            command,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
        )
        assert done.returncode == status, f"{' '.join(command)}\n{done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def refuses(self, *arguments, saying):
        """Expects status 2 and a message that holds `saying`, a text or a list of texts. Returns the message."""
        message = self(*arguments, status=2).stderr
        for text in [saying] if isinstance(saying, str) else saying:
            assert text in message
        return message

    def inputs(self, arrays):
        """The flags that feed these arrays."""
        save_arrays(self.folder / "given.npz", arrays)
        return ["-i", "given.npz"]

    def run(self, model, inputs, *flags, device="CPU", command="run"):
        """The model's outputs, by name and in order. `inputs` is a dict of arrays, or a file."""
        feed = self.inputs(inputs) if isinstance(inputs, dict) else ["-i", inputs]
        result = self.folder / "result.npz"
        result.unlink(missing_ok=True)
        self(command, model, *feed, "-o", result, "-d", device, *flags)
        return load_arrays(result)

    def convert(self, model, to, *flags):
        """Converts to "xml" or "onnx", and returns the new file's path."""
        target = self.folder / f"{Path(model).stem}.converted.{to}"
        self("convert", model, *flags, "-o", target)
        return target
