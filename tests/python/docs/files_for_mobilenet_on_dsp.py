import calibration_files
from onnx.helper import make_node

from benchmarks.network import Network


def mobilenet_v1():
    """At a quarter of the width, for 128 by 128 pixels, with generated weights."""
    net = Network("mobilenet_v1")
    x = net.relu6(net.conv(net.input("input_3", (1, 3, 128, 128)), 8, 3, 2))
    for channels, repeats, stride in [(16, 1, 1), (32, 2, 2), (64, 2, 2), (128, 6, 2), (256, 2, 2)]:
        for step in [stride] + [1] * (repeats - 1):
            x = net.relu6(net.conv(net.relu6(net.conv(x, x.channels, 3, step, depthwise=True)), channels))
    model = net.finish({"logits": net.flatten(net.conv(net.global_average_pool(x), 1000, batch_norm=False))}).model
    model.graph.node.append(make_node("Softmax", ["logits"], ["scores"], name="softmax"))
    model.graph.output[0].name = "scores"
    return model


def write_files(folder, brink):
    calibration_files.write_files(folder, brink)
    # The content decides the format, so ONNX can stand in where the page has TFLite.
    (folder / "mobilenet_v1.tflite").write_bytes(mobilenet_v1().SerializeToString())
