"""Read when schemas were being migrated, from the history tables of Flyway and Liquibase."""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from recon_assets.control.cases.classification import Cause
from recon_assets.control.cases.small_tables import read_rows
from recon_assets.ledger.cases import Classification
from recon_assets.spec.control import Migrations
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError


def migration_causes(history: Migrations, database: Endpoint) -> list[Cause]:
    """Return a cause for each migration in a history table."""
    read = _flyway if history.tool == "flyway" else _liquibase
    table = history.table or ("flyway_schema_history" if read is _flyway else "databasechangelog")
    try:
        return read(replace(database, table=table), ZoneInfo(history.timezone))
    except (ValueError, OverflowError):
        raise InputError(f"{table} does not hold times as {history.tool} writes them.") from None


def _flyway(table: Endpoint, zone: ZoneInfo) -> list[Cause]:
    """Read Flyway's history, allowing each migration's duration both before and after its time.

    `installed_on` is when the migration began where DDL is transactional, and otherwise its end.
    """
    causes = []
    for script, at, took in read_rows(table, ["script", "installed_on", "execution_time"]):
        moment, length = _instant(at, zone), timedelta(milliseconds=int(took or 0))
        causes.append(_cause(moment - length, moment + length, f"Flyway ran {script}"))
    return causes


def _liquibase(table: Endpoint, zone: ZoneInfo) -> list[Cause]:
    """Read Liquibase's history.

    It records only when each changeset ended, so a deployment runs from the end of its first
    changeset to the end of its last.
    """
    ends = defaultdict(list)
    for name, deployment, at in read_rows(table, ["id", "deployment_id", "dateexecuted"]):
        ends[deployment or name].append(_instant(at, zone))
    return [
        _cause(min(all_), max(all_), f"Liquibase deployed {name}") for name, all_ in ends.items()
    ]


def _cause(start: datetime, end: datetime, what: str) -> Cause:
    return Cause(Classification.SCHEMA_MIGRATION, start, end, what)


def _instant(text: str | None, zone: ZoneInfo) -> datetime:
    moment = datetime.fromisoformat(text or "")
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
