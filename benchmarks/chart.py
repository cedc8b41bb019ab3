"""The races against peers, as the bars of docs/images/speed.svg."""

from collections.abc import Mapping
from html import escape

TITLES = {
    "postgresql": "PostgreSQL, PostgreSQL",
    "no-breaks": "The same, with no breaks",
    "mariadb": "PostgreSQL, MariaDB",
    "parquet": "PostgreSQL, Parquet",
    "parquet-parquet": "Parquet, Parquet",
}
_LEFT, _LONGEST, _LINE = 150, 480, 20


def svg(seconds: Mapping[str, Mapping[str, float]]) -> str:
    """From each workload's tools and their times, with Recon first."""
    scale = _LONGEST / max(time for name in TITLES for time in seconds[name].values())
    marks, y = [], 0
    for name, title in TITLES.items():
        y += _LINE + 8
        marks.append(f'<text x="12" y="{y}" font-weight="bold">{title}</text>')
        for place, (tool, time) in enumerate(seconds[name].items()):
            y, colour, width = y + _LINE, "#a8b0ba" if place else "#1f6feb", round(time * scale)
            marks += [
                f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{escape(tool)}</text>',
                f'<rect x="{_LEFT}" y="{y - 12}" width="{width}" height="15" fill="{colour}"/>',
                f'<text x="{_LEFT + width + 6}" y="{y}">{time:.1f} s</text>',
            ]
    size = f'width="{_LEFT + _LONGEST + 70}" height="{y + _LINE}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 13px sans-serif">',
            f'<rect {size} fill="white"/>',
            *marks,
            "</svg>\n",
        ]
    )
