"""A worker takes over the state topic that commit b64fc47 left in the middle of a snapshot."""

import json
import os
import re
from base64 import b64decode
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.errors import TopicAlreadyExistsError

from harness import Service, eventually
from stored_streams import HERE, SERVICE, SERVICE_SETTINGS, SIGNING_KEY, assert_near, open_archive

FILES, SAID = open_archive("state_topic")
TOPICS = json.loads(FILES["topics.json"])


@pytest.fixture
def stored(broker, client, tmp_path):
    """The state names its topics, so they have the names that they had."""
    service = Service(broker, SERVICE, tmp_path, client)
    yield service
    service.close()  # first, since a client that asks after a deleted topic may create it again
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        names = [name for name in admin.list_topics() if name.startswith(f"{SERVICE}.")]
        admin.delete_topics(names)
        eventually(lambda: can_create(admin, names))


def can_create(admin, names):
    """A topic leaves the list before its deletion is done, and its name is taken until then."""
    shapes = {name: {"num_partitions": 1, "replication_factor": 1} for name in names}
    try:
        admin.create_topics(shapes, validate_only=True)
    except TopicAlreadyExistsError:
        return False
    return True


def start(service, folder, **replaced):
    service.create(roles=TOPICS, **{"retention.ms": "-1"})
    for role, messages in TOPICS.items():
        keys = iter(key and key.encode() for key, _ in messages)
        values = replaced.get(role, (b64decode(value) for _, value in messages))
        service.send(role, values, key=lambda _, keys=keys: next(keys))
    arguments = []
    for name in ("linear", "learner"):
        (folder / name).write_bytes(FILES[name])
        arguments += ["--model", f"{name}={folder / name}"]
    variables = {f"STREAMCONF_{name.upper()}": str(each) for name, each in SERVICE_SETTINGS.items()}
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    return service.start(
        *arguments, **variables, STREAMCONF_SIGNING_KEY=SIGNING_KEY, PYTHONPATH=path
    )


def assert_same_figures(worker, expected):
    for tally in expected["tallies"]:
        level = {"level": str(tally["confidence_level"])}
        worker.wait_for("labels_total", tally["labels"], **level)
        assert worker.total("predictions_total", **level) == tally["predictions"]
        assert worker.total("misses_total", side="below", **level) == tally["missed_below"]
        assert worker.total("misses_total", side="above", **level) == tally["missed_above"]
        for metric, name in (("width", "width_sum"), ("score", "score_sum")):
            total = worker.total(f"interval_{metric}_total", **level)
            assert total == pytest.approx(tally[name], rel=1e-12)
    assert worker.total("waiting_predictions") == expected["counts"]["waiting_predictions"]
    assert worker.total("model_champion", model=expected["model_set"]["champion"]) == 1
    for reason in ("malformed", "repeated_prediction"):
        assert worker.total("rejected_total", reason=reason) == 1


def test_a_worker_carries_on(stored, tmp_path):
    worker = start(stored, tmp_path)
    assert_same_figures(worker, SAID["stored"])
    assert b"draft" not in [each.key for each in stored.messages("state")], "no fresh snapshot"
    stored.send("labels", SAID["labels"])
    assert_same_figures(worker, SAID["after_labels"])
    stored.send("predictions", SAID["probes"])
    worker.wait_for("waiting_predictions", len(SAID["probes"]))
    new = stored.read("intervals")[len(TOPICS["intervals"]) :]
    for answer, expected in zip(new, SAID["first"], strict=True):
        for name in ("id", "model", "prediction", "basis"):
            assert answer[name] == expected[name]
        assert_near(answer["lower"], answer["upper"], (expected["lower"], expected["upper"]))
    assert "computed anew" not in worker.log


def test_the_journal_is_scored_as_the_intervals_topic_says(stored, tmp_path):
    """There the last ten intervals lie far above their labels, where no method would put them."""
    intervals = [json.loads(b64decode(value)) for _, value in TOPICS["intervals"]]
    actuals = {each["id"]: each["actual"] for each in SAID["labels"]}
    below = SAID["after_labels"]["tallies"][0]["missed_below"]
    for each in intervals[-10:]:
        below += actuals[each["id"]] >= each["lower"]
        for band in (each, *each["bands"]):
            band["lower"], band["upper"] = band["lower"] + 1_000, band["upper"] + 1_000
    worker = start(stored, tmp_path, intervals=intervals)
    stored.send("labels", SAID["labels"])
    worker.wait_for("labels_total", len(intervals), level="0.9")
    assert worker.total("misses_total", side="below", level="0.9") == below


def test_intervals_that_are_gone_are_computed(stored, tmp_path):
    left = [b64decode(value) for _, value in TOPICS["intervals"][-30:]]
    worker = start(stored, tmp_path, intervals=left)
    stored.send("labels", SAID["labels"])
    worker.wait_for("labels_total", len(TOPICS["intervals"]), level="0.9")
    assert re.search("computed anew.* intervals=50\n", worker.log)


def test_the_learner_keeps_its_progress_and_its_waiting_features(stored, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMCONF_PIN", "learner")
    worker = start(stored, tmp_path)
    stored.send("labels", SAID["labels"])
    worker.wait_for("labels_total", len(TOPICS["intervals"]), level="0.9")
    stored.send("predictions", [{"id": "next", "features": {"x": 0}}])
    worker.wait_for("waiting_predictions", 1)
    last, learned = stored.read("intervals")[-1], SAID["learner"]
    assert (last["model"], last["prediction"]) == ("learner", learned["total"] / learned["labels"])
