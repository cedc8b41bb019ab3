"""A job: one source against its targets, with the rules and where the findings go."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from recon_assets.compare.execution.checkpoints import Checkpoints
from recon_assets.compare.execution.sinks import OpenSink, Output, Progress
from recon_assets.compare.execution.task import Task
from recon_assets.compare.incremental.carry import Incremental
from recon_assets.compare.plan.model import SideName
from recon_assets.engines.protocol import KeyRange
from recon_assets.pipeline.open_table import OpenDatabase
from recon_assets.spec.request import Request
from recon_assets.support import logs

BREAK_OUTPUTS = Output.BREAKS, Output.RECORDS


@dataclass(frozen=True)
class Job(Request):
    """A request, with where its findings go. Each mapping is keyed by the target's name."""

    sinks: Mapping[str, Mapping[Output, OpenSink]] = field(default_factory=dict)
    deferred_outputs: frozenset[Output] = frozenset()  # that a later process will write
    evidence: bool = False
    checkpoints: Mapping[str, Checkpoints] = field(default_factory=dict)
    # The processes that share one attempt's work have the same id. Other checkpoints are resumed.
    attempt: str = field(default_factory=lambda: str(uuid.uuid4()))
    name: str | None = None  # the spec's name
    spec_hash: str | None = None
    listener: Callable[[str, str, Mapping[str, Any]], None] | None = None  # target, event, facts
    table: str | None = None  # which table of a database spec this is
    renamed: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # see `Task.renamed`
    # The open database of each side, if the table is one of many.
    databases: Mapping[str, Mapping[SideName, OpenDatabase]] = field(default_factory=dict)
    # For an incremental run: gives the settings for a target, from the job and the target's name.
    incremental: "Callable[[Job, str], Incremental] | None" = None
    ranges: Mapping[str, Sequence[KeyRange]] = field(default_factory=dict)  # in place of new ones

    def database_of(self, side: SideName, target: str | None = None) -> OpenDatabase | None:
        """Return the open database that holds a side's table, by default for the first target."""
        return self.databases.get(target or next(iter(self.targets)), {}).get(side)

    def outputs(self, target: str) -> frozenset[Output]:
        held = BREAK_OUTPUTS if self.rules.settle else ()
        return self.deferred_outputs.union(self.sinks.get(target, ()), held)

    def task(self, target: str, progress: Progress) -> Task:
        """Return the task that compares the source with one target."""

        def emit(event: str, facts: Mapping[str, Any]) -> None:
            facts = {**facts, "table": self.table} if self.table else facts
            logs.write(event, pipeline=self.name, target=target, **facts)
            if self.listener:
                self.listener(target, event, facts)

        return Task(
            rules=self.rules,
            mapping=self.targets[target].mapping,
            tuning=self.tuning,
            sinks=self.sinks.get(target, {}),
            outputs=self.outputs(target),
            progress=progress,
            listener=emit,
            attempt=self.attempt,
            checkpoints=self.checkpoints.get(target),
            renamed=self.renamed.get(target, {}),
            table=self.source.table if self.rules.many_tables else None,
            evidence=self.evidence,
            incremental=self.incremental(self, target) if self.incremental else None,
            ranges=self.ranges.get(target, ()),
            spec_hash=self.spec_hash,
        )
