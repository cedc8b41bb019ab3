"""The component that `dg` lists and scaffolds."""

from typing import Any

import dagster as dg
from pydantic import Field

from recon_assets.orchestration.embedding import reconciliation_check, reconciliation_defs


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
    specs: list[str] | None = Field(default=None, description="Their names. By default, all.")
    assets: dict[str, str] = Field(
        default={},
        description="Your asset key for each table, which is named as RESOURCE/TABLE.",
        examples=[{"warehouse/payments": "raw/payments"}],
    )
    checks: dict[str, str] = Field(
        default={},
        description="Specs that are to be one check each, and the key of the asset that it is on.",
        examples=[{"payments": "raw/payments"}],
    )
    name: str | None = Field(
        default=None, description="Starts the names of sensors and shared jobs."
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        folder = context.project_root / self.project
        checks = [
            reconciliation_check(spec, on, project=folder) for spec, on in self.checks.items()
        ]
        specs = [] if checks and self.specs is None else self.specs
        assets = reconciliation_defs(specs, project=folder, assets=self.assets, name=self.name)
        return dg.Definitions.merge(assets, dg.Definitions(asset_checks=checks))
