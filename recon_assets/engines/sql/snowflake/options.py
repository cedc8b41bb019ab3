"""Converts a Snowflake URL to the connector's arguments."""

from typing import Any

from snowflake.connector.connection import DEFAULT_CONFIGURATION

from recon_assets.engines.connections.options import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    PROTOCOL,
    TEXT,
    TLS_SWITCHES,
    Option,
    Syntax,
)
from recon_assets.engines.connections.urls import Url

# These would replace the session whose settings Recon pins, or one of those settings.
_OF_THE_SESSION = {"session_id", "session_token", "master_token", "external_session_id", "timezone"}


def _typed(name: str) -> Option | None:
    """Return the option for one of the connector's parameters, by the types that it declares."""
    if name not in DEFAULT_CONFIGURATION or name in _OF_THE_SESSION:
        return None
    _, declared = DEFAULT_CONFIGURATION[name]
    types = declared if isinstance(declared, tuple) else (declared,)
    by_type = {bool: BOOLEAN, int: INTEGER, float: NUMBER, str: TEXT}
    return next((option for kind, option in by_type.items() if kind in types), None)


_SYNTAX = Syntax(
    {
        **TLS_SWITCHES,
        "protocol": PROTOCOL,
        "insecure_mode": Option(BOOLEAN.parse, BOOLEAN.expected, same_as="disable_ocsp_checks"),
        "workload_identity_provider": TEXT,  # which the connector converts itself
    },
    has_https=True,
    others=_typed,
    advice="It has the connector's parameters, such as warehouse and role, but for the session's.",
)


def connection_arguments(location: str) -> dict[str, Any]:
    url = Url.parse(location)
    server, options = url.server(), _SYNTAX.read(url)
    database, _, schema = (server.database or "").partition("/")
    place: dict[str, Any] = {"account": server.host}
    if server.port or "snowflakecomputing." in (server.host or ""):
        account = (server.host or "").partition(".")[0]
        place = {"host": server.host, "port": server.port or 443, "account": account}
    given = {
        **place,
        "protocol": "http" if options.tls is False else "https",
        "user": server.user,
        "password": server.password,
        "database": database,
        "schema": schema,
        **options.values,
    }
    return {name: value for name, value in given.items() if value not in (None, "")}
