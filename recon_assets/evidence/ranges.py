"""Write the key ranges of a manifest, and verify that they give the manifest's digests."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from recon_assets.canonical.trees import DigestTree, RangeLeaves
from recon_assets.compare.plan.model import SIDES
from recon_assets.compare.ranges.bounds import ranges_between
from recon_assets.engines.protocol import KeyRange
from recon_assets.pipeline.statement import VERDICTS
from recon_assets.support.hashes import RawJson


def to_json(source: Sequence[RangeLeaves], target: Sequence[RangeLeaves]) -> RawJson:
    """Return the ranges as canonical JSON.

    Ranges hold only ASCII and small integers, so sorting the keys and dropping spaces is enough.
    """
    compact = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
    return RawJson(
        b"[%b]" % b",".join(compact(one).encode() for one in map(_range, source, target))
    )


def from_json(ranges: Sequence[Mapping[str, Any]]) -> list[KeyRange]:
    """Return a manifest's key ranges. A manifest hides the real bounds of a sensitive key."""
    return ranges_between(tuple(_bound(one["upper"])) for one in ranges if one["upper"])


def _range(source: RangeLeaves, target: RangeLeaves) -> dict[str, Any]:
    """Return one range as JSON.

    A 64-bit integer is written as text, since canonical JSON holds only doubles. Bytes are written
    as `x` and their hex digits.
    """
    lower, upper = (
        [f"x{part.hex()}" if isinstance(part, bytes) else str(part) for part in bound]
        for bound in (source.lower, source.upper)
    )
    sides: dict[str, Any] = {
        side: {"rows": leaves.rows, "columns": [column.hex() for column in leaves.columns]}
        for side, leaves in zip(SIDES, (source, target), strict=True)
    }
    return {"irregular": source.irregular, "lower": lower, "upper": upper, **sides}


def faults(target: Mapping[str, Any]) -> Iterator[str]:
    """Yield each disagreement between one target's result and its ranges."""
    result, ranges = target["result"], target["ranges"]
    if not result["digests"]["source"]:
        if result["outcome"] in VERDICTS:
            yield "it has a verdict and no roots"
        return
    ends: list[list[str]] = [[], *(one["upper"] for one in ranges[:-1])]
    if ends != [*(one["lower"] for one in ranges[:-1]), []] or not ranges[-1]["irregular"]:
        yield "its ranges do not hold every key once"
    for side in SIDES:
        tree = DigestTree(target["plan_leaf"], target["columns"])
        for one in ranges:
            columns = list(map(bytes.fromhex, one[side]["columns"]))
            bounds = _bound(one["lower"]), _bound(one["upper"])
            tree.add(RangeLeaves(one["irregular"], *bounds, one[side]["rows"], columns))
        total = target["sums"] and tree.sum_root(bytes.fromhex(target["sums"][side]))
        if (total or tree.root()) != result["digests"][side]:
            yield f"the {side}'s Merkle root does not follow from its ranges"
        elif tree.columns() != result["column_digests"][side]:
            yield f"the {side}'s column digests do not follow from its ranges"


def _bound(parts: Sequence[str]) -> list[int | bytes]:
    return [bytes.fromhex(part[1:]) if part.startswith("x") else int(part) for part in parts]
