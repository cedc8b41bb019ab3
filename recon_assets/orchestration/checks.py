"""The asset checks. A gate blocks what is downstream, and the other checks only warn."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import dagster as dg

from recon_assets.compare.plan.precheck import Precheck
from recon_assets.compare.structure.model import StructureResult, unread_structure
from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.control.cases.investigate import Investigation
from recon_assets.control.project.check import CheckedTables
from recon_assets.orchestration import table_lines
from recon_assets.orchestration.metadata import (
    Metadata,
    diagnostics_table,
    found_breaks,
    of_statement,
    structure,
)
from recon_assets.orchestration.naming import Stage, stage_key
from recon_assets.pipeline.databases.result import DatabaseResult, TargetResult
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.statement import VERDICTS
from recon_assets.report.differences import cause, losses
from recon_assets.spec.models import Spec
from recon_assets.spec.options import Options
from recon_assets.support.diagnostics import Diagnostic, counted
from recon_assets.support.errors import ReconError
from recon_assets.support.visible import printable

_MOST_REASONS = 3


@dataclass(frozen=True)
class StageCheck:
    """A check that each target has on one of its stages."""

    name: str
    stage: Stage
    gate: bool
    description: str

    def spec(self, key: dg.AssetKey, days: dg.PartitionsDefinition | None) -> dg.AssetCheckSpec:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", dg.PreviewWarning)  # checks by partition are in preview
            return dg.AssetCheckSpec(
                self.name,
                asset=key,
                description=self.description,
                blocking=self.gate,
                partitions_def=days,
            )

    def result(
        self, spec: Spec, target: str, passed: bool, description: str, shown: Metadata | None = None
    ) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(
            asset_key=stage_key(spec, target, self.stage),
            check_name=self.name,
            passed=passed,
            severity=dg.AssetCheckSeverity.ERROR if self.gate else dg.AssetCheckSeverity.WARN,
            description=_inert(description),
            metadata=shown,
        )


@dataclass(frozen=True)
class _RowCheck(StageCheck):
    """A check that a table's result decides. It fails if the run did not reach its stage."""

    passes: Callable[[Result], bool]
    describe: Callable[[Result], str]


def _verdict(found: TargetResult) -> str:
    return f"{found.outcome}: {why(found)}"


def why(found: TargetResult) -> str:
    """Return the headline and its cause. For a database, that is the cause in its worst tables."""
    if isinstance(found, Result):
        return cause(found)
    faults = {
        table: cause(found.results[table])
        for table in table_lines.worst_first(found)
        if table in found.tables and found.tables[table].outcome != Outcome.PASSED
    }
    said = _first_faults(_lost_objects(found.objects) | faults, found.problems)
    return f"{found.statement.headline}. {said}".rstrip()


def _lost_objects(objects: StructureResult | None) -> dict[str, str]:
    """Return the fault of a database's objects of no table, in the form of a table's."""
    return {"The database": losses(objects.lost)} if objects and objects.lost else {}


def _first_faults(faults: Mapping[str, str], problems: Sequence[Diagnostic]) -> str:
    """Describe the first few faults of the tables and the database, and count the rest."""
    every = [*(f"{t}: {fault}" for t, fault in faults.items()), *(x.message for x in problems)]
    rest = len(every) - _MOST_REASONS
    return printable(" ".join([*every[:_MOST_REASONS], *([f"And {rest:,} more."] * (rest > 0))]))


def _holds_in(tables: int) -> str:
    return f"It holds in {counted(tables, 'table')}."


def _reasons(checked: Precheck) -> str:
    reasons = checked.problems or checked.notes
    return " ".join(printable(one.message) for one in reasons[:_MOST_REASONS])


def _structure_faults(found: StructureResult) -> list[str]:
    return [*(x.message for x in found.problems), *([losses(found.lost)] if found.lost else [])]


def _nothing_lost(found: StructureResult) -> str:
    """Describe structure that has no fault. Some of it may be unproven or waived."""
    if not found.is_partial:
        return "Nothing was lost."
    return f"It passes with {len(found.unproven):,} unproven and {len(found.waived):,} waived."


def _compares_structure(spec: Spec) -> bool:
    of_tables = (entry.of_rows.get(Options.structure.key) for entry in (spec.tables or {}).values())
    return spec.options.structure or any(of_tables)


def _coverage(result: Result) -> str:
    whole = result.totals and result.roots and not result.problems
    return (
        f"all {counted(result.rows[0], 'source row')} read and counted"
        if whole
        else _verdict(result)
    )


def _rows(result: Result) -> str:
    return (
        "{:,} in the source and {:,} in the target".format(*result.rows)
        if result.roots
        else _verdict(result)
    )


_SCHEMA_COMPATIBLE = StageCheck(
    name="schema_compatible",
    stage=Stage.SCHEMA_PRECHECK,
    gate=True,
    description="Passes if every column pairs up, with a type that both sides can be compared as.",
)
_STRUCTURE_KEPT = StageCheck(
    name="structure_kept",
    stage=Stage.SCHEMA_PRECHECK,
    gate=True,
    description="Passes if the target lost none of the source's structure that no waiver covers. "
    "Some of it may be unproven.",
)
_COVERAGE_COMPLETE = _RowCheck(
    name="coverage_complete",
    stage=Stage.COLUMN_CHECKSUMS,
    gate=True,
    description="Passes if every range was read, and the ranges add up to each side's own row "
    "count.",
    passes=lambda result: result.roots is not None and not result.problems,
    describe=_coverage,
)
_ROW_COUNTS_EQUAL = _RowCheck(
    name="row_counts_equal",
    stage=Stage.COLUMN_CHECKSUMS,
    gate=False,
    description="Passes if the source and the target have as many rows.",
    passes=lambda result: result.roots is not None and result.rows[0] == result.rows[1],
    describe=_rows,
)
_DIGESTS_EQUAL = _RowCheck(
    name="digests_equal",
    stage=Stage.DIGEST_ROLLUP,
    gate=False,
    description="Passes if the source and the target have the same root digest.",
    passes=lambda result: result.roots is not None and result.roots.source == result.roots.target,
    describe=_verdict,
)
OUTCOME_PASSED = _RowCheck(
    name="outcome_passed",
    stage=Stage.BREAKS,
    gate=True,
    description="Passes if everything in scope was read and is equal.",
    passes=lambda result: result.outcome == Outcome.PASSED,
    describe=_verdict,
)
NO_OPEN_BREAKS = StageCheck(
    name="no_open_breaks",
    stage=Stage.CLASSIFICATION,
    gate=False,
    description="Passes if this target has no unexplained break left, from any day.",
)
_OF_THE_STAGES = _COVERAGE_COMPLETE, _ROW_COUNTS_EQUAL, _DIGESTS_EQUAL


def _checks_of(spec: Spec) -> list[StageCheck]:
    of_structure = [_STRUCTURE_KEPT] if _compares_structure(spec) else []
    return [_SCHEMA_COMPATIBLE, *of_structure, *_OF_THE_STAGES, OUTCOME_PASSED, NO_OPEN_BREAKS]


def check_specs(spec: Spec, days: dg.PartitionsDefinition) -> Iterator[dg.AssetCheckSpec]:
    for target, check in product(spec.targets, _checks_of(spec)):
        key = stage_key(spec, target, check.stage)
        yield check.spec(key, None if check is NO_OPEN_BREAKS else days)


def describe_run(results: Mapping[str, TargetResult]) -> str:
    """Describe every target of a run, for a check that covers them all."""
    return _inert(" ".join(f"{target} {_verdict(result)}" for target, result in results.items()))


def describe_error(error: Exception) -> str:
    """Describe an error. Another library's message is withheld, as it may hold a secret."""
    reason = printable(str(error)) if isinstance(error, ReconError) else "The run's log says why."
    return _inert(f"The run could not be made. {reason}")


def of_recorded_run(
    spec: Spec, target: str, summary: Mapping[str, Any], description: str
) -> Iterator[dg.AssetCheckResult]:
    """Evaluate the checks that the ledger's summary of a target decides, for a run outside Dagster.

    The ledger keeps no digests, so they count as equal only if no rule could have accepted a row.
    """
    outcome, assurance = summary.get("outcome"), summary.get("assurance")
    is_whole = outcome in VERDICTS and assurance not in (Assurance.SAMPLED, Assurance.STOPPED)
    counts = (one["rows"] for one in (summary, *summary.get("tables", {}).values()))
    limits = {one["kind"] for one in summary.get("statement", {}).get("limits", ())}
    passes: dict[StageCheck, bool] = {
        _COVERAGE_COMPLETE: is_whole,
        _ROW_COUNTS_EQUAL: is_whole and all(rows["source"] == rows["target"] for rows in counts),
        OUTCOME_PASSED: outcome == Outcome.PASSED,
    }
    if not is_whole or any(summary["breaks"].values()):
        passes[_DIGESTS_EQUAL] = False
    elif assurance == Assurance.VERIFIED and "rule" not in limits:
        passes[_DIGESTS_EQUAL] = True
    if _compares_structure(spec):
        passes[_STRUCTURE_KEPT] = outcome in VERDICTS and not summary.get("structure")
    return (check.result(spec, target, passed, description) for check, passed in passes.items())


def of_cases(spec: Spec, target: str, found: Investigation) -> dg.AssetCheckResult:
    return NO_OPEN_BREAKS.result(spec, target, not found.open, found.summary)


class PendingChecks:
    """The checks that a run has not yet evaluated.

    Every check must be evaluated on every run, since Dagster treats a missing result as a pass.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._pending = list(product(spec.targets, _checks_of(spec)))

    def of_precheck(self, target: str, checked: Precheck) -> dg.AssetCheckResult:
        if checked.plan:
            paired = f"{counted(len(checked.plan.compared), 'column')} paired"
            return self._answer(target, _SCHEMA_COMPATIBLE, True, paired)
        shown = {"problems": diagnostics_table(checked.problems or checked.notes)}
        return self._answer(target, _SCHEMA_COMPATIBLE, False, _reasons(checked), shown)

    def of_structure(self, target: str, found: StructureResult) -> Iterator[dg.AssetCheckResult]:
        """Evaluate `structure_kept`, if the spec has that check and it is still pending."""
        if (target, _STRUCTURE_KEPT) in self._pending:
            faults = _structure_faults(found)
            said = [*(faults or [_nothing_lost(found)]), *(note.message for note in found.notes)]
            yield self._answer(
                target, _STRUCTURE_KEPT, not faults, printable(" ".join(said)), structure(found)
            )

    def of_result(self, target: str, result: Result) -> Iterator[dg.AssetCheckResult]:
        yield from self.of_structure(target, result.structure or unread_structure(result.problems))
        problems = {"problems": diagnostics_table(result.problems)} if result.problems else {}
        for check in (*_OF_THE_STAGES, OUTCOME_PASSED):
            shown = problems | of_statement(result.statement)
            shown |= found_breaks(result) if check is OUTCOME_PASSED else {}
            yield self._answer(target, check, check.passes(result), check.describe(result), shown)

    def of_prechecks(self, target: str, checked: CheckedTables) -> Iterator[dg.AssetCheckResult]:
        """Evaluate a database's pre-check. A check passes only if it does in every table."""
        tables, problems = checked.tables, checked.problems
        unpaired = {table: _reasons(one) for table, (one, _) in tables.items() if not one.plan}
        shown = table_lines.of_precheck(checked)
        holds = _holds_in(len(tables))
        yield self._of_tables(target, _SCHEMA_COMPATIBLE, holds, unpaired, problems, shown)
        if (target, _STRUCTURE_KEPT) in self._pending:
            asked = {t: tables[t][1] for t in tables if self._spec.for_table(t).options.structure}
            lost = {t: " ".join(some) for t in asked if (some := _structure_faults(asked[t]))}
            lost = _lost_objects(checked.objects) | lost
            whole = StructureResult.total(filter(None, [checked.objects, *asked.values()]))
            yield self._of_tables(
                target, _STRUCTURE_KEPT, _nothing_lost(whole), lost, problems, structure(whole)
            )

    def of_database(self, target: str, found: DatabaseResult) -> Iterator[dg.AssetCheckResult]:
        failing: dict[StageCheck, dict[str, str]] = {check: {} for check in _OF_THE_STAGES}
        for table in filter(found.tables.__contains__, table_lines.worst_first(found)):
            result = found.results[table]
            for one in _OF_THE_STAGES:
                if not one.passes(result):
                    failing[one][table] = one.describe(result)
        holds, shown = _holds_in(len(found.tables)), of_statement(found.statement)
        unread = dict.fromkeys([*found.not_reached, *found.databases.unread], "Not compared.")
        for check, faults in failing.items():
            yield self._of_tables(target, check, holds, faults | unread, found.problems, shown)
        passed, shown = found.outcome == Outcome.PASSED, table_lines.of_verdict(found)
        yield self._answer(target, OUTCOME_PASSED, passed, _verdict(found), shown)

    def _of_tables(
        self,
        target: str,
        check: StageCheck,
        if_passed: str,
        faults: Mapping[str, str],
        problems: Sequence[Diagnostic],
        shown: Metadata | None = None,
    ) -> dg.AssetCheckResult:
        """Evaluate a check over several tables, from each failing table's fault."""
        said = _first_faults(faults, problems)
        lines = table_lines.listed(("table", "fault"), list(faults.items()))
        shown = lines | table_lines.diagnostics(problems) | (shown or {})
        return self._answer(target, check, not said, said or if_passed, shown)

    def of_cases(self, target: str, found: Investigation) -> dg.AssetCheckResult:
        self._pending.remove((target, NO_OPEN_BREAKS))
        return of_cases(self._spec, target, found)

    def failed(self, error: Exception) -> Iterator[dg.AssetCheckResult]:
        """Fail every check that is still pending."""
        for target, check in list(self._pending):
            yield self._answer(target, check, False, describe_error(error))

    def _answer(
        self, target: str, check: StageCheck, passed: bool, said: str, shown: Metadata | None = None
    ) -> dg.AssetCheckResult:
        self._pending.remove((target, check))
        return check.result(self._spec, target, passed, said, shown)


def _inert(description: str) -> str:
    """Disable Markdown links, images and HTML tags, which a column's name could hold."""
    return description.replace("](", "] (").replace("<", "<\u200b")
