"""The sign-off of an ad-hoc run: its content, and its Markdown form for a pull request."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

from recon_assets.compare.plan.model import SIDES
from recon_assets.compare.structure.model import Standing
from recon_assets.pipeline.findings import LISTED_UNDER, SharedFinding, grouped
from recon_assets.pipeline.statement import OF_FINDINGS, Json, Statement
from recon_assets.spec import names
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable, shortened, visible

T = TypeVar("T")
MOST_CHARACTERS = 60_000  # GitHub takes 65,536
_LIST_LENGTHS = 30, 10, 3, 1  # tried in turn, until the whole fits
_MOST_SAMPLES = 10
_NAME, _SENTENCE, _REASON = 80, 300, 1000  # characters
_MOST_NAMED = 5  # of the tables that share a line in a comment
ELSEWHERE = "The JSON and the HTML report have the rest."
_TITLES = {
    Standing.LOST: "Structure lost or weakened",
    Standing.UNPROVEN: "Structure not proven to be kept",
    Standing.WAIVED: "Structure waived",
}
_MEANINGS = {
    Standing.LOST: "The target has nothing that could be these, or has something weaker.",
    Standing.UNPROVEN: "Recon cannot show that the target behaves the same.",
    Standing.WAIVED: "These are lost or unproven, and were accepted for the reason above each.",
}


class Line(NamedTuple):
    """A sentence, and the tables that it is about. With none, it is about the whole run."""

    of: Sequence[str]
    text: str


@dataclass(frozen=True)
class FindingList:
    """The structure that has one standing, or that was waived for one reason."""

    standing: Standing
    reason: str
    lines: list[SharedFinding]

    @property
    def title(self) -> str:
        return _TITLES[self.standing]

    @property
    def meaning(self) -> str:
        return _MEANINGS[self.standing]


@dataclass(frozen=True, slots=True)
class SignedTable:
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
    assurance: str
    verdict: str
    basis: str
    limits: list[Line]
    sides: list[tuple[str, str, str]]  # each with its name and its snapshot
    tables: list[SignedTable]
    findings: list[FindingList]
    sections: dict[str, list[Line]]
    evidence: list[tuple[str, str]]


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
        SignedTable(visible(name), "not compared", f"only in the {side}", ("", ""), "", [])
        for side, lone in unpaired.items()
        for name in lone
    )
    tables += (
        SignedTable(visible(name), "not compared", "not reached", ("", ""), "", [])
        for name in whole.get("left_out", {}).get("not_reached", ())
    )
    statement = Statement.of(whole)
    stated = stated_codes(statement)
    sections = {
        "Method": _by_table(results, _method),
        "Only in the target": [*_only_in_target(whole)],
        "Notes": [*notes_on_all(whole, stated), *_by_table(results, partial(_notes, stated))],
    }
    return SignOff(
        made_at=made_at,
        outcome=whole["outcome"],
        assurance=whole["assurance"],
        verdict=printable(statement.verdict),
        basis=statement.basis,
        limits=list(limit_lines(statement)),
        sides=[(side, *_origin(whole, side)) for side in SIDES],
        tables=tables,
        findings=findings_of(whole),
        sections={title: lines for title, lines in sections.items() if lines},
        evidence=[
            (part.replace("_", " ").capitalize(), printable(whole[part]))
            for part in ("evidence", "manifest_hash", "key_id")
            if part in whole
        ],
    )


def limit_lines(statement: Statement) -> Iterator[Line]:
    """Yield the limits for a document that lists the findings of structure in full below them."""
    counts = statement.inventory
    if counts and counts.is_partial:
        some = f"{counts.unproven:,} unproven and {counts.waived:,} waived"
        yield Line((), f"Structure: {some}, as listed below.")
    for limit in statement.limits:
        if not (counts and limit.kind in OF_FINDINGS):
            yield Line(limit.of, printable(limit.text))


def stated_codes(statement: Statement) -> set[str]:
    """Return the codes of the diagnostics that a document's limits and findings already show."""
    return {limit.kind for limit in statement.limits} | {"structure_only_in_target"}


def findings_of(whole: Json) -> list[FindingList]:
    """Return the structure that is lost, unproven and waived, the last under each reason."""
    parts = defaultdict(list)
    for standing, key in LISTED_UNDER.items():
        for one in grouped(whole.get(key, ())):
            parts[standing, one.reason].append(one)
    return [FindingList(*which, lines) for which, lines in parts.items()]


def fitted(findings: Sequence[FindingList], most: int) -> Iterator[tuple[list[FindingList], int]]:
    """Yield the findings of each standing, cut to about `most` lines, and how many were cut.

    Each of the first `most` reasons keeps a line, however many the earlier ones have taken.
    """
    for _, some in groupby(findings, lambda part: part.standing):
        parts, kept, shown = list(some), list[FindingList](), 0
        for part in parts[:most]:
            kept.append(replace(part, lines=part.lines[: max(1, most - shown)]))
            shown += len(kept[-1].lines)
        yield kept, sum(len(part.lines) for part in parts) - shown


def and_more(count: int) -> str:
    return f"And {count:,} more. {ELSEWHERE}" if count else ""


def subject(tables: Sequence[str], most: int, otherwise: str = "The run") -> str:
    """Name the tables that a line is about, or count them and name the first."""
    named = ", ".join(map(visible, tables[:most]))
    return f"{len(tables):,} tables: {named}, …" if tables[most:] else named or otherwise


def in_the_target(one: SharedFinding) -> str:
    """Say what the target has, and why that is not enough."""
    both = one.target and one.why and f"{one.target} ({one.why})"
    return printable(both or one.target or one.why or "none")


def _origin(whole: Json, side: str) -> tuple[str, str]:
    if "databases" not in whole:
        return printable(whole[side]["table"] or "not opened"), whole[side]["snapshot"] or ""
    database = whole["databases"][side]
    own = dict.fromkeys(filter(None, (one[side]["snapshot"] for one in whole["tables"].values())))
    but = ", except for the tables in the notes" if database["outside_snapshot"] else ""
    shared = database["snapshot"] and database["snapshot"] + but
    return printable(database["name"]), shared or f"each table on its own: {names.listed(own)}"


def _table_line(name: str, result: Json) -> SignedTable:
    scope, roots = result["scope"], [result["digests"][side] for side in SIDES]
    source, target = (f"{result['rows'][side]:,}" if all(roots) else "" for side in SIDES)
    key = f"by {', '.join(map(visible, scope['key']))}" if scope["key"] else f"as a {scope['mode']}"
    return SignedTable(
        name=visible(name),
        outcome=result["outcome"],
        matched=f"{counted(len(scope['columns']), 'column')} {key}" if scope["columns"] else "",
        rows=(source, target),
        breaks=f"{sum(result['breaks'].values()):,}" if result["ranges"]["finished"] else "",
        roots=list(dict.fromkeys(filter(None, roots))),
        result=result,
    )


def _by_table(results: Mapping[str, Json], say: Callable[[Json], Iterable[str]]) -> list[Line]:
    """Return what is said of the tables, each sentence once. Those that all share come first."""
    tables = defaultdict(list)
    for name, result in results.items():
        for said in dict.fromkeys(say(result)):
            tables[printable(said)].append(name)
    lines = (Line(some if len(some) < len(results) else (), said) for said, some in tables.items())
    return sorted(lines, key=lambda line: line.of[0] if line.of else "")


def _method(result: Json) -> Iterator[str]:
    scope = result["scope"]
    profile = result["profile"]["id"].replace("+amended", "")  # the limits list each amendment
    yield f"Profile {profile}, with digests by {result['digest_profile']['algorithm']}."
    if order := result["profile"]["rules"].get("order_by"):
        yield f"Rows were put in the order of {', '.join(order)}."
    version = scope["version_column"]  # in a whole database, some tables may lack it
    if version and names.matches(version, [*scope["columns"], *scope["mapped"].values()]):
        yield f"Version column: {version}."


def _only_in_target(whole: Json) -> Iterator[Line]:
    for one in grouped(whole.get("structure_only_in_target", ())):
        yield Line(one.tables, printable(one.target))


def notes_on_all(whole: Json, stated: Container[str]) -> Iterator[Line]:
    """Yield the databases' own notes, which precede those of their tables in the JSON."""
    of_tables = sum(len(one["diagnostics"]) for one in results_of(whole).values())
    for note in whole["diagnostics"][: len(whole["diagnostics"]) - of_tables]:
        if note["code"] not in stated:
            yield Line((), printable(note["message"]))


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
        yield _table(("Of", "Limit of this verdict"), facts.limits, _line_cells, most)
    worst_first = sorted(facts.tables, key=lambda table: table.outcome == "passed")
    yield _table(
        ("Table", "Outcome", "Source rows", "Target rows", "Breaks", "Columns that differ"),
        worst_first,
        lambda t: (_text(t.name), _outcome(t), *t.rows, t.breaks, _columns(t.result)),
        most,
    )
    for parts, more in fitted(facts.findings, most):
        for part in parts:
            reason = part.reason and f". Reason: {_text(printable(part.reason), _REASON)}"
            yield f"**{part.title}**{reason}"
            yield _table(("Of", "Kind", "Source", "Target"), part.lines, _finding_cells, most)
        yield from [and_more(more)] if more else []
    with_samples = (one for one in facts.tables if one.result and one.result["samples"])
    for broken in islice(with_samples, most):
        samples = _table(
            ("Break", "Key", "Column", "Source", "Target"),
            list(_samples(broken.result or {})),
            tuple,
            min(most, _MOST_SAMPLES),
        )
        yield _folded("Some breaks", f"In {_text(broken.name)}:\n\n{samples}")
    for title, lines in facts.sections.items():
        yield _folded(title, _table(("Of", title), lines, _line_cells, most))
    if facts.evidence:
        yield ", ".join(f"{name} {_text(value, _SENTENCE)}" for name, value in facts.evidence)


def _line_cells(line: Line) -> tuple[str, str]:
    return _of(line.of, "The run"), _text(line.text, _SENTENCE)


def _finding_cells(one: SharedFinding) -> tuple[str, ...]:
    sides = printable(one.source) or "none", in_the_target(one)
    kind = one.kind.replace("_", " ") + (one.was and f", {one.was}")
    return _of(one.tables, "The database"), kind, *(_text(side, _SENTENCE) for side in sides)


def _of(tables: Sequence[str], otherwise: str) -> str:
    return _text(subject(tables, _MOST_NAMED), _SENTENCE) if tables else otherwise


def _outcome(table: SignedTable) -> str:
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


def _table(
    heads: Sequence[str], rows: Sequence[T], cells_of: Callable[[T], Sequence[str]], most: int
) -> str:
    shown = heads, ["---"] * len(heads), *map(cells_of, rows[:most])
    more = f"\n\n{and_more(len(rows) - most)}" if len(rows) > most else ""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in shown) + more


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _text(text: str, most: int = _NAME) -> str:
    """Show a user's text as code, in which no markup, link or mention takes effect."""
    text = shortened(" ".join(text.splitlines()), most)
    if not {"`", "|", "<"} & set(text):
        return text and f"`{text}`"
    return f"<code>{_plain(text, allowed=' ')}</code>"


def _plain(text: str, allowed: str = " .,:;()%+") -> str:
    """Write each character that could start markup as an entity."""
    return "".join(c if c.isalnum() or c in allowed else f"&#{ord(c)};" for c in text)
