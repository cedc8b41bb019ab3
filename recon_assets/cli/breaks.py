"""`recon breaks`: the cases in the ledger."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recon_assets.cli import project
from recon_assets.cli.exits import NO_VERDICT
from recon_assets.cli.project import Json, Target
from recon_assets.support.diagnostics import counted

if TYPE_CHECKING:
    from recon_assets.control.cases.resolve import CaseSelection

app = typer.Typer(help="List, show, resolve and replay cases.", no_args_is_help=True)


class How(StrEnum):
    FIXED = "fixed"
    ACCEPTED = "accepted"


def _filter(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


Ids = Annotated[list[int] | None, typer.Argument(metavar="[CASE]...", help="Cases, by number.")]
Pipeline = Annotated[str | None, _filter("NAME", "Only the cases of this spec.")]
Type = Annotated[str | None, _filter("TYPE", "Only this type of break.", "--type")]
Class = Annotated[str | None, _filter("NAME", "Only this classification, such as OPEN_BREAK.")]
Run = Annotated[str | None, _filter("ID", "Only the cases that this run found first.")]
Overdue = Annotated[bool, typer.Option("--overdue", help="Only the cases past their SLA.")]
By = Annotated[str, typer.Option(metavar="PERSON", help="Who answers for this.")]


@app.command("list")
def list_(
    pipeline: Pipeline = None,
    target: Target = None,
    type_: Type = None,
    classification: Class = None,
    run: Run = None,
    overdue: Overdue = False,
    every: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    as_json: Json = False,
) -> None:
    """List the unresolved cases."""
    from recon_assets.cli import cases
    from recon_assets.ledger.cases import UNRESOLVED

    selection = _selection(
        None,
        pipeline=pipeline,
        target=target,
        break_type=type_,
        classification=classification,
        run_id=run,
        overdue=overdue,
    )
    with project.opened() as state:
        which = [*selection.conditions(state), *([] if every else [UNRESOLVED])]
        (cases.print_json_list if as_json else cases.print_list)(state.ledger, which)


@app.command()
def show(
    case: Annotated[int, typer.Argument(metavar="CASE", help="Its number.")], as_json: Json = False
) -> None:
    """Show one case: its values, and all that has happened to it."""
    from recon_assets.cli import cases

    with project.opened() as state:
        cases.print_case(state.ledger, list(_selection([case]).conditions(state)), as_json)


@app.command()
def resolve(
    by: By,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why.")],
    ids: Ids = None,
    how: Annotated[
        How, typer.Option("--as", help="An accepted difference stands until its values change.")
    ] = How.FIXED,
    pipeline: Pipeline = None,
    target: Target = None,
    type_: Type = None,
    classification: Class = None,
    run: Run = None,
    overdue: Overdue = False,
) -> None:
    """Resolve the named cases, or all that the filters choose."""
    from recon_assets.control.cases import resolve as decisions
    from recon_assets.control.runs.unwatched import clear_unwatched
    from recon_assets.ledger.cases import Resolution

    selection = _selection(
        ids,
        pipeline=pipeline,
        target=target,
        break_type=type_,
        classification=classification,
        run_id=run,
        overdue=overdue,
    )
    with project.opened() as state:
        resolved = decisions.resolve(state, selection, Resolution(how), by, note)
        clear_unwatched(state)
    print(f"Resolved {counted(resolved, 'case')} as {how}.")


@app.command()
def replay(
    by: By,
    ids: Ids = None,
    pipeline: Pipeline = None,
    target: Target = None,
    type_: Type = None,
    classification: Class = None,
    run: Run = None,
    overdue: Overdue = False,
) -> None:
    """Sign off a request to send these rows again."""
    from recon_assets.control.cases import resolve as decisions

    selection = _selection(
        ids,
        pipeline=pipeline,
        target=target,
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
