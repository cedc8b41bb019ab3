"""`recon dead-letters`: list the ranges that could not be read, or retry just those."""

from typing import Annotated

import typer

from recon_assets.cli import project
from recon_assets.cli.exits import exit_code
from recon_assets.cli.project import Json, Names


def dead_letters(
    names: Names = None,
    retry: Annotated[bool, typer.Option("--retry", help="Resume each run that has any.")] = False,
    as_json: Json = False,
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
                list(run.steps(progress))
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
