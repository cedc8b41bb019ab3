"""Run several specs in turn, and combine their results. An error in one stops no other."""

from collections.abc import Callable, Sequence
from typing import Any

from recon_assets.compare.breaks.model import BreakType
from recon_assets.compare.plan.model import SIDES
from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.control.runs.run import RecordedRun
from recon_assets.pipeline.result import FORMAT
from recon_assets.pipeline.statement import stated
from recon_assets.support.errors import LedgerError, ReconError

_BEST_FIRST = ["skipped", *Outcome]


def run_every_spec(
    runs: list[RecordedRun], perform: Callable[[RecordedRun], None]
) -> dict[str, Any]:
    """Perform each run. Return JSON with the totals, the worst outcome and each spec's result."""
    each: dict[str, dict[str, Any]] = {}
    while runs:
        run = runs.pop(0)  # so that its results are not kept
        try:
            perform(run)
            each[run.spec.name] = run.to_json()
        except LedgerError:
            raise
        except ReconError as error:
            problem = {
                "code": "not_run",
                "message": error.message(redact=bool(run.spec.all_sensitive)),
            }
            each[run.spec.name] = _summed([], Outcome.INCONCLUSIVE) | {"diagnostics": [problem]}
    outcome = max((one["outcome"] for one in each.values()), key=_BEST_FIRST.index)
    compared = {name: one for name, one in each.items() if one["outcome"] != "skipped"}
    whole = _summed(list(compared.values()), outcome) | {
        "columns": {
            f"{name}.{c}": n for name, one in compared.items() for c, n in one["columns"].items()
        },
        "diagnostics": [
            found | {"message": f"{name}: {found['message']}"}
            for name, one in compared.items()
            for found in one["diagnostics"]
        ],
        "specs": each,
    }
    return stated(whole)


def _summed(results: Sequence[dict[str, Any]], outcome: str) -> dict[str, Any]:
    assurances = (one["assurance"] for one in results)
    return {
        "format": FORMAT,
        "outcome": outcome,
        "assurance": max(assurances, key=list(Assurance).index, default=Assurance.UNKNOWN),
        **{
            part: {name: sum(one[part][name] for one in results) for name in names}
            for part, names in (("rows", SIDES), ("breaks", BreakType))
        },
        "columns": {},
        "digests": dict.fromkeys(SIDES),
    }
