"""`Diff`: the result of a comparison, for a caller in Python."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias

import pyarrow as pa
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from recon_assets.api.request import TARGET
from recon_assets.api.typed_breaks import FrameSchemas, as_columns, typed
from recon_assets.compare.breaks.model import break_schema
from recon_assets.compare.runtime.shelf import fetched
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.run_files import NAMED_SCHEMA, BreakRecords, completed
from recon_assets.pipeline.statement import Statement
from recon_assets.report.terminal import as_text, explanation, labelled, report, reports
from recon_assets.report.waivers import Pasted
from recon_assets.spec import names
from recon_assets.spec.option import Face, facing
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_Assurance: TypeAlias = Literal[
    "verified",
    "carried",
    "converged",
    "resumed",
    "screened",
    "approximate",
    "partial",
    "sampled",
    "stopped",
    "trivial",
    "unknown",
]


class Diff:
    """The result of `diff`. Printing it gives the same report as `recon diff`."""

    def __init__(
        self,
        whole: Mapping[str, Any],
        found: Result | DatabaseResult | None = None,  # None if `whole` is only a plan
        breaks: BreakRecords | None = None,
        frames: FrameSchemas | None = None,
        waivers: Pasted | None = None,
    ) -> None:
        self._frames, self._waivers = frames or {}, waivers
        self._whole, self._found, self._breaks = whole, found, breaks or BreakRecords()

    @property
    def outcome(self) -> Literal["passed", "failed", "inconclusive", "unsupported"]:
        return self._found.outcome.value if self._found else "inconclusive"

    @property
    def passed(self) -> bool:
        """Whether everything in scope, or in the sample that was asked for, was read and is equal.

        An empty `breaks` does not show that, as an inconclusive run can have no breaks.
        """
        return self.outcome == "passed"

    @property
    def assurance(self) -> _Assurance:
        return self._found.assurance.value if self._found else "unknown"

    @cached_property
    def breaks(self) -> "pl.DataFrame":
        """One row for each break, with the columns of a break file.

        The breaks stay on disk until this is first read.
        """
        import polars as pl

        if isinstance(found := self._found, DatabaseResult):
            return pl.DataFrame(_whole(self._breaks.named(found.results), NAMED_SCHEMA))
        schema = break_schema(found.plan if found else None)
        return pl.DataFrame(_whole(self._breaks.of(TARGET), schema))

    def typed_breaks(self, table: str | None = None) -> "pl.DataFrame":
        """Return one table's breaks with their own types, so that they join to its rows.

        A result for several tables needs the `table`. A column stays text if no one type holds
        all of its values.
        """
        __tracebackhide__ = True
        if not isinstance(found := self._found, DatabaseResult):
            return typed(self.breaks, found.plan if found else None, self._frames)
        if table is None or table not in found.results:
            raise InputError(f"Name one of the tables: {names.listed(found.results)}.")
        plan = found.results[table].plan
        return typed(as_columns(self._breaks.of(table), break_schema(plan)), plan, {})

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `recon diff --json` prints. Its messages name keywords."""
        return dict(json.loads(json.dumps(self._whole, default=fetched)))

    def __bool__(self) -> NoReturn:
        raise TypeError("A Diff is neither true nor false. Use `.passed`, or `assert_equal`.")

    @facing(Face.PYTHON)
    def __str__(self) -> str:
        return _as_plain_text(self._layouts(), "\n\n" if self._found else "\n")

    def __repr__(self) -> str:
        if not self._found:
            return f"<Diff {self.outcome}: only a plan; nothing was compared>"
        return f"<Diff {self.outcome}: {Statement.of(self._whole).headline}>"

    @facing(Face.PYTHON)
    def _repr_html_(self) -> str:
        return _as_html(self._layouts())

    def _layouts(self) -> Iterable[RenderableType]:
        found, where = self._found, "`.breaks` has them all."
        if not found:
            return explanation(self._whole)
        parts: list[RenderableType] = []
        parts += [report(found, where)] if isinstance(found, Result) else reports(found, where)
        if waivers := self._waivers:
            parts += filter(
                None, [labelled([("waivers", waivers.advice)]), "\n".join(waivers.lines)]
            )
        return parts


def _whole(parts: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables([schema.empty_table(), *(completed(part, schema) for part in parts)])


# These can be read on a light page and on a dark one.
_COLOURS = {"red": "#d73a49", "green": "#2da44e", "yellow": "#bf8700", "cyan": "#1b8a9e"}
# MathJax would take the text between two dollar signs for a formula.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


def _as_plain_text(layouts: Iterable[RenderableType], between: str) -> str:
    shown = (one if isinstance(one, str) else as_text(one) for one in layouts)
    return between.join(shown)


def _as_html(layouts: Iterable[RenderableType]) -> str:
    """Return a fragment with no script and no style sheet, in which all text is escaped."""
    console = Console()
    parts = (
        f"<pre>{_escaped(one)}</pre>" if isinstance(one, str) else _html(one, console)
        for one in layouts
    )
    return f'<div class="{_NO_MATHS}">{"".join(parts)}</div>'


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
