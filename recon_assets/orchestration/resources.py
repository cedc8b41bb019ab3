"""A typed Dagster resource for each engine."""

from pathlib import Path
from typing import ClassVar

import dagster as dg
from pydantic import Field

from recon_assets.engines.locations import engine_of
from recon_assets.errors import InputError
from recon_assets.spec.environment import variables
from recon_assets.spec.models import Resource
from recon_assets.spec.project import load_resource


class EngineResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """An engine whose kind is not known until its URL is read from the environment."""

    # Dagster shows and stores a resource's fields, so the URL is not one. It is read from the
    # file, and its secrets from the environment, each time a run needs it.
    file: str = Field(description="The YAML file that holds the URL.")
    environment: list[str] = Field(default=[], description="The variables that the URL reads.")

    engine: ClassVar[str | None] = None

    def load(self) -> Resource:
        return load_resource(Path(self.file))


class PostgresResource(EngineResource):
    """PostgreSQL, read in read-only transactions that share one snapshot."""

    engine = "postgresql"


class SqliteResource(EngineResource):
    """A SQLite database, read in one transaction."""

    engine = "sqlite"


class ParquetResource(EngineResource):
    """A Parquet file, folder or glob."""

    engine = "parquet"


class CsvResource(EngineResource):
    """A CSV file, folder or glob."""

    engine = "csv"


def engine_resource(file: Path, resource: Resource, project: Path) -> EngineResource:
    try:
        engine = engine_of(resource.endpoint(file.stem, project, None, None))
    except InputError:  # the run that needs it will say why; the other specs still load
        engine = None
    types = {type_.engine: type_ for type_ in EngineResource.__subclasses__()}
    return types.get(engine, EngineResource)(file=str(file), environment=variables(resource.url))
