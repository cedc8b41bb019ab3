"""Store and query cases. A case tracks one broken key, and logs each change of its state.

Every write handles a batch of cases.
"""

from collections import defaultdict, namedtuple
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias, cast

import sqlalchemy as sa

from recon_assets.ledger import audit
from recon_assets.ledger.database import Ledger, Row
from recon_assets.ledger.schema import UtcDateTime, cases, events, repeats
from recon_assets.support.clock import stamp

Case: TypeAlias = Row
Condition = sa.ColumnElement[bool]

AUTOMATIC = "recon"
# Queries match these reasons by their text in stored cases, so they must not be reworded.
# The first two say that the sides agree although the target did not change. WATCHED is for a case
# that awaits a second read, and SOURCE_RETURNED for an open break that has closed that way.
WATCHED = "The sides agree, but only the source was seen to change. It is read again first."
SOURCE_RETURNED = "The sides agree, but only the source was seen to change."
GONE = "The row is now gone from both sides."  # before the target was seen to match
UNWATCHED = "No run compares its table now."  # the start of a reason
UNRESOLVED = cases.c.resolved_at.is_(None)
_CLOCK_COLUMNS = "detected_at", "warn_at", "sla_deadline", "replay_attempted"
BATCH_SIZE = 30_000  # within SQLite's limit on parameters
_IDENTITIES_A_QUERY = 2000
_SharedValues = Mapping[str, Any]
_ColumnValues = Mapping[str, Sequence[Any]]

_ROWS_A_STATEMENT = 2000  # psycopg2 makes several copies of a statement's text


class Classification(StrEnum):
    PENDING_PROPAGATION = "PENDING_PROPAGATION"
    CONNECTOR_RESTART = "CONNECTOR_RESTART"
    SCHEMA_MIGRATION = "SCHEMA_MIGRATION"
    CONVERGED = "CONVERGED"
    POST_WINDOW_DELETE = "POST_WINDOW_DELETE"
    SPEC_CHANGED = "SPEC_CHANGED"
    REPLAY_REQUESTED = "REPLAY_REQUESTED"
    OPEN_BREAK = "OPEN_BREAK"


class Resolution(StrEnum):
    CONVERGED = "converged"
    POST_WINDOW_DELETE = "post_window_delete"
    SPEC_CHANGED = "spec_changed"
    SUPERSEDED = "superseded"  # by a new case for the same key
    FIXED = "fixed"
    ACCEPTED = "accepted"


class ObservedBreak(NamedTuple):
    """A broken key, as the ledger stores it."""

    identity: bytes
    entity_key: bytes
    entity_id: str
    break_type: str
    detail: str
    fingerprint: bytes
    changed_at: datetime | None = None


@dataclass(frozen=True)
class Discovery:
    """The fields that all the cases of one run, or of one batch of a stream, share in a table."""

    pipeline_name: str
    target: str
    run_id: str | None
    basis: str
    sealed: bool
    quiet: bool = False
    window_start: datetime | None = None
    window_end: datetime | None = None
    table_name: str | None = None


def open_cases(
    ledger: Ledger,
    discovery: Discovery,
    seen: Sequence[ObservedBreak],
    now: datetime,
    sla: timedelta,
) -> None:
    """Open a case for each broken key that needs one.

    A key needs none if it has an unresolved case, or an accepted one with the same values. If a key
    was resolved as fixed, or closed because only the source changed, and it comes back with the
    same values, its new case keeps the old SLA deadline.
    """
    with ledger.writing() as db:
        latest = _latest(db, [one.identity for one in seen])
        new, not_fixed, no_longer_quiet, repeated = [], defaultdict(list), [], []
        for one in seen:
            case = latest.get(one.identity)
            unchanged = case and case.fingerprint == one.fingerprint
            if case and case.resolved_at is None:
                no_longer_quiet += [case.break_id] if case.quiet and not discovery.quiet else []
                repeated.append(case)
            elif case and unchanged and (case.resolution_type == Resolution.FIXED or case.returned):
                not_fixed[_clock_of(case)].append(one)
            elif case and unchanged and case.resolution_type == Resolution.ACCEPTED:
                repeated.append(case)
            else:
                new.append(one)
        if discovery.run_id and repeated:
            numbers = _among([case.break_id for case in repeated])
            rows = sa.select(sa.literal(discovery.run_id), cases.c.break_id)
            listed = sa.exists().where(
                repeats.c.run_id == discovery.run_id, repeats.c.break_id == cases.c.break_id
            )
            db.execute(repeats.insert().from_select(list(repeats.c), rows.where(numbers, ~listed)))
        finder = f"run {discovery.run_id}" if discovery.run_id else "a change event"
        _insert(db, discovery, _new_clock(now, sla), new, now, note=f"Found by {finder}.")
        again = f"Found unchanged by {finder} after it was resolved. Its clock runs on."
        for clock, some in not_fixed.items():
            _insert(db, discovery, clock, some, now, note=again)
        update(db, no_longer_quiet, quiet=False)


def take_over(
    ledger: Ledger,
    discovery: Discovery,
    seen: Sequence[tuple[ObservedBreak, ObservedBreak]],
    basis: str,
    *,
    now: datetime,
    sla: timedelta,
) -> None:
    """Open cases in the place of a former spec's, whose `basis` shows that they are the same rows.

    Each break is given as the new spec stores it, and as the former spec would. An unresolved case
    is superseded and passes on its SLA deadline. An acceptance is repeated if the values are equal.
    """
    with ledger.writing() as db:
        latest = _latest(db, [one.identity for pair in seen for one in pair])
        superseded: list[int] = []
        running_on = defaultdict[tuple[Any, ...], list[ObservedBreak]](list)  # by clock
        accepted = defaultdict[str, list[ObservedBreak]](list)  # by note
        for one, former in seen:
            own, old = latest.get(one.identity), latest.get(former.identity)
            if not old or old.basis != basis or (own and own.resolved_at):
                continue
            is_unchanged = old.fingerprint == former.fingerprint
            if old.resolved_at is None:
                superseded.append(old.break_id)
                running_on[_clock_of(old)] += [] if own else [one]
            elif old.resolution_type == Resolution.ACCEPTED and is_unchanged and not own:
                by = f"{old.resolved_by} accepted it in {old.pipeline_name}"
                accepted[f"{by} on {stamp(old.resolved_at)}."].append(one)
        found = f"Found by run {discovery.run_id}, and taken over from a former spec."
        for clock, some in running_on.items():
            _insert(db, discovery, clock, some, now, note=f"{found} Its clock runs on.")
        note = f"A case of {discovery.pipeline_name} takes it from here."
        resolve(db, superseded, now, Resolution.SUPERSEDED, AUTOMATIC, note)
        for note, some in accepted.items():
            _insert(db, discovery, _new_clock(now, sla), some, now, note=found)
            ids = [case.break_id for case in _latest(db, [one.identity for one in some]).values()]
            resolve(db, ids, now, Resolution.ACCEPTED, AUTOMATIC, note)


def _new_clock(now: datetime, sla: timedelta) -> tuple[Any, ...]:
    return now, now + sla / 2, now + sla, False


def _clock_of(case: Case) -> tuple[Any, ...]:
    return tuple(getattr(case, name) for name in _CLOCK_COLUMNS)


def _latest(db: sa.Connection, identities: Sequence[bytes]) -> dict[bytes, Case]:
    """Return the newest case of each identity that has any."""
    what = "break_id", "identity", "pipeline_name", "basis", "fingerprint", "quiet"
    ending = "resolved_at", "resolution_type", "resolved_by"
    # With no type, the values go to the driver as they are.
    among = sa.type_coerce(cases.c.identity, sa.types.NullType()).in_(sa.bindparam("wanted"))
    returned = (cases.c.reason == SOURCE_RETURNED).label("returned")
    query = sa.select(*cases.c[*what, *ending, *_CLOCK_COLUMNS], returned).where(among)
    query = query.order_by(cases.c.break_id)
    # Sorted identities visit each index page once. Statements of one size are prepared once.
    ordered = sorted(identities)
    found = [
        case
        for start in range(0, len(ordered), _IDENTITIES_A_QUERY)
        for case in db.execute(query, {"wanted": ordered[start : start + _IDENTITIES_A_QUERY]})
    ]
    return {case.identity: case for case in _as_cases(found)}


def _insert(
    db: sa.Connection,
    discovery: Discovery,
    clock: Sequence[Any],
    seen: Sequence[ObservedBreak],
    now: datetime,
    note: str,
) -> None:
    """Insert cases, and log their first event."""
    if not seen:
        return
    shared = (
        vars(discovery) | dict(zip(_CLOCK_COLUMNS, clock, strict=True)) | {"auto_classified": False}
    )
    before = db.scalar(sa.select(sa.func.max(cases.c.break_id))) or 0
    _bulk_insert(
        db,
        cases,
        {name: value for name, value in shared.items() if value is not None},
        dict(zip(ObservedBreak._fields, zip(*seen, strict=True), strict=True)),
    )
    _log(db, cases.c.break_id > before, now, event="detected", by=AUTOMATIC, note=note)


def found_by(run_ids: Collection[str], table: sa.FromClause = cases) -> Condition:
    """Select the cases that these runs opened or found again."""
    again = sa.select(repeats.c.break_id).where(repeats.c.run_id.in_(run_ids))
    return sa.func.coalesce(table.c.run_id, "").in_(run_ids) | table.c.break_id.in_(again)


def unwatched(targets: Collection[str]) -> Condition:
    """Select a spec's cases that no recheck can close, since their target or table has left it."""
    lost_its_table = sa.func.coalesce(cases.c.reason, "").startswith(UNWATCHED)
    return cases.c.target.not_in(targets) | lost_its_table


def past_sla(now: datetime) -> Condition:
    """Select the cases that are unresolved past their deadline, or were resolved after it."""
    return cases.c.sla_deadline <= sa.func.coalesce(
        cases.c.resolved_at, sa.literal(now, UtcDateTime)
    )


def pages(
    ledger: Ledger,
    *conditions: Condition,
    size: int = 10_000,
    columns: Sequence[sa.ColumnElement[Any]] = (),
) -> Iterator[list[Case]]:
    """Yield the matching cases in pages, ordered by `break_id`, which `columns` must include."""
    chosen = sa.select(*columns) if columns else cases.select()
    query, after = chosen.where(*conditions).order_by(cases.c.break_id).limit(size), 0
    while page := _as_cases(ledger.rows(query.where(cases.c.break_id > after))):
        after = page[-1].break_id
        yield page


def _as_cases(rows: Sequence[Row]) -> list[Case]:
    """Copy rows to named tuples, whose attributes are read twenty times as fast."""
    shape = namedtuple("shape", rows[0]._fields if rows else ())  # type: ignore[misc]
    return cast(list[Case], list(map(shape._make, rows)))


def by_table(some: Iterable[Case]) -> dict[str | None, list[Case]]:
    found = defaultdict(list)
    for case in some:
        found[case.table_name].append(case)
    return found


def count(ledger: Ledger, *conditions: Condition) -> int:
    return int(ledger.rows(sa.select(sa.func.count()).select_from(cases).where(*conditions))[0][0])


def tally(ledger: Ledger, by: sa.ColumnElement[Any], *conditions: Condition) -> dict[Any, int]:
    """Count the matching cases for each value of `by`, largest count first."""
    query = sa.select(by, sa.func.count()).where(*conditions).group_by(by)
    return dict(sorted(map(tuple, ledger.rows(query)), key=lambda row: (-row[1], str(row[0]))))


def history(ledger: Ledger, break_id: int) -> list[Row]:
    return ledger.rows(
        events.select().where(events.c.break_id == break_id).order_by(events.c.event_id)
    )


def update(db: sa.Connection, ids: Sequence[int], **values: Any) -> None:
    """Update the unresolved cases among `ids`, and log no event. Use `change` for a new state."""
    for some in _unresolved_among(ids):
        db.execute(cases.update().where(some).values(**values))


def change(
    db: sa.Connection,
    ids: Sequence[int],
    now: datetime,
    event: str,
    by: str,
    note: str,
    **values: Any,
) -> None:
    """Log an event for each unresolved case among `ids`, and update those cases."""
    for some in _unresolved_among(ids):
        _log(db, some, now, event=event, by=by, note=note)
    if values:
        update(db, ids, **values)


def note_changes(db: sa.Connection, seen: Mapping[int, ObservedBreak], now: datetime) -> None:
    """Store the new type and values of breaks that have changed, and log an event for each."""
    for type_ in sorted({one.break_type for one in seen.values()}):
        ids = [number for number, one in seen.items() if one.break_type == type_]
        change(
            db,
            ids,
            now,
            event="changed",
            by=AUTOMATIC,
            note=f"It is now {type_}, with other values.",
        )
    update_values(db, seen)


def update_values(db: sa.Connection, seen: Mapping[int, ObservedBreak]) -> None:
    """Store each case's latest break, and log no event."""
    names = "break_type", "detail", "fingerprint"
    rows = [{"case": n} | {name: getattr(one, name) for name in names} for n, one in seen.items()]
    if rows:
        db.execute(cases.update().where(cases.c.break_id == sa.bindparam("case"), UNRESOLVED), rows)


def resolve(
    db: sa.Connection, ids: Sequence[int], now: datetime, how: Resolution, by: str, note: str
) -> int:
    """Resolve the cases that are still unresolved, with an audit entry. Return how many."""
    unresolved = [
        number
        for some in _unresolved_among(ids)
        for number in db.scalars(sa.select(cases.c.break_id).where(some))
    ]
    if unresolved:
        closed = {"resolved_at": now, "resolution_type": how, "resolved_by": by, "review_at": None}
        change(db, unresolved, now, event=f"resolved: {how}", by=by, note=note, **closed)
        audit.record(
            db, now, by, "cases_resolved", cases=audit.spans(unresolved), how=how, note=note
        )
    return len(unresolved)


def _unresolved_among(ids: Sequence[int]) -> Iterator[Condition]:
    for start in range(0, len(ids), BATCH_SIZE):
        yield UNRESOLVED & _among(ids[start : start + BATCH_SIZE])


def _among(ids: Sequence[int]) -> Condition:
    number, contiguous = cases.c.break_id, max(ids) - min(ids) == len(set(ids)) - 1
    return number.between(min(ids), max(ids)) if contiguous else number.in_(ids)


def _log(
    db: sa.Connection, which: Condition, now: datetime, event: str, by: str, note: str
) -> None:
    literals = sa.literal(now, UtcDateTime), *(sa.literal(str(text)) for text in (event, by, note))
    rows = sa.select(cases.c.break_id, *literals).where(which).order_by(cases.c.break_id)
    db.execute(events.insert().from_select(["break_id", "at", "event", "actor", "note"], rows))


def _bulk_insert(
    db: sa.Connection, table: sa.Table, shared: _SharedValues, columns: _ColumnValues
) -> None:
    """Insert rows in order, bypassing SQLAlchemy's per-row overhead.

    `shared` has the values that every row has, and `columns` has the other values by column.
    """
    on_postgresql = db.dialect.name == "postgresql"
    (_insert_arrays if on_postgresql else _insert_tuples)(db, table, shared, columns)


def _insert_arrays(
    db: sa.Connection, table: sa.Table, shared: _SharedValues, columns: _ColumnValues
) -> None:
    """Send each column as an array, since row-level security rules out COPY."""
    constants = (sa.cast(value, table.c[name].type) for name, value in shared.items())
    arrays = (
        sa.func.unnest(sa.bindparam(f"all_{name}", type_=sa.ARRAY(table.c[name].type)))
        for name in columns
    )
    statement = table.insert().from_select([*shared, *columns], sa.select(*constants, *arrays))
    for start in range(0, max(map(len, columns.values())), _ROWS_A_STATEMENT):
        some = slice(start, start + _ROWS_A_STATEMENT)
        db.execute(statement, {f"all_{name}": values[some] for name, values in columns.items()})


def _insert_tuples(
    db: sa.Connection, table: sa.Table, shared: _SharedValues, columns: _ColumnValues
) -> None:
    """Give SQLite's driver a tuple for each row, and write the shared values into the SQL."""
    constants = (
        sa.literal(value, table.c[name].type).compile(db, compile_kwargs={"literal_binds": True})
        for name, value in shared.items()
    )
    values = ", ".join([*map(str, constants), *["?"] * len(columns)])
    statement = f"INSERT INTO {table} ({', '.join([*shared, *columns])}) VALUES ({values})"
    stored = (_as_stored(db, table.c[name], column) for name, column in columns.items())
    db.exec_driver_sql(statement, list(zip(*stored, strict=True)))


def _as_stored(db: sa.Connection, column: sa.Column[Any], values: Sequence[Any]) -> Sequence[Any]:
    """Convert a column's values to the driver's types. Bytes need no conversion."""
    convert = column.type.dialect_impl(db.dialect).bind_processor(db.dialect)
    if not convert or isinstance(column.type, sa.LargeBinary):
        return values
    return [None if value is None else convert(value) for value in values]
