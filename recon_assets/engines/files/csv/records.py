"""Parses the rows of a CSV file into Arrow text columns.

Arrow's parser is fast and tells `""` from an empty cell, but accepts broken quoting. Python's is
strict. So Python's finds where each block ends and counts its records, and Arrow's builds the
columns.
"""

from codecs import BOM_UTF8
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from recon_assets.canonical.cells import as_mask
from recon_assets.engines.files.csv import csv_parser, escapes
from recon_assets.engines.files.csv.layout import Layout
from recon_assets.engines.files.file import File
from recon_assets.engines.files.grid import Block
from recon_assets.engines.files.text import count_lines, open_text, read_lines, split_lines
from recon_assets.spec import limits
from recon_assets.support.errors import InputError

_AHEAD_CHARACTERS = 1 << 16


def read_blocks(
    file: File, layout: Layout, block_bytes: int, *, all_text: bool
) -> Generator[tuple[Block, bool]]:
    """Yield a file's data rows in blocks of about `block_bytes`, skipping empty rows.

    Each comes with whether it seems to have backslash escapes.
    With `all_text`, `""` is a value in every column, so a row of them does not count as empty.
    """
    # Once a larger block has been freed, glibc reuses memory where it would ask the kernel anew.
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
            escaped = escapes.looks_escaped(block, layout.delimiter)
            kept = _without_empty_rows(rows, all_text)
            yield Block(_named(file, layout, kept), records, blank + len(rows) - len(kept)), escaped
            line += length


def _rest_of_a_cell(file: File, text: TextIO, ahead: deque[str]) -> Iterator[str]:
    """Yield further lines: in bulk while none can close a quoted cell, and else one by one.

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
    """Return the counts of records and of lines, and the rest of a record cut in mid-cell."""
    tail, length = bytearray(), len(lines)

    def more() -> Iterator[str]:
        """Yield only lines that can close the cell, as the parser holds 4 bytes a character."""
        nonlocal length
        for extra in rest:
            tail.extend(extra.encode())
            length += count_lines(extra)
            if len(tail) > limits.row_bytes():
                raise limits.row_too_large(f"{file}, line {line + start + 1}: a quoted cell")
            if _may_end_a_cell(extra):
                yield extra

    reader = csv_parser.reader(chain(lines, more()), delimiter=layout.delimiter, strict=True)
    records = start = 0
    try:
        while (start := reader.line_num) < len(lines):
            next(reader)
            records += 1
    except csv_parser.Error as error:
        raise InputError(
            f"{file}, line {line + start + 1}: a quote is never closed, or text follows its end "
            f'({error}). If the file is whole, write a quote inside a quoted cell as "".'
            + _advice(layout, lines)
        ) from None
    return records, length, tail.decode()


def _parse(layout: Layout, block: str) -> tuple[pa.Table, int]:
    """Return the rows, and the number of blank lines of another width that were skipped."""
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
    reader = csv_parser.reader(lines, delimiter=layout.delimiter)
    width = len(layout.names)
    ragged = (row for row in reader if len(row) != width and "".join(row).strip())
    found: list[str] = next(ragged, [])
    where = f"{file}, line {line + reader.line_num}"
    if found == ["```"]:
        return InputError(f"{where}: this is no row. Remove the Markdown fence around the table.")
    return InputError(
        f"{where}: the header has {width} cells and this row has {len(found)}, "
        f"with {layout.delimiter!r} between cells. Check that the file is whole and that "
        "cells holding that character are quoted, or name the right one with --delimiter."
        + _advice(layout, lines)
    )


def _advice(layout: Layout, lines: list[str]) -> str:
    may_be_escaped = layout.delimiter == "\t" or any("\\" in line for line in lines)
    return f" {escapes.ADVICE}" if may_be_escaped else ""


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
