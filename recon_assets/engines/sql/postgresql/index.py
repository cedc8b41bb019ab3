"""Queries about the key's index: whether one exists, how scattered its rows are, and boundaries."""

import json
from collections.abc import Mapping
from typing import Any

from recon_assets.canonical.types import WORDS, Kind
from recon_assets.engines.sql.postgresql.catalog import Attribute, Heap
from recon_assets.engines.sql.postgresql.lanes import Lanes
from recon_assets.engines.sql.postgresql.quoting import identifier
from recon_assets.engines.sql.postgresql.session import Session
from recon_assets.engines.sql.select import Select

BOUNDS = '"recon bounds"'  # not a name that the table or a filter would use
_PASSING_NODES = {"Append", "Merge Append", "Subquery Scan", "Result", "Nested Loop", "Memoize"}
_PROBES, _PROBED_ROWS, _NEAR_PAGES = 8, 32, 4

_Select = Select[Attribute, Lanes]


def serves_key(session: Session, select: _Select) -> bool:
    """Whether an index can serve key ranges in order.

    This asks the planner, which also knows about views, partitions and expression indexes.
    """
    any_key = tuple(
        0 if f.common.kind in WORDS else bytes(16 if f.common.kind == Kind.UUID else 0)
        for f in select.selection.fields[: select.selection.key_count]
    )
    session.execute("SET LOCAL enable_sort TO off")
    plans = [
        session.value(
            f"EXPLAIN (FORMAT JSON) SELECT {select.key} FROM {select.scope.table} "
            f"WHERE {select.key_is(operator, select.literals(any_key))} ORDER BY {select.key}"
        )
        for operator in ("<", ">=")  # between them, every partition
    ]
    session.execute("SET LOCAL enable_sort TO DEFAULT")
    return all(_seeks(json.loads(plan)[0]["Plan"]) for plan in plans)


def is_primary_key(select: _Select) -> bool:
    """Whether ranges are cut by the primary key's own columns, in the order of its index."""
    return _is_plain(select) and select.key_names == list(select.relation.primary_key)


def is_scattered(session: Session, select: _Select, heap: Heap) -> bool:
    """Whether rows that are adjacent in key order lie far apart in the table.

    It follows the index a short way from a few places, and counts the pages that it visits.
    """
    key, parts = select.key, _key_aliases(select)
    places = (f"ctid >= '({heap.pages * n // _PROBES},0)'" for n in range(_PROBES))
    starts = " UNION ALL ".join(f"(SELECT {key} {select.scope.rows(p)} LIMIT 1)" for p in places)
    spread = session.value(f"""
        SELECT avg(spread) FROM ({starts}) AS starts ({", ".join(parts)}), LATERAL (
          SELECT count(DISTINCT (place::text::point)[0]::int8 / {_NEAR_PAGES})::float8
                 / {_PROBED_ROWS} AS spread
          FROM (SELECT ctid AS place {select.rows_between(parts, ())}
                ORDER BY {key} LIMIT {_PROBED_ROWS}) AS following) AS probe
    """)
    return bool(spread and spread > 0.5)


def boundary_rows(select: _Select, range_rows: int) -> str:
    """Return the FROM and later clauses that give every `range_rows`th key."""
    can_step = _is_plain(select) and select.has_unique_key
    return _stepped(select, range_rows) if can_step else select.every_nth_row(range_rows)


def _is_plain(select: _Select) -> bool:
    return select.key == ", ".join(map(identifier, select.key_names))


def _stepped(select: _Select, range_rows: int) -> str:
    """Find each key from the one before, which is quicker than numbering the rows."""
    key, parts = select.key, _key_aliases(select)

    def after(skipped: int, *conditions: str) -> str:
        rows = select.scope.rows(*(o.regular for o in select.orderings), *conditions)
        return f"(SELECT {key} {rows} ORDER BY {key} OFFSET {skipped} LIMIT 1)"

    step = after(range_rows - 1, select.key_is(">", parts))
    steps = f"{after(range_rows)} UNION ALL SELECT step.* FROM {BOUNDS}, LATERAL {step} AS step"
    found = f"WITH RECURSIVE {BOUNDS} ({', '.join(parts)}) AS ({steps}) TABLE {BOUNDS}"
    return f"FROM ({found}) AS stepped ({key}) ORDER BY {key}"


def _key_aliases(select: _Select) -> list[str]:
    return [identifier(f"recon key {n}") for n in select.selection.key]


def _seeks(node: Mapping[str, Any]) -> bool:
    """Whether a plan reaches every table through an index condition, and sorts nothing."""
    if node["Node Type"] in ("Index Scan", "Index Only Scan"):
        return "Index Cond" in node
    return node["Node Type"] in _PASSING_NODES and all(map(_seeks, node.get("Plans", ())))
