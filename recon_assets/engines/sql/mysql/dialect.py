"""MySQL's dialect, checksum queries and whole databases. They serve MariaDB too."""

import re
from collections.abc import (
    Callable,
    Collection,
    Generator,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import ExitStack, closing, suppress
from functools import cache, cached_property, partial
from threading import Lock
from typing import Any

import pyarrow as pa

from recon_assets.canonical.encoding import checksum_of_lanes
from recon_assets.engines.catalog import (
    Catalog,
    Database,
    check_distinct,
    subquery,
    tables_by_schema,
)
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.protocol import Field, KeyRange, RangeChecksum
from recon_assets.engines.sql.clauses import Bounds, spelled_out
from recon_assets.engines.sql.dialect import (
    ColumnSql,
    Dialect,
    Grouping,
    Purpose,
    Queries,
    Relation,
    Select,
)
from recon_assets.engines.sql.edge_values import Specimen
from recon_assets.engines.sql.mysql import catalog, expressions
from recon_assets.engines.sql.mysql.catalog import MysqlAttribute, MysqlEntry, identifier
from recon_assets.engines.sql.mysql.expressions import MysqlLanes
from recon_assets.engines.sql.mysql.schema import MysqlSchema
from recon_assets.engines.sql.mysql.session import MysqlSession
from recon_assets.engines.sql.mysql.structure import MysqlDefinition
from recon_assets.engines.sql.proof import Findings
from recon_assets.engines.sql.table import SqlTable, prove_types
from recon_assets.engines.structure import Structure
from recon_assets.spec.request import Endpoint
from recon_assets.support import clock
from recon_assets.support.errors import InputError, ReadError, SnapshotLostError

_QUERY_SNAPSHOT = "one consistent snapshot of the transactional tables that it reads"


class Mysql(Dialect[MysqlAttribute, MysqlLanes]):
    """The SQL dialect for MySQL and MariaDB, on one connection."""

    quote_mark = "`"
    key_type, usual_types = "SIGNED", catalog.USUAL_TYPES
    _read_definition: Callable[[], MysqlDefinition] | None = None  # only a stored table has one

    def __init__(self, endpoint: Endpoint) -> None:
        self._session = MysqlSession(endpoint.location, endpoint.load_limits.deadline())

    def close(self) -> None:
        self._session.close()

    def describe(self, endpoint: Endpoint) -> Relation[MysqlAttribute]:
        session = self._session
        if endpoint.query:
            label, sql = f"{session.name} (query)", subquery(endpoint.query)
            self._begin(endpoint, label, sql)
            fields = session.describe(f"SELECT * FROM {sql} LIMIT 0")
            check_distinct((field.name for field in fields), label)
            natives = {field.name: catalog.native_of(field) for field in fields}
            attributes = catalog.query_attributes(self.rows, sql, natives)
            return Relation(label, sql, attributes, _QUERY_SNAPSHOT)
        table = catalog.find_entry(session, endpoint)
        self._begin(endpoint, self._label_of(table, endpoint), table.sql)
        return self._relation_of(table, endpoint, "one consistent snapshot")

    def estimated_rows(self, sql: str) -> int | None:
        """Return the rows that the plan examines, unless it joins several tables."""
        [(plan,)] = self.rows(f"EXPLAIN FORMAT=JSON {sql}")
        found = re.findall(r'"(?:rows|rows_examined_per_scan)": ([0-9]+)', plan)
        return int(found[0]) if len(found) == 1 else None

    def server_id(self) -> str:
        return catalog.server_id(self.rows, is_mariadb=self._session.is_mariadb)

    def table_id(self, relation: Relation[MysqlAttribute]) -> Hashable:
        server = catalog.running_server_id(self.rows, is_mariadb=self._session.is_mariadb)
        return server and (server, relation.sql)

    def rows(self, sql: str, purpose: Purpose = Purpose.SCAN) -> list[tuple[Any, ...]]:
        return self._session.records(sql)

    def stream(self, sql: str, batch_bytes: int, purpose: Purpose) -> Generator[Sequence[pa.Array]]:
        return self._session.stream(sql, batch_bytes)

    def column_sql(self, attribute: MysqlAttribute, field: Field) -> ColumnSql[MysqlLanes]:
        return expressions.column_sql(attribute, field)

    def queries(self, select: Select[MysqlAttribute, MysqlLanes]) -> "MysqlQueries":
        return MysqlQueries(select, self._session)

    def specimen(self, attribute: MysqlAttribute, field: Field) -> Specimen[MysqlAttribute]:
        return expressions.specimen(attribute, field)

    def edge_relation(
        self, specimens: Mapping[str, Specimen[MysqlAttribute]], rows: int
    ) -> Relation[MysqlAttribute]:
        return expressions.edge_relation(specimens, rows)

    def structure(self) -> Structure | None:
        return self._read_definition().structure if self._read_definition else None

    def inventory(self) -> Inventory | None:
        return self._read_definition().inventory() if self._read_definition else None

    def compare_key(self, key: Sequence[str], operator: str, bound: Sequence[str]) -> str:
        """Spell the comparison out, since the optimizer finds no range in `(a, b) >= (1, 2)`."""
        return spelled_out(key, operator, bound)

    def _schema_of(self, table: MysqlEntry) -> MysqlSchema:
        return MysqlSchema(self._session, table.schema)

    def _label_of(self, table: MysqlEntry, endpoint: Endpoint) -> str:
        schema = f"{table.schema}." if endpoint.schema else ""
        return f"{self._session.name} {schema}{table.name}"

    def _relation_of(
        self, table: MysqlEntry, endpoint: Endpoint, snapshot: str
    ) -> Relation[MysqlAttribute]:
        indexes, created = catalog.index_parts(self._session, table), ""
        if table.kind == "table":
            created = self._session.definitions(f"SHOW CREATE TABLE {table.sql}")[0]["create table"]
        attributes = catalog.attributes(self.rows, table.sql, created)
        if created:
            described = self._schema_of(table), table, created, attributes, indexes
            self._read_definition = cache(partial(MysqlDefinition, *described))
        if not table.transactional:
            none = f"none, as {table.storage} has none; one statement reads the rows"
            snapshot = none if table.storage else _QUERY_SNAPSHOT
        return Relation(
            label=self._label_of(table, endpoint),
            sql=table.sql,
            attributes=attributes,
            snapshot=snapshot,
            primary_key=[part.column for part in indexes.get("PRIMARY", ())],
            unique_indexes=catalog.unique_indexes(indexes) if table.transactional else {},
            is_stored=table.kind == "table",
        )

    def _begin(self, endpoint: Endpoint, label: str, relation: str) -> None:
        self._session.begin(endpoint.load_limits.statement_timeout)
        try:  # The catalog would hide columns that are not granted. This also locks the definition.
            self.rows(f"SELECT * FROM {relation} LIMIT 0")
        except SnapshotLostError:
            raise
        except ReadError as refusal:
            raise InputError(
                f"Cannot read {label}: {refusal.reason}. Check it, and that the user has SELECT on "
                "all of it."
            ) from None


_COLUMNS_PER_QUERY = 64  # each takes server memory up to `group_concat_max_len`


class MysqlQueries(Queries):
    """MySQL's queries for one selection.

    Ranges are read through a unique index on exactly the key, so no regular key repeats.
    """

    can_group = True

    def __init__(self, select: Select[MysqlAttribute, MysqlLanes], session: MysqlSession) -> None:
        super().__init__(select)
        self._session = session
        self._lanes = [(n, sql.lanes) for n, sql in enumerate(select.columns) if sql.lanes]
        indexes = select.relation.unique_indexes
        if index := next((name for name in indexes if indexes[name] == select.key_names), None):
            self.index_hint = f"FORCE INDEX ({identifier(index)})"

    def has_index(self) -> bool:
        return bool(self.index_hint)

    def can_checksum(self) -> bool:
        return self.select.lanes_are_proven()

    def checksums(self, ranges: Sequence[KeyRange], most_rows: int) -> list[RangeChecksum | None]:
        return [self._checksum(self.select.rows_in(keys, self.index_hint)) for keys in ranges]

    def checksum_sql(self, bounds: Bounds, most_rows: int) -> str:
        rows = self.select.rows_between(*bounds, self.index_hint)
        return _checksum_query(rows, [lanes for _, lanes in self._lanes])

    def grouped_checksums(self, grouping: Grouping) -> dict[int, RangeChecksum]:
        found: dict[int, RangeChecksum] = {}
        for some in self._in_queries():
            answers = self._session.rows_unless_warned(self._grouped_query(grouping, some.values()))
            for number, distinct, rows, *parts in answers:
                if rows == distinct:
                    earlier = found.get(number, RangeChecksum(rows, {})).columns
                    found[number] = RangeChecksum(
                        rows, {**earlier, **self._digests(some, rows, parts)}
                    )
        return found

    def grouped_sql(self, grouping: Grouping) -> str:
        return self._grouped_query(grouping, (lanes for _, lanes in self._lanes))

    def _grouped_query(self, grouping: Grouping, columns: Iterable[MysqlLanes]) -> str:
        key = self.select.key
        joined, hashed = _aggregates(columns, f" ORDER BY {key}")
        return (
            f"SELECT `recon range`, `recon keys`, {hashed} FROM (\n"
            f"  SELECT {grouping.number} AS `recon range`, COUNT(DISTINCT {key}) AS `recon keys`,\n"
            f"    {joined}\n  {grouping.rows} GROUP BY `recon range`) AS lanes"
        )

    def _in_queries(self) -> Iterator[dict[int, MysqlLanes]]:
        for start in range(0, len(self._lanes), _COLUMNS_PER_QUERY):
            yield dict(self._lanes[start : start + _COLUMNS_PER_QUERY])

    @cached_property
    def _longest_lane(self) -> int:
        [(size,)] = self._session.records(
            "SELECT LEAST(@@group_concat_max_len, @@max_allowed_packet)"
        )
        return int(size)

    def _checksum(self, in_range: str) -> RangeChecksum | None:
        """Checksum one range, or return None if the server warns.

        Every lane takes rows in the order of the forced index, and the key is checksummed too.
        """
        rows, columns = 0, dict[int, bytes]()
        for some in self._in_queries():
            if not (
                found := self._session.rows_unless_warned(_checksum_query(in_range, some.values()))
            ):
                return None
            [(rows, *parts)] = found
            columns |= self._digests(some, rows, parts)
        return RangeChecksum(rows, columns)

    def _digests(
        self, some: Mapping[int, MysqlLanes], rows: int, answer: list[Any]
    ) -> dict[int, bytes]:
        found, parts = {}, iter(answer)
        for column, lanes in some.items():
            head_size, heads = next(parts) or 0, next(parts)
            body_size, bodies = (next(parts) or 0, next(parts)) if lanes.body else (0, None)
            # Beside the server's warning, the lengths prove that nothing was cut off.
            if head_size == 2 * lanes.head_bytes * rows and body_size < self._longest_lane - 4:
                found[column] = checksum_of_lanes(heads, bodies)
        return found


def _checksum_query(rows: str, columns: Iterable[MysqlLanes]) -> str:
    joined, hashed = _aggregates(columns)
    return f"SELECT {hashed} FROM (SELECT {joined} {rows}) AS lanes"


def _aggregates(columns: Iterable[MysqlLanes], order: str = "") -> tuple[str, str]:
    """Return the SQL that joins each lane, and the SQL that measures and hashes the lanes."""
    joined, hashed = ["COUNT(*) AS n"], ["n"]
    for n, lanes in enumerate(columns):
        joined.append(f"GROUP_CONCAT(CAST({lanes.head} AS BINARY){order} SEPARATOR '') AS h{n}")
        hashed.append(f"LENGTH(h{n}), SHA2(UNHEX(h{n}), 256)")
        if lanes.body:
            joined.append(f"GROUP_CONCAT({lanes.body}{order} SEPARATOR '') AS b{n}")
            hashed.append(f"LENGTH(b{n}), SHA2(b{n}, 256)")
    return ", ".join(joined), ", ".join(hashed)


_IDLE = "recon_idle"


class MysqlDatabase(Database):
    """A whole database in one snapshot, and therefore on one connection."""

    schemas_are_databases = True

    def __init__(self, endpoint: Endpoint) -> None:
        limits = endpoint.load_limits
        with ExitStack() as opening:
            session = opening.enter_context(
                closing(MysqlSession(endpoint.location, limits.deadline()))
            )
            session.begin(limits.statement_timeout)
            self.snapshot: str = f"one consistent snapshot, taken {clock.instant(clock.now())}"
            self.schema = MysqlSchema(session, catalog.database_of(session, endpoint))
            self.entries = self.schema.entries
            session.records(f"SAVEPOINT {_IDLE}")
            opening.pop_all()
        kinds = ((name, entry.kind) for name, entry in self.entries.items())
        super().__init__(f"{session.name} {endpoint.schema or ''}".rstrip(), Catalog.of(kinds))
        self._session, self._findings = session, Findings[MysqlAttribute]()
        self._borrowers, self._lock = 0, Lock()

    def open_table(self, endpoint: Endpoint) -> SqlTable | None:
        with suppress(ReadError):  # on its own it is read as it is now, or gives the exact error
            return SqlTable(partial(_SharedMysql, self), endpoint, self._findings)
        return None

    def sizes(self, tables: Collection[str]) -> dict[str, int]:
        entries = filter(None, map(self.entries.get, tables))
        return {entry.name: entry.size for entry in entries if entry.size is not None}

    def hidden_tables(self) -> str | None:
        return catalog.hidden_tables(self._session.records, self.schema.name)

    def inventory(self) -> Inventory:
        self.borrow()
        try:
            return self.schema.inventory()
        finally:
            self.give_back()

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        return tables_by_schema(catalog.every_entry(self._session))

    def close(self) -> None:
        self._session.close()

    def borrow(self) -> MysqlSession:
        with self._lock:
            self._borrowers += 1
        return self._session

    def give_back(self) -> None:
        """Release the metadata locks, which block DDL, once no table is being read."""
        with self._lock, suppress(ReadError):
            self._borrowers -= 1
            if not self._borrowers:
                self._session.records(f"ROLLBACK TO SAVEPOINT {_IDLE}")


class _SharedMysql(Mysql):
    """The dialect for one table of a `MysqlDatabase`."""

    def __init__(self, database: MysqlDatabase, endpoint: Endpoint) -> None:
        self._database, self._session = database, database.borrow()

    def close(self) -> None:
        self._database.give_back()

    def describe(self, endpoint: Endpoint) -> Relation[MysqlAttribute]:
        table = self._database.entries.get(endpoint.table or "")
        if not table or table.kind == "sequence":
            table = catalog.find_entry(self._session, endpoint)
        # Reading a row fails if the table was truncated or rebuilt since the snapshot was taken.
        self.rows(f"SELECT 1 FROM (SELECT * FROM {table.sql} LIMIT 1) AS first_row")
        return self._relation_of(table, endpoint, self._database.snapshot)

    def _schema_of(self, table: MysqlEntry) -> MysqlSchema:
        shared = self._database.schema
        return shared if table.schema == shared.name else super()._schema_of(table)


prove = partial(prove_types, Mysql)
open_table = partial(SqlTable, Mysql)
open_database = MysqlDatabase
