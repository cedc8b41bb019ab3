"""Reads the side effects of writes from a database's catalog: foreign keys, triggers and heirs."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, NamedTuple

WriteEvent = Literal["INSERT", "UPDATE", "DELETE"]
RunQuery = Callable[[str], Sequence[tuple[Any, ...]]]  # runs a query


class TableName(NamedTuple):
    schema: str  # empty in SQLite
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


class Reference(NamedTuple):
    """A foreign key, by which rows of `child` refer to rows of `parent`."""

    child: TableName
    columns: tuple[str, ...]
    parent: TableName
    referred: tuple[str, ...]
    deferrable: bool = False  # whether a child may be written before its parent
    # The events on a parent that run no action, and that are checked only at the commit.
    deferred: tuple[WriteEvent, ...] = ()


class Lineage:
    """The hierarchy of tables, by partitioning or by inheritance."""

    def __init__(self, pairs: Iterable[tuple[TableName, TableName]] = ()) -> None:
        self._up = defaultdict[TableName, list[TableName]](list)
        self._down = defaultdict[TableName, list[TableName]](list)
        for child, parent in pairs:
            self._up[child].append(parent)
            self._down[parent].append(child)

    def above(self, table: TableName) -> set[TableName]:
        return {x for parent in self._up.get(table, ()) for x in (parent, *self.above(parent))}

    def below(self, table: TableName) -> set[TableName]:
        return {x for child in self._down.get(table, ()) for x in (child, *self.below(child))}


@dataclass(frozen=True)
class SideEffects:
    """The foreign keys, triggers and table hierarchies of a whole database."""

    references: Sequence[Reference]
    # By table and event, a trigger or rule that runs with the write or instead of it.
    triggers: Mapping[tuple[TableName, WriteEvent], str]
    # A query that lists each foreign key, trigger or heir that could widen a write, by the `name`
    # of the table written to. A script runs the query again, with its own user's rights.
    census: str | None
    counted: Counter[str]  # the census's rows for each table, when Recon ran it
    partitions: Lineage = field(default_factory=Lineage)
    inheritance: Lineage = field(default_factory=Lineage)
    inherited_columns: Mapping[TableName, Collection[str]] = field(default_factory=dict)
    cannot_roll_back: Collection[TableName] = ()
    may_replace_rows: Collection[TableName] = ()  # on a conflict, unless a statement forbids it

    def reach_of(self, table: TableName) -> set[TableName]:
        """Return the tables whose foreign keys or triggers a write to this one can set off."""
        return {*self._overlapping(table), *(one.child for one in self.references_to(table))}

    def references_to(self, table: TableName) -> list[Reference]:
        return [x for name in self._overlapping(table) for x in self._by_parent.get(name, ())]

    def references_from(self, table: TableName) -> list[Reference]:
        return [x for name in self._overlapping(table) for x in self._by_child.get(name, ())]

    def trigger_on(self, table: TableName, event: WriteEvent) -> str | None:
        """Name a trigger that the event can fire. An update can move a row to another partition."""
        parts = [table, *sorted(self.partitions.below(table))]
        events = _EVENTS if event == "UPDATE" and len(parts) > 1 else [event]
        found = (self.triggers.get((part, one)) for part in parts for one in events)
        return next(filter(None, found), None)

    def _overlapping(self, table: TableName) -> list[TableName]:
        return sorted({table} | self.partitions.below(table) | self.partitions.above(table))

    @cached_property
    def _by_parent(self) -> dict[TableName, list[Reference]]:
        return _grouped(self.references, lambda one: one.parent)

    @cached_property
    def _by_child(self) -> dict[TableName, list[Reference]]:
        return _grouped(self.references, lambda one: one.child)


_EVENTS: tuple[WriteEvent, ...] = "INSERT", "UPDATE", "DELETE"

_NAMED = """named AS (
    SELECT c.oid, nspname::text AS schema, relname::text AS name, relkind, relispartition
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace)"""
# A key to or from a partitioned table has a hidden copy for each partition.
_POSTGRESQL_REFERENCES = f"""
    WITH {_NAMED}
    SELECT k.oid::int8, c.schema, c.name, p.schema, p.name, own.attname::text, other.attname::text,
           condeferrable, condeferrable AND confupdtype = 'a', condeferrable AND confdeltype = 'a'
    FROM pg_constraint k JOIN named c ON c.oid = conrelid JOIN named p ON p.oid = confrelid
    CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS x (own_number, other_number, place)
    JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, own_number)
    JOIN pg_attribute other ON (other.attrelid, other.attnum) = (confrelid, other_number)
    WHERE contype = 'f' AND conparentid = 0 ORDER BY 1, place
"""
# A foreign key's action runs its statement on the child even if no row refers to the parent's row,
# and so fires the child's rules and statement triggers.
_POSTGRESQL_TRIGGERS = f"""
    WITH {_NAMED}, events (event, bit, code) AS (
        VALUES ('INSERT', 4, '3'), ('UPDATE', 16, '2'), ('DELETE', 8, '4')),
    own (oid, event, what, needs_a_row) AS (
        SELECT tgrelid, event, 'the trigger ' || tgname, tgtype & 1 > 0
        FROM pg_trigger JOIN events ON tgtype & bit > 0
        WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
        UNION ALL SELECT ev_class, event, 'the rule ' || rulename, false
        FROM pg_rewrite JOIN events ON ev_type::text = code WHERE ev_enabled IN ('O', 'A')
        UNION ALL SELECT oid, event, 'the foreign partition ' || name, true
        FROM named, events WHERE relkind = 'f'),
    actions (parent, cause, child, event) AS (
        SELECT confrelid, 'UPDATE', conrelid, 'UPDATE'
        FROM pg_constraint WHERE confupdtype IN ('c', 'n', 'd')
        UNION ALL SELECT confrelid, 'DELETE', conrelid,
                         CASE confdeltype WHEN 'c' THEN 'DELETE' ELSE 'UPDATE' END
        FROM pg_constraint WHERE confdeltype IN ('c', 'n', 'd'))
    SELECT schema, name, event, what FROM own JOIN named USING (oid)
    UNION ALL SELECT p.schema, p.name, cause, what || ' of ' || c.name
    FROM actions JOIN own ON (own.oid, own.event) = (child, actions.event) AND NOT needs_a_row
    JOIN named p ON p.oid = parent JOIN named c ON c.oid = child
"""
_POSTGRESQL_LINEAGE = f"""
    WITH {_NAMED} SELECT c.schema, c.name, p.schema, p.name, c.relispartition
    FROM pg_inherits JOIN named c ON c.oid = inhrelid JOIN named p ON p.oid = inhparent
    WHERE p.relkind IN ('r', 'p', 'f')
"""
_POSTGRESQL_INHERITED = f"""
    WITH {_NAMED} SELECT schema, name, attname::text FROM named JOIN pg_attribute ON attrelid = oid
    WHERE relkind <> 'p' AND oid IN (SELECT inhparent FROM pg_inherits)
      AND attnum > 0 AND NOT attisdropped
"""
# A key with an action counts twice, so that one that has gained an action is noticed.
_POSTGRESQL_CENSUS = """SELECT nspname || '.' || relname AS name FROM (
    SELECT confrelid FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
    UNION ALL SELECT confrelid FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
      AND (confdeltype <> 'a' OR confupdtype <> 'a')
    UNION ALL SELECT tgrelid FROM pg_trigger WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
    UNION ALL SELECT ev_class FROM pg_rewrite WHERE ev_enabled IN ('O', 'A')
    UNION ALL SELECT inhparent FROM pg_inherits JOIN pg_class ON oid = inhparent AND relkind = 'r'
  ) AS written (oid) JOIN pg_class USING (oid) JOIN pg_namespace n ON n.oid = relnamespace"""


def of_postgresql(records: RunQuery) -> SideEffects:
    lineage = [
        (TableName(*row[:2]), TableName(*row[2:4]), row[4]) for row in records(_POSTGRESQL_LINEAGE)
    ]
    columns = defaultdict(set)
    for schema, name, column in records(_POSTGRESQL_INHERITED):
        columns[TableName(schema, name)].add(column)
    return SideEffects(
        _references(records(_POSTGRESQL_REFERENCES)),
        _triggers(records(_POSTGRESQL_TRIGGERS)),
        *_census(records, _POSTGRESQL_CENSUS),
        partitions=Lineage((a, b) for a, b, is_partition in lineage if is_partition),
        inheritance=Lineage((a, b) for a, b, is_partition in lineage if not is_partition),
        inherited_columns=columns,
    )


# A read-only user sees these keys, but neither their actions nor any trigger.
_MYSQL_REFERENCES = """
    SELECT constraint_name, table_schema, table_name, referenced_table_schema,
           referenced_table_name, column_name, referenced_column_name, 0, 0, 0
    FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL
    ORDER BY CAST(table_schema AS BINARY), CAST(table_name AS BINARY), 1, ordinal_position
"""
_MYSQL_TRIGGERS = """
    SELECT event_object_schema, event_object_table, event_manipulation,
           CONCAT('the trigger ', trigger_name) FROM information_schema.triggers
"""
_MYSQL_CANNOT_ROLL_BACK = """
    SELECT table_schema, table_name FROM information_schema.tables
    JOIN information_schema.engines USING (engine) WHERE transactions <> 'YES'
"""
_MYSQL_CENSUS = """SELECT CAST(CONCAT(referenced_table_schema, '.', referenced_table_name)
    AS BINARY) AS name
  FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL
  UNION ALL SELECT CAST(CONCAT(event_object_schema, '.', event_object_table) AS BINARY)
  FROM information_schema.triggers"""


def of_mysql(records: RunQuery) -> SideEffects:
    def decoded(sql: str) -> list[tuple[Any, ...]]:
        return [tuple(x.decode() if type(x) is bytes else x for x in row) for row in records(sql)]

    return SideEffects(
        _references(decoded(_MYSQL_REFERENCES)),
        _triggers(decoded(_MYSQL_TRIGGERS)),
        *_census(decoded, _MYSQL_CENSUS),
        cannot_roll_back={TableName(*row) for row in decoded(_MYSQL_CANNOT_ROLL_BACK)},
    )


# SQLite keeps a table's name as each statement spelled it.
_SQLITE_REFERENCES = """
    SELECT k.id, '', c.name, '', ifnull(p.name, k."table"), k."from",
           coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1),
                    'rowid'), 0, 0, 0
    FROM sqlite_master c JOIN pragma_foreign_key_list(c.name) k
    LEFT JOIN sqlite_master p ON p.type = 'table' AND p.name = k."table" COLLATE NOCASE
    WHERE c.type = 'table' ORDER BY c.name, k.id, k.seq
"""
_SQLITE_TRIGGERS = """
    SELECT t.name, x.sql, x.name FROM sqlite_master x
    JOIN sqlite_master t ON t.type = 'table' AND t.name = x.tbl_name COLLATE NOCASE
    WHERE x.type = 'trigger'
"""
_SQLITE_MAY_REPLACE = (
    "SELECT '', name FROM sqlite_master WHERE type = 'table' AND sql LIKE '%CONFLICT%'"
)
_SQLITE_CENSUS = """SELECT t.name FROM (
    SELECT "table" AS written FROM sqlite_master c JOIN pragma_foreign_key_list(c.name)
    WHERE c.type = 'table' UNION ALL SELECT tbl_name FROM sqlite_master WHERE type = 'trigger'
  ) JOIN sqlite_master t ON t.type = 'table' AND t.name = written COLLATE NOCASE"""
_WORDS = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]|--[^\n]*|/\*.*?\*/|[\w$\x80-\U0010ffff]+""", re.DOTALL
)


def of_sqlite(records: RunQuery) -> SideEffects:
    def event_of(definition: str) -> str:
        return next(x[0] for x in _WORDS.finditer(definition.upper()) if x[0] in _EVENTS)

    return SideEffects(
        _references(records(_SQLITE_REFERENCES)),
        _triggers(
            ("", table, event_of(sql), f"the trigger {name}")
            for table, sql, name in records(_SQLITE_TRIGGERS)
        ),
        *_census(records, _SQLITE_CENSUS),
        may_replace_rows={TableName(*row) for row in records(_SQLITE_MAY_REPLACE)},
    )


# A foreign key stays within its schema, and has no action.
_DUCKDB_REFERENCES = """
    SELECT constraint_index, k.schema_name, k.table_name, k.schema_name, p.table_name,
           unnest(constraint_column_names), unnest(referenced_column_names), 0, 0, 0
    FROM duckdb_constraints() k JOIN duckdb_tables() p
      ON p.schema_oid = k.schema_oid AND lower(p.table_name) = lower(referenced_table)
    WHERE constraint_type = 'FOREIGN KEY' AND k.database_name = current_database()
    ORDER BY 2, 3, 1, generate_subscripts(constraint_column_names, 1)
"""
_DUCKDB_HAS_TRIGGERS = "FROM duckdb_functions() WHERE function_name = 'duckdb_triggers'"  # since 2
_DUCKDB_OWN_TRIGGERS = "FROM duckdb_triggers() WHERE database_name = current_database()"


def of_duckdb(records: RunQuery) -> SideEffects:
    references = _references(records(_DUCKDB_REFERENCES))
    if not records(f"SELECT 1 {_DUCKDB_HAS_TRIGGERS}"):
        return SideEffects(references, {}, None, Counter())
    described = "schema_name, table_name, event_manipulation, 'the trigger ' || trigger_name"
    return SideEffects(
        references,
        _triggers(records(f"SELECT {described} {_DUCKDB_OWN_TRIGGERS}")),
        *_census(
            records, f"SELECT schema_name || '.' || table_name AS name {_DUCKDB_OWN_TRIGGERS}"
        ),
    )


def _references(rows: Iterable[tuple[Any, ...]]) -> list[Reference]:
    """Build foreign keys from a row for each of their columns.

    A row has the key's id, both tables, both columns, whether the key is deferrable, and whether
    an update and a delete are deferred.
    """
    found = []
    for (_, *tables), own in groupby(rows, lambda row: row[:5]):
        columns, referred, deferrable, *flags = zip(*(row[5:] for row in own), strict=True)
        deferred = tuple(x for x, flag in zip(_EVENTS[1:], flags, strict=True) if flag[0])
        child, parent = TableName(*tables[:2]), TableName(*tables[2:])
        found.append(Reference(child, columns, parent, referred, bool(deferrable[0]), deferred))
    return found


def _triggers(rows: Iterable[tuple[Any, ...]]) -> dict[tuple[TableName, WriteEvent], str]:
    return {(TableName(schema, table), event): name for schema, table, event, name in rows}


def _census(records: RunQuery, query: str) -> tuple[str, Counter[str]]:
    return query, Counter(name for (name,) in records(query))


def _grouped(
    references: Iterable[Reference], table_of: Callable[[Reference], TableName]
) -> dict[TableName, list[Reference]]:
    found = defaultdict(list)
    for reference in references:
        found[table_of(reference)].append(reference)
    return found
