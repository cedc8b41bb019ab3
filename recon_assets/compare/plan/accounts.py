"""Turns each reader's account of what it left unread or guessed into diagnostics."""

from collections.abc import Iterator, Mapping

from recon_assets.compare.plan.model import SideName
from recon_assets.engines.account import Account
from recon_assets.support.diagnostics import Diagnostic

Accounts = Mapping[SideName, Account]


def obstacles(accounts: Accounts) -> Iterator[Diagnostic]:
    """Yield the problems that rule out a verdict: unread data and unproven columns."""
    for side, account in accounts.items():
        yield from (_of_side(side, entry) for entry in account.unread)
        for column, reason in account.unproven.items():
            yield Diagnostic(
                "unproven_column",
                f"Column {column!r} of the {side} is not known to arrive whole: {reason}. "
                "Exclude it to compare the rest.",
            )


def remarks(accounts: Accounts) -> Iterator[Diagnostic]:
    """Yield the guesses and notes that a result reports beside its verdict."""
    for side, account in accounts.items():
        yield from (_of_side(side, entry) for entry in (*account.guessed, *account.notes))


def _of_side(side: SideName, entry: Diagnostic) -> Diagnostic:
    return Diagnostic(entry.code, f"{side.title()}: {entry.message}")
