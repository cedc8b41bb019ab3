"""Converts the URL of an Iceberg catalog to PyIceberg's properties."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from recon_assets.engines.connections.options import TEXT, TLS_TEXT, Option, Syntax, matching
from recon_assets.engines.connections.urls import Url, public
from recon_assets.engines.sql.generic.tls import secured_url
from recon_assets.support.errors import InputError

_PROPERTY = matching(
    r"(s3|adls|gcs|hdfs|hf|glue|client|dynamodb|hive|gcp|header|rest|auth)\..+"
    r"|catalog|warehouse|prefix|token|credential|scope|audience|resource|oauth2-server-uri"
    r"|py-io-impl|snapshot-loading-mode|scan-planning-mode|view-endpoints-supported"
    r"|rest-page-size|namespace-separator|pool_pre_ping|ugi|py-catalog-impl|buffer-size"
)
_NESTED = "ssl.", "auth."  # PyIceberg looks for these in maps, and not under their whole names
_TLS_FILES = dict.fromkeys(("ssl.cabundle", "ssl.client.cert", "ssl.client.key"), TLS_TEXT)
_ADVICE = "It has PyIceberg's properties, such as warehouse, token and s3.region."


def _syntax(options: dict[str, Option], **more: Any) -> Syntax:
    return Syntax(options, others=_PROPERTY, advice=_ADVICE, **more)


def catalog_properties(url: Url) -> dict[str, Any]:
    """Return the properties, with the `type` and `uri` of the catalog if the URL has a suffix."""
    if not url.driver:  # a catalog in PyIceberg's own configuration
        options = _syntax({"type": TEXT, "uri": TEXT, **_TLS_FILES}).read(url)
        given = options.values
        if options.tls and not given.get("uri", "https:").lower().startswith("https:"):
            raise InputError(f"{public(url.text())} asks for TLS, and its `uri` has none.")
    elif url.driver == "glue":
        given = _syntax({}, drivers=["glue"]).read(url).values | {"type": "glue"}
    elif url.driver in ("http", "https"):
        given = _syntax(_TLS_FILES, has_https=True).read(url).values
        given |= {"type": "rest", "uri": replace(url, scheme=url.driver, query=None).text()}
    else:
        given = _of_a_sql_catalog(url)
    return _nested(given, url)


def _of_a_sql_catalog(url: Url) -> dict[str, Any]:
    """An option that is no property of PyIceberg's, such as `sslmode`, is the database's."""
    own = [option for option in url.options if _PROPERTY(option[0])]
    rest = [option for option in url.options if option not in own]
    given = _syntax({}, drivers=[url.driver]).read(replace(url, query=urlencode(own))).values
    database = replace(url, scheme=url.driver, query=urlencode(rest) or None)
    return given | {"type": "sql", "uri": secured_url(database.text())}


def _nested(given: dict[str, Any], url: Url) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    for name, value in sorted(given.items()):
        *path, last = name.split(".") if name.startswith(_NESTED) else [name]
        inner = properties
        for part in path:
            if not isinstance(inner := inner.setdefault(part, {}), dict):
                raise InputError(f"{public(url.text())} gives {part!r} a value and also parts.")
        inner[last] = value
    return properties
