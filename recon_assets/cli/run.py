"""`recon run`: a declared reconciliation, for one day, without Dagster."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from recon_assets.cli.exits import exit_code
from recon_assets.spec.folder import project_folder


def run(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The `name` of a spec in profiles/.")],
    date: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"],
            metavar="YYYY-MM-DD",
            help="The day. [default: the last that has closed]",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the result as one JSON object.")
    ] = False,
) -> None:
    """Run a reconciliation that the project declares, and record it under .recon/runs/."""
    from recon_assets.cli import output
    from recon_assets.pipeline.recorded import Run, run_recorded
    from recon_assets.pipeline.result import worst_outcome
    from recon_assets.pipeline.stages import results
    from recon_assets.spec.project import load_project

    project = load_project(project_folder())
    spec = project.spec(name)
    day = date.date() if date else spec.last_closed_day(datetime.now(UTC))
    this_run = Run.new(project.folder, spec, day)
    with output.progress() as progress:
        found = results(run_recorded(this_run, project.resources, progress))
    if as_json:
        output.print_json(this_run.to_json(found))
    else:
        for target, result in found.items():
            output.print_result(result, this_run.break_file(target), f"{name} → {target}, {day}")
    raise typer.Exit(exit_code(worst_outcome(found)))
