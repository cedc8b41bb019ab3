"""`recon init`: propose a project from the schemas of two engines. No user's file is replaced."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path, PurePath

from recon_assets.control.project.dagster_home import TEMPLATES
from recon_assets.control.project.init.files import (
    SCHEMA_FILE,
    NewResource,
    ProposedSide,
    new_resource,
    spec_text,
)
from recon_assets.control.project.init.proposal import Proposal, propose
from recon_assets.engines.connections.urls import Url, scheme_of
from recon_assets.engines.registry import folder_of, open_database
from recon_assets.pipeline.databases.pairing import Databases, open_databases
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.open_table import open_for_inspection
from recon_assets.spec import names
from recon_assets.spec.option import Face, facing
from recon_assets.spec.options import Options
from recon_assets.spec.project import Project, load_project
from recon_assets.spec.request import OWN_FOLDER, Rules, TableChoice
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError

_PACKAGE = Path(__file__).parents[3]
TableNames = tuple[str | None, str | None]
ResourcePair = tuple[NewResource, NewResource]


@dataclass
class NewProject:
    """What `recon init` proposed and wrote."""

    proposals: dict[str, Proposal] = field(default_factory=dict)  # by the name of the spec
    notes: list[Diagnostic] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)
    variables: Mapping[str, str] = field(default_factory=dict)  # to set, and what each holds
    in_dg_project: bool = False


def start(
    folder: Path,
    source: str,
    target: str,
    *,
    schemas: tuple[str | None, str | None],
    tables: Mapping[str, str],
    patterns: Sequence[str],
    excluded: Sequence[str],
    key: tuple[str, ...],
) -> NewProject:
    """Write resources and specs for the tables of two locations.

    Every table is inspected before any file is written.
    """
    project = load_project(folder)
    resources = (
        new_resource(project, "source", source, schemas[0]),
        new_resource(project, "target", target, schemas[1]),
    )
    new_project = NewProject(
        variables=resources[0].variables | resources[1].variables, in_dg_project=_uses_dg(folder)
    )
    files = {one.path: one.text for one in resources}
    named = list(tables.items())
    taken = _taken_names(project)
    choice = TableChoice(named if len(named) > 1 else (), patterns, excluded)
    existing = _existing(project)
    ends = [
        replace(one.endpoint, table=named[0][n]) if named else one.endpoint
        for n, one in enumerate(resources)
    ]
    with open_databases(ends[0], ends[1], Rules(key=key), choice) as databases:
        pairs = _every_pair(databases, new_project) if databases else [_one_pair(*resources, named)]
        if key and len(pairs) > 1:
            raise InputError(f"{Options.key} is for one table. Name it with {Options.table}.")
        for pair in pairs:
            sides = _sides(resources, pair, databases)
            if name := existing.get(sides):
                message = f"The spec {name} already compares this table."
                new_project.notes.append(Diagnostic("kept", message))
            elif proposal := _proposed(resources, pair, databases, key, new_project):
                name = _free_name(pair[0] or pair[1] or _stem(source), taken)
                taken.add(name)
                new_project.proposals[name] = proposal
                files[folder / "profiles" / f"{name}.yaml"] = spec_text(name, *sides, proposal)
    if not new_project.proposals and not any(note.code == "kept" for note in new_project.notes):
        raise InputError(
            "\n".join(["No table can be compared.", *(n.message for n in new_project.notes)])
        )
    new_project.written = _write(folder, files, for_dagster=not new_project.in_dg_project)
    return new_project


def _every_pair(databases: Databases, new_project: NewProject) -> list[TableNames]:
    new_project.notes += databases.hints
    for side, lone in databases.only_in.items():
        message = f"Only in the {side}, and so given no spec: {names.listed(lone)}."
        new_project.notes += [Diagnostic("unpaired_table", message)] if lone else []
    for name in databases.unmatched:
        new_project.notes.append(Diagnostic("unused_option", f"No table matches {name!r}."))
    # A loader's own tables get no spec, so there is nothing to exclude.
    notes = DatabaseResult(databases, {}).notes
    new_project.notes += (note for note in notes if note.code != "loader_columns")
    return list(databases.pairs.items())


def _one_pair(source: NewResource, target: NewResource, named: Sequence[TableNames]) -> TableNames:
    """Return the names of the one pair of tables. A side such as a file has None."""
    sources, targets = _tables_of(source), _tables_of(target)
    if not named:
        return _matching_table(sources, target), _matching_table(targets, source)
    return _kept(named[0][0], source, sources), _kept(named[0][1], target, targets)


def _tables_of(resource: NewResource) -> Sequence[str] | None:
    if folder_of(resource.endpoint) or not (database := open_database(resource.endpoint)):
        return None
    with closing(database):
        return database.catalog.tables


def _kept(table: str | None, resource: NewResource, tables: Sequence[str] | None) -> str | None:
    """Return the table's name if the resource is a database or a folder that has it, else None."""
    folder = folder_of(resource.endpoint)
    is_an_entry = folder and names.matches(table or "", folder.catalog.tables)
    return table if tables is not None or is_an_entry else None


def _sides(
    resources: ResourcePair, pair: TableNames, databases: Databases | None
) -> tuple[ProposedSide, ProposedSide]:
    def side(resource: NewResource, table: str | None) -> ProposedSide:
        endpoint = resource.endpoint
        if (
            databases
            and not databases.sides["source" if resource is resources[0] else "target"].engine
        ):
            return ProposedSide(resource.name, OWN_FOLDER, table)
        return ProposedSide(resource.name, (table and endpoint.schema) or None, table)

    return side(resources[0], pair[0]), side(resources[1], pair[1])


def _matching_table(tables: Sequence[str] | None, other: NewResource) -> str | None:
    """Return the only table, or the one that is named like the other side's file, or None.

    With None, opening the database raises an error that lists its tables.
    """
    found = (
        tables
        if tables and len(tables) == 1
        else names.matches(_stem(other.endpoint.location), tables or ())
    )
    return found[0] if len(found) == 1 else None


def _stem(location: str) -> str:
    path = Url.parse(location).place if scheme_of(location) else location.partition("?")[0]
    parts = (part for part in reversed(PurePath(path).parts) if "*" not in part)
    return next(parts, "").rpartition("@")[2].partition(".")[0]


@facing(Face.INIT)
def _proposed(
    resources: ResourcePair,
    pair: TableNames,
    databases: Databases | None,
    key: tuple[str, ...],
    new_project: NewProject,
) -> Proposal | None:
    source, target = (
        replace(resource.endpoint, schema=side.schema, table=side.table)
        for resource, side in zip(resources, _sides(resources, pair, databases), strict=True)
    )
    try:
        with open_for_inspection(source, target, databases.sides if databases else None) as tables:
            return propose(*tables, pair[0] or pair[1] or "", key)
    except (InconclusiveError, InputError) as error:
        if not databases or len(databases.pairs) == 1:
            raise
        new_project.notes.append(Diagnostic("unreadable", f"{error} It has no spec."))
        return None


def _existing(project: Project) -> dict[tuple[ProposedSide, ...], str]:
    """Return the name of the spec for each pair of tables that the project already compares."""
    return {
        tuple(
            ProposedSide(s.resource, s.schema_name, s.table) for s in (spec.source, copy)
        ): spec.name
        for spec in project.specs.values()
        for copy in spec.targets.values()
    }


def _taken_names(project: Project) -> set[str]:
    files = (path.stem for path in (project.folder / "profiles").glob("*"))
    return {name.lower().replace("-", "_") for name in (*project.specs, *files)}


def _free_name(table: str, taken: set[str]) -> str:
    stem = re.sub(r"[^a-z0-9]+", "_", table.lower()).strip("_")[:80] or "table"
    return next(name for n in count(1) if (name := f"{stem}_{n}" if n > 1 else stem) not in taken)


def _uses_dg(folder: Path) -> bool:
    pyproject = folder / "pyproject.toml"
    declared = pyproject.is_file() and b"[tool.dg" in pyproject.read_bytes()
    return declared or (folder / "dg.toml").is_file()


def _write(folder: Path, files: Mapping[Path, str], *, for_dagster: bool) -> list[Path]:
    copied = ("workspace.yaml", "dagster.yaml") if for_dagster else ()
    texts = {**files, **{folder / name: (TEMPLATES / name).read_text() for name in copied}}
    texts[folder / ".gitignore"] = "/.recon/\n/.env\n"
    new = [path for path in texts if not path.exists()]
    try:
        for path in new:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(texts[path], encoding="utf-8")
        shutil.copyfile(_PACKAGE / "schemas" / "spec.schema.json", folder / SCHEMA_FILE)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None
    return new
