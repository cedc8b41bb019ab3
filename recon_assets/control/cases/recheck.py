"""Read the keys of cases again on both sides: once in a recheck, or repeatedly in a trial.

A trial finds out whether a busy row's target follows the source. Rechecks are too far apart for
that: both a lagging target and a wrong one hold values that no recheck saw in the source.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from recon_assets.compare.breaks.key_lookup import Lookup
from recon_assets.compare.breaks.records import records
from recon_assets.compare.breaks.witness import CUT, Fate, Witness, changed_in_target, rounds
from recon_assets.compare.plan.model import SIDES, Plan
from recon_assets.compare.plan.precheck import precheck
from recon_assets.control.cases.classification import RecheckOutcome, RecheckResult
from recon_assets.control.cases.identity import Casebook, as_found, key_names, key_of
from recon_assets.control.cases.tables import SharedDatabases, UnwatchedError, spec_of
from recon_assets.control.connection_limits import reserve_connections, with_reserved_connections
from recon_assets.control.state import State
from recon_assets.engines.protocol import Table
from recon_assets.ledger.cases import Case, ObservedBreak
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import OpenTable, TablePair
from recon_assets.pipeline.same_table import SAME_TABLE, compares_with_itself
from recon_assets.spec.models import Spec
from recon_assets.spec.profile import Profile
from recon_assets.support import clock, pulse
from recon_assets.support.errors import InconclusiveError, InputError, LedgerError, ReconError

CaseWindow = tuple[datetime | None, datetime | None]
RecheckedCase = tuple[Case, RecheckResult, ObservedBreak | None]  # the break, if it still has one

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_CENTURY = 100 * 365 * 86_400 * 10**9
_UNCHANGED = RecheckResult(RecheckOutcome.DIFFERENT)
_FILTERED = RecheckResult(RecheckOutcome.FILTERED)
KEY_CHANGED = RecheckResult(
    RecheckOutcome.UNREAD,
    reason="The spec or the table has changed how its key is read. Resolve it by hand.",
)
_PLACEHOLDER = RecheckResult(
    RecheckOutcome.UNREAD, reason="The target holds a placeholder, so the row cannot be checked."
)
# The limits of a trial's length. It needs several reads, and the cases are locked meanwhile.
_SHORTEST, _LONGEST = timedelta(seconds=10), timedelta(minutes=10)


@dataclass(frozen=True)
class RecheckedKeys:
    """The rows that a recheck read for some keys, and the breaks among them."""

    lookup: Lookup
    broken: dict[bytes, ObservedBreak]

    def result_of(self, key: bytes) -> RecheckResult:
        if key in self.broken:
            return RecheckResult(RecheckOutcome.DIFFERENT, self.changed_at(key))
        if key in self.lookup.unchecked:
            return _PLACEHOLDER
        outcome = RecheckOutcome.EQUAL if key in self.lookup.rows["source"] else RecheckOutcome.GONE
        return RecheckResult(outcome, self.changed_at(key))

    def changed_at(self, key: bytes) -> datetime | None:
        """Return when the key's rows last changed, or None if they hold no plausible time."""
        changed = self.lookup.changed["source"].get(key, self.lookup.changed["target"].get(key))
        if changed is None or abs(changed) >= 10 * _CENTURY:
            return None
        return _EPOCH + changed // 1000 * _MICROSECOND


class Rechecker:
    """Reads one table's keys again for one target. It opens both sides on first use.

    A table of a database is read `within` that database's snapshots. Any other takes new ones.
    """

    def __init__(
        self,
        state: State,
        spec: Spec,
        target: str,
        profile: Profile | None = None,
        within: SharedDatabases | None = None,
    ) -> None:
        self._state, self.spec, self._target = state, spec, target
        self._profile, self._within = profile, within  # the profile replaces the spec's
        self._cleanup = ExitStack()
        self.tables: Sequence[Table] = ()  # while they are open
        self._plans: dict[CaseWindow, Plan] = {}
        self.casebooks: dict[CaseWindow, Casebook] = {}  # kept when the tables are closed

    def planned(self, window: CaseWindow = (None, None)) -> tuple[Plan, Casebook]:
        """Return the plan and casebook for a window, opening the tables if they are not open."""
        if window not in self._plans:
            spec = self._within.masked(self.spec) if self._within else self.spec
            job = self._state.job(spec, *window, self._target)
            if not self.tables:
                self._open(job)
            rules = replace(job.rules, profile=self._profile or job.rules.profile)
            mapping = job.targets[self._target].mapping
            checked = precheck(self.tables[0], self.tables[1], rules, mapping)
            if not checked.plan:
                raise InconclusiveError(checked.problems[0].code, checked.problems[0].message)
            self._plans[window] = checked.plan
            self.casebooks[window] = Casebook(self._state, self.spec, self._target, checked.plan)
        return self._plans[window], self.casebooks[window]

    @contextmanager
    def reopened(self) -> Iterator[Sequence[Table]]:
        """Reopen the tables for one read, after they were planned and closed."""
        ledger = self._state.ledger
        with reserve_connections(ledger, self._endpoints), self._pair.reopened() as tables:
            yield tables

    def _open(self, job: Job) -> None:
        self._endpoints = job.source, job.targets[self._target]
        with ExitStack() as opening:
            if self._within and self.spec.table_name is not None:
                job = self._within.within(job, self.spec.table_name)
            else:
                job = opening.enter_context(with_reserved_connections(self._state.ledger, job, 1))
            source = OpenTable(job.source, job.database_of("source"))
            opening.callback(source.close)
            copy = OpenTable(job.targets[self._target], job.database_of("target"), beside=source)
            opening.callback(copy.close)
            self._pair = TablePair(source, copy)
            self.tables, self._cleanup = self._pair.tables, opening.pop_all()

    def lookup(self, keys: Sequence[bytes], window: CaseWindow = (None, None)) -> Lookup:
        plan, _ = self.planned(window)
        return Lookup(plan, self.tables, list(dict.fromkeys(keys)), self.spec.tuning())

    def read(self, keys: Sequence[bytes], window: CaseWindow = (None, None)) -> RecheckedKeys:
        lookup = self.lookup(keys, window)
        if compares_with_itself(self._pair.source, self._pair.target, self.planned(window)[0]):
            raise InconclusiveError(SAME_TABLE.code, SAME_TABLE.message)
        with closing(lookup.breaks()) as found:
            return RecheckedKeys(
                lookup, dict(self.planned(window)[1].observed_breaks(map(records, found)))
            )

    def recheck_cases(self, page: Sequence[Case]) -> Iterator[RecheckedCase]:
        """Yield each case with the result of its recheck, and its break if it still has one."""
        by_window = defaultdict(list)
        for case in page:
            by_window[case.window_start, case.window_end].append(case)
        for window, some in by_window.items():
            keys = [key_of(self._state, case) for case in some]
            try:
                rechecked, (plan, casebook) = self.read(keys, window), self.planned(window)
                unmoved = self._unmoved(plan, dict(zip(keys, some, strict=True)), rechecked)
            except LedgerError:
                raise
            except (InconclusiveError, InputError) as error:
                yield from not_read(some, error, redact=bool(self.spec.whole.all_sensitive))
                continue
            for case, key in zip(some, keys, strict=True):
                seen = rechecked.broken.get(key)
                identity = seen.identity if seen else casebook.identity(key)
                if case.identity != identity and key_names(case) != casebook.key_names:
                    yield case, KEY_CHANGED, None
                elif seen:
                    yield case, _still_different(case, seen, rechecked.changed_at(key), plan), seen
                else:
                    result = rechecked.result_of(key)
                    if key in unmoved:
                        result = result._replace(only_source_changed=True)
                    # If the filters have changed, "not found" does not mean gone.
                    is_gone = result.outcome == RecheckOutcome.GONE
                    in_doubt = is_gone and case.basis != casebook.discovery.basis
                    yield case, _FILTERED if in_doubt else result, None

    def results(
        self, cases: Mapping[bytes, Case], window: CaseWindow
    ) -> Iterator[tuple[Case, RecheckResult]]:
        """Yield each case with the result of reading its key, ignoring the case's `basis`."""
        rechecked = self.read(list(cases), window)
        unmoved = self._unmoved(self.planned(window)[0], cases, rechecked)
        for key, case in cases.items():
            yield case, rechecked.result_of(key)._replace(only_source_changed=key in unmoved)

    def _unmoved(
        self, plan: Plan, cases: Mapping[bytes, Case], rechecked: RecheckedKeys
    ) -> set[bytes]:
        """Return the keys that now agree, although the target has not changed since the break."""
        held, unmoved, to_compare = rechecked.lookup.rows["target"], set(), {}
        for key in cases.keys() - rechecked.broken.keys():
            was_missing = cases[key].break_type == "missing"
            if was_missing and key not in held:
                unmoved.add(key)
            elif not was_missing and key in held:
                to_compare[key] = as_found(cases[key])
        changed = changed_in_target(plan, self.tables, to_compare, self.spec.tuning())
        return unmoved | (to_compare.keys() - changed)

    def close(self) -> None:
        """Close the tables and release their connections. The next read opens them again."""
        self.tables, self._plans = (), {}
        self._cleanup.close()


class Recheckers:
    """Gives the `Rechecker` of each table of one target, and keeps one table open at a time."""

    def __init__(
        self, state: State, spec: Spec, target: str, expected: Collection[str | None] = ()
    ) -> None:
        self._state, self._spec, self._target = state, spec, target
        self.databases = SharedDatabases(state, spec, target, expected)
        self._known: dict[str | None, Rechecker] = {}
        self._current: Rechecker | None = None

    def of(self, table: str | None) -> Rechecker:
        """Return a table's rechecker. Raise `UnwatchedError` if the spec rules the table out."""
        if table not in self._known:
            own = spec_of(self._spec, table)
            self._known[table] = Rechecker(self._state, own, self._target, within=self.databases)
        if self._current is not self._known[table]:
            self.close_table()
        self._current = self._known[table]
        return self._current

    @property
    def without_a_window(self) -> set[str | None]:
        """The tables that were planned, and that every run reads whole."""
        planned = ((name, one.casebooks.values()) for name, one in self._known.items())
        return {name for name, books in planned if any(not one.has_a_window for one in books)}

    def close_table(self) -> None:
        if self._current:
            self._current.close()

    def close(self) -> None:
        """Release every connection. The next read takes new snapshots."""
        self.close_table()
        self.databases.close()


def not_read(some: Sequence[Case], error: ReconError, *, redact: bool) -> list[RecheckedCase]:
    """Return the result of cases whose table could not be read."""
    is_unwatched = isinstance(error, UnwatchedError)
    outcome = RecheckOutcome.UNWATCHED if is_unwatched else RecheckOutcome.UNREAD
    result = RecheckResult(outcome, None, error.message(redact=redact))
    return [(case, result, None) for case in some]


def _still_different(
    case: Case, seen: ObservedBreak, changed_at: datetime | None, plan: Plan
) -> RecheckResult:
    """Return the result for a key that still differs, with when and how it has changed.

    A delete has no timestamp. An update has one only if the version column holds times.
    """
    if not (changed_at or case.changed_at) and seen.fingerprint == case.fingerprint:
        return _UNCHANGED
    version = plan.pairs[plan.version].name if plan.version is not None else None
    dates_updates = plan.changed and plan.changed.name == version
    has_its_time = seen.break_type == "missing" or (seen.break_type == "stale" and dates_updates)
    # Rows of the same version that differ are wrong, however often both change.
    may_lag = not version or seen.break_type != "field_divergence"
    result = RecheckResult(
        RecheckOutcome.DIFFERENT,
        changed_at,
        is_dated=bool(case.changed_at or (changed_at and has_its_time)),
    )
    if not may_lag or seen.fingerprint == case.fingerprint:
        return result
    before, now = json.loads(case.detail), json.loads(seen.detail)
    has_moved_on = _both_sides_moved(before, now)
    follows = has_moved_on and _holds_the_last_values(before, now, version)
    return result._replace(has_changed=True, has_moved_on=has_moved_on, follows=follows or None)


def _holds_the_last_values(
    before: Mapping[str, Any], now: Mapping[str, Any], version: str | None
) -> bool:
    """Return True if the target now has the values that the source had at the last read.

    Only the columns that differ are checked, and the version column is ignored.
    """
    held = {name: value for name, value in (now["target"] or {}).items() if name != version}
    had = before["source"]
    is_whole = held and not any(value and value.endswith(CUT) for value in held.values())
    return bool(is_whole and had and now["source"] and held.items() <= had.items())


def _both_sides_moved(before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Return True if both sides have replaced every value that differed at the last read."""
    sides = ((before[side], now[side]) for side in SIDES)
    return not any(old == new or (old and new and old.items() & new.items()) for old, new in sides)


def trial_length(spec: Spec) -> timedelta:
    """Return a trial's time limit. A trial ends early once every row is seen to follow."""
    return max(_SHORTEST, min(2 * spec.lag, spec.sla / 2, _LONGEST))


@dataclass(frozen=True)
class _Trial:
    """The busy rows of one table and window, by key, and what their reads have shown."""

    rechecker: Rechecker
    witness: Witness
    cases: Mapping[bytes, Case]


def followers(
    state: State,
    recheckers: Recheckers,
    breaks: Sequence[tuple[Case, ObservedBreak]],
    length: timedelta,
) -> set[int]:
    """Hold a trial, and return the numbers of the cases whose target follows the source.

    The rules are those of settling, and all tables share the time. If a read of a table fails, none
    of its rows counts as following.
    """
    limit, trials = length.total_seconds(), list[_Trial]()
    grouped = defaultdict[tuple[str | None, CaseWindow], list[tuple[Case, ObservedBreak]]](list)
    for case, seen in breaks:
        grouped[case.table_name, (case.window_start, case.window_end)].append((case, seen))
    for (table, window), some in grouped.items():
        with _unless_unreadable():
            trials.append(_begin_trial(state, recheckers.of(table), window, some, limit))
    recheckers.close()  # open snapshots could hold up the writers
    witnesses = [trial.witness for trial in trials]
    for _ in rounds(witnesses, limit, _now, lambda s: clock.sleep(timedelta(seconds=s))):
        trials = list(filter(_read_again, trials))
        witnesses[:] = (trial.witness for trial in trials)
    return {
        case.break_id
        for trial in trials
        for key, case in trial.cases.items()
        if trial.witness.fate(key) == Fate.CONVERGED
    }


def _begin_trial(
    state: State,
    rechecker: Rechecker,
    window: CaseWindow,
    breaks: Sequence[tuple[Case, ObservedBreak]],
    limit: float,
) -> _Trial:
    cases = {key_of(state, case): case for case, _ in breaks}
    found = {key_of(state, case): as_found(seen) for case, seen in breaks}
    witness = Witness(rechecker.planned(window)[0], found, rechecker.spec.tuning(), limit)
    witness.busy_from = _now()  # if the next update is lost, the next case finds it
    witness.read_first(rechecker.tables, _now(), lambda keys: {k: found[k] for k in keys})
    return _Trial(rechecker, witness, cases)


def _read_again(trial: _Trial) -> bool:
    """Read a trial's waiting keys in new snapshots. Return False if they cannot be read."""
    pulse.beat()
    with _unless_unreadable():
        if trial.witness.waiting:
            opened_at = _now()
            with trial.rechecker.reopened() as tables:
                trial.witness.read(tables, opened_at)
        return True
    return False


@contextmanager
def _unless_unreadable() -> Iterator[None]:
    """Leave the block if a side cannot be read. An error of the ledger is raised."""
    try:
        yield
    except LedgerError:
        raise
    except (InconclusiveError, InputError):
        return


def _now() -> float:
    return clock.now().timestamp()
