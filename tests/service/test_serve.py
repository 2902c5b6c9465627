import base64
import csv
import json
import math
import subprocess

import confluent_kafka
import kafka
import numpy as np
import pytest

from broker import HOST, free_port
from flights import flight_records
from harness import STREAMCONF, on_each_client


def bounds(record):
    lower, upper = record["lower"], record["upper"]
    return -math.inf if lower is None else float(lower), math.inf if upper is None else float(upper)


@on_each_client
def test_flights_equal_the_replay_across_a_stop_and_a_kill(service, tmp_path):
    subprocess.run([STREAMCONF, "demo", "--out", tmp_path], check=True, capture_output=True)
    with (tmp_path / "intervals.csv").open() as file:
        replayed = [(int(row["id"]), *bounds(row), row["basis"]) for row in csv.DictReader(file)]
    predictions, labels = flight_records()
    service.create()
    cuts = ["", predictions[15_000]["time"], predictions[35_000]["time"], "9"]
    for part, ending in enumerate(["terminate", "kill", "terminate"]):
        for role, records in (("predictions", predictions), ("labels", labels)):
            service.send(role, [r for r in records if cuts[part] <= r["time"] < cuts[part + 1]])
        worker = service.start()
        worker.wait_for("labels_total", sum(each["time"] < cuts[part + 1] for each in labels))
        worker.wait_for("consumer_lag", 0)
        getattr(worker.process, ending)()
        assert worker.process.wait(30) == (0 if ending == "terminate" else -9)
    served = [(each["id"], *bounds(each), each["basis"]) for each in service.read("intervals")]
    assert served == replayed
    assert [each.key for each in service.messages("state")].count(b"checkpoint") == 1


@on_each_client
def test_bad_records_are_rejected_and_change_nothing(service):
    bad = [
        (b"\xff\xfe", "malformed"),
        (b'{"id": "\xff", "prediction": 1}', "malformed"),
        (b"", "malformed"),
        (b'{"id": 1, "prediction": 1, "x": ' + b"[" * 100_000, "malformed"),
        (b"[1]", "bad_field"),
        (b'{"id": 1, "features": {"x": %b}}' % (b"[" * 900 + b"]" * 900), "bad_field"),
        (b'{"id": "a", "prediction": NaN}', "bad_number"),
        (b'{"id": "a", "prediction": 1e999}', "bad_number"),
        (b'{"id": "a", "prediction": 1e200}', "bad_number"),
        (b'{"id": "a", "prediction": "1"}', "bad_field"),
        (b'{"prediction": 1}', "missing_field"),
        (b'{"id": "a", "prediction": 1, "time": "noon"}', "bad_time"),
        (b'{"id": "", "prediction": 1}', "bad_id"),
        (b'{"id": "first", "prediction": 7}', "repeated_prediction"),
        (b'{"id": "a", "prediction": 1, "x": "' + b"x" * 900_000 + b'"}', "too_large"),
    ]
    service.create()
    first, last = {"id": "first", "prediction": 1, "actual": 3}, {"id": 2**70, "prediction": 10}
    service.send("predictions", [first, *(value for value, _ in bad)])
    service.send("predictions", [last], key=lambda _: b"entity")
    service.send("labels", [None], key=lambda _: b"k" * 900_000)
    options = "--method", "split", "--confidence-level", 0.5
    worker = service.start(*options)
    worker.wait_for("rejected_total", len(bad) + 1)
    worker.wait_for("predictions_total", 2)
    worker.process.kill()
    service.start(*options).wait_for("rejected_total", len(bad) + 1)

    _, answer = service.messages("intervals")
    assert answer.key == b"entity"
    interval = json.loads(answer.value)
    assert interval.pop("time").endswith("Z")
    assert interval == {
        **last,
        **{"key": None, "model": "default", "lower": 8, "upper": 12},
        **{"confidence_level": 0.5, "basis": "key"},
    }
    rejected = [r for r in service.read("rejected") if r["topic"] == service.topic("predictions")]
    assert [(each["offset"], each["reason"]) for each in rejected] == [
        (offset, reason) for offset, (_, reason) in enumerate(bad, 1)
    ]
    for each, (value, reason) in zip(rejected, bad, strict=True):
        assert each["is_cut"] == (reason == "too_large")
        assert base64.b64decode(each["original"]) == value[: 2**18]


def test_compressed_input(service):
    service.create()
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        options = {"bootstrap.servers": service.address, "compression.type": codec}
        producer = confluent_kafka.Producer(options)
        record = {"id": codec, "prediction": 1, "padding": "x" * 1_000}
        producer.produce(service.topic("predictions"), json.dumps(record))
        producer.flush()
    service.start().wait_for("predictions_total", len(codecs))


def test_own_topics_and_fields_from_flags_environment_and_file(service, tmp_path):
    service.create(roles=("scores", "outcomes"))
    config = tmp_path / "settings.toml"
    config.write_text(f"""
        predictions_topic = "{service.topic("scores")}"
        id_field = "order"
        key_field = ["store", "horizon"]
        prediction_field = "model.value"
        label_id_field = "for_order"
        actual_field = "wrong"
        method = "aci"
    """)
    scores = [
        {"order": n, "store": "<a>\n", "horizon": 7, "model": {"value": 5}, "time": n}
        for n in (10, 20)
    ]
    service.send("scores", [*scores, {"order": 30}])
    service.send("outcomes", [{"for_order": "10", "sold": 8, "time": 15}])
    worker = service.start(
        *("--config", config, "--labels-topic", service.topic("outcomes"), "--method", "split"),
        STREAMCONF_ACTUAL_FIELD="sold",
        STREAMCONF_METHOD="adaptive",
        STREAMCONF_CONFIDENCE_LEVEL="0.5, 0.9",
    )
    worker.wait_for("key_predictions_total", 2, key="<a>\n|7", level="0.9")
    worker.wait_for("rejected_total", 1)
    second = service.read("intervals")[1]
    assert [(band["lower"], band["upper"]) for band in second["bands"]] == [(2, 8), (None, None)]
    assert "`model.value`" in service.read("rejected")[0]["detail"]
    assert "`model.value`" in worker.log


@on_each_client
def test_only_committed_input_counts_and_markers_block_nothing(service):
    service.create()
    service.send("predictions", [{"id": n, "prediction": 0, "time": n} for n in range(20)])
    producer = kafka.KafkaProducer(bootstrap_servers=service.address, transactional_id=service.name)
    producer.init_transactions()
    for id_, ending in (
        (1, producer.commit_transaction),
        (2, producer.abort_transaction),
        (3, None),
    ):
        producer.begin_transaction()
        producer.send(service.topic("labels"), b'{"id": %d, "actual": 1, "time": 5}' % id_).get()
        if ending:
            ending()
    worker = service.start()
    worker.wait_for("predictions_total", 20)
    assert worker.total("labels_total") == 1
    producer.commit_transaction()
    producer.close()
    worker.wait_for("labels_total", 2)
    worker.wait_for("consumer_lag", 0)


@pytest.mark.parametrize(
    ("topics", "message"),
    [
        ({}, "there is no topic"),
        ({"predictions": 2, "labels": 3}, "make them equal"),
        ({"predictions": 1, "labels": 1, "state": 1}, "set retention.ms=-1"),
    ],
)
def test_unusable_topics_stop_the_start(service, topics, message):
    for role, partitions in topics.items():
        service.create(partitions, [role])
    assert message in service.start().failure()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--name a --bootstrap-servers {closed} --connect-timeout 1s", "cannot reach Kafka at"),
        ("--name a", "give --bootstrap-servers"),
        ("--name a/b --bootstrap-servers {closed}", "cannot name a topic"),
        ("--name a --bootstrap-servers {closed} --confidence-level 90", "0.9 means 90%"),
        ("--config {config}", "did you mean 'window'"),
    ],
)
def test_wrong_settings_fail_at_once(arguments, message, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text("windw = 5")
    arguments = arguments.format(closed=f"{HOST}:{free_port()}", config=config).split()
    run = subprocess.run([STREAMCONF, "serve", *arguments], capture_output=True, text=True)
    assert run.returncode == 1
    assert message in run.stderr
    assert "Traceback" not in run.stderr


def test_alerts_span_partitions_and_survive_a_kill(service):
    errors = np.random.default_rng(0).normal(size=12_000).tolist()

    def send(numbers, shift):
        records = [{"id": n, "key": "a", "prediction": shift, "actual": errors[n]} for n in numbers]
        service.send("predictions", records, partition=1)

    service.create(2)
    send(range(5_000), 0)
    send(range(5_000, 5_200), 3)
    options = "--method", "split", "--window", 10_000
    worker = service.start(*options)
    worker.wait_for("alert_firing", 1, alert="under_coverage")
    worker.process.kill()
    worker = service.start(*options)
    worker.wait_for("key_alert_firing", 1, alert="under_coverage", key="a")
    worker.wait_for("alert_firing", 1, alert="under_coverage")
    send(range(5_200, 12_000), 0)
    worker.wait_for("alert_firing", 0, alert="under_coverage")
    alerts = [each for each in service.read("alerts") if each["alert"] == "under_coverage"]
    for key in (None, "a"):
        assert [each["state"] for each in alerts if each["key"] == key] == ["firing", "resolved"]
    assert {each["side"] for each in alerts if each["state"] == "firing"} == {"below"}
