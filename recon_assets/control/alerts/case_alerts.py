"""Raise and resolve alerts about cases. Cases that reach a state together share one alert."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain, compress, takewhile
from pathlib import Path

import sqlalchemy as sa

from recon_assets.control.alerts.alerter import (
    LONGEST_GAP,
    STANDING,
    Alert,
    Alerter,
    AlertKind,
    Trouble,
    trigger_together,
)
from recon_assets.ledger.cases import (
    GONE,
    UNRESOLVED,
    WATCHED,
    Classification,
    Condition,
    Resolution,
    unwatched,
)
from recon_assets.ledger.database import Row
from recon_assets.ledger.runs import Status
from recon_assets.ledger.schema import alerted, alerts, cases, runs
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import RunKind
from recon_assets.support.clock import stamp
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import visible

# Most severe first. An alert stands in for the less severe kinds, so a case pages once at a time.
_KINDS = AlertKind.SLA_BREACH, AlertKind.OPEN_BREAK, AlertKind.SLA_WARNING
_STATES = {
    AlertKind.SLA_BREACH: "past the SLA",
    AlertKind.OPEN_BREAK: "open",
    AlertKind.SLA_WARNING: "at half the SLA",
}
RECHECK_GRACE = timedelta(minutes=2)  # how long an alert waits for a recheck that may avert it
_STREAM_COOLDOWN = timedelta(minutes=15)
_REMINDER = timedelta(days=1)  # an event that goes on pages again after this
_TABLES_NAMED = 5
_FAILURES_THAT_PAGE = 3  # in a row
_LATEST_RUNS, _LOOKBACK = 200, timedelta(days=93)  # how far back to look for failures


def about_to_alert(now: datetime) -> Condition:
    """Select the cases for which an alert is due and has not been raised."""
    return sa.or_(*(_due(kind, now) for kind in _KINDS))


def alert_on_cases(
    alerter: Alerter, only: AlertKind | None = None, *, grace: timedelta = timedelta()
) -> None:
    """Raise the case alerts that are due, and resolve those whose cases are all resolved.

    The caller must have just rechecked the due cases, or must give a `grace` period for which an
    alert has to be overdue. With `only`, just that kind of alert is raised.
    """
    own, as_of = _unresolved_of(alerter), alerter.now - grace
    for place, kind in enumerate(_KINDS):
        due = own & _due(kind, as_of)
        if grace and kind == AlertKind.OPEN_BREAK:
            due &= cases.c.classified_at <= as_of
        for alert, own_due in _alerts_for(alerter, kind, due) if only in (None, kind) else ():
            for covered in reversed(_KINDS[place:]):
                also = sa.true() if kind == AlertKind.SLA_BREACH else _due(covered, as_of)
                named = sa.literal(covered.value), sa.literal(alert.alert_id)
                rows = sa.select(cases.c.break_id, *named).where(own_due, also, _unalerted(covered))
                alerter.db.execute(alerted.insert().from_select(list(alerted.c), rows))
    alert_on_resolved(alerter)


def alert_on_resolved(alerter: Alerter) -> None:
    """Resolve each case alert that has no unresolved case left, and update the others' counts."""
    for alert in alerter.find(STANDING, alerts.c.kind.in_(_KINDS)):
        own = _cases_of(alert)
        left = _groups(alerter, own & UNRESOLVED)
        # The summary of a resolved alert counts all of its cases.
        summary = _summary(alerter, alert.kind, left or _groups(alerter, own))
        recounted = alerter.reword(alert, summary)
        if not left:
            alerter.resolve(recounted)


def unwatched_cases(alerter: Alerter, which: Condition, why: str) -> list[Trouble]:
    """Return what to alert on if any selected case is unresolved. Otherwise resolve that alert."""
    if not (groups := _groups(alerter, _unresolved_of(alerter) & which)):
        for alert in alerter.standing(AlertKind.UNWATCHED):
            alerter.resolve(alert)
        return []
    targets = names.listed(sorted({group.target for group in groups}))
    summary = (
        f"no spec watches {counted(sum(group.total for group in groups), 'open case')} in "
        f"{targets}: {why}.{_worst_tables(groups)} Restore it, or resolve the cases that "
        f"`recon breaks list --pipeline {alerter.pipeline} --unwatched` shows."
    )
    for alert in alerter.standing(AlertKind.UNWATCHED):
        alerter.reword(alert, summary)
    return [Trouble(alerter, "cases", summary)]


def alert_on_unwatched(alerter: Alerter, spec: Spec) -> None:
    """Alert while a target or a table that has left the spec has unresolved cases."""
    why = "the spec has no such target or table now"
    trigger_together(AlertKind.UNWATCHED, unwatched_cases(alerter, unwatched(spec.targets), why))


def alert_on_fleeting_breaks(alerter: Alerter, spec: Spec, project: Path) -> None:
    """Alert on a target whose runs keep failing on rows that are deleted before they can page.

    Each kind of run is counted separately, since daily runs can pass while every sweep fails.
    """

    def is_keyed(table: str | None) -> bool:
        mode = spec.for_table(table if spec.is_database else None).profile(project).mode
        return not mode or mode.keyed

    failing, since = [], alerter.now - _LOOKBACK
    for kind in RunKind:
        own = sa.select(runs.c.run_id, runs.c.targets).where(runs.c.started_at > since)
        own = own.filter_by(pipeline_name=alerter.pipeline, kind=kind, status=Status.COMPLETED)
        newest_first = own.order_by(runs.c.started_at.desc(), runs.c.completed_at.desc())
        latest = alerter.db.execute(newest_first.limit(_LATEST_RUNS)).all()
        for target in latest[0].targets or () if latest else ():
            if tables := _with_fleeting_breaks(alerter, target, latest, is_keyed):
                named = names.listed([visible(table) for table in tables if table])
                summary = (
                    f"{target} has failed {_FAILURES_THAT_PAGE} {kind} runs in a row, with rows "
                    f"{named and f'of {named} '}that left the source before the target was seen to "
                    f"match them. See `recon breaks list --all --pipeline {alerter.pipeline}`. "
                    "If the target only lags, set `settle`."
                )
                failing.append(Trouble(alerter, f"{kind} {target}", summary))
    trigger_together(AlertKind.KEEPS_FAILING, failing)
    for alert in alerter.standing(AlertKind.KEEPS_FAILING):
        if alert.subject not in (one.subject for one in failing):
            alerter.resolve(alert)


def _with_fleeting_breaks(
    alerter: Alerter, target: str, latest: Sequence[Row], is_keyed: Callable[[str | None], bool]
) -> list[str | None]:
    """Return the tables in which each of the last few runs had a row that then left both sides."""

    def has_breaks(run: Row) -> bool:
        return any((run.targets or {}).get(target, {}).get("breaks", {}).values())

    if len(failed := [run.run_id for run in takewhile(has_breaks, latest)]) < _FAILURES_THAT_PAGE:
        return []
    case, fates = cases.c, defaultdict[str | None, dict[str, set[str]]](dict)
    is_open = case.classification.is_not_distinct_from(Classification.OPEN_BREAK)
    fate = sa.case(
        (UNRESOLVED & ~is_open, "deferred"),
        ((case.reason == GONE) & ~case.quiet, "gone"),
        ((case.resolution_type == Resolution.CONVERGED) & (case.break_type != "phantom"), "copied"),
    )
    found = sa.select(case.table_name, case.run_id, fate).filter_by(target=target)
    for table, run_id, one in alerter.db.execute(found.where(case.run_id.in_(failed)).distinct()):
        fates[table].setdefault(run_id, set()).add(one)
    return [
        table
        for table, by_run in fates.items()
        if len(by_run) >= _FAILURES_THAT_PAGE
        and _is_a_streak([by_run.get(run_id, set()) for run_id in failed], keyed=is_keyed(table))
    ]


def _is_a_streak(fates: Sequence[set[str]], *, keyed: bool) -> bool:
    """Return True if the fates of one table's cases, newest run first, show fleeting breaks.

    Runs with deferred cases are skipped. In a keyed mode, a converged case shows that the target
    follows, and ends the streak. Without a key it does not, since the deleted rows may be updates
    of one row.
    """
    decided = (seen for seen in fates if "deferred" not in seen)
    fleeting = takewhile(lambda seen: "gone" in seen and not (keyed and "copied" in seen), decided)
    return len(list(fleeting)) >= _FAILURES_THAT_PAGE


def _alerts_for(
    alerter: Alerter, kind: AlertKind, due: Condition
) -> Iterator[tuple[Alert, Condition]]:
    """Yield the alerts that take the `due` cases, each with its share of them.

    The cases of one run can fall due at different times, so they join the unresolved alert that has
    others of that run. The rest raise a new alert, unless they continue an event that has one.
    """
    finders = set(alerter.db.scalars(sa.select(cases.c.run_id).where(due).distinct()))
    standing = alerter.standing(kind) if finders else []
    for alert in standing:
        its_runs = sa.select(cases.c.run_id).where(_cases_of(alert)).distinct()
        if shared := finders.intersection(filter(None, alerter.db.scalars(its_runs))):
            finders -= shared
            yield alert, due & cases.c.run_id.in_(shared)
    if not finders:
        return
    new = _groups(alerter, due)
    recent = [alert for alert in standing if alerter.now - alert.raised_at < _REMINDER]
    known = [_groups(alerter, _cases_of(alert) & UNRESOLVED) for alert in recent]
    if finders == {None} and recent and alerter.now - recent[-1].raised_at < _STREAM_COOLDOWN:
        yield recent[-1], due  # a stream finds a few cases at a time, and would page for each batch
    elif _continues([*chain.from_iterable(known)], new):
        yield [*compress(recent, known)][-1], due  # the newest that has unresolved cases
    else:
        yield alerter.trigger(kind, _summary(alerter, kind, new)), due


def _continues(known: Sequence[Row], new: Sequence[Row]) -> bool:
    """Return True if a database's new cases look like more of the event behind the known ones.

    A stopped replica gives new cases at each run. They come with no long gap, and either in tables
    that are broken already, or in a target with more broken tables than a page names.
    """
    broken = defaultdict(set)
    for group in (group for group in known if group.table_name is not None):
        broken[group.target].add(group.table_name)
    if not all(
        group.table_name in broken[group.target] or len(broken[group.target]) > _TABLES_NAMED
        for group in new
    ):
        return False
    gap = min(group.first_found for group in new) - max(group.last_found for group in known)
    return bool(gap <= LONGEST_GAP)


def _cases_of(alert: Alert) -> Condition:
    return cases.c.break_id.in_(sa.select(alerted.c.break_id).filter_by(alert_id=alert.alert_id))


def _unresolved_of(alerter: Alerter) -> Condition:
    return sa.and_(cases.c.pipeline_name == alerter.pipeline, UNRESOLVED)


def _groups(alerter: Alerter, which: Condition) -> list[Row]:
    """Count cases by target, type and table, with their first deadline and when they were found."""
    totals = (
        sa.func.count().label("total"),
        sa.func.min(cases.c.sla_deadline).label("deadline"),
        sa.func.min(cases.c.detected_at).label("first_found"),
        sa.func.max(cases.c.detected_at).label("last_found"),
    )
    group = cases.c.target, cases.c.break_type, cases.c.table_name
    query = sa.select(*group, *totals).where(which).group_by(*group).order_by(*group)
    return list(alerter.db.execute(query))


def _summary(alerter: Alerter, kind: AlertKind, groups: Sequence[Row]) -> str:
    by_type = Counter[str]()
    for group in groups:
        by_type[f"{group.break_type} in {group.target}"] += group.total
    each = ", ".join(f"{total:,} {what}" for what, total in by_type.items())
    deadline = min(group.deadline for group in groups)
    return (
        f"{counted(by_type.total(), 'break')} {_STATES[kind]} ({each}).{_worst_tables(groups)} "
        f"The first deadline is {stamp(deadline)}. "
        f"See `recon breaks list --pipeline {alerter.pipeline}`."
    )


def _worst_tables(groups: Sequence[Row]) -> str:
    """Return a sentence that names the tables with the most cases, and counts the others."""
    totals = Counter[str]()
    for group in (group for group in groups if group.table_name is not None):
        totals[group.table_name] += group.total
    worst = sorted(totals, key=lambda table: (-totals[table], table))[:_TABLES_NAMED]
    named = ", ".join(f"{visible(table)} ({totals[table]:,})" for table in worst)
    others = len(totals) - len(worst)
    more = f" and {others:,} more" if others else ""
    return f" In {counted(len(totals), 'table')}: {named}{more}." if totals else ""


def _due(kind: AlertKind, now: datetime) -> Condition:
    reached = {
        AlertKind.SLA_BREACH: cases.c.sla_deadline <= now,
        AlertKind.OPEN_BREAK: (cases.c.classification == Classification.OPEN_BREAK)
        & ~cases.c.quiet,
        AlertKind.SLA_WARNING: cases.c.warn_at <= now,
    }
    agrees = cases.c.reason.is_not_distinct_from(WATCHED)
    return reached[kind] & ~agrees & _unalerted(kind)


def _unalerted(kind: AlertKind) -> Condition:
    return ~sa.exists().where(alerted.c.break_id == cases.c.break_id, alerted.c.kind == kind)
