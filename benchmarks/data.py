"""The payments table: nine columns, and a copy whose amount differs on scattered rows."""

from pathlib import Path
from urllib.parse import urlparse

import adbc_driver_postgresql.dbapi as adbc
import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pymysql

BREAKS = 100
_TABLE = """
    CREATE UNLOGGED TABLE payments (
        payment_id bigint, amount numeric(18, 2), currency varchar(3), debtor_iban varchar(34),
        creditor_iban varchar(34), status varchar(16), reference varchar(140), value_date date,
        updated_at timestamp)
"""
_ROWS = """
    INSERT INTO payments
    SELECT n, (n * 104729 % 100000000 + (n % {spacing} = {planted})::int) / 100.0,
           substr('SARUSDEURGBP', 1 + 3 * (n % 4)::int, 3),
           'SA' || to_char(n * 982451653 % 1e13::int8, 'FM' || repeat('0', 22)),
           'DE' || to_char(n * 15485863 % 1e13::int8, 'FM' || repeat('0', 20)),
           split_part('SETTLED PENDING REJECTED', ' ', 1 + (n % 3)::int),
           CASE WHEN n % 10 > 0 THEN concat('invoice ', n) END,
           at::date, at
    FROM generate_series(1::int8, {rows}) AS n,
         LATERAL (SELECT timestamp '2026-01-01' + n * interval '4320011 microseconds') AS t (at)
"""


def in_postgresql(server: str, database: str, rows: int, *, broken: bool) -> str:
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database}")
    with psycopg.connect(url := f"{server}/{database}", autocommit=True) as connection:
        connection.execute(_TABLE)
        connection.execute(
            _ROWS.format(rows=rows, spacing=rows // BREAKS, planted=11 if broken else -1)
        )
        connection.execute("ALTER TABLE payments ADD PRIMARY KEY (payment_id)")
        connection.execute("VACUUM ANALYZE payments")
    return url


def to_parquet(url: str, path: Path) -> Path:
    with adbc.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM payments ORDER BY payment_id")
        table = cursor.fetch_arrow_table()
    amounts = [chunk.storage.cast(pa.decimal128(18, 2)) for chunk in table["amount"].chunks]
    pq.write_table(table.set_column(1, "amount", pa.chunked_array(amounts)), path, 122_880)
    return path


def in_mysql(server: str, parquet: Path, csv: Path) -> str:
    """The rows of a Parquet file, loaded by way of a CSV file."""
    duckdb.sql(f"COPY (FROM '{parquet}') TO '{csv}' (HEADER false, NULLSTR '\\N')")
    url = urlparse(server)
    with (
        pymysql.connect(
            host=url.hostname, port=url.port, user="root", local_infile=True
        ) as database,
        database.cursor() as cursor,
    ):
        for statement in (
            "SET GLOBAL local_infile = 1, GLOBAL innodb_buffer_pool_size = 1073741824",
            "CREATE DATABASE target CHARACTER SET utf8mb4",
            "USE target",
            _TABLE.replace("UNLOGGED ", "").replace(
                "timestamp)", "datetime(6), PRIMARY KEY (payment_id))"
            ),
            f"LOAD DATA LOCAL INFILE '{csv}' INTO TABLE payments FIELDS TERMINATED BY ','",
            "COMMIT",
        ):
            cursor.execute(statement)
    return f"{server}/target"
