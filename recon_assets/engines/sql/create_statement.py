"""Parses a CREATE statement, for the facts that an engine's catalog has in no other form."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from recon_assets.engines.structure import Index, IndexPart
from recon_assets.support.errors import InconclusiveError

if TYPE_CHECKING:
    from sqlglot.tokenizer_core import Token

_ORDER = re.compile(r"(?i)\s+(asc|desc)$")


def items(sql: str, dialect: str) -> tuple[list[str], str]:
    """Return the items in the statement's first parentheses, and the text that follows them."""
    outer = list(_outermost(sql, dialect))
    starts = (token for token in outer if _is(token, "(", sql))
    if not (start := next(starts, None)):
        return [], ""
    end = outer[outer.index(start) + 1]
    body = sql[start.end + 1 : end.start]
    commas = (token.start for token in _outermost(body, dialect) if _is(token, ",", body))
    cuts = pairwise([-1, *commas, len(body)])
    return [body[a + 1 : b].strip() for a, b in cuts], sql[end.end + 1 :].strip()


def after(keyword: str, item: str, dialect: str) -> Iterator[str]:
    """Yield the SQL in each pair of parentheses that follows the keyword."""
    outer = list(_outermost(item, dialect))
    for word, start, end in zip(outer, outer[1:], outer[2:], strict=False):
        if _is(word, keyword, item) and _is(start, "(", item):
            yield item[start.end + 1 : end.start]


def value_after(keyword: str, item: str, dialect: str) -> str | None:
    """Return the literal, call or bracketed SQL after the keyword, as MySQL prints it."""
    outer = list(_outermost(item, dialect))
    for place in (n for n, token in enumerate(outer[:-1]) if _is(token, keyword, item)):
        first = last = outer[place + 1]
        for token in outer[place + 2 :]:
            if token.start > last.end + 1 and not _is(token, ")", item):
                break
            last = token
        return item[first.start : last.end + 1]
    return None


def has_word(keyword: str, sql: str, dialect: str) -> bool:
    return any(_is(token, keyword, sql) for token in _outermost(sql, dialect))


def index_of(sql: str, dialect: str, *, unique: bool) -> Index:
    """Describe a CREATE INDEX statement. Every part is an expression, even a bare column."""
    parts, rest = items(sql, dialect)
    predicate = re.sub(r"(?i)^where\b", "", rest).strip(" ;\n")
    return Index(
        tuple(IndexPart(expression=_ORDER.sub("", x)) for x in parts), unique, predicate or None
    )


def _outermost(sql: str, dialect: str) -> Iterator["Token"]:
    """Yield the tokens outside all parentheses, and the outermost parentheses themselves."""
    import sqlglot  # slow to import

    try:
        tokens = sqlglot.tokenize(sql, dialect)
    except sqlglot.errors.TokenError:
        raise InconclusiveError("unreadable", "A table's definition could not be parsed.") from None
    depth = 0
    for token in tokens:
        depth -= _is(token, ")", sql)
        if not depth:
            yield token
        depth += _is(token, "(", sql)


def _is(token: "Token", word: str, sql: str) -> bool:
    """Return True if a token is this keyword or mark. A quoted name or string is neither."""
    return sql[token.start : token.end + 1].upper() == word
