"""A stand-in for a Kafka broker: librdkafka's mock cluster, which speaks the real protocol."""

import ctypes
import uuid
from contextlib import ExitStack, closing, contextmanager

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition, cimpl

QUIET = {"log_level": 2, "enable.metrics.push": False}


@contextmanager
def start():
    with ExitStack() as broker:
        producer = Producer(QUIET | {"bootstrap.servers": broker.enter_context(_mock())})
        with closing(Cluster(producer, broker.close)) as cluster:
            yield cluster


@contextmanager
def _mock():
    """Yield the broker's address. Only the C library can set the mock's rebalance delay."""
    settings, no_message = _librdkafka("conf_new"), (None, ctypes.c_size_t(0))
    _librdkafka("conf_set", settings, b"log_level", b"2", *no_message)
    owner = _librdkafka("new", 0, settings, *no_message)
    mock = _librdkafka("mock_cluster_new", owner, 1)
    # By default, the first consumer of a group waits 3 seconds for others to join.
    _librdkafka("mock_group_initial_rebalance_delay_ms", mock, 0)
    try:
        yield ctypes.string_at(_librdkafka("mock_cluster_bootstraps", mock)).decode()
    finally:
        _librdkafka("mock_cluster_destroy", mock)
        _librdkafka("destroy", owner)


def _librdkafka(name, *arguments):
    function = ctypes.CDLL(cimpl.__file__)[f"rd_kafka_{name}"]
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


class Cluster:
    def __init__(self, producer, stop_broker=lambda: None):
        self._producer, self._stop_broker = producer, stop_broker
        [broker] = producer.list_topics(timeout=10).brokers.values()
        self.brokers = f"{broker.host}:{broker.port}"

    def close(self):
        if self._producer is not None:
            self._producer.close()
        self._producer = None
        self._stop_broker()

    def send(self, topic, key, value, **options):
        self._producer.produce(topic, value, key, **options)
        self._producer.flush()

    def values(self, topic):
        return [message.value() for message in self.messages(topic)]

    def messages(self, topic):
        with self._consumer(str(uuid.uuid4())) as consumer:
            consumer.assign(parts := self._partitions(topic, 0))
            found, ended = [], 0
            while ended < len(parts):
                message = consumer.poll(20)
                ended += bool(
                    message.error() and message.error().code() == KafkaError._PARTITION_EOF
                )
                found += [] if message.error() else [message]
            return found

    def committed(self, topic, group):
        with self._consumer(group) as consumer:
            return sum(
                max(part.offset, 0) for part in consumer.committed(self._partitions(topic), 20)
            )

    def _partitions(self, topic, *offset):
        numbers = self._producer.list_topics(topic, timeout=10).topics[topic].partitions
        return [TopicPartition(topic, number, *offset) for number in numbers]

    def _consumer(self, group):
        settings = {"enable.partition.eof": True, "enable.auto.commit": False}
        return closing(Consumer({"bootstrap.servers": self.brokers, "group.id": group, **settings}))
