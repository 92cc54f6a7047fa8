"""Calibration data for the pages on quantisation."""

import numpy as np
from PIL import Image

from support import noise


def write_files(folder, brink):
    np.savez(folder / "samples.npz", image=60 * noise(4, 3, 224, 224))
    (folder / "photos").mkdir()
    for seed in range(4):
        patches = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(patches).resize((160, 120)).save(folder / f"photos/{seed}.png")
