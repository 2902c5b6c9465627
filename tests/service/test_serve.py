import base64
import csv
import json
import math
import subprocess
import urllib.parse

import kafka
import pytest

from broker import HOST, free_port, running
from flights import flight_records
from harness import STREAMCONF, eventually, fetch


def bounds(record):
    lower, upper = record["lower"], record["upper"]
    return -math.inf if lower is None else float(lower), math.inf if upper is None else float(upper)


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


def test_bad_records_are_rejected_and_change_nothing(service):
    bad = [
        (b"\xff\xfe", "malformed"),
        (b'{"id": "\xff", "prediction": 1}', "malformed"),
        (b"", "malformed"),
        (b'{"id": 1, "prediction": 1, "x": ' + b"[" * 100_000, "malformed"),
        (b"[1]", "bad_field"),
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


def test_prometheus_scrapes_the_worker(service, program, tmp_path):
    worker = service.start("--create-inputs", 2, "--metrics-keys", 6, "--method", "split")
    eventually(lambda: worker.get("/readyz"))
    records = [{"id": n, "key": f"k{n % 50}", "prediction": 0, "actual": n} for n in range(400)]
    service.send("predictions", records, key=lambda record: record["key"].encode())
    worker.wait_for("predictions_total", 400)
    lint = [program("promtool"), "check", "metrics"]
    subprocess.run(lint, input=worker.get("/metrics"), text=True, check=True)

    config, address = tmp_path / "prometheus.yml", f"{HOST}:{free_port()}"
    targets = [{"targets": [f"{HOST}:{worker.port}"]}]
    job = {"job_name": "streamconf", "scrape_interval": "1s", "static_configs": targets}
    config.write_text(json.dumps({"scrape_configs": [job]}))
    command = [program("prometheus"), f"--config.file={config}", f"--web.listen-address={address}"]
    command.append(f"--storage.tsdb.path={tmp_path / 'data'}")

    def value(query):
        answer = fetch(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}")
        return sum(float(each["value"][1]) for each in json.loads(answer)["data"]["result"])

    with running(command, tmp_path / "prometheus.log", "ready to receive"):
        eventually(lambda: value("streamconf_labels_total") == 400)
        intervals = service.read("intervals")
        missed = sum(not bounds(each)[0] <= each["id"] <= bounds(each)[1] for each in intervals)
        assert value('streamconf_misses_total{side="above"}') == missed > 0
        assert value("count(streamconf_key_predictions_total)") == 6
        assert value("streamconf_processing_seconds_count") > 0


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
