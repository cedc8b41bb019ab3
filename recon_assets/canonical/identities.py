"""A key as one value that no plan changes: its columns' literals, a line each."""

import json
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import values
from recon_assets.canonical.batch import Batch, Key
from recon_assets.canonical.types import Type

_LINE = pa.scalar(b"\n", pa.large_binary())


def of(rows: Batch, types: Sequence[Type]) -> list[bytes]:
    """One for each row, over as many leading columns as there are types."""
    parts = (
        values.literals(rows.cells(n), common).fill_null(b"null") for n, common in enumerate(types)
    )
    found: list[bytes] = pc.binary_join_element_wise(*parts, _LINE).to_pylist()
    return found


def texts(identity: bytes) -> list[str | None]:
    """Each column of the key, as people write it."""
    return list(map(_text, identity.split(b"\n")))


def regular_keys(identities: Sequence[bytes], types: Sequence[Type]) -> list[Key] | None:
    """The keys for an index to find. None unless each is sure to be the key that it came from."""
    spelled = list(map(texts, identities))
    if any(len(parts) != len(types) for parts in spelled):
        return None
    columns = zip(zip(*spelled, strict=True), types, strict=True)
    cells = [values.convert(pa.array(part, pa.large_string()), common) for part, common in columns]
    rows = Batch.of(dict(enumerate(cells)))
    if not rows.regular(rows.columns).all() or of(rows, types) != list(identities):
        return None
    return list(zip(*(column.values.to_pylist() for column in cells), strict=True))


def _text(literal: bytes) -> str | None:
    if literal.isdigit():
        return literal.decode()
    if literal == b"null":
        return None
    if literal.startswith(b'"'):
        literal = json.loads(literal.decode("latin-1")).encode("latin-1", "backslashreplace")
    elif literal.startswith(b"bytes:"):
        literal = b"\\x" + literal.removeprefix(b"bytes:")
    else:
        literal = re.sub(rb"^(instant|time|local|uuid|json):", b"", literal)
    return literal.decode(errors="backslashreplace")
