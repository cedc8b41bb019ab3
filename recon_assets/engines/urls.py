"""URLs: taken apart, and shown without their secrets."""

import re
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, quote, quote_plus, unquote

from recon_assets.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy.engine import URL

_SHAPE = "engine://user:password@host:port/database"
_PARTS = re.compile(r"([^:]*)://(?:([^:/?]*)(?::([^@]*))?@)?([^?]*)\??(.*)", flags=re.DOTALL)
_SECRET_OPTION = re.compile(
    "pass|pwd|secret|token|key$|credential|properties|connect$", re.IGNORECASE
)


def parse_url(text: str) -> "URL":
    from sqlalchemy.engine import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None or _split_in_the_wrong_place(url, text):
        raise _unreadable()
    return url


def public(url: str) -> str:
    """The URL without its driver, password and options."""
    scheme, user, _, place, _ = _parts(url)
    if "@" in place:
        raise _unreadable()
    return f"{scheme.partition('+')[0]}://{user}{'@' * bool(user)}{place}"


def scrub(message: str, url: str) -> str:
    """A driver's message with every secret of the URL taken out."""
    _, _, password, _, options = _parts(url)
    secrets = [password, unquote(password)]
    for name, given in parse_qsl(options):
        if _SECRET_OPTION.search(name):
            secrets += [given, *re.findall(r"(?i)(?:pwd|password)=([^;]+)", given)]
    for secret in filter(None, secrets):
        for spelling in (secret, quote(secret, safe=""), quote_plus(secret)):
            message = message.replace(spelling, "***")
    return message


def _parts(url: str) -> tuple[str, ...]:
    match = _PARTS.fullmatch(url)
    if not match:
        raise _unreadable()
    return match.groups("")


def _unreadable() -> InputError:
    """Such a URL is never echoed: there is no telling which part is the password."""
    return InputError(
        f"A database URL could not be read. Write it as {_SHAPE}, and percent-encode any "
        "@ : / ? or # in the user or password (@ is %40)."
    )


def _split_in_the_wrong_place(url: "URL", text: str) -> bool:
    """An unencoded character in a password leaves the rest of it in the host or the path."""
    if url.get_backend_name() in ("sqlite", "duckdb"):
        return False
    return "@" in f"{url.host}{url.database}{''.join(url.query)}" or (
        url.password is None and url.port is not None and "@" in text and not url.username
    )
