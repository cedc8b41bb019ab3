"""A plain diary of a project's days, and what a report of them must say. It imports no Recon code.

The diary is written forwards, as things happen: each morning it notes which runs the files then ask
for. Recon works backwards from its ledger, and the two must agree.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

DAY = timedelta(days=1)
WORST_FIRST = ["failed", "missed", "no control", "skipped", "not due", "day off", "passed"]


def days(first, last):
    return [first + n * DAY for n in range((last - first).days + 1)]


@dataclass(frozen=True)
class Ran:
    kind: str  # daily or sweep
    day: date
    outcomes: dict  # by target: passed, failed or skipped
    filtered: bool
    late: bool
    counts: bool
    at: datetime


@dataclass
class Control:
    """One spec: its file as it is now, and its diary."""

    name: str
    windowed: bool
    began: date
    targets: list = field(default_factory=lambda: ["one", "two"])
    exists: bool = True
    filtered: bool = False
    holidays: set = field(default_factory=set)
    since: date | None = None
    waiting: list = field(default_factory=list)  # the days since the last business day
    asked: dict = field(default_factory=dict)  # the targets that were to be checked, by day
    left_to: dict = field(default_factory=dict)  # the business day that covers each day off
    mornings: list = field(default_factory=list)  # the business days whose run has fallen due
    runs: list = field(default_factory=list)
    log: list = field(default_factory=list)  # its removals and returns

    def morning(self, today):
        """Yesterday's run falls due, unless yesterday was a holiday."""
        yesterday = today - DAY
        self.waiting.append(yesterday)
        if yesterday not in self.holidays:
            self.mornings.append(yesterday)
            for day in self.waiting:
                self.asked[day] = self._wanted(today)
            self.left_to |= dict.fromkeys(self.waiting[:-1], yesterday)
            self.waiting = []

    def _wanted(self, due_on):
        return list(self.targets) if self.exists and due_on >= (self.since or due_on) else []

    def _targets_of(self, day):
        return self.asked.get(day, self._wanted(day + DAY) if day >= self.began else [])

    def ran(self, kind, day, broken, at, *, skipped=False):
        late = kind == "daily" and not skipped and any(later > day for later in self.mornings)
        outcomes = {
            target: "skipped" if skipped else "failed" if target in broken else "passed"
            for target in self.targets
        }
        counts = self.windowed or not late
        self.runs.append(Ran(kind, day, outcomes, self.filtered, late, counts, at))

    def standing(self, day, target):
        """The day's runs whose word on this target no later one has replaced."""
        own = [run for run in self.runs if run.day == day and target in run.outcomes]

        def replaces(later, run):
            if "sweep" in (later.kind, run.kind) or (run.counts and not later.counts):
                return False
            before, after = run.outcomes[target], later.outcomes[target]
            if before == "skipped":
                return True
            narrower = later.filtered and not run.filtered
            return after != "skipped" and not (before == "failed" and narrower)

        return [run for n, run in enumerate(own) if not any(replaces(x, run) for x in own[n + 1 :])]

    def state(self, day, target):
        daily = [run for run in self.standing(day, target) if run.kind == "daily"]
        found = {run.outcomes[target] for run in daily if run.counts}
        for outcome in ("failed", "passed", "skipped"):
            if outcome in found:
                return outcome
        if daily:
            return "missed"
        is_asked = target in self._targets_of(day)
        if holder := self.left_to.get(day):
            is_read = self.state(holder, target) in ("failed", "passed", "skipped")
            return "day off" if is_asked or is_read else "no control"
        return "no control" if not is_asked else "missed" if day in self.asked else "not due"

    def states(self, first, last):
        """The state of each day for each target that the period has had."""
        period = days(first, last)
        had = {t for day in period for t in self._targets_of(day)}
        had |= {target for run in self.runs if run.day in period for target in run.outcomes}
        return {day: {t: self.state(day, t) for t in had or self.targets} for day in period}

    def tally(self, first, last):
        worst = (
            min(one.values(), key=WORST_FIRST.index) for one in self.states(first, last).values()
        )
        return Counter(worst)

    def outcomes(self, first, last):
        """Each kind of run, day, target and outcome that stands, and each gap."""
        found = set()
        for day, states in self.states(first, last).items():
            for target, state in states.items():
                if state in ("missed", "no control"):
                    found.add(("daily", day, target, state))
                for run in self.standing(day, target):
                    outcome = run.outcomes[target]
                    outcome = "too late" if outcome == "passed" and not run.counts else outcome
                    found.add((run.kind, day, target, outcome))
        return found


TABLES_WORST_FIRST = ["failed", "only in the source", "skipped", "too late", "passed"]


@dataclass(frozen=True)
class Seen:
    """What one run made of one table."""

    outcome: str
    narrowings: frozenset  # such as a filter, an exclusion or a looser profile
    has_window: bool


@dataclass(frozen=True, eq=False)
class DatabaseRun:
    day: date
    tables: dict  # a `Seen` for each table that the source had
    is_late: bool
    names_tables: bool  # false while the spec had one table

    @property
    def has_a_verdict(self):
        return all(seen.outcome != "only in the source" for seen in self.tables.values())

    @property
    def failed(self):
        return {name for name, seen in self.tables.items() if seen.outcome == "failed"}

    def outcome_of(self, table):
        seen = self.tables[table]
        return "too late" if seen.outcome == "passed" and self.is_too_late(table) else seen.outcome

    def is_too_late(self, table):
        return self.is_late and not self.tables[table].has_window

    def replaces(self, run):
        def reads_again(table):
            return (
                table in self.tables
                and self.tables[table].outcome in ("passed", "failed")
                and self.tables[table].narrowings <= run.tables[table].narrowings
                and (run.is_too_late(table) or not self.is_too_late(table))
            )

        if not self.has_a_verdict:
            return not run.has_a_verdict and not run.failed
        return all(map(reads_again, run.failed))


@dataclass
class DatabaseControl:
    """The diary of a spec that covers a database. Each table has one row a day, or one in all."""

    runs: list = field(default_factory=list)

    def standing(self):
        return [
            run
            for n, run in enumerate(self.runs)
            if not any(x.day == run.day and x.replaces(run) for x in self.runs[n + 1 :])
        ]

    def state(self, day):
        own = [run for run in self.standing() if run.day == day]
        if not own:
            return "missed"
        if any(run.failed and run.has_a_verdict for run in own):
            return "failed"
        is_passed = any(run.has_a_verdict for run in own) and not any(run.failed for run in own)
        return "passed" if is_passed else "no verdict"

    def breaks(self):
        """Each broken row that a standing run saw: its table, and its day if it has one."""
        return {
            (table, run.day if run.tables[table].has_window else None)
            for run in self.standing()
            for table in run.failed
        }

    def outcomes(self):
        """How many standing runs gave each table each outcome."""
        runs = (run for run in self.standing() if run.names_tables)
        return Counter((table, run.outcome_of(table)) for run in runs for table in run.tables)

    def worst(self):
        ranked = sorted(self.outcomes(), key=lambda one: -TABLES_WORST_FIRST.index(one[1]))
        return dict(ranked)
