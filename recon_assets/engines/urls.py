"""Database URLs: read with SQLAlchemy, shown without their secrets."""

from urllib.parse import quote, quote_plus

from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

from recon_assets.errors import InputError

_SHAPE = "engine://user:password@host:port/database"


def parse_url(text: str) -> URL:
    """A URL that does not parse is never echoed: there is no telling which part is the password."""
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None or _split_in_the_wrong_place(url, text):
        raise InputError(
            f"A database URL could not be read. Write it as {_SHAPE}, and percent-encode any "
            "@ : / ? or # in the user or password (@ is %40)."
        )
    return url


def public(url: URL) -> str:
    """The URL without its password and options."""
    bare = URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database)
    return bare.render_as_string()


def scrub(message: str, url: URL) -> str:
    """A driver's message with every secret of the URL taken out."""
    secrets = [url.password or ""]
    for name, given in url.normalized_query.items():
        if "password" in name.lower() or "secret" in name.lower():
            secrets += given
    for secret in filter(None, secrets):
        for spelling in (secret, quote(secret, safe=""), quote_plus(secret)):
            message = message.replace(spelling, "***")
    return message


def _split_in_the_wrong_place(url: URL, text: str) -> bool:
    """An unencoded character in a password leaves the rest of it in the host or the path."""
    if url.get_backend_name() == "sqlite":
        return False
    return "@" in f"{url.host}{url.database}{''.join(url.query)}" or (
        url.password is None and url.port is not None and "@" in text and not url.username
    )
