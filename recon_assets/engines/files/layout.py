"""Where a file's header is, and what separates a CSV file's cells."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from recon_assets.engines.files.file import File
from recon_assets.engines.files.text import detect_encoding, open_text
from recon_assets.errors import InputError
from recon_assets.spec.request import FileOptions

_DELIMITERS = ",;\t|"
SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 1 << 22

csv.field_size_limit(2**31 - 1)  # the default refuses a cell of 128 KiB


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    names: tuple[str | None, ...]  # None for a column with no name and, in the sample, no values
    title_rows: int
    lines_before_data: int


@dataclass(frozen=True)
class _Reading:
    """The start of a file as one delimiter would have it."""

    delimiter: str
    rows: list[list[str]]
    header: int
    header_end: int  # in lines

    @property
    def body(self) -> list[list[str]]:
        return [row for row in self.rows[self.header + 1 :] if _filled(row)]

    def plausibility(self) -> tuple[bool, float, int, int]:
        width, body = len(self.rows[self.header]), self.body
        agreeing = sum(len(row) == width for row in body) / len(body) if body else 1
        return width > 1, agreeing, -self.header, width


def detect_layout(file: File, options: FileOptions) -> Layout:
    encoding = options.encoding or detect_encoding(file)
    with open_text(file, encoding) as text:
        lines = list(islice(text.readlines(_SAMPLE_CHARACTERS), SAMPLE_ROWS))
    readings = [_read(lines, delimiter) for delimiter in options.delimiter or _DELIMITERS]
    best = max(filter(None, readings), key=_Reading.plausibility, default=None)
    if best is None:
        raise InputError(f"{file} is empty. Even with no rows, a CSV file needs its header row.")
    header, body = best.rows[best.header], best.body
    if any("\0" in name for name in header):
        raise InputError(
            f"{file} is not in a format that Recon reads. Export it as CSV or Parquet."
        )
    while body and all(len(row) > len(header) and not row[len(header)] for row in body):
        header = [*header, ""]  # a delimiter ends every row but the header
    names = column_names(header, body)
    return Layout(encoding, best.delimiter, names, best.header, best.header_end)


def column_names(header: Sequence[str], body: Sequence[Sequence[str]]) -> tuple[str | None, ...]:
    return tuple(
        name if name.strip() else f"column_{place + 1}" if _has_values(body, place) else None
        for place, name in enumerate(header)
    )


def _read(lines: Sequence[str], delimiter: str) -> _Reading | None:
    reader = csv.reader(lines, delimiter=delimiter)
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    header = find_header(rows)
    return None if header is None else _Reading(delimiter, rows, header, ends[header])


def find_header(rows: list[list[str]]) -> int | None:
    filled = [row for row in rows if _filled(row)]
    if not filled:
        return None
    widths = Counter(map(len, filled))
    width = max(widths, key=lambda width: (widths[width], width))
    usual = [row for row in filled if len(row) == width]
    used = [place for place in range(width) if _has_values(usual, place)]
    candidates = (n for n, row in enumerate(rows) if not _is_title(row, rows[n + 1 : n + 2], used))
    return next(candidates, rows.index(filled[0]))


def _is_title(row: list[str], following: list[list[str]], used: Sequence[int]) -> bool:
    """A row above the header fills at most half of the columns, or has an empty row under it."""
    filled = _filled(row)
    if not filled:
        return True
    if filled >= len(used) or not _has_values([row], used[0]):  # a header over an unnamed index
        return False
    return 2 * filled <= len(used) or (bool(following) and not _filled(following[0]))


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _has_values(rows: Sequence[Sequence[str]], place: int) -> bool:
    return any(place < len(row) and row[place].strip() for row in rows)
