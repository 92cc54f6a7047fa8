import sys

import numpy as np

from support import ROOT, noise

sys.path.append(str(ROOT / "tests/python/stream"))

from stream_models import hifi_gan, save, save_accumulator, spotter


def write_files(folder, brink):
    save(folder / "vocoder.onnx", hifi_gan)
    np.save(folder / "mel.npy", noise(1, 5, 10))
    save(folder / "spotter.onnx", spotter("GlobalAveragePool"), 15)
    np.save(folder / "features.npy", noise(1, 3, 40))
    save_accumulator(folder / "cached.onnx")
    np.savez(folder / "steps.npz", x=noise(5, 2))
