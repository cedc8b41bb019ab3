r"""Parses text with backslash escapes, as PostgreSQL's COPY and MySQL's INTO OUTFILE write it.

`\N` is NULL, and an empty cell is empty text. PostgreSQL writes a tab or a line break in a value
as `\t` or `\n`. MySQL puts a backslash before the character itself, and may quote its cells.

No CSV parser knows these rules. So each character that has a meaning is first replaced, a whole
block at a time, by a mark: a byte that UTF-8 never holds. The block is then split at the marks.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.cells import as_mask
from recon_assets.engines.files.file import File
from recon_assets.spec import limits
from recon_assets.support.errors import InputError

ADVICE = "If PostgreSQL's COPY or MySQL's INTO OUTFILE wrote it, pass --escape backslash."

# The ends of a cell and of a row, a quote around a cell, NULL, and filling that keeps the length.
CELL, ROW, EDGE, NULL, _PAD = b"\xff", b"\xfe", b"\xfd", b"\xfc", b"\xfb"
_HIDDEN = b"\xfa\xf9\xf8\xf7\xf6"  # stand for `EscapeStyle.special`, where those are data
_END = b"\xf5"  # the line `\.`, with which pg_dump ends a table
_ESCAPES = {
    b"\\b": b"\b",
    b"\\f": b"\f",
    b"\\n": b"\n",
    b"\\r": b"\r",
    b"\\t": b"\t",
    b"\\v": b"\v",
    b"\\0": b"\0",
    b"\\Z": b"\x1a",
    b"\\'": b"'",
    b"\\N": NULL,
    b"\\.": _END,
}
# Both servers would drop the backslash of any other escape, but neither writes one.
_UNKNOWN_ESCAPE = re.compile(
    rb"\\(?:[^bfnrtv0Z'N.]|\Z|(?<=[^\xff\xfe]\\)N|N[^\xff\xfe]|(?<=[^\xfe]\\)\.|\.[^\xfe])"
)
_STRAY_QUOTE = re.compile(rb"\xfd(?<=[^\xff\xfe]\xfd)[^\xff\xfe]")
_KNOWN_ESCAPE = re.compile(r"""\\[\\bfnrtv0ZN'"\t\r\n,;|.]""")


@dataclass(frozen=True)
class EscapeStyle:
    delimiter: str
    line_end: str
    enclosed: bool  # whether quotes enclose cells; otherwise they are data

    @property
    def special(self) -> bytes:
        return b'\\"\r\n' + self.delimiter.encode()

    def marked(self, text: bytes) -> bytes:
        """Mark the ends of cells and rows, and hide the same characters where they are data.

        Every byte keeps its place.
        """
        for character, hidden in zip(self.special, _HIDDEN, strict=True):
            text = text.replace(b"\\%c" % character, b"%c" % hidden + _PAD)
        if self.enclosed and len(pieces := text.split(b'"')) > 1:
            hide = bytes.maketrans(self.special[2:], _HIDDEN[2:])
            pieces[1::2] = EDGE.join(pieces[1::2]).translate(hide).split(EDGE)
            text = EDGE.join(pieces)
        text = text.replace(self.line_end.encode(), ROW.rjust(len(self.line_end), _PAD))
        return text.replace(self.delimiter.encode(), CELL)

    def unescaped(self, marked: bytes) -> bytes:
        """Replace each escape by what it stands for. Only CELL, ROW and NULL stay marked."""
        if b"\\" in marked:
            for escape, meaning in _ESCAPES.items():
                marked = marked.replace(escape, meaning)
        return marked.translate(bytes.maketrans(_HIDDEN, self.special), EDGE + _PAD)


def has_stray_quote(marked: bytes) -> bool:
    return bool(_STRAY_QUOTE.search(marked.replace(_PAD, b"")))


def looks_escaped(text: str, delimiter: str) -> bool:
    r"""Whether CSV text has a cell `\N`, or tabs or a `\"` and no backslash but in escapes."""
    if "\\" not in text:
        return False
    edge = f"[^{re.escape(delimiter)}\r\n]"
    if re.search(rf"\\N(?<!{edge}\\N)(?!{edge})", text):
        return True
    return (delimiter == "\t" or '\\"' in text) and "\\" not in _KNOWN_ESCAPE.sub("", text)


def read_rows(
    file: File, text: TextIO, dialect: EscapeStyle, *, width: int, skip: int, block_bytes: int
) -> Iterator[tuple[list[pa.Array], int]]:
    """Yield the columns of each block of rows after the first `skip`, and its count of rows.

    The count includes blank lines, which are left out unless the file has only one column.
    """
    done = 0
    for marked in _whole_rows(file, text, dialect, block_bytes):
        _check(file, marked, done)
        content = pa.array([dialect.unescaped(marked)], pa.large_binary())
        rows = pc.split_pattern(content, ROW).flatten()[max(0, skip - done) :]
        done += marked.count(ROW) + 1
        no_rows = pa.array([_END, b""] if width > 1 else [_END], rows.type)
        is_row = ~as_mask(pc.is_in(rows, no_rows))
        lists = pc.split_pattern(rows, CELL)
        widths = pc.list_value_length(lists).to_numpy()
        for ragged in np.flatnonzero(is_row & (widths != width))[:1]:
            raise InputError(
                f"{file}, row {done - len(rows) + ragged + 1}: the first row has {width} cells and "
                f"this one has {widths[ragged]}, with {dialect.delimiter!r} between cells. Check "
                "that the file is whole, or name the right character with --delimiter."
            )
        cells = lists.filter(is_row).flatten()
        cells = pc.if_else(pc.equal(cells, NULL), None, cells).cast(pa.large_string())
        yield [cells.take(np.arange(n, len(cells), width)) for n in range(width)], len(rows)


def _whole_rows(file: File, text: TextIO, dialect: EscapeStyle, size: int) -> Iterator[bytes]:
    """Yield blocks of marked rows, each without the mark that ends its last row."""
    rest = b""
    while more := text.read(max(size, min(len(rest), limits.row_bytes() - len(rest) + 1))):
        rest += more.encode()
        rows, found, _ = dialect.marked(rest).rpartition(ROW)
        if found:
            rest = rest[len(rows) + 1 :]
            yield rows.replace(_PAD, b"")
        elif len(rest) > limits.row_bytes():
            raise limits.row_too_large(f"{file}: a row")
    if rest:
        yield dialect.marked(rest).replace(_PAD, b"")


def _check(file: File, marked: bytes, rows_before: int) -> None:
    def place(offset: int) -> str:
        return f"{file}, row {rows_before + marked.count(ROW, 0, offset) + 1}"

    if unknown := _UNKNOWN_ESCAPE.search(marked):
        raise InputError(
            f"{place(unknown.start())}: a backslash starts no escape that COPY or INTO OUTFILE "
            "writes. If it is data, leave out --escape, or set `escape` for the other side alone, "
            "in a resource."
        )
    if (stray := _STRAY_QUOTE.search(marked)) or marked.count(EDGE) % 2:
        raise InputError(
            f"{place(stray.start() if stray else len(marked))}: quotes enclose the cells of this "
            "file, and here one is never closed, or is inside a cell with no backslash. Check that "
            'the file is whole. If it writes a quote as "", leave out --escape.'
        )
