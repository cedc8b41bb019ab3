"""Redacts a filter or a query for a result, which is printed, signed and mailed.

It works on words and quotes alone, since a filter can be in any dialect of SQL, or in JSON.
"""

import re
from collections.abc import Collection, Iterator

from recon_assets.spec import names

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"\\]|\\.)*"|`[^`]*`|\w+|.""", flags=re.DOTALL)
_BETWEEN_CONDITIONS = {"and", "or", "select", "from", "where", "on", "having", "limit"}
# A secret in a URL or a connection string, which a query may pass to dblink or a table function.
_SECRET = re.compile(
    r"""(://[^/:@\s]*:)[^/\s]*(?=@)
      | ((?:password|passwd|pwd|secret|token|account_?key|\bsig)\w*\s*=\s*)
        (?:''.*?''|\{[^}]*\}|[^\s;&']+)""",
    flags=re.IGNORECASE | re.VERBOSE,
)


def shown_sql(sql: str | None, sensitive: Collection[str]) -> str | None:
    """Return the SQL without passwords, and without literals in conditions on sensitive columns."""
    return sql and "".join(
        token for condition in _conditions(sql) for token in _shown(condition, sensitive)
    )


def _conditions(sql: str) -> Iterator[list[str]]:
    """Split the tokens at each keyword or comma that ends a condition or a selected column."""
    tokens, depth, is_in_between = list[str](), 0, False
    for token in _TOKEN.findall(sql):
        word = token.lower()
        depth += (word in "([{") - (word in ")]}")
        if word == "between" or (is_in_between and word == "and"):
            is_in_between = word == "between"
        elif word in _BETWEEN_CONDITIONS or (word == "," and not depth):
            yield tokens
            tokens = []
        tokens.append(token)
    yield tokens


def _shown(tokens: list[str], sensitive: Collection[str]) -> Iterator[str]:
    named = {token for token in tokens if names.matches(token.strip('"`'), sensitive)}
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        # Double quotes hold a value in MySQL and JSON, unless it is a table's name or a key.
        is_quoted = token[0] == "'" or (token[0] == '"' and following not in (".", ":"))
        if named and token not in named and (is_quoted or token[0].isdigit()):
            yield "(withheld)"
        else:
            yield _SECRET.sub(r"\1\2***", token)
