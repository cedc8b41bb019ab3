"""Parses locations that are URLs, and redacts their secrets."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy.engine import URL

# This splits a URL as SQLAlchemy does, without its import time of about 0.15 s. `urlsplit`
# cannot do it, as a password may hold a bare / ? or #, and a path may hold a bare #.
_URL = re.compile(
    r"(?P<scheme>[A-Za-z]\w*(?:\+[\w+]+)?)://"
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>[^@]*))?@)?(?P<place>[^?]*)(?:\?(?P<query>.*))?",
    flags=re.DOTALL | re.ASCII,
)
# Spark Connect's own way to write options: sc://host/;use_ssl=true;token=T.
_SPARK_OPTIONS = re.compile(r"(sc://[^/?]*/[^;?]*);([^?]*)(?:\?(.*))?", re.IGNORECASE | re.DOTALL)
# In host:443/db?user=me@example.org, which has no login, this would be taken for the password.
_PORT_AND_OPTIONS = re.compile(r"[0-9]{1,5}(/[^?]*)?\?[\w.-]+=")
_OPTION = re.compile(r"(?<![^?&])([^?&=/]+)=([^&]*)")
# The options whose values may be written to a project or shown, with _ for any - or . in a name.
_HARMLESS_OPTION = re.compile(
    r"""
    tls | ssl | secure | use_ssl | requiressl | starttls | protocol | interface | http_scheme
    | ssl_?(mode|ca|capath|cert|rootcert|crl|disabled|verify_cert|verify_identity|check_hostname)
    | ssl_cabundle | ssl_client_cert | ca_(file|certs?) | (client_)?cert | verify(_certs)?
    | tls(cafile|insecure|allowinvalid\w+|_mode) | server_host_name | encrypt | channel_binding
    | trustservercertificate | disable_ocsp_checks | ocsp_fail_open | allow_insecure_auth
    | host(addr)? | port | unix_socket | service | service_name | driver | charset | user(_id)?
    | dbname | database | schema | catalog | type | version | account | warehouse | role
    | authenticator | authsource | authmechanism | session_user | x_databricks_cluster_id
    | application_name | appname | client_name | target_session_attrs | \w*timeout(ms)?
    | replicaset | directconnection | readpreference(tags)? | readconcernlevel | retry(read|write)s
    | w | uuidrepresentation | compress(ion|ors)? | max_attempts | anonymous | uri
    | (s3_|glue_|client_)?(endpoint|region)
    """,
    flags=re.IGNORECASE | re.VERBOSE,
)
_PLAIN_VALUE = re.compile(r"""[\w\s.,:/\\~+"()\[\]-]*""")  # a value with no nested login or options
_SECRET_PART = re.compile(
    r"""[^\s"'\\,:;=&@?{}\[\]]{6,}"""
)  # redacting less would garble a message
_SECRET_OPTION = re.compile(
    "pass|pwd|secret|token|key$|credential|properties|connect$", re.IGNORECASE
)
# A secret as connection strings give it: `Pwd=x;`, `;password={x;y}`, `host=h password='x y'`.
_ASSIGNED_SECRET = re.compile(
    r"""(?:^|[;&,\s])[\w.-]*(?:pwd|pass|password|passwd|secret|token|credentials?|authorization"""
    r"""|http_headers|(?:account|access|api)[_-]?key)"""
    r"""\s*=\s*(\{[^}]*\}|'[^']*'|"[^"]*"|[^;&]*)""",
    flags=re.IGNORECASE,
)


@dataclass(frozen=True, repr=False)
class Url:
    """A URL's parts as they were typed, still percent-encoded. An absent part is None."""

    scheme: str
    user: str | None
    password: str | None
    place: str  # the hosts and the path
    query: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        if spark := _SPARK_OPTIONS.fullmatch(text):
            options = [*spark[2].replace("+", "%2B").replace("&", "%26").split(";"), spark[3]]
            text = f"{spark[1]}?{'&'.join(filter(None, options)).replace('@', '%40')}"
        if not (match := _URL.fullmatch(text)):
            raise _unreadable()
        return cls(**match.groupdict())

    @property
    def engine(self) -> str:
        return self.scheme.partition("+")[0].lower()

    @property
    def driver(self) -> str:
        return self.scheme.partition("+")[2].lower()

    @property
    def database(self) -> str | None:
        return unquote(self.place.partition("/")[2]) or None

    @property
    def options(self) -> list[tuple[str, str]]:
        """The decoded names and values, with any that are blank or repeated."""
        return parse_qsl((self.query or "").rstrip("\n"), keep_blank_values=True)

    def server(self) -> "ServerAddress":
        """Decode the URL of one server. Refuse it if a password may have leaked into the rest."""
        try:
            address = urlsplit(f"//{self.place.partition('/')[0].rstrip()}")
            port = address.port
        except ValueError:
            raise _unreadable() from None
        # An unencoded character in a password leaves the rest of it in the host or the path.
        names = "".join(name for name, _ in self.options)
        if address.fragment or "@" in self.place + names:
            raise _unreadable()
        if _PORT_AND_OPTIONS.match(self.password or ""):
            raise _unreadable()
        host = (
            address.netloc.removesuffix(":") if port is None else address.netloc.rpartition(":")[0]
        )
        user, password = (unquote(part or "") or None for part in (self.user, self.password))
        return ServerAddress(user, password, host.strip("[]") or None, port, self.database)

    def text(self) -> str:
        """Return the whole URL, secrets included."""
        password = "" if self.password is None else f":{self.password}"
        login = "" if self.user is None else f"{self.user}{password}@"
        query = "" if self.query is None else f"?{self.query}"
        return f"{self.scheme}://{login}{self.place}{query}"


@dataclass(frozen=True, repr=False)
class ServerAddress:
    user: str | None
    password: str | None
    host: str | None
    port: int | None
    database: str | None


def scheme_of(location: str) -> str | None:
    """Return the scheme in lower case and without its driver, or None for a path."""
    return Url.parse(location).engine if _URL.fullmatch(location) else None


def sqlalchemy_url(text: str) -> "URL":
    from sqlalchemy.engine import make_url

    if (url := Url.parse(text)).engine not in ("sqlite", "duckdb"):  # whose path can hold an @
        url.server()  # for its error, which unlike SQLAlchemy's never quotes the URL
    return make_url(text)


def assigns_a_secret(text: str) -> bool:
    return bool(_ASSIGNED_SECRET.search(text))


def public(location: str) -> str:
    """Return the URL without its driver, password and options."""
    url = Url.parse(location)
    if "@" in url.place or assigns_a_secret(f"/{url.user}/{url.place}"):
        raise _unreadable()
    scheme = url.scheme.partition("+")[0]
    return replace(url, scheme=scheme, user=url.user or None, password=None, query=None).text()


def public_options(location: str) -> list[tuple[str, str]]:
    """Return a URL's options without its credentials, which can be renewed. A path has none.

    The result is only for hashing, since an option that is not known to be harmless may hold a
    secret.
    """
    options = parse_qsl(Url.parse(location).query or "") if scheme_of(location) else []
    return sorted(
        (n, v) for n, v in options if not (_SECRET_OPTION.search(n) or assigns_a_secret(v))
    )


def scrub(message: str, location: str) -> str:
    """Redact the URL's password from a driver's message, and any option that may hold a secret."""
    url = Url.parse(location)
    secrets = [url.password or "", unquote(url.password or "")]
    for name, given in url.options:
        secrets += [given] if _SECRET_OPTION.search(name) else []
        secrets += (found.strip("{}'\"") for found in _ASSIGNED_SECRET.findall(f"{name}={given}"))
        secrets += [] if _is_harmless(name, given) else _SECRET_PART.findall(given)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        for spelling in (secret, quote(secret, safe=""), quote_plus(secret)):
            message = message.replace(spelling, "***")
    return message


def with_secrets_replaced(location: str, stand_in: Callable[[str, str], str]) -> str:
    """Replace a URL's password, and each option that is not known to be harmless.

    The replacement is `stand_in(its name, its percent-encoded value)`.
    """
    if not scheme_of(location):
        return location
    url = Url.parse(location)

    def replaced(option: re.Match[str]) -> str:
        name, given = option.groups()
        is_kept = not given or _is_harmless(unquote(name), unquote(given))
        return option[0] if is_kept else f"{name}={stand_in(unquote(name), given)}"

    password = url.password and stand_in("password", url.password)
    query = url.query and _OPTION.sub(replaced, url.query)
    return replace(url, password=password, query=query).text()


def _is_harmless(option: str, value: str) -> bool:
    name = re.sub("[.-]", "_", option)
    return bool(_HARMLESS_OPTION.fullmatch(name) and _PLAIN_VALUE.fullmatch(value))


def _unreadable() -> InputError:
    """Return the error for a malformed URL. It omits the URL, as any part may be the password."""
    return InputError(
        "A database URL could not be read. Write it as engine://user:password@host:port/database, "
        "and percent-encode any @ : / ? or # in the user or password (@ is %40)."
    )
