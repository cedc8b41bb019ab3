"""Describes a result's breaks and lost structure in words, for the terminal and for Dagster."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recon_assets.compare.breaks.model import BreakType
from recon_assets.compare.breaks.tally import ShownBreak
from recon_assets.compare.structure.model import Finding
from recon_assets.pipeline.result import Result
from recon_assets.spec import names
from recon_assets.support.visible import printable, visible

MEANINGS = {
    BreakType.MISSING: "only in the source",
    BreakType.PHANTOM: "only in the target",
    BreakType.STALE: "an older version in the target",
    BreakType.FIELD_DIVERGENCE: "same key, different values",
}
NO_ROW = "(no row)"
_MOST_COLUMNS = 6


class SampleLine(NamedTuple):
    type: str
    key: str
    column: str
    source: str
    target: str


def losses(found: Sequence[Finding]) -> str:
    return (
        f"The target lost or weakened: {printable(names.listed([str(x.source) for x in found]))}."
    )


def cause(result: Result) -> str:
    """Return the headline, with the types and columns of the breaks or with the first problem."""
    types = [f"{rows:,} {type_}" for type_, rows in result.tally.by_type.most_common()]
    columns = [f"{visible(name)} ({rows:,})" for name, rows in result.columns()]
    headline = result.statement.headline
    parts = [f"{headline}: {', '.join(types)}." if types else f"{headline}."]
    if columns:
        parts.append(f"Columns that differ: {names.listed(columns)}.")
    if result.lost:
        parts.append(losses(result.lost))
    return " ".join([*parts, *(printable(one.message) for one in result.problems[:1])])


def levels_line(result: Result) -> str:
    words = {
        "exact": "exactly",
        "normalised": "once normalised",
        "within_tolerance": "within tolerance",
        "unchecked": "not checked (the target holds a placeholder)",
    }
    return ", ".join(f"{rows:,} {words[level]}" for level, rows in result.levels.items())


def sample_lines(result: Result) -> Iterator[SampleLine]:
    """Yield a line for each column that differs, and one for a row that only one side has."""
    for sample in sorted(result.tally.samples, key=lambda s: list(BreakType).index(s.type)):
        key = ", ".join(map(visible, sample.key.values()))
        for number, cells in enumerate(_cells(sample)):
            yield SampleLine(*(("", "") if number else (sample.type.value, key)), *cells)


def _cells(sample: ShownBreak) -> Iterator[tuple[str, str, str]]:
    row = sample.source or sample.target
    names, more = list(row)[:_MOST_COLUMNS], len(row) - _MOST_COLUMNS
    if sample.type in (BreakType.MISSING, BreakType.PHANTOM):
        values = (
            ", ".join([*(visible(row[name]) for name in names), *(["…"] if more > 0 else [])])
            or "(row)"
        )
        yield ("", values, NO_ROW) if sample.type == BreakType.MISSING else ("", NO_ROW, values)
        return
    for name in names:
        source, target = sample.source[name], sample.target[name]
        yield (
            visible(name + sample.paths.get(name, "$")[1:]),
            visible(source, target),
            visible(target, source),
        )
    if more > 0:
        yield f"and {more:,} more", "", ""
