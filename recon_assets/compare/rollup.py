"""Column checksums rolled up to a digest for each range, and those to one root.

docs/encoding.md specifies the leaves.
"""

from typing import Any

from recon_assets.canonical.batch import Key
from recon_assets.canonical.digests import MerkleTree, digest, is_cryptographic
from recon_assets.canonical.encoding import ENCODING_VERSION
from recon_assets.canonical.rows import SUM_PREFIX, Accumulator
from recon_assets.compare.plan import Plan
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.spec.profile import RollupFamily
from recon_assets.spec.request import Rules, Tuning

_RISKS = {
    True: "No way to make two inputs collide is known: about 2^128 tries by chance or design.",
    False: "About 2^-128 for each differing range by chance. Collisions can be made on purpose.",
}


class Rollup:
    """One side's digests. Each starts from the plan, so those of two plans never agree."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._algorithm = plan, plan.rules.algorithm
        self._leaf = _plan_leaf(plan)
        self._tree = MerkleTree(self._algorithm, [self._leaf])
        self._columns = [
            MerkleTree(self._algorithm, [self._leaf, _framed(_text(pair.name))])
            for pair in plan.compared
        ]
        self.sum = Accumulator()

    def add(self, keys: KeyRange, checksum: RangeChecksum) -> str:
        """Take in a range, and return its digest."""
        columns = [checksum.columns[n] for n in self._plan.columns]
        of_range = MerkleTree(self._algorithm, [_range_leaf(keys, checksum.rows), *columns]).root()
        self._tree.add(of_range)
        for tree, column in zip(self._columns, columns, strict=False):
            tree.add(column)
        return self._named(of_range)

    def root(self) -> str:
        if self._plan.rules.rollup == RollupFamily.MERKLE:
            return self._named(self._tree.root())
        total = digest(self._algorithm, SUM_PREFIX, _framed(self._leaf), self.sum.state())
        return f"{self._algorithm}+lthash:{total.hex()}"

    def columns(self) -> dict[str, str]:
        """None of a sensitive column, whose values could be guessed from it."""
        trees = zip(self._plan.compared, self._columns, strict=True)
        return {pair.name: self._named(tree.root()) for pair, tree in trees if not pair.sensitive}

    def _named(self, value: bytes) -> str:
        return f"{self._algorithm}:{value.hex()}"


def digest_profile(rules: Rules, tuning: Tuning) -> dict[str, Any]:
    """How the digests were made."""
    window = rules.window
    bounds = window and f"{window.start.isoformat()} <= {window.column} < {window.end.isoformat()}"
    return {
        "algorithm": rules.algorithm,
        "encoding": ENCODING_VERSION,
        "framing": {
            "field": "a 64-bit word, a 32-bit length and bytes, or a marker and a literal",
            "row": "one order for all columns: by the key, then by each compared column",
            "null": "a reserved word or length",
        },
        "partition": bounds or "the whole relation",
        "ranges": f"half-open, cut at every {tuning.range_rows} source keys",
        "rollup": rules.rollup,
        "collision_risk": _RISKS[is_cryptographic(rules.algorithm)],
    }


def _plan_leaf(plan: Plan) -> bytes:
    rules = plan.rules
    header = (
        "recon",
        ENCODING_VERSION,
        rules.algorithm,
        rules.profile.content_hash,
        plan.key_count,
    )
    columns = (part for pair in plan.pairs for part in (pair.name, pair.common))
    return _framed(*map(_text, (*header, *columns)))


def _range_leaf(keys: KeyRange, rows: int) -> bytes:
    kind = b"irregular" if keys.irregular else b"regular"
    return _framed(kind, _bound(keys.lower), _bound(keys.upper), _text(rows))


def _bound(key: Key | None) -> bytes:
    return _framed(*(part if isinstance(part, bytes) else _text(part) for part in key or ()))


def _text(part: object) -> bytes:
    return str(part).encode(errors="surrogatepass")


def _framed(*parts: bytes) -> bytes:
    return b"".join(len(part).to_bytes(4, "big") + part for part in parts)
