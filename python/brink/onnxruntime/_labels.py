"""A classifier's strings and maps, from the numbers that brink computes and the lists in the model's metadata."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from brink import InvalidModelError
from brink._options import Array

_STRINGS, _KEYS = "brink.strings.", "brink.keys."


class Strings:
    """An output that holds the place of each string in a list."""

    type_name = "tensor(string)"

    def __init__(self, strings: list[Any]):
        self._strings = np.array(strings, object)

    def __call__(self, places: Array) -> Array:
        return np.asarray(self._strings[places], object)


class Maps:
    """An output with one row for each map, and one column for each key."""

    def __init__(self, keys: list[Any]):
        self._keys = keys
        self.type_name = f"seq(map({'string' if isinstance(keys[0], str) else 'int64'},tensor(float)))"

    def __call__(self, rows: Array) -> list[dict[Any, float]]:
        return [dict(zip(self._keys, row, strict=True)) for row in rows.tolist()]


def labelled_outputs(metadata: Mapping[str, str]) -> tuple[dict[str, Strings | Maps], dict[str, str]]:
    """Those outputs by name, and the rest of the metadata."""
    outputs: dict[str, Strings | Maps] = {}
    rest = {}
    for entry, text in metadata.items():
        if entry.startswith(_STRINGS):
            outputs[entry.removeprefix(_STRINGS)] = Strings(_listed(entry, text))
        elif entry.startswith(_KEYS):
            outputs[entry.removeprefix(_KEYS)] = Maps(_listed(entry, text))
        else:
            rest[entry] = text
    return outputs, rest


def _listed(entry: str, text: str) -> list[Any]:
    try:
        items = json.loads(text)
    except ValueError:
        items = None
    if not isinstance(items, list) or not items:
        raise InvalidModelError(f"the metadata {entry!r} is no list of labels\n  hint: convert the model again")
    return items
