"""The operational jobs: rechecking cases, resolving cases, and retrying dead letters."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import dagster as dg
import yaml
from pydantic import Field

from recon_assets.control.cases import resolve as decisions
from recon_assets.control.runs import sla
from recon_assets.control.runs.run import follow_ups
from recon_assets.control.state import State, open_state
from recon_assets.ledger import cases, schema
from recon_assets.ledger.cases import UNRESOLVED, Classification, Resolution
from recon_assets.ledger.checkpoints import all_dead_letters
from recon_assets.orchestration.case_lists import last_case_event, refresh_lists
from recon_assets.orchestration.metadata import WRAP
from recon_assets.orchestration.naming import identifier
from recon_assets.orchestration.wiring import Wiring, as_failure, launcher, step_state
from recon_assets.pipeline.result import worst_outcome
from recon_assets.report.period.cases import cause_in_words
from recon_assets.spec.models import Spec
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InputError
from recon_assets.support.visible import printable, visible

_MOST_LOGGED = 100
# YAML reads these as integers too: 010 is 8, 12:30 is 750 and 1_0 is 10.
_ODD_NUMBER = re.compile(r"\+\d+|[-+]?(0[0-7]+|0x[\da-fA-F]+|0b[01]+|\d+([_:]\d+)+)")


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
    key: Any = Field(default=None, description="Only the cases of this key, as it is listed.")
    pipeline: str | None = Field(default=None, description="Only the cases of this spec.")
    target: str | None = Field(default=None, description="Only the cases of this target.")
    table: str | None = Field(
        default=None, description="Only the cases of this table, or of the tables of a pattern."
    )
    break_type: str | None = Field(
        default=None, description="Only missing, phantom, stale or field_divergence."
    )
    classification: str | None = Field(
        default=None, description="Only the cases of one cause, such as unexplained or OPEN_BREAK."
    )
    run_id: str | None = Field(
        default=None,
        description="Only the cases that a run found. Give the Dagster run's id, its first eight "
        "characters, or the ledger's run id.",
    )


def _selection(state: State, form: Resolve) -> decisions.CaseSelection:
    """Return the cases that a form selects. It takes each filter as the lists show it."""
    filters = form.model_dump(exclude={"by", "note", "resolution", "cases"})
    causes = {cause_in_words(name): name for name in Classification}
    filters["classification"] = causes.get(form.classification or "", form.classification)
    filters["break_type"] = form.break_type and form.break_type.replace(" ", "_")
    filters["key"] = None if form.key is None else _stored_key(state, form.key)
    return decisions.CaseSelection(form.cases, **filters)


def _stored_key(state: State, given: object) -> str:
    """Return the key that a list shows as `given`, which YAML may have read as a number."""
    in_quotes = "Put the key in quotes, or give the case's number."
    if isinstance(given, bool) or not isinstance(given, int | str):
        raise InputError(f"YAML read the key as {given!r}, which may not be as typed. {in_quotes}")
    if given == "":
        raise InputError("The key is empty. For a case with an empty key, give its number.")
    columns = schema.cases.c.break_id, schema.cases.c.entity_id
    pages = cases.pages(state.ledger, UNRESOLVED, columns=columns)
    keys: Iterator[str] = (case.entity_id for page in pages for case in page)
    if isinstance(given, str):
        listed = given.replace(WRAP, "")
        return next((key for key in keys if key and visible(key) == listed), given)
    for key in filter(_ODD_NUMBER.fullmatch, keys):
        if key != str(given) and yaml.safe_load(key) == given:
            raise InputError(f"YAML reads both {key} and {given} as {given}. {in_quotes}")
    return str(given)


def _already_closed(state: State, chosen: decisions.CaseSelection) -> Iterator[str]:
    """Describe each case that the form names by its number or key, and that is closed."""
    if chosen.ids or chosen.key:
        closed = ~UNRESOLVED, *chosen.conditions(state)
        for case in next(cases.pages(state.ledger, *closed, size=_MOST_LOGGED), []):
            yield printable(
                f"Case {case.break_id} was already closed as {case.resolution_type}, by "
                f"{case.resolved_by} at {clock.stamp(case.resolved_at)}."
            )


def resolve_job(wiring: Wiring) -> dg.JobDefinition:
    @dg.op(name=wiring.named("resolve"))
    def resolve(context: dg.OpExecutionContext, config: Resolve) -> None:
        how = Resolution(config.resolution)
        with as_failure(), open_state(wiring.current()) as state:
            chosen, before = _selection(state, config), last_case_event(state)
            closed = list(_already_closed(state, chosen))
            if closed and not cases.count(state.ledger, UNRESOLVED, *chosen.conditions(state)):
                raise InputError(" ".join([*closed, "Nothing was changed."]))
            for line in closed:
                context.log.warning(line)
            listed = chosen.first_unresolved(state, _MOST_LOGGED)
            resolved = decisions.resolve(state, chosen, how, config.by, config.note)
            for case in listed:
                place = filter(None, [case.pipeline_name, case.target, case.table_name])
                context.log.info(
                    f"Resolved case {case.break_id}: {case.break_type} key "
                    f"{visible(case.entity_id)} in {printable(' / '.join(place))}."
                )
            context.log.info(f"Resolved {counted(resolved, 'case')} as {how}.")
            refresh_lists(context, state, wiring.project.specs, before)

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
