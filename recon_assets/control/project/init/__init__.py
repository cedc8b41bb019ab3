"""`recon init`: propose a project from the schemas of two engines. No user's file is replaced."""

import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path, PurePath

from recon_assets.control.project.dagster_home import TEMPLATES
from recon_assets.control.project.init.database import (
    DatabaseProposal,
    loaders_tables,
    propose_database,
    with_renamed_tables,
)
from recon_assets.control.project.init.files import (
    SCHEMA_FILE,
    NewResource,
    ProposedSide,
    new_resource,
    spec_text,
)
from recon_assets.control.project.init.proposal import Proposal, Setting, propose
from recon_assets.engines.connections.urls import Url, scheme_of
from recon_assets.engines.registry import folder_of, open_database
from recon_assets.pipeline.databases.pairing import Databases, open_databases
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.open_table import open_for_inspection
from recon_assets.spec import names
from recon_assets.spec.models import Side, Spec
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

    proposals: dict[str, Proposal | DatabaseProposal] = field(default_factory=dict)  # by spec
    texts: dict[str, str] = field(default_factory=dict)  # of each spec
    notes: list[Diagnostic] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)
    variables: Mapping[str, str] = field(default_factory=dict)  # to set, and what each holds
    in_dg_project: bool = False


@facing(Face.INIT)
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
    """Write resources, and one spec for two databases, or a spec for each of the named `tables`.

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
    named = list(tables.items())
    choice = TableChoice(named if len(named) > 1 else (), patterns, excluded)
    ends = [
        replace(one.endpoint, table=named[0][n]) if named else one.endpoint
        for n, one in enumerate(resources)
    ]
    with open_databases(ends[0], ends[1], Rules(key=key), choice) as databases:
        if key and databases and len(databases.pairs) > 1:
            raise InputError(f"{Options.key} is for one table. Name it with {Options.table}.")
        if databases and not named:
            _add_database(new_project, project, resources, databases, choice, key)
        else:
            pairs = list(databases.pairs.items()) if databases else [_one_pair(*resources, named)]
            _add_tables(new_project, project, resources, databases, pairs, key)
    if not new_project.proposals and not any(note.code == "kept" for note in new_project.notes):
        raise InputError(
            "\n".join(["No table can be compared.", *(n.message for n in new_project.notes)])
        )
    files = {one.path: one.text for one in resources}
    files |= {folder / "profiles" / f"{n}.yaml": text for n, text in new_project.texts.items()}
    new_project.written = _write(folder, files, for_dagster=not new_project.in_dg_project)
    return new_project


def _add_tables(
    new_project: NewProject,
    project: Project,
    resources: ResourcePair,
    databases: Databases | None,
    pairs: Sequence[TableNames],
    key: tuple[str, ...],
) -> None:
    """Propose a spec for each pair of tables that has none."""
    new_project.notes += DatabaseResult(databases, {}).notes if databases else []
    taken = _taken_names(project)
    existing = {sides: spec for sides, spec, _ in _existing(project) if not spec.is_database}
    for pair in pairs:
        sides = _sides(resources, pair, databases)
        if spec := existing.get(sides):
            message = f"The spec {spec.name} already compares this table."
            new_project.notes.append(Diagnostic("kept", message))
        elif proposal := _proposed(resources, pair, databases, key, new_project):
            name = _free_name(pair[0] or pair[1] or _place_name(resources[0]), taken)
            taken.add(name)
            settings = _with_sensitive(proposal.settings, project, sides[0], [proposal], pair[:1])
            new_project.proposals[name] = proposal
            new_project.texts[name] = spec_text(name, sides, settings)


def _add_database(
    new_project: NewProject,
    project: Project,
    resources: ResourcePair,
    databases: Databases,
    choice: TableChoice,
    key: tuple[str, ...],
) -> None:
    """Propose one spec for two databases, unless the project has one."""
    sides = tuple(
        ProposedSide(one.name, one.endpoint.schema if opened.engine else OWN_FOLDER, None)
        for one, opened in zip(resources, databases.sides.values(), strict=True)
    )
    earlier: dict[str, list[tuple[Spec, str]]] = {}
    for own, spec, target in _existing(project):
        if tuple(side._replace(table=None) for side in own) != sides:
            continue
        if spec.is_database:
            new_project.notes.append(_kept_database(spec, databases))
            return
        for table in names.matches(spec.source.table or "", databases.in_scope):
            earlier.setdefault(table, []).append((spec, target))
    only_one = {table: specs[0] for table, specs in earlier.items() if len(specs) == 1}
    databases = with_renamed_tables(databases, only_one)
    new_project.notes += _database_notes(databases)
    inspected = (
        (pair[0], _proposed(resources, pair, databases, key, new_project))
        for pair in databases.pairs.items()
    )
    if not (tables := {table: proposal for table, proposal in inspected if proposal}):
        return
    proposal = propose_database(databases, choice, tables, sides[1].resource, only_one)
    if twice := [spec.name for specs in earlier.values() for spec, _ in specs]:
        message = (
            f"These specs compare a table that the new one covers too: {names.listed(twice)}. "
            "Their windows, schedules, alerts and other targets were not copied. Move those over, "
            "and remove each spec before the new one first runs, so that it takes over their cases."
        )
        new_project.notes.append(Diagnostic("compared_twice", message))
    stem = " ".join([_place_name(resources[0]), resources[0].endpoint.schema or ""])
    name = _free_name(stem, _taken_names(project), "database")
    shared = _with_sensitive(
        proposal.shared, project, sides[0], tables.values(), databases.in_scope
    )
    new_project.proposals[name] = proposal
    new_project.texts[name] = spec_text(name, sides, shared, proposal.entries)


def _kept_database(spec: Spec, databases: Databases) -> Diagnostic:
    message = f"The spec {spec.name} already compares these databases, and finds new tables itself."
    if skipped := [table for table in databases.pairs if spec.skip_reason(table)]:
        message += f" It skips {names.listed(skipped)}."
    return Diagnostic("kept", message)


def _database_notes(databases: Databases) -> Iterator[Diagnostic]:
    yield from databases.hints
    if databases.pairs and (of_loaders := loaders_tables(databases)):
        databases = databases.without(of_loaders)
    for side, lone in databases.only_in.items():
        if lone:
            message = f"Only in the {side}: {names.listed(lone)}."
            yield Diagnostic(
                "unpaired_table", f"{message} No run passes until each is added or skipped."
            )
    for name in databases.unmatched:
        yield Diagnostic("unused_option", f"No table matches {name!r}.")
    # The note on a loader's tables advises `exclude`, and the spec has a `skip` for each.
    yield from (n for n in DatabaseResult(databases, {}).notes if n.code != "loader_columns")


def _with_sensitive(
    settings: Sequence[Setting],
    project: Project,
    source: ProposedSide,
    proposals: Collection[Proposal],
    tables: Collection[str | None],
) -> list[Setting]:
    """Add the columns that the project's specs hide, so that the new spec does not show them."""
    hidden: dict[str, None] = {}
    for spec in project.specs.values():
        own = _place(spec.source)
        reads_one = own.table and names.matches(own.table, list(filter(None, tables)))
        is_same = own[:2] == source[:2] and (reads_one or own.table == source.table)
        for name in spec.all_sensitive:
            if (is_same and not spec.source.query) or any(one.has(name) for one in proposals):
                hidden[name] = None
    if not hidden:
        return list(settings)
    suggested = (name for one in settings if one.key == "sensitive" for name in one.value)
    more = [name for name in suggested if not names.matches(name, hidden)]
    comment = "Other specs of this project never show these columns."
    return [
        *(one for one in settings if one.key != "sensitive"),
        Setting("sensitive", list(hidden), comment),
        *([Setting("sensitive", [*hidden, *more], "Or, to hide more:", False)] if more else []),
    ]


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
        new_project.notes.append(Diagnostic("unreadable", f"{error}"))
        return None


def _existing(project: Project) -> Iterator[tuple[tuple[ProposedSide, ...], Spec, str]]:
    """Yield each pair of sides that the project compares, with its spec and its target's name."""
    for spec in project.specs.values():
        for name, copy in spec.targets.items():
            yield (_place(spec.source), _place(copy)), spec, name


def _place(side: Side) -> ProposedSide:
    return ProposedSide(side.resource, side.schema_name, side.table)


def _place_name(source: NewResource) -> str:
    """Return the name that the user gave the source, or else that of its database or file."""
    is_default = re.fullmatch(r"source(_[0-9]+)?", source.name)
    return _stem(source.endpoint.location) if is_default else source.name


def _taken_names(project: Project) -> set[str]:
    files = (path.stem for path in (project.folder / "profiles").glob("*"))
    return {name.lower().replace("-", "_") for name in (*project.specs, *files)}


def _free_name(wanted: str, taken: set[str], otherwise: str = "table") -> str:
    stem = re.sub(r"[^a-z0-9]+", "_", wanted.lower()).strip("_")[:80] or otherwise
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
