"""The operational jobs: rechecking cases, resolving cases, and retrying dead letters."""

from typing import Literal

import dagster as dg
from pydantic import Field

from recon_assets.control.cases import resolve as decisions
from recon_assets.control.runs import sla
from recon_assets.control.runs.run import follow_ups
from recon_assets.control.state import open_state
from recon_assets.ledger.cases import Resolution
from recon_assets.ledger.checkpoints import all_dead_letters
from recon_assets.orchestration import checks
from recon_assets.orchestration.naming import identifier
from recon_assets.orchestration.wiring import Wiring, as_failure, launcher, step_state
from recon_assets.pipeline.result import worst_outcome
from recon_assets.spec.models import Spec
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import visible

_MOST_LOGGED = 100


class Resolve(dg.Config):
    by: str = Field(description="The person who is responsible for this decision.")
    note: str = Field(description="Why these cases can be closed. It is kept in the audit log.")
    resolution: Literal["fixed", "accepted"] = Field(
        default="fixed",
        description="A fixed case comes back if it is found unchanged. An accepted one stays "
        "closed until its values change.",
    )
    cases: list[int] = Field(
        default=[], description="Case numbers, as the asset `classification` lists them."
    )
    key: str | None = Field(
        default=None, description="Only the cases of this key, as it is listed."
    )
    pipeline: str | None = Field(default=None, description="Only the cases of this spec.")
    target: str | None = Field(default=None, description="Only the cases of this target.")
    break_type: str | None = Field(
        default=None, description="Only missing, phantom, stale or field_divergence."
    )
    classification: str | None = Field(default=None, description="Only one such as OPEN_BREAK.")
    run_id: str | None = Field(
        default=None,
        description="Only the cases that a run found. Give the Dagster run's id, its first eight "
        "characters, or the ledger's run id.",
    )


def resolve_job(wiring: Wiring) -> dg.JobDefinition:
    @dg.op(name=wiring.named("resolve"))
    def resolve(context: dg.OpExecutionContext, config: Resolve) -> None:
        filters = config.model_dump(exclude={"by", "note", "resolution", "cases"})
        chosen, how = (
            decisions.CaseSelection(config.cases, **filters),
            Resolution(config.resolution),
        )
        with as_failure(), open_state(wiring.current()) as state:
            listed = chosen.first_unresolved(state, _MOST_LOGGED)
            resolved = decisions.resolve(state, chosen, how, config.by, config.note)
            for case in listed:
                context.log.info(
                    f"Resolved case {case.break_id}: {case.break_type} key "
                    f"{visible(case.entity_id)} in {case.pipeline_name} / {case.target}."
                )
            context.log.info(f"Resolved {counted(resolved, 'case')} as {how}.")
            for spec in wiring.project.specs.values():
                for evaluation in checks.changed_open_breaks(state, spec, {}):
                    context.instance.report_runless_asset_event(evaluation)

    @dg.job(
        name=wiring.named("resolve_breaks"),
        description="Resolves cases in the name of a person. Name the cases, or give filters.",
        executor_def=dg.in_process_executor,
    )
    def resolve_breaks() -> None:
        resolve()

    return resolve_breaks


def recheck_job(spec: Spec, wiring: Wiring) -> dg.JobDefinition:
    """Return a spec's recheck job. Each spec has its own, so a slow source delays no other."""
    name = identifier(spec.name)

    @dg.op(name=f"recheck_{name}", required_resource_keys=wiring.resource_keys(spec))
    def recheck(context: dg.OpExecutionContext) -> None:
        with as_failure(), step_state(context, wiring) as state:
            current = state.project.spec(spec.name)
            for target, found in sla.recheck_cases(state, current, list(current.targets)).items():
                context.log.info(f"{target}: {found.summary}.")
                for note in found.notes:
                    context.log.warning(note.message)

    @dg.job(
        name=f"{name}_recheck_cases",
        description="Checks the connectors, rechecks the cases that are due, and raises alerts.",
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        recheck()

    return job


def follow_up_job(wiring: Wiring) -> dg.JobDefinition:
    keys = wiring.resource_keys(*wiring.project.specs.values())

    @dg.op(name=wiring.named("follow_up"), required_resource_keys=keys)
    def follow_up(context: dg.OpExecutionContext) -> None:
        with as_failure(), step_state(context, wiring) as state:
            for run in follow_ups(state, list(state.project.specs.values()), launcher(context)):
                run.execute()
                context.log.info(f"{run.spec.name}, {run.period}: {worst_outcome(run.results)}.")
            if left := all_dead_letters(state.ledger, list(state.project.specs)):
                raise dg.Failure(f"{counted(len(left), 'range')} still cannot be read.")

    @dg.job(
        name=wiring.named("retry_dead_letters"),
        description="Resumes each run that has dead letters.",
        executor_def=dg.in_process_executor,
    )
    def retry_dead_letters() -> None:
        follow_up()

    return retry_dead_letters
