"""`recon run`: a declared reconciliation, for one period, without Dagster."""

from typing import TYPE_CHECKING, Annotated

import typer

from recon_assets.cli import flags, project
from recon_assets.cli.exits import exit_code
from recon_assets.cli.project import Json
from recon_assets.support import clock
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    from recon_assets.spec.history import SpecHistory
    from recon_assets.spec.models import Spec
    from recon_assets.spec.timetable import Period


def run(
    name: project.OptionalName = None,
    every: project.Every = False,
    date: Annotated[
        flags.Listed,
        typer.Option(metavar="YYYY-MM-DD", help="The day. [default: the last that has closed]"),
    ] = None,
    sweep: Annotated[bool, typer.Option("--sweep", help="The whole table, and no window.")] = False,
    intraday: Annotated[
        bool, typer.Option("--intraday", help="One part of a day. --date then takes a time.")
    ] = False,
    skip: Annotated[
        str | None, typer.Option(metavar="REASON", help="Read nothing, and record why.")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Resume from no checkpoint, and carry nothing over.")
    ] = False,
    memory: flags.Memory = None,
    executor: flags.Where = flags.Executor.THREADS,
    as_json: Json = False,
) -> None:
    """Run a reconciliation that the project declares, follow up its breaks, and sign the result."""
    from recon_assets.cli import output
    from recon_assets.control.runs.every_spec import run_every_spec
    from recon_assets.control.runs.reports import write_run_report
    from recon_assets.control.runs.run import RecordedRun
    from recon_assets.control.runs.unwatched import note_removals
    from recon_assets.control.state import operator
    from recon_assets.report.summary import runs_summary

    day, budget = flags.once(date, "--date"), flags.memory(memory)
    with project.opened() as state:

        def planned(spec: "Spec") -> RecordedRun:
            past = state.history(spec) if skip is not None else None
            return RecordedRun(
                state, spec, _period(spec, day, sweep, intraday, past), operator(), budget
            )

        def perform(recorded: RecordedRun) -> None:
            if skip is not None:
                recorded.skip(skip)
            else:
                with output.progress() as progress:
                    on_spark = executor == flags.Executor.SPARK
                    list(recorded.steps(progress, fresh=fresh, on_spark=on_spark))
            if not every:
                output.print_json(recorded.to_json()) if as_json else output.print_run(recorded)
            elif not as_json and recorded.outcome not in ("passed", "skipped"):
                output.print_run(recorded)
                print()
            if state.project.settings.report and not (sweep or intraday):
                write_run_report(state, recorded.spec, recorded.period)

        specs = project.one_or_every(state, name, every=every)
        note_removals(state)
        if every:
            wanted = [spec for spec in specs if spec.schedule.intraday or not intraday] or specs
            found = run_every_spec(list(map(planned, wanted)), perform)
            output.print_json(found) if as_json else output.print_laid_out(runs_summary(found))
            outcome = found["outcome"]
        else:
            perform(recorded := planned(specs[0]))
            outcome = recorded.outcome
        output.warn_of_undelivered(state)
    raise typer.Exit(0 if outcome == "skipped" else exit_code(outcome))


def _period(
    spec: "Spec", date: str | None, sweep: bool, intraday: bool, past: "SpecHistory | None"
) -> "Period":
    """Return the period that the flags name. With `past`, a day is taken as it was scheduled."""
    from recon_assets.spec.timetable import Timetable

    timetable, now = Timetable(spec), clock.now()
    if sweep and (date or intraday):
        raise InputError("A sweep reads the whole table as it is now. Drop --date and --intraday.")
    if sweep:
        return timetable.sweep(now)
    given = project.moment(date, "--date", spec) if date is not None else None
    if intraday:
        return timetable.intraday(given) if given else timetable.last_intraday(now)
    if given and len(date or "") != len("YYYY-MM-DD"):
        raise InputError(f"--date {date} is not a day. Write it as 2026-03-01, or add --intraday.")
    if given and past and past.has_a_run_on(given.date()):
        timetable = past.governing(given.date()).timetable
    return timetable.daily(given.date() if given else timetable.last_day(now))
