"""Maps PostgreSQL's types to logical types."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import (
    CIDR_STYLE,
    GEOMETRY,
    INET,
    INTERVAL,
    PRINTABLE,
    VECTOR,
    ZONED_TIME,
    Kind,
    Notation,
    Type,
    engine_type,
    list_of,
)
from recon_assets.engines.protocol import Column
from recon_assets.engines.sql.postgresql.quoting import identifier

# Fetched as the text that PostgreSQL prints, which is unique to each value.
PRINTED = ("interval", "timetz", "inet", "cidr", "macaddr", "macaddr8", "bit", "varbit")

_TYPES = {
    "bool": Type(Kind.BOOLEAN),
    **dict.fromkeys(("int2", "int4", "int8", "oid"), Type(Kind.INTEGER)),
    **dict.fromkeys(("float4", "float8"), Type(Kind.FLOAT)),
    "numeric": Type(Kind.DECIMAL),
    "date": Type(Kind.DATE),
    "timestamp": Type(Kind.TIMESTAMP, 6),
    "timestamptz": Type(Kind.TIMESTAMP, 6, zoned=True),
    "time": Type(Kind.TIME, 6),
    **dict.fromkeys(
        ("text", "varchar", "bpchar", "name", "char", "enum", "citext"), Type(Kind.TEXT)
    ),
    **dict.fromkeys(("bit", "varbit"), Type(Kind.TEXT)),
    "interval": INTERVAL,
    "timetz": ZONED_TIME,
    "inet": INET,
    "cidr": replace(INET, detail=CIDR_STYLE),
    **dict.fromkeys(("macaddr", "macaddr8"), Type(Kind.TEXT, notation=Notation.MAC)),
    "bytea": Type(Kind.BINARY),
    "uuid": Type(Kind.UUID),
    **dict.fromkeys(("json", "jsonb"), Type(Kind.JSON)),
}
_BOUNDS = {
    **dict.fromkeys(("int4", "int8"), Kind.INTEGER),
    **dict.fromkeys(("ts", "tstz"), Kind.TIMESTAMP),
    "num": Kind.DECIMAL,
    "date": Kind.DATE,
}
OF_EXTENSIONS = {
    "hstore": Type(Kind.JSON, notation=Notation.HSTORE),
    **dict.fromkeys(("vector", "halfvec"), VECTOR),
    **dict.fromkeys(("geometry", "geography"), GEOMETRY),
}
# An array of one of these, or of `money`, compares only with another of the same type.
_SINGLE_TYPES = OF_EXTENSIONS | {
    f"{prefix}{notation}": Type(Kind.TEXT, notation=notation, detail=kind)
    for prefix, kind in _BOUNDS.items()
    for notation in (Notation.RANGE, Notation.MULTIRANGE)
}
_ROUNDED = ("box2d", "box3d")  # PostGIS prints only 15 digits of these
_HEADER = 4  # what PostgreSQL adds to a length or precision in a type modifier


class Resolved(NamedTuple):
    """A column with its domains resolved, and what the catalog's `Attribute` keeps of its type."""

    column: Column
    base: str
    size: int | None
    sql_type: str | None


def resolved(row: Mapping[str, Any], types: Mapping[int, Mapping[str, Any]]) -> Resolved:
    """Describe a column, given its row in the catalog and the rows of types by their oids."""
    type_, modifier, depth = types[row["type"]], row["modifier"], 0
    while inner := type_["domain_of"] or type_["array_of"]:
        if type_["domain_of"]:
            modifier = max(modifier, type_["modifier"])
        else:
            depth += 1
        type_ = types[inner]
    base = type_["base"]
    declared = _TYPES.get(base) or (None if depth else _single_type(type_))
    size = modifier - _HEADER if modifier >= _HEADER and base in ("varchar", "bpchar") else None
    if base == "numeric" and modifier >= _HEADER:
        size, scale = divmod(modifier - _HEADER, 1 << 16)
        declared = Type(Kind.DECIMAL, ((scale & 0x7FF) ^ 0x400) - 0x400)  # eleven bits, signed
    if not declared or depth > 1:
        own = engine_type(f"postgresql {_identity(row['type'], types)}")
        declared = PRINTABLE if type_["name"] in _ROUNDED else own
    elif depth:
        declared = list_of(declared)
    elif declared.notation:
        declared = replace(declared, engine_prints=True)
    room = Capacity() if depth else _capacity(base, declared, size, modifier)
    column = Column(row["name"], declared, row["native"], room)
    return Resolved(column, base, size, type_["sql"])


def _single_type(type_: Mapping[str, Any]) -> Type | None:
    if type_["money"]:  # whose scale and spelling are those of `lc_monetary`
        scale, *samples = type_["money"]
        return Type(Kind.DECIMAL, scale, notation=Notation.MONEY, detail="\n".join(samples))
    return _SINGLE_TYPES.get(type_["base"])


def _identity(oid: int, types: Mapping[int, Mapping[str, Any]]) -> str:
    """Name a type in full, so that composite types of one name differ if their fields do."""
    type_ = types[oid]
    if inner := type_["domain_of"] or type_["array_of"]:
        return _identity(inner, types) + ("[]" if type_["array_of"] else "")
    fields = (f"{identifier(name)} {_identity(of, types)}" for name, of in type_["fields"])
    return f"{identifier(type_['name'])}({', '.join(fields)})"


def _capacity(base: str, declared: Type, size: int | None, modifier: int) -> Capacity:
    if declared.kind == Kind.INTEGER:
        return capacity.integers(8 * int(base[-1]) if base != "oid" else 32, signed=base != "oid")
    if base == "money":
        highest = (2**63 - 1) // 10 ** (declared.scale or 0)
        return Capacity(-highest, highest, declared.scale)
    if base == "halfvec":
        return Capacity(float_bits=16)
    if declared.kind == Kind.FLOAT:
        return Capacity(float_bits=8 * int(base[-1]))
    if declared.kind == Kind.DECIMAL and size:
        return capacity.decimals(size, declared.scale or 0)
    if declared.kind in (Kind.TIMESTAMP, Kind.TIME):
        return Capacity(fraction=modifier if modifier >= 0 else 6)
    return Capacity(length=size)
