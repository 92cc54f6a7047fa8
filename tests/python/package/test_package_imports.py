"""The package's modules import each other without a cycle, and keep their public names."""

import ast
import graphlib
import pickle
import typing

import pytest

import brink
from support import ROOT


def imports_in(package):
    """For each module, those of the package that it imports anywhere: in a function and for type checkers too."""
    paths = {path: path.relative_to(package.parent).with_suffix("").parts for path in package.rglob("*.py")}
    modules = {".".join(parts).removesuffix(".__init__"): path for path, parts in paths.items()}
    compiled = {f"{package.name}.{stub.stem}" for stub in package.glob("*.pyi")}

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = ".".join([*paths[path][: -node.level], *filter(None, [node.module])])
                names = (f"{source}.{alias.name}" for alias in node.names)
                yield from (name if name in modules or name in compiled else source for name in names)

    return {name: modules.keys() & imported(path) for name, path in modules.items()}


def test_no_import_closes_a_cycle():
    imports = imports_in(ROOT / "python/brink")
    assert "brink._compiled" in imports["brink._model"]
    graphlib.TopologicalSorter(imports).prepare()


@pytest.mark.parametrize(
    "source",
    [
        "import loop.upper",
        "import loop",
        "from loop import NAME",
        "def late():\n    from loop import upper",
        "if TYPE_CHECKING:\n    from loop.upper import NAME",
        "class Late:\n    def method(self):\n        from . import upper",
        "from .upper import NAME",
    ],
)
def test_a_cycle_is_found_wherever_it_hides(tmp_path, source):
    (package := tmp_path / "loop").mkdir()
    (package / "__init__.py").write_text("from loop.upper import NAME")
    (package / "upper.py").write_text("from loop import lower")
    (package / "lower.py").write_text("import os")
    graphlib.TopologicalSorter(imports_in(package)).prepare()
    (package / "lower.py").write_text(source)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports_in(package)).prepare()


def test_records_pickle_by_their_public_name():
    for name in brink.results.__all__:
        record = getattr(brink.results, name)
        assert pickle.dumps(record, 0).startswith(f"cbrink.results\n{name}\n".encode())
    assert typing.get_type_hints(brink.results.QuantizeResult)["model"] is brink.Model
