import os
from importlib import import_module

import numpy as np
import pytest
from river import linear_model

from harness import eventually
from streamconf import IntervalRecord, Monitor, Prediction
from streamconf_connectors.hosting.host import Host
from streamconf_connectors.hosting.learner import dump_learner
from streamconf_connectors.hosting.linear import dump_linear

KEY = "a signing key for tests, long enough to be taken"


def test_one_set_for_two_workers(service):
    rng = np.random.default_rng(0)

    def send(numbers):
        for partition in range(3):
            records = [
                {"id": n, "predictions": {"a": 3 * rng.normal(), "b": rng.normal()}, "actual": 0}
                for n in numbers[partition::3]
            ]
            service.send("predictions", records, partition=partition)

    def settled():
        return sorted(worker.total("partitions") for worker in workers) == [1, 2]

    def total(metric, **labels):
        return sum(worker.total(metric, **labels) for worker in workers)

    service.create(3)
    workers = [service.start(), service.start()]
    eventually(settled)
    send(range(3_000))
    eventually(lambda: total("model_champion", model="b") == 1)
    eventually(lambda: total("labels_total") == 3_000 and total("consumer_lag") == 0)
    send(range(3_000, 3_030))
    eventually(lambda: total("labels_total") == 3_030)
    assert {each["model"] for each in service.read("intervals") if each["id"] >= 3_000} == {"b"}
    [change] = [each for each in service.read("model-sets") if each["previous_champion"]]
    assert (change["key"], change["members"], change["champion"]) == (None, ["b"], "b")
    assert change["pvalues"]["a"] < 0.01


def test_hosted_models_predict_learn_and_survive_restarts(service, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMCONF_SIGNING_KEY", KEY)
    files = {
        "stale": dump_linear(0.0, {"x": 1.0}),
        "broken": dump_linear(0.0, {"absent": 1.0}),
        "learner": dump_learner(linear_model.LinearRegression()),
    }
    host, options = Host(1_000), []
    for name, data in files.items():
        host.add(name, data)
        (tmp_path / name).write_bytes(data)
        options += ["--model", f"{name}={tmp_path / name}"]
    records = [
        Prediction(n, features={"x": x}, actual=3 * x + noise, time=n)
        for n, (x, noise) in enumerate(np.random.default_rng(0).normal(size=(3_000, 2)).tolist())
    ]
    service.create()
    for part, ending in enumerate(["terminate", "kill", "terminate"]):
        service.send("predictions", records[part * 1_000 :][:1_000])
        worker = service.start(*options)
        worker.wait_for("labels_total", (part + 1) * 1_000)
        assert worker.total("model_failures_total", model="broken") == (part + 1) * 1_000
        getattr(worker.process, ending)()
        worker.process.wait(30)

    [batch] = host.batches(records)
    outputs = Monitor().run(*batch).records()
    expected = [each for each in outputs if isinstance(each, IntervalRecord)]
    served = [(each["model"], each["prediction"]) for each in service.read("intervals")]
    assert served == [(each.model, each.prediction) for each in expected]
    assert (served[0][0], served[-1][0]) == ("stale", "learner")


LIBRARY = """
from river.base import Regressor

class Counter(Regressor):
    labels = 0
    def predict_one(self, x):
        return self.labels
    def learn_one(self, x, y):
        self.labels += 1
"""


@pytest.mark.parametrize("is_published", [False, True])
def test_a_wrong_key_or_a_changed_library_loses_nothing(
    service, tmp_path, monkeypatch, is_published
):
    """A published learner is only in the journal, and the other is in the snapshot."""
    monkeypatch.setenv("STREAMCONF_SIGNING_KEY", KEY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    library, file = tmp_path / "user_library.py", tmp_path / "model"
    library.write_text(LIBRARY)
    file.write_bytes(dump_learner(import_module("user_library").Counter()))
    options = ["--method", "split", "--pin", "m", *["--model", f"m={file}"] * (not is_published)]
    service.create()
    if is_published:
        assert service.run("publish", "m", file).returncode == 0

    def answer(ids):
        worker = service.start(*options)
        service.send("predictions", [Prediction(n, 1.0, actual=3, features={}) for n in ids])
        worker.wait_for("labels_total", ids[-1] + 1)
        return worker, service.read("intervals")[-1]

    answer(range(30))[0].process.kill()
    assert (
        "signature does not match"
        in service.start(*options, STREAMCONF_SIGNING_KEY="x" * 32).failure()
    )
    library.write_text("")
    worker, last = answer([30])
    assert (last["model"], last["lower"], last["upper"]) == ("default", -1, 3)
    assert "error a hosted model no longer loads" in worker.log
    assert worker.total("model_failures_total", model="m") == 2
    worker.process.kill()
    library.write_text(LIBRARY)
    _, last = answer([31])
    assert (last["model"], last["prediction"]) == ("m", 31)
