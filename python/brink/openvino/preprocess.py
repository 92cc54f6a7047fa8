"""PrePostProcessor. Types, layouts, means, scales and the order of colours become part of brink's model."""

import enum
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from brink import InvalidArgumentError, UnsupportedError
from brink._options import Array
from brink.openvino._model import HostStep, Key, Model, Output, brink_layout
from brink.openvino._resize import ResizeAlgorithm, resized
from brink.openvino._values import Layout, PartialShape, Tensor, Type

__all__ = ["ColorFormat", "PrePostProcessor", "ResizeAlgorithm"]


class ColorFormat(enum.Enum):
    RGB, BGR = range(2)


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


class Steps:
    """Keeps the steps so far as one: (x[reversed c] - mean[c]) / scale[c]."""

    def __init__(self, tensor: TensorInfo):
        self._tensor = tensor
        self._mean, self._scale, self._is_reversed = np.zeros(1), np.ones(1), False
        self._type: Type | None = None
        self._layout = Layout()
        self._colours: ColorFormat | None = None
        self._resize: tuple[ResizeAlgorithm, Type | None] | None = None
        self._picture: tuple[int, int] | None = None

    def mean(self, values: Any) -> Self:
        self._mean = self._mean + np.ravel(values) * self._scale
        return self

    def scale(self, values: Any) -> Self:
        self._scale = self._scale * np.ravel(values)
        return self

    def reverse_channels(self) -> Self:
        self._mean, self._scale, self._is_reversed = self._mean[::-1], self._scale[::-1], not self._is_reversed
        return self

    def convert_color(self, dst_format: ColorFormat) -> Self:
        if self._tensor._colours is None:
            raise InvalidArgumentError("convert_color() needs tensor().set_color_format() before it")
        if dst_format is not (self._colours or self._tensor._colours):
            self.reverse_channels()
        self._colours = dst_format
        return self

    def convert_element_type(self, type: Any = Type.f32) -> Self:
        self._type = Type(type)
        return self

    def convert_layout(self, dst_layout: Layout | str) -> Self:
        if not isinstance(dst_layout, Layout | str):
            raise UnsupportedError("convert_layout() takes a layout, not an order of axes\n  hint: name the axes")
        self._layout = Layout(dst_layout)
        return self

    def resize(self, alg: ResizeAlgorithm, dst_height: int = 0, dst_width: int = 0) -> Self:
        """By default to the model's size."""
        self._resize = alg, self._type
        self._picture = (dst_height, dst_width) if dst_height else None
        return self


class PortInfo:
    def __init__(self) -> None:
        self._tensor, self._model = TensorInfo(), TensorInfo()
        self._steps = Steps(self._tensor)

    def tensor(self) -> TensorInfo:
        return self._tensor

    def model(self) -> TensorInfo:
        return self._model

    def preprocess(self) -> Steps:
        return self._steps

    postprocess = preprocess


def _first(*layouts: Layout) -> Layout:
    return next((layout for layout in layouts if not layout.empty), Layout())


def _prepare_input(model: Model, port: Output, info: PortInfo) -> None:
    name, tensor, steps = port.get_any_name(), info._tensor, info._steps
    known, said = model._layout("input", name), _first(steps._layout, tensor._layout)
    # A layout such as "N???" says too little to transpose by.
    inner = _first(info._model._layout, known if sorted(known._axes) == sorted(said._axes) else said, known)
    outer = _first(tensor._layout, inner)
    given = tensor._type or port.get_element_type()
    # A picture that is resized after its conversion is not rounded.
    passed = (steps._resize and steps._resize[1]) or given
    if steps._type and not steps._type.is_real() and steps._type not in (given, port.get_element_type()):
        raise UnsupportedError(f"the input {name!r} cannot be converted to {steps._type.name} on its way")
    model._change(
        lambda plain: plain.with_preprocessing(
            name,
            dtype=passed.to_dtype(),
            layout=brink_layout(inner),
            caller_layout=brink_layout(outer) if outer != inner else "",
            reverse_channels=steps._is_reversed,
            mean=steps._mean if steps._mean.any() else None,
            scale=steps._scale if (steps._scale != 1).any() else None,
        )
    )
    model._layouts["input", name] = outer

    wanted = port.get_partial_shape()
    shape = PartialShape(wanted if tensor._shape is None else tensor._shape)
    picture = [outer.get_index_by_name(axis) for axis in "HW"] if tensor._picture or steps._resize else []
    for axis, size in zip(picture, tensor._picture or (), strict=False):
        shape[axis] = size
    if steps._resize:
        sizes = dict(zip(picture, steps._picture or [wanted[axis].get_length() for axis in picture], strict=True))
        shown: dict[int, int | str] = {axis: int(shape[axis]) if shape[axis].is_static else "?" for axis in picture}
        for axis, size in sizes.items():
            shape[axis] = size
    if len(shape) != len(wanted) or any(w.is_static and s.is_static and w != s for w, s in zip(wanted, shape)):  # noqa: B905
        hint = "" if steps._resize else "\n  hint: add preprocess().resize()"
        raise InvalidArgumentError(f"the input {name!r} is {wanted}, not {shape}{hint}")
    if wanted != (fixed := [own if own.is_static else said for own, said in zip(wanted, shape, strict=True)]):
        model.reshape({name: fixed})
    if steps._resize:
        resize = partial(resized, sizes=sizes, algorithm=steps._resize[0], dtype=passed.to_dtype())
        model._host_steps["input", name] = HostStep(resize, given.name, shown)


def _prepare_output(model: Model, port: Output, info: PortInfo) -> None:
    name, outer = port.get_any_name(), _first(info._tensor._layout, info._steps._layout)
    inner = _first(info._model._layout, model._layout("output", name))
    model._layouts["output", name] = _first(outer, inner)
    if not inner.empty and not outer.empty and inner != outer:
        model._change(lambda plain: plain.with_output_layout(name, brink_layout(inner), brink_layout(outer)))
    convert_output(model, name, info._tensor._type or info._steps._type or port.get_element_type())


def convert_output(model: Model, name: str, type: Type) -> None:
    port = model.output(name)
    if type is not port.get_element_type():
        shown = "bool" if type is Type.boolean else type.name
        model._host_steps["output", name] = HostStep(lambda array: array.astype(type.to_dtype()), shown, {})


class PrePostProcessor:
    def __init__(self, model: Model):
        self._model = model
        self._infos: dict[Output, PortInfo] = {}

    def input(self, key: Key = None) -> PortInfo:
        return self._infos.setdefault(self._model.input(key), PortInfo())

    def output(self, key: Key = None) -> PortInfo:
        return self._infos.setdefault(self._model.output(key), PortInfo())

    def build(self) -> Model:
        """Changes the model in place. If a step is refused, the model is as it was."""
        model = self._model.clone()
        for port, info in self._infos.items():
            if (port._side, port._name) in model._host_steps:
                raise UnsupportedError(
                    f"{port._name!r} is resized or converted already\n  hint: use one PrePostProcessor"
                )
            prepare = _prepare_input if port._side == "input" else _prepare_output
            prepare(model, model._port(port._side, port), info)
        vars(self._model).update(vars(model), _nodes=self._model._nodes)
        self._infos = {}
        return self._model
