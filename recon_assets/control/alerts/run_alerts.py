"""Alerts about runs that are late, stall, give no verdict or find lost structure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import islice

import sqlalchemy as sa

from recon_assets.control.alerts.alerter import (
    LONGEST_GAP,
    Alerter,
    AlertKind,
    Trouble,
    trigger_together,
)
from recon_assets.ledger.roster import lateness_of
from recon_assets.ledger.runs import RunRow, Status, lost_structure, of_period, of_the_whole_table
from recon_assets.ledger.schema import alerts, bundles, checkpoints, jobs, runs
from recon_assets.spec import names
from recon_assets.spec.history import SpecHistory
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period, RunKind
from recon_assets.support.clock import stamp
from recon_assets.support.visible import printable

GRACE = timedelta(minutes=15)
_LOOKBACK = timedelta(days=31)
_ONE_STOPPAGE = timedelta(days=1)  # an older page is not joined, as nobody may be acting on it
_NO_VERDICT = Status.FAILED, Status.INCONCLUSIVE


def alert_on_late_runs(watched: Sequence[tuple[Alerter, SpecHistory]]) -> None:
    """Alert on the specs' scheduled runs that have not started, and resolve once they have.

    A stopped scheduler is one event. So the runs that are found late together share a page, and a
    run that falls late afterwards joins that page if it does so soon, or has the same subject.
    """
    late = [
        Trouble(alerter, subject, summary, _of_one_stoppage(subject, alerter.now))
        for alerter, history in watched
        for subject, summary in _review_late_runs(alerter, history).items()
    ]
    trigger_together(AlertKind.RUN_LATE, late)


def _of_one_stoppage(subject: str, now: datetime) -> sa.ColumnElement[bool]:
    alike = (alerts.c.subject == subject) & (alerts.c.raised_at > now - _ONE_STOPPAGE)
    return alike | (alerts.c.raised_at > now - LONGEST_GAP)


def _review_late_runs(alerter: Alerter, history: SpecHistory) -> dict[str, str]:
    """Resolve the alerts of runs that have started. Return a summary for each newly late subject.

    Each daily run is a subject. All sweeps are one subject, as are all intraday runs, and the next
    run of that kind resolves it. A run that is too late to count for its period resolves nothing.
    """

    def has_run(*conditions: sa.ColumnElement[bool]) -> bool:
        own = runs.select().where(runs.c.pipeline_name == alerter.pipeline, *conditions)
        return any(_counts(history, run) for run in alerter.db.execute(own).all())

    def is_excused(kind: str, label: str) -> bool:
        """Return True for a day before the spec began, once the spec has had a daily run."""
        is_early = kind == RunKind.DAILY and not history.controls(date.fromisoformat(label))
        return is_early and _any_run(alerter, runs.c.kind == kind)

    late = {
        _subject(period.kind, period.label): period
        for period in _expected(history, alerter.now)
        if not has_run(of_period(period)) and not is_excused(period.kind, period.label)
    }
    for alert in alerter.standing(AlertKind.RUN_LATE):
        kind, _, label = alert.subject.partition(" ")
        if late.pop(alert.subject, None):
            continue
        ran = not label or has_run(runs.c.kind == kind, runs.c.period == label)
        if ran or is_excused(kind, label):
            alerter.resolve(alert)
    return {
        subject: _late_summary(history.latest.spec, period)
        for subject, period in late.items()
        if ((if_now := history.lateness(period, alerter.now)) and not if_now.counts)
        or not _under_way(alerter, period)
    }


def alert_on_failed_runs(alerter: Alerter, history: SpecHistory) -> None:
    """Alert on each period whose latest run gave no verdict, until a rerun gives one.

    A rerun that is too late to count cannot resolve the alert of a run that did count. One outage
    fails many runs, so those that fail soon after each other with the same error share a page.
    """
    recent = runs.select().where(
        runs.c.pipeline_name == alerter.pipeline, runs.c.completed_at > alerter.now - _LOOKBACK
    )
    by_subject = defaultdict(list)
    for run in alerter.db.execute(recent.order_by(runs.c.completed_at, runs.c.started_at)):
        by_subject[_subject(run.kind, run.period)].append(run)
    for subject, ended in by_subject.items():
        counting = next((run for run in reversed(ended) if _counts(history, run)), ended[-1])
        undecided = [run for run in (ended[-1], counting) if run.status in _NO_VERDICT]
        for run in undecided[:1]:
            why = f"gave no verdict. {run.error}"
            like = alerts.c.summary.endswith(why, autoescape=True)
            like &= alerts.c.raised_at > alerter.now - LONGEST_GAP
            summary = f"the {run.kind} run of {run.period} {why}"
            trigger_together(AlertKind.RUN_FAILED, [Trouble(alerter, subject, summary, like)])
        for alert in () if undecided else alerter.standing(AlertKind.RUN_FAILED, subject):
            alerter.resolve(alert)


def alert_on_lost_structure(alerter: Alerter) -> None:
    """Alert on each run that finds a new loss of structure, until a verdict shows none of its own.

    A run with no verdict can raise an alert, since its other tables may have been compared.
    """
    ended = runs.select().filter_by(pipeline_name=alerter.pipeline).join(bundles)
    ended = ended.where(runs.c.status.in_([Status.COMPLETED, Status.INCONCLUSIVE]))
    newest_first = ended.order_by(runs.c.started_at.desc(), bundles.c.sequence.desc())
    if not (latest := alerter.db.execute(newest_first.limit(1)).first()):
        return
    lost, alerted = lost_structure(latest), set[str]()
    for alert in alerter.standing(AlertKind.STRUCTURE):
        # An alert of an earlier release names no run, and stands for every loss.
        finder = alerter.db.execute(ended.where(runs.c.run_id == alert.subject)).first() or latest
        alerted |= (own := set(lost_structure(finder)))
        if latest.status == Status.COMPLETED and own.isdisjoint(lost):
            alerter.resolve(alert)
    if new := [loss for loss in lost if loss not in alerted]:
        summary = f"lost or weakened: {printable(names.listed(new))}."
        alerter.trigger(AlertKind.STRUCTURE, summary, latest.run_id)


def alert_on_stalled_runs(alerter: Alerter, spec: Spec) -> None:
    """Alert on runs that make no progress. The alert is resolved when the run moves on or ends."""
    running = runs.select().filter_by(pipeline_name=alerter.pipeline, status=Status.RUNNING)
    still = running.where(runs.c.progress_at <= alerter.now - spec.stall_after)
    stalled = {run.run_id: run for run in alerter.db.execute(still)}
    for run_id, run in stalled.items():
        summary = f"the {run.kind} run of {run.period} has made no progress since"
        alerter.trigger(AlertKind.RUN_STALLED, f"{summary} {stamp(run.progress_at)}.", run_id)
    for alert in alerter.standing(AlertKind.RUN_STALLED):
        if alert.subject not in stalled:
            alerter.resolve(alert)


def resolve_swept(alerter: Alerter, spec: Spec) -> None:
    """Resolve the alerts about unchecked change events, once a run has read the whole table."""
    whole = of_the_whole_table(spec)
    for alert in alerter.standing(AlertKind.STREAM):
        if _any_run(
            alerter, whole, runs.c.status == Status.COMPLETED, runs.c.started_at >= alert.raised_at
        ):
            alerter.resolve(alert)


def _expected(history: SpecHistory, now: datetime) -> Iterator[Period]:
    """Yield the periods whose runs should have started by now.

    These are the recent daily periods, the latest sweep and the latest intraday period, if they
    fell due after the ledger first saw the spec. The latest daily period is always included.
    """
    overdue, first_seen = now - GRACE, history.versions[0].since
    for place, period in enumerate(_daily_runs_due(history, overdue)):
        if not place or (period.due or now) >= first_seen:
            yield period
    spec, timetable = history.latest.spec, history.latest.timetable
    watched = history.in_force_since
    for period in islice(timetable.sweeps_between(overdue - _LOOKBACK, overdue), 1):
        if (period.due or now) >= watched:
            yield period
    if spec.schedule.intraday:
        last = timetable.last_intraday(overdue)
        if last.end >= watched and timetable.is_due(last, now):
            yield last


def _daily_runs_due(history: SpecHistory, now: datetime) -> Iterator[Period]:
    """Yield the recent daily periods that were due, newest first, by the schedule of each day."""
    for days in range(2 * _LOOKBACK.days + 2):  # doubled, to allow for a long lag
        day = now.date() - timedelta(days)
        timetable = history.governing(day).timetable
        if history.has_a_run_on(day):
            period = timetable.daily(day)
            if now - _LOOKBACK < (period.due or now) <= now:
                yield period


def _late_summary(spec: Spec, period: Period) -> str:
    due = f"the {period.kind} run of {period.label} was due at {stamp(period.due or period.end)}"
    if period.kind == RunKind.SWEEP or spec.has_window_for(period.kind):
        return f"{due}, and has not started."
    return (
        f"{due}, and was not made in time. With no window, a run counts only until the next is "
        "due. After that, record why with `recon run --skip`."
    )


def _counts(history: SpecHistory, run: RunRow) -> bool:
    """Return True if the run was early enough to count for its period."""
    late = lateness_of(history, run)
    return not late or late.counts


def _under_way(alerter: Alerter, period: Period) -> bool:
    """Return True if workers are comparing the period. Its run has no row until the last step."""
    since = alerter.now - GRACE
    active = sa.exists().where(
        checkpoints.c.job_id == jobs.c.job_id, checkpoints.c.finished_at > since
    )
    own = jobs.select().filter_by(pipeline_name=alerter.pipeline, slot=period.key)
    return bool(
        alerter.db.scalar(sa.select(own.where(active | (jobs.c.created_at > since)).exists()))
    )


def _subject(kind: str, label: str) -> str:
    return f"{kind} {label}" if kind == RunKind.DAILY else kind


def _any_run(alerter: Alerter, *conditions: sa.ColumnElement[bool]) -> bool:
    own = runs.c.pipeline_name == alerter.pipeline
    return bool(alerter.db.scalar(sa.select(sa.exists().where(own, *conditions))))
