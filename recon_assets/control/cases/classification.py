"""The state machine of a case. It is pure: the recheck's result and the time are passed in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from recon_assets.ledger.cases import (
    GONE,
    SOURCE_RETURNED,
    UNWATCHED,
    WATCHED,
    Classification,
    Resolution,
)
from recon_assets.support.clock import stamp

_RECHECK_DURING_CAUSE = timedelta(minutes=1)  # while the outage is going on
_RECHECK_WHILE_OPEN = timedelta(minutes=15)
_TRIAL_WHILE_OPEN = timedelta(minutes=1)  # kept short, since every recheck repeats the trial
# Stored cases are matched by the text of these reasons, so they must not be reworded.
UNREAD = "It could not be read again."
UNDATED = "The time of the change is unknown, so it is read again after the lag."


class RecheckOutcome(Enum):
    """What a fresh read of both sides showed."""

    EQUAL = auto()
    GONE = auto()
    FILTERED = auto()  # not found, and the spec's tables or filters have changed
    RULED_OUT = auto()  # equal or gone only since the spec was changed
    DIFFERENT = auto()
    UNREAD = auto()
    UNWATCHED = auto()  # the spec no longer compares the table


class RecheckResult(NamedTuple):
    """The result of reading a case's key again, and when its row last changed, if known."""

    outcome: RecheckOutcome
    changed_at: datetime | None = None
    reason: str = ""  # why the key could not be read, or which spec change ruled it out
    is_dated: bool = False  # whether `changed_at` is the time of the change behind the break
    has_moved_on: bool = False  # whether both sides have replaced every value that differed
    has_changed: bool = False  # whether the break has new values, which lag could explain
    follows: bool | None = None  # whether the target takes the source's values, if that is known
    only_source_changed: bool = False  # whether the sides agree although the target is unchanged


class CaseState(NamedTuple):
    """The fields of a case that its next classification depends on."""

    break_type: str
    sla_deadline: datetime
    classification: str | None = None
    review_at: datetime | None = None
    replay_attempted: bool = False
    warn_at: datetime | None = None
    is_watched: bool = False  # whether the last read found that only the source had changed
    has_a_window: bool = True  # False for a table that is read whole, whatever the cut-off


@dataclass(frozen=True)
class Cause:
    """An outage or a migration, which can explain the breaks of rows that changed during it."""

    classification: Classification
    start: datetime
    end: datetime | None
    what: str


@dataclass(frozen=True)
class Circumstances:
    """The facts that all of one target's cases are classified by."""

    lag: timedelta
    causes: Sequence[Cause] = ()
    cut_off: datetime | None = None  # the end of the window of the run that found the cases
    replays: Collection[str] = ()  # the break types for which replay is enabled
    replay_wait: timedelta = timedelta()
    # How much longer to wait for a change with no timestamp. Zero unless the target lags.
    undated_wait: timedelta = timedelta()
    lags: bool = False  # whether the spec says that the target lags
    trial: timedelta = timedelta()  # how long a busy row is watched before its case pages


class Decision(NamedTuple):
    """A case's next state: its classification, and when to recheck it or how it is resolved."""

    classification: Classification
    reason: str
    review_at: datetime | None = None
    resolution: Resolution | None = None
    replay: bool = False  # whether to request a replay
    trial: timedelta | None = None  # if set, watch the row this long and then decide again


def classify(
    case: CaseState, recheck: RecheckResult, circumstances: Circumstances, now: datetime
) -> Decision:
    """Decide a case's next state from its recheck. The first rule that applies wins."""
    explained = _explanation(case, recheck.changed_at, circumstances, now)
    if recheck.outcome == RecheckOutcome.UNWATCHED:
        advice = "Restore the table, or resolve the case by hand."
        return escalated(f"{UNWATCHED} {recheck.reason} {advice}", now)
    if recheck.outcome == RecheckOutcome.RULED_OUT:
        return Decision(Classification.SPEC_CHANGED, recheck.reason, None, Resolution.SPEC_CHANGED)
    if recheck.outcome in (RecheckOutcome.EQUAL, RecheckOutcome.GONE):
        return _agreed(case, recheck, circumstances, explained, now)
    if recheck.follows is False:
        reason = "The row has changed in the source, and its copy does not take those values."
        return _replayed(case, circumstances, now) or escalated(reason, now)
    if keeping_up := _keeping_up(case, recheck, circumstances, now):
        return keeping_up
    is_open, is_overdue = case.classification == Classification.OPEN_BREAK, now >= case.sla_deadline
    unread = recheck.outcome == RecheckOutcome.UNREAD and f"{UNREAD} {recheck.reason}"
    if is_open or is_overdue:
        reason = "It has not converged by its deadline." if is_overdue else "It still differs."
        return escalated(unread or reason, now)
    has_a_cause = explained and explained.classification != Classification.PENDING_PROPAGATION
    if not has_a_cause and (undated := _undated(case, recheck, circumstances.undated_wait, now)):
        return undated
    if explained:
        return explained
    if case.classification == Classification.REPLAY_REQUESTED and now < (case.review_at or now):
        return Decision(
            Classification.REPLAY_REQUESTED, "Its replay is on the way.", case.review_at
        )
    if unread:
        return escalated(unread, now)
    if case.classification == Classification.PENDING_PROPAGATION and recheck.has_changed:
        return _superseded(case, recheck, circumstances.trial)
    if replayed := _replayed(case, circumstances, now):
        return replayed
    if case.classification:
        return escalated(f"{case.classification} has passed, and the row has not converged.", now)
    return escalated("Nothing explains it.", now)


def escalated(reason: str, now: datetime) -> Decision:
    """Return the decision that makes a case an open break."""
    return Decision(Classification.OPEN_BREAK, reason, now + _RECHECK_WHILE_OPEN)


def _agreed(
    case: CaseState,
    recheck: RecheckResult,
    circumstances: Circumstances,
    explained: Decision | None,
    now: datetime,
) -> Decision:
    """Return the decision for a key that is now equal on both sides, or gone from both.

    A source that is being reloaded can briefly match a dead target. So if the target lags and only
    the source has changed, the case stays unresolved until a later read agrees too.
    """
    was_open = case.classification == Classification.OPEN_BREAK
    if recheck.only_source_changed and circumstances.lags:
        wait = max(circumstances.lag, _RECHECK_WHILE_OPEN) if was_open else circumstances.lag
        until = case.review_at if case.is_watched and case.review_at else now + wait
        if now < until:
            kept = Classification(case.classification or Classification.PENDING_PROPAGATION)
            return Decision(kept, WATCHED, until)
    returned = SOURCE_RETURNED if was_open and recheck.only_source_changed else None
    is_gone = recheck.outcome == RecheckOutcome.GONE and case.break_type != "phantom"
    reason = returned or (GONE if is_gone else "Read again, and equal on both sides.")
    if is_gone and case.break_type in ("missing", "stale"):
        return Decision(
            Classification.POST_WINDOW_DELETE, reason, None, Resolution.POST_WINDOW_DELETE
        )
    cause = case.classification or (explained and explained.classification)
    return Decision(
        Classification(cause or Classification.CONVERGED), reason, None, Resolution.CONVERGED
    )


def _keeping_up(
    case: CaseState, recheck: RecheckResult, circumstances: Circumstances, now: datetime
) -> Decision | None:
    """Return the decision for a busy row whose target may be keeping up, or None."""
    lag, trial = circumstances.lag, circumstances.trial
    if not case.classification or recheck.outcome != RecheckOutcome.DIFFERENT:
        return None
    if case.classification == Classification.OPEN_BREAK:
        just_now = recheck.is_dated and recheck.changed_at and abs(now - recheck.changed_at) < lag
        if not (just_now and recheck.has_moved_on):
            return None
        if not recheck.follows and case.review_at and now < case.review_at:
            return Decision(Classification.OPEN_BREAK, "It still differs.", case.review_at)
        return _superseded(case, recheck, min(trial, _TRIAL_WHILE_OPEN))
    is_pending = case.classification == Classification.PENDING_PROPAGATION
    is_busy = recheck.has_moved_on or (is_pending and recheck.has_changed)
    is_late = now + 2 * lag >= (case.warn_at or case.sla_deadline)
    if (is_busy and is_late) or (is_pending and case.is_watched):
        return _superseded(case, recheck, trial)
    if recheck.has_moved_on:
        reason = "The row keeps changing, and so does its copy."
        return Decision(Classification.PENDING_PROPAGATION, reason, now + lag)
    return None


def _superseded(case: CaseState, recheck: RecheckResult, trial: timedelta) -> Decision:
    """Return the decision to replace a busy row's case, or to hold a trial first.

    A case's SLA clock cannot be reset, so a new case takes over. That needs proof that the target
    follows the source, because a target that gets every write wrong keeps changing too.
    """
    assert case.classification, "a new case is not superseded"
    reason = "The row keeps changing, and its copy follows. A new case takes it from here."
    kept = Classification(case.classification)
    if recheck.follows:
        return Decision(kept, reason, None, Resolution.SUPERSEDED)
    return Decision(kept, "", trial=trial)


def _replayed(case: CaseState, circumstances: Circumstances, now: datetime) -> Decision | None:
    """Return the decision to request a replay, or None if the case cannot have one."""
    is_past_it = case.classification == Classification.OPEN_BREAK or now >= case.sla_deadline
    if case.break_type not in circumstances.replays or case.replay_attempted or is_past_it:
        return None
    reason = "Nothing explains it, and replay is on for its type."
    until = now + circumstances.replay_wait
    return Decision(Classification.REPLAY_REQUESTED, reason, until, replay=True)


def _undated(
    case: CaseState, recheck: RecheckResult, wait: timedelta, now: datetime
) -> Decision | None:
    """Return the decision to wait out the lag for a change with no timestamp, or None."""
    if recheck.is_dated or recheck.outcome != RecheckOutcome.DIFFERENT:
        return None
    pending = Classification.PENDING_PROPAGATION
    if case.classification == pending and case.review_at and now < case.review_at:
        return Decision(pending, UNDATED, case.review_at)
    return Decision(pending, UNDATED, now + wait) if wait and not case.classification else None


def _explanation(
    case: CaseState, changed: datetime | None, circumstances: Circumstances, now: datetime
) -> Decision | None:
    """Return the decision for a change that the lag or a cause explains, or None.

    A cause that has ended still explains a new case. The next recheck then escalates the case,
    unless it has converged.
    """
    if changed is None:
        return None
    lag, new = circumstances.lag, case.classification is None
    just_now = abs(now - changed) < lag
    cut_off = circumstances.cut_off if case.has_a_window else None
    if just_now or (new and cut_off and abs(cut_off - changed) <= lag):
        reason = "The row changed within the lag of the cut-off."
        return Decision(Classification.PENDING_PROPAGATION, reason, now + lag if just_now else now)
    for cause in sorted(
        circumstances.causes, key=lambda c: c.classification != "CONNECTOR_RESTART"
    ):
        explained_until = cause.end and cause.end + lag
        # A change made just before the cause began may still have been on its way.
        during = cause.start - lag <= changed <= (cause.end or now + lag)
        if during and (new or not explained_until or now < explained_until):
            until = f"to {stamp(cause.end)}" if cause.end else "on"
            reason = f"The row changed from {stamp(cause.start)} {until}: {cause.what}."
            return Decision(
                cause.classification, reason, explained_until or now + _RECHECK_DURING_CAUSE
            )
    return None
