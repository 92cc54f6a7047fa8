"""One exception for each kind of brink::Error. The messages are those of the library."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple


class Remedy(NamedTuple):
    """An argument or a call that an error points to as the way out."""

    kind: str
    """Such as "input_shape" or "device"."""
    values: tuple[str, ...]
    """Empty if the message suggests none. A word in capitals stands for what only the caller knows."""
    text: str
    """As the message has it."""


class Error(RuntimeError):
    """Its message names the file, the node or option, the cause and, where there is one, the way out."""

    __module__ = "brink"
    remedies: tuple[Remedy, ...] = ()


class InvalidModelError(Error):
    """The model is damaged or contradicts itself."""

    __module__ = "brink"


class UnsupportedError(Error):
    """The model is valid, but uses something that brink or the device lacks."""

    __module__ = "brink"


class InvalidArgumentError(Error, ValueError):
    """An input, option or name is wrong."""

    __module__ = "brink"


class FileError(Error, OSError):
    """A file could not be read or written."""

    __module__ = "brink"


class InternalError(Error):
    """A bug in brink."""

    __module__ = "brink"


class CancelledError(Error):
    """Request.cancel() stopped the inference."""

    __module__ = "brink"


class Notice(UserWarning):
    """What the command line prints as a note or a warning, such as that a device is emulated."""

    __module__ = "brink"


def notify(lines: Iterable[str]) -> None:
    """Warns in the name of whoever called the caller."""
    for line in lines:
        warnings.warn(line, Notice, stacklevel=3)
