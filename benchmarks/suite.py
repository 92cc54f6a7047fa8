"""Finds or generates the workloads, and puts each through every runtime."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from benchmarks import quantized, tcn
from benchmarks.measure import Arrays, Timer, Timing, Workload, difference, distance, interleave
from benchmarks.network import Generated
from benchmarks.peers import OnnxRuntime, OpenVino, Peer, peers_for
from benchmarks.report import HAND_CACHED, Comparison, Step
from benchmarks.tool import Brink


class NoPeerError(Exception):
    """No peer can run a model, so there is nothing to compare with."""


def generate(name: str, generator: Callable[[], Generated], folder: Path) -> Workload:
    generated = generator()
    path = folder / f"{name}.onnx"
    onnx.save(generated.model, path)
    return Workload(name, path, generated.inputs)


def read_cases(folder: Path) -> list[Workload]:
    """The cases among the subfolders, except those that need flags, which only brink would take."""
    workloads = []
    for model in sorted(path for suffix in OpenVino.SUFFIXES for path in folder.glob(f"*/model{suffix}")):
        description = model.with_name("case.json")
        case = json.loads(description.read_bytes()) if description.exists() else {}
        expected = _arrays(path) if (path := model.with_name("expected.npz")).exists() else None
        if case.get("options") or (case.get("quantised") and expected is None):
            print(
                f"{model.parent.name}: left out: it needs options, or is quantised and has no expected.npz",
                file=sys.stderr,
            )
            continue
        inputs = _arrays(model.with_name("inputs.npz"))
        tolerance = case.get("tolerance", Workload.tolerance)
        is_quantized = bool(case.get("quantised"))
        workloads.append(
            Workload(model.parent.name, model, inputs, case.get("state", {}), tolerance, expected, is_quantized)
        )
    return workloads


def _arrays(path: Path) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)


def _state_flags(workload: Workload) -> list[str]:
    return [flag for pair in workload.state.items() for flag in ("--state", "=".join(pair))]


def _judge(workload: Workload, ours: Arrays, theirs: list[Arrays]) -> tuple[float, float]:
    """How far off brink is, and how far it may be."""
    if workload.expected is None:
        return max(difference(ours, outputs) for outputs in theirs), workload.tolerance
    if not workload.quantized:
        return difference(ours, workload.expected), workload.tolerance
    closest = min(distance(outputs, workload.expected) for outputs in theirs)
    return distance(ours, workload.expected), max(1.5 * closest, 0.05)


@dataclass(frozen=True)
class Suite:
    brink: Brink
    rounds: int
    seconds: float

    def compare(self, *forms: Workload) -> Comparison:
        """Times one network. If it comes in several formats, each runtime gets a column for each that it reads."""
        timers: dict[str, Timer] = {}
        columns: dict[str, Timing | None] = {}
        verdicts = []
        for workload in forms:
            suffix = f", {workload.model.suffix}" if len(forms) > 1 else ""
            feed = self.brink.feed(workload.model.name, workload.inputs)
            outputs = self.brink.outputs("run", workload.model, *feed)
            timers[Brink.NAME + suffix] = self._brink_timer(workload)
            theirs = []
            for peer_type in peers_for(workload):
                columns[peer_type.NAME + suffix] = None
                try:
                    peer = peer_type(workload, self.brink.threads)
                    theirs.append(peer.run(workload.inputs))
                    timers[peer.NAME + suffix] = peer.time
                except Exception as error:  # ONNX Runtime's errors have no narrower base.
                    print(
                        f"{workload.name}: {peer_type.NAME} fails: {' '.join(str(error).split()):.300}", file=sys.stderr
                    )
            if not theirs:
                raise NoPeerError("no peer runs it")
            verdicts.append(_judge(workload, outputs, theirs))
        columns.update(interleave(timers, self.rounds, self.seconds))
        worst = max(verdicts, key=lambda verdict: verdict[0] / verdict[1])
        return Comparison(forms[0].name, columns, *worst, has_state=bool(forms[0].state))

    def compare_in_int8(self, workload: Workload) -> Comparison:
        floats = OnnxRuntime(workload, self.brink.threads).run(workload.inputs)
        workload = replace(workload, expected=floats, quantized=True)
        return self.compare(quantized.as_qdq(workload), quantized.as_tflite(workload))

    def _brink_timer(self, workload: Workload) -> Timer:
        inputs = {name: array for name, array in workload.inputs.items() if name not in workload.state}
        return self.brink.timer(
            workload.model, *_state_flags(workload), *self.brink.feed(f"{workload.model.name}.timed", inputs)
        )

    def tcn_steps(self) -> list[Step]:
        """Times one frame of the TCN in five ways, and checks each against the whole sequence."""
        brink, axis = self.brink, tcn.TIME_AXIS
        whole = generate("tcn", tcn.whole_sequence, brink.folder)
        cached = replace(generate("tcn_cached", tcn.hand_cached, brink.folder), state=tcn.CACHES)
        expected = OnnxRuntime(whole, brink.threads).run(whole.inputs)
        sequence = whole.inputs["input"]
        frames = np.stack(np.split(sequence, sequence.shape[axis], axis))
        ways: dict[tuple[str, str], tuple[Timer, Arrays]] = {}

        def add_peer(peer: Peer, form: str) -> None:
            steps = [peer.run({"input": frame})["output"] for frame in frames]
            ways[peer.NAME, form] = peer.time, {"output": np.concatenate(steps, axis)}

        streaming = ["--stream", str(axis), "--chunk", "1"]
        feed = brink.feed(whole.name, whole.inputs)
        outputs = brink.outputs("stream", whole.model, "--axis", str(axis), "--chunk", "1", *feed)
        ways[Brink.NAME, "streamed automatically"] = brink.timer(whole.model, *streaming), outputs

        pairs = _state_flags(cached)
        steps = brink.outputs("stream", cached.model, *pairs, *brink.feed(cached.name, {"input": frames}))["output"]
        ways[Brink.NAME, HAND_CACHED] = brink.timer(cached.model, *pairs), {"output": np.concatenate(steps, axis)}

        for peer_type in peers_for(cached):
            add_peer(peer_type(cached, brink.threads), HAND_CACHED)

        stateful = Workload("tcn_stateful", brink.folder / "tcn_stateful.xml", {"input": frames[0]})
        brink("convert", whole.model, *streaming, "-o", stateful.model)
        add_peer(OpenVino(stateful, brink.threads), "stateful IR from brink")

        timings = interleave({way: timer for way, (timer, _) in ways.items()}, self.rounds, self.seconds)
        return [
            Step(*way, timings[way], difference(outputs, expected), whole.tolerance)
            for way, (_, outputs) in ways.items()
        ]
