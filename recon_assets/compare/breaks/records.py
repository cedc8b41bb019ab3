"""Break records, whose schema is the same for every table: each part of a row is a JSON object."""

import hashlib
from collections.abc import Mapping
from json.encoder import encode_basestring

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import values
from recon_assets.canonical.cells import Cells, Mask, joined
from recon_assets.canonical.types import Kind, Type
from recon_assets.compare.breaks.model import Breaks, BreakType
from recon_assets.compare.plan.money import money_columns, stakes_of, to_text

_TEXT, _BYTES = pa.large_string(), pa.large_binary()
PARTS = ("key", "source", "target", "path")
SHOWN_SCHEMA = pa.schema(
    {"type": _TEXT, "key": _TEXT, "columns": pa.list_(_TEXT)} | dict.fromkeys(PARTS[1:], _TEXT)
)
# `identity` and `fingerprint` come from the unmasked values, so they are never stored as they are.
RECORD_SCHEMA = pa.schema([*SHOWN_SCHEMA, ("identity", _BYTES), ("fingerprint", _BYTES)])
MONEY = "money"  # one more column, with each break's stakes, if the plan can value them


def records(breaks: Breaks) -> pa.Table:
    """Convert breaks to rows of `RECORD_SCHEMA`."""
    shown = unmasked = _shown(breaks, masked=True)
    if any(pair.sensitive for pair in breaks.plan.pairs):
        unmasked = _shown(breaks, masked=False)
    hashed = {"identity": breaks.identities(), "fingerprint": _fingerprints(unmasked)}
    table = pa.table(shown | hashed, schema=RECORD_SCHEMA)
    if not (money := money_columns(breaks.plan)):
        return table
    unpaired = breaks.of_type(BreakType.MISSING), breaks.of_type(BreakType.PHANTOM)
    stakes = stakes_of(breaks.plan, money, (breaks.source, breaks.target), breaks.differs, unpaired)
    return table.append_column(MONEY, pa.array(map(to_text, stakes), _TEXT))


def json_strings(texts: pa.Array) -> pa.Array:
    """Write each text as a JSON string, as `json.dumps` does without `ensure_ascii`."""
    return values.literals(Cells(texts.cast(_BYTES)), Type(Kind.TEXT)).cast(_TEXT)


def _shown(breaks: Breaks, *, masked: bool) -> dict[str, pa.Array]:
    """Return the columns of `SHOWN_SCHEMA`."""
    pairs, table = breaks.plan.pairs, breaks.table(masked=masked)
    texts = dict(zip(table.column_names, (c.chunk(0) for c in table.columns), strict=True))
    missing, phantom = breaks.of_type(BreakType.MISSING), breaks.of_type(BreakType.PHANTOM)
    differs = {pairs[n].name: mask for n, mask in breaks.differs.items()}
    members = {
        "key": {pairs[n].name: np.ones(len(breaks), np.bool_) for n in breaks.plan.key},
        "source": {name: mask | missing for name, mask in differs.items()},
        "target": {name: mask | phantom for name, mask in differs.items()},
        "path": {name: mask for name, mask in differs.items() if f"path.{name}" in texts},
    }
    objects = {part: _objects(texts, part, members[part]) for part in PARTS}
    return {"type": texts["type"], "columns": texts["columns"], **objects}


def _objects(texts: Mapping[str, pa.Array], part: str, members: Mapping[str, Mask]) -> pa.Array:
    """Write one part of each row as a JSON object, or as null if it has no members.

    `members` marks, for each column, the rows that it is a member in.
    """
    each = []
    for name, is_member in members.items():
        if is_member.any():
            value = json_strings(texts[f"{part}.{name}"]).fill_null("null")
            each.append(pc.if_else(is_member, joined(f", {encode_basestring(name)}: ", value), ""))
    if not each:
        return pa.nulls(len(texts["type"]), _TEXT)
    objects = pc.binary_replace_slice(joined(*each, "}"), 0, len(", "), "{")
    return pc.if_else(pc.equal(objects, "{"), None, objects)


def _fingerprints(shown: Mapping[str, pa.Array]) -> list[bytes]:
    """Hash each break's type, key and values. Cases store these, so the text must not change."""
    source, target = (shown[side].fill_null("None") for side in ("source", "target"))
    texts = joined(shown["type"], " ", shown["key"], " ", source, " ", target).cast(_BYTES)
    return [hashlib.sha256(text).digest() for text in texts.to_pylist()]
