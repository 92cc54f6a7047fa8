"""The eight vision models: torchvision's architectures, tiny-YOLOv3 and a depth pyramid."""

from collections.abc import Callable
from functools import partial

from benchmarks.network import Activation, Generated, Network, Value

_IMAGENET_SHAPE = (1, 3, 224, 224)
_IMAGENET_CLASSES = 1000
# A residual branch ends small, so that the sum of many stays near 1.
_RESIDUAL_GAIN = 0.3


def _classify(net: Network, x: Value) -> Generated:
    features = net.flatten(net.global_average_pool(x))
    return net.finish({"output": net.linear(features, _IMAGENET_CLASSES)})


def _inverted_residual(
    net: Network,
    x: Value,
    *,
    expanded: int,
    channels: int,
    kernel: int,
    stride: int,
    activation: Activation,
    excite: Activation | None = None,
) -> Value:
    y = x if expanded == x.channels else activation(net.conv(x, expanded))
    y = activation(net.conv(y, expanded, kernel, stride, depthwise=True))
    if excite:
        y = excite(y)
    if stride == 1 and channels == x.channels:
        return net.add(net.conv(y, channels, gain=_RESIDUAL_GAIN), x)
    return net.conv(y, channels)


def _squeeze_excite(net: Network, squeezed: int, activation: Activation, gate: Activation, x: Value) -> Value:
    summary = activation(net.conv(net.global_average_pool(x), squeezed, batch_norm=False))
    return net.mul(gate(net.conv(summary, x.channels, batch_norm=False)), x)


def mobilenet_v1() -> Generated:
    net = Network("mobilenet_v1")
    x = net.relu6(net.conv(net.input("input", _IMAGENET_SHAPE), 32, 3, 2))
    for channels, repeats, stride in [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]:
        for step in [stride] + [1] * (repeats - 1):
            x = net.relu6(net.conv(x, x.channels, 3, step, depthwise=True))
            x = net.relu6(net.conv(x, channels))
    return _classify(net, x)


def mobilenet_v2() -> Generated:
    net = Network("mobilenet_v2")
    x = net.relu6(net.conv(net.input("input", _IMAGENET_SHAPE), 32, 3, 2))
    for expansion, channels, repeats, stride in [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]:
        for step in [stride] + [1] * (repeats - 1):
            x = _inverted_residual(
                net,
                x,
                expanded=expansion * x.channels,
                channels=channels,
                kernel=3,
                stride=step,
                activation=net.relu6,
            )
    return _classify(net, net.relu6(net.conv(x, 1280)))


def mobilenet_v3_large() -> Generated:
    net = Network("mobilenet_v3_large")
    x = net.hard_swish(net.conv(net.input("input", _IMAGENET_SHAPE), 16, 3, 2))
    for kernel, expanded, squeezed, channels, stride, activation in [
        (3, 16, None, 16, 1, net.relu),
        (3, 64, None, 24, 2, net.relu),
        (3, 72, None, 24, 1, net.relu),
        (5, 72, 24, 40, 2, net.relu),
        (5, 120, 32, 40, 1, net.relu),
        (5, 120, 32, 40, 1, net.relu),
        (3, 240, None, 80, 2, net.hard_swish),
        (3, 200, None, 80, 1, net.hard_swish),
        (3, 184, None, 80, 1, net.hard_swish),
        (3, 184, None, 80, 1, net.hard_swish),
        (3, 480, 120, 112, 1, net.hard_swish),
        (3, 672, 168, 112, 1, net.hard_swish),
        (5, 672, 168, 160, 2, net.hard_swish),
        (5, 960, 240, 160, 1, net.hard_swish),
        (5, 960, 240, 160, 1, net.hard_swish),
    ]:
        excite = None
        if squeezed:
            excite = partial(_squeeze_excite, net, squeezed, net.relu, net.hard_sigmoid)
        x = _inverted_residual(
            net,
            x,
            expanded=expanded,
            channels=channels,
            kernel=kernel,
            stride=stride,
            activation=activation,
            excite=excite,
        )
    features = net.flatten(net.global_average_pool(net.hard_swish(net.conv(x, 960))))
    hidden = net.hard_swish(net.linear(features, 1280))
    return net.finish({"output": net.linear(hidden, _IMAGENET_CLASSES)})


def efficientnet_b0() -> Generated:
    net = Network("efficientnet_b0")
    x = net.silu(net.conv(net.input("input", _IMAGENET_SHAPE), 32, 3, 2))
    for expansion, kernel, channels, repeats, stride in [
        (1, 3, 16, 1, 1),
        (6, 3, 24, 2, 2),
        (6, 5, 40, 2, 2),
        (6, 3, 80, 3, 2),
        (6, 5, 112, 3, 1),
        (6, 5, 192, 4, 2),
        (6, 3, 320, 1, 1),
    ]:
        for step in [stride] + [1] * (repeats - 1):
            x = _inverted_residual(
                net,
                x,
                expanded=expansion * x.channels,
                channels=channels,
                kernel=kernel,
                stride=step,
                activation=net.silu,
                excite=partial(_squeeze_excite, net, x.channels // 4, net.silu, net.sigmoid),
            )
    return _classify(net, net.silu(net.conv(x, 1280)))


def _resnet(name: str, depths: list[int], *, bottleneck: bool) -> Generated:
    net = Network(name)
    x = net.relu(net.conv(net.input("input", _IMAGENET_SHAPE), 64, 7, 2))
    x = net.max_pool(x, 3, 2, pad=1)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for stride in [2 if stage else 1] + [1] * (depth - 1):
            if bottleneck:
                y = net.relu(net.conv(net.relu(net.conv(x, width)), width, 3, stride))
                y = net.conv(y, 4 * width, gain=_RESIDUAL_GAIN)
            else:
                y = net.conv(net.relu(net.conv(x, width, 3, stride)), width, 3, gain=_RESIDUAL_GAIN)
            shortcut = x if y.channels == x.channels else net.conv(x, y.channels, 1, stride)
            x = net.relu(net.add(y, shortcut))
    return _classify(net, x)


def resnet18() -> Generated:
    return _resnet("resnet18", [2, 2, 2, 2], bottleneck=False)


def resnet50() -> Generated:
    return _resnet("resnet50", [3, 4, 6, 3], bottleneck=True)


def tiny_yolov3() -> Generated:
    """Ends at the two raw heads: three anchors of 80 classes, a box and a score each."""
    net = Network("tiny_yolov3")

    def layer(x: Value, channels: int, kernel: int) -> Value:
        return net.leaky_relu(net.conv(x, channels, kernel), 0.1)

    x = net.input("input", (1, 3, 416, 416))
    for channels in (16, 32, 64, 128):
        x = net.max_pool(layer(x, channels, 3), 2, 2)
    skip = layer(x, 256, 3)
    x = layer(net.max_pool(skip, 2, 2), 512, 3)
    x = net.max_pool(net.zero_pad(x, [0, 1, 0, 1]), 2, 1)
    x = layer(layer(x, 1024, 3), 256, 1)
    coarse = net.conv(layer(x, 512, 3), 255, batch_norm=False)
    x = net.concat(net.upsample_nearest(layer(x, 128, 1)), skip, axis=1)
    fine = net.conv(layer(x, 256, 3), 255, batch_norm=False)
    return net.finish({"coarse": coarse, "fine": fine})


def depth_pyramid() -> Generated:
    """PyDNet's proportions: an estimator at each of six levels refines the coarser one's result."""
    net = Network("depth_pyramid")

    def layer(x: Value, channels: int, stride: int = 1) -> Value:
        return net.leaky_relu(net.conv(x, channels, 3, stride), 0.2)

    def estimate(x: Value) -> Value:
        for channels in (96, 64, 32, 8):
            x = layer(x, channels)
        return x

    x = net.input("input", (1, 3, 256, 512))
    levels = []
    for channels in (16, 32, 64, 96, 128, 192):
        x = layer(layer(x, channels, 2), channels)
        levels.append(x)
    x = estimate(levels.pop())
    for level in reversed(levels):
        raised = net.leaky_relu(net.conv_transpose_2x2(x, x.channels), 0.2)
        x = estimate(net.concat(level, raised, axis=1))
    return net.finish({"output": net.upsample_bilinear(net.sigmoid(x))})


MODELS: dict[str, Callable[[], Generated]] = {
    generate.__name__: generate
    for generate in (
        mobilenet_v1,
        mobilenet_v2,
        mobilenet_v3_large,
        efficientnet_b0,
        resnet18,
        resnet50,
        tiny_yolov3,
        depth_pyramid,
    )
}
