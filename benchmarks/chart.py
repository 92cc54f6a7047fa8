"""Draws the speed-ups in the tables of docs/benchmarks.md: python -m benchmarks.chart"""

import math
from html import escape
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs/benchmarks.md"
CHART = PAGE.with_name("benchmarks.svg")

_ROW_HEIGHT = 15
_PARITY_X = 340
_DOUBLING_WIDTH = 100


def speedups(page: str) -> dict[str, dict[str, float]]:
    """By heading and model, over the fastest peer. Of two figures in a cell it takes the last, the median."""
    groups: dict[str, dict[str, float]] = {}
    heading, columns = "", list[int]()
    for line in page.splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if line.startswith("#"):
            heading = line.lstrip("# ")
        elif not line.startswith("|"):
            columns = []
        elif cells[0] == "Model":
            columns = [index for index, cell in enumerate(cells) if cell == "Speed-up"]
        elif not cells[0].startswith(("-", "Geometric")):
            figures = [float(cells[column].split("/")[-1]) for column in columns if cells[column]]
            if figures:
                groups.setdefault(heading, {})[cells[0]] = min(figures)
    return groups


def draw(groups: dict[str, dict[str, float]]) -> str:
    """Bars on a logarithmic scale, which go left where brink is slower."""
    shapes = []
    y = 0
    for heading, rows in groups.items():
        y += 2 * _ROW_HEIGHT
        shapes.append(f'<text x="8" y="{y}" font-weight="bold">{escape(heading)}</text>')
        for name, speedup in rows.items():
            y += _ROW_HEIGHT
            end = _PARITY_X + round(_DOUBLING_WIDTH * math.log2(speedup))
            left, right = sorted((_PARITY_X, end))
            colour = "#2a7ab0" if speedup >= 1 else "#c8452d"
            shapes.append(
                f'<text x="20" y="{y}">{escape(name)}</text>'
                f'<rect x="{left}" y="{y - 10}" width="{max(1, right - left)}" height="11" fill="{colour}"/>'
                f'<text x="{right + 5}" y="{y}">{speedup:.2f}</text>'
            )
    height = y + _ROW_HEIGHT
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}" style="font: 12px sans-serif">',
            '<rect width="100%" height="100%" fill="white"/>',
            f'<text x="{_PARITY_X}" y="14" text-anchor="middle">as fast as the fastest peer</text>',
            f'<line x1="{_PARITY_X}" y1="20" x2="{_PARITY_X}" y2="{height}" stroke="#888"/>',
            *shapes,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    CHART.write_text(draw(speedups(PAGE.read_text())))
