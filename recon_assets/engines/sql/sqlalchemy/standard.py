"""The forms of standard SQL, for a third party's dialect. A vendor overrides only what it must."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import sqlalchemy as sa

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.cells import Cells
from recon_assets.canonical.types import Kind, Type, own_type
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.sql import forms
from recon_assets.engines.sql.clauses import quoted
from recon_assets.engines.sql.dialect import NO_SNAPSHOT, UNTYPED, ColumnSql, Relation
from recon_assets.engines.sql.edge_values import EDGE_ROWS, Specimen
from recon_assets.engines.sql.forms import Form, FormAttribute
from recon_assets.engines.sql.sqlalchemy.client import SqlalchemyClient, raw_sql
from recon_assets.engines.sql.sqlalchemy.dialect import (
    ONE_TRANSACTION,
    Location,
    SqlalchemyDialect,
)
from recon_assets.spec.request import Endpoint

Declared = tuple[Kind | None, str]  # a column's kind, and its type in SQL

_KINDS = (  # subclasses first
    (sa.Boolean, Kind.BOOLEAN),
    (sa.Integer, Kind.INTEGER),
    (sa.Float, Kind.FLOAT),
    (sa.Numeric, Kind.DECIMAL),
    (sa.DateTime, Kind.TIMESTAMP),
    (sa.Date, Kind.DATE),
    (sa.Time, Kind.TIME),
    (sa.Uuid, Kind.UUID),
    (sa.JSON, Kind.JSON),
    (sa.String, Kind.TEXT),
    (sa.types._Binary, Kind.BINARY),
)
_BITS = {"SMALLINT": 16, "INTEGER": 32}
_COMMON_YEARS = 1971, 2037  # which every type of date holds in full
_LAST_CLOCK = "23:59:59.999999"
_WIDE_DECIMAL = [28, 9]  # the size that is tested when none is declared
_LONGEST_LITERAL = 200  # servers limit the length
# A query's column of unknown type has nothing to prove, so each value is checked as it is read.
_UNKNOWN = Form(UNTYPED, guard="1 = 1")


class StandardSql(SqlalchemyDialect[FormAttribute]):
    """The dialect for a server that Recon does not know, and the base of those in `vendors.py`.

    Such a server's types may hold more than they declare, so guards check that each value fits the
    type that was proven.
    """

    begin_sql: Sequence[str] = ()  # starts a transaction that sees one snapshot
    trusted_without_a_type: frozenset[type] = frozenset()  # beside `forms.EXACT_CLASSES`
    binary_literal = "X{0}"
    padded_literal = "CAST({0} AS CHAR(9))"
    usual_kinds: ClassVar[Mapping[Kind, Sequence[str]]] = {
        Kind.BOOLEAN: ["BOOLEAN"],
        Kind.INTEGER: ["SMALLINT", "BIGINT"],
        Kind.DECIMAL: ["DECIMAL(18, 2)", "DECIMAL(38, 9)"],
        Kind.FLOAT: ["REAL", "DOUBLE PRECISION"],
        Kind.DATE: ["DATE"],
        Kind.TIMESTAMP: ["TIMESTAMP", "TIMESTAMP WITH TIME ZONE"],
        Kind.TIME: ["TIME"],
        Kind.TEXT: ["VARCHAR", "CHAR(9)"],
        Kind.BINARY: ["VARBINARY"],
    }

    def __init__(
        self, client: SqlalchemyClient, endpoint: Endpoint, known: Location | None = None
    ) -> None:
        super().__init__(client, endpoint, known)
        self._kinds = {name: kind for kind, names in self.usual_kinds.items() for name in names}
        self.usual_types = list(self._kinds)

    # What a vendor may override.

    def start(self) -> str:
        """Take a snapshot, except on a borrowed connection, whose settings must not change."""
        if self.client.is_borrowed or not self.begin_sql:
            return NO_SNAPSHOT
        self.client.execute(*self.begin_sql)
        return ONE_TRANSACTION

    def kind_of(self, type_: sa.types.TypeEngine[Any], reflected: Kind | None) -> Kind | None:
        """Return the kind of a table's column, given the kind that SQLAlchemy's class suggests."""
        return reflected

    def described(self, type_code: Any) -> Declared | None:
        """Return the type of a query's column, given the driver's type code."""
        return None

    def form(self, kind: Kind | None, declared: str) -> Form | None:
        """Return the form for a column of this kind and SQL type, or None if none is exact."""
        match kind:
            case Kind.BOOLEAN | Kind.UUID:
                return Form(Type(kind), parse=cast_to(declared))
            case Kind.INTEGER:
                bits = _BITS.get(declared, 64)
                is_sized = bits < 64 or "64" in declared
                return forms.integer(bits, cast_to(declared if is_sized else "BIGINT"))
            case Kind.DECIMAL:
                return decimal(declared)
            case Kind.FLOAT if re.search("DOUBLE|64", declared):
                return forms.floating(64, cast_to(declared))
            case Kind.FLOAT:
                wide = cast_to("DOUBLE PRECISION")
                return replace(forms.floating(64, wide), fetch=wide, guard=f"{{0}} = {wide}")
            case Kind.DATE:
                return self.date_form(declared)
            case Kind.TIMESTAMP | Kind.TIME:
                return self.clock_form(kind, declared)
            case Kind.TEXT if re.match(r"(N|NATIONAL )?CHAR\b", declared):
                return replace(self.text_form(), parse=self.padded_literal, is_padded=True)
            case Kind.TEXT:
                return self.text_form()
            case Kind.BINARY:
                return Form(Type(kind), parse=self.binary_literal)
            case Kind.JSON:  # a driver would parse its numbers into floats
                return Form(Type(kind), parse=cast_to(declared)).as_text(cast_to("TEXT"))
        return None

    def date_form(self, declared: str) -> Form:
        return _in_proven_years(Form(Type(Kind.DATE), parse=cast_to(declared)), "", "")

    def clock_form(self, kind: Kind, declared: str) -> Form | None:
        zoned = "WITH TIME ZONE" in declared
        if (digits := digits_of(declared, 6)) > 6:  # fetched as text, so the driver alters no year
            form = clock(kind, digits, cast_to(declared), zoned=zoned)
            return within(form.as_text(cast_to("VARCHAR(64)")), *_COMMON_YEARS)
        proven = cast_to(f"{kind.upper()}(6){' WITH TIME ZONE' if zoned else ''}")
        form = replace(clock(kind, 6, proven, zoned=zoned), guard=f"{{0}} = {proven}")
        if kind == Kind.TIME:
            return _between(form, "00:00:00", _LAST_CLOCK)
        return _in_proven_years(form, " 00:00:00", f" {_LAST_CLOCK}")

    def text_form(self) -> Form:
        return Form(Type(Kind.TEXT), parse="{0}")

    # What `SqlalchemyDialect` and the shared SQL layer ask for.

    def table_attributes(self, location: Location, sql: str) -> dict[str, FormAttribute]:
        columns = self.inspect(lambda inspector: inspector.get_columns(*reversed(location)))
        return {one["name"]: self._reflected(one["name"], one["type"]) for one in columns}

    def query_attributes(self, sql: str, codes: Mapping[str, Any]) -> dict[str, FormAttribute]:
        found = {}
        for name, code in codes.items():
            described = self.described(code)
            if described and (form := self.form(*described)):
                found[name] = form.attribute(name, described[1])
            else:
                found[name] = _UNKNOWN.attribute(name, "no type")
        return found

    def is_untyped(self, attribute: FormAttribute) -> bool:
        return not self.location and attribute.form.gives_plain_values

    def describe_type(self, native: str, endpoint: Endpoint) -> Relation[FormAttribute]:
        form = self.form(self._kinds[native], native) or forms.UNSUPPORTED
        return Relation(native, "", {"v": form.attribute("v", native)}, self.begin())

    def column_sql(self, attribute: FormAttribute, field: Field) -> ColumnSql[None]:
        form, name = attribute.form, attribute.column.name
        x = self.quote(name)
        trusted = form.proven_classes | (self.trusted_without_a_type if form == _UNKNOWN else set())
        guard = form.guard and form.guard.format(x)
        return self.checked(
            name, form.fetch.format(x), lambda v: form.read(v, field), trusted, guard
        )

    def specimen(self, attribute: FormAttribute, field: Field) -> Specimen[FormAttribute] | None:
        if (form := attribute.form.proven_by or attribute.form) == _UNKNOWN:
            return None
        own, edges = form.attribute("", attribute.base), form.edges(offsets=form.type.zoned)
        short = [edge for edge in edges if len(edge) < _LONGEST_LITERAL]
        return Specimen.of(own, own.column, Field(own.column, own_type(form.type)), short)

    def narrower(self, attribute: FormAttribute) -> FormAttribute | None:
        form = attribute.form.narrower
        return replace(attribute, form=form) if form else None

    def fetch_edges(self, specimens: Sequence[Specimen[FormAttribute]]) -> list[Cells]:
        """Fetch all edge values in one row. A UNION would coerce them, in each vendor's own way."""
        wanted = [(one, edge) for one in specimens for edge in one.edges if edge is not None]
        outputs = (_fetch_of(one.native.form, edge) for one, edge in wanted)
        query = sa.select(*(raw_sql(f"{sql} AS c{n}") for n, sql in enumerate(outputs)))
        row = self.client.call(lambda: self.client.connection.execute(query).one())
        fetched = dict[tuple[object, str | None], Any](zip(wanted, row, strict=True))
        return [
            self.column_sql(one.native.form.attribute("v", ""), one.field).decode(
                [fetched.get((one, edge)) for edge in one.known(range(EDGE_ROWS))[0]]
            )
            for one in specimens
        ]

    def _reflected(self, name: str, type_: sa.types.TypeEngine[Any]) -> FormAttribute:
        native = type(type_).__name__
        kind = self.kind_of(type_, next((k for cls, k in _KINDS if isinstance(type_, cls)), None))
        try:
            declared = type_.compile(self.client.dialect)
        except sa.exc.CompileError:
            declared = native
        form = self.form(kind, declared) or forms.UNSUPPORTED
        if kind is None or form == forms.UNSUPPORTED:
            return FormAttribute(Column(name, form.type, native), declared, form)
        own, room = _reflected_type(type_, kind)
        if (kind, form.type.kind) == (Kind.FLOAT, Kind.DECIMAL):  # Oracle's FLOAT
            own = form.type
        own = replace(own, zoned=own.zoned or form.type.zoned)
        return FormAttribute(Column(name, own, native, room), declared, form)


def cast_to(declared: str) -> str:
    return f"CAST({{0}} AS {declared})"


def digits_of(declared: str, default: int) -> int:
    return next(iter(forms.sizes(declared)), default)


def decimal(declared: str) -> Form:
    precision, scale, *_ = [*(forms.sizes(declared) or _WIDE_DECIMAL), 0]
    room = capacity.decimals(precision, scale)
    return Form(Type(Kind.DECIMAL), room, cast_to(f"DECIMAL({precision}, {scale})"))


def clock(kind: Kind, digits: int, parse: str, *, zoned: bool = False) -> Form:
    """Return the form of a timestamp or a time. Past six digits, it must be fetched as text."""
    return Form(Type(kind, 6, zoned=zoned), Capacity(fraction=digits), parse)


def within(form: Form, first_year: int, last_year: int, *ends: str) -> Form:
    """Limit a form's edge values to these years, and add its `ends` to them."""
    return replace(
        form, room=replace(form.room, lowest=first_year, highest=last_year), extremes=ends
    )


def literal_of(form: Form, edge: str) -> str:
    return form.parse.format(quoted(edge, "'"), edge)


def _fetch_of(form: Form, edge: str) -> str:
    return form.fetch.format(literal_of(form, edge))


def _in_proven_years(form: Form, first_clock: str, last_clock: str) -> Form:
    """Guard a form to Python's years, or to fewer if the server or the driver fails on those.

    A driver turns a value outside them, such as infinity, into a value inside.
    """

    def guarded(first: int, last: int) -> Form:
        ends = f"{first:04}-01-01{first_clock}", f"{last}-12-31{last_clock}"
        return _between(within(form, first, last), *ends)

    return replace(guarded(1, 9999), narrower=guarded(*_COMMON_YEARS))


def _between(form: Form, first: str, last: str) -> Form:
    inside = f"{{0}} BETWEEN {literal_of(form, first)} AND {literal_of(form, last)}"
    return replace(form, guard=" AND ".join(filter(None, (form.guard, inside))))


def _reflected_type(type_: sa.types.TypeEngine[Any], kind: Kind) -> tuple[Type, Capacity]:
    precision, scale = (getattr(type_, part, None) for part in ("precision", "scale"))
    if kind in (Kind.TIMESTAMP, Kind.TIME):
        zoned = kind == Kind.TIMESTAMP and bool(getattr(type_, "timezone", False))
        return Type(kind, 6, zoned=zoned), Capacity(fraction=precision or None)
    if kind == Kind.DECIMAL and precision and scale is not None:
        return Type(kind, scale), capacity.decimals(precision, scale)
    if kind == Kind.INTEGER:
        return Type(kind), capacity.integers(_BITS.get(type(type_).__name__, 64))
    return Type(kind), Capacity(length=getattr(type_, "length", None))
