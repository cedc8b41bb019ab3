"""Encodes a column's cells as bytes and hashes them. docs/encoding.md is the specification."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import floats
from recon_assets.canonical.arrow_types import byte_offsets
from recon_assets.canonical.cells import LARGEST_WORD, Cells, Mask, Words, as_mask, as_words
from recon_assets.canonical.digests import digest, hasher
from recon_assets.canonical.types import WORDS, Kind, Type
from recon_assets.spec.profile import Algorithm

ENCODING_VERSION = 1

CHECKSUM_PREFIX = b"\x02"  # 0 and 1 are the Merkle tree's
ESCAPE_WORD = LARGEST_WORD + 1
NULL_WORD = LARGEST_WORD + 2
NULL_LENGTH = -1
ESCAPE_LENGTH = -2
# A longer value is replaced by its digest, which limits how much a server has to concatenate.
LONGEST_INLINE = 4096


class ColumnChecksum:
    """The checksum of one column of one range.

    Fixed-width heads, variable-width bodies and escapes are hashed as three separate streams
    (lanes), so the result does not depend on where batches are cut.
    """

    def __init__(self, common: Type, algorithm: Algorithm) -> None:
        self._kind = common.kind
        self._algorithm = algorithm
        self._heads, self._bodies, self._escapes = (hasher(algorithm) for _ in range(3))

    def update(self, cells: Cells) -> None:
        if not len(cells.values):
            return
        fixed = heads(cells, self._kind)
        self._heads.update(fixed.view(np.uint8).data)
        if self._kind not in WORDS:
            self._update_bodies(cells.values, fixed.astype(np.int32))
        if cells.escapes is not None:
            nothing, line_feed = (pa.scalar(text, pa.large_binary()) for text in (b"", b"\n"))
            lines = pc.binary_join_element_wise(cells.escapes.drop_null(), nothing, line_feed)
            offsets = byte_offsets(lines)
            self._escapes.update(_data(lines)[offsets[0] : offsets[-1]])

    def digest(self) -> bytes:
        lanes = (lane.digest() for lane in (self._heads, self._bodies, self._escapes))
        return digest(self._algorithm, CHECKSUM_PREFIX, *lanes)

    def _update_bodies(self, values: pa.Array, lengths: npt.NDArray[np.int32]) -> None:
        """Hash the values straight from Arrow's buffer. NULLs and escapes have negative lengths."""
        offsets = byte_offsets(values)
        if values.null_count and np.maximum(lengths, 0).sum() != offsets[-1] - offsets[0]:
            # Arrow allows stray bytes under a null.
            self._update_bodies(values.drop_null(), lengths[lengths >= 0])
            return
        body, start = _data(values), offsets[0]
        for row in np.flatnonzero(lengths > LONGEST_INLINE):
            self._bodies.update(body[start : offsets[row]])
            start = offsets[row + 1]
            value_digest = digest(self._algorithm, bytes(body[offsets[row] : start]))
            self._bodies.update(value_digest.hex().encode())
        self._bodies.update(body[start : offsets[-1]])


def checksum_of_lanes(heads: str | None, bodies: str | None) -> bytes:
    """Return the SHA-256 checksum of a column with no escape, from its lanes' digests in hex."""
    empty = digest(Algorithm.SHA256)
    lanes = (bytes.fromhex(lane) if lane else empty for lane in (heads, bodies))
    return digest(Algorithm.SHA256, CHECKSUM_PREFIX, *lanes, empty)


def heads(cells: Cells, kind: Kind) -> npt.NDArray[np.signedinteger]:
    """Return the fixed-width part of each cell: its 64-bit word, or its length in bytes."""
    if kind not in WORDS:
        offsets = byte_offsets(cells.values)
        lengths = offsets[1:] - offsets[:-1]
        return _marked(lengths, cells, NULL_LENGTH, ESCAPE_LENGTH).astype(">i4")
    words = as_words(cells.values)
    words = floats.ieee_bits(words) if kind == Kind.FLOAT else words
    return _marked(words, cells, NULL_WORD, ESCAPE_WORD).astype(">i8")


def cells_of(heads: pa.Buffer, bodies: pa.Buffer, common: Type) -> Cells:
    """Decode cells from the bytes of their head and body lanes.

    No cell may be an escape, or longer than `LONGEST_INLINE`.
    """
    if common.kind not in WORDS:
        lengths = np.frombuffer(heads, ">i4").astype(np.int64)
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.maximum(lengths, 0).cumsum(out=offsets[1:])
        valid = _bitmap(lengths != NULL_LENGTH)
        values = pa.Array.from_buffers(
            common.storage, len(lengths), [valid, pa.py_buffer(offsets), bodies]
        )
        return Cells(values)
    words = np.frombuffer(heads, ">i8").astype(np.int64)
    valid = _bitmap(words != NULL_WORD)
    words = floats.ieee_bits(words) if common.kind == Kind.FLOAT else words  # its own inverse
    return Cells(pa.Array.from_buffers(common.storage, len(words), [valid, pa.py_buffer(words)]))


def _data(values: pa.Array) -> memoryview:
    return memoryview(values.buffers()[2] or b"").cast("B")


def _bitmap(valid: Mask) -> pa.Buffer | None:
    return None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))


def _marked(words: Words, cells: Cells, null: int, escape: int) -> Words:
    if cells.values.null_count:
        words = np.where(as_mask(cells.values.is_null()), null, words)
    if cells.escapes is not None:
        words = np.where(cells.is_escape(), escape, words)
    return words
