"""What can run a model here."""

import os

from brink import _core
from brink._options import FilePath
from brink._records import DeviceInfo


def available_devices() -> list[DeviceInfo]:
    """The default comes first."""
    return _core.available_devices()


def load_device_plugin(path: FilePath) -> list[str]:
    """Adds the devices of a library, or of a folder of libraries, for the rest of the process. Returns their names."""
    return _core.load_device_plugin(os.fspath(path))
