"""Element types, shapes, layouts and tensors."""

import enum
import math
import operator
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from brink import InvalidArgumentError, UnsupportedError
from brink._options import Array


class Type(enum.Enum):
    """The names are brink's too, but for `boolean`. Type(dtype) finds one."""

    f16, f32, f64, bf16 = "float16", "float32", "float64", "bfloat16"
    i8, i16, i32, i64 = "int8", "int16", "int32", "int64"
    u8, u16, u32, u64 = "uint8", "uint16", "uint32", "uint64"
    boolean = "bool"

    @classmethod
    def _missing_(cls, value: Any) -> "Type":
        name = np.dtype(value).name
        for member in cls:
            if member.value == name:
                return member
        raise UnsupportedError(f"brink has no tensors of {name}")

    def to_dtype(self) -> "np.dtype[Any]":
        return np.dtype(self.value)

    @property
    def brink_name(self) -> str:
        return "bool" if self is Type.boolean else self.name

    def get_type_name(self) -> str:
        return self.name

    to_string = get_type_name

    @property
    def size(self) -> int:
        return 2 if self is Type.bf16 else self.to_dtype().itemsize

    def is_real(self) -> bool:
        return "float" in self.value

    def __repr__(self) -> str:
        is_integer = "int" in self.value
        return f"<Type: '{'char' if self is Type.boolean else self.value}{'_t' if is_integer else ''}'>"

    __str__ = __repr__


class Dimension:
    """A size, or -1 for an open one. Bounds, as in Dimension(1, 8) or "1..8", leave it open and are not enforced."""

    def __init__(self, size: Any = -1, most: int | None = None):
        if isinstance(size, Dimension):
            size = size._size
        elif isinstance(size, str):
            if not re.fullmatch(r"\s*(\d+|\?|-1|\d*\.\.\d*)\s*", size):
                raise InvalidArgumentError(f"{size!r} is no size: expected one like 3, ? or 1..8")
            size = int(size) if size.strip().isdigit() else -1
        elif isinstance(size, tuple | list):
            size, most = size
        self._size: int = -1 if size is None or most not in (None, size) else max(-1, operator.index(size))

    @staticmethod
    def dynamic() -> "Dimension":
        return Dimension()

    @property
    def is_static(self) -> bool:
        return self._size >= 0

    @property
    def is_dynamic(self) -> bool:
        return self._size < 0

    def get_length(self) -> int:
        if self.is_dynamic:
            raise InvalidArgumentError("an open size has no length\n  hint: fix it with model.reshape()")
        return self._size

    __index__ = __len__ = get_length

    def get_min_length(self) -> int:
        return max(0, self._size)

    def get_max_length(self) -> int:
        return self._size

    min_length, max_length = property(get_min_length), property(get_max_length)

    def __eq__(self, other: object) -> bool:
        return self._size == (other._size if isinstance(other, Dimension) else other)

    def __hash__(self) -> int:
        return self._size

    def __str__(self) -> str:
        return "?" if self.is_dynamic else str(self._size)

    def __repr__(self) -> str:
        return f"<Dimension: {self}>"


class Shape(list[int]):
    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __str__(self) -> str:
        return f"[{','.join(map(str, self))}]"

    to_string = __str__

    def __repr__(self) -> str:
        return f"<Shape: {self}>"


class PartialShape:
    """Sizes of which some may be open, from a sequence or from text such as "[?,3,8,8]". None is an unknown rank."""

    def __init__(self, sizes: Iterable[Any] | None):
        if isinstance(sizes, str):
            sizes = None if "..." in sizes else [size for size in sizes.strip("[]{} ").split(",") if size]
        self._has_rank = sizes is not None
        self._sizes = [] if sizes is None else [Dimension(size) for size in sizes]

    @property
    def rank(self) -> Dimension:
        return Dimension(len(self) if self._has_rank else -1)

    @property
    def is_static(self) -> bool:
        return self._has_rank and all(size.is_static for size in self)

    @property
    def is_dynamic(self) -> bool:
        return not self.is_static

    def to_shape(self) -> Shape:
        if self.is_dynamic:
            raise InvalidArgumentError(f"the shape {self} is open\n  hint: use partial_shape, or model.reshape()")
        return Shape(size.get_length() for size in self)

    get_shape = to_shape

    def get_max_shape(self) -> Shape:
        return Shape(size.get_max_length() for size in self)

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self._sizes)

    def __getitem__(self, index: Any) -> Any:
        return PartialShape(self._sizes[index]) if isinstance(index, slice) else self._sizes[index]

    get_dimension = __getitem__

    def __setitem__(self, index: int, size: Any) -> None:
        self._sizes[index] = Dimension(size)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PartialShape | list | tuple):
            return NotImplemented
        return str(self) == str(other if isinstance(other, PartialShape) else PartialShape(other))

    def __str__(self) -> str:
        return f"[{','.join(map(str, self)) if self._has_rank else '...'}]"

    to_string = __str__

    def __repr__(self) -> str:
        return f"<PartialShape: {self}>"


def _axis_name(name: str) -> str:
    return {"BATCH": "N", "CHANNELS": "C", "DEPTH": "D", "HEIGHT": "H", "WIDTH": "W"}.get(name.upper(), name.upper())


class Layout:
    """The names of the axes, as "NCHW" or "[N,C,H,W]"."""

    def __init__(self, text: "str | Layout" = ""):
        letters = str(text).upper().strip()
        names = re.findall(
            r"[^,\s]+" if letters.startswith("[") or "," in letters else r"\.\.\.|\S", letters.strip("[]")
        )
        self._axes: list[str] = [_axis_name(name) for name in names]
        if self._axes == ["..."]:
            self._axes = []

    @property
    def empty(self) -> bool:
        return not self._axes

    def has_name(self, name: str) -> bool:
        return _axis_name(name) in self._axes

    def get_index_by_name(self, name: str) -> int:
        if not self.has_name(name):
            raise InvalidArgumentError(f"the layout {self} has no axis {name}\n  hint: name the axes with set_layout()")
        index = self._axes.index(_axis_name(name))
        return index - len(self._axes) if "..." in self._axes[:index] else index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | Layout) and self._axes == Layout(other)._axes

    def __str__(self) -> str:
        return f"[{','.join(self._axes) or '...'}]"

    to_string = __str__

    def __repr__(self) -> str:
        return f"<Layout: {self}>"


class Tensor:
    """Tensor(array) copies, Tensor(array, shared_memory=True) shares, and Tensor(type, shape) has zeros."""

    def __init__(self, array: Any = None, shape: Any = None, type: Any = None, *, shared_memory: bool = False):
        if isinstance(shape, bool):
            shape, shared_memory = None, shape
        self._is_shared = isinstance(array, np.ndarray) and (shared_memory or shape is not None)
        if shape is not None and not self._is_shared:
            array = np.zeros(list(shape), Type(array if type is None else type).to_dtype())
        elif not shared_memory and not self._is_shared:
            array = np.array(array, order="C")
        elif not self._is_shared or not array.flags.c_contiguous:
            raise InvalidArgumentError("shared_memory needs a NumPy array that is contiguous")
        self._data: Array = array
        # All the elements that there is room for, whatever the shape is now.
        self._memory: Array = array.reshape(-1)
        if self._is_shared and shape is not None:
            self._memory = self._memory if type is None else self._memory.view(Type(type).to_dtype())
            self.set_shape(shape)

    @property
    def data(self) -> Array:
        return self._data

    def get_shape(self) -> Shape:
        return Shape(self._data.shape)

    def set_shape(self, shape: Iterable[int]) -> None:
        """Keeps the memory, and so the leading elements, if it has room for them all."""
        sizes = tuple(map(operator.index, shape))
        if min(sizes, default=0) < 0:
            raise InvalidArgumentError(f"a tensor cannot have the shape {list(sizes)}")
        count = math.prod(sizes)
        if count > self._memory.size:
            if self._is_shared:
                raise InvalidArgumentError(
                    f"a tensor that shares {self._memory.size} elements of your array cannot grow to {list(sizes)}"
                )
            self._memory = np.zeros(count, self._memory.dtype)
        self._data = self._memory[:count].reshape(sizes)

    def get_element_type(self) -> Type:
        return Type(self._data.dtype)

    def get_size(self) -> int:
        return self._data.size

    def get_byte_size(self) -> int:
        return self._data.nbytes

    shape, element_type = property(get_shape, set_shape), property(get_element_type)
    size, byte_size = property(get_size), property(get_byte_size)

    def copy_from(self, source: "Tensor | Array") -> None:
        """Takes the source's shape, and keeps its own type."""
        array = np.asarray(source)
        if array.shape != self._data.shape:
            self.set_shape(array.shape)
        self._data[...] = array

    def copy_to(self, target: "Tensor") -> None:
        target.copy_from(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._data, dtype) if copy else np.asarray(self._data, dtype)

    def __repr__(self) -> str:
        return f"<Tensor: shape{self.get_shape()} type: {self.get_element_type().name}>"
