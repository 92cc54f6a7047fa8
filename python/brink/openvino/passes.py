"""The two passes that give a model state."""

from collections.abc import Mapping
from typing import Protocol

from brink import StatePair
from brink.openvino._model import Model


class _Pass(Protocol):
    def run_on_model(self, model: Model) -> None: ...


class MakeStateful:
    def __init__(self, pairs_to_replace: Mapping[str, str]):
        self._pairs = dict(pairs_to_replace)

    def run_on_model(self, model: Model) -> None:
        pairs = [
            StatePair(model._own_name("input", read), model._own_name("output", write), read + write)
            for read, write in self._pairs.items()
        ]
        model._change(lambda stateless: stateless.with_state(pairs))


class LowLatency2:
    def __init__(self, use_const_initializer: bool = True):
        self._starts_from_zeros = use_const_initializer

    def run_on_model(self, model: Model) -> None:
        model._change(lambda stateless: stateless.with_recurrent_state(self._starts_from_zeros))


class Manager:
    def __init__(self) -> None:
        self._passes: list[_Pass] = []

    def register_pass(self, transformation: _Pass) -> _Pass:
        self._passes.append(transformation)
        return transformation

    def run_passes(self, model: Model) -> None:
        for transformation in self._passes:
            transformation.run_on_model(model)
