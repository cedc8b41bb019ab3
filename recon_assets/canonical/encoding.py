"""How a column's cells become bytes and one checksum. docs/encoding.md is the specification."""

import numpy as np
import pyarrow as pa

from recon_assets.canonical import floats
from recon_assets.canonical.cells import LARGEST_WORD, Cells, Words, as_mask, as_words
from recon_assets.canonical.digests import digest, hasher
from recon_assets.canonical.types import WORDS, Kind, Type
from recon_assets.spec.request import Algorithm

ENCODING_VERSION = 1

CHECKSUM_PREFIX = b"\x02"  # 0 and 1 are the Merkle tree's
ESCAPE_WORD = LARGEST_WORD + 1
NULL_WORD = LARGEST_WORD + 2
NULL_LENGTH = -1
ESCAPE_LENGTH = -2
LONGEST_INLINE = 4096  # a longer value stands as its digest, which bounds what a server joins up


class ColumnChecksum:
    """Hashes one column of one range in three lanes, so that batches can be cut anywhere."""

    def __init__(self, common: Type, algorithm: Algorithm) -> None:
        self._kind = common.kind
        self._algorithm = algorithm
        self._heads, self._bodies, self._escapes = (hasher(algorithm) for _ in range(3))

    def update(self, cells: Cells) -> None:
        if not len(cells.values):
            return
        if self._kind in WORDS:
            words = as_words(cells.values)
            words = floats.ieee_bits(words) if self._kind == Kind.FLOAT else words
            heads = _marked(words, cells, NULL_WORD, ESCAPE_WORD).astype(">i8")
        else:
            lengths = self._update_bodies(cells.values)
            heads = _marked(lengths, cells, NULL_LENGTH, ESCAPE_LENGTH).astype(">i4")
        self._heads.update(heads.view(np.uint8).data)
        if cells.escapes is not None:
            literals = cells.escapes.drop_null().to_pylist()
            self._escapes.update(b"\n".join([*literals, b""]))

    def digest(self) -> bytes:
        lanes = (lane.digest() for lane in (self._heads, self._bodies, self._escapes))
        return digest(self._algorithm, CHECKSUM_PREFIX, *lanes)

    def _update_bodies(self, values: pa.Array) -> Words:
        """Hash the values straight from Arrow's buffer, and return their lengths."""
        _, offsets_buffer, data = values.buffers()
        offsets = np.frombuffer(offsets_buffer, np.int64, len(values) + 1, 8 * values.offset)
        lengths = np.diff(offsets)
        if values.null_count and lengths[as_mask(values.is_null())].any():
            self._update_bodies(values.drop_null())  # Arrow allows stray bytes under a null
            return lengths
        body, start = memoryview(data or b"").cast("B"), offsets[0]
        for row in np.flatnonzero(lengths > LONGEST_INLINE):
            self._bodies.update(body[start : offsets[row]])
            start = offsets[row + 1]
            stand_in = digest(self._algorithm, bytes(body[offsets[row] : start]))
            self._bodies.update(stand_in.hex().encode())
        self._bodies.update(body[start : offsets[-1]])
        return lengths


def _marked(heads: Words, cells: Cells, null: int, escape: int) -> Words:
    if cells.values.null_count:
        heads = np.where(as_mask(cells.values.is_null()), null, heads)
    if cells.escapes is not None:
        heads = np.where(as_mask(cells.escapes.is_valid()), escape, heads)
    return heads
