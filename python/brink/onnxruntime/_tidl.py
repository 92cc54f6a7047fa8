"""TIDL's two providers. The library reads their options and keeps their artifacts."""

import warnings
import weakref
from collections.abc import Mapping
from typing import Any

from brink import _core
from brink._errors import InvalidArgumentError, Notice
from brink._options import Array, CompileOptions
from brink._recipe import Recipe, bytes_of
from brink._records import Counter

TIDL_PROVIDERS = {"TIDLExecutionProvider": "read", "TIDLCompilationProvider": "write"}
"""What each does with the artifacts."""


def _warn_if_unfinished(native: _core.DelegatedModel) -> None:
    if line := native.unfinished():
        warnings.warn(line, Notice, stacklevel=1)


class TidlModel:
    """Stands where a session otherwise has a CompiledModel."""

    def __init__(
        self, model: _core.Model, recipe: Recipe, provider: str, given: Mapping[str, Any], options: CompileOptions
    ):
        assert isinstance(recipe.source, dict), "a session reads its model from files"
        self.inputs, self.outputs, self._path = tuple(model.inputs()), tuple(model.outputs()), recipe.path
        texts = {key: str(value) for key, value in given.items() if value is not None}
        texts["artifacts"] = TIDL_PROVIDERS[provider]
        self._native = _core.DelegatedModel(model, [bytes_of(file) for file in recipe.source.values()], texts, options)
        self.notices = self._native.take_notices()
        weakref.finalize(self, _warn_if_unfinished, self._native)

    def infer(self, feed: Mapping[str, Any]) -> dict[str, Array]:
        names = [info.name for info in self.inputs]
        if feed.keys() != set(names):
            raise InvalidArgumentError(f"{self._path}: the inputs are {names}, but {list(feed)} are given")
        results = self._native.run([feed[name] for name in names])
        for line in self._native.take_notices():
            warnings.warn(line, Notice, stacklevel=3)
        return {info.name: result for info, result in zip(self.outputs, results, strict=True)}

    def counters(self) -> list[Counter]:
        return self._native.counters()
