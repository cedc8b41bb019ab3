"""Looks for each guarantee of the source in the target, and checks the target's sequences.

A guarantee is a constraint, default, index or sequence, in column names that both sides share. Each
kind defines `is_kept_by`, so guarantees are compared by their meaning and not by their SQL.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import pyarrow as pa

from recon_assets.canonical import values
from recon_assets.canonical.rules.normalising import normalise
from recon_assets.compare.plan.model import Pair
from recon_assets.compare.structure.expressions import NULL, Expression, is_not_null
from recon_assets.compare.structure.model import Finding, StructureResult
from recon_assets.engines import structure
from recon_assets.engines.protocol import Table
from recon_assets.engines.structure import BTREE, Counter, Structure
from recon_assets.spec import names
from recon_assets.spec.structure import Aspect
from recon_assets.support.diagnostics import Diagnostic

_WHEN = {"insert": "DEFAULT", "update": "ON UPDATE", "always": "GENERATED AS"}
_REFUSING = "NO ACTION", "RESTRICT"  # these differ at most in when they are checked
_IndexTerm = tuple[Expression, int | None]  # of an index, with its prefix
_UNPAIRED = "\0"  # starts the name of a column that is not compared


@dataclass(frozen=True)
class Guarantee:
    """Something that a table promises. By default, any guarantee on the same columns keeps it."""

    kind: Aspect
    columns: tuple[str, ...]
    text: str

    def is_kept_by(self, other: Self) -> bool:
        return self.resembles(other)

    def resembles(self, other: Self) -> bool:
        """Return True if `other` has the same subject, and so may be a changed form of this."""
        return set(self.columns) == set(other.columns)

    @property
    def is_portable(self) -> bool:
        """True if this guarantee can be compared with one from another engine."""
        return True


@dataclass(frozen=True)
class _Indexed(Guarantee):
    parts: tuple[_IndexTerm, ...]
    predicate: frozenset[Expression]
    index: structure.Index

    def covers_rows_of(self, other: "_Indexed") -> bool:
        wanted = self.predicate
        return self.index.valid and all(any(p.implies(q) for p in other.predicate) for q in wanted)

    @property
    def is_portable(self) -> bool:
        expressions = (*self.predicate, *(part for part, _ in self.parts))
        return self.index.method in (BTREE, "hash") and all(one.is_plain for one in expressions)


@dataclass(frozen=True)
class UniqueGuarantee(_Indexed):
    has_nulls: bool

    def is_kept_by(self, other: Self) -> bool:
        """Return True if `other` is at least as strict.

        Fewer parts or shorter prefixes are stricter, and a narrower predicate is weaker.
        """
        lengths = dict(self.parts)
        within = all(
            part in lengths and (not lengths[part] or 0 < (prefix or 0) <= (lengths[part] or 0))
            for part, prefix in other.parts
        )
        frees_nulls = self.index.nulls_collide and other.has_nulls and not other.index.nulls_collide
        return within and other.covers_rows_of(self) and not frees_nulls


@dataclass(frozen=True)
class IndexGuarantee(_Indexed):
    def is_kept_by(self, other: Self) -> bool:
        leading = [part for part, _ in other.parts[: len(self.parts)]]
        serves = other.index.method in (
            self.index.method,
            BTREE if self.index.method == "hash" else "",
        )
        usable = other.index.visible and other.covers_rows_of(self)
        return leading == [part for part, _ in self.parts] and serves and usable


@dataclass(frozen=True)
class ForeignKeyGuarantee(Guarantee):
    meaning: Hashable  # each column with what it refers to, and both actions
    enforced: bool | None

    def is_kept_by(self, other: Self) -> bool:
        return self.meaning == other.meaning and (
            other.enforced is not False or self.enforced is False
        )


@dataclass(frozen=True)
class CheckGuarantee(Guarantee):
    condition: Expression
    enforced: bool

    def is_kept_by(self, other: Self) -> bool:
        return other.condition.implies(self.condition) and other.enforced >= self.enforced

    def resembles(self, other: Self) -> bool:
        unknown = not (self.condition.is_parsed and other.condition.is_parsed)
        return unknown or set(self.columns) == set(other.columns)

    @property
    def is_portable(self) -> bool:
        return self.condition.is_plain


@dataclass(frozen=True)
class DefaultGuarantee(Guarantee):
    when: str
    value: Expression

    def is_kept_by(self, other: Self) -> bool:
        return self.resembles(other) and (self.when, self.value) == (other.when, other.value)

    def resembles(self, other: Self) -> bool:
        return self.columns == other.columns and (self.when == "update") == (other.when == "update")

    @property
    def is_portable(self) -> bool:
        return self.value.is_plain


@dataclass(frozen=True)
class SharedNames:
    """Translates one side's names, and those that its foreign keys refer to, to shared names."""

    column: Callable[[str], str]
    referred: Callable[[str, str], tuple[str, str]]


class Guarantees:
    """One table's guarantees: `own` are declared, and `implied` follow from the declared ones."""

    def __init__(self, table: Structure, names: SharedNames, pairs: Mapping[str, Pair]) -> None:
        self._table, self._names, self._pairs = table, names, pairs
        self._not_null = list(map(names.column, table.not_null))
        self.own = list(self._declared())
        self.implied = list(self._implied())

    def _declared(self) -> Iterator[Guarantee]:
        table, column = self._table, self._names.column
        if key := table.primary_key:
            yield Guarantee(
                Aspect.PRIMARY_KEY, tuple(map(column, key)), f"PRIMARY KEY ({', '.join(key)})"
            )
        for name in table.not_null:
            yield Guarantee(Aspect.NOT_NULL, (column(name),), f"{name} NOT NULL")
        yield from (self._index(one, unique=one.unique) for one in table.indexes)
        yield from map(self._foreign_key, table.foreign_keys)
        for check in table.checks:
            text = f"CHECK ({check.sql})" + ("" if check.enforced else ", not enforced")
            for one in self._parse(check.sql).conditions():
                yield CheckGuarantee(Aspect.CHECK, one.columns, text, one, check.enforced)
        yield from (one for one in map(self._default, table.defaults) if one.value.form != NULL)
        yield from (self._counter(one) for one in table.counters if not one.is_implicit)

    def _implied(self) -> Iterator[Guarantee]:
        table = self._table
        if table.primary_key:
            key = structure.Index(tuple(map(structure.IndexPart, table.primary_key)), unique=True)
            yield from (self._index(key, unique=True), self._index(key, unique=False))
        yield from (self._index(one, unique=False) for one in table.indexes if one.unique)
        for name in self._not_null:
            yield CheckGuarantee(
                Aspect.CHECK, (name,), f"{name} NOT NULL", is_not_null(name), enforced=True
            )
        for one in self.own:
            if (
                isinstance(one, CheckGuarantee)
                and one.enforced
                and [one.condition] == list(map(is_not_null, one.columns))
            ):
                yield Guarantee(Aspect.NOT_NULL, one.columns, one.text)
        yield from (self._counter(one) for one in table.counters if one.is_implicit)

    def _parse(self, sql: str) -> Expression:
        return Expression.parse(sql, self._table.dialect, self._names.column)

    def _index(self, index: structure.Index, *, unique: bool) -> _Indexed:
        parts = tuple(
            (
                Expression(("column", self._names.column(part.column)))
                if part.column
                else self._parse(str(part)),
                part.prefix,
            )
            for part in index.parts
        )
        columns = tuple(dict.fromkeys(name for part, _ in parts for name in part.columns))
        predicate = set(self._parse(index.predicate).conditions() if index.predicate else ())
        predicate -= set(map(is_not_null, self._not_null))
        if unique and not index.nulls_collide:  # then an index loses nothing by omitting NULLs
            predicate -= {
                is_not_null(part.form[1]) for part, _ in parts if part.form[0] == "column"
            }
        shared = columns, _index_text(index), parts, frozenset(predicate), index
        if unique:
            return UniqueGuarantee(
                Aspect.UNIQUE, *shared, has_nulls=not set(columns) <= set(self._not_null)
            )
        return IndexGuarantee(Aspect.INDEX, *shared)

    def _foreign_key(self, key: structure.ForeignKey) -> ForeignKeyGuarantee:
        columns = tuple(map(self._names.column, key.columns))
        referred = [self._names.referred(key.table, name) for name in key.referred]
        given = {"DELETE": key.on_delete, "UPDATE": key.on_update}
        actions = "".join(f" ON {on} {do}" for on, do in given.items() if do not in _REFUSING)
        own, others = ", ".join(key.columns), ", ".join(key.referred)
        text = f"FOREIGN KEY ({own}) REFERENCES {key.table} ({others}){actions}"
        text += ", not enforced or not validated" if key.enforced is False else ""
        meaning = frozenset(zip(columns, referred, strict=False)), actions
        return ForeignKeyGuarantee(Aspect.FOREIGN_KEY, columns, text, meaning, key.enforced)

    def _default(self, default: structure.Default) -> DefaultGuarantee:
        column, value = self._names.column(default.column), self._parse(default.sql)
        if value.literal is not None and (pair := self._pairs.get(column)):
            # Normalise a literal like the column's values. If it becomes NULL, it is no default.
            cells = values.convert(pa.array([value.literal], pa.large_string()), pair.common)
            cells = normalise(cells, pair.common, pair.normalising)
            literal = values.literals(cells, pair.common)[0].as_py()
            value = Expression(NULL if literal is None else ("text", literal))
        text = f"{default.column} {_WHEN[default.when]} {default.sql}"
        return DefaultGuarantee(Aspect.DEFAULT, (column,), text, default.when, value)

    def _counter(self, counter: structure.Counter) -> Guarantee:
        column = self._names.column(counter.column)
        return Guarantee(Aspect.SEQUENCE, (column,), f"{counter.column} is numbered automatically")


def _index_text(index: structure.Index) -> str:
    words = [
        "UNIQUE" if index.unique else "INDEX",
        "" if index.method == BTREE else f"USING {index.method}",
        "NULLS NOT DISTINCT" if index.nulls_collide else "",
        f"({', '.join(map(str, index.parts))})",
        f"WHERE {index.predicate}" if index.predicate else "",
        "" if index.valid and index.visible else "(not usable)",
    ]
    return " ".join(filter(None, words))


def compare_guarantees(
    tables: tuple[Table, Table],
    structures: tuple[Structure, Structure],
    pairs: Sequence[Pair],
    renamed: Mapping[str, str],
) -> StructureResult:
    """Compare the guarantees of a source and a target on the paired columns."""
    (source, target), (of_source, of_target) = tables, structures
    own = {f"{of_source.name}.{pair.name}": pair.target.name for pair in pairs}
    renamed = {**renamed, **own, of_source.name: of_target.name}
    source_names = SharedNames(
        partial(_shared_name, source, of_source, {pair.name: pair.name for pair in pairs}),
        partial(_referred, renamed),
    )
    target_names = SharedNames(
        partial(_shared_name, target, of_target, {pair.target.name: pair.name for pair in pairs}),
        partial(_referred, {}),
    )
    by_name = {pair.name: pair for pair in pairs}
    comparison = _StructureComparison(of_source, of_target)
    comparison.match(
        Guarantees(of_source, source_names, by_name), Guarantees(of_target, target_names, by_name)
    )
    sensitive = {pair.name for pair in pairs if pair.sensitive}
    for counter in of_target.counters:
        column = target_names.column(counter.column)
        comparison.check_counter(counter, column, show_values=column in by_name.keys() - sensitive)
    return comparison.result


def _shared_name(table: Table, structure: Structure, paired: Mapping[str, str], name: str) -> str:
    """Return the source's name for a column, which SQL or a document may spell in another case."""
    known = [column.name for column in table.columns] or paired
    found = [name] if name in structure.exact_names else names.matches(name, known)
    return paired[found[0]] if len(found) == 1 and found[0] in paired else _UNPAIRED + name


def _referred(renamed: Mapping[str, str], table: str, column: str) -> tuple[str, str]:
    in_target = renamed.get(table, table), renamed.get(f"{table}.{column}", column)
    return names.loose(in_target[0]), names.loose(in_target[1])


class _StructureComparison:
    def __init__(self, source: Structure, target: Structure) -> None:
        self._source, self._target = source, target
        self.result = StructureResult()

    def match(self, source: Guarantees, target: Guarantees) -> None:
        """Record each unmatched guarantee as lost, not compared, or only in the target."""
        keepers = [self._key_keeper(one, target) or _keeper(one, target) for one in source.own]
        spare, lost_key = [one for one in target.own if one not in keepers], set[str]()
        explained: list[Guarantee] = []
        for one, keeper in zip(source.own, keepers, strict=True):
            if isinstance(keeper, ForeignKeyGuarantee) and keeper.enforced is None:
                said = f"whether {one.text} is enforced, which each connection decides"
                self._add(self.result.unproven, one, said, keeper.text)
            elif keeper:
                self.result.kept += 1
            if keeper or (one.kind == Aspect.NOT_NULL and lost_key.issuperset(one.columns)):
                continue
            alike = [other for other in spare if other.kind == one.kind and _is_like(one, other)]
            found = self.result.lost if self._is_lost(one, alike) else self.result.unproven
            self._add(found, one, one.text, "; ".join(dict.fromkeys(x.text for x in alike)) or None)
            explained += alike
            lost_key.update(one.columns if one.kind == Aspect.PRIMARY_KEY else ())
        for one in spare:
            if one not in explained and not _keeper(one, source):
                self._add(self.result.only_in_target, one, None, one.text)

    def check_counter(self, counter: Counter, column: str, *, show_values: bool) -> None:
        """Check that a sequence of the target would not give a number that is already taken."""
        wanted = Guarantee(
            Aspect.SEQUENCE, (column,), f"the next {counter.column} is past every key"
        )
        self.result.sequences += filter(None, [counter.sql_name])
        if not counter.readable:
            message = (
                f"The sequence {counter.sql_name} cannot be read. The user needs SELECT on it."
            )
            self.result.problems.append(Diagnostic("unreadable", message))
        elif counter.is_behind is None:
            self._add(self.result.unproven, wanted, wanted.text, "its next value is in a cache")
        elif counter.is_behind and counter.next_values:
            figures = f"gives {counter.next_values[-1]} next, and the keys reach {counter.last_key}"
            said = f"{counter.sql_name} {figures if show_values else 'is behind the keys'}"
            self._add(self.result.lost, wanted, wanted.text, said)

    def _key_keeper(self, one: Guarantee, target: Guarantees) -> Guarantee | None:
        """Find a unique index that keeps a primary key in a document store, whose key is `_id`."""
        if one.kind != Aspect.PRIMARY_KEY or Aspect.NOT_NULL in self._target.aspects:
            return None
        whole = (x for x in target.own if isinstance(x, UniqueGuarantee) and not x.predicate)
        return next((other for other in whole if set(other.columns) == set(one.columns)), None)

    def _is_lost(self, one: Guarantee, alike: Sequence[Guarantee]) -> bool:
        """Return True if the target certainly lacks the guarantee, in any form."""
        if one.kind not in self._target.aspects or any(
            c.startswith(_UNPAIRED) for c in one.columns
        ):
            return False
        if self._source.dialect == self._target.dialect:
            return True
        if isinstance(one, DefaultGuarantee) and one.when == "update":
            return False  # other engines do this with a trigger
        if isinstance(one, UniqueGuarantee) and not one.predicate and one.is_portable:
            return True  # a partial index is weaker, whatever its predicate
        return not alike or all(x.is_portable for x in (one, *alike))

    def _add(
        self, found: list[Finding], one: Guarantee, source: str | None, target: str | None
    ) -> None:
        columns = tuple(name.removeprefix(_UNPAIRED) for name in one.columns)
        finding = Finding(self._source.name, one.kind, columns, source, target)
        if not any((x.kind, x.source, x.target) == (one.kind, source, target) for x in found):
            found.append(finding)


def _keeper(one: Guarantee, other_side: Guarantees) -> Guarantee | None:
    if any(column.startswith(_UNPAIRED) for column in one.columns):
        return None
    same_kind = (x for x in (*other_side.own, *other_side.implied) if x.kind == one.kind)
    return next(filter(one.is_kept_by, same_kind), None)


def _is_like(one: Guarantee, other: Guarantee) -> bool:
    return one.kind == Aspect.PRIMARY_KEY or one.resembles(other)
