import json
from contextlib import nullcontext
from decimal import Decimal

from tests.command import Place
from tests.stores import sql


def open_store(folder):
    return nullcontext(Json(folder))


def lines(kinds, rows):
    """Decimals are written as numbers, with all their digits."""

    def spelled(kind, value):
        if value is not None and (kind == "json" or isinstance(value, Decimal)):
            return str(value)
        return json.dumps("\\x" + value.hex() if isinstance(value, bytes) else value, default=str)

    members = (zip(kinds.items(), row, strict=True) for row in rows)
    return [
        "{" + ", ".join(f'"{name}": {spelled(kind, value)}' for (name, kind), value in row) + "}"
        for row in members
    ]


class Json:
    def __init__(self, folder):
        self._folder = folder

    def create(self, text, encoding="utf-8"):
        path = self._folder / f"{sql.new_name()}.json"
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return Place(str(path))

    def write(self, kinds, rows, key=()):
        return self.create("\n".join(lines(kinds, rows)))
