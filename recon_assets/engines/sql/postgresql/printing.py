"""Takes out of PostgreSQL's printed definitions what differs between two faithful copies."""

import re
from collections.abc import Collection, Iterator

_NAME = r'"(?:[^"]|"")+"|[^\W\d][\w$]*'
_LITERAL = r"'[^']*'"
_QUALIFIED = re.compile(rf'(?<![\w$."])({_NAME})\.({_NAME})')
_QUALIFIER = re.compile(rf'{_LITERAL}|(?<![\w$."])({_NAME})\.|{_NAME}')
_OPAQUE_OR_SPACE = re.compile(
    rf"""( \b[eE]'(?:[^'\\]|\\.|'')*' | {_LITERAL} | {_NAME} | --[^\n]*\n?
         | /\*(?:(?!/\*|\*/).)*(?:\*/|.*)  # all that follows a nested comment stays as it is
         | (\$\w*\$).*?\2 ) | \s+""",
    re.VERBOSE | re.DOTALL,
)
_SUBQUERY = re.compile(r"\(\s*(SELECT|WITH|VALUES)\b")
_ONE_TABLE = re.compile(
    rf"\n   FROM (?:ONLY )?(?:(?:{_NAME})\.)?({_NAME})(?:\(\0*\))?(?: ({_NAME})(?:\(\0*\))?)?"
    r"(?=;|\n *(?:WHERE|GROUP|HAVING|WINDOW|ORDER|OFFSET|LIMIT|FETCH|FOR)\b)"
)
COMPARED_SCHEMA = "<schema>"


def without_schemas(identity: str, schemas: Collection[str]) -> str:
    """Remove these schemas from the qualified names in an object's identity."""
    return _QUALIFIER.sub(lambda x: "" if x[1] and _unquoted(x[1]) in schemas else x[0], identity)


def qualified_names(body: str) -> Iterator[tuple[str, str]]:
    """Yield each schema and name that a routine's source may use, even in dynamic SQL."""
    return ((_unquoted(first), _unquoted(second)) for first, second in _QUALIFIED.findall(body))


def with_neutral_schema(body: str, own: Collection[tuple[str, str]]) -> str:
    """Replace the schema of the compared schema's `own` objects in a routine's source."""

    def neutral(found: re.Match[str]) -> str:
        is_own = (_unquoted(found[1]), _unquoted(found[2])) in own
        return f"{COMPARED_SCHEMA}.{found[2]}" if is_own else found[0]

    return _QUALIFIED.sub(neutral, body)


def with_neutral_path(settings: str, home: Collection[str]) -> str:
    """Replace the compared schema in a routine's `search_path`."""
    head, found, path = settings.partition("search_path=")
    names = re.sub(_NAME, lambda x: COMPARED_SCHEMA if _unquoted(x[0]) in home else x[0], path)
    return head + found + names


def with_single_spaces(sql: str) -> str:
    """Reduce each run of white space to one space, outside of literals, names and comments."""
    return _OPAQUE_OR_SPACE.sub(lambda found: found[1] or " ", sql).strip()


def without_table_prefix(query: str) -> str:
    """Print a view of one table as version 16 does, which no longer qualifies its columns.

    Subqueries keep their prefixes in every version.
    """
    table = _ONE_TABLE.search(_masked(query, subqueries_only=False))
    if not table:
        return query
    prefix = re.escape(table[2] or table[1])
    column = rf'(?<![\w$."]){prefix}\.(?=(?>{_NAME})(?![(.]))'
    kept, start = [], 0
    for found in re.finditer(column, _masked(query, subqueries_only=True)):
        if not table.start() < found.start() < table.end():
            kept.append(query[start : found.start()])
            start = found.end()
    return "".join([*kept, query[start:]])


def _masked(query: str, *, subqueries_only: bool) -> str:
    """Blank out the literals, and what parentheses hold. Every other character keeps its place."""
    pieces, hidden = [], [False]
    for token in re.finditer(rf'{_LITERAL}|"[^"]*"|[()]|[^()\'"]+', query):
        text = token[0]
        if text == ")":
            hidden.pop()
        pieces.append("\0" * len(text) if hidden[-1] or text[0] == "'" else text)
        if text == "(":
            hides = not subqueries_only or _SUBQUERY.match(query, token.start())
            hidden.append(hidden[-1] or bool(hides))
    return "".join(pieces)


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name.lower()
