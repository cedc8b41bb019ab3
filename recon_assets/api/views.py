"""Shows a report that was laid out for a terminal as text, or as HTML for a notebook."""

from collections.abc import Iterable, Iterator
from html import escape

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from recon_assets.api.wording import with_keywords
from recon_assets.compare.plan.model import SIDES
from recon_assets.report.terminal import as_text

# These can be read on a light page and on a dark one.
_COLOURS = {"red": "#d73a49", "green": "#2da44e", "yellow": "#bf8700", "cyan": "#1b8a9e"}
# MathJax would take the text between two dollar signs for a formula.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


def text(layouts: Iterable[RenderableType], between: str) -> str:
    shown = (one if isinstance(one, str) else as_text(_reworded(one)) for one in layouts)
    return between.join(shown)


def html(layouts: Iterable[RenderableType]) -> str:
    """Return a fragment with no script and no style sheet, in which all text is escaped."""
    console = Console()
    parts = (
        f"<pre>{_escaped(one)}</pre>" if isinstance(one, str) else _html(_reworded(one), console)
        for one in layouts
    )
    return f'<div class="{_NO_MATHS}">{"".join(parts)}</div>'


def _reworded(layout: RenderableType) -> RenderableType:
    """Put keywords for flags in the layout's labelled lines, where its messages are."""
    match layout:
        case Group():
            for part in layout.renderables:
                _reworded(part)
        case Padding():
            _reworded(layout.renderable)
        case Table(show_header=False):
            for label, *cells in _rows(layout):
                for cell in cells:
                    if isinstance(cell, Text) and label not in (*SIDES, ""):
                        cell.plain = with_keywords(cell.plain)
    return layout


def _html(layout: RenderableType, console: Console) -> str:
    match layout:
        case Group():
            return "".join(f"<div>{_html(part, console)}</div>" for part in layout.renderables)
        case Padding():
            return _html(layout.renderable, console)
        case Table():
            return _table(layout, console)
        case Text():
            return "".join(_spans(layout, console))
    return _escaped(str(layout))


def _table(table: Table, console: Console) -> str:
    def row(tag: str, cells: Iterable[RenderableType]) -> str:
        shown = (
            f'<{tag} style="text-align:{column.justify};vertical-align:top;white-space:pre-wrap">'
            f"{_html(cell, console)}</{tag}>"
            for column, cell in zip(table.columns, cells, strict=True)
        )
        return f"<tr>{''.join(shown)}</tr>"

    head = row("th", (column.header for column in table.columns)) if table.show_header else ""
    body = "".join(row("td", cells) for cells in _rows(table))
    return f'<table style="margin:0.5em 0"><thead>{head}</thead><tbody>{body}</tbody></table>'


def _rows(table: Table) -> Iterator[tuple[RenderableType, ...]]:
    return zip(*(column.cells for column in table.columns), strict=True)


def _spans(shown: Text, console: Console) -> Iterator[str]:
    own = console.get_style(shown.style)
    for segment in shown.render(console):
        style = own + segment.style
        rules = [
            "font-weight:bold" if style.bold else "",
            "opacity:0.7" if style.dim else "",
            f"color:{_COLOURS.get(style.color.name, 'inherit')}" if style.color else "",
        ]
        css = ";".join(filter(None, rules))
        yield (
            f'<span style="{css}">{_escaped(segment.text)}</span>'
            if css
            else _escaped(segment.text)
        )


def _escaped(plain: str) -> str:
    """Escape text. A dollar sign stands alone, as JupyterLab ignores the classes for MathJax."""
    return escape(plain).replace("$", "<span>$</span>")
