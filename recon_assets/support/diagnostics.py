"""Diagnostics: the notes and problems that a result reports beside its verdict."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """A fact about a run: `code` is stable and for programs, `message` is for people."""

    code: str
    message: str


def counted(number: int, noun: str) -> str:
    """Format a count with its noun: `1 row`, `2,000 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share_of_rows(some: int, every: int) -> str:
    """Format `80 of 1,000 rows (8%)`. The percentage is rounded down, so 100% means all."""
    hundredths = 10_000 * some // every if every else 10_000
    percent = f"{hundredths / 100:g}%" if hundredths or not some else "under 0.01%"
    return f"{some:,} of {counted(every, 'row')} ({percent})"
