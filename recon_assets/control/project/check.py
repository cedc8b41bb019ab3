"""Check, without reading any row, that a project's runs can start."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from recon_assets.compare.plan.precheck import Precheck
from recon_assets.compare.structure.comparison import compare_structure
from recon_assets.compare.structure.model import StructureResult, unread_structure
from recon_assets.compare.verdict import problem_of
from recon_assets.control.state import State
from recon_assets.engines.files.file import withheld
from recon_assets.engines.files.listing import Folder
from recon_assets.engines.registry import open_database
from recon_assets.pipeline.databases.entries import SpecTables, open_spec_tables
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.explain import precheck_without_rows
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import open_for_inspection
from recon_assets.report.differences import losses
from recon_assets.spec import names
from recon_assets.spec.environment import expand
from recon_assets.spec.models import Spec
from recon_assets.spec.request import OWN_FOLDER, Endpoint, Rules
from recon_assets.spec.structure import Waivers
from recon_assets.support import clock
from recon_assets.support.diagnostics import Diagnostic, counted
from recon_assets.support.errors import InconclusiveError, InputError, LedgerError


def check_target(state: State, spec: Spec, target: str) -> tuple[Precheck, StructureResult]:
    """Find what would stop a run: an unset variable, a connection, a grant, a column or a type.

    The structure is compared too, if the spec sets `structure`.
    """
    rules = Rules(sensitive=spec.all_sensitive)
    return _checked(lambda: state.job(spec, *_a_window(spec), target), rules)


class CheckedTables(NamedTuple):
    """The set-up of a database spec for one target."""

    tables: Mapping[str, tuple[Precheck, StructureResult]]  # of the tables that pair
    problems: Sequence[Diagnostic]  # of the databases, such as a table on one side only
    notes: Sequence[Diagnostic] = ()
    objects: StructureResult | None = None  # of no table, if structure is compared


def check_tables(state: State, spec: Spec, target: str) -> CheckedTables:
    """Find what would keep a run of a database spec from passing, as `check_target` does."""
    rules, window = Rules(sensitive=spec.all_sensitive), _a_window(spec)
    try:
        job = state.job(spec, *window, target)
        with open_spec_tables(spec, job) as databases:
            tables = SpecTables(spec, job, databases, lambda view: state.job(view, *window, target))
            pairs = databases[target].pairs
            objects = tables.compare_objects(target)
            found = {table: _checked(partial(tables.job_for, table), rules) for table in pairs}
        prechecks = {table: [checked] for table, (checked, _) in found.items()}
        misspelt = tables.misspelt_secrets(prechecks, broken=())
        problems = [*DatabaseResult(databases[target], {}, objects=objects).problems, *misspelt]
    except LedgerError:
        raise
    except (InconclusiveError, InputError) as error:
        return CheckedTables({}, [problem_of(error, rules)])
    notes = [*databases[target].hidden, *tables.unused(prechecks)]
    return CheckedTables(found, problems, notes, objects)


class Setup(NamedTuple):
    """What `recon check` says of one target."""

    paired: str  # such as `3 columns`, or empty if nothing is ready to be compared
    problems: list[Diagnostic]
    notes: list[Diagnostic]


def check_setup(state: State, spec: Spec, target: str) -> Setup:
    """Check one target of any spec. A finding that several tables share is given once."""
    if not spec.is_database:
        return _setup_of(*check_target(state, spec, target))
    found = check_tables(state, spec, target)
    each = {table: _setup_of(*one) for table, one in found.tables.items()}
    ready = sum(bool(one.paired) for one in each.values())
    return Setup(
        counted(ready, "table") if ready else "",
        [*found.problems, *_by_finding({table: one.problems for table, one in each.items()})],
        [
            *found.notes,
            *_lost(found.objects),
            *_by_finding({table: one.notes for table, one in each.items()}),
        ],
    )


def _setup_of(checked: Precheck, structure: StructureResult) -> Setup:
    plan, problems, notes = checked.plan, list(checked.problems), list(checked.notes)
    if plan and plan.rules.structure:
        problems += structure.problems
        notes += _lost(structure)
    return Setup(counted(len(plan.compared), "column") if plan else "", problems, notes)


def _lost(structure: StructureResult | None) -> Iterator[Diagnostic]:
    if structure and structure.lost:
        yield Diagnostic("structure", losses(structure.lost))


def _by_finding(by_table: Mapping[str, Sequence[Diagnostic]]) -> Iterator[Diagnostic]:
    tables_with = defaultdict(list)
    for table, findings in by_table.items():
        for finding in findings:
            tables_with[finding].append(table)
    for finding, tables in tables_with.items():
        yield Diagnostic(finding.code, f"In {names.listed(tables)}: {finding.message}")


def _a_window(spec: Spec) -> tuple[datetime, datetime]:
    """Return the bounds of a window as short as any that the spec's runs read."""
    shortest = spec.schedule.intraday.every if spec.schedule.intraday else timedelta(days=1)
    return (now := clock.now()) - shortest, now


def _checked(build: Callable[[], Job], rules: Rules) -> tuple[Precheck, StructureResult]:
    """Pre-check a job with one target. `rules` say whether an error's message is redacted."""
    try:
        job = build()
        [(name, target)] = job.targets.items()
        with open_for_inspection(job.source, target, job.databases.get(name)) as tables:
            checked = precheck_without_rows(*tables, job.rules, target.mapping)
            if checked.plan and not job.rules.structure:  # as for a database's view
                return checked, StructureResult()
            if checked.plan:
                renamed = job.renamed.get(name, {})
                found = compare_structure(
                    *tables, checked.stored, renamed, job.table, has_secrets=checked.has_secrets
                )
                return checked, found.waiving(Waivers(job.rules.profile.waive).about)
    except LedgerError:
        raise
    except (InconclusiveError, InputError) as error:
        checked = Precheck(None, (problem_of(error, rules),))
    return checked, unread_structure(checked.problems or checked.notes)


def uncovered_tables(state: State) -> Iterator[Diagnostic]:
    """Yield a note for each schema in use that has tables which no spec covers."""
    covered, specs = defaultdict(list), state.project.specs.values()
    whole = {(s.resource, s.schema_name) for spec in specs if spec.is_database for s in spec.sides}
    for side in (side for spec in specs for side in spec.sides):
        if side.table and not whole & {(side.resource, side.schema_name), (side.resource, None)}:
            covered[side.resource, side.schema_name].append(side.table)
    for (resource, schema), tables in covered.items():
        with suppress(InconclusiveError, InputError):  # `check_target` reports these
            endpoint = state.project.resources[resource].endpoint(resource, state.project.folder)
            if left := _other_tables(replace(endpoint, schema=schema), tables):
                place = f"{resource} ({schema})" if schema not in (None, OWN_FOLDER) else resource
                count = counted(len(left), "table")
                message = f"No spec covers {count} of {place}: {names.listed(left)}."
                yield Diagnostic("uncovered_table", message)


def _other_tables(endpoint: Endpoint, covered: Sequence[str]) -> list[str]:
    """Return the other tables of the schemas that hold the covered ones."""
    if not (database := open_database(endpoint)):
        return []
    with closing(database):
        tables = dict.fromkeys(database.catalog.tables)
    if isinstance(database, Folder) and endpoint.schema != OWN_FOLDER:
        return []
    unquoted = [re.sub('["`]', "", name) for name in covered]
    schemas = {name.rpartition(".")[0] for name in unquoted} | {""}
    found = (
        names.matches(n, tables) or names.matches(n.partition(".")[2], tables) for n in unquoted
    )
    taken = {table for some in found for table in some}
    in_scope = (t for t in tables if endpoint.schema or t.rpartition(".")[0] in schemas)
    left = [table for table in in_scope if table not in taken]
    # A partition folder's name holds a value, which may be sensitive.
    return list(map(withheld, left)) if isinstance(database, Folder) else left


def lost_keys(state: State) -> Iterator[Diagnostic]:
    """Yield a problem for each kind of key that the project has used and then lost."""
    sensitive = any(spec.all_sensitive for spec in state.project.specs.values())
    for kind in ("signing", "token") if sensitive else ("signing",):
        try:
            state.keys.check(kind)
        except InputError as error:
            yield Diagnostic("lost_key", str(error))


def unset_variables(state: State) -> Iterator[Diagnostic]:
    """Yield a problem for each alert channel with an unset variable, before an alert needs it."""
    for name, channel in state.project.settings.alerts.items():
        try:
            for text in (value for value in vars(channel).values() if isinstance(value, str)):
                expand(text, f"The alert channel {name!r}")
        except InputError as error:
            yield Diagnostic("unset_variable", str(error))
