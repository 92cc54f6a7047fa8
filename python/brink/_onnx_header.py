"""What an ONNX file says about itself, which brink's reader has no use for. The reader has checked the bytes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from brink._large_file import view_of
from brink._model import Model

_VARINT, _FIXED64, _BYTES = range(3)


class Header(NamedTuple):
    about: dict[str, Any]
    """By the names of ONNX Runtime's ModelMetadata."""
    shapes: dict[str, list[int | str | None]]
    """Those that are declared for inputs and outputs."""
    outputs: list[str]
    """As they are listed, which may be twice."""


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def _fields(data: memoryview | None) -> Iterator[tuple[int, Any]]:
    at = 0
    while data and at < len(data):
        key, at = _varint(data, at)
        if key & 7 not in (_VARINT, _BYTES):
            at += 8 if key & 7 == _FIXED64 else 4
            continue
        number, at = _varint(data, at)
        if key & 7 == _BYTES:
            yield key >> 3, data[at : at + number]
            at += number
        else:
            yield key >> 3, number - (number >> 63 << 64)


def _inside(data: memoryview | None, *numbers: int) -> Any:
    for number in numbers:
        data = dict(_fields(data)).get(number)
    return data


def _text(data: memoryview | None) -> str:
    return bytes(data or b"").decode(errors="surrogateescape")


def _size(dimension: memoryview) -> int | str | None:
    size: int | None = _inside(dimension, 1)
    return size if size is not None and size >= 0 else _text(_inside(dimension, 2)) or None


def read(content: Any) -> Header:
    """The numbers are those of the fields in onnx.proto."""
    model = dict(_fields(view_of(content)))
    graph = list(_fields(model.get(7)))
    about = {
        "producer_name": _text(model.get(2)),
        "domain": _text(model.get(4)),
        "version": model.get(5, 2**63 - 1),
        "description": _text(model.get(6)),
        "graph_name": _text(dict(graph).get(2)),
        "graph_description": _text(dict(graph).get(10)),
    }
    ports = {_text(_inside(port, 1)): _inside(port, 2, 1, 2) for number, port in graph if number in (11, 12)}
    shapes = {name: [_size(one) for _, one in _fields(shape)] for name, shape in ports.items() if shape}
    return Header(about, shapes, [_text(_inside(port, 1)) for number, port in graph if number == 12])


def of(model: Model) -> Header:
    """Empty unless the model was read from ONNX."""
    files = model._recipe.source
    return (
        read(next(iter(files.values()))) if model.format == "ONNX" and isinstance(files, dict) else Header({}, {}, [])
    )
