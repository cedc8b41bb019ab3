"""Find what could explain a target's breaks: connector outages and schema migrations.

A connector's health comes from its replication slot or from Kafka Connect's status API. Migrations
come from the history tables of Flyway and Liquibase.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from recon_assets.canonical import values
from recon_assets.canonical.types import own_type
from recon_assets.control.cases.classification import Cause
from recon_assets.control.state import State
from recon_assets.control.transport import web
from recon_assets.engines.engine import Capability
from recon_assets.engines.protocol import Field, Selection
from recon_assets.engines.registry import engine_of, open_table
from recon_assets.ledger import outages, schema
from recon_assets.ledger.cases import Classification
from recon_assets.ledger.outages import Health
from recon_assets.ledger.runs import Status, of_the_whole_table
from recon_assets.spec import names
from recon_assets.spec.control import Migrations
from recon_assets.spec.environment import expand
from recon_assets.spec.models import Spec
from recon_assets.spec.request import Endpoint
from recon_assets.support import clock
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import DeliveryError, InconclusiveError, InputError, LedgerError

# The slot is read as JSON, since its columns depend on the version of PostgreSQL.
_SLOTS = """
    SELECT slot_name::text AS name, (to_jsonb(s) || coalesce(to_jsonb(t), '{}'))::text AS state
    FROM pg_replication_slots s LEFT JOIN pg_stat_replication_slots t USING (slot_name)
"""
_REBALANCING = 409
_BATCH_BYTES = 1 << 20


def watch_connector(state: State, spec: Spec, target: str, notes: list[Diagnostic]) -> None:
    """Check the health of the target's connector, and record outages. Problems go to `notes`."""
    connector = spec.targets[target].connector
    probes: dict[str, Callable[[], outages.Health]] = {}
    if slot := connector.slot:
        probes[f"the slot {slot}"] = partial(_slot_health, state, spec.source.resource, slot)
    if status := connector.status:
        probes["Kafka Connect"] = lambda: _connect_health(expand(status, "The connector's status"))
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
            found += _migration_causes(history, _database(state, history.resource))
    return found


def deleted_in_an_outage(state: State, spec: Spec, target: str) -> datetime | None:
    """Return the start of an ongoing outage, if the deletes behind new phantoms fall within it.

    A deleted row leaves no timestamp. But the last whole-table run would have found any earlier
    delete. So if the outage began before that run ended, every new phantom was deleted during the
    outage.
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
    """Return a resource's primary server. These short queries bypass the connection limit."""
    return state.project.resources[resource].endpoint(resource, state.project.folder, primary=True)


@contextmanager
def _errors_as_notes(what: str, notes: list[Diagnostic]) -> Iterator[None]:
    """Turn an error in reading a cause into a note, so that the investigation goes on."""
    try:
        yield
    except LedgerError:
        raise
    except (InconclusiveError, InputError) as error:
        notes.append(Diagnostic("cause_unread", f"Cannot check {what}. {error}"))


def slot_health(source: Endpoint, slot: str) -> Health:
    """Return the health of a connector, from its PostgreSQL replication slot."""
    if not engine_of(source).can(Capability.REPLICATION):
        raise InputError(f"The slot {slot!r} needs a source on PostgreSQL.")
    catalog = replace(source, table=None, where=None, query=_SLOTS)
    states = {row[0]: row[1] for row in _read_rows(catalog, ["name", "state"])}
    if slot not in states:
        return Health(f"there is no slot {slot}", only_if_known=True)
    state = json.loads(states[slot] or "{}")
    if state.get("wal_status") == "lost":
        return Health(f"the slot {slot} lost its log")
    if not state["active"]:
        since = state.get("inactive_since")  # from PostgreSQL 17 on
        return Health(f"the slot {slot} was inactive", since and datetime.fromisoformat(since))
    return Health(progress=state.get("total_txns"))


def _connect_health(url: str) -> Health:
    """Return the health of a connector, from Kafka Connect's `/connectors/NAME/status` at `url`."""
    try:
        status = web.request("GET", url).json()
        states = [part["state"] for part in (status["connector"], *status["tasks"])]
    except DeliveryError as error:
        if error.status in (0, 404, _REBALANCING) or error.status >= 500:
            return Health(f"Kafka Connect at {error}", only_if_known=True)
        raise InputError(f"Kafka Connect refuses the request: {error}.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(
            "The connector's `status` does not answer as Kafka Connect does."
        ) from None
    faults = [state for state in states if state != "RUNNING"] or (
        ["without tasks"] if len(states) < 2 else []
    )
    return Health(f"the connector was {faults[0]}" if faults else None)


def _migration_causes(history: Migrations, database: Endpoint) -> list[Cause]:
    """Return a cause for each migration in a history table."""
    read = _flyway if history.tool == "flyway" else _liquibase
    table = history.table or ("flyway_schema_history" if read is _flyway else "databasechangelog")
    try:
        return read(replace(database, table=table), ZoneInfo(history.timezone))
    except (ValueError, OverflowError):
        raise InputError(f"{table} does not hold times as {history.tool} writes them.") from None


def _flyway(table: Endpoint, zone: ZoneInfo) -> list[Cause]:
    """Return a cause for each Flyway migration, extended by its duration in both directions.

    `installed_on` is the migration's start where DDL is transactional, and otherwise its end.
    """
    causes = []
    for script, at, took in _read_rows(table, ["script", "installed_on", "execution_time"]):
        moment, length = _instant(at, zone), timedelta(milliseconds=int(took or 0))
        causes.append(_cause(moment - length, moment + length, f"Flyway ran {script}"))
    return causes


def _liquibase(table: Endpoint, zone: ZoneInfo) -> list[Cause]:
    """Return a cause for each Liquibase deployment.

    Liquibase records only when each changeset ended. So a deployment is taken to last from the end
    of its first changeset to the end of its last.
    """
    ends = defaultdict(list)
    for name, deployment, at in _read_rows(table, ["id", "deployment_id", "dateexecuted"]):
        ends[deployment or name].append(_instant(at, zone))
    return [
        _cause(min(all_), max(all_), f"Liquibase deployed {name}") for name, all_ in ends.items()
    ]


def _cause(start: datetime, end: datetime, what: str) -> Cause:
    return Cause(Classification.SCHEMA_MIGRATION, start, end, what)


def _instant(text: str | None, zone: ZoneInfo) -> datetime:
    moment = datetime.fromisoformat(text or "")
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def _read_rows(endpoint: Endpoint, wanted: Sequence[str]) -> list[tuple[str | None, ...]]:
    """Read the wanted columns of a small table into memory, as text."""
    with closing(open_table(engine_of(endpoint), endpoint)) as table:
        columns = {column.name: column for column in table.columns}
        fields = []
        for name in wanted:
            if len(found := names.matches(name, columns)) != 1:
                raise InputError(f"{table.label} has no column {name!r}.")
            fields.append(Field(columns[found[0]], own_type(columns[found[0]].type)))
        selection = Selection(tuple(fields), 1)
        return [
            row
            for batch in table.reader(selection).scan(selection.columns, _BATCH_BYTES)
            for row in zip(
                *(values.show(batch.cells(n), f.common).to_pylist() for n, f in enumerate(fields)),
                strict=True,
            )
        ]
