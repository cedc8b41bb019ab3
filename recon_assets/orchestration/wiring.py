"""Describe how a project's definitions fit into the code location that holds them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import dagster as dg

from recon_assets.control.runs.run import RecordedRun
from recon_assets.orchestration.naming import shards_key, table_key
from recon_assets.spec.models import Side, Spec
from recon_assets.spec.project import Project
from recon_assets.spec.timetable import RunKind

Listener = Callable[[RecordedRun], None]


@dataclass(frozen=True)
class Wiring:
    """A project, and how it is wired into Dagster.

    A project that is embedded in a user's definitions claims no resource key that the user did not
    give, and does not set the code location's executor.
    """

    project: Project
    current: Callable[[], Project]  # loads it again, since Dagster keeps definitions after an edit
    # The Dagster key of each resource, by the name that specs give it. Any other is a file.
    resources: Mapping[str, str] = field(default_factory=dict)
    embedded_as: str | None = None  # if embedded, the name prefix of its sensors and shared jobs
    # The user's asset key for a table, by the key that Recon would give it.
    user_keys: Mapping[dg.AssetKey, dg.AssetKey] = field(default_factory=dict)
    listener: Listener | None = None

    def named(self, name: str) -> str:
        return f"{self.embedded_as}_{name}" if self.embedded_as else name

    def resource_keys(self, *specs: Spec) -> set[str]:
        used = (name for spec in specs for name in spec.resource_names)
        return {self.resources[name] for name in used if name in self.resources}

    def tables(self, sides: Iterable[Side]) -> list[dg.AssetDep]:
        """Return dependencies on the sides' tables.

        An embedded project depends on all partitions, since a user's asset can be partitioned in
        any way and in any time zone.
        """
        keys = (self.user_keys.get(key, key) for key in map(table_key, sides))
        mapping = dg.AllPartitionMapping() if self.embedded_as else None
        return [dg.AssetDep(key, partition_mapping=mapping) for key in dict.fromkeys(keys)]

    def upstream(self, spec: Spec, kind: RunKind, *sides: Side) -> list[dg.AssetDep]:
        """Return a run's dependencies: its shards if it is split into steps, or its tables."""
        spread = spec.steps and kind != RunKind.INTRADAY
        return [dg.AssetDep(shards_key(spec, kind))] if spread else self.tables(sides)
