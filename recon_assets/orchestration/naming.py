"""What Dagster calls the things in a project."""

from enum import StrEnum

import dagster as dg

from recon_assets.spec.models import Side, Spec


class Stage(StrEnum):
    SCHEMA_PRECHECK = "schema_precheck"
    KEY_RANGES = "key_ranges"
    COLUMN_CHECKSUMS = "column_checksums"
    DIGEST_ROLLUP = "digest_rollup"
    BREAKS = "breaks"
    CLASSIFICATION = "classification"


def identifier(name: str) -> str:
    """Dagster allows hyphens in asset keys and nowhere else."""
    return name.replace("-", "_")


def stage_key(spec: Spec, target: str, stage: Stage) -> dg.AssetKey:
    return dg.AssetKey([identifier(spec.name), identifier(target), stage.value])


def run_key(spec: Spec, name: str) -> dg.AssetKey:
    """Of an asset that is about every target."""
    return dg.AssetKey([identifier(spec.name), str(name)])


def table_key(side: Side) -> dg.AssetKey:
    return dg.AssetKey([side.resource, *filter(None, [side.table])])
