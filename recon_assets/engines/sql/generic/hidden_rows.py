"""Runs each warehouse's checks for hidden rows on a connection that SQLAlchemy has made."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from recon_assets.engines.catalog import subquery


def check_no_rows_are_hidden(
    connection: sa.Connection, source: sa.TableClause | str, label: str
) -> None:
    """Give no verdict if the session can change the rows of a table, or of a query's text."""

    def ask(sql: str) -> Sequence[Sequence[Any]]:
        return connection.execute(sa.text(sql.replace(":", r"\:"))).all()

    if connection.dialect.name == "trino":
        from recon_assets.engines.sql.trino import check_session

        check_session(ask, label)
    elif connection.dialect.name in ("clickhouse", "clickhousedb"):
        from recon_assets.engines.sql import clickhouse_settings as settings

        names = connection.dialect.identifier_preparer
        relation = subquery(source) if isinstance(source, str) else names.format_table(source)
        settings.check_session(ask, label)
        settings.check_row_policies(ask, relation, label)
