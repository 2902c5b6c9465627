"""The client interface on confluent-kafka, which costs far less for each message."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

import confluent_kafka as kafka
from confluent_kafka import KafkaError, TopicPartition, admin

from streamconf_connectors.kafka.client import (
    FETCH_WAIT_MILLIS,
    MAX_FETCHED,
    RETRY_MILLIS,
    TRANSACTION_MILLIS,
    BrokerError,
    Edge,
    Messages,
    Partition,
    RefusedError,
    Topic,
)
from streamconf_connectors.kafka.settings import KafkaSettings

_TRANSACTION_SECONDS = TRANSACTION_MILLIS / 1000
_LASTING = (
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.MSG_SIZE_TOO_LARGE,
)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except kafka.KafkaException as exception:
        error = exception.args[0]
        if error.code() in _LASTING:
            raise RefusedError(f"Kafka refused a request: {error.str()}") from exception
        raise BrokerError(error.str()) from exception


class ConfluentCluster:
    @_translated()
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings, self._seconds = settings, settings.connect_millis / 1000
        options = {
            "bootstrap.servers": ",".join(settings.servers),
            "client.id": "streamconf",
            "reconnect.backoff.max.ms": 1_000,
            "security.protocol": settings.security_protocol,
            "ssl.ca.location": settings.ssl_ca_file,
            "ssl.certificate.location": settings.ssl_certificate_file,
            "ssl.key.location": settings.ssl_key_file,
            "ssl.key.password": settings.ssl_key_password,
            "sasl.mechanism": settings.sasl_mechanism if settings.uses_sasl else None,
            "sasl.username": settings.sasl_username,
            "sasl.password": settings.sasl_password,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "logger": logging.getLogger("kafka"),
        }
        self._common: dict[str, Any] = {k: v for k, v in options.items() if v is not None}
        self._metadata: dict[str, Any] = {}
        causes: list[Any] = []
        self._admin = admin.AdminClient(self._common | {"error_cb": causes.append})
        try:
            self.brokers()
        except BrokerError as error:
            self._admin.poll(0)
            raise BrokerError(causes[0].str() if causes else str(error)) from None

    @_translated()
    def _ask(self, request: str, *arguments: Any, **options: Any) -> dict[Any, Any]:
        futures = getattr(self._admin, request)(
            *arguments, request_timeout=self._seconds, **options
        )
        return {subject: future.result() for subject, future in futures.items()}

    @_translated()
    def topics(self) -> dict[str, Topic]:
        return {
            name: Topic(len(topic.partitions), len(topic.partitions[0].replicas))
            for name, topic in self._admin.list_topics(timeout=self._seconds).topics.items()
            if topic.partitions
        }

    @_translated()
    def brokers(self) -> int:
        return len(self._admin.list_topics(timeout=self._seconds).brokers)

    def create_topic(self, name: str, shape: Topic, config: Mapping[str, str]) -> None:
        try:
            self._ask("create_topics", [admin.NewTopic(name, *shape, config=dict(config))])
        except BrokerError as error:
            if error.__cause__.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:  # type: ignore[union-attr]
                raise

    def topic_config(self, name: str) -> dict[str, str]:
        [found] = self._ask("describe_configs", [admin.ConfigResource("topic", name)]).values()
        return {setting: entry.value for setting, entry in found.items()}

    def offsets(self, partitions: Iterable[Partition], edge: Edge) -> dict[Partition, int]:
        spec = admin.OffsetSpec.earliest() if edge == Edge.START else admin.OffsetSpec.latest()
        return self._list_offsets(partitions, spec, is_stable=edge == Edge.STABLE_END)

    def offsets_at(self, partitions: Iterable[Partition], time: int) -> dict[Partition, int]:
        found = self._list_offsets(partitions, admin.OffsetSpec.for_timestamp(max(time, 0)), False)
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    def _list_offsets(
        self, partitions: Iterable[Partition], spec: Any, is_stable: bool
    ) -> dict[Partition, int]:
        level = kafka.IsolationLevel["READ_COMMITTED" if is_stable else "READ_UNCOMMITTED"]
        specs = {TopicPartition(*each): spec for each in partitions}
        found = self._ask("list_offsets", specs, isolation_level=level)
        return {Partition(each.topic, each.partition): one.offset for each, one in found.items()}

    def has_committed(self, group: str, partition: Partition) -> bool:
        request = kafka.ConsumerGroupTopicPartitions(group, [TopicPartition(*partition)])
        [found] = self._ask("list_consumer_group_offsets", [request])[group].topic_partitions
        return bool(found.offset >= 0)

    def delete_before(self, partition: Partition, offset: int) -> None:
        self._ask("delete_records", [TopicPartition(*partition, offset)])

    def _consumer(self, group: str, options: Mapping[str, Any]) -> Any:
        return kafka.Consumer(
            {**self._common, "group.id": group, "enable.auto.commit": False, **options}
        )

    @_translated()
    def join(self, group: str, topic: str) -> "ConfluentMembership":
        options = {
            "session.timeout.ms": self._settings.session_millis,
            "heartbeat.interval.ms": self._settings.session_millis // 10,
            "partition.assignment.strategy": "range",
        }
        return ConfluentMembership(self._consumer(group, options), topic)

    @_translated()
    def reader(self, positions: Mapping[Partition, int]) -> "ConfluentReader":
        options = {
            "isolation.level": "read_committed",
            "auto.offset.reset": "error",
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": FETCH_WAIT_MILLIS,
            "fetch.queue.backoff.ms": 5,
            "queued.max.messages.kbytes": 2**14,
        }
        # The library needs a group's name, though a reader neither joins nor commits.
        return ConfluentReader(self._consumer("streamconf-reader", options), positions)

    @_translated()
    def writer(self, transactional_id: str) -> "ConfluentWriter":
        options = {
            "transactional.id": transactional_id,
            "transaction.timeout.ms": TRANSACTION_MILLIS,
            "retry.backoff.ms": RETRY_MILLIS,
            "queue.buffering.max.messages": 0,
            "batch.size": 2**19,
        }
        producer = kafka.Producer(self._common | options)
        producer.init_transactions(_TRANSACTION_SECONDS)
        return ConfluentWriter(producer, self._group_metadata)

    def _group_metadata(self, group: str) -> Any:
        """Only a consumer can make this. One that has not joined gives the group's name alone."""
        if group not in self._metadata:
            with closing(self._consumer(group, {})) as outsider:
                self._metadata[group] = outsider.consumer_group_metadata()
        return self._metadata[group]

    def close(self) -> None:
        del self._admin


class ConfluentMembership:
    def __init__(self, consumer: Any, topic: str) -> None:
        self._consumer = consumer
        self._owned: frozenset[int] | None = None
        consumer.subscribe([topic], on_assign=self._on_assign, on_lost=self._on_lost)

    def _on_assign(self, consumer: Any, assigned: list[Any]) -> None:
        self._owned = frozenset(each.partition for each in assigned)
        consumer.assign([])

    def _on_lost(self, consumer: Any, lost: list[Any]) -> None:
        self._owned = None

    @_translated()
    def poll(self) -> frozenset[int] | None:
        if (event := self._consumer.poll(0)) is not None and event.error():
            raise kafka.KafkaException(event.error())
        return self._owned

    def close(self) -> None:
        with suppress(kafka.KafkaException):
            self._consumer.close()


class ConfluentReader:
    def __init__(self, consumer: Any, positions: Mapping[Partition, int]) -> None:
        self._consumer, self._positions = consumer, dict(positions)
        consumer.assign([TopicPartition(*each, offset) for each, offset in positions.items()])

    @_translated()
    def poll(self, seconds: float) -> dict[Partition, Messages]:
        by_partition: dict[tuple[str, int], list[Any]] = defaultdict(list)
        for message in self._consumer.consume(MAX_FETCHED, seconds):
            if (error := message.error()) is None:
                by_partition[message.topic(), message.partition()].append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._advance(Partition(message.topic(), message.partition()), message.offset())
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # it needs no group
                raise kafka.KafkaException(error)
        fetched = {Partition(*each): _columns(messages) for each, messages in by_partition.items()}
        for partition, messages in fetched.items():
            self._advance(partition, messages.offsets[-1] + 1)
        return fetched

    def position(self, partition: Partition) -> int:
        return self._positions[partition]

    def _advance(self, partition: Partition, offset: int) -> None:
        self._positions[partition] = max(self._positions[partition], offset)

    @_translated()
    def set_paused(self, partition: Partition, is_paused: bool) -> None:
        (self._consumer.pause if is_paused else self._consumer.resume)([TopicPartition(*partition)])

    def close(self) -> None:
        with suppress(kafka.KafkaException):
            self._consumer.close()


def _columns(messages: list[Any]) -> Messages:
    return Messages(
        offsets=list(map(kafka.Message.offset, messages)),
        timestamps=[timestamp for _, timestamp in map(kafka.Message.timestamp, messages)],
        keys=list(map(kafka.Message.key, messages)),
        values=list(map(kafka.Message.value, messages)),
    )


class ConfluentWriter:
    def __init__(self, producer: Any, group_metadata: Callable[[str], Any]) -> None:
        self._producer, self._group_metadata = producer, group_metadata

    @_translated()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @_translated()
    def send(self, partition: Partition, messages: Iterable[tuple[bytes | None, bytes]]) -> None:
        produce, (topic, number) = self._producer.produce, partition
        for key, value in messages:
            produce(topic, value, key, number)

    @_translated()
    def flush(self) -> None:
        if self._producer.flush(_TRANSACTION_SECONDS):
            raise BrokerError("messages were not delivered in time")

    @_translated()
    def commit(self, group: str, offsets: Mapping[Partition, int]) -> None:
        if positions := [TopicPartition(*each, offset) for each, offset in offsets.items()]:
            self._producer.send_offsets_to_transaction(
                positions, self._group_metadata(group), _TRANSACTION_SECONDS
            )
        self._producer.commit_transaction(_TRANSACTION_SECONDS)

    def close(self) -> None:
        with suppress(kafka.KafkaException):
            self._producer.purge()
        del self._producer
