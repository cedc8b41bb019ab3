"""The forms for SQL Server, Oracle, BigQuery, Redshift and CockroachDB. None has been run.

No form is trusted until its known-answer query has passed on the user's server. So a mistake here,
or a server that differs from its manual, gives no verdict and never a false pass.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from typing import Any, ClassVar

import sqlalchemy as sa

from recon_assets.canonical import capacity
from recon_assets.canonical.cells import Cells
from recon_assets.canonical.types import INET, INTERVAL, PRINTABLE, ZONED_TIME, Kind, Type
from recon_assets.engines.sql import forms
from recon_assets.engines.sql.dialect import NO_SNAPSHOT
from recon_assets.engines.sql.edge_values import NOT_FINITE, NOT_FINITE_IN_SHORT, Specimen
from recon_assets.engines.sql.forms import Form, FormAttribute, Sent
from recon_assets.engines.sql.sqlalchemy.dialect import ONE_TRANSACTION
from recon_assets.engines.sql.sqlalchemy.standard import (
    Declared,
    StandardSql,
    cast_to,
    clock,
    decimal,
    digits_of,
    within,
)
from recon_assets.support.errors import ReadError

# The type codes of PostgreSQL, which Redshift and CockroachDB have too.
_POSTGRESQL_CODES: Mapping[int, Declared] = {
    700: (Kind.FLOAT, "REAL"),
    701: (Kind.FLOAT, "DOUBLE PRECISION"),
    1042: (Kind.TEXT, "CHAR"),
    1082: (Kind.DATE, "DATE"),
    1083: (Kind.TIME, "TIME"),
    1114: (Kind.TIMESTAMP, "TIMESTAMP"),
    1184: (Kind.TIMESTAMP, "TIMESTAMP WITH TIME ZONE"),
    3802: (Kind.JSON, "JSONB"),
}


class SqlServer(StandardSql):
    """SQL Server. Its plain casts keep two of MONEY's four decimals, and print times in words."""

    trusted_without_a_type = frozenset({float, date})  # pymssql has no type code for these
    binary_literal = "0x{1}"
    padded_literal = "CAST(N{0} AS NCHAR(9))"
    usual_kinds: ClassVar = {
        **StandardSql.usual_kinds,
        Kind.BOOLEAN: ["BIT"],
        Kind.DECIMAL: ["DECIMAL(18, 2)", "DECIMAL(38, 9)", "MONEY", "SMALLMONEY"],
        Kind.FLOAT: ["REAL", "FLOAT"],
        Kind.TIMESTAMP: ["DATETIME", "SMALLDATETIME", "DATETIME2", "DATETIMEOFFSET"],
        Kind.TEXT: ["VARCHAR", "NVARCHAR", "NCHAR(9)"],
        Kind.UUID: ["UNIQUEIDENTIFIER"],
    }
    # A memory-optimized table, whose filegroup has the type FX, cannot be read in a snapshot.
    _ALLOWS_SNAPSHOTS = """SELECT COUNT(*) FROM sys.databases
        WHERE name = DB_NAME() AND snapshot_isolation_state = 1
        AND NOT EXISTS (SELECT 1 FROM sys.filegroups WHERE type = 'FX')"""
    _UNICODE, _CODE_PAGE = cast_to("NVARCHAR(MAX)"), cast_to("VARCHAR(MAX)")
    _BYTES, _DECIMAL_TEXT = cast_to("VARBINARY(MAX)"), "CONVERT(VARCHAR(64), {0}, 2)"
    _ENDS: ClassVar = {
        "DATETIME": ("1753-01-01 00:00:00.000", "9999-12-31 23:59:59.997"),
        "SMALLDATETIME": ("1900-01-01 00:00:00", "2079-06-06 23:59:00"),
    }
    # pyodbc's code is the Python class of the column's values, and pymssql's is a number.
    _CODES: ClassVar[Mapping[str | int, Declared]] = {
        **dict.fromkeys(("str", 1), (Kind.TEXT, "STRING")),
        **dict.fromkeys(("datetime", 4), (Kind.TIMESTAMP, "DATETIME2")),
        **dict.fromkeys(("Decimal", 5), (Kind.DECIMAL, "DECIMAL")),
        "float": (Kind.FLOAT, "FLOAT"),
        "time": (Kind.TIME, "TIME"),
    }

    def start(self) -> str:
        """Lift the size at which long values are cut, and take a snapshot if that is allowed."""
        if (client := self.client).is_borrowed:
            return NO_SNAPSHOT
        client.execute("SET TEXTSIZE 2147483647")
        if not client.rows(self._ALLOWS_SNAPSHOTS)[0][0]:
            return NO_SNAPSHOT
        client.end_table()  # a transaction that has read anything cannot change to a snapshot
        client.execute("SET TRANSACTION ISOLATION LEVEL SNAPSHOT")
        return ONE_TRANSACTION

    def described(self, type_code: Any) -> Declared | None:
        return self._CODES.get(getattr(type_code, "__name__", type_code))

    def form(self, kind: Kind | None, declared: str) -> Form | None:
        if declared.endswith("MONEY"):
            room = capacity.decimals(18 if declared == "MONEY" else 9, 4)
            return Form(Type(Kind.DECIMAL, 4), room, cast_to(declared)).as_text(self._DECIMAL_TEXT)
        if kind == Kind.DECIMAL:  # in a query, it may be MONEY
            return decimal(declared).as_text(self._DECIMAL_TEXT)
        if kind == Kind.FLOAT:
            return forms.floating(32 if declared == "REAL" else 64, cast_to(declared))
        form = super().form(kind, declared)
        if form and kind in (Kind.TEXT, Kind.BINARY):
            return replace(form, guard=" AND ".join(self._guards(form.fetch, declared)))
        return form

    def date_form(self, declared: str) -> Form:
        """Leave a date to the driver, since the type has only the years that Python has."""
        return Form(Type(Kind.DATE), parse=cast_to(declared))

    def clock_form(self, kind: Kind, declared: str) -> Form:
        """Fetch times as text in style 121: yyyy-mm-dd hh:mi:ss, every digit, in any language."""
        digits = {"DATETIME": 3, "SMALLDATETIME": -1}.get(declared, digits_of(declared, 7))
        form = clock(kind, digits, f"CONVERT({declared}, {{0}}, 121)", zoned="OFFSET" in declared)
        form = form.as_text("CONVERT(VARCHAR(64), {0}, 121)")
        first, last = self._ENDS.get(declared, ("", ""))
        return within(form, int(first[:4]), int(last[:4]), first, last) if first else form

    def text_form(self) -> Form:
        """Have the server convert to Unicode, since drivers mistake a column's code page.

        The text is fetched as bytes, or FreeTDS would put `?` for what it cannot convert.
        """
        fetch = self._BYTES.format(self._UNICODE)
        return Form(Type(Kind.TEXT), parse="N{0}", fetch=fetch, sent=Sent.UTF16)

    def _guards(self, fetch: str, declared: str) -> Iterator[str]:
        """Yield the conditions under which text or bytes arrive whole."""
        # A borrowed connection keeps its own TEXTSIZE.
        yield f"@@TEXTSIZE NOT BETWEEN 0 AND DATALENGTH({fetch}) - 1"
        if declared.startswith(("CHAR", "VARCHAR", "TEXT", "STRING")):
            # A byte that has no character in the column's code page does not survive a round trip.
            both = (self._CODE_PAGE.format(x) for x in ("{0}", self._UNICODE))
            yield " = ".join(map(self._BYTES.format, both))
        if declared == "STRING":
            # To pyodbc a sql_variant is a string too. A cast would round it, and CONCAT refuses it.
            yield "CONCAT({0}, 0) IS NOT NULL"


class Oracle(StandardSql):
    """Oracle. It stores empty text and bytes as NULL."""

    begin_sql = ("SET TRANSACTION READ ONLY",)
    usual_kinds: ClassVar = {
        Kind.DECIMAL: ["NUMBER"],
        Kind.FLOAT: ["FLOAT", "BINARY_FLOAT", "BINARY_DOUBLE"],
        Kind.TIMESTAMP: ["DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"],
        Kind.TEXT: ["VARCHAR2", "CHAR(9)", "CLOB"],
        Kind.BINARY: ["RAW", "BLOB"],
    }
    _KINDS = (
        ("NUMBER", Kind.DECIMAL),
        ("BINARY_[DF]", Kind.FLOAT),
        ("DATE|TIME", Kind.TIMESTAMP),
        ("N?(CHAR|CLOB)", Kind.TEXT),
        ("BLOB", Kind.BINARY),
        ("JSON", Kind.JSON),
    )

    def kind_of(self, type_: sa.types.TypeEngine[Any], reflected: Kind | None) -> Kind | None:
        """Correct a NUMBER that can have a fraction. Its class is also an integer's."""
        has_fraction = reflected == Kind.INTEGER and getattr(type_, "scale", 0) != 0
        return Kind.DECIMAL if has_fraction else reflected

    def described(self, type_code: Any) -> Declared | None:
        name = getattr(type_code, "name", "").removeprefix("DB_TYPE_")
        kind = next((kind for pattern, kind in self._KINDS if re.match(pattern, name)), None)
        return kind, f"{name} WITH TIME ZONE" if name.endswith("TZ") else name

    def form(self, kind: Kind | None, declared: str) -> Form | None:
        if declared.startswith("BINARY_"):
            is_short = declared == "BINARY_FLOAT"
            return forms.floating(32, "{1}f") if is_short else forms.floating(64, "{1}d")
        if declared.endswith("LOB") and (short := self.form(kind, "")):
            guard = "LENGTH({0}) > 0"  # an empty LOB is not NULL, but the driver returns it as NULL
            if kind == Kind.TEXT:
                guard += f" AND {self._is_valid_text('TO_NCLOB')}"
            return replace(short, parse=f"TO_{declared}({short.parse})", guard=guard)
        match kind:
            case Kind.INTEGER | Kind.DECIMAL | Kind.FLOAT:  # all are decimals of up to 40 digits
                form = Form(Type(Kind.DECIMAL), capacity.decimals(38, 9), "{1}")
                return form.as_text("TO_CHAR({0}, 'TM9', 'NLS_NUMERIC_CHARACTERS=''.,''')")
            case Kind.BINARY:
                return Form(Type(kind), parse="HEXTORAW({0})", has_empty=False)
            case Kind.JSON:
                form = Form(Type(kind), parse="JSON({0})")
                return form.as_text("JSON_SERIALIZE({0} RETURNING CLOB)")
        return super().form(kind, declared)

    def clock_form(self, kind: Kind, declared: str) -> Form:
        """Fetch times as text, with nine digits of a timestamp's fraction.

        The driver drops an offset and refuses years BC, and reflection does not give the digits.
        Those years are marked BC, since Oracle's year -1 is the year 0 of ISO 8601.
        """
        day = "YYYY-MM-DD HH24:MI:SS"
        calendar = "'NLS_CALENDAR=GREGORIAN'"  # or the session's calendar would number the years
        zoned = "TIME ZONE" in declared
        x, digits = "SYS_EXTRACT_UTC({0})" if zoned else "{0}", 0 if declared == "DATE" else 9
        model, parse = (f"{day}.FF9", "TO_TIMESTAMP") if digits else (day, "TO_DATE")
        parse, offset = ("TO_TIMESTAMP_TZ", "TZH:TZM") if zoned else (parse, "")
        form = clock(kind, digits, f"{parse}({{0}}, '{model}{offset}', {calendar})", zoned=zoned)
        era = f"CASE WHEN {x} < DATE '0001-01-01' THEN ' BC' END"
        is_valid = f"TO_CHAR({x}, 'YYYY', {calendar}) <> '0000'"  # a corrupt date prints as zeros
        return replace(
            form.as_text(f"TO_CHAR({x}, '{model}', {calendar}) || {era}"), guard=is_valid
        )

    def text_form(self) -> Form:
        guard = self._is_valid_text("TO_NCHAR")
        return replace(super().text_form(), unicode=False, has_empty=False, guard=guard)

    def _is_valid_text(self, to_unicode: str) -> str:
        """Guard against conversion to Unicode, which turns bytes with no character into U+FFFD.

        A UTF-8 database converts nothing, and there the driver refuses bytes that are not valid.
        """
        is_utf8 = "INSTR(SYS_CONTEXT('USERENV', 'LANGUAGE'), '.AL32UTF8') > 0"
        return f"({is_utf8} OR INSTR({to_unicode}({{0}}), NCHR(65533)) = 0)"


class Bigquery(StandardSql):
    """BigQuery. Its casts take no size."""

    trusted_without_a_type = frozenset({float, date, datetime, time})
    binary_literal = "FROM_HEX({0})"
    usual_kinds: ClassVar = {
        **StandardSql.usual_kinds,
        Kind.INTEGER: ["INT64"],
        Kind.DECIMAL: ["NUMERIC", "BIGNUMERIC"],
        Kind.FLOAT: ["FLOAT64"],
        Kind.TIMESTAMP: ["DATETIME", "TIMESTAMP"],
        Kind.TEXT: ["STRING"],
        Kind.BINARY: ["BYTES"],
        Kind.JSON: ["JSON"],
    }

    def described(self, type_code: Any) -> Declared | None:
        kind = {"JSON": Kind.JSON, "TIMESTAMP": Kind.TIMESTAMP}.get(type_code)
        return (kind, type_code) if kind else None

    def form(self, kind: Kind | None, declared: str) -> Form | None:
        match kind:
            case Kind.BOOLEAN:  # the only texts that can be cast to it are "true" and "false"
                return Form(Type(kind), parse="CAST({1} AS BOOL)")
            case Kind.DECIMAL:  # a BIGNUMERIC is reflected as NUMERIC, so the wider one is proven
                widest = Form(Type(kind), capacity.decimals(76, 38), cast_to("BIGNUMERIC"))
                return widest.as_text(cast_to("STRING"))
            case Kind.FLOAT:
                return forms.floating(64, cast_to("FLOAT64"), extremes=NOT_FINITE_IN_SHORT)
            case Kind.JSON:  # the driver and TO_JSON_STRING both merge NULL with JSON's null
                form = Form(Type(kind), parse="PARSE_JSON({0})")
                return form.as_text("IF({0} IS NULL, NULL, TO_JSON_STRING({0}))")
        return super().form(kind, declared)

    def date_form(self, declared: str) -> Form:
        """Leave a date to the driver, since the type has only the years that Python has."""
        return Form(Type(Kind.DATE), parse=cast_to(declared))

    def clock_form(self, kind: Kind, declared: str) -> Form:
        """Guard a TIMESTAMP, which can hold picoseconds though reflection does not say so."""
        if declared != "TIMESTAMP":
            return clock(kind, 6, cast_to(declared))
        form = clock(kind, 6, cast_to(declared), zoned=True).as_text(cast_to("STRING"))
        return replace(form, guard="{0} = TIMESTAMP_TRUNC({0}, MICROSECOND)")


class Redshift(StandardSql):
    """Redshift, where every transaction sees one snapshot.

    Decimals and times are fetched as text. `redshift_connector` rounds a decimal to 28 digits,
    drops a microsecond of many times, and turns each year outside 1 to 9999 into the nearer end.
    """

    begin_sql = ("SET LOCAL extra_float_digits TO 2", "SET LOCAL datestyle TO 'ISO'")
    usual_kinds: ClassVar = {
        **StandardSql.usual_kinds,
        Kind.TIMESTAMP: ["TIMESTAMP", "TIMESTAMPTZ"],
        Kind.BINARY: ["VARBYTE"],
        Kind.JSON: ["SUPER"],
    }
    _AS_TEXT, _LONGEST_TEXT = cast_to("VARCHAR(64)"), 65_535
    _CODES: ClassVar[Mapping[int, Declared]] = {
        **_POSTGRESQL_CODES,
        1700: (Kind.DECIMAL, "DECIMAL"),
        4000: (Kind.JSON, "SUPER"),
        6551: (Kind.BINARY, "VARBYTE"),
    }
    _EXTREMES: ClassVar = {
        Kind.DATE: ("4713-01-01 BC", "10000-01-01", "294276-12-31"),
        Kind.TIMESTAMP: (
            *("4713-01-01 00:00:00+00 BC", "10000-01-01 00:00:00+00", "294276-12-31 23:59:59+00"),
        ),
        Kind.TIME: ("24:00:00",),
    }

    def fetch_edges(self, specimens: Sequence[Specimen[FormAttribute]]) -> list[Cells]:
        """Begin again after a refusal, which ends the transaction. There are no savepoints."""
        try:
            return super().fetch_edges(specimens)
        except ReadError:
            self.client.end_table()
            self.begin()
            raise

    def kind_of(self, type_: sa.types.TypeEngine[Any], reflected: Kind | None) -> Kind | None:
        """Correct the types that are wrongly reflected as text."""
        own = {"SUPER": Kind.JSON, "GEOMETRY": None, "HLLSKETCH": None}
        return own.get(type(type_).__name__, reflected)

    def described(self, type_code: Any) -> Declared | None:
        return self._CODES.get(type_code)

    def form(self, kind: Kind | None, declared: str) -> Form | None:
        if declared == "SUPER":  # the manual does not say how many digits of a float it prints
            longest = ("[1.2345678901234567e100]",)
            form = Form(Type(Kind.JSON), parse="JSON_PARSE({0})", extremes=longest)
            return form.as_text("JSON_SERIALIZE({0})")
        match kind:
            case Kind.BOOLEAN:
                return Form(Type(kind), parse="({1} = 1)")
            case Kind.DECIMAL:
                form = decimal(declared).as_text(self._AS_TEXT)
                if digits_of(declared, 0) == 19:  # this size ends at 2**63, short of 19 nines
                    return replace(form, room=capacity.decimals(18, form.room.fraction or 0))
                return form
            case Kind.FLOAT if declared == "REAL":  # printed with eight digits, where it needs nine
                form = forms.floating(32, cast_to(declared), extremes=NOT_FINITE)
                return replace(form, fetch=cast_to("DOUBLE PRECISION"))
            case Kind.FLOAT:
                return forms.floating(64, cast_to("DOUBLE PRECISION"), extremes=NOT_FINITE)
            case Kind.DATE:
                form = Form(Type(kind), parse=cast_to(declared), extremes=self._EXTREMES[kind])
                return form.as_text(self._AS_TEXT)
            case Kind.BINARY:  # one driver decodes it as UTF-8, and the other leaves it in hex
                form = Form(Type(kind), parse="FROM_HEX({0})", fetch="FROM_VARBYTE({0}, 'hex')")
                fits = f"2 * OCTET_LENGTH({{0}}) <= {self._LONGEST_TEXT}"
                return replace(form, sent=Sent.HEX, guard=fits)
        return super().form(kind, declared)

    def clock_form(self, kind: Kind, declared: str) -> Form | None:
        zoned = bool(re.search("TZ|WITH TIME ZONE", declared))
        form = clock(kind, 6, cast_to(declared), zoned=zoned).as_text(self._AS_TEXT)
        return None if zoned and kind == Kind.TIME else replace(form, extremes=self._EXTREMES[kind])

    def text_form(self) -> Form:
        """Skip the Unicode edge values, which a CHAR cannot hold. All text is UTF-8."""
        return Form(Type(Kind.TEXT), parse=cast_to("VARCHAR(256)"), unicode=False)


class Cockroach(StandardSql):
    """CockroachDB, which has PostgreSQL's types, but not its catalog or all of its extremes."""

    _NOTATIONS = (r"INTERVAL[A-Z ()0-9]*", INTERVAL), ("INET|CIDR", INET)

    def described(self, type_code: Any) -> Declared | None:
        return _POSTGRESQL_CODES.get(type_code)

    def form(self, kind: Kind | None, declared: str) -> Form | None:
        match kind:
            case None:  # any other type is fetched as text, which reads back as the same value
                found = (type_ for name, type_ in self._NOTATIONS if re.fullmatch(name, declared))
                text = self.text_form().as_text(cast_to("TEXT"))
                return replace(text, type=next(found, PRINTABLE), proven_by=text)
            case Kind.FLOAT:
                is_short = declared == "REAL"
                return forms.floating(
                    32 if is_short else 64, cast_to(f"FLOAT{4 if is_short else 8}")
                )
            case Kind.DECIMAL:
                return Form(Type(kind), parse=cast_to("NUMERIC"))
            case Kind.BINARY:
                return Form(Type(kind), parse="decode({0}, 'hex')")
        return super().form(kind, declared)

    def date_form(self, declared: str) -> Form:
        return Form(Type(Kind.DATE), parse=cast_to("DATE"), fetch=cast_to("TEXT"), sent=Sent.PARSED)

    def clock_form(self, kind: Kind, declared: str) -> Form | None:
        zoned = "WITH TIME ZONE" in declared
        if zoned and kind == Kind.TIME:
            return Form(ZONED_TIME, parse=cast_to("TIMETZ")).as_text(cast_to("TEXT"))
        form = clock(kind, 6, cast_to(kind.upper() + ("TZ" if zoned else "")), zoned=zoned)
        return replace(form, fetch=cast_to("TEXT"), sent=Sent.PARSED)

    def text_form(self) -> Form:
        return Form(Type(Kind.TEXT), parse=cast_to("TEXT"))
