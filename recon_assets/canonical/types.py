"""Logical types, and the common type under which two columns are compared."""

from dataclasses import dataclass, replace
from enum import StrEnum

import pyarrow as pa

from recon_assets.spec.value_rule import Cast


class Kind(StrEnum):
    BOOLEAN = "boolean"
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIME = "time"
    TEXT = "text"
    BINARY = "binary"
    UUID = "uuid"
    JSON = "json"
    LIST = "list"
    VARIANT = "variant"  # each value keeps its own type
    UNSUPPORTED = "unsupported"


class Notation(StrEnum):
    """A kind of value that has several spellings, such as an interval or an IP address.

    Each value is rewritten to one spelling, and is then encoded by its `Kind`. The comments say
    what `Type.detail` holds.
    """

    INTERVAL = "interval"  # `DUCKDB_STYLE`, or nothing for PostgreSQL's
    DURATION = "duration"  # an interval in which a day is 24 hours
    ZONED_TIME = "time with zone"
    INET = "inet"  # `CIDR_STYLE`, `MARIADB_STYLE`, or nothing for PostgreSQL's
    MAC = "macaddr"
    RANGE = "range"  # the kind of its bounds
    MULTIRANGE = "multirange"  # the same
    GEOMETRY = "geometry"  # the whole column's SRID, `ANY_SRID`, or nothing if each value has one
    MONEY = "money"  # 1234567 and -1234567 as the server prints them, a line each
    HSTORE = "hstore"
    VECTOR = "vector"
    SET = "set"
    YEAR = "year"
    # Engine-specific types. The detail names the engine and the type.
    PRINTED = "printed"  # fetched as the same text that an export would hold
    PRIVATE = "private"  # fetched as text that no export holds


DUCKDB_STYLE, CIDR_STYLE, MARIADB_STYLE = "duckdb", "cidr", "mariadb"
NO_SRID, ANY_SRID = "0", "any"

ARITHMETIC = frozenset({Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT})
NUMBERS = ARITHMETIC | {Kind.BOOLEAN}
INSTANTS = frozenset({Kind.DATE, Kind.TIMESTAMP})
WORDS = NUMBERS | INSTANTS | {Kind.TIME}
NESTED = frozenset({Kind.JSON, Kind.LIST, Kind.VARIANT})
ANY_KIND = frozenset(Kind) - {Kind.VARIANT, Kind.UNSUPPORTED}

# These scales decide only which values fit in a word. The rest are escaped, never rounded.
_DEFAULT_SCALE = 6
_LARGEST_SCALE = 9


@dataclass(frozen=True)
class Type:
    """A column's declared type, or the common type of a pair of columns."""

    kind: Kind
    scale: int | None = None  # digits after the point, of a number or of a second
    zoned: bool = False
    element: "Type | None" = None  # of a list, at whatever depth
    readable_as: frozenset[Kind] = frozenset()  # undeclared kinds that its values may be read as
    holds_floats: bool = False  # of a variant: whether its fractions are binary floats
    observed: "Type | None" = None  # of a variant: the one type that a full read found in it
    notation: Notation | None = None
    detail: str = ""
    engine_prints: bool = False  # whether a cast to text gives the engine's own text
    may_name_objects: bool = False  # whether its values may be the OIDs of large objects

    @property
    def plain(self) -> "Type":
        """The same type with no notation."""
        return (
            replace(self, notation=None, detail="", engine_prints=False) if self.notation else self
        )

    @property
    def holds_empty_text(self) -> bool:
        """Whether the empty string is a valid value of this type."""
        if self.notation:
            return self.notation in (Notation.SET, Notation.HSTORE, Notation.YEAR)
        return self.kind == Kind.TEXT

    @property
    def spelling(self) -> tuple[Notation | None, str]:
        return self.notation, self.detail

    @property
    def storage(self) -> pa.DataType:
        """The Arrow type that holds this type's canonical values."""
        return pa.int64() if self.kind in WORDS else pa.large_binary()

    def __str__(self) -> str:
        """Return the type's name. It is hashed into digests, so it must not change."""
        if self.element:
            return f"list<{self.element}>"
        return self.kind.value if self.scale is None else f"{self.kind}({self.scale})"


UNDECLARED_TEXT = Type(Kind.TEXT, readable_as=ANY_KIND)
UNDECLARED = Type(Kind.VARIANT, readable_as=ANY_KIND)
PRINTABLE = Type(Kind.UNSUPPORTED, readable_as=frozenset({Kind.TEXT}))  # if it is cast to text
INTERVAL = Type(Kind.TEXT, notation=Notation.INTERVAL)
DURATION = Type(Kind.TEXT, notation=Notation.DURATION)
ZONED_TIME = Type(Kind.TEXT, notation=Notation.ZONED_TIME)
INET = Type(Kind.TEXT, notation=Notation.INET)
GEOMETRY = Type(Kind.BINARY, notation=Notation.GEOMETRY)
VECTOR = Type(Kind.LIST, element=Type(Kind.FLOAT), notation=Notation.VECTOR)

_LENGTHS_OF_TIME = {Notation.INTERVAL, Notation.DURATION}
_CASTS = {
    Cast.LIST: Type(Kind.LIST, element=UNDECLARED_TEXT),
    Cast.INTERVAL: INTERVAL,
    Cast.DURATION: DURATION,
    Cast.INET: INET,
    Cast.GEOMETRY: GEOMETRY,
    Cast.WKB: replace(GEOMETRY, detail=ANY_SRID),
}


def engine_type(name: str, notation: Notation = Notation.PRINTED) -> Type:
    """Return the logical type of an engine-specific type. `name` must identify it uniquely."""
    return replace(PRINTABLE, notation=notation, detail=name)


def cast_type(cast: Cast) -> Type:
    """Return the type that a cast names."""
    return _CASTS.get(cast) or Type(Kind(cast))


def after_cast(declared: Type, cast: Cast) -> Type:
    """Return a column's type after a cast, or its declared type if the cast does not apply."""
    wanted = cast_type(cast)
    if cast == Cast.TEXT and declared.notation == Notation.YEAR:
        return replace(wanted, notation=Notation.YEAR)
    if cast == Cast.TEXT:
        applies = declared.kind in ANY_KIND or Kind.TEXT in declared.readable_as
    elif cast == Cast.GEOMETRY and declared.notation == Notation.GEOMETRY:
        applies = False  # it keeps its column's SRID
    else:
        is_wkb = declared.kind == Kind.BINARY and wanted.notation == Notation.GEOMETRY
        applies = is_wkb or declared.kind in (Kind.TEXT, Kind.VARIANT)
    return wanted if applies else declared


def list_of(element: Type) -> Type:
    """Return the type of a list of `element`.

    Nested lists have the same type. Depth is part of each value, as PostgreSQL does not declare it.
    """
    if element.kind in (Kind.LIST, Kind.UNSUPPORTED):
        return element
    return Type(Kind.LIST, element=element)


def own_type(declared: Type) -> Type:
    """Return the type that a column is read as when it is not paired with another."""
    own = common_type(declared, declared)
    if own is None:
        raise TypeError(f"no rule for {declared}")
    return own


def common_type(a: Type, b: Type, *, key: bool = False) -> Type | None:
    """Return the type that holds every value of both sides, or None if they cannot be compared."""
    if a.notation and b.notation:
        return _common_notation(a, b, key)
    if a.notation or b.notation:
        return _against_plain(a, b, key) if a.notation else _against_plain(b, a, key)
    if Kind.UNSUPPORTED in (a.kind, b.kind):
        return None
    if found := _observed_common_type(a, b, key) or _declared_common_type(a, b, key):
        return found
    # Read one side as the other's type. Try a text side first, since stores use text for the
    # types that they cannot declare.
    for untyped, typed in sorted([(a, b), (b, a)], key=lambda pair: pair[0].kind != Kind.TEXT):
        if typed.kind in untyped.readable_as:
            return _declared_common_type(
                typed, typed if untyped.holds_floats else _adopted_type(typed), key
            )
    return None


def _common_notation(a: Type, b: Type, key: bool) -> Type | None:
    """Return the common type of two types that both have a notation."""
    if Kind.UNSUPPORTED in (a.kind, b.kind):
        return Type(Kind.TEXT) if a.spelling == b.spelling else None
    if a.notation != b.notation:
        if {a.notation, b.notation} == _LENGTHS_OF_TIME:
            return INTERVAL
        for one, other in ((a, b), (b, a)):
            if one.notation in (
                Notation.SET,
                Notation.YEAR,
            ):  # these compare as their plain type here
                return common_type(one.plain, other, key=key)
        return None
    match a.notation:
        case Notation.GEOMETRY:
            srid = _common_srid(a.detail, b.detail)
            return None if srid is None else replace(GEOMETRY, detail=srid)
        case Notation.RANGE | Notation.MULTIRANGE if a.detail != b.detail:
            return None
        case Notation.MONEY | Notation.HSTORE | Notation.VECTOR | Notation.SET | Notation.YEAR:
            return common_type(a.plain, b.plain, key=key)
    return Type(a.kind, notation=a.notation, detail=a.detail if a.detail == b.detail else "")


def _common_srid(a: str, b: str) -> str | None:
    """Return the common `detail` of two geometry columns, or None if their SRIDs conflict."""
    if a and b:
        known = {a, b} - {NO_SRID}
        return None if len(known) > 1 else max(known, default=NO_SRID)
    return "" if (a or b or NO_SRID).isdigit() else None


def _against_plain(typed: Type, other: Type, key: bool) -> Type | None:
    """Return the common type when only `typed` has a notation."""
    is_text = other.kind in (Kind.TEXT, Kind.VARIANT)
    match typed.notation:
        case Notation.PRINTED | Notation.PRIVATE:
            is_export = is_text and Kind.TEXT in other.readable_as
            return Type(Kind.TEXT) if is_export and typed.notation == Notation.PRINTED else None
        case Notation.SET if other.kind in (Kind.LIST, Kind.JSON):
            return common_type(list_of(Type(Kind.TEXT)), other)
        case Notation.SET if other.kind != Kind.VARIANT:
            return common_type(typed.plain, other, key=key)
        case Notation.YEAR if typed.kind == Kind.INTEGER:
            return common_type(typed.plain, other, key=key)
        case Notation.INTERVAL | Notation.DURATION if other.kind == Kind.TIME:
            is_text = True
        case Notation.GEOMETRY if other.kind == Kind.BINARY:
            is_text = True
    if is_text:
        untyped = other if other.kind == Kind.VARIANT and other.readable_as else UNDECLARED_TEXT
        common = common_type(typed.plain, untyped, key=key)
        return common and replace(common, notation=typed.notation, detail=typed.detail)
    if typed.kind == Kind.TEXT and typed.notation != Notation.YEAR and not other.readable_as:
        return None  # text can be a UUID or JSON, and these values cannot
    return common_type(typed.plain, other, key=key)


def _observed_common_type(a: Type, b: Type, key: bool) -> Type | None:
    """Return the type that a full read observed in a document field, if the other side fits.

    The other side fits if the same type was observed there, or if its text can be read as that
    type.
    """
    for side, other in ((a, b), (b, a)):
        if (observed := side.observed) and other.readable_as:
            other_type = other.observed or other
            if observed == other_type or (
                other_type.kind == Kind.TEXT and observed.kind in other_type.readable_as
            ):
                floats = a.holds_floats and b.holds_floats
                return _declared_common_type(
                    observed, observed if floats else _adopted_type(observed), key
                )
    return None


def _adopted_type(typed: Type) -> Type:
    """Return the type to read an untyped side as, given the other side's type.

    A float becomes a decimal, since reading a long decimal as a float would round it.
    """
    if typed.element:
        return list_of(_adopted_type(typed.element))
    return Type(Kind.DECIMAL) if typed.kind == Kind.FLOAT else typed


def _declared_common_type(a: Type, b: Type, key: bool) -> Type | None:
    kinds = {a.kind, b.kind}
    if kinds <= NUMBERS:
        return _common_number(a, b, key)
    if kinds == {Kind.DATE}:
        return Type(Kind.DATE)
    if kinds <= INSTANTS or kinds == {Kind.TIME}:
        kind = Kind.TIME if Kind.TIME in kinds else Kind.TIMESTAMP
        return Type(kind, 9 if a.scale == b.scale == 9 else 6, zoned=a.zoned or b.zoned)
    if a.element and b.element:
        element = common_type(a.element, b.element)
        return list_of(element) if element else None
    if len(kinds) == 1:
        return Type(a.kind)
    if kinds in ({Kind.UUID, Kind.TEXT}, {Kind.UUID, Kind.BINARY}):
        return Type(Kind.UUID)
    if kinds in ({Kind.JSON, Kind.TEXT}, {Kind.JSON, Kind.LIST}):
        return Type(Kind.JSON)
    return None


def _common_number(a: Type, b: Type, key: bool) -> Type:
    kinds = {a.kind, b.kind}
    if Kind.DECIMAL not in kinds:
        return Type(a.kind if len(kinds) == 1 else Kind.INTEGER)
    scales = [side.scale for side in (a, b) if side.scale is not None]
    if key:
        # Only keys that both sides can hold can match, and an index needs bounds of its own type.
        scale = 0 if Kind.INTEGER in kinds else min(scales, default=0)
    else:
        scale = max(scales, default=_DEFAULT_SCALE)
    return Type(Kind.DECIMAL, max(0, min(scale, _LARGEST_SCALE)))
