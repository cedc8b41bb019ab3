"""The values that an engine's type holds beyond the edge values that all engines share.

Drivers turn these into others: `infinity` into the last day of 9999, 24:00 into midnight, and a
zero date into NULL. An engine's own reader and its SQLAlchemy dialect prove the same lists.
"""

from recon_assets.canonical.types import Kind

Edges = tuple[str, ...]

NOT_FINITE = "NaN", "Infinity", "-Infinity"
NOT_FINITE_IN_SHORT = "NaN", "inf", "-inf"
# By their bits: the largest float, and the smallest with its full precision and without.
FINITE_FLOATS = {
    32: ("-3.4028234e38", "1.17549435e-38", "1e-45"),
    64: ("-1.7976931348623157e308", "2.2250738585072014e-308", "5e-324"),
}
FLOATS = {bits: (*finite, *NOT_FINITE) for bits, finite in FINITE_FLOATS.items()}

_INFINITE = "-infinity", "infinity"
_MOMENTS = (
    *("4714-11-24 00:00:00+00 BC", "0001-12-31 23:59:59+00 BC"),
    *("10000-01-01 00:00:00+00", "294276-12-31 23:59:59+00"),
)
_POSTGRESQL: dict[str, Edges] = {
    "date": (*_INFINITE, "4714-11-24 BC", "0001-12-31 BC", "10000-01-01", "5874897-12-31"),
    **dict.fromkeys(("timestamp", "timestamptz"), (*_INFINITE, *_MOMENTS)),
    "time": ("24:00:00",),
    "timetz": ("24:00:00-15:59", "00:00:00+15:59"),
    "interval": ("P178956970Y7M2147483647D", "P-178956970Y-7M-2147483647D"),
    "float4": FLOATS[32],
    "float8": FLOATS[64],
    "numeric": ("NaN",),
}
_LONG_NUMBERS = "9" * 80 + ".5", "-0." + "0" * 60 + "1"

MYSQL_LONG_TIMES = "24:00:00", "838:59:59", "-838:59:59", "-00:00:01"
_MYSQL_DAYS = "0000-00-00", "2001-00-00", "2001-02-00", "0000-01-01"
MYSQL = {
    Kind.DATE: _MYSQL_DAYS,
    Kind.TIMESTAMP: tuple(f"{day} 00:00:00" for day in _MYSQL_DAYS),
    Kind.TIME: MYSQL_LONG_TIMES,
}

# Trino counts days in 32 bits, and the milliseconds of a timestamp with a zone in 52.
TRINO = {
    Kind.DATE: ("-5877641-06-25", "0000-12-31", "10000-01-01", "5881580-07-10"),
    Kind.TIMESTAMP: ("-69000-01-01 00:00:00", "10000-01-01 00:00:00", "73000-12-31 23:59:59"),
}
SPARK = {
    Kind.DATE: TRINO[Kind.DATE],
    Kind.TIMESTAMP: ("-290307-01-01 00:00:00", "10000-01-01 00:00:00", "294246-12-31 23:59:59"),
}
REDSHIFT = {
    Kind.DATE: ("4713-01-01 BC", "10000-01-01", "294276-12-31"),
    Kind.TIMESTAMP: ("4713-01-01 00:00:00+00 BC", *_MOMENTS[2:]),
    Kind.TIME: ("24:00:00",),
}


def of_postgresql(base: str, version: int = 0, *, is_sized: bool = False) -> Edges:
    """Return the extremes of a type in `pg_catalog`, on a server of this major version.

    `is_sized` says that a numeric declares its precision.
    """
    edges = _POSTGRESQL.get(base, ())
    if base == "numeric" and not is_sized:
        return (*(NOT_FINITE if version >= 14 else edges), *_LONG_NUMBERS)
    return (*edges, *_INFINITE) if base == "interval" and version >= 17 else edges


def of_postgresql_array(base: str, version: int = 0) -> Edges:
    """Return arrays of a type's extremes: empty, with a NULL, and of two dimensions."""
    # An array's known answer would read other floats with 64 bits.
    elements = NOT_FINITE if base == "float4" else of_postgresql(base, version)
    listed = ",".join(f'"{element}"' for element in elements)
    return ("{}", f"{{{listed},NULL}}", f'{{{{"{elements[0]}"}},{{NULL}}}}') if elements else ()


def of_clickhouse(name: str, digits: int = 0) -> Edges:
    """Return the first and the last value of a type of date or time."""
    if name == "DateTime64":
        return (
            "1900-01-01 00:00:00",
            "2262-04-11 23:47:16" if digits == 9 else "2299-12-31 23:59:59",
        )
    return {
        "Date": ("1970-01-01", "2149-06-06"),
        "Date32": ("1900-01-01", "2299-12-31"),
        "DateTime": ("1970-01-01 00:00:00", "2106-02-07 06:28:15"),
    }[name]
