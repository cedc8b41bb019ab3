"""The CSV engine. It detects each file's encoding, delimiter and header, and parses its rows.

Arrow's parser is fast and tells a quoted empty cell from an unquoted one, but it accepts broken
quoting. Python's parser is strict. So Python's finds where each block ends and counts its records,
and Arrow's builds the columns.
"""

import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.util import find_spec, module_from_spec
from itertools import chain
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from recon_assets.canonical.cells import as_mask
from recon_assets.engines.account import Account, Heading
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
from recon_assets.engines.files.text import (
    count_lines,
    encoding_of,
    not_text,
    open_text,
    read_line,
    read_lines,
    split_lines,
)
from recon_assets.engines.protocol import Column, Selection
from recon_assets.engines.scanning.reader import read_ahead
from recon_assets.spec import limits
from recon_assets.spec.options import NO_HEADER, FileOptions, Options
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError

# A private instance of Python's CSV parser. Its limit of 128 KiB on a cell is a global setting, so
# raising that limit on the shared instance would affect the user's own code.
_spec = find_spec("_csv")
assert _spec, "`_csv` is part of Python"
assert _spec.loader
_csv = module_from_spec(_spec)
_spec.loader.exec_module(_csv)
_csv.field_size_limit(2**31 - 1)


_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 1 << 22
_AHEAD_CHARACTERS = 1 << 16
_KNOWN_ESCAPE = re.compile(r"""\\[\\bfnrtv0ZN'"\t\r\n,;|.]""")


@dataclass(frozen=True)
class Layout:
    """How one CSV file was saved."""

    encoding: str
    delimiter: str
    names: tuple[str | None, ...]  # None for a column with no name and, in the sample, no values
    title_rows: int
    lines_before_data: int
    heading: Heading
    looks_escaped: bool  # judged from the first lines


@dataclass(frozen=True)
class _Reading:
    """The first rows of a file, parsed with one candidate delimiter."""

    delimiter: str
    top: FirstRows
    lines_before_data: int

    def plausibility(self) -> tuple[bool, float, int, int]:
        width, body = self.top.width, self.top.body
        agreeing = sum(len(row) == width for row in body) / len(body) if body else 1
        return width > 1, agreeing, -len(self.top.titles), width


def detect_layout(file: File, options: FileOptions) -> Layout:
    """Detect whatever the options leave unset. The delimiter is chosen from the first rows."""
    encoding = options.encoding or encoding_of(file, in_rows=True)
    lines = _first_lines(file, encoding, options.header)
    readings = (_read(lines, one, options.header) for one in options.delimiter or _DELIMITERS)
    best = max(filter(None, readings), key=_Reading.plausibility, default=None)
    if best is None and _has_only_line_breaks(file, encoding):
        raise EmptyFileError(
            f"{file} is empty. Even with no rows, a CSV file needs its header row."
        )
    if best is None and (options.header or 0) > 1:
        raise InputError(f"{file} has no header in row {options.header}. Check {Options.header}.")
    if best is None:
        raise InputError(f"{file} starts with nothing but empty cells. It needs a header row.")
    top, width = best.top, best.top.width
    if any("\0" in name for name in top.header or ()):
        raise not_text(file)
    while top.body and all(len(row) > width and not row[width] for row in top.body):
        width += 1  # a delimiter ends every row but the header
    names = top.column_names(width)
    heading = heading_of(top, filter(None, names))
    return Layout(
        encoding=encoding,
        delimiter=best.delimiter,
        names=names,
        title_rows=len(top.titles),
        lines_before_data=best.lines_before_data,
        heading=heading,
        looks_escaped=_looks_escaped("".join(lines), best.delimiter),
    )


def _has_only_line_breaks(file: File, encoding: str) -> bool:
    with open_text(file, encoding) as text:
        blocks = iter(lambda: text.read(_SAMPLE_CHARACTERS), "")
        return not any(block.strip("\r\n") for block in blocks)


def _first_lines(file: File, encoding: str, header_row: int | None) -> list[str]:
    lines: list[str] = []
    size = 0
    with open_text(file, encoding) as text:
        while len(lines) < SAMPLE_ROWS + (header_row or 0) and (line := read_line(file, text)):
            if (size := size + len(line)) <= _SAMPLE_CHARACTERS:
                lines.append(line)
            elif lines or header_row == NO_HEADER:
                return lines or [line]
            else:
                raise InputError(
                    f"{file}: the first line is longer than {_SAMPLE_CHARACTERS:,} characters, "
                    "which is the limit for a header. Check that the file is CSV."
                )
    return lines


def _read(lines: list[str], delimiter: str, header_row: int | None) -> _Reading | None:
    reader = _csv.reader(lines, delimiter=delimiter)
    rows, ends = [], [0]
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    top = divide(rows, header_row)
    return _Reading(delimiter, top, ends[top.rows_before_data]) if top else None


def open_table(endpoint: Endpoint) -> GridTable:
    if not endpoint.file_options.escape:
        return CsvTable(endpoint)
    from recon_assets.engines.files.csv.escaped import EscapedTable  # most runs never need it

    return EscapedTable(endpoint)


class CsvTable(GridTable):
    """One or more CSV files, read as one table."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._layouts: dict[File, Layout] = {}
        self._seem_escaped: dict[File, None] = {}  # an ordered set
        super().__init__(endpoint)

    def describe(self, file: File) -> Sequence[Column]:
        layout = self._layouts[file] = detect_layout(file, self.options)
        self.title_rows[file], self.headings[file] = layout.title_rows, layout.heading
        if layout.looks_escaped:
            self._seem_escaped[file] = None
        if layout.encoding != "utf-8":
            self.detected[f"encoding {layout.encoding}"] = None
        if layout.delimiter != ",":
            self.detected[f"{layout.delimiter!r} between cells"] = None
        return [cell_column(name, "CSV text") for name in layout.names if name]

    def blocks(self, file: File, block_bytes: int, *, all_text: bool) -> Generator[Block]:
        blocks = read_blocks(file, self._layouts[file], block_bytes, all_text=all_text)
        with closing(blocks), closing(read_ahead(blocks)) as parsed:
            for block, looks_escaped in parsed:
                if looks_escaped:
                    self._seem_escaped[file] = None
                yield block

    def account(self, selection: Selection | None = None) -> Account:
        account = super().account(selection)
        if not (file := next(iter(self._seem_escaped), None)):
            return account
        message = (
            f"{file} seems to have backslash escapes, which were read as text. {_escape_advice()}"
        )
        return replace(account, notes=(*account.notes, Diagnostic("looks_escaped", message)))

    def hints_at_decimal_commas(self, file: File) -> bool:
        return self._layouts[file].delimiter == ";"


def read_blocks(
    file: File, layout: Layout, block_bytes: int, *, all_text: bool
) -> Generator[tuple[Block, bool]]:
    """Yield a file's data rows in blocks of about `block_bytes`, skipping empty rows.

    Each block comes with a flag that is true if it seems to have backslash escapes. With
    `all_text`, a quoted empty cell is a value, so a row of them is not empty.
    """
    # Freeing one large buffer makes glibc reuse memory for the blocks, in place of calling mmap.
    bytes(4 * block_bytes)
    with open_text(file, layout.encoding) as text:
        for _ in range(layout.lines_before_data):
            text.readline()
        line, ahead = layout.lines_before_data, deque[str]()
        while block := "".join(ahead) + read_lines(file, text, block_bytes):
            ahead.clear()
            if '"' in block:
                lines, rest = split_lines(block), _rest_of_a_cell(file, text, ahead)
                records, length, tail = _finish_last_record(file, layout, lines, rest, line)
                block += tail
            else:
                records = length = count_lines(block)
            try:
                rows, blank = _parse(layout, block)
            except pa.ArrowInvalid:
                raise _ragged(file, layout, split_lines(block), line) from None
            escaped = _looks_escaped(block, layout.delimiter)
            kept = _without_empty_rows(rows, all_text)
            yield Block(_named(file, layout, kept), records, blank + len(rows) - len(kept)), escaped
            line += length


def _rest_of_a_cell(file: File, text: TextIO, ahead: deque[str]) -> Iterator[str]:
    """Yield the next lines: in bulk while none can close a quoted cell, and then one by one.

    Lines that were read and not consumed stay in `ahead`.
    """
    while lines := read_lines(file, text, _AHEAD_CHARACTERS):
        if not _may_end_a_cell(lines):
            yield lines
            continue
        ahead.extend(split_lines(lines))
        while ahead:
            yield ahead.popleft()


def _may_end_a_cell(text: str) -> bool:
    return '"' in text.replace('""', "")


def _finish_last_record(
    file: File, layout: Layout, lines: list[str], rest: Iterator[str], line: int
) -> tuple[int, int, str]:
    """Count a block's records and lines, and read the rest of a record that the block cuts."""
    tail, length = bytearray(), len(lines)

    def more() -> Iterator[str]:
        """Yield only the lines that can close the cell, to save the parser's memory."""
        nonlocal length
        for extra in rest:
            tail.extend(extra.encode())
            length += count_lines(extra)
            if len(tail) > limits.row_bytes():
                raise limits.row_too_large(f"{file}, line {line + start + 1}: a quoted cell")
            if _may_end_a_cell(extra):
                yield extra

    reader = _csv.reader(chain(lines, more()), delimiter=layout.delimiter, strict=True)
    records = start = 0
    try:
        while (start := reader.line_num) < len(lines):
            next(reader)
            records += 1
    except _csv.Error as error:
        raise InputError(
            f"{file}, line {line + start + 1}: a quote is never closed, or text follows its end "
            f'({error}). If the file is whole, write a quote inside a quoted cell as "".'
            + _advice(layout, lines)
        ) from None
    return records, length, tail.decode()


def _parse(layout: Layout, block: str) -> tuple[pa.Table, int]:
    """Return the rows, and the number of blank lines that were skipped for their width."""
    blank = 0

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        nonlocal blank
        blank += 1
        return "error" if row.text.strip(f"{layout.delimiter} \t\x1a") else "skip"

    data = block.encode()
    if data.startswith(BOM_UTF8):  # Arrow drops one from the start of its input
        data = BOM_UTF8 + data
    places = [str(place) for place in range(len(layout.names))]
    rows = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=places),
        arrow_csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        arrow_csv.ConvertOptions(
            check_utf8=False,  # it was just encoded
            column_types=dict.fromkeys(places, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return rows, blank


def _ragged(file: File, layout: Layout, lines: list[str], line: int) -> InputError:
    reader = _csv.reader(lines, delimiter=layout.delimiter)
    width = len(layout.names)
    ragged = (row for row in reader if len(row) != width and "".join(row).strip())
    found: list[str] = next(ragged, [])
    where = f"{file}, line {line + reader.line_num}"
    if found == ["```"]:
        return InputError(
            f"{where}: this is not a row. Remove the Markdown fence around the table."
        )
    return InputError(
        f"{where}: the header has {width} cells and this row has {len(found)}, "
        f"with {layout.delimiter!r} between cells. Check that the file is whole and that "
        "cells holding that character are quoted, or name the right one with "
        f"{Options.delimiter}." + _advice(layout, lines)
    )


def _advice(layout: Layout, lines: list[str]) -> str:
    may_be_escaped = layout.delimiter == "\t" or any("\\" in line for line in lines)
    return f" {_escape_advice()}" if may_be_escaped else ""


def _escape_advice() -> str:
    option = Options.escape("backslash")
    return f"If PostgreSQL's COPY or MySQL's INTO OUTFILE wrote it, pass {option}."


def _without_empty_rows(rows: pa.Table, all_text: bool) -> pa.Table:
    filled = np.zeros(len(rows), np.bool_)
    for cells in rows.columns:
        filled |= as_mask(_filled(cells, all_text))
        if filled.all():
            return rows
    return rows.filter(filled)


def _filled(cells: pa.ChunkedArray, quoted_counts: bool = False) -> pa.ChunkedArray:
    return cells.is_valid() if quoted_counts else pc.not_equal(cells, "").fill_null(False)


def _named(file: File, layout: Layout, rows: pa.Table) -> pa.Table:
    for place, name in enumerate(layout.names):
        if name is None and pc.any(_filled(pc.utf8_trim_whitespace(rows.column(place)))).as_py():
            raise InputError(
                f"{file}: column {place + 1} has values and no name. Give it a header."
            )
    return pa.table({name: rows.column(place) for place, name in enumerate(layout.names) if name})


def _looks_escaped(text: str, delimiter: str) -> bool:
    r"""Return True if CSV text seems to use backslash escapes.

    It does if it has a cell `\N`. It also does if every backslash starts a known escape, and the
    text is tab-delimited or contains `\"`.
    """
    if "\\" not in text:
        return False
    edge = f"[^{re.escape(delimiter)}\r\n]"
    if re.search(rf"\\N(?<!{edge}\\N)(?!{edge})", text):
        return True
    return (delimiter == "\t" or '\\"' in text) and "\\" not in _KNOWN_ESCAPE.sub("", text)
