"""`recon outage`: record that a connector was down."""

from typing import Annotated

import typer

from recon_assets.cli import project
from recon_assets.cli.project import Name, Target
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InputError
from recon_assets.support.visible import printable


def outage(
    name: Name,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it began, or `now`.")
    ] = None,
    end: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it ended. Alone, it ends open outages.")
    ] = None,
    target: Target = None,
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
            raise InputError("No recorded outage was going on then. Give --start to record one.")
    print(message)
