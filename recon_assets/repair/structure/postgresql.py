"""The DDL that restores structure in PostgreSQL."""

import re
from dataclasses import replace
from functools import cached_property
from itertools import count

from recon_assets.canonical.types import NUMBERS, Kind
from recon_assets.compare.structure.constraints import deferral_text
from recon_assets.engines.structure import BTREE, Counter, Default, ForeignKey, Index, IndexPart
from recon_assets.repair.structure.ddl import Guarded, TableDdl, columns_of, joined, refuse_if
from recon_assets.repair.structure.probes import ProbedTable

_LONGEST_ENTRY = 2600  # bytes. A B-tree refuses one of more than 2,704, with its header.
_SEQUENCE_TYPES = {2**15 - 1: "smallint", 2**31 - 1: "integer"}
_LARGEST = 2**63 - 1
_PARTITIONED_BY = """
    SELECT attname::text FROM pg_partition_tree({table}::regclass)
    JOIN pg_partitioned_table ON partrelid = relid CROSS JOIN unnest(partattrs::int2[]) AS number
    LEFT JOIN pg_attribute ON (attrelid, attnum) = (partrelid, number)
"""
_STEP_AND_USERS = """
    SELECT seqincrement, (SELECT count(*) FROM pg_depend
        WHERE (refobjid = c.oid AND classid = 'pg_attrdef'::regclass)
           OR (objid = c.oid AND deptype = 'i'))
    FROM pg_class c LEFT JOIN pg_sequence ON seqrelid = c.oid WHERE c.oid = to_regclass({name})
"""


class PostgresDdl(TableDdl):
    @staticmethod
    def text(guarded: Guarded) -> str:
        condition = joined("current_setting('recon.mended')::bool", _and(guarded.condition))
        lines = "".join(f"  {one};\n" for one in guarded.statements)
        body = f"BEGIN IF {condition} THEN\n{lines}END IF; END"
        mark = next(x for n in count() if (x := f"${'_' * n}$") not in body)
        return f"DO {mark}{body}{mark};"

    def add_not_null(self, title: str, column: str) -> None:
        self._written.append(Guarded(title, [f"{self._alter(column)} SET NOT NULL"]))

    def add_default(self, title: str, default: Default) -> None:
        self._target.ask(f"SELECT 1 WHERE false AND ({default.sql}) IS NULL")
        statements = self._search_path, self._set_default(default.column, default.sql)
        self._written.append(Guarded(title, statements, self._has_no_default(default.column)))

    def add_index(self, title: str, index: Index, *, is_primary: bool) -> None:
        self._check_index(index)
        parts = ", ".join(map(self._part, index.parts))
        nulls = "NULLS NOT DISTINCT" * index.nulls_collide
        is_plain = all(part == IndexPart(part.column) for part in index.parts)
        suffix = "pkey" if is_primary else "key" if index.unique else "idx"
        name = self._name(index.parts, suffix, f"{index}")
        if is_primary or (index.unique and is_plain and not index.predicate):
            kind = "PRIMARY KEY" if is_primary else joined("UNIQUE", nulls)
            listed = f"({self._listed(columns_of(index))})"
            statements = [self._add(name, joined(kind, listed, index.rest, deferral_text(index)))]
        else:
            create = joined(
                f"CREATE {'UNIQUE ' * index.unique}INDEX {self._sql.quoted(name)} ON {self._table}",
                f"USING {index.method}" * (index.method != BTREE),
                *(f"({parts})", index.rest, nulls, index.predicate and f"WHERE {index.predicate}"),
            )
            statements = (
                [create] if is_plain and not index.predicate else [self._search_path, create]
            )
        self._written.append(Guarded(title, statements, f"{self._lookup(name)} IS NULL"))

    def _check_index(self, index: Index) -> None:
        target, columns = self._target, columns_of(index)
        if index.unique:
            refuse_if(any(part.prefix for part in index.parts), "the target has no key on a prefix")
            refuse_if(self._partitioned_by - {*columns}, "it lacks a column of the partitioning")
        refuse_if(index.nulls_collide and self._version < 15, "it needs PostgreSQL 15")
        terms = [self._operand(part) for part in index.parts]
        if index.method != BTREE:
            target.has_row(f"false AND ({', '.join(terms)}) IS NULL")
        else:  # sorting fails for a type that no B-tree can hold
            target.has_row(f"false AND ({index.predicate or 'true'}) ORDER BY {', '.join(terms)}")
            if not all(map(self._is_short, index.parts)):
                size = " + ".join(f"coalesce(pg_column_size({one}), 0)" for one in terms)
                too_long = f"({index.predicate or 'true'}) AND {size} > {_LONGEST_ENTRY}"
                refuse_if(target.has_row(too_long), "a value is too long for an index")
        for name in (part.rest.split()[0] for part in index.parts if "_ops" in part.rest):
            known = f"SELECT 1 FROM pg_opclass WHERE opcname = {self._literal(name)}"
            refuse_if(not target.ask(known), "the target lacks its operator class")

    def _is_short(self, part: IndexPart) -> bool:
        column = self._target.columns.get(part.column or "")
        is_fixed = column and column.type.kind not in (Kind.TEXT, Kind.BINARY, Kind.JSON, Kind.LIST)
        return bool(column and (is_fixed or 0 < (column.capacity.length or 0) < 256))

    def add_counter(self, title: str, counter: Counter, *, is_native: bool) -> Counter:
        column = self._target.columns[counter.column]
        is_identity = "IDENTITY" in counter.rest if is_native else not counter.is_shared
        options = _options(counter, column.capacity.highest)
        if is_identity:
            refuse_if(column.type.kind != Kind.INTEGER, "the target's column is no integer")
            when = "ALWAYS" if counter.refuses_values else "BY DEFAULT"
            name = self._name([column.name], "seq", "")
            counter = replace(counter, name=name, sql_name=self._qualified(name))
            identity = f"IDENTITY ({joined('SEQUENCE NAME', counter.sql_name, options)})"
            statements = [f"{self._alter(column.name)} ADD GENERATED {when} AS {identity}"]
        else:
            counter, statements = self._sequence(counter, options)
            default = f"nextval({self._literal(counter.sql_name or '')})"
            statements.append(self._set_default(column.name, default))
            if "OWNED BY" in counter.rest and not counter.is_shared:
                owner = f"{self._table}.{self._sql.quoted(column.name)}"
                statements.append(f"ALTER SEQUENCE {counter.sql_name} OWNED BY {owner}")
        # In one block with the move, so that no insert can take a number that a row has.
        statements.append(self._move(counter, counter.next_values and counter.next_values[-1]))
        self._written.append(Guarded(title, statements, self._has_no_default(column.name)))
        return counter

    def add_sequence(self, title: str, counter: Counter) -> Counter:
        counter, statements = self._sequence(counter, _options(counter, None))
        statements.append(self._move(counter, counter.next_values and counter.next_values[-1]))
        self._written.append(Guarded(title, statements))
        return counter

    def _sequence(self, counter: Counter, options: str) -> tuple[Counter, list[str]]:
        """Return the sequence of the source's name, and the DDL that makes it if it is missing."""
        counter = replace(counter, sql_name=self._qualified(counter.name))
        query = _STEP_AND_USERS.format(name=self._literal(counter.sql_name or ""))
        for step, users in self._target.ask(query):
            is_taken = step != counter.step or (users and not counter.is_shared)
            refuse_if(is_taken, "the target has another use for the sequence's name")
            return counter, []
        type_ = _SEQUENCE_TYPES.get(counter.limit or 0)
        create = f"CREATE SEQUENCE IF NOT EXISTS {counter.sql_name}"
        return counter, [joined(create, type_ and f"AS {type_}", options)]

    def advance(self, title: str, counter: Counter, wanted: int | None) -> None:
        self._written.append(Guarded(title, [self._move(counter, wanted)]))

    def _move(self, counter: Counter, wanted: int | None) -> str:
        later, last, sign = ("greatest", "max", ">") if counter.step > 0 else ("least", "min", "<")
        bounds, column = [] if wanted is None else [str(wanted)], counter.column
        if column and not counter.inside_default and self._is_a_number(column):
            key = f"{last}(own.{self._sql.quoted(column)})::bigint + {counter.step}"
            bounds.append(f"(SELECT {key} FROM {self._table} AS own)")
        return (
            f"PERFORM setval({self._literal(counter.sql_name or '')}, wanted, false)\n"
            f"  FROM {counter.sql_name}, {later}({', '.join(bounds) or 'NULL::int'}) AS wanted\n"
            f"  WHERE wanted {sign} last_value + is_called::int * {counter.step}::numeric"
        )

    def _is_a_number(self, column: str) -> bool:
        return self._target.columns[column].type.kind in NUMBERS

    def foreign_key(self, title: str, key: ForeignKey, parent: ProbedTable) -> Guarded:
        refuse_if(key.set_columns and self._version < 15, "it needs PostgreSQL 15")
        for column, referred in zip(key.columns, key.referred, strict=True):
            sides = (self._target, column), (parent, referred)
            types = {_key_type(*side) for side in sides}
            refuse_if(len(types) > 1, "the target's two tables have other types for it")
        definition = joined(self._references(key, parent), deferral_text(key))
        name = self._name(key.columns, "fkey", definition)
        own = f"conrelid = {self._literal(self._table)}::regclass"
        found = f"SELECT FROM pg_constraint WHERE {own} AND conname = {self._literal(name)}"
        statement = self._add(name, joined(definition, "NOT VALID" * (not key.validated)))
        return Guarded(title, [statement], f"NOT EXISTS ({found})")

    def _operand(self, part: IndexPart) -> str:
        return self._sql.quoted(part.column) if part.column else f"({part.expression})"

    def _part(self, part: IndexPart) -> str:
        operators, nulls, where = part.rest.partition("NULLS")
        return joined(
            self._operand(part), operators.strip(), "DESC" * part.descending, nulls + where
        )

    def _alter(self, column: str) -> str:
        return f"ALTER TABLE {self._table} ALTER {self._sql.quoted(column)}"

    def _set_default(self, column: str, sql: str) -> str:
        """Set a default of this table alone. Its partitions and heirs may have their own."""
        return f"ALTER TABLE ONLY {self._table} ALTER {self._sql.quoted(column)} SET DEFAULT {sql}"

    def _add(self, name: str, definition: str) -> str:
        return f"ALTER TABLE {self._table} ADD CONSTRAINT {self._sql.quoted(name)} {definition}"

    def _qualified(self, name: str) -> str:
        return self._sql.quoted(self._target.structure.schema, name)

    def _lookup(self, name: str) -> str:
        return f"to_regclass({self._literal(self._qualified(name))})"

    def _has_no_default(self, column: str) -> str:
        return (
            "(SELECT NOT atthasdef AND attidentity = '' FROM pg_attribute\n    WHERE attrelid = "
            f"{self._literal(self._table)}::regclass AND attname = {self._literal(column)})"
        )

    @property
    def _search_path(self) -> str:
        """The statement under which an expression's names mean what they did in the catalog."""
        schema = self._sql.quoted(self._target.structure.schema)
        return f"SET LOCAL search_path = pg_catalog, {schema}, public"

    @cached_property
    def _partitioned_by(self) -> set[str | None]:
        """The columns that each unique key must have. None stands for an expression."""
        query = _PARTITIONED_BY.format(table=self._literal(self._table))
        return {name for (name,) in self._target.ask(query)}

    @cached_property
    def _version(self) -> int:
        [(number,)] = self._target.ask("SELECT current_setting('server_version_num')::int")
        return int(number) // 10_000


def _key_type(table: ProbedTable, name: str) -> object:
    """Return what a foreign key needs to be equal on its two ends."""
    column, is_enum = table.columns[name], table.structure.declarations[name].labels is not None
    return column.native if is_enum else (column.type.kind, column.type.notation)


def _and(condition: str) -> str:
    return condition and f"AND\n  {condition}"


def _options(counter: Counter, room: int | None) -> str:
    """Spell the options of a sequence whose column holds numbers up to `room`."""
    bound = "MAXVALUE" if counter.step > 0 else "MINVALUE"
    has_limit = counter.limit is not None and counter.limit < (room or _LARGEST)
    others = re.findall(r"(?:MINVALUE|MAXVALUE|START|CACHE) -?[0-9]+", counter.rest)
    return joined(
        f"INCREMENT {counter.step}" * (counter.step != 1),
        f"{bound} {counter.limit}" * has_limit,
        *others,
        "CYCLE" * counter.cycles,
    )
