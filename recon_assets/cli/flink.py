"""`recon flink`: write the Flink job that screens a target's change events."""

from pathlib import Path
from typing import Annotated

import typer

from recon_assets.cli import project
from recon_assets.cli.project import Name, Target
from recon_assets.support.visible import printable


def flink(
    name: Name,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the job.")],
    target: Target = None,
) -> None:
    """Write a Flink job that joins the source's and the target's change events by key.

    It names the keys that disagree after the lag, and `recon stream` confirms them.
    """
    from recon_assets.control.streaming.flink.writing import write_job

    with project.opened() as state:
        spec = state.project.spec(name)
        for path in write_job(state, spec, project.target_of(spec, target), out):
            print(printable(str(path)))
