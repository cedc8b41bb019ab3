"""Tokens, which replace sensitive values and their digests: HMAC-SHA-256 under a secret key."""

import hmac
from dataclasses import dataclass, field


@dataclass(frozen=True)
class TokenKey:
    """The secret that tokens and derived keys are made from."""

    secret: bytes = field(repr=False)

    @property
    def id(self) -> str:
        return self.derived("id", b"")[:4].hex()

    def token(self, literal: bytes) -> str:
        """Return a value's token. Equal values have equal tokens, in any column."""
        return f"hmac:{self.id}:{self.derived('token', literal)[:10].hex()}"

    def derived(self, purpose: str, data: bytes) -> bytes:
        return hmac.digest(self.secret, purpose.encode() + b"\0" + data, "sha256")
