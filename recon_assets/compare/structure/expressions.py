"""Reduces the SQL of a check, a default or an index to a form that is the same in every dialect.

Equal forms have the same meaning. Different forms are known to differ in meaning if both are plain
(made of columns, literals, arithmetic and comparisons), or if only their literals differ.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from math import ceil, floor
from operator import eq, ge, gt, le, lt
from typing import Any

import sqlglot
from sqlglot import exp

SyntaxTree = tuple[Any, ...]  # an operator, then its operands

NULL: SyntaxTree = ("null",)
TODAY: SyntaxTree = ("today",)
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
_LOCAL_NOW = "localtimestamp"
_NEXT_VALUE = {"nextval", "nextvaluefor"}
_MIRRORED = {"eq": "eq", "neq": "neq", "gt": "lt", "gte": "lte", "lt": "gt", "lte": "gte"}
_NEGATED = {"eq": "neq", "neq": "eq", "gt": "lte", "gte": "lt", "lt": "gte", "lte": "gt"}
_HOLDS: dict[str, Callable[[Any, Any], bool]] = {"eq": eq, "gt": gt, "gte": ge, "lt": lt, "lte": le}
_PLAIN = {"column", "number", "text", "null", "in", "is", "not", "or", "and", "add", "sub", "mul"}
_PLAIN |= {"neg", *_MIRRORED, *_SYNONYMS.values()}
_PORTABLE = {"length", "like", "abs", "lower", "upper", "coalesce"}  # alike in every dialect
_OF_THE_WORD_NOW = {"datetime": "now", "date": "today"}  # as in SQLite's `date('now')`
_FALSE: SyntaxTree = ("number", Decimal(0))
_TRUE: SyntaxTree = ("number", Decimal(1))


@dataclass(frozen=True)
class Expression:
    """The form of some SQL, with the columns that it reads."""

    form: SyntaxTree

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

    @property
    def column(self) -> str | None:
        """The column that this is, if it is nothing more."""
        return str(self.form[1]) if self.form[0] == "column" else None

    def compared(self, operand: "Expression") -> tuple[str, list[Any]] | None:
        """Return the operator and the literals, if this compares `operand` with literals."""
        operator, *operands = self.form
        if operator not in ("in", *_HOLDS) or operands[0] != operand.form:
            return None
        is_literal = all(one[0] in ("number", "text") for one in operands[1:])
        return (operator, [one[1] for one in operands[1:]]) if is_literal else None

    def is_known_to_differ(self, other: "Expression") -> bool:
        """Return True if `other`, which has another form, cannot be a spelling of this."""
        if self.is_plain and other.is_plain:
            return True
        is_portable = all(form[0] in _PLAIN | _PORTABLE for form in _forms_in(self.form))
        return is_portable and _without_literals(self.form) == _without_literals(other.form)

    def implies(self, other: "Expression") -> bool:
        """Return True if this condition equals `other`, or narrows its bound or its list."""
        if self == other:
            return True
        (own, *operands), (wanted, *bounds) = self.form, other.form
        if operands[:1] != bounds[:1] or len(operands) < 2 or len(bounds) < 2:
            return False
        if wanted == "in":
            return own in ("in", "eq") and set(operands[1:]) <= set(bounds[1:])
        if wanted not in _HOLDS or any(one[0] != "number" for one in (*operands[1:], bounds[1])):
            return False
        is_alike = own in ("eq", "in") or (own in _HOLDS and own[0] == wanted[0])
        return is_alike and all(_HOLDS[wanted](one[1], bounds[1][1]) for one in operands[1:])


def column_named(name: str) -> Expression:
    return Expression(("column", name))


def length_of(operand: Expression) -> Expression:
    """Return the expression for a text's length in characters."""
    return Expression(("length", operand.form))


def is_json(operand: Expression) -> Expression:
    return Expression(("json_valid", operand.form))


def is_not_null(column: str) -> Expression:
    return Expression(("not", ("is", ("column", column), NULL)))


def bounded(operand: Expression, operator: str, bound: int) -> Expression:
    return Expression((operator, operand.form, ("number", Decimal(bound))))


def one_of(operand: Expression, values: Collection[str | int]) -> Expression:
    forms = (("text", x) if isinstance(x, str) else ("number", Decimal(x)) for x in values)
    return Expression(_one_of(operand.form, *forms))


@dataclass(frozen=True)
class Reducer:
    """Reads the SQL of one table."""

    dialect: str
    shared_name: Callable[[str], str]  # of a column
    flags: Collection[str] = ()  # the shared names of the columns that hold only true and false
    whole: Collection[str] = ()  # those of the columns that hold only whole numbers
    # True if the other side speaks the same dialect. Fewer spellings are then taken as one.
    is_exact: bool = False

    def value(self, sql: str) -> Expression:
        return self._parse(sql, self._form)

    def conditions(self, sql: str) -> list[Expression]:
        """Return the parts of a condition, all of which must hold."""
        return list(map(Expression, _parts("and", self._parse(sql, self._condition).form)))

    def checks(self, sql: str) -> list[Expression]:
        """Return the conditions of a check, which also passes if it is NULL."""
        return [
            Expression(part)
            for one in self.conditions(sql)
            for part in _parts("and", _without_null_guard(one.form))
        ]

    def _parse(self, sql: str, reduce: Callable[[exp.Expr], SyntaxTree]) -> Expression:
        with suppress(sqlglot.errors.SqlglotError, RecursionError):
            if self.dialect:
                return Expression(reduce(sqlglot.parse_one(sql, self.dialect, into=exp.Condition)))
        return Expression(("unparsed", self.dialect, sql))

    def _condition(self, node: exp.Expr) -> SyntaxTree:
        form = self._form(node)
        return self._test("neq", form, _FALSE) if form[0] == "column" else form

    def _test(self, operator: str, operand: SyntaxTree, value: SyntaxTree) -> SyntaxTree:
        """Write a comparison in one way: `flag <> 0` as `flag = 1`, and `n > 0` as `n >= 1`."""
        column = Expression(operand).column
        if operator == "neq" and column in self.flags and value in (_FALSE, _TRUE):
            return "eq", operand, _TRUE if value == _FALSE else _FALSE
        if value[0] == "number" and (column in self.whole or operand[0] == "length"):
            if operator == "gt":
                return "gte", operand, ("number", Decimal(floor(value[1]) + 1))
            if operator == "lt":
                return "lte", operand, ("number", Decimal(ceil(value[1]) - 1))
        return operator, operand, value

    def _negated(self, form: SyntaxTree) -> SyntaxTree:
        """Move a NOT inwards, as MariaDB does before it stores a check."""
        match form:
            case ("and" | "or" as operator, *parts):
                return _joined("or" if operator == "and" else "and", *map(self._negated, parts))
            case "in", operand, *listed:
                return _joined("and", *(self._test("neq", operand, one) for one in listed))
            case "not", ("is" | "like", *_) as inner:
                return tuple(inner)
            case operator, operand, value if operator in _NEGATED:
                return self._test(_NEGATED[operator], operand, value)
        return "not", form

    def _form(self, node: exp.Expr) -> SyntaxTree:
        name = (node.name if isinstance(node, exp.Anonymous) else node.key).lower()
        match node:
            case _ if name in _SYNONYMS and not self.is_exact:
                return (_SYNONYMS[name],)
            case _ if name in _SYNONYMS and name != _LOCAL_NOW:
                return _SYNONYMS[name], *(one.this for one in node.find_all(exp.Literal))
            case _ if name in _NEXT_VALUE:  # the sequence is compared by its state
                return ("nextval",)
            case exp.Paren():
                return self._form(node.this)
            case exp.Introducer():  # MySQL's `_utf8mb4'text'`
                return self._form(node.expression)
            case exp.Column():
                return "column", self.shared_name(node.name)
            case exp.Boolean():
                return "number", Decimal(bool(node.this))
            case exp.Literal():
                return _number(node.this) if node.is_number else ("text", node.this)
            case exp.BitString():
                return "number", Decimal(int(node.this or "0", 2))
            case exp.Neg() if (inner := self._form(node.this))[0] == "number":
                return "number", -inner[1]
            case exp.Cast():
                return self._cast(node)
            case exp.Between():
                operand, low, high = (
                    self._form(node.args[part]) for part in ("this", "low", "high")
                )
                return _joined("and", ("gte", operand, low), ("lte", operand, high))
            case exp.Add() | exp.Mul():
                return name, *sorted(self._operands(node), key=repr)
            case exp.In() if node.expressions:
                return _one_of(self._form(node.this), *map(self._form, node.expressions))
            case exp.And() | exp.Or():
                return _joined(name, self._condition(node.this), self._condition(node.expression))
            case exp.Not():
                return self._negated(self._condition(node.this))
            case exp.Is() if isinstance(node.expression, exp.Boolean):
                name = "is_boolean"  # not plain, since it differs from `=` only for NULL
            case exp.Binary() if name in _MIRRORED:
                return self._comparison(name, node)
        form = name, *self._operands(node)
        if name in _OF_THE_WORD_NOW and form[1:] == (("text", "now"),):
            return (_OF_THE_WORD_NOW[name],)
        return ("not", form) if node.args.get("negate") else form

    def _operands(self, node: exp.Expr) -> Iterator[Hashable]:
        for role in sorted(node.args, key=lambda role: (role != "this", role)):
            value = node.args[role]
            is_the_name = role == "this" and isinstance(node, exp.Anonymous)
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, exp.Expr) and not is_the_name:
                    yield self._form(one)
                elif one and role != "negate" and not is_the_name:
                    yield f"{role}={one}"

    def _cast(self, node: exp.Cast) -> SyntaxTree:
        """Drop a cast that changes no value, as PostgreSQL adds to nearly every operand."""
        inner, to = self._form(node.this), node.to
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
        if self.is_exact and to.is_type("decimal") and node.find_ancestor(exp.Div):
            widens = keeps = False  # it turns a division of integers into one of decimals
        keeps |= inner[0] == "now" and to.is_type("timestamp", "timestamptz", "datetime")
        if widens or keeps or inner[0] in ("text", "null", "array"):
            return inner
        return "cast", inner, to.sql()

    def _comparison(self, name: str, node: exp.Binary) -> SyntaxTree:
        """Put the column first, and turn PostgreSQL's `= ANY (ARRAY[...])` back into an IN."""
        left, right = self._form(node.this), self._form(node.expression)
        if right[0] in ("any", "all") and right[1][0] == "array":
            if (name, right[0]) == ("eq", "any"):
                return _one_of(left, *right[1][1:])
            if (name, right[0]) == ("neq", "all"):
                return self._negated(_one_of(left, *right[1][1:]))
        if (right[0] != "column", repr(right)) < (left[0] != "column", repr(left)) and (
            right[0] == "column" or left[0] in ("number", "text")
        ):
            return self._test(_MIRRORED[name], right, left)
        return self._test(name, left, right)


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


def _without_null_guard(form: SyntaxTree) -> SyntaxTree:
    """Turn `n IS NULL OR n > 0` into `n > 0`."""
    if form[0] == "or" and len(form) == 3:
        for guard, rest in (form[1:], form[:0:-1]):
            tests = _parts("and", rest)
            if all(x[0] in ("in", *_MIRRORED) and guard == ("is", x[1], NULL) for x in tests):
                return tuple(rest)
    return form


def _parts(operator: str, form: SyntaxTree) -> SyntaxTree:
    return form[1:] if form[0] == operator else (form,)


def _joined(operator: str, *operands: SyntaxTree) -> SyntaxTree:
    """Join conditions by AND or OR. `s = 'a' OR s = 'b'` becomes an IN."""
    parts, listed = set[SyntaxTree](), defaultdict[SyntaxTree, list[SyntaxTree]](list)
    for part in (part for form in operands for part in _parts(operator, form)):
        if operator == "or" and part[0] in ("eq", "in") and part[2:]:
            listed[part[1]] += part[2:]
        else:
            parts.add(part)
    parts.update(_one_of(operand, *set(values)) for operand, values in listed.items())
    return (operator, *sorted(parts, key=repr)) if len(parts) > 1 else parts.pop()


def _without_literals(form: SyntaxTree) -> SyntaxTree:
    if form[0] in ("number", "text"):
        return form[:1]
    return tuple(_without_literals(one) if isinstance(one, tuple) else one for one in form)


def _forms_in(form: SyntaxTree) -> Iterator[SyntaxTree]:
    yield form
    for operand in form[1:]:
        if isinstance(operand, tuple):
            yield from _forms_in(operand)
