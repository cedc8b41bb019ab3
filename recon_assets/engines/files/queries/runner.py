"""Runs a query over spooled rows, in a DuckDB that can read nothing else and can write nothing."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from recon_assets.engines.catalog import subquery
from recon_assets.engines.files.queries.input import BATCH_BYTES, Input
from recon_assets.engines.files.queries.spool import Spool
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.sql.duckdb.borrowed import session_of
from recon_assets.engines.sql.duckdb.session import identifier, literal, reason
from recon_assets.engines.sql.duckdb.table import DuckTable
from recon_assets.spec import names
from recon_assets.spec.request import Endpoint
from recon_assets.support import pulse
from recon_assets.support.errors import InputError

TABLE = "file"
_MEMORY_MB = 128
_SETTINGS: dict[str, Any] = {
    "arrow_lossless_conversion": True,
    "arrow_large_buffer_size": True,
    "autoinstall_known_extensions": False,
    "memory_limit": f"{_MEMORY_MB}MB",
    "threads": 1,  # so that the order of rows, and with it a sum of floats, is always the same
}
_CONFINED = """
    SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false;
    SET enable_external_access = false; SET lock_configuration = true
"""
# By how DuckDB's message starts, since an error in the middle of a result loses its class.
_ADVICE = {
    "Catalog Error": f"The table is named `{TABLE}`.",
    "Permission Error": f"It can read only the table `{TABLE}`.",
    "Binder Error": "The columns are: {columns}. CSV and xlsx cells are text until cast.",
    "Out of Memory Error": f"It may hold {_MEMORY_MB} MB. Simplify it, or run it in DuckDB.",
}


def check_query(query: str, label: str) -> None:
    """Refuse anything but one SELECT."""
    with _errors(label, ()), closing(duckdb.connect(config=_SETTINGS)) as connection:
        kinds = [one.type for one in connection.execute(_CONFINED).extract_statements(query)]
    if kinds != [duckdb.StatementType.SELECT]:
        raise InputError(f"The query over {label} must be one SELECT.")


def run_query(
    query: str, rows: Input, table_names: Iterable[str], result: Spool
) -> tuple[Sequence[Column], int]:
    """Spool the query's result. Return its columns, and a hash that changes when its rows do."""
    with _errors(rows.label, rows.schema.names), ExitStack() as stack:
        spill = {"temp_directory": stack.enter_context(TemporaryDirectory(prefix="recon-"))}
        connection = stack.enter_context(closing(duckdb.connect(config=_SETTINGS | spill)))
        connection.execute(_CONFINED).register("recon_rows", rows)
        selected = ", ".join(_selected(name, name in rows.unfit) for name in rows.schema.names)
        for name in map(identifier, table_names):
            connection.execute(
                f"CREATE OR REPLACE VIEW {name} AS SELECT {selected} FROM recon_rows"
            )
        connection.sql(f"FROM {subquery(query)}")  # called for its error message
        # The DuckDB engine knows how to fetch each type of the result with no loss.
        session = stack.enter_context(closing(session_of(connection)[0].open()))
        table = DuckTable(session, Endpoint("", query=query), None)
        scan = table.statements([Field(column, column.type) for column in table.columns])["scan"]
        hashed = connection.sql(f"SELECT *, hash(recon_row) FROM ({scan}) recon_row")
        batch_rows, total = 1 + BATCH_BYTES // max(64, rows.row_bytes), 0
        for batch in stack.enter_context(hashed.to_arrow_reader(batch_rows)):
            pulse.beat()
            *arrays, hashes = batch.columns
            result.add(pa.record_batch(arrays, [column.name for column in table.columns]))
            total += int(hashes.to_numpy().sum())
        return table.columns, total % 2**64


def _selected(name: str, is_unfit: bool) -> str:
    """Return a column's SQL. One that SQL cannot hold is an error, if the query uses it."""
    message = f"no SQL type holds every value of {name!r} exactly. Leave it out of the query"
    return (
        f"error({literal(message)})::TEXT AS {identifier(name)}" if is_unfit else identifier(name)
    )


@contextmanager
def _errors(label: str, columns: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        said, listed = reason(error), names.listed(columns)
        kind, _, details = said.partition(": ")
        advice = _ADVICE.get(kind, "").format(columns=listed)
        raise InputError(
            f"The query over {label} failed: {said}. {advice}".rstrip(),
            quoting=[details or said, listed],
        ) from None
