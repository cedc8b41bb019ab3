"""The Dagster names, asset keys and partitions of a project.

A partition only names a period. The period's window comes from the spec's timetable.
"""

import re
from collections import Counter
from datetime import UTC, date, datetime, time
from enum import StrEnum
from typing import NamedTuple
from zlib import crc32
from zoneinfo import ZoneInfo

import dagster as dg

from recon_assets.spec.fields import WEEKDAYS
from recon_assets.spec.models import Side, Spec
from recon_assets.spec.request import OWN_FOLDER
from recon_assets.spec.timetable import INTRADAY_FORMAT, RunKind, Timetable

_FIRST_DAY = date(2026, 1, 1)  # Dagster needs a first partition, and it must not move


class Stage(StrEnum):
    SCHEMA_PRECHECK = "schema_precheck"
    KEY_RANGES = "key_ranges"
    COLUMN_CHECKSUMS = "column_checksums"
    DIGEST_ROLLUP = "digest_rollup"
    BREAKS = "breaks"
    CLASSIFICATION = "classification"


class Reconciled(NamedTuple):
    """A `reconciled` asset: that of a target, or of one table of a database spec in a target."""

    key: dg.AssetKey
    target: str
    table: str | None


def identifier(name: str) -> str:
    """Replace hyphens, which Dagster allows only in asset keys."""
    return name.replace("-", "_")


def stage_key(spec: Spec, target: str, stage: Stage) -> dg.AssetKey:
    return dg.AssetKey([identifier(spec.name), identifier(target), stage.value])


def run_key(spec: Spec, name: str) -> dg.AssetKey:
    """Return the key of an asset that covers all of a spec's targets."""
    return dg.AssetKey([identifier(spec.name), str(name)])


def shards_key(spec: Spec, kind: RunKind) -> dg.AssetKey:
    return run_key(spec, "range_shards" if kind == RunKind.DAILY else f"{kind}_shards")


def table_name(side: Side) -> str:
    return "/".join(filter(None, [side.resource, _qualified(side)]))


def table_key(side: Side) -> dg.AssetKey:
    """Return a table's asset key.

    A non-ASCII character becomes its code point, and any other character that Dagster refuses
    becomes `_`.
    """
    table = re.sub(r"[^\x00-\x7f]", lambda found: f"u{ord(found[0]):04x}", _qualified(side))
    return dg.AssetKey([side.resource, *filter(None, [re.sub(r"[^\w.-]", "_", table)])])


def _qualified(side: Side) -> str:
    has_schema = side.table and side.schema_name not in (None, OWN_FOLDER)
    return f"{side.schema_name}.{side.table}" if has_schema else side.table or ""


def reconciled_key(spec: Spec, target: str) -> dg.AssetKey:
    return dg.AssetKey([identifier(spec.name), identifier(target), "reconciled"])


def reconciled_assets(spec: Spec) -> list[Reconciled]:
    """List the `reconciled` assets: for each target, its named tables' and then its own."""
    found, parts = [], _key_parts(spec.named_tables)
    for target in spec.targets:
        *prefix, last = (whole := reconciled_key(spec, target)).path
        found += [Reconciled(dg.AssetKey([*prefix, parts[t], last]), target, t) for t in parts]
        found.append(Reconciled(whole, target, None))
    return found


def _key_parts(tables: list[str]) -> dict[str, str]:
    """Return the part of an asset key that stands for each table.

    A character that Dagster refuses becomes its code point. Dagster also names a step's outputs
    with `_` for `.` and `-`, so a name that would then clash with another gains a checksum.
    """
    parts = {t: re.sub(r"[^A-Za-z0-9_.-]", lambda c: f"u{ord(c[0]):04x}", t) for t in tables}
    outputs = {table: re.sub("[.-]", "_", part) for table, part in parts.items()}
    uses = Counter(outputs.values())
    for table, output in outputs.items():
        if uses[output] > 1 and table != output:
            parts[table] += f"_{crc32(table.encode(errors='replace')):08x}"
    return parts


def business_days(spec: Spec) -> dg.DailyPartitionsDefinition:
    weekend = [f"0 0 * * {cron_day(WEEKDAYS.index(day))}" for day in spec.calendar.weekend]
    holidays = [_midnight(spec, day) for day in spec.calendar.holidays]
    return dg.DailyPartitionsDefinition(
        _first_day(spec).isoformat(),
        timezone=spec.timezone,
        exclusions=[*weekend, *holidays] or None,
    )


def parts_of_days(spec: Spec) -> dg.TimeWindowPartitionsDefinition:
    """Return the intraday partitions. They are in UTC, where daylight saving repeats no hour."""
    timetable = Timetable(spec)
    first = timetable.intraday(_midnight(spec, _first_day(spec)).astimezone(UTC))
    cron = f"{cron_minutes(timetable, 0)} * * * *"
    return dg.TimeWindowPartitionsDefinition(first.label, INTRADAY_FORMAT, cron_schedule=cron)


def cron_day(weekday: int) -> int:
    return (weekday + 1) % 7


def cron_minutes(timetable: Timetable, offset: int) -> str:
    every = timetable.every.seconds // 60
    return (
        f"*/{every}"
        if not offset and every < 60
        else ",".join(map(str, range(offset % every, 60, every)))
    )


def _first_day(spec: Spec) -> date:
    return (spec.window and spec.window.start) or _FIRST_DAY


def _midnight(spec: Spec, day: date) -> datetime:
    return datetime.combine(day, time(), ZoneInfo(spec.timezone))
