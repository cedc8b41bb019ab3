"""Renders reports from the templates: as HTML, as PDF, and as the plain text of a mail."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from recon_assets.pipeline.findings import SharedFinding, grouped
from recon_assets.pipeline.statement import Json, Limit, Statement
from recon_assets.report.period.days import DayState
from recon_assets.report.period.report import Report
from recon_assets.report.period.run_lines import TOO_LATE, RunLine, in_brief
from recon_assets.report.sign_off import (
    ELSEWHERE,
    FindingList,
    Line,
    SignOff,
    and_more,
    findings_of,
    fitted,
    in_the_target,
    limit_lines,
    notes_on_all,
    results_of,
    stated_codes,
    subject,
)
from recon_assets.spec import names
from recon_assets.support.visible import printable, visible

_TEMPLATES = Path(__file__).with_name("templates")
_WORST_FIRST = [*DayState, TOO_LATE]
# What a sign-off's PDF has room for: rows of a list, tables in a row's subject, and characters.
_MOST_TABLES, _MOST_LINES, _MOST_NAMED = 300, 200, 20
_MOST_TEXT, _MOST_NAMES, _LONGEST_REASON = 40_000, 100_000, 1000
_MEANINGS = [
    ("missing", "The source has the row, and the target does not."),
    ("phantom", "The target has the row, and the source does not."),
    ("stale", "The target has an older version of the row."),
    ("field divergence", "Both sides have the key, with different values."),
]


def html(facts: Report) -> str:
    return _render("report.html", facts=facts, meanings=_MEANINGS)


def diff_html(whole: Json, made_at: str) -> Iterator[str]:
    """Render an ad-hoc run from its JSON, in pieces. Unlike the PDF, it cuts no list short."""
    statement = Statement.of(whole)
    stated = stated_codes(statement)
    template = _environment().get_template("diff.html")
    return template.generate(
        whole=whole,
        results=results_of(whole),
        statement=statement,
        stated=stated,
        limits=list(limit_lines(statement)),
        notes=notes_on_all(whole, stated),
        findings=findings_of(whole),
        only_in_target=grouped(whole.get("structure_only_in_target", ())),
        made_at=made_at,
    )


def pdf(facts: Report) -> bytes:
    """Render the PDF. Rows that do not fit on two pages are counted and left out.

    The tables of a database that did not pass are all listed, on pages of their own.
    """
    limits = [(p.name, one.limit) for p in facts.pipelines for one in p.limits]
    numbers = {limit: number for number, limit in enumerate(limits, 1)}
    lines = [_pdf_line(p.name, line, numbers) for p in facts.pipelines for line in p.runs]
    lines.sort(key=lambda x: (x["superseded"], _WORST_FIRST.index(x["state"]), x["period"]))
    figures = "name", "timezone", "open", "resolved", "past_sla", "head", "has_run", "day_counts"
    data = vars(facts) | {
        "pipelines": [
            {name: getattr(p, name) for name in figures}
            | {"totals": p.tables.totals, "tables": [one._asdict() for one in p.tables.groups]}
            for p in facts.pipelines
        ],
        "cases": list(map(asdict, facts.cases)),
        "money": list(map(asdict, facts.money)),
        "omission": facts.omission,
        "lines": lines,
        "limits": [
            (str(number), name, printable(in_brief(one))) for (name, one), number in numbers.items()
        ],
        "chart": _render("trend.svg", trend=facts.trend, width=920),
        "meanings": _MEANINGS,
    }
    return _typeset("report.typ", data)


def _pdf_line(name: str, line: RunLine, numbers: Mapping[tuple[str, Limit], int]) -> dict[str, Any]:
    """Return a run's line for the PDF, which lists each limit once and refers to it by number."""
    said, late = line.statement, line.late
    own = [str(numbers[name, limit]) for limit in line.limits if (name, limit) in numbers]
    of_tables = any("table_states" in result for result in line.results.values())
    remarks = [
        f"{said.headline.capitalize()}." if said and (of_tables or said.inventory) else "",
        f"Read {said.read}." if said and said.read else "",
        f"Assurance: {said.assurance}." if said else "",
        f"Limits: {names.listed(own)}." if own else "",
        ("Late." if late.counts else "Too late to count.") if late else "",
        "Superseded by a later run." if line.superseded else "",
    ]
    shown = "kind", "period", "state", "covered", "counts", "breaks", "ended", "result_hash", "note"
    return {part: getattr(line, part) for part in (*shown, "superseded")} | {
        "pipeline": name,
        "remarks": " ".join(filter(None, remarks)),
    }


def sign_off_pdf(facts: SignOff) -> bytes:
    """Render the sign-off of an ad-hoc run.

    Typst holds the layout of every page at once, so each list is cut, and says what it left out.
    """
    tables = facts.tables
    if len(tables) > _MOST_TABLES:
        tables = sorted(tables, key=lambda table: table.outcome == "passed")
    others = defaultdict(list)
    for table in tables[_MOST_TABLES:]:
        others[table.outcome].append(table.name)
    data = vars(facts) | {
        "limits": _pdf_lines(facts.limits),
        "tables": [asdict(replace(table, result=None)) for table in tables[:_MOST_TABLES]],
        "other_tables": [
            (outcome, f"{len(some):,}", _in_part(", ".join(some), _MOST_NAMES // len(others)))
            for outcome, some in others.items()
        ],
        "findings": _pdf_findings(facts.findings),
        "sections": {title: _pdf_lines(lines) for title, lines in facts.sections.items()},
    }
    return _typeset("sign_off.typ", data)


def _pdf_lines(lines: Sequence[Line]) -> dict[str, Any]:
    rows, room = [], _MOST_TEXT
    for of, text in lines[:_MOST_LINES]:
        if room > 0:
            rows.append((subject(of, _MOST_NAMED), _in_part(text, _MOST_TEXT // 4)))
            room -= sum(map(len, rows[-1]))
    return {"rows": rows, "more": and_more(len(lines) - len(rows))}


def _pdf_findings(findings: Sequence[FindingList]) -> list[dict[str, Any]]:
    """Return a table for each standing. In that of the waived, a row with one cell is a reason."""
    tables = []
    for parts, more in fitted(findings, _MOST_LINES):
        rows = list[Sequence[str]]()
        for part in parts:
            rows += [[_in_part(printable(part.reason), _LONGEST_REASON)]] if part.reason else []
            rows += map(_pdf_finding, part.lines)
        heading = {"title": parts[0].title, "meaning": parts[0].meaning}
        tables.append(heading | {"rows": rows, "more": and_more(more)})
    return tables


def _pdf_finding(one: SharedFinding) -> tuple[str, ...]:
    kind = _words(one.kind) + (one.was and f", {one.was}")
    of = subject(one.tables, _MOST_NAMED, "The database")
    return of, kind, printable(one.source) or "none", in_the_target(one)


def _in_part(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… {ELSEWHERE}"


def _typeset(template: str, data: Mapping[str, Any]) -> bytes:
    """Compile a Typst template. Values go in as JSON data, so that none can inject markup."""
    import typst

    facts_json = json.dumps(data, ensure_ascii=False).encode(errors="replace").decode()
    made = typst.compile(str(_TEMPLATES / template), sys_inputs={"facts": facts_json})
    assert isinstance(made, bytes), "a PDF is one file"
    return made


def text(facts: Report) -> str:
    return _render("report.txt", facts=facts)


def _render(name: str, **values: Any) -> str:
    return _environment().get_template(name).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=jinja2.select_autoescape(["html", "svg"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "n": "{:,}".format,
        "visible": visible,
        "printable": printable,
        "words": _words,
        "in_brief": in_brief,
        "in_the_target": in_the_target,
        "zip": zip,
    }
    return environment


def _words(name: str) -> str:
    return name.replace("_", " ").lower()
