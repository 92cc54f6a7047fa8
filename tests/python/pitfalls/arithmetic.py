"""Channels-last layers, worked out tap by tap in float64."""

import numpy as np


def same_padding(size, kernel, stride=1, dilation=1):
    """The odd cell goes at the end."""
    total = max(0, (-(-size // stride) - 1) * stride + (kernel - 1) * dilation + 1 - size)
    return total // 2, total - total // 2


def convolve(x, kernel, stride=1, dilations=(1, 1), same=True):
    """The kernel is [height, width, in, out]."""
    spatial = zip(x.shape[1:3], kernel.shape[:2], dilations, strict=True)
    pads = [same_padding(size, taps, stride, dilation) if same else (0, 0) for size, taps, dilation in spatial]
    x = np.pad(np.float64(x), [(0, 0), *pads, (0, 0)])
    height, width = (x.shape[1 + i] - (kernel.shape[i] - 1) * dilations[i] for i in range(2))
    taps = np.ndindex(kernel.shape[:2])
    total = sum(x[:, i * dilations[0] :, j * dilations[1] :][:, :height, :width] @ kernel[i, j] for i, j in taps)
    return total[:, ::stride, ::stride]


def convolve_transposed(x, kernel, height, width, stride):
    """The gradient of a SAME convolution of a picture of that size. The kernel is [height, width, out, in]."""
    rows, columns = x.shape[1] * stride, x.shape[2] * stride
    full = np.zeros((len(x), rows + kernel.shape[0], columns + kernel.shape[1], kernel.shape[2]))
    for i, j in np.ndindex(kernel.shape[:2]):
        full[:, i : i + rows : stride, j : j + columns : stride] += x @ kernel[i, j].T
    top, left = same_padding(height, kernel.shape[0], stride)[0], same_padding(width, kernel.shape[1], stride)[0]
    return full[:, top : top + height, left : left + width]


def resize_linearly(x, sizes, position):
    """`position(index, old size, new size)` is where a result samples."""
    for axis, size in enumerate(sizes, 1):
        old = np.arange(x.shape[axis])
        weights = np.stack([np.interp(position(np.arange(size), len(old), size), old, old == i) for i in old])
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ weights, -1, axis)
    return x
