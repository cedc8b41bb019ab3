"""The Dagster resource of each engine. A run opens its tables with these settings."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import dagster as dg
from pydantic import ConfigDict, Field, PrivateAttr, create_model, model_validator

from recon_assets.engines.registry import engine_if_known_offline
from recon_assets.spec import names, yaml_file
from recon_assets.spec.environment import variables
from recon_assets.spec.models import Resource
from recon_assets.spec.option import Names, Option, Switch, WholeNumber, declared
from recon_assets.spec.options import FileOptions, PostgresOptions, ReadOptions, ServerOptions
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReconError

_MASKED: dict[str, Any] = {"dagster__is_secret": True}  # Dagster's UI then hides the value


class _OfOneEngine(Resource):
    """Settings whose tables must be of one engine."""

    _engine: str | None = PrivateAttr(None)

    def endpoint(self, name: str, project: Path, *, primary: bool = False) -> Endpoint:
        return replace(super().endpoint(name, project, primary=primary), engine=self._engine)


def _with_fields(group: type) -> Any:
    """Return a base class with a field for each option of a group. `load` parses the values."""

    def field(option: Option) -> tuple[Any, Any]:
        about: dict[str, Any] = {"description": option.help, "repr": not option.secret}
        match option:
            case Names():
                return list[str], Field([], **about)
            case Switch():
                return bool | None, Field(None, **about)
            case WholeNumber():
                return int | None, Field(None, **about)
        return str | None, Field(None, coerce_numbers_to_str=True, **about)

    fields: dict[str, Any] = {option.key: field(option) for option in declared(group)}
    return create_model(group.__name__, __base__=dg.ConfigurableResource, **fields)


if TYPE_CHECKING:  # a type checker takes the fields from the groups themselves
    _Read = ReadOptions
    _Server = ServerOptions
    _Postgres = PostgresOptions
    _File = FileOptions
else:
    _Read, _Server = _with_fields(ReadOptions), _with_fields(ServerOptions)
    _Postgres, _File = _with_fields(PostgresOptions), _with_fields(FileOptions)


class EngineResource(_Read, dg.ConfigurableResource):  # type: ignore[type-arg]
    """Tables in any engine. The URL says which."""

    url: str | None = Field(
        default=None,
        repr=False,
        description="A URL or a path. Give one that holds a secret as an EnvVar.",
        json_schema_extra=_MASKED,
    )
    # Dagster shows and stores every field that is no EnvVar. So a resource from `resources/` holds
    # only its file's path, and each run reads the file again.
    file: str | None = Field(
        default=None, description="A YAML file with these settings. The fields here override it."
    )
    environment: list[str] = Field(default=[], description="The variables that the file reads.")

    engine: ClassVar[str | None] = None
    model_config = ConfigDict(hide_input_in_errors=True)  # a value can hold a password

    @model_validator(mode="before")
    @classmethod
    def _only_known_fields(cls, given: Any) -> Any:
        """Refuse a field that this resource lacks. Dagster would drop it, even a load limit."""
        if unknown := [name for name in given if name not in cls.model_fields]:
            advice = names.suggestion(unknown[0], cls.model_fields)
            raise InputError(f"{cls.__name__} has no field {unknown[0]!r}. {advice}")
        return given

    def load(self) -> Resource:
        """Validate the settings, and return them as a run takes them."""
        own = {
            name: value
            for name, value in self
            if name in Resource.model_fields and value not in (None, [])
        }
        if not (self.url or self.file):
            raise InputError(f"A {type(self).__name__} needs a `url`.")
        if self.file:  # the file's engine may have changed since Dagster loaded it
            stored = yaml_file.load(Path(self.file), Resource)
            given = yaml_file.validate({"url": stored.url} | own, Resource, type(self).__name__)
            return stored.model_copy(update={name: vars(given)[name] for name in own})
        settings = yaml_file.validate(own, _OfOneEngine, type(self).__name__)
        settings._engine = None if self.engine in ("s3", "plugin") else self.engine
        return settings


class _ServerResource(EngineResource, _Server):
    replica: str | None = Field(
        default=None,
        repr=False,
        description="The URL to read tables from.",
        json_schema_extra=_MASKED,
    )


class PostgresResource(_ServerResource, _Postgres):
    """PostgreSQL, read in read-only transactions that share one snapshot."""

    engine = "postgresql"


class MysqlResource(_ServerResource):
    """MySQL or MariaDB, read in one consistent snapshot."""

    engine = "mysql"


class ClickhouseResource(_ServerResource):
    """ClickHouse, as a server or in this process."""

    engine = "clickhouse"


class TrinoResource(_ServerResource):
    """One catalog of Trino."""

    engine = "trino"


class SparkResource(_ServerResource):
    """Spark SQL or Databricks, through Spark Connect."""

    engine = "spark"


class SnowflakeResource(_ServerResource):
    """One database of Snowflake."""

    engine = "snowflake"


class SqliteResource(EngineResource):
    """A SQLite database, read in one transaction."""

    engine = "sqlite"


class DuckdbResource(EngineResource):
    """A DuckDB database, opened read-only."""

    engine = "duckdb"


class MongodbResource(_ServerResource):
    """MongoDB, read in a snapshot where it is a replica set."""

    engine = "mongodb"


class OpensearchResource(_ServerResource):
    """OpenSearch or Elasticsearch, read under a point in time."""

    engine = "opensearch"


class ParquetResource(EngineResource):
    """A Parquet file, folder or glob."""

    engine = "parquet"


class CsvResource(EngineResource, _File):
    """A CSV file, folder or glob."""

    engine = "csv"


class JsonResource(EngineResource, _File):
    """A file, folder or glob of JSON Lines or JSON."""

    engine = "json"


class XlsxResource(EngineResource, _File):
    """A sheet of an Excel workbook."""

    engine = "xlsx"


class DeltaResource(EngineResource):
    """A Delta Lake table, read at one version."""

    engine = "delta"


class IcebergResource(EngineResource):
    """An Iceberg table's metadata file, or a catalog of such tables."""

    engine = "iceberg"


class S3Resource(EngineResource, _File):
    """Files of any format, or a Delta or Iceberg table, on S3, Azure or Google Cloud Storage."""

    engine = "s3"


class SqlalchemyResource(_ServerResource):
    """Any other database that SQLAlchemy has a dialect for."""

    engine = "generic"


class PluginResource(_ServerResource):
    """A third party's engine."""

    engine = "plugin"


def resource_from_file(file: Path, settings: Resource, project: Path) -> EngineResource:
    """Return the Dagster resource for a file in `resources/`, typed by its engine if known."""
    try:
        known = engine_if_known_offline(settings.endpoint(file.stem, project))
        engine = known.name if known else "s3"
    except ReconError:  # the run that needs it will say why; the other specs still load
        engine = None
    types = {type_.engine: type_ for type_ in _TYPES}
    return types.get(engine, EngineResource)(
        file=str(file), environment=variables(f"{settings.url} {settings.replica or ''}")
    )


_TYPES: tuple[type[EngineResource], ...] = (
    *(PostgresResource, MysqlResource, SqliteResource, DuckdbResource, MongodbResource),
    *(OpensearchResource, ParquetResource, CsvResource, JsonResource, XlsxResource),
    *(ClickhouseResource, TrinoResource, SparkResource, SnowflakeResource),
    *(DeltaResource, IcebergResource, S3Resource, SqlalchemyResource, PluginResource),
)
