"""Reads a table's constraints and indexes from MySQL.

Foreign keys and checks come from SHOW CREATE TABLE, since `information_schema` can hide them from a
user who may only read.
"""

import re
from collections.abc import Iterator, Sequence

from recon_assets.engines.sql import create_statement
from recon_assets.engines.sql.mysql import catalog
from recon_assets.engines.sql.mysql.catalog import IndexColumn, MysqlEntry, as_text, identifier
from recon_assets.engines.sql.mysql.session import MysqlSession
from recon_assets.engines.structure import (
    Check,
    Counter,
    Default,
    ForeignKey,
    Index,
    IndexPart,
    Structure,
)
from recon_assets.support.errors import ReadError, RetryableReadError

_NAME = "`(?:[^`]|``)*`"
_NAMES = rf"\(((?:{_NAME}(?:, ?)?)+)\)"
_FOREIGN_KEY = re.compile(
    rf"CONSTRAINT {_NAME} FOREIGN KEY {_NAMES} REFERENCES ((?:{_NAME}\.)?{_NAME}) {_NAMES}"
    r"(?: ON DELETE (.*?))?(?: ON UPDATE (.*))?"
)
_NEXTVAL = re.compile(rf"nextval\(((?:{_NAME}\.)?{_NAME})\)")
_IS_JSON = re.compile(rf"json_valid\({_NAME}\)")  # how MariaDB declares the type


def read_structure(session: MysqlSession, table: MysqlEntry) -> Structure:
    [(_, created)] = session.definitions(f"SHOW CREATE TABLE {table.sql}")
    items, _ = create_statement.items(created, "mysql")
    described = session.records(f"SHOW COLUMNS FROM {table.sql}")
    defined = {_names(item)[0]: item for item in items if item.startswith("`")}
    indexes = catalog.index_parts(session, table)
    defaults = [one for name, item in defined.items() for one in _defaults(name, item)]
    sequences = {one.column: found[1] for one in defaults if (found := _NEXTVAL.fullmatch(one.sql))}
    return Structure(
        dialect="mysql",
        name=table.name,
        schema=table.schema,
        primary_key=[part.column for part in indexes.pop("PRIMARY", ())],
        not_null=[name for name, _, nullable, *_ in described if nullable == "NO"],
        indexes=list(map(_index, indexes.values())),
        foreign_keys=[_foreign_key(key) for key in map(_FOREIGN_KEY.fullmatch, items) if key],
        checks=[
            Check(sql, enforced=not item.endswith("NOT ENFORCED */"))
            for item in items
            for sql in create_statement.after("CHECK", item, "mysql")
            if not _IS_JSON.fullmatch(sql)
        ],
        defaults=[one for one in defaults if one.column not in sequences],
        counters=[
            *(Counter(row[0]) for row in described if "auto_increment" in as_text(row[-1])),
            *(_sequence(session, table, column, name) for column, name in sequences.items()),
        ],
    )


def _names(sql: str) -> tuple[str, ...]:
    return tuple(name[1:-1].replace("``", "`") for name in re.findall(_NAME, sql))


def _index(parts: Sequence[IndexColumn]) -> Index:
    return Index(
        tuple(
            IndexPart(part.column, None if part.column else part.expression, part.prefix)
            for part in parts
        ),
        unique=parts[0].unique,
        method=parts[0].kind.lower(),
        visible=not parts[0].hidden,
    )


def _foreign_key(found: re.Match[str]) -> ForeignKey:
    columns, table, referred, on_delete, on_update = found.groups("NO ACTION")
    return ForeignKey(
        _names(columns), ".".join(_names(table)), _names(referred), on_delete, on_update
    )


def _defaults(column: str, definition: str) -> Iterator[Default]:
    for computed in create_statement.after("AS", definition, "mysql"):
        yield Default(column, computed, "always")
    if sql := create_statement.value_after("DEFAULT", definition, "mysql"):
        yield Default(column, sql)
    if sql := create_statement.value_after("UPDATE", definition, "mysql"):
        yield Default(column, sql, "update")


def _sequence(session: MysqlSession, table: MysqlEntry, column: str, name: str) -> Counter:
    """Describe a MariaDB sequence. The server shows only the range that its next value is in."""
    try:
        [(uncached, start, step, cache, most, least)] = session.records(
            "SELECT next_not_cached_value, start_value, increment, cache_size, "
            f"(SELECT MAX({identifier(column)}) FROM {table.sql}), "
            f"(SELECT MIN({identifier(column)}) FROM {table.sql}) FROM {name}"
        )
    except RetryableReadError:
        raise
    except ReadError:
        return Counter(column, sql_name=name, readable=False)
    step = step or 1
    earliest = uncached if uncached == start else uncached - step * max(cache - 1, 0)
    return Counter(column, (earliest, uncached), most if step > 0 else least, step, name)
