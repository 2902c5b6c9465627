"""Driving real `streamconf serve` processes, as a user's programs would."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import kafka
import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from broker import HOST, free_port

STREAMCONF = Path(sys.executable).with_name("streamconf")
on_each_client = pytest.mark.parametrize("client", ["kafka-python", "confluent"])
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url):
    with _DIRECT.open(url, timeout=10) as response:
        return response.read().decode()


def eventually(check, seconds=90):
    """The first true result of `check`. A server that is not up yet counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except (OSError, kafka.errors.KafkaError):
            pass
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.1)


class WorkerProcess:
    def __init__(self, arguments, log, environment):
        self.port, self._log = free_port(), log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [STREAMCONF, "serve", "--metrics-port", str(self.port), *arguments],
                stderr=output,
                env=os.environ | environment,
            )

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        assert self.process.poll() is None, self.log
        return fetch(f"http://{HOST}:{self.port}{path}")

    def samples(self, metric, **labels):
        return [
            sample
            for family in text_string_to_metric_families(self.get("/metrics"))
            for sample in family.samples
            if sample.name == f"streamconf_{metric}" and labels.items() <= sample.labels.items()
        ]

    def total(self, metric, **labels):
        return sum(sample.value for sample in self.samples(metric, **labels))

    def wait_for(self, metric, value, **labels):
        eventually(lambda: self.total(metric, **labels) == value)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log

    def failure(self):
        assert self.process.wait(90) == 1, self.log
        assert "Traceback" not in self.log
        return self.log


class Service:
    def __init__(self, address, name, directory, client="kafka-python"):
        self._environment = {"STREAMCONF_SESSION_TIMEOUT": "3s", "STREAMCONF_CLIENT": client}
        self.address, self.name, self._directory = address, name, directory
        self.admin = kafka.KafkaAdminClient(bootstrap_servers=address)
        self._producer = kafka.KafkaProducer(
            bootstrap_servers=address, linger_ms=50, batch_size=2**18
        )
        self.workers = []

    def topic(self, role):
        return f"{self.name}.{role}"

    def create(self, partitions=1, roles=("predictions", "labels"), **configs):
        shape = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
        self.admin.create_topics({self.topic(r): shape for r in roles}, wait_for_metadata=True)

    def send(self, role, records, key=lambda record: None, **options):
        sent = None
        for record in records:
            value = record if isinstance(record, bytes | None) else msgspec.json.encode(record)
            sent = self._producer.send(self.topic(role), value, key(record), **options)
        self._producer.flush()
        assert sent is None or sent.get()

    def start(self, *arguments, **environment):
        common = ["--name", self.name, "--bootstrap-servers", self.address]
        log = self._directory / f"{self.name}-{len(self.workers)}.log"
        environment = self._environment | environment
        self.workers.append(WorkerProcess([*common, *map(str, arguments)], log, environment))
        return self.workers[-1]

    def run(self, *arguments):
        """Another command, aimed at this service."""
        command = [STREAMCONF, *arguments, "--name", self.name, "--bootstrap-servers", self.address]
        return subprocess.run(
            list(map(str, command)),
            capture_output=True,
            text=True,
            env=os.environ | self._environment,
        )

    def messages(self, role):
        """All that has been committed so far."""
        consumer = kafka.KafkaConsumer(
            bootstrap_servers=self.address,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=20,
            max_poll_records=50_000,
        )
        topic = self.topic(role)
        partitions = [kafka.TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        ends = self.admin.list_partition_offsets(
            dict.fromkeys(partitions, kafka.admin.OffsetSpec.LATEST)
        )
        found, deadline = [], time.monotonic() + 120
        while any(consumer.position(each) < ends[each].offset for each in partitions):
            assert time.monotonic() < deadline, f"{topic} has a transaction that does not end"
            found += [each for batch in consumer.poll(100).values() for each in batch]
        consumer.close()
        return found

    def read(self, role):
        return [json.loads(message.value) for message in self.messages(role)]

    def close(self):
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()
            print(worker.log)
        self._producer.close(timeout=0)
        self.admin.close()
