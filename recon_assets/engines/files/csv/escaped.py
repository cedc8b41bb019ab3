r"""Parses text with backslash escapes, as PostgreSQL's COPY and MySQL's INTO OUTFILE write it.

`\N` is NULL, and an empty cell is empty text. PostgreSQL writes a tab or a line break in a value
as `\t` or `\n`. MySQL puts a backslash before the character itself, and may quote its cells.

No CSV parser knows these rules. So each character that has a meaning is first replaced, a whole
block at a time, by a mark: a byte that UTF-8 never holds. The block is then split at the marks.
"""

import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.arrow_types import whole
from recon_assets.canonical.cells import as_mask, matching
from recon_assets.canonical.types import Kind
from recon_assets.engines.account import Account
from recon_assets.engines.files.csv.grid import (
    SAMPLE_ROWS,
    Block,
    FirstRows,
    GridTable,
    cell_column,
    divide,
    heading_of,
)
from recon_assets.engines.files.file import EmptyFileError, File
from recon_assets.engines.files.text import encoding_of, open_text, read_lines
from recon_assets.engines.protocol import Column, Field, Selection
from recon_assets.spec import limits
from recon_assets.spec.options import NO_HEADER, FileOptions, Options
from recon_assets.spec.request import Endpoint
from recon_assets.support import pulse
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError

# The ends of a cell and of a row, a quote around a cell, NULL, and padding that keeps the length.
_CELL, _ROW, _EDGE, _NULL, _PAD = b"\xff", b"\xfe", b"\xfd", b"\xfc", b"\xfb"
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
    b"\\N": _NULL,
    b"\\.": _END,
}
# Both servers would drop the backslash of any other escape, but neither writes one.
_UNKNOWN_ESCAPE = re.compile(
    rb"\\(?:[^bfnrtv0Z'N.]|\Z|(?<=[^\xff\xfe]\\)N|N[^\xff\xfe]|(?<=[^\xfe]\\)\.|\.[^\xfe])"
)
_STRAY_QUOTE = re.compile(rb"\xfd(?<=[^\xff\xfe]\xfd)[^\xff\xfe]")
_DELIMITERS = "\t,;|"
_SAMPLE_CHARACTERS = 1 << 16

_SURVEY_BYTES = 1 << 20
_HEX = r"(\\x|0x)[0-9a-fA-F]*"
_BYTES = "latin-1"  # gives each byte as one character
# MySQL's latin1: Windows-1252, with control characters for the five bytes that it leaves out.
_WINDOWS = {n: bytes([n]).decode("cp1252", "ignore") or chr(n) for n in range(0x80, 0xA0)}
_FROM_WINDOWS = {ord(character): n for n, character in _WINDOWS.items()}


@dataclass(frozen=True)
class EscapeStyle:
    """How a file ends its cells and rows, and whether it quotes its cells."""

    delimiter: str
    line_end: str
    enclosed: bool  # whether quotes enclose cells; otherwise they are data

    @property
    def special(self) -> bytes:
        return b'\\"\r\n' + self.delimiter.encode()

    def marked(self, text: bytes) -> bytes:
        """Replace the ends of cells and rows by marks, and hide escaped or quoted delimiters.

        The result has the same length, so every byte keeps its offset.
        """
        for character, hidden in zip(self.special, _HIDDEN, strict=True):
            text = text.replace(b"\\%c" % character, b"%c" % hidden + _PAD)
        if self.enclosed and len(pieces := text.split(b'"')) > 1:
            hide = bytes.maketrans(self.special[2:], _HIDDEN[2:])
            pieces[1::2] = _EDGE.join(pieces[1::2]).translate(hide).split(_EDGE)
            text = _EDGE.join(pieces)
        text = text.replace(self.line_end.encode(), _ROW.rjust(len(self.line_end), _PAD))
        return text.replace(self.delimiter.encode(), _CELL)

    def unescaped(self, marked: bytes) -> bytes:
        """Replace each escape by what it stands for. Only cell, row and NULL marks remain."""
        if b"\\" in marked:
            for escape, meaning in _ESCAPES.items():
                marked = marked.replace(escape, meaning)
        return marked.translate(bytes.maketrans(_HIDDEN, self.special), _EDGE + _PAD)


def _has_stray_quote(marked: bytes) -> bool:
    return bool(_STRAY_QUOTE.search(marked.replace(_PAD, b"")))


def _read_rows(
    file: File, text: TextIO, style: EscapeStyle, *, width: int, skip: int, block_bytes: int
) -> Iterator[tuple[list[pa.Array], int]]:
    """Yield the columns of each block of rows after the first `skip`, and its count of rows.

    The count includes blank lines, which are left out unless the file has only one column.
    """
    done = 0
    for marked in _whole_rows(file, text, style, block_bytes):
        _check(file, marked, done)
        content = pa.array([style.unescaped(marked)], pa.large_binary())
        rows = pc.split_pattern(content, _ROW).flatten()[max(0, skip - done) :]
        done += marked.count(_ROW) + 1
        no_rows = pa.array([_END, b""] if width > 1 else [_END], rows.type)
        is_row = ~as_mask(pc.is_in(rows, no_rows))
        lists = pc.split_pattern(rows, _CELL)
        widths = pc.list_value_length(lists).to_numpy()
        for ragged in np.flatnonzero(is_row & (widths != width))[:1]:
            raise InputError(
                f"{file}, row {done - len(rows) + ragged + 1}: the first row has {width} cells and "
                f"this one has {widths[ragged]}, with {style.delimiter!r} between cells. Check "
                f"that the file is whole, or name the right character with {Options.delimiter}."
            )
        cells = lists.filter(is_row).flatten()
        cells = pc.if_else(pc.equal(cells, _NULL), None, cells).cast(pa.large_string())
        yield [cells.take(np.arange(n, len(cells), width)) for n in range(width)], len(rows)


def _whole_rows(file: File, text: TextIO, style: EscapeStyle, size: int) -> Iterator[bytes]:
    """Yield blocks of marked rows, each without the mark that ends its last row."""
    rest = b""
    while more := text.read(max(size, min(len(rest), limits.row_bytes() - len(rest) + 1))):
        rest += more.encode()
        rows, found, _ = style.marked(rest).rpartition(_ROW)
        if found:
            rest = rest[len(rows) + 1 :]
            yield rows.replace(_PAD, b"")
        elif len(rest) > limits.row_bytes():
            raise limits.row_too_large(f"{file}: a row")
    if rest:
        yield style.marked(rest).replace(_PAD, b"")


def _check(file: File, marked: bytes, rows_before: int) -> None:
    def place(offset: int) -> str:
        return f"{file}, row {rows_before + marked.count(_ROW, 0, offset) + 1}"

    if unknown := _UNKNOWN_ESCAPE.search(marked):
        raise InputError(
            f"{place(unknown.start())}: a backslash starts no escape that COPY or INTO OUTFILE "
            f"writes. If it is data, leave out {Options.escape}, or set `escape` for the other "
            "side alone, in a resource."
        )
    if (stray := _STRAY_QUOTE.search(marked)) or marked.count(_EDGE) % 2:
        raise InputError(
            f"{place(stray.start() if stray else len(marked))}: quotes enclose the cells of this "
            "file, and here one is never closed, or is inside a cell with no backslash. Check that "
            f'the file is whole. If it writes a quote as "", leave out {Options.escape}.'
        )


_PLAIN = EscapeStyle("\t", "\n", enclosed=False)


@dataclass(frozen=True)
class _EscapedLayout:
    style: EscapeStyle
    top: FirstRows
    keeps_quotes: bool  # whether a column's every cell is in quotes, which are read as data

    def plausibility(self) -> tuple[bool, float, bool]:
        width, body = self.top.width, self.top.body
        agreeing = sum(len(row) == width for row in body) / len(body) if body else 1
        return width > 1, agreeing, len(body) > 1


@dataclass(frozen=True)
class _FileStart:
    """The start of a file, from which its style is detected."""

    text: bytes
    is_whole: bool
    most_rows: int

    def rows(self, style: EscapeStyle) -> list[bytes]:
        """Return the first complete rows, marked."""
        *rows, last = style.marked(self.text).split(_ROW)
        return [*rows, last][: min(self.most_rows, len(rows) + bool(last and self.is_whole))]


def _detect_layout(file: File, encoding: str, options: FileOptions) -> _EscapedLayout:
    """Choose the style under which the first rows agree best on their number of cells."""
    sample = _sample(file, encoding, options.header or 0)
    layouts = (
        _layout(sample, style, options.header)
        for delimiter in options.delimiter or _DELIMITERS
        for style in _styles(sample, delimiter)
    )
    if best := max(filter(None, layouts), key=_EscapedLayout.plausibility, default=None):
        return best
    if not sample.is_whole or sample.text.strip(b"\\.\r\n"):
        raise InputError(
            f"{file} has no header in row {options.header or 1}. Check {Options.header}."
        )
    raise EmptyFileError(f"{file} is empty. With no rows, it needs a header to have any columns.")


def _sample(file: File, encoding: str, header_row: int) -> _FileStart:
    """Read up to the end of the row after the header. Refuse a row past the size limit."""
    with open_text(file, encoding) as text:
        sample = _FileStart(b"", is_whole=False, most_rows=SAMPLE_ROWS + header_row)
        while not sample.is_whole and len(sample.rows(_PLAIN)) <= max(1, header_row):
            if len(sample.text) > limits.row_bytes():
                raise limits.row_too_large(f"{file}: a row")
            more = text.read(size := max(_SAMPLE_CHARACTERS, len(sample.text) // 4))
            sample = replace(sample, text=sample.text + more.encode(), is_whole=len(more) < size)
    return sample


def _styles(sample: _FileStart, delimiter: str) -> Iterator[EscapeStyle]:
    """Yield the styles that the sample allows, the likeliest first."""
    plain = replace(_PLAIN, delimiter=delimiter)
    # MySQL escapes only the first character of a line end, so a value may hold the other.
    with_cr = [row.endswith(b"\r") for row in replace(sample, is_whole=False).rows(plain)]
    line_ends = ["\n"] if not any(with_cr) else ["\r\n"] if all(with_cr) else ["\n", "\r\n"]
    for line_end in line_ends:
        bare = replace(plain, line_end=line_end)
        enclosed = replace(bare, enclosed=True)
        rows = sample.rows(enclosed)
        if not any(_EDGE in row for row in rows) or any(map(_has_stray_quote, rows)):
            yield bare
            continue
        # Only a writer that quotes its cells escapes a quote. MySQL quotes either every cell of a
        # column or none. With tabs, the default of both servers, every column must be quoted.
        quoted = _quoted_columns(rows)
        by_column = all(quoted) and len(quoted) > 1 if delimiter == "\t" else None not in quoted
        is_evident = by_column or b'\\"' in sample.text.replace(b"\\\\", b"")
        yield from (enclosed, bare) if is_evident else (bare, enclosed)


def _quoted_columns(rows: list[bytes]) -> list[bool | None]:
    """Return whether each column is in quotes, or None where only some of its cells are."""
    columns = zip(*(row.split(_CELL) for row in rows[len(rows) > 1 :]), strict=False)  # no header
    forms = ({c.startswith(_EDGE) for c in cells if not c.startswith(b"\\N")} for cells in columns)
    return [form.pop() if len(form) == 1 else None for form in forms if form]


def _layout(
    sample: _FileStart, style: EscapeStyle, header_row: int | None
) -> _EscapedLayout | None:
    rows = [
        [
            cell.decode(errors="replace")
            for cell in style.unescaped(row).replace(_NULL, b"\\N").split(_CELL)
        ]
        for row in sample.rows(style)
        if not row.startswith(b"\\.")
    ]
    top = divide(rows, header_row)
    if not top and rows and header_row == NO_HEADER:  # every cell is empty text
        top = FirstRows((), None, rows, is_guess=False)
    if not top:
        return None
    quoted = _quoted_columns(sample.rows(replace(style, enclosed=True)))
    return _EscapedLayout(style, top, keeps_quotes=not style.enclosed and any(quoted))


@dataclass(frozen=True)
class _EscapedFormat:
    style: EscapeStyle
    encoding: str | None  # None if each column has its own encoding
    names: Sequence[str]
    rows_before_data: int


@dataclass(frozen=True)
class _Contents:
    """What a full read found in the columns of a file."""

    not_utf8: set[str]
    hex: set[str]  # columns that are mostly hex, which is how PostgreSQL writes binary values


class EscapedTable(GridTable):
    """One or more files with backslash escapes, read as one table."""

    empty_is_null = False

    def __init__(self, endpoint: Endpoint) -> None:
        self._formats: dict[File, _EscapedFormat] = {}
        self._contents = cache(self._survey)
        self._has_nulls = self._has_empty_cells = False
        super().__init__(endpoint)

    def describe(self, file: File) -> Sequence[Column]:
        encoding = self.options.encoding or encoding_of(file, in_rows=True)
        is_mixed = not self.options.encoding and _has_bytes_by_column(file, encoding)
        layout = _detect_layout(file, _BYTES if is_mixed else encoding, self.options)
        top, style = layout.top, layout.style
        if is_mixed and top.header:
            top = replace(top, header=[_decoded(name, _is_utf8(name)) for name in top.header])
        names = [name or f"column_{n + 1}" for n, name in enumerate(top.column_names(top.width))]
        self._formats[file] = _EscapedFormat(
            style, None if is_mixed else encoding, names, top.rows_before_data
        )
        self.title_rows[file], self.headings[file] = len(top.titles), heading_of(top, names)
        detected = {
            f"encoding {encoding}": encoding != "utf-8" and not is_mixed,
            f"{style.delimiter!r} between cells": style.delimiter != "\t",
            "CRLF at the end of each row": style.line_end != "\n",
            "quotes around cells": style.enclosed,
            "quotes as part of the cells that they surround": layout.keeps_quotes,
        }
        self.detected |= {how: None for how, applies in detected.items() if applies}
        return [cell_column(name, "CSV text") for name in names]

    def blocks(self, file: File, block_bytes: int, *, all_text: bool) -> Generator[Block]:
        for columns, records in self._stored_cells(file, block_bytes):
            if not self._formats[file].encoding:
                not_utf8 = self._contents(file).not_utf8
                for name, cells in columns.items():
                    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
                        decode = partial(_decoded, is_utf8=name not in not_utf8)
                        columns[name] = _each(cells, decode, cells.type)
            for cells in () if self._has_nulls else columns.values():
                self._has_nulls |= bool(cells.null_count)
                self._has_empty_cells |= bool(pc.any(pc.equal(cells, "")).as_py())
            rows = pa.table(columns)
            yield Block(rows, records, records - len(rows))

    def account(self, selection: Selection | None = None) -> Account:
        """Add a note if the file may be ordinary CSV, since the option applies to both sides."""
        account = super().account(selection)
        if self._has_nulls or not self._has_empty_cells:
            return account
        message = (
            f"no cell is `\\N`, and empty cells were read as empty text, under {Options.escape}. "
            "If this side is ordinary CSV, set `escape` for the other side alone, in a resource."
        )
        return replace(account, notes=(*account.notes, Diagnostic("file_format", message)))

    def cells(self, file: File, block: Block, field: Field, plain: pa.Array) -> pa.Array:
        """Return a column's stored bytes if the other side is binary, unless they are hex."""
        name, kind, encoding = field.column.name, field.common.kind, self._formats[file].encoding
        if kind == Kind.TEXT and not encoding and name in self._contents(file).not_utf8:
            self.detected[f"encoding windows-1252 in {name}"] = None
        if kind not in (Kind.BINARY, Kind.UUID) or field.rule.binary:
            return plain
        contents = self._contents(file)
        if name in contents.hex or (kind == Kind.UUID and name not in contents.not_utf8):
            return plain
        self.detected[f"raw bytes in {name}"] = None
        own = encoding or (None if name in contents.not_utf8 else "utf-8")
        return _each(whole(block.rows[name]), partial(_encoded, encoding=own), pa.large_binary())

    def _stored_cells(self, file: File, size: int) -> Iterator[tuple[dict[str, pa.Array], int]]:
        saved = self._formats[file]
        with open_text(file, saved.encoding or _BYTES) as text:
            width, skip = len(saved.names), saved.rows_before_data
            blocks = _read_rows(file, text, saved.style, width=width, skip=skip, block_bytes=size)
            for columns, records in blocks:
                yield dict(zip(saved.names, columns, strict=True)), records

    def _survey(self, file: File) -> _Contents:
        not_utf8, votes = set(), Counter[str]()
        for columns, _ in self._stored_cells(file, _SURVEY_BYTES):
            pulse.beat()
            for name, cells in columns.items():
                filled = cells.drop_null()
                votes[name] += 2 * int(matching(filled, _HEX).sum()) - len(filled)
                if not self._formats[file].encoding:
                    high = filled.filter(pc.invert(pc.string_is_ascii(filled))).to_pylist()
                    if not all(map(_is_utf8, high)):
                        not_utf8.add(name)
        return _Contents(not_utf8, {name for name, lead in votes.items() if lead >= 0})


def _has_bytes_by_column(file: File, encoding: str) -> bool:
    """Return True if the columns must be decoded one by one, as the file is not all UTF-8.

    MySQL writes each column in its own character set, and binary values as they are. No sample
    shows that, since the first such value can be in any row.
    """
    if encoding != "utf-8":
        return encoding == "windows-1252"
    with open_text(file, _BYTES) as text:
        blocks = iter(partial(read_lines, file, text, _SURVEY_BYTES), "")
        return not all(block.isascii() or _is_utf8(block) for block in blocks)


def _is_utf8(stored: str) -> bool:
    try:
        stored.encode(_BYTES).decode()
    except UnicodeDecodeError:
        return False
    return True


def _decoded(stored: str, is_utf8: bool) -> str:
    return stored.encode(_BYTES).decode() if is_utf8 else stored.translate(_WINDOWS)


def _encoded(text: str, encoding: str | None) -> bytes:
    return text.encode(encoding) if encoding else text.translate(_FROM_WINDOWS).encode(_BYTES)


def _each(cells: pa.Array, change: Callable[[str], str | bytes], arrow: pa.DataType) -> pa.Array:
    return pa.array([None if cell is None else change(cell) for cell in cells.to_pylist()], arrow)
