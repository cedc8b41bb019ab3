"""Encrypt the sensitive values that the ledger must keep, with AES-256-GCM.

Each ledger has one random data key. It is stored only in encrypted form, once under each token key
that has been current. So rotating the token key changes neither sealed values nor case identities.
"""

import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from recon_assets.ledger.database import Ledger
from recon_assets.ledger.schema import data_keys
from recon_assets.support.errors import LedgerError
from recon_assets.support.hashes import TokenKey

_NONCE_BYTES = 12


class Seal:
    """Encrypts, decrypts and hashes values under one key."""

    def __init__(self, key: TokenKey) -> None:
        self._key, self._cipher = key, AESGCM(key.derived("seal", b""))

    @classmethod
    def of(cls, ledger: Ledger, keys: Sequence[TokenKey]) -> "Seal":
        """Return the seal for the ledger's data key, and create that key if there is none.

        `keys` lists the current token key first. After a rotation, an earlier key is needed once.
        """
        for attempt in ledger.attempts():
            with attempt, ledger.writing() as db:
                wrapped = {row.key_id: row.wrapped for row in db.execute(data_keys.select())}
                known = next((key for key in keys if key.id in wrapped), None)
                if wrapped and not known:
                    raise LedgerError(
                        f"The ledger's sensitive keys were sealed under the token key "
                        f"{' or '.join(wrapped)}, and this is {keys[0].id}. Give every machine the "
                        "same RECON_TOKEN_KEY. To rotate it, set it to NEW,OLD for one run."
                    )
                secret = (
                    cls(known).open(wrapped[known.id], b"data key") if known else os.urandom(32)
                )
                if keys[0].id not in wrapped:
                    again = cls(keys[0]).close(secret, b"data key")
                    db.execute(data_keys.insert().values(key_id=keys[0].id, wrapped=again))
        return cls(TokenKey(secret))

    def keyed(self, data: bytes) -> bytes:
        """Return a keyed hash of the data."""
        return self._key.derived("identity", data)

    def close(self, plain: bytes, belongs_to: bytes) -> bytes:
        """Encrypt a value. `belongs_to` is associated data, which `open` must be given too."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, belongs_to)

    def open(self, sealed: bytes, belongs_to: bytes) -> bytes:
        """Decrypt a value. Raise `LedgerError` if the value or `belongs_to` has changed."""
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], belongs_to)
        except (InvalidTag, ValueError):
            raise LedgerError("A sealed value in the ledger has been changed or moved.") from None
