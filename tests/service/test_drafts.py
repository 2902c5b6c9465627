"""Snapshots that are written a few pieces at a time, between the entries of the journal."""

from contextlib import closing
from pathlib import Path

import pytest

from harness import eventually
from streamconf import Label, Prediction, SnapshotError, snapshots
from streamconf.monitor.settings import MonitorSettings
from streamconf_connectors.kafka.client import Partition, connect
from streamconf_connectors.kafka.settings import KafkaSettings
from streamconf_connectors.service import pieces, state_log
from streamconf_connectors.service.engine import Engine, Inputs
from streamconf_connectors.service.state_log import Entry, Progress, StateLog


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
    monkeypatch.setattr(pieces, "PIECE_BYTES", 4_000)
    engine, log = Engine.new(MonitorSettings(window=20)), StateLog(cluster, partition)
    replacements = []
    with closing(cluster.writer(partition.topic)) as writer:
        for commit in range(20):
            progress = Progress("group", {}, commit)
            writer.begin()
            if commit:
                records = [Prediction(f"{commit}-{n}", 0.0, "k", n, n % 7.0) for n in range(70)]
                inputs = Inputs(bytes(len(records)), records, [])
                engine.apply(inputs)
                replaced = log.write_entry(writer, Entry(progress, inputs))
            else:
                replaced = log.write_checkpoint(writer, progress, engine)
            writer.commit("group", {})
            if replaced:
                replacements.append(commit)
                if deletes:
                    cluster.delete_before(partition, replaced)
            if log.is_checkpoint_due(1):
                assert log.start_draft(progress, engine)
            restored_progress, restored = StateLog(cluster, partition).restore()
            assert restored_progress == progress
            assert restored.monitor.snapshot() == engine.monitor.snapshot()
    first, second, *_ = replacements
    assert second - first > 2, "each draft should have been spread over several commits"


def test_large_state_is_not_copied(cluster, partition, monkeypatch):
    monkeypatch.setattr(state_log, "MAX_DRAFT_BYTES", 1_000)
    log = StateLog(cluster, partition)
    assert not log.start_draft(Progress("group", {}), Engine.new(MonitorSettings()))
    assert not log.has_entries


def test_the_stored_layout(service, cluster, partition):
    stored = (Path(__file__).parent.parent / "stored/version_1/state_log").read_bytes()
    checkpoint = stored[: stored.rindex(b"streamconf\1\0")]
    inputs = Inputs(b"\1", [], [Label("waiting", 1.0, 401)])
    entry = snapshots.pack("Entry", Entry(Progress("group", {}, 2), inputs), {})
    messages = [(b"draft", checkpoint[:99]), (b"entry", entry[:9]), (b"more", entry[9:])]

    def restore(more):
        keys = iter(key for key, _ in more)
        service.send("state", [value for _, value in more], key=lambda _: next(keys))
        return StateLog(cluster, partition).restore()

    with pytest.raises(SnapshotError, match="cut short"):
        restore(messages)
    progress, engine = restore([(b"draft-more", checkpoint[99:]), (b"draft-end", b"")])
    assert (progress.commits, engine.monitor.tallies()[0].labels) == (2, 401)


def test_a_killed_worker_goes_on_from_a_draft(service):
    service.create()
    worker = service.start("--snapshot-after-bytes", 1)
    answered = 0

    def predict():
        nonlocal answered
        service.send("predictions", [{"id": answered, "prediction": 0, "actual": 1}] * 50)
        answered += 1
        worker.wait_for("predictions_total", answered)

    def starts_with_a_draft():
        predict()
        return service.messages("state")[0].key == b"draft"

    eventually(starts_with_a_draft)
    worker.process.kill()
    worker = service.start()
    predict()
    worker.wait_for("rejected_total", 49 * answered, reason="repeated_prediction")
    assert [each["id"] for each in service.read("intervals")] == list(range(answered))
