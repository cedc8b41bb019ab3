"""Identifies a table behind SQLAlchemy as Recon's own reader of that database would.

The database is asked, since an engine's URL need not say where it leads.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import sqlalchemy as sa

from recon_assets.engines.sql.clauses import quoted
from recon_assets.engines.sql.generic.routes import raw_sql
from recon_assets.engines.table_ids import POSTGRESQL_DATABASE, file_id, running_mysql_id

_IN_POSTGRESQL = sa.text(f"""
    SELECT {POSTGRESQL_DATABASE}, n.nspname
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = pg_catalog.to_regclass(:name)
""")


def table_id(connection: sa.Connection, table: sa.TableClause) -> Hashable:
    """Return what `Table.table_id` does, or None for a dialect that cannot say."""
    find = _FINDERS.get(connection.dialect.name)
    return find(connection, table.schema, table.name) if find else None


def _in_postgresql(connection: sa.Connection, schema: str | None, name: str) -> Hashable:
    """Each session's temporary tables are in a schema of their own."""
    found = connection.execute(_IN_POSTGRESQL, {"name": _qualified('"', schema, name)}).first()
    return found and (found[0], _qualified('"', found[1], name))


def _in_mysql(connection: sa.Connection, schema: str | None, name: str) -> Hashable:
    def run(sql: str) -> Sequence[Any]:
        return connection.execute(raw_sql(sql)).all()

    [(current, version)] = run("SELECT DATABASE(), VERSION()")
    table = _qualified("`", schema or current, name)
    if str(run(f"SHOW CREATE TABLE {table}")[0][1]).startswith("CREATE TEMPORARY"):
        return None
    server = running_mysql_id(run, is_mariadb="MariaDB" in version)
    return server and (server, table)


def _in_sqlite(connection: sa.Connection, schema: str | None, name: str) -> Hashable:
    listed = sa.text("SELECT file FROM pragma_database_list WHERE name = :schema")
    file = file_id(connection.scalar(listed, {"schema": schema or "main"}))
    return file and (file, name)


def _qualified(mark: str, *names: str | None) -> str:
    return ".".join(quoted(name, mark) for name in names if name)


_FINDERS = {
    "postgresql": _in_postgresql,
    "sqlite": _in_sqlite,
    **dict.fromkeys(("mysql", "mariadb"), _in_mysql),
}
