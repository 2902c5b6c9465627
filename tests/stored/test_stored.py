"""State that a release wrote must open in every later one. Never rewrite the files here.

For a new format version, write a new folder: python tests/stored/test_stored.py
"""

import io
import pickle
from pathlib import Path

import msgspec
import numpy as np
import pytest

from streamconf import Calibrator, CoverageAlarm, Label, Monitor, Prediction, RollingCVC, snapshots
from streamconf.monitor import MonitorSettings
from streamconf_connectors.hosting import dump_linear, load_model
from streamconf_connectors.service.changelog import Progress
from streamconf_connectors.service.shard import Inputs, Shard

HERE = Path(__file__).parent
ERRORS = np.arange(400) * 7 % 19 - 9.0  # each of -9 to 9, in every run of 19
MODEL = dump_linear(1.0, {"x": 2.0})


def write(folder):
    calibrator, alarm, rolling = Calibrator(window=19), CoverageAlarm(), RollingCVC(["a", "b"], 100)
    calibrator.run(np.zeros(len(ERRORS)), ERRORS)
    alarm.run(np.arange(2_000) % 2 > 0)
    rolling.update(np.column_stack([ERRORS**2 + 50, ERRORS[::-1] ** 2]))
    settings = MonitorSettings(method="split", window=19, model_window=100, max_waiting=50)
    shard = Shard.new(settings)
    shard.host_files({"hosted": MODEL})
    records = [
        Prediction(n, 90.0, "k", n, 1 + error, features={"x": 0})
        for n, error in enumerate(ERRORS.tolist())
    ]
    records.append(Prediction("waiting", 90.0, "k", 400, features={"x": 0}))
    shard.apply(Inputs(bytes(len(records)), records, []))
    progress = Progress("group", {"predictions": 401}, commits=1)
    entry = {"progress": progress, "inputs": Inputs(b"\1", [], [Label("waiting", 1.0, 401)])}
    snapshot = [*snapshots.parts("Checkpoint", progress, {}), *shard.snapshot_parts()]
    files = {
        "calibrator": calibrator.snapshot(),
        "alarm": alarm.snapshot(),
        "rolling": rolling.snapshot(),
        "monitor": shard.monitor.snapshot(),
        "state_log": b"".join(snapshot) + snapshots.pack("Entry", entry, {}),
        "linear.json": MODEL,
    }
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)


@pytest.fixture(params=sorted(each.name for each in HERE.glob("version_*")))
def stored(request):
    return lambda name: (HERE / request.param / name).read_bytes()


def test_library_state(stored):
    interval = Calibrator.restore(stored("calibrator")).predict_interval(0.0)
    assert -10 < interval.lower <= ERRORS[400 % 19] <= interval.upper < 10
    assert CoverageAlarm.restore(stored("alarm")).firing
    assert list(RollingCVC.restore(stored("rolling")).members) == ["b"]
    assert load_model(stored("linear.json")) == load_model(MODEL)


def test_monitor(stored):
    monitor = pickle.loads(pickle.dumps(Monitor.restore(stored("monitor"))))
    assert monitor.process([Label("waiting", 1.0)]) == []
    assert (monitor.tallies()[0].labels, monitor.model_set().champion) == (401, "hosted")


def test_state_topic(stored):
    stream = io.BytesIO(stored("state_log"))
    assert snapshots.read("Checkpoint", stream, Progress)[0].offsets == {"predictions": 401}
    shard = Shard.restore(stream)
    shard.apply(msgspec.convert(snapshots.read("Entry", stream)[0]["inputs"], Inputs))
    [answer], _ = shard.apply(Inputs(b"\0", [Prediction("next", key="k", features={"x": 5})], []))
    assert (answer.model, answer.lower, answer.upper, answer.basis) == ("hosted", 2, 20, "key")
    assert shard.monitor.counts().waiting_predictions == 1


if __name__ == "__main__":
    write(HERE / f"version_{snapshots.FORMAT_VERSION}")
