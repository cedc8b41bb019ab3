"""Map the keys in change events to the spec's keys, compare their rows, and update the cases."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import compress
from typing import Any

from recon_assets.canonical import identities
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells
from recon_assets.canonical.types import ANY_KIND
from recon_assets.compare.breaks.key_lookup import keys_by
from recon_assets.compare.plan.model import Pair, Plan
from recon_assets.control.cases.causes import watch_connector
from recon_assets.control.cases.classification import RecheckOutcome
from recon_assets.control.cases.earlier_specs import note_settings
from recon_assets.control.cases.investigate import investigate
from recon_assets.control.cases.recheck import Rechecker, Recheckers
from recon_assets.control.state import State
from recon_assets.control.streaming.events import EventKey, KeyReadings, TableKey
from recon_assets.engines.connections.urls import Url
from recon_assets.engines.documents.table import BSON_TEXT_AS
from recon_assets.engines.protocol import Table
from recon_assets.engines.scanning.conversion import read_cells
from recon_assets.ledger import schema
from recon_assets.pipeline.open_table import OpenDatabase
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.spec.request import OWN_FOLDER
from recon_assets.support.errors import (
    ConnectError,
    InconclusiveError,
    InputError,
    LedgerError,
    RetryableReadError,
    redacting,
)

_WORST_FIRST = (
    RecheckOutcome.DIFFERENT,
    RecheckOutcome.UNREAD,
    RecheckOutcome.EQUAL,
    RecheckOutcome.GONE,
)


class KeyChangedError(InputError):
    """The events that are waiting were decoded by a key that the table no longer has."""


class KeyFinder:
    """Finds the spec's key for each row that an event names.

    A delete event carries only the primary key. So if the spec has another key, and also compares
    the primary key, rows are first looked up by primary key on both sides.
    """

    def __init__(self, plan: Plan, tables: Sequence[Table]) -> None:
        if not plan.key_is_stored:
            raise InputError(
                "A key column cannot have a `sign` rule in a stream, since change events carry "
                "keys as they are stored."
            )
        self._plan, self._tables = plan, tables
        self._key = list(plan.pairs[: plan.key_count])
        compared = {pair.name: pair for pair in plan.compared}
        primary = [
            compared.get(next(iter(names.matches(name, compared)), ""))
            for name in tables[0].primary_key
        ]
        primary = [None if pair and pair.rule.sign else pair for pair in primary]
        is_in_primary = not primary or all(pair in primary for pair in self._key)
        by_primary = not is_in_primary and all(primary)
        self.pairs: list[Pair] = list(filter(None, primary)) if by_primary else self._key
        documents = tables[0].as_documents()
        self.has_documents = any(table.as_documents() for table in tables)
        self.event_key = EventKey(
            [pair.source for pair in self.pairs],
            is_primary=is_in_primary or by_primary,
            of_mongodb=bool(documents and documents.identity == "_id"),
        )

    def find(self, keys: Sequence[KeyReadings], batch_bytes: int) -> list[set[bytes]]:
        """Return the identities that each key could mean."""
        meant = self._identities(keys)
        if self.pairs is self._key:
            return meant
        wanted = list(set().union(*meant))
        found = keys_by(self._plan, self._tables, self.pairs, wanted, batch_bytes)
        return [{key for one in some for key in found.get(one, ())} for some in meant]

    def _identities(self, keys: Sequence[KeyReadings]) -> list[set[bytes]]:
        """Return the identities of each key's readings.

        Readings that fit the columns' types are preferred, since any other forces a table scan.
        """
        columns = zip(*(reading for key in keys for reading in key), strict=True)
        cells = map(self._cells, columns, self.pairs)
        rows = Batch.of(dict(enumerate(cells)))
        found = identities.of(rows, [pair.common for pair in self.pairs])
        regular, meant, start = rows.regular(rows.columns), [], 0
        for key in keys:
            own = slice(start, start := start + len(key))
            meant.append(set(compress(found[own], regular[own])) or set(found[own]))
        return meant

    def _cells(self, values: Sequence[Any], pair: Pair) -> Cells:
        if not self.event_key.of_mongodb:
            return read_cells(values, pair.field("source"), ANY_KIND)
        return read_cells(list(map(_document_value, values)), pair.field("source"), BSON_TEXT_AS)


def _document_value(text: str) -> Any:
    from recon_assets.engines.documents.mongodb.values import from_extended_json

    try:
        return from_extended_json(text)
    except ValueError:
        return text  # Debezium's flattening gives the bare id, which is not JSON


def listing(side: OpenDatabase) -> dict[str, Any]:
    """Return what places an event in a database: its objects, and its one schema."""
    catalog, endpoint = side.database.catalog, side.endpoint
    schema = None if endpoint.schema == OWN_FOLDER else endpoint.schema
    if side.database.schemas_are_databases:
        schema = schema or Url.parse(endpoint.location).database
    return {"known": [*catalog.tables, *catalog.others], "schema": schema or None}


def key_finder(rechecker: Rechecker) -> KeyFinder:
    """Open a table on both sides, and return its `KeyFinder`. Refuse a table with no key."""
    plan, _ = rechecker.planned()
    if not plan.rules.mode.keyed:
        name = rechecker.spec.table_name or rechecker.spec.name
        raise InputError(f"A stream needs a key, and {name} is compared without one.")
    return KeyFinder(plan, rechecker.tables)


@contextmanager
def unless_unusable(spec: Spec) -> Iterator[None]:
    """Leave the block if a table of a database cannot be checked, so that the others go on.

    An error that another attempt could cure is raised, since the events then are not lost.
    """
    try:
        yield
    except (LedgerError, ConnectError, RetryableReadError, KeyChangedError):
        raise
    except (InconclusiveError, InputError):
        if not spec.is_database:
            raise


def recheck(
    state: State,
    spec: Spec,
    target: str,
    changes: Mapping[TableKey, datetime | None],
    by: Mapping[str | None, EventKey],
) -> dict[TableKey, RecheckOutcome]:
    """Recheck the changed keys, and update their cases. The caller must hold the cases' lock.

    The result leaves out the keys of each table that cannot be checked.
    """
    by_table = defaultdict[str | None, dict[KeyReadings, datetime | None]](dict)
    for (table, key), at in changes.items():
        by_table[table][key] = at
    outcomes, touched = dict[TableKey, RecheckOutcome](), list[bytes]()
    with redacting(spec.all_sensitive), closing(Recheckers(state, spec, target)) as recheckers:
        if spec.is_database:
            _ = recheckers.databases.paired  # an error here is about no one table
        note_settings(state, spec, target, by_table)
        for table, own in by_table.items():
            with unless_unusable(spec):
                finder = key_finder(recheckers.of(table))
                if [pair.name for pair in finder.pairs] != [one.name for one in by[table].columns]:
                    raise KeyChangedError(
                        f"The key columns of {table or spec.name} have changed. Start the stream "
                        "again. No event is lost."
                    )
                found, identities = _recheck_table(recheckers, table, finder, own)
                outcomes |= {(table, key): outcome for key, outcome in found.items()}
                touched += identities
    if RecheckOutcome.DIFFERENT in outcomes.values():
        watch_connector(state, spec, target, [])
    investigate(state, spec, target, schema.cases.c.identity.in_(touched))
    return outcomes


def _recheck_table(
    recheckers: Recheckers,
    table: str | None,
    finder: KeyFinder,
    changes: Mapping[KeyReadings, datetime | None],
) -> tuple[dict[KeyReadings, RecheckOutcome], list[bytes]]:
    """Open a case for each broken key. Return each key's outcome, and the identities of all."""
    rechecker = recheckers.of(table)
    found = finder.find(list(changes), rechecker.spec.tuning().batch_bytes)
    meant = dict(zip(changes, found, strict=True))
    changed_at = {identity: changes[key] for key in changes for identity in meant[key]}
    rechecked, (_, casebook) = rechecker.read(list(changed_at)), rechecker.planned()
    if rechecked.broken and table is not None:
        recheckers.close_table()  # the check opens other tables, perhaps on the same connection
        recheckers.databases.check_secrets(table)
    casebook.open_cases(
        (seen._replace(changed_at=changed_at[key]) for key, seen in rechecked.broken.items()), None
    )
    outcomes = {
        key: min(
            (rechecked.result_of(identity).outcome for identity in identities),
            key=_WORST_FIRST.index,
            default=RecheckOutcome.GONE,
        )
        for key, identities in meant.items()
    }
    return outcomes, list(map(casebook.identity, changed_at))
