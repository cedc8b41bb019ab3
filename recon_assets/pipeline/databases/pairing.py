"""Opens two databases, and pairs the tables that the user chose."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from recon_assets.compare.plan.model import SIDES, SideName
from recon_assets.compare.structure.model import StructureResult, unread_structure
from recon_assets.compare.verdict import problem_of
from recon_assets.engines.connections.urls import Url, scheme_of
from recon_assets.engines.files.listing import Folder
from recon_assets.engines.registry import engine_of, open_database
from recon_assets.pipeline.open_table import OpenDatabase, OpenTable, open_for_inspection
from recon_assets.spec import names
from recon_assets.spec.option import together
from recon_assets.spec.options import Options
from recon_assets.spec.request import OWN_FOLDER, Endpoint, Rules, TableChoice
from recon_assets.support.diagnostics import Diagnostic, counted
from recon_assets.support.errors import InconclusiveError, InputError

Sides = Mapping[SideName, OpenDatabase]
_Tables = dict[str | None, frozenset[str]]  # loose names by schema; None is the current schema


@dataclass(frozen=True)
class Databases:
    """Two open databases: the tables that pair, and every object that does not."""

    sides: Sides
    pairs: Mapping[str, str]
    only_in: Mapping[SideName, Sequence[str]] = field(
        default_factory=lambda: dict.fromkeys(SIDES, ())
    )
    excluded: Sequence[str] = ()
    hints: Sequence[Diagnostic] = ()
    unmatched: Sequence[str] = ()  # the names to exclude that match no table
    hidden: Sequence[Diagnostic] = ()  # one for each side that may not list all its tables
    is_whole: bool = True  # false if the user chose some tables
    unfilled: Mapping[str, str] = field(default_factory=dict)  # see `without_unfilled`
    # Only a spec gives the rest, but for the skips of unfilled views.
    skipped: Mapping[str, str] = field(default_factory=dict)  # each with its reason
    skipped_copies: Collection[str] = ()  # the target's names for the skipped tables that pair
    skipped_views: Collection[str] = ()  # those that only one side has
    absent: Sequence[str] = ()  # the tables that it names, and neither side has
    unread: Sequence[str] = ()  # the source's tables, if the target could not be opened
    faults: Sequence[Diagnostic] = ()  # each rules out a verdict

    def close(self) -> None:
        for side in self.sides.values():
            side.database.close()

    def renamed(self, mappings: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
        """Return the target's name for each table, and `table.column`, that does not pair by name.

        `mappings` has each table's mapping of columns.
        """
        tables = {a: b for a, b in self.pairs.items() if names.loose(a) != names.loose(b)}
        columns = {f"{table}.{a}": b for table, own in mappings.items() for a, b in own.items()}
        return tables | columns

    @property
    def has_a_folder(self) -> bool:
        return any(isinstance(side.database, Folder) for side in self.sides.values())

    def others(self, side: SideName) -> dict[str, str]:
        """Return the kind of each of a side's objects that no other field accounts for."""
        catalog = self.sides[side].database.catalog
        paired = self.pairs if side == "source" else self.pairs.values()
        listed = {*paired, *self.only_in[side], *set(self.excluded).intersection(catalog.views)}
        listed.update(self.skipped, self.skipped_copies)
        if len(set(map(_server, self.sides.values()))) == 1:  # then each lists the other's schema
            shared = set.intersection(
                *(set(s.database.catalog.others) for s in self.sides.values())
            )
            listed.update(n for n, k in catalog.others.items() if k == "schema" and n not in shared)
        return {name: kind for name, kind in catalog.others.items() if name not in listed}

    def without_unfilled(self) -> "Databases":
        """Skip the rows of each view that has no data on a side, for a run that compares structure.

        Its definition is still compared, which fails the run if only the target's has no data.
        """
        own, copies = (side.database.unfilled_views() for side in self.sides.values())
        views = (view for view in self.source_views if view in own or self.pairs[view] in copies)
        unfilled = {view: self.pairs[view] for view in views}
        if not (pairs := {table: x for table, x in self.pairs.items() if table not in unfilled}):
            return self
        skipped = {**self.skipped, **dict.fromkeys(unfilled, "no data on a side")}
        return replace(self, pairs=pairs, unfilled=unfilled, skipped=skipped)

    def compare_objects(self, renamed: Mapping[str, str], rules: Rules) -> StructureResult:
        """Compare the objects of no table. If some tables were chosen, only views among them."""
        from recon_assets.compare.structure.comparison import compare_databases  # loads sqlglot

        if not (self.is_whole or self.source_views or self.unfilled):
            return StructureResult()
        source, target = (side.database for side in self.sides.values())
        pairs = {**self.pairs, **self.unfilled}
        try:
            return compare_databases(
                source, target, pairs, renamed, self.has_in_scope, is_live=bool(rules.settle)
            )
        except InconclusiveError as error:
            return unread_structure([problem_of(error, rules)])

    def has_in_scope(self, side: SideName, view: str | None) -> bool:
        """Return True if a view's definition is compared, or with None those of other objects."""
        return view in self._paired[side] or (self.is_whole and view not in self._left_out)

    @cached_property
    def _paired(self) -> dict[SideName, set[str]]:
        pairs = {**self.pairs, **self.unfilled}
        return {"source": set(pairs), "target": set(pairs.values())}

    @cached_property
    def _left_out(self) -> set[str]:
        return {*self.excluded, *self.skipped, *self.skipped_copies, *self.skipped_views}

    @cached_property
    def source_views(self) -> Collection[str]:
        """The paired sources that are views. Their structure is compared with the database's."""
        views = self.sides["source"].database.catalog.views
        return dict.fromkeys(name for name in views if name in self.pairs)

    @cached_property
    def in_scope(self) -> Collection[str]:
        """The names of the tables and views that are not excluded, with the source's first."""
        return dict.fromkeys([*self._in_scope["source"], *self._in_scope["target"]])

    def like(self, wanted: Sequence[str]) -> set[str]:
        """Return the tables and views that match on either side, with their counterparts."""
        found = {t for n in wanted for own in self._in_scope.values() for t in names.like(n, own)}
        return found.union(*(pair for pair in self.pairs.items() if found.intersection(pair)))

    def without(self, tables: Collection[str]) -> "Databases":
        """Exclude some tables and views. The names must include those of their counterparts."""
        pairs = {table: copy for table, copy in self.pairs.items() if table not in tables}
        only_in = {side: [n for n in own if n not in tables] for side, own in self.only_in.items()}
        if not pairs and not any(only_in.values()):
            raise InputError("Neither database has a table to compare that this user can see.")
        return replace(
            self,
            pairs=pairs,
            only_in=only_in,
            excluded=[*self.excluded, *(name for name in self.in_scope if name in tables)],
            hints=() if pairs else list(other_schemas(self.sides)),
        )

    @cached_property
    def _in_scope(self) -> dict[SideName, Collection[str]]:
        excluded = set(self.excluded)
        catalogs = ((side, opened.database.catalog) for side, opened in self.sides.items())
        return {
            side: dict.fromkeys(name for name in (*own.tables, *own.views) if name not in excluded)
            for side, own in catalogs
        }


@contextmanager
def open_databases(
    source: Endpoint, target: Endpoint, rules: Rules, choice: TableChoice
) -> Iterator[Databases | None]:
    """Open both sides and pair their tables. Yield None if the call compares one table."""
    with ExitStack() as cleanup:
        is_one_table = any(side.query or (side.table and not choice) for side in (source, target))
        if choice.excluded and (source.table or target.table):
            raise InputError(
                f"{Options.exclude_table} is for whole databases. Drop it, or drop {Options.table}."
            )
        sides = None if is_one_table else _open_both(source, target, cleanup)
        if choice and not sides:
            raise InputError(
                "Several tables are named, which needs a database on each side and no query."
            )
        if choice.excluded and not sides:
            raise InputError(f"{Options.exclude_table} needs a database on each side and no query.")
        if not sides or not (choice or choice.excluded or _holds_tables(sides, rules)):
            cleanup.close()
            yield None
        elif choice.named:
            yield _pair_named(sides, choice.named)
        else:
            paired = _pair_by_name(sides, choice, shared_only=rules.shared_only)
            yield paired.without_unfilled() if rules.structure else paired


def _open_both(source: Endpoint, target: Endpoint, cleanup: ExitStack) -> Sides | None:
    first = open_side(source, None, cleanup)
    second = first and open_side(target, first, cleanup)
    return {"source": first, "target": second} if first and second else None


def open_side(
    endpoint: Endpoint, beside: OpenDatabase | None, cleanup: ExitStack
) -> OpenDatabase | None:
    """Open a database, in the snapshot of another if it can. Return None for a single table."""
    if not (database := open_database(replace(endpoint, beside=beside and beside.database.export))):
        return None
    cleanup.callback(database.close)
    engine = None if isinstance(database, Folder) else engine_of(endpoint)
    return OpenDatabase(endpoint, database, engine)


def _holds_tables(sides: Sides, rules: Rules) -> bool:
    """Return True if both sides are databases. A folder that could be one table is one table."""
    folders = [s for s in sides.values() if s.engine is None and s.endpoint.schema != OWN_FOLDER]
    if not folders:
        return True
    if not (pairs := pairs_of(sides)):
        return any(other_schemas(sides))
    if len(folders) == 1:  # the other side is a database, and none of its tables was named
        return True
    if all(isinstance(side.database, Folder) and side.database.holds_parts for side in folders):
        return False
    keys_name_tables = all(names.matches(key.rpartition(".")[0], pairs) for key in rules.key)
    return (rules.mode.keyed and keys_name_tables) or not all(map(_is_one_table, folders))


def _is_one_table(folder: OpenDatabase) -> bool:
    with suppress(InputError, InconclusiveError), closing(OpenTable(folder.endpoint)):
        return True
    return False


def _pair_by_name(sides: Sides, choice: TableChoice, *, shared_only: bool) -> Databases:
    """Pair the tables and views that the patterns choose, or all of them.

    A view on one side only is a problem only if a pattern matches it. With `shared_only`, it is
    reported in the same way as a table on one side only.
    """
    patterns, every = choice.patterns, Databases(sides, pairs_of(sides))
    for pattern in (pattern for pattern in patterns if not every.like([pattern])):
        advice = next(
            (one.message for one in other_schemas(sides)), names.suggestion(pattern, every.in_scope)
        )
        raise InputError(f"No table on either side matches {pattern!r}. {advice}")
    chosen = every.like(patterns) if patterns else set(every.in_scope)
    listed, only_in = {*every.pairs, *every.pairs.values()}, {}
    for side, paired in zip(SIDES, (set(every.pairs), set(every.pairs.values())), strict=True):
        catalog = sides[side].database.catalog
        views = (name for name in catalog.views if name in chosen and (patterns or shared_only))
        only_in[side] = [name for name in (*catalog.tables, *views) if name not in paired]
        listed.update(only_in[side])
    is_open_ended = not patterns or any(map(names.is_pattern, patterns))
    return replace(
        every,
        only_in=only_in,
        unmatched=[name for name in choice.excluded if not every.like([name])],
        hidden=list(hidden(sides)) if is_open_ended else (),
        is_whole=not patterns or "*" in patterns,
    ).without((listed - chosen) | every.like(choice.excluded))


def pairs_of(sides: Sides, renamed: Mapping[str, str] | None = None) -> dict[str, str]:
    """Pair tables and views: those that are `renamed` in the target, and the rest by name.

    Tables go before views, so that no view takes a table's counterpart.
    """
    source, target = (side.database.catalog for side in sides.values())
    sources, copies = ([*own.tables, *own.views] for own in (source, target))
    renamed, listed = renamed or {}, dict.fromkeys(copies)
    found = ((table, names.matches(copy, listed)) for table, copy in renamed.items())
    pairs = {table: some[0] for table, some in found if len(some) == 1}
    for own, others in ((source.tables, target.tables), (sources, copies)):
        taken = set(pairs.values())
        pairs |= names.pair(
            [name for name in own if name not in pairs and name not in renamed],
            [name for name in others if name not in taken],
        )
    return {name: pairs[name] for name in sources if name in pairs}


def hidden(sides: Sides) -> Iterator[Diagnostic]:
    """Yield a note for each side that may not list all its tables."""
    for side, opened in sides.items():
        if reason := opened.database.hidden_tables():
            message = f"The {side} may have tables that were not compared: {reason}."
            yield Diagnostic("hidden_tables", message)


def _pair_named(sides: Sides, named: Sequence[tuple[str, str]]) -> Databases:
    """Pair the tables that the user named. A wrong name is refused before any row is read."""
    for table, copy in named:
        endpoints = sides["source"].endpoint_of(table), sides["target"].endpoint_of(copy)
        # A table that cannot be read is reported later, in its own result.
        with suppress(InconclusiveError), open_for_inspection(*endpoints, sides):
            pass
    if len(dict(named)) < len(named):
        raise InputError("A table is paired with several of the target. Compare one at a time.")
    excluded: dict[str, None] = {}
    for side, given in zip(sides.values(), zip(*named, strict=True), strict=True):
        tables = dict.fromkeys(side.database.catalog.tables)
        chosen = {table for name in given for table in names.matches(name, tables)}
        excluded |= dict.fromkeys(table for table in tables if table not in chosen)
    return Databases(sides, dict(named), excluded=list(excluded), is_whole=False)


def other_schemas(sides: Mapping[SideName, OpenDatabase]) -> Iterator[Diagnostic]:
    """Yield a hint that names the schemas in which the most tables would pair, if any would."""
    sources, targets = _tables(sides["source"]), _tables(sides["target"])
    same_server = _server(sides["source"]) == _server(sides["target"])
    if same_server:  # never suggest comparing a schema with itself
        sources, targets = _without(sources, targets[None]), _without(targets, sources[None])
    one_changes = [*product([None], targets), *product(sources, [None])]
    both_change = ((a, b) for a, b in product(sources, targets) if a != b or not same_server)
    for choices in (one_changes, both_change):
        shared = {(a, b): len(sources[a] & targets[b]) for a, b in choices if a or b}
        if any(shared.values()):
            source, target = best = max(shared, key=shared.__getitem__)
            given = _schema_options(
                source or sides["source"].endpoint.schema, target, sides["target"]
            )
            message = f"No table pairs, and {counted(shared[best], 'table')} would with {given}."
            yield Diagnostic("other_schema", message)
            return


def _tables(side: OpenDatabase) -> _Tables:
    catalog = side.database.catalog
    chosen = None, [*catalog.tables, *catalog.views]
    by_schema = [chosen, *side.database.tables_by_schema().items()]
    return {schema: frozenset(map(names.loose, tables)) for schema, tables in by_schema}


def _without(by_schema: _Tables, tables: frozenset[str]) -> _Tables:
    return {schema: own for schema, own in by_schema.items() if not schema or own != tables}


def _server(side: OpenDatabase) -> str:
    """Return where a side's schemas are: in one database, or on a whole server."""
    location = side.endpoint.location
    if side.database.schemas_are_databases and scheme_of(location):
        return Url.parse(location).place.partition("/")[0]
    return location


def _schema_options(source: str | None, target: str | None, target_side: OpenDatabase) -> str:
    of_target = Options.target_schema(target or target_side.endpoint.schema or "")
    return together(Options.schema(source), of_target) if source else of_target
