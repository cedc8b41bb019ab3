"""MySQL's dialect, which serves MariaDB too."""

import re
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from recon_assets.engines.catalog import subquery
from recon_assets.engines.protocol import Field
from recon_assets.engines.sql.clauses import spelled_out
from recon_assets.engines.sql.dialect import ColumnSql, Dialect, Purpose, Relation
from recon_assets.engines.sql.mysql import catalog, edges, expressions
from recon_assets.engines.sql.mysql.catalog import Attribute, TableEntry
from recon_assets.engines.sql.mysql.expressions import Lanes
from recon_assets.engines.sql.mysql.queries import MysqlQueries
from recon_assets.engines.sql.mysql.session import Session
from recon_assets.engines.sql.mysql.structure import read_structure
from recon_assets.engines.sql.select import Select
from recon_assets.engines.sql.specimen import Specimen
from recon_assets.engines.structure import Structure
from recon_assets.engines.table_ids import mysql_server_id, running_mysql_id
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReadError, SnapshotLostError

_QUERY_SNAPSHOT = "one consistent snapshot of the transactional tables that it reads"


class Mysql(Dialect[Attribute, Lanes]):
    """The SQL dialect for MySQL and MariaDB, on one connection."""

    quote_mark = "`"
    _table: TableEntry | None = None  # a query has none

    def __init__(self, endpoint: Endpoint) -> None:
        self._session = Session(endpoint.location, endpoint.load_limits.deadline())

    def close(self) -> None:
        self._session.close()

    def describe(self, endpoint: Endpoint) -> Relation[Attribute]:
        session = self._session
        if endpoint.query:
            label, sql = f"{session.name} (query)", subquery(endpoint.query)
            self._begin(endpoint, label, sql)
            return Relation(
                label, sql, catalog.query_attributes(session, sql, label), _QUERY_SNAPSHOT
            )
        table = catalog.find_entry(session, endpoint)
        self._begin(endpoint, self._label_of(table, endpoint), table.sql)
        return self._relation_of(table, endpoint, "one consistent snapshot")

    def estimated_rows(self, sql: str) -> int | None:
        """Return the rows that the plan examines, unless it joins several tables."""
        [(plan,)] = self.rows(f"EXPLAIN FORMAT=JSON {sql}")
        found = re.findall(r'"(?:rows|rows_examined_per_scan)": ([0-9]+)', plan)
        return int(found[0]) if len(found) == 1 else None

    def server_id(self) -> str:
        return mysql_server_id(self.rows, is_mariadb=self._session.is_mariadb)

    def database_id(self) -> str | None:
        return running_mysql_id(self.rows, is_mariadb=self._session.is_mariadb)

    def rows(self, sql: str, purpose: Purpose = Purpose.SCAN) -> list[tuple[Any, ...]]:
        return self._session.records(sql)

    def stream(self, sql: str, batch_bytes: int, purpose: Purpose) -> Generator[Sequence[pa.Array]]:
        return self._session.stream(sql, batch_bytes)

    def column_sql(self, attribute: Attribute, field: Field) -> ColumnSql[Lanes]:
        return expressions.column_sql(attribute, field)

    def queries(self, select: Select[Attribute, Lanes]) -> MysqlQueries:
        return MysqlQueries(select, self._session)

    def specimen(self, attribute: Attribute, field: Field) -> Specimen[Attribute]:
        return edges.specimen(attribute, field)

    def edge_relation(
        self, specimens: Mapping[str, Specimen[Attribute]], rows: int
    ) -> Relation[Attribute]:
        return edges.relation(specimens, rows)

    def structure(self) -> Structure | None:
        table = self._table
        return read_structure(self._session, table) if table and table.kind == "table" else None

    def compare_key(self, key: Sequence[str], operator: str, bound: Sequence[str]) -> str:
        """Spell the comparison out, since the optimizer finds no range in `(a, b) >= (1, 2)`."""
        return spelled_out(key, operator, bound)

    def _label_of(self, table: TableEntry, endpoint: Endpoint) -> str:
        schema = f"{table.schema}." if endpoint.schema else ""
        return f"{self._session.name} {schema}{table.name}"

    def _relation_of(
        self, table: TableEntry, endpoint: Endpoint, snapshot: str
    ) -> Relation[Attribute]:
        self._table, indexes = table, catalog.index_parts(self._session, table)
        if not table.transactional:
            none = f"none, as {table.storage} has none; one statement reads the rows"
            snapshot = none if table.storage else _QUERY_SNAPSHOT
        return Relation(
            label=self._label_of(table, endpoint),
            sql=table.sql,
            attributes=catalog.attributes(self._session, table),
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
