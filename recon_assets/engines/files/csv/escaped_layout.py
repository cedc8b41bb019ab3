"""Detects how a file with backslash escapes ends its cells and rows, and where its data starts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from recon_assets.engines.files.csv.escapes import (
    CELL,
    EDGE,
    NULL,
    ROW,
    EscapeStyle,
    has_stray_quote,
)
from recon_assets.engines.files.file import EmptyFileError, File
from recon_assets.engines.files.header import SAMPLE_ROWS, FirstRows, divide
from recon_assets.engines.files.text import open_text
from recon_assets.spec import limits
from recon_assets.spec.request import NO_HEADER, FileOptions
from recon_assets.support.errors import InputError

_DELIMITERS = "\t,;|"
_SAMPLE_CHARACTERS = 1 << 16
_PLAIN = EscapeStyle("\t", "\n", enclosed=False)


@dataclass(frozen=True)
class EscapedLayout:
    dialect: EscapeStyle
    top: FirstRows
    keeps_quotes: bool  # whether a column's every cell is in quotes, which are read as data

    def plausibility(self) -> tuple[bool, float, bool]:
        width, body = self.top.width, self.top.body
        agreeing = sum(len(row) == width for row in body) / len(body) if body else 1
        return width > 1, agreeing, len(body) > 1


@dataclass(frozen=True)
class _FirstRows:
    text: bytes
    is_whole: bool
    most_rows: int

    def rows(self, dialect: EscapeStyle) -> list[bytes]:
        """Return the first rows, marked, and never one that is cut short."""
        *rows, last = dialect.marked(self.text).split(ROW)
        return [*rows, last][: min(self.most_rows, len(rows) + bool(last and self.is_whole))]


def detect_escaped_layout(file: File, encoding: str, options: FileOptions) -> EscapedLayout:
    """Choose the dialect under which the first rows are most alike in their number of cells."""
    sample = _sample(file, encoding, options.header or 0)
    layouts = (
        _layout(sample, dialect, options.header)
        for delimiter in options.delimiter or _DELIMITERS
        for dialect in _dialects(sample, delimiter)
    )
    if best := max(filter(None, layouts), key=EscapedLayout.plausibility, default=None):
        return best
    if not sample.is_whole or sample.text.strip(b"\\.\r\n"):
        raise InputError(f"{file} has no header in row {options.header or 1}. Check --header.")
    raise EmptyFileError(f"{file} is empty. With no rows, it needs a header to have any columns.")


def _sample(file: File, encoding: str, header_row: int) -> _FirstRows:
    """Read until the header's row and the one after it are whole, within the limit for a row."""
    with open_text(file, encoding) as text:
        sample = _FirstRows(b"", is_whole=False, most_rows=SAMPLE_ROWS + header_row)
        while not sample.is_whole and len(sample.rows(_PLAIN)) <= max(1, header_row):
            if len(sample.text) > limits.row_bytes():
                raise limits.row_too_large(f"{file}: a row")
            more = text.read(size := max(_SAMPLE_CHARACTERS, len(sample.text) // 4))
            sample = replace(sample, text=sample.text + more.encode(), is_whole=len(more) < size)
    return sample


def _dialects(sample: _FirstRows, delimiter: str) -> Iterator[EscapeStyle]:
    """Yield the dialects that the sample allows, the likeliest first."""
    plain = replace(_PLAIN, delimiter=delimiter)
    # MySQL escapes only the first character of a line end, so a value may hold the other.
    with_cr = [row.endswith(b"\r") for row in replace(sample, is_whole=False).rows(plain)]
    line_ends = ["\n"] if not any(with_cr) else ["\r\n"] if all(with_cr) else ["\n", "\r\n"]
    for line_end in line_ends:
        bare = replace(plain, line_end=line_end)
        enclosed = replace(bare, enclosed=True)
        rows = sample.rows(enclosed)
        if not any(EDGE in row for row in rows) or any(map(has_stray_quote, rows)):
            yield bare
            continue
        # Only a writer that encloses cells escapes a quote. MySQL encloses all of a column or none
        # of it. Between tabs, the default of both servers, it takes every column to tell.
        quoted = _quoted_columns(rows)
        by_column = all(quoted) and len(quoted) > 1 if delimiter == "\t" else None not in quoted
        is_evident = by_column or b'\\"' in sample.text.replace(b"\\\\", b"")
        yield from (enclosed, bare) if is_evident else (bare, enclosed)


def _quoted_columns(rows: list[bytes]) -> list[bool | None]:
    """Return whether each column is in quotes, or None where only some of its cells are."""
    columns = zip(*(row.split(CELL) for row in rows[len(rows) > 1 :]), strict=False)  # no header
    forms = ({c.startswith(EDGE) for c in cells if not c.startswith(b"\\N")} for cells in columns)
    return [form.pop() if len(form) == 1 else None for form in forms if form]


def _layout(
    sample: _FirstRows, dialect: EscapeStyle, header_row: int | None
) -> EscapedLayout | None:
    rows = [
        [
            cell.decode(errors="replace")
            for cell in dialect.unescaped(row).replace(NULL, b"\\N").split(CELL)
        ]
        for row in sample.rows(dialect)
        if not row.startswith(b"\\.")
    ]
    top = divide(rows, header_row)
    if not top and rows and header_row == NO_HEADER:  # every cell is empty text
        top = FirstRows((), None, rows, is_guess=False)
    if not top:
        return None
    quoted = _quoted_columns(sample.rows(replace(dialect, enclosed=True)))
    return EscapedLayout(dialect, top, keeps_quotes=not dialect.enclosed and any(quoted))
