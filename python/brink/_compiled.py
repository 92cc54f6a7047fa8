"""Running a model: compiled models, requests and streams."""

import atexit
import contextlib
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

from brink import _core, _display, _samples
from brink._errors import CancelledError, Error, InvalidArgumentError
from brink._options import Array, CompileOptions, FilePath, refuse_unknown
from brink._recipe import Recipe
from brink._records import Counters, StreamInfo, TensorInfo


def native_options(model: _core.Model, options: CompileOptions) -> dict[str, Any]:
    refuse_unknown(options, CompileOptions.__annotations__)
    settings = options.get("settings") or {}
    affinity = options.get("affinity") or {}
    return {
        **options,
        "settings": {key: str(value) for key, value in settings.items()},
        "affinity": affinity if isinstance(affinity, Mapping) else _core.read_affinity(os.fspath(affinity)),
        "calibration": _samples.reader(options.get("calibration"), model.inputs()),
    }


class Ports:
    """The tensors at the boundary of a model, compiled or not."""

    _native: _core.Model | _core.CompiledModel

    @cached_property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return tuple(self._native.inputs())

    @cached_property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return tuple(self._native.outputs())

    @cached_property
    def states(self) -> tuple[TensorInfo, ...]:
        return tuple(self._native.states())

    def _signature(self) -> str:
        inputs, outputs = (", ".join(f"{port.name}: {port}" for port in ports) for ports in (self.inputs, self.outputs))
        return f"({inputs}) -> ({outputs})"

    def _card(self, title: str, facts: Iterable[tuple[str, object]]) -> str:
        kinds = {"Input": self.inputs, "Output": self.outputs, "State": self.states}
        return _display.card(title, ((kind, port.name, port) for kind, ports in kinds.items() for port in ports), facts)


class CompiledModel(Ports):
    """A model made ready for one device. Get one from compile().

    Inputs are given by position, by keyword, or as one dict by name or index. Any number of threads may call a model
    that has no state. A model with state keeps it in `request`, from call to call.
    """

    __module__ = "brink"
    _native: _core.CompiledModel

    def __init__(self, model: _core.Model, recipe: Recipe, device: str, options: CompileOptions, last: bool = False):
        """`last` says that nothing else will use `model`, so that each weight can be freed once it is packed."""
        if "calibration" in options:
            options["calibration"] = _samples.rereadable(options["calibration"])
        self._recipe, self._options = recipe, options
        self._native = model.compile(device, native_options(model, options), last)
        # The model's own request while no call has it, and the others of calls that have overlapped.
        self._idle: list[_core.Request] = []
        self._spare: list[_core.Request] = []

    @property
    def device(self) -> str:
        return self._native.device()

    @property
    def notices(self) -> list[str]:
        """What the devices want you to know. compile() has also given each as a Notice warning."""
        return self._native.notices()

    @cached_property
    def request(self) -> "Request":
        """The request that calls use, which has their state and counters. Calls that overlap get others."""
        request = Request(None, self._native.create_request())
        self._idle.append(request._native)
        return request

    def create_request(self) -> "Request":
        """A request with its own state. It costs no copy of the weights."""
        return Request(self, self._native.create_request())

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Returns the output, or a tuple if there are several."""
        request, home = self._borrow()
        try:
            return request.run(inputs, named, True, False)
        finally:
            home.append(request)

    def infer(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """Returns the outputs by name."""
        request, home = self._borrow()
        try:
            return request.run(inputs, named, True, True)  # type: ignore[no-any-return]
        finally:
            home.append(request)

    def _borrow(self) -> tuple[_core.Request, list[_core.Request]]:
        """A request, and the list that it goes back to."""
        if not self._idle:
            _ = self.request
        try:
            return self._idle.pop(), self._idle
        except IndexError:
            pass
        if self.states:
            raise InvalidArgumentError(
                f"{self._recipe.path}: the model has state, and another thread is calling it\n"
                "  hint: give each thread its own create_request()"
            )
        try:
            return self._spare.pop(), self._spare
        except IndexError:
            spare = self._native.create_request()
        if self._options.get("seed") is not None:
            spare.set_seed(
                int.from_bytes(os.urandom(7))
            )  # Or it would repeat the numbers of the call that it overlaps.
        return spare, self._spare

    def __getstate__(self) -> tuple[Any, ...]:
        state = self.request.get_states() if "request" in vars(self) else {}
        return self._recipe.pack(), self.device, self._options, state

    def __setstate__(self, packed: tuple[Any, ...]) -> None:
        recipe, device, options, state = packed
        CompiledModel.__init__(self, *Recipe.unpack(recipe), device, options, last=True)
        if state:
            self.request.set_states(state)

    def __repr__(self) -> str:
        return f"<brink.{type(self).__name__} {self._recipe.path!r} on {self.device} {self._signature()}>"

    def _repr_html_(self) -> str:
        return self._card(f"{self._recipe.path} on {self.device}", (("Note", line) for line in self.notices))


class Request:
    """One line of inferences, with its own inputs, state and counters. Use it from one thread at a time.

    An input that a call leaves out is the array that was given last, as that is by then.
    """

    __module__ = "brink"

    def __init__(self, compiled: CompiledModel | None, native: _core.Request):
        # A model's own request does not point back at it, so that dropping the model frees the weights at once.
        self._compiled, self._native = compiled, native
        self._callback_error: BaseException | None = None

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Returns the output, or a tuple if there are several."""
        return self._native.run(inputs, named, False, False)

    def infer(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """Returns the outputs by name."""
        return self._native.run(inputs, named, False, True)  # type: ignore[no-any-return]

    def set_inputs(self, /, *inputs: Any, **named: Any) -> None:
        self._native.set_inputs(inputs, named)

    @property
    def outputs(self) -> dict[str, Array]:
        """The results of the last inference."""
        return self._native.outputs()

    def start(
        self, /, *inputs: Any, callback: Callable[["Request", Error | None], object] | None = None, **named: Any
    ) -> None:
        """Starts an inference on another thread. Leave the input arrays unchanged until it has ended.

        That thread then calls `callback` with the request and with the error or None. It may start the request again.
        """

        def on_done(error: Error | None) -> None:
            try:
                if callback:
                    callback(self, error)
            except BaseException as raised:
                self._callback_error = raised

        if not _Exit.has_begun:
            self._native.start(inputs, named, callback and on_done)
            _Exit.started.add(self)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for the inference and its callback, and raises what either raised. False if `timeout` seconds pass.

        Ctrl-C cancels the inference.
        """
        try:
            has_ended = self._native.wait(timeout)
        except Error:
            self._raise_callback_error()
            raise
        if has_ended:
            self._raise_callback_error()
        return has_ended

    def _raise_callback_error(self) -> None:
        error, self._callback_error = self._callback_error, None
        if error:
            raise error

    def cancel(self) -> None:
        """From any thread: a running inference stops before its next step, and raises CancelledError."""
        self._native.cancel()

    def get_state(self, name: str) -> Array:
        """A copy of one state."""
        return self._native.get_state(name)

    def set_state(self, name: str, value: Any) -> None:
        self._native.set_states({name: value})

    def get_states(self) -> dict[str, Array]:
        """A copy of every state, which any request of the same model takes, on any device."""
        return self._native.get_states()

    def set_states(self, values: Mapping[str, Any]) -> None:
        """If one is refused, none changes."""
        self._native.set_states(values)

    def reset_state(self, name: str | None = None) -> None:
        """One state, or else all."""
        self._native.reset_state(name)

    def state_length(self, name: str | None = None) -> int:
        """How much a growing state holds along its axis: one, or else the longest of those that calls append to."""
        return self._native.state_length(name)

    def truncate_state(self, length: int, name: str | None = None) -> None:
        """Keeps the first `length` positions of one growing state, or else of all those that calls append to."""
        self._native.truncate_state(length, name)

    def copy_state_from(self, source: "Request") -> None:
        """Takes every state of another request of the same model, on any device."""
        if not isinstance(source, Request):
            raise TypeError(f"expected a Request, not {type(source).__name__}")
        self._native.copy_state_from(source._native)

    def save_state(self, path: FilePath) -> None:
        self._native.save_state(os.fspath(path))

    def load_state(self, path: FilePath) -> None:
        self._native.load_state(os.fspath(path))

    def set_seed(self, seed: int) -> None:
        """Starts the model's random numbers anew. Each call draws others, and one seed gives one series of them."""
        self._native.set_seed(seed)

    def release_memory(self) -> None:
        """Gives back the working memory that the largest inputs so far needed. The next call takes what it needs."""
        self._native.release_memory()

    def counters(self) -> Counters:
        """The mean time of each step since reset_counters(). Needs compile(counters=True)."""
        return Counters(self._native.counters())

    def reset_counters(self) -> None:
        self._native.reset_counters()

    def __getstate__(self) -> tuple[Any, ...]:
        if self._compiled is None:
            raise TypeError("this request belongs to its model: pickle the model, which takes the state along")
        return self._compiled, self.get_states()

    def __setstate__(self, packed: tuple[Any, ...]) -> None:
        compiled, state = packed
        Request.__init__(self, compiled, compiled._native.create_request())
        self.set_states(state)


@contextlib.contextmanager
def cancelled_on_interrupt(requests: Iterable[Request]) -> Iterator[None]:
    """For a wait on several requests, which Ctrl-C ends as it ends Request.wait()."""
    try:
        yield
    except KeyboardInterrupt:
        for request in requests:
            request.cancel()
        raise


class _Exit:
    """Inferences in the background end, with their callbacks, while the interpreter is still whole.

    After Ctrl-C they are cancelled, and not waited out.
    """

    has_begun = False
    started: ClassVar[weakref.WeakSet[Request]] = weakref.WeakSet()

    @staticmethod
    def wait() -> None:
        _Exit.has_begun = True
        requests = list(_Exit.started)
        is_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        for request in requests:
            try:
                if is_interrupted:
                    request.cancel()
                request.wait()
            except CancelledError:
                continue
            except KeyboardInterrupt:
                is_interrupted = True
            except Exception:  # Nobody waited for it, so nobody has seen it.
                sys.excepthook(*sys.exc_info())


atexit.register(_Exit.wait)
os.register_at_fork(after_in_child=_Exit.started.clear)


class CompiledStreamingModel(CompiledModel):
    """A StreamingModel made ready for one device. Any number of streams share it."""

    __module__ = "brink"

    @cached_property
    def info(self) -> StreamInfo:
        return self._native.stream_info()

    def create_stream(self) -> "Stream":
        return Stream(self)


class Stream:
    """One sequence on its way through a model. Joined, the results of push() and flush() are the whole model's."""

    __module__ = "brink"

    def __init__(self, compiled: CompiledStreamingModel):
        self.compiled = compiled
        self._native = compiled._native.create_stream()

    @property
    def info(self) -> StreamInfo:
        return self.compiled.info

    def push(self, /, *inputs: Any, **named: Any) -> Any:
        """Takes any number of frames, and returns those that have become ready: an array, or a tuple of them."""
        return self._native.push(inputs, named)

    __call__ = push

    def flush(self) -> Any:
        """Ends the sequence and returns the rest. An output without a time axis is None until now."""
        return self._native.flush()

    def reset(self) -> None:
        """Starts another sequence."""
        self._native.reset()

    def snapshot(self) -> dict[str, Array]:
        """A copy of all that the stream remembers, without the model."""
        return self._native.snapshot()

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Goes on from a snapshot of a stream with the same model and options, on any device."""
        self._native.restore(snapshot)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.compiled, self.snapshot()

    def __setstate__(self, packed: tuple[Any, ...]) -> None:
        Stream.__init__(self, packed[0])
        self.restore(packed[1])

    def __repr__(self) -> str:
        return f"<brink.Stream of {self.compiled!r}>"

    def _repr_html_(self) -> str:
        return self.compiled._repr_html_()
