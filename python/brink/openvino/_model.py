"""A model that changes in place, and its ports."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import brink
from brink import InvalidArgumentError, TensorInfo, UnsupportedError
from brink._options import Array, LoadOptions
from brink.openvino import _rt_info
from brink.openvino._ir_ports import layout_in_ir, outputs_in_ir
from brink.openvino._values import Dimension, Layout, PartialShape, Shape, Type

Side: TypeAlias = Literal["input", "output"]
Key: TypeAlias = "int | str | Output | None"


class HostStep(NamedTuple):
    """What NumPy does to a tensor outside brink's model, and how the port then looks to the caller."""

    apply: Callable[[Array], Array]
    type: str
    sizes: Mapping[int, int | str]
    """By axis, where they are not the model's."""

    def shown(self, info: TensorInfo) -> TensorInfo:
        shape = list(info.shape or ())
        for axis, size in self.sizes.items():
            shape[axis] = size
        return info._replace(type=self.type, shape=info.shape and tuple(shape))


class Output:
    """An input or an output. It follows changes to its model, and stands for the same port of the compiled model."""

    def __init__(self, owner: "Ports", side: Side, name: str):
        self._owner, self._side, self._name = owner, side, name

    @property
    def _info(self) -> TensorInfo:
        return self._owner._infos(self._side)[self._owner._index(self._side, self)]

    def get_any_name(self) -> str:
        """The first in the alphabet."""
        return min(self.get_names())

    def get_names(self) -> set[str]:
        return set(self._owner._names.get((self._side, self._name), [self._name]))

    def set_names(self, names: Iterable[str]) -> None:
        given = set(names)
        if not given:
            raise UnsupportedError(f"the {self._side} {self._name!r} must keep a name")
        for other in self._owner.inputs if self._side == "input" else self._owner.outputs:
            if other != self and (taken := given & {other._name, *other.get_names()}):
                raise UnsupportedError(f"{min(taken)!r} is, or was, the name of another {self._side}")
        self._owner._names[self._side, self._name] = given

    def add_names(self, names: Iterable[str]) -> None:
        self.set_names({*self.get_names(), *names})

    def get_tensor(self) -> "Output":
        """Its names, shape and type are the port's."""
        return self

    def get_index(self) -> int:
        """Among the outputs of its node, which has just one."""
        return 0

    def get_rt_info(self) -> _rt_info.RtInfo:
        return self._owner._port_infos.setdefault((self._side, self._name), {})

    def get_partial_shape(self) -> PartialShape:
        shape = self._info.shape
        return PartialShape(None if shape is None else [size if isinstance(size, int) else -1 for size in shape])

    def get_shape(self) -> Shape:
        return self.get_partial_shape().to_shape()

    def get_element_type(self) -> Type:
        return Type["boolean" if self._info.type == "bool" else self._info.type]

    def get_node(self) -> "PortNode":
        return PortNode(self)

    any_name, names, node = property(get_any_name), property(get_names), property(get_node)
    tensor, index, rt_info = property(get_tensor), property(get_index), property(get_rt_info)
    shape, partial_shape, element_type = property(get_shape), property(get_partial_shape), property(get_element_type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Output) and (self._side, self._name) == (other._side, other._name)

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        kind = "Output" if isinstance(self._owner, Model) else "ConstOutput"
        names = ", ".join(sorted(self.get_names()))
        return f"<{kind}: names[{names}] shape{self.get_partial_shape()} type: {self.get_element_type().name}>"


class Node:
    """A node of the source model, in its format's words. `rt_info["affinity"]` places it under HETERO."""

    def __init__(self, name: str, op: str):
        self.friendly_name, self._op = name, op
        self.rt_info: dict[str, Any] = {}

    def get_friendly_name(self) -> str:
        return self.friendly_name

    get_name = get_friendly_name

    def get_type_name(self) -> str:
        return self._op

    def get_rt_info(self) -> dict[str, Any]:
        return self.rt_info

    def __repr__(self) -> str:
        return f"<{self._op}: '{self.friendly_name}'>"


class PortNode(Node):
    """The Parameter or Result at a port, which has its layout."""

    def __init__(self, port: Output):
        super().__init__(port._name, "Parameter" if port._side == "input" else "Result")
        self._port = port
        self.get_partial_shape, self.get_element_type = port.get_partial_shape, port.get_element_type

    def get_layout(self) -> Layout:
        return self._port._owner._layout(self._port._side, self._port._name)

    def set_layout(self, layout: Layout) -> None:
        self._port._owner._layouts[self._port._side, self._port._name] = Layout(layout)

    layout = property(get_layout, set_layout)


class Ports:
    """What a model and a compiled model have in common."""

    _brink: "brink.Model | brink.CompiledModel"
    _host_steps: dict[tuple[Side, str], HostStep]
    _as_read: brink.Model
    _layouts: dict[tuple[Side, str], Layout]
    _names: dict[tuple[Side, str], set[str]]
    """Those that a script has given, by brink's name."""
    _port_infos: dict[tuple[Side, str], _rt_info.RtInfo]
    _listed: Sequence[str]
    """The outputs as the file lists them, if it repeats one. brink's model has each once."""

    def _infos(self, side: Side) -> Sequence[TensorInfo]:
        infos: Sequence[TensorInfo] = self._brink.inputs if side == "input" else self._brink.outputs
        if side == "output" and self._listed:
            named = {info.name: info for info in infos}
            infos = [named[name] for name in self._listed if name in named] + [
                info for info in infos if info.name not in self._listed
            ]
        steps = self._host_steps
        return [steps[side, i.name].shown(i) if (side, i.name) in steps else i for i in infos] if steps else infos

    def _own_name(self, side: Side, name: str) -> str:
        """brink's name of the port that a script calls so."""
        return next((own for (at, own), names in self._names.items() if at == side and name in names), name)

    def _index(self, side: Side, key: Key) -> int:
        names = [info.name for info in self._infos(side)]
        if isinstance(key, Output):
            key = key._name
        if isinstance(key, str):
            for name in (self._own_name(side, key), key.removesuffix(":0")):
                if name in names:
                    return names.index(name)
        elif key is None and len(names) == 1:
            return 0
        elif key is not None and 0 <= key < len(names):
            return key
        problem = f"say which {side} is meant" if key is None else f"the model has no {side} {key!r}"
        raise InvalidArgumentError(f"{problem}: it has {', '.join(map(repr, names))}")

    def _layout(self, side: Side, name: str) -> Layout:
        """What a script has set, or else what the file says."""
        if (side, name) not in self._layouts:
            self._layouts[side, name] = layout_in_ir(self._as_read, side, name)
        return self._layouts[side, name]

    def _port(self, side: Side, key: Key) -> Output:
        return Output(self, side, self._infos(side)[self._index(side, key)].name)

    def input(self, key: Key = None) -> Output:
        return self._port("input", key)

    def output(self, key: Key = None) -> Output:
        return self._port("output", key)

    @property
    def inputs(self) -> list[Output]:
        return [Output(self, "input", info.name) for info in self._brink.inputs]

    @property
    def outputs(self) -> list[Output]:
        return [Output(self, "output", info.name) for info in self._infos("output")]

    def __repr__(self) -> str:
        inputs, outputs = (",\n".join(map(repr, ports)) for ports in (self.inputs, self.outputs))
        return f"<{type(self).__name__}:\ninputs[\n{inputs}\n]\noutputs[\n{outputs}\n]>"


@dataclass(frozen=True)
class _Reshape:
    shapes: Mapping[str, Sequence[int]]

    def __call__(self, model: brink.Model) -> brink.Model:
        return model.with_shapes(self.shapes)


class Model(Ports):
    """brink's models never change, and take outputs and extensions only when read. So this keeps its model as
    it was read and what was done to it since, and does it all again when it has to."""

    _brink: brink.Model

    def __init__(self, model: brink.Model, name: str):
        self.friendly_name, known = name, model._recipe.options
        self._options: LoadOptions = {"extensions": known["extensions"], "offload": known["offload"]}
        self._changes: Sequence[Callable[[brink.Model], brink.Model]] = ()
        self._brink = self._as_read = model
        self._host_steps = {}
        self._layouts, self._names, self._port_infos = {}, {}, {}
        self.rt_info = _rt_info.of_model(model)
        header = model._native.onnx_header()
        listed = [name for name, _ in header.outputs] if header else outputs_in_ir(model)
        self._listed = listed if len(set(listed)) < len(listed) else ()
        self._nodes: dict[str, Node] = {}

    def _change(self, change: Callable[[brink.Model], brink.Model]) -> None:
        self._brink, self._changes = change(self._brink), (*self._changes, change)

    def _redo(self, options: LoadOptions, changes: Sequence[Callable[[brink.Model], brink.Model]]) -> None:
        model = as_read = self._as_read if options == self._options else self._as_read._read_again(options)
        for change in changes:
            model = change(model)
        self._brink, self._as_read, self._options, self._changes = model, as_read, options, changes

    def _with_extensions(self, paths: Sequence[str], offload: Sequence[str]) -> "Model":
        known: Any = self._options
        options: LoadOptions = {
            **self._options,
            "extensions": list(dict.fromkeys([*known["extensions"], *paths])),
            "offload": list(dict.fromkeys([*known["offload"], *offload])),
        }
        if options == self._options:
            return self
        model = self.clone()
        model._redo(options, self._changes)
        return model

    def _affinity(self) -> dict[str, str]:
        return {
            name: str(node.rt_info["affinity"]) for name, node in self._nodes.items() if node.rt_info.get("affinity")
        }

    def clone(self) -> "Model":
        model = copy.copy(self)
        model._host_steps, model._nodes = dict(self._host_steps), copy.deepcopy(self._nodes)
        model._layouts, model._names = dict(self._layouts), dict(self._names)
        model.rt_info, model._port_infos = copy.deepcopy((self.rt_info, self._port_infos))
        return model

    def __deepcopy__(self, memo: Any) -> "Model":
        return self.clone()

    def has_rt_info(self, path: str | Sequence[str]) -> bool:
        return _rt_info.find(self.rt_info, path) is not None

    def get_rt_info(self, path: str | Sequence[str] | None = None) -> Any:
        """All of it, or the entry that a name or a list of names leads to."""
        found = self.rt_info if path is None else _rt_info.find(self.rt_info, path)
        if found is None:
            raise InvalidArgumentError(f"the model has no rt_info {path!r}")
        return found

    def set_rt_info(self, obj: Any, path: str | Sequence[str]) -> None:
        _rt_info.put(self.rt_info, path, obj)

    def get_parameters(self) -> list["PortNode"]:
        return [port.get_node() for port in self.inputs]

    def get_results(self) -> list["PortNode"]:
        return [port.get_node() for port in self.outputs]

    def reshape(self, shapes: Any) -> None:
        """Takes the shape of the only input, or shapes by name, index or port."""
        if not isinstance(shapes, Mapping):
            is_list = len(self.inputs) > 1 and isinstance(shapes, list)
            shapes = dict(enumerate(shapes)) if is_list else {None: shapes}
        named = {self.input(key)._name: PartialShape(shape).get_max_shape() for key, shape in shapes.items()}
        if any(("input", name) in self._host_steps for name in named):
            raise UnsupportedError("an input that is resized cannot be reshaped\n  hint: reshape the model first")
        changes = list(self._changes)
        # Sizes that an earlier reshape fixed may have been folded into the model.
        if changes and isinstance(last := changes[-1], _Reshape):
            changes[-1] = _Reshape({**last.shapes, **named})
            self._redo(self._options, changes)
        else:
            self._change(_Reshape(named))

    def add_outputs(self, outputs: Any) -> list[Output]:
        """Takes names of tensors or nodes, or pairs of a node and a port."""
        given = outputs if isinstance(outputs, list) else [outputs]
        names: list[Any] = [
            f"{one[0]}:{one[1]}" if isinstance(one, tuple) else getattr(one, "_name", one) for one in given
        ]
        names = [self._own_name("output", name) for name in names]
        known = [info.name for info in self._as_read.outputs]
        added = [name for name in dict.fromkeys(names) if name not in known and name.removesuffix(":0") not in known]
        self._redo({**self._options, "outputs": known + added}, self._changes)
        found = dict(zip(known + added, self._as_read.outputs, strict=True))
        return [self.output(found[name].name if name in found else name) for name in names]

    def get_ordered_ops(self) -> list[Node]:
        return [self._nodes.setdefault(n.name, Node(n.name, n.op)) for n in self._brink.placement().nodes]

    get_ops = get_ordered_ops

    def get_friendly_name(self) -> str:
        return self.friendly_name

    def set_friendly_name(self, name: str) -> None:
        self.friendly_name = name

    get_name = get_friendly_name
    name = property(get_name)

    def is_dynamic(self) -> bool:
        return any(port.get_partial_shape().is_dynamic for port in self.inputs + self.outputs)

    dynamic = property(is_dynamic)


def _batch_axis(port: Output) -> int:
    """The first, unless a layout has another."""
    layout = port.get_node().get_layout()
    return layout.get_index_by_name("N") if layout.has_name("N") else 0


def get_batch(model: Model) -> Dimension:
    """That of the first input."""
    port = model.input(0)
    return Dimension(port.get_partial_shape()[_batch_axis(port)])


def set_batch(model: Model, size: int | Dimension) -> None:
    """Sets that of every input."""
    batch = Dimension(size)
    if batch.is_static and get_batch(model).is_static and not any(map(_batch_axis, model.inputs)):
        model._change(lambda fixed: fixed.with_batch(batch.get_length()))
    else:
        shapes = {port: shape for port in model.inputs if len(shape := port.get_partial_shape())}
        for port, shape in shapes.items():
            shape[_batch_axis(port)] = batch
        model.reshape(shapes)
