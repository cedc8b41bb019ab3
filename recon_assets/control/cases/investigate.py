"""Recheck a target's cases, classify them, and store the decisions."""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache, partial

import sqlalchemy as sa

from recon_assets.canonical import identities
from recon_assets.control.cases import replay
from recon_assets.control.cases.causes import causes
from recon_assets.control.cases.classification import (
    UNREAD,
    CaseState,
    Circumstances,
    Decision,
    RecheckOutcome,
    RecheckResult,
    classify,
    escalated,
)
from recon_assets.control.cases.earlier_specs import EarlierSpecs, note_settings
from recon_assets.control.cases.identity import key_names, key_of
from recon_assets.control.cases.recheck import (
    KEY_CHANGED,
    RecheckedCase,
    Rechecker,
    Recheckers,
    followers,
    not_read,
    trial_length,
)
from recon_assets.control.cases.tables import UnwatchedError
from recon_assets.control.state import State
from recon_assets.ledger import cases, schema
from recon_assets.ledger.case_money import stakes_in
from recon_assets.ledger.cases import (
    AUTOMATIC,
    GONE,
    SOURCE_RETURNED,
    UNRESOLVED,
    UNWATCHED,
    WATCHED,
    Case,
    Classification,
    Condition,
    ObservedBreak,
    Resolution,
)
from recon_assets.spec.models import Spec
from recon_assets.support import clock, pulse
from recon_assets.support.diagnostics import Diagnostic

UNCLASSIFIED = "UNCLASSIFIED"
# No recheck, decision or replay uses these columns. Leaving them out saves time and memory.
_UNUSED = {"entity_id", "quiet", "classified_at", "auto_classified"}
_UNUSED |= {"resolved_at", "resolution_type", "resolved_by"}
_READ = [column for column in schema.cases.c if column.name not in _UNUSED]
# While its classification holds, a case's reason is updated only to or from one of these.
_LATEST_REASONS = WATCHED, SOURCE_RETURNED, GONE, UNREAD, UNWATCHED


@dataclass(frozen=True)
class Investigation:
    """The outcome of investigating one target: counts of its cases, and any notes."""

    unresolved: dict[str, int]  # by classification
    closed: int
    notes: Sequence[Diagnostic]

    @property
    def open(self) -> int:
        """The number of cases that nothing explains: open breaks and unclassified cases."""
        return sum(
            self.unresolved.get(name, 0) for name in (Classification.OPEN_BREAK, UNCLASSIFIED)
        )

    @property
    def summary(self) -> str:
        standing = [f"{count:,} {name}" for name, count in self.unresolved.items()]
        closed = f"; {self.closed:,} closed by this run" if self.closed else ""
        return (", ".join(standing) or "none unresolved") + closed


def lock_name(spec: Spec) -> str:
    """Return the name of the lock on a pipeline's cases.

    The lock keeps other processes from alerting, so cases that are stored in several batches raise
    one alert.
    """
    return f"cases {spec.name}"


def of_target(spec: Spec, target: str) -> Condition:
    """Select the unresolved cases of one target."""
    return sa.and_(
        schema.cases.c.pipeline_name == spec.name, schema.cases.c.target == target, UNRESOLVED
    )


def investigate(
    state: State,
    spec: Spec,
    target: str,
    *which: Condition,
    cut_off: datetime | None = None,
    waited: timedelta = timedelta(),
) -> Investigation:
    """Recheck and classify the unresolved cases that `which` selects, and request any replays.

    Only the tables that have such cases are opened. The caller must hold the lock from `lock_name`.
    `waited` is how long the run has already spent settling, which counts towards the lag.
    """
    own, notes, closed = of_target(spec, target), list[Diagnostic](), 0
    if tables := cases.tally(state.ledger, schema.cases.c.table_name, own, *which):
        how = spec.targets[target].replay
        circumstances = Circumstances(
            spec.lag,
            causes(state, spec, target, notes),
            cut_off,
            undated_wait=max(spec.lag - waited, timedelta()) if spec.lags(target) else timedelta(),
            lags=spec.lags(target),
            trial=trial_length(spec),
        )
        if how:
            circumstances = replace(circumstances, replays=how.types, replay_wait=how.wait)
        replays: list[Case] = []
        with closing(Recheckers(state, spec, target, tables)) as recheckers:
            size = spec.tuning().lookup_keys
            for page in cases.pages(state.ledger, own, *which, size=size, columns=_READ):
                rechecked = _recheck_page(state, spec, target, recheckers, page)
                decide = partial(_decide, circumstances, recheckers.without_a_window, clock.now())
                decided = decide(rechecked)
                _hold_trials(state, recheckers, rechecked, decided, decide)
                pulse.beat()
                for decision in [decision for decision in decided if decision.replay]:
                    if how and len(replays) + len(decided[decision]) > how.limit:
                        reason = f"More than {how.limit:,} cases would be replayed at once."
                        decided[escalated(reason, clock.now())] += decided.pop(decision)
                    else:
                        replays += decided[decision]
                closed += _store(state, decided, _changed(rechecked), _revalued(rechecked))
                closed -= _open_successors(recheckers, decided, rechecked)
                del page, rechecked, decided  # or two pages would be in memory at once
        if replays:
            request_replay(state, spec, target, replays, AUTOMATIC)
    return Investigation(unresolved_counts(state, spec, target), closed, notes)


def unresolved_counts(state: State, spec: Spec, target: str) -> dict[str, int]:
    """Count a target's unresolved cases by classification. This reads only the ledger."""
    by_class = sa.func.coalesce(schema.cases.c.classification, UNCLASSIFIED)
    return cases.tally(state.ledger, by_class, of_target(spec, target))


def request_replay(
    state: State, spec: Spec, target: str, some: Sequence[Case], by: str
) -> str | None:
    """Request a replay of the cases' rows. Return the error message, or None on success."""
    how, now = spec.targets[target].replay, clock.now()
    assert how, "the caller has checked"
    keys = (dict(zip(key_names(c), identities.texts(key_of(state, c)), strict=True)) for c in some)
    requests = [
        replay.request_for(case, case.table_name or spec.source.table, key, by, now)
        for case, key in zip(some, keys, strict=True)
    ]
    return replay.replay(state.ledger, how, requests, by, now)


Decided = dict[Decision, list[Case]]
Rechecked = list[RecheckedCase]


def _recheck_page(
    state: State, spec: Spec, target: str, recheckers: Recheckers, page: Sequence[Case]
) -> Rechecked:
    rechecked: Rechecked = []
    note_settings(state, spec, target, by_table := cases.by_table(page))
    for table, some in by_table.items():
        try:
            rechecker = recheckers.of(table)
        except UnwatchedError as error:
            rechecked += not_read(some, error, redact=False)
        else:
            history = EarlierSpecs(state, rechecker.spec, target, recheckers)
            rechecked += _recheck(rechecker, history, some)
        pulse.beat()
    return rechecked


def _recheck(rechecker: Rechecker, history: EarlierSpecs, page: Sequence[Case]) -> Rechecked:
    """Recheck one table's cases, and recheck under earlier specs any that would now close."""
    rechecked = list(rechecker.recheck_cases(page))
    for place, (case, result, _) in enumerate(rechecked):
        if result.outcome == RecheckOutcome.FILTERED:
            _, casebook = rechecker.planned((case.window_start, case.window_end))
            if not history.has_its_filters(case, casebook):
                rechecked[place] = case, KEY_CHANGED, None
    agreed = RecheckOutcome.EQUAL, RecheckOutcome.GONE
    closing_now = (
        case
        for case, result, _ in rechecked
        if result.outcome in (*agreed, RecheckOutcome.FILTERED)
    )
    if not (doubted := list(filter(history.changed_since, closing_now))):
        return rechecked
    earlier = history.recheck_under_earlier(doubted)

    def worse(case: Case, result: RecheckResult) -> RecheckResult:
        if result.outcome == RecheckOutcome.FILTERED:
            return earlier.get(case.break_id, KEY_CHANGED)
        before = earlier.get(case.break_id, result)
        return result if before.outcome in agreed else before

    return [(case, worse(case, result), seen) for case, result, seen in rechecked]


def _decide(
    circumstances: Circumstances, read_whole: Set[str | None], now: datetime, rechecked: Rechecked
) -> Decided:
    """Group the cases by decision. No cut-off applies to the tables that are `read_whole`."""
    decided: Decided = defaultdict(list)
    decision = cache(partial(classify, circumstances=circumstances, now=now))
    for case, result, seen in rechecked:
        type_ = seen.break_type if seen else case.break_type
        current = CaseState(
            type_,
            case.sla_deadline,
            case.classification,
            case.review_at,
            case.replay_attempted,
            case.warn_at,
            case.reason == WATCHED,
            case.table_name not in read_whole,
        )
        if case.changed_at:
            result = result._replace(
                changed_at=max(case.changed_at, result.changed_at or case.changed_at)
            )
        decided[decision(current, result)].append(case)
    return decided


def _hold_trials(
    state: State,
    recheckers: Recheckers,
    rechecked: Rechecked,
    decided: Decided,
    decide: Callable[[Rechecked], Decided],
) -> None:
    """Hold the trials that `decided` asks for, and replace each by its final decisions."""
    for decision in list(decided):
        if not decision.trial:
            continue
        numbers = {case.break_id for case in decided.pop(decision)}
        tried = [(c, result, seen) for c, result, seen in rechecked if c.break_id in numbers]
        breaks = [(case, seen) for case, _, seen in tried if seen]
        good = followers(state, recheckers, breaks, decision.trial)
        judged = [(c, r._replace(follows=c.break_id in good), seen) for c, r, seen in tried]
        for final, some in decide(judged).items():
            decided[final] += some


def _changed(rechecked: Rechecked) -> dict[int, ObservedBreak]:
    """Return the new break of each case whose values have changed."""
    return {
        case.break_id: seen
        for case, _, seen in rechecked
        if seen and seen.fingerprint != case.fingerprint
    }


def _open_successors(recheckers: Recheckers, decided: Decided, rechecked: Rechecked) -> int:
    """Open a new case for each superseded one. Return how many were opened."""
    superseded = {
        case.break_id
        for decision, some in decided.items()
        if decision.resolution == Resolution.SUPERSEDED
        for case in some
    }
    successors = defaultdict(list)
    for case, _, still in rechecked:
        if still and case.break_id in superseded:
            window = case.window_start, case.window_end
            successors[case.table_name, window, case.run_id].append(still)
    for (table, window, run_id), seen in successors.items():
        recheckers.of(table).casebooks[window].open_cases(seen, run_id)
    return sum(map(len, successors.values()))


def _revalued(rechecked: Rechecked) -> dict[int, ObservedBreak]:
    """Return the new break of each case whose money has changed, and nothing else."""
    return {
        case.break_id: seen
        for case, _, seen in rechecked
        if seen
        and seen.detail != case.detail
        and seen.fingerprint == case.fingerprint
        and stakes_in(seen.detail) != stakes_in(case.detail)
    }


def _store(
    state: State,
    decided: Decided,
    changed: dict[int, ObservedBreak],
    revalued: dict[int, ObservedBreak],
) -> int:
    """Store the decisions in one transaction. Return how many cases were resolved."""
    now, closed = clock.now(), 0
    with state.ledger.writing() as db:
        cases.note_changes(db, changed, now)
        cases.update_values(db, revalued)
        for (classification, reason, review_at, resolution, *_), some in decided.items():
            moved = [case.break_id for case in some if case.classification != classification]
            values = {"classification": classification, "classified_at": now, "reason": reason}
            automatic = values | {"auto_classified": True, "review_at": review_at}
            cases.change(
                db, moved, now, event=classification, by=AUTOMATIC, note=reason, **automatic
            )
            stayed = [case for case in some if case.classification == classification]
            outdated = [
                case.break_id
                for case in stayed
                if case.reason != reason
                and (reason.startswith(_LATEST_REASONS) or case.reason.startswith(_LATEST_REASONS))
            ]
            cases.update(db, outdated, reason=reason)
            if resolution:
                ids = [case.break_id for case in some]
                closed += cases.resolve(db, ids, now, how=resolution, by=AUTOMATIC, note=reason)
            else:
                cases.update(db, [case.break_id for case in stayed], review_at=review_at)
    return closed
