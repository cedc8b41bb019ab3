"""Converts the values of breaks from text to their types. The text is exact, so nothing is lost."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from math import isfinite
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.types import NUMBERS, Kind, Type
from recon_assets.compare.breaks.records import PARTS
from recon_assets.compare.plan.model import SIDES, Pair, Plan, SideName
from recon_assets.engines.frames.table import Frame
from recon_assets.pipeline.job import Job

if TYPE_CHECKING:
    import polars as pl

FrameSchemas = Mapping[SideName, pa.Schema]
_Parser = Callable[[pa.Array], pa.Array]
_MOST_DIGITS = 38  # of a decimal in Polars


def frame_schemas(job: Job) -> FrameSchemas:
    """Return the Arrow types of each side that is a frame."""
    sides = zip(SIDES, (job.source, *job.targets.values()), strict=True)
    return {
        side: one.frame.rows.table.schema for side, one in sides if isinstance(one.frame, Frame)
    }


def as_columns(records: Iterable[pa.Table], schema: pa.Schema) -> "pl.DataFrame":
    """Spread break records over the columns of one table's break file."""
    import polars as pl

    def spread(record: dict[str, str]) -> dict[str, str]:
        parts = ((part, json.loads(record[part] or "{}")) for part in PARTS)
        return record | {
            f"{part}.{name}": text for part, own in parts for name, text in own.items()
        }

    tables = (pa.Table.from_pylist(list(map(spread, one.to_pylist())), schema) for one in records)
    return pl.DataFrame(pa.concat_tables([schema.empty_table(), *tables]))


def typed(breaks: "pl.DataFrame", plan: Plan | None, frames: FrameSchemas) -> "pl.DataFrame":
    """Convert the key and the values: to a frame's own type, or else to the type compared as."""
    import polars as pl

    columns = []
    for n, pair in enumerate(plan.compared if plan else ()):
        is_key = plan and n in plan.key
        for part, sides in {"key": SIDES}.items() if is_key else ((s, (s,)) for s in SIDES):
            texts = breaks[f"{part}.{pair.name}"]
            exact = pl.Series(texts.name, _parsed(texts.to_arrow(), pair.common))
            columns.append(_in_own_type(exact, _own_fields(pair, sides, frames)))
    return breaks.with_columns(columns)


def _own_fields(pair: Pair, sides: Iterable[SideName], frames: FrameSchemas) -> Iterator[pa.Field]:
    """Yield the column's field in each side's frame, unless a rule has changed its meaning."""
    for side in (side for side in sides if side in frames):
        read, schema = pair.field(side), frames[side]
        recast = read.rule.cast or read.rule.timezone or read.rule.epoch
        is_scalar = read.column.type.kind not in (Kind.VARIANT, Kind.JSON, Kind.LIST, Kind.UUID)
        if is_scalar and not recast and read.column.name in schema.names:
            yield schema.field(read.column.name)


def _in_own_type(exact: "pl.Series", fields: Iterable[pa.Field]) -> "pl.Series":
    """Cast to the first of these types that changes no value."""
    import polars as pl

    for field in fields:
        with suppress(pl.exceptions.PolarsError):
            own = exact.cast(pl.DataFrame(pa.schema([field]).empty_table()).dtypes[0])
            if own.cast(exact.dtype).equals(exact):
                return own
    return exact


def _parsed(texts: pa.Array, common: Type) -> pa.Array:
    for parse in _parsers(common):
        with suppress(ValueError):  # Arrow raises it too, for a value that would not be exact
            return parse(texts)
    return texts


def _parsers(common: Type) -> Iterator[_Parser]:
    """Yield the ways to read a column's text, the narrowest type first."""
    kind = common.kind
    if simple := {Kind.BOOLEAN: pa.bool_(), Kind.INTEGER: pa.int64(), Kind.DATE: pa.date32()}.get(
        kind
    ):
        yield lambda texts: texts.cast(simple)
    if kind in NUMBERS - {Kind.FLOAT}:
        yield partial(_decimals, least_scale=common.scale or 0)
    if kind in NUMBERS:
        yield _floats
    if kind == Kind.TIMESTAMP:
        zone = "UTC" if common.zoned else None
        yield from (partial(_timestamps, unit=unit, zone=zone) for unit in ("us", "ns"))
    if kind == Kind.TIME:
        yield _times
    if kind == Kind.BINARY:
        yield _bytes


def _decimals(texts: pa.Array, least_scale: int) -> pa.Array:
    numbers = [None if text is None else _decimal(text) for text in texts.to_pylist()]
    scale = max([least_scale, *(-int(n.as_tuple().exponent) for n in numbers if n is not None)])
    if scale > _MOST_DIGITS:
        raise ValueError("too many digits")
    return pa.array(numbers, pa.decimal128(_MOST_DIGITS, scale))


def _floats(texts: pa.Array) -> pa.Array:
    floats = texts.cast(pa.float64())
    for text, number in zip(texts.to_pylist(), floats.to_pylist(), strict=True):
        if text and isfinite(number) and Decimal(text) not in (Decimal(repr(number)), number):
            raise ValueError("no float is this number")
    return floats


def _decimal(text: str) -> Decimal:
    if not isfinite(float(text)):
        raise ValueError("no decimal is this number")
    return Decimal(text)


def _timestamps(texts: pa.Array, unit: str, zone: str | None) -> pa.Array:
    return pc.utf8_rtrim(texts, "Z").cast(pa.timestamp(unit)).cast(pa.timestamp(unit, zone))


def _times(texts: pa.Array) -> pa.Array:
    on_a_day = pc.utf8_replace_slice(texts, 0, 0, "1970-01-01T")
    return on_a_day.cast(pa.timestamp("ns")).cast(pa.time64("ns"))


def _bytes(texts: pa.Array) -> pa.Array:
    def unhexed(text: str) -> bytes:
        if not text.startswith("\\x"):
            raise ValueError("a value of another type")
        return bytes.fromhex(text[2:])

    return pa.array([text and unhexed(text) for text in texts.to_pylist()], pa.large_binary())
