"""Gives each field of some documents the one SQL type that holds all its values exactly."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from recon_assets.canonical import values
from recon_assets.canonical.documents import Element, Members
from recon_assets.canonical.objects import ObjectId
from recon_assets.canonical.types import UNDECLARED_TEXT
from recon_assets.engines.documents.table import PARSED_SIZE, DocumentTable
from recon_assets.engines.protocol import Column
from recon_assets.spec import limits
from recon_assets.support import pulse

_SURVEY_BYTES = 1 << 19
_MOST_DIGITS, _INTEGER_DIGITS, _DOUBLE_DIGITS = 38, 18, 15
_OF_ONE_CLASS = {
    **dict.fromkeys((str, Element, ObjectId), pa.large_string()),
    bool: pa.bool_(),
    bytes: pa.large_binary(),
    UUID: pa.uuid(),
    datetime: pa.timestamp("us", "UTC"),
}


@dataclass
class _Shape:
    """What the values of one field have been so far."""

    classes: set[type] = field(default_factory=set)
    whole_digits: float = 1
    scale: int = 0
    is_json: bool = True

    def add(self, value: Any) -> None:
        self.classes.add(type(value))
        self.is_json = self.is_json and _is_json(value)
        if type(value) in (int, Decimal):
            exponent = (number := Decimal(value)).as_tuple().exponent
            if isinstance(exponent, int):
                self.whole_digits = max(self.whole_digits, number.adjusted() + 1)
                self.scale = max(self.scale, -exponent)
            else:  # NaN or an infinity
                self.whole_digits = math.inf

    def arrow(self) -> pa.DataType | None:
        classes = self.classes or {str}
        if len(classes) == 1 and (own := _OF_ONE_CLASS.get(*classes)):
            return own
        if classes == {int} and self.whole_digits <= _INTEGER_DIGITS:
            return pa.int64()
        if classes <= {int, Decimal} and self.whole_digits + self.scale <= _MOST_DIGITS:
            return pa.decimal128(_MOST_DIGITS, self.scale)
        if classes <= {int, float} and self.whole_digits <= _DOUBLE_DIGITS:
            return pa.float64()
        return pa.json_(pa.large_string()) if self.is_json else None


class DocumentColumns:
    """The top-level fields of documents, as columns. A field that a document lacks is NULL."""

    def __init__(self, table: DocumentTable) -> None:
        shapes: dict[str, _Shape] = defaultdict(_Shape)
        for documents in table.documents(_SURVEY_BYTES):
            pulse.beat()
            for document in documents:
                for name, value in document.items():
                    shape = shapes[name]
                    if value is not None:
                        shape.add(value)
            limits.check_columns(len(shapes), table.label)
        self._table = table
        self._types = {name: shape.arrow() for name, shape in shapes.items()}
        self.columns = [
            Column(name, UNDECLARED_TEXT, "partition folder")
            if shape.classes == {Element}
            else table.assume(name)
            for name, shape in shapes.items()
        ]

    def batches(self, batch_bytes: int) -> Iterator[Mapping[str, pa.Array | None]]:
        most_rows = 1 + batch_bytes // (8 * len(self._types))  # an absent field takes room too
        for documents in self._table.documents(1 + batch_bytes // PARSED_SIZE):
            for start in range(0, len(documents), most_rows):
                some = documents[start : start + most_rows]
                yield {
                    name: _array([document.get(name) for document in some], arrow)
                    for name, arrow in self._types.items()
                }


def _array(found: list[Any], arrow: pa.DataType | None) -> pa.Array | None:
    if arrow is None:
        return None
    try:
        if isinstance(arrow, pa.JsonType):
            found = [None if one is None else values.literal(one).decode() for one in found]
        return pa.array([one.hex() if type(one) is ObjectId else one for one in found], arrow)
    except UnicodeError:  # half of a surrogate pair
        return None


def _is_json(value: Any, depth: int = 0) -> bool:
    if depth > limits.NESTING:
        return False
    if type(value) is list:
        return all(_is_json(item, depth + 1) for item in value)
    if type(value) in (dict, Members):
        members = value.items() if type(value) is dict else value
        return all(_is_json(member, depth + 1) for _, member in members)
    return value is None or type(value) in (str, Element, bool, int, float, Decimal)
