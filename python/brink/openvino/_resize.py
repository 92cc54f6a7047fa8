"""The resizing of PrePostProcessor, which brink's own preprocessing lacks."""

import enum
from collections.abc import Mapping

import numpy as np

from brink import InvalidArgumentError
from brink._options import Array


class ResizeAlgorithm(enum.Enum):
    RESIZE_LINEAR, RESIZE_CUBIC, RESIZE_NEAREST = range(3)


def _cubic(distance: Array) -> Array:
    """Keys' kernel, with OpenVINO's coefficient."""
    a = -0.75
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.asarray(np.where(distance <= 1, near, a * (((distance - 5) * distance + 8) * distance - 4)))


def _along(image: Array, axis: int, size: int, algorithm: ResizeAlgorithm) -> Array:
    """Pixels are sampled at their centres, and those past an edge repeat it."""
    centres = (np.arange(size) + 0.5) * image.shape[axis] / size - 0.5
    if algorithm is ResizeAlgorithm.RESIZE_NEAREST:
        return np.asarray(np.take(image, np.ceil(centres - 0.5).astype(int), axis, mode="clip"))
    is_linear = algorithm is ResizeAlgorithm.RESIZE_LINEAR
    shape = [size if other == axis % image.ndim else 1 for other in range(image.ndim)]
    total = np.zeros((), np.float32)
    for offset in (0, 1) if is_linear else (-1, 0, 1, 2):
        taps = np.floor(centres).astype(int) + offset
        weights = 1 - np.abs(centres - taps) if is_linear else _cubic(np.abs(centres - taps))
        total = total + np.take(image, taps, axis, mode="clip") * weights.astype(np.float32).reshape(shape)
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
