"""The inputs of a comparison: its two tables, its settings, and where its findings go."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from recon_assets.compare.execution.checkpoints import Checkpoints
from recon_assets.compare.execution.sinks import OpenSink, Output, Progress
from recon_assets.compare.execution.telemetry import EventListener
from recon_assets.compare.incremental.carry import Incremental
from recon_assets.compare.ranges.planner import SharedSource
from recon_assets.compare.structure.model import StructureResult
from recon_assets.engines.protocol import KeyRange, Table
from recon_assets.spec.request import Rules, Tuning


class Share(NamedTuple):
    """One of several equal parts of the ranges, to be compared by a separate process."""

    number: int  # from zero
    of: int

    def places(self, ranges: int) -> range:
        return range(ranges * self.number // self.of, ranges * (self.number + 1) // self.of)


@dataclass(frozen=True)
class RangePlan:
    """A summary of the planned ranges."""

    ranges: int
    source_seeks: bool
    target_seeks: bool
    resumed: int


@dataclass(frozen=True)
class Task:
    """The settings of one comparison, and where its findings go."""

    rules: Rules
    mapping: Mapping[str, str]  # the target's name for a source column
    tuning: Tuning
    sinks: Mapping[Output, OpenSink]
    # The outputs to produce. Those with no sink go only into checkpoints, for a later process.
    outputs: Collection[Output]
    progress: Progress
    listener: EventListener
    attempt: str  # see `Job.attempt`
    checkpoints: Checkpoints | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)  # the target's names for other tables
    table: str | None = None  # the table's name in a run over many
    evidence: bool = False  # whether each range's checksums are kept, for a manifest
    incremental: Incremental | None = None
    ranges: Sequence[KeyRange] = ()  # if given, no new ranges are cut
    spec_hash: str | None = None
    # The steps that end before `compare` returns are reported here, once each.
    on_structure: Callable[[StructureResult], None] = lambda _: None
    on_ranges: Callable[[RangePlan], None] = lambda _: None


@dataclass(frozen=True)
class OpenTables:
    """The source and the target, open in one pair of snapshots."""

    source: SharedSource
    target: Table
    snapshots: str  # as JSON
    is_immutable: bool  # True for two files that are known not to change between openings
    # For each side, the settings that decide which rows it has, as JSON. They go into identities.
    settings: Sequence[Mapping[str, Any]]

    @property
    def both(self) -> tuple[Table, Table]:
        return self.source.table, self.target
