"""Reads a table's structure from MySQL's SHOW CREATE TABLE, and accounts for each of its clauses.

`information_schema` can hide foreign keys and checks from a user who may only read, and its
AUTO_INCREMENT is a cached statistic.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import NUMBERS, Kind, Type
from recon_assets.engines.inventory import Bound, CatalogObject, Inventory
from recon_assets.engines.sql.clauses import quoted
from recon_assets.engines.sql.create_statement import (
    GROUP,
    INSIDE,
    NAME,
    QUALIFIED,
    QUOTED,
    Clauses,
    names_in,
    tokens,
    unquoted,
)
from recon_assets.engines.sql.mysql import catalog
from recon_assets.engines.sql.mysql.catalog import (
    IndexColumn,
    MysqlAttribute,
    MysqlEntry,
    identifier,
)
from recon_assets.engines.sql.mysql.schema import MysqlSchema, default_collation
from recon_assets.engines.structure import (
    ASCII,
    BMP,
    UNICODE,
    Charset,
    Check,
    Collation,
    Counter,
    Declaration,
    Default,
    ForeignKey,
    Ignored,
    Index,
    IndexPart,
    Search,
    Structure,
)
from recon_assets.spec.structure import Aspect

# The only clauses that are not compared. None of them changes a statement's result.
_NO_BEARING = "|".join(
    (
        rf"COMMENT =? {QUOTED}",
        r"(?:STATS_\w+|AVG_ROW_LENGTH|MIN_ROWS) = \S+",  # statistics, and hints of size
        rf"(?:DATA|INDEX) DIRECTORY = {QUOTED}|TABLESPACE =? {NAME}",  # where it is stored
        r"(?:ROW_FORMAT|KEY_BLOCK_SIZE|PACK_KEYS|COMPRESSION|AUTOEXTEND_SIZE) = \S+",  # and how
        r"COMPRESSED(?:=\w+)?|COLUMN_FORMAT \w+|STORAGE (?:DISK|MEMORY)",
    )
)
_ACTION = "(RESTRICT|CASCADE|NO ACTION|SET NULL|SET DEFAULT)"
_FOREIGN_KEY = (
    rf"^ CONSTRAINT {NAME} FOREIGN KEY {INSIDE} REFERENCES ({QUALIFIED}) {INSIDE}"
    rf"(?: ON DELETE {_ACTION})?(?: ON UPDATE {_ACTION})?"
)
_SEARCHES = {"fulltext": Search.WORDS, "spatial": Search.SHAPES}
_REPERTOIRES = {
    **dict.fromkeys(("utf8mb4", "utf16", "utf16le", "utf32", "gb18030"), UNICODE),
    **dict.fromkeys(("utf8mb3", "utf8", "ucs2"), BMP),
    "ascii": ASCII,
}
_MOST_BYTES = {
    size + kind: 2**bits - 1
    for size, bits in {"tiny": 8, "": 16, "medium": 24}.items()
    for kind in ("text", "blob")
}
_ESCAPES = {"''": "'", r"\0": "\0", r"\n": "\n", r"\r": "\r", r"\Z": "\x1a"}


class MysqlDefinition:
    """A table's CREATE statement, as its `structure` and an `inventory` of all else."""

    def __init__(
        self,
        schema: MysqlSchema,
        table: MysqlEntry,
        created: str,
        attributes: Mapping[str, MysqlAttribute],
        indexes: Mapping[str, Sequence[IndexColumn]],
    ) -> None:
        self._schema, self._table = schema, table
        self._attributes, self._listed_indexes = attributes, indexes
        self._declarations: dict[str, Declaration] = {}
        self._not_null: list[str] = []
        self._defaults: list[Default] = []
        self._counters: list[Counter] = []
        self._checks: list[Check] = []
        self._foreign_keys: list[ForeignKey] = []
        self._indexes: dict[str, Index] = {}
        self._periods: dict[str, str] = {}
        self._objects: list[CatalogObject] = []
        self._hidden: dict[Aspect, str] = {}
        options = Clauses(created, "mysql")
        items = options.take_items()
        self._next_number = int(options.take_value("AUTO_INCREMENT=([0-9]+)") or 1)
        clauses = {unquoted(tokens(item.rest, "mysql")[0]): item.rest for item in reversed(items)}
        for item in items:
            item.take_all(_NO_BEARING)
            self._read_item(item)
        self._read_options(options)
        self.structure = Structure(
            dialect="mysql",
            name=table.name,
            schema=table.schema,
            primary_key=[part.column for part in indexes.get("PRIMARY", ())],
            key_index=self._indexes.pop("PRIMARY", None),
            not_null=self._not_null,
            declarations=self._declarations,
            indexes=list(self._indexes.values()),
            foreign_keys=self._foreign_keys,
            checks=self._checks,
            defaults=self._defaults,
            counters=self._counters,
            column_sql={name: clauses[name] for name in self._declarations},
        )

    def inventory(self) -> Inventory:
        found = self._schema.inventory_of(self._table.name, self._objects)
        return replace(found, hidden={**found.hidden, **self._hidden})

    def _read_item(self, item: Clauses) -> None:
        if found := item.take(rf"^ ({QUOTED}) (\w+(?:{GROUP})?(?: unsigned)?(?: zerofill)?)"):
            self._read_column(unquoted(found[1]), found[2], item)
        elif found := item.take(rf"^ (\w+ )?KEY (?:({QUOTED}) )?{INSIDE}"):
            self._read_index(item, *found[1:])
        elif found := item.take(_FOREIGN_KEY):
            self._foreign_keys.append(_foreign_key(*found[1:], rest=item.rest))
        elif sql := item.take_value(rf"^ CONSTRAINT {NAME} CHECK {INSIDE}"):
            self._checks.append(Check(sql, not item.take("NOT ENFORCED"), rest=item.rest))
        elif found := item.take(rf"^ PERIOD FOR ({NAME}) {INSIDE} $"):
            name, columns = unquoted(found[1]), names_in(found[2], "mysql")
            self._periods[name] = f"period({found[2]})"
            self._objects.append(
                CatalogObject(Aspect.SETTING, "period", name, {}, columns, is_called_by_name=True)
            )
        else:
            self._objects += item.rest_as_objects("clause", kind=Aspect.OTHER)

    def _read_column(self, name: str, declared: str, item: Clauses) -> None:
        item.take_all(r"(?:CHARACTER SET|COLLATE) \w+")  # its attribute has both
        checks = [sql for _, sql in item.take_all(f"CHECK {INSIDE}")]
        is_json = (json_check := f"json_valid({identifier(name)})") in checks
        self._checks += (Check(sql) for sql in checks if sql != json_check)
        self._declarations[name] = self._declaration(name, declared, is_json=is_json)
        if found := item.take(f"GENERATED ALWAYS AS {INSIDE}(?: STORED| (VIRTUAL))"):
            self._defaults.append(Default(name, found[1], "always", found[2]))
        if sql := item.take_value(r"DEFAULT (\S+)"):
            self._read_default(name, self._whole_default(name, sql))
        if sql := item.take_value(r"ON UPDATE (\S+)"):
            self._defaults.append(Default(name, sql, "update"))
        if item.take("AUTO_INCREMENT"):
            self._counters.append(Counter(name, (self._next_number,) * 2))
        if item.take_value("(NOT )?NULL"):
            self._not_null.append(name)
        self._objects += item.rest_as_objects("column attribute", (name,))

    def _read_default(self, column: str, sql: str) -> None:
        sequences = self._schema.sequences_in(sql)
        is_a_number = bool(Clauses(sql, "mysql").take(f"^nextval{GROUP}$"))
        if not is_a_number:
            self._defaults.append(Default(column, self._schema.unqualified(sql)))
        for sequence in sequences:
            counter = replace(self._schema.sequence(*sequence), column=column)
            last_key = self._last_key(counter) if is_a_number else None
            self._counters.append(
                replace(counter, last_key=last_key, inside_default=not is_a_number)
            )

    def _last_key(self, counter: Counter) -> int | None:
        if self._attributes[counter.column].column.type.kind not in NUMBERS:
            return None
        last = f"{'MAX' if counter.step > 0 else 'MIN'}({identifier(counter.column)})"
        [(key,)] = self._schema.session.records(f"SELECT {last} FROM {self._table.sql}")
        return None if key is None else int(key)

    def _declaration(self, name: str, declared: str, *, is_json: bool) -> Declaration:
        """Describe a column's type. MariaDB's JSON is text with a check."""
        attribute = catalog.attribute(name, declared, self._attributes[name].collation)
        base, charset, collation = attribute.base, attribute.charset, attribute.collation
        if is_json and base == "longtext":
            return Declaration("json", Type(Kind.JSON))
        found = Declaration(
            _without_display_width(declared) + " with a check for JSON" * is_json,
            Type(Kind.BOOLEAN) if declared == "tinyint(1) unsigned" else None,
            _capacity(attribute),
            _MOST_BYTES.get(base),
            labels=self._whole_labels(name, declared) if base in ("enum", "set") else None,
            padded=base in ("char", "binary"),
        )
        if not (charset and collation and attribute.column.type.kind == Kind.TEXT):
            return found
        return replace(
            found,
            charset=Charset(charset, _REPERTOIRES.get(charset), self._schema.char_bytes[charset]),
            collation=Collation(collation, frozenset(_ignored(collation, base))),
        )

    def _whole_default(self, column: str, sql: str) -> str:
        """Return a default's SQL. MySQL prints an emoji in hex, and MariaDB with a `?`."""
        if sql.startswith("0x") and self._attributes[column].charset == "utf8mb4":
            return _literal(bytes.fromhex(sql[2:]).decode(errors="backslashreplace"))
        is_a_literal = self._schema.session.is_mariadb and sql.startswith("'")
        if not (is_a_literal and self._may_be_misprinted(column, sql)):
            return sql
        # A column that is NOT NULL shows its default only beside a row.
        value = f"CONVERT(DEFAULT({identifier(column)}) USING utf8mb4)"
        beside = f"(SELECT 1) AS one LEFT JOIN {self._table.sql} ON true LIMIT 1"
        text = self._ask(f"SELECT {value} FROM {beside}", Aspect.DEFAULT)
        return _literal(text) if text else sql

    def _whole_labels(self, column: str, declared: str) -> tuple[str, ...]:
        """Return an enum's or a set's labels. Only MariaDB can tell which one a `?` stands for."""
        labels, type_ = list(_labels(declared)), f"TYPE OF {self._table.sql}.{identifier(column)}"
        for place, label in enumerate(labels):
            if self._may_be_misprinted(column, label):
                number = 2**place if declared.startswith("set") else place + 1
                block = f"DECLARE x {type_} DEFAULT {number}; SELECT CONVERT(x USING utf8mb4);"
                labels[place] = self._ask(f"BEGIN NOT ATOMIC {block} END", Aspect.TYPE) or label
        return tuple(labels)

    def _may_be_misprinted(self, column: str, text: str) -> bool:
        return "?" in text and _REPERTOIRES.get(self._attributes[column].charset or "") == UNICODE

    def _ask(self, query: str, kind: Aspect) -> str:
        """Return a query's one text. If it gives none, record that this kind is not all known."""
        rows = self._schema.session.definitions_if_allowed(query)
        if not (text := next(iter(rows[0].values())) if rows else ""):
            self._hidden[kind] = "the server prints each character beyond U+FFFF as `?`"
        return text

    def _read_index(self, item: Clauses, kind: str, name: str, listed: str) -> None:
        name, parts = unquoted(name) or "PRIMARY", Clauses(listed, "mysql").split()
        without_overlaps = bool(parts[-1].take("WITHOUT OVERLAPS"))
        item.take(r"USING \w+")  # a wish, which the storage engine need not follow
        method = self._listed_indexes[name][0].kind.lower()
        self._indexes[name] = Index(
            tuple(map(self._index_part, parts)),
            unique=kind in ("PRIMARY", "UNIQUE"),
            method=method,
            visible=not item.take("INVISIBLE|IGNORED"),
            without_overlaps=without_overlaps,
            serves=_SEARCHES.get(method),
            rest=item.rest,
        )

    def _index_part(self, part: Clauses) -> IndexPart:
        descending = bool(part.take("DESC"))
        _, name, prefix = part.take(rf"^ ({QUOTED})(?:{INSIDE})?") or ["", "", ""]
        column = unquoted(name)
        expression = self._periods.get(column) or part.take_value(INSIDE)
        size = int(prefix) if prefix else None
        return IndexPart(
            None if expression else column, expression or None, size, descending, rest=part.rest
        )

    def _read_options(self, options: Clauses) -> None:
        if partitioning := options.take_value("PARTITION BY .*"):
            self._objects += _partitions(Clauses(partitioning, "mysql"))
        options.take_all(_NO_BEARING)
        engine, is_safe = options.take_value(r"ENGINE=(\w+)"), bool(self._table.transactional)
        storage = CatalogObject(
            Aspect.SETTING,
            "storage engine",
            "",
            {"engine": engine},
            detail=engine if is_safe else f"{engine}, without transactions",
            is_strongest=engine == "InnoDB",
            is_weakness=not is_safe,
            is_internal=is_safe,
        )
        self._objects += storage, default_collation(options)
        for one in options.rest_as_objects("table option"):
            self._objects.append(replace(one, needs_code="SYSTEM VERSIONING" in str(one)))


def _without_display_width(declared: str) -> str:
    if declared.startswith("tinyint(1)") or declared.endswith("zerofill"):
        return declared
    return re.sub(r"^(\w*int|year)\([0-9]+\)", r"\1", declared)


def _capacity(attribute: MysqlAttribute) -> Capacity:
    native, room = attribute.column.native, attribute.column.capacity
    if attribute.base == "time":
        return Capacity(-838, 838, room.fraction)  # in hours
    if sizes := re.match(r"(?:float|double)\(([0-9]+),([0-9]+)\)", native):
        room = replace(capacity.decimals(*map(int, sizes.groups())), float_bits=room.float_bits)
    return replace(room, lowest=0) if native.endswith(("unsigned", "zerofill")) else room


def _literal(text: str) -> str:
    return quoted(text.replace("\\", "\\\\"), "'")


def _labels(declared: str) -> tuple[str, ...]:
    def unescaped(label: str) -> str:
        return re.sub(r"''|\\.", lambda found: _ESCAPES.get(found[0], found[0][1]), label[1:-1])

    return tuple(unescaped(label) for label in tokens(declared, "mysql")[2::2])


def _ignored(collation: str, base: str) -> Iterator[Ignored]:
    """Yield what a collation disregards, which MySQL spells out in its name."""
    words = set(collation.split("_"))
    if "ci" in words:
        yield Ignored.CASE
    if "ai" in words or ("ci" in words and "as" not in words):
        yield Ignored.ACCENTS
    if base == "char" or words.isdisjoint({"nopad", "0900", "binary"}):
        yield Ignored.TRAILING_SPACES


def _foreign_key(columns: str, table: str, referred: str, *actions: str, rest: str) -> ForeignKey:
    on_delete, on_update = (x if x not in ("", "RESTRICT") else "NO ACTION" for x in actions)
    own, parent, others = (names_in(sql, "mysql") for sql in (columns, table, referred))
    return ForeignKey(own, ".".join(parent), others, on_delete, on_update, rest=rest)


def _partitions(clause: Clauses) -> Iterator[CatalogObject]:
    """Yield each partition, or one object for them all if the statement lists none."""
    listed = clause.take_value(f"{INSIDE} $") if "(PARTITION " in clause.rest else ""
    method = clause.rest
    needs_bounds = bool(re.match("PARTITION BY (RANGE|LIST)", method))
    if method.startswith("PARTITION BY RANGE") and "MAXVALUE" not in listed:
        yield CatalogObject(Aspect.PARTITION, "end of its partitions", "", {}, is_weakness=True)
    for partition in Clauses(listed, "mysql").split() or [Clauses("", "mysql")]:
        name, bound = _partition(partition)
        is_open = re.match(r"DEFAULT|VALUES LESS THAN (MAXVALUE|\(MAXVALUE)", bound)
        definition = {"method": " ".join(tokens(method, "mysql")), "bound": bound}
        yield CatalogObject(
            Aspect.PARTITION,
            "partition" if name else "partitioning",
            name,
            definition,
            bound=_bound(method, bound),
            is_strongest=bool(is_open) or not needs_bounds,
        )


def _bound(method: str, sql: str) -> Bound | None:
    """Read a partition's bound. A range of years or of day numbers ends on a day."""
    found = re.match(r"PARTITION BY RANGE \((year|to_days)\(", method, re.IGNORECASE)
    bound = Bound.of(sql)
    if not (found and bound and bound.values[0].isdigit()):
        return bound
    number = int(bound.values[0])
    if found[1].lower() == "year":
        return replace(bound, values=(f"{number:04}-01-01",))
    day = min(max(number - 365, 1), date.max.toordinal())  # the server counts from the year 0
    return replace(bound, values=(str(date.fromordinal(day)),))


def _partition(clause: Clauses) -> tuple[str, str]:
    """Return a partition's name, and its bound and options with those of its subpartitions."""
    name = unquoted(clause.take_value(rf"^ (?:SUB)?PARTITION ({NAME})"))
    clause.take_all(rf"{_NO_BEARING}|ENGINE = \w+")
    listed = clause.take_value(f"{INSIDE} $") if "(SUBPARTITION " in clause.rest else ""
    inner = (f"({_partition(one)[1]})" for one in Clauses(listed, "mysql").split())
    return name, " ".join((clause.rest, *inner))
