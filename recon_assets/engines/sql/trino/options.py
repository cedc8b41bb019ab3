"""Converts a Trino URL to the client's arguments."""

from dataclasses import replace
from functools import partial
from typing import Any

import requests
from trino import auth

from recon_assets.engines.connections.options import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    PROTOCOL,
    TEXT,
    TLS_SWITCHES,
    TLS_TEXT,
    Option,
    Syntax,
    boolean,
    json_of,
)
from recon_assets.engines.connections.urls import ServerAddress, Url, public
from recon_assets.engines.sql.trino.settings import check_names
from recon_assets.engines.sql.warehouse.dialect import TAG
from recon_assets.support.errors import InputError

_HTTPS_PORT = 443
_DEFAULT_USER = "recon"


def _verify(text: str) -> bool | str:
    """Parse `verify`: a boolean, or the path of a CA's certificate, bare or quoted as in JSON."""
    try:
        return boolean(text)
    except KeyError:
        if not (path := text.strip('"')):
            raise
        return path


_SYNTAX = Syntax(
    {
        **TLS_SWITCHES,
        **dict.fromkeys(("http_scheme", "protocol"), PROTOCOL),
        "verify": Option(_verify, "true, false or a file"),
        **dict.fromkeys(("cert", "key"), TLS_TEXT),
        **dict.fromkeys(("access_token", "session_user", "source"), TEXT),
        "externalAuthentication": replace(BOOLEAN, parse=lambda text: boolean(text or "true")),
        **dict.fromkeys(("session_properties", "http_headers", "roles"), json_of(dict, "a map")),
        **dict.fromkeys(("extra_credential", "client_tags"), json_of(list, "a list")),
        **dict.fromkeys(("legacy_primitive_types", "legacy_prepared_statements"), BOOLEAN),
        "allow_insecure_auth": BOOLEAN,
        "max_attempts": INTEGER,
        "request_timeout": NUMBER,
    },
    drivers=("rest",),  # the name of the driver in SQLAlchemy's dialect
    has_https=True,
)


def connection_arguments(location: str) -> dict[str, Any]:
    """Return the arguments of `trino.dbapi.connect`. A login asks for TLS, on any port."""
    url, label = Url.parse(location), public(location)
    server, options = url.server(), _SYNTAX.read(url)
    given = dict(options.values)
    catalog, _, schema = (server.database or "system").partition("/")
    if "/" in schema or not server.host:
        raise InputError(f"Write {label} as trino://user@host:port/catalog/schema.")
    check_names(given.get("session_properties", ()), label)
    login = _login(server, given, label)
    has_header = "authorization" in map(str.lower, given.get("http_headers", ()))
    has_token = has_header or isinstance(login, auth.JWTAuthentication | auth.OAuth2Authentication)
    needs_tls = given.get("verify") or (
        (login or has_header or "extra_credential" in given)
        and not given.get("allow_insecure_auth")
    )
    if needs_tls and options.tls is False:
        raise InputError(
            f"{label} declines TLS, which a login and `verify` need. Write trino+https://, or add "
            "allow_insecure_auth=true if the network itself encrypts the connection."
        )
    tls = bool(needs_tls or server.port == _HTTPS_PORT) if options.tls is None else options.tls
    # Trino takes a name beside a token as a request to act as that user.
    user = None if has_token else server.user or (None if login else _DEFAULT_USER)
    if "extra_credential" in given:
        given["extra_credential"] = list(map(tuple, given["extra_credential"]))
    return {
        "host": server.host,
        "port": server.port,
        "http_scheme": "https" if tls else "http",
        "http_session": _http_session(given.pop("verify", True), tls=tls),
        "user": given.pop("session_user", user),
        "auth": login,
        "catalog": catalog,
        "schema": schema or None,
        "source": TAG,
        **given,
    }


def _login(server: ServerAddress, given: dict[str, Any], label: str) -> Any:
    """Take the login's options out of `given`, and return the one way of logging in, if any."""
    certificate, key = given.pop("cert", None), given.pop("key", None)
    if bool(certificate) != bool(key) or (server.password and not server.user):
        raise InputError(f"{label} needs `cert` and `key` together, and a user with a password.")
    token, in_browser = given.pop("access_token", None), given.pop("externalAuthentication", False)
    ways = [
        server.password and auth.BasicAuthentication(server.user or "", server.password),
        token and auth.JWTAuthentication(token),
        certificate and auth.CertificateAuthentication(certificate, key),
        in_browser and auth.OAuth2Authentication(),
    ]
    if len(chosen := list(filter(None, ways))) > 1:
        raise InputError(
            f"{label} has more than one login. Keep one of the password, access_token, cert and "
            "externalAuthentication."
        )
    return chosen[0] if chosen else None


def _http_session(verify: bool | str, *, tls: bool) -> requests.Session:
    session = requests.Session()
    session.verify = verify
    # The variable REQUESTS_CA_BUNDLE would replace a file that only the session names.
    session.request = partial(session.request, verify=verify)  # type: ignore[method-assign]
    if tls:  # the server names the address of each next page, and behind a proxy it can say http
        del session.adapters["http://"]
    return session
