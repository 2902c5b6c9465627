"""What a Kafka client library has to provide. Every failure is a `BrokerError`."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from enum import Enum, auto
from importlib.util import find_spec
from typing import NamedTuple, Protocol

from streamconf.errors import SettingsError, StreamconfError
from streamconf_connectors.kafka.settings import KafkaSettings

FETCH_WAIT_MILLIS = 20
RETRY_MILLIS = 5  # back-to-back transactions retry often, and the usual 100 ms would stall them
TRANSACTION_MILLIS = 120_000
MAX_FETCHED = 20_000
_STALL_SECONDS = 30


class BrokerError(StreamconfError):
    """Kafka did not do what was asked. Trying again may help."""


class RefusedError(StreamconfError):
    """Kafka will not do what was asked, however often it is tried."""


class Partition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"partition {self.partition} of {self.topic}"


class Topic(NamedTuple):
    partitions: int
    replicas: int


class Edge(Enum):
    START = auto()
    STABLE_END = auto()  # where the first open transaction begins
    END = auto()


class Messages(NamedTuple):
    """Consecutive messages of one partition, as columns."""

    offsets: Sequence[int]
    timestamps: Sequence[int]
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]


class Reader(Protocol):
    """Reads committed messages from fixed partitions."""

    def poll(self, seconds: float) -> dict[Partition, Messages]: ...
    def position(self, partition: Partition) -> int: ...
    def set_paused(self, partition: Partition, is_paused: bool) -> None: ...
    def close(self) -> None: ...


class Writer(Protocol):
    """Writes in transactions. Opening one fences all earlier writers of the same id."""

    def begin(self) -> None: ...
    def send(
        self, partition: Partition, messages: Iterable[tuple[bytes | None, bytes]]
    ) -> None: ...
    def flush(self) -> None: ...
    def commit(self, group: str, offsets: Mapping[Partition, int]) -> None: ...
    def close(self) -> None: ...


class Membership(Protocol):
    """A place in a consumer group, used only to share out one topic's partitions."""

    def poll(self) -> frozenset[int] | None:
        """The partitions last assigned, or None before the group has been joined."""

    def close(self) -> None: ...


class Cluster(Protocol):
    def topics(self) -> dict[str, Topic]: ...
    def brokers(self) -> int: ...
    def create_topic(self, name: str, shape: Topic, config: Mapping[str, str]) -> None:
        """Does nothing if the topic exists."""

    def topic_config(self, name: str) -> dict[str, str]: ...
    def offsets(self, partitions: Iterable[Partition], edge: Edge) -> dict[Partition, int]: ...
    def offsets_at(self, partitions: Iterable[Partition], time: int) -> dict[Partition, int]:
        """Each one's first message of that timestamp or later. Those without any are left out."""

    def has_committed(self, group: str, partition: Partition) -> bool: ...
    def delete_before(self, partition: Partition, offset: int) -> None: ...
    def join(self, group: str, topic: str) -> Membership: ...
    def reader(self, positions: Mapping[Partition, int]) -> Reader: ...
    def writer(self, transactional_id: str) -> Writer: ...
    def close(self) -> None: ...


def read_spans(
    cluster: Cluster,
    spans: Mapping[Partition, range],
    patience: float,
    progress: Callable[[float], None] = lambda share: None,
) -> Iterator[tuple[Partition, Messages]]:
    """The last messages may lie past their span. `patience` is in seconds without progress."""
    left = {partition: len(span) for partition, span in spans.items() if span}
    if not left:
        return
    total, deadline = sum(left.values()), time.monotonic() + patience
    with closing(cluster.reader({each: spans[each].start for each in left})) as reader:
        while before := sum(left.values()):
            progress(1 - before / total)
            yield from reader.poll(0.05).items()
            # By position, since aborted records and commit markers take offsets too.
            for partition in list(left):
                left[partition] = spans[partition].stop - reader.position(partition)
                if left[partition] <= 0:
                    reader.set_paused(partition, True)
                    del left[partition]
            if sum(left.values()) < before:
                deadline = time.monotonic() + patience
            elif time.monotonic() > deadline:
                stuck = min(left)
                raise BrokerError(
                    f"Kafka sent nothing for {patience:g} s, with records to come from "
                    f"offset {reader.position(stuck)} in {stuck}"
                )


def read_to_end(cluster: Cluster, partition: Partition, position: int) -> Iterator[Messages]:
    # The stable end could lie before the last commit, whose markers are written after it.
    span = range(position, cluster.offsets([partition], Edge.END)[partition])
    for _, messages in read_spans(cluster, {partition: span}, _STALL_SECONDS):
        yield messages


def connect(settings: KafkaSettings) -> Cluster:
    try:
        return _cluster_type(settings.client)(settings)
    except BrokerError as error:
        raise BrokerError(
            f"cannot reach Kafka at {settings.bootstrap_servers} over "
            f"{settings.security_protocol} within {settings.connect_timeout}: check the address, "
            f"the protocol and the credentials ({error})"
        ) from None


def _cluster_type(client: str) -> Callable[[KafkaSettings], Cluster]:
    has_confluent = find_spec("confluent_kafka") is not None
    if client == "kafka-python" or (client == "auto" and not has_confluent):
        from streamconf_connectors.kafka.python_client import PythonCluster

        return PythonCluster
    if not has_confluent:
        raise SettingsError("the client confluent needs an extra: pip install '.[confluent]'")
    from streamconf_connectors.kafka.confluent_client import ConfluentCluster

    return ConfluentCluster
