"""The SQL that fetches, checksums, orders and proves one column.

A value's head (see docs/encoding.md) is written in hex, and is NULL if this SQL cannot encode the
value. `GROUP_CONCAT` skips a NULL, so the lane comes out short, and that column of that range is
fetched instead.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from recon_assets.canonical import encoding, times
from recon_assets.canonical.arrow_types import byte_offsets
from recon_assets.canonical.cells import LARGEST_WORD, SMALLEST_WORD, Cells
from recon_assets.canonical.notations.simple import set_members
from recon_assets.canonical.types import INSTANTS, NUMBERS, Kind, Notation, Type
from recon_assets.engines.protocol import Field
from recon_assets.engines.scanning.conversion import read_cells
from recon_assets.engines.sql.clauses import Ordering
from recon_assets.engines.sql.dialect import ColumnSql, Relation
from recon_assets.engines.sql.edge_values import FINITE_FLOATS, ROW_NUMBER, Specimen, edge_values
from recon_assets.engines.sql.mysql.catalog import MysqlAttribute, identifier

_UTF8 = ("utf8mb4", "utf8mb3", "utf8")
# The other _bin collations pad with spaces.
_BYTE_ORDERED = ("utf8mb4_0900_bin", "utf8mb4_nopad_bin")
_INVALID_LABEL = "CONCAT(X'FF', CAST('enum:0' AS BINARY))"  # which is no text in UTF-8
_SORTED_BYTES = 1024  # how much of a value the server sorts by, by default


@dataclass(frozen=True)
class MysqlLanes:
    """The SQL for one value's head, in hex, and for its body if it has one."""

    head: str
    head_bytes: int
    body: str | None = None


def column_sql(attribute: MysqlAttribute, field: Field) -> ColumnSql[MysqlLanes]:
    x, kind, common = identifier(attribute.column.name), attribute.column.type.kind, field.common
    fetch, lanes, ordering = x, None, None
    bits = attribute.base == "bit" and common.kind == Kind.TEXT
    is_set = attribute.column.type.notation == Notation.SET
    as_list = is_set and common.kind in (Kind.LIST, Kind.JSON)
    if bits:
        fetch = f"LPAD(BIN({x} + 0), {attribute.column.capacity.length}, '0')"
    elif kind == Kind.FLOAT:
        fetch = f"{x} + 0e0"  # a FLOAT is otherwise printed with six digits
    elif kind in NUMBERS:
        fetch = f"CAST({x} AS UNSIGNED)" if attribute.base in ("bit", "year") else x
        lanes, ordering = _number(fetch, attribute, common)
    elif kind in INSTANTS:
        lanes, ordering = _instant(x, common)
    elif kind == Kind.TIME:
        seconds = f"HOUR({x}) * 3600 + MINUTE({x}) * 60 + SECOND({x})"
        lanes = _words(x, f"({seconds}) * 1000000 + MICROSECOND({x})", f"{x} >= TIME '00:00:00'")
    elif kind in (Kind.TEXT, Kind.BINARY, Kind.JSON):
        fetch = x if kind == Kind.BINARY else _as_utf8(x, attribute)
        if attribute.has_empty_label:  # an invalid value has the index 0, and also reads as ''
            fetch = f"IF({x} + 0 = 0, {_INVALID_LABEL}, CAST({fetch} AS BINARY))"
        if kind == common.kind != Kind.JSON:
            lanes, ordering = _bytes(x, fetch, attribute)

    def decode(sent: pa.Array) -> Cells:
        array = sent.view(pa.large_string()) if bits else _typed(sent, attribute)
        return read_cells(set_members(array) if as_list else array, field)

    if field.rule:
        return ColumnSql(fetch, decode)
    collated = common.kind == Kind.TEXT and attribute.charset == "utf8mb4"
    lookup = _ordering(x, "", _text_bound) if collated and attribute.base == "varchar" else None
    return ColumnSql(fetch, decode, lanes, ordering=ordering, lookup=lookup)


def _typed(sent: pa.Array, attribute: MysqlAttribute) -> pa.Array:
    declared, room = attribute.column.type, attribute.column.capacity
    if declared.kind == Kind.BINARY:
        return sent
    if declared.notation == Notation.VECTOR:
        return _vectors(sent)
    texts = sent.view(pa.large_string())
    if declared.kind == Kind.FLOAT:
        return texts.cast(pa.float64()).cast(
            pa.float32() if room.float_bits == 32 else pa.float64()
        )
    quicker = {
        Kind.BOOLEAN: pa.int64(),
        Kind.INTEGER: pa.int64(),
        Kind.DATE: pa.date32(),
        Kind.TIMESTAMP: pa.timestamp("us"),
    }.get(declared.kind)
    if declared.kind == Kind.DECIMAL and (room.highest or 0) * 10 ** (room.fraction or 0) < 10**38:
        quicker = pa.decimal128(38, room.fraction)
    with suppress(pa.ArrowInvalid):  # such as a zero date, which is then read from its text
        return texts.cast(quicker) if quicker else texts
    return texts


def _vectors(sent: pa.Array) -> pa.Array:
    """Decode vectors from their little-endian floats. MySQL's text has only six digits of each."""
    offsets = byte_offsets(sent)
    data = memoryview(sent.buffers()[2] or b"")[offsets[0] : offsets[-1]]
    floats = np.frombuffer(data, "<f4")
    starts = (offsets - offsets[0]) // floats.itemsize
    return pa.LargeListArray.from_arrays(starts, floats, mask=sent.is_null())


def _words(x: str, word: str, fits: str | None) -> MysqlLanes:
    head = f"LPAD(HEX({word}), 16, '0')"
    head = f"IF({fits}, {head}, NULL)" if fits else head
    return MysqlLanes(f"IF({x} IS NULL, '{encoding.NULL_WORD:016x}', {head})", 8)


def _number(x: str, attribute: MysqlAttribute, common: Type) -> tuple[MysqlLanes, Ordering | None]:
    scale, room = common.scale or 0, attribute.column.capacity

    def number(word: int) -> str:
        return f"{Decimal(word).scaleb(-scale):f}"

    conditions = []
    if ((room.highest or 0) + 1) * 10**scale > LARGEST_WORD:
        conditions.append(f"{x} BETWEEN {number(SMALLEST_WORD)} AND {number(LARGEST_WORD)}")
    if (room.fraction or 0) > scale:
        conditions.append(f"{x} = TRUNCATE({x}, {scale})")
    fits = " AND ".join(conditions)
    word = (
        f"CAST({x} * {10**scale} AS SIGNED)"
        if scale or room.fraction or attribute.base == "decimal"
        else x
    )
    ordering = _ordering(x, fits, number) if attribute.base not in ("bit", "year") else None
    return _words(x, word, fits), ordering


def _instant(x: str, common: Type) -> tuple[MysqlLanes, Ordering]:
    real = f"MONTH({x}) > 0 AND DAY({x}) > 0 AND (DAY({x}) < 29 OR DAY({x}) <= DAY(LAST_DAY({x})))"
    unit = "DAY" if common.kind == Kind.DATE else "MICROSECOND"
    # MySQL takes the year 0 for a common year, and so counts its days differently.
    lanes = _words(x, f"TIMESTAMPDIFF({unit}, DATE '2000-01-01', {x})", f"YEAR({x}) > 0 AND {real}")

    def bound(word: int) -> str | None:
        text = times.instant_text(word * times.tick(common))
        return (
            f"TIMESTAMP '{text.replace('T', ' ')}'" if text[4] == "-" and text >= "0001" else None
        )

    return lanes, _ordering(x, real, bound)


def _as_utf8(x: str, attribute: MysqlAttribute) -> str:
    """Return SQL that converts text to UTF-8.

    Converting turns bytes with no character into `?`, so text with any such bytes is returned as
    its stored bytes, behind a marker.
    """
    if attribute.charset in (None, "binary", *_UTF8):
        return x
    converted = f"CONVERT({x} USING utf8mb4)"
    if attribute.charset == "latin1":  # every byte is a character
        return converted
    stored, back = f"CAST({x} AS BINARY)", f"CONVERT({converted} USING {attribute.charset})"
    marked = f"CONCAT(X'FF', CAST('{attribute.charset}:' AS BINARY), {stored})"
    return f"IF(CAST({back} AS BINARY) <=> {stored}, CAST({converted} AS BINARY), {marked})"


def _bytes(
    x: str, value: str, attribute: MysqlAttribute
) -> tuple[MysqlLanes | None, Ordering | None]:
    if attribute.base.startswith("inet"):
        return None, None
    data = f"CAST({value} AS BINARY)"
    head = f"IF({x} IS NULL, 'ffffffff', LPAD(HEX(OCTET_LENGTH({value})), 8, '0'))"
    if 4 * (attribute.column.capacity.length or encoding.LONGEST_INLINE) > encoding.LONGEST_INLINE:
        long = f"OCTET_LENGTH({value}) > {encoding.LONGEST_INLINE}"
        data = f"IF({long}, CAST(SHA2({value}, 256) AS BINARY), {data})"
    ordering = None
    if attribute.column.type.kind == Kind.BINARY:
        ordering = _ordering(x, "", _hex)
    elif attribute.base == "varchar" and attribute.collation in _BYTE_ORDERED:
        ordering = _ordering(x, "", _text_bound)
    elif 4 * (attribute.column.capacity.length or _SORTED_BYTES) <= _SORTED_BYTES:
        regular, irregular = f"{x} IS NOT NULL", f"{x} IS NULL"
        ordering = Ordering(
            f"CAST({value} AS BINARY)", regular, irregular, _hex, fits_an_index=False
        )
    return MysqlLanes(head, 4, data), ordering


def _hex(value: bytes) -> str:
    return f"X'{value.hex()}'"


def _text_bound(value: bytes) -> str | None:
    try:
        return f"_utf8mb4 X'{value.decode().encode().hex()}'"
    except UnicodeError:
        return None


def _ordering(x: str, fits: str, bound: Callable[[Any], str | None]) -> Ordering:
    if not fits:
        return Ordering(x, f"{x} IS NOT NULL", f"{x} IS NULL", bound)
    return Ordering(x, fits, f"({fits}) IS NOT TRUE", bound)


_ZERO_DAYS = "0000-00-00", "2001-00-00", "2001-02-00", "0000-01-01"
_EXTREMES = {
    Kind.DATE: _ZERO_DAYS,
    Kind.TIMESTAMP: tuple(f"{day} 00:00:00" for day in _ZERO_DAYS),
    Kind.TIME: ("24:00:00", "838:59:59", "-838:59:59", "-00:00:01"),
}
# Text as a FLOAT in MySQL 8.0.17 and MariaDB 10.4.5 and later. Older servers make it a DOUBLE.
_AS_FLOAT = (
    "(/*!80017 CAST( */ /*M!100405 CAST( */ {} + 0e0 /*!80017 AS FLOAT) */ /*M!100405 AS FLOAT) */)"
)

# MariaDB skips a comment with a MySQL version from 5.7 on, and only MariaDB runs one with an M.
_OF_NOTATION: dict[Notation | None, str] = {
    Notation.GEOMETRY: "ST_GeomFromText(SUBSTRING_INDEX({}, ';', -1), 4326"
    " /*!80001 , 'axis-order=long-lat' */)",
    Notation.VECTOR: "/*M! VEC_FromText( */ /*!90000 STRING_TO_VECTOR( */ {})",
}


def specimen(attribute: MysqlAttribute, field: Field) -> Specimen[MysqlAttribute]:
    column = replace(attribute.column, name="")
    if attribute.has_empty_label:  # the edge values are plain text, which has no index
        column = replace(column, native="enum")
    kind, room = column.type.kind, column.capacity
    if kind == Kind.TIMESTAMP:  # a literal of either type is a DATETIME
        room = replace(room, lowest=None, highest=None)
    edges = edge_values(column.type, room, unicode=attribute.charset == "utf8mb4")
    if column.type.notation == Notation.INET:  # the type has one address family, and no prefix
        edges = [e for e in edges if "/" not in e and (":" in e) == (attribute.base == "inet6")]
    elif kind == Kind.FLOAT:
        edges = [*edges, *FINITE_FLOATS[room.float_bits or 64]]
    rare = _EXTREMES.get(kind, ())
    return Specimen.of(replace(attribute, column=column), column, field, edges, rare)


def edge_relation(
    specimens: Mapping[str, Specimen[MysqlAttribute]], rows: int
) -> Relation[MysqlAttribute]:
    columns = ["n"]
    for name, one in specimens.items():
        items = ("NULL" if e is None else f"_utf8mb4 X'{e.encode().hex()}'" for e in one.edges)
        index = one.index_sql().replace("%", "MOD")  # MariaDB's ORACLE mode has no %
        text = f"ELT({index}, {', '.join(items)})"
        columns.append(f"{_cast(one.native).format(text)} AS {name}")
    sql = f"(SELECT {', '.join(columns)} FROM {_numbers(rows)}) AS edges"
    return Relation("edges", sql, {"n": MysqlAttribute(ROW_NUMBER, "bigint", None)})


def _numbers(rows: int) -> str:
    """Return SQL for the numbers from 0 to `rows` - 1, in order.

    It joins digits, because a recursive query would stop at the server's limit of 1,000.
    """
    digit = " UNION ALL ".join(f"SELECT {n} AS d" for n in range(10))
    places = range(len(str(rows - 1)))
    number = " + ".join(f"{10**place} * d{place}.d" for place in places)
    digits = ", ".join(f"({digit}) AS d{place}" for place in places)
    return f"(SELECT {number} AS n FROM {digits} ORDER BY n LIMIT {rows}) AS numbers"


def _cast(attribute: MysqlAttribute) -> str:
    """Return the SQL template that casts text to the column's type."""
    room, native = attribute.column.capacity, attribute.column.native
    notation = attribute.column.type.notation
    if notation in _OF_NOTATION:
        return _OF_NOTATION[notation]
    if notation == Notation.INET:
        return f"CAST({{}} AS {attribute.base})"
    match attribute.column.type.kind:
        case Kind.BOOLEAN | Kind.INTEGER:
            return "CAST({} AS SIGNED)" if room.lowest else "CAST({} AS UNSIGNED)"
        case Kind.DECIMAL:
            return f"CAST({{}} AS {native.partition(' ')[0]})"
        case Kind.FLOAT:
            return _AS_FLOAT if room.float_bits == 32 else "({} + 0e0)"
        case Kind.DATE:
            return "CAST({} AS DATE)"
        case Kind.TIMESTAMP:
            return f"CAST({{}} AS DATETIME({room.fraction}))"
        case Kind.TIME:
            return f"CAST({{}} AS TIME({room.fraction}))"
        case Kind.BINARY:
            return "UNHEX({})"
    return f"CONVERT({{}} USING {attribute.charset})" if attribute.charset else "{}"
