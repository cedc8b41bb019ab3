"""Converts a PostgreSQL URL's options to libpq's keywords, for the engine and for the ledger."""

import os
import re

from recon_assets.engines.connections.options import (
    TEXT,
    TLS_SWITCH,
    Syntax,
    UrlOption,
    choice,
    is_about_tls,
)
from recon_assets.engines.connections.urls import Url, public
from recon_assets.support.errors import InputError

_WEAK_MODES = "disable", "allow", "prefer"
_STRICT_MODES = "require", "verify-ca", "verify-full"
_NEEDING_TLS = {
    "sslrootcert",
    "sslcert",
    "sslkey",
    "sslcrl",
    "sslcrldir",
    "sslpassword",
    "ssl_min_protocol_version",
    "ssl_max_protocol_version",
}
_REQUIRING_TLS = "channel_binding", "sslcertmode"  # when they are `require`


def _keyword(name: str) -> UrlOption | None:
    """Pass a keyword on. libpq refuses one that it does not know, before it connects."""
    is_foreign = is_about_tls(name) and not name.startswith("ssl")
    return TEXT if re.fullmatch("[a-z_]+", name) and not is_foreign else None


_SYNTAX = Syntax(
    {
        "sslmode": choice({mode: mode for mode in (*_WEAK_MODES, *_STRICT_MODES)}),
        **dict.fromkeys(("tls", "ssl", "requiressl"), TLS_SWITCH),
        **dict.fromkeys(("host", "hostaddr", "port"), UrlOption(repeats=True)),
    },
    drivers=("psycopg", "psycopg2", "psycopg2cffi", "psycopg_async", "asyncpg", "pg8000"),
    others=_keyword,
    advice="It has libpq's options, such as sslmode.",
)


def keywords(url: Url) -> dict[str, str | list[str]]:
    """Return libpq's keywords. A keyword that is given for several hosts has a list.

    libpq falls back to clear text unless `sslmode` forbids it. So a URL that asks for TLS in
    another way, such as by naming a certificate, gets `sslmode=require`.
    """
    options = _SYNTAX.read(url)
    given = {
        name: value[0] if isinstance(value, list) and len(value) == 1 else value
        for name, value in options.values.items()
        if value not in ("", [""])
    }
    mode, is_implied = given.get("sslmode"), bool(given.keys() & _NEEDING_TLS)
    is_implied |= "require" in map(given.get, _REQUIRING_TLS)
    is_demanded = options.tls or (is_implied and mode in (None, "disable"))
    if (is_demanded and mode in _WEAK_MODES) or (
        options.tls is False and (is_demanded or mode in _STRICT_MODES)
    ):
        raise InputError(
            f"The TLS options of {public(url.text())} contradict each other. Use sslmode alone to "
            "say whether TLS is needed."
        )
    if options.tls is False:
        given.setdefault("sslmode", "disable")
    elif is_demanded and not mode:
        given["sslmode"] = _strict_mode(url, given)
    return given


def _strict_mode(url: Url, given: dict[str, str | list[str]]) -> str:
    """Return a mode that needs TLS, and is no weaker than libpq's own choice."""
    if "service" in given or "PGSERVICE" in os.environ:
        raise InputError(
            f"{public(url.text())} asks for TLS, and its service may not. Add sslmode to the URL."
        )
    if (inherited := os.environ.get("PGSSLMODE")) in _STRICT_MODES:
        return str(inherited)
    authority = given.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    return "verify-full" if authority == "system" else "require"
