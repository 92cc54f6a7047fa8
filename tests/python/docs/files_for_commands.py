from onnx.helper import make_node

from support import noise, save_onnx


def write_files(folder, brink):
    nodes = [make_node("Conv", ["noisy", "taps"], ["clean"], pads=[2, 2])]
    save_onnx(folder / "denoiser.onnx", nodes, {"noisy": [1, 1, "time"]}, ["clean"], {"taps": noise(1, 1, 5) / 5})
