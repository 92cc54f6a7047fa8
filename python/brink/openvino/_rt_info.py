"""A model's metadata, as OpenVINO's nested rt_info."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import brink

RtInfo: TypeAlias = dict[str, Any]
"""Each value is an OVAny or a group. A script may also assign a plain value."""


class OVAny:
    def __init__(self, value: Any):
        self.value: Any = value.value if isinstance(value, OVAny) else value

    def get(self) -> Any:
        return self.value

    def set(self, value: Any) -> None:
        self.value = value

    def astype(self, dtype: type) -> Any:
        if dtype is bool and isinstance(self.value, str):
            return self.value.upper() in ("YES", "TRUE", "1")
        return as_text(self.value) if dtype is str else dtype(self.value)

    def aslist(self, dtype: type | None = None) -> list[Any]:
        items = self.value.split() if isinstance(self.value, str) else self.value
        return [OVAny(item).astype(dtype) if dtype else item for item in items]

    def __eq__(self, other: object) -> bool:
        return bool(self.value == OVAny(other).value)

    def __repr__(self) -> str:
        return "<OVAny class>"


def as_text(value: Any) -> str:
    """As IR stores it."""
    value = OVAny(value).value
    if isinstance(value, bool):
        return "YES" if value else "NO"
    return " ".join(map(as_text, value)) if isinstance(value, list | tuple) else str(value)


def _names(path: str | Sequence[str]) -> list[str]:
    return [path] if isinstance(path, str) else list(path)


def _plain(entry: Any) -> Any:
    return {name: _plain(inner) for name, inner in entry.items()} if isinstance(entry, dict) else OVAny(entry).value


def find(info: RtInfo, path: str | Sequence[str]) -> OVAny | None:
    entry: Any = info
    for name in _names(path):
        if not isinstance(entry, dict) or name not in entry:
            return None
        entry = entry[name]
    return OVAny(_plain(entry))


def put(info: RtInfo, path: str | Sequence[str], value: Any) -> None:
    *groups, last = _names(path)
    for name in groups:
        if not isinstance(info.get(name), dict):
            info[name] = {}
        info = info[name]
    info[last] = OVAny(value)


def of_model(model: brink.Model) -> RtInfo:
    """OpenVINO puts ONNX's metadata in a group."""
    info: RtInfo = {}
    for key, value in model.metadata.items():
        put(info, ["framework", key] if model.format == "ONNX" else key.split("/"), value)
    return info
