"""Decides whether a period is clean, and words the verdict at the top of its report."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from recon_assets.pipeline.statement import VERDICTS, Limit
from recon_assets.report.period.breaks import (
    RunSummary,
)
from recon_assets.report.period.days import DayState
from recon_assets.report.period.pipelines import OF_ONE_RUN, PipelineReport
from recon_assets.report.period.run_lines import RunLine
from recon_assets.report.period.tables import UNDECIDED, TableOutcome
from recon_assets.spec import names
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable

_MOST_LIMITS, _LONGEST_LIMIT = 3, 120


class PeriodVerdict(NamedTuple):
    is_clean: bool
    text: str


def verdict_of(
    pipelines: Sequence[PipelineReport],
    standing: Sequence[RunSummary],
    breaks: int,
    replaced: int,
) -> PeriodVerdict:
    """Return the verdict on a period, from the results that stand and the number of their `breaks`.

    `replaced` counts the breaks that only superseded runs found.
    """
    problems = _problems(pipelines, standing, breaks)
    return PeriodVerdict(
        is_clean=not problems and all(pipeline.has_run for pipeline in pipelines),
        text=" ".join([*_sentences(problems, pipelines, replaced), *_caveats(pipelines, standing)]),
    )


def clean_in_brief(pipelines: Sequence[PipelineReport]) -> str:
    """Return the word `clean`, with the kinds of the period's limits."""
    lines = [line for pipeline in pipelines for line in pipeline.runs]
    kinds = [limit.kind for limit in _standing_limits(lines)]
    kinds += ("late" for line in lines if line.late and not line.superseded)
    limits = ", ".join(dict.fromkeys(kind.replace("_", " ") for kind in kinds))
    return f"clean, with limits: {limits}" if limits else "clean"


def _problems(
    pipelines: Sequence[PipelineReport], standing: Sequence[RunSummary], breaks: int
) -> list[str]:
    lines = [line for pipeline in pipelines for line in pipeline.runs if not line.superseded]
    states = Counter[str]()
    for line in lines:
        states[line.state] += line.stands_for
    lost = {
        (x.pipeline, x.target, str(fault))
        for x in standing
        for fault in x.result.get("structure", ())
    }
    days = [day for pipeline in pipelines for day in pipeline.days]
    uncontrolled = {day.day for day in days if DayState.NO_CONTROL in day.states.values()}
    tables = [pipeline.tables for pipeline in pipelines]
    counts = (
        (breaks, "break", "found"),
        (len(lost), "fault", "of structure found"),
        (sum(len(one.with_outcome(TableOutcome.FAILED)) for one in tables), "table", "failed"),
        (sum(len(one.with_outcome(*UNDECIDED)) for one in tables), "table", "without a verdict"),
        (sum(p.open for p in pipelines), "case", "open"),
        (sum(p.past_sla for p in pipelines), "case", "past the SLA"),
        (sum(p.open_before for p in pipelines), "case", "still open from earlier days"),
        (len(uncontrolled), "day", "with no control"),
        (states[DayState.MISSED], "run", "missed"),
        (states[DayState.SKIPPED], "run", "skipped"),
        (states[DayState.NO_VERDICT], "run", "without a verdict"),
        (states[DayState.RUNNING], "run", "still to finish"),
        (states[DayState.NOT_DUE], "day", "not yet due"),
    )
    problems = [f"{counted(number, noun)} {state}" for number, noun, state in counts if number]
    return problems if states else [*problems, "no run was due"]


def _sentences(
    problems: Sequence[str], pipelines: Sequence[PipelineReport], replaced: int
) -> Iterator[str]:
    """Yield the sentences that say what the period's runs found."""
    without_a_run = [pipeline.name for pipeline in pipelines if not pipeline.has_run]
    if problems:
        sentence = "; ".join(problems)
        yield f"{sentence[0].upper()}{sentence[1:]}."
    if without_a_run:
        yield f"No run in this period: {names.listed(without_a_run)}."
    made = (run for pipeline in pipelines for day in pipeline.days for run in day.runs)
    had_faults = any(run.found_faults(target) for run in made for target in run.targets)
    if not problems and not without_a_run and had_faults:
        yield "The latest runs passed, and none of the period's cases is open."
    elif not problems and not without_a_run:
        yield "Every run that was due found no break, and none of the period's cases is open."
    if replaced:
        yield f"Superseded runs found {counted(replaced, 'break')} that later ones did not."
    if since := sum(pipeline.open_since for pipeline in pipelines):
        yield f"Later days have {counted(since, 'open case')}."


def _caveats(pipelines: Sequence[PipelineReport], standing: Sequence[RunSummary]) -> Iterator[str]:
    """Yield the sentences that narrow the verdict, whether it is clean or not."""
    lines = [line for pipeline in pipelines for line in pipeline.runs if not line.superseded]
    if removed := [pipeline.name for pipeline in pipelines if pipeline.removed_at]:
        yield f"Removed from the project: {names.listed(removed)}."
    for counts, words in ((True, "late"), (False, "too late to count")):
        if late := sum(x.stands_for for x in lines if x.late and x.late.counts == counts):
            yield f"{counted(late, 'run')} read the data {words}."
    weaker = {finding.result["assurance"] for finding in standing} - {"verified", "unknown"}
    if weaker:
        yield f"Some results are {' or '.join(sorted(weaker))}, and not exact."
    if limits := list(dict.fromkeys(limit.text for limit in _standing_limits(lines))):
        texts = (printable(text).replace("\n", " ").rstrip(".") for text in limits[:_MOST_LIMITS])
        shown = [t if len(t) <= _LONGEST_LIMIT else f"{t[:_LONGEST_LIMIT]}…" for t in texts]
        more = [f"And {len(limits) - len(shown):,} more"] * (len(limits) > len(shown))
        yield f"The runs had {counted(len(limits), 'limit')}: {'. '.join([*shown, *more])}."


def _standing_limits(lines: Iterable[RunLine]) -> list[Limit]:
    """Return the limits of the standing verdicts, except each run's window and lateness."""
    decided = (line for line in lines if set(line.outcomes.values()) & set(VERDICTS))
    return [limit for line in decided for limit in line.limits if limit.kind not in OF_ONE_RUN]
