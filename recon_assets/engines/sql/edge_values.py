"""Each type's edge values, and the cells that they must arrive as.

Edge values are those that drivers and casts often damage: the ends of a range, the last digit
of a fraction, trailing spaces, zero bytes and text outside ASCII. Each engine adds its extremes,
the values that only it holds, such as `infinity`, 24:00 or a zero date.
"""

import json
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from recon_assets.canonical import notations, values
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.capacity import Capacity, integers
from recon_assets.canonical.cells import Cells, Mask
from recon_assets.canonical.encoding import LONGEST_INLINE
from recon_assets.canonical.types import Kind, Notation, Type, own_type
from recon_assets.engines.protocol import Column, Field
from recon_assets.spec.options import DEFAULT_RANGE_ROWS
from recon_assets.spec.value_rule import NO_RULE, ValueRule

Edges = tuple[str, ...]
NOT_FINITE = "NaN", "Infinity", "-Infinity"
NOT_FINITE_IN_SHORT = "NaN", "inf", "-inf"
# By their bits: the largest float, and the smallest with its full precision and without.
FINITE_FLOATS = {
    32: ("-3.4028234e38", "1.17549435e-38", "1e-45"),
    64: ("-1.7976931348623157e308", "2.2250738585072014e-308", "5e-324"),
}
EXTREME_FLOATS = {bits: (*finite, *NOT_FINITE) for bits, finite in FINITE_FLOATS.items()}

_FIXED = {
    Kind.BOOLEAN: ["0", "1"],
    Kind.UUID: ["00000000-0000-4000-8000-000000000100", "ffffffff-ffff-4fff-bfff-fffffffffffe"],
    Kind.JSON: ['{"a": [1.5, 9007199254740993, null]}', '["a ", ""]'],
}
_FLOATS = {
    32: ["1234567", "0.1", "-16777215", "1.0000001"],
    64: ["0.30000000000000004", "-9007199254740991", "1.2345678901234567e100", "1e-100"],
}
_TEXTS = ["a", "A", "", "a ", " ", "0"]
_UNICODE = ["\u00e9", "e\u0301", "\U0001f422"]
_BYTES = ["00", "", "ff", "0100", "fffe20"]  # in hex
# These are not spelled as the servers print them, so each side must parse them for itself.
_OF_NOTATION: dict[Notation | None, list[str]] = {
    Notation.INTERVAL: ["P1M", "P30D", "PT24H", "P-1Y-2M3DT-4H-5M-6.000001S", "PT2000000000H"],
    Notation.ZONED_TIME: ["12:00:00+02:00", "10:00Z", "23:59:59.999999-09:30:15"],
    Notation.INET: ["10.0.0.1", "::FFFF:a00:1", "2001:DB8:0:1:1:1:1:1", "1:0:0:1:0:0:0:1"],
    Notation.MAC: ["0800.2B01.0203", "ff-ff-ff-ff-ff-fe"],
    Notation.HSTORE: ["", '"b"=>NULL,"a"=>"NULL"', r'"\"\\"=>"1.0 "'],
    Notation.GEOMETRY: [
        "SRID=4326;POINT(0.30000000000000004 -89.5)",
        "SRID=4326;POLYGON((0 0,120 0,0 1e-100,0 0))",
        "SRID=4326;GEOMETRYCOLLECTION(MULTIPOINT(1 2),LINESTRING(1 2,3 4))",
    ],
}
_PREFIXES = ["10.0.0.0/8", "2001:db8:0:0::/64"]
_BOUNDS = {
    Kind.INTEGER: ("-2147483648", "2147483646"),
    Kind.DECIMAL: ("-0.10", "9007199254740993.000000001"),
    Kind.DATE: ("0001-01-02", "9999-12-30"),
    Kind.TIMESTAMP: ("0001-01-02 00:00:00.000001+00", "infinity"),
}
_VECTORS = {16: ["[0.5,-2047]", "[0]"], 32: ["[0.1,-16777215,1.0000001]", "[0]"]}
_UNLIMITED_DECIMAL = Capacity(-(10**19) + 1, 10**19 - 1, 9)


def edge_values(
    declared: Type, room: Capacity, *, unicode: bool = True, offsets: bool = False
) -> list[str]:
    """Return the edge values of a type, within its capacity. Binary values are in hex."""
    if declared.notation and (edges := _of_notation(declared, room)):
        return edges
    match declared.kind:
        case Kind.INTEGER | Kind.DECIMAL:
            return _numbers(_UNLIMITED_DECIMAL if room.highest is None else room)
        case Kind.FLOAT:
            return _FLOATS[room.float_bits or 64]
        case Kind.DATE:
            return [*_days(room), *_ends(room)]
        case Kind.TIME:
            return [*_clocks(room), *_ends_of_day(room)]
        case Kind.TIMESTAMP:
            zones = ["+02:00", "-09:30", "+00:00"] if offsets else ["", "", ""]
            moments = map("{} {}{}".format, _days(room), _clocks(room), zones)
            ends = map("{} {}{}".format, _ends(room), _ends_of_day(room), [zones[-1]] * 2)
            return [*moments, *ends]
        case Kind.LIST:  # each engine spells its own
            return []
        case Kind.TEXT:
            texts = [*_TEXTS, *(_UNICODE if unicode else ()), "x" * (LONGEST_INLINE + 1)]
            return [text for text in texts if len(text) <= (room.length or len(text))]
        case Kind.BINARY:
            spelled = [*_BYTES, "80" * (LONGEST_INLINE + 1)]
            return [one for one in spelled if len(one) <= 2 * (room.length or len(one))]
    return _FIXED[declared.kind]


def known_cells(edges: Sequence[str | None], declared: Type, room: Capacity, common: Type) -> Cells:
    """Return the cells that docs/encoding.md gives the edges, computed without the server."""
    known = pa.array(edges, pa.large_string())
    if declared.notation == Notation.VECTOR:
        known = pa.array([edge and json.loads(edge) for edge in edges], pa.list_(pa.float32()))
    elif declared.notation and declared.kind != Kind.UNSUPPORTED:
        known = notations.respelled(known, declared)
    elif declared.kind == Kind.BINARY:
        known = pa.array([e if e is None else bytes.fromhex(e) for e in edges], pa.large_binary())
    elif declared.kind == Kind.FLOAT:
        known = known.cast(pa.float32() if room.float_bits == 32 else pa.float64())
    return values.convert(known, common)


def first_loss(edges: Sequence[str | None], known: Cells, found: Cells, common: Type) -> str | None:
    """Describe the first edge value that did not come back as it was sent, or return None."""
    if len(found.values) != len(edges):
        return f"{len(edges)} test values came back as {len(found.values)}"
    for place in known.differs(found).nonzero()[0].tolist():
        sent, received = edges[place], values.show(found, common)[place].as_py()
        return f"the test value {sent!r:.60} came back as {received!r:.60}"
    return None


def _of_notation(declared: Type, room: Capacity) -> list[str] | None:
    match declared.notation:
        case Notation.RANGE | Notation.MULTIRANGE:
            low, high = _BOUNDS[Kind(declared.detail)]
            ranges = [f"[{low},{high}]", f"({low},{high})", f"(,{low}]", f"[{low},{low})", "(,)"]
            return ranges if declared.notation == Notation.RANGE else [f"{{{r}}}" for r in ranges]
        case Notation.MONEY:
            counts = 0, 1, 2**63 - 1, -(2**63) + 1
            return [f"{Decimal(count).scaleb(-(declared.scale or 0)):f}" for count in counts]
        case Notation.VECTOR:
            return _VECTORS[room.float_bits or 32]
        case Notation.INET:
            return _OF_NOTATION[Notation.INET] + _PREFIXES
    return _OF_NOTATION.get(declared.notation)


def _numbers(room: Capacity) -> list[str]:
    """Return zero, the smallest positive value, the highest and the lowest."""
    scale, highest = room.fraction or 0, room.highest or 0
    if scale < 0:
        return ["0", str(highest - highest % 10**-scale)]
    nines = f".{'9' * scale}" if scale and highest else ""
    least = f"{Decimal(f'1e-{scale}'):f}"
    return ["0", least, f"{highest}{nines}", f"{room.lowest}{nines if room.lowest else ''}"]


def _days(room: Capacity) -> list[str]:
    """Return a leap day, and a day in January of the type's first and last years.

    The month is January because a type may end within its last year, as MySQL's TIMESTAMP does.
    """
    return ["2000-02-29", f"{room.lowest or 1:04}-01-02", f"{room.highest or 9999}-01-18"]


def _ends(room: Capacity) -> list[str]:
    """Return the first and last day of standard SQL, unless the type's own years are narrower."""
    return [] if room.lowest or room.highest else ["0001-01-01", "9999-12-31"]


def _ends_of_day(room: Capacity) -> list[str]:
    return _cut(room, "00:00:00.000000000", "23:59:59.999999999")


def _clocks(room: Capacity) -> list[str]:
    """Return times of day. The latest is at .997, where SQL Server's DATETIME ends."""
    return _cut(room, "02:30:00.123456789", "23:59:59.997999999", "00:00:00.000000001")


def _cut(room: Capacity, *clocks: str) -> list[str]:
    """Cut times of day to the type's digits. A negative `fraction` means no seconds."""
    digits = 6 if room.fraction is None else min(room.fraction, 9)
    return [
        clock[: 9 + digits].rstrip(".") if digits >= 0 else clock[:6] + "00" for clock in clocks
    ]


Native = TypeVar("Native", bound=Hashable)

# The first rows hold every edge value. A full range after them repeats the usual values.
EDGE_ROWS = 16
ALL_ROWS = EDGE_ROWS + DEFAULT_RANGE_ROWS
ROW_NUMBER = Column("n", Type(Kind.INTEGER), "bigint", integers(64))
_NO_OP_RULE = ValueRule(nan_equal=True)  # selects the SQL that fetches a column with rules


@dataclass(frozen=True, eq=False)
class Specimen(Generic[Native]):
    """The edge values that stand for one type in the proof. `native` is the type's attribute."""

    native: Native
    field: Field
    values: tuple[str | None, ...]
    rare: Collection[str] = ()  # values that fit a word, but that checksum SQL may not encode

    @classmethod
    def of(
        cls,
        native: Native,
        column: Column,
        read_as: Field,
        edges: Sequence[str],
        rare: Sequence[str] = (),
    ) -> "Specimen[Native]":
        """Build a specimen without the column's name or rules, so one type has one specimen.

        The user's rules apply after the fetch, so they need no proof.
        """
        same_kind = read_as.common.kind == column.type.kind and not read_as.rule
        common = read_as.common if same_kind else own_type(column.type)
        rule = _NO_OP_RULE if read_as.rule else NO_RULE
        values = None, *edges, *rare
        assert len(values) <= EDGE_ROWS, "every edge value has a row"
        return cls(native, Field(replace(column, name=""), common, rule), values, rare)

    @cached_property
    def edges(self) -> list[str | None]:
        """The edge values. Those that the fastest SQL can checksum come first."""
        return [self.values[place] for place in np.argsort(self._unusual, kind="stable")]

    def index_sql(self) -> str:
        """Return SQL for the 1-based index of the edge value in row `n`."""
        usual = int((~self._unusual).sum())
        return f"1 + CASE WHEN n < {EDGE_ROWS} THEN n % {len(self.edges)} ELSE n % {usual} END"

    def known(self, rows: range) -> tuple[list[str | None], Cells]:
        """Return the edge values of up to `EDGE_ROWS` rows, and the cells expected in all rows."""
        period = len(self.edges) if rows.start < EDGE_ROWS else int((~self._unusual).sum())
        places = np.arange(rows.start, rows.stop) % period
        cells = Batch.of({0: self._cells(self.edges)}).take(places).cells(0)
        return [self.edges[place] for place in places[:EDGE_ROWS]], cells

    @cached_property
    def _unusual(self) -> Mask:
        slow: Mask = np.array(
            [len(v or "") > LONGEST_INLINE or v in self.rare for v in self.values]
        )
        return self._cells(self.values).is_escape() | slow

    def _cells(self, edges: Sequence[str | None]) -> Cells:
        column = self.field.column
        return known_cells(edges, column.type, column.capacity, self.field.common)
