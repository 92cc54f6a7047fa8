"""Finds or generates the workloads, and puts each through every runtime."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from benchmarks import tcn
from benchmarks.measure import Arrays, Timer, Workload, difference, interleave
from benchmarks.network import Generated
from benchmarks.peers import PEERS, OnnxRuntime, OpenVino, Peer
from benchmarks.report import HAND_CACHED, Comparison, Step
from benchmarks.tool import Brink


class NoPeerError(Exception):
    """Neither peer can run a model, so there is nothing to compare with."""


def generate(name: str, generator: Callable[[], Generated], folder: Path) -> Workload:
    generated = generator()
    path = folder / f"{name}.onnx"
    onnx.save(generated.model, path)
    return Workload(name, path, generated.inputs)


def read_cases(folder: Path) -> list[Workload]:
    """The float ONNX cases among the subfolders, except those that need flags, which only brink would take."""
    workloads = []
    for model in sorted(folder.glob("*/model.onnx")):
        description = model.with_name("case.json")
        case = json.loads(description.read_bytes()) if description.exists() else {}
        if case.get("quantised") or case.get("options"):
            print(f"{model.parent.name}: left out, as it is quantised or needs options", file=sys.stderr)
            continue
        with np.load(model.with_name("inputs.npz")) as inputs:
            tolerance = case.get("tolerance", Workload.tolerance)
            workloads.append(Workload(model.parent.name, model, dict(inputs), tolerance=tolerance))
    return workloads


@dataclass(frozen=True)
class Suite:
    brink: Brink
    rounds: int
    seconds: float

    def compare(self, workload: Workload) -> Comparison:
        arguments = [workload.model, *self.brink.feed(workload.name, workload.inputs)]
        outputs = self.brink.outputs("run", *arguments)
        timers = {Brink.NAME: self.brink.timer(*arguments)}
        differences = []
        for peer_type in PEERS:
            try:
                peer = peer_type(workload, self.brink.threads)
                expected = peer.run(workload.inputs)
            except Exception as error:  # ONNX Runtime's errors have no narrower base.
                print(f"{workload.name}: {peer_type.NAME} fails: {' '.join(str(error).split()):.300}", file=sys.stderr)
                continue
            differences.append(difference(outputs, expected))
            timers[peer.NAME] = peer.time
        if not differences:
            raise NoPeerError("neither peer runs it")
        timings = interleave(timers, self.rounds, self.seconds)
        return Comparison(workload.name, timings, max(differences), workload.tolerance)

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

        pairs = [flag for pair in cached.state.items() for flag in ("--state", "=".join(pair))]
        steps = brink.outputs("stream", cached.model, *pairs, *brink.feed(cached.name, {"input": frames}))["output"]
        ways[Brink.NAME, HAND_CACHED] = brink.timer(cached.model, *pairs), {"output": np.concatenate(steps, axis)}

        for peer_type in PEERS:
            add_peer(peer_type(cached, brink.threads), HAND_CACHED)

        stateful = Workload("tcn_stateful", brink.folder / "tcn_stateful.xml", {"input": frames[0]})
        brink("convert", whole.model, *streaming, "-o", stateful.model)
        add_peer(OpenVino(stateful, brink.threads), "stateful IR from brink")

        timings = interleave({way: timer for way, (timer, _) in ways.items()}, self.rounds, self.seconds)
        return [
            Step(*way, timings[way], difference(outputs, expected), whole.tolerance)
            for way, (_, outputs) in ways.items()
        ]
