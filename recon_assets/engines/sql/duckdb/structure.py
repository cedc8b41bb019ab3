"""Reads the structure of a table or a database from DuckDB's catalog functions.

Each row of a catalog function that no code here knows still becomes an object.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import duckdb

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.engines.inventory import CatalogObject, Firing, Inventory
from recon_assets.engines.sql.create_statement import (
    GROUP,
    INSIDE,
    NAME,
    Clauses,
    names_in,
    tokens,
    unquoted,
    without_qualifiers,
)
from recon_assets.engines.sql.duckdb.session import (
    CatalogRow,
    Definitions,
    DuckEntry,
    DuckSession,
    catalog_functions,
    identifier,
)
from recon_assets.engines.structure import (
    BTREE,
    Check,
    Collation,
    Counter,
    Declaration,
    Default,
    ForeignKey,
    Ignored,
    Index,
    IndexPart,
    Structure,
)
from recon_assets.spec.structure import Aspect

_PRODUCT = "DuckDB", ""  # one library prints both sides
_NEXTVAL = re.compile(r"nextval\(('(?:[^']|'')*')\)")
_IN_STRUCTURE = "tables", "columns", "constraints", "indexes", "sequences"
_CONSTRAINTS = "PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK", "NOT NULL"
_KINDS = {"views": Aspect.VIEW, "types": Aspect.TYPE, "functions": Aspect.ROUTINE}
# The columns of the catalog that are not compared: names, comments, and what binding a view fills.
_NO_BEARING = re.compile(r".*_(oid|name)|oid|comment|tags|temporary|is_bound|column_count")
_IGNORED = {"nocase": Ignored.CASE, "noaccent": Ignored.ACCENTS}
_EXACT = "binary", "c", "posix"
_NO_PARAMETER = '"no such parameter"'
_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}


class DuckdbDefinition:
    """A table's definition, as its `structure` and an `inventory` of all else."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, definitions: Definitions, table: DuckEntry
    ) -> None:
        self._connection, self._definitions, self._table = connection, definitions, table
        self._declarations: dict[str, Declaration] = {}
        self._defaults: list[Default] = []
        self._counters: list[Counter] = []
        self._objects: list[CatalogObject] = []
        statement = Clauses(self._rows("tables")[0]["sql"].rstrip(";"), "duckdb")
        for row, item in zip(self._rows("columns"), statement.take_items(), strict=False):
            self._read_column(row, item)  # the columns come first
        self._objects += statement.rest_as_objects("table option")
        keys = [*self._constraints("UNIQUE"), *self._constraints("FOREIGN KEY")]
        self.structure = Structure(
            dialect="duckdb",
            name=table.name,
            schema=table.schema,
            primary_key=table.primary_key,
            not_null=[x["column_name"] for x in self._rows("columns") if not x["is_nullable"]],
            declarations=self._declarations,
            # DuckDB indexes the columns of a foreign key too.
            indexes=[*map(_key_index, keys), *map(_index, self._rows("indexes"))],
            foreign_keys=list(map(_foreign_key, self._constraints("FOREIGN KEY"))),
            checks=[Check(row["expression"]) for row in self._constraints("CHECK")],
            defaults=self._defaults,
            counters=self._counters,
        )

    def inventory(self) -> Inventory:
        objects = list(self._objects)
        for row in self._rows("constraints"):
            if (noun := row["constraint_type"]) not in _CONSTRAINTS:
                parts = {"text": row["constraint_text"]}
                objects.append(CatalogObject(Aspect.OTHER, noun.lower(), "", parts))
        for catalog in sorted(catalog_functions().difference(_IN_STRUCTURE)):
            objects += (_object(catalog, row, self._table.schema) for row in self._rows(catalog))
        return Inventory(*_PRODUCT, objects)

    def _rows(self, catalog: str) -> list[CatalogRow]:
        return self._definitions.of_table.get((catalog, self._table.schema, self._table.name), [])

    def _constraints(self, kind: str) -> list[CatalogRow]:
        return [row for row in self._rows("constraints") if row["constraint_type"] == kind]

    def _read_column(self, row: CatalogRow, item: Clauses) -> None:
        name = row["column_name"]
        collation = item.take_value(r"COLLATE (\S+)")
        self._declarations[name] = _declaration(row["data_type"], collation)
        if sql := item.take_value(f"GENERATED ALWAYS AS {INSIDE}"):
            self._defaults.append(Default(name, sql, "always"))
        elif sql := row["column_default"]:
            self._read_default(name, sql)
        item.take(rf"^ {NAME} {NAME}(?: {GROUP}| WITH TIME ZONE|\.{NAME}|\[[0-9]*\])*")
        item.take_all(rf"DEFAULT {GROUP}|NOT NULL|PRIMARY KEY|UNIQUE|USING COMPRESSION \w+")
        self._objects += item.rest_as_objects("column attribute", (name,))

    def _read_default(self, column: str, sql: str) -> None:
        is_a_number = bool(_NEXTVAL.fullmatch(sql))
        if not is_a_number:
            self._defaults.append(Default(column, sql))
        for sequence in _sequences_in(sql, self._definitions, self._table.schema):
            counter = _counter(sequence, column, self._table.schema)
            last_key = self._last_key(column, counter.step) if is_a_number else None
            self._counters.append(
                replace(counter, last_key=last_key, inside_default=not is_a_number)
            )

    def _last_key(self, column: str, step: int) -> int | None:
        last = f"{'max' if step > 0 else 'min'}(TRY_CAST({identifier(column)} AS HUGEINT))"
        [(key,)] = self._connection.execute(f"SELECT {last} FROM {self._table.sql}").fetchall()
        return None if key is None else int(key)


def read_inventory(session: DuckSession, chosen: str | None) -> Inventory:
    """Read the objects of no table in the chosen schema, or with None in every schema."""
    definitions, objects, sequences = session.definitions, [], []
    drawing = _drawing_columns(definitions)
    for catalog, row in definitions.others:
        schema = row["schema_name"]
        if chosen not in (None, schema):
            continue
        prefix = "" if chosen or schema == "main" else f"{schema}."
        if catalog == "sequences":
            columns = drawing[schema, row["sequence_name"]]
            counter = _counter(row, columns[0] if columns else "", schema)
            sequences.append(replace(counter, name=prefix + counter.name))
        else:
            found = _object(catalog, row | _unlisted_parts(session, catalog, row), schema)
            objects.append(replace(found, name=prefix + found.name))
    return Inventory(*_PRODUCT, objects, sequences=sequences)


def _object(catalog: str, row: CatalogRow, schema: str) -> CatalogObject:
    """Describe a row of a catalog function by all of its columns."""
    noun = row.get("function_type", catalog.removesuffix("s")).replace("_", " ")
    name = _name_in(catalog, row)
    if sql := row.get("sql"):
        statement = Clauses(sql, "duckdb")
        statement.take(rf"^ CREATE \w+ {NAME}(?:\.{NAME})*")
        if catalog == "triggers":
            statement.take(rf"ON {NAME}(?:\.{NAME})*")
        row = row | {"sql": statement.rest}
    own = {schema, row["database_name"]}
    definition = {
        column: _unqualified(str(value), own)
        for column, value in row.items()
        if value is not None and not _NO_BEARING.fullmatch(column)
    }
    found = CatalogObject(_KINDS.get(catalog, Aspect.OTHER), noun, name, definition)
    if catalog == "triggers":
        timing, event = row["action_timing"], row["event_manipulation"]
        firing = Firing(timing.lower(), [event.lower()])
        return replace(found, kind=Aspect.TRIGGER, detail=f"{timing} {event}", firing=firing)
    # A column is judged by its type's meaning, and DuckDB does not say which types are in use.
    return replace(found, is_called_by_name=True, is_internal=catalog == "types")


def _name_in(catalog: str, row: CatalogRow) -> str:
    return str(row.get(f"{catalog.removesuffix('s')}_name", ""))


def _unlisted_parts(session: DuckSession, catalog: str, row: CatalogRow) -> CatalogRow:
    """Ask for what the catalog leaves out: a type's members, and a macro's default arguments."""
    place = row["database_name"], row["schema_name"], _name_in(catalog, row)
    name = ".".join(map(identifier, place))
    if catalog == "types":
        return {"type": session.answer(f"SELECT typeof(NULL::{name})")}
    if catalog == "functions" and row["parameters"]:  # only the refusal of a call shows them
        verb = "FROM" if row["function_type"] == "table_macro" else "SELECT"
        said = session.answer(f"{verb} {name}({_NO_PARAMETER} := 0)")
        return {"signatures": said.partition("\n")[2].partition("\n\nLINE ")[0] or said}
    return {}


def _unqualified(sql: str, own: Collection[str]) -> str:
    words = tokens(sql, "duckdb")
    for _ in own:  # a name can have both the database and the schema
        words = without_qualifiers(words, lambda qualifier, _: qualifier in own)
    return " ".join(words)


def _declaration(sql: str, collation: str) -> Declaration:
    element = re.sub(r"(\[[0-9]*\])+$", "", sql)
    if element.startswith("ENUM("):
        labels = tuple(map(unquoted, tokens(element, "duckdb")[2::2]))
        return Declaration(sql.replace(element, "enum"), labels=labels)
    names = names_in(collation.lower(), "duckdb")
    ignored = frozenset(_IGNORED.get(name, Ignored.OTHER) for name in names if name not in _EXACT)
    text = Collation(".".join(sorted(names)) or "binary", ignored) if element == "VARCHAR" else None
    return Declaration(sql, capacity=None if element == sql else _capacity(element), collation=text)


def _capacity(element: str) -> Capacity | None:
    """Return the capacity of a list's elements, if they are numbers."""
    if sizes := re.fullmatch(r"DECIMAL\(([0-9]+),([0-9]+)\)", element):
        return capacity.decimals(*map(int, sizes.groups()))
    if bits := _BITS.get(element.removeprefix("U")):
        return capacity.integers(bits, signed=element in _BITS)
    return {"FLOAT": Capacity(float_bits=32), "DOUBLE": Capacity(float_bits=64)}.get(element)


def _key_index(row: CatalogRow) -> Index:
    parts = tuple(map(IndexPart, row["constraint_column_names"]))
    return Index(parts, unique=row["constraint_type"] == "UNIQUE")


def _index(row: CatalogRow) -> Index:
    """Describe a CREATE INDEX statement. Every part is an expression, even a bare column."""
    statement = Clauses(row["sql"].rstrip(";"), "duckdb")
    method = statement.take_value(r"USING (\w+)").lower()
    parts = tuple(IndexPart(expression=part.rest) for part in statement.take_items())
    method = BTREE if method in ("", "art") else method
    return Index(parts, row["is_unique"], method=method, rest=statement.rest)


def _foreign_key(row: CatalogRow) -> ForeignKey:
    columns, referred = row["constraint_column_names"], row["referenced_column_names"]
    return ForeignKey(tuple(columns), row["referenced_table"], tuple(referred))


def _sequences_in(sql: str, definitions: Definitions, home: str) -> Iterator[CatalogRow | str]:
    """Yield the row of each sequence that an expression draws on, or its name if it has none."""
    for called in dict.fromkeys(map(unquoted, _NEXTVAL.findall(sql))):
        *qualifiers, name = names_in(called.lower(), "duckdb")
        places = ((schema, name) for schema in (*qualifiers[-1:], home.lower(), "main"))
        yield next(filter(None, map(definitions.sequences.get, places)), called)


def _drawing_columns(definitions: Definitions) -> dict[tuple[str, str], list[str]]:
    """Return the columns that draw on each sequence."""
    drawing = defaultdict(list)
    for (catalog, schema, _), rows in definitions.of_table.items():
        for row in rows if catalog == "columns" else ():
            for found in _sequences_in(row["column_default"] or "", definitions, schema):
                if not isinstance(found, str):
                    drawing[found["schema_name"], found["sequence_name"]].append(row["column_name"])
    return drawing


def _counter(sequence: CatalogRow | str, column: str, home: str) -> Counter:
    """Describe a sequence. In a newly opened file, `start_value` is its next value."""
    if isinstance(sequence, str):
        return Counter(column, sql_name=sequence, readable=False)
    schema, name, step = (sequence[x] for x in ("schema_name", "sequence_name", "increment_by"))
    first, last = ("min_value", "max_value") if step > 0 else ("max_value", "min_value")
    return Counter(
        column,
        (sequence["start_value"],) * 2,
        step=step,
        sql_name=f"{identifier(schema)}.{identifier(name)}",
        name=name,
        schema="" if schema == home else schema,
        limit=sequence[last],
        cycles=sequence["cycle"],
        rest=f"{first} {sequence[first]}",
    )
