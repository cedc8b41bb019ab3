"""SQL Server through a SQLAlchemy dialect. It has never been run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from typing import Any, ClassVar

import sqlalchemy as sa

from recon_assets.canonical import capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql.generic.routes import (
    Form,
    Route,
    as_text,
    clock,
    decimal,
    digits_of,
    floating,
    within,
)
from recon_assets.engines.sql.generic.standard import (
    NO_SNAPSHOT,
    ONE_TRANSACTION,
    Declared,
    Dialect,
    cast_to,
)

# A memory-optimized table, whose filegroup has the type FX, cannot be read in a snapshot.
_ALLOWS_SNAPSHOTS = """SELECT COUNT(*) FROM sys.databases
WHERE name = DB_NAME() AND snapshot_isolation_state = 1
AND NOT EXISTS (SELECT 1 FROM sys.filegroups WHERE type = 'FX')"""
_UNICODE, _CODE_PAGE = "CAST({0} AS NVARCHAR(MAX))", "CAST({0} AS VARCHAR(MAX))"
_BYTES = "CAST({0} AS VARBINARY(MAX))"
_DECIMAL_TEXT = "CONVERT(VARCHAR(64), {}, 2)"
_ENDS = {
    "DATETIME": ("1753-01-01 00:00:00.000", "9999-12-31 23:59:59.997"),
    "SMALLDATETIME": ("1900-01-01 00:00:00", "2079-06-06 23:59:00"),
}
# pyodbc's code is the Python class of the column's values, and pymssql's is a number.
_TYPE_CODES: Mapping[str | int, Declared] = {
    **dict.fromkeys(("str", 1), (Kind.TEXT, "STRING")),
    **dict.fromkeys(("datetime", 4), (Kind.TIMESTAMP, "DATETIME2")),
    **dict.fromkeys(("Decimal", 5), (Kind.DECIMAL, "DECIMAL")),
    "float": (Kind.FLOAT, "FLOAT"),
    "time": (Kind.TIME, "TIME"),
}


class SqlServer(Dialect):
    """Routes for SQL Server.

    Its plain casts keep two of MONEY's four decimals, and print SMALLDATETIME in words.
    """

    trusted_without_a_type = frozenset({float, date})  # pymssql has no code of their own for these
    binary_literal = "0x{}"
    padded_literal = "CAST(N'{}' AS NCHAR(9))"
    usual_types: ClassVar = {
        **Dialect.usual_types,
        Kind.BOOLEAN: "BIT",
        Kind.DECIMAL: "DECIMAL(18, 2);DECIMAL(38, 9);MONEY;SMALLMONEY",
        Kind.FLOAT: "REAL;FLOAT",
        Kind.TIMESTAMP: "DATETIME;SMALLDATETIME;DATETIME2;DATETIMEOFFSET",
        Kind.TEXT: "VARCHAR;NVARCHAR;NCHAR(9)",
        Kind.UUID: "UNIQUEIDENTIFIER",
    }

    def start(self, connection: sa.Connection) -> str:
        """Lift the size at which long values are cut, and take a snapshot if it is allowed."""
        connection.exec_driver_sql("SET TEXTSIZE 2147483647")
        if not connection.exec_driver_sql(_ALLOWS_SNAPSHOTS).scalar():
            return NO_SNAPSHOT
        connection.rollback()  # a transaction that has read anything cannot change to a snapshot
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL SNAPSHOT")
        return ONE_TRANSACTION

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        if declared.endswith("MONEY"):
            room = capacity.decimals(18 if declared == "MONEY" else 9, 4)
            return Route(Type(Kind.DECIMAL, 4), cast_to(declared), _DECIMAL_TEXT, Form.TEXT, room)
        if kind == Kind.DECIMAL:  # in a query, it may be MONEY
            return as_text(decimal(declared), _DECIMAL_TEXT)
        if kind == Kind.FLOAT:
            return floating(32 if declared == "REAL" else 64, cast_to(declared))
        route = super().route(kind, declared)
        if route and kind in (Kind.TEXT, Kind.BINARY):
            return replace(route, guard=" AND ".join(_guards(route.fetch, declared)))
        return route

    def date_route(self, declared: str) -> Route:
        """Leave a date to the driver, as the type has only the years that Python's has."""
        return Route(Type(Kind.DATE), cast_to(declared))

    def clock_route(self, kind: Kind, declared: str) -> Route | None:
        """Fetch times as text in style 121: yyyy-mm-dd hh:mi:ss, every digit, in any language."""
        digits = {"DATETIME": 3, "SMALLDATETIME": -1}.get(declared, digits_of(declared, 7))
        literal, zoned = f"CONVERT({declared}, '{{}}', 121)", "OFFSET" in declared
        route = clock(kind, digits, literal, "CONVERT(VARCHAR(64), {}, 121)", zoned=zoned)
        first, last = _ENDS.get(declared, ("", ""))
        return within(route, int(first[:4]), int(last[:4]), first, last) if first else route

    def text(self) -> Route:
        """Have the server convert to Unicode, since drivers mistake a column's code page.

        The text is fetched as bytes, or FreeTDS would put `?` for what it cannot convert.
        """
        return Route(Type(Kind.TEXT), "N'{}'", _BYTES.format(_UNICODE), Form.UTF16)

    def described(self, type_code: Any) -> Declared | None:
        return _TYPE_CODES.get(getattr(type_code, "__name__", type_code))


def _guards(fetch: str, declared: str) -> Iterator[str]:
    """Yield what must hold for text or bytes to arrive whole."""
    size = f"DATALENGTH({fetch.format('{0}')})"
    yield f"@@TEXTSIZE NOT BETWEEN 0 AND {size} - 1"  # a caller's connection keeps its own limit
    if declared.startswith(("CHAR", "VARCHAR", "TEXT", "STRING")):
        # A byte that has no character in the column's code page does not survive the way back.
        yield " = ".join(_BYTES.format(_CODE_PAGE.format(x)) for x in ("{0}", _UNICODE))
    if declared == "STRING":
        # To pyodbc a sql_variant is a string too. A cast would round it, and CONCAT refuses it.
        yield "CONCAT({0}, 0) IS NOT NULL"
