from contextlib import nullcontext

from tests.command import Place
from tests.stores import sql


def open_store(folder):
    return nullcontext(Csv(folder))


class Csv:
    def __init__(self, folder):
        self._folder = folder

    def create(self, text, encoding="utf-8"):
        path = self._folder / f"{sql.new_name()}.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return Place(str(path))

    def write(self, kinds, rows, key=()):
        return self.create("".join(",".join(map(_cell, row)) + "\n" for row in [kinds, *rows]))


def _cell(value):
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    return "" if value is None else str(value)
