"""Turns a ClickHouse URL and its options into the arguments of the HTTP client."""

import re
from dataclasses import replace
from typing import Any

from recon_assets.engines.connections.options import (
    BOOLEAN,
    INTEGER,
    PROTOCOL,
    TEXT,
    TLS_SWITCHES,
    TLS_TEXT,
    Syntax,
    UrlOption,
    boolean,
    choice,
    is_about_tls,
)
from recon_assets.engines.connections.urls import Url
from recon_assets.engines.sql.clickhouse.settings import (
    is_known,
)
from recon_assets.support.errors import InputError

_SETTING = "ch_"  # the prefix of an option that is a setting of the server
_CODECS = "lz4", "zstd", "br", "gzip"
_COMPRESS = UrlOption(
    lambda text: text if text in _CODECS else boolean(text), f"true, false, {' or '.join(_CODECS)}"
)
_TLS_PORTS = 443, 8443, 9440  # 9440 is the native protocol's, and must never get a clear-text login
_OF_THE_CLIENT = {
    **dict.fromkeys(("ca_cert", "client_cert", "client_cert_key", "server_host_name"), TLS_TEXT),
    "tls_mode": replace(choice({m: m for m in ("mutual", "strict", "proxy")}), needs_tls=True),
    "verify": UrlOption(lambda text: text if text == "proxy" else boolean(text), BOOLEAN.expected),
    **dict.fromkeys(("access_token", "http_proxy", "https_proxy", "proxy_path"), TEXT),
    **dict.fromkeys(("connect_timeout", "send_receive_timeout", "query_retries"), INTEGER),
    "compress": _COMPRESS,
    "compression": replace(_COMPRESS, same_as="compress"),
    **dict.fromkeys(("client_name", "show_clickhouse_errors"), TEXT),
    "form_encode_query_params": BOOLEAN,
}


def _setting(name: str) -> UrlOption | None:
    """Return the URL option for a server setting. An unknown setting needs the `ch_` prefix."""
    is_a_setting = re.fullmatch(rf"{_SETTING}\w+", name) or (is_known(name) and name != "database")
    option = UrlOption(same_as=_SETTING + name.removeprefix(_SETTING))
    return option if is_a_setting and not is_about_tls(name) else None


_SYNTAX = Syntax(
    {
        **TLS_SWITCHES,
        **dict.fromkeys(("protocol", "interface", "http_scheme"), PROTOCOL),
        **_OF_THE_CLIENT,
        **dict.fromkeys(("role", "quota_key"), TEXT),
    },
    drivers=("http", "connect"),  # +http names SQLAlchemy's driver, which takes protocol=https
    has_https=True,
    others=_setting,
    advice=f"It has secure, {', '.join(_OF_THE_CLIENT)} and role. Write a setting as ch_NAME.",
)


def connection_arguments(location: str) -> dict[str, Any]:
    url = Url.parse(location)
    if url.driver in ("native", "asynch"):
        raise InputError(
            "Recon reads ClickHouse over HTTP, and not by its native protocol. Write the URL as "
            "clickhouse://user:password@host:8123/database, or with +https and the port 8443."
        )
    server, options = url.server(), _SYNTAX.read(url)
    given, tls = options.values, options.tls
    if tls is None:
        tls = server.port in _TLS_PORTS or bool(given.get("verify"))
    settings = {n.removeprefix(_SETTING): v for n, v in given.items() if n not in _OF_THE_CLIENT}
    return {
        "host": server.host,
        "port": server.port,
        "username": server.user,
        "password": server.password or "",
        "database": server.database,
        "interface": "https" if tls else "http",
        "settings": settings,
        **{name: value for name, value in given.items() if name in _OF_THE_CLIENT},
    }
