"""Attention for stream_models.Net, with its mask in each usual spelling."""

import numpy as np
from onnx import TensorProto

HEADS, SIZE = 2, 4
LOWEST = float(np.finfo(np.float32).min)


def positions(net, x):
    return net.op("Range", 0, net.op("Squeeze", net.size(x, 2, lambda frames: frames)), 1)


def distances(net, x, chunk=1):
    """How far each key's chunk lies behind each query's."""
    chunks = net.op("Div", positions(net, x), chunk)
    return net.op("Sub", net.op("Unsqueeze", chunks, [1]), chunks)


# A mask takes the queries, and says by bools which keys each may see. A look-back of None has no end.


def compared(back, ahead=0, chunk=1):
    def mask(net, x):
        behind = distances(net, x, chunk)
        has_come = net.op("GreaterOrEqual", behind, -ahead)
        return has_come if back is None else net.op("And", has_come, net.op("LessOrEqual", behind, back))

    return mask


def triangles(back, ahead=0):
    def mask(net, x):
        time = net.size(x, 2, lambda frames: frames)
        ones = net.op("Trilu", net.op("Expand", 1.0, net.sizes(time, time)), ahead, upper=0)
        return net.op("Cast", ones if back is None else net.op("Trilu", ones, -back), to=TensorProto.BOOL)

    return mask


def from_table(back, rows):
    """As GPT-2 cuts its mask from a buffer."""

    def mask(net, x):
        table = np.tri(rows, dtype=bool) & ~np.tri(rows, k=-1 - (rows if back is None else back), dtype=bool)
        time = net.size(x, 2, lambda frames: frames)
        return net.op("Slice", net.op("Slice", table[None, None], [0], time, [2]), [0], time, [3])

    return mask


# These take the scores and the mask, and give the weights.


def filled(value=-np.inf):
    return lambda net, scores, mask: net.op("Softmax", net.op("Where", mask, scores, value))


def added(value=LOWEST):
    return lambda net, scores, mask: net.op("Softmax", net.op("Add", scores, net.op("Where", mask, 0.0, value)))


def guarded(net, scores, mask):
    weights = added(-np.inf)(net, scores, mask)
    return net.op("Where", net.op("IsNaN", weights), 0.0, weights)


def multiplied(net, scores, mask):
    ones = net.op("Cast", mask, to=TensorProto.FLOAT)
    lowered = net.op("Sub", net.op("Mul", scores, ones), net.op("Mul", net.op("Sub", 1.0, ones), 1e9))
    return net.op("Mul", net.op("Softmax", lowered), ones)


def merged_heads(net, scores, mask):
    """As nn.MultiheadAttention moves its heads into the batch and back."""
    flat = net.op("Reshape", net.op("Where", mask, scores, -np.inf), net.sizes(HEADS, -1, net.size(scores, 3, int)))
    return net.op("Reshape", net.op("Softmax", flat), net.op("Shape", scores))


# These change the queries and keys, or add to the scores, by position.


def rotary(net, x):
    times = net.op("Unsqueeze", net.op("Cast", positions(net, x), to=TensorProto.FLOAT), [1])
    angles = net.op("Mul", times, [0.7, 0.1, 0.7, 0.1])
    first, second = net.op("Split", x, [2, 2], axis=3, outputs=2)
    turned = net.op("Concat", net.op("Neg", second), first, axis=3)
    return net.op("Add", net.op("Mul", x, net.op("Cos", angles)), net.op("Mul", turned, net.op("Sin", angles)))


def relative_table(net, x):
    rows = net.op("Add", net.op("Clip", distances(net, x), -5, 5), 5)
    return net.op("Transpose", net.op("Gather", net.weight(11, HEADS), rows), perm=[2, 0, 1])


def slopes(net, x):
    """ALiBi as Bloom has it, by the key's own position."""
    return net.op("Mul", net.op("Cast", positions(net, x), to=TensorProto.FLOAT), np.array([[[0.25]], [[0.03]]]))


def attend(net, x, mask, weigh=None, bias=None, turn=None):
    """[1, HEADS, time, SIZE] to the same."""
    q, k, v = (net.op("MatMul", x, net.weight(SIZE, SIZE)) for _ in range(3))
    if turn:
        q, k = turn(net, q), turn(net, k)
    scores = net.op(
        "Div", net.op("MatMul", q, net.op("Transpose", k, perm=[0, 1, 3, 2]), name=f"scores{len(net.nodes)}"), 2.0
    )
    if bias:
        scores = net.op("Add", scores, bias(net, q))
    return net.op("Add", x, net.op("MatMul", (weigh or filled())(net, scores, mask(net, q)), v))


def poisoned_input(net):
    """Filler, which is zeros, becomes NaN."""
    x = net.input("x", 1, HEADS, None, SIZE)
    return net.op("Div", net.op("Mul", x, x), x)


def attention(mask, depth=2, **options):
    def layers(net):
        x = poisoned_input(net)
        for _ in range(depth):
            x = attend(net, x, mask, **options)
        return [x]

    return layers


def operator(mask=None, **attributes):
    """ONNX's own, with one head of keys for both heads of queries."""

    def layers(net):
        net.opset = 23
        x = poisoned_input(net)
        k, v = (net.op("MatMul", net.op("Slice", x, [0], [1], [1]), net.weight(SIZE, SIZE)) for _ in range(2))
        return [net.op("Attention", x, k, v, *([mask(net, x)] if mask else []), **attributes)]

    return layers
