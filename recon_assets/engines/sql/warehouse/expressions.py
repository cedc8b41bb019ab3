"""The SQL for one column of a warehouse, from its form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from recon_assets.canonical import encoding, times
from recon_assets.canonical.cells import LARGEST_WORD, SMALLEST_WORD, Cells
from recon_assets.canonical.types import INSTANTS, NUMBERS, Kind, Type
from recon_assets.engines.protocol import Field
from recon_assets.engines.scanning.conversion import read_cells
from recon_assets.engines.sql.clauses import Ordering
from recon_assets.engines.sql.dialect import ColumnSql
from recon_assets.engines.sql.warehouse.forms import Form

if TYPE_CHECKING:
    from recon_assets.engines.sql.warehouse.dialect import Warehouse


@dataclass(frozen=True)
class Lanes:
    """The SQL for one value's word, or else for its bytes.

    The word is NULL for a value that must be escaped. That column of that range is then fetched.
    """

    word: str | None = None
    data: str | None = None


def column_sql(dialect: "Warehouse", x: str, form: Form, field: Field) -> ColumnSql[Lanes]:
    common = field.common
    form = form.compared_as(common)

    def decode(fetched: pa.Array) -> Cells:
        return read_cells(form.typed(fetched), field)

    fetch, kinds = form.fetch.format(x), {form.type.kind, common.kind}
    if field.rule or not form.value:
        return ColumnSql(fetch, decode)
    value, lanes, ordering = form.value.format(x), None, None
    if kinds == {Kind.FLOAT}:
        lanes = _words(x, value)
    elif kinds <= NUMBERS - {Kind.FLOAT}:
        lanes, ordering = _number(dialect, x, value, form, common.scale or 0)
    elif kinds <= INSTANTS or kinds == {Kind.TIME}:
        lanes, ordering = _time(dialect, x, value, form, common)
    elif kinds in ({Kind.TEXT}, {Kind.BINARY}, {Kind.UUID}):
        lanes, ordering = Lanes(data=value), _ordering(x, value, "", dialect.bytes_literal)
    return ColumnSql(fetch, decode, lanes, ordering=ordering)


def _number(
    dialect: "Warehouse", x: str, value: str, form: Form, scale: int
) -> tuple[Lanes, Ordering | None]:
    room, conditions = form.room, []
    may_overflow = ((room.highest or 0) + 1) * 10**scale > LARGEST_WORD
    if may_overflow:  # with a scale, this leaves out a few values that would fit
        lowest, highest = -(-SMALLEST_WORD // 10**scale), LARGEST_WORD // 10**scale
        conditions.append(f"{value} BETWEEN {lowest} AND {highest}")
    if (room.fraction or 0) > scale:
        conditions.append(f"{value} = round({value}, {scale})")
    fits = " AND ".join(conditions)
    # An engine may compute both branches, so the one that is not taken must not overflow.
    is_bigint = not scale and (room.lowest, room.highest) == (-(2**63), 2**63 - 1)
    word = f"CASE WHEN {fits} THEN {value} ELSE 0 END" if fits and not is_bigint else value
    if scale:
        exact = f"DECIMAL(19, {scale})" if form.type.kind == Kind.DECIMAL else "BIGINT"
        word = f"{dialect.cast(word, exact)} * {10**scale}"
    word = dialect.cast(word, "BIGINT")
    word = f"CASE WHEN {fits} THEN {word} END" if fits else word
    is_whole = form.type.kind == Kind.INTEGER and not scale  # then the engine can skip data by it
    ordering = _ordering(x, value if is_whole else word, fits, str)
    return _words(x, word), None if may_overflow and scale else ordering


def _time(
    dialect: "Warehouse", x: str, ticks: str, form: Form, common: Type
) -> tuple[Lanes, Ordering]:
    own = times.DAY if form.type.kind == Kind.DATE else 10 ** (9 - (form.room.fraction or 0))
    wanted = times.tick(common)
    epoch = 0 if common.kind == Kind.TIME else -times.UNIX_EPOCH // own
    factor, divisor = max(1, own // wanted), max(1, wanted // own)
    # Stay within what both a word and the arithmetic on the way to it can hold.
    lowest, highest = (
        SMALLEST_WORD // factor + 1 + epoch,
        min(LARGEST_WORD // factor + epoch, 2**63 - 1),
    )
    fits = f"{ticks} BETWEEN {lowest} AND {highest}" if divisor == 1 else f"{ticks} % {divisor} = 0"
    since = dialect.cast(ticks, "BIGINT") if divisor == 1 else dialect.divided(ticks, divisor)
    word = f"{since} - {epoch // divisor}"
    word = word if factor == 1 else f"({word}) * {factor}"
    word = dialect.cast(f"CASE WHEN {fits} THEN {word} END", "BIGINT")
    return _words(x, word), _ordering(x, word, fits, str)


def _words(x: str, word: str) -> Lanes:
    return Lanes(word=f"CASE WHEN {x} IS NULL THEN {encoding.NULL_WORD} ELSE {word} END")


def _ordering(x: str, value: str, fits: str, bound: Callable[..., str]) -> Ordering:
    if not fits:
        return Ordering(value, f"{x} IS NOT NULL", f"{x} IS NULL", bound)
    return Ordering(value, fits, f"{x} IS NULL OR NOT ({fits})", bound)
