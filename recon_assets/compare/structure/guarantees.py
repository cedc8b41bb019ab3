"""Turns what an engine says of a table into guarantees, in names that both sides share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from recon_assets.canonical import values
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.rules.normalising import normalise
from recon_assets.canonical.types import Kind
from recon_assets.compare.plan.model import Pair
from recon_assets.compare.structure.constraints import (
    CheckGuarantee,
    DefaultGuarantee,
    ForeignKeyGuarantee,
    foreign_key_text,
    validity_text,
)
from recon_assets.compare.structure.expressions import (
    NULL,
    TODAY,
    Expression,
    Reducer,
    column_named,
    is_not_null,
)
from recon_assets.compare.structure.indexes import (
    CollationGuarantee,
    IndexGuarantee,
    Term,
    UniqueGuarantee,
    index_text,
    unfolded,
)
from recon_assets.compare.structure.judging import Guarantee
from recon_assets.compare.structure.sequences import CounterGuarantee
from recon_assets.compare.structure.types import ColumnType, TypeGuarantee, type_text
from recon_assets.engines.protocol import Column
from recon_assets.engines.structure import (
    Check,
    Collation,
    Counter,
    Default,
    ForeignKey,
    Index,
    IndexPart,
    Structure,
)
from recon_assets.spec.structure import Aspect
from recon_assets.spec.value_rule import TRANSFORMING

UNPAIRED = "\0"  # starts the shared name of a column that is not compared
_WHEN = {"insert": "DEFAULT", "update": "ON UPDATE", "always": "GENERATED AS"}
_BINARY = Collation("binary")


@dataclass(frozen=True)
class SharedNames:
    """Translates one side's names, and those that its foreign keys refer to, to shared names."""

    column: Callable[[str], str]
    referred: Callable[[str, str], tuple[str, str]]


@dataclass(frozen=True)
class PairFacts:
    """What the guarantees of both sides need to know of their comparison."""

    pairs: Mapping[str, Pair]  # by shared name
    is_one_engine: bool
    is_live: bool
    has_secrets: bool = False  # whether a column is sensitive, even one that is not compared

    def is_secret(self, columns: Sequence[str]) -> bool:
        """Return True if a definition on these columns may hold a sensitive value."""
        if not self.has_secrets and len(self._harmless) == len(self.pairs):
            return False
        return not (columns and self._harmless.issuperset(columns))

    @cached_property
    def _harmless(self) -> set[str]:
        return {name for name, pair in self.pairs.items() if not pair.sensitive}


class Guarantees:
    """One table's guarantees. `own` are those that it declares."""

    def __init__(
        self, table: Structure, columns: Sequence[Column], names: SharedNames, pairing: PairFacts
    ) -> None:
        self.table, self._names, self._pairing = table, names, pairing
        flags = {
            name
            for name, pair in pairing.pairs.items()
            if Kind.BOOLEAN in (pair.source.type.kind, pair.target.type.kind)
        }
        whole = {
            name
            for name, pair in pairing.pairs.items()
            if all(x.kind == Kind.INTEGER for x in (pair.source.type, pair.target.type))
        }
        self._sql = Reducer(table.dialect, names.column, flags, whole, pairing.is_one_engine)
        self._not_null = {
            names.column(x) for x in {*table.not_null} - {*table.unvalidated_not_null}
        }
        checks = [one for check in table.checks for one in self._checks(check)]
        self._types = self._column_types(columns, checks)
        self.own: list[Guarantee] = [*self._constraints(checks), *self._of_columns()]
        self._by_column = defaultdict[tuple[Aspect, str | None], list[Guarantee]](list)
        for one in (*self.own, *self._implied()):
            for column in one.columns or [None]:
                self._by_column[one.kind, column].append(one)

    def near(self, wanted: Guarantee) -> list[Guarantee]:
        """Return the guarantees, declared or implied, that could be a counterpart of `wanted`."""
        if wanted.kind == Aspect.PRIMARY_KEY or not wanted.columns:
            keys = [key for key in self._by_column if key[0] == wanted.kind]
        else:
            keys = [(wanted.kind, column) for column in (*wanted.columns, None)]
        found = list(dict.fromkeys(one for key in keys for one in self._by_column.get(key, ())))
        if wanted.kind == Aspect.CHECK and len(wanted.columns) == 1:
            found += self._implied_by_type(*wanted.columns)
        return found

    def _constraints(self, checks: Iterable[CheckGuarantee]) -> Iterator[Guarantee]:
        table = self.table
        if table.primary_key:
            yield self._index(self._key, Aspect.PRIMARY_KEY)
        yield from map(self._not_null_on, table.not_null)
        for index in table.indexes:
            yield self._index(index, Aspect.UNIQUE if index.unique else Aspect.INDEX)
        yield from map(self._foreign_key, table.foreign_keys)
        yield from checks
        for default in table.defaults:
            # Across engines, ON UPDATE is compared with the triggers.
            is_compared = default.when != "update" or self._pairing.is_one_engine
            if is_compared and (one := self._default(default)).value.form != NULL:
                yield one
        yield from map(self._counter, table.counters)

    def _of_columns(self) -> Iterator[Guarantee]:
        pairing = self._pairing
        for name, typed in self._types.items():
            pair, own = pairing.pairs.get(name), typed.column.name
            text = type_text(own, typed.declared, is_secret=pairing.is_secret([name]))
            is_transformed = bool(pair and pair.rule.only(TRANSFORMING))
            yield TypeGuarantee(
                Aspect.TYPE, (name,), text, typed, is_transformed, pairing.is_one_engine
            )
            if collation := self._collation(name):
                text = f"{own} COLLATE {collation.name}"
                yield CollationGuarantee(Aspect.COLLATION, (name,), text, collation)

    def _implied(self) -> Iterator[Guarantee]:
        """Yield what follows from the declared guarantees, as a key's index does from the key."""
        for one in self.own:
            if isinstance(one, UniqueGuarantee):
                yield IndexGuarantee(
                    Aspect.INDEX, one.columns, one.text, one.fact, one.terms, one.predicate
                )
                if one.kind == Aspect.PRIMARY_KEY:
                    yield replace(one, kind=Aspect.UNIQUE)
                elif self._can_be_the_key(one):
                    yield replace(one, kind=Aspect.PRIMARY_KEY)
            elif isinstance(one, CheckGuarantee):
                if one.kind == Aspect.NOT_NULL:
                    yield replace(one, kind=Aspect.CHECK)
                elif [one.condition] == list(map(is_not_null, one.columns)):
                    yield replace(one, kind=Aspect.NOT_NULL)

    def _can_be_the_key(self, index: UniqueGuarantee) -> bool:
        """Return True if a unique index can keep another table's primary key.

        Any can in a store of documents, whose own key is `_id`. Elsewhere it must tighten the
        table's key, as an index on `lower(code)` does to a key on `code`.
        """
        if Aspect.NOT_NULL not in self.table.aspects:
            return True
        key = [column_named(self._names.column(name)) for name in self.table.primary_key]
        is_folded = any(term.folded for term in index.terms)
        return is_folded and index.operands == key and self._key.valid

    def _implied_by_type(self, column: str) -> Iterator[Guarantee]:
        if typed := self._types.get(column):
            text = type_text(typed.column.name, typed.declared, is_secret=True)
            for condition in typed.implied_checks():
                yield CheckGuarantee(Aspect.CHECK, (column,), text, Check(text), condition)

    def _column_types(
        self, columns: Sequence[Column], checks: Iterable[CheckGuarantee]
    ) -> dict[str, ColumnType]:
        limits = defaultdict[tuple[str, ...], list[Expression]](list)
        for one in checks:
            if one.fact.enforced and one.fact.validated and not one.fact.rest:
                limits[one.columns].append(one.condition)
        referring = {name for key in self.table.foreign_keys for name in key.columns}
        shared = {column: self._names.column(column.name) for column in columns}
        return {
            name: ColumnType(
                column, declared, column_named(name), limits[name,], column.name in referring
            )
            for column, name in shared.items()
            if (declared := self.table.declarations.get(column.name))
        }

    def _collation(self, column: str) -> Collation | None:
        if not (typed := self._types.get(column)) or not (collation := typed.declared.collation):
            return None
        # No two labels of an enum are equal, whatever its collation ignores.
        return collation if typed.declared.labels is None else Collation(collation.name)

    @property
    def _key(self) -> Index:
        plain = Index(tuple(map(IndexPart, self.table.primary_key)), unique=True)
        return self.table.key_index or plain

    def _not_null_on(self, name: str) -> CheckGuarantee:
        column = self._names.column(name)
        check = Check(f"{name} IS NOT NULL", validated=column in self._not_null)
        text = f"{name} NOT NULL {validity_text(check)}".strip()
        return CheckGuarantee(Aspect.NOT_NULL, (column,), text, check, is_not_null(column))

    def _checks(self, check: Check) -> Iterator[CheckGuarantee]:
        conditions = self._sql.checks(check.sql)
        columns = [name for one in conditions for name in one.columns]
        sql = f"on {_shown(columns)}" if self._pairing.is_secret(columns) else f"({check.sql})"
        text = " ".join(filter(None, ("CHECK", sql, check.rest, validity_text(check))))
        return (CheckGuarantee(Aspect.CHECK, x.columns, text, check, x) for x in conditions)

    def _index(self, index: Index, kind: Aspect) -> Guarantee:
        terms = tuple(map(self._term, index.parts))
        columns = tuple(dict.fromkeys(name for term in terms for name in term.operand.columns))
        predicate = set(self._sql.conditions(index.predicate) if index.predicate else ())
        written = (*predicate, *(term.operand for term in terms if not term.operand.column))
        text = index_text(index, kind)
        if any(self._pairing.is_secret(one.columns) for one in written):
            text = f"{kind.upper()} on {_shown(columns)}"
        predicate -= set(map(is_not_null, self._not_null))
        if kind == Aspect.INDEX:
            return IndexGuarantee(kind, columns, text, index, terms, frozenset(predicate))
        if not index.nulls_collide:  # then it loses nothing by omitting NULLs
            predicate -= {is_not_null(name) for term in terms if (name := term.operand.column)}
        has_nulls = not set(columns) <= self._not_null
        return UniqueGuarantee(kind, columns, text, index, terms, frozenset(predicate), has_nulls)

    def _term(self, part: IndexPart) -> Term:
        name = self._names.column(part.column) if part.column else None
        expression = column_named(name) if name else self._sql.value(str(part))
        if name and name.startswith(UNPAIRED):  # an engine may index an expression through a column
            computed = (
                x for x in self.table.defaults if (x.column, x.when) == (part.column, "always")
            )
            expression = next((self._sql.value(one.sql) for one in computed), expression)
        operand, folded = unfolded(expression)
        is_declared = operand.column in self._types
        collation = self._collation(operand.column or "") if is_declared else _BINARY
        return Term(part, expression, operand, folded, part.collation or collation)

    def _foreign_key(self, key: ForeignKey) -> ForeignKeyGuarantee:
        columns = tuple(map(self._names.column, key.columns))
        referred = [self._names.referred(key.table, name) for name in key.referred]
        return ForeignKeyGuarantee(
            Aspect.FOREIGN_KEY,
            columns,
            foreign_key_text(key),
            key,
            links=frozenset(zip(columns, referred, strict=False)),
            set_columns=frozenset(map(self._names.column, key.set_columns or key.columns)),
            has_nulls=not set(columns) <= self._not_null,
        )

    def _default(self, default: Default) -> DefaultGuarantee:
        column, value = self._names.column(default.column), self._sql.value(default.sql)
        pair, typed = self._pairing.pairs.get(column), self._types.get(column)
        if typed and typed.kind == Kind.DATE and value.form[0] == "now":
            value = Expression(TODAY)
        elif pair and value.literal is not None:
            # Normalise a literal like the column's values. If it becomes NULL, it is no default.
            cells = values.convert(pa.array([value.literal], pa.large_string()), pair.common)
            cells = normalise(cells, pair.common, pair.normalising)
            literal = values.literals(cells, pair.common)[0].as_py()
            value = Expression(NULL if literal is None else ("text", literal))
        sql = "..." if self._pairing.is_secret([column, *value.columns]) else default.sql
        text = f"{default.column} {_WHEN[default.when]} {sql}"
        return DefaultGuarantee(Aspect.DEFAULT, (column,), text, default, value)

    def _counter(self, counter: Counter) -> CounterGuarantee:
        column = self._names.column(counter.column)
        typed = None if counter.inside_default else self._types.get(column)
        is_alone = [one.column for one in self.table.counters].count(counter.column) == 1
        how = (
            "has a number in its default" if counter.inside_default else "is numbered automatically"
        )
        return CounterGuarantee(
            Aspect.SEQUENCE,
            (column,),
            f"{counter.column} {how}",
            counter,
            identity="" if is_alone else counter.name,
            room=replace(typed, as_stored=True).room if typed else Capacity(),
            schema=self.table.schema,
            is_secret=self._pairing.is_secret([column]),
            is_live=self._pairing.is_live,
        )


def _shown(columns: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(x.removeprefix(UNPAIRED) for x in columns)) or "the table"
