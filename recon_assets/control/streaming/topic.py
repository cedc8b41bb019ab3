"""Reads one Kafka topic in a consumer group, and notices when events or the brokers are lost."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from recon_assets.control.transport import kafka
from recon_assets.spec.control import Kafka
from recon_assets.support.errors import InputError

METADATA_TIMEOUT = 15  # seconds


class Topic:
    """A subscription to a topic.

    `stored` returns each partition's next offset from the ledger, since a consumer group's own
    offsets expire. `on_dropped` is called with the partitions that move to another consumer.
    """

    def __init__(
        self,
        cluster: Kafka,
        name: str,
        group: str,
        *,
        stored: Callable[[], Mapping[int, int]],
        on_dropped: Callable[[Collection[int]], None],
    ) -> None:
        self.name, self._stored, self._on_dropped = name, stored, on_dropped
        self._kafka = kafka.library()
        self._next: dict[int, int] = {}  # the offset that each partition should give next
        self._at_end: set[int] = set()
        defaults = {
            "group.id": group,
            "auto.offset.reset": "earliest",
            "max.poll.interval.ms": 3_600_000,  # a recheck can scan a table
        }
        fixed = {"enable.auto.commit": False, "enable.partition.eof": True}
        self._consumer = kafka.client(self._kafka.Consumer, cluster, defaults, fixed)

    def subscribe(self) -> None:
        self._consumer.subscribe(
            [self.name], on_assign=self._take, on_revoke=self._drop, on_lost=self._drop
        )

    def problem(self) -> str | None:
        """Ask the brokers about the topic, and return the name of the error if there is one."""
        try:
            error = self._consumer.list_topics(self.name, METADATA_TIMEOUT).topics[self.name].error
        except self._kafka.KafkaException as failure:
            error = failure.args[0]
        return error.name() if error else None

    def is_caught_up(self) -> bool:
        own = {partition.partition for partition in self._consumer.assignment()}
        return bool(own) and own <= self._at_end

    def poll(self, most: int, *, paused: bool) -> tuple[list[Any], int]:
        """Return the next messages, and how many unread messages the brokers have deleted."""
        (self._consumer.pause if paused else self._consumer.resume)(self._consumer.assignment())
        messages, gaps = [], dict[int, int]()
        for message in self._consumer.consume(most, 1.0):
            error, partition = message.error(), message.partition()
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

    def commit(self, offsets: Mapping[int, int]) -> None:
        places = [self._kafka.TopicPartition(self.name, *place) for place in offsets.items()]
        with suppress(self._kafka.KafkaException):  # in a rebalance; the events are redelivered
            self._consumer.commit(offsets=places, asynchronous=False)

    def close(self) -> None:
        self._consumer.close()

    def _expired(self, partition: int, expected: int) -> int:
        """Count the deleted offsets in a gap. Compaction and transactions leave harmless gaps."""
        place = self._kafka.TopicPartition(self.name, partition)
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
            known |= {place.partition: place.offset for place in committed if place.offset >= 0}
        own = {place.partition for place in partitions}
        self._next |= {number: offset for number, offset in known.items() if number in own}

    def _drop(self, _: Any, partitions: list[Any]) -> None:
        numbers = {place.partition for place in partitions}
        self._at_end -= numbers
        self._next = {n: offset for n, offset in self._next.items() if n not in numbers}
        self._on_dropped(numbers)
