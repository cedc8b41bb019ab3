"""Hive partition columns, whose values come from the name=value folders above a file."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import pyarrow as pa

from recon_assets.canonical import values
from recon_assets.canonical.types import Type
from recon_assets.engines.files.file import File
from recon_assets.spec import names
from recon_assets.support.errors import InconclusiveError

_OTHER_NULLS = "", "null"  # how writers other than Hive name the partition for NULL


def repeated(value: str | None, rows: int) -> pa.Array:
    raw = None if value is None else value.encode(errors="surrogateescape")
    return pa.repeat(pa.scalar(raw, pa.large_binary()), rows).view(pa.large_string())


def check_column(file: File, name: str, stored: pa.Array, common: Type) -> None:
    """Refuse a file whose stored partition column disagrees with its folder's value.

    Some readers would take the folder's value, and some the file's.
    """
    for folder in names.matches(name, file.partition):
        given = file.partition[folder]
        expected, found = (
            set(values.show(values.convert(array, common), common).unique().to_pylist())
            for array in (repeated(given, 1), stored)
        )
        if found - expected - _nulls(given):
            raise partition_conflict(str(file), folder)


def check_document(file: File, document: dict[str, Any]) -> None:
    """Refuse a JSON object whose own field disagrees with the value of its partition folder."""
    for name in document.keys() & file.partition.keys():
        if file.partition[name] not in _spellings(document[name], file.partition[name]):
            raise partition_conflict(str(file), name)


def partition_conflict(file: str, name: str) -> InconclusiveError:
    return InconclusiveError(
        "partition_conflict",
        f"{file} and its folders disagree on the value of {name!r}, so different readers would "
        "see different data. Write the partition again.",
    )


def _nulls(given: str | None) -> set[None]:
    return {None} if given is None or given.lower() in _OTHER_NULLS else set()


def _spellings(value: Any, given: str | None) -> Iterable[str | None]:
    """Return the folder values that agree with a JSON value. Hive pads numbers, as in month=01."""
    if value is None:
        return [given] if _nulls(given) else []
    if isinstance(value, bool):
        return [str(value), str(value).lower()]
    if isinstance(value, int | Decimal):
        return [str(value), str(value).zfill(len(given or ""))]
    return [value]
