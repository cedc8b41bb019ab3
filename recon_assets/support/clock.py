"""The clock, read in one place so that tests can set it. Decisions take the time as input."""

import time
from datetime import UTC, datetime, timedelta


def now() -> datetime:
    return datetime.now(UTC)


def sleep(length: timedelta) -> None:
    time.sleep(length.total_seconds())


def stamp(moment: datetime) -> str:
    """Format a time for people, in UTC."""
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def instant(moment: datetime) -> str:
    """Format a time for programs: RFC 3339, in UTC."""
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
