"""A worker of the last release is killed mid-stream, and this one takes over."""

import io
import json
import os
import subprocess
import tarfile
import time
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest

from harness import eventually
from streamconf import Label, Prediction

RELEASE = "b64fc47"
COUNT, DELAY, KEYS, COMPARED = 12_000, 400, 4, 40


@pytest.fixture
def old_source(tmp_path, program, unavailable):
    command = [program("git"), "archive", RELEASE, "streamconf", "connectors"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        unavailable(f"this checkout lacks commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "old", filter="data")
    return os.pathsep.join([str(tmp_path / "old"), str(tmp_path / "old/connectors")])


def test_nothing_is_lost_and_the_intervals_take_no_step(service, old_source):
    keys = np.arange(COUNT) % KEYS
    actuals = np.random.default_rng(0).normal(5, 1 + keys)
    service.create(2)
    for partition in range(2):
        ids = range(partition, COUNT, 2)
        predictions = [Prediction(n, 4.0, f"k{keys[n]}", n) for n in ids]
        service.send("predictions", predictions, partition=partition)
        service.send(
            "labels", [Label(n, actuals[n].item(), n + DELAY) for n in ids], partition=partition
        )
    options = ["--max-rate", 1_000, "--snapshot-after-bytes", 200_000]
    old = service.start(*options, PYTHONPATH=old_source)
    eventually(lambda: old.total("labels_total") > COUNT / 2, 240)
    old.process.kill()
    old.process.wait()
    killed_at = time.time() * 1_000
    new = service.start()
    new.wait_for("labels_total", COUNT)
    assert new.log.count("read what a version 1 journal served") == 2, new.log
    messages = service.messages("intervals")
    answers = sorted(
        (json.loads(each.value) | {"at": each.timestamp} for each in messages), key=itemgetter("id")
    )
    assert [each["id"] for each in answers] == list(range(COUNT))
    assert service.read("rejected") == []
    assert new.total("waiting_predictions") == new.total("waiting_labels") == 0

    lower, upper, at = (
        np.array([each[name] for each in answers], float) for name in ("lower", "upper", "at")
    )
    width, missed_by = upper - lower, np.fmax(np.fmax(lower - actuals, actuals - upper), 0)
    assert new.total("misses_total") == np.count_nonzero(missed_by)
    assert new.total("interval_score_total") == pytest.approx(np.nansum(width + 20 * missed_by))
    steps = []
    for key in range(KEYS):
        before, after = (
            width[(keys == key) & (at < killed_at)],
            width[(keys == key) & (at > killed_at)],
        )
        steps.append(after[:COMPARED].mean() / before[-COMPARED:].mean())
    print("The first widths of each key over its last:", np.round(steps, 2))
    assert np.mean(steps) == pytest.approx(1, rel=0.25)
    # One key's step is noisy: it is relearned from 64 labels, and the moment of the kill varies.
    assert steps == pytest.approx([1] * KEYS, rel=0.35)
