"""Writes docs/types.md from the functions that the pre-check calls. Run `make docs`."""

from itertools import chain
from pathlib import Path

import pyarrow as pa

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type, common_type
from recon_assets.engines.scanning.conversion import arrow_column

PAGE = Path(__file__).with_name("types.md")

_INTRODUCTION = """\
# Type matrix

<!-- Written by `make docs`. Change docs/type_matrix.py, and not this file. -->

The pre-check gives each pair of columns a common type that loses nothing of either side, so every
comparison is exact. In the tables below, a row is the source's type and a column is the target's. Two
types from different tables are unsupported as a pair.

| Mark | Meaning |
|---|---|
| = | **Exact.** The target's type holds every value of the source's. |
| P, R | **Lossy.** The target's type has less precision (P) or range (R). The run goes on, with the diagnostic `lossy_type`, and each value that lost anything is a break. |
| · | **Unsupported.** The run stops at the pre-check, until the column is excluded or has a [cast](profiles.md#reading). |

A text's range is its length. For times, only years from 1 to 9999 are considered. A CSV cell or a
document's field declares no type, so it pairs with every type and gets no warning.
"""

_NOTATIONS = """\
## Types with a notation

These compare by value, with each other and with text that spells them: a CSV cell, a JSON string or a
text column. [Encoding](encoding.md#notations) gives their canonical forms.

| Value | Declared as | Text that is read | Counts as different |
|---|---|---|---|
| Interval | `interval` in PostgreSQL and DuckDB; Arrow's and Parquet's intervals; Arrow's durations. Against one of these, also `TIME`, which in MySQL may be long or negative. | PostgreSQL's four styles, ISO 8601, and what DuckDB and pandas print | `1 month`, `30 days` and `720:00:00`. A year is 12 months. |
| Time with a zone | `timetz` in PostgreSQL and DuckDB | `12:00:00+02`, `12:00+0200`, `10:00:00Z` | `12:00+02` and `10:00Z`, as in PostgreSQL. It does not compare with a time that has no zone. |
| IP address | `inet`, `cidr`; MariaDB's `INET4` and `INET6` | Any case and any `::`, with or without a prefix | `10.0.0.1`, `10.0.0.1/8` and `::ffff:10.0.0.1` |
| MAC address | `macaddr`, `macaddr8` | Hex, with `:`, `-`, `.` or nothing between pairs | Six bytes and their eight-byte form |
| Range | PostgreSQL's built-in ranges and multiranges, with bounds of the same kind | PostgreSQL's, so `[1,4]` is `[1,5)` for integers. A time with no zone is UTC. | An included and an excluded bound; no bound and `infinity` |
| Geometry | MySQL's and MariaDB's spatial types; PostGIS's `geometry` and `geography`; DuckDB's `GEOMETRY`; WKB in GeoParquet or GeoArrow. Against one of these, also binary that holds WKB. | WKT and WKB in hex, each with or without an SRID. Not GeoJSON. | The SRID, or its loss; the order of points; a point and a multipoint of one. Planar or spherical edges do not count. |
| `money` | PostgreSQL's, against any number | A number, or an amount as that server prints it | Another currency's sign |
| `hstore` | PostgreSQL's, against JSON or a map | `"a"=>"1"`, or JSON | `"1"` and `1`; a NULL value and an absent key |
| Vector | pgvector's `vector` and `halfvec`, and MySQL's `VECTOR`, against a list or JSON | `[0.1,2]` | As for floats: a 32-bit 0.1 equals the decimal 0.1, and not the 64-bit one |
| `SET` | MySQL's, against a list or JSON | `red,blue` | A list that is not in the set's declared order, unless the profile says `unordered` |

A geometry is read with longitude first. That is how MySQL stores it, although its functions print
latitude first for SRID 4326. Export its text with `'axis-order=long-lat'`.

`money` has the decimal places that `lc_monetary` gives it in Recon's session. Recon leaves that setting as the
database and the role have it.

MySQL's `YEAR` is an integer. Against a text column it needs a cast, under which `0000` is `0`. In a
query's result, MySQL's `SET` is text and its `VECTOR` is binary. MariaDB's `VECTOR` is read as MySQL's is.

These [casts](profiles.md#reading) widen what is equal:

| Cast | Effect |
|---|---|
| `interval`, `inet`, `geometry` | Reads text as that type, where neither side declares it. |
| `duration` | Takes a day as 24 hours, for an interval that was copied through pandas or Spark. Months still count apart. |
| `wkb` | Compares geometries without their SRIDs. |
| `text` | Compares the text that PostgreSQL or DuckDB prints. |

## Types that only one engine has

Any other type of PostgreSQL or DuckDB, such as `xml`, `tsvector`, `point` or a composite type, compares by the
text that the engine prints for it. The other side must have the same type in the same kind of engine, or
declare no type, as a CSV export does. Composite types must also have the same fields. Against anything else
the column needs `--cast column=text`, since equal text could then stand for different values.

That cast is always needed for PostGIS's `box2d` and `box3d`, and for a DuckDB union inside another type, as
their text is not exact. It is also needed for a union against an export, which lacks the union's tag.
"""


def _types() -> dict[str, tuple[Type, Capacity]]:
    declared = {
        "boolean": pa.bool_(),
        "int32": pa.int32(),
        "int64": pa.int64(),
        "uint64": pa.uint64(),
        "decimal(12,2)": pa.decimal128(12, 2),
        "decimal(38,9)": pa.decimal128(38, 9),
        "float32": pa.float32(),
        "float64": pa.float64(),
        "date": pa.date32(),
        "timestamp(0)": pa.timestamp("s"),
        "timestamp(6)": pa.timestamp("us"),
        "timestamp(9)": pa.timestamp("ns"),
        "time(6)": pa.time64("us"),
        "text": pa.string(),
        "binary": pa.binary(),
        "uuid": pa.uuid(),
        "json": pa.json_(),
        "list of int32": pa.list_(pa.int32()),
    }
    columns = (arrow_column(pa.field(name, arrow)) for name, arrow in declared.items())
    return {column.name: (column.type, column.capacity) for column in columns} | {
        "varchar(10)": (Type(Kind.TEXT), Capacity(length=10)),
    }


def _mark(source: tuple[Type, Capacity], target: tuple[Type, Capacity]) -> str:
    if common_type(source[0], target[0]) is None:
        return "·"
    lost = capacity.loss(*source, *target)
    return "".join(word[0].upper() for word in lost.split(" and ")) if lost else "="


def _families(types: dict[str, tuple[Type, Capacity]]) -> list[list[str]]:
    """Group the types so that every pair that can be compared is in one group."""
    families: list[list[str]] = []
    for name, source in types.items():
        related = [
            family
            for family in families
            if any(_mark(source, types[other]) != "·" for other in family)
        ]
        families = [family for family in families if family not in related]
        families.append([*chain.from_iterable(related), name])
    return families


def _table(names: list[str], types: dict[str, tuple[Type, Capacity]]) -> str:
    rows = [["", *names], ["---"] * (len(names) + 1)]
    rows += ([name, *(_mark(types[name], types[other]) for other in names)] for name in names)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def page() -> str:
    types = _types()
    tables = (_table(family, types) for family in _families(types))
    return "\n".join([_INTRODUCTION, *tables, _NOTATIONS])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
