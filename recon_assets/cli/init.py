"""`recon init`: a project for the tables of two engines."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from recon_assets.cli import flags
from recon_assets.cli.flags import Listed
from recon_assets.spec.folder import project_folder
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    from recon_assets.control.project.init import NewProject


def init(
    source: flags.Source,
    target: flags.Target,
    table: Annotated[
        Listed, typer.Option(metavar="A,B", help="Only these. [default: every table]")
    ] = None,
    target_table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The target's, if its name differs.")
    ] = None,
    tables: flags.Tables = None,
    exclude_table: flags.ExcludeTable = None,
    schema: flags.Schema = None,
    target_schema: flags.TargetSchema = None,
    key: Annotated[
        Listed, typer.Option(metavar="A,B", help="What identifies a row. [default: proposed]")
    ] = None,
) -> None:
    """Write a project in this folder, with a commented spec for each table that both sides have.

    It reads no row, writes no password and replaces no file of yours.
    """
    from rich.console import Group
    from rich.text import Text

    from recon_assets.cli import output
    from recon_assets.control.project.init import start
    from recon_assets.report.terminal import labelled

    named = flags.names(table, "--table") or tuple(filter(None, [target_table]))
    if target_table and len(named) > 1:
        raise InputError("--target-table is for one table. Name only that with --table.")
    flags.tables(list(named), None, tables)
    new_project = start(
        project_folder(),
        source,
        target,
        schemas=flags.schemas(schema, target_schema),
        tables={name: target_table or name for name in named},
        patterns=flags.names(tables, "--tables"),
        excluded=flags.names(exclude_table, "--exclude-table"),
        key=flags.names(key, "--key"),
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
    for name, one in new_project.proposals.items():
        parts = [
            f"key {', '.join(one.key)}{' (a guess)' if one.key_is_a_guess else ''}"
            if one.key
            else "no key, so as a bag"
        ]
        parts += [f"version {one.version_column}"] if one.version_column else []
        parts += (f"{source} as {target} (a guess)" for source, target in one.mapping.items())
        parts += [f"leaves out {', '.join(one.loader_columns)}"] if one.loader_columns else []
        yield f"profiles/{name}.yaml", "; ".join(parts)
        yield from (("", f"To decide: {problem.message}") for problem in one.problems)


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
