"""Checks that a filter keeps selecting the same rows, as an incremental run requires."""

import re
from collections.abc import Collection
from typing import Any

from recon_assets.engines.protocol import NoHistoryError

# The nodes of sqlglot's syntax tree, by their `key`, whose result depends only on their operands.
_OPERATORS = {
    *("and", "or", "not", "paren", "is", "in", "between", "like", "ilike"),
    *("eq", "neq", "gt", "gte", "lt", "lte", "nullsafeeq", "nullsafeneq"),
    *("add", "sub", "mul", "div", "mod", "neg", "tuple"),
    *("lower", "upper", "abs", "coalesce", "length"),
    *("null", "boolean", "identifier", "datatype", "datatypeparam"),
}
_MOVING_TIMES = re.compile(r"(?i)now|today|tomorrow|yesterday")  # which PostgreSQL reads as times


def check_filter(where: str | None, columns: Collection[str] | None) -> None:
    """Raise `NoHistoryError` unless a filter is known to depend only on the row's own values.

    `columns` are the names that the filter may use, or None for any.
    """
    if where and not _is_immutable(where, columns):
        raise NoHistoryError("its filter may select other rows as time passes")


def _is_immutable(where: str, columns: Collection[str] | None) -> bool:
    import sqlglot  # slow to load

    try:
        return all(_is_fixed(node, columns) for node in sqlglot.parse_one(where, "postgres").walk())
    except (sqlglot.errors.SqlglotError, RecursionError):
        return False


def _is_fixed(node: Any, columns: Collection[str] | None) -> bool:
    if node.key == "column":  # any other name may be a function, such as `user`
        spellings = {node.name} if node.this.args.get("quoted") else {node.name, node.name.lower()}
        is_known = columns is None or not spellings.isdisjoint(columns)
        return is_known and not node.table and node.name.lower() != "user"
    if node.key == "literal":
        return not _MOVING_TIMES.search(node.name)
    if node.key in ("cast", "trycast"):  # a column could hold the text "now"
        is_built_in = node.to.key == "datatype" and node.to.this.name != "USERDEFINED"
        return bool(node.this.key == "literal" and is_built_in)
    return node.key in _OPERATORS
