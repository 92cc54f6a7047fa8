"""A model's file that is too large to keep a copy of."""

import os
import weakref
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from brink._errors import FileError
from brink._options import Array


def _version(status: os.stat_result) -> list[int]:
    """As FileVersion in the library."""
    numbers = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return [(number + 2**63) % 2**64 - 2**63 for number in numbers]


class LargeFile:
    """Gives the bytes that the model was read from, even once the file is renamed or removed, or else raises."""

    def __init__(self, path: str, version: Sequence[int]):
        self._path, self._version = os.path.join(os.getcwd(), path), list(version)
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            raise self._changed() from None
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._opened = os.fstat(self._descriptor)
        if not self.is_at(path):
            raise self._changed()

    def is_at(self, path: str) -> bool:
        """Whether it is still there, unchanged."""
        try:
            return _version(os.stat(path)) == self._version
        except OSError:
            return False

    def __len__(self) -> int:
        return self._opened.st_size

    def __bytes__(self) -> bytes:
        return self.read().tobytes()

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        content = np.empty((len(self) if stop is None else stop) - start, np.uint8)
        done = 0
        while done < content.size and (count := os.preadv(self._descriptor, [content[done:].data], start + done)):
            done += count
        if done < content.size or self._was_written():
            raise self._changed()
        return content

    def _was_written(self) -> bool:
        now, then = os.fstat(self._descriptor), self._opened
        if (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            return True
        if now.st_ctime_ns == then.st_ctime_ns:
            return False
        # `cp -p` can put the time of writing back. The inode's time shows that, but a rename sets it too.
        try:
            return os.path.samestat(os.stat(self._path), now)
        except OSError:
            return False

    def _changed(self) -> FileError:
        return FileError(f"{self._path}: the file has changed since the model was read\n  hint: load the model again")


class FilePart:
    """Indexed and sliced like a memoryview, but reads only the bytes that are asked for."""

    def __init__(self, file: LargeFile, span: range):
        self._file, self._span = file, span

    def __len__(self) -> int:
        return len(self._span)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return FilePart(self._file, self._span[index])
        return int(self._file.read(self._span[index], self._span[index] + 1)[0])

    def __bytes__(self) -> bytes:
        return self._file.read(self._span.start, self._span.stop).tobytes()


def view_of(file: Any) -> memoryview:
    """Of a buffer or a LargeFile."""
    return cast(memoryview, FilePart(file, range(len(file)))) if isinstance(file, LargeFile) else memoryview(file)
