"""The job that resolves cases from the Dagster UI."""

from typing import Literal

import dagster as dg
from pydantic import Field

from recon_assets.diagnostics import counted
from recon_assets.errors import InputError
from recon_assets.ledger.cases import Resolution
from recon_assets.pipeline import decisions
from recon_assets.pipeline.state import open_state
from recon_assets.spec.project import Project


class Resolve(dg.Config):
    by: str = Field(description="The person who answers for this.")
    note: str = Field(description="Why.")
    resolution: Literal["fixed", "accepted"] = "fixed"
    cases: list[int] = Field(default=[], description="Their numbers. Or choose them by the rest.")
    pipeline: str | None = None
    target: str | None = None
    break_type: str | None = None
    classification: str | None = None
    run_id: str | None = None


def resolve_job(project: Project) -> dg.JobDefinition:
    @dg.op
    def resolve(context: dg.OpExecutionContext, config: Resolve) -> None:
        filters = config.model_dump(exclude={"by", "note", "resolution", "cases"})
        choice, how = decisions.Choice(config.cases, **filters), Resolution(config.resolution)
        try:
            with open_state(project) as state:
                resolved = decisions.resolve(state, choice, how, config.by, config.note)
        except InputError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        context.log.info(f"Resolved {counted(resolved, 'case')} as {how}.")

    @dg.job(
        description="Resolves cases in the name of a person.", executor_def=dg.in_process_executor
    )
    def resolve_breaks() -> None:
        resolve()

    return resolve_breaks
