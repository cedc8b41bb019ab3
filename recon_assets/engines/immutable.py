"""Recognises the filters whose answer for a row never changes. Any doubt counts against one."""

import re
from collections.abc import Collection

import sqlglot
from sqlglot import exp

_OPERATORS = (
    *(exp.And, exp.Or, exp.Not, exp.Paren, exp.Is, exp.In, exp.Between, exp.Like, exp.ILike),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Tuple),
    *(exp.Lower, exp.Upper, exp.Abs, exp.Coalesce, exp.Length),
    *(exp.Null, exp.Boolean, exp.Identifier, exp.DataType, exp.DataTypeParam),
)
_MOVING_TIMES = re.compile(r"(?i)now|today|tomorrow|yesterday")  # which PostgreSQL reads as times


def is_immutable(where: str, columns: Collection[str] | None) -> bool:
    try:
        return all(_is_fixed(node, columns) for node in sqlglot.parse_one(where, "postgres").walk())
    except (sqlglot.errors.SqlglotError, RecursionError):
        return False


def _is_fixed(node: exp.Expr, columns: Collection[str] | None) -> bool:
    if isinstance(node, exp.Column):  # any other name may be a function, such as `user`
        spellings = {node.name} if node.this.args.get("quoted") else {node.name, node.name.lower()}
        is_known = columns is None or not spellings.isdisjoint(columns)
        return is_known and not node.table and node.name.lower() != "user"
    if isinstance(node, exp.Literal):
        return not _MOVING_TIMES.search(node.name)
    if isinstance(node, exp.Cast):  # a column could hold the text "now"
        is_built_in = type(node.to) is exp.DataType and not node.to.is_type(exp.DType.USERDEFINED)
        return isinstance(node.this, exp.Literal) and is_built_in
    return type(node) in _OPERATORS
