"""What the drop-ins for other runtimes share."""

import contextlib
import re
from collections.abc import Iterator
from typing import Literal

from brink import _core
from brink._errors import Error


def tidl_benchmark_data(start_ns: int, end_ns: int, is_offloaded: bool) -> dict[str, int]:
    """TI's keys for a run. One subgraph stands for all of it, and no copies or memory traffic are counted."""
    data = {"ts:run_start": start_ns, "ts:run_end": end_ns}
    data |= {f"ddr:{way}_{edge}": 0 for way in ("read", "write") for edge in ("start", "end")}
    phases = {"copy_in": (start_ns, start_ns), "proc": (start_ns, end_ns), "copy_out": (end_ns, end_ns)}
    for phase, (start, end) in phases.items() if is_offloaded else ():
        data |= {f"ts:subgraph_0_{phase}_start": start, f"ts:subgraph_0_{phase}_end": end}
    return data


@contextlib.contextmanager
def errors_in_words_of(api: Literal["onnxruntime", "openvino"]) -> Iterator[None]:
    """Errors name the drop-in's own arguments, where it has any."""
    try:
        yield
    except Error as error:
        if error.remedies:
            own = {one.text: _core.remedy_text(api, one.kind, one.values) for one in error.remedies}
            error.args = (re.sub("|".join(map(re.escape, own)), lambda found: own[found[0]], str(error)),)
            error.remedies = tuple(one._replace(text=own[one.text]) for one in error.remedies)
        raise
