"""Checking, timing and quantising models."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Unpack

from brink import _core, _samples
from brink._compiled import CompiledModel, native_options
from brink._errors import InvalidArgumentError, notify
from brink._model import Model, Source, as_model, compile
from brink._options import Array, CompileOptions, FilePath, Samples, listed
from brink.results import Benchmark, CheckResult, QuantizeResult, QuantizeWeightsResult, TensorInfo

# What an open size other than the batch becomes where only the values matter.
_OPEN_SIZE = 64


def _noise(inputs: Sequence[TensorInfo], open_size: int | None) -> tuple[Array, ...]:
    """Floats in [0, 1), bytes over their whole range, and 0 or 1 in other integers, which are often indices."""
    import numpy.random

    generator = numpy.random.default_rng(0)
    batches = {port.shape[0] for port in inputs if port.shape and len(port.shape) > 1} - {"?"}
    arrays = []
    for port in inputs:
        sizes = [
            size if isinstance(size, int) else 1 if size in batches or (axis == 0 and rank > 1) else open_size
            for rank in [len(port.shape or ())]
            for axis, size in enumerate(port.shape or ())
        ]
        if port.shape is None or None in sizes:
            raise InvalidArgumentError(
                f"input '{port.name}' is {port}, and its sizes are needed\n  hint: give inputs, or use with_shapes()"
            )
        values = generator.random([size for size in sizes if size is not None])
        if "f" not in port.type:
            values = (values * (256 if port.type in ("u8", "i8") else 2)).astype(int)
        arrays.append(values.astype(port.dtype))
    return tuple(arrays)


def _chosen_samples(model: Model, inputs: Any, samples: Samples | None, notes: list[str]) -> _samples.Reader | None:
    if inputs is not None and samples is not None:
        raise InvalidArgumentError("give `inputs` for one inference or `samples` for several, not both")
    if inputs is None and samples is None:
        inputs = _noise(model.inputs, _OPEN_SIZE)
        notes.append("no inputs are given, so they are seeded noise")
    return _samples.reader([inputs] if samples is None else samples, model.inputs)


def _side(model: Model, device: str, options: CompileOptions, mapping: FilePath | None = None) -> dict[str, Any]:
    native = native_options(model._native, options)
    return {"model": model._native, "device": device, "options": native, "mapping": mapping and os.fspath(mapping)}


def check(
    model: Model | Source,
    device: str = "CPU",
    *,
    inputs: Any = None,
    samples: Samples | None = None,
    reference: Model | Source | Mapping[str, Any] | None = None,
    reference_device: str = "REFERENCE",
    reference_options: CompileOptions | None = None,
    mapping: FilePath | None = None,
    reference_mapping: FilePath | None = None,
    layers: str | Sequence[str] = (),
    inside_every_step: bool = False,
    tolerance: float | None = None,
    min_snr_db: float | None = None,
    timed_inferences: int = 0,
    **options: Unpack[CompileOptions],
) -> CheckResult:
    """Compares every layer with a reference, and names the first that is at fault.

    The reference is the same model on `reference_device`, another model there, or a dump: arrays by tensor name, in a
    dict or an .npz file. It runs on `inputs` (an array, a tuple or a dict), on `samples`, on the dump's, or on noise.
    """
    tested, notes = as_model(model), list[str]()
    other: Any = reference
    if isinstance(other, str | os.PathLike) and os.fspath(other).lower().endswith(".npz"):
        other = _samples.load_arrays(other)
    is_dump = isinstance(other, Mapping)
    if not is_dump:
        other_model = tested if other is None else as_model(other)
        other = _side(other_model, reference_device, reference_options or {}, reference_mapping)
    from_dump = is_dump and inputs is None and samples is None
    reader = None if from_dump else _chosen_samples(tested, inputs, samples, notes)
    limits = {"layers": listed(layers), "inside_every_step": inside_every_step, "tolerance": tolerance}
    limits |= {"min_snr_db": min_snr_db, "timed_inferences": timed_inferences}
    result = _core.check(_side(tested, device, options, mapping), other, is_dump, reader, limits)
    notify([*notes, *result.notices, *result.warnings])
    return result


def record_dump(
    model: Model | Source,
    device: str = "CPU",
    *,
    inputs: Any = None,
    samples: Samples | None = None,
    layers: str | Sequence[str] = (),
    inside_every_step: bool = False,
    **options: Unpack[CompileOptions],
) -> dict[str, Array]:
    """The inputs, outputs, states and every tensor that survives fusion, for check() or numpy.savez()."""
    tested, notes = as_model(model), list[str]()
    reader = _chosen_samples(tested, inputs, samples, notes)
    wanted = {"layers": listed(layers), "inside_every_step": inside_every_step}
    dump, notices = _core.record_dump(_side(tested, device, options), reader, wanted)
    notify([*notes, *notices])
    return dump


def benchmark(
    model: CompiledModel | Model | Source,
    inputs: Any = None,
    *,
    seconds: float = 0,
    iterations: int = 0,
    requests: int = 1,
    asynchronous: bool = False,
    batch: int = 1,
    progress: Callable[[float], object] | None = None,
) -> Benchmark:
    """Times a model, with no Python in the loop, until it has reached both `seconds` and `iterations`, or for 5 s.

    `inputs` is an array, a tuple or a dict; by default seeded noise. `batch` is the samples in one inference.
    """
    compiled = model if isinstance(model, CompiledModel) else compile(model)
    if inputs is None:
        inputs = _noise(compiled.inputs, None)
        notify(["no inputs are given, so they are seeded noise"])
    options = {"seconds": seconds, "iterations": iterations, "requests": requests, "asynchronous": asynchronous}
    arrays = _samples.in_order(inputs, compiled.inputs)
    return _core.benchmark(compiled._native, arrays, {**options, "batch": batch}, progress)


def quantize(
    model: Model | Source,
    calibration: Samples,
    *,
    bits: int = 8,
    ranges: Literal["least_error", "min_max", "percentile"] = "least_error",
    percentile: float | None = None,
    per_channel: bool = True,
    bias_correction: bool = True,
    symmetric: bool = False,
    power_of_two: bool = False,
    layer_bits: Mapping[str, int] | None = None,
    target_snr_db: float | None = None,
    u8_inputs: bool = False,
    threads: int = 0,
    progress: Callable[[str, float], object] | None = None,
) -> QuantizeResult:
    """Post-training quantisation. The result's `model` is ready to compile or to save."""
    if percentile is not None and ranges != "percentile":
        raise InvalidArgumentError('`percentile` has no effect without ranges="percentile"')
    source = as_model(model)
    options = {
        "bits": bits,
        "ranges": ranges,
        "percentile": percentile,
        "per_channel": per_channel,
        "bias_correction": bias_correction,
        "symmetric": symmetric,
        "power_of_two": power_of_two,
        "layer_bits": layer_bits,
        "target_snr_db": target_snr_db,
        "u8_inputs": u8_inputs,
        "threads": threads,
    }
    native, *rest = _core.quantize(source._native, _samples.reader(calibration, source.inputs), options, progress)
    result = QuantizeResult(Model(native, source._recipe.restarted(native)), *rest)
    notify(result.warnings)
    if not result.reaches_target:
        notify([f"the target of {target_snr_db} dB is out of reach, so the model has 16 bits throughout"])
    return result


def quantize_weights(
    model: Model | Source,
    bits: int = 4,
    *,
    block_size: int = 32,
    symmetric: bool = False,
    layer_bits: Mapping[str, int] | None = None,
    threads: int = 0,
    progress: Callable[[float], object] | None = None,
) -> QuantizeWeightsResult:
    """Rounds the large weights of matrix products and embedding tables in blocks. It needs no samples."""
    source = as_model(model)
    options = {
        "bits": bits,
        "block_size": block_size,
        "symmetric": symmetric,
        "layer_bits": layer_bits,
        "threads": threads,
    }
    native, *rest = _core.quantize_weights(source._native, options, progress)
    return QuantizeWeightsResult(Model(native, source._recipe.restarted(native)), *rest)
