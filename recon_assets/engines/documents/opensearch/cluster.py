"""An HTTP client for a cluster. The official clients would parse numbers into floats.

opensearch[+https]://[user:password@]host[:port][/index][?option=value]
"""

import json
import ssl
import warnings
from dataclasses import replace
from decimal import Decimal
from typing import Any

import urllib3

from recon_assets.engines.connections.options import (
    BOOLEAN,
    NUMBER,
    TEXT,
    TLS_SWITCHES,
    TLS_TEXT,
    Syntax,
)
from recon_assets.engines.connections.urls import Url, public, scrub
from recon_assets.engines.documents.parsing import UNREADABLE
from recon_assets.spec import limits
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReadError, SnapshotLostError, TransientReadError

_SYNTAX = Syntax(
    {
        **TLS_SWITCHES,
        **dict.fromkeys(("ca_certs", "client_cert", "client_key"), TLS_TEXT),
        "verify_certs": replace(BOOLEAN, needs_tls=True),
        "api_key": TEXT,
        "timeout": NUMBER,
    },
    has_https=True,
)
_HTTPS_PORT = 443
# The server refuses a document that repeats a name, so no member is lost in a dictionary.
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal)


class Cluster:
    """A connection pool for one cluster, with the URL's credentials and TLS options."""

    def __init__(self, endpoint: Endpoint) -> None:
        url = Url.parse(location := endpoint.location)
        server = url.server()
        self.name = public(location).removesuffix(f"/{url.database}")
        parsed = _SYNTAX.read(url, self.name)
        options = parsed.values
        self.index, self._location = url.database or None, location
        self.elastic = url.engine == "elasticsearch"
        headers = {"Content-Type": "application/json"}
        if server.user:
            credentials = f"{server.user}:{server.password or ''}".encode().decode("latin-1")
            headers |= urllib3.make_headers(basic_auth=credentials)
        if key := options.get("api_key"):
            headers["Authorization"] = f"ApiKey {key}"
        secure = server.port == _HTTPS_PORT if parsed.tls is None else parsed.tls
        try:
            deadline = options.get("timeout", endpoint.load_limits.deadline(300))
            timeout = urllib3.Timeout(connect=15, read=deadline)
            settings = _tls(options) if secure else {}
        except (OSError, ValueError) as error:
            raise InputError(f"An option of {self.name} cannot be used: {error}.") from None
        pool = urllib3.HTTPSConnectionPool if secure else urllib3.HTTPConnectionPool
        self._pool = pool(
            server.host or "localhost",
            server.port or 9200,
            timeout,
            headers=headers,
            retries=False,
            **settings,
        )

    def ask(self, method: str, path: str, body: object = None) -> tuple[Any, int]:
        """Send a request, and return the parsed response and its size in bytes.

        Redirects are not followed, so credentials go nowhere else.
        """
        try:
            data = body if isinstance(body, str | None) else json.dumps(body)
            response = self._pool.urlopen(method, path, data and data.encode(), redirect=False)
        except urllib3.exceptions.HTTPError as error:
            said = str(error).rpartition("): ")[2]
            raise SnapshotLostError(self.name, scrub(said, self._location).rstrip(".")) from None
        try:
            answer = _DECODER.decode(response.data.decode())
        except RecursionError:
            raise limits.NestedTooDeeplyError(f"A document in {self.name}") from None
        except UNREADABLE:
            answer = None
        if response.status != 200 or not isinstance(answer, dict):
            reason = f"HTTP {response.status}, {_cause(answer)}"
            kind = TransientReadError if response.status in (429, 502, 503, 504) else ReadError
            raise kind(self.name, scrub(reason, self._location), str(response.status))
        return answer, len(response.data)

    def close(self) -> None:
        self._pool.close()


def _tls(options: dict[str, Any]) -> dict[str, Any]:
    context = ssl.create_default_context(cafile=options.get("ca_certs"))
    if "client_cert" in options:
        context.load_cert_chain(options["client_cert"], options.get("client_key"))
    if not options.get("verify_certs", True):
        warnings.filterwarnings("ignore", category=urllib3.exceptions.InsecureRequestWarning)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return {"ssl_context": context}


def _cause(answer: Any) -> str:
    error = answer.get("error") if isinstance(answer, dict) else None
    if not isinstance(error, dict):
        return str(error or "and no JSON answer")
    deepest = (error.get("root_cause") or [error.get("caused_by") or error])[0]
    return str(deepest.get("reason") or deepest.get("type")).rstrip(".")
