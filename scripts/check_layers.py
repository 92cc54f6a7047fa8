"""Checks that every #include follows the layers that CMakeLists.txt declares."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYER = re.compile(r"^brink_layer\((\w+)[^)]*?USES([^)]*)\)", re.MULTILINE)
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"')
# What each may include besides the public headers.
FRONT_ENDS = {"cli": ("base",), "integrations": ("base", "delegation"), "python": ("base", "delegation")}


def visible_layers(cmake: str) -> dict[str, set[str]]:
    """For each layer, itself and all that it uses, directly or not. A layer is declared after those that it uses."""
    visible: dict[str, set[str]] = {}
    for name, uses in LAYER.findall(cmake):
        visible[name] = {name}.union(*(visible.get(used.removeprefix("brink_"), ()) for used in uses.split()))
    return visible


def may_include(file: tuple[str, ...], header: tuple[str, ...], visible: dict[str, set[str]]) -> bool:
    if header[0] not in visible:
        return ".." not in header
    if file[0] != "src":
        return header[0] in FRONT_ENDS.get(file[0], ())
    if file[1] == header[0] == "formats" and len(file) > 3 and len(header) > 2:
        return header[1] in (file[2], "common")
    return header[0] in visible[file[1]]


def violations(root: Path) -> Iterator[str]:
    visible = visible_layers((root / "CMakeLists.txt").read_text())
    for path in sorted(
        path for folder in ("include", "src", "cli", "integrations", "python") for path in (root / folder).rglob("*")
    ):
        if path.suffix not in (".h", ".cpp"):
            continue
        file = path.relative_to(root)
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if (found := INCLUDE.match(line)) and not may_include(file.parts, Path(found[1]).parts, visible):
                yield f"{file}:{number}: its layer may not include {found[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parents[1])) or None)
