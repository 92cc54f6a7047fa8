"""One exception for each kind of brink::Error. The messages are those of the library."""

import warnings
from collections.abc import Iterable


class Error(RuntimeError):
    """Its message names the file, the node or option, the cause and, where there is one, the way out."""

    __module__ = "brink"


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
