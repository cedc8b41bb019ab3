"""From what the user typed to the engine that reads it.

Engines are imported when first used: each brings a driver that takes time to load.
"""

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from recon_assets.engines.files.listing import Listing, list_files
from recon_assets.engines.protocol import Table
from recon_assets.errors import InputError
from recon_assets.spec.request import Endpoint

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9]*)(\+\w+)?://")
_ENGINE_OF_SCHEME = {"postgresql": "postgresql", "postgres": "postgresql", "sqlite": "sqlite"}
_CREDENTIALS = re.compile(r":[^/\\]*@|password\s*=", flags=re.IGNORECASE)
_KNOWN = "Give a postgresql:// or sqlite:/// URL, or the path of Parquet, CSV or SQLite files."


def engine_of_url(location: str) -> str | None:
    """The engine's name, or None where the location is a path."""
    if match := _SCHEME.match(location):
        if engine := _ENGINE_OF_SCHEME.get(match[1].lower()):
            return engine
        raise InputError(f"There is no engine for {match[1]}:// URLs. {_KNOWN}")
    return None


def engine_of(endpoint: Endpoint) -> str:
    return engine_of_url(endpoint.location) or _listing(endpoint).engine


def open_table(endpoint: Endpoint) -> Table:
    """Open a table and read its schema. No row is read."""
    engine = engine_of(endpoint)
    opener: Callable[[Endpoint], Table] = import_module(f"recon_assets.engines.{engine}").open_table
    return opener(endpoint)


def reads_from(endpoint: Endpoint, path: Path) -> bool:
    """Whether a file at this path is, or would become, part of the endpoint's data."""
    if engine_of_url(endpoint.location):
        return False
    files = (file.path.resolve() for file in _listing(endpoint).files)
    return path.resolve() in files or endpoint.path.resolve() in path.resolve().parents


def _listing(endpoint: Endpoint) -> Listing:
    try:
        return list_files(endpoint)
    except InputError:
        if _CREDENTIALS.search(endpoint.location):  # a mistyped URL, not to be echoed
            raise InputError(f"A location is neither a URL nor a file. {_KNOWN}") from None
        raise
