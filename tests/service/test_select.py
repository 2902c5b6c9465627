import json
import socket
import subprocess
import time

import kafka
import numpy as np
import pytest

from broker import HOST, free_port, running
from harness import STREAMCONF, eventually, fetch


def select(out, *arguments):
    command = [STREAMCONF, "select", "--method", "gcv", "--out", out, *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)


def destination(service):
    return ["--name", service.name, "--bootstrap-servers", service.address]


def result(run, out, name):
    assert run.returncode == 0, run.stderr
    return json.loads((out / name).read_text())


def orders(numbers, slope, seed=0):
    """Features and actuals, by id."""
    rng = np.random.default_rng(seed)
    for number in numbers:
        x, noise, error = rng.normal(size=3).tolist()
        shop = ["1", "2"][number % 2]
        yield number, {"x": x, "noise": noise, "shop": shop}, slope * x + 2 * (shop == "2") + error


@pytest.fixture
def file(tmp_path):
    lines = (json.dumps(features | {"y": y}) for _, features, y in orders(range(100), 3))
    (tmp_path / "orders.jsonl").write_text("\n".join(lines))
    return [tmp_path / "orders.jsonl", "--target", "y"]


def test_labels_by_moment_are_joined_with_their_final_values(service, tmp_path):
    rows = list(orders(range(200), 3))
    forecasts = [
        {"key": n % 2, "time": n // 2 - horizon, "target_time": n // 2, "features": features}
        for n, features, _ in rows
        for horizon in (1, 2)
    ]
    actuals = [{"key": str(n % 2), "target_time": n // 2, "actual": y} for n, _, y in rows]
    service.create()
    service.send("predictions", forecasts)
    service.send("labels", [each | {"actual": 0} for each in actuals] + actuals)
    run = select(tmp_path, "--last", "1h", *destination(service))
    assert result(run, tmp_path, "model.json")["coefficients"]["x"] == pytest.approx(3, abs=0.3)
    assert "Fitted on 320 rows. On the latest 80" in run.stdout


def test_drift_alerts_and_the_published_model_narrows_the_intervals_again(service, tmp_path):
    def send(start, stop, slope, **options):
        records = (
            {"id": n, "prediction": each["x"] + 2 * (n % 2), "features": each, "actual": y}
            for n, each, y in orders(range(start, stop), slope, seed=start)
        )
        service.send("predictions", records, **options)
        worker.wait_for("labels_total", stop)

    service.create(2)
    worker = service.start()
    send(0, 2_000, slope=1, timestamp_ms=round(time.time() - 2 * 3600) * 1000)
    send(2_000, 4_000, slope=5)
    eventually(lambda: any(each["alert"] == "error_growth" for each in service.read("alerts")))

    run = select(tmp_path, "--last", "1h", "--method", "cvc", "--publish", *destination(service))
    name = result(run, tmp_path, "selection.json")["model"]
    eventually(lambda: worker.log.count("took up a publication") == 2)
    assert not worker.total("model_champion", model=name)
    send(4_000, 5_500, slope=5)
    worker.wait_for("model_champion", 1, model=name)
    send(5_500, 6_000, slope=5)  # by now both partitions have heard of the new champion
    send(6_000, 7_000, slope=5)

    [change] = [each for each in service.read("model-sets") if each["previous_champion"]]
    assert (change["previous_champion"], change["members"]) == ("default", [name])
    intervals = sorted(service.read("intervals"), key=lambda each: each["id"])
    before, drifted, after = (
        np.median([each["upper"] - each["lower"] for each in intervals[stop - 1_000 : stop]])
        for stop in (2_000, 4_000, 7_000)
    )
    assert drifted > 3 * before
    assert after == pytest.approx(before, rel=0.25)
    actuals = [y for *_, y in orders(range(6_000, 7_000), 5, seed=6_000)]
    pairs = zip(intervals[6_000:], actuals, strict=True)
    assert 0.86 < np.mean([each["lower"] <= y <= each["upper"] for each, y in pairs]) < 0.94


def test_only_recent_committed_and_labelled_records_count(service, tmp_path):
    def predictions(rows):
        return [{"ref": n, "time": n, "in": {"features": features}} for n, features, _ in rows]

    def labels(rows):
        return [{"ref": str(n), "sold": y} for n, _, y in rows]

    service.create(3)
    good, wrong = list(orders(range(500), 3)), list(orders(range(1_000, 1_500), -50))
    service.send(
        "predictions", predictions(wrong[:200]), timestamp_ms=round(time.time() - 7200) * 1000
    )
    producer = kafka.KafkaProducer(bootstrap_servers=service.address, transactional_id=service.name)
    producer.init_transactions()

    def send_uncommitted(rows):
        producer.begin_transaction()
        for record in predictions(rows):
            producer.send(service.topic("predictions"), json.dumps(record).encode())
        producer.flush()

    send_uncommitted(wrong[200:400])
    producer.abort_transaction()
    odd = [(2_000, {"x": "text"}, 0), (2_001, {"x": 1, "shop": ["1"]}, 0), (2_002, {"x": 1}, 0)]
    others = [b"{", {"ref": "plain", "prediction": 1}]
    service.send("predictions", [*predictions(good + good[:50] + odd), *others])
    service.send("labels", labels(good[::-1] + wrong + odd[:2] + good[:50]))
    send_uncommitted(wrong[400:])

    config = tmp_path / "service.toml"
    config.write_text('id_field = "ref"\nfeatures_field = "in.features"')
    flags = ["--last", "1h", "--config", config, "--actual-field", "sold", *destination(service)]
    selection = result(select(tmp_path, *flags, "--exclude", "Noise"), tmp_path, "selection.json")
    producer.close(timeout=0)
    assert selection["left_out"] == {"Noise": "is in no record: check its spelling in --exclude"}
    assert selection["skipped"] == {
        "unreadable predictions (malformed)": 1,
        "predictions without `in.features`": 1,
        "without a label": 1,
        "with a feature of another type than usual": 2,
    }
    assert not any(service.name in str(group) for group in service.admin.list_groups())

    file = tmp_path / "good.jsonl"
    file.write_text("\n".join(json.dumps(each | {"y": y, "t": n}) for n, each, y in good))
    run = select(tmp_path, file, "--target", "y", "--time", "t")
    assert result(run, tmp_path, "selection.json")["model"] == selection["model"]


def test_failures_have_their_exit_codes_and_write_nothing(service, tmp_path, file, monkeypatch):
    out = tmp_path / "out"
    service.create()
    empty = select(out, "--last", "1h", "--publish", *destination(service))
    assert (empty.returncode, "too few rows" in empty.stderr) == (3, True)
    monkeypatch.setenv("STREAMCONF_CONNECT_TIMEOUT", "1s")
    with socket.socket() as refusing:
        refusing.bind((HOST, 0))
        address = f"{HOST}:{refusing.getsockname()[1]}"
        down = select(out, *file, "--publish", "--name", "s", "--bootstrap-servers", address)
        assert (down.returncode, "cannot reach Kafka" in down.stderr) == (4, True)
        assert not out.exists()
        unsaved = select(out, *file, "--pushgateway", f"http://{address}")
    assert (unsaved.returncode, (out / "model.json").exists()) == (5, True)


def test_a_pushgateway_gets_the_time_of_success(program, tmp_path, file):
    address, start = f"{HOST}:{free_port()}", time.time()
    command = [program("prometheus-pushgateway"), f"--web.listen-address={address}"]
    with running([*command, "--persistence.file="], tmp_path / "gateway.log", "Listening on"):
        assert select(tmp_path, *file, "--pushgateway", f"http://{address}").returncode == 0
        [group] = json.loads(fetch(f"http://{address}/api/v1/metrics"))["data"]
    assert group["labels"] == {"job": "streamconf-select", "name": "y"}
    [sample] = group["streamconf_select_last_success_timestamp_seconds"]["metrics"]
    assert start <= float(sample["value"]) <= time.time()
