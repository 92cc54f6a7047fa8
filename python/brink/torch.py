"""PyTorch modules as brink models, by way of PyTorch's own ONNX exporter. Needs the packages torch and onnx."""

import contextlib
import importlib.util
import inspect
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
import torch

import brink
from brink import CompileOptions, InvalidArgumentError

try:
    import onnx
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError("PyTorch needs the package onnx to export\n  hint: pip install onnx") from missing

__all__ = ["State", "export", "load", "reset_state", "stream"]

Example: TypeAlias = "torch.Tensor | Sequence[torch.Tensor] | Mapping[str, torch.Tensor]"
"""The arguments of forward(): one tensor, several in order, or several by keyword."""
OpenAxes: TypeAlias = Mapping[str, Sequence[int]] | Literal["all"]

_STATE_DOMAIN = "brink"


class State(torch.nn.Module):  # type: ignore[misc]
    """A tensor that lasts from one call of your model to the next. Make it an attribute of any module.

    State(1, 16, 2) starts as zeros of that shape, and State(tensor) as a copy of the tensor. It is not in state_dict().
    """

    def __init__(self, *initial: "int | torch.Tensor | Sequence[int]", dtype: "torch.dtype | None" = None):
        super().__init__()
        if len(initial) == 1 and isinstance(initial[0], torch.Tensor):
            start = initial[0].detach().to(dtype=dtype, copy=True)
        else:
            start = torch.zeros(*initial or [()], dtype=dtype)
        self.register_buffer("initial", start, persistent=False)
        # In a list, so that PyTorch takes it for no buffer of the module. Empty until the first write.
        self._written: list[torch.Tensor] = []

    def read(self) -> torch.Tensor:
        """What was written last. It is yours to change in place: only write() changes the state."""
        return (self._written[0] if self._written else self.initial).clone()

    def write(self, value: torch.Tensor) -> None:
        """Gradients stop here."""
        if not torch.jit.is_tracing() and (value.dtype, value.shape) != (self.initial.dtype, self.initial.shape):
            given, own = (f"{tensor.dtype}{list(tensor.shape)}" for tensor in (value, self.initial))
            raise InvalidArgumentError(f"a state of {own} cannot take {given}")
        self._written[:] = [value.detach().clone()]

    def reset(self) -> None:
        self._written.clear()


def _states_of(module: torch.nn.Module) -> dict[str, State]:
    return {name: part for name, part in module.named_modules() if isinstance(part, State)}


def reset_state(module: torch.nn.Module) -> None:
    """Resets every State in the module."""
    for state in _states_of(module).values():
        state.reset()


def _named_inputs(module: torch.nn.Module, example: Example) -> dict[str, torch.Tensor]:
    """By the names of forward()'s parameters."""
    if isinstance(example, Mapping):
        named = dict(example)
    else:
        tensors = example if isinstance(example, tuple | list) else [example]
        names = []
        with contextlib.suppress(ValueError):
            parameters = inspect.signature(module.forward).parameters.values()
            names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        named = {names[i] if i < len(names) else f"input{i}": tensor for i, tensor in enumerate(tensors)}
    for name, value in named.items():
        if not isinstance(value, torch.Tensor | np.ndarray):
            raise TypeError(f"the example of {name!r} must be a tensor, not {type(value).__name__}")
    return {name: torch.as_tensor(value).detach() for name, value in named.items()}


def _named_outputs(result: Any, name: str = "output") -> dict[str, torch.Tensor]:
    """Tensors, however nested, by their keys and positions."""
    if isinstance(result, torch.Tensor):
        return {name: result}
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, Mapping):
        parts = {str(key) if name == "output" else f"{name}.{key}": part for key, part in result.items()}
    elif isinstance(result, tuple | list):
        parts = {f"{name}{'' if name == 'output' else '.'}{index}": part for index, part in enumerate(result)}
    elif result is None:
        parts = {}
    else:
        raise TypeError(f"forward() must return tensors, but {name!r} is {type(result).__name__}")
    return {key: tensor for inner, part in parts.items() for key, tensor in _named_outputs(part, inner).items()}


class _Stateless(torch.nn.Module):  # type: ignore[misc]
    """A module whose states are extra inputs and outputs, which any exporter can follow."""

    def __init__(self, module: torch.nn.Module, input_names: list[str], by_keyword: bool):
        super().__init__()
        self.model, self._input_names, self._by_keyword = module, input_names, by_keyword

    def named_results(self, *tensors: torch.Tensor) -> dict[str, torch.Tensor]:
        count, states = len(self._input_names), _states_of(self.model)
        before = [list(state._written) for state in states.values()]
        # Copies, since forward() may change its arguments in place.
        inputs = [tensor.clone() for tensor in tensors[:count]]
        try:
            for state, value in zip(states.values(), tensors[count:], strict=True):
                state._written[:] = [value]
            keywords = dict(zip(self._input_names, inputs, strict=True))
            outputs = _named_outputs(self.model(**keywords) if self._by_keyword else self.model(*inputs))
            if not outputs:
                raise InvalidArgumentError(f"{type(self.model).__name__}.forward() returns no tensor")
            outputs = {f"{key}_out" if key in keywords else key: tensor for key, tensor in outputs.items()}
            return outputs | {f"{name}.out": state.read() for name, state in states.items()}
        finally:
            for state, written in zip(states.values(), before, strict=True):
                state._written[:] = written

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.named_results(*tensors).values())


@contextlib.contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, is_training in modes:
            part.training = is_training


def _other_examples(inputs: dict[str, Any], axes: Mapping[str, list[int]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with what is other about it. Open axes of one size grow together, since they may have to agree."""
    for factor, shift in ((-1, -1), (4, 1)):
        changed = {name: x * factor + shift for name, x in inputs.items() if x.is_floating_point()}
        yield "other values", inputs | changed
    for size in sorted({inputs[name].shape[axis] for name in axes for axis in axes[name]} - {0}):
        for other in sorted({size + 1, 2 * size + 1, size // 2} - {0}):
            resized = dict(inputs)
            for name in axes:
                for axis in (axis for axis in axes[name] if inputs[name].shape[axis] == size):
                    resized[name] = resized[name].index_select(
                        axis, torch.arange(other, device=inputs[name].device) % size
                    )
            yield f"a size of {other} in place of {size}", resized


def _differs(ours: Any, theirs: Any) -> bool:
    """By more than rounding explains, even where that tips a few comparisons."""
    ours, theirs = np.asarray(ours, np.float64), theirs.double().numpy(force=True)
    limit = 1e-2 * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    if ours.shape != theirs.shape:
        return True
    return bool((~np.isclose(ours, theirs, 0, limit, equal_nan=True)).sum() > ours.size / 100)


def _require_general(model: Any, module: _Stateless, inputs: dict[str, Any], axes: Mapping[str, list[int]]) -> bool:
    """An exporter fixes what Python decides from the example. That shows as a wrong result on another example.

    Returns whether the model takes every example that the module does.
    """
    try:
        compiled = brink.compile(model.SerializeToString())
    except brink.UnsupportedError:  # Loading it will say so.
        return True
    takes_all = True
    for change, other in _other_examples(inputs, axes):
        expected = {}
        try:
            with torch.no_grad():
                expected = module.named_results(*other.values())
            actual = compiled.infer({port.name: other[port.name].cpu() for port in compiled.inputs})
        except Exception:  # What the module or the model refuses gives no wrong result.
            takes_all = takes_all and not expected
            continue
        for name in (name for name in expected if _differs(actual[name], expected[name])):
            raise brink.UnsupportedError(
                f"the export of {type(module.model).__name__} holds only for inputs like the example: "
                f"with {change}, its output {name!r} is not the module's\n"
                "  hint: in forward(), keep sizes and values as tensors, and choose with torch.where()"
            )
    return takes_all


def _by_tracing(module: _Stateless, inputs: dict[str, Any], outputs: list[str], axes: Mapping[str, list[int]]) -> Any:
    file = io.BytesIO()
    names = {name: {axis: f"{name}_{axis}" for axis in listed} for name, listed in axes.items()}
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("ignore", DeprecationWarning)
        # These concern other runtimes. A TracerWarning says that the export may be wrong.
        warnings.filterwarnings("ignore", "Constant folding|Exporting a model to ONNX with a batch_size")
        warnings.simplefilter("always", torch.jit.TracerWarning)
        options = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": names, "opset_version": 17}
        torch.onnx.export(module, tuple(inputs.values()), file, dynamo=False, **options)
    model = onnx.load_from_string(file.getvalue())
    has_doubts = any(issubclass(one.category, torch.jit.TracerWarning) for one in heard)
    if has_doubts and not _require_general(model, module, inputs, axes) and axes:
        # A trace of nn.MultiheadAttention, for one, bakes the length in.
        with contextlib.suppress(RuntimeError, ImportError):
            return _by_dynamo(module, inputs, outputs, axes)
    for one in heard:
        warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
    return model


def _by_dynamo(module: _Stateless, inputs: dict[str, Any], outputs: list[str], axes: Mapping[str, list[int]]) -> Any:
    shapes = tuple(dict.fromkeys(axes.get(name, ()), torch.export.Dim.AUTO) or None for name in inputs)
    options = {"input_names": list(inputs), "output_names": outputs, "dynamic_shapes": (shapes,) if axes else None}
    model = torch.onnx.export(module, tuple(inputs.values()), dynamo=True, verbose=False, **options).model_proto
    _require_general(model, module, inputs, axes)
    return model


def _exported(module: _Stateless, inputs: dict[str, Any], outputs: list[str], axes: Mapping[str, list[int]]) -> Any:
    """Tracing is many times quicker and keeps recurrent layers whole. The newer exporter knows more operators."""
    try:
        return _by_tracing(module, inputs, outputs, axes)
    except brink.Error:
        raise
    except (RuntimeError, TypeError, ImportError) as error:
        if importlib.util.find_spec("onnxscript") is None:
            raise brink.UnsupportedError(
                f"PyTorch cannot trace {type(module.model).__name__}: {error}\n"
                "  hint: pip install onnxscript, and brink will try PyTorch's newer exporter"
            ) from error
        return _by_dynamo(module, inputs, outputs, axes)


def _internalise(model: Any, states: Mapping[str, State]) -> None:
    """Turns the extra inputs and outputs into ReadValue and Assign."""
    graph = model.graph
    for name, state in states.items():
        for ports, port_name in ((graph.input, f"{name}.in"), (graph.output, f"{name}.out")):
            for port in [port for port in ports if port.name == port_name]:
                ports.remove(port)
        graph.initializer.append(onnx.numpy_helper.from_array(state.initial.numpy(force=True), f"{name}.initial"))
        common: dict[str, Any] = {"domain": _STATE_DOMAIN, "variable_id": name}
        read = onnx.helper.make_node("ReadValue", [f"{name}.initial"], [f"{name}.in"], f"{name}.read", **common)
        write = onnx.helper.make_node("Assign", [f"{name}.out"], [f"{name}.written"], f"{name}.write", **common)
        graph.node.insert(0, read)
        graph.node.append(write)
    if states:
        model.opset_import.append(onnx.helper.make_opsetid(_STATE_DOMAIN, 1))


def export(module: torch.nn.Module, example: Example, *, open_axes: OpenAxes | None = None) -> bytes:
    """The module in evaluation mode, as ONNX. Each State is a ReadValue and an Assign, named by its path.

    Inputs are named as forward()'s parameters. `open_axes` gives, by input, the axes whose size may differ from the
    example's.
    """
    inputs, states = _named_inputs(module, example), _states_of(module)
    if open_axes == "all":
        open_axes = {name: range(tensor.ndim) for name, tensor in inputs.items()}
    axes = {}
    for name, listed in (open_axes or {}).items():
        if name not in inputs:
            raise InvalidArgumentError(f"the module has no input {name!r}: it has {', '.join(map(repr, inputs))}")
        rank = inputs[name].ndim
        if not all(-rank <= axis < rank for axis in listed):
            raise InvalidArgumentError(
                f"the input {name!r} has the shape {list(inputs[name].shape)}, so no axis {listed}"
            )
        axes[name] = [axis % rank for axis in listed]

    stateless = _Stateless(module, list(inputs), isinstance(example, Mapping))
    inputs |= {f"{name}.in": state.initial for name, state in states.items()}
    with _evaluating(stateless):
        with torch.no_grad():
            outputs = list(stateless.named_results(*inputs.values()))
        model = _exported(stateless, inputs, outputs, axes)
    _internalise(model, states)
    return bytes(model.SerializeToString())


def load(module: torch.nn.Module, example: Example, *, open_axes: OpenAxes | None = None) -> brink.Model:
    """The same as a model, to compile or save."""
    return brink.load(export(module, example, open_axes=open_axes))


def stream(
    module: torch.nn.Module,
    example: Example,
    axis: int | Mapping[str, int],
    chunk: int | None = None,
    device: str = "CPU",
    **options: Unpack[CompileOptions],
) -> brink.Stream:
    """Streams a module that was written for a whole sequence. `axis` is that of time, in every input or by input."""
    if states := _states_of(module):
        raise InvalidArgumentError(
            f"{type(module).__name__} keeps its own state, in {', '.join(map(repr, states))}\n"
            "  hint: load() it with one chunk as the example, compile it, and call it on each chunk"
        )
    inputs = _named_inputs(module, example)
    if not isinstance(axis, Mapping):
        having = [name for name, tensor in inputs.items() if -tensor.ndim <= axis < tensor.ndim]
        axis = dict.fromkeys(having or inputs, axis)
    model = load(module, example, open_axes={name: [index] for name, index in axis.items()})
    return brink.stream(model, axis, chunk, device, **options)
