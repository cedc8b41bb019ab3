"""Turns what was given for each side into an endpoint."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recon_assets.api.options import Side
from recon_assets.engines.connections.borrowed import BorrowedEndpoint
from recon_assets.engines.frames.table import Frame
from recon_assets.spec import request
from recon_assets.spec.options import FileOptions
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError

THROUGH_SQLALCHEMY = "sqlalchemy://"


def endpoints(source: Side, target: Side, saved: Mapping[str, Any]) -> tuple[Endpoint, Endpoint]:
    """Build both endpoints, with the file options in `saved`. One object is opened only once."""
    first = _endpoint(source, saved)
    return first, first if target is source else _endpoint(target, saved)


def narrowed(side: Endpoint, **relation: Any) -> Endpoint:
    """Add the table or query, the filter and the mapping. A DuckDB relation is its own table."""
    if isinstance(side, BorrowedEndpoint) and side.table:
        relation |= {"table": side.table, "schema": None}
    return replace(side, **relation)


def is_held(side: Endpoint) -> bool:
    """Whether the side is an object of this process."""
    return side.frame is not None or isinstance(side, BorrowedEndpoint)


def _endpoint(side: Any, saved: Mapping[str, Any]) -> Endpoint:
    # A library that is not loaded cannot have made the object, and takes time to load.
    sa, duckdb = sys.modules.get("sqlalchemy"), sys.modules.get("duckdb")
    if sa and isinstance(side, sa.URL):
        side = side.render_as_string(hide_password=False)
    if isinstance(side, str):
        return request.endpoint(side, saved)
    if side is None:
        raise InputError("A side is None. Give a URL, a path, a frame or a connection.")
    file_options = FileOptions(**saved)
    if isinstance(side, os.PathLike):
        return Endpoint(os.fspath(side), file_options=file_options)
    if sa and isinstance(side, sa.Engine | sa.Connection):
        from recon_assets.engines.sql.generic.borrowed import BorrowedSession

        session = BorrowedSession(side)
        return BorrowedEndpoint(THROUGH_SQLALCHEMY, file_options=file_options, session=session)
    if duckdb and isinstance(side, duckdb.DuckDBPyConnection | duckdb.DuckDBPyRelation):
        from recon_assets.engines.sql.duckdb.borrowed import session_of

        own, table = session_of(side)
        return BorrowedEndpoint("duckdb://", table, file_options=file_options, session=own)
    return Endpoint("", file_options=file_options, frame=Frame(side))
