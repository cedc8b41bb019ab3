"""Find the specs that were removed from a project, and alert on their unresolved cases.

This code runs only on a project that loads, so a spec with an error does not count as removed.
"""

from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from recon_assets.control.alerts.alerter import STANDING, Alerter, AlertKind, trigger_together
from recon_assets.control.alerts.case_alerts import alert_on_resolved, unwatched_cases
from recon_assets.control.runs.endings import end_dead_runs
from recon_assets.control.state import INLINE, OWN_LEDGER, State, operator
from recon_assets.ledger import schema
from recon_assets.ledger.cases import UNRESOLVED, Condition, unwatched
from recon_assets.ledger.roster import SpecRecord, machine_of
from recon_assets.spec.models import Spec
from recon_assets.support import clock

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
    present = {*(state.project.in_files or ()), *state.project.specs}
    found: list[tuple[SpecRecord, Condition, str]] = []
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
        found.append((record, which, why))
    if not found:
        return []
    with state.ledger.writing() as db:
        troubles = []
        for record, which, why in found:
            alerter = alerter_of(state, db, record.history.latest.spec)
            troubles += unwatched_cases(alerter, which, why)
            alert_on_resolved(alerter)
            if record.removed:  # no run can resolve its other alerts now
                for alert in alerter.find(STANDING, schema.alerts.c.kind.not_in(_OF_CASES)):
                    alerter.resolve(alert)
        trigger_together(AlertKind.UNWATCHED, troubles)
    return [record.name for record, _, _ in found]


def clear_unwatched(state: State) -> None:
    """Resolve the alerts of removed specs, targets and tables whose last case has been resolved."""
    case, alert = schema.cases.c, schema.alerts.c
    with state.ledger.writing() as db:
        alerted = sa.select(alert.pipeline_name).where(STANDING, alert.kind.in_(_OF_CASES))
        for name in db.scalars(alerted.distinct()).all():
            spec, alerter = state.project.specs.get(name), Alerter(db, name, (), clock.now())
            left = sa.exists().where(
                case.pipeline_name == name,
                UNRESOLVED,
                unwatched(spec.targets if spec else ()),
            )
            alert_on_resolved(alerter)
            for one in () if db.scalar(sa.select(left)) else alerter.standing(AlertKind.UNWATCHED):
                alerter.resolve(one)
    state.deliver()


def alerter_of(state: State, db: sa.Connection, logged: Spec) -> Alerter:
    """Return an alerter for a logged spec's channels, or for all if the project has lost those."""
    channels = () if logged.alerts == () else state.project.settings.alerts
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
