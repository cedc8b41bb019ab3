"""The key store: the key that signs evidence, and the one that makes tokens.

Keys in the environment take precedence. Otherwise keys are created on first use, in files that only
the user can read. Rotation adds a file, and the last in name order is the current key.
"""

import hashlib
import os
import re
import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from recon_assets.support.errors import InputError
from recon_assets.support.hashes import TokenKey

SIGNING_VARIABLE, TOKEN_VARIABLE = "RECON_SIGNING_KEY", "RECON_TOKEN_KEY"
_SHORTEST_SECRET = 32
_REMEDIES = {
    "signing": (
        SIGNING_VARIABLE,
        "If the key is gone for good, `recon keys rotate signing` makes a new one and logs that.",
    ),
    "token": (TOKEN_VARIABLE, "Without it, the ledger's sensitive cases cannot be opened."),
}
_PEM = re.compile(rb"-----BEGIN PUBLIC KEY-----.*?-----END PUBLIC KEY-----", flags=re.DOTALL)


class KeyStore:
    """Loads, creates and rotates a project's signing keys and token keys."""

    def __init__(self, folder: Path, has_used: Callable[[str], bool]) -> None:
        """`has_used(kind)` tells a key that was lost from one that was never created."""
        self._folder, self._has_used = folder, has_used

    def check(self, kind: str) -> None:
        """Raise `InputError` if the store has lost its keys of this kind."""
        variable, advice = _REMEDIES[kind]
        if os.environ.get(variable) or self._found(kind):
            return
        if self._has_used(kind) and not self._found(kind):  # another process may have just made it
            raise InputError(
                f"{self._folder} has no {kind} key, and one has been used before. Restore that "
                f"folder from its backup, or set {variable}. {advice}"
            )

    def signing_key(self) -> Ed25519PrivateKey:
        return self.signing_keys()[0]

    def signing_keys(self) -> list[Ed25519PrivateKey]:
        """Return the signing keys, the current one first."""
        if given := os.environ.get(SIGNING_VARIABLE):
            return [_signing_key(given, SIGNING_VARIABLE)]
        files = reversed(self._files("signing", _new_signing_key))
        return [_signing_key(str(path), str(path)) for path in files]

    def own_key_ids(self) -> list[str]:
        """Return the ids of the signing keys in the store and the environment, and create none."""
        given = os.environ.get(SIGNING_VARIABLE)
        found = [_signing_key(given, SIGNING_VARIABLE)] if given else []
        found += (_signing_key(str(path), str(path)) for path in self._found("signing"))
        return [key_id(key.public_key()) for key in found]

    def token_keys(self) -> list[TokenKey]:
        """Return the token keys, the current one first."""
        given = os.environ.get(TOKEN_VARIABLE, "")
        files = [] if given else self._files("token", _new_secret)
        found = given.split(",") if given else [path.read_text() for path in reversed(files)]
        if any(len(secret.strip()) < _SHORTEST_SECRET for secret in found):
            raise InputError(
                f"A key in {TOKEN_VARIABLE if given else self._folder} is shorter than "
                f"{_SHORTEST_SECRET} characters. `openssl rand -hex 32` makes one."
            )
        return [TokenKey(secret.strip().encode()) for secret in found]

    def rotate(self, kind: str) -> str:
        """Create a key of this kind, make it the current one, and return its id."""
        variable, make = {
            "signing": (SIGNING_VARIABLE, _new_signing_key),
            "token": (TOKEN_VARIABLE, _new_secret),
        }[kind]
        if os.environ.get(variable):
            raise InputError(f"The {kind} key comes from {variable}. Change it there.")
        if kind == "token":
            self.check(kind)  # a new key cannot decrypt what a lost one sealed
        numbers = [int(path.stem.rpartition("-")[2]) for path in self._found(kind)]
        # After a loss, skip number 1, so that a key from a backup can be restored beside this one.
        self._add(kind, max(numbers, default=int(self._has_used(kind))) + 1, make)
        return (
            self.token_keys()[0].id if kind == "token" else key_id(self.signing_key().public_key())
        )

    def _files(self, kind: str, make: Callable[[], bytes]) -> list[Path]:
        if not self._found(kind):
            self.check(kind)
            self._add(kind, 1, make)
        return self._found(kind)

    def _found(self, kind: str) -> list[Path]:
        return sorted(self._folder.glob(f"{kind}-{'[0-9]' * 4}.key"))

    def _add(self, kind: str, number: int, make: Callable[[], bytes]) -> None:
        """Write a key file atomically.

        A hard link never replaces a file, so if two processes race, both use the winner's key.
        """
        try:
            for folder in (self._folder.parent, self._folder):
                folder.mkdir(mode=0o700, exist_ok=True)
            (self._folder / ".gitignore").write_text("*\n")  # the folder may be in a repository
            with tempfile.NamedTemporaryFile(dir=self._folder, prefix=".") as draft:
                draft.write(make())
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, self._folder / f"{kind}-{number:04}.key")
        except FileExistsError:
            pass
        except OSError as error:
            raise InputError(f"Cannot write a key to {self._folder}: {error.strerror}.") from None


def public_pem(key: Ed25519PublicKey) -> bytes:
    return key.public_bytes(formats.Encoding.PEM, formats.PublicFormat.SubjectPublicKeyInfo)


def trusted_ids(path: Path) -> list[str]:
    """Return the id of every Ed25519 public key in a PEM file."""
    try:
        found = list(map(formats.load_pem_public_key, _PEM.findall(path.read_bytes())))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, UnsupportedAlgorithm):
        found = []
    if not (ids := [key_id(key) for key in found if isinstance(key, Ed25519PublicKey)]):
        raise InputError(f"{path} holds no Ed25519 public key. `recon keys public` prints them.")
    return ids


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:32]


def _signing_key(given: str, origin: str) -> Ed25519PrivateKey:
    try:
        pem = given.encode() if "-----BEGIN" in given else Path(given).read_bytes()
        key = formats.load_pem_private_key(pem, None)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(
            f"{origin} is not an Ed25519 private key in PEM with no password, or the path of one. "
            "`openssl genpkey -algorithm ed25519` makes one."
        )
    return key


def _new_signing_key() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()
    )


def _new_secret() -> bytes:
    return secrets.token_hex(32).encode()
