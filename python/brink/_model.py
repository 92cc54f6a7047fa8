"""Reading, changing, saving and compiling models."""

import os
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeAlias, Unpack

from brink import _core, _recipe, _samples
from brink._batch import StreamBatch
from brink._compiled import CompiledModel, CompiledStreamingModel, Ports, Stream, native_options
from brink._errors import InvalidArgumentError, notify
from brink._options import CompileOptions, FilePath, LoadOptions, Samples, Shape, StatePair, StatePairs, numbers, sizes
from brink._recipe import Recipe
from brink._records import (
    OffloadedPiece,
    PlacementReport,
    PrecisionReport,
    SaveReport,
    StreamInfo,
    UnsupportedOperation,
)

Source: TypeAlias = FilePath | bytes | bytearray | memoryview


class Model(Ports):
    """A model as it was read, for no device yet. Get one from load(). It never changes: with_...() makes another."""

    __module__ = "brink"
    _native: _core.Model

    def __init__(self, native: _core.Model, recipe: Recipe):
        self._native, self._recipe = native, recipe

    @property
    def path(self) -> str:
        """The file or folder that it was read from."""
        return self._recipe.path

    @property
    def format(self) -> str:
        """One of "ONNX", "TensorFlow", "TFLite" and "OpenVINO IR"."""
        return self._native.format()

    @property
    def metadata(self) -> dict[str, str]:
        return self._native.metadata()

    @property
    def signatures(self) -> list[str]:
        """Those that a SavedModel or a TFLite file has. load(signature=...) chooses among them."""
        return self._native.signatures()

    @property
    def signature(self) -> str:
        """The one that was read, or else empty."""
        return self._native.signature()

    @property
    def operator_counts(self) -> dict[str, int]:
        """In the source format's own words, the most frequent first."""
        return dict(self._native.operator_counts())

    @property
    def flops(self) -> int | None:
        """In one inference, a multiply-add being two. None while a size is open or a node cannot run."""
        return self._native.flops()

    @property
    def weight_bytes(self) -> int:
        return self._native.weight_bytes()

    @property
    def offloaded(self) -> list[OffloadedPiece]:
        return self._native.offloaded()

    def unsupported(self, device: str = "CPU") -> list[UnsupportedOperation]:
        """The nodes that compile() would refuse."""
        return self._native.unsupported(device)

    def placement(self, device: str = "CPU", **options: Unpack[CompileOptions]) -> PlacementReport:
        """Where compile() would put each node, and why."""
        return _core.query_placement(self._native, device, native_options(self._native, options))

    def precision(
        self, device: str = "CPU", samples: Samples | None = None, **options: Unpack[CompileOptions]
    ) -> PrecisionReport:
        """What each layer computes in on a device, and its error on `samples` or else on the calibration."""
        reader = _samples.reader(samples, self.inputs)
        return _core.precision_report(self._native, device, native_options(self._native, options), reader)

    def _then(self, method: str, argument: Any) -> "Model":
        return Model(getattr(self._native, method)(argument), self._recipe.then(method, argument))

    def _read_again(self, options: LoadOptions) -> "Model":
        """From the files as they were, even if they have been written over or removed since."""
        plain, kept = _recipe.plain_options(options), self._recipe.source
        assert isinstance(kept, dict)
        native, files = _recipe.read_again(kept, plain)
        return Model(native, Recipe(self.path, files, plain))

    def with_shapes(self, shapes: Mapping[str, Shape]) -> "Model":
        return self._then("with_shapes", {name: sizes(shape) for name, shape in shapes.items()})

    def with_batch(self, size: int) -> "Model":
        return self._then("with_preprocessing", {"batch": size})

    def with_preprocessing(
        self,
        input: str = "",
        *,
        dtype: Any = None,
        layout: str = "",
        caller_layout: str = "",
        reverse_channels: bool = False,
        mean: Any = None,
        scale: Any = None,
    ) -> "Model":
        """The model sees (x[reversed c] - mean[c]) / scale[c] in `layout`, where you give x as `dtype` in
        `caller_layout`. Layouts are like "nchw". The name may be left out if there is one input."""
        change = {"name": input, "dtype": dtype, "layout": layout, "caller_layout": caller_layout}
        change |= {"reverse_channels": reverse_channels, "mean": numbers(mean), "scale": numbers(scale)}
        return self._then("with_preprocessing", {"inputs": [change]})

    def with_output_layout(self, output: str, layout: str, caller_layout: str) -> "Model":
        change = {"name": output, "layout": layout, "caller_layout": caller_layout}
        return self._then("with_preprocessing", {"outputs": [change]})

    def with_state(self, pairs: StatePairs) -> "Model":
        """Each key, an input or inner tensor, takes the value that its partner had one inference earlier.

        "auto" stands for cache_pairs().
        """
        if isinstance(pairs, str):
            if pairs != "auto":
                raise TypeError(f'expected "auto", a dict or a list of pairs, not {pairs!r}')
            pairs = self.cache_pairs()
        given = pairs.items() if isinstance(pairs, Mapping) else pairs
        return self._then("with_state", [StatePair(*pair)._asdict() for pair in given])

    def cache_pairs(self) -> list[StatePair]:
        """The inputs and outputs that are the key-value caches of an exported decoder, by their names and shapes."""
        return [StatePair(*pair) for pair in self._native.cache_pairs()]

    def with_recurrent_state(self, start_from_zeros: bool = True) -> "Model":
        """Every LSTM, GRU, RNN and loop goes on where the last inference left off."""
        return self._then("with_recurrent_state", start_from_zeros)

    def streaming(
        self,
        axis: int | Mapping[str, int],
        chunk: int | None = None,
        *,
        windows: Mapping[str, int] | None = None,
        length: int | None = None,
    ) -> "StreamingModel":
        """The form of a whole-sequence model that takes `chunk` frames at a time. `axis` may be given by input."""
        axes = axis.items() if isinstance(axis, Mapping) else [("", axis)]
        options = {"axes": [{"input": name, "axis": index} for name, index in axes], "chunk": chunk}
        form = self._then("streaming", {**options, "windows": dict(windows or {}), "length": length})
        streaming = StreamingModel(form._native, form._recipe)
        notify(streaming.info.assumptions)
        return streaming

    def save(
        self,
        path: FilePath,
        *,
        compress_to_fp16: bool = False,
        fuse: bool = True,
        name: str = "",
        target: str = "",
        opset: int | None = None,
    ) -> SaveReport:
        """Optimises the model and writes it as .onnx, or as OpenVINO IR for .xml.

        IR can be for the `target` "openvino-2022.3" or "openvino-2021.4", and ONNX of a given `opset`.
        """
        options = {"compress_to_fp16": compress_to_fp16, "fuse": fuse, "name": name, "target": target, "opset": opset}
        return self._native.save(os.fspath(path), options)

    def compile(self, device: str = "CPU", **options: Unpack[CompileOptions]) -> CompiledModel:
        compiled = CompiledModel(self._native, self._recipe, device, options)
        notify(compiled.notices)
        return compiled

    def write_operator_project(self, op: str, folder: FilePath = "") -> list[str]:
        """Starts a C++ and OpenCL extension for an operator, as `brink new-op` does. Returns the files."""
        tool = os.path.join(os.path.dirname(sys.executable), "brink")
        return self._native.write_operator_project(op, os.fspath(folder), tool if os.path.exists(tool) else "brink")

    def __getstate__(self) -> tuple[Any, ...]:
        return self._recipe.pack()

    def __setstate__(self, packed: tuple[Any, ...]) -> None:
        self._native, self._recipe = Recipe.unpack(packed)

    def __repr__(self) -> str:
        return f"<brink.{type(self).__name__} {self.path!r} {self._signature()}>"

    def _repr_html_(self) -> str:
        flops = self.flops
        facts = {
            "Operators": ", ".join(f"{count} {op}" for op, count in self.operator_counts.items()),
            "Weights": f"{self.weight_bytes:,} bytes",
            "Work": "unknown" if flops is None else f"{flops:,} FLOPs",
        }
        return self._card(f"{self.path} ({self.format})", facts.items())


class StreamingModel(Model):
    """A model with state that takes one chunk in each inference. Get one from Model.streaming()."""

    __module__ = "brink"

    @cached_property
    def info(self) -> StreamInfo:
        return self._native.stream_info()

    def compile(self, device: str = "CPU", **options: Unpack[CompileOptions]) -> CompiledStreamingModel:
        compiled = CompiledStreamingModel(self._native, self._recipe, device, options)
        notify(compiled.notices)
        return compiled

    def batch(self, capacity: int, device: str = "CPU", **options: Unpack[CompileOptions]) -> StreamBatch:
        """Compiles the model for up to `capacity` callers, which join and leave at any time and share each step."""
        native = _core.StreamBatch(self._native, capacity, device, native_options(self._native, options))
        notify(native.notices())
        return StreamBatch(native, capacity, self.info)


def load(source: Source, weights: Source | None = None, **options: Unpack[LoadOptions]) -> Model:
    """Reads ONNX, a frozen TensorFlow graph, TFLite or OpenVINO IR, from a file or from bytes, or a SavedModel folder.

    `weights` is for IR whose .bin does not lie beside its .xml.
    """
    plain = _recipe.plain_options(options)
    is_path = isinstance(source, str | os.PathLike)
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else "<bytes>"
    if weights is None:
        native, files = _recipe.read(path, None if is_path else _content(source), plain)
    else:
        beside = f"{os.path.splitext(os.path.basename(path))[0]}.bin"
        native, files = _recipe.read_files({path: _content(source), beside: _content(weights)}, plain)
    if weights is not None and native.format() != "OpenVINO IR":
        raise InvalidArgumentError(f"{path}: it is {native.format()}, and `weights` is only for OpenVINO IR")
    return Model(native, Recipe(path, files, plain))


def _content(source: Source) -> Any:
    if isinstance(source, str | os.PathLike):
        return _core.read_file(os.fspath(source))
    if not isinstance(source, bytes | bytearray | memoryview):
        raise TypeError(f"expected the path or the bytes of a model, not {type(source).__name__}")
    return bytes(source)


def as_model(model: Model | Source) -> Model:
    return model if isinstance(model, Model) else load(model)


def compile(
    model: Model | Source, device: str = "CPU", *, state: StatePairs | None = None, **options: Unpack[CompileOptions]
) -> CompiledModel:
    """Makes a model, or a model's file, ready to be called. `state` is as for Model.with_state().

    From a file, each weight is freed once it is packed. A Model keeps its own for as long as it lives.
    """
    loaded = as_model(model) if state is None else as_model(model).with_state(state)
    kind = CompiledStreamingModel if isinstance(loaded, StreamingModel) else CompiledModel
    compiled = kind(loaded._native, loaded._recipe, device, options, last=loaded is not model)
    notify(compiled.notices)
    return compiled


def convert(
    source: Source,
    path: FilePath,
    *,
    compress_to_fp16: bool = False,
    target: str = "",
    opset: int | None = None,
    **options: Unpack[LoadOptions],
) -> SaveReport:
    """Short for load() and save()."""
    return load(source, **options).save(path, compress_to_fp16=compress_to_fp16, target=target, opset=opset)


def stream(
    model: Model | Source,
    axis: int | Mapping[str, int],
    chunk: int | None = None,
    device: str = "CPU",
    **options: Unpack[CompileOptions],
) -> Stream:
    """Short for load(), streaming(), compile() and create_stream()."""
    return as_model(model).streaming(axis, chunk).compile(device, **options).create_stream()
