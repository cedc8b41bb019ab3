"""A reader's account of what it left unread, guessed or could not prove.

`compare/plan/accounts.py` turns it into the problems and notes that bear on the verdict.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from recon_assets.support.diagnostics import Diagnostic

Row = tuple[str, ...]

_NUMBER_OR_DATE = re.compile(r"(?i)[\W_]*[0-9]([0-9\W]|[et](?=[-+0-9]))*(z|utc|[ap]m)?\W*")


def is_number_or_date(cell: str) -> bool:
    """Whether a cell looks like a number or a date, which column names rarely do."""
    return len(cell) < 100 and bool(_NUMBER_OR_DATE.fullmatch(cell))


@dataclass(frozen=True)
class Heading:
    """How the first rows of a side's CSV files or sheets were read: as header, titles or data.

    Nothing in these formats marks a row as a header, so the choice may be a guess.
    """

    columns: tuple[str, ...]  # stored in the files, in order; partition columns are not listed
    is_positional: bool = False  # there is no header, so columns are paired by position
    # Whether the user said where the header is, or it is plainly unlike the rows under it.
    is_evident: bool = True
    headers: tuple[Row, ...] = ()  # the row that was guessed to be the header, for each file
    titles: tuple[Row, ...] = ()  # the rows above the headers
    titles_like_data: tuple[Row, ...] = ()  # the titles that look like data rows


@dataclass(frozen=True)
class Account:
    """What a reader left unread or guessed, and which columns may not be fetched exactly."""

    # Data of the table that is not read. Any entry means no verdict.
    unread: tuple[Diagnostic, ...] = ()
    # By column, why its values may not be fetched exactly. Any entry means no verdict.
    unproven: Mapping[str, str] = field(default_factory=dict)
    # What was detected or assumed, such as an encoding or a sheet. The result repeats each.
    guessed: tuple[Diagnostic, ...] = ()
    notes: tuple[Diagnostic, ...] = ()
    # Rows that were taken for a header or a title. If they may be data, both sides must agree.
    heading: Heading | None = None

    def to_json(self) -> dict[str, list[str]]:
        return {
            "unread": [one.message for one in self.unread],
            "unproven": list(self.unproven),
            "guessed": [one.message for one in self.guessed],
        }
