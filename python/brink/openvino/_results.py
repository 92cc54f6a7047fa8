"""What an inference gives back: its outputs and its counters."""

import enum
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from brink import InvalidArgumentError
from brink._options import Array
from brink.openvino._model import Output, Ports
from brink.results import Counter


class Results(Mapping[Output, Array]):
    """The outputs of an inference, by port, index or name."""

    def __init__(self, model: Ports, arrays: list[Array]):
        self._model, self._arrays = model, arrays

    def __getitem__(self, key: Any) -> Array:
        try:
            return self._arrays[key if isinstance(key, int) else self._model._index("output", key)]
        except (InvalidArgumentError, IndexError) as error:
            raise KeyError(key) from error

    def __iter__(self) -> Iterator[Output]:
        return iter(self._model.outputs)

    def __len__(self) -> int:
        return len(self._arrays)

    def names(self) -> tuple[set[str], ...]:
        return tuple(port.get_names() for port in self)

    def to_dict(self) -> dict[Output, Array]:
        return dict(zip(self, self._arrays, strict=True))

    def to_tuple(self) -> tuple[Array, ...]:
        return tuple(self._arrays)

    def __repr__(self) -> str:
        return repr(self.to_dict())


class ProfilingInfo:
    """One of brink's counters. The time is the mean over the request's inferences."""

    class Status(enum.Enum):
        NOT_RUN, OPTIMIZED_OUT, EXECUTED = range(3)

    NOT_RUN, OPTIMIZED_OUT, EXECUTED = Status

    def __init__(self, counter: Counter):
        has_run = counter.status == "executed"
        self.node_name, self.node_type = counter.name, counter.op
        self.status = self.Status.EXECUTED if has_run else self.Status.OPTIMIZED_OUT
        self.exec_type = f"{counter.kernel}_{counter.precision}" if has_run else "undef"
        self.real_time = timedelta(microseconds=counter.time_us)
        self.cpu_time = timedelta() if counter.device.startswith("GPU") else self.real_time
