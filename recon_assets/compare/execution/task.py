"""What a caller gives a comparison: its two tables, its settings and where its findings go."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from recon_assets.compare.execution.checkpoints import Checkpoints, Identity
from recon_assets.compare.execution.sinks import OpenSink, Output, Progress
from recon_assets.compare.execution.telemetry import Listener
from recon_assets.compare.incremental.carry import Incremental
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.ranges.planner import Source
from recon_assets.engines.protocol import KeyRange, Table
from recon_assets.spec.request import Rules, Tuning


class Share(NamedTuple):
    """One of several equal parts of the ranges, to be compared by a separate process."""

    number: int  # from zero
    of: int

    def places(self, ranges: int) -> range:
        return range(ranges * self.number // self.of, ranges * (self.number + 1) // self.of)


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
    listener: Listener
    attempt: str  # see `Job.attempt`
    checkpoints: Checkpoints | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)  # as `compare_structure` takes it
    evidence: bool = False  # whether each range's checksums are kept, for a manifest
    incremental: Incremental | None = None
    ranges: Sequence[KeyRange] = ()  # to use, in place of cutting new ones


class TablePair(Protocol):
    """The source and the target. They can be opened again after a snapshot is lost."""

    @property
    def source(self) -> Source: ...

    @property
    def target(self) -> Table: ...

    @property
    def snapshots(self) -> str:
        """The snapshots that the tables are open in, as JSON."""

    @property
    def is_immutable(self) -> bool:
        """Whether both are files that are known not to change from one opening to the next."""

    def identity(self, plan: Plan) -> Identity:
        """Return the identity under which checkpoints of these tables are saved."""

    def lasting_identity(self, plan: Plan) -> str:
        """Return the same for a baseline, which outlasts changes to the rows."""

    def ensure_open(self, plan: Plan) -> None:
        """Open the tables again if they are closed, and check that the plan still fits them."""

    def close(self) -> None: ...
