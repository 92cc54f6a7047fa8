"""A temporal convolutional network, as it is trained and as people rewrite it by hand to stream."""

from collections.abc import Callable

from benchmarks.network import Generated, Network, Value

TIME_AXIS = 2
_FEATURES = 40
_WIDTH = 64
_CLASSES = 12
_DILATIONS = (1, 2, 4, 8, 16, 32) * 2

# The inputs of the cached form, each with the output that feeds it at the next step.
CACHES = {f"cache{block}_in": f"cache{block}_out" for block in range(len(_DILATIONS))}


def _layers(net: Network, x: Value, with_history: Callable[[Value, int], Value]) -> Value:
    """`with_history(x, n)` puts before `x` the n frames that precede it.

    There is no batch norm to fit, so both forms draw the same weights.
    """
    x = net.conv(x, _WIDTH, batch_norm=False)
    for dilation in _DILATIONS:
        past = with_history(x, 2 * dilation)
        y = net.relu(net.conv(past, _WIDTH, 3, dilation=dilation, padded=False, batch_norm=False))
        x = net.add(x, net.conv(y, _WIDTH, gain=0.4, batch_norm=False))
    return net.conv(x, _CLASSES, batch_norm=False)


def whole_sequence(frames: int = 300) -> Generated:
    """Takes any length. The sample input is a little longer than the receptive field of 253."""
    net = Network("tcn")
    x = net.input("input", (1, _FEATURES, frames))
    y = _layers(net, x, lambda x, history: net.zero_pad(x, [history, 0]))
    return net.finish({"output": y}, dynamic_length=True)


def hand_cached() -> Generated:
    """Takes one frame, and each block's history as an input and an output."""
    net = Network("tcn")
    names = iter(CACHES.items())
    updated: dict[str, Value] = {}

    def with_cache(x: Value, history: int) -> Value:
        cache_in, cache_out = next(names)
        joined = net.concat(net.input(cache_in, (1, _WIDTH, history), zeros=True), x, TIME_AXIS)
        updated[cache_out] = net.drop_first_frame(joined)
        return joined

    y = _layers(net, net.input("input", (1, _FEATURES, 1)), with_cache)
    return net.finish({"output": y, **updated})
