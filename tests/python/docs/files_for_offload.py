import sys
from pathlib import Path

import numpy as np

from offloading.offload_support import whitening


def write_files(folder, brink):
    _, inputs = whitening(folder / "whitening.onnx")
    np.savez(folder / "patch.npz", **inputs)
    (folder / "ml-env").symlink_to(Path(sys.executable).parents[1])
