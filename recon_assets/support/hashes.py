"""Hashes for the evidence: canonical JSON (RFC 8785), its SHA-256, and keyed tokens."""

import hashlib
import hmac
import io
import json
import uuid
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any

from recon_assets.support.clock import instant

_PAGE = 1000  # items of a long list
_SAFE_DIGITS = 15  # a longer integer may not fit a double, and the library then refuses it


@dataclass(frozen=True)
class RawJson:
    """A part that is already canonical JSON, and too large to be worth parsing again."""

    spelled: bytes


def canonical(content: Any) -> bytes:
    """Serialise content as canonical JSON, with times in UTC.

    Invalid Unicode, as a file's name can hold, is replaced by `?`.
    """
    whole = io.BytesIO()
    whole.writelines(canonical_parts(content))
    return whole.getvalue()


def canonical_parts(content: Any) -> Iterator[bytes]:
    """Yield canonical JSON in pieces. A collection of no built-in type is read only in its turn."""
    import rfc8785  # lazily, since every command loads this module

    apart: list[RawJson | Collection[Any]] = []
    mark = uuid.uuid4().hex

    def plain(part: datetime | RawJson | Collection[Any]) -> str:
        if isinstance(part, datetime):
            return instant(part)
        apart.append(part)
        return f"{mark}{len(apart) - 1}"

    def number(value: float) -> RawJson:
        return RawJson(rfc8785.dumps(value))

    def integer(text: str) -> int | RawJson:
        return int(text) if len(text) <= _SAFE_DIGITS else number(int(text))

    # Python's encoder is several times faster than the library's. It differs only in the order of
    # keys and in the spelling of numbers, so those are settled while the text is parsed again.
    parsed = json.loads(
        json.dumps(content, ensure_ascii=False, default=plain).encode(errors="replace"),
        object_pairs_hook=lambda pairs: dict(sorted(pairs, key=lambda p: p[0].encode("utf-16-be"))),
        parse_int=integer,
        parse_float=lambda text: number(float(text)),
        parse_constant=lambda text: number(float(text)),
    )
    spelled = json.dumps(parsed, ensure_ascii=False, separators=(",", ":"), default=plain).encode()
    del parsed
    first, *marked = spelled.split(f'"{mark}'.encode())
    yield first
    for place, _, rest in (one.partition(b'"') for one in marked):
        yield from _set_apart(apart[int(place)])
        yield rest


def _set_apart(part: RawJson | Collection[Any]) -> Iterator[bytes]:
    if isinstance(part, RawJson):
        yield part.spelled
    elif isinstance(part, Mapping):
        yield from canonical_parts(dict(part))
    else:
        items = iter(part)
        pages = iter(lambda: list(islice(items, _PAGE)), [])
        yield b"[%b]" % b",".join(canonical(page)[1:-1] for page in pages)


def hash_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


@dataclass(frozen=True)
class TokenKey:
    """The secret behind tokens (HMAC-SHA-256), which replace sensitive values, and derived keys."""

    secret: bytes = field(repr=False)

    @property
    def id(self) -> str:
        return self.derived("id", b"")[:4].hex()

    def token(self, literal: bytes) -> str:
        """Return a value's token. Equal values have equal tokens, in any column."""
        return f"hmac:{self.id}:{self.derived('token', literal)[:10].hex()}"

    def derived(self, purpose: str, data: bytes) -> bytes:
        return hmac.digest(self.secret, purpose.encode() + b"\0" + data, "sha256")
