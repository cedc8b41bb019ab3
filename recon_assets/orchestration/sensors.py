"""The sensors. A tick reads only the ledger, and requests a run where tables must be read."""

import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import dagster as dg

from recon_assets.control.alerts.outbox import waiting
from recon_assets.control.runs import sla
from recon_assets.control.runs.unwatched import watch_other_specs
from recon_assets.control.state import State, open_state
from recon_assets.orchestration.pools import keep_pools
from recon_assets.orchestration.wiring import Wiring
from recon_assets.spec.models import Spec
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InputError

_BETWEEN_CONNECTOR_CHECKS = timedelta(minutes=2)
_MOST_NAMED = 10
_AFTER_A_FAILURE = timedelta(minutes=5)
_GIVEN_UP_AFTER = timedelta(hours=1)  # a run whose process died stays "started" in Dagster


class LastRun(NamedTuple):
    """The latest run of a job that a sensor requests."""

    run: dg.DagsterRun
    age: timedelta

    @property
    def can_be_repeated(self) -> bool:
        """True once the sensor has waited long enough after a run that has not done its work."""
        return self.age >= (_AFTER_A_FAILURE if self.run.is_finished else _GIVEN_UP_AFTER)


def last_run(context: dg.SensorEvaluationContext, job: dg.JobDefinition) -> LastRun | None:
    with suppress(dg.DagsterInvariantViolationError):  # a context in a test may have no instance
        for found in context.instance.get_run_records(dg.RunsFilter(job_name=job.name), limit=1):
            age = timedelta(seconds=time.time() - found.create_timestamp.timestamp())
            return LastRun(found.dagster_run, age)
    return None


def sensors(wiring: Wiring, rechecks: Mapping[str, dg.JobDefinition]) -> list[dg.SensorDefinition]:
    """Return the sensors that watch cases and runs. `rechecks` has each spec's recheck job."""

    def watch_cases(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        requests = []

        def watch(state: State, spec: Spec) -> None:
            sla.alert_without_a_recheck(state, spec)
            job = rechecks.get(spec.name)  # a spec that is new has none until Dagster reloads
            if job and _needs_a_run(context, job, spec, is_due=sla.has_cases_due(state, spec)):
                context.log.info(f"Requested {job.name}.")
                requests.append(dg.RunRequest(job_name=job.name))

        def watch_each(state: State) -> None:
            for spec in state.project.specs.values():
                watch(state, spec)

        summary = _tick(context, wiring, watch_each)
        if requests:  # a tick that requests a run can give no reason
            context.log.info(summary)
        return dg.SensorResult(run_requests=requests, skip_reason=None if requests else summary)

    def watch_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        def watch(state: State) -> None:
            sla.watch_runs(state, state.project.specs.values())
            watch_other_specs(state)
            keep_pools(context, wiring, state)

        return dg.SkipReason(_tick(context, wiring, watch))

    # Dagster copies a sensor that has jobs, and then warns about an argument that it passed itself.
    warnings.filterwarnings("ignore", "Parameter `owners` of initializer `SensorDefinition")
    sensor = partial(
        dg.SensorDefinition,
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    return [
        sensor(
            wiring.named("break_sla_sensor"),
            evaluation_fn=watch_cases,
            jobs=list(rechecks.values()),
            description="Requests a recheck of the cases that are due. The recheck raises their "
            "alerts, or this sensor does if the recheck is two minutes late.",
        ),
        sensor(
            wiring.named("run_sla_sensor"),
            evaluation_fn=watch_runs,
            description="Alerts on a run that has not started 15 minutes after its time, has "
            "stalled, or gave no verdict, and on cases that no spec watches.",
        ),
    ]


def _tick(
    context: dg.SensorEvaluationContext, wiring: Wiring, watch: Callable[[State], None]
) -> str:
    """Call `watch` and deliver the outbox. Return the alerts that changed or stand, in words."""
    try:
        project = wiring.current()
    except InputError as error:
        with open_state(wiring.project) as state:
            sla.alert_on_unreadable_specs(state, error)
        raise dg.Failure(str(error)) from None
    with open_state(project) as state:
        before = {alert.alert_id: alert for alert in sla.standing_alerts(state)}
        try:
            watch(state)
        finally:
            state.deliver()
        after = {alert.alert_id: alert for alert in sla.standing_alerts(state)}
        unsent = waiting(state.ledger)
    changes = [
        *(f"Raised {a.kind} for {a.summary}" for n, a in after.items() if n not in before),
        *(f"Cleared {a.kind} for {a.summary}" for n, a in before.items() if n not in after),
    ]
    for change in changes:
        context.log.info(change)
    totals = f"{counted(len(after), 'alert')} standing, {counted(len(unsent), 'message')} unsent."
    older = [f"Standing {a.kind} for {a.summary}" for n, a in after.items() if n in before]
    if (more := len(older) - _MOST_NAMED) > 0:
        older[_MOST_NAMED:] = [f"`recon check` lists the other {more:,}."]
    return " ".join([*changes, totals, *older])


def _needs_a_run(
    context: dg.SensorEvaluationContext, job: dg.JobDefinition, spec: Spec, *, is_due: bool
) -> bool:
    """Return True if a case or a connector is due, and no recheck is running or has just failed."""
    has_a_connector = any(t.connector.slot or t.connector.status for t in spec.targets.values())
    if not (is_due or has_a_connector):
        return False
    if not (last := last_run(context, job)):
        return True
    if last.run.is_success:
        return is_due or last.age >= _BETWEEN_CONNECTOR_CHECKS
    return last.can_be_repeated
