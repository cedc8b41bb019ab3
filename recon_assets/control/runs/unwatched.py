"""Find the specs that were removed from a project, and alert on their unresolved cases.

This code runs only on a project that loads, so a spec with an error does not count as removed.
"""

from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from recon_assets.control.alerts.alerter import STANDING, Alerter, AlertKind
from recon_assets.control.alerts.case_alerts import alert_on_resolved
from recon_assets.control.runs.endings import end_dead_runs
from recon_assets.control.state import INLINE, OWN_LEDGER, State, operator
from recon_assets.ledger import schema
from recon_assets.ledger.cases import UNRESOLVED, Condition
from recon_assets.ledger.roster import SpecRecord, machine_of
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted

_OF_CASES = AlertKind.OPEN_BREAK, AlertKind.SLA_WARNING, AlertKind.SLA_BREACH, AlertKind.UNWATCHED
_OVERDUE = timedelta(days=1)  # after this, another project's case counts as unwatched


def note_removals(state: State) -> None:
    """Log each spec that has been removed from the project's files."""
    if (in_files := state.project.in_files) is None:
        return
    project, present = state.project_id, in_files | state.project.specs.keys()
    records = state.roster.values()
    # Containers on several machines can have different projects at one path.
    own_machines = {machine_of(operator())}
    own_machines |= {r.projects.get(project, "") for r in records if r.name in present}
    own = own_projects(state)
    for record in (one for one in records if one.name not in present):
        holders = record.projects.keys()
        gone = {one for one in holders if record.projects[one] in own_machines and _is_gone(one)}
        if project in holders or record.is_unclaimed:
            is_sure = project == OWN_LEDGER or record.projects.get(project) in own_machines
            if is_sure or is_abandoned(state, record):
                state.note_missing(record.name, operator(), gone)
        elif holders & own and (holders <= gone or is_abandoned(state, record)):
            state.note_missing(record.name, operator(), set(holders))


def own_projects(state: State) -> set[str]:
    """Return this project's ids in the audit log: its current one, and its former folders.

    A folder is a former one if the log says that it holds one of this project's specs, or if it no
    longer exists and this project has its evidence.
    """
    own = {state.project_id}
    for record in state.roster.values():
        if record.name in (state.project.in_files or ()):
            own |= record.projects.keys() - {INLINE}
        elif gone := set(filter(_is_gone, {*record.projects, *record.left})):
            own |= gone if state.chain(record.history.latest.spec).is_in_the_project() else set()
    return own


def _is_gone(project: str) -> bool:
    """Return True if a project's folder is known not to exist. An unreadable one may exist."""
    try:
        Path(project).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError) and project != INLINE
    return False


def watch_other_specs(state: State) -> list[str]:
    """Alert on the cases of removed or abandoned specs. Return the names of those specs."""
    note_removals(state)
    present, unwatched = {*(state.project.in_files or ()), *state.project.specs}, []
    own = own_projects(state)
    for record in (one for one in state.roster.values() if one.name not in present):
        which: Condition = sa.true()
        if record.removed and own & record.left.keys():
            end_dead_runs(state, record.history.latest.spec)
            why = f"the spec was found removed on {clock.stamp(record.history.latest.since)}"
        elif is_abandoned(state, record):
            case = schema.cases.c
            which = sa.func.coalesce(case.review_at, case.detected_at) < clock.now() - _OVERDUE
            why = "it is not in this project, and nothing runs it"
        else:
            continue
        unwatched.append(record.name)
        with state.ledger.writing() as db:
            alerter = alerter_of(state, db, record.history.latest.spec)
            _alert(alerter, which, why)
            alert_on_resolved(alerter)
            if record.removed:  # no run can resolve its other alerts now
                for alert in alerter.find(STANDING, schema.alerts.c.kind.not_in(_OF_CASES)):
                    alerter.resolve(alert)
    return unwatched


def clear_unwatched(state: State) -> None:
    """Resolve the alerts of removed specs and targets whose last case has been resolved."""
    case, alert = schema.cases.c, schema.alerts.c
    with state.ledger.writing() as db:
        alerted = sa.select(alert.pipeline_name).where(STANDING, alert.kind.in_(_OF_CASES))
        for name in db.scalars(alerted.distinct()).all():
            spec, alerter = state.project.specs.get(name), Alerter(db, name, (), clock.now())
            left = sa.exists().where(
                case.pipeline_name == name,
                UNRESOLVED,
                case.target.not_in(spec.targets if spec else ()),
            )
            alert_on_resolved(alerter)
            for one in () if db.scalar(sa.select(left)) else alerter.standing(AlertKind.UNWATCHED):
                alerter.resolve(one)
    state.deliver()


def alert_on_removed_targets(alerter: Alerter, spec: Spec) -> None:
    """Alert while a target that was removed from the spec has unresolved cases."""
    _alert(alerter, schema.cases.c.target.not_in(spec.targets), "the spec has no such target now")


def _alert(alerter: Alerter, which: Condition, why: str) -> None:
    """Keep one alert standing while any selected case of the pipeline is unresolved."""
    case = schema.cases.c
    own = sa.select(case.target, sa.func.count()).filter_by(pipeline_name=alerter.pipeline)
    found = alerter.db.execute(own.where(UNRESOLVED, which).group_by(case.target)).all()
    if found:
        targets = names.listed(sorted(target for target, _ in found))
        summary = (
            f"no spec watches {counted(sum(count for _, count in found), 'open case')} in "
            f"{targets}: {why}. Restore it, or resolve the cases that "
            f"`recon breaks list --pipeline {alerter.pipeline}` shows."
        )
        alerter.trigger(AlertKind.UNWATCHED, summary, "cases")
    for alert in () if found else alerter.standing(AlertKind.UNWATCHED):
        alerter.resolve(alert)


def alerter_of(state: State, db: sa.Connection, logged: Spec) -> Alerter:
    """Return an alerter for a logged spec's channels, or for all if the project has none of them."""
    channels = state.project.settings.alerts
    remaining = [name for name in logged.alerts or () if name in channels]
    return Alerter(db, logged.name, remaining or list(channels), clock.now())


def is_abandoned(state: State, record: SpecRecord) -> bool:
    """Return True if two daily runs have fallen due since the spec was last run or edited."""
    latest, run = record.history.latest, schema.runs.c
    newest = sa.select(sa.func.max(run.started_at)).filter_by(pipeline_name=record.name)
    [(last_run,)] = state.ledger.rows(newest)
    active_at: datetime = max(latest.since, last_run or latest.since)
    day = active_at.astimezone(ZoneInfo(latest.spec.timezone)).date()
    second_due = latest.timetable.next_due(latest.timetable.period_of(day))
    return bool(second_due and second_due < clock.now())
