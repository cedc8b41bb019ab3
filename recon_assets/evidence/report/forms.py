"""Render the report as one HTML file, as a two-page PDF, or as the text of a mail."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from recon_assets.evidence.report.facts import Facts
from recon_assets.evidence.report.sign_off import SignOff
from recon_assets.messages.visible import printable, visible
from recon_assets.pipeline.statement import Statement

_TEMPLATES = Path(__file__).with_name("templates")
_STATES = "missed", "no verdict", "failed", "skipped", "running", "not due", "passed"


def html(facts: Facts) -> str:
    return _render("report.html", facts=facts)


def diff_html(
    results: Mapping[str, Mapping[str, Any]], whole: Mapping[str, Any], made_at: str
) -> str:
    """Render an ad-hoc run from its JSON: `results` by table, and `whole` for all of them."""
    statement = Statement.of(whole)
    return _render("diff.html", results=results, whole=whole, statement=statement, made_at=made_at)


def pdf(facts: Facts) -> bytes:
    """Render the PDF. Rows that do not fit on two pages are counted and left out."""
    lines = [asdict(line) | {"pipeline": p.name} for p in facts.pipelines for line in p.runs]
    lines.sort(key=lambda line: (line["superseded"], _STATES.index(line["state"]), line["period"]))
    data = asdict(facts) | {"lines": lines, "chart": _render("trend.svg", trend=facts.trend)}
    return _typeset("report.typ", data)


def sign_off_pdf(facts: SignOff) -> bytes:
    """Render the sign-off of an ad-hoc run, on as many pages as it takes."""
    tables = [vars(table) | {"result": None} for table in facts.tables]
    return _typeset("sign_off.typ", vars(facts) | {"tables": tables})


def _typeset(template: str, data: Mapping[str, Any]) -> bytes:
    """The facts are passed to Typst as data and never as markup, so no value can inject any."""
    import typst

    facts_json = json.dumps(data, ensure_ascii=False).encode(errors="replace").decode()
    made = typst.compile(str(_TEMPLATES / template), sys_inputs={"facts": facts_json})
    assert isinstance(made, bytes), "a PDF is one file"
    return made


def text(facts: Facts) -> str:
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
        "zip": zip,
    }
    return environment


def _words(name: str) -> str:
    return name.replace("_", " ").lower()
