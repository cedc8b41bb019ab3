"""Lays out a period's days as the lines of the report's table of runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from recon_assets.compare.verdict import Assurance
from recon_assets.ledger import runs
from recon_assets.pipeline.statement import VERDICTS, Limit, Statement
from recon_assets.report.period.days import Day, DayState, JudgedRun
from recon_assets.spec import names
from recon_assets.spec.models import Side, Spec
from recon_assets.spec.timetable import Lateness, RunKind
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable

TOO_LATE = "too late"  # a run that passed, but that does not count for its period
_Naming = Callable[[JudgedRun, str], str]  # names the two tables that a run compared for a target
_MOST_NAMES, _LONGEST_LIMIT = 5, 500  # of a limit in brief
_IN_SPANS = DayState.NO_CONTROL, DayState.NOT_DUE
_UNRECORDED = Limit(
    "unrecorded", "The ledger has only the spec of this older run. Its bundle has any other limit."
)


@dataclass(frozen=True)
class RunLine:
    """One line in the report's table of runs. A scheduled run that was not made has one too."""

    kind: str
    period: str  # a day, or the first and the last of several
    state: str
    outcomes: Mapping[str, str]  # of each target for which it is not superseded
    window: str = ""
    stands_for: int = 1  # this many runs
    run_id: str = ""
    note: str = ""
    counts: Sequence[tuple[str, str, str, str]] = ()  # a target, both sides' rows, the variance
    breaks: str = ""
    result_hash: str = ""
    completed_at: datetime | None = None
    late: Lateness | None = None
    results: Mapping[str, Any] = field(default_factory=dict)  # by target, each with its statement
    statement: Statement | None = None
    limits: Sequence[Limit] = ()

    @property
    def superseded(self) -> bool:
        return not self.outcomes

    @property
    def covered(self) -> str:
        """The bounds of the window, and the statement's words for anything narrower or wider."""
        stated = self.statement
        if not stated or stated.outcome not in VERDICTS or stated.covered == "window":
            return self.window
        return ", ".join(filter(None, [self.window, stated.extent]))

    @property
    def ended(self) -> str:
        return f"{self.completed_at:%Y-%m-%d %H:%M}" if self.completed_at else ""


def in_brief(limit: Limit, rest: str = "the HTML report has all of it") -> str:
    """Return a limit in a few lines, for a layout that has no room for a long list of tables."""
    text = limit.text
    if len(text) > _LONGEST_LIMIT:
        text = f"{text[:_LONGEST_LIMIT]}… ({rest})"
    return f"In {_first_few(limit.of)}: {text}" if limit.of else text


def _first_few(tables: Sequence[str]) -> str:
    more = f" and {len(tables) - _MOST_NAMES:,} more" if len(tables) > _MOST_NAMES else ""
    return ", ".join(tables[:_MOST_NAMES]) + more


def run_lines(days: Sequence[Day]) -> list[RunLine]:
    """Return the days' lines. Consecutive days with no control, or not yet due, share a line."""
    lines, spans = list[RunLine](), dict[tuple[str, ...], int]()
    moved = _moved_targets([run for day in days for run in day.runs])
    for day in days:
        lines += (_line(run, moved) for run in day.of_kind(RunKind.DAILY))
        open_spans = {}
        for line in _without_a_run(day):
            key = line.state, *line.outcomes
            if line.state in _IN_SPANS and key in spans:
                first = lines[spans[key]].period.partition(" ")[0]
                lines[spans[key]] = replace(line, period=f"{first} to {day.day}")
                open_spans[key] = spans[key]
            else:
                open_spans[key] = len(lines)
                lines.append(line)
        spans = spans if day.state == DayState.DAY_OFF else open_spans
        lines += (_line(run, moved) for run in day.of_kind(RunKind.SWEEP))
        lines += (_missed(day, RunKind.SWEEP) for _ in day.missed_sweeps)
        lines += _intraday(day, moved)
    return lines


def _moved_targets(made: Sequence[JudgedRun]) -> dict[str, _Naming]:
    """Return the targets whose tables changed between runs, each with a way to name them."""
    moved = dict[str, _Naming]()
    for naming in (_locations, _tables):
        pairs = {(target, naming(run, target)) for run in made for target in run.results}
        counts = Counter(target for target, tables in pairs if tables)
        moved |= {target: naming for target, count in counts.items() if count > 1}
    return moved


def _locations(run: JudgedRun, target: str) -> str:
    """Name the tables of a verdict. A run with no verdict may not have opened them."""
    sides = run.sides(target) if run.state_of(target) in VERDICTS else ()
    return " with ".join(side["table"] for side in sides)


def _tables(run: JudgedRun, target: str) -> str:
    def named(side: Side | None) -> str:
        parts = (side.resource, side.schema_name, side.table) if side else (target,)
        return "/".join(filter(None, parts))

    spec = run.version.spec
    return f"{named(spec.source)} with {named(spec.targets.get(target))}"


def _without_a_run(day: Day) -> Iterator[RunLine]:
    """Yield a line for the targets that no daily run accounts for."""
    for state in (DayState.MISSED, *_IN_SPANS):
        if targets := [target for target, own in day.states.items() if own == state]:
            note = f"Of {names.listed(targets)}." if len(targets) < len(day.states) else ""
            outcomes = dict.fromkeys(targets, state)
            line = RunLine(RunKind.DAILY, str(day.day), state, outcomes, note=note)
            if state == DayState.MISSED and day.spec.window:
                line = replace(
                    line, window=_window(day.spec, day.period.start or day.start, day.end)
                )
            yield line


def _missed(day: Day, kind: RunKind) -> RunLine:
    return RunLine(
        kind, str(day.day), DayState.MISSED, dict.fromkeys(day.spec.targets, DayState.MISSED)
    )


def _line(run: JudgedRun, moved: Mapping[str, _Naming]) -> RunLine:
    row, spec = run.row, run.version.spec
    results = {name: _stated(run, name, moved.get(name)) for name in run.results}
    statement = _joint_statement(row.outcome, results)

    def counting(outcome: str) -> str:
        return TOO_LATE if outcome == DayState.PASSED and not run.counts else outcome

    is_windowed = spec.has_window_for(row.kind) and row.window_start
    return RunLine(
        kind=row.kind,
        period=row.period,
        state=counting(run.state),
        outcomes={name: counting(_outcome(run, name)) for name in run.standing},
        window=_window(spec, row.window_start, row.window_end) if is_windowed else "",
        run_id=row.run_id,
        note=" ".join(_notes(run)),
        counts=[
            _counts(name, **one["rows"])
            for name, one in results.items()
            if one["outcome"] in VERDICTS
        ],
        breaks="" if row.break_count is None else f"{row.break_count:,}",
        result_hash=row.result_hash or "",
        completed_at=row.completed_at,
        late=run.late,
        results=results,
        statement=statement,
        limits=statement.limits if statement else (),
    )


def _outcome(run: JudgedRun, target: str) -> str:
    """Return a target's state, or its outcome if that is not a verdict."""
    own: str | None = run.results.get(target, {}).get("outcome")
    return own if own and own not in VERDICTS else run.state_of(target)


def _notes(run: JudgedRun) -> Iterator[str]:
    if reason := run.row.skip_reason or run.row.error:
        yield reason
    elif lost := runs.lost_structure(run.row):
        yield printable(f"Lost or weakened: {names.listed(lost)}.")
    summaries = (pair for one in run.results.values() for pair in one.get("tables", {}).items())
    if failed := dict.fromkeys(table for table, own in summaries if own["outcome"] == "failed"):
        yield printable(f"Tables that failed: {_first_few(list(failed))}.")
    if run.late and not run.results:  # otherwise its statement says so
        yield run.late.text
    if run.superseded and run.standing:
        yield f"Superseded only for {names.listed(sorted(run.superseded))}."


def _window(spec: Spec, start: datetime, end: datetime) -> str:
    zone = ZoneInfo(spec.timezone)
    bounds = " to ".join(f"{bound.astimezone(zone):%Y-%m-%d %H:%M}" for bound in (start, end))
    return f"{bounds} {spec.timezone}"


def _counts(name: str, source: int, target: int) -> tuple[str, str, str, str]:
    return name, f"{source:,}", f"{target:,}", f"{target - source:+,}" if target != source else "0"


def _intraday(day: Day, moved: Mapping[str, _Naming]) -> Iterator[RunLine]:
    """Yield one line for each group of intraday runs that ended alike, and one for missed runs."""
    alike = defaultdict(list)
    for line in (_line(run, moved) for run in day.of_kind(RunKind.INTRADAY)):
        alike[line.state, line.superseded, bool(line.late), *line.outcomes.items()].append(line)
    for first, *others in alike.values():
        if not others:
            yield first
            continue
        lines, late = [first, *others], first.late and f" The first of these: {first.late.text}"
        limits = (x for line in lines for x in line.limits if x.kind not in ("window", "late"))
        breaks = sum(
            n for line in lines for one in line.results.values() for n in one["breaks"].values()
        )
        yield RunLine(
            RunKind.INTRADAY,
            str(day.day),
            first.state,
            first.outcomes,
            window="parts of the day" if first.window else "",
            stands_for=len(lines),
            note=f"{counted(len(lines), 'run')}.{late or ''}",
            breaks=f"{breaks:,}" if first.results else "",
            late=first.late,
            limits=list(dict.fromkeys(limits)),
        )
    if missed := day.missed_intraday:
        note = f"{counted(missed, 'run')}."
        yield replace(_missed(day, RunKind.INTRADAY), stands_for=missed, note=note)


def _joint_statement(outcome: str, results: Mapping[str, Any]) -> Statement | None:
    if len(results) <= 1:
        return next(map(Statement.of, results.values()), None)
    weakest = max((one["assurance"] for one in results.values()), key=list(Assurance).index)
    return Statement.of({"outcome": outcome, "assurance": weakest, "targets": results})


def _stated(run: JudgedRun, target: str, moved: _Naming | None) -> Mapping[str, Any]:
    """Return a target's result, with the period's limits added to its statement."""
    result = run.results[target]
    statement = Statement.of(result) if "statement" in result else _from_the_spec(run, target)
    limits = list(statement.limits)
    if run.late and all(limit.kind != "late" for limit in limits):
        limits.append(Limit("late", run.late.text))
    if run.counts and (whole := run.too_late_tables(target)):
        text = "The table has no window and was read late, so it does not count for the run's day."
        limits.append(Limit("read_whole_and_late", text, tuple(sorted(whole))))
    if tables := moved and moved(run, target):
        compared = f"Not every run had the same tables. This one compared {tables}."
        limits.append(Limit("tables_changed", compared))
    if run.unread:
        hours = " to ".join(f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC" for at in run.unread)
        limits.append(
            Limit("zone_changed", f"A change of time zone left {hours} out of the window.")
        )
    return {**result, "statement": replace(statement, limits=tuple(limits)).to_json()}


def _from_the_spec(run: JudgedRun, target: str) -> Statement:
    """Build the statement of a run that was recorded without one, from the spec of its time."""
    result, spec, logged = run.results[target], run.version.spec, run.version.logged
    if result["outcome"] not in VERDICTS or target not in spec.targets or not logged:
        return Statement.of(result)
    rules, window = logged["profile"]["rules"], None
    if spec.window and spec.has_window_for(run.row.kind):
        start, end = (bound.isoformat() for bound in (run.row.window_start, run.row.window_end))
        window = {"column": spec.window.column, "start": start, "end": end}
    unlisted = (
        [f"any besides the key and {', '.join(spec.options.columns)}"]
        if spec.options.columns
        else []
    )
    as_logged = {
        "source": spec.source.model_dump(),
        "target": spec.targets[target].model_dump(),
        "profile": logged["profile"],
        "digest_profile": {"algorithm": logged["content"].get("digest") or ""},
        "scope": {
            "mode": rules.get("mode"),
            "version_column": logged["content"]["version_column"],
            "columns": rules.get("columns", {}),
            "mapped": logged["content"]["targets"][target]["mapping"],
            "left_out": [*spec.options.exclude, *unlisted],
            "window": window,
        },
    }
    statement = Statement.of({**result, **as_logged})
    return replace(statement, limits=(*statement.limits, _UNRECORDED))
