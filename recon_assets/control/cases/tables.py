"""Find the table of a case among the tables that its spec compares now."""

from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache

import sqlalchemy as sa

from recon_assets.compare.plan.model import SideName
from recon_assets.compare.plan.precheck import Precheck
from recon_assets.control.connection_limits import with_reserved_connections
from recon_assets.control.state import State
from recon_assets.ledger import schema
from recon_assets.ledger.runs import Status
from recon_assets.pipeline.databases.entries import LazyPrechecks, SpecTables, open_spec_tables
from recon_assets.pipeline.databases.pairing import Databases
from recon_assets.pipeline.explain import precheck_without_rows
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import open_for_inspection
from recon_assets.spec.models import Spec
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InconclusiveError, InputError, LedgerError


class UnwatchedError(InputError):
    """The spec no longer compares a table, so nothing can close that table's cases."""


def spec_of(spec: Spec, table: str | None) -> Spec:
    """Return the one-table spec for a case's `table_name`, or raise `UnwatchedError`."""
    if table is None and spec.is_database:
        raise UnwatchedError("The spec had one table then, and now covers a database.")
    if table is not None and not spec.is_database:
        raise UnwatchedError("The spec covered a database then, and now has one table.")
    if table is not None and (reason := spec.skip_reason(table)):
        raise UnwatchedError(f"The table {table!r} is skipped: {reason.rstrip('.')}.")
    return spec.for_table(table)


class SharedDatabases:
    """The two databases of a spec and one target. They open on first use, once for all tables.

    If the tables that will be read are `expected`, the catalog describes no others ahead of time.
    """

    def __init__(
        self, state: State, spec: Spec, target: str, expected: Collection[str | None] = ()
    ) -> None:
        self._state, self._spec, self._target, self._expected = state, spec, target, expected
        self._cleanup = ExitStack()
        self._opened: Databases | InputError | None = None

    @property
    def paired(self) -> Databases:
        """The databases, paired as a run pairs them. A failure to open them is not retried."""
        if self._opened is None:
            try:
                self._opened = self._open()
            except LedgerError:
                raise
            except (InconclusiveError, InputError) as error:
                message = error.message(redact=bool(self._spec.all_sensitive))
                self._opened = InputError(message)
        if isinstance(self._opened, Exception):
            raise self._opened.with_traceback(None)
        return self._opened

    def within(self, job: Job, table: str) -> Job:
        """Return a table's job, on the connections of the databases.

        The name must match exactly, or a table with a similar name could answer for a dropped one.
        """
        paired = self.paired
        if table in paired.only_in["source"]:
            raise InputError(f"The target has no table {table!r}.")
        if table not in paired.pairs:
            raise UnwatchedError(f"The source has no table {table!r} that the spec compares.")

        def located(side: SideName, own: Endpoint, name: str) -> Endpoint:
            opened = paired.sides[side]
            reserved = replace(own, load_limits=opened.endpoint.load_limits, table=None)
            return opened.database.endpoint_of(reserved, name)

        copy = located("target", job.targets[self._target], paired.pairs[table])
        source = located("source", job.source, table)
        return replace(
            job, source=source, targets={self._target: copy}, databases={self._target: paired.sides}
        )

    def masked(self, spec: Spec) -> Spec:
        """Return a table's spec, with the further columns that it hides if the table is a view."""
        is_a_view = spec.table_name is not None and spec.table_name in self.paired.source_views
        return spec.for_a_view() if is_a_view else spec

    def check_secrets(self, table: str) -> None:
        """Refuse to store a table's breaks if a rename has left a sensitive column unmasked."""
        if self._spec.all_sensitive:
            self._refuse_misspelt_secrets(self.paired, [table])

    def close(self) -> None:
        """End the snapshots and release the connections. The next use opens new ones."""
        self._opened = None
        self._cleanup.close()

    def _open(self) -> Databases:
        job = self._job_of(self._spec)
        with ExitStack() as opening:
            job = opening.enter_context(with_reserved_connections(self._state.ledger, job, 1))
            paired = opening.enter_context(open_spec_tables(self._spec, job))[self._target]
            if paired.unread:
                raise InputError(paired.faults[0].message)
            if self._spec.all_sensitive and not self._has_been_run():
                self._refuse_misspelt_secrets(paired, paired.pairs)
            if wanted := [table for table in paired.pairs if table in self._expected]:
                paired.sides["source"].database.expect(wanted)
                paired.sides["target"].database.expect(paired.pairs[table] for table in wanted)
            self._cleanup = opening.pop_all()
        return paired

    def _has_been_run(self) -> bool:
        """Return True if a run has accepted this version of the spec."""
        state, spec, run = self._state, self._spec, schema.runs.c
        since = state.history(spec).latest.since
        accepted = run.started_at >= since, run.status.not_in([Status.FAILED, Status.SKIPPED])
        own = sa.select(run.run_id).filter_by(pipeline_name=spec.name)
        return bool(state.ledger.rows(own.where(*accepted).limit(1)))

    def _refuse_misspelt_secrets(self, paired: Databases, broken: Collection[str]) -> None:
        """Check the sensitive names as a run does, or a recheck could store what they hide."""
        job = self._job_of(self._spec)
        tables = SpecTables(self._spec, job, {self._target: paired}, self._job_of)

        @cache
        def prechecks(table: str) -> list[Precheck]:
            with suppress(InconclusiveError, InputError):  # its own recheck reports that
                own = tables.job_for(table)
                copy = own.targets[self._target]
                with open_for_inspection(own.source, copy, paired.sides) as sides:
                    return [precheck_without_rows(*sides, own.rules, copy.mapping)]
            return []

        for problem in tables.misspelt_secrets(LazyPrechecks(paired.pairs, prechecks), broken):
            raise InputError(problem.message)

    def _job_of(self, spec: Spec) -> Job:
        return self._state.job(spec, None, None, self._target)
