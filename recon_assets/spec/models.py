"""The models of a project's files: resources, which locate data, and reconciliation specs."""

from collections.abc import Mapping
from dataclasses import fields, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from recon_assets.spec import names, options, request
from recon_assets.spec.control import (
    DEFAULT_LAG,
    Calendar,
    Connector,
    Migrations,
    Replay,
    Schedule,
    TelemetrySettings,
    WindowSettings,
)
from recon_assets.spec.environment import expand
from recon_assets.spec.fields import IN_SECONDS, Columns, Duration, Model, Name, Text, listed
from recon_assets.spec.options import DateOrder, DecimalMark, FileEscape, Pushdown
from recon_assets.spec.profile import Algorithm, Deleted, Mode, Profile, RollupFamily, find_profile
from recon_assets.spec.value_rule import Cast, ValueRule


class Resource(Model):
    """A file in `resources/`. `url` is a database URL, or the path of a file, folder or glob."""

    url: Text = Field(repr=False)
    delimiter: Annotated[str, AfterValidator(options.delimiter_from)] | None = None
    encoding: Text | None = None
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    sheet: Text | None = None
    header: Annotated[int, BeforeValidator(options.header_from)] | None = None
    escape: FileEscape | None = None
    extended_json: bool | None = None
    replica: Text | None = Field(default=None, repr=False)
    connections: int | None = Field(default=None, ge=1, le=1000)
    statement_timeout: Annotated[Duration, Field(gt=timedelta())] | None = None
    rows_per_second: int | None = Field(default=None, ge=1)
    max_lag: Duration | None = None
    password_command: tuple[Text, ...] = Field(default=(), repr=False)

    def endpoint(self, name: str, project: Path, *, primary: bool = False) -> request.Endpoint:
        """Build the endpoint. It is the replica's if there is one, unless `primary` is set."""
        saved = options.FileOptions(
            **{f.name: getattr(self, f.name) for f in fields(options.FileOptions)}
        )
        load_limits = request.LoadLimits(
            name, **{f.name: getattr(self, f.name) for f in fields(request.LoadLimits)[1:]}
        )
        url = expand(self.url if primary else self.replica or self.url, f"The resource {name!r}")
        return request.Endpoint(url, file_options=saved, folder=project, load_limits=load_limits)


class Side(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    resource: Name
    schema_name: Text | None = Field(default=None, alias="schema")  # pydantic has its own `schema`
    table: Text | None = None
    query: Text | None = None
    where: Text | None = None

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if self.table and self.query:
            raise ValueError("has both a table and a query. Keep one")
        return self

    def endpoint(self, resources: Mapping[str, Resource], project: Path) -> request.Endpoint:
        located = resources[self.resource].endpoint(self.resource, project)
        own = {"schema_name", "table", "query", "where", "mapping"}
        return replace(located, **self.model_dump(include=own))


class Target(Side):
    mapping: dict[Text, Text] = {}
    connector: Connector = Connector()
    replay: Replay | None = None


class Money(Model):
    amount: Text
    currency: Text


class Spec(Model):
    """One reconciliation: a source, its targets, and how and when they are compared."""

    version: Literal["1"]
    name: Name
    description: Text | None = None
    source: Side
    targets: Annotated[dict[Name, Target], Field(min_length=1)]
    key: Columns = ()
    columns: Columns = ()
    exclude: Columns = ()
    version_column: Text | None = None
    sensitive: Columns = ()
    money: Money | None = None
    equality: Text = "exact"
    mode: Mode | None = None
    order_by: Columns = ()
    group_by: Columns = ()
    measures: Columns = ()
    deleted: Deleted | None = None
    casts: dict[Text, Cast] = {}
    structure: bool = False
    digest: Algorithm | None = None
    rollup: RollupFamily | None = None
    window: WindowSettings | None = None
    settle: Annotated[timedelta, BeforeValidator(options.settle_from), IN_SECONDS] | None = None
    incremental: bool = False
    schedule: Schedule = Schedule()
    calendar: Calendar = Calendar()
    sla: Duration = timedelta(hours=4)
    alerts: Annotated[tuple[Name, ...], BeforeValidator(listed)] | None = None
    migrations: tuple[Migrations, ...] = ()
    jobs: int = Field(default=options.DEFAULT_JOBS, ge=1, le=options.MOST_JOBS)
    range_rows: int = Field(default=options.DEFAULT_RANGE_ROWS, ge=1, le=options.MOST_RANGE_ROWS)
    pushdown: Pushdown = Pushdown.AUTO
    memory: Annotated[int, BeforeValidator(options.memory_from)] = options.DEFAULT_MEMORY
    attempts: int = Field(default=5, ge=3, le=5)
    resume_within: Duration = timedelta(hours=24)
    stall_after: Annotated[Duration, Field(gt=timedelta())] = timedelta(minutes=30)
    steps: int | None = Field(default=None, ge=1, le=1000)
    thresholds: TelemetrySettings = TelemetrySettings()

    @property
    def sides(self) -> list[Side]:
        return [self.source, *self.targets.values()]

    @property
    def sensitive_on_any_side(self) -> tuple[str, ...]:
        """The sensitive columns, with the names that a mapping pairs them with."""
        pairs = (pair for target in self.targets.values() for pair in target.mapping.items())
        mapped = (pair for pair in pairs if any(names.matches(n, pair) for n in self.sensitive))
        return (*self.sensitive, *(name for pair in mapped for name in pair))

    @property
    def resource_names(self) -> list[str]:
        """Every resource that a run reads."""
        return [*(side.resource for side in self.sides), *(m.resource for m in self.migrations)]

    @property
    def timezone(self) -> str:
        return self.window.timezone if self.window else "UTC"

    @property
    def lag(self) -> timedelta:
        """How long a change may take to arrive."""
        return self.window.lag if self.window and self._names_a_lag else self.settle or DEFAULT_LAG

    def lags(self, target: str) -> bool:
        """Whether the spec says that changes reach this target late."""
        fed = self.targets[target].connector != Connector()
        return bool(self.settle or self._names_a_lag or fed)

    @property
    def _names_a_lag(self) -> bool:
        return bool(self.window and "lag" in self.window.model_fields_set)

    @model_validator(mode="after")
    def _intraday_has_a_window(self) -> Self:
        if self.schedule.intraday and not (self.window or self.incremental):
            raise ValueError("schedule.intraday needs a `window`, or `incremental`")
        return self

    def has_window_for(self, kind: str) -> bool:
        """Whether runs of this kind read a window. The others cover the whole table."""
        return bool(self.window) and (
            kind == "daily" or (kind == "intraday" and not self.incremental)
        )

    def profile(self, project: Path) -> Profile:
        return find_profile(self.equality, project, project).amended(
            mode=self.mode,
            order_by=self.order_by or None,
            group_by=self.group_by or None,
            measures=self.measures or None,
            deleted=self.deleted,
            columns={name: ValueRule(cast=cast) for name, cast in self.casts.items()},
            digest=self.digest,
            rollup=self.rollup,
        )

    def rules(
        self, project: Path, start: datetime | None = None, end: datetime | None = None
    ) -> request.Rules:
        """Build the rules for the window [start, end), or with no bounds for the whole table."""
        window, zone = None, ZoneInfo(self.timezone)
        if self.window and start and end:
            window = request.Window(
                self.window.column, start.astimezone(zone), end.astimezone(zone)
            )
        return request.Rules(
            key=self.key,
            columns=self.columns,
            exclude=self.exclude,
            version_column=self.version_column,
            sensitive=self.sensitive,
            window=window,
            time_column=self.window.column if self.window else None,
            profile=self.profile(project),
            must_exist=tuple(self.casts),
            structure=self.structure,
            settle=self.settle,
            money=request.MoneyNames(**dict(self.money)) if self.money else None,
        )

    def tuning(self) -> request.Tuning:
        thresholds = request.Thresholds(**dict(self.thresholds))
        return request.Tuning(
            jobs=self.jobs,
            range_rows=self.range_rows,
            pushdown=self.pushdown,
            memory=self.memory,
            attempts=self.attempts,
            thresholds=thresholds,
        )
