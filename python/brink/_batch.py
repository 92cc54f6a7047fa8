"""Streams that share each inference."""

from typing import Any, Self

from brink import _core
from brink._records import StreamInfo


class StreamBatch:
    """Several sequences that share each inference of a streaming model. Get one from StreamingModel.batch().

    Use it and its callers from one thread at a time. len() counts the callers.
    """

    __module__ = "brink"

    def __init__(self, native: _core.StreamBatch, capacity: int, info: StreamInfo):
        self._native = native
        self.capacity = capacity
        self.info = info

    def join(self) -> "Caller":
        """Starts a sequence. Raises InvalidArgumentError if the batch is full."""
        return Caller(self._native)

    def __len__(self) -> int:
        return self._native.size()

    def __reduce__(self) -> Any:
        raise TypeError("a batch cannot be pickled: pickle its StreamingModel, and make another from that")

    def __repr__(self) -> str:
        return f"<brink.StreamBatch of {len(self)} callers, with room for {self.capacity}>"


class Caller:
    """One sequence in a StreamBatch. Joined, the results of pull() and flush() are what a Stream of its own gives.

    It keeps its place until leave(), or the end of its `with` block.
    """

    __module__ = "brink"

    def __init__(self, native: _core.StreamBatch):
        self._native = native
        self._id = native.join()
        self._has_left = False

    def push(self, /, *inputs: Any, **named: Any) -> None:
        """Queues any number of frames. Push for every caller that has some, and then pull."""
        self._native.push(self._id, inputs, named)

    def pull(self) -> Any:
        """Returns the frames that are ready: an array, or a tuple of them. Other callers' chunks share the steps."""
        return self._native.pull(self._id)

    def flush(self) -> Any:
        """Ends the sequence and returns the rest. An output without a time axis is None until now."""
        return self._native.flush(self._id)

    def reset(self) -> None:
        """Starts another sequence."""
        self._native.reset(self._id)

    def leave(self) -> None:
        """Frees the place, and drops whatever has not been pulled."""
        if not self._has_left:
            self._native.leave(self._id)
            self._has_left = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.leave()
