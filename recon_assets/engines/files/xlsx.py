"""The Excel engine. It reads each cell's stored value, and never its display format."""

import re
import warnings
import zipfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, time, timedelta
from itertools import islice, zip_longest
from typing import Any
from xml.parsers import expat

import openpyxl
import pyarrow as pa

from recon_assets.canonical import numbers, times
from recon_assets.engines.files.csv.grid import (
    SAMPLE_ROWS,
    Block,
    GridTable,
    cell_column,
    divide,
    heading_of,
)
from recon_assets.engines.files.file import EmptyFileError, File
from recon_assets.engines.protocol import Column
from recon_assets.spec import limits, names
from recon_assets.spec.options import Options
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReconError

_CELL_OVERHEAD = 120  # bytes that Python spends on holding a cell

_HOLDS_CELLS = re.compile(r".*(worksheets/[^/]*|sharedStrings)\.xml", flags=re.IGNORECASE)
_DIGITS = "$0123456789"


def open_table(endpoint: Endpoint) -> "XlsxTable":
    return XlsxTable(endpoint)


class XlsxTable(GridTable):
    """One sheet of each of one or more workbooks, read as one table."""

    has_typed_cells = True

    def __init__(self, endpoint: Endpoint) -> None:
        self._sheets: dict[File, str] = {}
        self._names: dict[File, Sequence[str | None]] = {}
        self._rows_before_data: dict[File, int] = {}
        super().__init__(endpoint)

    def describe(self, file: File) -> Sequence[Column]:
        with _errors(file):
            with file.open() as stream:
                if not stream.read(1):
                    raise EmptyFileError(f"{file} is empty. Save it again.")
            _check_workbook(file)
        with _workbook(file, data_only=True) as workbook:
            rows = SAMPLE_ROWS + (self.options.header or 0)
            samples = {sheet.title: _sample(sheet, rows) for sheet in workbook.worksheets}
        sheet = self._sheets[file] = self._choose_sheet(file, samples)
        if not (top := divide(samples[sheet], self.options.header)):
            raise InputError(f"{file}: the sheet {sheet!r} is empty. It needs a header row.")
        if others := [repr(name) for name in samples if name != sheet]:
            self.detected[f"no rows from {names.listed(others)}"] = None
        self.detected[f"the sheet {sheet!r}"] = None
        self._names[file] = top.column_names(top.width)
        named = list(filter(None, self._names[file]))
        self.title_rows[file], self.headings[file] = len(top.titles), heading_of(top, named)
        self._rows_before_data[file] = top.rows_before_data
        return [cell_column(name, "cell") for name in named]

    def blocks(self, file: File, block_bytes: int, *, all_text: bool) -> Generator[Block]:
        rows: list[Sequence[Any]] = []
        records = held = 0
        for row in islice(_values(file, self._sheets[file]), self._rows_before_data[file], None):
            records += 1
            if any(cell not in (None, "") for cell in row):
                rows.append(row)
                held += sum(_CELL_OVERHEAD + len(c) * 4 if isinstance(c, str) else 64 for c in row)
            if held >= block_bytes:
                yield self._block(file, rows, records)
                rows, records, held = [], 0, 0
        yield self._block(file, rows, records)

    def _choose_sheet(self, file: File, samples: dict[str, list[list[str]]]) -> str:
        if wanted := self.options.sheet:
            found = names.matches(wanted, samples)
            problem = f"has no sheet {wanted!r}. {names.suggestion(wanted, samples)}"
        else:
            widths = {
                name: max((sum(map(bool, row)) for row in rows), default=0)
                for name, rows in samples.items()
            }
            # Prefer sheets with several columns, since a sheet of notes has only one.
            found = [name for name, width in widths.items() if width > 1]
            found = found or [name for name, width in widths.items() if width] or list(samples)[:1]
            problem = f"has several sheets. Name one with {Options.sheet}: {names.listed(found)}."
        if len(found) != 1:
            raise InputError(f"{file} {problem}")
        return found[0]

    def _block(self, file: File, rows: Sequence[Sequence[Any]], records: int) -> Block:
        texts, typed = {}, {}
        columns = zip_longest(self._names[file], zip_longest(*rows))
        for place, (name, found) in enumerate(columns):
            cells = found or [None] * len(rows)
            if name:
                texts[name] = _array([c if isinstance(c, str) else None for c in cells])
                typed[name] = _array([None if isinstance(c, str) else _cell_text(c) for c in cells])
            elif any((_cell_text(cell) or "").strip() for cell in cells):
                raise InputError(
                    f"{file}: column {place + 1} has values and no name. Give it a header."
                )
        return Block(pa.table(texts), records, records - len(rows), pa.table(typed))


def _array(texts: list[str | None]) -> pa.Array:
    return pa.array(texts, pa.large_string())


def _sample(sheet: Any, most: int) -> list[list[str]]:
    sheet.reset_dimensions()  # the dimensions that a file declares can be too small
    rows = list(islice(sheet.values, most))
    width = max(map(len, rows), default=0)
    return [[_cell_text(cell) or "" for cell in row] + [""] * (width - len(row)) for row in rows]


def _values(file: File, sheet: str) -> Iterator[Sequence[Any]]:
    """Yield the values of each row, and refuse a formula that has no saved result.

    Such a formula reads as empty, so the formulas are read alongside the values.
    """
    with ExitStack() as stack:
        views = [stack.enter_context(_workbook(file, data_only=on))[sheet] for on in (True, False)]
        for view in views:
            view.reset_dimensions()
        for cells, formulas in zip(*(view.rows for view in views), strict=True):
            for cell, formula in zip(cells, formulas, strict=True):
                if cell.value is None and formula.data_type == "f" and cell.data_type != "str":
                    raise InputError(
                        f"{file}: the formula in {formula.coordinate} has no saved result. Open "
                        "the workbook in a spreadsheet and save it again."
                    )
            yield [cell.value for cell in cells]


def _cell_text(cell: Any) -> str | None:
    match cell:
        case None | str():
            return cell
        case bool():
            return str(cell).lower()
        case int() | float():
            return numbers.literal(repr(cell))
        case datetime() if cell.time() == time():
            return cell.date().isoformat()
        case timedelta():
            return times.clock_text(cell // timedelta(microseconds=1) * 1000)
    return str(cell)


@contextmanager
def _workbook(file: File, *, data_only: bool) -> Iterator[Any]:
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
    warnings.filterwarnings("error", "Cell .* is marked as a date", module="openpyxl")
    with (
        _errors(file),
        file.open() as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=data_only)) as workbook,
    ):
        yield workbook


@contextmanager
def _errors(file: File) -> Iterator[None]:
    try:
        yield
    except ReconError:
        raise
    except UserWarning as warning:  # the library would read every such number as "#VALUE!"
        raise InputError(
            f"{file}: cell {str(warning).split()[1]} is formatted as a date, but its "
            "number is not a valid date. Format it as a number."
        ) from None
    except Exception as error:  # the library has no error of its own for a damaged file
        raise InputError(
            f"{file} is not a whole xlsx workbook, or has a password ({error}). Save it again."
        ) from None


def _check_workbook(file: File) -> None:
    """Refuse a workbook with an oversized cell, too high a row number, or cells out of order.

    This streams the XML before openpyxl reads it. openpyxl holds a cell of any size, creates every
    empty row before a high row number, and silently drops a row or a cell that is out of order.
    """
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        for name in filter(_HOLDS_CELLS.fullmatch, archive.namelist()):
            with archive.open(name) as part:
                _Checker(file).parser.ParseFile(part)


class _Checker:
    """Checks the XML of one sheet, or of the table of shared strings."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._row = self._cell_size = 0
        self._column = 0, ""  # the length of its letters first, so that AA comes after Z
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._element
        self.parser.CharacterDataHandler = self._text

    def _element(self, tag: str, attributes: dict[str, str]) -> None:
        name, place = tag.rpartition(":")[2], attributes.get("r")
        if name in ("c", "si"):
            self._cell_size = 0
        if name == "row":
            self._start_row(int(float(place)) if place else self._row + 1)
        elif name == "c" and place:
            letters = place.rstrip(_DIGITS).upper()
            if (len(letters), letters) <= self._column:
                raise self._out_of_order()
            self._column = len(letters), letters

    def _start_row(self, number: int) -> None:
        if number <= self._row:
            raise self._out_of_order()
        if number > max(limits.SHEET_ROWS, self._row + 1):
            raise InputError(
                f"{self._file} has a row numbered {number:,}. The limit for a sheet is "
                f"{limits.SHEET_ROWS:,} rows. Save it again."
            )
        self._row, self._column = number, (0, "")

    def _text(self, text: str) -> None:
        self._cell_size += len(text.encode())
        if self._cell_size > limits.VALUE_BYTES:
            raise limits.row_too_large(f"{self._file}: a cell")

    def _out_of_order(self) -> InputError:
        return InputError(
            f"{self._file}: rows or cells near row {self._row:,} are repeated or out of order, so "
            "some would be lost. Open the workbook in a spreadsheet and save it again."
        )
