"""Parses the literals of lists and documents, to normalise them or to find where they differ."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from recon_assets.canonical import documents
from recon_assets.spec.value_rule import ValueRule

Node: TypeAlias = "bytes | list[Node] | tuple[tuple[bytes, Node], ...] | _JsonValue"
"""An atom, an array, the members of an object, or a JSON value inside a list or a struct."""

JsonPath: TypeAlias = tuple[bytes, ...]

_CLOCK = rb"-?[0-9]+:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?"
_TOKEN = re.compile(
    rb'(json:)?("(?:[^"\\]|\\.)*+"|[\[\]{}]|(?:instant:[0-9-]+T|time:)%s'
    rb"|(?:(?:instant|bytes|uuid|objectid|bson):)?[^,:\[\]{}]*)[,:]?" % _CLOCK,
    flags=re.DOTALL,
)


@dataclass(frozen=True)
class _JsonValue:
    """A JSON value inside a list or a struct. Its null and arrays differ from NULL and lists."""

    value: Node


def normalise(literal: bytes, rule: ValueRule) -> bytes:
    """Drop the rule's ignored paths from a literal, and sort its arrays if `unordered` is set."""
    return _serialise(_parse(literal), _paths(rule.ignore_paths or ()), bool(rule.unordered))


def differing_path(a: bytes, b: bytes, close: Callable[[bytes, bytes], bool]) -> str | None:
    """Return the path of the first difference, such as `$.lines[2].price`, or None.

    Atoms for which `close` is true count as equal.
    """
    return next(_differences(_parse(a), _parse(b), "$", close), None)


def _parse(literal: bytes) -> Node:
    open_nodes: list[list[Node]] = [[]]
    open_marks: list[bytes] = []
    node: Node
    for mark, token in _TOKEN.findall(literal):
        if token in (b"[", b"{"):
            open_nodes.append([])
            open_marks.append(mark)
            continue
        if token == b"]":
            node, mark = open_nodes.pop(), open_marks.pop()
        elif token == b"}":
            parts, mark = open_nodes.pop(), open_marks.pop()
            names = (_serialise(name, (), False) for name in parts[::2])
            node = tuple(zip(names, parts[1::2], strict=True))
        elif not (node := token):
            continue
        open_nodes[-1].append(_JsonValue(node) if mark else node)
    return open_nodes[0][0]


@cache
def _paths(given: tuple[str, ...]) -> list[JsonPath]:
    steps = (re.findall(r"[^.\[\]]+", path.removeprefix("$")) for path in given)
    return [tuple(step.encode() for step in path) for path in steps if path]


def _serialise(node: Node, ignored: Sequence[JsonPath], unordered: bool) -> bytes:
    if isinstance(node, bytes):
        return node
    if isinstance(node, _JsonValue):
        return b"json:" + _serialise(node.value, ignored, unordered)
    named = node if isinstance(node, tuple) else ((b"%d" % n, item) for n, item in enumerate(node))
    kept = []
    for name, item in named:
        below = [path[1:] for path in ignored if path[0] in (b"*", name.strip(b'"'))]
        if () not in below:
            kept.append((name, _serialise(item, below, unordered)))
        elif isinstance(node, list):  # so that the elements after it keep their indexes
            kept.append((name, b"null"))
    if isinstance(node, tuple):
        return documents.object_literal(kept)
    items = [item for _, item in kept]
    return documents.array_literal(sorted(items) if unordered else items)


def _differences(
    a: Node, b: Node, path: str, close: Callable[[bytes, bytes], bool]
) -> Iterator[str]:
    if isinstance(a, bytes) and isinstance(b, bytes):
        if a != b and not close(a, b):
            yield path
    elif isinstance(a, _JsonValue) and isinstance(b, _JsonValue):
        yield from _differences(a.value, b.value, path, close)
    elif type(a) is not type(b):
        yield path
    else:
        left, right = _children(a), _children(b)
        for step in left | right:
            for p, q in zip(left[step], right[step], strict=False):
                yield from _differences(p, q, path + step, close)
            if len(left[step]) != len(right[step]):
                yield path + step


def _children(node: Node) -> dict[str, list[Node]]:
    children: dict[str, list[Node]] = defaultdict(list)
    if isinstance(node, tuple):
        for name, item in node:
            text = name.decode(errors="backslashreplace")
            children[f".{text[1:-1]}" if re.fullmatch(r'"\w+"', text) else f"[{text}]"].append(item)
    elif isinstance(node, list):
        children.update({f"[{n}]": [item] for n, item in enumerate(node)})
    return children
