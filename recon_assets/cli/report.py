"""`recon report`: the report of a day or a period."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recon_assets.cli import flags, project
from recon_assets.cli.project import Names
from recon_assets.support import clock
from recon_assets.support.errors import InputError
from recon_assets.support.visible import printable

if TYPE_CHECKING:
    from recon_assets.report.period.facts import Facts

_LONGEST_PERIOD = 3660  # days
_EASTMOST = timedelta(hours=14)  # the time zone in which a day begins first


def _day(help: str, *names: str) -> Any:
    return typer.Option(*names, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help)


def report(
    names: Names = None,
    date: Annotated[
        list[datetime] | None, _day("The day. [default: the last that has closed]")
    ] = None,
    first: Annotated[datetime | None, _day("The first day of a period.", "--from")] = None,
    last: Annotated[datetime | None, _day("Its last day.", "--to")] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help=".html, .pdf, .xml (JUnit) or .jsonld (DQV). [default: HTML and PDF in .recon/]",
        ),
    ] = None,
    mail: Annotated[bool, typer.Option("--mail", help="Also mail it.")] = False,
    as_json: project.Json = False,
) -> None:
    """Report on every day of a period, on its runs, and on the cases."""
    from recon_assets.cli import output
    from recon_assets.control.runs import reports
    from recon_assets.report import forms
    from recon_assets.report.period.facts import ReportPeriod

    day = flags.once(date, "--date")
    if day and (first or last):
        raise InputError("Give --date for one day, or --from and --to for a period.")
    start, end = (given and given.date() for given in (day or first, day or last))
    latest = end or (clock.now() + _EASTMOST).date()
    if not (
        1900 < latest.year < 9999 and 0 <= (latest - (start or latest)).days <= _LONGEST_PERIOD
    ):
        raise InputError("A period must start before it ends, and last at most ten years.")
    for path in out or ():
        reports.check_report_file(path)
    with project.opened() as state:
        facts = reports.period_report(state, names or (), ReportPeriod(start, end, clock.now()))
        paths = out or reports.default_files(state, "-".join(names or ["report"]), facts)
        for path in paths:
            reports.write_report(facts, path)
        if as_json:
            output.print_json(forms.as_json(facts) | {"files": list(map(str, paths))})
        else:
            print(facts.verdict, *_details(facts), *map(output.relative_to_cwd, paths), sep="\n  ")
        if mail:
            reports.mail_report(state, facts)
            output.warn_of_undelivered(state)


def _details(facts: "Facts") -> Iterator[str]:
    """Yield each pipeline's days and limits. The files have a line for each run."""
    for pipeline in facts.pipelines:
        yield f"{pipeline.name}: {pipeline.day_counts}. {pipeline.removal}".rstrip()
        said = [f"{one.limit} ({one.runs})" for one in pipeline.limits]
        said += (x.late.text for x in pipeline.runs if x.late and not x.late.counts)
        yield from (f"  {printable(' '.join(text.splitlines()))}" for text in said)
    if facts.omission:
        yield facts.omission
