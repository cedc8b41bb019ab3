"""Asks a database how many rows meet each of many conditions, in few queries."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from recon_assets.engines.protocol import Table
from recon_assets.support.errors import InputError, ReadError, RetryableReadError

_CONDITIONS_A_QUERY = 50


class CountQuery(NamedTuple):
    """A query that counts the rows of the FROM clause `rows` that meet the condition `where`."""

    rows: str
    where: str


def answer(table: Table, questions: Iterable[CountQuery]) -> dict[CountQuery, int]:
    """Run the counts in the table's snapshot, in few queries. Leave out any that is refused."""
    by_rows = defaultdict(list)
    for question in dict.fromkeys(questions):
        by_rows[question.rows].append(question)
    found: dict[CountQuery, int] = {}
    for rows, asked in by_rows.items():
        for start in range(0, len(asked), _CONDITIONS_A_QUERY):
            some = asked[start : start + _CONDITIONS_A_QUERY]
            counts = ", ".join(f"count(CASE WHEN {one.where} THEN 1 END)" for one in some)
            any_of = " OR ".join(f"({one.where})" for one in some)
            try:
                [counted] = table.records(f"SELECT {counts} FROM {rows} WHERE {any_of}")
            except RetryableReadError:
                raise
            except (ReadError, InputError):  # such as a table that the user may not read
                break
            found.update(zip(some, counted, strict=True))
    return found
