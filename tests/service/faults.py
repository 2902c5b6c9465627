"""A seeded run of workers under faults, checked against an undisturbed run of the same input.

The full run: PYTHONPATH=scripts python tests/service/faults.py CLIENT EVENTS FAULTS [SEED]
"""

import itertools
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import kafka
import numpy as np
from kafka.admin import OffsetSpec

from broker import Broker, free_port
from harness import Service, eventually

PARTITIONS, KEYS, LABEL_DELAY, SESSION_SECONDS = 4, 40, 300, 3
FAULTS = ("kill_in_commit", "join", "freeze", "kill_in_restore", "leave", "restart_broker", "kill")
SECONDS_A_FAULT = 10  # the input is paced to outlast the faults, and the rest is then taken at once
POISON = (b"\xff", b"{}", b'{"id": "p", "prediction": NaN, "actual": NaN}', b"[" * 5_000)


def send_input(service, events, seed):
    """Returns how many predictions are good, and how many records are bad."""
    rng, count, bad = np.random.default_rng(seed), events // 2, 0
    keys = rng.integers(0, KEYS, count)
    is_worse = (keys % 5 == 0) & (np.arange(count) * 10 // count % 5 == 4)
    actuals = rng.normal(size=count) * np.where(is_worse, 30, 1)
    for partition in range(PARTITIONS):
        ids = np.flatnonzero(keys % PARTITIONS == partition).tolist()
        predictions = [{"id": n, "key": f"k{keys[n]}", "prediction": 0, "time": n} for n in ids]
        labels = [{"id": n, "actual": float(actuals[n]), "time": n + LABEL_DELAY} for n in ids]
        for role, records in (("predictions", predictions), ("labels", labels)):
            for place in sorted(rng.choice(len(records), 50, replace=False), reverse=True):
                records.insert(place, [*POISON, records[place]][rng.integers(len(POISON) + 1)])
                bad += 1
            service.send(role, records, partition=partition)
    return count, bad


class Chaos:
    def __init__(self, broker, service, options, seed):
        self.broker, self.service, self.options = broker, service, options
        self.random, self.live = random.Random(seed), []
        self.join()
        self.join()

    def join(self):
        self.live.append(self.service.start(*self.options))
        return self.live[-1]

    def victim(self):
        """A worker that is serving."""
        serving = eventually(lambda: [each for each in self.live if each.total("partitions")])
        return self.random.choice(serving)

    def replace(self, worker):
        worker.process.wait(40)
        self.live.remove(worker)
        if len(self.live) < 2:
            self.join()

    def frozen_in_commit(self):
        """Stop workers at random until one is caught with a transaction open."""
        while True:
            worker = self.victim()
            owned = [int(each.labels["partition"]) for each in worker.samples("keys")]
            state = [kafka.TopicPartition(self.service.topic("state"), each) for each in owned]
            for _ in range(20):
                time.sleep(self.random.uniform(0.01, 0.1))
                worker.process.send_signal(signal.SIGSTOP)
                time.sleep(0.05)  # lets a commit that the broker already has complete
                if ends(self.service, state, "read_committed") != ends(self.service, state):
                    return worker
                worker.process.send_signal(signal.SIGCONT)
            assert remaining(self.service), "the input ran out before the faults did"

    def kill(self, worker=None):
        worker = worker or self.victim()
        worker.process.kill()
        self.replace(worker)

    def kill_in_commit(self):
        self.kill(self.frozen_in_commit())

    def kill_in_restore(self):
        while len(self.live) >= PARTITIONS:
            self.leave()
        while True:
            worker = self.join()
            eventually(lambda worker=worker: "restoring" in worker.log)
            self.kill(worker)
            if worker.log.count("restoring") > worker.log.count("took a partition"):
                return

    def freeze(self):
        worker = self.frozen_in_commit()
        others = [each for each in self.live if each is not worker]
        eventually(lambda: sum(each.total("partitions") for each in others) == PARTITIONS)
        worker.process.send_signal(signal.SIGCONT)

    def leave(self):
        worker = self.victim()
        worker.stop()
        self.replace(worker)

    def restart_broker(self):
        self.broker.stop_kafka()
        self.broker.start_kafka()


def ends(service, partitions, isolation="read_uncommitted"):
    specs = dict.fromkeys(partitions, OffsetSpec.LATEST)
    found = service.admin.list_partition_offsets(specs, isolation)
    return {partition: each.offset for partition, each in found.items()}


def remaining(service, inputs=None):
    group, topics = f"streamconf-{service.name}", (inputs or service).topic
    partitions = [
        kafka.TopicPartition(topics(role), number)
        for role in ("predictions", "labels")
        for number in range(PARTITIONS)
    ]
    committed = service.admin.list_group_offsets(group)[group]
    return sum(
        end - (committed[each].offset if each in committed else 0)
        for each, end in ends(service, partitions).items()
    )


def outputs(service):
    """What a read_committed consumer gets, in its order within each key."""
    alerts = service.read("alerts")
    return {
        "intervals": sorted(service.read("intervals"), key=lambda each: each["key"]),
        "rejected": sorted(service.read("rejected"), key=lambda each: each["topic"]),
        "key alerts": sorted(filter(lambda each: each["key"], alerts), key=lambda a: a["key"]),
        "stream alerts": [each for each in alerts if not each["key"]],
    }


def run(directory, client, events, faults, seed=0):
    with Broker(directory, free_port()) as broker:
        services = [Service(broker.address, name, directory, client) for name in ("faulty", "calm")]
        try:
            return _run(broker, *services, events, faults, seed)
        finally:
            for service in services:
                service.close()


def _run(broker, faulty, calm, events, faults, seed):
    faulty.create(PARTITIONS)
    good, bad = send_input(faulty, events, seed)
    rate = events // (2 * PARTITIONS * SECONDS_A_FAULT * (faults + 2))
    options = ["--session-timeout", f"{SESSION_SECONDS}s", "--snapshot-after-bytes", 200_000]
    chaos = Chaos(broker, faulty, [*options, "--max-rate", rate], seed)
    for fault in itertools.islice(itertools.cycle(FAULTS), faults):
        before = eventually(lambda: remaining(faulty))
        eventually(lambda before=before: remaining(faulty) < before)
        time.sleep(chaos.random.random())
        assert remaining(faulty), "the input ran out before the faults did"
        print(f"{fault}, with {remaining(faulty):,} records to go", flush=True)
        getattr(chaos, fault)()
    for worker in chaos.live:
        assert worker.process.poll() is None, worker.log
        worker.process.kill()
    last = faulty.start(*options)
    inputs = [f"--{role}-topic={faulty.topic(role)}" for role in ("predictions", "labels")]
    workers = [last, calm.start(*inputs)]
    for worker in workers:
        eventually(lambda worker=worker: worker.total("labels_total") == good, 600)
        worker.wait_for("rejected_total", bad)
        worker.wait_for("consumer_lag", 0)
    times_fired = last.total("alerts_total", scope="stream")
    for worker in workers:
        worker.stop()

    got, expected = outputs(faulty), outputs(calm)
    assert sorted(each["id"] for each in got["intervals"]) == list(range(good))
    assert len({(r["topic"], r["partition"], r["offset"]) for r in got["rejected"]}) == bad
    for each in (got, expected):
        each["rejected"].sort(key=lambda r: (r["topic"], r["partition"], r["offset"]))
    for name in ("intervals", "rejected", "key alerts"):
        assert got[name] == expected[name], name
        assert got[name], name
    # These depend on the order in which partitions are heard, so the state is their check.
    for alert in {each["alert"] for each in got["stream alerts"]}:
        states = [each["state"] for each in got["stream alerts"] if each["alert"] == alert]
        assert states == (["firing", "resolved"] * len(states))[: len(states)]
    assert Counter(each["state"] for each in got["stream alerts"])["firing"] == times_fired
    return {name: len(records) for name, records in got.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("None lost or repeated:", run(Path(scratch), sys.argv[1], *map(int, sys.argv[2:])))
