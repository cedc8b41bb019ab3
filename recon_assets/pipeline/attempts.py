"""Keeps a comparison's two tables across its attempts. Each attempt has its own snapshots."""

import json
from contextlib import suppress
from typing import Any

from recon_assets.compare.execution.checkpoints import Identity
from recon_assets.compare.execution.identity import identity_of, lasting_identity_of, plan_facts
from recon_assets.compare.execution.task import Task
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.plan.precheck import precheck
from recon_assets.compare.ranges.planner import Source
from recon_assets.engines.engine import Capability
from recon_assets.engines.protocol import Table
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import OpenTable
from recon_assets.support.errors import InconclusiveError, InputError


class OpenPair:
    """A `TablePair` that raises `InconclusiveError` if a file or schema changed on reopening."""

    def __init__(self, source: OpenTable, target: OpenTable, job: Job, task: Task) -> None:
        self._sides, self._job, self._task = (source, target), job, task
        self._first = self._checked = source.table, target.table
        self._stamps = source.table.stamp, target.table.stamp

    @property
    def source(self) -> Source:
        return self._sides[0].as_source

    @property
    def target(self) -> Table:
        return self._sides[1].table

    @property
    def snapshots(self) -> str:
        source, target = self._sides
        taken = {"source": source.table.snapshot, "target": target.table.snapshot}
        return json.dumps(taken | {"opened_at": target.opened_at})

    @property
    def is_immutable(self) -> bool:
        return all(
            side.table.stamp is not None and not side.engine.can(Capability.READS_OTHER_FILES)
            for side in self._sides
        )

    def identity(self, plan: Plan) -> Identity:
        return identity_of(plan, self._sides, self._task, self._job.spec_hash)

    def lasting_identity(self, plan: Plan) -> str:
        return lasting_identity_of(plan, self._sides, self._task)

    def ensure_open(self, plan: Plan) -> None:
        for side in self._sides:
            side.open_again()
        source, target = self._sides
        if (tables := (source.table, target.table)) == self._checked:
            return
        if (source.table.stamp, target.table.stamp) != self._stamps:
            raise InconclusiveError(
                "file_changed", "A file changed during the run. Run again once it is written."
            )
        if self._planned_again(tables) != plan_facts(plan, self._first):
            raise InconclusiveError(
                "schema_drift", "A table's columns changed during the run. Run again."
            )
        self._checked = tables

    def close(self) -> None:
        for side in self._sides:
            side.close()

    def _planned_again(self, tables: tuple[Table, Table]) -> dict[str, Any] | None:
        with suppress(InputError):
            if plan := precheck(*tables, self._task.rules, self._task.mapping).plan:
                return plan_facts(plan, tables)
        return None
