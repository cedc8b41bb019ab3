"""The SQL that fetches, checksums, orders and proves one column.

The lanes are a second implementation of docs/encoding.md, in SQL. Where SQL cannot give those bytes
exactly, a column has no lanes, and is fetched and hashed on the client.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import encoding, floats, times, values
from recon_assets.canonical.cells import (
    LARGEST_WORD,
    SMALLEST_WORD,
    Cells,
    Convert,
    Words,
    as_mask,
    from_words,
)
from recon_assets.canonical.types import INSTANTS, NUMBERS, Kind, Notation, Type, own_type
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.scanning.conversion import read_cells
from recon_assets.engines.sql.clauses import Ordering
from recon_assets.engines.sql.dialect import ColumnSql, Relation
from recon_assets.engines.sql.edge_values import (
    EXTREME_FLOATS,
    NOT_FINITE,
    ROW_NUMBER,
    Edges,
    Specimen,
    edge_values,
)
from recon_assets.engines.sql.postgresql import large_objects
from recon_assets.engines.sql.postgresql.catalog import PRINTED, PostgresAttribute
from recon_assets.engines.sql.postgresql.lanes import PostgresLanes, joined, of_bytes, word
from recon_assets.engines.sql.postgresql.session import bytea, identifier, literal
from recon_assets.spec.value_rule import Cast

_DIGITS = {"bool": 1, "int2": 5, "int4": 10, "oid": 10}
_WORD_DIGITS = 18
_LAST_DATE_WITH_A_MIDNIGHT = "'294276-12-31'"
# The SQL that turns a value into a common type with no loss, and the name of that type.
_CONVERSIONS: dict[Notation | None, tuple[str, str]] = {
    Notation.MONEY: ("{}::numeric", "numeric"),
    Notation.HSTORE: ("{}::json", "json"),
    Notation.VECTOR: ("{}::float4[]", "float4"),
    Notation.GEOMETRY: ("decode({}::text, 'hex')", "bytea"),
}


def column_sql(attribute: PostgresAttribute, field: Field) -> ColumnSql[PostgresLanes]:
    if field.rule or large_objects.are_compared(field):
        return ColumnSql(plain_fetch(attribute, field), partial(read_cells, field=field))
    sql = _column_sql(*_converted(attribute), field)
    is_converted = attribute.column.type.notation in _CONVERSIONS
    return replace(sql, ordering=None) if is_converted else sql  # no index holds those values


def plain_fetch(attribute: PostgresAttribute, field: Field) -> str:
    """Return SQL that fetches a value losslessly, in a form that `read_cells` and rules can read.

    That is text, unless the value is a float, a boolean or bytes.
    """
    column = attribute.column
    if field.rule.cast == Cast.TEXT and (
        column.type.engine_prints or column.type.kind == Kind.UNSUPPORTED
    ):
        fetch = _as_text(identifier(column.name), attribute)
    else:
        fetch = _for_rules(*_converted(attribute), _common(field))
    if not large_objects.are_compared(field):
        return fetch
    if attribute.has_foreign_oids:
        raise large_objects.out_of_reach(column.name)
    return f"{fetch} || {large_objects.contents(column.name, attribute.to_oids)}"


def _converted(attribute: PostgresAttribute) -> tuple[str, PostgresAttribute]:
    """Return SQL that converts a column to a built-in type, and the attribute of that type."""
    template, base = _CONVERSIONS.get(attribute.column.type.notation, ("{}", attribute.base))
    return template.format(identifier(attribute.column.name)), replace(attribute, base=base)


def _common(field: Field) -> Type:
    return field.common if field.is_respelled else field.common.plain


def _column_sql(x: str, attribute: PostgresAttribute, field: Field) -> ColumnSql[PostgresLanes]:
    declared, common = attribute.column.type, _common(field)
    convert = partial(values.convert, common=common)
    if declared.kind == Kind.LIST:
        return ColumnSql(_array_text(x, attribute, common), convert)
    if declared.kind == Kind.FLOAT:
        return ColumnSql(x, convert, _float_lanes(x) if common.kind == Kind.FLOAT else None)
    if declared.kind in NUMBERS:
        return _number(x, attribute, common)
    if declared.kind == Kind.DATE:
        return _date(x, common)
    if declared.kind in (Kind.TIMESTAMP, Kind.TIME) and not common.notation:
        send = f"{attribute.base}_send({x})"
        ordering = _plain_ordering(x, partial(_instant_bound, common=common, base=attribute.base))
        lanes = PostgresLanes(f"coalesce({send}, {word(encoding.NULL_WORD)})")
        return ColumnSql(
            send, _sent_words, lanes, None, ordering if common.kind in INSTANTS else None
        )
    if declared.kind in (Kind.UUID, Kind.BINARY):
        return _binary(x, declared, common)
    return _text(x, attribute, common)


def _for_rules(x: str, attribute: PostgresAttribute, common: Type) -> str:
    kind = attribute.column.type.kind
    if kind == Kind.LIST:
        own = own_type(attribute.column.type)
        return _array_text(x, attribute, own if common.kind == Kind.TEXT else common)
    if kind in (Kind.FLOAT, Kind.BINARY, Kind.BOOLEAN):
        return x
    return _text(x, attribute, common).fetch


def _plain_ordering(x: str, bound: Callable[[Any], str | None]) -> Ordering:
    return Ordering(x, f"{x} IS NOT NULL", f"{x} IS NULL", bound)


def _number(x: str, attribute: PostgresAttribute, common: Type) -> ColumnSql[PostgresLanes]:
    base, scale = attribute.base, common.scale or 0
    convert = partial(values.convert, common=common)
    value = {"bool": f"{x}::int4", "oid": f"{x}::int8"}.get(base, x)
    times_scale = f" * {10**scale}" if scale else ""
    fetch = value
    decode: Convert = convert
    fits: str | None
    if base == "numeric":
        scaled, text = f"({x}{times_scale})::int8", f"trim_scale({x})::text"
        own = attribute.column.type.scale or 0
        if attribute.size and own <= scale and attribute.size - own + scale <= _WORD_DIGITS:
            fits = f"{x} <> 'NaN'"
            fetch = f"CASE WHEN {x} = 'NaN' THEN {encoding.ESCAPE_WORD} ELSE {scaled} END"
            decode = _words_or_nan
        else:
            smallest, largest = (_numeric(limit, scale) for limit in (SMALLEST_WORD, LARGEST_WORD))
            fits = f"{x} BETWEEN {smallest} AND {largest} AND {x} = trunc({x}, {scale})"
            fetch = f"{x}::text"
    else:
        scaled, text = f"{value}::int8{times_scale}", f"{value}::text"
        largest_whole = LARGEST_WORD // 10**scale
        if _DIGITS.get(base, 19) + scale <= _WORD_DIGITS:
            fits = None
        elif scale:
            fits = f"{value} BETWEEN {-(-SMALLEST_WORD // 10**scale)} AND {largest_whole}"
        else:
            fits = f"{value} <= {largest_whole}"

    bound = partial(_numeric, scale=scale) if base == "numeric" else "'{}'::int8".format
    if fits is None:
        lanes, wider = PostgresLanes(f"int8send(coalesce({scaled}, {encoding.NULL_WORD}))"), None
        ordering = _plain_ordering(x, bound)
    else:
        cases = f"WHEN {fits} THEN {scaled} WHEN {x} IS NULL THEN {encoding.NULL_WORD}"
        lanes = PostgresLanes(f"int8send(CASE {cases} END)")
        wider = PostgresLanes(
            f"int8send(CASE {cases} ELSE {encoding.ESCAPE_WORD} END)",
            escapes=f"textsend({joined(f'{text} || chr(10)')} FILTER (WHERE NOT ({fits})))",
        )
        ordering = Ordering(x, fits, f"{x} IS NULL OR NOT ({fits})", bound)
    orderable = base == "numeric" or (base.startswith("int") and not scale)
    return ColumnSql(fetch, decode, lanes, wider, ordering if orderable else None)


def _numeric(word: int, scale: int) -> str:
    return f"'{word}e-{scale}'::numeric"


def _words_or_nan(words: pa.Array) -> Cells:
    nan = pc.equal(words, encoding.ESCAPE_WORD)
    if not as_mask(nan).any():
        return Cells(words)
    escapes = pc.if_else(nan, pa.scalar(b"NaN", pa.large_binary()), None)
    return Cells(pc.if_else(nan, None, words), escapes)


def _float_lanes(x: str) -> PostgresLanes:
    return PostgresLanes(
        f"CASE WHEN {x} IS NULL THEN {word(encoding.NULL_WORD)} "
        f"WHEN {x} = 'NaN' THEN {word(floats.NAN_BITS)} WHEN {x} = 0 THEN {word(0)} "
        f"ELSE float8send({x}::float8) END"
    )


def _date(x: str, common: Type) -> ColumnSql[PostgresLanes]:
    null = f"WHEN {x} IS NULL THEN {encoding.NULL_WORD}"
    if common.kind == Kind.DATE:
        lanes = PostgresLanes(
            f"int8send(CASE WHEN isfinite({x}) THEN {x} - date '2000-01-01' {null} "
            f"WHEN {x} = 'infinity' THEN {times.INFINITY} ELSE '{times.MINUS_INFINITY}'::int8 END)"
        )
        ordering = _plain_ordering(x, partial(_instant_bound, common=common, base="date"))
    else:
        too_late = f"{x} > {_LAST_DATE_WITH_A_MIDNIGHT} AND isfinite({x})"
        lanes = PostgresLanes(
            f"CASE WHEN NOT ({too_late}) THEN timestamp_send({x}::timestamp) "
            f"WHEN {x} IS NULL THEN {word(encoding.NULL_WORD)} END"
        )
        bound = partial(_instant_bound, common=common, base="timestamp")
        ordering = Ordering(x, f"NOT ({too_late})", f"{x} IS NULL OR {too_late}", bound)

    def decode(sent: pa.Array) -> Cells:
        # Arrow's days count from 1970, and its infinities are the largest count and its negative.
        days, infinite = _big_endian(sent, 4), 2**31 - 1
        days = np.where(
            np.abs(days) >= infinite, np.sign(days) * infinite, days - times.UNIX_EPOCH // times.DAY
        )
        return values.convert(
            from_words(days, sent).values.cast(pa.int32()).view(pa.date32()), common
        )

    return ColumnSql(f"date_send({x})", decode, lanes, None, ordering)


def _instant_bound(word: int, common: Type, base: str) -> str | None:
    if word in (times.INFINITY, times.MINUS_INFINITY):
        return f"'{'infinity' if word > 0 else '-infinity'}'::{base}"
    text = times.instant_text(word * times.tick(common))
    in_common_era = text[4] == "-" and text[:4].isdigit() and text[:4] != "0000"
    return f"'{text}+00'::{base}" if in_common_era else None


def _sent_words(sent: pa.Array) -> Cells:
    return from_words(_big_endian(sent, 8), sent)


def _big_endian(sent: pa.Array, width: int) -> Words:
    fixed = sent.fill_null(bytes(width)).cast(pa.binary(width))
    return np.frombuffer(fixed.buffers()[1], f">i{width}", len(fixed), width * fixed.offset).astype(
        np.int64
    )


def _binary(x: str, declared: Type, common: Type) -> ColumnSql[PostgresLanes]:
    convert = partial(values.convert, common=common)
    if declared.kind == Kind.UUID:
        length = (
            f"CASE WHEN {x} IS NULL THEN int4send({encoding.NULL_LENGTH}) ELSE int4send(16) END"
        )
        lanes = PostgresLanes(length, 4, joined(f"uuid_send({x})"))
        ordering = _plain_ordering(x, lambda value: f"'{value.hex()}'::uuid")
        return ColumnSql(f"uuid_send({x})", convert, lanes, None, ordering)
    if common.kind != Kind.BINARY:
        return ColumnSql(x, convert)
    return ColumnSql(x, convert, *of_bytes(x, None, text=False), _plain_ordering(x, bytea))


def _as_text(x: str, attribute: PostgresAttribute) -> str:
    # The cast drops the padding of char(n). For inet it would add a mask that is not printed.
    return printed(x) if attribute.base in PRINTED else f"{x}::text"


def printed(x: str) -> str:
    """Return SQL for the text that a dump holds. IS NULL would look inside a composite value."""
    return f"CASE WHEN num_nulls({x}) = 0 THEN concat({x}) END"


def _text(x: str, attribute: PostgresAttribute, common: Type) -> ColumnSql[PostgresLanes]:
    convert, text = partial(values.convert, common=common), _as_text(x, attribute)
    if not attribute.base:  # a user's type, whose cast to text may be the user's too
        x = text = printed(x)
    if common.kind != Kind.TEXT:
        return ColumnSql(text, convert)
    if not attribute.utf8:
        return ColumnSql(text, convert, *of_bytes(f"textsend({text})", None, text=False))
    lanes = of_bytes(text, attribute.size and 4 * attribute.size, text=True)
    ordered = text if attribute.byte_ordered else f'{text} COLLATE "C"'
    ordering, lookup = (
        Ordering(y, f"{x} IS NOT NULL", f"{x} IS NULL", _text_bound) for y in (ordered, text)
    )
    return ColumnSql(text, convert, *lanes, ordering, lookup)


def _text_bound(value: bytes) -> str | None:
    try:
        return None if b"\0" in value else literal(value.decode())
    except UnicodeDecodeError:
        return None


def _array_text(x: str, attribute: PostgresAttribute, common: Type) -> str:
    """Return SQL that fetches an array as text, since the driver would flatten its dimensions."""
    element = common.element.kind if common.element else None
    if attribute.base == "bpchar":
        x = f"{x}::text[]"
    elif attribute.base == "float4" and element == Kind.FLOAT:
        x = f"{x}::float8[]"
    elif attribute.base == "bool" and element not in (None, Kind.BOOLEAN):
        x = f"{x}::int4[]"
    return f"{x}::text" if element else f"to_json({x})::text"


_INFINITE = "-infinity", "infinity"
_MOMENTS = (
    *("4714-11-24 00:00:00+00 BC", "0001-12-31 23:59:59+00 BC"),
    *("10000-01-01 00:00:00+00", "294276-12-31 23:59:59+00"),
)
_EXTREMES: dict[str, Edges] = {
    "date": (*_INFINITE, "4714-11-24 BC", "0001-12-31 BC", "10000-01-01", "5874897-12-31"),
    **dict.fromkeys(("timestamp", "timestamptz"), (*_INFINITE, *_MOMENTS)),
    "time": ("24:00:00",),
    "timetz": ("24:00:00-15:59", "00:00:00+15:59"),
    "interval": ("P178956970Y7M2147483647D", "P-178956970Y-7M-2147483647D"),
    "float4": EXTREME_FLOATS[32],
    "float8": EXTREME_FLOATS[64],
    "numeric": ("NaN",),
}
_LONG_NUMBERS = "9" * 80 + ".5", "-0." + "0" * 60 + "1"

_TEXT = Column("", Type(Kind.TEXT), "text")
_GEOMETRIC = ("point", "line", "lseg", "box", "path", "polygon", "circle")
_POINTS = ["(0.30000000000000004,1e-100)", "(-9007199254740.99,0)"]
_LONG_MACS = ["0800.2B01.0203.0405", "ff-ff-ff-ff-ff-ff-ff-fe"]


def specimen(attribute: PostgresAttribute, field: Field) -> Specimen[PostgresAttribute]:
    """Choose a column's edge values. A type that is only read as text is tested as text."""
    # A literal cannot make a large object, so only the numbers are tested.
    declared = replace(attribute.column.type, may_name_objects=False)
    column = replace(attribute.column, name="", type=declared)
    if attribute.base in _GEOMETRIC:  # a setting decides how many digits these print
        return Specimen.of(replace(attribute, column=column, base="point"), column, field, _POINTS)
    own = _extremes(attribute.base, attribute.version, is_sized=bool(attribute.size))
    if declared.element and own and field.rule.cast != Cast.TEXT:
        arrays = _extreme_arrays(attribute.base, attribute.version)
        return Specimen.of(replace(attribute, column=column), column, field, arrays)
    if _is_tested_as_text(attribute, field):
        column, attribute, own = _TEXT, replace(attribute, base="text", size=None), ()
    edges = edge_values(
        column.type, column.capacity, unicode=attribute.utf8, offsets=column.type.zoned
    )
    if attribute.base == "bpchar":  # its trailing spaces are padding
        edges = [edge for edge in edges if not edge.endswith(" ")]
    elif attribute.base == "macaddr8":
        edges = _LONG_MACS
    return Specimen.of(replace(attribute, column=column), column, field, [*edges, *own])


def _extremes(base: str, version: int = 0, *, is_sized: bool = False) -> Edges:
    """Return the extremes of a type in `pg_catalog`, on a server of this major version.

    `is_sized` says that a numeric declares its precision.
    """
    edges = _EXTREMES.get(base, ())
    if base == "numeric" and not is_sized:
        return (*(NOT_FINITE if version >= 14 else edges), *_LONG_NUMBERS)
    return (*edges, *_INFINITE) if base == "interval" and version >= 17 else edges


def _extreme_arrays(base: str, version: int = 0) -> Edges:
    """Return arrays of a type's extremes: empty, with a NULL, and of two dimensions."""
    # An array's known answer would read other floats with 64 bits.
    elements = NOT_FINITE if base == "float4" else _extremes(base, version)
    listed = ",".join(f'"{element}"' for element in elements)
    return ("{}", f"{{{listed},NULL}}", f'{{{{"{elements[0]}"}},{{NULL}}}}') if elements else ()


def _is_tested_as_text(attribute: PostgresAttribute, field: Field) -> bool:
    declared = attribute.column.type
    if declared.engine_prints:  # a literal of the type needs its name
        return field.rule.cast == Cast.TEXT or not attribute.sql_type
    is_sized_text = declared.kind == Kind.TEXT and attribute.base in ("varchar", "bpchar")
    return declared.kind in (Kind.LIST, Kind.UNSUPPORTED, Kind.TEXT) and not is_sized_text


def edge_relation(
    specimens: Mapping[str, Specimen[PostgresAttribute]], rows: int
) -> Relation[PostgresAttribute]:
    columns = (f"{_value(one)} AS {name}" for name, one in specimens.items())
    numbers = f"generate_series(0, {rows - 1}::int8) AS n"
    sql = f"(SELECT n, {', '.join(columns)} FROM {numbers} OFFSET 0) AS edges"
    number = PostgresAttribute(ROW_NUMBER, "int8", None, utf8=True, byte_ordered=True)
    return Relation("edges", sql, {"n": number}, unique_indexes={"n": ["n"]})


def _value(specimen: Specimen[PostgresAttribute]) -> str:
    """Return SQL for the edge value of row `n`."""
    base, size, declared = specimen.native.base, specimen.native.size, specimen.native.column.type
    prefix = "\\x" if base == "bytea" else ""
    items = ("NULL" if edge is None else literal(prefix + edge) for edge in specimen.edges)
    listed, index = f"ARRAY[{', '.join(items)}]", specimen.index_sql()
    if declared.element and not declared.notation:  # an array cannot hold arrays of unlike sizes
        return f"({listed})[{index}]::{base}[]"
    padded = f"({size})" if base == "bpchar" and size else ""
    type_ = specimen.native.sql_type if declared.engine_prints else base + padded
    # As text, an amount would be read with the locale's separators.
    through = "::numeric[]" if declared.notation == Notation.MONEY else ""
    return f"({listed}{through}::{type_}[])[{index}]"
