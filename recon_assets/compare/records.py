"""Breaks in a form that is the same for every table: each part of a row is a JSON object."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from recon_assets.compare.breaks import Breaks

_TEXT, _BYTES = pa.large_string(), pa.large_binary()
PARTS = ("key", "source", "target", "path")
SHOWN_SCHEMA = pa.schema(
    {"type": _TEXT, "key": _TEXT, "columns": pa.list_(_TEXT)} | dict.fromkeys(PARTS[1:], _TEXT)
)
# These two are made of the values themselves, sensitive or not, and are never stored as they are.
RECORD_SCHEMA = pa.schema([*SHOWN_SCHEMA, ("identity", _BYTES), ("fingerprint", _BYTES)])

_spelled = json.JSONEncoder(ensure_ascii=False).encode


def records(breaks: Breaks) -> pa.Table:
    shown = unmasked = list(_rows(breaks.table()))
    if any(pair.sensitive for pair in breaks.plan.pairs):
        unmasked = list(_rows(breaks.table(masked=False)))
    fingerprints = [hashlib.sha256(_spelled(row).encode()).digest() for row in unmasked]
    columns = *zip(*shown, strict=True), breaks.identities(), fingerprints
    return pa.table(dict(zip(RECORD_SCHEMA.names, columns, strict=True)), schema=RECORD_SCHEMA)


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    columns = table.to_pydict()
    key, source, target, path = (
        {n.partition(".")[2]: cells for n, cells in columns.items() if n.startswith(f"{part}.")}
        for part in PARTS
    )
    for row, (type_, differing) in enumerate(zip(columns["type"], columns["columns"], strict=True)):
        parts = (
            {name: key[name][row] for name in key},
            {name: source[name][row] for name in (source if type_ == "missing" else differing)},
            {name: target[name][row] for name in (target if type_ == "phantom" else differing)},
            {name: path[name][row] for name in differing if name in path},
        )
        first, *rest = (_spelled(part) if part else None for part in parts)
        yield type_, first, differing, *rest
