"""The DDL that restores structure in MySQL and MariaDB.

They can change a column only by restating all of it. So each column gets at most one MODIFY, which
is its own clause from SHOW CREATE TABLE with the additions.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from recon_assets.canonical.types import Kind
from recon_assets.engines.sql.create_statement import INSIDE, QUOTED, Clauses
from recon_assets.engines.structure import BTREE, Counter, Default, ForeignKey, Index, IndexPart
from recon_assets.repair.dialects import DIALECTS
from recon_assets.repair.structure.ddl import Guarded, TableDdl, columns_of, joined, refuse_if
from recon_assets.repair.structure.probes import ProbedTable

_LONGEST_KEY, _LONGEST_OLD_KEY = 3072, 767  # bytes, in InnoDB's newer and older row formats
_MOST_PARTS = 16
_NOT_NULL, _NUMBERED = "NOT NULL", "AUTO_INCREMENT"
_PLAIN_VALUE = re.compile(r"(?is)(_\w+ )?[xb]?'.*'|[-+.0-9e]+|true|false|0x\w+")
_NOW = re.compile(r"(?i)current_timestamp(\([0-9]?\))?")
_NEEDS_PARENTHESES = re.compile(r"text|blob|json")
_WITHOUT_KEY_CHECKS = "SET foreign_key_checks = 0;\n{}\nSET foreign_key_checks = 1;"
_FINGERPRINT = """(SELECT SHA2(CONCAT_WS('|', HEX(column_type), HEX(collation_name), HEX(extra),
      HEX(column_comment), HEX(column_default), is_nullable), 256)
    FROM information_schema.columns WHERE {table} AND column_name = {column})"""


@dataclass
class _Additions:
    """What one column's MODIFY adds."""

    titles: list[str] = field(default_factory=list)
    attributes: list[str] = field(default_factory=list)


class MysqlDdl(TableDdl):
    def __init__(self, target: ProbedTable) -> None:
        super().__init__(target)
        self._columns: dict[str, _Additions] = {}
        self._leading = {  # the columns that start a key, as AUTO_INCREMENT must
            *target.structure.primary_key[:1],
            *(index.parts[0].column for index in target.structure.indexes),
        }
        self._moves: list[Guarded] = []

    @staticmethod
    def text(guarded: Guarded) -> str:
        condition = joined("@recon_mended", guarded.condition and f"AND {guarded.condition}")
        [statement] = guarded.statements
        text = (
            f"SET @recon_ddl = IF({condition},\n"
            f"  {DIALECTS['mysql'].literal(statement)},\n  'DO 0');\n"
            "PREPARE recon_ddl FROM @recon_ddl;\nEXECUTE recon_ddl;"
        )
        # MySQL refuses to restate a column of a foreign key, even with the same type and values.
        return _WITHOUT_KEY_CHECKS.format(text) if guarded.restates_a_column else text

    def written(self) -> Iterator[Guarded]:
        """Yield the DDL in order. A spatial index needs NOT NULL, and AUTO_INCREMENT a key."""
        numbered = [name for name, added in self._columns.items() if _NUMBERED in added.attributes]
        yield from (self._modify(name) for name in self._columns if name not in numbered)
        yield from self._written
        yield from map(self._modify, numbered)
        yield from self._moves

    def add_not_null(self, title: str, column: str) -> None:
        structure = self._target.structure
        emptied = (x for x in structure.foreign_keys if "SET NULL" in (x.on_delete, x.on_update))
        refuse_if(any(column in x.columns for x in emptied), "a foreign key sets it to NULL")
        if self._declared(column).startswith("timestamp"):
            [(is_explicit,)] = self._target.ask("SELECT @@explicit_defaults_for_timestamp")
            refuse_if(not is_explicit, "the server would give the column a default of its own")
        self._add_attribute(title, column, _NOT_NULL)

    def add_default(self, title: str, default: Default) -> None:
        sql = default.sql
        is_bare = _NOW.fullmatch(sql) or (
            _PLAIN_VALUE.fullmatch(sql)
            and (self._is_mariadb or not _NEEDS_PARENTHESES.search(self._declared(default.column)))
        )
        self._target.has_row(f"false AND ({sql}) IS NULL")
        word = "ON UPDATE" if default.when == "update" else "DEFAULT"
        self._add_attribute(title, default.column, f"{word} {sql if is_bare else f'({sql})'}")

    def add_counter(self, title: str, counter: Counter, *, is_native: bool) -> Counter:
        target, column = self._target, counter.column
        is_plain = counter.step == 1 and not (counter.cycles or counter.is_shared)
        refuse_if(not is_plain or (is_native and counter.name), "AUTO_INCREMENT cannot replace it")
        refuse_if(target.columns[column].type.kind != Kind.INTEGER, "the column is no integer")
        refuse_if(column not in self._leading, "AUTO_INCREMENT needs a key that starts with it")
        has_one = any(_NUMBERED in added.attributes for added in self._columns.values())
        has_one |= any(not one.name for one in target.structure.counters)
        refuse_if(has_one, "the table has another AUTO_INCREMENT column")
        self._add_attribute(title, column, _NUMBERED)
        made = Counter(column, counter.next_values)
        self.advance(title, made, counter.next_values and counter.next_values[-1])
        return made

    def add_sequence(self, title: str, counter: Counter) -> Counter:
        refuse_if(not self._is_mariadb, "MySQL has no sequences")
        name = self._sql.quoted(self._target.structure.schema, counter.name)
        bounds = {"minimum_value": "MINVALUE", "maximum_value": "MAXVALUE", "cache_size": "CACHE"}
        others = re.findall(rf"({'|'.join(bounds)}) (-?[0-9]+)", counter.rest)
        limit = min(counter.limit, 2**63 - 2) if counter.limit is not None else None
        create = joined(
            f"CREATE SEQUENCE IF NOT EXISTS {name} INCREMENT {counter.step}",
            f"{'MAXVALUE' if counter.step > 0 else 'MINVALUE'} {limit}" * (limit is not None),
            *(f"{bounds[option]} {value}" for option, value in others),
            "CYCLE" * counter.cycles,
        )
        self._written.append(Guarded(title, [create]))
        made = replace(counter, sql_name=name)
        self.advance(title, made, counter.next_values and counter.next_values[-1])
        return made

    def advance(self, title: str, counter: Counter, wanted: int | None) -> None:
        if counter.sql_name:  # MariaDB's SETVAL never goes back
            keys = [] if counter.last_key is None else [counter.last_key + counter.step]
            known = keys if wanted is None else [wanted, *keys]
            value = (max if counter.step > 0 else min)(known)
            self._moves.append(Guarded(title, [f"DO SETVAL({counter.sql_name}, {value}, 0)"]))
        elif wanted is not None:  # the server itself keeps AUTO_INCREMENT past the keys
            # MySQL would set it back, and answers from a cache unless it is told not to.
            now = f"(SELECT auto_increment FROM information_schema.tables WHERE {self._own_row})"
            statement = f"ALTER TABLE {self._table} AUTO_INCREMENT = {wanted}"
            self._moves.append(Guarded(title, [statement], f"{now} < {wanted}"))

    def add_index(self, title: str, index: Index, *, is_primary: bool) -> None:
        self._check_index(index)
        parts = ", ".join(map(self._part, index.parts))
        name = self._name(index.parts, "key" if index.unique else "idx", f"{index}")
        kind = "UNIQUE" if index.unique else index.method.upper() if index.serves else None
        head = "PRIMARY KEY" if is_primary else joined(kind, "KEY", self._sql.quoted(name))
        hidden = "" if index.visible else "IGNORED" if self._is_mariadb else "INVISIBLE"
        statement = joined(f"ALTER TABLE {self._table} ADD {head} ({parts})", index.rest, hidden)
        named = self._literal("PRIMARY" if is_primary else name)
        conditions = [self._absent("statistics", f"index_name = {named}")]
        conditions += map(self._has_no_null, columns_of(index) if is_primary else ())
        self._written.append(Guarded(title, [statement], "\n  AND ".join(conditions)))
        self._leading.add(index.parts[0].column)

    def _check_index(self, index: Index) -> None:
        columns, structure = columns_of(index), self._target.structure
        refuse_if(index.predicate, "the target has no partial indexes")
        refuse_if(index.deferrable, "the target cannot defer a constraint")
        is_nullable = not {*columns} <= {*structure.not_null}
        refuse_if(index.nulls_collide and is_nullable, "the target takes NULL more than once")
        has_expression = len(columns) < len(index.parts)
        refuse_if(has_expression and self._is_mariadb, "MariaDB has no indexes on expressions")
        if self._is_partitioned:
            refuse_if(index.unique or index.serves, "the target is partitioned")
        # MariaDB hashes a unique key that is too long, and the source's was such a key.
        if index.serves or (index.method != BTREE and index.unique and self._is_mariadb):
            return
        engine, row_format, _ = self._options
        is_newer = engine == "InnoDB" and row_format in ("Dynamic", "Compressed")
        size = sum(self._bytes(part) for part in index.parts)
        is_too_long = size > (_LONGEST_KEY if is_newer else _LONGEST_OLD_KEY)
        refuse_if(is_too_long or len(index.parts) > _MOST_PARTS, "the key is too long for MySQL")

    def _bytes(self, part: IndexPart) -> int:
        """Return the most that a part adds to a key."""
        if not part.column:  # an expression is as long as the columns in it
            quoted = ((x, self._sql.quoted(x)) for x in self._target.columns)
            return sum(self._bytes(IndexPart(x)) for x, sql in quoted if sql in str(part))
        column = self._target.columns[part.column]
        declared = self._target.structure.declarations[part.column]
        if declared.labels is not None or not re.search("char|binary|text|blob|json", declared.sql):
            return 32 if column.type.kind == Kind.DECIMAL else 8
        is_sized = re.match(r"(var)?(char|binary)", declared.sql)
        length = part.prefix or (is_sized and column.capacity.length) or _LONGEST_KEY + 1
        return length * (declared.charset.char_bytes if declared.charset else 1)

    def foreign_key(self, title: str, key: ForeignKey, parent: ProbedTable) -> Guarded:
        actions = key.on_delete, key.on_update
        refuse_if(key.deferrable, "the target cannot defer a constraint")
        is_full = key.match_full and len(key.columns) > 1
        refuse_if(is_full or key.set_columns or "SET DEFAULT" in actions, "MySQL has no such key")
        for engine, _, options in (self._options, self._options_of(parent)):
            is_able = engine == "InnoDB" and "partitioned" not in (options or "")
            refuse_if(not is_able, "it needs two InnoDB tables with no partitions")
        for column, referred in zip(key.columns, key.referred, strict=True):
            own, other = self._key_type(self._target, column), self._key_type(parent, referred)
            refuse_if(own != other, "the target's two tables have other types for it")
        size = sum(self._bytes(IndexPart(column)) for column in key.columns)
        refuse_if(size > _LONGEST_KEY, "the key is too long for MySQL")
        definition = self._references(replace(key, match_full=False), parent)
        name = self._name(key.columns, "fkey", definition)
        statement = (
            f"ALTER TABLE {self._table} ADD CONSTRAINT {self._sql.quoted(name)} {definition}"
        )
        named = f"constraint_name = {self._literal(name)}"
        return Guarded(title, [statement], self._absent("key_column_usage", named))

    @staticmethod
    def _key_type(table: ProbedTable, column: str) -> tuple[str, str | None]:
        """Return what a foreign key needs to be equal on its two ends. Lengths may differ."""
        declared = table.structure.declarations[column]
        unsized = re.sub(r"^(?:var)?(char|binary)\(.*", r"\1", declared.sql)
        return unsized, declared.collation.name if declared.collation else None

    def _add_attribute(self, title: str, column: str, attribute: str) -> None:
        structure = self._target.structure
        is_computed = any(x.column == column and x.when == "always" for x in structure.defaults)
        refuse_if(is_computed, "the column is computed")
        clause = Clauses(structure.column_sql[column], "mysql")
        clause.take(f"COMMENT {QUOTED}")
        # The server prints an emoji as `?`, other bytes as escapes, and six digits of a float.
        is_unsure = re.search(r"\?|\\x|^\S+ float.* DEFAULT \D*(\d\.?){6}", clause.rest)
        refuse_if(is_unsure, "Recon cannot restate the column exactly")
        added = self._columns.setdefault(column, _Additions())
        added.titles.append(title)
        added.attributes.append(attribute)

    def _modify(self, column: str) -> Guarded:
        added, structure = self._columns[column], self._target.structure
        clause, attributes = Clauses(structure.column_sql[column], "mysql"), list(added.attributes)
        checks = [sql for sql, _ in clause.take_all(f"CHECK {INSIDE}")]  # MariaDB wants them last
        clause.take("DEFAULT NULL")
        query = _FINGERPRINT.format(table=self._own_row, column=self._literal(column))
        if _NUMBERED in attributes:  # by now, a new primary key has made it NOT NULL
            attributes = list(dict.fromkeys([_NOT_NULL, *attributes]))
            query = query.replace(", HEX(column_default), is_nullable", "")
        conditions = [f"{query}\n    = {self._literal(self._target.ask(f'SELECT {query}')[0][0])}"]
        if _NOT_NULL in attributes:  # the server would fill in some NULLs, and not refuse them
            clause.take("(?:NOT )?NULL")
            conditions.append(self._has_no_null(column))
        statement = joined(f"ALTER TABLE {self._table} MODIFY", clause.rest, *attributes, *checks)
        title, condition = "; ".join(added.titles), "\n  AND ".join(conditions)
        return Guarded(title, [statement], condition, restates_a_column=True)

    def _part(self, part: IndexPart) -> str:
        operand = self._sql.quoted(part.column) if part.column else f"({part.expression})"
        return joined(operand + f"({part.prefix})" * bool(part.prefix), "DESC" * part.descending)

    def _declared(self, column: str) -> str:
        return self._target.structure.declarations[column].sql

    def _has_no_null(self, column: str) -> str:
        return f"NOT EXISTS (SELECT 1 FROM {self._table} WHERE {self._sql.quoted(column)} IS NULL)"

    def _absent(self, view: str, where: str) -> str:
        rows = f"information_schema.{view}\n    WHERE {self._own_row} AND {where}"
        return f"NOT EXISTS (SELECT 1 FROM {rows})"

    def _row_of(self, table: ProbedTable) -> str:
        schema, name = map(self._literal, (table.structure.schema, table.structure.name))
        return f"table_schema = {schema} AND table_name = {name}"

    @property
    def _own_row(self) -> str:
        return self._row_of(self._target)

    def _options_of(self, table: ProbedTable) -> tuple[str, ...]:
        listed = "SELECT engine, row_format, create_options FROM information_schema.tables"
        [row] = self._target.ask(f"{listed} WHERE {self._row_of(table)}")
        return tuple(x.decode() if isinstance(x, bytes) else x or "" for x in row)

    @cached_property
    def _options(self) -> tuple[str, ...]:
        return self._options_of(self._target)

    @property
    def _is_partitioned(self) -> bool:
        return "partitioned" in self._options[2]

    @cached_property
    def _is_mariadb(self) -> bool:
        return "MariaDB" in self._target.ask("SELECT version()")[0][0]
