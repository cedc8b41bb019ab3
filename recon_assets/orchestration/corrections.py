"""Correct the two summaries of a `reconciled` asset that Dagster's daemon acts on.

Automation counts a day as present if it was ever materialized, and freshness goes by the time of
the last materialization, whichever day that was for. Dagster's own storage cannot wipe one day, so
Recon edits these summaries. The log of events stays as it is.
"""

from collections.abc import Collection
from datetime import date, timedelta

import dagster as dg
from dagster._core.storage.event_log import SqlEventLogStorage
from dagster._core.storage.partition_status_cache import get_and_update_asset_status_cache_value

from recon_assets.orchestration.conventions import freshness_policies
from recon_assets.orchestration.naming import business_days, reconciled_assets
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Timetable

# A freshness policy counts a pass from up to two hours before its day closes.
_BEFORE_THE_CLOSE = timedelta(hours=3)


def correct(instance: dg.DagsterInstance, spec: Spec) -> None:
    """Make each red day count as missing, and let no older day's pass count as a fresh one."""
    with_a_policy, partitions = freshness_policies(spec), business_days(spec)
    for record in instance.get_asset_records([one.key for one in reconciled_assets(spec)]):
        key, cached = record.asset_entry.asset_key, record.asset_entry.cached_status
        if key in with_a_policy:
            _backdate(instance, spec, key, max(withdraw(instance, spec, key), default=None))
        elif cached:  # a spec can name thousands of tables, so query only those that need it
            passed = cached.deserialize_materialized_partition_subsets(partitions)
            if passed & cached.deserialize_failed_partition_subsets(partitions):
                withdraw(instance, spec, key)


def withdraw(
    instance: dg.DagsterInstance, spec: Spec, key: dg.AssetKey, days: Collection[str] = ()
) -> list[str]:
    """Make these days and the red ones missing until they pass again. Return the days that stand.

    Dagster may rebuild its cache of the days from the log, so `correct` repeats this.
    """
    partitions = business_days(spec)
    if not (cached := get_and_update_asset_status_cache_value(instance, key, partitions)):
        return []
    passed = cached.deserialize_materialized_partition_subsets(partitions)
    failed = cached.deserialize_failed_partition_subsets(partitions).with_partition_keys(days)
    standing = passed - failed
    if len(standing) < len(passed) and instance.event_log_storage.can_write_asset_status_cache():
        edited = cached._replace(serialized_materialized_partition_subset=standing.serialize())
        instance.update_asset_cached_status_data(key, edited)
    return list(standing.get_partition_keys())


def _backdate(
    instance: dg.DagsterInstance, spec: Spec, key: dg.AssetKey, last_passed: str | None
) -> None:
    """Date the last materialization no later than the close of the first day that awaits a pass."""
    storage = instance.event_log_storage
    entry = next((record.asset_entry for record in instance.get_asset_records([key])), None)
    last = entry and entry.last_materialization_record
    if not (entry and last and last.partition_key and isinstance(storage, SqlEventLogStorage)):
        return
    day = date.fromisoformat(last_passed or last.partition_key)
    awaited = Timetable(spec).period_of(day + timedelta(days=1) if last_passed else day)
    close = awaited.end + (spec.window.lag if spec.window else timedelta())
    # Dagster hides an asset whose last materialization is older than a wipe.
    wiped = (entry.asset_details and entry.asset_details.last_wipe_timestamp) or 0
    latest = max((close - _BEFORE_THE_CLOSE).timestamp(), wiped + 1)
    if last.timestamp > latest:
        storage.store_asset_event(last.event_log_entry._replace(timestamp=latest), last.storage_id)
