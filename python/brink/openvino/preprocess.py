"""PrePostProcessor. Its steps become part of brink's model, but NumPy does those up to the last resize or crop."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

import brink
from brink import InvalidArgumentError, UnsupportedError
from brink._options import Array
from brink.openvino._layouts import axis_names, permutation
from brink.openvino._model import HostStep, Key, Model, Output
from brink.openvino._resize import ResizeAlgorithm
from brink.openvino._steps import ColorFormat, Convert, Crop, PerChannel, Resize, Settled, Step, applied
from brink.openvino._values import Layout, PartialShape, Tensor, Type

__all__ = ["ColorFormat", "PrePostProcessor", "ResizeAlgorithm"]


class TensorInfo:
    """A tensor as the caller has it, or as the model does."""

    def __init__(self) -> None:
        self._type: Type | None = None
        self._layout = Layout()
        self._colours: ColorFormat | None = None
        self._shape: PartialShape | None = None
        self._picture: tuple[int, int] | None = None

    def set_element_type(self, type: Any) -> Self:
        self._type = Type(type)
        return self

    def set_layout(self, layout: Layout | str) -> Self:
        self._layout = Layout(layout)
        return self

    def set_color_format(self, format: ColorFormat) -> Self:
        self._colours = format
        return self

    def set_shape(self, shape: Iterable[Any]) -> Self:
        self._shape = PartialShape(shape)
        return self

    def set_spatial_static_shape(self, height: int, width: int) -> Self:
        self._picture = height, width
        return self

    def set_spatial_dynamic_shape(self) -> Self:
        return self.set_spatial_static_shape(-1, -1)

    def set_from(self, runtime_tensor: Tensor | Array) -> Self:
        array = np.asarray(runtime_tensor)
        return self.set_shape(array.shape).set_element_type(array.dtype)


class PostProcessSteps:
    def __init__(self) -> None:
        self._steps: list[Step] = []

    def _then(self, step: Step) -> Self:
        self._steps.append(step)
        return self

    def convert_element_type(self, type: Any = None) -> Self:
        return self._then(Convert(None if type is None else Type(type)))

    def convert_layout(self, dst_layout: Layout | str) -> Self:
        if not isinstance(dst_layout, Layout | str):
            raise UnsupportedError("convert_layout() takes a layout, not an order of axes\n  hint: name the axes")
        return self._then(Layout(dst_layout))


class PreProcessSteps(PostProcessSteps):
    def mean(self, values: Any) -> Self:
        return self._then(PerChannel("mean", np.array(values, np.float32).ravel()))

    def scale(self, values: Any) -> Self:
        return self._then(PerChannel("scale", np.array(values, np.float32).ravel()))

    def reverse_channels(self) -> Self:
        return self._then(PerChannel("reverse_channels", True))

    def convert_color(self, dst_format: ColorFormat) -> Self:
        return self._then(ColorFormat(dst_format))

    def crop(self, begin: Sequence[int], end: Sequence[int]) -> Self:
        """One of each for every axis. A negative one counts from the end."""
        if len(begin) != len(end):
            raise InvalidArgumentError(f"crop() needs as many ends as beginnings, not {list(begin)} and {list(end)}")
        return self._then(Crop(tuple(map(slice, begin, end))))

    def resize(self, alg: ResizeAlgorithm, dst_height: int | None = None, dst_width: int | None = None) -> Self:
        """By default to the model's size."""
        if dst_height is None and dst_width is None:
            return self._then(Resize(alg, {}))
        if dst_height is None or dst_width is None or min(dst_height, dst_width) < 1:
            raise InvalidArgumentError(f"resize() needs a height and a width, not {dst_height} and {dst_width}")
        return self._then(Resize(alg, {"H": dst_height, "W": dst_width}))


class PortInfo:
    _steps: PostProcessSteps

    def __init__(self) -> None:
        self._tensor, self._model = TensorInfo(), TensorInfo()

    def tensor(self) -> TensorInfo:
        return self._tensor

    def model(self) -> TensorInfo:
        return self._model


class InputInfo(PortInfo):
    _steps: PreProcessSteps

    def __init__(self) -> None:
        super().__init__()
        self._steps = PreProcessSteps()

    def preprocess(self) -> PreProcessSteps:
        return self._steps


class OutputInfo(PortInfo):
    def __init__(self) -> None:
        super().__init__()
        self._steps = PostProcessSteps()

    def postprocess(self) -> PostProcessSteps:
        return self._steps


def _first(*layouts: Layout) -> Layout:
    return next((layout for layout in layouts if not layout.empty), Layout())


class _Axes:
    """A tensor's axes as its layout changes. Moving them changes no other step's result, so it is done just once."""

    def __init__(self, layout: Layout, rank: int):
        self.layout = layout
        self.order = list(range(rank))
        """For each axis, which one it was at the start."""

    def move_to(self, layout: Layout) -> None:
        if not layout.empty:
            self.order = [self.order[axis] for axis in permutation(self.layout, layout, len(self.order))]
            self.layout = layout

    def find(self, name: str) -> int:
        axis_names(self.layout, len(self.order))
        return self.order[self.layout.get_index_by_name(name)]

    def transposition(self) -> tuple[str, str]:
        """The layouts at the start and now, in made-up names that brink takes. Empty if they are the same."""
        start, now = (f"[{','.join(f'a{axis}' for axis in order)}]" for order in (sorted(self.order), self.order))
        return ("", "") if start == now else (start, now)


def _rank(port: Output, info: PortInfo) -> int:
    """Where it is not known, a layout tells."""
    shape = port.get_partial_shape()
    layouts = (step for step in info._steps._steps if isinstance(step, Layout))
    named = _first(info._model._layout, info._tensor._layout, *layouts)
    return len(shape) if shape.rank.is_static else len(info._tensor._shape or named._axes)


def _settled(port: Output, info: InputInfo, axes: _Axes, inner: Layout) -> Iterator[Settled]:
    """The steps with their types, axes and sizes spelt out. They end in the model's type, and `axes` in its layout."""
    wanted, colours = port.get_element_type(), info._tensor._colours
    type = info._tensor._type or wanted
    for step in [*info._steps._steps, Convert(wanted), inner]:
        if isinstance(step, ColorFormat):
            if colours is None:
                raise InvalidArgumentError("convert_color() needs tensor().set_color_format()")
            if step is colours:
                continue
            colours, step = step, PerChannel("reverse_channels", True)
        if isinstance(step, Layout):
            axes.move_to(step)
        elif isinstance(step, Convert):
            if type is not (type := step.type or wanted):
                yield Convert(type)
        elif isinstance(step, Resize):
            sizes = step.sizes or {a: port.get_partial_shape()[inner.get_index_by_name(a)].get_length() for a in "HW"}
            yield Resize(step.algorithm, {axes.find(name): size for name, size in sizes.items()})
        elif isinstance(step, Crop):
            if len(step.parts) != len(axes.order):
                raise InvalidArgumentError(f"crop() needs a beginning and an end for each of {len(axes.order)} axes")
            yield Crop(tuple(step.parts[axes.order.index(axis)] for axis in sorted(axes.order)))
        else:
            if step.keyword != "reverse_channels" and not type.is_real():
                if not wanted.is_real():
                    raise InvalidArgumentError(f"{step.keyword}() needs floats\n  hint: add convert_element_type()")
                yield Convert(type := wanted)
            # Without a layout, brink takes the only axis that fits.
            is_per_channel = step.value is True or len(step.value) > 1
            yield step._replace(axis=axes.find("C") if is_per_channel and not axes.layout.empty else None)


def _put_in_front(model: Model, name: str, steps: list[Settled], type: Type, axes: _Axes) -> None:
    """Makes the model take `type` in the caller's layout, and do the steps. Each change goes in front of the last."""
    changes: list[dict[str, Any]] = []
    for step in steps:
        if isinstance(step, Convert):
            changes.append({"dtype": type.to_dtype()})
            type = step.type or type
        elif isinstance(step, PerChannel):
            named = "".join("c" if axis == step.axis else "?" for axis in axes.order)
            changes.append({step.keyword: step.value, "layout": "" if step.axis is None else named})
    caller_layout, layout = axes.transposition()
    if layout:
        after_conversion = int(bool(changes) and "dtype" in changes[0])
        changes.insert(after_conversion, {"layout": layout, "caller_layout": caller_layout})
    for change in reversed(changes):
        model._change(partial(brink.Model.with_preprocessing, input=name, **change))


def _new_sizes(step: Settled, shape: PartialShape) -> dict[int, int]:
    """By axis, for those that the step may change. -1 is open."""
    if isinstance(step, Crop):
        parts = zip(shape, step.parts, strict=False)
        return {axis: len(range(size)[part]) if size.is_static else -1 for axis, (size, part) in enumerate(parts)}
    return dict(step.sizes) if isinstance(step, Resize) else {}


def _prepare_input(model: Model, port: Output, info: InputInfo) -> None:
    name, tensor, rank = port._name, info._tensor, _rank(port, info)
    if port.get_partial_shape().rank.is_dynamic and rank:
        model.reshape({name: [-1] * rank})
    converted_to = [step for step in reversed(info._steps._steps) if isinstance(step, Layout)]
    inner = _first(info._model._layout, model._layout("input", name))
    if inner.empty and not tensor._layout.empty:
        inner = _first(*converted_to, tensor._layout)
    # In OpenVINO, a colour format implies a layout.
    outer = _first(tensor._layout, Layout("NHWC" if tensor._colours else ""), inner)
    axes, given = _Axes(outer, rank), tensor._type or port.get_element_type()
    picture = dict(zip(map(axes.find, "HW"), tensor._picture, strict=True)) if tensor._picture else {}
    steps = list(_settled(port, info, axes, inner))

    count = max((index + 1 for index, step in enumerate(steps) if isinstance(step, Resize | Crop)), default=0)
    on_host = steps[:count]
    passed = next((step.type for step in reversed(on_host) if isinstance(step, Convert) and step.type), given)
    _put_in_front(model, name, steps[count:], passed, axes)
    model._layouts["input", name] = outer

    wanted = port.get_partial_shape()
    shape = PartialShape(wanted if tensor._shape is None else tensor._shape)
    for axis, size in picture.items():
        shape[axis] = size
    shown: dict[int, int | str] = {}
    for step in on_host:
        for axis, size in _new_sizes(step, shape).items():
            shown.setdefault(axis, int(shape[axis]) if shape[axis].is_static else "?")
            shape[axis] = size
    if len(shape) != len(wanted) or any(w.is_static and s.is_static and w != s for w, s in zip(wanted, shape)):  # noqa: B905
        hint = "" if on_host else "\n  hint: add preprocess().resize()"
        raise InvalidArgumentError(f"the input {name!r} is {wanted}, not {shape}{hint}")
    fixed = [own if own.is_static else said for own, said in zip(wanted, shape, strict=True)]
    if rank and wanted != fixed:
        model.reshape({name: fixed})
    if on_host:
        model._host_steps["input", name] = HostStep(partial(applied, on_host), given.brink_name, shown)


def _prepare_output(model: Model, port: Output, info: OutputInfo) -> None:
    name, tensor = port._name, info._tensor
    axes, types = _Axes(_first(info._model._layout, model._layout("output", name)), _rank(port, info)), []
    for step in [*info._steps._steps, Convert(None), tensor._layout]:
        if isinstance(step, Layout):
            axes.move_to(step)
        elif isinstance(step, Convert) and (type := step.type or tensor._type):
            types.append(type)
    model._layouts["output", name] = axes.layout
    layout, caller_layout = axes.transposition()
    if layout:
        model._change(lambda plain: plain.with_output_layout(name, layout, caller_layout))
    convert_output(model, name, *types)


def convert_output(model: Model, name: str, *types: Type) -> None:
    """Through each of the types in turn."""
    if set(types) - {model.output(name).get_element_type()}:
        steps = [Convert(type) for type in types]
        model._host_steps["output", name] = HostStep(partial(applied, steps), types[-1].brink_name, {})


class PrePostProcessor:
    def __init__(self, model: Model):
        self._model = model
        self._inputs: dict[Output, InputInfo] = {}
        self._outputs: dict[Output, OutputInfo] = {}

    def input(self, key: Key = None) -> InputInfo:
        return self._inputs.setdefault(self._model.input(key), InputInfo())

    def output(self, key: Key = None) -> OutputInfo:
        return self._outputs.setdefault(self._model.output(key), OutputInfo())

    def build(self) -> Model:
        """Changes the model in place. If a step is refused, the model is as it was."""
        model = self._model.clone()
        for port in [*self._inputs, *self._outputs]:
            if (port._side, port._name) in model._host_steps:
                raise UnsupportedError(
                    f"{port._name!r} is resized or converted already\n  hint: use one PrePostProcessor"
                )
        for port, before in self._inputs.items():
            _prepare_input(model, model.input(port), before)
        for port, after in self._outputs.items():
            _prepare_output(model, model.output(port), after)
        vars(self._model).update(vars(model), _nodes=self._model._nodes, rt_info=self._model.rt_info)
        self._inputs, self._outputs = {}, {}
        return self._model
