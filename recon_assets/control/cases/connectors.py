"""Check whether a connector is up, by its replication slot or by Kafka Connect's status API."""

import json
from dataclasses import replace
from datetime import datetime

from recon_assets.control.cases.small_tables import read_rows
from recon_assets.control.transport import web
from recon_assets.engines.engine import Capability
from recon_assets.engines.registry import engine_of
from recon_assets.ledger.outages import Health
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import DeliveryError, InputError

# As JSON, since each release of PostgreSQL has added columns.
_SLOTS = """
    SELECT slot_name::text AS name, (to_jsonb(s) || coalesce(to_jsonb(t), '{}'))::text AS state
    FROM pg_replication_slots s LEFT JOIN pg_stat_replication_slots t USING (slot_name)
"""
_REBALANCING = 409


def slot_health(source: Endpoint, slot: str) -> Health:
    """Return the health of a connector, from its PostgreSQL replication slot."""
    if not engine_of(source).can(Capability.REPLICATION):
        raise InputError(f"The slot {slot!r} needs a source on PostgreSQL.")
    catalog = replace(source, table=None, where=None, query=_SLOTS)
    states = {row[0]: row[1] for row in read_rows(catalog, ["name", "state"])}
    if slot not in states:
        return Health(f"there is no slot {slot}", only_if_known=True)
    state = json.loads(states[slot] or "{}")
    if state.get("wal_status") == "lost":
        return Health(f"the slot {slot} lost its log")
    if not state["active"]:
        since = state.get("inactive_since")  # from PostgreSQL 17 on
        return Health(f"the slot {slot} was inactive", since and datetime.fromisoformat(since))
    return Health(progress=state.get("total_txns"))


def connect_health(url: str) -> Health:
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
