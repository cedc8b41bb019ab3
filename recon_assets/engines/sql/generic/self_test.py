"""Runs the known-answer queries for a SQLAlchemy dialect's usual types."""

from collections.abc import Iterator
from contextlib import closing

from recon_assets.engines.engine import TypeProof
from recon_assets.engines.sql.generic.proof import proven
from recon_assets.engines.sql.generic.routes import Route
from recon_assets.engines.sql.generic.session import Session
from recon_assets.spec.request import Endpoint


def prove(endpoint: Endpoint) -> Iterator[TypeProof]:
    with closing(Session(endpoint)) as session:
        session.call(lambda: session.dialect.start(session.connection))
        routes = {
            declared: session.dialect.route(kind, declared)
            for kind, listed in session.dialect.usual_types.items()
            for declared in listed.split(";")
        }
        usable, losses = list(filter(None, routes.values())), dict[Route, str | None]()
        chosen = proven(session, usable, losses)
    found = {route: losses[used] for route, used in zip(usable, chosen, strict=True)}
    for declared, route in routes.items():
        yield TypeProof(declared, found[route] if route else "there is no exact way to fetch it")
