"""Finds a table's new rows by `xmin`, the transaction that wrote each row. It needs only SELECT.

`xmin` does not show DDL or a restore of the server, so the mark records both. `xmin` also says
nothing of rows that an extension stores elsewhere, so only plain local tables have a history.
"""

import json
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

from recon_assets.canonical.batch import Batch
from recon_assets.canonical.types import Kind, Notation
from recon_assets.engines.history import check_filter
from recon_assets.engines.protocol import KeyRange, Mark, NoHistoryError
from recon_assets.engines.sql.dialect import Purpose, Select
from recon_assets.engines.sql.postgresql import large_objects
from recon_assets.engines.sql.postgresql.catalog import (
    PARTITION,
    Heap,
    PostgresAttribute,
    PostgresEntry,
)
from recon_assets.engines.sql.postgresql.lanes import PostgresLanes

_XIDS = 2**32
_LONGEST_GAP = 2**30  # in transactions: half of what `age` can measure
_RANGES_A_QUERY = 64
_PARTS = 1024
_TREE = """tree (oid) AS (
    SELECT {oid}::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)"""
# The table's own rows are in `tree`. A parent can show that an extension manages them.
_FAMILY = f"""
    WITH RECURSIVE {_TREE}, family (oid) AS (
        TABLE tree UNION SELECT inhparent FROM pg_inherits JOIN family ON inhrelid = family.oid)
    SELECT count(*) FROM family JOIN pg_class c USING (oid)
    JOIN pg_namespace n ON n.oid = relnamespace JOIN {{catalog}} AS listed ON {{lists_it}}
"""
# The catalogs in which extensions list tables that still look like plain heaps in pg_class.
_CATALOGS = """
    SELECT relname::text, format('%I.%I', nspname, relname)
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'v') AND (relname = 'pg_dist_partition'
        OR nspname = '_timescaledb_catalog' AND relname = 'hypertable')
"""
_MANAGERS = {
    "pg_dist_partition": ("Citus", "logicalrelid::oid = c.oid"),
    "hypertable": (
        "TimescaleDB",
        "schema_name = nspname AND table_name = relname OR nspname = '_timescaledb_internal'",
    ),
}
# The steps of a plan that reads local heaps. An extension that takes over a scan adds its own.
_LOCAL_STEPS = {"Seq Scan", "Append", "Gather", "Result"}
# A catalog row's xmin also shows a change that was undone. The xmin of pg_class is left out, since
# maintenance changes it. The statistics are reset when the server recovers from a crash.
_MARK = f"""
    WITH RECURSIVE {_TREE},
    used (oid) AS (
        SELECT atttypid FROM pg_attribute WHERE attrelid = {{oid}}
        UNION SELECT unnest(ARRAY[typbasetype, typelem]) FROM pg_type JOIN used USING (oid)),
    facts (fact) AS (
        SELECT (oid, relfilenode, relpersistence)::text FROM pg_class JOIN tree USING (oid)
        UNION ALL SELECT (xmin, inhrelid, inhparent)::text FROM pg_inherits
            WHERE inhrelid IN (TABLE tree)
        UNION ALL SELECT (xmin, attrelid, attnum, attname, atttypid)::text FROM pg_attribute
            WHERE attrelid IN (TABLE tree)
        UNION ALL SELECT (xmin, oid)::text FROM pg_attrdef WHERE adrelid IN (TABLE tree)
        UNION ALL SELECT (xmin, oid, enumlabel)::text FROM pg_enum WHERE enumtypid IN (TABLE used))
    SELECT txid_snapshot_xmin(txid_current_snapshot()), txid_snapshot_xmax(txid_current_snapshot()),
           (pg_postmaster_start_time(), current_database(),
            (SELECT stats_reset FROM pg_stat_bgwriter))::text,
           (SELECT encode(sha256(textsend(string_agg(fact, ' ' ORDER BY fact COLLATE "C"))), 'hex')
            FROM facts),
           (SELECT bool_and(relkind = 'p' OR relkind = 'r' AND coalesce(amname = 'heap', false))
            FROM pg_class JOIN tree USING (oid) LEFT JOIN pg_am ON pg_am.oid = relam)
"""


class XminHistory:
    """The `RowHistory` of a table, with its partitions and children."""

    def __init__(
        self,
        select: Select[PostgresAttribute, PostgresLanes],
        table: PostgresEntry | None,
        heap: Heap | None,
    ) -> None:
        if not table or table.kind not in ("table", PARTITION):
            raise NoHistoryError(f"it is a {table.kind if table else 'query'}")
        if not table.lockable:
            raise NoHistoryError("the user may read only some of its columns")
        if select.selection.window:
            raise NoHistoryError("only a window of it is compared")
        # The text of a type such as regclass, and the scale of money, can change with no write.
        types = {name: one.column.type for name, one in select.relation.attributes.items()}
        stable = {
            name
            for name, one in types.items()
            if one.kind != Kind.UNSUPPORTED and one.notation != Notation.MONEY
        }
        for field in select.selection.fields:
            if large_objects.are_compared(field):
                raise NoHistoryError("a large object can change with no write to the row")
            if field.column.name not in stable:
                raise NoHistoryError(f"its type {field.column.native} is compared as printed")
        check_filter(select.where, stable)
        self._select, self._heap = select, heap
        [found] = select.dialect.rows(_MARK.format(oid=table.oid))
        self._oldest, self._next, self._server, self._definition, is_heap = found
        if not is_heap:
            raise NoHistoryError("some of its rows are in a foreign table, or in no heap")
        _check_local(select, table)

    def mark(self) -> Mark:
        pins = {
            "its server has restarted, or is another": self._server,
            "it was altered, truncated or rewritten": self._definition,
        }
        return Mark(self._oldest, pins)

    def can_tell_since(self, position: int) -> bool:
        return bool(0 <= self._next - position < _LONGEST_GAP)

    def changes_since(self, position: int, batch_bytes: int) -> tuple[int, Generator[Batch]]:
        """Count the rows, and in the same scan flag each part of the table that has a new row."""
        # A row that was frozen before a wraparound can have any xmin, so both ends are bounded.
        youngest, oldest = (f"(SELECT age('{x % _XIDS}'::xid))" for x in (self._next, position))
        is_new, select = f"age(xmin) <= {oldest} AND age(xmin) >= {youngest}", self._select
        pages = 1 + self._heap.pages // _PARTS if self._heap else 0  # in a part
        part = f"((ctid::text::point)[0]::int8 / {pages})::int" if pages else "0"
        flags = f"bit_or(set_bit(B'{'0' * _PARTS}', {part}, 1)) FILTER (WHERE {is_new})::text"
        [(rows, flagged)] = select.dialect.rows(
            f"SELECT count(*), {flags} {select.scope.rows()}", Purpose.COUNT
        )
        return rows, self._new_keys(is_new, flagged or "", pages, batch_bytes)

    def _new_keys(self, is_new: str, flagged: str, pages: int, size: int) -> Generator[Batch]:
        select, key = self._select, self._select.selection.key
        if "1" in flagged and (not pages or flagged.count("1") > _PARTS // 4):
            yield from select.batches(key, select.scope.rows(is_new), size)
            return
        for run in re.finditer("1+", flagged):
            start, end = (f"'({pages * part},0)'" for part in run.span())
            rows = select.scope.rows(is_new, f"ctid >= {start} AND ctid < {end}")
            yield from select.batches(key, rows, size, Purpose.SEEK)

    def count_in(self, ranges: Sequence[KeyRange]) -> list[int]:
        select, counts = self._select, list[int]()
        for start in range(0, len(ranges), _RANGES_A_QUERY):
            some = ranges[start : start + _RANGES_A_QUERY]
            each = ", ".join(f"(SELECT count(*) {select.rows_in(keys)})" for keys in some)
            counts += select.dialect.rows(f"SELECT {each}", Purpose.SEEK)[0]
        return counts


def _check_local(select: Select[PostgresAttribute, PostgresLanes], table: PostgresEntry) -> None:
    """Raise `NoHistoryError` if an extension stores or scans any of the table's rows."""
    rows = select.dialect.rows
    for name, catalog in rows(_CATALOGS):
        extension, lists_it = _MANAGERS[name]
        if rows(_FAMILY.format(oid=table.oid, catalog=catalog, lists_it=lists_it)) != [(0,)]:
            raise NoHistoryError(f"{extension} manages it")
    [(plans,)] = rows(f"EXPLAIN (FORMAT JSON) SELECT xmin FROM {table.sql}", Purpose.COUNT)
    if others := set(_steps(json.loads(plans)[0]["Plan"])) - _LOCAL_STEPS:
        raise NoHistoryError(f"the server reads it by a {min(others)}")


def _steps(node: Mapping[str, Any]) -> Iterator[str]:
    yield node["Node Type"]
    for child in node.get("Plans", ()):
        yield from _steps(child)
