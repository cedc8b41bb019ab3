"""Finds out whether a server lists every table to this user, or only those that are granted.

The server is asked, and no grant is parsed, so roles, wildcards and revokes count as they do for
it. A user who is told that a made-up table does not exist would be told of any that does.
"""

import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from recon_assets.support.errors import ReadError, RetryableReadError

Run = Callable[[str], Sequence[Sequence[Any]]]  # gives the rows of a statement
HiddenIn = Callable[[Run, str], str | None]

CANNOT_TELL = (
    "the server may list only the tables that this user has a right to, and does not say whether "
    "there are more"
)
_NO_SUCH_TABLE = re.compile(r"\W*1146\b")  # MySQL's code, with which a driver's message starts


def made_up_name() -> str:
    """Return a name that no table has, and that no grant names but one for all tables."""
    return f"{uuid.uuid4().hex}_recon"


def hidden_in_mysql(run: Run, database: str) -> str | None:
    """Say why MySQL may hide tables of a database, whose name is given in quotes."""

    def is_told_of_any_table(statement: str) -> bool:
        try:
            run(f"{statement} {database}.`{made_up_name()}`")
        except RetryableReadError:
            raise
        except ReadError as error:
            return bool(_NO_SUCH_TABLE.match(error.state or error.reason))
        return False

    if is_told_of_any_table("SELECT 1 FROM"):
        return None
    # Any other privilege on all tables lists them too. MariaDB also answers for GRANT OPTION alone,
    # which lists none.
    if is_told_of_any_table("SHOW CREATE TABLE") and "GRANT OPTION" not in str(run("SHOW GRANTS")):
        return None
    return (
        "MySQL lists only the tables that a user has a privilege on, and this user lacks SELECT "
        f"on {database}.*"
    )


def hidden_in_clickhouse(run: Run, database: str) -> str | None:
    """Say why ClickHouse may hide tables of a database, whose name is given in quotes."""
    try:
        [(is_granted,)] = run(f"CHECK GRANT SHOW TABLES ON {database}.*")
    except RetryableReadError:
        raise
    except ReadError:  # an older server has no such statement
        return CANNOT_TELL
    if is_granted:
        return None
    return (
        "ClickHouse lists only the tables that a user has a privilege on, and this user lacks "
        f"SHOW TABLES on {database}.*"
    )
