"""What a report says, as plain values. Every form is drawn from these."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import dropwhile
from typing import Any

import sqlalchemy as sa

from recon_assets.diagnostics import counted
from recon_assets.evidence.report.run_lines import DayLines, RunLine, days_of
from recon_assets.ledger import cases, schema
from recon_assets.ledger.cases import UNRESOLVED, Condition
from recon_assets.ledger.database import Ledger
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Timetable
from recon_assets.visible import visible

MOST_CASES = 1000
_TREND_DAYS = 30


@dataclass(frozen=True)
class PipelineFacts:
    name: str
    description: str
    timezone: str
    runs: list[RunLine]
    open: int
    resolved: int
    past_sla: int
    head: str  # the hash of its newest manifest


@dataclass(frozen=True)
class Facts:
    span: str
    made_at: str
    clean: bool
    verdict: str
    pipelines: list[PipelineFacts]
    by_type: list[tuple[str, int]]
    by_column: list[tuple[str, int]]
    by_cause: list[tuple[str, int]]
    trend: list[tuple[str, int, bool]]  # a day, its breaks, and whether every run gave a verdict
    cases: list[dict[str, str]]
    case_count: int


def gather(
    ledger: Ledger, specs: Sequence[Spec], first: date | None, last: date | None, now: datetime
) -> Facts:
    """For the days from `first` to `last`. With neither, each pipeline's last closed day."""
    pipelines, shown, concerned, trend = [], list[DayLines](), [], list[DayLines]()
    for spec in specs:
        end = last or Timetable(spec).last_day(now)
        start = first or end
        days = days_of(ledger, spec, min(start, end - timedelta(_TREND_DAYS - 1)), end, now)
        own = [day for day in days if day.day >= start]
        concerned.append(_cases_of(spec, own))
        pipelines.append(_pipeline(ledger, spec, own, concerned[-1], now))
        shown, trend = shown + own, trend + _since_the_first_run(days, start)
    which, results = sa.or_(*concerned), [found for day in shown for found in day.results]
    span = sorted({str(day.day) for day in shown})
    problems = _problems(pipelines, shown)
    return Facts(
        span=" to ".join(dict.fromkeys(span[:1] + span[-1:])) or str(last or first or now.date()),
        made_at=f"{now:%Y-%m-%d %H:%M} UTC",
        clean=not problems,
        verdict="; ".join(problems).capitalize().replace("sla", "SLA") + "."
        if problems
        else _all_well(shown),
        pipelines=pipelines,
        by_type=_summed(result["breaks"] for result in results),
        by_column=[
            (visible(n), rows) for n, rows in _summed(result["columns"] for result in results)
        ],
        by_cause=[
            (_cause(name), n)
            for name, n in cases.tally(ledger, schema.cases.c.classification, which).items()
        ],
        trend=_trend(trend),
        cases=list(_case_lines(ledger, which, now)),
        case_count=cases.count(ledger, which),
    )


def _since_the_first_run(days: Sequence[DayLines], start: date) -> list[DayLines]:
    """Days before the period were not missed if the pipeline was not there yet."""
    return list(dropwhile(lambda d: d.day < start and not any(x.run_id for x in d.lines), days))


def _cases_of(spec: Spec, days: Sequence[DayLines]) -> Condition:
    """Those that are unresolved, and those found or resolved in these days or by their runs."""
    table = schema.cases.c
    found_by = table.run_id.in_([line.run_id for day in days for line in day.lines if line.run_id])
    since = table.resolved_at >= days[0].start if days else sa.false()
    until = (
        table.detected_at <= max((day.until for day in days), default=None) if days else sa.false()
    )
    return sa.and_(table.pipeline_name == spec.name, sa.or_(UNRESOLVED, found_by, since & until))


def _pipeline(
    ledger: Ledger, spec: Spec, days: Sequence[DayLines], which: Condition, now: datetime
) -> PipelineFacts:
    newest = sa.select(schema.bundles.c.manifest_hash).filter_by(pipeline_name=spec.name)
    head = ledger.rows(newest.order_by(schema.bundles.c.sequence.desc()).limit(1))
    return PipelineFacts(
        spec.name,
        spec.description or "",
        spec.timezone,
        [line for day in days for line in day.lines],
        cases.count(ledger, which, UNRESOLVED),
        cases.count(ledger, which, ~UNRESOLVED),
        cases.count(ledger, which, cases.past_sla(now)),
        head[0][0] if head else "",
    )


def _problems(pipelines: Sequence[PipelineFacts], days: Sequence[DayLines]) -> list[str]:
    standing = Counter(line.state for day in days for line in day.lines if not line.superseded)
    breaks = sum(day.breaks for day in days)
    counts = (
        (breaks, "break", "found"),
        (sum(p.open for p in pipelines), "case", "open"),
        (sum(p.past_sla for p in pipelines), "case", "past the SLA"),
        (standing["missed"], "run", "missed"),
        (standing["skipped"], "run", "skipped"),
        (standing["no verdict"], "run", "without a verdict"),
        (standing["running"] + standing["not due"], "run", "still to finish"),
    )
    problems = [f"{counted(number, noun)} {state}" for number, noun, state in counts if number]
    return problems if standing else [*problems, "no run was due"]


def _all_well(days: Sequence[DayLines]) -> str:
    weaker = {result["assurance"] for day in days for result in day.results} - {"verified"}
    rules = f" Some results are {' or '.join(sorted(weaker))}, and not exact." * bool(weaker)
    return f"Every run that was due found no break, and no case is open.{rules}"


def _cause(classification: str | None) -> str:
    plain = {None: "not yet classified", "OPEN_BREAK": "unexplained"}
    return plain.get(classification) or str(classification).replace("_", " ").lower()


def _summed(counts: Iterator[dict[str, int]]) -> list[tuple[str, int]]:
    return sum(map(Counter, counts), Counter[str]()).most_common()


def _trend(days: Sequence[DayLines]) -> list[tuple[str, int, bool]]:
    by_day: dict[date, list[DayLines]] = {}
    for day in days:
        by_day.setdefault(day.day, []).append(day)
    return [
        (str(day), sum(one.breaks for one in all_), all(one.concluded for one in all_))
        for day, all_ in sorted(by_day.items())
    ]


def _case_lines(ledger: Ledger, which: Condition, now: datetime) -> Iterator[dict[str, Any]]:
    table = schema.cases
    first = (
        table.select().where(which).order_by(~UNRESOLVED, table.c.sla_deadline, table.c.break_id)
    )
    for case in ledger.rows(first.limit(MOST_CASES)):
        late = case.sla_deadline <= (case.resolved_at or now)
        by = f" by {case.resolved_by}" * (case.resolved_by != cases.AUTOMATIC)
        state = f"{case.resolution_type}{by}".replace("_", " ") if case.resolved_at else "open"
        detail = json.loads(case.detail)
        ours, theirs = detail["source"] or {}, detail["target"] or {}
        differing = [name for name in ours if name in theirs]
        yield {
            "id": str(case.break_id),
            "where": f"{case.pipeline_name} / {case.target}",
            "key": visible(case.entity_id),
            "type": case.break_type.replace("_", " "),
            "cause": _cause(case.classification),
            "state": state + ", past SLA" * late,
            "late": late,
            "deadline": f"{case.sla_deadline:%Y-%m-%d %H:%M}",
            "values": [
                (
                    visible(name),
                    visible(ours[name], theirs[name]),
                    visible(theirs[name], ours[name]),
                )
                for name in differing[:3]
            ],
        }
