"""A reader's account of what it left unread, guessed or could not prove.

`compare/plan/` turns the account into the problems and notes that affect the verdict.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from recon_assets.support.diagnostics import Diagnostic

TextRow = tuple[str, ...]

_NUMBER_OR_DATE = re.compile(r"(?i)[\W_]*[0-9]([0-9\W]|[et](?=[-+0-9]))*(z|utc|[ap]m)?\W*")


def is_number_or_date(cell: str) -> bool:
    """Whether a cell looks like a number or a date, which column names rarely do."""
    return len(cell) < 100 and bool(_NUMBER_OR_DATE.fullmatch(cell))


@dataclass(frozen=True)
class Heading:
    """How the first rows of a side's CSV files or sheets were read: as header, titles or data.

    Nothing in these formats marks a row as a header, so the choice may be a guess.
    """

    columns: tuple[str, ...]  # the stored columns in order, without partition columns
    is_positional: bool = False  # there is no header, so columns are paired by position
    # True if the user named the header's row, or if the header is plainly unlike the data.
    is_evident: bool = True
    headers: tuple[TextRow, ...] = ()  # the row that was guessed to be the header, for each file
    titles: tuple[TextRow, ...] = ()  # the rows above the headers
    titles_like_data: tuple[TextRow, ...] = ()  # the titles that look like data rows


@dataclass(frozen=True)
class Account:
    """What a reader left unread or guessed, and which columns may not be fetched exactly."""

    # Parts of the table's data that were not read. Any entry means no verdict.
    unread: tuple[Diagnostic, ...] = ()
    # For each column that may not be fetched exactly, the reason. Any entry means no verdict.
    unproven: Mapping[str, str] = field(default_factory=dict)
    # What was detected or assumed, such as an encoding or a sheet. The result reports each.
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
