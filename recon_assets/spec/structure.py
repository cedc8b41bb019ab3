"""The kinds of structure that a database has, and the waivers that accept the loss of some."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from itertools import product
from typing import ClassVar

_PLACEHOLDER = re.compile(r"<.*>|\W*(todo|tbd|fixme|x+|reason|why|none|n/a)?\W*", re.IGNORECASE)
_WILDCARDS = {"*": ".*", "?": "."}
_Names = str | tuple[str, ...] | None  # None is a key that was left blank, and is refused
_ANY = "*"


class Aspect(StrEnum):
    """A kind of structure, as results and waivers name it."""

    PRIMARY_KEY = "primary_key"
    UNIQUE = "unique"
    NOT_NULL = "not_null"
    FOREIGN_KEY = "foreign_key"
    CHECK = "check"  # or an exclusion constraint
    DEFAULT = "default"  # or a generated column, or ON UPDATE
    INDEX = "index"
    SEQUENCE = "sequence"
    TYPE = "type"  # of a column, or one that the user defined
    COLLATION = "collation"
    TRIGGER = "trigger"  # or a rewrite rule
    VIEW = "view"  # materialized or not
    ROUTINE = "routine"
    POLICY = "policy"  # or the switch for row security
    PARTITION = "partition"
    REPLICA_IDENTITY = "replica_identity"
    EVENT = "event"  # a job that the server runs on a schedule
    EXTENSION = "extension"
    PRIVILEGE = "privilege"  # or an owner
    SETTING = "setting"  # of a column, a table or a database
    OTHER = "other"  # anything else in the catalog


_OF_NO_TABLE = Aspect.VIEW, Aspect.ROUTINE, Aspect.EVENT, Aspect.EXTENSION


@dataclass(frozen=True)
class Waiver:
    """Accepts the lost or unproven structure that it matches, for a reason.

    Each key after `reason` takes a name, a pattern or a list of them. Left out, it matches all.
    """

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    kind: Aspect
    reason: str | None  # None is refused below, in plainer words than pydantic's
    table: _Names = _ANY
    columns: _Names = _ANY
    name: _Names = _ANY
    # A finding's own words. They tell it from a later one in the same place.
    source: _Names = _ANY
    target: _Names = _ANY
    why: _Names = _ANY

    def __post_init__(self) -> None:
        if _PLACEHOLDER.fullmatch((self.reason or "").strip()):
            raise ValueError("needs a reason that says why the target can do without this")
        for key in ("table", "columns", "name", "source", "target", "why"):
            if not ((given := getattr(self, key)) and all(given)):
                raise ValueError(f"has an empty `{key}`. Name one, or drop the key to match all")

    def __str__(self) -> str:
        place = {"": self.name, "of ": self.table, "on ": self.columns}
        parts = (place | {"as ": self.source, "against ": self.target, "since ": self.why}).items()
        return " ".join(
            [self.kind, *(word + ", ".join(_each(x)) for word, x in parts if x != _ANY)]
        )

    def accepts(
        self,
        kind: Aspect,
        table: str | None,
        columns: Sequence[str],
        name: str | None,
        source: str | None = None,
        target: str | None = None,
        why: str | None = None,
    ) -> bool:
        """Return True if this matches a finding. `table` can also name an object of no table."""
        return (
            kind == self.kind
            and _matches(self.table, table or name)
            and _matches(self.name, name)
            and _matches(self.source, source)
            and _matches(self.target, target)
            and _matches(self.why, why)
            and all(_matches(self.columns, column) for column in columns or [""])
        )


class Waivers:
    """Finds the waivers that may apply to a table, in a time that does not grow with the others."""

    def __init__(self, given: Iterable[Waiver]) -> None:
        self.each = list(dict.fromkeys(one for waiver in given for one in _singly(waiver)))
        self._by_subject: dict[str, list[Waiver]] = defaultdict(list)
        for one in self.each:
            subject = str(one.name if one.table == _ANY and one.kind in _OF_NO_TABLE else one.table)
            self._by_subject[_ANY if re.search(r"[*?]", subject) else subject.lower()].append(one)

    def about(self, *subjects: str | None) -> tuple[Waiver, ...]:
        """Return the waivers that name one of these tables or objects, and then the wider ones."""
        keys = dict.fromkeys([*(subject.lower() for subject in subjects if subject), _ANY])
        return tuple(one for key in keys for one in self._by_subject.get(key, ()))


def _singly(waiver: Waiver) -> Iterator[Waiver]:
    """Split a waiver into one for each table and name that it lists."""
    for table, name in product(_each(waiver.table), _each(waiver.name)):
        yield replace(waiver, table=table, name=name)


def _each(given: _Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else given or ()


def _matches(patterns: _Names, name: str | None) -> bool:
    return any(_compiled(one).fullmatch(name or "") for one in _each(patterns))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compile a pattern that ignores case. A backslash makes a wildcard after it plain text."""
    pieces = re.findall(r"\\[*?]|.", re.sub(r"(?<!\\)\*+", "*", pattern), re.DOTALL)
    spelled = (_WILDCARDS.get(piece) or re.escape(piece[-1]) for piece in pieces)
    return re.compile("".join(spelled), re.IGNORECASE | re.DOTALL)
