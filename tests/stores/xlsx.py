from contextlib import nullcontext

import openpyxl

from tests.command import Place
from tests.stores import sql


def open_store(folder):
    return nullcontext(Xlsx(folder))


class Xlsx:
    def __init__(self, folder):
        self._folder = folder

    def create(self, **sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        workbook.save(path := self._folder / f"{sql.new_name()}.xlsx")
        return Place(str(path))

    def write(self, kinds, rows, key=()):
        """As text, since a spreadsheet's own numbers and times would lose digits."""
        return self.create(data=[list(kinds), *(list(map(_cell, row)) for row in rows)])


def _cell(value):
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    return value if isinstance(value, bool | None) else str(value)
