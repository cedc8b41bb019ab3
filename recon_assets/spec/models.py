"""The files of a project: a resource for each engine, and a spec for each reconciliation."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from recon_assets.errors import InputError
from recon_assets.spec import request
from recon_assets.spec.environment import expand
from recon_assets.spec.fields import Clock, Columns, Duration, Name, Text, Zone
from recon_assets.spec.profile import Algorithm, Deleted, Mode, Profile, RollupFamily
from recon_assets.spec.profile_files import find_profile
from recon_assets.spec.request import DateOrder, DecimalMark, Pushdown
from recon_assets.spec.value_rule import Cast, ValueRule


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Resource(_Model):
    """`url` is a database URL, or the path of a file, folder or glob. The rest is for files."""

    url: Text = Field(repr=False)
    delimiter: Annotated[str, AfterValidator(request.delimiter_from)] | None = None
    encoding: Text | None = None
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    sheet: Text | None = None

    def endpoint(self, name: str, project: Path) -> request.Endpoint:
        saved = request.FileOptions(**self.model_dump(exclude={"url"}))
        return request.Endpoint(expand(self.url, name), saved=saved, folder=project)


class Side(_Model):
    resource: Name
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
        return replace(located, **self.model_dump(exclude={"resource"}))


class Target(Side):
    mapping: dict[Text, Text] = {}


class Window(_Model):
    column: Text
    timezone: Zone = "UTC"
    start: date | None = None
    lag: Duration = timedelta(seconds=90)


class Schedule(_Model):
    daily: Clock = time(2)


class Spec(_Model):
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
    equality: Text = "exact"
    mode: Mode | None = None
    order_by: Columns = ()
    group_by: Columns = ()
    deleted: Deleted | None = None
    casts: dict[Text, Cast] = {}
    digest: Algorithm | None = None
    rollup: RollupFamily | None = None
    window: Window | None = None
    schedule: Schedule = Schedule()
    sla: Duration | None = None
    jobs: int = Field(default=request.DEFAULT_JOBS, ge=1, le=request.MOST_JOBS)
    range_rows: int = Field(default=request.DEFAULT_RANGE_ROWS, ge=1, le=request.MOST_RANGE_ROWS)
    pushdown: Pushdown = Pushdown.AUTO

    @property
    def sides(self) -> list[Side]:
        return [self.source, *self.targets.values()]

    @property
    def timezone(self) -> str:
        return self.window.timezone if self.window else "UTC"

    def midnight(self, day: date) -> datetime:
        """When the day begins. One day's end is the next one's start, whatever the clocks do."""
        return datetime.combine(day, time(), ZoneInfo(self.timezone))

    def last_closed_day(self, now: datetime) -> date:
        """The latest day that has ended, and whose changes have had the lag to arrive."""
        lag = self.window.lag if self.window else timedelta()
        return (now - lag).astimezone(ZoneInfo(self.timezone)).date() - timedelta(days=1)

    def daily_start(self) -> time:
        """The scheduled time, put back to the end of the lag if it would fall inside it."""
        lag = self.window.lag % timedelta(days=1) if self.window else timedelta()
        hour, minute = divmod(-(-lag // timedelta(minutes=1)), 60)
        return max(self.schedule.daily, time(hour % 24, minute))

    def check_day(self, day: date, now: datetime) -> None:
        """A window that is still open would pass on part of its rows."""
        if not self.window:
            return
        if day > (last := self.last_closed_day(now)):
            raise InputError(f"The window of {day} has not closed. The latest that has is {last}.")
        if day < (first := self.window.start or date(1900, 1, 1)):
            raise InputError(f"{self.name} has no window on {day}. Its first is {first}.")

    def profile(self, project: Path) -> Profile:
        return find_profile(self.equality, project, project).amended(
            mode=self.mode,
            order_by=self.order_by or None,
            group_by=self.group_by or None,
            deleted=self.deleted,
            columns={name: ValueRule(cast=cast) for name, cast in self.casts.items()},
            digest=self.digest,
            rollup=self.rollup,
        )

    def rules(self, day: date, project: Path) -> request.Rules:
        bounds = self.midnight(day), self.midnight(day + timedelta(days=1))
        window = request.Window(self.window.column, *bounds) if self.window else None
        return request.Rules(
            key=self.key,
            columns=self.columns,
            exclude=self.exclude,
            version_column=self.version_column,
            sensitive=self.sensitive,
            window=window,
            profile=self.profile(project),
            must_exist=tuple(self.casts),
        )

    def tuning(self) -> request.Tuning:
        return request.Tuning(self.jobs, self.range_rows, self.pushdown)
