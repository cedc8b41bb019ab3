"""`recon demo`: a week of payments, reconciled through Dagster."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Where to put the project.")
    ] = Path("recon-demo"),
) -> None:
    """Make a small project with planted breaks, and reconcile a week of it through Dagster."""
    from rich.text import Text

    from recon_assets.cli import output
    from recon_assets.cli.exits import NO_VERDICT
    from recon_assets.control.project import demo as project
    from recon_assets.control.runs.run import RecordedRun
    from recon_assets.orchestration.project import backfill
    from recon_assets.report.terminal import badge

    folder = folder.resolve()
    home = project.create(folder)
    console = output.console()
    console.print("A week of payments in SQLite, against a Parquet copy. One Dagster run a day:\n")
    finished: list[RecordedRun] = []

    def on_result(run: RecordedRun) -> None:
        finished.append(run)
        for result in run.results.values():
            console.print(
                Text.assemble(
                    f"  {run.period}  ", badge(result.outcome), "  ", result.statement.headline
                )
            )

    backfill(folder, project.NAME, project.DAYS, home, on_result)
    if len(finished) < len(project.DAYS):
        console.print(
            f"Not every day could be run. `recon run {project.NAME}` in {folder} says why."
        )
        raise typer.Exit(NO_VERDICT)
    console.print()
    output.print_run(
        max(finished, key=lambda run: sum(r.tally.differences for r in run.results.values()))
    )
    there = (
        ""
        if folder == Path.cwd()
        else f", after `cd {shlex.quote(str(output.relative_to_cwd(folder)))}`"
    )
    report = f"recon report --from {project.DAYS[0]} --to {project.DAYS[-1]}"
    console.print(
        f"\nNext{there}: `recon breaks list`, `recon verify .recon/archive` and `{report}`.",
        soft_wrap=True,
    )
    how = "make ui" if (folder / "Makefile").exists() and not there else "recon ui"
    console.print(f"To see these runs in the Dagster UI: {how}")
