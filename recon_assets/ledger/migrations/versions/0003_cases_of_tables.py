"""The table of a case, the settings that it was read under, and the channels of an alert."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_REFUSE_IN_SQLITE = "BEGIN SELECT raise(ABORT, 'the history in the ledger cannot be changed'); END"
_REFUSE_IN_POSTGRESQL = "EXECUTE FUNCTION recon_refuse()"
_KEEP_THE_TABLE = "CREATE TRIGGER break_investigations_table BEFORE UPDATE ON break_investigations"
_ROLES = """
    SELECT DISTINCT right_.grantee::regrole::text
    FROM pg_class, aclexplode(relacl) AS right_
    WHERE pg_class.oid = 'case_events'::regclass AND right_.privilege_type = 'INSERT'
      AND right_.grantee NOT IN (0, relowner)
"""


def upgrade() -> None:
    op.add_column("break_investigations", sa.Column("table_name", sa.Text()))
    op.create_index(
        "unresolved_cases_by_table",
        "break_investigations",
        ["pipeline_name", "table_name", "break_id"],
        sqlite_where=sa.text("resolved_at IS NULL AND table_name IS NOT NULL"),
        postgresql_where=sa.text("resolved_at IS NULL AND table_name IS NOT NULL"),
    )
    op.add_column("alerts", sa.Column("channels", sa.JSON()))
    op.create_index("alerts_by_key", "alerts", ["dedup_key"])
    op.create_table(
        "table_settings",
        sa.Column("pipeline_name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("target", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("table_name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("spec_hash", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("pipeline_name", "target", "table_name", "spec_hash"),
    )
    if op.get_bind().dialect.name == "sqlite":
        _guard_sqlite()
    else:
        _guard_postgresql()
        _grant()


def _guard_sqlite() -> None:
    op.execute(f"{_KEEP_THE_TABLE} WHEN NEW.table_name IS NOT OLD.table_name {_REFUSE_IN_SQLITE}")
    for name, event in (("final", "UPDATE"), ("kept", "DELETE")):
        op.execute(
            f"CREATE TRIGGER table_settings_{name} BEFORE {event} ON table_settings "
            f"{_REFUSE_IN_SQLITE}"
        )


def _guard_postgresql() -> None:
    op.execute(
        f"{_KEEP_THE_TABLE} FOR EACH ROW WHEN (NEW.table_name IS DISTINCT FROM OLD.table_name) "
        f"{_REFUSE_IN_POSTGRESQL}"
    )
    op.execute(
        "CREATE TRIGGER table_settings_kept BEFORE UPDATE OR DELETE OR TRUNCATE ON table_settings "
        f"{_REFUSE_IN_POSTGRESQL}"
    )


def _grant() -> None:
    """Let the roles that Recon runs as use the new table."""
    connection = op.get_bind()
    for role in connection.scalars(sa.text(_ROLES)).all():
        connection.exec_driver_sql(
            f"GRANT SELECT, INSERT ON table_settings TO {role}",
            execution_options={"no_parameters": True},
        )
