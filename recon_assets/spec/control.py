"""The operational parts of a spec: when it runs, and how breaks are explained and replayed."""

from datetime import date, time, timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from recon_assets.spec import options, request
from recon_assets.spec.fields import (
    WEEKDAYS,
    Clock,
    Duration,
    Model,
    Name,
    Secret,
    Text,
    Weekday,
    Weekly,
    Zone,
)

DEFAULT_LAG = timedelta(seconds=90)
_LARGEST_INTEGER = 2**53 - 1  # the most that a manifest's canonical JSON can hold
_DEFAULTS = request.Thresholds()
BreakName = Literal["missing", "phantom", "stale", "field_divergence"]


def _within_a_month(length: timedelta) -> timedelta:
    if length > timedelta(days=31):
        raise ValueError("must be 31d or less")
    return length


class Money(Model):
    amount: Text
    currency: Text


class WindowSettings(Model):
    column: Text | None = None  # only a database spec can leave it to the entries of its tables
    timezone: Zone = "UTC"
    start: date | None = None
    lag: Annotated[Duration, AfterValidator(_within_a_month)] = DEFAULT_LAG


class Calendar(Model):
    weekend: tuple[Weekday, ...] = ()
    holidays: tuple[date, ...] = ()

    @model_validator(mode="after")
    def _has_a_business_day(self) -> Self:
        if len(set(self.weekend)) == len(WEEKDAYS):
            raise ValueError("has a weekend of seven days")
        return self

    def is_off(self, day: date) -> bool:
        return WEEKDAYS[day.weekday()] in self.weekend or day in self.holidays


def _divides_an_hour(length: timedelta) -> timedelta:
    if not length or length % timedelta(minutes=1) or timedelta(hours=1) % length:
        raise ValueError("must be minutes that divide an hour, such as 15m")
    return length


class Intraday(Model):
    every: Annotated[Duration, AfterValidator(_divides_an_hour)] = timedelta(minutes=15)
    threshold: int = Field(default=1, ge=1, le=_LARGEST_INTEGER)


class Schedule(Model):
    daily: Clock = time(2)
    sweep: Weekly = "sun 04:00"
    intraday: Intraday | None = None
    since: date | None = None
    after_load: bool = False  # Dagster also starts the daily run once the targets are loaded


class Kafka(Model):
    brokers: Text
    options: dict[Text, Secret] = {}  # passed on to librdkafka


class Flink(Model):
    """The topics of the Flink job that screens a connector's events."""

    downstream: Text  # the target's own change events
    suspects: Text
    options: dict[Text, Secret] = {}  # passed on to Kafka's Java client


class Connector(Model):
    """The connector that feeds a target, and where to check its health."""

    slot: Text | None = None
    status: Secret | None = None
    kafka: Kafka | None = None
    topic: Text | None = None
    flink: Flink | None = None

    @model_validator(mode="after")
    def _a_topic_has_brokers(self) -> Self:
        if bool(self.kafka) != bool(self.topic):
            raise ValueError("needs both `kafka` and `topic`, or neither")
        if self.flink and not self.kafka:
            raise ValueError("needs `kafka` and `topic` for `flink`")
        if self.flink and len({self.topic, self.flink.downstream, self.flink.suspects}) < 3:
            raise ValueError("needs three different topics for `flink`")
        return self


class Replay(Model):
    types: tuple[BreakName, ...] = ()
    kafka: Kafka | None = None
    topic: Text = "recon.replay-requests"
    webhook: Secret | None = None
    wait: Duration = timedelta(minutes=15)
    limit: int = Field(default=1000, ge=1, le=_LARGEST_INTEGER)

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if bool(self.kafka) == bool(self.webhook):
            raise ValueError("needs one of `kafka` and `webhook`")
        return self


class Migrations(Model):
    tool: Literal["flyway", "liquibase"]
    resource: Name
    table: Text | None = None
    timezone: Zone = "UTC"  # both tools write local time


class TelemetrySettings(Model):
    throughput_drop: float = Field(default=_DEFAULTS.throughput_drop, gt=0, le=1)
    skew: float = Field(default=_DEFAULTS.skew, ge=1, allow_inf_nan=False)
    amplification: float = Field(default=_DEFAULTS.amplification, ge=1, allow_inf_nan=False)
    mismatch_warning: float = Field(default=_DEFAULTS.mismatch_warning, ge=0, le=1)
    halt: float = Field(default=0.5, gt=0, le=1)
    halt_after: int = Field(default=_DEFAULTS.halt_after, ge=1, le=options.MOST_RANGE_ROWS)
