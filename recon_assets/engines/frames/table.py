"""The engine for data frames: pandas, Polars, or any object that exports an Arrow stream."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from recon_assets.canonical.types import ANY_KIND, Kind, Type
from recon_assets.engines.account import Account
from recon_assets.engines.catalog import refuse_query
from recon_assets.engines.protocol import Column, Field, Selection
from recon_assets.engines.scanning.conversion import Raw
from recon_assets.engines.scanning.reader import ArrowTable
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError

_MIXED = Type(Kind.VARIANT, readable_as=ANY_KIND, holds_floats=True)


@dataclass(frozen=True)
class FrameRows:
    """A frame's rows. Where Arrow cannot hold a column, `table` has row numbers in its place."""

    table: pa.Table
    objects: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # those columns' values
    unsupported: Mapping[str, str] = field(default_factory=dict)  # the classes with no rule
    guessed: tuple[Diagnostic, ...] = ()


class Frame:
    """A user's frame. It is read once, since a stream would be empty the second time."""

    def __init__(self, given: Any) -> None:
        self._given, self._library = given, type(given).__module__.partition(".")[0]
        self.label = f"a {self._library} {type(given).__name__}"

    @cached_property
    def rows(self) -> FrameRows:
        given, pandas = self._given, sys.modules.get("pandas")
        if pandas and isinstance(given, pandas.DataFrame | pandas.Series):
            return _from_pandas(given)
        if self._library == "polars" and hasattr(given, "lazy"):
            return FrameRows(_from_polars(given.lazy().collect()))
        if not hasattr(given, "__arrow_c_stream__"):
            raise InputError(
                f"Cannot read {self.label}. Give a URL, a path, a data frame, a SQLAlchemy Engine "
                "or Connection, or a DuckDB connection."
            )
        try:
            return FrameRows(pa.RecordBatchReader.from_stream(given).read_all())
        except pa.ArrowException as error:
            raise InputError(f"Cannot read {self.label}: {error}") from None


def open_table(endpoint: Endpoint) -> "FrameTable":
    assert isinstance(endpoint.frame, Frame), "the registry chose this engine for it"
    refuse_query(endpoint, endpoint.frame.label)
    return FrameTable(endpoint.frame, endpoint.where)


class FrameTable(ArrowTable):
    """A data frame, converted to an Arrow table."""

    snapshot = "in memory"

    def __init__(self, frame: Frame, where: str | None) -> None:
        self._rows = frame.rows
        super().__init__(frame.label, self._rows.table.schema, where)
        self.columns = list(map(self._described, self.columns))

    def read(self, names: Sequence[str], batch_bytes: int) -> Iterator[pa.RecordBatch]:
        yield from self._rows.table.select(names).to_batches()

    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[Raw]]:
        objects = [self._rows.objects.get(field.column.name) for field in fields]
        for arrays in super().batches(fields, batch_bytes):
            yield [
                array if own is None else [own[row] for row in array.to_pylist()]
                for array, own in zip(arrays, objects, strict=True)
            ]

    def total_rows(self) -> int:
        return len(self._rows.table)

    def estimated_rows(self, selection: Selection) -> int:
        return self.total_rows()

    def account(self, selection: Selection | None = None) -> Account:
        read = (field.column.name for field in selection.all_fields) if selection else ()
        unproven = {name: "it has no exact form" for name in read if name in self._rows.unsupported}
        return Account(guessed=self._rows.guessed, unproven=unproven)

    def close(self) -> None:
        """Do nothing, as the caller owns the frame."""

    def _described(self, column: Column) -> Column:
        if held := self._rows.unsupported.get(column.name):
            return Column(column.name, Type(Kind.UNSUPPORTED), f"object ({held})")
        return (
            Column(column.name, _MIXED, "object") if column.name in self._rows.objects else column
        )


def _from_pandas(frame: Any) -> FrameRows:
    from recon_assets.engines.frames.pandas_columns import NoRuleError, PandasColumns

    found, numbers = PandasColumns(frame), pa.array(np.arange(len(frame)))
    arrays = [numbers if isinstance(one, list | NoRuleError) else one for _, one in found.columns]
    return FrameRows(
        pa.table(arrays, names=[name for name, _ in found.columns]),
        objects={name: one for name, one in found.columns if isinstance(one, list)},
        unsupported={name: str(one) for name, one in found.columns if isinstance(one, NoRuleError)},
        guessed=tuple(found.guesses()),
    )


def _from_polars(frame: Any) -> pa.Table:
    """Convert a Polars frame to Arrow, refusing the types that would not survive.

    Python objects would arrive as their addresses, and Arrow has no 128-bit integers.
    """
    for name, type_ in frame.schema.items():
        if "Object" in str(type_) or "Int128" in str(type_):
            raise InputError(
                f"Column {name!r} is {type_}, which Arrow cannot hold. Cast or drop it."
            )
    return frame.to_arrow()
