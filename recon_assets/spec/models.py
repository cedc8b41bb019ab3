"""The files of a project: a resource for each engine, and a spec for each reconciliation."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from recon_assets.errors import InputError
from recon_assets.spec import request
from recon_assets.spec.environment import expand
from recon_assets.spec.fields import Clock, Columns, Duration, Name, Text, Zone
from recon_assets.spec.request import Algorithm, DateOrder, DecimalMark, Mode, Profile, Pushdown


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Resource(_Model):
    """`url` is a database URL, or the path of a file, folder or glob. The rest is for CSV."""

    url: Text = Field(repr=False)
    delimiter: Annotated[str, AfterValidator(request.delimiter_from)] | None = None
    encoding: Text | None = None
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None

    def endpoint(
        self, name: str, project: Path, table: str | None, where: str | None
    ) -> request.Endpoint:
        csv = request.CsvOptions(self.delimiter, self.encoding, self.decimal_mark, self.date_order)
        return request.Endpoint(expand(self.url, name), table, where, csv, project)


class Side(_Model):
    resource: Name
    table: Text | None = None
    where: Text | None = None

    def endpoint(self, resources: Mapping[str, Resource], project: Path) -> request.Endpoint:
        return resources[self.resource].endpoint(self.resource, project, self.table, self.where)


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
    targets: Annotated[dict[Name, Side], Field(min_length=1)]
    key: Columns = ()
    columns: Columns = ()
    exclude: Columns = ()
    version_column: Text | None = None
    sensitive: Columns = ()
    mode: Mode = Mode.KEYED_BAG
    equality: Profile = Profile.EXACT
    digest: Algorithm = Algorithm.SHA256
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

    def rules(self, day: date) -> request.Rules:
        bounds = self.midnight(day), self.midnight(day + timedelta(days=1))
        window = request.Window(self.window.column, *bounds) if self.window else None
        return request.Rules(
            key=self.key,
            columns=self.columns,
            exclude=self.exclude,
            version_column=self.version_column,
            sensitive=self.sensitive,
            window=window,
            mode=self.mode,
            profile=self.equality,
            algorithm=self.digest,
        )

    def tuning(self) -> request.Tuning:
        return request.Tuning(self.jobs, self.range_rows, self.pushdown)
