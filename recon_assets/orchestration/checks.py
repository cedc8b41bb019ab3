"""The asset checks. A gate blocks what is downstream, and the other checks only warn."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class _AssetCheck:
    name: str
    stage: Stage
    gate: bool
    description: str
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


def _reasons(checked: Precheck) -> str:
    reasons = checked.problems or checked.notes
    return " ".join(printable(one.message) for one in reasons[:_MOST_REASONS])


def _structure_faults(found: StructureResult) -> list[str]:
    return [*(x.message for x in found.problems), *([losses(found.lost)] if found.lost else [])]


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


OUTCOME = "Passes if everything in scope was read and is equal."
# A check whose stage the run did not reach fails.
_CHECKS = (
    _AssetCheck(
        name="coverage_complete",
        stage=Stage.COLUMN_CHECKSUMS,
        gate=True,
        description="Passes if every range was read, and the ranges add up to each side's own "
        "row count.",
        passes=lambda result: result.roots is not None and not result.problems,
        describe=_coverage,
    ),
    _AssetCheck(
        name="row_counts_equal",
        stage=Stage.COLUMN_CHECKSUMS,
        gate=False,
        description="Passes if the source and the target have as many rows.",
        passes=lambda result: result.roots is not None and result.rows[0] == result.rows[1],
        describe=_rows,
    ),
    _AssetCheck(
        name="digests_equal",
        stage=Stage.DIGEST_ROLLUP,
        gate=False,
        description="Passes if the source and the target have the same root digest.",
        passes=lambda result: (
            result.roots is not None and result.roots.source == result.roots.target
        ),
        describe=_verdict,
    ),
    _AssetCheck(
        name="outcome_passed",
        stage=Stage.BREAKS,
        gate=True,
        description=OUTCOME,
        passes=lambda result: result.outcome == Outcome.PASSED,
        describe=_verdict,
    ),
)
_COVERAGE, _ROW_COUNTS, _DIGESTS, _OUTCOME = _CHECKS
_MOST_REASONS = 3
_SCHEMA_COMPATIBLE, NO_OPEN_BREAKS = "schema_compatible", "no_open_breaks"
_STRUCTURE_KEPT = "structure_kept"


def check_specs(spec: Spec, days: dg.PartitionsDefinition) -> Iterator[dg.AssetCheckSpec]:
    for target in spec.targets:
        yield _check_spec(
            _SCHEMA_COMPATIBLE,
            stage_key(spec, target, Stage.SCHEMA_PRECHECK),
            "Passes if every column pairs up, with a type that both sides can be compared as.",
            gate=True,
            partitions=days,
        )
        if _compares_structure(spec):
            yield _check_spec(
                _STRUCTURE_KEPT,
                stage_key(spec, target, Stage.SCHEMA_PRECHECK),
                "Passes if the target lost none of the source's structure that no waiver covers. "
                "Some of it may be unproven.",
                gate=True,
                partitions=days,
            )
        for check in _CHECKS:
            key = stage_key(spec, target, check.stage)
            yield _check_spec(check.name, key, check.description, check.gate, days)
        yield _check_spec(
            NO_OPEN_BREAKS,
            stage_key(spec, target, Stage.CLASSIFICATION),
            "Passes if this target has no unexplained break left, from any day.",
            gate=False,
            partitions=None,
        )


def outcome_check(
    key: dg.AssetKey, partitions: dg.PartitionsDefinition | None
) -> dg.AssetCheckSpec:
    return _check_spec(_OUTCOME.name, key, _OUTCOME.description, True, partitions)


def _check_spec(
    name: str,
    key: dg.AssetKey,
    description: str,
    gate: bool,
    partitions: dg.PartitionsDefinition | None,
) -> dg.AssetCheckSpec:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # checks by partition are in preview
        return dg.AssetCheckSpec(
            name, asset=key, description=description, blocking=gate, partitions_def=partitions
        )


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
    """Evaluate the checks on rows for a run outside Dagster, from the ledger's summary of a target.

    The ledger keeps no digests. Where a rule may have accepted a row, that check is left as it is.
    """
    outcome, assurance = summary.get("outcome"), summary.get("assurance")
    is_whole = outcome in VERDICTS and assurance not in (Assurance.SAMPLED, Assurance.STOPPED)
    counts = (one["rows"] for one in (summary, *summary.get("tables", {}).values()))
    has_no_breaks = is_whole and not any(summary["breaks"].values())
    passes = {
        _COVERAGE: is_whole,
        _ROW_COUNTS: is_whole and all(rows["source"] == rows["target"] for rows in counts),
        _DIGESTS: has_no_breaks,
        _OUTCOME: outcome == Outcome.PASSED,
    }
    limits = {one["kind"] for one in summary.get("statement", {}).get("limits", ())}
    if has_no_breaks and ("rule" in limits or assurance != Assurance.VERIFIED):
        del passes[_DIGESTS]
    for check, passed in passes.items():
        key = stage_key(spec, target, check.stage)
        yield _result(key, check.name, passed, description, gate=check.gate)


def open_breaks(key: dg.AssetKey, found: Investigation) -> dg.AssetCheckResult:
    """Return a result of `no_open_breaks` for cases that were changed elsewhere."""
    return _result(key, NO_OPEN_BREAKS, not found.open, found.summary, gate=False)


def _result(
    key: dg.AssetKey,
    name: str,
    passed: bool,
    description: str,
    shown: Metadata | None = None,
    *,
    gate: bool,
) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=name,
        passed=passed,
        severity=dg.AssetCheckSeverity.ERROR if gate else dg.AssetCheckSeverity.WARN,
        description=_inert(description),
        metadata=shown,
    )


class PendingChecks:
    """The checks that a run has not yet evaluated.

    Every check must be evaluated on every run, since Dagster treats a missing result as a pass.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        every = [
            (_SCHEMA_COMPATIBLE, Stage.SCHEMA_PRECHECK, True),
            *(
                [(_STRUCTURE_KEPT, Stage.SCHEMA_PRECHECK, True)]
                if _compares_structure(spec)
                else []
            ),
            *((check.name, check.stage, check.gate) for check in _CHECKS),
            (NO_OPEN_BREAKS, Stage.CLASSIFICATION, False),
        ]
        self._pending = {
            (t, name): (stage, gate) for t in spec.targets for name, stage, gate in every
        }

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
            said = [*(faults or ["Nothing was lost."]), *(note.message for note in found.notes)]
            yield self._answer(
                target, _STRUCTURE_KEPT, not faults, printable(" ".join(said)), structure(found)
            )

    def of_result(self, target: str, result: Result) -> Iterator[dg.AssetCheckResult]:
        yield from self.of_structure(target, result.structure or unread_structure(result.problems))
        problems = {"problems": diagnostics_table(result.problems)} if result.problems else {}
        for check in _CHECKS:
            shown = problems | of_statement(result.statement)
            shown |= found_breaks(result) if check is _OUTCOME else {}
            yield self._answer(
                target, check.name, check.passes(result), check.describe(result), shown
            )

    def of_prechecks(self, target: str, checked: CheckedTables) -> Iterator[dg.AssetCheckResult]:
        """Evaluate a database's pre-check. A check passes only if it does in every table."""
        tables, problems = checked.tables, checked.problems
        unpaired = {table: _reasons(one) for table, (one, _) in tables.items() if not one.plan}
        shown = table_lines.of_precheck(checked)
        yield self._of_tables(target, _SCHEMA_COMPATIBLE, len(tables), unpaired, problems, shown)
        if (target, _STRUCTURE_KEPT) in self._pending:
            asked = {t: tables[t][1] for t in tables if self._spec.for_table(t).options.structure}
            lost = {t: " ".join(some) for t in asked if (some := _structure_faults(asked[t]))}
            lost = _lost_objects(checked.objects) | lost
            whole = StructureResult.total(filter(None, [checked.objects, *asked.values()]))
            yield self._of_tables(
                target, _STRUCTURE_KEPT, len(asked), lost, problems, structure(whole)
            )

    def of_database(self, target: str, found: DatabaseResult) -> Iterator[dg.AssetCheckResult]:
        failing: dict[str, dict[str, str]] = {check.name: {} for check in _CHECKS}
        for table in filter(found.tables.__contains__, table_lines.worst_first(found)):
            result = found.results[table]
            for check in (x for x in _CHECKS if x is not _OUTCOME and not x.passes(result)):
                failing[check.name][table] = check.describe(result)
        for check in _CHECKS:
            if check is _OUTCOME:
                passed, shown = found.outcome == Outcome.PASSED, table_lines.of_verdict(found)
                yield self._answer(target, check.name, passed, _verdict(found), shown)
                continue
            faults, count = failing[check.name], len(found.tables)
            faults |= dict.fromkeys([*found.not_reached, *found.databases.unread], "Not compared.")
            shown = of_statement(found.statement)
            yield self._of_tables(target, check.name, count, faults, found.problems, shown)

    def _of_tables(
        self,
        target: str,
        name: str,
        count: int,
        faults: Mapping[str, str],
        problems: Sequence[Diagnostic],
        shown: Metadata | None = None,
    ) -> dg.AssetCheckResult:
        """Evaluate a check over `count` tables, from each failing table's fault."""
        said = _first_faults(faults, problems)
        lines = table_lines.listed(("table", "fault"), list(faults.items()))
        shown = lines | table_lines.diagnostics(problems) | (shown or {})
        description = said or f"It holds in {counted(count, 'table')}."
        return self._answer(target, name, not said, description, shown)

    def of_cases(self, target: str, found: Investigation) -> dg.AssetCheckResult:
        return self._answer(target, NO_OPEN_BREAKS, not found.open, found.summary)

    def failed(self, error: Exception) -> Iterator[dg.AssetCheckResult]:
        """Fail every check that is still pending."""
        for target, name in list(self._pending):
            yield self._answer(target, name, False, describe_error(error))

    def _answer(
        self, target: str, name: str, passed: bool, description: str, shown: Metadata | None = None
    ) -> dg.AssetCheckResult:
        stage, gate = self._pending.pop((target, name))
        key = stage_key(self._spec, target, stage)
        return _result(key, name, passed, description, shown, gate=gate)


def _inert(description: str) -> str:
    """Disable Markdown links, images and HTML tags, which a column's name could hold."""
    return description.replace("](", "] (").replace("<", "<\u200b")
