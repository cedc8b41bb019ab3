"""The verdict: a pure function of what was checked and what was found."""

from collections.abc import Collection, Sequence
from enum import StrEnum

from recon_assets.canonical.digests import is_cryptographic
from recon_assets.compare.plan.model import Plan
from recon_assets.spec.request import Rules
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import ReconError


class Outcome(StrEnum):
    """The outcome of a comparison. The members are in order from best to worst."""

    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    INCONCLUSIVE = "inconclusive"


class Assurance(StrEnum):
    """How strong the evidence for an outcome is. The members go from strongest to weakest."""

    VERIFIED = "verified"
    CARRIED = "carried"
    CONVERGED = "converged"
    RESUMED = "resumed"
    SCREENED = "screened"
    APPROXIMATE = "approximate"
    PARTIAL = "partial"
    SAMPLED = "sampled"
    STOPPED = "stopped"
    TRIVIAL = "trivial"
    UNKNOWN = "unknown"


def problem_of(error: ReconError, rules: Rules) -> Diagnostic:
    """Turn an error into a diagnostic, redacted if any column is sensitive."""
    message = error.message(redact=bool(rules.sensitive))
    return Diagnostic(getattr(error, "code", "unreadable"), message)


def outcome(problems: Sequence[Diagnostic], *, complete: bool, equal: bool) -> Outcome:
    """Decide the outcome. Only a comparison that did all it was asked to can pass or fail."""
    if problems and all(problem.code.startswith("unsupported_") for problem in problems):
        return Outcome.UNSUPPORTED
    if problems or not complete:
        return Outcome.INCONCLUSIVE
    return Outcome.PASSED if equal else Outcome.FAILED


def assurances(
    reached: Outcome, rules: Rules, plan: Plan | None, reasons: Collection[Assurance]
) -> list[Assurance]:
    """Return each assurance that applies to an outcome, the weakest first.

    `reasons` are the assurances that follow from how the run went. A profile that several tables
    share (`many_tables`) makes a table approximate only if a lossy rule applies to its columns.
    """
    if reached not in (Outcome.PASSED, Outcome.FAILED):
        return [Assurance.UNKNOWN]
    found = set(reasons)
    if rules.profile.approximate and not (rules.many_tables and plan and plan.is_exact):
        found.add(Assurance.APPROXIMATE)
    if not is_cryptographic(rules.algorithm):
        found.add(Assurance.SCREENED)
    return [one for one in reversed(Assurance) if one in found] or [Assurance.VERIFIED]
