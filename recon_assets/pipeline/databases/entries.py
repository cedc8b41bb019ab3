"""Applies a database spec to its open databases: pairs the tables, and builds the job of each."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property

from recon_assets.compare.execution.sinks import Progress
from recon_assets.compare.plan.model import SIDES, SideName
from recon_assets.compare.plan.precheck import Precheck
from recon_assets.compare.structure.model import StructureResult, unused_waivers
from recon_assets.compare.verdict import problem_of
from recon_assets.engines.catalog import Catalog, Database
from recon_assets.engines.files.file import withheld
from recon_assets.pipeline.databases import pairing
from recon_assets.pipeline.databases.pairing import Databases, Sides
from recon_assets.pipeline.databases.result import DatabaseResult, structures
from recon_assets.pipeline.databases.scheduler import compare_tables, unused_by_engines
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import OpenDatabase, OpenTable
from recon_assets.pipeline.summary import TableSummary
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.spec.request import Endpoint, Request
from recon_assets.spec.structure import Waiver, Waivers
from recon_assets.spec.tables import NO_TABLE
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError

Prechecks = Mapping[str, Collection[Precheck]]  # by table, one for each target that has it


@contextmanager
def open_spec_tables(spec: Spec, job: Job) -> Iterator[dict[str, Databases]]:
    """Open the databases of a spec's job, and pair their tables. Yield the pairing by target.

    The targets share the source's snapshot. One of several that cannot be opened pairs no table,
    and has the reason among its faults.
    """
    with ExitStack() as cleanup:
        source, paired = _open("source", job.source, None, cleanup), {}
        for name, endpoint in job.targets.items():
            try:
                target = _open("target", endpoint, source, cleanup)
            except (InconclusiveError, InputError) as error:
                if len(job.targets) == 1 and isinstance(error, InputError):
                    raise
                paired[name] = _unopened(spec, source, endpoint, problem_of(error, job.rules))
            else:
                paired[name] = _pair(spec, name, {"source": source, "target": target})
        yield paired


def _open(
    side: SideName, endpoint: Endpoint, beside: OpenDatabase | None, cleanup: ExitStack
) -> OpenDatabase:
    if not (opened := pairing.open_side(endpoint, beside, cleanup)):
        raise InputError(
            f"`tables` needs a database or a folder of tables on each side, and the {side}, "
            f"{endpoint.load_limits.resource}, is a single table or an empty folder."
        )
    if any(withheld(name, endpoint.sensitive) != name for name in opened.database.catalog.tables):
        raise InputError(
            f"The {side}, {endpoint.load_limits.resource}, is one table in partitions, whose names "
            "hold sensitive values. Name the folder above it, or drop `tables`."
        )
    return opened


def _pair(spec: Spec, target: str, sides: Sides) -> Databases:
    """Give every table of either side a place: paired, skipped, or on one side only.

    A view on one side only is left out, unless the spec names it exactly.
    """
    catalogs = {side: sides[side].database.catalog for side in SIDES}
    listed = {side: dict.fromkeys([*own.tables, *own.views]) for side, own in catalogs.items()}
    renamed = {
        table: copy
        for table in listed["source"]
        for entry in spec.entries_for(table).values()
        if (copy := target in entry.targets and entry.targets[target].table)
    }
    pairs = pairing.pairs_of(sides, renamed)
    only_in: dict[SideName, list[str]] = {}
    for side, paired in zip(SIDES, (set(pairs), set(pairs.values())), strict=True):
        views = filter(spec.entries_naming, catalogs[side].views)
        only_in[side] = [name for name in (*catalogs[side].tables, *views) if name not in paired]
    every = dict.fromkeys([*pairs, *only_in["source"], *only_in["target"]])
    skipped = {table: reason for table in every if (reason := spec.skip_reason(table))}
    found = Databases(
        sides,
        pairs={table: copy for table, copy in pairs.items() if table not in skipped},
        only_in={side: [n for n in own if n not in skipped] for side, own in only_in.items()},
        hidden=list(pairing.hidden(sides)),
        skipped=skipped,
        skipped_copies={pairs[table] for table in skipped if table in pairs},
        skipped_views={v for own in catalogs.values() for v in own.views if spec.skip_reason(v)},
    )
    meant = defaultdict(list)
    for table in every:
        for key in spec.entries_naming(table):
            meant[key].append(table)
    absent = [key for key in spec.named_tables if key not in meant]
    misnamed = {t: renamed[t] for t in found.only_in["source"] if t in renamed}
    faults = [
        *_absences(absent, every),
        *_ambiguities(meant),
        *_missing_copies(misnamed, listed["target"]),
    ]
    if not (found.pairs or any(found.only_in.values())):
        why = "The spec skips every table" if skipped else "This user sees no table on either side"
        faults.append(Diagnostic("no_tables", f"{why}, so nothing was compared."))
    hints = () if found.pairs or skipped else list(pairing.other_schemas(sides))
    found = replace(found, absent=absent, faults=faults, hints=hints)
    return found.without_unfilled() if spec.for_table(NO_TABLE).options.structure else found


def _absences(absent: Collection[str], tables: Collection[str]) -> Iterator[Diagnostic]:
    for name in absent:
        advice = names.suggestion(name, tables)
        message = f"The spec names the table {name!r}, which is on neither side. {advice}"
        yield Diagnostic("absent_table", message)


def _missing_copies(renamed: Mapping[str, str], in_target: Collection[str]) -> Iterator[Diagnostic]:
    for table, copy in renamed.items():
        message = f"The spec pairs {table!r} with {copy!r}, which is not a table of the target."
        yield Diagnostic("unpaired_table", f"{message} {names.suggestion(copy, in_target)}")


def _ambiguities(meant: Mapping[str, Collection[str]]) -> Iterator[Diagnostic]:
    for key, tables in meant.items():
        if len(tables) > 1:
            message = f"The entry {key!r} could mean {' or '.join(map(repr, tables))}."
            yield Diagnostic("ambiguous_table", f"{message} Give each an entry of its own.")


def _unopened(spec: Spec, source: OpenDatabase, target: Endpoint, why: Diagnostic) -> Databases:
    nothing = OpenDatabase(target, Database("not opened", Catalog(())), None)
    tables = source.database.catalog.tables
    skipped = {table: reason for table in tables if (reason := spec.skip_reason(table))}
    unread = [table for table in tables if table not in skipped]
    sides: Sides = {"source": source, "target": nothing}
    return Databases(sides, {}, skipped=skipped, unread=unread, faults=[why])


class SpecTables:
    """The tables of a database spec's open databases.

    `job` is the template for every table, and `request_of` builds the request of a table's spec.
    """

    def __init__(
        self,
        spec: Spec,
        job: Job,
        databases: Mapping[str, Databases],
        request_of: Callable[[Spec], Request],
    ) -> None:
        self.spec, self.job, self.databases = spec, job, databases
        self._request_of = request_of
        self._requests: dict[tuple[bool, tuple[str, ...]], Request] = {}
        self._indexed = cache(Waivers)

    def job_for(self, table: str) -> Job:
        """Return the job that compares a table with each target that has it."""
        own = self._request(table)
        having = {name: one for name, one in self.databases.items() if table in one.pairs}
        first = next(iter(having.values()))

        def located(database: OpenDatabase, name: str, given: Endpoint) -> Endpoint:
            settings = {
                "where": given.where,
                "mapping": given.mapping,
                "sensitive": given.sensitive,
            }
            return replace(database.endpoint_of(name), **settings)  # type: ignore[arg-type]

        return replace(
            self.job,
            source=located(first.sides["source"], table, own.source),
            targets={
                name: located(one.sides["target"], one.pairs[table], own.targets[name])
                for name, one in having.items()
            },
            rules=replace(
                own.rules,
                profile=replace(own.rules.profile, waive=self._waivers_of(table).about(table)),
                tokens=self.job.rules.tokens if own.rules.sensitive else None,
                structure=own.rules.structure and table not in first.source_views,
            ),
            databases={name: one.sides for name, one in having.items()},
            renamed=self._renamed if own.rules.structure else {},
            table=table,
        )

    def reconcile(
        self, equipped: Callable[[Job], Job], forget: Callable[[Job], None], progress: Progress
    ) -> dict[str, DatabaseResult]:
        """Compare every table, and close the databases. Return the results by target.

        `equipped` gives a table's job its checkpoints and sinks, and `forget` empties them.
        """
        objects = {target: self.compare_objects(target) for target in self.databases}
        by_table = compare_tables(
            self.job,
            self.databases.values(),
            lambda table: equipped(self.job_for(table)),
            progress,
            forget=forget,
        )
        for databases in self.databases.values():
            databases.close()
        checked = LazyPrechecks(
            by_table, lambda t: [x.load().checked for x in by_table[t].values()]
        )
        broken = {t for t, own in by_table.items() if any(one.breaks for one in own.values())}
        for problem in self.misspelt_secrets(checked, broken):
            raise InputError(problem.message)
        unused, found = list(self.unused(checked)), {}
        for target, databases in self.databases.items():
            results = {table: by_table[table][target] for table in databases.pairs}
            remarks = [
                *_rows_only(results, databases.source_views if objects[target] else None),
                *unused_by_engines(databases, results),
                *unused_waivers(self._all_waivers(), structures(results, objects[target])),
                *unused,
            ]
            found[target] = DatabaseResult(databases, results, remarks, objects=objects[target])
        return found

    def compare_objects(self, target: str) -> StructureResult | None:
        """Compare the objects of no table, if the top level or the entry `*` sets `structure`."""
        databases, rules = self.databases[target], self._request(NO_TABLE).rules
        if not rules.structure or databases.unread:
            return None
        found = databases.compare_objects(self._renamed[target], rules)
        views = set(databases.sides["source"].database.catalog.views)

        def about(table: str | None, name: str | None) -> Sequence[Waiver]:
            subject = table or name or ""
            return self._waivers_of(subject if subject in views else NO_TABLE).about(table, name)

        return found.waiving(about)

    def misspelt_secrets(self, checked: Prechecks, broken: Collection[str]) -> Iterator[Diagnostic]:
        """Yield a problem for each sensitive column that a misspelt name may have left unmasked.

        `broken` are the tables whose values would be shown.
        """
        for key, columns in self._secrets():
            tables = [t for t in self._every if key is None or key in self._applying[t]]
            for column in columns:
                if not tables:
                    shown = (t for t in broken if _shows(checked[t], column))
                    if table := next(shown, None):
                        yield Diagnostic(
                            "unmatched_sensitive",
                            f"The entry {key!r} matches no table, so its sensitive column "
                            f"{column!r} would be shown for {table!r}. Correct or remove it.",
                        )
                elif key not in self.spec.named_tables and self._lack(
                    tables, column, checked, broken
                ):
                    which = f" that {key!r} matches" if key else ""
                    yield Diagnostic(
                        "unmatched_sensitive",
                        f"The sensitive column {column!r} is in no table{which}. Correct its name, "
                        "or remove it.",
                    )

    def unused(self, checked: Prechecks) -> Iterator[Diagnostic]:
        """Yield a note for each pattern that matched no table, and each name that no column has."""
        used = {key for keys in self._applying.values() for key in keys}
        for key in self.spec.tables or ():
            if key not in used and key not in self.spec.named_tables:
                yield Diagnostic("unused_option", f"The entry {key!r} matched no table.")
        lacked, had = dict[str, None](), set[str]()
        for table in checked:
            named = self._request(table).rules.optional_columns
            for one in filter(_knows_the_columns, checked[table] if named else ()):
                lacked |= dict.fromkeys(sorted(one.unmatched))
                had |= named - one.unmatched
        if idle := [name for name in lacked if name not in had]:
            message = f"The spec names columns that no table has: {names.listed(idle)}."
            yield Diagnostic("unused_option", message)

    def _secrets(self) -> Iterator[tuple[str | None, Collection[str]]]:
        yield None, self.spec.sensitive
        entries = (self.spec.tables or {}).items()
        yield from ((key, entry.sensitive) for key, entry in entries if entry.sensitive)

    def _lack(
        self, tables: Collection[str], column: str, checked: Prechecks, broken: Collection[str]
    ) -> bool:
        """Return True if none of these tables has the column.

        A table that cannot be opened may have it, but is not relied on if values would be shown.
        """
        is_sure, unknown = True, []
        for table in tables:
            known = list(filter(_knows_the_columns, checked.get(table, ())))
            if any(column not in one.unmatched for one in known):
                return False
            unknown += [] if known else [table]
        for table in unknown:
            columns = self._source_columns(table)
            if columns and names.matches(column, columns):
                return False
            is_sure = is_sure and columns is not None
        return is_sure or any(table in broken for table in tables)

    def _source_columns(self, table: str) -> list[str] | None:
        source = next(iter(self.databases.values())).sides["source"]
        with (
            suppress(InconclusiveError, InputError),
            closing(OpenTable(source.endpoint_of(table))) as opened,
        ):
            return [column.name for column in opened.table.columns] or None
        return None

    def _request(self, table: str) -> Request:
        """Return a table's settings, as a request that tables with the same entries share."""
        is_a_view = any(table in one.source_views for one in self.databases.values())
        if (alike := (is_a_view, tuple(self.spec.entries_for(table)))) not in self._requests:
            own = self.spec.for_table(table)
            self._requests[alike] = self._request_of(own.for_a_view() if is_a_view else own)
        return self._requests[alike]

    def _waivers_of(self, table: str) -> Waivers:
        return self._indexed(self._request(table).rules.profile.waive)

    def _all_waivers(self) -> Waivers:
        return Waivers(w for one in self._requests.values() for w in one.rules.profile.waive)

    @cached_property
    def _every(self) -> Collection[str]:
        groups = (
            tables
            for one in self.databases.values()
            for tables in (one.pairs, *one.only_in.values(), one.skipped, one.unread)
        )
        return dict.fromkeys(table for tables in groups for table in tables)

    @cached_property
    def _applying(self) -> dict[str, tuple[str, ...]]:
        return {table: tuple(self.spec.entries_for(table)) for table in self._every}

    @cached_property
    def _renamed(self) -> dict[str, Mapping[str, str]]:
        return {
            target: one.renamed({t: self._request(t).targets[target].mapping for t in one.pairs})
            for target, one in self.databases.items()
        }


class LazyPrechecks(Prechecks):
    """The pre-checks of some tables. `load` gets those of one table, each time they are needed."""

    def __init__(
        self, tables: Collection[str], load: Callable[[str], Collection[Precheck]]
    ) -> None:
        self._tables, self._load = tables, load

    def __getitem__(self, table: str) -> Collection[Precheck]:
        if table not in self._tables:
            raise KeyError(table)
        return self._load(table)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)


def _rows_only(
    results: Mapping[str, TableSummary], defined: Collection[str] | None
) -> Iterator[Diagnostic]:
    """Yield a note on the tables and views whose structure was not compared, if any other was.

    `defined` are the views whose definitions were compared. It is None if no objects were.
    """
    views = defined or ()
    plain = [n for n, one in results.items() if not (one.compares_structure or n in views)]
    if plain and (len(plain) < len(results) or defined is not None):
        message = f"Only the rows of these were compared, and no structure: {', '.join(plain)}."
        yield Diagnostic("structure_of_some", message)


def _knows_the_columns(checked: Precheck) -> bool:
    """Return True if a pre-check got far enough for its `unmatched` to be complete."""
    return bool(checked.plan or checked.unpaired or checked.unmatched)


def _shows(prechecks: Collection[Precheck], column: str) -> bool:
    pairs = (pair for one in prechecks if one.plan for pair in one.plan.pairs)
    return any(not p.sensitive and names.matches(column, [p.name, p.target.name]) for p in pairs)
