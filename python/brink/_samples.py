"""Turns the forms that samples come in into what the binding reads."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from brink._errors import FileError, InvalidArgumentError
from brink._options import Array, FilePath, Samples
from brink._records import TensorInfo

Reader = tuple[int, Callable[[int], list[Any]]]
"""How many samples there are, and what gives one: an array for each input."""


def load_arrays(path: FilePath) -> Array | dict[str, Array]:
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except OSError as error:
        raise FileError(f"{os.fspath(path)}: cannot be read: {error.strerror or error}") from None
    except Exception as error:  # NumPy, zipfile and zlib each have their own.
        raise InvalidArgumentError(f"{os.fspath(path)}: expected a whole .npy or .npz file of numbers") from error


def in_order(sample: Any, inputs: Sequence[TensorInfo]) -> list[Any]:
    """One value for each input, from a value, a tuple of values or values by name."""
    names = [port.name for port in inputs]
    if isinstance(sample, Mapping):
        keys = [name if name in sample else f"{name}:0" for name in names]
        if len(sample) == len(keys) and all(key in sample for key in keys):
            return [sample[key] for key in keys]
        raise InvalidArgumentError(f"the model's inputs are {names}, but there is data for {list(sample)}")
    values = list(sample) if isinstance(sample, tuple) or (isinstance(sample, list) and len(names) > 1) else [sample]
    if len(values) != len(names):
        raise InvalidArgumentError(f"the model's inputs are {names}, but a sample has {len(values)} arrays")
    return values


def rereadable(samples: Samples | None) -> Any:
    """The samples in a form that can be read in several passes, and in any order."""
    if isinstance(samples, str | os.PathLike):
        return load_arrays(samples)
    if samples is None or (hasattr(samples, "__getitem__") and hasattr(samples, "__len__")):
        return samples
    import copy

    return [copy.deepcopy(sample) for sample in samples]  # A generator may fill one buffer again and again.


def reader(samples: Samples | None, inputs: Sequence[TensorInfo]) -> Reader | None:
    if samples is None:
        return None
    data = rereadable(samples)
    if not isinstance(data, Mapping):
        return len(data), lambda index: in_order(data[index], inputs)
    columns = in_order(data, inputs)
    counts = [len(column) for column in columns]
    if len(set(counts)) != 1:
        raise InvalidArgumentError(f"every input needs the same number of samples, but they have {counts}")
    return counts[0], lambda index: [column[index] for column in columns]
