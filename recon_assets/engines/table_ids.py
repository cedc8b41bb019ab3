"""Builds ids that are the same by every route to a database, and that no copy of it shares.

Recon's own readers and SQLAlchemy's give the same ids, so either can be on each side.
"""

from collections.abc import Hashable
from pathlib import Path

from recon_assets.engines.grants import Run

# A standby or a restored backup has its original's system identifier, but not its start time.
POSTGRESQL_DATABASE = "extract(epoch FROM pg_postmaster_start_time()) || current_database()"


def file_id(path: Path | str | None) -> Hashable:
    """Return the device and inode of a database's file, or None if it has no file."""
    try:
        status = Path(path).stat() if path else None
    except OSError:  # a file that is open can have been removed
        return None
    return status and (status.st_dev, status.st_ino)


def mysql_server_id(run: Run, *, is_mariadb: bool) -> str:
    """Return `server_uuid`, or for MariaDB, which has none, the host, port and data folder."""
    parts = "@@hostname, @@port, @@datadir" if is_mariadb else "@@server_uuid"
    return " ".join(map(str, run(f"SELECT {parts}")[0]))


def running_mysql_id(run: Run, *, is_mariadb: bool) -> str | None:
    """Return the server's id with its start time, since a clone can have the same id."""
    schema = "information_schema" if is_mariadb else "performance_schema"
    started = run(
        f"SELECT UNIX_TIMESTAMP() - CAST(VARIABLE_VALUE AS SIGNED) FROM {schema}.global_status "
        "WHERE VARIABLE_NAME = 'Uptime'"
    )
    return f"{mysql_server_id(run, is_mariadb=is_mariadb)} {started[0][0]}" if started else None
