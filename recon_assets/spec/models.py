"""The models of a project's files: resources, which locate data, and reconciliation specs."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, ConfigDict, Field, PrivateAttr, model_validator

from recon_assets.spec import names, request
from recon_assets.spec.control import (
    DEFAULT_LAG,
    Calendar,
    Connector,
    Migrations,
    Money,
    Replay,
    Schedule,
    TelemetrySettings,
    WindowSettings,
)
from recon_assets.spec.environment import expand
from recon_assets.spec.fields import (
    Columns,
    Duration,
    Model,
    Name,
    Owners,
    Tags,
    Text,
    listed,
    with_keys,
)
from recon_assets.spec.option import KeyIn, declared, values_of
from recon_assets.spec.options import (
    FileOptions,
    Options,
    PostgresOptions,
    SideOptions,
    TuningOptions,
)
from recon_assets.spec.profile import Profile
from recon_assets.spec.structure import Waiver
from recon_assets.spec.tables import EntryIndex, TableEntry, merged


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


S = TypeVar("S", bound=Side)
_Entry = Annotated[TableEntry, BeforeValidator(lambda given: given or {})]
_KEYS = [one for one in declared(Options) if one.key_in is KeyIn.SPEC]
_KEYS.remove(Options.incremental)  # a folder in an ad-hoc run, but a spec keeps state in the ledger


@with_keys(_KEYS)
class Spec(Model):
    """One reconciliation: a source, its targets, and how and when they are compared.

    With `tables` it covers a database, and `for_table` gives the spec of each table.
    """

    version: Literal["1"]
    name: Name
    description: Text | None = None
    owners: Owners = ()
    tags: Tags = {}
    source: Side
    targets: Annotated[dict[Name, Target], Field(min_length=1)]
    tables: dict[Text, _Entry] | None = None
    sensitive: Columns = ()
    waive: tuple[Waiver, ...] = ()  # in addition to the profile's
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
    _entries: EntryIndex = PrivateAttr()
    _part_of: "tuple[Spec, str] | None" = PrivateAttr(None)  # a database spec, and a table of it

    def model_post_init(self, context: Any) -> None:
        self._entries = EntryIndex(self.tables or ())

    @property
    def is_database(self) -> bool:
        return self.tables is not None

    @property
    def table_name(self) -> str | None:
        """The table that `for_table` made this spec for, or None."""
        return self._part_of[1] if self._part_of else None

    @property
    def whole(self) -> "Spec":
        """The spec as it was written. Its hash is the one that the ledger has."""
        return self._part_of[0] if self._part_of else self

    @property
    def named_tables(self) -> list[str]:
        """The tables that the spec names exactly, and does not skip."""
        exact = (name for name in self.tables or () if not names.is_pattern(name))
        return [name for name in exact if not self.skip_reason(name)]

    def entries_for(self, table: str) -> dict[str, TableEntry]:
        """Return the entries that match a table, in the order in which they apply."""
        return {key: (self.tables or {})[key] for key in self._entries.matching(table)}

    def entries_naming(self, table: str) -> list[str]:
        """Return the keys of the entries that name a table, and do not just match it."""
        return self._entries.exact(table)

    def skip_reason(self, table: str) -> str | None:
        entries = reversed(self.entries_for(table).values())
        return next((one.skip for one in entries if "skip" in one.model_fields_set), None)

    def for_table(self, table: str | None) -> "Spec":
        """Return the one-table spec that the entries amount to for a table, by its source's name.

        With None, return the spec itself, so that a case's `table_name` can always be passed.
        """
        if table is None or self._part_of:
            return self if table in (None, self.table_name) else self.whole.for_table(table)
        entries = self.entries_for(table).values()

        def of_table(side: S, target: str | None) -> S:
            own = (settings for entry in entries for settings in entry.of_side(target))
            settings = reduce(merged, own, dict(side))
            return side.model_copy(update=settings | {"table": settings["table"] or table})

        settings = reduce(merged, (entry.of_rows for entry in entries), dict(self))
        for entry in entries:
            if self.window and "window" in entry.model_fields_set:
                column = entry.window and entry.window.column
                settings["window"] = self.window.model_copy(update={"column": column})
        settings["source"] = of_table(self.source, None)
        settings["targets"] = {name: of_table(side, name) for name, side in self.targets.items()}
        changed = {key: one for key, one in settings.items() if one is not getattr(self, key)}
        own = self.model_copy(update=changed | {"tables": None})
        own._part_of = self, table
        return own

    def for_a_view(self) -> "Spec":
        """Return a table's spec with every table's sensitive columns, as a view can show any."""
        return self.model_copy(update={"sensitive": self.whole.all_sensitive})

    @property
    def all_sensitive(self) -> tuple[str, ...]:
        """The columns that are sensitive in any of the spec's tables."""
        of_tables = (name for entry in (self.tables or {}).values() for name in entry.sensitive)
        return (*self.sensitive, *dict.fromkeys(of_tables))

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
        sensitive = self.all_sensitive
        mapped = (pair for pair in pairs if any(names.matches(n, pair) for n in sensitive))
        return (*sensitive, *(name for pair in mapped for name in pair))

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

    @model_validator(mode="before")
    @classmethod
    def _an_entry_implies_a_window(cls, given: Any) -> Any:
        """Give a spec the default `window`, if only its entries have one."""
        tables = given.get("tables") if isinstance(given, dict) else None
        entries = tables.values() if isinstance(tables, dict) else ()
        has_one = any(dict(one).get("window") for one in entries if isinstance(one, dict | Model))
        return given | {"window": given.get("window") or {}} if has_one else given

    @model_validator(mode="after")
    def _a_window_has_a_column(self) -> Self:
        windows = self.window, *(entry.window for entry in (self.tables or {}).values())
        if self.window and not any(window and window.column for window in windows):
            raise ValueError("the key 'window.column' is required")
        return self

    @model_validator(mode="after")
    def _entries_fit_the_sides(self) -> Self:
        if self.is_database and any(side.table or side.query for side in self.sides):
            raise ValueError("`tables` covers a database, so no side can have a table or a query")
        for key, entry in (self.tables or {}).items():
            for name, target in entry.targets.items():
                if name not in self.targets:
                    hint = names.suggestion(name, self.targets).removesuffix(".")
                    raise ValueError(f"tables.{key} names no target of the spec: {name!r}. {hint}")
                if target.table and names.is_pattern(key):
                    raise ValueError(f"tables.{key} is a pattern, so it cannot rename a table")
        return self

    @model_validator(mode="after")
    def _intraday_has_a_window(self) -> Self:
        if self.schedule.intraday and not (self.window or self.incremental):
            raise ValueError("schedule.intraday needs a `window`, or `incremental`")
        return self

    @model_validator(mode="after")
    def _a_load_finds_a_closed_window(self) -> Self:
        if self.schedule.after_load and self.window and self.window.lag > timedelta(hours=23):
            raise ValueError("schedule.after_load needs a `window.lag` of 23h or less")
        return self

    def has_window_for(self, kind: str) -> bool:
        """Whether runs of this kind read a window. The others cover the whole table."""
        return bool(self.window) and (
            kind == "daily" or (kind == "intraday" and not self.incremental)
        )

    def profile(self, project: Path) -> Profile:
        return request.profile_of(self.options, project)

    def table_profiles(self, project: Path) -> dict[str, Profile]:
        """Return the profiles that entries choose, each under the name that they give it."""
        chosen = (entry.of_rows.get(Options.profile.key) for entry in (self.tables or {}).values())
        unique = sorted(set(filter(None, chosen)))
        return {name: request.profile_of(Options(profile=name), project) for name in unique}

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
            own, sensitive = side.endpoint(resources, project), self.sensitive_on_any_side
            return replace(own, sensitive=sensitive, is_one_of_many=bool(self._part_of))

        source = located(self.source)
        copies = {name: located(self.targets[name]) for name in targets or self.targets}
        shared = request.Request.of(self.options, source, copies, project)
        window, zone = None, ZoneInfo(self.timezone)
        if (column := self.window.column if self.window else None) and start and end:
            window = request.Window(column, start.astimezone(zone), end.astimezone(zone))
        profile = shared.rules.profile
        rules = replace(
            shared.rules,
            profile=replace(profile, waive=(*self.waive, *profile.waive)),
            sensitive=self.all_sensitive,
            window=window,
            time_column=column,
            money=request.MoneyNames(**dict(self.money)) if self.money else None,
        )
        if self._part_of:
            whole, table = self._part_of
            entries = whole.entries_for(table)
            required = (
                n for key in whole.entries_naming(table) for n in entries[key].columns_named
            )
            rules = replace(rules, many_tables=True, required=frozenset(required))
        return replace(shared, rules=rules, tuning=self.tuning())
