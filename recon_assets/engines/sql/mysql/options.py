"""Converts a MySQL URL to the driver's arguments."""

import ssl
from dataclasses import replace
from typing import Any

from recon_assets.engines.connections.options import (
    BOOLEAN,
    INTEGER,
    TEXT,
    TLS_SWITCH,
    TLS_TEXT,
    Syntax,
    UrlOptions,
    choice,
)
from recon_assets.engines.connections.urls import Url, public
from recon_assets.support.errors import InputError

_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
TLS_OPTIONS = {
    "ssl_mode": choice({mode: mode for mode in _MODES}),
    **dict.fromkeys(("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password"), TLS_TEXT),
    **dict.fromkeys(("ssl", "tls"), TLS_SWITCH),
    **dict.fromkeys(("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity"), BOOLEAN),
    "ssl_check_hostname": replace(BOOLEAN, same_as="ssl_verify_identity"),
}
_SYNTAX = Syntax(
    {
        **TLS_OPTIONS,
        "connect_timeout": INTEGER,
        **dict.fromkeys(("unix_socket", "password", "charset"), TEXT),  # the last changes nothing
    },
    drivers=(
        *("pymysql", "mysqldb", "mysqlconnector", "mariadbconnector"),
        *("aiomysql", "asyncmy", "cymysql"),
    ),
)


def connection_arguments(location: str) -> dict[str, Any]:
    url = Url.parse(location)
    server, options = url.server(), _SYNTAX.read(url)
    return {
        "host": server.host,
        "port": server.port or 3306,
        "user": server.user,
        "password": (server.password or options.values.get("password", "")).encode(),
        "database": server.database or None,
        "unix_socket": options.values.get("unix_socket"),
        "connect_timeout": options.values.get("connect_timeout", 15),
        **tls_arguments(options, public(location)),
    }


def tls_arguments(options: UrlOptions, label: str) -> dict[str, Any]:
    """Return PyMySQL's arguments for the `TLS_OPTIONS` of a URL."""
    mode, given = _mode(options, label), options.values
    if mode in ("disabled", "preferred"):
        return {"ssl_disabled": mode == "disabled"}
    try:
        context = ssl.create_default_context(
            cafile=given.get("ssl_ca"), capath=given.get("ssl_capath")
        )
        if "ssl_cert" in given:
            context.load_cert_chain(
                given["ssl_cert"], given.get("ssl_key"), given.get("ssl_key_password")
            )
    except (OSError, ValueError) as error:
        raise InputError(f"An option of {label} cannot be used: {error}.") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which the server's own certificates fail
    context.check_hostname = mode == "verify_identity"
    context.verify_mode = ssl.CERT_NONE if mode == "required" else ssl.CERT_REQUIRED
    return {"ssl": context}


def _mode(options: UrlOptions, label: str) -> str:
    """Return the strictest mode that any option asks for, unless another option declines it."""
    given = options.values
    mode, has_ca = given.get("ssl_mode"), "ssl_ca" in given or "ssl_capath" in given
    is_off = mode == "disabled" or options.tls is False or given.get("ssl_disabled")
    asked = {
        "preferred": not is_off,
        "required": options.tls,
        "verify_ca": has_ca or given.get("ssl_verify_cert"),
        "verify_identity": given.get("ssl_verify_identity", has_ca and not mode),
    }
    strictest = max(mode or "disabled", "disabled", *filter(asked.get, asked), key=_MODES.index)
    skips_name = mode == "verify_identity" and given.get("ssl_verify_identity") is False
    if skips_name or (is_off and strictest != "disabled"):
        raise InputError(
            f"The TLS options of {label} contradict each other. Use ssl_mode alone to say whether "
            "TLS is needed."
        )
    return str(strictest)
