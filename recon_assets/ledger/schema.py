"""The ledger's tables. A change here needs a migration, and a test checks that the two agree."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

REVISION = "0003"


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A timestamp that is stored and read in UTC, since SQLite keeps no time zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))

    def result_processor(self, dialect: sa.Dialect, coltype: Any) -> Callable[[Any], Any] | None:
        """Convert each stored value once, since the cases of one run share their times."""
        convert = super().result_processor(dialect, coltype)
        return convert and lru_cache(convert)


metadata = sa.MetaData()


def _serial(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True)


def _key(name: str, type_: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, type_, primary_key=True, autoincrement=False)


def _required(name: str, type_: Any = sa.Text, *more: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, *more, nullable=False)


def _optional(name: str, type_: Any = sa.Text, *more: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, *more)


runs = sa.Table(
    "recon_runs",
    metadata,
    _key("run_id"),
    _required("pipeline_name"),
    _required("kind"),
    _required("period"),
    _required("launched_by"),
    _optional("window_start", UtcDateTime),
    _required("window_end", UtcDateTime),
    _optional("scheduled_at", UtcDateTime),
    _required("started_at", UtcDateTime),
    _optional("completed_at", UtcDateTime),
    _required("status"),
    _optional("outcome"),
    _optional("source_row_count", sa.BigInteger),
    _optional("downstream_row_count", sa.BigInteger),
    _optional("break_count", sa.BigInteger),
    _optional("result_hash"),
    _optional("result_object"),
    _optional("skip_reason"),
    _optional("error"),
    _optional("targets", sa.JSON),
    _optional("progress_at", UtcDateTime),  # set only while the run is comparing
    sa.CheckConstraint(
        "status != 'SKIPPED' OR coalesce(trim(skip_reason), '') != ''", name="skip_needs_a_reason"
    ),
    sa.Index("runs_by_period", "pipeline_name", "kind", "period"),
    sa.Index("runs_by_status", "status", "started_at"),
)

_UNRESOLVED = sa.text("resolved_at IS NULL")
_UNRESOLVED_IN_A_TABLE = sa.text("resolved_at IS NULL AND table_name IS NOT NULL")

cases = sa.Table(
    "break_investigations",
    metadata,
    _serial("break_id"),
    _optional("run_id", sa.Text, sa.ForeignKey(runs.c.run_id)),  # NULL if a stream found it
    _required("pipeline_name"),
    _required("target"),
    _required("entity_id"),
    _required("break_type"),
    _required("detail"),  # JSON: the key and the values, as they are shown
    _required("identity", sa.LargeBinary),
    _required("entity_key", sa.LargeBinary),
    _required("sealed", sa.Boolean),
    _required("fingerprint", sa.LargeBinary),
    _required("basis"),  # a hash of the tables, filters, key rules and mode of the finding run
    _optional("window_start", UtcDateTime),  # only in unkeyed modes, whose keys are per window
    _optional("window_end", UtcDateTime),
    _optional("changed_at", UtcDateTime),  # for a change with no row timestamp, such as a delete
    _required("quiet", sa.Boolean),  # raises no open-break alert
    _required("detected_at", UtcDateTime),
    _required("sla_deadline", UtcDateTime),
    _required("warn_at", UtcDateTime),
    _optional("review_at", UtcDateTime),
    _optional("classified_at", UtcDateTime),
    _required("auto_classified", sa.Boolean),
    _optional("classification"),
    _optional("reason"),
    _required("replay_attempted", sa.Boolean),
    _optional("resolved_at", UtcDateTime),
    _optional("resolution_type"),
    _optional("resolved_by"),
    _optional("table_name"),  # in the source; NULL for a spec of one table
    sa.Index("cases_by_identity", "identity"),
    sa.Index(
        "unresolved_cases",
        "pipeline_name",
        "break_id",
        sqlite_where=_UNRESOLVED,
        postgresql_where=_UNRESOLVED,
    ),
    sa.Index(
        "unresolved_cases_by_table",
        "pipeline_name",
        "table_name",
        "break_id",
        sqlite_where=_UNRESOLVED_IN_A_TABLE,
        postgresql_where=_UNRESOLVED_IN_A_TABLE,
    ),
)

# What each version of a database spec amounted to for a table, once that table had a case.
table_settings = sa.Table(
    "table_settings",
    metadata,
    _key("pipeline_name"),
    _key("target"),
    _key("table_name"),
    _key("spec_hash"),
    _required("settings", sa.JSON),
)

# The existing cases that a run found again. A case's own `run_id` is the run that found it first.
repeats = sa.Table("repeated_cases", metadata, _key("run_id"), _key("break_id", sa.BigInteger))

events = sa.Table(
    "case_events",
    metadata,
    _serial("event_id"),
    _required("break_id", sa.BigInteger),
    _required("at", UtcDateTime),
    _required("event"),
    _required("actor"),
    _optional("note"),
    sa.Index("events_by_case", "break_id"),
)

audit = sa.Table(
    "audit_log",
    metadata,
    _key("sequence", sa.BigInteger),
    _required("entry"),  # canonical JSON, which holds the hash of the entry before it
    _required("hash"),
)

specs = sa.Table(
    "spec_versions",
    metadata,
    _serial("version_id"),
    _required("pipeline_name"),
    _required("hash"),
    _required("seen_at", UtcDateTime),
)

bundles = sa.Table(
    "evidence_bundles",
    metadata,
    _key("pipeline_name"),
    _key("sequence", sa.BigInteger),
    _required("run_id", sa.Text, sa.ForeignKey(runs.c.run_id)),
    _required("name"),
    _required("manifest_hash"),
    sa.Index("bundles_by_run", "run_id"),
)

uploads = sa.Table(
    "evidence_uploads",
    metadata,
    _key("location"),
    _required("pipeline_name"),
    _required("name"),
    _required("versions", sa.JSON),
)

data_keys = sa.Table("data_keys", metadata, _key("key_id"), _required("wrapped", sa.LargeBinary))

outages = sa.Table(
    "outages",
    metadata,
    _serial("outage_id"),
    _required("pipeline_name"),
    _optional("target"),  # NULL for every target
    _required("origin"),
    _required("started_at", UtcDateTime),
    _optional("ended_at", UtcDateTime),
    _required("note"),
)

connector_sightings = sa.Table(
    "connector_sightings",
    metadata,
    _key("pipeline_name"),
    _key("target"),
    _key("origin"),
    _required("last_up_at", UtcDateTime),
    _optional("progress", sa.BigInteger),
)

stream_batches = sa.Table(
    "stream_batches",
    metadata,
    _serial("batch_id"),
    _required("pipeline_name"),
    _required("target"),
    _required("at", UtcDateTime),
    _required("offsets", sa.JSON),
    _required("counts", sa.JSON),
)

jobs = sa.Table(
    "jobs",
    metadata,
    _key("pipeline_name"),
    _key("slot"),
    _key("target"),
    _required("job_id"),
    _required("identity"),
    _required("plan", sa.LargeBinary),
    _required("created_at", UtcDateTime),
)

checkpoints = sa.Table(
    "checkpoints",
    metadata,
    _key("job_id"),
    _key("range_number", sa.BigInteger),
    _required("source_rows", sa.BigInteger),
    _required("target_rows", sa.BigInteger),
    _required("snapshots"),
    _required("finished_at", UtcDateTime),
    _required("digests", sa.LargeBinary),
    _optional("findings", sa.LargeBinary),
)

dead_letters = sa.Table(
    "dead_letters",
    metadata,
    _key("job_id"),
    _key("range_number", sa.BigInteger),
    _optional("lower_bound"),
    _optional("upper_bound"),
    _required("error"),
    _required("attempts", sa.Integer),
    _required("failed_at", UtcDateTime),
)

alerts = sa.Table(
    "alerts",
    metadata,
    _serial("alert_id"),
    _required("pipeline_name"),
    _required("kind"),
    _optional("subject"),  # such as a period or a run; NULL for an alert about cases
    _required("dedup_key"),  # alerts that have one cause share a key, and so page once
    _required("severity"),
    _required("summary"),
    _required("raised_at", UtcDateTime),
    _optional("resolved_at", UtcDateTime),
    _optional("channels", sa.JSON),  # NULL in alerts of earlier releases
    sa.Index("alerts_by_subject", "pipeline_name", "kind", "subject"),
    sa.Index("alerts_by_key", "dedup_key"),
)

alerted = sa.Table(
    "alerted_cases",
    metadata,
    _key("break_id", sa.BigInteger),
    _key("kind"),
    _required("alert_id", sa.BigInteger),
    sa.Index("cases_by_alert", "alert_id"),
)

outbox = sa.Table(
    "outbox",
    metadata,
    _serial("message_id"),
    _required("channel"),
    _required("thread"),  # the messages of one thread are delivered in order
    _required("message", sa.JSON),
    _required("attempts", sa.Integer),
    _required("next_attempt_at", UtcDateTime),
    _optional("delivered_at", UtcDateTime),
    _optional("last_error"),
    sa.Index("messages_by_thread", "thread"),
    sa.Index("messages_by_delivery", "delivered_at"),
)
