"""The Dagster step behind a spec's daily assets, which runs the selected assets and checks."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from contextvars import copy_context
from datetime import date
from typing import TypeVar

import dagster as dg
from greenlet import getcurrent, greenlet

from recon_assets.compare.comparison import Roots
from recon_assets.compare.plan.precheck import Precheck
from recon_assets.compare.structure.model import StructureResult, unread_structure
from recon_assets.compare.verdict import Outcome
from recon_assets.control.cases.investigate import Investigation
from recon_assets.control.project.check import CheckedTables, check_tables, check_target
from recon_assets.control.runs import sla
from recon_assets.control.runs.reports import write_day_report, write_run_report
from recon_assets.control.runs.run import RecordedRun
from recon_assets.control.state import State
from recon_assets.orchestration import corrections, metadata, table_lines, unselected
from recon_assets.orchestration.checks import NO_OPEN_BREAKS, PendingChecks, why
from recon_assets.orchestration.naming import (
    Reconciled,
    Stage,
    reconciled_assets,
    run_key,
    stage_key,
)
from recon_assets.orchestration.wiring import (
    Wiring,
    as_failure,
    current_spec,
    run_in_step,
    step_state,
)
from recon_assets.pipeline.databases.result import DatabaseResult, TargetResult
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.same_table import SAME_TABLE
from recon_assets.pipeline.stages import StageListener
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Timetable
from recon_assets.support import clock
from recon_assets.support.errors import ReconError
from recon_assets.support.visible import printable

StepEvent = dg.MaterializeResult[None] | dg.AssetCheckResult
Emit = Callable[[Iterable[StepEvent]], None]
T = TypeVar("T")

_MOST_REASONS = 20
# These need no comparison. Any other asset or check takes a whole recorded run.
_STANDALONE = {Stage.SCHEMA_PRECHECK, Stage.CLASSIFICATION, "report"}


def as_emitted(work: Callable[[Emit], None]) -> Iterator[StepEvent]:
    """Run `work`, and yield the events that it emits, each while the work is paused.

    Dagster takes a step's results only from a generator, and a listener cannot yield. A greenlet
    keeps the work on this thread, which is the one that Dagster interrupts to cancel a run.
    """
    worker = greenlet(work)
    worker.gr_context = copy_context()
    try:
        events = worker.switch(getcurrent().switch)
        while not worker.dead:
            yield from events
            events = worker.switch()
    finally:
        worker.throw()  # if the step ends first, the work unwinds as it does after Ctrl-C


def _day_of(context: dg.AssetExecutionContext, spec: Spec) -> date:
    """Return the step's day. The UI's Execute button gives a check none, so it gets the latest."""
    if context.selected_asset_keys or context.has_partition_key or context.has_partition_key_range:
        return date.fromisoformat(context.partition_key)
    day = Timetable(spec).last_day(clock.now())
    context.log.info(f"No day was chosen, so this is for the latest that has closed, {day}.")
    return day


def _result_of(asset: Reconciled, found: TargetResult) -> TargetResult | str:
    """Return the result that decides a `reconciled` asset, or why its table has none."""
    if asset.table is None or isinstance(found, Result):
        return found
    if not (table := found.table_named(asset.table)):
        return "No one table has that name."
    state = found.states[table].outcome.replace("_", " ")
    return found.results.get(table) or f"It was not compared: {state}."


def _first_reasons(reasons: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(reasons))
    rest = len(distinct) - _MOST_REASONS
    return "\n".join([*distinct[:_MOST_REASONS], *([f"And {rest:,} more."] * (rest > 0))])


class DailyStep:
    """One execution of the step, for one day."""

    def __init__(self, context: dg.AssetExecutionContext, wiring: Wiring, spec: Spec) -> None:
        self._context, self._wiring, self._spec = context, wiring, spec
        self._assets, self._checks = context.selected_asset_keys, context.selected_asset_check_keys
        self._touched = {*self._assets, *(check.asset_key for check in self._checks)}
        self._pending = PendingChecks(spec)
        self._reconciled = reconciled_assets(spec)  # as loaded: an edit may name other tables
        self._day = _day_of(context, spec)
        self._run: RecordedRun | None = None
        self._shown: set[dg.AssetKey] = set()  # the assets that have been materialized
        self._awaiting_structure: dict[str, Precheck] = {}
        self._faults: list[str] = []  # why a selected asset was not materialized
        self._closed_gates: list[str] = []  # why a selected blocking check failed

    def events(self) -> Iterator[StepEvent]:
        """Yield an event for each selected asset and check, doing only the work that they need."""
        with as_failure():
            try:
                with step_state(self._context, self._wiring) as state:
                    self._spec = current_spec(state, self._spec)
                    alone = {key.path[-1] for key in self._touched} <= _STANDALONE
                    work = self._stages_alone if alone else self._recorded_run
                    with closing(work(state)) as events:  # an unfinished run holds locks
                        yield from self._sent(events)
                if reasons := self._faults or self._closed_gates:
                    raise dg.Failure(_first_reasons(reasons), allow_retries=False)
            except Exception as error:
                unanswered = self._pending.failed(error)
                if self._run and self._run.evidence:
                    self._fail_the_rest()
                else:
                    unanswered = filter(self._is_selected, unanswered)
                yield from self._sent(unanswered)
                raise

    def _sent(self, events: Iterable[StepEvent]) -> Iterator[StepEvent]:
        """Yield the selected events. Record the others, so that the UI shows no stale result."""
        day = self._day.isoformat()
        for event in events:
            assert event.asset_key, "every event here names its asset"
            is_selected = self._is_selected(event)
            # Dagster cannot take a daily check's result from a run that has no partition.
            if is_yielded := is_selected and self._context.has_partition_key:
                yield event
            if isinstance(event, dg.AssetCheckResult):
                is_daily = event.check_name != NO_OPEN_BREAKS.name
                if is_selected and is_daily and not is_yielded:  # Dagster planned it with no day
                    unselected.evaluate(self._context, event, None)
                if not is_yielded:
                    unselected.evaluate(self._context, event, day if is_daily else None)
                is_a_gate = event.severity == dg.AssetCheckSeverity.ERROR
                if is_selected and is_a_gate and not event.passed:
                    self._closed_gates.append(f"{event.check_name}, {day}: {event.description}")
            else:
                self._shown.add(event.asset_key)
                if not is_selected and self._run:
                    assert event.data_version, "`_event` gives one"
                    shown, version = event.metadata or {}, event.data_version.value
                    unselected.materialize(self._context, event.asset_key, day, shown, version)

    def _fail_the_rest(self) -> None:
        """Turn red each asset that this failing run did not materialize, selected or not."""
        spec, day = self._spec, self._day.isoformat()
        stages = {stage_key(spec, target, stage) for target in spec.targets for stage in Stage}
        verdicts = {one.key for one in self._reconciled}
        for key in (stages | verdicts) - self._shown - self._assets:
            unselected.plan(self._context, key, day)
        for key in verdicts - self._shown:
            corrections.withdraw(self._context.instance, spec, key, [day])

    def _stages_alone(self, state: State) -> Generator[StepEvent, None, None]:
        for target in self._targets_of(Stage.SCHEMA_PRECHECK):
            if self._spec.is_database:
                yield from self._of_prechecks(target, check_tables(state, self._spec, target))
            else:
                yield from self._of_precheck(target, *check_target(state, self._spec, target))
        if targets := self._targets_of(Stage.CLASSIFICATION):
            for target, found in sla.recheck_cases(state, self._spec, targets, every=True).items():
                yield from self._of_cases(state, target, found)
        if (key := run_key(self._spec, "report")) in self._assets:
            shown = metadata.report(state, *write_day_report(state, self._spec, self._day))
            yield self._event(key, shown)

    def _recorded_run(self, state: State) -> Generator[StepEvent, None, None]:
        period = Timetable(self._spec).daily(self._day)
        run = self._run = run_in_step(self._context, state, self._spec, period)
        try:
            yield from self._of_stages(run)
        except Exception:
            with suppress(ReconError):  # the first error is the one to show
                yield from self._of_records(run)
            raise
        yield from self._of_records(run)
        if self._wiring.listener:
            self._wiring.listener(run)
        yield from self._of_outcomes(run)

    def _of_stages(self, run: RecordedRun) -> Iterator[StepEvent]:
        def compare(emit: Emit) -> None:
            def materializing(
                stage: Stage, describe: Callable[[T], metadata.Metadata]
            ) -> Callable[[str, T], None]:
                return lambda target, one: emit([self._materialized(target, stage, describe(one))])

            listener = StageListener(
                on_precheck=lambda target, one: emit(self._after_pairing(target, one)),
                on_structure=lambda target, one: emit(self._after_structure(target, one)),
                on_ranges=materializing(Stage.KEY_RANGES, metadata.ranges),
                on_totals=materializing(Stage.COLUMN_CHECKSUMS, metadata.checksums),
                on_roots=lambda target, one: emit([self._of_roots(target, one)]),
                on_result=lambda target, one: emit(self._of_result(target, one)),
            )
            run.execute(
                listener=listener,
                on_database=lambda target, found: emit(self._of_database(target, found)),
            )

        yield from as_emitted(compare)
        for target, found in run.investigated.items():
            yield from self._of_cases(run.state, target, found)

    def _of_roots(self, target: str, roots: Roots) -> StepEvent:
        key = stage_key(self._spec, target, Stage.DIGEST_ROLLUP)
        return self._event(key, metadata.roots(roots), metadata.data_version({target: roots}))

    def _of_result(self, target: str, result: Result) -> Iterator[StepEvent]:
        yield from self._after_structure(target, unread_structure(result.problems))
        if result.totals:  # with no range read, a count of zero breaks would look like a pass
            yield self._materialized(target, Stage.BREAKS, metadata.breaks(result))
        yield from self._pending.of_result(target, result)

    def _of_database(self, target: str, found: DatabaseResult) -> Iterator[StepEvent]:
        tables = {
            table: (
                one.checked if one.checked.plan else Precheck(None, one.problems, one.notes),
                (one.structure or unread_structure(one.problems))
                if one.compares_structure
                else StructureResult(),
            )
            for table, one in found.results.items()
        }
        yield from self._of_prechecks(
            target, CheckedTables(tables, found.problems, objects=found.objects)
        )
        for stage, shown in table_lines.of_stages(found):
            version = (
                table_lines.data_version({target: found}) if stage == Stage.DIGEST_ROLLUP else None
            )
            yield self._event(stage_key(self._spec, target, stage), shown, version)
        yield from self._pending.of_database(target, found)

    def _of_prechecks(self, target: str, checked: CheckedTables) -> Iterator[StepEvent]:
        results = list(self._pending.of_prechecks(target, checked))
        yield from self._if_checks_pass(target, table_lines.of_precheck(checked), results)

    def _after_pairing(self, target: str, checked: Precheck) -> Iterator[StepEvent]:
        if checked.plan and self._spec.options.structure:
            self._awaiting_structure[target] = checked
        else:
            yield from self._of_precheck(target, checked, None)

    def _after_structure(self, target: str, found: StructureResult) -> Iterator[StepEvent]:
        if checked := self._awaiting_structure.pop(target, None):
            yield from self._of_precheck(target, checked, found)

    def _of_precheck(
        self, target: str, checked: Precheck, structure: StructureResult | None
    ) -> Iterator[StepEvent]:
        results = [self._pending.of_precheck(target, checked)]
        results += self._pending.of_structure(target, structure) if structure else ()
        yield from self._if_checks_pass(target, metadata.precheck(checked), results)

    def _if_checks_pass(
        self, target: str, shown: metadata.Metadata, results: Sequence[dg.AssetCheckResult]
    ) -> Iterator[StepEvent]:
        """Yield the pre-check's results, and materialize it only if all passed.

        Dagster shows a materialized asset in green, whatever its checks say.
        """
        if not (failed := [one for one in results if not one.passed]):
            yield self._materialized(target, Stage.SCHEMA_PRECHECK, shown)
        elif stage_key(self._spec, target, Stage.SCHEMA_PRECHECK) in self._assets:
            self._faults.append(f"The pre-check of {target} failed. {failed[0].description}")
        yield from results

    def _of_cases(self, state: State, target: str, found: Investigation) -> Iterator[StepEvent]:
        listed = metadata.unresolved_cases(state, self._spec, target)
        yield self._materialized(
            target, Stage.CLASSIFICATION, metadata.classification(found) | listed
        )
        yield self._pending.of_cases(target, found)

    def _of_records(self, run: RecordedRun) -> Iterator[StepEvent]:
        """Materialize the evidence and the report. A run that ended in an error has them too."""
        state, spec = run.state, self._spec
        if not run.evidence and (signed := state.chain(spec).bundle_of(run.run_id)):
            run.evidence = signed[0]
        if not run.evidence:
            return
        yield self._event(run_key(spec, "evidence"), metadata.evidence(run))
        shown = metadata.report(state, *write_run_report(state, spec, run.period))
        yield self._event(run_key(spec, "report"), shown)

    def _of_outcomes(self, run: RecordedRun) -> Iterator[StepEvent]:
        """Materialize `reconciled` for each target or table that passed, or note its fault."""
        too_late = run.late.text if run.late and not run.late.counts else ""
        about_the_run = metadata.evidence(run) | ({"late": run.late.text} if run.late else {})
        for asset in self._reconciled:
            found = _result_of(asset, run.results[asset.target])
            if isinstance(found, str):
                self._not_reconciled(asset, found)
            elif found.outcome != Outcome.PASSED:
                self._not_reconciled(asset, why(found))
            elif void := SAME_TABLE.message if found.is_trivial else too_late:
                self._not_reconciled(asset, void)
            else:
                shown = self._of_a_pass(asset, found) | about_the_run
                yield self._event(asset.key, shown, table_lines.data_version({asset.target: found}))

    def _not_reconciled(self, asset: Reconciled, fault: str) -> None:
        name = f"{printable(asset.table)} in {asset.target}" if asset.table else asset.target
        said = f"{name} is not reconciled for {self._day}. {fault}"
        unselected.supersede(self._context, asset.key, self._day.isoformat(), said)
        if asset.key in self._assets:
            self._faults.append(said)

    def _of_a_pass(self, asset: Reconciled, found: TargetResult) -> metadata.Metadata:
        if isinstance(found, DatabaseResult):
            return table_lines.of_verdict(found) | {metadata.ROW_COUNT: found.rows[1]}
        own = self._spec.for_table(asset.table)
        sides = own.source, own.targets[asset.target]
        return metadata.reconciled(found, *(self._wiring.columns_of(one, own) for one in sides))

    def _materialized(self, target: str, stage: Stage, shown: metadata.Metadata) -> StepEvent:
        return self._event(stage_key(self._spec, target, stage), shown)

    def _event(
        self, key: dg.AssetKey, shown: metadata.Metadata, version: dg.DataVersion | None = None
    ) -> StepEvent:
        """Return a materialization. With no root to version it by, each run counts as a change.

        Dagster would derive a version from the spec's hash, and take changed rows as unchanged.
        """
        version = version or dg.DataVersion(self._context.run.run_id)
        return dg.MaterializeResult(asset_key=key, metadata=shown, data_version=version)

    def _targets_of(self, stage: Stage) -> list[str]:
        return [t for t in self._spec.targets if stage_key(self._spec, t, stage) in self._touched]

    def _is_selected(self, event: StepEvent) -> bool:
        if isinstance(event, dg.AssetCheckResult):
            return any(
                (c.asset_key, c.name) == (event.asset_key, event.check_name) for c in self._checks
            )
        return event.asset_key in self._assets
