"""Moving between layouts, and keeping them in IR."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import brink
from brink import InvalidArgumentError, _core
from brink._options import FilePath
from brink.openvino._values import Layout

_LAYOUT = "rt_info/attribute[@name='layout']"


def axis_names(layout: Layout, rank: int) -> list[str]:
    """One for each axis, with "?" for those that have none."""
    names = layout._axes or ["..."]
    if "..." in names:
        gap = names.index("...")
        names = [*names[:gap], *["?"] * (rank - len(names) + 1), *names[gap + 1 :]]
    if len(names) != rank:
        raise InvalidArgumentError(f"the layout {layout} does not fit a tensor of {rank} axes")
    return names


def permutation(source: Layout, target: Layout, rank: int) -> list[int]:
    """The source's axis for each of the target's. Those that only one of the two names keep their order."""
    old, new = axis_names(source, rank), axis_names(target, rank)
    had, wanted = set(old) - {"?"}, set(new) - {"?"}
    if not (had <= wanted or wanted <= had):
        raise InvalidArgumentError(f"the layout {source} cannot become {target}: they name different axes")
    others = (axis for axis, name in enumerate(old) if name not in had & wanted)
    return [old.index(name) if name in had & wanted else next(others) for name in new]


def _ports_in_ir(net: ElementTree.Element, side: str, name: str) -> list[ElementTree.Element]:
    """The port that gives an input or an output, and for an output also that of its Result."""
    layers = {layer.get("id"): layer for layer in net.iterfind("layers/layer")}

    def is_named(layer: ElementTree.Element, port: ElementTree.Element) -> bool:
        return name in (layer.get("name"), *port.get("names", "").split(","))

    if side == "input":
        parameters = (layer for layer in layers.values() if layer.get("type") == "Parameter")
        return [port for layer in parameters for port in layer.iterfind("output/port") if is_named(layer, port)]
    for edge in net.iterfind("edges/edge"):
        source, result = layers.get(edge.get("from-layer")), layers.get(edge.get("to-layer"))
        if source is not None and result is not None and result.get("type") == "Result":
            for port in source.iterfind("output/port"):
                if port.get("id") == edge.get("from-port") and is_named(source, port):
                    return [port, *result.iterfind("input/port")]
    return []


def layout_in_ir(model: brink.Model, side: str, name: str) -> Layout:
    source = model._recipe.source
    if model.format != "OpenVINO IR" or not isinstance(source, dict):
        return Layout()
    try:
        net = ElementTree.fromstring(bytes(next(iter(source.values()))))
    except ElementTree.ParseError:  # The reader is more lenient.
        return Layout()
    found = (entry for port in _ports_in_ir(net, side, name) for entry in port.iterfind(_LAYOUT))
    return next((Layout(entry.get("layout", "")) for entry in found), Layout())


def add_layouts_to_ir(path: FilePath, layouts: Mapping[tuple[Any, str], Layout]) -> None:
    net = ElementTree.fromstring(Path(path).read_bytes())
    for (side, name), layout in layouts.items():
        for port in _ports_in_ir(net, side, name)[:1]:
            known = port.find("rt_info")
            about = ElementTree.SubElement(port, "rt_info") if known is None else known
            ElementTree.SubElement(about, "attribute", name="layout", version="0", layout=str(layout))
    _core.write_file(str(path), f'<?xml version="1.0"?>\n{ElementTree.tostring(net, "unicode")}\n')
