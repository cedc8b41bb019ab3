"""Keep what Dagster shows in step with the ledger: the colour of each day, and the lists of cases.

Commands, sweeps and streams change the ledger without Dagster's daily assets. A sensor notices that
and requests a job, since only a run that fails can turn a day red. Neither reads a table.
"""

import json
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import dagster as dg
import sqlalchemy as sa
from pydantic import Field

from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.control.cases.investigate import Investigation, unresolved_counts
from recon_assets.control.runs.reports import write_day_report
from recon_assets.control.state import State, open_state
from recon_assets.ledger import audit, runs, schema
from recon_assets.ledger.roster import lateness_of
from recon_assets.ledger.runs import RunRow, Status
from recon_assets.orchestration import checks, metadata, unselected
from recon_assets.orchestration.naming import (
    Reconciled,
    Stage,
    business_days,
    reconciled_assets,
    run_key,
    stage_key,
)
from recon_assets.orchestration.wiring import Context, Wiring, as_failure
from recon_assets.pipeline.same_table import SAME_TABLE
from recon_assets.pipeline.statement import Statement
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import RunKind, Timetable
from recon_assets.support import clock
from recon_assets.support.visible import printable

_GREEN, _RED, _RUNNING = "MATERIALIZED", "FAILED", "IN_PROGRESS"  # Dagster's states of a partition
_REACHED = "recon/ledger_position"  # a tag on a run that did its work, even if it then failed
_MOST_RUNS_A_TICK = 50  # a tick has a minute, so it leaves a longer backlog to the job
_DAYS_WITH_A_LIST = 7
_LIST = "open_cases", "not_shown"  # the metadata that makes up a list
_PAGE = 500
_AFTER_A_CRASH = timedelta(minutes=5)
_GIVEN_UP_AFTER = timedelta(hours=1)  # a run whose process died stays "started" in Dagster


class Position(NamedTuple):
    """A point in the ledger's history."""

    entry: int = 0  # in the audit log, which records the end of each run
    event: int = 0  # in the log of changes to cases

    @classmethod
    def now(cls, state: State) -> "Position":
        [(event,)] = state.ledger.rows(sa.select(sa.func.max(schema.events.c.event_id)))
        return cls(state.ledger.read(audit.head)[0], event or 0)


class Since(dg.Config):
    audit_entry: int = Field(default=0, description="Leave out the runs up to this audit entry.")
    case_event: int = Field(default=0, description="Leave out the case events up to this one.")


class _Verdict(NamedTuple):
    """What a day's latest run says of one `reconciled` asset."""

    spec: Spec
    asset: Reconciled
    run: RunRow
    fault: str | None  # why the day is not reconciled

    @property
    def text(self) -> str:
        what = " in ".join(filter(None, [self.asset.table, self.asset.target]))
        found = f"{self.spec.name}: {what} is {'not ' * bool(self.fault)}reconciled"
        return printable(f"{found} for {self.run.period}. {self.fault or ''}".strip())


def follow_job(wiring: Wiring) -> dg.JobDefinition:
    @dg.op(name=wiring.named("follow"))
    def follow(context: dg.OpExecutionContext, config: Since) -> None:
        specs = wiring.project.specs
        with as_failure(), open_state(wiring.current()) as state:
            now = Position.now(state)
            ended = _ended(state, specs, config.audit_entry)
            wrong, waiting = _wrong_colours(context.instance, state, specs, ended)
            rerun = {(one.spec.name, one.run.period) for one in wrong}
            refresh_lists(context, state, specs, config.case_event, rerun)
            for verdict in wrong:
                _show(context, verdict)
        reached = now._replace(entry=min([now.entry, *waiting]))
        context.instance.add_run_tags(context.run.run_id, {_REACHED: json.dumps(reached)})
        if faults := [one.text for one in wrong if one.fault]:
            raise dg.Failure("\n".join(faults), allow_retries=False)

    @dg.job(
        name=wiring.named("follow_ledger"),
        description="Updates the colours of `reconciled` and the lists of cases from the ledger. "
        "It fails when it turns a day red, since Dagster has no other way to do that.",
        executor_def=dg.in_process_executor,
    )
    def follow_ledger() -> None:
        follow()

    return follow_ledger


def follow_sensor(wiring: Wiring, job: dg.JobDefinition) -> dg.SensorDefinition:
    """Return the sensor that requests `job`. It stands alone, so that it can delay no alert."""

    def watch(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        specs, instance = wiring.project.specs, context.instance
        seen = Position(*json.loads(context.cursor or "[]"))
        for latest in instance.get_run_records(dg.RunsFilter(job_name=job.name), limit=1):
            run, age = latest.dagster_run, time.time() - latest.create_timestamp.timestamp()
            pause = _AFTER_A_CRASH if run.is_finished else _GIVEN_UP_AFTER
            if run.is_finished and _REACHED in run.tags:
                seen = Position(*map(max, seen, json.loads(run.tags[_REACHED])))
            elif age < pause.total_seconds():
                return dg.SkipReason(f"Waiting after run {run.run_id[:8]} of {job.name}.")
        with as_failure(), open_state(wiring.current()) as state:
            now = Position.now(state)
            if seen.entry > now.entry or seen.event > now.event:  # the ledger was replaced
                seen = Position()
            ended = _ended(state, specs, seen.entry)
            if len(ended) <= _MOST_RUNS_A_TICK and not _with_changes(state, specs, seen.event):
                wrong, waiting = _wrong_colours(instance, state, specs, ended)
                if not wrong:
                    reached = now._replace(entry=min([now.entry, *waiting]))
                    context.update_cursor(json.dumps(reached))
                    return dg.SkipReason("Dagster shows what the ledger holds.")
        context.update_cursor(json.dumps(seen))
        since = Since(audit_entry=seen.entry, case_event=seen.event)
        return dg.RunRequest(run_config=dg.RunConfig({wiring.named("follow"): since}))

    return dg.SensorDefinition(
        wiring.named("ledger_sensor"),
        evaluation_fn=watch,
        job=job,
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description=f"Requests `{job.name}` when a case has changed, or a day's colour is not "
        "that of its latest run.",
    )


def _ended(state: State, specs: Mapping[str, Spec], after: int) -> dict[str, int]:
    """Return the specs' runs that ended after an audit entry, in order, each with its own entry."""
    log = schema.audit.c
    endings = log.sequence > after, log.entry.contains('"action":"run_ended"')
    query = sa.select(log.entry).where(*endings).order_by(log.sequence)
    logged = (json.loads(entry) for (entry,) in state.ledger.rows(query))
    return {one["run_id"]: one["sequence"] for one in logged if one.get("pipeline") in specs}


def _latest_runs(
    state: State, specs: Mapping[str, Spec], ended: Sequence[str]
) -> dict[str, dict[str, RunRow]]:
    """Return the last of these runs for each spec and day.

    A skipped run says nothing of its day, and nor does a pass that came too late to count.
    """
    latest, column = defaultdict[str, dict[str, RunRow]](dict), schema.runs.c
    daily = schema.runs.select().filter_by(kind=RunKind.DAILY)
    daily = daily.where(column.status != Status.SKIPPED)
    histories = {}
    for start in range(0, len(ended), _PAGE):
        page = ended[start : start + _PAGE]
        rows = state.ledger.rows(daily.where(column.run_id.in_(page)))
        for run in sorted(rows, key=lambda run: page.index(run.run_id)):
            if (name := run.pipeline_name) not in histories:
                histories[name] = state.history(specs[name])
            late = lateness_of(histories[name], run)
            if run.outcome != Outcome.PASSED or not late or late.counts:
                latest[name][run.period] = run
    return latest


def _wrong_colours(
    instance: dg.DagsterInstance, state: State, specs: Mapping[str, Spec], ended: Mapping[str, int]
) -> tuple[list[_Verdict], list[int]]:
    """Return the verdicts that Dagster does not show, and the audit entries to look again from.

    A day must wait while Dagster is running it, or does not have its partition yet.
    """
    wrong, waiting = [], []
    for name, by_day in _latest_runs(state, specs, list(ended)).items():
        spec, days = specs[name], business_days(specs[name])
        known, last = sorted(filter(days.has_partition_key, by_day)), days.get_last_partition_key()
        later = {day for day in by_day if day > (last or "")}
        for asset in reconciled_assets(spec):
            for day, colour in _colours(instance, spec, asset.key, known).items():
                fault = _fault(state, spec, asset, by_day[day])
                if colour == _RUNNING:
                    later.add(day)
                elif colour != (_RED if fault else _GREEN) and _covers(by_day[day], asset):
                    wrong.append(_Verdict(spec, asset, by_day[day], fault))
        waiting += [ended[by_day[day].run_id] - 1 for day in later]
    return wrong, waiting


def _colours(
    instance: dg.DagsterInstance, spec: Spec, key: dg.AssetKey, days: Sequence[str]
) -> dict[str, str | None]:
    found = instance.get_status_by_partition(key, days, business_days(spec)) or {}
    return {day: (status := found.get(day)) and status.value for day in days}


def _covers(run: RunRow, asset: Reconciled) -> bool:
    """Return False for a run from before the asset's target was added to the spec."""
    return not run.targets or asset.target in run.targets


def _fault(state: State, spec: Spec, asset: Reconciled, run: RunRow) -> str | None:
    """Return why a run leaves an asset unreconciled, or None if the asset passed."""
    if not (found := (run.targets or {}).get(asset.target)):
        return run.error or "The run did not compare it."
    headline = Statement.of(found).headline if "statement" in found else found["outcome"]
    if asset.table:
        tables = runs.table_states(found)
        if len(matching := names.matches(asset.table, tables)) != 1:
            return "The run did not compare it."
        details, found = found.get("tables", {}).get(matching[0], {}), tables[matching[0]]
        headline = details.get("headline") or found["outcome"].replace("_", " ")
    if found["outcome"] != Outcome.PASSED:
        return f"Its latest run says: {headline}."
    if found["assurance"] == Assurance.TRIVIAL:
        return SAME_TABLE.message
    late = lateness_of(state.history(spec), run) if run.outcome != Outcome.PASSED else None
    return late.text if late and not late.counts else None


def _show(context: Context, verdict: _Verdict) -> None:
    """Give a day the colour of its verdict. A red one shows only once this run has failed."""
    spec, asset, run, fault = verdict
    day, found = run.period, (run.targets or {}).get(asset.target, {})
    context.log.info(verdict.text)
    if fault:
        unselected.plan(context, asset.key, day)
        unselected.amend(context, asset.key, day, verdict.text)
    else:
        is_stated = "statement" in found and not asset.table
        stated = metadata.of_statement(Statement.of(found)) if is_stated else {}
        signed = {"result_hash": run.result_hash, "ledger_run_id": run.run_id}
        shown = {"summary": verdict.text} | stated | signed
        unselected.materialize(context, asset.key, day, shown, run.result_hash)
    if not asset.table:
        breaks, outcome = stage_key(spec, asset.target, Stage.BREAKS), found.get("outcome")
        note = f"{verdict.text} The figures here may be from an earlier run."
        unselected.amend(context, breaks, day, note, outcome=outcome or run.outcome)
        passed = checks.outcome(breaks, outcome == Outcome.PASSED, verdict.text)
        unselected.evaluate(context, passed, day)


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
    for name, targets in _with_changes(state, specs, after).items():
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


def _with_changes(state: State, specs: Mapping[str, Spec], after: int) -> dict[str, list[str]]:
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
    unselected.evaluate(context, checks.open_breaks(key, found), None)


def _version(old: dg.AssetMaterialization) -> str | None:
    """Return a materialization's data version. A new list keeps it, so nothing becomes stale."""
    return (old.tags or {}).get(unselected.DATA_VERSION)


def _materializations(
    instance: dg.DagsterInstance, spec: Spec, key: dg.AssetKey, days: Sequence[str]
) -> Iterator[dg.AssetMaterialization]:
    """Yield the latest materialization of each day, unless a run is about to replace it."""
    for day, colour in _colours(instance, spec, key, days).items():
        if colour in (_GREEN, _RED):
            of_the_day = dg.AssetRecordsFilter(key, asset_partitions=[day])
            for record in instance.fetch_materializations(of_the_day, limit=1).records:
                assert record.asset_materialization, "only those were asked for"
                yield record.asset_materialization
