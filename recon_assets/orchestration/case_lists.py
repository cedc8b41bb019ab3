"""Keep the lists of cases on `classification` and `report` in step with the ledger."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from zoneinfo import ZoneInfo

import dagster as dg
import sqlalchemy as sa

from recon_assets.control.cases.investigate import Investigation, unresolved_counts
from recon_assets.control.runs.reports import write_day_report
from recon_assets.control.state import State
from recon_assets.ledger import schema
from recon_assets.orchestration import checks, metadata, unselected
from recon_assets.orchestration.naming import Stage, business_days, run_key, stage_key
from recon_assets.orchestration.wiring import Context
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import RunKind, Timetable
from recon_assets.support import clock

_DAYS_WITH_A_LIST = 7
_LIST = "open_cases", "not_shown"  # the metadata that makes up a list


def last_case_event(state: State) -> int:
    """Return the number of the latest change to any case, or 0 if there has been none."""
    [(event,)] = state.ledger.rows(sa.select(sa.func.max(schema.events.c.event_id)))
    return event or 0


def refresh_lists(
    context: Context,
    state: State,
    specs: Mapping[str, Spec],
    after: int,
    rerun: Collection[tuple[str, str]] = (),
) -> None:
    """Materialize again the lists that hold a case which changed after the event `after`.

    `rerun` names more reports to write again, each by its spec and day.
    """
    reports = set(rerun)
    for name, targets in with_changed_cases(state, specs, after).items():
        for target in targets:
            _refresh_cases(context, state, specs[name], target)
        reports |= {(name, day) for day in _days_of_cases(state, specs[name], after)}
    for name, day in sorted(reports):
        key = run_key(spec := specs[name], "report")
        for old in _materializations(context.instance, spec, key, [day]):
            shown = metadata.report(state, *write_day_report(state, spec, date.fromisoformat(day)))
            if shown.get("breaks") != old.metadata.get("breaks") or (name, day) in rerun:
                unselected.materialize(context, key, day, shown, _version(old))


def _changed_after(event: int) -> sa.ColumnElement[bool]:
    logged = sa.select(schema.events.c.break_id).where(schema.events.c.event_id > event)
    return schema.cases.c.break_id.in_(logged)


def with_changed_cases(state: State, specs: Mapping[str, Spec], after: int) -> dict[str, list[str]]:
    """Return each spec's targets that have a case which changed after the event `after`."""
    found, case = defaultdict(list), schema.cases.c
    query = sa.select(case.pipeline_name, case.target).where(_changed_after(after)).distinct()
    for name, target in state.ledger.rows(query):
        if name in specs and target in specs[name].targets:
            found[name].append(target)
    return found


def _days_of_cases(state: State, spec: Spec, after: int) -> set[str]:
    """Return the business days whose reports list a key with a case that has changed."""
    case, run, again = schema.cases.c, schema.runs.c, schema.repeats.c
    keys = sa.select(case.identity).where(_changed_after(after)).correlate(None)
    own = sa.select(case.break_id).where(case.pipeline_name == spec.name, case.identity.in_(keys))
    finders = sa.union(
        own.with_only_columns(case.run_id), sa.select(again.run_id).where(again.break_id.in_(own))
    )
    found = sa.select(run.kind, run.period, run.window_start).where(run.run_id.in_(finders))
    streamed = own.with_only_columns(case.detected_at).where(case.run_id.is_(None)).distinct()
    zone, timetable = ZoneInfo(spec.timezone), Timetable(spec)
    days = {moment.astimezone(zone).date() for (moment,) in state.ledger.rows(streamed)}
    for kind, period, start in state.ledger.rows(found):
        is_a_part = kind == RunKind.INTRADAY
        days.add(start.astimezone(zone).date() if is_a_part else date.fromisoformat(period))
    return {timetable.period_of(day).label for day in days}


def _refresh_cases(context: Context, state: State, spec: Spec, target: str) -> None:
    """Update a target's `classification`, and its check.

    Every day lists all the unresolved cases. To bound the work, an older day loses its list once
    that is out of date.
    """
    key, instance = stage_key(spec, target, Stage.CLASSIFICATION), context.instance
    found = Investigation(unresolved_counts(state, spec, target), closed=0, notes=())
    listed = metadata.unresolved_cases(state, spec, target)
    current = metadata.classification(found) | listed
    days = sorted(instance.get_materialized_partitions(key))
    recent, is_stale = days[-_DAYS_WITH_A_LIST:], False
    for old in _materializations(instance, spec, key, days):
        day, before = str(old.partition), old.metadata
        rest = before["not_shown"].value if "not_shown" in before else None
        differs = (before.get("open_cases"), rest) != tuple(map(listed.get, _LIST))
        # The asset's overview shows its last materialization, so that must be the latest day's.
        if (differs and day in recent) or (is_stale and day == days[-1]):
            unselected.materialize(context, key, day, current, _version(old))
        elif differs and "open_cases" in before:
            kept = {name: value for name, value in before.items() if name not in _LIST}
            moved = "These counts are from this day's run. The latest days list the open cases."
            unselected.materialize(context, key, day, kept | {"not_shown": moved}, _version(old))
        else:
            continue
        is_stale = True
    last = Timetable(spec).last_day(clock.now()).isoformat()
    if listed and not days and business_days(spec).has_partition_key(last):
        unselected.materialize(context, key, last, current, None)
    unselected.evaluate(context, checks.of_cases(spec, target, found), None)


def _version(old: dg.AssetMaterialization) -> str | None:
    """Return a materialization's data version. A new list keeps it, so nothing becomes stale."""
    return (old.tags or {}).get(unselected.DATA_VERSION)


def _materializations(
    instance: dg.DagsterInstance, spec: Spec, key: dg.AssetKey, days: Sequence[str]
) -> Iterator[dg.AssetMaterialization]:
    """Yield the latest materialization of each day, unless a run is about to replace it."""
    for day, colour in unselected.colours(instance, spec, key, days).items():
        if colour in (unselected.GREEN, unselected.RED):
            last = unselected.last_materialization(instance, key, day)
            if last and last.asset_materialization:
                yield last.asset_materialization
