"""OpenVINO's Python API since 2022, on brink: `import brink.openvino as ov`."""

from brink.openvino import passes, preprocess, properties, runtime
from brink.openvino.runtime import *  # noqa: F403

__version__ = runtime.get_version()

__all__ = ["passes", "preprocess", "properties", "runtime"]
__all__ += runtime.__all__
