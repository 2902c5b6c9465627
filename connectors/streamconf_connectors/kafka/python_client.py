"""The client interface on kafka-python."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any

import kafka
from kafka import errors
from kafka.admin import ConfigResource, OffsetSpec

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

_COLUMNS = attrgetter("offset", "timestamp", "key", "value")
_LASTING = (
    errors.AuthorizationError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.MessageSizeTooLargeError,
    errors.UnsupportedCodecError,
)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except _LASTING as error:
        raise RefusedError(f"Kafka refused a request: {error}") from error
    except (errors.KafkaError, OSError) as error:
        raise BrokerError(str(error)) from error


class PythonCluster:
    @_translated()
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._common = {
            "bootstrap_servers": settings.servers,
            "client_id": "streamconf",
            "bootstrap_timeout_ms": settings.connect_millis,
            "reconnect_backoff_max_ms": 1_000,
            "security_protocol": settings.security_protocol,
            "ssl_cafile": settings.ssl_ca_file,
            "ssl_certfile": settings.ssl_certificate_file,
            "ssl_keyfile": settings.ssl_key_file,
            "ssl_password": settings.ssl_key_password,
            "sasl_mechanism": settings.sasl_mechanism if settings.uses_sasl else None,
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": settings.sasl_password,
        }
        self._admin = kafka.KafkaAdminClient(
            request_timeout_ms=settings.connect_millis, **self._common
        )
        self._common |= {"metrics_enabled": False, "allow_auto_create_topics": False}
        self._lock = threading.Lock()

    def _ask(self, request: str, *arguments: Any, **options: Any) -> Any:
        with self._lock, _translated():
            return getattr(self._admin, request)(*arguments, **options)

    def topics(self) -> dict[str, Topic]:
        return {
            topic["name"]: Topic(len(partitions), len(partitions[0]["replica_nodes"]))
            for topic in self._ask("describe_topics")
            if (partitions := topic["partitions"])
        }

    def brokers(self) -> int:
        return len(self._ask("describe_cluster")["brokers"])

    def create_topic(self, name: str, shape: Topic, config: Mapping[str, str]) -> None:
        topic = {"num_partitions": shape.partitions, "replication_factor": shape.replicas}
        with self._lock, _translated(), suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({name: topic | {"configs": config}})

    def topic_config(self, name: str) -> dict[str, str]:
        found = self._ask("describe_configs", [ConfigResource("topic", name)], config_filter="all")
        return {setting: each["value"] for setting, each in found["topic"][name].items()}

    def offsets(self, partitions: Iterable[Partition], edge: Edge) -> dict[Partition, int]:
        spec = OffsetSpec.EARLIEST if edge == Edge.START else OffsetSpec.LATEST
        isolation = "read_committed" if edge == Edge.STABLE_END else "read_uncommitted"
        specs = {kafka.TopicPartition(*each): spec for each in partitions}
        found = self._ask("list_partition_offsets", specs, isolation)
        return {Partition(*each): answer.offset for each, answer in found.items()}

    def offsets_at(self, partitions: Iterable[Partition], time: int) -> dict[Partition, int]:
        # Negative times are the protocol's codes for the edges.
        specs = {kafka.TopicPartition(*each): max(time, 0) for each in partitions}
        found = self._ask("list_partition_offsets", specs).items()
        return {Partition(*each): answer.offset for each, answer in found if answer.offset >= 0}

    def has_committed(self, group: str, partition: Partition) -> bool:
        return partition in self._ask("list_group_offsets", group)[group]

    def delete_before(self, partition: Partition, offset: int) -> None:
        self._ask("delete_records", {kafka.TopicPartition(*partition): offset})

    @_translated()
    def join(self, group: str, topic: str) -> "PythonMembership":
        consumer = kafka.KafkaConsumer(
            group_id=group,
            enable_auto_commit=False,
            session_timeout_ms=self._settings.session_millis,
            heartbeat_interval_ms=self._settings.session_millis // 10,
            **self._common,
        )
        return PythonMembership(consumer, topic)

    @_translated()
    def reader(self, positions: Mapping[Partition, int]) -> "PythonReader":
        consumer = kafka.KafkaConsumer(
            isolation_level="read_committed",
            auto_offset_reset="none",
            enable_auto_commit=False,
            fetch_max_wait_ms=FETCH_WAIT_MILLIS,
            fetch_max_bytes=2**24,
            max_poll_records=MAX_FETCHED,
            retry_backoff_ms=FETCH_WAIT_MILLIS,
            **self._common,
        )
        consumer.assign([kafka.TopicPartition(*each) for each in positions])
        for partition, offset in positions.items():
            consumer.seek(kafka.TopicPartition(*partition), offset)
        return PythonReader(consumer)

    @_translated()
    def writer(self, transactional_id: str) -> "PythonWriter":
        producer = kafka.KafkaProducer(
            transactional_id=transactional_id,
            transaction_timeout_ms=TRANSACTION_MILLIS,
            retry_backoff_ms=RETRY_MILLIS,
            batch_size=2**18,
            linger_ms=1_000,  # a commit sends all that lingers
            **self._common,
        )
        writer = PythonWriter(producer)
        try:
            producer.init_transactions()
        except BaseException:
            writer.close()
            raise
        return writer

    def close(self) -> None:
        self._admin.close()


class PythonMembership(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: Any, topic: str) -> None:
        self._consumer = consumer
        self._owned: frozenset[int] | None = None
        self._error: Exception | None = None
        self._is_closed = threading.Event()
        consumer.subscribe([topic], listener=self)
        threading.Thread(target=self._stay_in_group, daemon=True).start()

    def _stay_in_group(self) -> None:
        # kafka-python loses an assignment that arrives between two polls, so one poll never ends.
        while not self._is_closed.is_set():
            try:
                self._consumer.poll(timeout_ms=2**31)
            except Exception as error:
                self._error = error
                self._is_closed.wait(1)

    def on_partitions_assigned(self, assigned: set[Partition]) -> None:
        self._consumer.pause(*assigned)
        self._owned = frozenset(each.partition for each in assigned)

    def on_partitions_revoked(self, revoked: set[Partition]) -> None:
        """Most come straight back. Those that do not are fenced by their new owner."""

    def on_partitions_lost(self, lost: set[Partition]) -> None:
        self._owned = None

    @_translated()
    def poll(self) -> frozenset[int] | None:
        error, self._error = self._error, None
        if error:
            raise error
        return self._owned

    def close(self) -> None:
        self._is_closed.set()
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2_000)


class PythonReader:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer

    @_translated()
    def poll(self, seconds: float) -> dict[Partition, Messages]:
        return {
            Partition(*partition): Messages(*zip(*map(_COLUMNS, records), strict=True))
            for partition, records in self._consumer.poll(timeout_ms=seconds * 1000).items()
        }

    @_translated()
    def position(self, partition: Partition) -> int:
        position = self._consumer.position(kafka.TopicPartition(*partition), timeout_ms=5_000)
        if position is None:
            raise BrokerError(f"the position in {partition} is unknown")
        return int(position)

    def set_paused(self, partition: Partition, is_paused: bool) -> None:
        change = self._consumer.pause if is_paused else self._consumer.resume
        change(kafka.TopicPartition(*partition))

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2_000)


class PythonWriter:
    def __init__(self, producer: Any) -> None:
        self._producer = producer

    @_translated()
    def begin(self) -> None:
        self._producer.begin_transaction()

    @_translated()
    def send(self, partition: Partition, messages: Iterable[tuple[bytes | None, bytes]]) -> None:
        send, (topic, number) = self._producer.send, partition
        for key, value in messages:
            sent = send(topic, value, key, None, number)
            # A message refused before it joins a batch would not fail the transaction.
            if sent.is_done and sent.failed():
                raise sent.exception

    @_translated()
    def flush(self) -> None:
        self._producer.flush(TRANSACTION_MILLIS / 1000)

    @_translated()
    def commit(self, group: str, offsets: Mapping[Partition, int]) -> None:
        if offsets:
            positions = {
                kafka.TopicPartition(*partition): kafka.OffsetAndMetadata(offset, "", -1)
                for partition, offset in offsets.items()
            }
            self._producer.send_offsets_to_transaction(positions, group)
        self._producer.commit_transaction()

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._producer.close(timeout=0)
