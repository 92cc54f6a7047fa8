"""Private in OpenVINO too, but this is how its manual gives a model state."""

from collections.abc import Mapping

from brink.openvino._model import Model
from brink.openvino.passes import LowLatency2, MakeStateful


def apply_make_stateful_transformation(model: Model, param_res_names: Mapping[str, str]) -> None:
    MakeStateful(param_res_names).run_on_model(model)


def apply_low_latency_transformation(model: Model, use_const_initializer: bool = True) -> None:
    LowLatency2(use_const_initializer).run_on_model(model)
