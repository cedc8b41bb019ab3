"""The base class for files that are rows of untyped cells under a header: CSV and spreadsheets."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.arrow_types import whole
from recon_assets.canonical.types import ANY_KIND, UNDECLARED_TEXT
from recon_assets.engines.account import Account, Heading, is_number_or_date
from recon_assets.engines.files.conventions import LocaleFormats
from recon_assets.engines.files.file import File
from recon_assets.engines.files.header import combined
from recon_assets.engines.files.table import FileTable
from recon_assets.engines.protocol import Column, Field, Selection
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic, counted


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

    empty_is_null = True  # against any kind but text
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
        return "If its first row is data, pass --header none."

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
        """Yield every block, as soon as it is known how its numbers and dates are to be read.

        Most files have only plain ones, and are read once. From the first block that has others,
        the rest of the file is surveyed before it is read.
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
