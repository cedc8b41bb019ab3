"""The commands that compare what a project declares: `run`, `dead-letters`, `stream`, `flink`."""

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recon_assets.cli import flags, project
from recon_assets.cli.flags import exit_code
from recon_assets.cli.project import AsJson, SpecName, SpecNames, TargetName
from recon_assets.spec.option import once
from recon_assets.spec.options import Executor, Options
from recon_assets.support import clock
from recon_assets.support.errors import InputError
from recon_assets.support.visible import printable

if TYPE_CHECKING:
    from recon_assets.spec.history import SpecHistory
    from recon_assets.spec.models import Spec
    from recon_assets.spec.timetable import Period


def run(
    name: project.OptionalSpecName = None,
    every: project.AllSpecs = False,
    date: Annotated[
        flags.Listed,
        typer.Option(metavar="YYYY-MM-DD", help="The day. [default: the last that has closed]"),
    ] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Read the whole table, with no window.")
    ] = False,
    intraday: Annotated[
        bool, typer.Option("--intraday", help="One part of a day. --date then takes a time.")
    ] = False,
    skip: Annotated[
        str | None, typer.Option(metavar="REASON", help="Read nothing, and record why.")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Ignore checkpoints and the incremental baseline.")
    ] = False,
    memory: Annotated[flags.Listed, flags.flag(Options.memory, unset="the spec's")] = None,
    executor: Annotated[flags.Listed, flags.flag(Options.executor)] = None,
    as_json: AsJson = False,
) -> None:
    """Run a reconciliation that the project declares, follow up its breaks, and sign the result."""
    from recon_assets.cli import output
    from recon_assets.control.runs.every_spec import run_every_spec
    from recon_assets.control.runs.inline import inline_specs, not_run
    from recon_assets.control.runs.reports import write_run_report
    from recon_assets.control.runs.run import RecordedRun
    from recon_assets.control.runs.unwatched import note_removals
    from recon_assets.control.state import operator
    from recon_assets.report.terminal import runs_summary

    day, budget = once(date, "--date"), flags.value(Options.memory, memory) if memory else None
    on_spark = flags.value(Options.executor, executor) is Executor.SPARK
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
                    recorded.execute(progress, fresh=fresh, on_spark=on_spark)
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
            for note in map(not_run, inline_specs(state)):
                found["diagnostics"].append(vars(note))
                print(f"Not run: {note.message}", file=sys.stderr)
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
    """Return the period that the flags name. With `past`, use the schedule in force on that day."""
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


def dead_letters(
    names: SpecNames = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Resume each run that has dead letters.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the ranges that could not be read, or try them again."""
    from recon_assets.cli import output
    from recon_assets.compare.execution.checkpoints import DeadLetter
    from recon_assets.control.runs.run import follow_ups
    from recon_assets.control.state import operator
    from recon_assets.ledger.checkpoints import all_dead_letters
    from recon_assets.pipeline.result import worst_outcome
    from recon_assets.report.terminal import labelled

    codes = [0]
    with project.opened() as state:
        specs = project.specs(state, names)
        for run in follow_ups(state, specs, operator()) if retry else ():
            with output.progress() as progress:
                run.execute(progress)
            codes.append(exit_code(worst_outcome(run.results)))
            if not as_json:
                output.print_run(run)
        letters = all_dead_letters(state.ledger, [spec.name for spec in specs])
    if as_json:
        output.print_json([letter._asdict() for letter in letters])
    else:
        lines = [
            (
                f"{one.pipeline_name} → {one.target}, {one.slot}",
                str(
                    DeadLetter(
                        one.range_number, one.lower_bound, one.upper_bound, one.error, one.attempts
                    )
                ),
            )
            for one in letters
        ]
        output.print_laid_out(labelled(lines) if lines else "No dead letters.")
    raise typer.Exit(max(codes))


def stream(
    name: SpecName,
    target: TargetName = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Stop once every event has been checked.")
    ] = False,
) -> None:
    """Follow Debezium's events on Kafka, and compare each changed key after the lag.

    Prints a line of JSON for each batch.
    """
    from recon_assets.control.streaming.consumer import COUNTS, Stream

    with project.opened() as state:
        spec = state.project.spec(name)
        events = Stream(state, spec, project.target_of(spec, target))
        with closing(events.batches(until_idle=until_idle)) as batches:
            for counts in batches:
                print(json.dumps({name: counts[name] for name in (*COUNTS, *counts)}), flush=True)


def flink(
    name: SpecName,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the job.")],
    target: TargetName = None,
) -> None:
    """Write a Flink job that joins the source's and the target's change events by key.

    It names the keys that disagree after the lag, and `recon stream` confirms them.
    """
    from recon_assets.control.streaming.flink.writing import write_job

    with project.opened() as state:
        spec = state.project.spec(name)
        for path in write_job(state, spec, project.target_of(spec, target), out):
            print(printable(str(path)))
