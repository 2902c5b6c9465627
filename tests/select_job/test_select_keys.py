import json
import uuid
from contextlib import closing

import kafka

from streamconf.monitor import key_text
from streamconf_connectors.cli import app
from streamconf_connectors.select import run

KEYS = ["plain", "a|b", ["a", "b"], ["a|b", "c\\"], "", None]


def test_keys_read_from_kafka_are_published_as_the_same_keys(broker, tmp_path, monkeypatch):
    name, published = f"keys-{uuid.uuid4().hex}", []
    topics = [f"{name}.predictions", f"{name}.labels"]
    with closing(kafka.KafkaAdminClient(bootstrap_servers=broker)) as admin:
        admin.create_topics([kafka.admin.NewTopic(topic, 1, 1) for topic in topics])
    with closing(kafka.KafkaProducer(bootstrap_servers=broker)) as producer:
        for n in range(60):
            record = {"id": n, "time": n, "key": KEYS[n % 6], "features": {"x": n % 7}, "actual": n}
            producer.send(topics[0], json.dumps(record).encode()).get(30)
    monkeypatch.setattr(run, "publish_model", lambda *sent: published.extend(sent[-1]))
    flags = ["--method", "gcv", "--last", "1h", "--publish", "--out", str(tmp_path / "out")]
    flags += ["--predictions-topic", topics[0], "--labels-topic", topics[1]]
    app(["select", *flags, "--name", name, "--bootstrap-servers", broker], standalone_mode=False)
    assert [key_text(each.key) for each in published] == 2 * [key_text(key) for key in KEYS]
