"""What callers pass in."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
FilePath: TypeAlias = str | os.PathLike[str]
Shape: TypeAlias = Sequence[int | None]
"""None or -1 leaves a size open."""
Samples: TypeAlias = Array | Mapping[str, Any] | Iterable[Any] | FilePath
"""An array with a leading samples axis; such arrays by input name, or in an .npy or .npz file; or a sequence of
samples, each an array, a tuple of arrays or arrays by name."""


class Input(NamedTuple):
    """An input to choose, reshape, retype or freeze, or an inner tensor to cut at."""

    name: str
    shape: Shape | None = None
    dtype: Any = None
    frozen: Any = None
    """Makes it a constant with this value."""


class StatePair(NamedTuple):
    """`read` takes the value that `write` had one inference earlier. The state is called `name`, or else `read`."""

    read: str
    write: str
    name: str = ""
    axis: int | None = None
    """The axis along which it grows. It need not be given where `write` is `read` with more appended."""


StatePairs: TypeAlias = Literal["auto"] | Mapping[str, str] | Iterable[StatePair | tuple[str, str]]


class LoadOptions(TypedDict, total=False):
    """The keywords of load()."""

    inputs: str | Input | Sequence[str | Input] | Mapping[str, Shape | None]
    """These come first among the inputs. An inner tensor cuts the model."""
    outputs: str | Sequence[str]
    """Exactly these tensors are the outputs."""
    extensions: Callable[..., Any] | FilePath | Sequence[Callable[..., Any] | FilePath]
    """Functions under @operator, libraries of operators, and SimpleGPU .xml files."""
    offload: str | Sequence[str]
    """The nodes to hand to the model's own framework: "auto", operator types or name patterns."""
    offload_python: FilePath
    """The Python that has the framework. By default, this one."""
    offload_timeout: float
    signature: str
    """The signature of a SavedModel or a TFLite file. The inputs and outputs then have its names."""
    tags: str | Sequence[str]
    """Choose among the graphs of a SavedModel."""


class CompileOptions(TypedDict, total=False):
    """The keywords of compile()."""

    threads: int
    """How many threads one inference may use. By default, one for each usable core."""
    counters: bool
    """Times every step, for counters()."""
    settings: Mapping[str, str | int | float | FilePath]
    """For the devices, by the keys that available_devices() lists."""
    affinity: Mapping[str, str] | FilePath
    """From source node to one of HETERO's devices, or a file of such lines."""
    calibration: Samples
    """For a device that has to quantise the model."""
    max_state_length: int | None
    """The most that a growing state may hold along its axis. A call that would pass it is refused."""
    seed: int | None
    """What each new request starts with, as by Request.set_seed()."""


def refuse_unknown(options: Mapping[str, object], known: Iterable[str]) -> None:
    for key in options:
        if key not in known:
            raise TypeError(f"there is no option {key!r}: expected one of {', '.join(known)}")


def listed(value: Any, single: Any = str) -> list[Any]:
    """A value of the type `single` stands for a list of one."""
    return [value] if isinstance(value, single) else list(value)


def sizes(shape: Shape | None) -> list[int] | None:
    return None if shape is None else [-1 if size is None else size for size in shape]


def numbers(values: Any) -> list[float] | None:
    return None if values is None else [float(value) for value in np.ravel(values)]
