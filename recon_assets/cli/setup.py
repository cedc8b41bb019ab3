"""The commands that start a project: `recon init`, `recon demo` and `recon ui`."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recon_assets.cli import flags
from recon_assets.cli.flags import Listed
from recon_assets.spec import names
from recon_assets.spec.folder import project_folder
from recon_assets.spec.option import Face, facing, once, split_names
from recon_assets.spec.options import Options
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    from recon_assets.control.project.init import NewProject
    from recon_assets.control.project.init.database import DatabaseProposal
    from recon_assets.control.project.init.proposal import Proposal

_MOST_LINES = 10  # of each kind, about the tables of one spec
_PATIENCE = 20  # seconds for Dagster to stop by itself


def init(
    source: flags.SourceLocation,
    target: flags.TargetLocation,
    table: Annotated[
        Listed, typer.Option(metavar="A,B", help="Write a spec for each of these tables.")
    ] = None,
    target_table: Annotated[
        Listed, typer.Option(metavar="NAME", help="The target's, if its name differs.")
    ] = None,
    tables: Annotated[Listed, flags.flag(Options.tables)] = None,
    exclude_table: Annotated[Listed, flags.flag(Options.exclude_table)] = None,
    schema: Annotated[Listed, flags.flag(Options.schema)] = None,
    target_schema: Annotated[Listed, flags.flag(Options.target_schema)] = None,
    key: Annotated[Listed, flags.flag(Options.key, unset="proposed")] = None,
) -> None:
    """Write a project in this folder, with one commented spec that covers every table.

    It reads no row, writes no password and replaces no file of yours.
    """
    from rich.console import Group
    from rich.text import Text

    from recon_assets.cli import output
    from recon_assets.control.project.init import start
    from recon_assets.report.terminal import labelled
    from recon_assets.spec import request

    copy = once(target_table, Options.target_table)
    named = split_names(table, Options.table) if table else tuple(filter(None, [copy]))
    if copy and len(named) > 1:
        raise InputError("--target-table is for one table. Name only that with --table.")
    patterns = flags.value(Options.tables, tables)
    request.table_pairs(Options(table=named, tables=patterns))  # refuses the two together
    new_project = start(
        project_folder(),
        source,
        target,
        schemas=request.schemas(
            flags.value(Options.schema, schema), flags.value(Options.target_schema, target_schema)
        ),
        tables={name: copy or name for name in named},
        patterns=patterns,
        excluded=flags.value(Options.exclude_table, exclude_table),
        key=flags.value(Options.key, key),
    )
    title = Text.assemble(
        ("WROTE", "bold green"), "  ", (counted(len(new_project.proposals), "spec"), "bold")
    )
    others = [
        str(output.relative_to_cwd(path))
        for path in new_project.written
        if path.parent.name != "profiles"
    ]
    notes = [(note.code, note.message) for note in new_project.notes]
    sections = (
        _specs(new_project),
        [("also wrote", ", ".join(others)), *notes] if others else notes,
        _next(new_project),
    )
    grids = (labelled(lines) for lines in map(list, sections) if lines)
    output.print_laid_out(Group(title, *(part for grid in grids for part in ("", grid))))


def _specs(new_project: "NewProject") -> Iterator[tuple[str, str]]:
    from recon_assets.control.project.init.proposal import Proposal

    for name, one in new_project.proposals.items():
        if isinstance(one, Proposal):
            first, *rest = "; ".join(_choices(one)), *_decisions([p.message for p in one.problems])
        else:
            first, *rest = _of_database(one)
        yield f"profiles/{name}.yaml", first
        yield from (("", line) for line in rest)


def _choices(one: "Proposal") -> Iterator[str]:
    guess = " (a guess)" if one.key_is_a_guess else ""
    yield f"key {', '.join(one.key)}{guess}" if one.key else "no key, so as a bag"
    yield from [f"version {one.version_column}"] if one.version_column else []
    yield from (f"{source} as {target} (a guess)" for source, target in one.mapping.items())
    yield from [f"leaves out {', '.join(one.loader_columns)}"] if one.loader_columns else []


def _of_database(database: "DatabaseProposal") -> Iterator[str]:
    """Yield each choice once, with the tables that it is for. Those that narrow a run go first."""
    tables_of = {"settings copied from its own spec": list(database.copied)}
    for table, one in database.tables.items():
        choices = list(_choices(one))[one.key_is_declared :]
        for choice in () if table in database.copied else choices:
            tables_of.setdefault(choice, []).append(table)
    ranked = sorted(tables_of.items(), key=lambda one: not one[0].startswith("leaves out"))
    yield f"{counted(len(database.tables), 'table')}, and any that are added later"
    yield from _cut([f"{_some(tables)}: {choice}" for choice, tables in ranked if tables])
    yield from _decisions([problem.message for problem in database.problems])


def _some(tables: Sequence[str]) -> str:
    return names.listed(tables) if len(tables) <= 3 else counted(len(tables), "table")


def _decisions(problems: Sequence[str]) -> list[str]:
    return _cut([f"To decide: {problem}" for problem in problems])


def _cut(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"… and {more:,} more in the spec"] if more > 1 else lines


def _next(new_project: "NewProject") -> Iterator[tuple[str, str]]:
    for variable, what in new_project.variables.items():
        yield "set", f"{variable} to {what}, in the environment or in .env"
    ready = (name for name, one in new_project.proposals.items() if not one.problems)
    yield "next", "recon check"
    yield "", f"recon run {next(ready, next(iter(new_project.proposals), 'NAME'))}"
    yield (
        "",
        "dg scaffold defs recon_assets.Reconciliation recon"
        if new_project.in_dg_project
        else "recon ui",
    )


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Where to put the project.")
    ] = Path("recon-demo"),
) -> None:
    """Make a small project with planted breaks, and reconcile a week of it through Dagster."""
    from rich.text import Text

    from recon_assets.cli import output
    from recon_assets.cli.flags import NO_VERDICT
    from recon_assets.control.project import demo as project
    from recon_assets.control.runs.run import RecordedRun
    from recon_assets.orchestration.project import backfill
    from recon_assets.pipeline.databases.result import comparisons
    from recon_assets.report.terminal import badge

    folder = folder.resolve()
    home, days = project.create(folder)
    console = output.console()
    console.print("A payments database in SQLite, against a Parquet copy. One Dagster run a day:\n")
    finished: list[RecordedRun] = []

    def on_result(run: RecordedRun) -> None:
        finished.append(run)
        for result in run.results.values():
            console.print(
                Text.assemble(
                    f"  {run.period}  ", badge(result.outcome), "  ", result.statement.headline
                )
            )

    def breaks_of(run: RecordedRun) -> int:
        return sum(result.tally.differences for *_, result in comparisons(run.results))

    backfill(folder, project.NAME, days, home, on_result)
    if len(finished) < len(days):
        console.print(
            f"Some days could not be run. `recon run {project.NAME}` in {folder} says why."
        )
        raise typer.Exit(NO_VERDICT)
    console.print()
    with facing(Face.SPEC):
        output.print_run(max(finished, key=breaks_of))
    there = (
        ""
        if folder == Path.cwd()
        else f", after `cd {shlex.quote(str(output.relative_to_cwd(folder)))}`"
    )
    report = f"recon report --from {days[0]} --to {days[-1]}"
    console.print(
        f"\nNext{there}: `recon breaks list`, `recon verify .recon/archive` and `{report}`.",
        soft_wrap=True,
    )
    how = "make ui" if (folder / "Makefile").exists() and not there else "recon ui"
    console.print(f"To see these runs in the Dagster UI: {how}")


def ui(
    port: Annotated[
        int, typer.Option(metavar="N", min=1, max=65_535, help="The port, on 127.0.0.1.")
    ] = 3000,
) -> None:
    """Start the Dagster UI, and with it the schedules and sensors, until Ctrl-C."""
    from recon_assets.control.project.dagster_home import dagster_home
    from recon_assets.spec.project import load_project

    project = load_project(project_folder())
    project.require_specs()
    home = Path(os.environ.get("DAGSTER_HOME") or dagster_home(project.folder)).resolve()
    workspace = project.folder / "workspace.yaml"
    code = ["-w", str(workspace)] if workspace.is_file() else ["-m", "recon_assets.definitions"]
    if os.environ.get("DAGSTER_HOME"):
        print(f"DAGSTER_HOME is set, so Dagster's settings are those in {home}.", file=sys.stderr)
    os.environ |= {"DAGSTER_HOME": str(home), "RECON_PROJECT": str(project.folder)}
    dev = [sys.executable, "-m", "recon_assets.orchestration.dev_server", "dev", *code]
    raise typer.Exit(_supervise([*dev, "--host", "127.0.0.1", "--port", str(port)], project.folder))


def _supervise(command: Sequence[str], folder: Path) -> int:
    """Run a command in its own process group, and kill the group when this process ends."""
    # Reset SIGINT too: a script's background job ignores it, and the child would inherit that.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with (
        subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, process_group=0) as leader,
        # A watchdog. Its stdin closes when this block ends or is killed. It then kills the group.
        subprocess.Popen(
            ["sh", "-c", "read _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=leader.pid
        ),
    ):
        try:
            return leader.wait()
        except KeyboardInterrupt:
            leader.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                leader.wait(_PATIENCE)
            return 0
