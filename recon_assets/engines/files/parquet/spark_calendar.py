"""Reads the dates and times that Spark wrote in its legacy calendar, as Spark reads them.

That calendar is Julian before 1582-10-15, and before 1900 it gives a time zone its present standard
offset. For such a date, the file stores a different number than other engines would.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np

from recon_assets.canonical.cells import Mask, Words
from recon_assets.spec.value_rule import zone
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError

_DAY = 86_400
_FIRST_GREGORIAN_DAY = -141_427  # since 1970
_YEAR_1900, _YEAR_2 = -2_208_988_800, -62_104_060_800  # in seconds since 1970
_MARCH_OF_YEAR_0 = -719_470  # in the Julian calendar
_KEY = b"org.apache.spark."


@dataclass
class LegacyCalendar:
    """One file's use of the legacy calendar, and whether any value has needed it."""

    file: str
    in_dates: bool  # also applies to timestamps other than INT96
    in_int96: bool
    zone_name: str
    has_moved_a_value: bool = False
    _read_days: bool = False
    _read_times: bool = False

    @classmethod
    def of(cls, file: str, footer: Mapping[bytes, bytes]) -> "LegacyCalendar":
        """Read Spark's metadata in a footer. The oldest releases wrote a schema but no version."""
        unnamed = b"2.0" if _KEY + b"sql.parquet.row.metadata" in footer else b""
        version = tuple(
            map(int, re.findall(rb"[0-9]{1,9}", footer.get(_KEY + b"version", unnamed)))
        )
        return cls(
            file,
            in_dates=bool(version) and (version < (3, 0) or _KEY + b"legacyDateTime" in footer),
            in_int96=bool(version) and (version < (3, 1) or _KEY + b"legacyINT96" in footer),
            zone_name=footer.get(_KEY + b"timeZone", b"").decode(errors="replace"),
        )

    def day_shifts(self, days: Words) -> Words:
        """Return the days to add to each stored date."""
        early = days < _FIRST_GREGORIAN_DAY
        self._read_days |= bool(early.any())
        return self._shifts(days, early, self._day_shift)

    def second_shifts(self, seconds: Words) -> Words:
        """Return the seconds to add to each stored timestamp."""
        early = seconds < _YEAR_1900
        self._read_times |= bool(early.any())
        return self._shifts(seconds, early, self._second_shift)

    def guesses(self) -> list[Diagnostic]:
        said = ["dates before 1582-10-15 in Spark's legacy calendar"] if self._read_days else []
        if self._read_times:
            where = self.zone_name if self._zone else "UTC, as the file names no known time zone"
            said.append(f"times before 1900 in Spark's legacy calendar, taken in {where}")
        return [Diagnostic("file_format", f"read with {how}.") for how in said]

    def _shifts(self, counts: Words, chosen: Mask, shift: Callable[[int], int]) -> Words:
        distinct, places = np.unique(counts[chosen], return_inverse=True)
        shifts = np.zeros(len(counts), np.int64)
        shifts[chosen] = np.array(list(map(shift, distinct.tolist())), np.int64)[places]
        self.has_moved_a_value |= bool(shifts.any())
        return shifts

    def _day_shift(self, day: int) -> int:
        if day >= _FIRST_GREGORIAN_DAY:
            return 0
        year, quarters = divmod(4 * (day - _MARCH_OF_YEAR_0) + 3, 1461)  # years start in March
        if quarters // 4 == 365 and (year + 1) % 400 in (100, 200, 300):
            raise InconclusiveError(
                "legacy_calendar",
                f"{self.file} is in Spark's legacy calendar, and holds a 29 February that the "
                "Gregorian calendar lacks. Exclude its column, or write it again with Spark 3 or "
                "later, which makes that day 1 March.",
            )
        return 2 + year // 400 - year // 100

    def _second_shift(self, second: int) -> int:
        wall = second + self._standard_offset
        wall += _DAY * self._day_shift(wall // _DAY)
        local = datetime(1970, 1, 1, tzinfo=self._zone or UTC) + timedelta(
            seconds=max(wall, _YEAR_2)
        )
        return wall - _offset(local.replace(fold=1)) - second

    @cached_property
    def _standard_offset(self) -> int:
        """The zone's offset without daylight saving, in the year when Spark tabulated it."""
        return min(_offset(datetime(2020, month, 1, tzinfo=self._zone or UTC)) for month in (1, 7))

    @cached_property
    def _zone(self) -> tzinfo | None:
        """The writer's zone. It comes from `tzdata`, whose history before 1970 matches Java's."""
        try:
            found = zone(re.sub(r"^(GMT|UTC)(?=[+-])", "", self.zone_name))
            if not isinstance(found, ZoneInfo):
                return found
            with (files("tzdata") / "zoneinfo" / found.key).open("rb") as rules:
                return ZoneInfo.from_file(rules)
        except (ValueError, OSError):
            return None


def _offset(local: datetime) -> int:
    return int((local.utcoffset() or timedelta()).total_seconds())
