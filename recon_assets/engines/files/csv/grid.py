"""Tables of untyped cells under a header, as in CSV and spreadsheets, and finding that header."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.arrow_types import whole
from recon_assets.canonical.types import ANY_KIND, UNDECLARED_TEXT
from recon_assets.engines.account import Account, Heading, TextRow, is_number_or_date
from recon_assets.engines.files.conventions import LocaleFormats
from recon_assets.engines.files.file import File
from recon_assets.engines.files.table import FileTable
from recon_assets.engines.protocol import Column, Field, Selection
from recon_assets.spec.options import NO_HEADER, Options
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic, counted

SAMPLE_ROWS = 200
_TYPE_SAMPLE_ROWS = 10
_NULL_MARKERS = {"", "-", "?", "\\n", "n/a", "na", "nan", "nil", "none", "null", "unknown"}

TextRows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class FirstRows:
    """The first rows of one file, divided into titles, a header and data."""

    titles: TextRows
    header: Sequence[str] | None
    body: TextRows  # without blank rows
    is_guess: bool

    @property
    def rows_before_data(self) -> int:
        return len(self.titles) + (self.header is not None)

    @property
    def width(self) -> int:
        return len(self.body[0] if self.header is None else self.header)

    def column_names(self, width: int) -> tuple[str | None, ...]:
        """Return the names. An unnamed column is `column_N`, or None if it has no values."""
        given = [*(self.header or ()), *[""] * width][:width]
        return tuple(
            name
            if name.strip()
            else f"column_{place + 1}"
            if self.header is None or _has_values(self.body, place)
            else None
            for place, name in enumerate(given)
        )


def divide(rows: TextRows, header_row: int | None) -> FirstRows | None:
    """Split the rows at the header that the user gave, or else at the likeliest one.

    Return None if there are only blank rows from that header on.
    """
    filled = [number for number, row in enumerate(rows) if _filled(row)]
    if header_row is None:
        place = _likely_header(rows) if filled else None
    else:
        place = next((number for number in filled if number >= header_row - 1), None)
    if place is None:
        return None
    if header_row == NO_HEADER:
        return FirstRows((), None, [rows[number] for number in filled], is_guess=False)
    body = [rows[number] for number in filled if number > place]
    return FirstRows(rows[:place], rows[place], body, is_guess=header_row is None)


def heading_of(top: FirstRows, columns: Iterable[str]) -> Heading:
    """Build one file's `Heading`. It keeps the header and titles, and none of the data rows."""
    if top.header is None or not top.is_guess:
        return Heading(tuple(columns), is_positional=top.header is None)
    typed = [place for place in range(top.width) if _holds_numbers_or_dates(top.body, place)]
    above = [top.header[place] for place in typed if not _is_null(top.header[place])]
    titles = [_trimmed(row) for row in top.titles if _filled(row)]
    like_data = (
        _trimmed(row)
        for row in top.titles
        if len(row) == top.width and any(is_number_or_date(row[place]) for place in typed)
    )
    return Heading(
        tuple(columns),
        is_evident=bool(above) and not any(map(is_number_or_date, above)),
        headers=(_trimmed(top.header),),
        titles=tuple(titles),
        titles_like_data=tuple(like_data),
    )


def combined(headings: Sequence[Heading]) -> Heading:
    """Merge the headings of several files.

    The header is evident if it is evident in any one file, or if every file starts with the same
    row and that row holds no number or date.
    """
    headers = tuple(row for one in headings for row in one.headers)
    repeats = len(headers) > 1 == len(set(headers)) and not any(map(is_number_or_date, headers[0]))
    return Heading(
        headings[0].columns,
        headings[0].is_positional,
        is_evident=repeats or any(one.is_evident for one in headings),
        headers=headers,
        titles=tuple(row for one in headings for row in one.titles),
        titles_like_data=tuple(row for one in headings for row in one.titles_like_data),
    )


def _likely_header(rows: TextRows) -> int:
    filled = [row for row in rows if _filled(row)]
    widths = Counter(map(len, filled))
    width = max(widths, key=lambda width: (widths[width], width))
    usual = [row for row in filled if len(row) == width]
    used = [place for place in range(width) if _has_values(usual, place)]
    candidates = (n for n, row in enumerate(rows) if not _is_title(row, rows[n + 1 : n + 2], used))
    return next(candidates, rows.index(filled[0]))


def _is_title(row: Sequence[str], following: TextRows, used: Sequence[int]) -> bool:
    """Whether a row looks like a title above the header.

    A title fills at most half of the used columns, or fills only some and has an empty row under
    it.
    """
    filled = _filled(row)
    if not filled:
        return True
    if filled >= len(used) or not _has_values([row], used[0]):  # a header over an unnamed index
        return False
    return 2 * filled <= len(used) or (bool(following) and not _filled(following[0]))


def _holds_numbers_or_dates(rows: TextRows, place: int) -> bool:
    cells = (row[place] for row in rows[:_TYPE_SAMPLE_ROWS] if place < len(row))
    values = [cell for cell in cells if not _is_null(cell)]
    return bool(values) and all(map(is_number_or_date, values))


def _is_null(cell: str) -> bool:
    return cell.strip().lower() in _NULL_MARKERS


def _trimmed(row: Sequence[str]) -> TextRow:
    last = max(place for place, cell in enumerate(row) if cell)
    return tuple(row[: last + 1])


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _has_values(rows: TextRows, place: int) -> bool:
    return any(place < len(row) and row[place].strip() for row in rows)


@dataclass(frozen=True)
class Block:
    """Some consecutive rows of a file, as text."""

    rows: pa.Table  # the text as it was written, perhaps in a locale's format
    records: int  # counted before parsing, empty records included
    skipped: int
    typed: pa.Table | None = None  # a spreadsheet's non-text cells, which are NULL in `rows`


def cell_column(name: str, native: str) -> Column:
    """Return a column of untyped cells."""
    return Column(name, UNDECLARED_TEXT, native, locale_kinds=ANY_KIND)


class GridTable(FileTable):
    """A table of untyped cells. Each column is read as the kind that the other side has."""

    empty_is_null = True  # whether an empty cell is NULL in a column that is not text
    has_typed_cells = False

    def __init__(self, endpoint: Endpoint) -> None:
        self.options = endpoint.file_options
        self.detected: dict[str, None] = {}  # an ordered set
        self.title_rows: dict[File, int] = {}
        self.headings: dict[File, Heading] = {}
        self._rows: dict[File, int] = {}
        self._skipped: dict[File, int] = {}
        super().__init__(endpoint)

    @abstractmethod
    def blocks(self, file: File, block_bytes: int, *, all_text: bool) -> Generator[Block]: ...

    def hints_at_decimal_commas(self, file: File) -> bool:
        return False

    @property
    def commas_likely(self) -> bool:
        return any(map(self.hints_at_decimal_commas, self.headings))

    def cells(self, file: File, block: Block, field: Field, plain: pa.Array) -> pa.Array:
        """Return a field's cells, given their text with numbers and dates in the plain format."""
        if block.typed is None:
            return plain
        return pc.coalesce(whole(block.typed[field.column.name]), plain)

    def advice_on_header(self, file: File) -> str:
        heading = self.headings[file]
        cells = (cell for row in heading.headers for cell in row)
        if heading.is_evident or not any(c == "\\N" or is_number_or_date(c) for c in cells):
            return ""
        return f"If its first row is data, pass {Options.header('none')}."

    def count(self, file: File) -> int:
        return self._rows[file]

    def read(
        self, file: File, fields: Sequence[Field], batch_bytes: int
    ) -> Iterator[Sequence[pa.Array]]:
        formats = LocaleFormats(fields, empty_is_null=self.empty_is_null)
        all_text = all(field.common.holds_empty_text for field in fields)
        blocks = partial(self.blocks, file, batch_bytes, all_text=all_text)
        records = skipped = 0
        for block in self._with_formats_settled(file, blocks, formats):
            records += block.records
            skipped += block.skipped
            if len(block.rows):
                yield [self.cells(file, block, f, formats.plain(block.rows, f)) for f in fields]
        self._rows[file] = records - skipped
        self._skipped[file] = skipped + self.title_rows[file]

    def _with_formats_settled(
        self, file: File, blocks: Callable[[], Generator[Block]], formats: LocaleFormats
    ) -> Iterator[Block]:
        """Yield each block as soon as the format of its numbers and dates is known.

        Most files use only plain formats, and are read once. If a block has another format, the
        rest of the file is surveyed first and then read again.
        """
        plain_blocks = 0
        with closing(blocks()) as unread:
            for block in unread:
                formats.survey(block.rows)
                if not formats.are_plain:
                    break
                plain_blocks += 1
                yield block
            rest, commas = (block.rows for block in unread), self.hints_at_decimal_commas(file)
            self.detected |= formats.decide(str(file), rest, self.options, commas_likely=commas)
        if not formats.are_plain:
            yield from islice(blocks(), plain_blocks, None)

    def account(self, selection: Selection | None = None) -> Account:
        account = super().account(selection)
        found = list(account.guessed)
        if self.detected:
            found.append(Diagnostic("file_format", f"read with {'; '.join(self.detected)}."))
        if skipped := sum(self._skipped.values()):
            message = f"{counted(skipped, 'row')} skipped as a title or as all empty."
            found.append(Diagnostic("skipped_rows", message))
        heading = combined([*self.headings.values()])
        first = next(iter(self.headings))
        if not heading.is_evident and (advice := self.advice_on_header(first)):
            note = Diagnostic("looks_headerless", f"{first} may have no header. {advice}")
            account = replace(account, notes=(*account.notes, note))
        return replace(account, guessed=tuple(found), heading=heading)
