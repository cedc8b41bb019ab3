"""Gives each table of a database spec its states over a period, from the runs that stand."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa

from recon_assets.compare.verdict import Assurance
from recon_assets.ledger import schema
from recon_assets.ledger.database import Ledger
from recon_assets.ledger.runs import count_lost
from recon_assets.pipeline.statement import VERDICTS
from recon_assets.report.money import in_words
from recon_assets.report.period.days import Day, JudgedRun
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable, visible


class TableOutcome(StrEnum):
    """What a run says of one table. The members go from the worst to the best."""

    FAILED = "failed"
    NO_VERDICT = "no verdict"
    ONLY_IN_SOURCE = "only in the source"
    ONLY_IN_TARGET = "only in the target"
    ABSENT = "on neither side"
    SKIPPED = "skipped"
    TOO_LATE = "too late"
    PASSED = "passed"


_RANK = {outcome: place for place, outcome in enumerate(TableOutcome)}
_OUTCOMES = {outcome.name.lower(): outcome for outcome in TableOutcome}  # by the ledger's word
_LATE = "Read whole, and only after the next run was due."
_TRIVIAL = "Compared with itself."
UNDECIDED = list(TableOutcome)[1 : _RANK[TableOutcome.SKIPPED]]


class _State(NamedTuple):
    """What some tables have in common in one run."""

    target: str
    outcome: TableOutcome
    reason: str
    assurance: str
    covered: str


@dataclass
class TableLine:
    """One outcome of one table, with the standing runs that gave it."""

    target: str
    table: str
    outcome: TableOutcome
    reason: str  # why it was skipped, or has no result
    first: str  # the day of the first of the runs
    last: str = ""
    run_count: int = 0
    assurances: set[str] = field(default_factory=set)
    covered: set[str] = field(default_factory=set)  # the statement's codes
    last_run: str | None = None  # its id, if the table failed or had no verdict
    latest: Mapping[str, Any] = field(default_factory=dict)  # that run's summary of the table
    open: int = 0  # the table's open cases, of the period and of earlier days

    def __str__(self) -> str:
        assurances = sorted(self.assurances) if self.outcome in VERDICTS else []
        basis = f" Assurance: {', '.join(assurances)}." if assurances else ""
        return f"{self.outcome.capitalize()} in {self.runs}.{_sentence(self.finding)}{basis}"

    @property
    def name(self) -> str:
        return visible(self.table)

    @property
    def runs(self) -> str:
        days = " to ".join(dict.fromkeys([self.first, self.last]))
        return f"{counted(self.run_count, 'run')}, {days}"

    @property
    def finding(self) -> str:
        """The reason, or else what the last of the runs found."""
        latest = self.latest
        money = in_words(latest["money"]) if latest.get("money") else ""
        parts = latest.get("headline"), money and f"at stake: {money}", latest.get("problem")
        return " ".join(printable(self.reason or "; ".join(filter(None, parts))).splitlines())


class TableGroup(NamedTuple):
    """Tables of which the report says the same, as one row."""

    target: str
    outcome: str
    runs: str
    finding: str
    open: int
    names: list[str]

    def __str__(self) -> str:
        cases = f" {counted(self.open, 'case')} open." if self.open else ""
        tables = f"{', '.join(self.names)} in {self.target}"
        return f"{tables}: {self.outcome} ({self.runs}).{_sentence(self.finding)}{cases}"


def _sentence(finding: str) -> str:
    return finding and f" {finding.removesuffix('.')}."


@dataclass(frozen=True)
class TableReport:
    """Every table that a period's standing runs recorded. A one-table spec has none."""

    lines: Sequence[TableLine]  # the worst first

    @cached_property
    def by_table(self) -> dict[tuple[str, str], list[TableLine]]:
        """The lines of each target and table, the worst first."""
        found = defaultdict(list)
        for line in self.lines:
            found[line.target, line.table].append(line)
        return found

    @cached_property
    def counts(self) -> dict[str, Counter[TableOutcome]]:
        """Each target's tables, counted by their worst outcome."""
        found = defaultdict[str, Counter[TableOutcome]](Counter)
        for (target, _), lines in self.by_table.items():
            found[target][lines[0].outcome] += 1
        return dict(sorted(found.items()))

    @property
    def totals(self) -> list[str]:
        """A sentence for each target, which accounts for every table."""
        return [
            f"{counted(own.total(), 'table')} in {target}: "
            f"{', '.join(f'{count:,} {outcome}' for outcome, count in own.items())}."
            for target, own in self.counts.items()
        ]

    @property
    def not_passed(self) -> list[TableLine]:
        return [line for line in self.lines if line.outcome != TableOutcome.PASSED]

    @cached_property
    def groups(self) -> list[TableGroup]:
        """The tables that did not pass. Those with a result of their own have a row each."""
        found = defaultdict(list)
        for line in self.not_passed:
            own = line.table if line.latest or line.open else None
            found[line.target, line.outcome, line.runs, line.finding, line.open, own].append(
                line.name
            )
        return [TableGroup(*key[:-1], names) for key, names in found.items()]

    def with_outcome(self, *outcomes: TableOutcome) -> set[str]:
        """Return the tables whose worst outcome in some target is one of these."""
        return {table for (_, table), own in self.by_table.items() if own[0].outcome in outcomes}


class TableShrinker:
    """Reduces the ledger's summaries of a database to what a report needs of every run.

    A run mostly lists the same tables as the one before, so equal parts are held once. A table's
    figures are dropped, and `table_report` reads those of its last run again.
    """

    def __init__(self) -> None:
        self._lists: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._summaries: dict[str, dict[str, Any]] = {}

    def __call__(self, result: dict[str, Any]) -> None:
        """Shrink one target's summary in place."""
        if "table_states" not in result:
            return
        for group in result["table_states"]:
            group["tables"] = self._shared(group["tables"])
        for limit in result["statement"]["limits"]:
            limit["of"] = self._shared(limit["of"])
        result["columns"] = {sys.intern(name): rows for name, rows in result["columns"].items()}
        tables = result["tables"].items()
        result["tables"] = {sys.intern(table): self._brief(own) for table, own in tables}

    def _shared(self, names: Sequence[str]) -> tuple[str, ...]:
        return self._lists.setdefault(tuple(names), tuple(names))

    def _brief(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        brief = {
            "outcome": summary["outcome"],
            "breaks": {kind: bool(count) for kind, count in summary["breaks"].items()},
            "structure_counts": {"lost": count_lost(summary)},
            "money": "money" in summary,
        }
        return self._summaries.setdefault(repr(brief), brief)


def table_report(
    ledger: Ledger, days: Sequence[Day], open_cases: Mapping[tuple[str, str | None], int]
) -> TableReport:
    """Return the tables of the days. `open_cases` has their number for each target and table."""
    lines = dict[tuple[str, str, TableOutcome, str], TableLine]()
    for day in days:
        # A day's runs mostly agree, so they are counted first, and each table is visited once.
        alike = defaultdict[_State, Counter[str]](Counter)
        last_run = dict[tuple[str, str, TableOutcome], str]()
        for run in day.runs:
            for state, tables in _states(run):
                alike[state].update(tables)
                if state.outcome in (TableOutcome.FAILED, TableOutcome.NO_VERDICT):
                    last_run |= {(state.target, t, state.outcome): run.row.run_id for t in tables}
        label = str(day.day)
        for state, counts in alike.items():
            for table, count in counts.items():
                key = state.target, table, state.outcome, state.reason
                line = lines.get(key) or lines.setdefault(key, TableLine(*key, first=label))
                line.last, line.last_run = label, last_run.get(key[:3])
                line.run_count += count
                line.assurances.add(state.assurance)
                line.covered.add(state.covered)
    for line in lines.values():
        line.open = open_cases.get((line.target, line.table), 0)
    _read_latest(ledger, lines.values())
    return TableReport(sorted(lines.values(), key=_worst_first))


def _read_latest(ledger: Ledger, lines: Iterable[TableLine]) -> None:
    """Give each line the ledger's whole summary of the table in its last run."""
    by_run = defaultdict(list)
    for line in (line for line in lines if line.last_run):
        by_run[line.last_run].append(line)
    for run_id, own in by_run.items():
        [(targets,)] = ledger.rows(sa.select(schema.runs.c.targets).filter_by(run_id=run_id))
        for line in own:
            line.latest = targets[line.target]["tables"].get(line.table, {})


def _worst_first(line: TableLine) -> tuple[int, int, str, str]:
    breaks = sum(line.latest.get("breaks", {}).values())
    return _RANK[line.outcome], -breaks, line.table, line.target


def _states(run: JudgedRun) -> Iterator[tuple[_State, Sequence[str]]]:
    """Yield the tables of each target for which the run stands, grouped by their state."""
    for target in run.standing:
        late = run.too_late_tables(target)
        for group in run.results.get(target, {}).get("table_states", ()):
            outcome = _OUTCOMES.get(group["outcome"], TableOutcome.NO_VERDICT)
            state = _State(
                target, outcome, group["reason"] or "", group["assurance"], group["covered"]
            )
            if outcome in VERDICTS and state.assurance == Assurance.TRIVIAL:
                state = state._replace(outcome=TableOutcome.NO_VERDICT, reason=_TRIVIAL)
            if state.outcome != TableOutcome.PASSED or not late:
                yield state, group["tables"]
                continue
            too_late = state._replace(outcome=TableOutcome.TOO_LATE, reason=_LATE)
            yield too_late, [table for table in group["tables"] if table in late]
            yield state, [table for table in group["tables"] if table not in late]
