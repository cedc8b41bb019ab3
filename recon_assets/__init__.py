"""Recon proves that a table and its copies in other engines hold the same data.

The names exported here and `recon_assets.definitions.defs` are the Python API. Every other name in
this package is private. Each is loaded when it is first used, so `diff` does not load Dagster.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from recon_assets.api.functions import Diff, assert_equal, diff
    from recon_assets.engines.engine import Engine
    from recon_assets.orchestration.component import Reconciliation
    from recon_assets.orchestration.embedding import reconciliation_check, reconciliation_defs
    from recon_assets.orchestration.resources import (
        ClickhouseResource,
        CsvResource,
        DeltaResource,
        DuckdbResource,
        EngineResource,
        IcebergResource,
        JsonResource,
        MongodbResource,
        MysqlResource,
        OpensearchResource,
        ParquetResource,
        PluginResource,
        PostgresResource,
        S3Resource,
        SnowflakeResource,
        SparkResource,
        SqlalchemyResource,
        SqliteResource,
        TrinoResource,
        XlsxResource,
    )
    from recon_assets.support.errors import ReconError

__all__ = [
    "ClickhouseResource",
    "CsvResource",
    "DeltaResource",
    "Diff",
    "DuckdbResource",
    "Engine",
    "EngineResource",
    "IcebergResource",
    "JsonResource",
    "MongodbResource",
    "MysqlResource",
    "OpensearchResource",
    "ParquetResource",
    "PluginResource",
    "PostgresResource",
    "ReconError",
    "Reconciliation",
    "S3Resource",
    "SnowflakeResource",
    "SparkResource",
    "SqlalchemyResource",
    "SqliteResource",
    "TrinoResource",
    "XlsxResource",
    "assert_equal",
    "diff",
    "reconciliation_check",
    "reconciliation_defs",
]

_HOMES = {
    **{name: "orchestration.resources" for name in __all__ if name.endswith("Resource")},
    **dict.fromkeys(("Diff", "assert_equal", "diff"), "api.functions"),
    **dict.fromkeys(("reconciliation_check", "reconciliation_defs"), "orchestration.embedding"),
    "Engine": "engines.engine",
    "ReconError": "support.errors",
    "Reconciliation": "orchestration.component",
}

if not _TYPE_CHECKING:  # or a type checker would take any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
