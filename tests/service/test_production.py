import json
import subprocess

import kafka
import pytest

from broker import HOST, Broker, free_port, java_program
from harness import Service, eventually, on_each_client


def predict(service, worker, *ids):
    service.send("predictions", [{"id": each, "prediction": 0, "actual": 1} for each in ids])
    if worker:
        worker.wait_for("predictions_total", ids[-1])


@pytest.fixture
def used(service):
    """A service that has answered two predictions and stopped."""
    service.create()
    worker = service.start()
    predict(service, worker, 1, 2)
    worker.stop()
    return service


def cut(service, role, offset):
    service.admin.delete_records({kafka.TopicPartition(service.topic(role), 0): offset})


@on_each_client
def test_what_cannot_go_on_stops_with_advice_and_loses_nothing(used):
    assert "window 500, and cannot take 9" in used.start("--window", 9).failure()
    assert "made by the group" in used.start("--group", "other").failure()
    predict(used, None, "lost", 3)
    cut(used, "predictions", 3)
    log = used.start().failure()
    assert "offsets 2 to 2" in log
    assert "--accept-gaps" in log
    worker = used.start("--accept-gaps", "--max-keys", 7, "--log-format", "json")
    worker.wait_for("predictions_total", 3)
    assert [each["id"] for each in used.read("intervals")] == [1, 2, 3]
    lines = [json.loads(line) for line in worker.log.splitlines()]
    assert any(line.get("partition") == 0 and line["level"] == "info" for line in lines)

    used.admin.create_partitions({used.topic(role): 2 for role in ("predictions", "labels")})
    assert "was made for 1" in worker.failure()
    assert "--state-topic" in used.start().failure()


@on_each_client
def test_corrupt_or_deleted_state_stops_with_advice(used):
    [checkpoint] = [each for each in used.messages("state") if each.key == b"checkpoint"]
    damaged = bytearray(checkpoint.value)
    damaged[len(damaged) // 2] ^= 1
    used.send("state", [bytes(damaged)], key=lambda _: b"checkpoint")
    log = used.start().failure()
    assert "checksum" in log
    assert "To start anew" in log
    cut(used, "state", -1)
    assert "it is empty" in used.start().failure()


@on_each_client
def test_tls_and_sasl(java, client, tmp_path):
    secret, store, authority = "hunter2-secret", tmp_path / "store.jks", tmp_path / "ca.pem"
    keytool = [java_program("keytool"), "-keystore", store, "-storepass", secret, "-alias", "a"]
    generate = ["-genkeypair", "-keyalg", "RSA", "-keypass", secret, "-dname", "CN=broker"]
    generate += ["-ext", f"san=ip:{HOST}"]
    for action in (generate, ["-exportcert", "-rfc", "-file", authority]):
        subprocess.run([*keytool, *action], check=True, capture_output=True)
    plain, secure = free_port(), free_port()
    login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    properties = {
        "listeners": f"PLAINTEXT://{HOST}:{plain},SASL_SSL://{HOST}:{secure}",
        "ssl.keystore.location": store,
        "ssl.keystore.password": secret,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{login} user_app="{secret}";',
    }
    (tmp_path / "password").write_text(f"{secret}\n")
    options = ["--bootstrap-servers", f"{HOST}:{secure}", "--security-protocol", "SASL_SSL"]
    options += ["--sasl-username", "app", "--connect-timeout", "3s", "--create-inputs", 1]
    trusting = [*options, "--ssl-ca-file", authority]
    with Broker(tmp_path, plain, **properties) as broker:
        service = Service(broker.address, "secure", tmp_path, client)
        try:
            wrong = service.start(*trusting, STREAMCONF_SASL_PASSWORD=f"not-{secret}")
            untrusting = service.start(*options, STREAMCONF_SASL_PASSWORD=secret)
            for refused in (wrong, untrusting):
                assert "cannot reach Kafka" in refused.failure()
            worker = service.start(*trusting, "--sasl-password-file", tmp_path / "password")
            eventually(lambda: worker.get("/readyz"))
            predict(service, worker, 1)
            assert not any(secret in each.log for each in service.workers)

            broker.stop_kafka()
            eventually(lambda: worker.total("stalled_seconds") > 6)
            with pytest.raises(OSError, match="503"):
                worker.get("/readyz")
            assert worker.get("/healthz")
        finally:
            service.close()
