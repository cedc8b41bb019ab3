"""Oracle through a SQLAlchemy dialect. It has never been run."""

from dataclasses import replace
from typing import Any, ClassVar

import sqlalchemy as sa

from recon_assets.canonical import capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql.generic.routes import Form, Route, as_text, clock, floating
from recon_assets.engines.sql.generic.standard import Declared, Dialect, kind_by_name

_DAY = "YYYY-MM-DD HH24:MI:SS"
_CALENDAR = "'NLS_CALENDAR=GREGORIAN'"  # or the session's own would number the years
_KINDS = (
    ("NUMBER", Kind.DECIMAL),
    ("BINARY_[DF]", Kind.FLOAT),
    ("DATE|TIME", Kind.TIMESTAMP),
    ("N?(CHAR|CLOB)", Kind.TEXT),
    ("BLOB", Kind.BINARY),
    ("JSON", Kind.JSON),
)


class Oracle(Dialect):
    """Routes for Oracle."""

    begin = ("SET TRANSACTION READ ONLY",)
    usual_types: ClassVar = {
        Kind.DECIMAL: "NUMBER",
        Kind.FLOAT: "FLOAT;BINARY_FLOAT;BINARY_DOUBLE",
        Kind.TIMESTAMP: "DATE;TIMESTAMP;TIMESTAMP WITH TIME ZONE",
        Kind.TEXT: "VARCHAR2;CHAR(9);CLOB",
        Kind.BINARY: "RAW;BLOB",
    }

    def kind_of(self, type_: sa.types.TypeEngine[Any], reflected: Kind | None) -> Kind | None:
        """Correct a NUMBER that can have a fraction, whose class is an integer's too."""
        has_fraction = reflected == Kind.INTEGER and getattr(type_, "scale", 0) != 0
        return Kind.DECIMAL if has_fraction else reflected

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        if declared.startswith("BINARY_"):
            return floating(32, "{}f") if declared == "BINARY_FLOAT" else floating(64, "{}d")
        if declared.endswith("LOB") and (short := self.route(kind, "")):
            # An empty LOB is not NULL, but the driver returns it as NULL.
            guard = "LENGTH({0}) > 0"
            if kind == Kind.TEXT:
                guard += f" AND {_is_valid_text('TO_NCLOB')}"
            return replace(short, literal=f"TO_{declared}({short.literal})", guard=guard)
        match kind:
            case Kind.INTEGER | Kind.DECIMAL | Kind.FLOAT:  # all are decimals of up to 40 digits
                fetch = "TO_CHAR({}, 'TM9', 'NLS_NUMERIC_CHARACTERS=''.,''')"
                return Route(Type(Kind.DECIMAL), "{}", fetch, Form.TEXT, capacity.decimals(38, 9))
            case Kind.BINARY:
                return Route(Type(kind), "HEXTORAW('{}')", has_empty=False)
            case Kind.JSON:
                return as_text(Route(Type(kind), "JSON('{}')"), "JSON_SERIALIZE({} RETURNING CLOB)")
        return super().route(kind, declared)

    def clock_route(self, kind: Kind, declared: str) -> Route | None:
        """Fetch times as text, with nine digits of a timestamp's fraction.

        The driver drops an offset and refuses years BC, and reflection does not give the digits.
        Those years are marked BC, since Oracle's -1 is the year that ISO 8601 numbers 0.
        """
        zoned = "TIME ZONE" in declared
        x, digits = "SYS_EXTRACT_UTC({0})" if zoned else "{0}", 0 if declared == "DATE" else 9
        model, parse = (f"{_DAY}.FF9", "TO_TIMESTAMP") if digits else (_DAY, "TO_DATE")
        parse, offset = ("TO_TIMESTAMP_TZ", "TZH:TZM") if zoned else (parse, "")
        literal = f"{parse}('{{}}', '{model}{offset}', {_CALENDAR})"
        era = f"CASE WHEN {x} < DATE '0001-01-01' THEN ' BC' END"
        fetch = f"TO_CHAR({x}, '{model}', {_CALENDAR}) || {era}"
        is_valid = f"TO_CHAR({x}, 'YYYY', {_CALENDAR}) <> '0000'"  # a corrupt date prints as zeros
        return replace(clock(kind, digits, literal, fetch, zoned=zoned), guard=is_valid)

    def text(self) -> Route:
        return replace(
            super().text(), unicode=False, has_empty=False, guard=_is_valid_text("TO_NCHAR")
        )

    def described(self, type_code: Any) -> Declared | None:
        name = getattr(type_code, "name", "").removeprefix("DB_TYPE_")
        zoned = " WITH TIME ZONE" if name.endswith("TZ") else ""
        return kind_by_name(name, _KINDS), name + zoned


def _is_valid_text(to_unicode: str) -> str:
    """Guard against conversion to Unicode, which turns bytes with no character into U+FFFD.

    A UTF-8 database converts nothing, and there the driver refuses bytes that are not valid.
    """
    is_utf8 = "INSTR(SYS_CONTEXT('USERENV', 'LANGUAGE'), '.AL32UTF8') > 0"
    return f"({is_utf8} OR INSTR({to_unicode}({{0}}), NCHR(65533)) = 0)"
