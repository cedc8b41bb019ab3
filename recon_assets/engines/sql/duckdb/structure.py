"""Reads a table's constraints, indexes and sequences from DuckDB's catalog."""

import re
from collections.abc import Iterator

import duckdb

from recon_assets.engines.sql import create_statement
from recon_assets.engines.sql.duckdb.session import Definitions, DuckEntry, identifier
from recon_assets.engines.structure import (
    Check,
    Counter,
    Default,
    ForeignKey,
    Index,
    IndexPart,
    Structure,
)

_NEXTVAL = re.compile(r"nextval\('(.*)'\)")


def read_structure(
    connection: duckdb.DuckDBPyConnection, definitions: Definitions, table: DuckEntry
) -> Structure:
    [own], columns, constraints, indexes = (
        definitions[kind, table.schema, table.name]
        for kind in ("tables", "columns", "constraints", "indexes")
    )

    def of_type(*types: str) -> Iterator[tuple[tuple[str, ...], dict[str, str]]]:
        rows = (row for row in constraints if row["constraint_type"] in types)
        return ((tuple(row["constraint_column_names"]), row) for row in rows)

    items, _ = create_statement.items(own["sql"], "duckdb")
    computed = {
        row["column_name"]: sql
        for row, item in zip(columns, items, strict=False)  # the columns come first
        for sql in create_statement.after("AS", item, "duckdb")
    }
    defaults = {row["column_name"]: sql for row in columns if (sql := row["column_default"])}
    sequences = {
        name: found[1] for name in defaults if (found := _NEXTVAL.fullmatch(defaults[name]))
    }
    return Structure(
        dialect="duckdb",
        name=table.name,
        schema=table.schema,
        primary_key=table.primary_key,
        not_null=[row["column_name"] for row in columns if not row["is_nullable"]],
        indexes=[
            *(  # DuckDB indexes the columns of a foreign key too
                Index(tuple(map(IndexPart, names)), unique=row["constraint_type"] == "UNIQUE")
                for names, row in of_type("UNIQUE", "FOREIGN KEY")
            ),
            *(
                create_statement.index_of(x["sql"], "duckdb", unique=x["is_unique"])
                for x in indexes
            ),
        ],
        foreign_keys=[
            ForeignKey(names, row["referenced_table"], tuple(row["referenced_column_names"]))
            for names, row in of_type("FOREIGN KEY")
        ],
        checks=[Check(row["expression"]) for _, row in of_type("CHECK")],
        defaults=[
            Default(name, computed.get(name, sql), "always" if name in computed else "insert")
            for name, sql in defaults.items()
            if name not in sequences
        ],
        counters=[_counter(connection, definitions, table, *one) for one in sequences.items()],
    )


def _counter(
    connection: duckdb.DuckDBPyConnection,
    definitions: Definitions,
    table: DuckEntry,
    column: str,
    sequence: str,
) -> Counter:
    """Describe a sequence. In a newly opened file, `start_value` is its next value."""
    schema, _, name = sequence.replace('"', "").rpartition(".")
    schemas = schema.rpartition(".")[2], table.schema, "main"
    if not (
        found := next(filter(None, (definitions["sequences", s, name] for s in schemas)), None)
    ):
        return Counter(column, sql_name=sequence, readable=False)
    start, step = found[0]["start_value"], found[0]["increment_by"]
    last = f"{'max' if step > 0 else 'min'}(TRY_CAST({identifier(column)} AS HUGEINT))"
    [(last_key,)] = connection.execute(f"SELECT {last} FROM {table.sql}").fetchall()
    return Counter(column, (start, start), last_key, step, sequence)
