"""Custom operators as Python functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from brink._errors import InvalidArgumentError
from brink._options import Array, Shape, sizes

Function = TypeVar("Function", bound=Callable[..., Any])


class TensorSpec(NamedTuple):
    """What is known of a tensor before an operator runs."""

    dtype: Any
    shape: Shape | None
    """-1 is a size that is not known yet. None if even the rank is not, which never holds for an input."""
    value: Array | None = None
    """An input's value, if that is known."""


def operator(
    type: str, *, domain: str | None = None, infer: Callable[..., TensorSpec | Sequence[TensorSpec]] | None = None
) -> Callable[[Function], Function]:
    """Marks a function as the operator of that name, to be given to load() among its `extensions`.

    The function gets an array for each input, and as keywords those of the node's attributes that it names. It returns
    an array, or a tuple of them. `infer` is called likewise with a TensorSpec for each input, and returns one for each
    output. Without it, every output has the type and shape of the first input.
    """
    if not isinstance(type, str):
        raise TypeError('expected the name that the operator has in the model, as in @brink.operator("Swish")')

    def mark(function: Function) -> Function:
        # The function stays itself, so that it can be called, and pickled by name.
        function.brink_operator = (type, domain, infer)  # type: ignore[attr-defined]
        return function

    return mark


def _with_attributes(function: Callable[..., Any]) -> Callable[[Sequence[Any], Mapping[str, Any]], Any]:
    import inspect

    parameters = list(inspect.signature(function).parameters.values())
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    positional = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
    names = {*positional, *(one.name for one in parameters if one.kind is one.KEYWORD_ONLY)}

    def call(inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        taken = positional[: len(inputs)]
        wanted = {key: value for key, value in attributes.items() if (takes_all or key in names) and key not in taken}
        return function(*inputs, **wanted)

    return call


def describe(function: Callable[..., Any]) -> dict[str, Any]:
    """The operator as the binding takes it."""
    if not hasattr(function, "brink_operator"):
        raise InvalidArgumentError(f'{function!r} is not an operator\n  hint: put @brink.operator("TYPE") above it')
    type, domain, infer = function.brink_operator
    compute, infer = _with_attributes(function), infer and _with_attributes(infer)

    def compute_all(inputs: Sequence[Array | None], attributes: Mapping[str, Any]) -> Sequence[Any]:
        results = compute(inputs, attributes)
        return results if isinstance(results, tuple | list) else [results]

    def infer_all(inputs: Sequence[Any], attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
        specs = infer([spec and TensorSpec(*spec) for spec in inputs], attributes)
        specs = specs if isinstance(specs, tuple | list) and not isinstance(specs, TensorSpec) else [specs]
        if not all(isinstance(spec, TensorSpec) for spec in specs):
            raise TypeError(f"infer must return a brink.TensorSpec for each output, not {specs!r}")
        return [{"dtype": np.dtype(spec.dtype), "shape": sizes(spec.shape)} for spec in specs]

    return {"type": type, "domain": domain, "compute": compute_all, "infer": infer and infer_all}
