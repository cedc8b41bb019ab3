"""Reads Kafka topics in a consumer group, and notices when events or the brokers are lost."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from recon_assets.control.transport import kafka
from recon_assets.spec.control import Kafka
from recon_assets.support.errors import InputError

METADATA_TIMEOUT = 15  # seconds
Place = tuple[str, int]  # a topic and one of its partitions


class Topic:
    """A subscription to a topic, or to all that match a name with `*`.

    `stored` returns each partition's next offset from the ledger, since a consumer group's own
    offsets expire. `on_dropped` is called with the partitions that move to another consumer.
    """

    def __init__(
        self,
        cluster: Kafka,
        name: str,
        group: str,
        *,
        stored: Callable[[], Mapping[Place, int]],
        on_dropped: Callable[[Collection[Place]], None],
    ) -> None:
        self.name, self._stored, self._on_dropped = name, stored, on_dropped
        self._kafka = kafka.library()
        self._next: dict[Place, int] = {}  # the offset that each partition should give next
        self._at_end: set[Place] = set()
        self._found: list[str] = []  # the topics that exist
        self._subscribed: list[str] = []
        defaults = {
            "group.id": group,
            "auto.offset.reset": "earliest",
            "max.poll.interval.ms": 3_600_000,  # a recheck can scan a table
        }
        fixed = {"enable.auto.commit": False, "enable.partition.eof": True}
        self._consumer = kafka.client(self._kafka.Consumer, cluster, defaults, fixed)

    def subscribe(self) -> None:
        """Subscribe to the topics that `problem` found last, if they have changed."""
        if self._found != self._subscribed:
            self._subscribed = self._found
            self._consumer.subscribe(
                self._found, on_assign=self._take, on_revoke=self._drop, on_lost=self._drop
            )

    def problem(self) -> str | None:
        """Ask the brokers about the topics, and return the name of the error if there is one."""
        try:
            wanted = None if "*" in self.name else self.name
            listed = self._consumer.list_topics(wanted, METADATA_TIMEOUT).topics
        except self._kafka.KafkaException as failure:
            return str(failure.args[0].name())
        if not (found := sorted(name for name in listed if fnmatchcase(name, self.name))):
            return "no topic matches"
        self._found = found
        return next((listed[name].error.name() for name in found if listed[name].error), None)

    def is_caught_up(self) -> bool:
        own = set(map(_place, self._consumer.assignment()))
        return bool(own) and own <= self._at_end

    def poll(self, most: int, *, paused: bool) -> tuple[list[Any], int]:
        """Return the next messages, and how many unread messages the brokers have deleted."""
        (self._consumer.pause if paused else self._consumer.resume)(self._consumer.assignment())
        messages, gaps = [], dict[Place, int]()
        for message in self._consumer.consume(most, 1.0):
            error, partition = message.error(), (message.topic(), message.partition())
            if error and error.code() != self._kafka.KafkaError._PARTITION_EOF:
                if error.fatal() or "AUTHORIZATION" in error.name():
                    raise InputError(f"Cannot read the topic {self.name}: {error.name()}.")
                continue
            if (offset := message.offset()) > self._next.get(partition, offset):
                gaps.setdefault(partition, self._next[partition])
            if error:
                self._next[partition] = offset
                self._at_end.add(partition)
            else:
                self._next[partition] = offset + 1
                self._at_end.discard(partition)
                messages.append(message)
        return messages, sum(self._expired(*gap) for gap in gaps.items())

    def commit(self, offsets: Mapping[Place, int]) -> None:
        places = [self._kafka.TopicPartition(*place, offset) for place, offset in offsets.items()]
        with suppress(self._kafka.KafkaException):  # in a rebalance; the events are redelivered
            self._consumer.commit(offsets=places, asynchronous=False)

    def close(self) -> None:
        self._consumer.close()

    def _expired(self, partition: Place, expected: int) -> int:
        """Count the deleted offsets in a gap. Compaction and transactions leave harmless gaps."""
        place = self._kafka.TopicPartition(*partition)
        try:
            earliest, _ = self._consumer.get_watermark_offsets(place, METADATA_TIMEOUT)
        except self._kafka.KafkaException as error:
            raise InputError(
                f"Cannot read the topic {self.name}: {error.args[0].name()}."
            ) from None
        return max(0, int(earliest) - expected)

    def _take(self, _: Any, partitions: list[Any]) -> None:
        known = dict(self._stored())
        with suppress(self._kafka.KafkaException):
            committed = self._consumer.committed(partitions, METADATA_TIMEOUT)
            known |= {_place(one): one.offset for one in committed if one.offset >= 0}
        own = set(map(_place, partitions))
        self._next |= {place: offset for place, offset in known.items() if place in own}

    def _drop(self, _: Any, partitions: list[Any]) -> None:
        places = set(map(_place, partitions))
        self._at_end -= places
        self._next = {place: offset for place, offset in self._next.items() if place not in places}
        self._on_dropped(places)


def _place(partition: Any) -> Place:
    return partition.topic, partition.partition
