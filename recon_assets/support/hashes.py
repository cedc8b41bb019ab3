"""Hashes for the evidence: canonical JSON (RFC 8785), its SHA-256, and keyed tokens."""

import hashlib
import hmac
import json
import re
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from recon_assets.support.clock import instant


@dataclass(frozen=True)
class RawJson:
    """A part that is already canonical JSON, and too large to be worth parsing again."""

    spelled: bytes


def canonical(content: Any) -> bytes:
    """Serialise content as canonical JSON, with times in UTC.

    Invalid Unicode, as a file's name can hold, is replaced by `?`.
    """
    import rfc8785  # lazily, since every command loads this module

    ready: list[bytes] = []
    mark = uuid.uuid4().hex

    def plain(part: datetime | RawJson) -> str:
        if isinstance(part, datetime):
            return instant(part)
        ready.append(part.spelled)
        return f"{mark}{len(ready) - 1}"

    valid = json.dumps(content, ensure_ascii=False, default=plain).encode(errors="replace")
    spelled = rfc8785.dumps(json.loads(valid))
    return re.sub(f'"{mark}([0-9]+)"'.encode(), lambda found: ready[int(found[1])], spelled)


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
