"""Consume change events from Kafka, and recheck each changed key once the lag has passed.

Events wait in memory. Their offsets are committed only after the result is stored.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Generator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Any, NamedTuple

import sqlalchemy as sa

from recon_assets.control.alerts.alerter import AlertKind
from recon_assets.control.alerts.case_alerts import alert_on_cases
from recon_assets.control.cases.classification import RecheckOutcome
from recon_assets.control.cases.investigate import lock_name
from recon_assets.control.state import State, operator
from recon_assets.control.streaming.events import ChangeEvent, TableKey
from recon_assets.control.streaming.recheck import recheck
from recon_assets.control.streaming.routing import Router
from recon_assets.control.streaming.topic import Place, Topic
from recon_assets.ledger.schema import stream_batches
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InputError, redacting
from recon_assets.support.visible import printable

_BATCHES_SEARCHED = 1000  # for the last offset of each partition
_UNCHECKED = {
    "unreadable": "named no key, as after a truncation",
    "expired": "expired in Kafka before being read",
    "unmatched": "created or updated a key that neither side has, so keys may be misread",
    "unchecked": "named no table with a key that both sides can read",
}
COUNTS = (
    "events",
    "unreadable",
    "equal",
    "different",
    "gone",
    "unmatched",
    "expired",
    "skipped",
    "unchecked",
)

_KEYS_PER_BATCH = 10_000
_MOST_WAITING = 200_000  # events, beyond which the topic is paused
_PROBE_EVERY = timedelta(seconds=30)


@dataclass(frozen=True)
class Journal:
    """The ledger's record of one target's stream."""

    state: State
    spec: Spec
    target: str
    topic: str

    def record(
        self, offsets: Mapping[Place, int], counts: Counter[str], unchecked: Collection[str]
    ) -> None:
        """Store a batch, and alert on its new cases and on events or tables left `unchecked`."""
        own = {"pipeline_name": self.spec.name, "target": self.target, "at": clock.now()}
        places = {f"{topic}/{number}": offset for (topic, number), offset in offsets.items()}
        with self.state.ledger.writing() as db:
            db.execute(stream_batches.insert().values(**own, offsets=places, counts=counts))
            alerter = self.state.alerter(db, self.spec)
            for count, what in _UNCHECKED.items():
                if counts[count]:
                    events = f"{counted(counts[count], 'change event')} for {self.target}"
                    advice = f"Run `recon run {self.spec.name} --sweep`."
                    subject = self.target if count == "unreadable" else f"{self.target} {count}"
                    if count == "unchecked" and unchecked:
                        what += f" ({printable(names.listed(sorted(unchecked)))})"
                    alerter.trigger(AlertKind.STREAM, f"{events} {what}. {advice}", subject)
            alert_on_cases(alerter, only=AlertKind.OPEN_BREAK)

    def offsets(self) -> dict[Place, int]:
        """Return the next offset of each partition, according to the latest stored batches."""
        latest = self._batches().order_by(stream_batches.c.batch_id.desc()).limit(_BATCHES_SEARCHED)
        return {
            (place.rpartition("/")[0], int(place.rpartition("/")[2])): offset
            for batch in reversed(self.state.ledger.rows(latest))
            for place, offset in batch.offsets.items()
        }

    def has_batches(self) -> bool:
        return bool(self.state.ledger.rows(self._batches().limit(1)))

    def note_brokers(self, problem: str | None) -> None:
        """Raise the alert that the topic cannot be read, or resolve it if `problem` is None."""
        with self.state.ledger.writing() as db:
            alerter = self.state.alerter(db, self.spec)
            if problem:
                what = f"the topic {self.topic} cannot be read ({problem})"
                summary = f"{what}, so changes to {self.target} are not being checked."
                alerter.trigger(AlertKind.STREAM_DOWN, summary, self.target)
            else:
                for alert in alerter.standing(AlertKind.STREAM_DOWN, self.target):
                    alerter.resolve(alert)
        self.state.deliver()

    def _batches(self) -> sa.Select[tuple[dict[str, int]]]:
        own = {"pipeline_name": self.spec.name, "target": self.target}
        return sa.select(stream_batches.c.offsets).filter_by(**own)


class _Waiting(NamedTuple):
    offset: int
    due: datetime
    event: ChangeEvent


@dataclass
class _DueEvents:
    """A batch of events whose lag has passed, grouped by key."""

    counts: Counter[str]
    offsets: dict[Place, int] = field(default_factory=dict)
    changes: dict[TableKey, datetime | None] = field(default_factory=dict)  # the latest time
    leave_a_row: set[TableKey] = field(default_factory=set)
    leave_none: set[TableKey] = field(default_factory=set)
    unchecked_tables: set[str] = field(default_factory=set)

    def add(self, event: ChangeEvent) -> None:
        if event.counts_as:
            self.counts["events"] += 1
            self.count_unchecked(event.table, event.counts_as)
            return
        self.counts.update(events=1, unreadable=not (event.keys or event.tombstone))
        for key in event.table_keys:
            known = filter(None, (event.changed_at, self.changes.get(key)))
            self.changes[key] = max(known, default=None)
            stays = event.leaves_a_row and key[1] == event.keys[-1]
            (self.leave_a_row if stays else self.leave_none).add(key)

    def count_unchecked(self, table: str | None, count: str = "unchecked") -> None:
        self.counts[count] += 1
        if table and count == "unchecked":
            self.unchecked_tables.add(table)


class Stream:
    """Checks the keys that one target's change events name, or that its Flink job suspects."""

    def __init__(self, state: State, spec: Spec, target: str) -> None:
        connector = spec.targets[target].connector
        if not (connector.kafka and connector.topic):
            raise InputError(f"The target {target} has no `kafka` and `topic` under `connector`.")
        self._state, self._spec, self._target = state, spec, target
        self._router = Router(state, spec, target)
        self._probed_at = clock.now()
        self._is_screened = bool(connector.flink)
        self._waiting: dict[Place, deque[_Waiting]] = defaultdict(deque)
        self._pending_keys = Counter[TableKey]()  # how many waiting events name each key
        # The due keys that were postponed because a later event is waiting, and since when.
        self._put_off: dict[TableKey, datetime] = {}
        # Created or updated keys that neither side had, with the deadline for their delete event.
        self._not_found: dict[TableKey, datetime] = {}
        self._topic = Topic(
            connector.kafka,
            connector.flink.suspects if connector.flink else connector.topic,
            f"recon.{spec.name}.{target}",
            stored=lambda: self._journal.offsets(),
            on_dropped=self._drop_partitions,
        )

    def batches(self, *, until_idle: bool) -> Generator[Counter[str]]:
        """Consume events, and yield the counts of each batch that is rechecked.

        An error loses no event, since the next consumer gets every event that was not committed.
        """
        try:
            # If the topic has never been read, a failure is a mistake in the spec, not an outage.
            self._probe(alerting=self._journal.has_batches(), or_stop=True)
            is_done = False
            while not is_done:
                if clock.now() >= self._probed_at + _PROBE_EVERY:
                    self._probe(alerting=True, or_stop=until_idle)
                batch = self._due_events(self._poll())
                is_done = until_idle and self._is_idle()
                self._check(batch, is_last=is_done)
                if +batch.counts:
                    yield batch.counts
        finally:
            self._topic.close()

    @property
    def _journal(self) -> Journal:
        return Journal(self._state, self._spec, self._target, self._topic.name)

    def _probe(self, *, alerting: bool, or_stop: bool) -> None:
        problem, self._probed_at = self._topic.problem(), clock.now()
        if alerting or not problem:
            self._journal.note_brokers(problem)
        if problem and or_stop:
            raise InputError(f"Cannot read the topic {self._topic.name}: {problem}. Check `kafka`.")
        self._topic.subscribe()
        self._router.forget()

    def _is_idle(self) -> bool:
        return self._topic.is_caught_up() and not any(self._waiting.values())

    def _poll(self) -> Counter[str]:
        is_full = sum(map(len, self._waiting.values())) >= _MOST_WAITING
        messages, expired = self._topic.poll(_KEYS_PER_BATCH, paused=is_full)
        with redacting(self._spec.all_sensitive):
            events = self._router.decode(self._state, self._spec, messages, self._topic.name)
        for message, event in zip(messages, events, strict=True):
            self._enqueue(message, event)
        return Counter(expired=expired)

    def _enqueue(self, message: Any, event: ChangeEvent) -> None:
        """Queue an event. The lag counts from its arrival in Kafka, when a sink could read it."""
        now = clock.now()
        known, milliseconds = message.timestamp()
        stamped = known and 0 < milliseconds < 1000 * now.timestamp()
        sent = datetime.fromtimestamp(milliseconds / 1000, UTC) if stamped else now
        due = now if self._is_screened else sent + self._spec.lag  # Flink has waited already
        place = message.topic(), message.partition()
        self._waiting[place].append(_Waiting(message.offset(), due, event))
        self._pending_keys.update(event.table_keys)
        for key in event.table_keys:
            self._not_found.pop(key, None)

    def _due_events(self, counts: Counter[str]) -> _DueEvents:
        now, batch = clock.now(), _DueEvents(counts)
        for partition, queue in self._waiting.items():
            while queue and queue[0].due <= now and len(batch.changes) < _KEYS_PER_BATCH:
                offset, _, event = queue.popleft()
                batch.offsets[partition] = offset + 1
                batch.add(event)
                self._release(event)
        # A key with a later event in the queue is checked when that event is due. It is postponed
        # for one lag at most, so that a key that changes constantly is still checked.
        for key in [key for key in batch.changes if key in self._pending_keys]:
            if now < self._put_off.setdefault(key, now) + self._spec.lag:
                del batch.changes[key]
            else:
                del self._put_off[key]
                batch.changes[key] = None  # the later change gets a full lag
                batch.leave_none.add(key)  # the later change may be a delete
        return batch

    def _check(self, batch: _DueEvents, *, is_last: bool) -> None:
        if not (+batch.counts or self._overdue(is_last=is_last)):
            return
        self._reload()
        with self._state.ledger.lock(lock_name(self._spec)):
            if batch.changes:
                keys = self._router.keys
                outcomes = recheck(self._state, self._spec, self._target, batch.changes, keys)
                self._count(batch, outcomes)
            for key in self._overdue(is_last=is_last):
                del self._not_found[key]
                batch.counts["unmatched"] += 1
            self._journal.record(batch.offsets, batch.counts, batch.unchecked_tables)
        self._state.deliver()
        if batch.offsets:
            self._topic.commit(batch.offsets)

    def _count(self, batch: _DueEvents, outcomes: Mapping[TableKey, RecheckOutcome]) -> None:
        """Count the outcomes. Set aside each key that is unexpectedly gone, to await its delete."""
        whole = set(filter(self._sees_every_row, {table for table, _ in outcomes}))
        expected = {key for key in batch.leave_a_row - batch.leave_none if key[0] in whole}
        for table, _ in batch.changes.keys() - outcomes.keys():
            batch.count_unchecked(table)
        for key, outcome in outcomes.items():
            if outcome != RecheckOutcome.GONE or key not in expected:
                batch.counts[outcome.name.lower()] += 1
            elif len(self._not_found) < _MOST_WAITING:
                self._not_found[key] = clock.now() + self._spec.lag

    def _sees_every_row(self, table: str | None) -> bool:
        spec = self._spec.for_table(table)
        source, deleted = spec.source, spec.profile(self._state.project.folder).deleted
        return not (source.where or source.query or deleted)

    def _overdue(self, *, is_last: bool) -> list[TableKey]:
        """Return the keys that neither side had, and whose delete event is overdue."""
        now, until = clock.now(), self._not_found
        waited = takewhile(lambda key: is_last or until[key] <= now, until)
        return list(waited) if self._topic.is_caught_up() else []

    def _reload(self) -> None:
        """Load any edit of the spec. Stop if it changes how the queued events would be decoded."""
        state = self._state.reloaded()
        spec = state.project.spec(self._spec.name)
        if _subscription(spec, self._target) != _subscription(self._spec, self._target):
            raise InputError(
                f"The source, key, mode or connector of {spec.name} has changed. Start the stream "
                "again. No event is lost."
            )
        if spec.tables != self._spec.tables:
            self._router.forget()
        self._state, self._spec = state, spec
        state.note_spec(spec, operator())

    def _release(self, event: ChangeEvent) -> None:
        for key in event.table_keys:
            self._pending_keys[key] -= 1
            if not self._pending_keys[key]:
                del self._pending_keys[key]
                self._put_off.pop(key, None)

    def _drop_partitions(self, places: Collection[Place]) -> None:
        self._not_found.clear()  # their deletes may now go to another consumer
        for place in places:
            for waiting in self._waiting.pop(place, ()):
                self._release(waiting.event)


def _subscription(spec: Spec, target: str) -> object:
    copy = spec.targets.get(target)
    return (
        spec.source.model_dump(exclude={"query", "where"}),
        spec.is_database,
        spec.options.key,
        spec.options.mode,
        copy and copy.connector,
    )
