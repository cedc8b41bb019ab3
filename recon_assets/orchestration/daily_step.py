"""The Dagster step behind a spec's daily assets, which runs the selected assets and checks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import copy_context
from datetime import date
from typing import TypeVar

import dagster as dg
from greenlet import getcurrent, greenlet

from recon_assets.compare.comparison import Roots
from recon_assets.compare.plan.precheck import Precheck
from recon_assets.compare.verdict import Outcome
from recon_assets.control.cases.investigate import Investigation
from recon_assets.control.project.check import check_target
from recon_assets.control.runs import sla
from recon_assets.control.runs.reports import write_day_report, write_run_report
from recon_assets.control.runs.run import RecordedRun
from recon_assets.control.state import State
from recon_assets.orchestration import metadata
from recon_assets.orchestration.checks import PendingChecks, evaluation_of
from recon_assets.orchestration.naming import Stage, reconciled_key, run_key, stage_key
from recon_assets.orchestration.wiring import (
    Wiring,
    as_failure,
    current_spec,
    run_in_step,
    step_state,
)
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.same_table import SAME_TABLE
from recon_assets.pipeline.stages import StageListener
from recon_assets.report.differences import cause
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Timetable
from recon_assets.support.errors import ReconError

StepEvent = dg.MaterializeResult[None] | dg.AssetCheckResult
Emit = Callable[[Iterable[StepEvent]], None]
T = TypeVar("T")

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


class DailyStep:
    """One execution of the step, for one day."""

    def __init__(self, context: dg.AssetExecutionContext, wiring: Wiring, spec: Spec) -> None:
        self._context, self._wiring, self._spec = context, wiring, spec
        self._assets, self._checks = context.selected_asset_keys, context.selected_asset_check_keys
        self._touched = {*self._assets, *(check.asset_key for check in self._checks)}
        self._pending = PendingChecks(spec)
        self._day = date.fromisoformat(context.partition_key)

    def events(self) -> Iterator[StepEvent]:
        """Yield an event for each selected asset and check, doing only the work that they need."""
        with as_failure():
            try:
                with step_state(self._context, self._wiring) as state:
                    self._spec = current_spec(state, self._spec)
                    alone = {key.path[-1] for key in self._touched} <= _STANDALONE
                    work = self._stages_alone if alone else self._recorded_run
                    for event in work(state):
                        if self._is_selected(event):
                            yield event
                        elif not alone:
                            self._log(event)
            except Exception as error:
                yield from filter(self._is_selected, self._pending.failed(error))
                raise

    def _stages_alone(self, state: State) -> Iterator[StepEvent]:
        for target in self._targets_of(Stage.SCHEMA_PRECHECK):
            checked, structure = check_target(state, self._spec, target)
            yield from self._of_precheck(target, checked)
            yield from self._pending.of_structure(target, structure)
        if targets := self._targets_of(Stage.CLASSIFICATION):
            for target, found in sla.recheck_cases(state, self._spec, targets, every=True).items():
                yield from self._of_cases(state, target, found)
        if (key := run_key(self._spec, "report")) in self._assets:
            shown = metadata.report(state, *write_day_report(state, self._spec, self._day))
            yield self._event(key, shown)

    def _recorded_run(self, state: State) -> Iterator[StepEvent]:
        period = Timetable(self._spec).daily(self._day)
        run = run_in_step(self._context, state, self._spec, period)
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
                on_precheck=lambda target, one: emit(self._of_precheck(target, one)),
                on_structure=lambda target, one: emit(self._pending.of_structure(target, one)),
                on_ranges=materializing(Stage.KEY_RANGES, metadata.ranges),
                on_totals=materializing(Stage.COLUMN_CHECKSUMS, metadata.checksums),
                on_roots=lambda target, one: emit([self._of_roots(target, one)]),
                on_result=lambda target, one: emit(self._of_result(target, one)),
            )
            run.execute(listener=listener)

        yield from as_emitted(compare)
        for target, found in run.investigated.items():
            yield from self._of_cases(run.state, target, found)

    def _of_roots(self, target: str, roots: Roots) -> StepEvent:
        key = stage_key(self._spec, target, Stage.DIGEST_ROLLUP)
        return self._event(key, metadata.roots(roots), metadata.data_version({target: roots}))

    def _of_result(self, target: str, result: Result) -> Iterator[StepEvent]:
        if result.totals:  # with no range read, a count of zero breaks would look like a pass
            yield self._materialized(target, Stage.BREAKS, metadata.breaks(result))
        yield from self._pending.of_result(target, result)

    def _of_precheck(self, target: str, checked: Precheck) -> Iterator[StepEvent]:
        yield self._materialized(target, Stage.SCHEMA_PRECHECK, metadata.precheck(checked))
        yield self._pending.of_precheck(target, checked)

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
        """Materialize `reconciled` for each target that passed, and fail the step for the rest."""
        failures, too_late = [], run.late.text if run.late and not run.late.counts else ""
        for target, result in run.results.items():
            key = reconciled_key(self._spec, target)
            void = SAME_TABLE.message if result.is_trivial else too_late
            if result.outcome == Outcome.PASSED and not void:
                sides = map(self._wiring.asset_of, [self._spec.source, self._spec.targets[target]])
                shown = metadata.reconciled(result, *sides) | metadata.evidence(run)
                yield self._event(key, shown, metadata.data_version({target: result.roots}))
            elif key in self._assets:
                why = void if result.outcome == Outcome.PASSED else cause(result)
                failures.append(f"{target} is not reconciled for {self._day}. {why}")
        if failures:
            raise dg.Failure("\n".join(failures), allow_retries=False)

    def _log(self, event: StepEvent) -> None:
        """Log an event for an asset that was not selected, so that the UI shows no stale result."""
        day = self._context.partition_key
        assert event.asset_key, "every event here names its asset"
        if isinstance(event, dg.AssetCheckResult):
            self._context.log_event(evaluation_of(event, day))
        else:
            assert event.data_version, "`_event` gives one"
            shown = dict(event.metadata or {})
            tags = {"dagster/data_version": event.data_version.value}
            self._context.log_event(
                dg.AssetMaterialization(event.asset_key, metadata=shown, partition=day, tags=tags)
            )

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
