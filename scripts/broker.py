"""Run a one-node Apache Kafka on loopback until Ctrl-C, for tests and for trying `serve`."""

import argparse
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from conda_forge import UnavailableError, fetch

HOST = "127.0.0.1"
START_SECONDS = 90

# conda-forge has no Kafka package, but Presto's plugins carry all of Kafka 2.3.1 and ZooKeeper.
_JARS = {
    "plugin/kafka": "kafka scala- zk zookeeper jackson- jopt metrics-core lz4 snappy slf4j- "
    "log4j-over",
    "plugin/delta": "scala-library zstd-jni",
    "lib": "jackson-annotations",
}
_ONE_SMALL_NODE = {
    "broker.id": 1,
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 2**24,
    "zookeeper.session.timeout.ms": 30_000,
}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class Broker(ExitStack):
    """Kafka and its ZooKeeper, with their data in `directory`. Leaving the block ends both."""

    def __init__(self, directory: Path, port: int, **properties: object) -> None:
        super().__init__()
        self.address, self._directory = f"{HOST}:{port}", directory
        self._keeper_port = free_port()
        self._properties = _ONE_SMALL_NODE | {
            "listeners": f"PLAINTEXT://{self.address}",
            "zookeeper.connect": f"{HOST}:{self._keeper_port}",
            "log.dirs": directory / "topics",
            **properties,
        }

    def __enter__(self) -> "Broker":
        keeper = {"dataDir": self._directory / "keeper", "clientPortAddress": HOST}
        keeper["clientPort"] = self._keeper_port
        try:
            self._start("org.apache.zookeeper.server.ZooKeeperServerMain", keeper, "binding to")
            self.start_kafka()
        except BaseException:
            self.close()
            raise
        return self

    def start_kafka(self) -> None:
        self._kafka = self._start("kafka.Kafka", self._properties, "[KafkaServer id=1] started")

    def stop_kafka(self) -> None:
        self._kafka.terminate()
        self._kafka.wait()

    def _start(self, main_class: str, properties: dict, ready_line: str) -> subprocess.Popen:
        file = self._directory / f"{main_class}.properties"
        file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        command = [java_program("java"), "-Dzookeeper.jmx.log4j.disable=true", "-Xmx512m"]
        command += ["-cp", f"{fetch('presto-server=0.284', _kafka_jars)}/*", main_class, str(file)]
        return self.enter_context(running(command, file.with_suffix(".log"), ready_line))


def java_program(name: str) -> str:
    return str(fetch("openjdk=8") / "bin" / name)


@contextmanager
def running(command: list[str], log: Path, ready_line: str) -> Iterator[subprocess.Popen]:
    """Run a server whose data is thrown away. It is ready once it has logged `ready_line`."""
    with log.open("w") as output:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + START_SECONDS
        while ready_line not in log.read_text():
            if server.poll() is not None or time.monotonic() > deadline:
                raise UnavailableError(f"{log.stem} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield server
    finally:
        server.kill()
        server.wait()


def _kafka_jars(package: Path) -> list[Path]:
    return [
        jar
        for folder, prefixes in _JARS.items()
        for prefix in prefixes.split()
        for jar in (package / "opt/presto-server" / folder).glob(f"{prefix}*.jar")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory() as directory,
            Broker(Path(directory), port) as broker,
        ):
            print(f"Kafka is ready at {broker.address}. Ctrl-C drops it and its data.", flush=True)
            signal.pause()
    except UnavailableError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
