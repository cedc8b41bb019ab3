"""An equality profile: a named, versioned record of what counts as equal."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from recon_assets.spec import names
from recon_assets.spec.folder import yaml_files
from recon_assets.spec.structure import Waiver
from recon_assets.spec.value_rule import NO_RULE, TRANSFORMING, Sign, TypeName, ValueRule
from recon_assets.support.errors import InputError


class Mode(StrEnum):
    KEYED_BAG = "keyed_bag"
    KEYED_LATEST = "keyed_latest"
    BAG = "bag"
    SET = "set"
    ORDERED = "ordered"
    AGGREGATE = "aggregate"

    @property
    def keyed(self) -> bool:
        return self in (Mode.KEYED_BAG, Mode.KEYED_LATEST)


class Algorithm(StrEnum):
    SHA256 = "sha256"
    BLAKE3 = "blake3"
    BLAKE2B = "blake2b"
    XXH3_128 = "xxh3-128"


class RollupFamily(StrEnum):
    MERKLE = "merkle"
    ACCUMULATOR = "accumulator"


_ORDER = re.compile(r"(.+?)(?: +(asc|desc))?(?: +nulls +(first|last))?", flags=re.IGNORECASE)
_MEASURE = re.compile(r"(count|sum|min|max|nulls) *\( *(.+?) *\)", flags=re.IGNORECASE)
_SKIPS = ("source_skip_rows", "target_skip_rows")
_RELATION = ("mode", "order_by", "group_by", "measures", "deleted", *_SKIPS)

SkipRows = tuple[Mapping[str, str | None], ...]  # each row's identifying values, by column


class Order(NamedTuple):
    column: str
    descending: bool
    nulls_first: bool | None

    @classmethod
    def parse(cls, term: str) -> Self:
        match = _ORDER.fullmatch(term.strip())
        name, direction, nulls = match.groups("") if match else (term, "", "")
        return cls(name, direction.lower() == "desc", nulls.lower() == "first" if nulls else None)


class Measure(NamedTuple):
    """One total of an aggregate, such as `sum(amount)`. The count of rows has no column."""

    total: str
    column: str | None

    @classmethod
    def parse(cls, term: str) -> Self:
        if re.fullmatch(r"count *(\( *\* *\))?", term.strip(), flags=re.IGNORECASE):
            return cls("count", None)
        if not (match := _MEASURE.fullmatch(term.strip())):
            raise InputError(
                f"{term!r} is no measure. Write count, or count, sum, min, max or nulls of a "
                "column, as in sum(amount)."
            )
        return cls(match[1].lower(), match[2])

    def __str__(self) -> str:
        return f"{self.total}({self.column or '*'})"


@dataclass(frozen=True)
class Deleted:
    """The soft-delete marker: a row is deleted where `column` holds one of `values`.

    With no `values`, a row is deleted where the column is true, or holds a date or a timestamp.
    """

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    column: str
    values: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profile:
    """The rules that say which rows and values count as equal."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    name: str
    version: int
    description: str | None = None
    extends: str | None = None
    mode: Mode | None = None
    order_by: tuple[str, ...] | None = None
    group_by: tuple[str, ...] | None = None
    measures: tuple[str, ...] | None = None
    deleted: Deleted | None = None
    types: Mapping[TypeName, ValueRule] = field(default_factory=dict)
    columns: Mapping[str, ValueRule] = field(default_factory=dict)
    digest: Algorithm | None = None
    rollup: RollupFamily | None = None
    source_skip_rows: SkipRows | None = None
    target_skip_rows: SkipRows | None = None
    waive: tuple[Waiver, ...] = ()  # not part of `content`, as no digest depends on it

    def __post_init__(self) -> None:
        if not all(row for name in _SKIPS for row in getattr(self, name) or ()):
            raise ValueError("a row to skip needs a column and its value, such as {id: Total}")
        for name, rule in self.types.items():
            for setting in rule.only(TRANSFORMING).settings:
                raise ValueError(f"{setting} is for a column, and not for the type {name}")

    def over(self, base: "Profile") -> "Profile":
        """Return this profile with the base's waivers, and its unset settings from the base."""
        own = {name: getattr(self, name) for name in (*_RELATION, "digest", "rollup")}
        inherited = {name: getattr(base, name) for name, given in own.items() if given is None}
        types, columns = _merged(base.types, self.types), _merged(base.columns, self.columns)
        waive = *self.waive, *base.waive
        return replace(self, types=types, columns=columns, waive=waive, **inherited)

    def amended(self, **settings: Any) -> "Profile":
        """Apply settings from options. If equality changes, add `+amended` to the name."""
        changed = Profile(self.name, self.version, **settings).over(self)
        same = changed.content == self.content or self.name.endswith("+amended")
        return changed if same else replace(changed, name=f"{self.name}+amended")

    @property
    def identity(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def measured(self) -> list[str]:
        """The columns that the measures name."""
        return [column for _, column in map(Measure.parse, self.measures or ()) if column]

    @cached_property
    def content(self) -> dict[str, Any]:
        """The settings that affect equality.

        Unset ones are omitted, so that adding a setting to Recon changes no existing hash.
        """
        content = {
            "mode": None if self.mode == Mode.KEYED_BAG else self.mode,
            "order_by": self.order_by,
            "group_by": self.group_by,
            "measures": self.measures,
            "deleted": self.deleted and vars(self.deleted),
            **{name: getattr(self, name) for name in _SKIPS},
            "types": {name: rule.settings for name, rule in self.types.items() if rule},
            "columns": {name: rule.settings for name, rule in self.columns.items() if rule},
        }
        given = {name: value for name, value in content.items() if value}
        return dict(json.loads(json.dumps(given, sort_keys=True, default=_plain)))

    @property
    def content_hash(self) -> str:
        spelled = json.dumps(self.content, separators=(",", ":"))
        return f"sha256:{hashlib.sha256(spelled.encode()).hexdigest()}"

    @property
    def summary(self) -> dict[str, Any]:
        return {"id": self.identity, "hash": self.content_hash, "rules": self.content}

    @property
    def approximate(self) -> bool:
        rules = (*self.types.values(), *self.columns.values())
        return self.mode == Mode.AGGREGATE or any(rule.lossy for rule in rules)


EXACT = Profile("exact", 1)  # repeats profiles/exact.yaml, so the default needs no YAML parser


def _merged(base: Mapping[Any, ValueRule], later: Mapping[Any, ValueRule]) -> dict[Any, ValueRule]:
    nothing = NO_RULE
    return {name: base.get(name, nothing) | later.get(name, nothing) for name in {**base, **later}}


def _plain(setting: Decimal | Sign) -> str | dict[str, Any]:
    if isinstance(setting, Sign):
        return vars(setting)
    spelled = f"{setting:f}"
    return spelled.rstrip("0").rstrip(".") if "." in spelled else spelled


SHIPPED = Path(__file__).with_name("profiles")


def find_profile(given: str, project: Path, near: Path = Path()) -> Profile:
    """Load a shipped profile, one in the project's `profiles/equality/`, or a file by path.

    A relative path is tried from `near` first, and then from the project's folders.
    """
    return EXACT if given == EXACT.name else _load(_path(given, project, near), project, ())


def _path(given: str, project: Path, near: Path) -> Path:
    own = project / "profiles" / "equality"
    named = {path.stem: path for path in (*yaml_files(own), *yaml_files(SHIPPED))}
    if given in named:
        return named[given]
    for folder in (near, own, own.parent, project):
        if (folder / given).is_file():
            return folder / given
    raise InputError(f"There is no profile or file {given!r}. {names.suggestion(given, named)}")


def _load(path: Path, project: Path, extending: tuple[Path, ...]) -> Profile:
    from recon_assets.spec import yaml_file  # loads pydantic

    if path.resolve() in extending:
        raise InputError(f"{path} extends itself, by way of {extending[-1].name}.")
    profile = yaml_file.load(path, Profile)
    if path.parent != SHIPPED and profile.name in (file.stem for file in yaml_files(SHIPPED)):
        raise InputError(
            f"{path}: {profile.name!r} is a shipped profile. Give this one another name."
        )
    if not profile.extends:
        return profile
    base = _path(profile.extends, project, path.parent)
    return profile.over(_load(base, project, (*extending, path.resolve())))
