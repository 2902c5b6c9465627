from contextlib import closing

import numpy as np
import pytest

from harness import eventually
from streamconf import InputError, Prediction, SettingsError
from streamconf.monitor import MonitorSettings
from streamconf_connectors.cli import app
from streamconf_connectors.hosting import dump_linear
from streamconf_connectors.kafka.client import Partition, connect
from streamconf_connectors.service import publishing
from streamconf_connectors.service.config import load_config
from streamconf_connectors.service.shard import MAX_PUBLISHED, Inputs, Shard


def test_calibrate_bounds_the_first_interval_on_every_partition(service, tmp_path):
    rows = [f"{n};{'ab'[n % 2]};0;{n},5" for n in reversed(range(20_000))]
    log = tmp_path / "log.csv"
    log.write_text("\n".join(["Export", "When;Store;Forecast;Sold", *rows, "20000;a;0;"]))
    settings = tmp_path / "settings.toml"
    settings.write_text('method = "split"\nwindow = 5000')
    command = ["calibrate", log, "--prediction", "forecast", "--actual", "sold", "--key", "store"]
    command += ["--time", "when", "--time-format", "s", "--config", settings]
    service.create(2)
    for partition, key in enumerate("ab"):
        service.send("predictions", [{"id": key, "key": key, "prediction": 0}], partition=partition)
    for _ in range(2):
        done = service.run(*command)
        assert "latest 10,000 rows, of 2 keys" in done.stdout, done.stderr
    worker = service.start("--config", settings)
    worker.wait_for("predictions_total", 2)
    answers = {each["key"]: (each["upper"], each["basis"]) for each in service.read("intervals")}
    assert answers == {"a": (19_000.5, "key"), "b": (19_001.5, "key")}
    assert worker.total("labels_total") == 0
    assert worker.log.count("took up a publication") == 2


@pytest.mark.parametrize("names", ["a", "aa", "aab", "abc"])
def test_calibrate_needs_one_name_for_each_prediction(names):
    command = "calibrate log.csv --prediction p --prediction q --actual y --name s"
    command += " --bootstrap-servers unused:1" + "".join(f" --model-name {n}" for n in names)
    with pytest.raises(SettingsError, match="a different --model-name for each"):
        app(command.split(), standalone_mode=False)


def test_publish_promotes_on_evidence_and_withdraw_rolls_back(service, tmp_path):
    rng, sent = np.random.default_rng(0), 0

    def served_after(count):
        nonlocal sent
        worker.wait_for("consumer_lag", 0)
        rows = enumerate(rng.normal(size=(count, 2)).tolist(), sent)
        records = [Prediction(n, x, features={"x": x}, actual=3 * x + e) for n, (x, e) in rows]
        service.send("predictions", records)
        sent += count
        worker.wait_for("labels_total", sent)
        return [each["model"] for each in service.read("intervals")[-count:]]

    def tell(*arguments, logged):
        before = worker.log.count(logged)
        assert service.run(*arguments).returncode == 0
        eventually(lambda: worker.log.count(logged) > before)

    service.create()
    worker = service.start()
    assert set(served_after(100)) == {"default"}
    for name, slope in (("worse", 0.0), ("better", 3.0)):
        (tmp_path / name).write_bytes(dump_linear(0, {"x": slope}))
        tell("publish", name, tmp_path / name, logged="took up")
    served = served_after(3_000)
    assert (served[0], served[-1], set(served)) == ("default", "better", {"default", "better"})

    config = load_config({"name": service.name, "bootstrap_servers": service.address}, None)
    with closing(connect(config.kafka)) as cluster:
        cut_short = cluster.writer(f"{config.service.group_id}-publisher")
        cut_short.begin()
        cut_short.send(Partition(service.topic("control"), 0), [(None, b'{"withdraw": "better"}')])
        cut_short.flush()
        cut_short.close()
    tell("withdraw", "unknown", logged="those are: worse, better")
    worker.process.kill()
    worker = service.start()
    assert served_after(1) == ["better"]
    tell("withdraw", "better", logged="stopped hosting")
    publishing.publish_model(config, "better", (tmp_path / "better").read_bytes(), [])
    assert set(served_after(50)) == {"default"}
    assert [each["reason"] for each in service.read("rejected")] == ["bad_control"]
    with pytest.raises(InputError):
        publishing.publish_model(config, "broken", b"{", [])


def test_old_publications_make_room_but_the_champion_stays(monkeypatch):
    shard = Shard.new(MonitorSettings())
    config = load_config({"name": "a", "bootstrap_servers": "unused:1"}, None)
    monkeypatch.setattr(publishing, "_send", lambda _, sent: shard.apply(Inputs(b"", [], [], sent)))
    for number in range(MAX_PUBLISHED + 2):
        publishing.publish_model(config, f"m{number}", dump_linear(number, {"x": 1}), [])
        shard.apply(Inputs(b"\0", [Prediction(number, features={"x": 1})], []))
    assert shard.host.names == ["m0", "m3", "m4", "m5", "m6"]
