"""Verify a bundle against the live tables, for `recon verify --live`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from recon_assets.compare.plan.model import SIDES
from recon_assets.control.connection_limits import with_reserved_connections
from recon_assets.control.state import State
from recon_assets.engines.protocol import KeyRange
from recon_assets.evidence import ranges
from recon_assets.evidence.bundle import MANIFEST
from recon_assets.evidence.verification import CheckedBundle, Fault
from recon_assets.pipeline.stages import reconcile
from recon_assets.pipeline.statement import VERDICTS
from recon_assets.spec import names
from recon_assets.spec.request import Thresholds
from recon_assets.support.errors import InputError


def against_tables(state: State, bundle: CheckedBundle) -> Iterator[Fault]:
    """Compare the bundle's window again, and yield a fault for each root that has changed."""
    manifest = bundle.manifest
    spec, recorded = state.project.spec(manifest["pipeline"]), manifest["targets"]
    if manifest["outcome"] not in VERDICTS or recorded.keys() - spec.targets.keys():
        raise InputError(
            "--live needs a bundle with a verdict, and a spec that still has its targets."
        )
    start, end = (
        at and datetime.fromisoformat(at) for at in map(manifest["window"].get, ("start", "end"))
    )
    job = state.job(spec, start if manifest["window"]["column"] else None, end, *recorded)
    if manifest["spec"]["content"].get("incremental"):
        job = replace(job, ranges=_kept_ranges(bundle, spec.sensitive))
    tuning = replace(
        job.tuning, thresholds=Thresholds(), range_rows=manifest["spec"]["content"]["range_rows"]
    )
    job = replace(job, tuning=tuning)
    if wanted := next(iter(recorded.values()))["result"]["digest_profile"]["token_key"]:
        if not (keys := [key for key in state.keys.token_keys() if key.id == wanted]):
            raise InputError(f"--live needs the token key {wanted}, which keyed these digests.")
        job = replace(job, rules=replace(job.rules, tokens=keys[0]))
    same_spec = state.described(spec)["hash"] == manifest["spec"]["hash"]
    changed = "" if same_spec else " The spec has changed too."
    with with_reserved_connections(state.ledger, job) as allowed:
        found = reconcile(allowed)
    for name, result in found.items():
        if not result.roots:
            raise InputError(
                f"The tables of {name} could not be read again. {result.problems[0].message}"
            )
        for side in SIDES:
            if getattr(result.roots, side) != recorded[name]["result"]["digests"][side]:
                yield Fault(f"{name}, {side}", f"was changed: it gives another root now.{changed}")


def _kept_ranges(bundle: CheckedBundle, sensitive: Sequence[str]) -> dict[str, list[KeyRange]]:
    """Return each target's ranges from the bundle.

    An incremental run reuses earlier ranges, so cutting the table again would give other roots.
    """
    kept = {}
    for name, one in json.loads((bundle.folder / MANIFEST).read_bytes())["targets"].items():
        key = one["result"]["scope"]["key"] or one["columns"]
        if not any(names.matches(column, key) for column in sensitive):
            kept[name] = ranges.from_json(one["ranges"])
        elif "carried" in one["result"]:
            raise InputError("--live needs this run's ranges, and a sensitive key hides them.")
    return kept
