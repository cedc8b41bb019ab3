"""The commands on cases: `recon breaks`, `recon repair` and `recon outage`."""

import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recon_assets.cli import project
from recon_assets.cli.flags import NO_VERDICT
from recon_assets.cli.project import AsJson, SpecName, TargetName
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InconclusiveError, InputError, LedgerError, redacting
from recon_assets.support.visible import printable

if TYPE_CHECKING:
    from recon_assets.control.cases.resolve import CaseSelection
    from recon_assets.spec.models import Spec

app = typer.Typer(help="List, show, resolve and replay cases.", no_args_is_help=True)


class ResolvedAs(StrEnum):
    FIXED = "fixed"
    ACCEPTED = "accepted"


def _filter(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


Ids = Annotated[list[int] | None, typer.Argument(metavar="[CASE]...", help="Cases, by number.")]
PipelineFilter = Annotated[str | None, _filter("NAME", "Only the cases of this spec.")]
TableFilter = Annotated[str | None, _filter("NAME", "Only these tables: a name or a pattern.")]
TypeFilter = Annotated[str | None, _filter("TYPE", "Only this type of break.", "--type")]
ClassFilter = Annotated[
    str | None, _filter("NAME", "Only this classification, such as OPEN_BREAK.")
]
RunFilter = Annotated[str | None, _filter("ID", "Only the cases that this run found first.")]
Overdue = Annotated[bool, typer.Option("--overdue", help="Only the cases past their SLA.")]
Unwatched = Annotated[
    bool,
    typer.Option("--unwatched", help="Only the cases that no spec compares now."),
]
By = Annotated[str, typer.Option(metavar="PERSON", help="Who is responsible for this.")]


@app.command("list")
def list_(
    pipeline: PipelineFilter = None,
    target: TargetName = None,
    table: TableFilter = None,
    type_: TypeFilter = None,
    classification: ClassFilter = None,
    run: RunFilter = None,
    overdue: Overdue = False,
    unwatched: Unwatched = False,
    every: Annotated[bool, typer.Option("--all", help="Include resolved cases.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the unresolved cases."""
    from recon_assets.cli import cases
    from recon_assets.control.runs.unwatched import note_removals
    from recon_assets.ledger.cases import UNRESOLVED

    selection = _selection(
        None,
        pipeline=pipeline,
        target=target,
        table=table,
        break_type=type_,
        classification=classification,
        run_id=run,
        overdue=overdue,
        unwatched=unwatched,
    )
    with project.opened() as state:
        if unwatched:
            note_removals(state)
        which = [*selection.conditions(state), *([] if every else [UNRESOLVED])]
        (cases.print_json_list if as_json else cases.print_list)(state.ledger, which)


@app.command()
def show(
    case: Annotated[int, typer.Argument(metavar="CASE", help="The case's number.")],
    as_json: AsJson = False,
) -> None:
    """Show one case: its values, and all that has happened to it."""
    from recon_assets.cli import cases

    with project.opened() as state:
        cases.print_case(state.ledger, list(_selection([case]).conditions(state)), as_json)


@app.command()
def resolve(
    by: By,
    note: Annotated[str, typer.Option(metavar="TEXT", help="The reason, for the audit log.")],
    ids: Ids = None,
    how: Annotated[
        ResolvedAs,
        typer.Option("--as", help="An accepted difference stands until its values change."),
    ] = ResolvedAs.FIXED,
    pipeline: PipelineFilter = None,
    target: TargetName = None,
    table: TableFilter = None,
    type_: TypeFilter = None,
    classification: ClassFilter = None,
    run: RunFilter = None,
    overdue: Overdue = False,
    unwatched: Unwatched = False,
) -> None:
    """Resolve the named cases, or all that the filters choose."""
    from recon_assets.control.cases import resolve as decisions
    from recon_assets.control.runs.unwatched import clear_unwatched, note_removals
    from recon_assets.ledger.cases import Resolution

    selection = _selection(
        ids,
        pipeline=pipeline,
        target=target,
        table=table,
        break_type=type_,
        classification=classification,
        run_id=run,
        overdue=overdue,
        unwatched=unwatched,
    )
    with project.opened() as state:
        if unwatched:
            note_removals(state)
        resolved = decisions.resolve(state, selection, Resolution(how), by, note)
        clear_unwatched(state)
    print(f"Resolved {counted(resolved, 'case')} as {how}.")


@app.command()
def replay(
    by: By,
    ids: Ids = None,
    pipeline: PipelineFilter = None,
    target: TargetName = None,
    table: TableFilter = None,
    type_: TypeFilter = None,
    classification: ClassFilter = None,
    run: RunFilter = None,
    overdue: Overdue = False,
) -> None:
    """Sign off a request to send these rows again."""
    from recon_assets.control.cases import resolve as decisions

    selection = _selection(
        ids,
        pipeline=pipeline,
        target=target,
        table=table,
        break_type=type_,
        classification=classification,
        run_id=run,
        overdue=overdue,
    )
    with project.opened() as state:
        tried, failures = decisions.sign_off_replay(state, selection, by)
    if failures:
        typer.echo(f"recon: Not every request was sent: {'; '.join(failures)}.", err=True)
        raise typer.Exit(NO_VERDICT)
    print(f"Asked for a replay of {counted(tried, 'case')}.")


def _selection(ids: list[int] | None, **filters: Any) -> "CaseSelection":
    from recon_assets.control.cases.resolve import CaseSelection

    return CaseSelection(ids or (), **filters)


def repair(
    name: project.OptionalSpecName = None,
    ids: Ids = None,
    every: project.AllSpecs = False,
    target: TargetName = None,
    table: TableFilter = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .sql file. [default: standard output]")
    ] = None,
) -> None:
    """Write a SQL script that would mend the unresolved cases. Recon never runs it."""
    from recon_assets.control.cases.resolve import CaseSelection, add_cases
    from recon_assets.pipeline.run_files import atomic_write
    from recon_assets.repair.script import Script

    if out and out.suffix.lower() != ".sql":
        raise InputError(f"--out {out} must end in .sql.")
    with project.opened() as state:
        chosen = _targets(project.one_or_every(state, name, every=every), target)
        which = list(CaseSelection(ids or (), table=table).conditions(state))
        first, copy = chosen[0]
        sensitive = [name for spec, _ in chosen for name in spec.all_sensitive]
        with redacting(sensitive), closing(Script(state.job(first).targets[copy])) as script:
            for spec, own in chosen:
                try:
                    add_cases(script, state, spec, own, *which)
                except (InputError, InconclusiveError) as error:
                    if not every or isinstance(error, LedgerError):
                        raise
                    script.leave_out(spec.name, error.message(redact=bool(spec.all_sensitive)))
            parts = script.parts(f"{copy} agree with the source of {name or 'each spec'}")
            if out:
                with atomic_write(out) as file:
                    file.writelines(part.encode() for part in parts)
            else:
                sys.stdout.writelines(parts)
            wrote = f"Wrote {printable(str(out))}: " if out else ""
            typer.echo(wrote + script.summary("case"), err=True)


def _targets(specs: list["Spec"], given: str | None) -> list[tuple["Spec", str]]:
    """Pair each spec with its target. One script mends one resource, so they must share it."""
    specs = [spec for spec in specs if given in spec.targets] or specs
    chosen = [(spec, project.target_of(spec, given)) for spec in specs]
    if len(resources := {spec.targets[target].resource for spec, target in chosen}) > 1:
        raise InputError(
            f"The targets are in several resources: {', '.join(sorted(resources))}. Name those of "
            "one with --target."
        )
    return chosen


def outage(
    name: SpecName,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the outage began, or `now`.")
    ] = None,
    end: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When it ended. With no --start, ends open outages."),
    ] = None,
    target: TargetName = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What happened.")] = "a recorded outage",
) -> None:
    """Record a connector's outage, which defers the breaks of rows that changed during it."""
    from recon_assets.control.state import operator
    from recon_assets.ledger import outages

    with project.opened() as state, state.ledger.writing() as db:
        spec, now = state.project.spec(name), clock.now()
        target = target and project.target_of(spec, target)
        began = project.moment(start, "--start", spec) if start else None
        ended = project.moment(end, "--end", spec) if end else None
        if began and ended and ended.timestamp() < began.timestamp():
            raise InputError("--end is before --start.")
        if began:
            own = {"pipeline_name": name, "target": target, "note": printable(note)}
            outages.record(db, now, operator(), **own, started_at=began, ended_at=ended)
            until = f"to {clock.stamp(ended)}" if ended else "on"
            message = f"Recorded an outage from {clock.stamp(began)} {until}."
        elif ended and (
            count := outages.end_recorded(
                db, now, by=operator(), name=name, target=target, end=ended
            )
        ):
            message = f"Ended {counted(count, 'outage')} at {clock.stamp(ended)}."
        else:
            raise InputError("No recorded outage was open at --end. Give --start to record one.")
    print(message)
