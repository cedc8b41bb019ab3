"""Renders reports from the templates: as HTML, as PDF, and as the plain text of a mail."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from recon_assets.pipeline.statement import Limit, Statement
from recon_assets.report.period.days import DayState
from recon_assets.report.period.report import Report
from recon_assets.report.period.run_lines import TOO_LATE, RunLine, in_brief
from recon_assets.report.sign_off import SignOff
from recon_assets.spec import names
from recon_assets.support.visible import printable, visible

_TEMPLATES = Path(__file__).with_name("templates")
_WORST_FIRST = [*DayState, TOO_LATE]
_MEANINGS = [
    ("missing", "The source has the row, and the target does not."),
    ("phantom", "The target has the row, and the source does not."),
    ("stale", "The target has an older version of the row."),
    ("field divergence", "Both sides have the key, with different values."),
]


def html(facts: Report) -> str:
    return _render("report.html", facts=facts, meanings=_MEANINGS)


def diff_html(
    results: Mapping[str, Mapping[str, Any]], whole: Mapping[str, Any], made_at: str
) -> str:
    """Render an ad-hoc run from its JSON: `results` by table, and `whole` for all of them."""
    statement = Statement.of(whole)
    return _render("diff.html", results=results, whole=whole, statement=statement, made_at=made_at)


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
        f"{said.headline.capitalize()}." if said and of_tables else "",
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
    """Render the sign-off of an ad-hoc run, on as many pages as it takes."""
    tables = [vars(table) | {"result": None} for table in facts.tables]
    return _typeset("sign_off.typ", vars(facts) | {"tables": tables})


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
        "zip": zip,
    }
    return environment


def _words(name: str) -> str:
    return name.replace("_", " ").lower()
