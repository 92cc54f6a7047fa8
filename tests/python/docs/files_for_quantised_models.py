import sys

import numpy as np

from support import ROOT

sys.path.append(str(ROOT / "tests/python/tensorflow_formats"))

from integer_cases import sequence_network


def write_files(folder, brink):
    network = sequence_network("int8")
    network.model.save(folder)
    np.savez(folder / "frames.npz", **network.inputs)
