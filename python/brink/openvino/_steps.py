"""The steps of a PrePostProcessor, as they are recorded and as NumPy does them."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from brink import InvalidArgumentError
from brink._options import Array
from brink.openvino._resize import ResizeAlgorithm, resized
from brink.openvino._values import Layout, Type


class ColorFormat(enum.Enum):
    RGB, BGR = range(2)


class Convert(NamedTuple):
    type: Type | None
    """None is the type that the steps lead to."""


class PerChannel(NamedTuple):
    keyword: str
    """Of with_preprocessing(): "mean", "scale" or "reverse_channels"."""
    value: Any
    axis: int | None = None
    """That of the channels in the caller's tensor, once the layouts are known."""


class Resize(NamedTuple):
    algorithm: ResizeAlgorithm
    sizes: Mapping[Any, int]
    """By "H" and "W", or none for the model's. Once the layouts are known, by the axes of the caller's tensor."""


class Crop(NamedTuple):
    parts: tuple[slice, ...]
    """By axis. Once the layouts are known, by those of the caller's tensor."""


Step: TypeAlias = Convert | PerChannel | Resize | Crop | Layout | ColorFormat
"""A layout or a colour format is one to convert to."""
Settled: TypeAlias = Convert | PerChannel | Resize | Crop


def converted(array: Array, type: Type) -> Array:
    """As on OpenVINO's CPU: fractions are cut off, and integers wrap around."""
    dtype = type.to_dtype()
    with np.errstate(invalid="ignore", over="ignore"):
        if array.dtype.kind == "f" and dtype.kind in "iu":
            array = array.astype(np.int64)
        return array.astype(dtype, copy=False)


def _per_channel(step: PerChannel, array: Array) -> Array:
    channels = 1 if step.axis is None else array.shape[step.axis]
    if step.keyword == "reverse_channels" and step.axis is not None:
        return np.flip(array, step.axis)
    if step.keyword == "reverse_channels" or len(step.value) != channels:
        raise InvalidArgumentError(
            f"{step.keyword}() does not fit the channels of {list(array.shape)}\n  hint: check tensor().set_layout()"
        )
    values = step.value.astype(array.dtype).reshape([-1 if axis == step.axis else 1 for axis in range(array.ndim)])
    return np.asarray(array - values if step.keyword == "mean" else array / values)


def applied(steps: Sequence[Settled], array: Array) -> Array:
    for step in steps:
        if isinstance(step, Convert):
            assert step.type
            array = converted(array, step.type)
        elif isinstance(step, Resize):
            array = resized(array, step.sizes, step.algorithm)
        elif isinstance(step, Crop):
            array = array[step.parts]
        else:
            array = _per_channel(step, array)
    return array
