"""Reading, compiling and saving."""

import io
import os
from collections.abc import Mapping
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import brink
from brink._drop_in import errors_in_words_of
from brink._options import FilePath
from brink.openvino import _config, _rt_info
from brink.openvino._compiled import CompiledModel, RuntimeModel
from brink.openvino._ir_ports import add_to_ir
from brink.openvino._model import Model
from brink.openvino._values import Dimension, PartialShape, Tensor, Type


def get_version() -> str:
    """Opens with the version of OpenVINO whose API this is, which scripts compare. The build is brink's."""
    return f"2026.5.0-0-brink-{brink.__version__}"


class Version(NamedTuple):
    description: str
    build_number: str = get_version()
    major: int = 2026
    minor: int = 5
    patch: int = 0


def _source(given: Any) -> Any:
    """A path, fixed against a later change of folder, or bytes."""
    if isinstance(given, Tensor):
        return given.data.tobytes() or None
    if isinstance(given, io.BytesIO):
        return given.getvalue()
    if isinstance(given, str) and given.lstrip().startswith(("<?xml", "<net")):
        return given.encode()
    return Path(given).absolute() if given and isinstance(given, str | os.PathLike) else given or None


class Core:
    def __init__(self) -> None:
        self._extensions: list[str] = []
        self._offload: list[str] = []
        # By device. Those under "" are for all.
        self._config: dict[str, dict[str, str]] = {}

    def get_available_devices(self) -> list[str]:
        return [device.name for device in brink.available_devices()]

    available_devices = property(get_available_devices)

    def add_extension(self, library_path: FilePath) -> None:
        """Takes a library that was written for brink."""
        name = Path(library_path).name.removeprefix("lib")
        if name.startswith("tensorflow_call_layer"):
            _config.notice(
                f"{library_path} is not loaded: brink itself hands the nodes that it lacks to their framework"
            )
            self._offload = ["auto"]
        elif name.startswith("cpu_extension"):
            _config.notice(f"{library_path} is not loaded: it is OpenVINO's own, and brink has its layers built in")
        else:
            self._extensions.append(str(Path(library_path).absolute()))

    @errors_in_words_of("openvino")
    def read_model(self, model: Any, weights: Any = None) -> Model:
        source, weights = _source(model), _source(weights)
        name = source.stem if isinstance(source, Path) else "model"
        # Scripts for IR pass the .bin that would lie beside any model.
        if isinstance(source, Path) and weights == source.with_suffix(".bin"):
            weights = None
        return Model(brink.load(source, weights, extensions=self._extensions, offload=self._offload), name)

    def _choose(
        self, device_name: str | None, config: Mapping[Any, Any] | None
    ) -> tuple[_config.Choice, dict[str, str]]:
        name = device_name or "AUTO"
        own = _config.as_text(config or {})
        kind = name.upper().partition(":")[0]
        priorities = {**self._config.get(kind, {}), **own}.get("MULTI_DEVICE_PRIORITIES", "")
        listed = _config.device_names(name) + _config.device_names(priorities) + ["CPU"] * (name.upper() == "AUTO")
        merged = {key: value for device in ("", *listed, kind) for key, value in self._config.get(device, {}).items()}
        return _config.choose(name, merged | own), merged | own

    def compile_model(
        self,
        model: Any,
        device_name: str | None = None,
        config: Mapping[Any, Any] | None = None,
        *,
        weights: Any = None,
    ) -> CompiledModel:
        loaded = model if isinstance(model, Model) else self.read_model(model, weights)
        return CompiledModel(
            loaded._with_extensions(self._extensions, self._offload), *self._choose(device_name, config)
        )

    def query_model(self, model: Model, device_name: str, config: Mapping[Any, Any] | None = None) -> dict[str, str]:
        """The device of each node that has one. One that is folded away counts as the first device's."""
        choice, _ = self._choose(device_name, config)
        report = model._with_extensions(self._extensions, self._offload)._brink.placement(
            choice.device, **choice.options
        )
        first = report.device.split(":")[-1].split(",")[0]
        return {node.name: node.device or first for node in report.nodes if node.status in ("placed", "folded")}

    def set_property(self, device_name: Any = "", properties: Any = None) -> None:
        """Takes a dict or one pair, after a device's name or alone."""
        if not isinstance(device_name, str):
            device_name, properties = "", device_name
        given = dict([properties]) if isinstance(properties, tuple) else properties
        self._config.setdefault(device_name.upper(), {}).update(_config.as_text(given))

    def _describe(self, device_name: str) -> str:
        devices = {device.name: device.description for device in brink.available_devices()}
        [name] = _config.device_names(device_name)
        if name not in devices:
            raise brink.InvalidArgumentError(f"there is no device {device_name!r}: brink has {', '.join(devices)}")
        return devices[name]

    def get_property(self, device_name: str, property: str) -> Any:
        known: dict[str, Any] = {
            "FULL_DEVICE_NAME": self._describe(device_name),
            "AVAILABLE_DEVICES": [""],
            "PERF_COUNT": "NO",
            "PERFORMANCE_HINT": "LATENCY",
            "NUM_STREAMS": "1",
            "INFERENCE_NUM_THREADS": "0",
            **self._config.get("", {}),
            **self._config.get(device_name.upper(), {}),
        }
        return _config.look_up(known, property)

    def get_versions(self, device_name: str) -> dict[str, Version]:
        return {name: Version(self._describe(name)) for name in _config.device_names(device_name)}


def compile_model(model: Any, device_name: str = "AUTO", config: Mapping[Any, Any] | None = None) -> CompiledModel:
    return Core().compile_model(model, device_name, config)


def _is_shape(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return not value or any(isinstance(size, Integral | Dimension) for size in value)
    return isinstance(value, PartialShape)


def _is_one_input(value: Any) -> bool:
    """A name, a shape, a type, or a sequence with no more than one of each."""
    if _is_shape(value) or not isinstance(value, list | tuple):
        return True
    if any(isinstance(part, list | tuple) and not _is_shape(part) for part in value):
        return False
    names, shapes = sum(isinstance(part, str) for part in value), sum(map(_is_shape, value))
    return max(names, shapes, len(value) - names - shapes) <= 1


def _choose_inputs(model: Model, given: Any) -> None:
    """An input without a name is meant by its position."""
    if isinstance(given, Mapping):
        given = [
            (name, one) if _is_shape(one) or not isinstance(one, tuple) else (name, *one) for name, one in given.items()
        ]
    shapes, types = {}, {}
    for index, one in enumerate([given] if _is_one_input(given) else given):
        parts = [one] if _is_shape(one) or not isinstance(one, list | tuple) else one
        name = model.input(next((part for part in parts if isinstance(part, str)), index))._name
        for part in parts:
            if _is_shape(part):
                shapes[name] = part
            elif not isinstance(part, str):
                types[name] = Type(part)
    if shapes:
        model.reshape(shapes)
    for name, type in types.items():
        if type is not model.input(name).get_element_type():
            model._change(partial(brink.Model.with_preprocessing, input=name, dtype=type.to_dtype()))


def convert_model(
    input_model: Any,
    input: Any = None,
    output: Any = None,
    example_input: Any = None,
    *,
    verbose: bool = False,
    share_weights: bool = True,
) -> Model:
    """Takes a model's file, or a torch.nn.Module with `example_input`. `input` gives names, shapes and types."""
    if hasattr(input_model, "forward"):
        from brink.torch import export

        if example_input is None:
            raise brink.InvalidArgumentError("a PyTorch module needs example_input")
        model = Model(brink.load(export(input_model, example_input, open_axes="all")), type(input_model).__name__)
    else:
        model = Core().read_model(input_model)
    if output is not None:
        model._redo({**model._options, "outputs": [output] if isinstance(output, str) else list(output)}, ())
        model._listed = ()
    if input is not None and input != []:
        _choose_inputs(model, input)
    return model


@errors_in_words_of("openvino")
def save_model(model: "Model | RuntimeModel", output_model: FilePath, compress_to_fp16: bool = True) -> None:
    if isinstance(model, RuntimeModel):
        return model.serialize(output_model)
    for side, name in model._host_steps:
        raise brink.UnsupportedError(
            f"{output_model}: the {side} {name!r} is resized or converted outside the model, which cannot be saved\n"
            "  hint: save the model before PrePostProcessor.build()"
        )
    is_ir = Path(output_model).suffix.lower() == ".xml"
    rt_info = None if model.rt_info == _rt_info.of_model(model._as_read) else model.rt_info
    if not is_ir and (model._names or rt_info is not None):
        raise brink.UnsupportedError(
            f"{output_model}: only IR can keep new names of ports, or new rt_info\n  hint: save it as .xml"
        )
    Path(output_model).parent.mkdir(parents=True, exist_ok=True)
    model._brink.save(output_model, compress_to_fp16=compress_to_fp16)
    layouts = {(p._side, p._name): model._layout(p._side, p._name) for p in model.inputs + model.outputs}
    named = {key: one for key, one in layouts.items() if not one.empty}
    if is_ir and (named or model._names or rt_info is not None):
        add_to_ir(output_model, named, model._names, rt_info)


def serialize(model: "Model | RuntimeModel", xml_path: FilePath, bin_path: FilePath = "") -> None:
    beside = Path(xml_path).with_suffix(".bin")
    if isinstance(model, Model) and bin_path and Path(bin_path).absolute() != beside.absolute():
        raise brink.UnsupportedError(f"{bin_path}: brink writes the weights beside the model, as {beside}")
    save_model(model, xml_path, compress_to_fp16=False)
