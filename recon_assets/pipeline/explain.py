"""Explains a comparison without running it: the plan, each side's SQL, and the estimated cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from recon_assets.canonical.types import WORDS
from recon_assets.compare.checksums.pushdown import most_rows
from recon_assets.compare.execution.sinks import Output
from recon_assets.compare.plan.model import SIDES, Plan
from recon_assets.compare.plan.precheck import Precheck, precheck
from recon_assets.compare.plan.transforms import SidePlan
from recon_assets.compare.ranges.readers import grouper_for, seeker_for
from recon_assets.compare.verdict import problem_of
from recon_assets.engines.protocol import Selection, Table
from recon_assets.pipeline.databases.options import TableOptions
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import open_for_inspection
from recon_assets.pipeline.result import FORMAT
from recon_assets.spec.options import Pushdown
from recon_assets.spec.profile import RollupFamily
from recon_assets.spec.request import Rules, Tuning
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError

_WORD_BYTES, _ASSUMED_VALUE_BYTES, _DIGEST_BYTES = 8, 32, 32
# Values a second on one side, rounded from the runs in docs/performance.md.
_HASHED_IN_ENGINE, _HASHED_HERE = 6_000_000, 9_000_000


class _ReadMethod(NamedTuple):
    """One way to read a side."""

    description: str
    by_range: bool = False
    in_engine: bool = False


_SCANNED = _ReadMethod("scanned once, and hashed here")
_FETCHED = _ReadMethod(
    "fetched a range at a time through its index, and hashed here", by_range=True
)
_PUSHED = _ReadMethod(
    "checksummed in its engine, a range at a time through its index", by_range=True, in_engine=True
)
_PUSHED_ON_TRIAL = _PUSHED._replace(
    description=f"{_PUSHED.description}, unless fetching proves quicker"
)
_GROUPED = _ReadMethod(
    "checksummed in its engine in one scan, with one more for the ranges that differ",
    in_engine=True,
)

_NOT_PAIRED = Diagnostic(
    "not_paired", "Neither side declares its types, so only a run can pair the columns."
)


@dataclass(frozen=True)
class _SideWork:
    """What one side has to read."""

    selection: Selection
    rows: int | None  # as its engine estimates them
    in_engine: bool  # True if the engine sends only checksums
    share: float  # of the rows that are read


def explain(job: Job) -> dict[str, Any]:
    """Return the plan and the SQL of a job with one target, as a JSON object.

    No row is read, except where that is the only way to find the fields of documents.
    """
    [(name, target)] = job.targets.items()
    with open_for_inspection(job.source, target, job.databases.get(name)) as tables:
        checked = precheck(*tables, job.rules, target.mapping)
        found: dict[str, Any] = {
            "format": FORMAT,
            "ready": checked.plan is not None,
            "diagnostics": [vars(one) for one in (*checked.problems, *checked.notes)],
        }
        found |= {side: {"table": table.label} for side, table in zip(SIDES, tables, strict=True)}
        if not (plan := checked.plan):
            return found
        work = []
        for side, table in zip(SIDES, tables, strict=True):
            route, sql = _route(plan, getattr(plan, side), table, job)
            found[side] |= {"read": route.description, "sql": sql}
            work.append(_work(plan, getattr(plan, side), table, route))
    return found | _plan(plan, job.tuning) | {"estimate": _estimate(work, job.tuning.range_rows)}


def explain_tables(options: TableOptions) -> dict[str, Any]:
    tables = {name: _explain_one_of_many(options, name) for name in options.databases.pairs}
    databases = DatabaseResult(options.databases, {})
    return {
        "format": FORMAT,
        "ready": not databases.problems and all(one["ready"] for one in tables.values()),
        "diagnostics": [vars(one) for one in (*databases.problems, *databases.notes)],
        "tables": tables,
        "estimate": _added_up([one.get("estimate") for one in tables.values()]),
    }


def _explain_one_of_many(options: TableOptions, table: str) -> dict[str, Any]:
    """Explain one table. An error becomes its diagnostic, so the others are still explained."""
    job = options.job_for(table)
    try:
        return explain(job)
    except (InconclusiveError, InputError) as error:
        return {
            "format": FORMAT,
            "ready": False,
            "diagnostics": [vars(problem_of(error, job.rules))],
            "source": {"table": table},
            "target": {"table": options.databases.pairs[table]},
        }


def pairing_reads_rows(source: Table, target: Table) -> bool:
    """Return True if the pre-check must read documents, since neither side declares its types."""

    def undeclared(table: Table) -> bool:
        return bool(table.as_documents()) or any(c.type.readable_as for c in table.columns)

    sides = source, target
    return any(side.as_documents() for side in sides) and all(map(undeclared, sides))


def precheck_without_rows(
    source: Table, target: Table, rules: Rules, mapping: Mapping[str, str]
) -> Precheck:
    """Run the pre-check, or return only a note if it would have to read rows."""
    if pairing_reads_rows(source, target):
        return Precheck(None, notes=(_NOT_PAIRED,))
    return precheck(source, target, rules, mapping)


def _plan(plan: Plan, tuning: Tuning) -> dict[str, Any]:
    columns = [
        {
            "name": pair.name,
            "target_name": pair.target.name,
            "key": plan.keyed and n in plan.key,
            "source_type": pair.source.native,
            "target_type": pair.target.native,
            "compared_as": str(pair.common),
            "rules": {name: str(value) for name, value in pair.rule.settings.items()},
        }
        for n, pair in enumerate(plan.compared)
    ]
    rules = plan.rules
    how = {"mode": rules.mode, "profile": rules.profile.identity, "digest": rules.algorithm}
    return how | {"range_rows": tuning.range_rows, "columns": columns}


def _work(plan: Plan, side_plan: SidePlan, table: Table, route: _ReadMethod) -> _SideWork:
    return _SideWork(
        side_plan.stored,
        table.estimated_rows(side_plan.stored),
        in_engine=route.in_engine,
        share=float(plan.rules.sample or 1) if route.by_range else 1,
    )


def _route(
    plan: Plan, side_plan: SidePlan, table: Table, job: Job
) -> tuple[_ReadMethod, dict[str, str]]:
    """Return how one side would be read, with its SQL."""
    tuning, stored = job.tuning, table.reader(side_plan.stored)
    reader, selection = side_plan.over(stored), side_plan.compared
    seek = bool(plan.rules.sample)
    by_index = seeker_for(reader, selection, tuning, seek=seek)
    grouper = grouper_for(reader, by_index, tuning, seek=seek, may_read=False)
    if not (seeker := grouper or by_index):
        return _SCANNED, stored.statements()
    sql = stored.statements() | seeker.statements(tuning.range_rows, most_rows(tuning))
    del sql["scan"]
    if side_plan is not plan.source:
        del sql["boundaries"]  # ranges are cut from the source alone
    digests = any(Output.DIGESTS in sinks for sinks in job.sinks.values())
    every_row = digests or plan.rules.rollup == RollupFamily.ACCUMULATOR
    if every_row or tuning.pushdown == Pushdown.NEVER or not seeker.computes(plan.rules.algorithm):
        del sql["checksums"]
        return _SCANNED if grouper else _FETCHED, sql
    if grouper:
        return _GROUPED, sql
    return _PUSHED_ON_TRIAL if tuning.pushdown == Pushdown.AUTO else _PUSHED, sql


def _estimate(sides: Sequence[_SideWork], range_rows: int) -> dict[str, Any] | None:
    """Estimate the rows, bytes and seconds of a run that finds no break.

    A side that cannot estimate its rows is assumed to have as many as the other.
    """
    if not (known := [side.rows for side in sides if side.rows is not None]):
        return None
    moved, seconds = 0, []
    for side in sides:
        rows, fields = (
            side.share * (known[0] if side.rows is None else side.rows),
            side.selection.fields,
        )
        if side.in_engine:
            moved += math.ceil(rows / range_rows) * len(fields) * _DIGEST_BYTES
        else:
            widths = (
                _WORD_BYTES if f.common.kind in WORDS else _ASSUMED_VALUE_BYTES for f in fields
            )
            moved += round(rows * sum(widths))
        seconds.append(rows * len(fields) / (_HASHED_IN_ENGINE if side.in_engine else _HASHED_HERE))
    rows_by_side = {name: side.rows for name, side in zip(SIDES, sides, strict=True)}
    return {"rows": rows_by_side, "bytes_moved": moved, "seconds": round(max(seconds), 1)}


def _added_up(each: Sequence[Mapping[str, Any] | None]) -> dict[str, Any] | None:
    """Add up the estimates of several tables. If any is unknown, so is the sum."""

    def total(figures: list[Any]) -> Any:
        return None if None in figures else sum(figures)

    if len(known := [one for one in each if one]) < len(each) or not known:
        return None
    return {
        "rows": {side: total([one["rows"][side] for one in known]) for side in SIDES},
        "bytes_moved": sum(one["bytes_moved"] for one in known),
        "seconds": round(sum(one["seconds"] for one in known), 1),
    }
