"""The processor that a benchmark runs on, and the memory that it takes."""

import os
import platform
import re
from pathlib import Path


def processor_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == "model name":
            return value.strip()
    return platform.machine()


def megabytes(field: str) -> float:
    """Of this process: "VmRSS" is what is resident now, and "VmHWM" the peak of that."""
    (kilobytes,) = re.findall(rf"^{field}:\s*(\d+)", Path("/proc/self/status").read_text(), re.MULTILINE)
    return int(kilobytes) * 1024 / 1e6


def choose_cores(count: int) -> list[int]:
    """Up to `count` of the allowed processors: one of each physical core first, and their siblings after.

    The highest numbers are preferred, because processor 0 tends to serve the interrupts.
    """
    allowed = sorted(os.sched_getaffinity(0), reverse=True)
    first_of_core: dict[str, int] = {}
    for cpu in allowed:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        first_of_core.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    return sorted(sorted(allowed, key=lambda cpu: cpu not in first_of_core.values())[:count])
