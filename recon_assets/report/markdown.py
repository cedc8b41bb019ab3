"""Renders a sign-off as Markdown that fits in a comment on a pull request."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from recon_assets.report.sign_off import Json, SignOff, TableLine
from recon_assets.support.visible import visible

MOST_CHARACTERS = 60_000  # GitHub takes 65,536
_LIST_LENGTHS = 30, 10, 3, 1  # tried in turn, until the whole fits
_MOST_SAMPLES = 10
_NAME, _SENTENCE = 80, 300  # characters


def markdown(facts: SignOff) -> str:
    drafts = ("\n\n".join(_blocks(facts, most)) + "\n" for most in _LIST_LENGTHS)
    return next(draft for draft in drafts if len(draft.encode(errors="replace")) <= MOST_CHARACTERS)


def _blocks(facts: SignOff, most: int) -> Iterator[str]:
    yield f"### {_plain(facts.verdict)}"
    yield f"{' against '.join(_text(name, _SENTENCE) for _, name, _ in facts.sides)}. {facts.basis}"
    if facts.limits:
        limits = [(_text(of), _text(limit, _SENTENCE)) for of, limit in facts.limits]
        yield _table(("Of", "Limit of this verdict"), limits, most)
    worst_first = sorted(facts.tables, key=lambda table: table.outcome == "passed")
    rows = [
        (_text(t.name), _outcome(t), *t.rows, t.breaks, _columns(t.result)) for t in worst_first
    ]
    yield _table(
        ("Table", "Outcome", "Source rows", "Target rows", "Breaks", "Columns that differ"),
        rows,
        most,
    )
    if facts.lost:
        lost = [
            (_text(table), kind, _text(a, _SENTENCE), _text(b, _SENTENCE) or "none")
            for table, kind, a, b in facts.lost
        ]
        yield _table(("Table", "Structure lost", "Source", "Target"), lost, most)
    with_samples = (table for table in facts.tables if table.result and table.result["samples"])
    for table in islice(with_samples, most):
        samples = _table(
            ("Break", "Key", "Column", "Source", "Target"),
            list(_samples(table.result or {})),
            min(most, _MOST_SAMPLES),
        )
        yield _folded("Some breaks", f"In {_text(table.name)}:\n\n{samples}")
    for title, lines in facts.sections.items():
        yield _folded(
            title, _table(("Of", title), [(_text(a), _text(b, _SENTENCE)) for a, b in lines], most)
        )
    if facts.evidence:
        yield ", ".join(f"{name} {_text(value, _SENTENCE)}" for name, value in facts.evidence)


def _outcome(table: TableLine) -> str:
    if not table.result:
        return table.matched
    return table.outcome if table.outcome == "passed" else f"**{table.outcome}**"


def _columns(result: Json | None) -> str:
    columns = list(result["columns"].items()) if result else []
    shown = [f"{_text(visible(name))} {rows:,}" for name, rows in columns[:5]]
    return ", ".join([*shown, "…"] if columns[5:] else shown)


def _samples(result: Json) -> Iterator[tuple[str, ...]]:
    for sample in result["samples"]:
        type_, key = sample["type"], _text(", ".join(map(visible, sample["key"].values())))
        if type_ in ("missing", "phantom"):
            yield type_, key, "", "", ""
            continue
        for column in sample["source"]:
            source, target = sample["source"][column], sample["target"][column]
            yield (
                type_,
                key,
                _text(visible(column)),
                _text(visible(source, target)),
                _text(visible(target, source)),
            )


def _table(heads: Sequence[str], rows: Sequence[Sequence[Any]], most: int) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows[:most])]
    return "\n".join(lines) + (f"\n\nAnd {len(rows) - most:,} more." if rows[most:] else "")


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _text(text: str, most: int = _NAME) -> str:
    """Show a user's text as code, in which no markup, link or mention takes effect."""
    text = " ".join(text.splitlines())
    text = text if len(text) <= most else f"{text[:most]}…"
    if not {"`", "|", "<"} & set(text):
        return text and f"`{text}`"
    return f"<code>{_plain(text, allowed=' ')}</code>"


def _plain(text: str, allowed: str = " .,:;()%+") -> str:
    """Write each character that could start markup as an entity."""
    return "".join(c if c.isalnum() or c in allowed else f"&#{ord(c)};" for c in text)
