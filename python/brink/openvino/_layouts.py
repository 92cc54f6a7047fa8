"""Moving between layouts."""

from brink import InvalidArgumentError
from brink.openvino._values import Layout


def axis_names(layout: Layout, rank: int) -> list[str]:
    """One for each axis, with "?" for those that have none."""
    names = layout._axes or ["..."]
    if "..." in names:
        gap = names.index("...")
        names = [*names[:gap], *["?"] * (rank - len(names) + 1), *names[gap + 1 :]]
    if len(names) != rank:
        raise InvalidArgumentError(f"the layout {layout} does not fit a tensor of {rank} axes")
    return names


def permutation(source: Layout, target: Layout, rank: int) -> list[int]:
    """The source's axis for each of the target's. Those that only one of the two names keep their order."""
    old, new = axis_names(source, rank), axis_names(target, rank)
    had, wanted = set(old) - {"?"}, set(new) - {"?"}
    if not (had <= wanted or wanted <= had):
        raise InvalidArgumentError(f"the layout {source} cannot become {target}: they name different axes")
    others = (axis for axis, name in enumerate(old) if name not in had & wanted)
    return [old.index(name) if name in had & wanted else next(others) for name in new]
