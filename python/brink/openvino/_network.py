"""A model as the API of 2018 to 2021 shows it: sizes fixed, pictures in NCHW, ports sorted by name."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Self

import brink
from brink import _core
from brink._options import FilePath
from brink.openvino._core import Core, serialize
from brink.openvino._model import Model, Node, Output, Ports, Side, get_batch, set_batch
from brink.openvino._values import Layout, Type
from brink.openvino.preprocess import convert_output

PRECISIONS = {{"f": "FP" + t.name[1:], "b": "BOOL"}.get(t.name[0], t.name.upper()): t for t in Type if t != Type.bf16}
_LAYOUTS = ["SCALAR", "C", "NC", "CHW", "NCHW", "NCDHW"]
_SIDES: tuple[Side, ...] = ("input", "output")
_CHANNELS_LAST = {4: "nhwc", 5: "ndhwc"}


def precision_of(type: Type) -> str:
    return next((name for name, known in PRECISIONS.items() if known is type), type.name.upper())


def layout_of(rank: int) -> str:
    return _LAYOUTS[rank] if rank < len(_LAYOUTS) else "BLOCKED"


def _is_from_old_converter(model: brink.Model) -> bool:
    """IR up to version 10 has been transposed already."""
    files = model._recipe.source
    assert isinstance(files, dict)
    return re.search(rb"<net\b[^>]*\bversion=.(10|[2-7])\b", bytes(next(iter(files.values())))) is not None


def _with_a_rank(model: brink.Model) -> brink.Model:
    """A frozen graph may not even give its input's rank. It is a picture if a layer takes it for one."""
    if len(model.inputs) == 1 and model.inputs[0].shape is None:
        with contextlib.suppress(brink.Error):
            ranked = model.with_shapes({model.inputs[0].name: [-1] * 4})
            if _core.channel_orders(ranked._native)[0][0]:
                return ranked
    return model


def _channels_last(model: Model, side: Side) -> dict[str, bool | None]:
    """For each picture, what its layout says, or else the layer next to it. None where neither does."""
    found: dict[str, bool | None] = {}
    infos = model._brink.inputs if side == "input" else model._brink.outputs
    for info, order in zip(infos, _core.channel_orders(model._brink._native)[side == "output"], strict=True):
        if len(info.shape or ()) in _CHANNELS_LAST:
            layout = model._layout(side, info.name)
            by_layers = order == "last" if order else None
            found[info.name] = layout._axes[-1] == "C" if layout.has_name("C") else by_layers
    return found


def _put_channels_first(model: Model) -> None:
    """As the converter of those years did to a channels-last model: to each of its pictures, in and out."""
    model._change(_with_a_rank)
    found = {side: _channels_last(model, side) for side in _SIDES}
    known = next(filter(None, ({*found[side].values()} - {None} for side in _SIDES)), None)
    if not (True in known if known else model._brink.format != "OpenVINO IR"):
        return
    for side in _SIDES:
        for name in (name for name, is_last in found[side].items() if is_last is not False):
            last = _CHANNELS_LAST[len(model._port(side, name).get_partial_shape())]
            layouts: dict[str, Any] = {side: name, "layout": last, "caller_layout": f"nc{last[1:-1]}"}
            change = brink.Model.with_preprocessing if side == "input" else brink.Model.with_output_layout
            model._change(partial(change, **layouts))
            model._layouts[side, name] = Layout(layouts["caller_layout"])


class PortInfo:
    """Stands for InputInfo, InputInfoPtr, DataPtr and TensorDesc, which all describe one port."""

    __slots__ = ("_owner", "_side", "name")

    def __init__(self, owner: "Network", side: Side, name: str):
        self._owner, self._side, self.name = owner, side, name

    @property
    def _port(self) -> Output:
        return self._owner._ports._port(self._side, self.name)

    @property
    def shape(self) -> list[int]:
        return list(self._port.get_partial_shape().get_max_shape())

    dims = shape

    @property
    def input_data(self) -> Self:
        return self

    tensor_desc = input_data

    @property
    def precision(self) -> str:
        return precision_of(self._port.get_element_type())

    @precision.setter
    def precision(self, name: str) -> None:
        if name.upper() not in PRECISIONS:
            raise brink.InvalidArgumentError(f"there is no precision {name!r}: expected one of {', '.join(PRECISIONS)}")
        if not isinstance(self._owner, IENetwork):
            raise brink.InvalidArgumentError("set the precision before the network is loaded")
        self._owner._update(types={**self._owner._types, (self._side, self.name): PRECISIONS[name.upper()]})

    @property
    def layout(self) -> str:
        return layout_of(len(self.shape))

    @layout.setter
    def layout(self, name: str) -> None:
        if name.upper() != self.layout:
            raise brink.UnsupportedError(f"{self.name!r} is {self.layout}, not {name}\n  hint: transpose the array")


class Network:
    """What IENetwork and ExecutableNetwork have in common."""

    _ports: Ports

    def _described(self, side: Side) -> dict[str, PortInfo]:
        return {name: PortInfo(self, side, name) for name in sorted(info.name for info in self._ports._infos(side))}

    @property
    def inputs(self) -> dict[str, PortInfo]:
        return self._described("input")

    input_info = inputs

    @property
    def outputs(self) -> dict[str, PortInfo]:
        return self._described("output")


class IENetLayer:
    def __init__(self, node: Node):
        self._node, self.name, self.type = node, node.get_friendly_name(), node.get_type_name()

    @property
    def affinity(self) -> str:
        return str(self._node.rt_info.get("affinity", ""))

    @affinity.setter
    def affinity(self, device: str) -> None:
        self._node.rt_info["affinity"] = device


class IENetwork(Network):
    _ports: Model

    def __init__(self, model: Any, weights: Any = "", init_from_buffer: bool = False, *, core: Core | None = None):
        self._base = (core or Core()).read_model(model, weights)
        source = self._base._brink
        if source.format != "ONNX" and not (source.format == "OpenVINO IR" and _is_from_old_converter(source)):
            _put_channels_first(self._base)
        self.name = self._base.friendly_name
        self._types: Mapping[tuple[Side, str], Type] = {}
        self._shapes: Mapping[str, list[int]] = {}
        self._batch: int | None = None
        self._layers: dict[str, IENetLayer] | None = None
        self._update()

    @classmethod
    def from_ir(cls, model: FilePath, weights: FilePath) -> Self:
        return cls(model, weights)

    def _update(self, **changes: Any) -> None:
        """Makes the model anew, so that no earlier size or type is left in it. A refused change is not kept."""
        wanted: dict[str, Any] = {"shapes": self._shapes, "batch": self._batch, "types": self._types, **changes}
        model = self._base.clone()
        shapes = {port.get_any_name(): port.get_partial_shape().get_max_shape() for port in model.inputs}
        unbatched = {name: [1, *shape[1:]] for name, shape in shapes.items() if shape[:1] == [-1]}
        if unbatched or wanted["shapes"]:
            model.reshape(unbatched | wanted["shapes"])
        if wanted["batch"] is not None and unbatched:
            shapes = {port.get_any_name(): port.get_partial_shape().get_max_shape() for port in model.inputs}
            model.reshape({name: [wanted["batch"], *shapes[name][1:]] for name in unbatched})
        elif wanted["batch"] is not None:
            set_batch(model, wanted["batch"])
        for (side, name), type in wanted["types"].items():
            if side == "output":
                convert_output(model, name, type)
            else:
                model._change(partial(brink.Model.with_preprocessing, input=name, dtype=type.to_dtype()))
        model._nodes = self._base._nodes
        self._ports, self._shapes, self._batch, self._types = model, wanted["shapes"], wanted["batch"], wanted["types"]
        self._layers = None

    @property
    def batch_size(self) -> int:
        return get_batch(self._ports).get_length() if len(self._ports.input(0).get_partial_shape()) > 1 else 1

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        if size < 1:
            raise brink.InvalidArgumentError(f"the batch size must be at least 1, not {size}")
        self._update(batch=size)

    def reshape(self, input_shapes: Mapping[str, Iterable[int]]) -> None:
        present = {name: info.shape for name, info in self.inputs.items() if info.shape}
        given = {self._ports.input(name).get_any_name(): list(shape) for name, shape in input_shapes.items()}
        self._update(shapes=present | given, batch=None)

    def add_outputs(self, outputs: Any) -> None:
        self._base.add_outputs(outputs)
        self._update()

    @property
    def layers(self) -> dict[str, IENetLayer]:
        if self._layers is None:
            self._layers = {node.get_friendly_name(): IENetLayer(node) for node in self._ports.get_ordered_ops()}
        return self._layers

    def serialize(self, path_to_xml: FilePath, path_to_bin: FilePath = "") -> None:
        serialize(self._ports, path_to_xml, path_to_bin)
