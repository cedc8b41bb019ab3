"""The baseline: the ranges and checksums that one run leaves for the next. It holds no row."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

from recon_assets.compare.ranges.bounds import key_from_json, key_to_json, ranges_between
from recon_assets.engines.protocol import KeyRange, RangeChecksum

_FORMAT = b"recon baseline 1\n"


class DoubtError(Exception):
    """A baseline cannot be trusted. The message is the reason, as a clause for a note."""


class BaselineStore(Protocol):
    """Holds the baseline of one source and target."""

    def load(self) -> bytes | None: ...

    def save(self, data: bytes, *, is_fresh: bool) -> None:
        """Replace the baseline. `is_fresh` says that the new one carries nothing from the old."""

    def drop(self) -> None: ...


class HashingRun(NamedTuple):
    """The run that hashed a range."""

    run_id: str
    read_at: str


class Hashed(NamedTuple):
    """One side of one range."""

    checksum: RangeChecksum
    row_sum: bytes  # the accumulator's state, or empty with another rollup
    origin: HashingRun


@dataclass(frozen=True)
class Baseline:
    """The ranges of a run, with each side's checksums and proof. The source comes first."""

    identity: str
    ranges: Sequence[KeyRange]
    hashed: Sequence[Sequence[Hashed]]  # for each side, one for each range
    proofs: Sequence[Any]  # for each side, what its tracker needs, or None if it has none

    def to_bytes(self) -> bytes:
        origins = list(dict.fromkeys(one.origin for side in self.hashed for one in side))
        places = {origin: place for place, origin in enumerate(origins)}
        content = {
            "identity": self.identity,
            "bounds": [key_to_json(keys.upper) for keys in self.ranges if keys.upper],
            "origins": origins,
            "hashed": [[_to_json(one, places[one.origin]) for one in side] for side in self.hashed],
            "proofs": self.proofs,
        }
        body = zlib.compress(json.dumps(content).encode(), 1)
        return _header(body) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        body = data[len(_header(b"")) :]
        if not data.startswith(_header(body)):
            raise DoubtError("the saved state is damaged, or is from another release")
        content = json.loads(zlib.decompress(body))
        origins = [HashingRun(*one) for one in content["origins"]]
        return cls(
            content["identity"],
            ranges_between(map(key_from_json, content["bounds"])),
            [[_from_json(one, origins) for one in side] for side in content["hashed"]],
            content["proofs"],
        )


def _header(body: bytes) -> bytes:
    return _FORMAT + hashlib.sha256(body).digest()


def _to_json(hashed: Hashed, origin: int) -> list[Any]:
    checksum = hashed.checksum
    columns = [digest.hex() for _, digest in sorted(checksum.columns.items())]
    counts = checksum.rows, checksum.duplicate_keys, checksum.null_keys
    return [*counts, columns, hashed.row_sum.hex(), origin]


def _from_json(stored: Sequence[Any], origins: Sequence[HashingRun]) -> Hashed:
    rows, duplicate_keys, null_keys, columns, row_sum, origin = stored
    digests = dict(enumerate(map(bytes.fromhex, columns)))
    checksum = RangeChecksum(rows, digests, duplicate_keys, null_keys)
    return Hashed(checksum, bytes.fromhex(row_sum), origins[origin])
