"""Decides which keys are suspects, from the change events of a source and of its copy.

The sides agree on a change if, within one lag, both have held the same version of the row. If the
copy has not changed, the source must also still hold that version.

This file needs only the standard library. Times are milliseconds since 1970.
"""

import base64
import json
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from hashlib import blake2b
from typing import Any, NamedTuple

SIDES = "source", "downstream"
MOST_VERSIONS = 64  # of one key on one side

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)?T?(\d\d:\d\d:\d\d)?(?:\.(\d+))?(Z|[+-]\d\d:\d\d)?")
_PLACEHOLDER = "__debezium_unavailable_value"  # for a large value that an update left as it was
_PLACEHOLDERS = _PLACEHOLDER, base64.b64encode(_PLACEHOLDER.encode()).decode()
_MALFORMED = ValueError, TypeError, KeyError, AttributeError, ArithmeticError, RecursionError


class RowVersion(NamedTuple):
    """The state of a row after one change."""

    position: list[int]  # in the database's log; the first part is the time of the commit
    sent: int  # when it reached Kafka
    op: str
    hashes: list[str | None] | None  # one for each column, None if unknown; None for a deleted row

    def agrees_with(self, other: "RowVersion") -> bool:
        if self.hashes is None or other.hashes is None:
            return self.hashes is other.hashes
        # The lengths differ if the job was restored with other columns.
        pairs = zip(self.hashes, other.hashes, strict=False)
        return len(self.hashes) == len(other.hashes) and all(
            a == b or None in (a, b) for a, b in pairs
        )


class DecodedEvent(NamedTuple):
    """A decoded event."""

    identity: str  # the key, normalised so that both sides match; in a database, under its table
    key: str  # the key as the source's connector could have sent it
    version: RowVersion


_ABSENT = RowVersion([0], 0, "", None)


@dataclass
class KeyHistory:
    """The recent versions of one key on both sides, in the order of each side's log."""

    key: str = ""
    versions: dict[str, list[RowVersion]] = field(default_factory=lambda: {s: [] for s in SIDES})
    judged: list[Any] = field(default_factory=list)  # the last positions judged, and the result

    @classmethod
    def loads(cls, text: str | None) -> "KeyHistory":
        if not text:
            return cls()
        key, versions, judged = json.loads(text)
        return cls(key, {s: [RowVersion(*one) for one in versions[s]] for s in SIDES}, judged)

    def dumps(self) -> str:
        return json.dumps([self.key, self.versions, self.judged])

    @property
    def last_sent(self) -> int:
        return max(version.sent for side in SIDES for version in self.versions[side])

    @property
    def changed_at(self) -> int:
        """The time of the source's latest change, or else of the copy's."""
        times = ((self.versions[side] or [_ABSENT])[-1].position[0] for side in SIDES)
        return next(filter(None, times), 0)

    def add(self, side: str, key: str, new: RowVersion) -> bool:
        """Add a version, unless it is a duplicate. Return True if it was added."""
        own = self.versions[side]
        if any((new.position, new.hashes) == (old.position, old.hashes) for old in own):
            return False
        if side == "source" or not self.key:
            self.key = key
        if new.op == "c":  # until now, neither side should have had the row
            for versions in self.versions.values():
                versions += [] if versions else [_ABSENT]
        own.append(new)
        own.sort(key=lambda version: version.position)
        if len(own) > MOST_VERSIONS:
            del own[2]  # keep the two oldest, so that a judgement still falls due
        return True

    def judge(self, now: int, lag: int) -> str | None:
        """Judge the changes that are at least one lag old, and drop the versions before them.

        Return `agreed`, `missing`, `phantom` or `divergent`, or None if nothing new is due.
        """
        since, is_due = {}, False
        for side, own in self.versions.items():
            if places := [n for n, version in enumerate(own) if version.sent + lag <= now]:
                del own[: places[-1]]
                # A snapshot of the copy is no change.
                is_due |= own[0] != _ABSENT and (side, own[0].op) != ("downstream", "r")
            since[side] = [version for version in own if version.sent <= now]
        source, downstream = (since[side] for side in SIDES)
        agreed = _have_agreed(source, downstream, lag)
        judged = [*((since[side] or [_ABSENT])[-1].position for side in SIDES), agreed]
        if not is_due or judged == self.judged:
            return None
        self.judged = judged
        return "agreed" if agreed else _suspicion(source, downstream)


def _have_agreed(source: list[RowVersion], downstream: list[RowVersion], lag: int) -> bool:
    """Return True if the copy has held one of the source's versions, and not by chance.

    A source that flips between values can match a dead copy by chance.
    """
    matches = [any(one.agrees_with(other) for other in downstream) for one in source]
    if not any(matches):
        return False
    latest = downstream[-1]
    has_moved = latest != _ABSENT and latest.sent + lag >= source[0].sent
    return has_moved or all(matches[matches.index(True) :])


def _suspicion(source: list[RowVersion], downstream: list[RowVersion]) -> str:
    """Return the type of a disagreement. A side with no event is assumed to be unchanged."""
    before = (source or downstream)[0].op in ("u", "d")
    in_source, in_downstream = (
        side[-1].hashes is not None if side else before for side in (source, downstream)
    )
    return "divergent" if in_source == in_downstream else "missing" if in_source else "phantom"


def table_of(source: Mapping[str, Any], known: Container[str], schema: str | None) -> str | None:
    """Return the `known` table that an event's `source` names, or None.

    A known name has its schema only if it needs one, and `NAME.*` stands for a schema left out.
    """
    name, own = source.get("table"), source.get("schema") or source.get("db")
    is_another = schema and own and own.casefold() != schema.casefold()
    if is_another or f"{own}.*" in known:
        return None
    return next((one for one in (f"{own}.{name}", name) if one and one in known), None)


def unscreened(key: bytes | None, value: bytes) -> tuple[str | None, dict[str, Any]]:
    """Return the key and the origin of an event that `decode` left, for `recon stream` to judge."""
    with suppress(*_MALFORMED):
        source = _unwrapped(value)[0]["source"]
        origin = {name: source.get(name) for name in ("db", "schema", "table", "ts_ms")}
        return key.decode() if key else None, origin
    return None, {}


def decode(
    side: str, key: bytes | None, value: bytes, sent: int, settings: Mapping[str, Any]
) -> DecodedEvent | None:
    """Decode an event. Return None if it names no row, as a truncation does.

    In a job for a database, also return None if the job does not screen the event's table.
    """
    with suppress(*_MALFORMED):
        event, schema = _unwrapped(value)
        table = None
        if "tables" in settings:
            own = settings["databases"][side]
            table = own["known"][table_of(event["source"], **own)]
            settings = settings["tables"][table]
        part = "before" if event["op"] == "d" else "after"
        row, types = event[part] or {}, _fields(_fields(schema).get(part))
        named, key_types = row, types
        with suppress(*_MALFORMED):
            message_key, key_schema = _unwrapped(key or b"")
            if all(column[side]["name"] in message_key for column in settings["key"]):
                named, key_types = message_key, _fields(key_schema)
        hashes = [_hash(row, types, column, side) for column in settings["columns"]]
        log = event["source"]
        position = log["ts_ms"], log.get("lsn") or log.get("pos") or 0, log.get("row") or 0
        parts = [_spelled(named, key_types, column[side]) for column in settings["key"]]
        return DecodedEvent(
            json.dumps(parts if table is None else {table: parts}),
            _as_source_key(named, key_types, settings["key"], side),
            RowVersion(
                list(map(int, position)), sent, event["op"], hashes if part == "after" else None
            ),
        )
    return None


def origin_of(identity: str, changed_at: int) -> dict[str, Any]:
    """Return the `source` of a suspect's message: its time, and its table in a database."""
    named = json.loads(identity)
    return {"ts_ms": changed_at} | ({"table": min(named)} if isinstance(named, dict) else {})


def _unwrapped(data: bytes) -> tuple[Any, Any]:
    parsed = json.loads(data, parse_float=str)
    is_wrapped = parsed.keys() == {"schema", "payload"}
    return (parsed["payload"], parsed["schema"]) if is_wrapped else (parsed, None)


def _fields(schema: Any) -> dict[str, Any]:
    return {one["field"]: one for one in (schema or {}).get("fields", ())}


def _as_source_key(row: Any, types: Any, columns: Any, side: str) -> str:
    names = {column["source"]["name"]: column[side]["name"] for column in columns}
    fields = [{**types.get(own, {}), "field": name} for name, own in names.items()]
    payload = {name: row[own] for name, own in names.items()}
    return json.dumps({"schema": {"type": "struct", "fields": fields}, "payload": payload})


def _hash(row: Any, types: Any, column: Any, side: str) -> str | None:
    """Hash a value. A column that the connector left out gets a hash that matches nothing."""
    if (name := column[side]["name"]) not in row:
        return side
    if row[name] in _PLACEHOLDERS:
        return None
    text = json.dumps(_spelled(row, types, column[side]))
    return blake2b(text.encode(), digest_size=8).hexdigest()


def _spelled(row: Any, types: Any, column: Any) -> Any:
    """Normalise Debezium's usual encodings of a value. Return any other encoding unchanged."""
    value, schema = row[column["name"]], types.get(column["name"], {})
    with suppress(*_MALFORMED):
        if column["kind"] in ("boolean", "integer", "decimal", "float"):
            return _number(value, schema, column).as_integer_ratio()
        if column["kind"] in ("date", "timestamp", "time"):
            return _nanoseconds(value, schema, column)
        if column["kind"] == "json":
            return json.dumps(json.loads(value, parse_float=lambda n: [n]), sort_keys=True)
        if column["padded"]:
            return value.rstrip(" ")
    return value


def _number(value: Any, schema: Any, column: Any) -> Decimal:
    encoded, scale = value, schema.get("parameters", {}).get("scale", column["digits"])
    if isinstance(value, dict):
        encoded, scale = value["value"], value["scale"]
    is_text = isinstance(value, str) and re.fullmatch(r"-?[\d.]+([eE][+-]?\d{1,3})?", value)
    if isinstance(value, int) or (is_text and schema.get("type") != "bytes"):
        return Decimal(value)
    unscaled = int.from_bytes(base64.b64decode(encoded, validate=True), signed=True)
    return Decimal(f"{unscaled}e{-int(scale)}")


def _nanoseconds(value: Any, schema: Any, column: Any) -> int:
    if isinstance(value, int):
        if column["kind"] == "date":
            return value * 86_400 * 10**9
        if name := schema.get("name"):
            digits = 9 if "Nano" in name else 6 if "Micro" in name else 3
        else:  # by default, Debezium takes the coarsest unit that holds the column
            digits = next((n for n in (3, 6) if n >= column["digits"]), 9)
        return int(value * 10 ** (9 - digits))
    if not (found := _ISO_TIME.fullmatch(value)):
        raise ValueError(value)
    day, clock, fraction, zone = found.groups("")
    moment = datetime.fromisoformat(f"{day or '1970-01-01'}T{clock or '00:00:00'}{zone or 'Z'}")
    return (moment - _EPOCH) // timedelta(seconds=1) * 10**9 + int(fraction.ljust(9, "0"))
