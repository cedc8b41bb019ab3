"""Parses JSON without losing a digit of a number or a member with a repeated name."""

import json
from decimal import Decimal, InvalidOperation
from typing import Any

from recon_assets.canonical.documents import Members
from recon_assets.engines.documents.fields import Document
from recon_assets.support.errors import InputError


def _object(members: list[tuple[str, Any]]) -> Document | Members:
    by_name = dict(members)
    return by_name if len(by_name) == len(members) else Members(members)


DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=_object)
UNREADABLE = (ValueError, InvalidOperation)  # InvalidOperation: an exponent is too large


def is_json(where: str | None) -> bool:
    """Whether a filter is JSON, in the store's own query language. Otherwise it is SQL."""
    return (where or "").lstrip().startswith("{")


def not_a_document(value: Any, place: str) -> InputError:
    if isinstance(value, Members):
        names = [name for name, _ in value]
        twice = next(name for name in names if names.count(name) > 1)
        return InputError(f"{place}: a document has the field {twice!r} twice. Keep one.")
    return InputError(f'{place}: each row must be an object, such as {{"id": 1}}.')
