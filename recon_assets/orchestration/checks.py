"""Asset checks. A gate holds back what is downstream; the others only warn."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import dagster as dg

from recon_assets.compare.verdict import Outcome
from recon_assets.orchestration.metadata import diagnostics_table
from recon_assets.orchestration.naming import Stage, stage_key
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.wording import headline
from recon_assets.spec.models import Spec


@dataclass(frozen=True)
class _Check:
    name: str
    stage: Stage
    gate: bool
    description: str
    passes: Callable[[Result], bool]


# What was not reached does not pass.
_CHECKS = (
    _Check(
        "schema_compatible",
        Stage.SCHEMA_PRECHECK,
        True,
        "Every column pairs up, with a type that both sides can be compared as.",
        lambda result: result.plan is not None,
    ),
    _Check(
        "coverage_complete",
        Stage.COLUMN_CHECKSUMS,
        True,
        "Every range was read, and the ranges add up to each side's own row count.",
        lambda result: result.roots is not None and not result.problems,
    ),
    _Check(
        "row_counts_equal",
        Stage.COLUMN_CHECKSUMS,
        False,
        "The source and the target have as many rows.",
        lambda result: result.roots is not None and result.rows[0] == result.rows[1],
    ),
    _Check(
        "digests_equal",
        Stage.DIGEST_ROLLUP,
        False,
        "The source and the target have the same root digest.",
        lambda result: result.roots is not None and result.roots.source == result.roots.target,
    ),
    _Check(
        "outcome_passed",
        Stage.BREAKS,
        True,
        "Everything in scope was read and is equal.",
        lambda result: result.outcome == Outcome.PASSED,
    ),
)


def check_specs(spec: Spec, days: dg.PartitionsDefinition) -> list[dg.AssetCheckSpec]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # checks by partition are in preview
        return [
            dg.AssetCheckSpec(
                check.name,
                asset=stage_key(spec, target, check.stage),
                description=check.description,
                blocking=check.gate,
                partitions_def=days,
            )
            for target in spec.targets
            for check in _CHECKS
        ]


def check_results(spec: Spec, target: str, result: Result | None) -> Iterator[dg.AssetCheckResult]:
    """Every check gives an answer on every run, or an earlier pass would be left standing."""
    for check in _CHECKS:
        problems = result.problems if result else ()
        yield dg.AssetCheckResult(
            asset_key=stage_key(spec, target, check.stage),
            check_name=check.name,
            passed=result is not None and check.passes(result),
            severity=dg.AssetCheckSeverity.ERROR if check.gate else dg.AssetCheckSeverity.WARN,
            description=f"{result.outcome}: {headline(result)}"
            if result
            else "The run could not be made.",
            metadata={"problems": diagnostics_table(problems)} if problems else {},
        )
