"""Spreads live streams over Ray actors, and moves one of them to another actor in mid-sequence.

python examples/ray/many_streams.py MODEL --axis 2

It starts a Ray of its own on this machine. Worker and serve() work unchanged on a cluster of many.
"""

import argparse
import contextlib
import os
import site
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import brink

# Ray reads these when it is imported. The first keeps it on the loopback address, on Linux too.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray

Frames = npt.NDArray[Any]


class Worker:
    """Compiles the model once. Each of its streams then costs only its own state."""

    def __init__(self, model: brink.StreamingModel):
        self._compiled = model.compile(threads=1)
        self._streams: dict[int, brink.Stream] = {}

    def open(self, key: int, snapshot: dict[str, Frames] | None = None) -> None:
        self._streams[key] = self._compiled.create_stream()
        if snapshot is not None:
            self._streams[key].restore(snapshot)

    def push(self, key: int, frames: Frames) -> Any:
        return self._streams[key].push(frames)

    def hand_over(self, key: int) -> dict[str, Frames]:
        return self._streams.pop(key).snapshot()

    def close(self, key: int) -> Any:
        return self._streams.pop(key).flush()


def serve(model: brink.StreamingModel, sequences: list[Frames], axis: int, actors: int, pushes: int) -> list[Frames]:
    """Feeds every sequence in `pushes` parts. Half way, the first moves to the next actor."""
    shared = ray.put(model)
    workers = [ray.remote(num_cpus=1)(Worker).remote(shared) for _ in range(actors)]
    homes = [workers[key % actors] for key in range(len(sequences))]
    ray.get([home.open.remote(key) for key, home in enumerate(homes)])

    parts = [np.array_split(sequence, pushes, axis) for sequence in sequences]
    results: list[list[Any]] = [[] for _ in sequences]
    for step in range(pushes):
        if step == pushes // 2:
            # An actor runs its calls in order, so the snapshot follows every push so far, and nothing has to wait.
            snapshot = homes[0].hand_over.remote(0)
            homes[0] = workers[1]
            homes[0].open.remote(0, snapshot)
        for key, home in enumerate(homes):
            results[key].append(home.push.remote(key, parts[key][step]))
    for key, home in enumerate(homes):
        results[key].append(home.close.remote(key))
    return [np.concatenate(ray.get(pieces), model.info.outputs[0].axis) for pieces in results]


@contextlib.contextmanager
def local_cluster(cores: int) -> Iterator[None]:
    """A Ray on this machine that contacts no other.

    Even with usage statistics off, Ray asks the clouds' metadata addresses where it runs, unless the home folder has a
    description of the cluster. So it is given a home folder that has one.
    """
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
        ray.init("local", num_cpus=cores, include_dashboard=False, object_store_memory=256 << 20)
        try:
            yield
        finally:
            ray.shutdown()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a whole-sequence model with one input and one output, whose length is open")
    parser.add_argument("--axis", type=int, required=True, help="the time axis")
    parser.add_argument("--streams", type=int, default=16)
    parser.add_argument("--actors", type=int, default=2)
    parser.add_argument("--frames", type=int, default=256, help="the length of each sequence of noise")
    arguments = parser.parse_args()
    if arguments.actors < 2 or arguments.streams < 1:
        parser.error("moving a stream takes at least one stream and two actors")

    whole = brink.load(arguments.model)
    model = whole.streaming(arguments.axis)
    shape = [size if isinstance(size, int) else 1 for size in whole.inputs[0].shape or ()]
    shape[arguments.axis] = arguments.frames
    noise = np.random.default_rng(0)
    sequences = [noise.standard_normal(shape).astype(whole.inputs[0].dtype) for _ in range(arguments.streams)]

    with local_cluster(arguments.actors):
        node = ray.util.get_node_ip_address()
        streamed = serve(model, sequences, arguments.axis, arguments.actors, pushes=10)

    expected = np.stack(list(map(whole.compile(), sequences)))
    error = np.abs(np.stack(streamed) - expected).max() / np.abs(expected).max()
    print(f"{arguments.streams} streams on {arguments.actors} actors, from {node}; stream 0 moved half way")
    print(f"largest difference from the whole sequences: {error:.1e} of the largest value")
    return 0 if error < 1e-4 else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except brink.Error as error:
        sys.exit(str(error))
