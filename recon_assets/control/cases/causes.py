"""Find what could explain a target's breaks: connector outages and schema migrations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

import sqlalchemy as sa

from recon_assets.control.cases.classification import Cause
from recon_assets.control.cases.connectors import connect_health, slot_health
from recon_assets.control.cases.migrations import migration_causes
from recon_assets.control.state import State
from recon_assets.ledger import outages, schema
from recon_assets.ledger.cases import Classification
from recon_assets.ledger.runs import Status, of_the_whole_table
from recon_assets.spec.environment import expand
from recon_assets.spec.models import Spec
from recon_assets.spec.request import Endpoint
from recon_assets.support import clock
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError, LedgerError


def watch_connector(state: State, spec: Spec, target: str, notes: list[Diagnostic]) -> None:
    """Check the health of the target's connector, and record outages. Problems go to `notes`."""
    connector = spec.targets[target].connector
    probes: dict[str, Callable[[], outages.Health]] = {}
    if slot := connector.slot:
        probes[f"the slot {slot}"] = partial(_slot_health, state, spec.source.resource, slot)
    if status := connector.status:
        probes["Kafka Connect"] = lambda: connect_health(expand(status, "The connector's status"))
    for origin, probe in probes.items():
        with _errors_as_notes(origin, notes):
            before, health = clock.now(), probe()
            outages.observe(
                state.ledger, spec.name, target, origin=origin, health=health, now=before
            )
            if health.fault:
                notes.append(Diagnostic("connector_down", f"For {target}, {health.fault}."))


def causes(state: State, spec: Spec, target: str, notes: list[Diagnostic]) -> list[Cause]:
    """Return the target's outages and the spec's migrations. Read errors go to `notes`."""
    found = [
        Cause(Classification.CONNECTOR_RESTART, outage.started_at, outage.ended_at, outage.note)
        for outage in outages.of_target(state.ledger, spec.name, target)
    ]
    for history in spec.migrations:
        with _errors_as_notes(f"the history of {history.tool}", notes):
            found += migration_causes(history, _database(state, history.resource))
    return found


def deleted_in_an_outage(state: State, spec: Spec, target: str) -> datetime | None:
    """Return a time to date new phantoms by, if an ongoing outage must contain their deletes.

    A deleted row leaves no timestamp. But the last run over the whole table would have found an
    earlier delete, so if the outage began before that run ended, its start is returned.
    """
    table = schema.runs.c
    read = sa.select(sa.func.max(table.completed_at)).where(
        table.pipeline_name == spec.name, of_the_whole_table(spec)
    )
    [(last,)] = state.ledger.rows(read.where(table.status == Status.COMPLETED))
    ongoing = (
        o.started_at for o in outages.of_target(state.ledger, spec.name, target) if not o.ended_at
    )
    return next((began for began in ongoing if last and began <= last), None)


def _slot_health(state: State, resource: str, slot: str) -> outages.Health:
    return slot_health(_database(state, resource), slot)


def _database(state: State, resource: str) -> Endpoint:
    """Return the primary, which has the slots. Its short queries skip the connection limit."""
    return state.project.resources[resource].endpoint(resource, state.project.folder, primary=True)


@contextmanager
def _errors_as_notes(what: str, notes: list[Diagnostic]) -> Iterator[None]:
    """Turn a failure to read a cause into a note, so that it explains nothing and stops nothing."""
    try:
        yield
    except LedgerError:
        raise
    except (InconclusiveError, InputError) as error:
        notes.append(Diagnostic("cause_unread", f"Nothing could be learnt from {what}. {error}"))
