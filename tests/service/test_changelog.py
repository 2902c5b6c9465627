"""The state topic: snapshots, the journal between their pieces, and what it says was served."""

import json
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from harness import eventually
from streamconf import Label, Prediction, SnapshotError, snapshots
from streamconf.monitor import Basis, MonitorSettings, Served
from streamconf_connectors.kafka.client import Partition, connect
from streamconf_connectors.kafka.settings import KafkaSettings
from streamconf_connectors.service import changelog
from streamconf_connectors.service.changelog import Changelog, Progress
from streamconf_connectors.service.shard import Inputs, Issued, Shard


@pytest.fixture
def cluster(service):
    service.create(roles=["state"])
    with closing(connect(KafkaSettings(bootstrap_servers=service.address))) as cluster:
        yield cluster


@pytest.fixture
def partition(service):
    return Partition(service.topic("state"), 0)


@pytest.mark.parametrize("deletes", [True, False])
def test_a_restore_after_any_commit_gives_that_state(cluster, partition, deletes, monkeypatch):
    monkeypatch.setattr(changelog, "PIECE_BYTES", 30_000)
    shard, log = Shard.new(MonitorSettings(window=20)), Changelog(cluster, partition)
    replacements = []
    shard.monitor.process([Prediction("first", 0.0, "k", 0, 1.0)])
    size = len(shard.monitor.snapshot()) // 200  # so that snapshots fall due every few commits
    with closing(cluster.writer(partition.topic)) as writer:
        for commit in range(20):
            progress = Progress("group", {}, commit)
            writer.begin()
            if commit:
                records = [Prediction(f"{commit}-{n}", 0.0, "k", n, n % 7.0) for n in range(size)]
                inputs = Inputs(bytes(len(records)), records, [])
                _, issued = shard.apply(inputs)
                replaced = log.write_entry(writer, progress, inputs, issued)
            else:
                replaced = log.write_snapshot(writer, progress, shard)
            writer.commit("group", {})
            if replaced:
                replacements.append(commit)
                if deletes:
                    cluster.delete_before(partition, replaced)
            if log.is_snapshot_due(1):
                assert log.start_incremental_snapshot(progress, shard)
            restored_progress, restored = Changelog(cluster, partition).restore(partition)
            assert restored_progress == progress
            assert restored.monitor.snapshot() == shard.monitor.snapshot()
    first, second, *_ = replacements
    assert second - first > 2, "each snapshot should have been spread over several commits"


def test_large_state_is_not_copied(cluster, partition, monkeypatch):
    monkeypatch.setattr(changelog, "MAX_INCREMENTAL_BYTES", 1_000)
    log = Changelog(cluster, partition)
    assert not log.start_incremental_snapshot(Progress("group", {}), Shard.new(MonitorSettings()))
    assert not log.has_entries


def test_the_stored_layout(service, cluster, partition):
    stored = (Path(__file__).parent.parent / "stored/version_1/state_log").read_bytes()
    snapshot = stored[: stored.rindex(b"streamconf\1\0")]
    inputs = Inputs(b"\1", [], [Label("waiting", 1.0, 401)])
    entry = snapshots.pack("Entry", {"progress": Progress("group", {}, 2), "inputs": inputs}, {})
    messages = [(b"draft", snapshot[:99]), (b"entry", entry[:9]), (b"more", entry[9:])]

    def restore(more):
        keys = iter(key for key, _ in more)
        service.send("state", [value for _, value in more], key=lambda _: next(keys))
        return Changelog(cluster, partition).restore(partition)

    with pytest.raises(SnapshotError, match="cut short"):
        restore(messages)
    progress, shard = restore([(b"draft-more", snapshot[99:]), (b"draft-end", b"")])
    assert (progress.commits, shard.monitor.tallies()[0].labels) == (2, 401)


def test_a_killed_worker_goes_on_from_an_incremental_snapshot(service):
    service.create()
    worker = service.start("--snapshot-after-bytes", 1)
    answered = 0

    def predict():
        nonlocal answered
        service.send("predictions", [{"id": answered, "prediction": 0, "actual": 1}] * 50)
        answered += 1
        worker.wait_for("predictions_total", answered)

    def starts_with_one():
        predict()
        return service.messages("state")[0].key == b"draft"

    eventually(starts_with_one)
    worker.process.kill()
    worker = service.start()
    predict()
    worker.wait_for("rejected_total", 49 * answered, reason="repeated_prediction")
    assert [each["id"] for each in service.read("intervals")] == list(range(answered))


def test_a_restore_scores_what_the_journal_says_was_issued(cluster, partition):
    """The journal's models and bounds are none that this release would choose."""
    settings = MonitorSettings(confidence_level=(0.9, 0.5))
    shard, log = Shard.new(settings), Changelog(cluster, partition)
    records = [Prediction(n, predictions={"a": 0.0, "b": 1.0}) for n in ("x", "x", "y")]
    inputs = Inputs(bytes(3), records, [])
    with closing(cluster.writer(partition.topic)) as writer:
        writer.begin()
        log.write_snapshot(writer, Progress("group", {}), shard)
        lower, upper = np.array([[[-4, -1]] * 2, [[6, 2]] * 2])
        served = Served(["b", "b"], lower, upper, np.full((2, 2), Basis.KEY))
        issued = Issued.of([(np.array([0, 2]), served)])
        log.write_entry(writer, Progress("group", {}, 1), inputs, issued)
        writer.commit("group", {})
    monitor = Changelog(cluster, partition).restore(partition)[1].monitor
    monitor.process([Label("x", 3.0), Label("y", -5.0)])
    found = [(t.labels, t.missed_below, t.missed_above, t.width_sum) for t in monitor.tallies()]
    assert found == [(2, 1, 0, 20), (2, 1, 1, 6)]
    assert monitor.counts().served == {"a": 0, "b": 2}


def test_served_bounds_are_scored_through_a_kill(service):
    service.create()
    shown = {"a": [9, 11], "b": [None, 20], "bad": [1]}
    shown["deep"] = json.loads("[" * 50 + "]" * 50)
    records = [{"id": id_, "prediction": 10, "ui": {"range": each}} for id_, each in shown.items()]
    service.send("predictions", records)
    worker = service.start("--served-field", "ui.range")
    worker.wait_for("rejected_total", 1, reason="bad_served")
    worker.wait_for("rejected_total", 1, reason="bad_field")
    answers = [(each["lower"], each["upper"]) for each in service.read("intervals")]
    assert answers == [(9, 11), (None, 20)]
    assert service.read("intervals")[0]["basis"] == "served"
    worker.process.kill()
    service.send("labels", [Label("a", 12.0), Label("b", 12.0)])
    worker = service.start()
    worker.wait_for("labels_total", 2)
    assert (worker.total("misses_total"), worker.total("interval_score_total")) == (
        1,
        pytest.approx(22),
    )


def test_a_commit_with_more_models_than_one_batch_holds_is_replayed_as_it_was():
    records = [
        Prediction(n, None, "k", n, n % 7.0, predictions={f"m{n // 3}": 0}) for n in range(330)
    ]
    inputs, settings = Inputs(bytes(330), records, []), MonitorSettings(confidence_level=0.5)
    first, second = Shard.new(settings), Shard.new(settings)
    _, issued = first.apply(inputs)
    assert len(list(first.host.batches(records))) > 1
    replayed = second.replay(inputs, issued, had_bad_control=False)
    _, served = issued.between(0, len(records), 1)
    assert [model for each in replayed for model in each.served.models] == served.models
    assert np.array_equal(np.concatenate([each.served.upper for each in replayed]), served.upper)
    assert second.monitor.tallies() == first.monitor.tallies()


def test_a_journal_of_version_1_corrects_nothing(service, cluster, partition):
    """It rejected every label after the first, also one for an early label in its snapshot."""
    shard = Shard.new(MonitorSettings(method="split", confidence_level=0.5, maximum=50))
    shard.apply(Inputs.of([Label("early", 1.0, 0), Prediction("old", 0.0, time=0)], []))
    commits = [
        [Label("early", 9.0, 1), Prediction("early", 0.0, time=1), Label("old", 1.0, 1)],
        [Label("old", 9.0, 2), Prediction("own", 0.0, time=2, actual=1.0), Label("own", 9.0, 2)],
        [Prediction("new", 0.0, time=3), *(Label("new", y, 3) for y in (99.0, 1.0, 9.0, 99.0))],
    ]
    snapshot = [*snapshots.parts("Checkpoint", Progress("group", {}), {}), *shard.snapshot_parts()]
    service.create(roles=["intervals"])
    service.send("state", [b"".join(snapshot)], key=lambda _: b"checkpoint")
    for number, records in enumerate(commits, 1):
        facts = {"progress": Progress("group", {}, number), "inputs": Inputs.of(records, [])}
        service.send("state", [snapshots.pack("Entry", facts, {})], key=lambda _: b"entry")
    _, shard = Changelog(cluster, partition).restore(Partition(service.topic("intervals"), 0))
    counts = shard.monitor.counts()
    assert (counts.corrected_labels, shard.monitor.tallies()[0].labels) == (0, 4)
    assert +Counter(counts.rejected) == {"repeated_label": 4, "outside_limits": 2}
    assert shard.monitor.process([Prediction("next", 0.0)])[0].upper == 1
