"""Keep what Dagster shows in step with the ledger: the colour of each day, and the lists of cases.

Commands, sweeps and streams change the ledger without Dagster's daily assets. A sensor notices that
and requests a job, since only a run that fails can turn a day red. Neither reads a table.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import dagster as dg
import sqlalchemy as sa
from pydantic import Field

from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.control.state import State, open_state
from recon_assets.ledger import audit, runs, schema
from recon_assets.ledger.roster import lateness_of
from recon_assets.ledger.runs import RunRow, Status
from recon_assets.orchestration import checks, corrections, metadata, unselected
from recon_assets.orchestration.case_lists import last_case_event, refresh_lists, with_changed_cases
from recon_assets.orchestration.naming import (
    Reconciled,
    Stage,
    business_days,
    reconciled_assets,
    stage_key,
)
from recon_assets.orchestration.sensors import last_run
from recon_assets.orchestration.unselected import GREEN, RED, RUNNING
from recon_assets.orchestration.wiring import Context, Wiring, as_failure
from recon_assets.pipeline.same_table import SAME_TABLE
from recon_assets.pipeline.statement import Statement
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import RunKind
from recon_assets.support.visible import printable

_REACHED = "recon/ledger_position"  # a tag on a run that did its work, even if it then failed
_MOST_RUNS_A_TICK = 50  # a tick has a minute, so it leaves a longer backlog to the job
_PAGE = 500


class Position(dg.Config):
    """How much of the ledger's history Dagster has followed."""

    audit_entry: int = Field(default=0, description="Leave out the runs up to this audit entry.")
    case_event: int = Field(default=0, description="Leave out the case events up to this one.")
    waiting: list[int] = Field(
        default=[], description="The audit entries of earlier runs to look at again."
    )

    @property
    def marks(self) -> tuple[int, int]:
        return self.audit_entry, self.case_event


def _end_of_the_ledger(state: State) -> Position:
    return Position(audit_entry=state.ledger.read(audit.head)[0], case_event=last_case_event(state))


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
    def follow(context: dg.OpExecutionContext, config: Position) -> None:
        specs = wiring.project.specs
        with as_failure(), open_state(wiring.current()) as state:
            now, ended = _end_of_the_ledger(state), _ended(state, specs, config)
            wrong, waiting = _wrong_colours(context.instance, state, specs, ended)
            for verdict in wrong:
                _show(context, verdict)
            rerun = {(one.spec.name, one.run.period) for one in wrong}
            refresh_lists(context, state, specs, config.case_event, rerun)
        reached = now.model_copy(update={"waiting": waiting}).model_dump_json()
        context.instance.add_run_tags(context.run.run_id, {_REACHED: reached})
        if faults := [one.text for one in wrong if one.fault]:
            raise dg.Failure("\n".join(faults), allow_retries=False)

    @dg.job(
        name=wiring.named("follow_ledger"),
        description="Updates the colours of `reconciled` and the lists of cases from the ledger. "
        "It fails when it turns a day red, since Dagster has no other way to do that.",
        executor_def=dg.in_process_executor,
        tags={"dagster/priority": "1"},  # ahead of a backfill's runs in the queue
    )
    def follow_ledger() -> None:
        follow()

    return follow_ledger


def follow_sensor(wiring: Wiring, job: dg.JobDefinition) -> dg.SensorDefinition:
    """Return the sensor that requests `job`. It stands alone, so that it can delay no alert."""

    def watch(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        specs, instance = wiring.project.specs, context.instance
        seen = at_last_tick = Position.model_validate_json(context.cursor or "{}")
        last = last_run(context, job)
        if last and last.run.is_finished and _REACHED in last.run.tags:
            reached, last = Position.model_validate_json(last.run.tags[_REACHED]), None
            seen = max(seen, reached, key=lambda position: position.marks)
        with as_failure(), open_state(wiring.current()) as state:
            now = _end_of_the_ledger(state)
            if seen.audit_entry > now.audit_entry or seen.case_event > now.case_event:
                seen = Position()  # the ledger was replaced
            ended = _ended(state, specs, seen)
            recent = dict(list(ended.items())[-_MOST_RUNS_A_TICK - len(seen.waiting) :])
            wrong, waiting = _wrong_colours(instance, state, specs, recent)
            changed = with_changed_cases(state, specs, seen.case_event)
        for one in wrong:
            if one.fault:  # no model should start while the job waits in Dagster's queue
                corrections.withdraw(instance, one.spec, one.asset.key, [one.run.period])
        if now != at_last_tick:
            for spec in specs.values():
                corrections.correct(instance, spec)
        if last and not last.can_be_repeated:
            return dg.SkipReason(f"Waiting after run {last.run.run_id[:8]} of {job.name}.")
        if wrong or changed or recent != ended:
            context.update_cursor(seen.model_dump_json())
            return dg.RunRequest(run_config=dg.RunConfig({wiring.named("follow"): seen}))
        context.update_cursor(now.model_copy(update={"waiting": waiting}).model_dump_json())
        return dg.SkipReason("Dagster shows what the ledger holds.")

    return dg.SensorDefinition(
        wiring.named("ledger_sensor"),
        evaluation_fn=watch,
        job=job,
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description=f"Requests `{job.name}` when a case has changed, or a day's colour is not "
        "that of its latest run.",
    )


def _ended(state: State, specs: Mapping[str, Spec], seen: Position) -> dict[str, int]:
    """Return the specs' ended runs that are yet to be followed, in order, with their entries."""
    log = schema.audit.c
    is_due = (log.sequence > seen.audit_entry) | log.sequence.in_(seen.waiting)
    endings = is_due, log.entry.contains('"action":"run_ended"')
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
    """Return the verdicts that Dagster does not show, and the audit entries of runs that must wait.

    A run waits while Dagster is running its day, or does not have that partition yet.
    """
    wrong, waiting = [], []
    for name, by_day in _latest_runs(state, specs, list(ended)).items():
        spec, days = specs[name], business_days(specs[name])
        known, last = sorted(filter(days.has_partition_key, by_day)), days.get_last_partition_key()
        later = {day for day in by_day if day > (last or "")}
        for asset in reconciled_assets(spec):
            for day, colour in unselected.colours(instance, spec, asset.key, known).items():
                fault = _fault(state, spec, asset, by_day[day])
                if colour == RUNNING:
                    later.add(day)
                elif colour != (RED if fault else GREEN) and _covers(by_day[day], asset):
                    wrong.append(_Verdict(spec, asset, by_day[day], fault))
        waiting += [ended[by_day[day].run_id] for day in later]
    return wrong, waiting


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
        corrections.withdraw(context.instance, spec, asset.key, [day])
        unselected.supersede(context, asset.key, day, verdict.text)
    else:
        shown = {
            "summary": verdict.text,
            "result_hash": run.result_hash,
            "ledger_run_id": run.run_id,
        }
        if "statement" in found and not asset.table:
            shown |= metadata.of_statement(Statement.of(found))
            shown[metadata.ROW_COUNT] = found["rows"]["target"]
        unselected.materialize(context, asset.key, day, shown, run.result_hash)
    if not asset.table:
        breaks = stage_key(spec, asset.target, Stage.BREAKS)
        unselected.supersede(context, breaks, day, verdict.text, found.get("outcome", run.outcome))
        for result in checks.of_recorded_run(spec, asset.target, found, verdict.text):
            unselected.evaluate(context, result, day)
