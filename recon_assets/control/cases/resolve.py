"""What a person does with cases: resolve them, sign off their replay, or script their repair."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import sqlalchemy as sa

from recon_assets.compare.breaks.model import BreakType
from recon_assets.control.alerts.case_alerts import alert_on_resolved
from recon_assets.control.cases.identity import key_of
from recon_assets.control.cases.investigate import of_target, request_replay
from recon_assets.control.cases.tables import SharedDatabases, UnwatchedError, spec_of
from recon_assets.control.connection_limits import with_reserved_connections
from recon_assets.control.state import State, operator
from recon_assets.ledger import cases, schema
from recon_assets.ledger.cases import (
    AUTOMATIC,
    UNRESOLVED,
    Case,
    Classification,
    Condition,
    Resolution,
)
from recon_assets.ledger.runs import dagster_launcher, table_states
from recon_assets.pipeline.job import Job
from recon_assets.repair.collecting import Page
from recon_assets.repair.script import Script
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InconclusiveError, InputError, LedgerError
from recon_assets.support.visible import printable, visible

_LARGEST_ID = 2**63 - 1
_SHORT_DAGSTER_ID = 8  # characters, as Dagster's UI shows a run id


@dataclass(frozen=True)
class CaseSelection:
    """A selection of cases, by number or by filters."""

    ids: Sequence[int] = ()
    pipeline: str | None = None
    target: str | None = None
    break_type: str | None = None
    classification: str | None = None
    run_id: str | None = None
    overdue: bool = False
    key: str | None = None
    table: str | None = None  # a name or a pattern
    unwatched: bool = False  # only the cases whose spec, target or table is no longer compared

    def conditions(self, state: State) -> Iterator[Condition]:
        """Yield the SQL conditions that select the cases.

        An unknown name raises an error, since a typo would otherwise look like "no cases".
        """
        table = schema.cases.c
        specs = state.project.specs.values()
        declared = [s.name for s in specs], [name for s in specs for name in s.targets]
        for column, given, known in zip(
            (table.pipeline_name, table.target), (self.pipeline, self.target), declared, strict=True
        ):
            if given and given not in known and not cases.count(state.ledger, column == given):
                raise InputError(
                    f"There is no spec or target {given!r}. {names.suggestion(given, known)}"
                )
        for given, words in ((self.break_type, BreakType), (self.classification, Classification)):
            if given and given not in list(words):
                raise InputError(
                    f"There is no break type or classification {given!r}. "
                    f"{names.suggestion(given, [*map(str, words)])}"
                )
        if self.run_id:
            yield _found_by(state, self.run_id)
        if self.ids:
            chosen = table.break_id.in_([n for n in self.ids if 0 < n <= _LARGEST_ID])
            found = {n for (n,) in state.ledger.rows(sa.select(table.break_id).where(chosen))}
            if unknown := [str(n) for n in self.ids if n not in found]:
                raise InputError(f"There is no case {names.listed(unknown)}.")
            yield chosen
        equal = {
            "pipeline_name": self.pipeline,
            "target": self.target,
            "break_type": self.break_type,
            "classification": self.classification,
            "entity_id": self.key,
        }
        yield from (table[name] == given for name, given in equal.items() if given)
        if self.table:
            yield self._of_tables(state, self.table)
        if self.unwatched:
            yield _unwatched(state)
        if self.overdue:
            yield cases.past_sla(clock.now())

    def _of_tables(self, state: State, wanted: str) -> Condition:
        """Select the cases of the tables that match, including those of one-table specs."""
        case, specs = schema.cases.c, state.project.specs.values()
        own = [case.pipeline_name == self.pipeline] if self.pipeline else []
        with_cases = cases.tally(state.ledger, case.table_name, *own)
        named = (table for spec in specs for table in (spec.source.table, *spec.named_tables))
        known = set(filter(None, [*with_cases, *named, *_last_compared(state)]))
        if not (found := names.like(wanted, known)):
            hint = names.suggestion(wanted, sorted(known))
            raise InputError(f"No spec or case has a table {wanted!r}. {hint}")
        alone = [spec.name for spec in specs if spec.source.table in found]
        return case.table_name.in_(found) | (
            case.table_name.is_(None) & case.pipeline_name.in_(alone)
        )

    def unresolved(self, state: State) -> list[Condition]:
        """Return the conditions for the selection's unresolved cases. Raise if there are none."""
        if not (conditions := list(self.conditions(state))):
            raise InputError("Name some cases, or choose them with a filter such as --pipeline.")
        if not cases.count(state.ledger, UNRESOLVED, *conditions):
            raise InputError("None of the chosen cases is unresolved.")
        return [UNRESOLVED, *conditions]

    def first_unresolved(self, state: State, most: int) -> list[Case]:
        return next(cases.pages(state.ledger, *self.unresolved(state), size=most), [])


def _last_compared(state: State) -> set[str]:
    """Return the tables that the latest run of each database spec found."""
    run, tables = schema.runs.c, set[str]()
    for spec in (spec for spec in state.project.specs.values() if spec.is_database):
        own = sa.select(run.targets).filter_by(pipeline_name=spec.name)
        latest = own.where(run.targets.is_not(None)).order_by(run.started_at.desc()).limit(1)
        for (targets,) in state.ledger.rows(latest):
            tables.update(*map(table_states, (targets or {}).values()))
    return tables


def _unwatched(state: State) -> Condition:
    """Select the cases that no recheck can close. Another project's specs are left alone."""
    case, specs = schema.cases.c, state.project.specs
    removed = [name for name, one in state.roster.items() if one.removed and name not in specs]
    by_targets = defaultdict(list)
    for name, spec in specs.items():
        by_targets[tuple(spec.targets)].append(name)
    left = (case.pipeline_name.in_(own) & cases.unwatched(its) for its, own in by_targets.items())
    return sa.or_(case.pipeline_name.in_(removed), *left)


def _found_by(state: State, run_id: str) -> Condition:
    """Select the cases that a run opened. For a Dagster run id, add those that it found again."""
    run = schema.runs.c
    if state.ledger.rows(sa.select(run.run_id).filter_by(run_id=run_id)):
        return schema.cases.c.run_id == run_id
    launched = run.launched_by.startswith(dagster_launcher(run_id), autoescape=True)
    found = [one for (one,) in state.ledger.rows(sa.select(run.run_id).where(launched))]
    if not found or len(run_id) < _SHORT_DAGSTER_ID:
        raise InputError(f"There is no run {run_id!r}.")
    return cases.found_by(found)


def resolve(state: State, choice: CaseSelection, how: Resolution, by: str, note: str) -> int:
    """Resolve the selected cases in the name of `by`. Return how many were resolved."""
    if not note.strip():
        raise InputError("A resolution needs a note that says why.")
    chosen, person = (
        sa.select(schema.cases.c.break_id).where(*choice.unresolved(state)),
        _checked_name(by),
    )
    with state.ledger.writing() as db:
        full_note = printable(f"{note.strip()} (entered as {operator()})")
        resolved = cases.resolve(
            db, list(db.scalars(chosen)), clock.now(), how=how, by=person, note=full_note
        )
        for spec in state.project.specs.values():
            alert_on_resolved(state.alerter(db, spec))
    state.deliver()
    return resolved


def sign_off_replay(state: State, choice: CaseSelection, by: str) -> tuple[int, list[str]]:
    """Request a replay of the selected cases. Return how many were tried, and any errors."""
    conditions, person, tried, failures = choice.unresolved(state), _checked_name(by), 0, []
    table = schema.cases.c
    if lost := cases.count(state.ledger, _unwatched(state), *conditions):
        raise InputError(
            f"{counted(lost, 'unwatched case')} cannot be replayed. "
            "See `recon breaks list --unwatched`."
        )
    kinds = sa.select(*table["pipeline_name", "target", "table_name", "break_type"])
    for pipeline, target, name, type_ in state.ledger.rows(kinds.where(*conditions).distinct()):
        try:
            spec_of(state.project.spec(pipeline), name)
        except UnwatchedError as error:
            raise InputError(f"Some cases of {pipeline} cannot be replayed. {error}") from None
        copy = state.project.spec(pipeline).targets.get(target)
        if not (copy and copy.replay and type_ in copy.replay.types):
            raise InputError(
                f"Replay is off for {type_} breaks in {target}. Turn it on under `replay` in the "
                f"spec of {pipeline}."
            )
    for page in cases.pages(state.ledger, *conditions):
        by_target = defaultdict(list)
        for case in page:
            by_target[case.pipeline_name, case.target].append(case)
        for (pipeline, target), some in by_target.items():
            failures.append(
                request_replay(state, state.project.spec(pipeline), target, some, person)
            )
        tried += len(page)
    return tried, list(dict.fromkeys(filter(None, failures)))


def _checked_name(name: str) -> str:
    if name.strip().lower() in ("", AUTOMATIC) or not name.isprintable():
        raise InputError("Give the name of the person who is responsible for this decision.")
    return name.strip()


def add_cases(script: Script, state: State, spec: Spec, target: str, *which: Condition) -> None:
    """Read the keys of the cases again on both sides, and add a repair for each that is broken.

    In a database, a table that cannot be mended is left out with its reason.
    """
    own, case = (of_target(spec, target), *which), schema.cases.c

    def titled(page: Sequence[Case]) -> Page:
        titles = {key_of(state, one): _title(one) for one in page}
        return list(titles), lambda key, _: titles[key]

    def add(job: Job, table: str | None) -> None:
        size = job.tuning.lookup_keys
        pages = cases.pages(state.ledger, *own, case.table_name == table, size=size)
        script.add_table(job, map(titled, pages))

    if not spec.is_database:
        job = state.job(spec, None, None, target)
        with with_reserved_connections(state.ledger, job, 1) as job:
            add(job, None)
    tables = cases.tally(state.ledger, case.table_name, *own)
    with closing(SharedDatabases(state, spec, target, tables)) as databases:
        if spec.is_database and tables:
            _ = databases.paired  # an error here is about no one table
        for table in sorted(tables, key=str):
            try:
                job = state.job(spec_of(spec, table), None, None, target)
                if table is not None:
                    # With `settle`, a repair would take the databases for closed.
                    job = replace(job, rules=replace(job.rules, settle=None))
                    add(databases.within(job, table), table)
            except LedgerError:
                raise
            except (InputError, InconclusiveError) as error:
                reason = error.message(redact=bool(spec.all_sensitive))
                script.leave_out(table or f"of {spec.name}", f"its cases were not read. {reason}")


def _title(case: Case) -> str:
    table = "" if case.table_name is None else f"{visible(case.table_name)}, "
    return f"Case {case.break_id}, {table}key {visible(case.entity_id)}"
