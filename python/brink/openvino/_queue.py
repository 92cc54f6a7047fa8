"""A pool of requests that run in the background."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import brink
from brink._compiled import cancelled_on_interrupt
from brink.openvino._compiled import CompiledModel, InferRequest


class AsyncInferQueue:
    """An error of an inference or of the callback is raised by the next call that waits."""

    def __init__(self, model: CompiledModel, jobs: int = 0):
        count = jobs or model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._requests = [InferRequest(model) for _ in range(count)]
        self._idle = list(range(count))
        self._changed = threading.Condition()
        self._errors: list[BaseException] = []
        # The requests that Ctrl-C has cancelled. The caller has had KeyboardInterrupt for them.
        self._interrupted: set[int] = set()
        self._callback: Callable[[InferRequest, Any], object] | None = None
        self.userdata: list[Any] = [None] * count

    def set_callback(self, callback: Callable[[InferRequest, Any], object]) -> None:
        self._callback = callback

    def _wait_until(self, idle: int) -> None:
        with cancelled_on_interrupt(request._request for request in self._requests):
            try:
                self._changed.wait_for(lambda: len(self._idle) >= idle)
            except KeyboardInterrupt:
                self._interrupted = set(range(len(self))) - set(self._idle)
                raise
        if self._errors:
            raise self._errors.pop(0)

    def get_idle_request_id(self) -> int:
        """The request that the next start_async() will use."""
        with self._changed:
            self._wait_until(1)
            index = self._idle[0]
        self._settle(index)
        return index

    def is_ready(self) -> bool:
        with self._changed:
            self._wait_until(0)
            return bool(self._idle)

    def start_async(self, inputs: Any = None, userdata: Any = None, share_inputs: bool = False) -> None:
        with self._changed:
            self._wait_until(1)
            index = self._idle.pop(0)
        request = self._requests[index]
        self.userdata[index], request._on_end = userdata, partial(self._on_end, index)
        try:
            request.start_async(inputs, share_inputs=share_inputs)
        except BaseException:
            self._release(index)
            raise

    def _on_end(self, index: int, error: brink.Error | None) -> None:
        try:
            if error:
                if not (isinstance(error, brink.CancelledError) and index in self._interrupted):
                    self._errors.append(error)
            elif self._callback:
                self._callback(self._requests[index], self.userdata[index])
        except BaseException as raised:
            self._errors.append(raised)
        self._release(index)

    def _release(self, index: int) -> None:
        with self._changed:
            self._requests[index]._on_end = None
            self._interrupted.discard(index)
            self._idle.append(index)
            self._changed.notify_all()

    def _settle(self, index: int) -> None:
        """A request turns idle just before its callback returns. Its error is among the queue's."""
        with contextlib.suppress(brink.Error):
            self._requests[index].wait()

    def wait_all(self) -> None:
        with self._changed:
            self._wait_until(len(self))
        for index in range(len(self)):
            self._settle(index)

    def __len__(self) -> int:
        return len(self._requests)

    def __getitem__(self, index: int) -> InferRequest:
        return self._requests[index]

    def __iter__(self) -> Iterator[InferRequest]:
        return iter(self._requests)
