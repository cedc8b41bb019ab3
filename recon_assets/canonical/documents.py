"""Values inside documents: their Python classes, and parsers for JSON and PostgreSQL arrays.

The parsers keep every digit of a number and every member of an object.
"""

import json
import re
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from recon_assets.canonical import numbers
from recon_assets.canonical.cells import Cell, text_literal
from recon_assets.spec import limits

_ARRAY_TOKEN = re.compile(r'([{}])|"((?:[^"\\]|\\.)*)"|([^{}",\\]+)|(,)', flags=re.DOTALL)


class Number(str):
    """A JSON number, held as its decimal digits."""


class Members(tuple[tuple[str, Any], ...]):
    """A JSON object. Members that share a name are all kept."""


class Element(str):
    """An element of a PostgreSQL array, held as text whatever its type."""


def number(text: str) -> Number:
    literal = numbers.literal(text)
    if literal is None:
        raise ValueError("an exponent is out of range")
    return Number(literal)


_DECODER = json.JSONDecoder(
    parse_int=number, parse_float=number, parse_constant=number, object_pairs_hook=Members
)
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def json_cell(text: bytes) -> Cell:
    """Return the text as canonical JSON, or as an escape if it is not JSON."""
    try:
        return json_literal(_parse(text))
    except ValueError:
        return text_literal(text)


def _parse(text: bytes) -> Any:
    try:
        return _DECODER.decode(text.decode())
    except RecursionError:
        raise limits.NestedTooDeeplyError from None


def json_literal(node: Any, depth: int = 0) -> bytes:
    if depth > limits.NESTING:
        raise limits.NestedTooDeeplyError
    if isinstance(node, Number):
        return node.encode()
    if isinstance(node, Members):
        return object_literal(
            (json_literal(name), json_literal(value, depth + 1)) for name, value in node
        )
    if isinstance(node, list):
        return array_literal(json_literal(item, depth + 1) for item in node)
    return _quoted(node).encode(errors="surrogatepass")


def array_literal(items: Iterable[bytes]) -> bytes:
    return b"[" + b",".join(items) + b"]"


def object_literal(members: Iterable[tuple[bytes, bytes]]) -> bytes:
    ordered = sorted(members, key=itemgetter(0))
    return b"{" + b",".join(name + b":" + value for name, value in ordered) + b"}"


def parse_array(text: bytes) -> list[Any] | None:
    """Parse `[1,2]` or `{1,2}` into nested lists. Return None if the text is neither."""
    try:
        if text.startswith(b"{"):
            return _parse_braces(text.decode())
        parsed = _parse(text)
    except ValueError:
        return None
    return parsed if isinstance(parsed, list) else None


def _parse_braces(text: str) -> list[Any] | None:
    open_lists: list[list[Any]] = [[]]
    end, after_value = 0, False
    while token := _ARRAY_TOKEN.match(text, end):
        end = token.end()
        brace, quoted, bare, comma = token.groups()
        if brace == "}":
            if len(open_lists) == 1 or (open_lists[-1] and not after_value):
                return None
            closed = open_lists.pop()
            open_lists[-1].append(closed)
        elif after_value != bool(comma) or len(open_lists) > limits.NESTING:
            return None
        elif brace:
            open_lists.append([])
        elif quoted is not None:
            open_lists[-1].append(Element(re.sub(r"\\(.)", r"\1", quoted, flags=re.DOTALL)))
        elif bare:
            open_lists[-1].append(None if bare == "NULL" else Element(bare))
        after_value = not comma and brace != "{"
    complete = end == len(text) and after_value and len(open_lists) == len(open_lists[0]) == 1
    return open_lists[0][0] if complete else None


class Instant(int):
    """A time that `datetime` cannot hold, as nanoseconds since 2000-01-01 UTC."""


class ObjectId(bytes):
    """A MongoDB ObjectId. It compares with text as hex digits, and with binary as bytes."""


class Foreign(bytes):
    """The literal of a value that only its own store can hold, such as a regular expression."""
