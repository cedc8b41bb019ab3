"""SQLite through a SQLAlchemy dialect."""

from dataclasses import replace

from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql.generic.routes import Route, floating, integer
from recon_assets.engines.sql.generic.standard import Dialect

# A plus changes no value. It hides the declared type, by which `sqlite3` would pick a converter.
_AS_STORED = "+{}"
_INFINITIES = "9e999", "-9e999"


class Sqlite(Dialect):
    """Routes for SQLite, where each value has its own type and a cast would change it."""

    begin = ("BEGIN",)
    has_schemas = False
    trusted_without_a_type = frozenset({float})
    types_each_value = True
    untyped_fetch = _AS_STORED

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        if kind in (Kind.INTEGER, Kind.BOOLEAN, Kind.DECIMAL):
            return integer(64, "{}", _AS_STORED)
        if kind == Kind.FLOAT:
            return replace(floating(64, "{}", _AS_STORED), own_edges=_INFINITIES)
        if kind == Kind.BINARY:
            return Route(Type(kind), self.binary_literal, _AS_STORED)
        return self.text() if kind else None

    def text(self) -> Route:
        return replace(super().text(), fetch=_AS_STORED)

    def printed(self, declared: str) -> Route | None:
        return self.text()
