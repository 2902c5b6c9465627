"""Kafka traffic for the service benchmarks, and the processes under test."""

import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import confluent_kafka
import numpy as np

from streamconf_connectors.kafka.client import BrokerError, Edge, Partition, Topic, connect
from streamconf_connectors.kafka.settings import KafkaSettings

sys.path.append(str(Path(__file__).parent.parent / "scripts"))
from broker import Broker, free_port

STREAMCONF = Path(sys.executable).with_name("streamconf")


@contextmanager
def kafka_address():
    if address := os.environ.get("KAFKA_BOOTSTRAP_SERVERS"):
        yield address
    else:
        with tempfile.TemporaryDirectory() as folder, Broker(Path(folder), free_port()) as broker:
            yield broker.address


class Traffic:
    """A prediction each millisecond, whose label comes `delay` predictions later."""

    def __init__(self, address, keys, delay, partitions=1, models=1):
        self.address, self.name = address, f"bench-{uuid.uuid4().hex[:8]}"
        self.keys, self.delay, self.partitions, self.models = keys, delay, partitions, models
        self.cluster = connect(KafkaSettings(bootstrap_servers=address))
        for role in ("predictions", "labels", "quix"):
            self.cluster.create_topic(f"{self.name}.{role}", Topic(partitions, 1), {})
        self.producer = confluent_kafka.Producer({"bootstrap.servers": address, "linger.ms": 1})
        self.sent, self.start, self._rng = 0, int(time.time() * 1000), np.random.default_rng(0)

    def send(self, count, is_live=False):
        """Live records take the clock's time."""
        for number, noise in enumerate(self._rng.normal(size=count).tolist(), self.sent):
            moment = 0 if is_live else self.start + number
            forecast = f'"prediction":{number % 100}.5'
            if self.models > 1:
                named = (f'"m{m}":{number % 100 + m * noise / 9:.3f}' for m in range(self.models))
                forecast = f'"predictions":{{{",".join(named)}}}'
            self._produce("predictions", number, f'"key":"{self._key(number)}",{forecast}', moment)
            if (earlier := number - self.delay) >= 0:
                self._produce("labels", earlier, f'"actual":{earlier % 100 + noise:.3f}', moment)
            if number % 20_000 == 0:
                self.producer.flush()
        self.sent += count
        self.producer.poll(0)
        if not is_live:
            self.producer.flush()

    def _key(self, number):
        return f"store-{number * 2_654_435_761 % self.keys}"

    def _produce(self, role, number, fields, moment):
        value = f'{{"id":"order-{number}",{fields}}}'
        self.producer.produce(f"{self.name}.{role}", value, self._key(number), timestamp=moment)

    def end(self, role):
        """Committed offsets of a topic, with the few markers of transactions."""
        partitions = [Partition(f"{self.name}.{role}", n) for n in range(self.partitions)]
        try:
            return sum(self.cluster.offsets(partitions, Edge.STABLE_END).values())
        except BrokerError:
            return 0

    def serve(self, *options, run=""):
        """The command of a worker. Each `run` has its own group and outputs."""
        self.cluster.create_topic(f"{self.name}{run}.intervals", Topic(self.partitions, 1), {})
        inputs = [f"--{role}-topic={self.name}.{role}" for role in ("predictions", "labels")]
        where = ["--name", self.name + run, "--bootstrap-servers", self.address]
        return [STREAMCONF, "serve", *where, *inputs, *options]


@contextmanager
def process(command):
    started = subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    try:
        yield started
    finally:
        started.kill()
        started.wait()


def cpu_seconds(started):
    fields = Path(f"/proc/{started.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(started, which="VmRSS"):
    return (
        int(re.search(rf"{which}:\s*(\d+)", Path(f"/proc/{started.pid}/status").read_text())[1])
        / 1024
    )


def wait(started, is_done):
    while not is_done():
        if started.poll() is not None:
            raise SystemExit(f"failed: {started.args}")
        time.sleep(0.02)
