"""The component that `dg` lists and scaffolds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dagster as dg
from pydantic import Field

from recon_assets.orchestration.embedding import GuestProject, SpecOrName, guest_check, guest_defs
from recon_assets.support.errors import InputError


class _Scaffolder(dg.Scaffolder):
    def scaffold(self, request: dg.ScaffoldRequest[Any]) -> None:
        dg.scaffold_component(request, {"project": ".", "assets": {}})


@dg.scaffold_with(_Scaffolder)
class Reconciliation(dg.Component, dg.Model, dg.Resolvable):
    """Proves that tables and their copies in other engines hold the same data.

    `recon init SOURCE TARGET` writes the specs that this loads.
    """

    project: str = Field(
        default=".", description="The folder of resources/ and profiles/, from the project's root."
    )
    specs: list[str | dict[str, Any]] | None = Field(
        default=None, description="Names of specs, or inline specs. By default, all in the folder."
    )
    resources: dict[str, str] = Field(
        default={},
        description="The key of your Dagster resource, for a name that specs use.",
        examples=[{"core": "core_postgres"}],
    )
    settings: dict[str, Any] | None = Field(default=None, description="Replaces recon.yaml.")
    assets: dict[str, str] = Field(
        default={},
        description="Your asset key for each table, which is named as RESOURCE/TABLE.",
        examples=[{"warehouse/payments": "raw/payments"}],
    )
    checks: dict[str, str] = Field(
        default={},
        description="Specs to run as one asset check each, with the key of the checked asset.",
        examples=[{"payments": "raw/payments"}],
    )
    partitions: dict[str, Any] = Field(
        default={},
        description="For a spec under `checks`, the partitions of its asset, as a template.",
        examples=[{"payments": "{{ days }}"}],
    )
    automation_condition: Any = Field(
        default=None,
        description="When a daily run or a check starts, as a template.",
        examples=["{{ automation_condition.eager() }}"],
    )
    name: str | None = Field(
        default=None, description="The prefix of the names of sensors and shared jobs."
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        inline = {one.get("name"): one for one in self.specs or () if isinstance(one, dict)}
        # An inline spec that is listed under `checks` is only a check.
        specs = self.specs and [
            s for s in self.specs if isinstance(s, str) or s.get("name") not in self.checks
        ]
        named = [
            *self.checks.keys() - inline.keys(),
            *(s for s in self.specs or () if isinstance(s, str)),
        ]
        reads_files = bool(named) or not inline or self.project != "."
        folder = context.project_root / self.project

        def guest(wanted: Sequence[SpecOrName] | None) -> GuestProject:
            found = GuestProject.of(wanted, folder, self.resources, self.settings)
            return replace(found, reads_files=reads_files)

        for name in self.partitions.keys() - self.checks.keys():
            raise InputError(f"`partitions` names {name!r}, which is not under `checks`.")
        when = self.automation_condition
        checks = [
            guest_check(guest([inline.get(name, name)]), on, self.partitions.get(name), when)
            for name, on in self.checks.items()
        ]
        assets = guest_defs(
            guest([] if checks and specs is None else specs), self.assets, self.name, when
        )
        return dg.Definitions.merge(assets, dg.Definitions(asset_checks=checks))
