"""The models of a project's files: resources, which locate data, and reconciliation specs."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from recon_assets.spec import names, request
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
from recon_assets.spec.fields import Columns, Duration, Model, Name, Text, listed, with_keys
from recon_assets.spec.option import KeyIn, declared, values_of
from recon_assets.spec.options import (
    FileOptions,
    Options,
    PostgresOptions,
    SideOptions,
    TuningOptions,
)
from recon_assets.spec.profile import Profile


@with_keys([*declared(FileOptions), *declared(PostgresOptions)])
class Resource(Model):
    """A file in `resources/`. `url` is a database URL, or the path of a file, folder or glob."""

    url: Text = Field(repr=False)
    replica: Text | None = Field(default=None, repr=False)

    def endpoint(self, name: str, project: Path, *, primary: bool = False) -> request.Endpoint:
        """Build the endpoint. It is the replica's if there is one, unless `primary` is set."""
        saved = FileOptions(**values_of(FileOptions, self))
        load_limits = request.LoadLimits(resource=name, **values_of(PostgresOptions, self))
        url = expand(self.url if primary else self.replica or self.url, f"The resource {name!r}")
        return request.Endpoint(url, file_options=saved, folder=project, load_limits=load_limits)


class Side(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    resource: Name
    schema_name: Text | None = Field(default=None, alias="schema")  # pydantic has its own `schema`
    table: Text | None = None
    query: Text | None = Field(default=None, repr=False)  # SQL can hold a password
    where: Text | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if self.table and self.query:
            raise ValueError("has both a table and a query. Keep one")
        return self

    def endpoint(self, resources: Mapping[str, Resource], project: Path) -> request.Endpoint:
        located = resources[self.resource].endpoint(self.resource, project)
        keys = {option.key for option in declared(SideOptions)}
        return replace(located, **{k: one for k, one in self.model_dump().items() if k in keys})


class Target(Side):
    mapping: dict[Text, Text] = {}
    connector: Connector = Connector()
    replay: Replay | None = None


class Money(Model):
    amount: Text
    currency: Text


_KEYS = [one for one in declared(Options) if one.key_in is KeyIn.SPEC]
_KEYS.remove(Options.incremental)  # a folder in an ad-hoc run, but a spec keeps state in the ledger


@with_keys(_KEYS)
class Spec(Model):
    """One reconciliation: a source, its targets, and how and when they are compared."""

    version: Literal["1"]
    name: Name
    description: Text | None = None
    source: Side
    targets: Annotated[dict[Name, Target], Field(min_length=1)]
    sensitive: Columns = ()
    money: Money | None = None
    window: WindowSettings | None = None
    incremental: bool = False
    schedule: Schedule = Schedule()
    calendar: Calendar = Calendar()
    sla: Duration = timedelta(hours=4)
    alerts: Annotated[tuple[Name, ...], BeforeValidator(listed)] | None = None
    migrations: tuple[Migrations, ...] = ()
    attempts: int = Field(default=request.Tuning.attempts, ge=3, le=5)
    resume_within: Duration = timedelta(hours=24)
    stall_after: Annotated[Duration, Field(gt=timedelta())] = timedelta(minutes=30)
    steps: int | None = Field(default=None, ge=1, le=1000)
    thresholds: TelemetrySettings = TelemetrySettings()

    @property
    def options(self) -> Options:
        """The values of the keys that are also flags and keywords."""
        held = {option: getattr(self, option.key) for option in _KEYS}
        return Options(**{o.name: o.read(one) if o.written else one for o, one in held.items()})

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
        if self.window and self._names_a_lag:
            return self.window.lag
        return self.options.settle or DEFAULT_LAG

    def lags(self, target: str) -> bool:
        """Whether the spec says that changes reach this target late."""
        fed = self.targets[target].connector != Connector()
        return bool(self.options.settle or self._names_a_lag or fed)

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
        return request.profile_of(self.options, project)

    def tuning(self) -> request.Tuning:
        return request.Tuning(
            **values_of(TuningOptions, self),
            attempts=self.attempts,
            thresholds=request.Thresholds(**dict(self.thresholds)),
        )

    def to_request(
        self,
        resources: Mapping[str, Resource],
        project: Path,
        start: datetime | None = None,
        end: datetime | None = None,
        targets: Collection[str] = (),
    ) -> request.Request:
        """Build the request for the window [start, end), or with no bounds for the whole table.

        It has the named `targets`, or by default all.
        """

        def located(side: Side) -> request.Endpoint:
            return replace(side.endpoint(resources, project), sensitive=self.sensitive_on_any_side)

        source = located(self.source)
        copies = {name: located(self.targets[name]) for name in targets or self.targets}
        shared = request.Request.of(self.options, source, copies, project)
        window, zone = None, ZoneInfo(self.timezone)
        if self.window and start and end:
            window = request.Window(
                self.window.column, start.astimezone(zone), end.astimezone(zone)
            )
        rules = replace(
            shared.rules,
            sensitive=self.sensitive,
            window=window,
            time_column=self.window.column if self.window else None,
            money=request.MoneyNames(**dict(self.money)) if self.money else None,
        )
        return replace(shared, rules=rules, tuning=self.tuning())
