"""A streaming check of a workbook's XML, made before openpyxl reads it.

openpyxl holds a cell of any size, creates every empty row before a high row number, and silently
drops a row or a cell that is out of order.
"""

import re
import zipfile
from xml.parsers import expat

from recon_assets.engines.files.file import File
from recon_assets.spec import limits
from recon_assets.support.errors import InputError

_HOLDS_CELLS = re.compile(r".*(worksheets/[^/]*|sharedStrings)\.xml", flags=re.IGNORECASE)
_DIGITS = "$0123456789"


def check_workbook(file: File) -> None:
    """Refuse a workbook with an oversized cell, too high a row number, or cells out of order."""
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
