"""The first tables, and the triggers that keep their history as it was written."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_INSTANT = sa.DateTime(timezone=True)
_FIXED_IN_A_CASE = "run_id pipeline_name target entity_id identity detected_at sla_deadline"
# The rows that may not be changed. None may be deleted.
_FINAL = {
    "recon_runs": "OLD.status != 'RUNNING'",
    "break_investigations": " OR ".join(
        [
            "OLD.resolved_at IS NOT NULL",
            "OLD.replay_attempted AND NOT NEW.replay_attempted",
            *(f"NEW.{name} {{differs}} OLD.{name}" for name in _FIXED_IN_A_CASE.split()),
        ]
    ),
    **dict.fromkeys(
        ("case_events", "audit_log", "spec_versions", "evidence_bundles", "evidence_uploads"),
        "true",
    ),
}
_REFUSAL = "'the history in the ledger cannot be changed'"


def upgrade() -> None:
    _create_tables()
    if op.get_bind().dialect.name == "sqlite":
        _guard_sqlite()
    else:
        _guard_postgresql()


def _guard_sqlite() -> None:
    refuse = f"BEGIN SELECT raise(ABORT, {_REFUSAL}); END"
    for table, final in _FINAL.items():
        when = final.format(differs="IS NOT")
        op.execute(f"CREATE TRIGGER {table}_final BEFORE UPDATE ON {table} WHEN {when} {refuse}")
        op.execute(f"CREATE TRIGGER {table}_kept BEFORE DELETE ON {table} {refuse}")


def _guard_postgresql() -> None:
    op.execute(
        "CREATE FUNCTION recon_refuse() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE EXCEPTION {_REFUSAL}; END $$"
    )
    refuse = "EXECUTE FUNCTION recon_refuse()"
    for table, final in _FINAL.items():
        when = f"FOR EACH ROW WHEN ({final.format(differs='IS DISTINCT FROM')})"
        op.execute(f"CREATE TRIGGER {table}_final BEFORE UPDATE ON {table} {when} {refuse}")
        op.execute(f"CREATE TRIGGER {table}_kept BEFORE DELETE OR TRUNCATE ON {table} {refuse}")


def _create_tables() -> None:
    op.create_table(
        "alerted_cases",
        sa.Column("break_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("alert_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("break_id", "kind"),
    )
    op.create_index("cases_by_alert", "alerted_cases", ["alert_id"])
    op.create_table(
        "alerts",
        sa.Column("alert_id", _SERIAL, nullable=False),
        sa.Column("pipeline_name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text()),
        sa.Column("dedup_key", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("raised_at", _INSTANT, nullable=False),
        sa.Column("resolved_at", _INSTANT),
        sa.PrimaryKeyConstraint("alert_id"),
    )
    op.create_index("alerts_by_subject", "alerts", ["pipeline_name", "kind", "subject"])
    op.create_table(
        "audit_log",
        sa.Column("sequence", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("entry", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sequence"),
    )
    op.create_table(
        "case_events",
        sa.Column("event_id", _SERIAL, nullable=False),
        sa.Column("break_id", sa.BigInteger(), nullable=False),
        sa.Column("at", _INSTANT, nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("note", sa.Text()),
        sa.PrimaryKeyConstraint("event_id"),
    )
    op.create_index("events_by_case", "case_events", ["break_id"])
    op.create_table(
        "checkpoints",
        sa.Column("job_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("range_number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("source_rows", sa.BigInteger(), nullable=False),
        sa.Column("target_rows", sa.BigInteger(), nullable=False),
        sa.Column("snapshots", sa.Text(), nullable=False),
        sa.Column("finished_at", _INSTANT, nullable=False),
        sa.Column("digests", sa.LargeBinary(), nullable=False),
        sa.Column("findings", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("job_id", "range_number"),
    )
    op.create_table(
        "connector_sightings",
        sa.Column("pipeline_name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("target", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("origin", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("last_up_at", _INSTANT, nullable=False),
        sa.Column("progress", sa.BigInteger()),
        sa.PrimaryKeyConstraint("pipeline_name", "target", "origin"),
    )
    op.create_table(
        "data_keys",
        sa.Column("key_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("wrapped", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key_id"),
    )
    op.create_table(
        "dead_letters",
        sa.Column("job_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("range_number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("lower_bound", sa.Text()),
        sa.Column("upper_bound", sa.Text()),
        sa.Column("error", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("failed_at", _INSTANT, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "range_number"),
    )
    op.create_table(
        "evidence_uploads",
        sa.Column("location", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("pipeline_name", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("versions", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("location"),
    )
    op.create_table(
        "jobs",
        sa.Column("pipeline_name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("slot", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("target", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("plan", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", _INSTANT, nullable=False),
        sa.PrimaryKeyConstraint("pipeline_name", "slot", "target"),
    )
    op.create_table(
        "outages",
        sa.Column("outage_id", _SERIAL, nullable=False),
        sa.Column("pipeline_name", sa.Text(), nullable=False),
        sa.Column("target", sa.Text()),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("started_at", _INSTANT, nullable=False),
        sa.Column("ended_at", _INSTANT),
        sa.Column("note", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("outage_id"),
    )
    op.create_table(
        "outbox",
        sa.Column("message_id", _SERIAL, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("message", sa.JSON(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("next_attempt_at", _INSTANT, nullable=False),
        sa.Column("delivered_at", _INSTANT),
        sa.Column("last_error", sa.Text()),
        sa.PrimaryKeyConstraint("message_id"),
    )
    op.create_index("messages_by_delivery", "outbox", ["delivered_at"])
    op.create_index("messages_by_thread", "outbox", ["thread"])
    op.create_table(
        "recon_runs",
        sa.Column("run_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("pipeline_name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("period", sa.Text(), nullable=False),
        sa.Column("launched_by", sa.Text(), nullable=False),
        sa.Column("window_start", _INSTANT),
        sa.Column("window_end", _INSTANT, nullable=False),
        sa.Column("scheduled_at", _INSTANT),
        sa.Column("started_at", _INSTANT, nullable=False),
        sa.Column("completed_at", _INSTANT),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text()),
        sa.Column("source_row_count", sa.BigInteger()),
        sa.Column("downstream_row_count", sa.BigInteger()),
        sa.Column("break_count", sa.BigInteger()),
        sa.Column("result_hash", sa.Text()),
        sa.Column("result_object", sa.Text()),
        sa.Column("skip_reason", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("targets", sa.JSON()),
        sa.CheckConstraint(
            "status != 'SKIPPED' OR coalesce(trim(skip_reason), '') != ''",
            name="skip_needs_a_reason",
        ),
        sa.PrimaryKeyConstraint("run_id"),
    )
    op.create_index("runs_by_period", "recon_runs", ["pipeline_name", "kind", "period"])
    op.create_index("runs_by_status", "recon_runs", ["status", "started_at"])
    op.create_table(
        "spec_versions",
        sa.Column("version_id", _SERIAL, nullable=False),
        sa.Column("pipeline_name", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("seen_at", _INSTANT, nullable=False),
        sa.PrimaryKeyConstraint("version_id"),
    )
    op.create_table(
        "stream_batches",
        sa.Column("batch_id", _SERIAL, nullable=False),
        sa.Column("pipeline_name", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("at", _INSTANT, nullable=False),
        sa.Column("offsets", sa.JSON(), nullable=False),
        sa.Column("counts", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("batch_id"),
    )
    op.create_table(
        "break_investigations",
        sa.Column("break_id", _SERIAL, nullable=False),
        sa.Column("run_id", sa.Text()),
        sa.Column("pipeline_name", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("entity_id", sa.Text(), nullable=False),
        sa.Column("break_type", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("identity", sa.LargeBinary(), nullable=False),
        sa.Column("entity_key", sa.LargeBinary(), nullable=False),
        sa.Column("sealed", sa.Boolean(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("window_start", _INSTANT),
        sa.Column("window_end", _INSTANT),
        sa.Column("changed_at", _INSTANT),
        sa.Column("quiet", sa.Boolean(), nullable=False),
        sa.Column("detected_at", _INSTANT, nullable=False),
        sa.Column("sla_deadline", _INSTANT, nullable=False),
        sa.Column("warn_at", _INSTANT, nullable=False),
        sa.Column("review_at", _INSTANT),
        sa.Column("classified_at", _INSTANT),
        sa.Column("auto_classified", sa.Boolean(), nullable=False),
        sa.Column("classification", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("replay_attempted", sa.Boolean(), nullable=False),
        sa.Column("resolved_at", _INSTANT),
        sa.Column("resolution_type", sa.Text()),
        sa.Column("resolved_by", sa.Text()),
        sa.ForeignKeyConstraint(["run_id"], ["recon_runs.run_id"]),
        sa.PrimaryKeyConstraint("break_id"),
    )
    op.create_index("cases_by_identity", "break_investigations", ["identity"])
    op.create_index(
        "unresolved_cases",
        "break_investigations",
        ["pipeline_name", "break_id"],
        sqlite_where=sa.text("resolved_at IS NULL"),
        postgresql_where=sa.text("resolved_at IS NULL"),
    )
    op.create_table(
        "evidence_bundles",
        sa.Column("pipeline_name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("sequence", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("manifest_hash", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["recon_runs.run_id"]),
        sa.PrimaryKeyConstraint("pipeline_name", "sequence"),
    )
    op.create_index("bundles_by_run", "evidence_bundles", ["run_id"])
