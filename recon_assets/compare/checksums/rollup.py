"""Rolls column checksums up to a digest for each range, and those up to one root.

It also makes the digests of single rows, and the lines of the digest file. docs/encoding.md
specifies the leaves.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from recon_assets.canonical import rows, values
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.digests import is_cryptographic
from recon_assets.canonical.encoding import ENCODING_VERSION
from recon_assets.canonical.rows import Accumulator
from recon_assets.canonical.trees import DigestTree, RangeLeaves, as_bytes
from recon_assets.compare.plan.model import Plan
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.spec.profile import RollupFamily
from recon_assets.spec.request import Rules, Tuning

_RISKS = {
    True: "No way to make two inputs collide is known: about 2^128 tries by chance or design.",
    False: "About 2^-128 for each differing range by chance. Collisions can be made on purpose.",
}
DIGEST_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("level", "side"), pa.large_string()),
        "of": pa.list_(pa.large_string()),
        **dict.fromkeys(("key_digest", "digest"), pa.large_string()),
    }
)


class Rollup:
    """One side's digests. Each includes the plan, so digests from different plans never agree.

    The checksums and bounds of a sensitive column are first hashed with the token key, since values
    can be guessed from a plain digest.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._tree = DigestTree(plan_leaf(plan), [pair.name for pair in plan.compared])

    @cached_property
    def sum(self) -> Accumulator:
        return Accumulator()

    def leaves(self, keys: KeyRange, checksum: RangeChecksum) -> RangeLeaves:
        lower, upper = (
            [self._keyed(n, part) for n, part in enumerate(bound or ())]
            for bound in (keys.lower, keys.upper)
        )
        columns = [self._keyed(n, checksum.columns[n]) for n in self._plan.columns]
        return RangeLeaves(keys.irregular, lower, upper, checksum.rows, columns)

    def add(self, leaves: RangeLeaves) -> str:
        """Add the next range, and return its digest."""
        return self._tree.add(leaves)

    def root(self) -> str:
        if self._plan.rules.rollup == RollupFamily.MERKLE:
            return self._tree.root()
        return self._tree.sum_root(self.sum_state())

    def sum_state(self) -> bytes:
        tokens, state = self._plan.rules.tokens, self.sum.state()
        return tokens.derived("sum", state) if tokens else state

    def columns(self) -> dict[str, str]:
        return self._tree.columns()

    def _keyed(self, column: int, value: Any) -> Any:
        if not self._plan.pairs[column].sensitive:
            return value
        return self._plan.rules.token_key.derived("digest", as_bytes(value))


def digest_profile(rules: Rules, tuning: Tuning) -> dict[str, Any]:
    """Describe how the digests were made, for a result's JSON."""
    return {
        "algorithm": rules.algorithm,
        "encoding": ENCODING_VERSION,
        "framing": {
            "field": "a 64-bit word, a 32-bit length and bytes, or a marker and a literal",
            "row": "one order for all columns: by the key, then by each compared column",
            "null": "a reserved word or length",
        },
        "partition": str(rules.window or "the whole relation"),
        "ranges": f"half-open, cut at every {tuning.range_rows} source keys",
        "rollup": rules.rollup,
        "token_key": rules.tokens.id if rules.tokens else None,
        "collision_risk": _RISKS[is_cryptographic(rules.algorithm)],
    }


def plan_leaf(plan: Plan) -> list[str]:
    """Return the parts of the first Merkle leaf, which binds every digest to the plan."""
    rules = plan.rules
    header = "recon", ENCODING_VERSION, rules.algorithm, rules.profile.content_hash, plan.key_count
    columns = (part for pair in plan.pairs for part in (pair.name, pair.common))
    return list(map(str, (*header, *columns)))


def row_digests(plan: Plan, batch: Batch) -> list[bytes]:
    return rows.row_digests(batch, [pair.common for pair in plan.pairs], plan.rules.algorithm)


def row_lines(plan: Plan, side: str, batch: Batch, digests: Sequence[bytes]) -> pa.Table:
    """Make a line of the digest file for each row, with its key, key digest and row digest."""
    types = [plan.pairs[n].common for n in plan.key]
    shown = (values.show(batch.cells(n), types[n]).to_pylist() for n in plan.key)
    of_keys = rows.row_digests(batch, types, plan.rules.algorithm, rows.KEY_PREFIX)
    keys = list(map(list, zip(*shown, strict=True)))
    return digest_lines("row", side, keys, _named(plan, digests), _named(plan, of_keys))


def digest_lines(
    level: str,
    side: str,
    of: Sequence[Sequence[str | None]],
    digests: Sequence[str],
    key_digests: Sequence[str | None] | None = None,
) -> pa.Table:
    """Make lines of the digest file. `of` names the row, range or column that each digest is of."""
    columns = [level] * len(of), [side] * len(of), of, key_digests or [None] * len(of), digests
    return pa.table(dict(zip(DIGEST_SCHEMA.names, columns, strict=True)), schema=DIGEST_SCHEMA)


def _named(plan: Plan, digests: Iterable[bytes]) -> list[str]:
    return [f"{plan.rules.algorithm}:{digest.hex()}" for digest in digests]
