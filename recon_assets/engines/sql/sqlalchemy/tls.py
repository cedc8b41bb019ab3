"""Translates a URL's TLS options into the options that a SQLAlchemy dialect obeys."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

import sqlalchemy as sa

from recon_assets.engines.connections import libpq
from recon_assets.engines.connections.options import (
    PROTOCOL,
    TEXT,
    TLS_SWITCHES,
    Syntax,
    UrlOption,
    UrlOptions,
    is_about_tls,
)
from recon_assets.engines.connections.urls import Url, public, sqlalchemy_url
from recon_assets.support.errors import InputError

_ON_LIBPQ = "", "psycopg", "psycopg2"
_CLICKHOUSE_FILES = "ca_cert", "ca_certs", "client_cert", "certfile"


def secured(location: str) -> tuple[sa.URL, dict[str, Any]]:
    """Return the URL and the `connect_args` to make an engine with."""
    url, parsed = Url.parse(location), sqlalchemy_url(location)
    parsed.get_dialect()  # for its error, if there is no such dialect or driver
    if url.engine == "trino":
        from recon_assets.engines.sql.trino import connection_arguments

        bare = sa.URL.create("trino", host=parsed.host, database=parsed.database)
        return bare, connection_arguments(location)
    if url.engine in ("mysql", "mariadb") and url.driver == "pymysql":
        from recon_assets.engines.sql.mysql.session import TLS_OPTIONS, tls_arguments

        options = _read(url, TLS_OPTIONS)
        rest = {name: value for name, value in options.values.items() if name not in TLS_OPTIONS}
        return parsed.set(query=rest), tls_arguments(options, public(location))
    if url.engine == "postgresql" and url.driver in _ON_LIBPQ:
        return parsed.set(query=libpq.keywords(url)), {}
    if url.engine == "clickhousedb":
        return parsed.set(query=_clickhouse_options(url)), {}
    _check_heeded(url, parsed)
    return parsed, {}


def secured_url(location: str) -> str:
    """Return the URL with its TLS options translated, for a library that takes only a URL."""
    url, arguments = secured(location)
    if arguments.get("ssl") or arguments.get("ssl_disabled"):
        raise InputError(
            f"The TLS options of {public(location)} cannot be passed on. Name a catalog in "
            "PyIceberg's own configuration instead."
        )
    return url.render_as_string(hide_password=False)


def _read(url: Url, known: dict[str, UrlOption]) -> UrlOptions:
    """Parse the known options. Others go to the driver, but an unknown TLS option is refused."""
    syntax = Syntax(known, [url.driver], others=lambda name: None if is_about_tls(name) else TEXT)
    return syntax.read(url)


def _clickhouse_options(url: Url) -> dict[str, str]:
    """Translate the options. The driver would send an unknown option to the server as a setting."""
    files = dict.fromkeys(_CLICKHOUSE_FILES, UrlOption(needs_tls=True))
    protocols = dict.fromkeys(("protocol", "http_scheme"), PROTOCOL)
    options = _read(url, {**TLS_SWITCHES, **protocols, **files, "tls_mode": TEXT})
    if not options.tls:
        return options.values
    if options.values.get("interface", "https") != "https":
        raise InputError(f"{public(url.text())} asks for TLS, and its `interface` has none.")
    return options.values | {"secure": "true"}


def _check_heeded(url: Url, parsed: sa.URL) -> None:
    """Refuse a TLS option whose value makes no difference to the driver's arguments."""
    about_tls = [option for option in url.options if is_about_tls(option[0])]
    syntax = Syntax({}, [url.driver], others=lambda _: TEXT)
    for name, value in syntax.read(replace(url, query=urlencode(about_tls))).values.items():
        other = parsed.update_query_dict({name: f"not {value}"})
        try:
            arguments = parsed.get_dialect()().create_connect_args
            is_dropped = arguments(other) == arguments(parsed)
        except Exception:  # the dialect has read the value, and refused it
            continue
        if is_dropped:
            raise InputError(f"The dialect of {public(url.text())} ignores the option {name!r}.")
