"""Finds out whether both sides of a comparison are one and the same table."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from recon_assets.compare.plan.model import Plan
from recon_assets.engines.catalog import database_file
from recon_assets.engines.connections.borrowed import BorrowedEndpoint
from recon_assets.engines.connections.urls import Url, scheme_of
from recon_assets.engines.engine import Capability
from recon_assets.engines.files.listing import split_version
from recon_assets.pipeline.open_table import OpenTable
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import ReadError

SAME_TABLE = Diagnostic(
    "same_table",
    "The source and the target are the same table, so comparing them proves nothing. "
    "Check the location and the table of each side.",
)


def compares_with_itself(source: OpenTable, target: OpenTable, plan: Plan) -> bool:
    """Return True if each column is compared with itself, in the same rows of the same table.

    A copy never counts as its original, not even a standby or a restored backup with the same ids.
    """
    if any(pair.source.name != pair.target.name for pair in plan.compared):
        return False
    first, second = source.endpoint, target.endpoint
    if _choice_of_rows(first) != _choice_of_rows(second):
        return False
    if (own := _id_of(source)) and (other := _id_of(target)):
        return own == other
    return _is_in_the_same_place(source, target)


def _is_in_the_same_place(source: OpenTable, target: OpenTable) -> bool:
    """Compare the Python objects, the files or the addresses of two sides that have no ids."""
    first, second = source.endpoint, target.endpoint
    if (source.engine.name, source.table.sql_name) != (target.engine.name, target.table.sql_name):
        return False
    if isinstance(first, BorrowedEndpoint) and isinstance(second, BorrowedEndpoint):
        return first.session is second.session and source.table.label == target.table.label
    if any(isinstance(one, BorrowedEndpoint) or one.frame is not None for one in (first, second)):
        return first.frame is not None and first.frame is second.frame
    if (path := _path_of(source)) and (other := _path_of(target)):
        if path.exists() and other.exists() and path.samefile(other):
            versions = {split_version(one.location)[1] for one in (first, second)}
            return len(versions) == 1 or source.table.stamp == target.table.stamp
        if source.engine.can(Capability.CONTENT_STAMP):  # equal stamps could be a copy's
            return False
        return source.table.stamp == target.table.stamp and _is_nested(path, other)
    return not path and not _path_of(target) and _address_of(source) == _address_of(target)


def _choice_of_rows(endpoint: Endpoint) -> tuple[str | None, ...]:
    return (endpoint.where or "").strip(), endpoint.query, endpoint.file_options.sheet


def _id_of(side: OpenTable) -> Hashable:
    """Return the id of a side's table. A query has none, and a server may refuse to give one."""
    with suppress(ReadError):
        return None if side.endpoint.query else side.table.table_id()
    return None


def _path_of(side: OpenTable) -> Path | None:
    """Return a side's file, folder or glob, or None if it is not on this machine's disk."""
    endpoint = side.endpoint
    if side.engine.can(Capability.DATABASE_FILE):
        return database_file(endpoint, side.engine.name)
    if scheme_of(endpoint.location):
        return None
    return replace(endpoint, location=split_version(endpoint.location)[0]).path


def _is_nested(*paths: Path) -> bool:
    """Return True if one path lies in the other, as a glob of a folder's files does."""
    first, second = (
        Path(*takewhile(lambda part: not set(part) & set("*?["), path.resolve().parts))
        for path in paths
    )
    return first.is_relative_to(second) or second.is_relative_to(first)


def _address_of(side: OpenTable) -> tuple[Any, ...]:
    """Return the parts of a side's URL, without the password, and its table.

    The user name and every option count, since any of them can change which table a name means.
    """
    endpoint, url = side.endpoint, Url.parse(side.endpoint.location)
    server, _, path = url.place.partition("/")
    table = side.table.sql_name or (endpoint.schema, endpoint.table)
    server = server.lower().replace("localhost", "127.0.0.1")
    return url.user, server, path.rstrip("/"), sorted(url.options), table
