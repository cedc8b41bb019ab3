"""The tables of the speed benchmark. Each is made when a workload first needs it."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import duckdb
import psycopg

from benchmarks import data
from tests.servers import mysql, postgresql

TABLE, KEY = "payments", "payment_id"
REST = "currency, debtor_iban, creditor_iban, status, reference, value_date, updated_at"


class Tables:
    """Source and target are two databases, as a copy would be. Within one, a peer would join."""

    def __init__(self, folder: Path, servers: ExitStack, rows: int) -> None:
        self.folder, self.servers, self.rows = folder, servers, rows
        self.for_one_race = servers.enter_context(ExitStack())

    @cached_property
    def server(self) -> str:
        return self.servers.enter_context(postgresql.start(tls=False))

    @cached_property
    def source(self) -> str:
        return data.in_postgresql(self.server, "source", self.rows, broken=False)

    @cached_property
    def target(self) -> str:
        return data.in_postgresql(self.server, "target", self.rows, broken=True)

    @cached_property
    def twin(self) -> str:
        return data.in_postgresql(self.server, "twin", self.rows, broken=False)

    @cached_property
    def source_file(self) -> Path:
        return data.to_parquet(self.source, self.folder / "source.parquet")

    @cached_property
    def target_file(self) -> Path:
        return data.to_parquet(self.target, self.folder / "target.parquet")

    @cached_property
    def mariadb(self) -> str:
        server = self.servers.enter_context(mysql.start_mariadb(awkward=False))
        return data.in_mysql(server, self.target_file, self.folder / "payments.csv")

    @cached_property
    def duckdb_view(self) -> Path:
        """The peers read Parquet only through DuckDB, where reladiff knows no dates."""
        path = self.folder / "target.duckdb"
        with duckdb.connect(path, config={"storage_compatibility_version": "v1.0.0"}) as database:
            dated = "REPLACE (value_date::timestamp AS value_date)"
            database.execute(f"CREATE VIEW {TABLE} AS SELECT * {dated} FROM '{self.target_file}'")
            database.execute(f"CREATE VIEW plain AS FROM '{self.target_file}'")
        return path

    def derived(self, url: str, columns: str, *constraints: str, where: str = "true") -> None:
        """Make the table `derived` from the payments, in place of the last one."""
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("SET synchronize_seqscans TO off")  # or it may start half way
            connection.execute("DROP TABLE IF EXISTS derived")
            connection.execute(
                f"CREATE UNLOGGED TABLE derived AS SELECT {columns} FROM {TABLE} WHERE {where}"
            )
            for statement in (*constraints, "VACUUM ANALYZE derived"):
                connection.execute(statement)
