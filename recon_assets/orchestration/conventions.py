"""What a spec declares to Dagster: owners, tags, a code version, freshness and automation."""

from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Any

import dagster as dg

from recon_assets.orchestration import unselected
from recon_assets.orchestration.naming import cron_day, identifier, reconciled_assets
from recon_assets.orchestration.wiring import Condition, Wiring
from recon_assets.spec.fields import WEEKDAYS
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Timetable

_HOUR, _MINUTE = timedelta(hours=1), timedelta(minutes=1)
_MONDAY = date(2024, 1, 1)
_MIDNIGHT = "0 0 * * *"
# Dagster checks a policy against 1,000 ticks, for each asset and whenever it reads the definitions.
_MOST_TABLES_WITH_A_POLICY = 100
_cron_policy = cache(dg.FreshnessPolicy.cron)

# The condition of an asset that is materialized whenever one of its parents is.
WITH_ITS_PARENTS: Condition = dg.AutomationCondition.any_deps_match(
    dg.AutomationCondition.will_be_requested()
).with_label("with its parents")


def labels(spec: Spec) -> dict[str, Any]:
    """Return the arguments that every `AssetSpec` of a spec takes."""
    return {"group_name": identifier(spec.name), "owners": spec.owners, "tags": spec.tags}


def freshness_policies(spec: Spec) -> dict[dg.AssetKey, dg.FreshnessPolicy]:
    """Return the policy of each `reconciled` asset: a business day must pass soon after it is due.

    The time allowed is the spec's `sla`, kept between 1 and 12 hours. A pass counts from the close
    of the day, with an hour to spare for a change of the clocks.
    """
    timetable, lag = Timetable(spec), spec.window.lag if spec.window else timedelta()
    end = datetime.combine(_MONDAY + timedelta(days=1), time())
    due = datetime.combine((end + lag).date(), timetable.daily_time)
    due += timedelta(days=due < end + lag)
    deadline = due + min(max(spec.sla, _HOUR), 12 * _HOUR) // _MINUTE * _MINUTE
    worked = (n for n, day in enumerate(WEEKDAYS) if day not in spec.calendar.weekend)
    days = ",".join(map(str, sorted(cron_day(n + deadline.weekday()) for n in worked)))
    policy = _cron_policy(
        f"{deadline.minute} {deadline.hour} * * {days if spec.calendar.weekend else '*'}",
        min(deadline - (end + lag) + _HOUR, 23 * _HOUR),
        spec.timezone,
    )
    has_few = len(spec.named_tables) <= _MOST_TABLES_WITH_A_POLICY
    return {one.key: policy for one in reconciled_assets(spec) if has_few or not one.table}


def stay_fresh_on_a_holiday(instance: dg.DagsterInstance, spec: Spec, last_day: date) -> None:
    """Report the last business day's materializations again, where that day still stands as passed.

    A freshness policy is a cron expression, which can leave out a weekend but not a holiday.
    """
    day = last_day.isoformat()
    for key in freshness_policies(spec):
        if unselected.colours(instance, spec, key, [day])[day] == unselected.GREEN:
            last = unselected.last_materialization(instance, key, day)
            if last and last.asset_materialization:
                instance.report_runless_asset_event(last.asset_materialization)


def trigger(spec: Spec, wiring: Wiring) -> Condition | None:
    """Return the condition on which a daily run starts, or None if only its schedule starts it.

    `after_load` starts the latest day once every target has been loaded since midnight and the lag
    has passed, and again after each further load. One run compares all the targets, so one that is
    still behind would have false breaks. For that reason an update of the source starts nothing.
    """
    if wiring.automation or not spec.schedule.after_load:
        return wiring.automation
    when = dg.AutomationCondition
    loaders = dg.AssetSelection.assets(*wiring.loaders(spec))
    condition = (
        when.in_latest_time_window()
        & when.any_deps_updated().allow(loaders).since_last_handled()
        & when.all_deps_updated_since_cron(_MIDNIGHT, spec.timezone).allow(loaders)
        & ~when.any_deps_in_progress()
        & ~when.in_progress()
    )
    if spec.window and spec.window.lag:
        hour, minute = divmod(-(-spec.window.lag // _MINUTE), 60)
        closed = when.cron_tick_passed(f"{minute} {hour} * * *", spec.timezone)
        midnight = when.cron_tick_passed(_MIDNIGHT, spec.timezone)
        return condition & ~midnight.since(closed).with_label("within the lag")
    return condition
