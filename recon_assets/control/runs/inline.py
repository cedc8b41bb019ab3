"""The specs that are written in Dagster's definitions, as the commands see them in the ledger.

The ledger has such a spec's schedule, runs, cases and alerts, but neither its resources nor its
secrets. So a command can watch it and report on it, and cannot read its tables.
"""

from collections.abc import Collection

from recon_assets.control.alerts.case_alerts import RECHECK_GRACE, alert_on_cases
from recon_assets.control.alerts.run_alerts import (
    alert_on_failed_runs,
    alert_on_late_runs,
    alert_on_stalled_runs,
)
from recon_assets.control.runs.endings import end_dead_runs
from recon_assets.control.runs.unwatched import alerter_of
from recon_assets.control.state import INLINE, State, operator
from recon_assets.ledger import cases, schema
from recon_assets.ledger.roster import SpecRecord
from recon_assets.spec import names
from recon_assets.support.diagnostics import Diagnostic, counted
from recon_assets.support.errors import InputError

_WRITTEN = "is written in Dagster's definitions"


def inline_specs(state: State) -> dict[str, SpecRecord]:
    """Return the specs that the ledger last saw inline. It cannot tell in which project."""
    others = (one for one in state.roster.values() if one.name not in state.project.specs)
    return {one.name: one for one in others if list(one.projects)[-1:] == [INLINE]}


def not_run(name: str) -> Diagnostic:
    return Diagnostic("inline_spec", f"{name} {_WRITTEN}, so only Dagster can read its tables.")


def not_checked(state: State, name: str) -> Diagnostic:
    """Say what `recon check` cannot do for an inline spec."""
    left = cases.count(state.ledger, schema.cases.c.pipeline_name == name, cases.UNRESOLVED)
    return Diagnostic(
        "inline_spec",
        f"{name} {_WRITTEN}, so this command cannot check its connections or recheck its cases. "
        f"It has {counted(left, 'unresolved case')}.",
    )


def watch_inline_specs(state: State, records: Collection[SpecRecord]) -> None:
    """Raise the alerts that need only the ledger: those about runs, and about overdue cases."""
    for record in records:
        end_dead_runs(state, record.history.latest.spec)
    with state.ledger.writing() as db:
        watched = [(alerter_of(state, db, one.history.latest.spec), one.history) for one in records]
        alert_on_late_runs(watched)
        for alerter, history in watched:
            alert_on_failed_runs(alerter, history)
            alert_on_stalled_runs(alerter, history.latest.spec)
            alert_on_cases(alerter, grace=RECHECK_GRACE)


def retire(state: State, name: str) -> None:
    """Log that an inline spec was removed, which no command can see for itself."""
    if name not in (inline := inline_specs(state)):
        raise InputError(
            f"The ledger has no spec {name!r} that {_WRITTEN}. {names.suggestion(name, inline)}"
        )
    state.note_missing(name, operator(), set(inline[name].projects))
