"""Reduces the SQL of a check, a default or an index to a form that is the same in every dialect.

Equal forms have the same meaning. Different forms are known to differ in meaning only if both are
plain: made of columns, literals, arithmetic and comparisons.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from operator import eq, ge, gt, le, lt
from typing import Any

import sqlglot
from sqlglot import exp

SyntaxTree = tuple[Any, ...]  # an operator, then its operands

NULL: SyntaxTree = ("null",)
_NOW = {
    "now",
    "currenttimestamp",
    "localtimestamp",
    "transaction_timestamp",
    "get_current_timestamp",
}
_SYNONYMS = {
    **dict.fromkeys((*_NOW, "current_timestamp"), "now"),
    **dict.fromkeys(("currentdate", "curdate", "current_date"), "today"),
    **dict.fromkeys(("uuid", "uuid_generate_v4", "gen_random_uuid"), "uuid"),
}
_MIRRORED = {"eq": "eq", "neq": "neq", "gt": "lt", "gte": "lte", "lt": "gt", "lte": "gte"}
_HOLDS: dict[str, Callable[[Any, Any], bool]] = {"eq": eq, "gt": gt, "gte": ge, "lt": lt, "lte": le}
_PLAIN = {"column", "number", "text", "null", "in", "is", "not", "or", "and", "add", "sub", "mul"}
_PLAIN |= {"neg", *_MIRRORED, *_SYNONYMS.values()}


@dataclass(frozen=True)
class Expression:
    """The form of some SQL, with the columns that it reads."""

    form: SyntaxTree

    @classmethod
    def parse(cls, sql: str, dialect: str, column: Callable[[str], str]) -> "Expression":
        """Parse and reduce some SQL. `column` translates this side's names to shared names."""
        with suppress(sqlglot.errors.SqlglotError, RecursionError):
            if dialect:
                tree = sqlglot.parse_one(sql, dialect, into=exp.Condition)
                return cls(_Reducer(column).form(tree))
        return cls(("unparsed", dialect, sql))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(f[1] for f in _forms_in(self.form) if f[0] == "column"))

    @property
    def is_plain(self) -> bool:
        return all(form[0] in _PLAIN for form in _forms_in(self.form))

    @property
    def is_parsed(self) -> bool:
        return bool(self.form[0] != "unparsed")

    @property
    def literal(self) -> str | None:
        return str(self.form[1]) if self.form[0] in ("number", "text") else None

    def conditions(self) -> list["Expression"]:
        """Split a condition into those that must all hold."""
        return list(map(Expression, self.form[1:])) if self.form[0] == "and" else [self]

    def implies(self, other: "Expression") -> bool:
        """Return True if this condition equals `other`, or narrows its bound or its list."""
        if self == other:
            return True
        (own, *operands), (wanted, *bounds) = self.form, other.form
        if operands[:1] != bounds[:1] or len(operands) < 2 or len(bounds) < 2:
            return False
        if wanted == "in":
            return own in ("in", "eq") and set(operands[1:]) <= set(bounds[1:])
        if not ({own, wanted} <= _HOLDS.keys() and operands[1][0] == bounds[1][0] == "number"):
            return False
        same_way = own == "eq" or own[0] == wanted[0]
        return same_way and _HOLDS[wanted](operands[1][1], bounds[1][1])


def is_not_null(column: str) -> Expression:
    return Expression(("not", ("is", ("column", column), NULL)))


class _Reducer:
    def __init__(self, column: Callable[[str], str]) -> None:
        self._column = column

    def form(self, node: exp.Expr) -> SyntaxTree:
        name = (node.name if isinstance(node, exp.Anonymous) else node.key).lower()
        match node:
            case _ if name in _SYNONYMS:
                return (_SYNONYMS[name],)
            case exp.Paren():
                return self.form(node.this)
            case exp.Introducer():  # MySQL's `_utf8mb4'text'`
                return self.form(node.expression)
            case exp.Column():
                return "column", self._column(node.name)
            case exp.Boolean():
                return "number", Decimal(bool(node.this))
            case exp.Literal():
                return _number(node.this) if node.is_number else ("text", node.this)
            case exp.BitString():
                return "number", Decimal(int(node.this or "0", 2))
            case exp.Neg() if (inner := self.form(node.this))[0] == "number":
                return "number", -inner[1]
            case exp.Cast():
                return self._cast(node)
            case exp.Between():
                operand, low, high = (
                    self.form(node.args[part]) for part in ("this", "low", "high")
                )
                return _joined("and", ("gte", operand, low), ("lte", operand, high))
            case exp.In() if node.expressions:
                return _one_of(self.form(node.this), *map(self.form, node.expressions))
            case exp.And() | exp.Or():
                return _joined(name, self.form(node.this), self.form(node.expression))
            case exp.Binary() if name in _MIRRORED:
                return self._comparison(name, node)
        form = name, *self._operands(node)
        return ("not", form) if node.args.get("negate") else form

    def _operands(self, node: exp.Expr) -> Iterator[Hashable]:
        for role in sorted(node.args, key=lambda role: (role != "this", role)):
            value = node.args[role]
            is_the_name = role == "this" and isinstance(node, exp.Anonymous)
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, exp.Expr) and not is_the_name:
                    yield self.form(one)
                elif one and role != "negate" and not is_the_name:
                    yield f"{role}={one}"

    def _cast(self, node: exp.Cast) -> SyntaxTree:
        """Drop a cast that changes no value, as PostgreSQL adds to nearly every operand."""
        inner, to = self.form(node.this), node.to
        if to.expressions and not to.is_type("array"):  # a length or a scale can cut the value
            return "cast", inner, to.sql()
        if inner[0] == "text" and to.is_type(*exp.DataType.NUMERIC_TYPES):
            return _number(inner[1])
        if inner[0] == "text" and to.is_type("boolean"):
            return "number", Decimal(inner[1].lower() in ("t", "true", "1"))
        widens = (
            to.is_type("decimal", "double", "bigint") and inner[0] == "number" and inner[1] % 1 == 0
        )
        keeps = to.is_type("text", "varchar", "decimal") and inner[0] in ("column", "number")
        if widens or keeps or inner[0] in ("text", "null", "array", "now"):
            return inner
        return "cast", inner, to.sql()

    def _comparison(self, name: str, node: exp.Binary) -> SyntaxTree:
        """Put the column first, and turn PostgreSQL's `= ANY (ARRAY[...])` back into an IN."""
        left, right = self.form(node.this), self.form(node.expression)
        if right[0] in ("any", "all") and right[1][0] == "array":
            if (name, right[0]) == ("eq", "any"):
                return _one_of(left, *right[1][1:])
            if (name, right[0]) == ("neq", "all"):
                return "not", _one_of(left, *right[1][1:])
        if (right[0] != "column", repr(right)) < (left[0] != "column", repr(left)) and (
            right[0] == "column" or left[0] in ("number", "text")
        ):
            return _MIRRORED[name], right, left
        return name, left, right


def _number(text: str) -> SyntaxTree:
    with suppress(InvalidOperation):
        if (number := Decimal(text)).is_finite():
            return "number", number
    return "text", text


def _one_of(operand: SyntaxTree, *values: SyntaxTree) -> SyntaxTree:
    return (
        ("in", operand, *sorted(set(values), key=repr))
        if len(values) > 1
        else ("eq", operand, *values)
    )


def _joined(operator: str, *operands: SyntaxTree) -> SyntaxTree:
    flat = {part for form in operands for part in (form[1:] if form[0] == operator else [form])}
    return operator, *sorted(flat, key=repr)


def _forms_in(form: SyntaxTree) -> Iterator[SyntaxTree]:
    yield form
    for operand in form[1:]:
        if isinstance(operand, tuple):
            yield from _forms_in(operand)
