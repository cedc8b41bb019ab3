"""The known-answer query for a third-party driver: a round trip of each route's edge values."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from recon_assets.canonical.types import own_type
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.scanning.conversion import read_cells
from recon_assets.engines.sql.edge_values import first_loss, known_cells
from recon_assets.engines.sql.generic.routes import Route, raw_sql
from recon_assets.engines.sql.generic.session import Session
from recon_assets.support.errors import ReadError, RetryableReadError

_ROUTES_PER_QUERY = 20


def _losses(session: Session, routes: Iterable[Route]) -> dict[Route, str | None]:
    """Return what each route loses, or None if it is exact.

    Routes are tested in groups. If the server refuses a group, each of its routes is retried alone.
    """
    distinct, found = list(dict.fromkeys(routes)), dict[Route, str | None]()
    groups = [
        distinct[n : n + _ROUTES_PER_QUERY] for n in range(0, len(distinct), _ROUTES_PER_QUERY)
    ]
    while groups:
        group = groups.pop()
        try:
            answers = iter(_fetch_edges(session, group))
        except RetryableReadError:
            raise
        except ReadError as error:
            if len(group) > 1:
                groups += ([route] for route in group)
            else:
                found[group[0]] = f"the server refused the test values ({error.reason})"
        else:
            found |= {route: _loss(route, [next(answers) for _ in route.edges]) for route in group}
    return found


def proven(
    session: Session, routes: Sequence[Route], known: dict[Route, str | None]
) -> list[Route]:
    """Return each route, or its narrower one if it loses anything. Add their losses to `known`."""
    known |= _losses(session, (route for route in routes if route not in known))
    chosen = [route.narrower if known[route] and route.narrower else route for route in routes]
    known |= _losses(session, (route for route in chosen if route not in known))
    return chosen


def plain_values(values: Sequence[Any]) -> Sequence[Any]:
    if {memoryview, bytearray}.isdisjoint(map(type, values)):
        return values
    return [bytes(v) if isinstance(v, memoryview | bytearray) else v for v in values]


def _fetch_edges(session: Session, routes: Sequence[Route]) -> Sequence[Any]:
    """Fetch all edge values in one row, since a UNION would coerce them to a common type."""
    fetched = (r.fetch.format(r.literal.format(edge)) for r in routes for edge in r.edges)
    query = sa.select(*(raw_sql(f"{sql} AS c{n}") for n, sql in enumerate(fetched)))

    def ask() -> Sequence[Any]:
        with session.dialect.attempt(session.connection):
            return session.connection.execute(query).one()

    return session.call(ask)


def _loss(route: Route, answers: Sequence[Any]) -> str | None:
    values = plain_values(answers)
    if unexpected := set(map(type, values)) - route.proven_classes:
        return f"the driver returns it as {unexpected.pop().__name__}"
    common = own_type(route.type)
    found = read_cells(route.decoded(values), Field(Column("", route.type, ""), common))
    known = known_cells(route.edges, route.type, route.room, common)
    return first_loss(route.edges, known, found, common)
