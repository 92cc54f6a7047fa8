"""Text for the prompt and HTML for notebooks. Names from a model stay text."""

from collections.abc import Iterable, Sequence


def _escaped(value: object) -> str:
    from html import escape  # Its table of entities takes a millisecond to import.

    return escape("" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value))


def _rows(rows: Iterable[Iterable[object]], cell: str = "td") -> str:
    start, end = f'<{cell} style="text-align:left">', f"</{cell}>"
    return "".join(f"<tr>{''.join(start + _escaped(value) + end for value in row)}</tr>" for row in rows)


def table(records: Iterable[object], fields: Sequence[str], caption: str = "") -> str:
    body = _rows([getattr(record, field) for field in fields] for record in records)
    return f"<table><caption>{caption}</caption><thead>{_rows([fields], 'th')}</thead><tbody>{body}</tbody></table>"


def frame(page: str) -> str:
    """A whole page, whose styles and scripts stay apart from the notebook's."""
    style = "width:100%;height:40em;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{_escaped(page)}"></iframe>'


def card(title: str, *tables: Iterable[Iterable[object]]) -> str:
    return f"<b>{_escaped(title)}</b>" + "".join(f"<table>{_rows(rows)}</table>" for rows in tables)
