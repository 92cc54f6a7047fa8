"""The resizing of PrePostProcessor, which brink's own preprocessing lacks."""

import enum
import math
from collections.abc import Mapping

import numpy as np

from brink import InvalidArgumentError
from brink._options import Array


class ResizeAlgorithm(enum.Enum):
    RESIZE_LINEAR, RESIZE_CUBIC, RESIZE_NEAREST, RESIZE_BILINEAR_PILLOW, RESIZE_BICUBIC_PILLOW = range(5)


def _cubic(distance: Array, a: float) -> Array:
    """Keys' kernel, for distances up to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.asarray(np.where(distance <= 1, near, a * (((distance - 5) * distance + 8) * distance - 4)))


def _taps(centres: Array, length: int, algorithm: ResizeAlgorithm) -> tuple[Array, Array]:
    """For each centre, the positions that it blends and their weights."""
    is_linear, is_pillows = "LINEAR" in algorithm.name, algorithm.name.endswith("PILLOW")
    # Pillow's filters widen where they shrink, and leave out what lies past an edge. The others repeat the edge.
    width, radius = max(1, length / len(centres)) if is_pillows else 1, 1 if is_linear else 2
    reach = math.ceil(radius * width)
    taps = np.floor(centres).astype(int) + np.arange(1 - reach, reach + 1)
    distance = np.minimum(np.abs(centres - taps) / width, radius)
    weights = 1 - distance if is_linear else _cubic(distance, -0.5 if is_pillows else -0.75)
    if is_pillows:
        weights = np.where((taps >= 0) & (taps < length), weights, 0)
        weights /= weights.sum(axis=1, keepdims=True)
    return taps, weights


def _along(image: Array, axis: int, size: int, algorithm: ResizeAlgorithm) -> Array:
    """Pixels are sampled at their centres."""
    centres = (np.arange(size) + 0.5) * image.shape[axis] / size - 0.5
    if algorithm is ResizeAlgorithm.RESIZE_NEAREST:
        return np.asarray(np.take(image, np.ceil(centres - 0.5).astype(int), axis, mode="clip"))
    taps, weights = _taps(centres[:, None], image.shape[axis], algorithm)
    shape = [size if other == axis % image.ndim else 1 for other in range(image.ndim)]
    total = np.zeros((), np.float32)
    for tap, weight in zip(taps.T, weights.T.astype(np.float32), strict=True):
        total = total + np.take(image, tap, axis, mode="clip") * weight.reshape(shape)
    return total


def resized(image: Array, sizes: Mapping[int, int], algorithm: ResizeAlgorithm) -> Array:
    """Gives each axis in `sizes` its size. Integers are rounded."""
    dtype = image.dtype
    if image.size == 0 or any(not -image.ndim <= axis < image.ndim for axis in sizes):
        raise InvalidArgumentError(f"cannot resize a picture of shape {list(image.shape)}")
    for axis, size in sizes.items():
        if image.shape[axis] != size:
            image = _along(image, axis, size, algorithm)
    if dtype.kind in "iu" and image.dtype != dtype:
        limits = np.iinfo(dtype.name)
        image = np.clip(np.rint(image), limits.min, limits.max)
    return image.astype(dtype, copy=False)
