"""A model's file that is too large to keep a copy of."""

import os
import weakref
from collections.abc import Sequence

import numpy as np

from brink._errors import FileError
from brink._options import Array

_BLOCK_BYTES = 2**18


def _version(status: os.stat_result) -> list[int]:
    """As FileVersion in the library."""
    numbers = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return [(number + 2**63) % 2**64 - 2**63 for number in numbers]


def _checksum(block: bytes | memoryview) -> int:
    import zlib

    return zlib.crc32(block)


class LargeFile:
    """Gives the bytes that the model was read from, even once the file is renamed or removed, or else raises."""

    def __init__(self, path: str, version: Sequence[int]):
        self._path, self._version = os.path.join(os.getcwd(), path), list(version)
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            raise self._changed() from None
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._size = os.fstat(self._descriptor).st_size
        if not self._is_untouched():
            raise self._changed()
        # The file's times cannot tell a chmod, a link or a rename from a write by `cp -p`. Only its content can.
        starts = range(0, self._size, _BLOCK_BYTES)
        checksums = [_checksum(os.pread(self._descriptor, _BLOCK_BYTES, start)) for start in starts]
        self._checksums = checksums if self._is_untouched() else []

    def is_at(self, path: str) -> bool:
        """Whether it is still there, unchanged."""
        try:
            return _version(os.stat(path)) == self._version
        except OSError:
            return False

    def __bytes__(self) -> bytes:
        return self.read().tobytes()

    def read(self) -> Array:
        content = self._read()
        if not self._is_untouched():
            starts = range(0, content.size, _BLOCK_BYTES)
            if [_checksum(content[at : at + _BLOCK_BYTES].data) for at in starts] != self._checksums:
                raise self._changed()
        return content

    def _read(self) -> Array:
        content = np.empty(self._size, np.uint8)
        done = 0
        while done < content.size and (count := os.preadv(self._descriptor, [content[done:].data], done)):
            done += count
        if done < content.size:
            raise self._changed()
        return content

    def _is_untouched(self) -> bool:
        return _version(os.fstat(self._descriptor)) == self._version

    def _changed(self) -> FileError:
        return FileError(f"{self._path}: the file has changed since the model was read\n  hint: load the model again")
