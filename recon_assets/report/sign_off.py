"""The sign-off of an ad-hoc run: its content, and its Markdown form for a pull request."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from recon_assets.compare.plan.model import SIDES
from recon_assets.pipeline.statement import Json, Statement
from recon_assets.spec import names
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable, visible

Line = tuple[str, str]  # a subject and its text
MOST_CHARACTERS = 60_000  # GitHub takes 65,536
_LIST_LENGTHS = 30, 10, 3, 1  # tried in turn, until the whole fits
_MOST_SAMPLES = 10
_NAME, _SENTENCE = 80, 300  # characters


@dataclass(frozen=True)
class TableLine:
    name: str
    outcome: str
    matched: str  # how its rows were matched
    rows: tuple[str, str]
    breaks: str
    roots: list[str]  # one if both sides have the same
    result: Json | None = None


@dataclass(frozen=True)
class SignOff:
    """Everything that a sign-off says. No list is cut short."""

    made_at: str
    outcome: str
    verdict: str
    basis: str
    limits: list[Line]
    sides: list[tuple[str, str, str]]  # each with its name and its snapshot
    tables: list[TableLine]
    lost: list[tuple[str, str, str, str]]  # a table, the kind, the source's form and the target's
    sections: dict[str, list[Line]]
    evidence: list[Line]


def results_of(whole: Json) -> Mapping[str, Json]:
    """Return each table's result by name. A single table is named by its target's label."""
    found: Mapping[str, Json] = whole.get(
        "tables", {whole.get("target", {}).get("table") or "target": whole}
    )
    return found


def sign_off(whole: Json, made_at: str) -> SignOff:
    results, unpaired = results_of(whole), whole.get("unpaired_tables", {})
    tables = [_table_line(name, result) for name, result in results.items()]
    tables += (
        TableLine(visible(name), "not compared", f"only in the {side}", ("", ""), "", [])
        for side, lone in unpaired.items()
        for name in lone
    )
    tables += (
        TableLine(visible(name), "not compared", "not reached", ("", ""), "", [])
        for name in whole.get("left_out", {}).get("not_reached", ())
    )
    statement = Statement.of(whole)
    stated = {limit.kind for limit in statement.limits} | {"structure_only_in_target"}
    sections = {
        "Method": _by_table(results, _method),
        "Only in the target": _by_table(results, _only_in_target),
        "Notes": [*_notes_on_all(whole, stated), *_by_table(results, partial(_notes, stated))],
    }
    return SignOff(
        made_at=made_at,
        outcome=whole["outcome"],
        verdict=printable(statement.verdict),
        basis=statement.basis,
        limits=[
            (", ".join(map(visible, limit.of)) or _all_of(results), printable(limit.text))
            for limit in statement.limits
        ],
        sides=[(side, *_origin(whole, side)) for side in SIDES],
        tables=tables,
        lost=[
            (
                visible(one["table"]),
                one["kind"].replace("_", " "),
                printable(one["source"]),
                printable(one["target"] or ""),
            )
            for one in whole.get("structure", ())
        ],
        sections={title: lines for title, lines in sections.items() if lines},
        evidence=[
            (part.replace("_", " ").capitalize(), printable(whole[part]))
            for part in ("evidence", "manifest_hash", "key_id")
            if part in whole
        ],
    )


def _origin(whole: Json, side: str) -> tuple[str, str]:
    if "databases" not in whole:
        return printable(whole[side]["table"] or "not opened"), whole[side]["snapshot"] or ""
    database = whole["databases"][side]
    own = dict.fromkeys(filter(None, (one[side]["snapshot"] for one in whole["tables"].values())))
    but = ", except for the tables in the notes" if database["outside_snapshot"] else ""
    shared = database["snapshot"] and database["snapshot"] + but
    return printable(database["name"]), shared or f"each table on its own: {names.listed(own)}"


def _table_line(name: str, result: Json) -> TableLine:
    scope, roots = result["scope"], [result["digests"][side] for side in SIDES]
    source, target = (f"{result['rows'][side]:,}" if all(roots) else "" for side in SIDES)
    key = f"by {', '.join(map(visible, scope['key']))}" if scope["key"] else f"as a {scope['mode']}"
    return TableLine(
        name=visible(name),
        outcome=result["outcome"],
        matched=f"{counted(len(scope['columns']), 'column')} {key}" if scope["columns"] else "",
        rows=(source, target),
        breaks=f"{sum(result['breaks'].values()):,}" if result["ranges"]["finished"] else "",
        roots=list(dict.fromkeys(filter(None, roots))),
        result=result,
    )


def _by_table(results: Mapping[str, Json], say: Callable[[Json], Iterable[str]]) -> list[Line]:
    """Return each table's lines. A line that every table has is given once."""
    tables = defaultdict(list)
    for name, result in results.items():
        for said in dict.fromkeys(say(result)):
            tables[printable(said)].append(visible(name))
    of_all = {said for said, some in tables.items() if len(some) == len(results)}
    lines = [(name, said) for said, some in tables.items() if said not in of_all for name in some]
    return [(_all_of(results), said) for said in tables if said in of_all] + sorted(
        lines, key=lambda x: x[0]
    )


def _all_of(results: Mapping[str, Json]) -> str:
    return "The run" if len(results) > 1 else "The table"


def _method(result: Json) -> Iterator[str]:
    scope = result["scope"]
    profile = result["profile"]["id"].replace("+amended", "")  # the limits list each amendment
    yield f"Profile {profile}, with digests by {result['digest_profile']['algorithm']}."
    if order := result["profile"]["rules"].get("order_by"):
        yield f"Rows were put in the order of {', '.join(order)}."
    version = scope["version_column"]  # in a whole database, some tables may lack it
    if version and names.matches(version, [*scope["columns"], *scope["mapped"].values()]):
        yield f"Version column: {version}."


def _only_in_target(result: Json) -> Iterator[str]:
    return (one["target"] for one in result.get("structure_only_in_target", ()))


def _notes_on_all(whole: Json, stated: Container[str]) -> Iterator[Line]:
    """Yield the databases' own notes, which precede those of their tables in the JSON."""
    of_tables = sum(len(one["diagnostics"]) for one in results_of(whole).values())
    for note in whole["diagnostics"][: len(whole["diagnostics"]) - of_tables]:
        if note["code"] not in stated:
            yield "The databases", printable(note["message"])


def _notes(stated: Container[str], result: Json) -> Iterator[str]:
    yield from (note["message"] for note in result["diagnostics"] if note["code"] not in stated)
    yield from (hint["message"] for hint in result["hints"])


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
