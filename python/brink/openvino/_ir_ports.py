"""What IR says of its ports beyond brink's model: their layouts and other names, and that an output is listed twice."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import brink
from brink import _core
from brink._options import FilePath
from brink.openvino._rt_info import RtInfo, as_text
from brink.openvino._values import Layout

_LAYOUT = "rt_info/attribute[@name='layout']"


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


def _net(model: brink.Model) -> ElementTree.Element:
    """Empty unless the model was read from IR."""
    source = model._recipe.source
    if model.format == "OpenVINO IR" and isinstance(source, dict):
        with contextlib.suppress(ElementTree.ParseError):  # The reader is more lenient.
            return ElementTree.fromstring(bytes(next(iter(source.values()))))
    return ElementTree.Element("net")


def outputs_in_ir(model: brink.Model) -> list[str]:
    """The output that each Result gives, where brink has made one of all that read the same port."""
    net = _net(model)
    edges = net.iterfind("edges/edge")
    sources = {edge.get("to-layer"): (edge.get("from-layer"), edge.get("from-port")) for edge in edges}
    read = [sources.get(result.get("id")) for result in net.iterfind("layers/layer[@type='Result']")]
    distinct = list(dict.fromkeys(read))
    return [model.outputs[distinct.index(port)].name for port in read] if len(distinct) == len(model.outputs) else []


def layout_in_ir(model: brink.Model, side: str, name: str) -> Layout:
    found = (entry for port in _ports_in_ir(_net(model), side, name) for entry in port.iterfind(_LAYOUT))
    return next((Layout(entry.get("layout", "")) for entry in found), Layout())


def _add_entries(group: ElementTree.Element, info: RtInfo) -> None:
    for name, entry in info.items():
        is_tag = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", name)
        element = ElementTree.SubElement(group, name if is_tag else "info", {} if is_tag else {"name": name})
        if isinstance(entry, dict):
            _add_entries(element, entry)
        else:
            element.set("value", as_text(entry))


def add_to_ir(
    path: FilePath,
    layouts: Mapping[tuple[Any, str], Layout],
    names: Mapping[tuple[Any, str], set[str]],
    rt_info: RtInfo | None,
) -> None:
    """`rt_info` replaces the file's."""
    net = ElementTree.fromstring(Path(path).read_bytes())
    for (side, name), layout in layouts.items():
        for port in _ports_in_ir(net, side, name)[:1]:
            known = port.find("rt_info")
            about = ElementTree.SubElement(port, "rt_info") if known is None else known
            ElementTree.SubElement(about, "attribute", name="layout", version="0", layout=str(layout))
    result_of = {port: layer for layer in net.iterfind("layers/layer") for port in layer.iterfind("input/port")}
    for ports, given in [(_ports_in_ir(net, *key), given) for key, given in names.items()]:
        listed = ",".join(sorted(name.replace(",", "\\,") for name in given))
        for port in ports:
            result_of.get(port, port).set("output_names" if port in result_of else "names", listed)
    if rt_info is not None:
        net[:] = [part for part in net if part.tag != "rt_info"]
        _add_entries(ElementTree.SubElement(net, "rt_info"), rt_info)
    _core.write_file(str(path), f'<?xml version="1.0"?>\n{ElementTree.tostring(net, "unicode")}\n')
