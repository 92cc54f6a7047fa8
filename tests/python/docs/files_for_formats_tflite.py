from support import noise
from tensorflow_formats.flat_model import dense_model


def write_files(folder, brink):
    dense_model(lambda graph: graph.constant(noise(3, 4))).save(folder)
