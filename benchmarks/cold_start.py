"""From the file to the first result, and the peak of memory, each in a new process.

A peer is not charged for starting Python or for importing its package, in time or in memory. brink's memory is that of
its whole process.
"""

import importlib
import multiprocessing
import time

from benchmarks.machine import megabytes
from benchmarks.measure import ColdStart, Workload
from benchmarks.peers import Peer, peers_for
from benchmarks.suite import NoPeerError
from benchmarks.tool import Brink


def _start_peer(peer_type: type[Peer], workload: Workload, threads: int) -> ColdStart | None:
    importlib.import_module(peer_type.MODULE)
    before, start = megabytes("VmRSS"), time.perf_counter()
    try:
        peer_type.first_result(workload, threads)
    except Exception:  # ONNX Runtime's errors have no narrower base.
        return None
    return ColdStart((time.perf_counter() - start) * 1e3, megabytes("VmHWM") - before)


def compare(brink: Brink, workload: Workload, rounds: int) -> dict[str, ColdStart]:
    """The least of each figure over the rounds, by runtime."""
    feed = brink.feed(workload.name, workload.inputs)
    starts: dict[str, list[ColdStart]] = {}
    for _ in range(rounds):
        starts.setdefault(Brink.NAME, []).append(brink.cold_start(workload.model, *feed))
        for peer_type in peers_for(workload):
            with multiprocessing.get_context("spawn").Pool(1) as process:
                if start := process.apply(_start_peer, (peer_type, workload, brink.threads)):
                    starts.setdefault(peer_type.NAME, []).append(start)
    if len(starts) == 1:
        raise NoPeerError("no peer runs it")
    return {
        runtime: ColdStart(min(run.milliseconds for run in runs), min(run.peak_megabytes for run in runs))
        for runtime, runs in starts.items()
    }
