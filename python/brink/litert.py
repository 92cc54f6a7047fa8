"""LiteRT's interpreter with brink's delegate in place of TI's: `import brink.litert as tflite`."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ai_edge_litert import interpreter as _litert

from brink._drop_in import tidl_benchmark_data
from brink._options import FilePath

LIBRARY = str(Path(__file__).with_name("libbrink_litert.so"))
"""The delegate, for load_delegate()."""

# What each of TI's libraries does with the artifacts.
_TIDL_LIBRARIES = {"tidl_model_import_tflite.so": "write", "libtidl_tfl_delegate.so": "read"}


def load_delegate(library: FilePath = LIBRARY, options: Mapping[str, Any] | None = None) -> Any:
    """As LiteRT's, but either of TI's libraries, in any folder, stands for brink's on DSP_SIM."""
    if mode := _TIDL_LIBRARIES.get(Path(library).name):
        given = {key: value for key, value in (options or {}).items() if value is not None}
        library, options = LIBRARY, given | {"artifacts": mode}
    return _litert.load_delegate(os.fspath(library), options)


class Interpreter(_litert.Interpreter):  # type: ignore[misc]
    """LiteRT's, with the method that TI's build of it has."""

    _last_run_ns = 0, 0

    def invoke(self) -> None:
        start_ns = time.perf_counter_ns()
        super().invoke()
        self._last_run_ns = start_ns, time.perf_counter_ns()

    def get_TI_benchmark_data(self) -> dict[str, int]:
        """The times of the last run on this processor, which say nothing about a DSP."""
        return tidl_benchmark_data(*self._last_run_ns, bool(self._delegates))


def __getattr__(name: str) -> Any:
    return getattr(_litert, name)
