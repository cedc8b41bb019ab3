"""Converts a Spark Connect URL to the client's connection string."""

from urllib.parse import quote

from recon_assets.engines.connections.options import (
    BOOLEAN,
    INTEGER,
    TEXT,
    TLS_SWITCHES,
    Syntax,
    matching,
)
from recon_assets.engines.connections.urls import Url, public
from recon_assets.engines.sql.warehouse.dialect import TAG
from recon_assets.support.errors import InputError

_HTTPS_PORT = 443
_SYNTAX = Syntax(
    {
        **TLS_SWITCHES,
        **dict.fromkeys(("token", "user_id", "user_agent", "authorization"), TEXT),
        **dict.fromkeys(("grpc_keepalive_enabled", "grpc_keepalive_without_calls"), BOOLEAN),
        **dict.fromkeys(("grpc_keepalive_time_ms", "grpc_keepalive_timeout_ms"), INTEGER),
    },
    has_https=True,
    others=matching(r"x-[a-z0-9_.-]+"),  # a header, such as x-databricks-cluster-id
    advice="It has use_ssl, token, user_id, user_agent, grpc_keepalive_*, and headers named x-*.",
)


def connection_string(location: str) -> str:
    url = Url.parse(location)
    options = _SYNTAX.read(url)
    if url.user is not None:
        raise InputError(f"{public(location)} has no login. Use the options user_id and token.")
    if options.tls is False and "token" in options.values:
        raise InputError(f"{public(location)} declines TLS, which its token needs.")
    is_implied = "authorization" in options.values or url.server().port == _HTTPS_PORT
    tls = is_implied if options.tls is None else options.tls
    given = {"user_agent": TAG, "use_ssl": tls, **options.values}
    texts = {name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in given.items()}
    parameters = "".join(f";{name}={quote(text, safe='')}" for name, text in texts.items())
    return f"sc://{url.place.partition('/')[0]}/{parameters}"
