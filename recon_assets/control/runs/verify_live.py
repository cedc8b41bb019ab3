"""Verify a bundle against the live tables, for `recon verify --live`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from recon_assets.compare.execution.sinks import NoProgress
from recon_assets.compare.plan.model import SIDES
from recon_assets.control.connection_limits import with_reserved_connections
from recon_assets.control.state import State
from recon_assets.engines.protocol import KeyRange
from recon_assets.evidence import ranges
from recon_assets.evidence.bundle import Manifest, comparisons, place_of
from recon_assets.evidence.verification import CheckedBundle, Fault
from recon_assets.pipeline.databases.entries import SpecTables, open_spec_tables
from recon_assets.pipeline.databases.scheduler import compare_tables
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.stages import reconcile
from recon_assets.pipeline.statement import VERDICTS
from recon_assets.pipeline.summary import TableSummary
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.spec.request import Request, Thresholds
from recon_assets.support.errors import InputError, redacting
from recon_assets.support.hashes import TokenKey

_Where = tuple[str, str | None]  # a target, and in a database a table


def against_tables(state: State, bundle: CheckedBundle) -> Iterator[Fault]:
    """Compare the bundle's window again, and yield a fault for each root that has changed."""
    manifest = bundle.whole_manifest()
    spec, recorded = state.project.spec(manifest["pipeline"]), manifest["targets"]
    if manifest["outcome"] not in VERDICTS or recorded.keys() - spec.targets.keys():
        raise InputError(
            "--live needs a bundle with a verdict, and a spec that still has its targets."
        )
    if spec.is_database != any("tables" in one for one in recorded.values()):
        raise InputError("--live needs the spec of then, and it has gained or lost `tables` since.")
    start, end = (
        at and datetime.fromisoformat(at) for at in map(manifest["window"].get, ("start", "end"))
    )
    is_incremental = bool(manifest["spec"]["content"].get("incremental"))
    parts = {(target, table): part for target, table, part in comparisons(manifest)}
    if not any(part["result"]["scope"]["window"] for part in parts.values()):
        start = None

    def as_recorded(job: Job) -> Job:
        own = {name: parts[name, job.table] for name in job.targets if (name, job.table) in parts}
        kept = _kept_ranges(own, job.rules.sensitive) if is_incremental else {}
        rules = replace(job.rules, tokens=_token_key(state, own.values()) or job.rules.tokens)
        return replace(job, targets={n: job.targets[n] for n in own}, rules=rules, ranges=kept)

    job = state.job(spec, start, end, *recorded)
    tuning = replace(
        job.tuning, thresholds=Thresholds(), range_rows=manifest["spec"]["content"]["range_rows"]
    )
    with with_reserved_connections(state.ledger, replace(job, tuning=tuning)) as job:
        if spec.is_database:
            found = _compare_tables(
                spec, job, parts, lambda t: state.job(t, start, end), as_recorded
            )
        else:
            results = reconcile(as_recorded(job)).items()
            found = {(name, None): TableSummary.of(one) for name, one in results}
    same_spec = state.described(spec)["hash"] == manifest["spec"]["hash"]
    changed = "" if same_spec else " The spec has changed too."
    for where, part in parts.items():
        name = place_of(*where)
        if where not in found:
            yield Fault(name, f"was dropped or renamed on a side, or is skipped now.{changed}")
            continue
        if not (result := found[where].load()).roots:
            raise InputError(
                f"The tables of {name} could not be read again. {result.problems[0].message}"
            )
        for side in SIDES:
            if getattr(result.roots, side) != part["result"]["digests"][side]:
                yield Fault(f"{name}, {side}", f"was changed: it gives another root now.{changed}")


def _compare_tables(
    spec: Spec,
    job: Job,
    wanted: Collection[_Where],
    request_of: Callable[[Spec], Request],
    as_recorded: Callable[[Job], Job],
) -> dict[_Where, TableSummary]:
    """Compare those tables of a database that the bundle has, and that still pair."""
    with redacting(spec.all_sensitive), open_spec_tables(spec, job) as databases:
        for name, one in databases.items():
            if one.unread:
                raise InputError(
                    f"The tables of {name} could not be read again. {one.faults[0].message}"
                )
        tables = SpecTables(spec, job, databases, request_of)
        narrowed = [
            replace(one, pairs={t: copy for t, copy in one.pairs.items() if (name, t) in wanted})
            for name, one in databases.items()
        ]
        found = compare_tables(
            job, narrowed, lambda t: as_recorded(tables.job_for(t)), NoProgress()
        )
    return {(name, table): one for table, own in found.items() for name, one in own.items()}


def _token_key(state: State, parts: Iterable[Manifest]) -> TokenKey | None:
    """Return the key that keyed these digests, if one did."""
    if not (wanted := next(iter(parts))["result"]["digest_profile"]["token_key"]):
        return None
    if not (keys := [key for key in state.keys.token_keys() if key.id == wanted]):
        raise InputError(f"--live needs the token key {wanted}, which keyed these digests.")
    return keys[0]


def _kept_ranges(
    parts: Mapping[str, Manifest], sensitive: Sequence[str]
) -> dict[str, list[KeyRange]]:
    """Return each target's ranges from its part of the manifest.

    An incremental run reuses earlier ranges, so cutting the table again would give other roots.
    """
    kept = {}
    for name, one in parts.items():
        key = one["result"]["scope"]["key"] or one["columns"]
        if not any(names.matches(column, key) for column in sensitive):
            kept[name] = ranges.from_json(one["ranges"])
        elif "carried" in one["result"]:
            raise InputError("--live needs this run's ranges, and a sensitive key hides them.")
    return kept
