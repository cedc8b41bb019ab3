"""Detects the layout of a CSV file: its encoding, its delimiter and where its data starts."""

from dataclasses import dataclass

from recon_assets.engines.account import Heading
from recon_assets.engines.files.csv import csv_parser, escapes
from recon_assets.engines.files.file import EmptyFileError, File
from recon_assets.engines.files.header import SAMPLE_ROWS, FirstRows, divide, heading_of
from recon_assets.engines.files.text import detect_encoding, open_text, read_line
from recon_assets.spec.request import NO_HEADER, FileOptions
from recon_assets.support.errors import InputError

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 1 << 22


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    names: tuple[str | None, ...]  # None for a column with no name and, in the sample, no values
    title_rows: int
    lines_before_data: int
    heading: Heading
    looks_escaped: bool  # in its first lines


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
    encoding = options.encoding or detect_encoding(file, in_rows=True)
    lines = _first_lines(file, encoding, options.header)
    readings = (_read(lines, one, options.header) for one in options.delimiter or _DELIMITERS)
    best = max(filter(None, readings), key=_Reading.plausibility, default=None)
    if best is None and _has_only_line_breaks(file, encoding):
        raise EmptyFileError(
            f"{file} is empty. Even with no rows, a CSV file needs its header row."
        )
    if best is None and (options.header or 0) > 1:
        raise InputError(f"{file} has no header in row {options.header}. Check --header.")
    if best is None:
        raise InputError(f"{file} starts with nothing but empty cells. It needs a header row.")
    top, width = best.top, best.top.width
    if any("\0" in name for name in top.header or ()):
        raise InputError(
            f"{file} is not in a format that Recon reads. Export it as CSV or Parquet."
        )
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
        looks_escaped=escapes.looks_escaped("".join(lines), best.delimiter),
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
    reader = csv_parser.reader(lines, delimiter=delimiter)
    rows, ends = [], [0]
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    top = divide(rows, header_row)
    return _Reading(delimiter, top, ends[top.rows_before_data]) if top else None
