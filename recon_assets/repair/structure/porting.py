"""Rewrites the source's defaults and indexes for the target, where their meaning is certain."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import sqlglot
from sqlglot import exp

from recon_assets.canonical import values
from recon_assets.canonical.types import Kind
from recon_assets.compare.plan.model import Pair
from recon_assets.compare.structure.constraints import DefaultGuarantee
from recon_assets.compare.structure.expressions import Reducer
from recon_assets.engines.structure import BTREE, Default, Ignored, Index, IndexPart
from recon_assets.repair.structure.probes import ProbedTable
from recon_assets.repair.table import NoStatementError
from recon_assets.spec.value_rule import READING, TRANSFORMING
from recon_assets.support.visible import visible

UNCERTAIN = "its meaning in the target is not certain"
# What every engine means the same by. Text is left out, since collations compare it differently.
_PORTABLE = (
    *(exp.Column, exp.Identifier, exp.Boolean, exp.Null, exp.Paren, exp.Lower, exp.Upper, exp.Neg),
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE),
)
_DOTLESS_I = "turkish", "_tr_", "tr_TR", "tr-", "az_AZ", "az-"  # in the names of collations


@dataclass(frozen=True)
class Porter:
    """Two open tables, with their compared columns by the source's names."""

    source: ProbedTable
    target: ProbedTable
    pairs: Mapping[str, Pair]

    @property
    def is_one_dialect(self) -> bool:
        return self.source.structure.dialect == self.target.structure.dialect

    def pair(self, column: str) -> Pair:
        if not (pair := self.pairs.get(self.source.column_named(column))):
            raise NoStatementError(f"{visible(column)} is not compared")
        return pair

    def copies(self, columns: Iterable[str]) -> tuple[str, ...]:
        """Return the target's names for some columns of the source."""
        return tuple(self.pair(column).target.name for column in columns)

    def default(self, lost: DefaultGuarantee) -> Default:
        pair, own = self.pair(lost.fact.column), lost.fact
        if own.when == "always":
            raise NoStatementError("computing a column would rewrite its values")
        if pair.rule.only(TRANSFORMING | READING):
            raise NoStatementError("the column is read through a rule")
        if any(one.column == own.column for one in self.source.structure.counters):
            raise NoStatementError("it draws on a sequence among other things")
        declared = self.source.structure.declarations.get(pair.name)
        copy = self.target.structure.declarations[pair.target.name]
        is_alike = declared and (declared.sql, declared.labels) == (copy.sql, copy.labels)
        is_verbatim = self.is_one_dialect and is_alike
        value = Reducer(self.source.structure.dialect, str).value(own.sql)
        # An enum's label is written anew, since PostgreSQL prints it with the name of its type.
        if not is_verbatim or copy.labels:
            is_respelled = pair.common.kind == Kind.TEXT and value.form[0] == "number"
            if not is_respelled and (sql := self._literal(value.literal, pair)):
                return Default(pair.target.name, sql, own.when)
        sql = self._expression(own.sql) if is_verbatim else self._moment(value.form[0], pair)
        return Default(pair.target.name, sql, own.when)

    def _literal(self, text: str | None, pair: Pair) -> str | None:
        """Write a literal as a repair would write the same value in a row."""
        target = self.target
        cells = values.convert(pa.array([text], pa.large_string()), pair.common)
        # A dialect's escapes decide what the text of a binary literal means.
        if text is None or cells.escapes is not None or pair.common.kind == Kind.BINARY:
            return None
        shown = values.show(cells, pair.common)[0].as_py()
        labels = target.structure.declarations[pair.target.name].labels
        is_allowed = target.sql.fits(pair, shown) and (labels is None or shown in labels)
        return target.sql.value(pair, shown) if is_allowed else None

    def _moment(self, function: str, pair: Pair) -> str:
        """Write the present time or day."""
        kinds = {pair.source.type.kind, pair.target.type.kind}
        # SQLite's are in UTC, and other engines' are in the session's zone.
        if self.source.structure.dialect != "sqlite":
            if function == "now" and kinds == {Kind.TIMESTAMP}:
                digits = pair.target.capacity.fraction
                is_mysql = self.target.structure.dialect == "mysql"  # which wants the column's
                return (
                    f"CURRENT_TIMESTAMP({digits})" if digits and is_mysql else "CURRENT_TIMESTAMP"
                )
            if function == "today" and kinds == {Kind.DATE}:
                return "CURRENT_DATE"
        raise NoStatementError(UNCERTAIN)

    def index(self, own: Index) -> Index:
        has_options = own.rest or any(part.rest for part in own.parts)
        is_special = own.method not in (BTREE, "hash") or own.expires_after is not None
        if own.without_overlaps or any(part.collation for part in own.parts):
            raise NoStatementError(UNCERTAIN)
        if (has_options or is_special) and not self.is_one_dialect:
            raise NoStatementError(UNCERTAIN)
        return replace(
            own,
            parts=tuple(map(self._part, own.parts)),
            predicate=own.predicate and self._expression(own.predicate),
            method=own.method if self.is_one_dialect else BTREE,
            rest=self._included(own.rest),
        )

    def on_lower(self, own: Index) -> Index | None:
        """Return a unique key's port on `lower`, if it needs one and that is sound.

        It is sound if it refuses nothing that the source accepts. SQLite folds only ASCII, and
        Turkish has another pair for the letter I.
        """
        source, target, ported = self.source, self.target, self.index(own)
        if source.structure.dialect == "sqlite" or target.structure.dialect != "postgres":
            return None
        parts = list(ported.parts)
        for n, (part, copy) in enumerate(zip(own.parts, ported.parts, strict=True)):
            if not (part.column and copy.column) or Ignored.CASE not in source.ignores(part.column):
                continue
            declared = target.structure.declarations[copy.column]
            collations = source.structure.declarations[part.column].collation, declared.collation
            if any(not x or any(word in x.name for word in _DOTLESS_I) for x in collations):
                return None
            if declared.labels is None and Ignored.CASE not in target.ignores(copy.column):
                lowered = f"lower({target.sql.quoted(copy.column)})"
                parts[n] = copy._replace(column=None, expression=lowered)
        is_possible = tuple(parts) != ported.parts and not own.deferrable
        return replace(ported, parts=tuple(parts)) if is_possible else None

    def _part(self, part: IndexPart) -> IndexPart:
        if part.column:
            return part._replace(column=self.pair(part.column).target.name)
        return part._replace(expression=self._expression(part.expression or ""))

    def _included(self, rest: str) -> str:
        """Quote the names in PostgreSQL's INCLUDE. Any other option is SQL already."""
        if not rest.startswith("INCLUDE ("):
            return rest
        columns = self.copies(rest.removeprefix("INCLUDE (")[:-1].split(", "))
        return f"INCLUDE ({', '.join(map(self.target.sql.quoted, columns))})"

    def _expression(self, sql: str) -> str:
        """Return an expression in the target's dialect and names."""
        dialect = self.source.structure.dialect
        with suppress(sqlglot.errors.SqlglotError, RecursionError):
            tree = sqlglot.parse_one(sql, dialect or None, into=exp.Condition)
            pairs = [(node, self.pair(node.name)) for node in tree.find_all(exp.Column)]
            if self.is_one_dialect and all(x.name == x.target.name for _, x in pairs):
                return sql
            is_portable = all(isinstance(x, _PORTABLE) or x.is_number for x in tree.walk())
            if dialect and is_portable and not any(x.rule.only(TRANSFORMING) for _, x in pairs):
                for node, pair in pairs:
                    node.set("this", exp.to_identifier(pair.target.name, quoted=True))
                return tree.sql(self.target.structure.dialect)
        raise NoStatementError(UNCERTAIN)
