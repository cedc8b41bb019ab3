"""Set up the PostgreSQL role that Recon runs as, which can add to history but not edit it."""

import sqlalchemy as sa

from recon_assets.engines.sql.clauses import quoted
from recon_assets.ledger import schema
from recon_assets.ledger.database import Ledger
from recon_assets.support.errors import InputError

# The rows that the role may update. In the other tables it can only add rows.
_UPDATABLE = {
    schema.runs: "status = 'RUNNING'",
    schema.cases: "resolved_at IS NULL",
    schema.alerts: "resolved_at IS NULL",
    schema.outbox: "delivered_at IS NULL",
    schema.outages: "ended_at IS NULL",
    schema.connector_sightings: "true",
}
_SCRATCH = schema.jobs, schema.checkpoints, schema.dead_letters  # caches, which it may delete
_IS_PRIVILEGED = sa.text("""
    SELECT rolsuper OR rolbypassrls OR rolcreaterole OR pg_has_role(
        pg_roles.oid, (SELECT relowner FROM pg_class WHERE oid = 'recon_runs'::regclass), 'MEMBER')
    FROM pg_roles WHERE rolname = :role
""")


def grant(ledger: Ledger, role: str) -> None:
    """Grant the role its rights, and create it with no login if needed. Run as the owner."""
    with ledger.writing() as connection:
        if connection.dialect.name != "postgresql":
            raise InputError("Only a ledger on PostgreSQL has roles.")
        privileged = connection.scalar(_IS_PRIVILEGED, {"role": role})
        if privileged:
            raise InputError(
                f"The role {role!r} could edit history: it owns the ledger, or has SUPERUSER, "
                "BYPASSRLS or CREATEROLE. Name a role with none of these."
            )
        name = quoted(role, '"')
        own_schema = quoted(connection.scalar(sa.select(sa.func.current_schema())) or "", '"')
        statements = [
            *([f"CREATE ROLE {name}"] if privileged is None else []),
            f"GRANT USAGE ON SCHEMA {own_schema} TO {name}",
            f"GRANT SELECT ON recon_version TO {name}",
            *(line for table in schema.metadata.sorted_tables for line in _rights(table, name)),
        ]
        for statement in statements:
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _rights(table: sa.Table, role: str) -> list[str]:
    policies = {"SELECT": "USING (true)", "INSERT": "WITH CHECK (true)"}
    if table in _UPDATABLE:
        policies["UPDATE"] = f"USING ({_UPDATABLE[table]}) WITH CHECK (true)"
    if table in _SCRATCH:
        policies["DELETE"] = "USING (true)"
    statements = [
        f"REVOKE ALL ON {table} FROM PUBLIC, {role}",
        f"GRANT {', '.join(policies)} ON {table} TO {role}",
        f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY",
    ]
    for command, rule in policies.items():
        statements += [
            f"DROP POLICY IF EXISTS recon_{command} ON {table}",
            f"CREATE POLICY recon_{command} ON {table} FOR {command} {rule}",
        ]
    if (serial := table.autoincrement_column) is not None:
        statements.append(f"GRANT USAGE ON SEQUENCE {table}_{serial.name}_seq TO {role}")
    return statements
