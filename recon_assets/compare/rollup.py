"""Column checksums rolled up to a digest for each range, and those to one root.

docs/encoding.md specifies the leaves.
"""

from recon_assets.canonical.batch import Key
from recon_assets.canonical.digests import MerkleTree
from recon_assets.canonical.encoding import ENCODING_VERSION
from recon_assets.compare.plan import Plan
from recon_assets.engines.protocol import KeyRange, RangeChecksum


class Rollup:
    """One side's tree. Its first leaf is the plan, so roots under two plans never agree."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._tree = MerkleTree(plan.rules.algorithm, [_plan_leaf(plan)])

    def add(self, keys: KeyRange, checksum: RangeChecksum) -> None:
        columns = (checksum.columns[n] for n in self._plan.columns)
        leaves = [_range_leaf(keys, checksum.rows), *columns]
        self._tree.add(MerkleTree(self._plan.rules.algorithm, leaves).root())

    def root(self) -> str:
        return f"{self._plan.rules.algorithm}:{self._tree.root().hex()}"


def _plan_leaf(plan: Plan) -> bytes:
    rules = plan.rules
    header = ("recon", ENCODING_VERSION, rules.algorithm, rules.profile, rules.mode, plan.key_count)
    columns = (part for pair in plan.pairs for part in (pair.name, pair.common))
    return _framed(*(str(part).encode(errors="surrogateescape") for part in (*header, *columns)))


def _range_leaf(keys: KeyRange, rows: int) -> bytes:
    kind = b"irregular" if keys.irregular else b"regular"
    return _framed(kind, _bound(keys.lower), _bound(keys.upper), str(rows).encode())


def _bound(key: Key | None) -> bytes:
    return _framed(*(part if isinstance(part, bytes) else str(part).encode() for part in key or ()))


def _framed(*parts: bytes) -> bytes:
    return b"".join(len(part).to_bytes(4, "big") + part for part in parts)
