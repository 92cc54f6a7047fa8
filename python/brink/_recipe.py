"""How a model came to be, so that another process can make the very same one. This is what a pickle holds."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from brink import _core, _operators
from brink._errors import FileError, UnsupportedError
from brink._large_file import LargeFile
from brink._options import Array, Input, LoadOptions, listed, numbers, refuse_unknown, sizes

PICKLE_VERSION = 1

Files = dict[str, Any]
"""The model's file, and then its weight files by their paths from the model's folder: buffers or LargeFiles."""


def bytes_of(file: Any) -> Array:
    return file.read() if isinstance(file, LargeFile) else np.frombuffer(file, np.uint8)


def require_version(version: int) -> None:
    if version != PICKLE_VERSION:
        raise UnsupportedError(
            f"the pickle has version {version}, and this brink reads {PICKLE_VERSION}\n"
            "  hint: install the same brink in both places"
        )


def plain_options(options: LoadOptions) -> dict[str, Any]:
    """The keywords of load() in one form that pickles."""
    refuse_unknown(options, LoadOptions.__annotations__)
    given = options.get("inputs", ())
    choices: list[Any] = listed(given, str | Input)
    if isinstance(given, Mapping):
        choices = [Input(name, shape) for name, shape in given.items()]
    extensions: list[Any] = listed(options.get("extensions", ()), (str, os.PathLike, Callable))
    return {
        "inputs": [
            {"name": name, "shape": sizes(shape), "dtype": dtype, "frozen": numbers(frozen)}
            for name, shape, dtype, frozen in (one if isinstance(one, Input) else Input(one) for one in choices)
        ],
        "outputs": listed(options.get("outputs", ())),
        "extensions": [one if callable(one) else os.path.join(os.getcwd(), one) for one in extensions],
        "offload": listed(options.get("offload", ())),
        "offload_python": os.fspath(options.get("offload_python", "")),
        "offload_timeout": options.get("offload_timeout"),
        "signature": options.get("signature"),
        "tags": listed(options.get("tags", ())),
    }


def read(path: str, content: Any, options: Mapping[str, Any]) -> tuple[_core.Model, Files]:
    """From `content`, or from the file if that is None."""
    extensions = [_operators.describe(one) if callable(one) else one for one in options["extensions"]]
    native = {**options, "extensions": extensions, "offload_python": options["offload_python"] or sys.executable}
    model, found = _core.read_model(path, None if content is None else bytes_of(content), native)
    opened: Files = {name: LargeFile(name, file) if isinstance(file, list) else file for name, file in found.items()}
    if content is None:
        path = next(iter(opened))  # That of a SavedModel is a file in the folder.
    main = opened.pop(path, content)
    folder = os.path.dirname(path) or "."
    return model, {path: main, **{os.path.relpath(name, folder): data for name, data in opened.items()}}


def read_files(files: Files, options: Mapping[str, Any]) -> tuple[_core.Model, Files]:
    (path, content), *weights = files.items()
    if not weights:
        return read(path, content, options)
    import tempfile
    from pathlib import Path

    with tempfile.TemporaryDirectory(prefix="brink-") as folder:
        for name, data in [(Path(path).name, content), *weights]:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(bytes_of(data).data)
        return read(str(Path(folder, Path(path).name)), None, options)


def _are_unchanged(files: Files) -> bool:
    (path, content), *weights = files.items()
    named = [(path, content), *((os.path.join(os.path.dirname(path), name), data) for name, data in weights)]
    try:
        return all(
            data.is_at(name) if isinstance(data, LargeFile) else np.array_equal(bytes_of(data), _core.read_file(name))
            for name, data in named
        )
    except FileError:
        return False


def read_again(files: Files, options: Mapping[str, Any]) -> tuple[_core.Model, Files]:
    """From the files on the disk if they are still these, and else from what is kept of them."""
    if _are_unchanged(files):
        result = read(next(iter(files)), None, options)
        if _are_unchanged(files):
            return result
    return read_files(files, options)


class Recipe(NamedTuple):
    path: str
    source: Files | _core.Model
    """A model that no file holds, such as a quantised one, is written when it is pickled."""
    options: Mapping[str, Any]
    steps: tuple[tuple[str, Any], ...] = ()
    """Each is a method of the binding's Model, and its argument."""

    def then(self, method: str, argument: Any) -> "Recipe":
        return self._replace(steps=(*self.steps, (method, argument)))

    def restarted(self, model: _core.Model) -> "Recipe":
        return Recipe(self.path, model, {**self.options, "inputs": [], "outputs": [], "signature": None, "tags": []})

    def pack(self) -> tuple[Any, ...]:
        files = self.source if isinstance(self.source, dict) else self._written(self.source)
        arrays = {name: bytes_of(data) for name, data in files.items()}
        return PICKLE_VERSION, self.path, arrays, self.options, self.steps

    @staticmethod
    def unpack(packed: tuple[Any, ...]) -> tuple[_core.Model, "Recipe"]:
        require_version(packed[0])
        _, path, files, options, steps = packed
        model, files = read_files(files, options)
        recipe = Recipe(path, files, options, steps)
        return recipe._changed(model), recipe

    def remade(self) -> _core.Model:
        """The very same model, for one who has not kept it."""
        return self._changed(read_again(self.source, self.options)[0] if isinstance(self.source, dict) else self.source)

    def _changed(self, model: _core.Model) -> _core.Model:
        for method, argument in self.steps:
            model = getattr(model, method)(argument)
        return model

    def _written(self, model: _core.Model) -> Files:
        import tempfile
        from pathlib import Path

        with tempfile.TemporaryDirectory(prefix="brink-") as folder:
            # ONNX has no state.
            name = Path(self.path).stem + (".xml" if model.states() else ".onnx")
            written = model.save(str(Path(folder, name)), {}).files
            return {Path(path).name: _core.read_file(path) for path in written}
