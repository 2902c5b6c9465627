"""One incident, through Kafka, a worker, Prometheus and Alertmanager to a webhook."""

import json
import random
import re
import subprocess
import time
import urllib.request
import uuid
from contextlib import closing
from string import Template
from types import SimpleNamespace

import pytest

from broker import HOST
from harness import Service, eventually, fetch
from monitoring import DEPLOY, running_alertmanager, running_prometheus, running_webhook

KEYS, NAMED_KEYS = 10, 6
TIED = 800  # events before one of the two models loses its bias
HEALTHY, DRIFTED, RECOVERED = range(4_000), range(4_000, 6_000), range(6_000, 10_000)


@pytest.fixture(scope="module")
def alertmanager(program, tmp_path_factory):
    executable, directory = program("prometheus-alertmanager"), tmp_path_factory.mktemp("alerts")
    with (
        running_webhook() as (webhook, received),
        running_alertmanager(executable, directory, webhook) as address,
    ):

        def sent(name, receiver):
            ours = (each for each in received if each["commonLabels"].get("name") == name)
            return [each for each in ours if each["receiver"] == receiver]

        yield SimpleNamespace(address=address, sent=sent)


@pytest.fixture(scope="module")
def stack(broker, program, alertmanager, tmp_path_factory):
    executable, directory = program("prometheus"), tmp_path_factory.mktemp("prometheus")
    with closing(Service(broker, f"t{uuid.uuid4().hex[:8]}", directory)) as service:
        worker = service.start(
            *("--create-inputs", 2, "--metrics-keys", NAMED_KEYS),
            *("--method", "split", "--window", 5_000),
        )
        addresses = f"{HOST}:{worker.port}", alertmanager.address
        with running_prometheus(executable, directory, *addresses) as prometheus:
            eventually(lambda: worker.get("/readyz"))
            eventually(lambda: prometheus.total("count(streamconf_keys)") == 2)
            yield SimpleNamespace(service=service, worker=worker, prometheus=prometheus)


@pytest.fixture(scope="module")
def incident(stack, alertmanager):
    """A better model takes over, then errors triple and go back. Gives what each stage showed."""
    service, prometheus, noise = stack.service, stack.prometheus, random.Random(0)
    actuals = [noise.gauss(0, 3 if n in DRIFTED else 1) for n in range(RECOVERED.stop)]

    def key(n):
        return f"k{n % KEYS}"

    def forecasts(n):
        return {"biased": 0.5, "sound": 0.5 * (n < TIED)}

    def send(role, records):
        service.send(role, records, key=lambda record: key(record["id"]).encode())

    def play(ids, labels_apart=False):
        predictions = [{"id": n, "key": key(n), "predictions": forecasts(n)} for n in ids]
        labels = [{"id": n, "actual": actuals[n]} for n in ids]
        if labels_apart:
            send("predictions", predictions)
            stack.worker.wait_for("predictions_total", ids.stop)
            send("labels", labels)
        else:
            send("predictions", map(dict.__or__, predictions, labels))
        eventually(lambda: prometheus.total("streamconf_labels_total") == ids.stop)

    def pages():
        return alertmanager.sent(service.name, "page")

    service.send("predictions", [b"not JSON"])
    play(HEALTHY[:TIED])
    eventually(lambda: prometheus.total('streamconf_model_champion{model="biased"}'), 10)
    play(HEALTHY[TIED:])
    raised_while_healthy = prometheus.total("streamconf_alerts_total")
    play(DRIFTED, labels_apart=True)
    pages_while_drifted = eventually(pages, 30)
    keys = 'key:streamconf_keys_firing:held{alert="under_coverage"}'
    records = [each for each in service.read("alerts") if each["alert"] == "under_coverage"]
    keys_firing = len({each["key"] for each in records} - {None})
    eventually(lambda: prometheus.total(keys) == keys_firing, 30)
    play(RECOVERED)
    eventually(lambda: pages()[-1]["status"] == "resolved", 30)
    return SimpleNamespace(
        actuals=actuals,
        raised_while_healthy=raised_while_healthy,
        pages_while_drifted=pages_while_drifted,
        keys_firing=keys_firing,
        pages=pages(),
    )


def test_drift_pages_once_and_resolves(stack, incident):
    assert incident.raised_while_healthy == 0
    assert [page["status"] for page in incident.pages_while_drifted] == ["firing"]
    assert [page["status"] for page in incident.pages] == ["firing", "resolved"]
    for page in incident.pages:
        (alert,) = page["alerts"]
        assert alert["labels"]["alertname"] == "StreamconfUnderCoverage"
        assert alert["annotations"]["summary"].startswith(f"{stack.service.name}: too many")

    records = [each for each in stack.service.read("alerts") if each["alert"] == "under_coverage"]
    fired, resolved = (each for each in records if each["key"] is None)
    assert (fired["state"], resolved["state"]) == ("firing", "resolved")
    assert fired["observed_coverage"] < 0.8 < fired["target_coverage"]


def test_keys_are_named_up_to_the_cap_and_the_rest_counted(stack, incident):
    keys = 'key:streamconf_keys_firing:held{alert="under_coverage", key%s""}'
    assert 0 < max(stack.prometheus.history(f"count({keys % '!='})")) <= NAMED_KEYS
    assert max(stack.prometheus.history(keys % "=")) >= incident.keys_firing - NAMED_KEYS > 0
    eventually(lambda: not stack.prometheus.total('ALERTS{alert="under_coverage"}'), 10)


def test_the_new_champion_is_announced(stack, incident):
    changed = 'ALERTS{alertname="StreamconfChampionChanged", alertstate="firing"}'
    assert stack.prometheus.label_values(changed, "model") == ["sound"]
    models = [each["model"] for each in stack.service.read("intervals")]
    for model in ("biased", "sound"):
        served = stack.prometheus.total(f'streamconf_model_served_total{{model="{model}"}}')
        assert served == models.count(model) > 0


def test_prometheus_agrees_with_the_topics(stack, incident, program):
    lint = [program("promtool"), "check", "metrics"]
    subprocess.run(lint, input=stack.worker.get("/metrics"), text=True, check=True)
    bounded = [each for each in stack.service.read("intervals") if each["upper"] is not None]
    above = sum(incident.actuals[each["id"]] > each["upper"] for each in bounded)
    assert stack.prometheus.total('streamconf_misses_total{side="above"}') == above > 0
    assert stack.prometheus.total("count(streamconf_key_predictions_total)") == NAMED_KEYS
    assert stack.prometheus.total("streamconf_processing_seconds_count") > 0


def test_the_rules_read_only_series_that_exist(stack, incident):
    rules = [rule for group in stack.prometheus.get("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    queries = " ".join(rule["query"] for rule in rules)
    wanted = set(re.findall(r"[\w:]*streamconf_[\w:]+", queries))
    wanted.remove("streamconf_select_last_success_timestamp_seconds")  # the job's, not a worker's
    wanted |= {rule["name"] for rule in rules if rule["type"] == "recording"}
    assert wanted <= set(stack.prometheus.get("label/__name__/values"))
    kinds = stack.prometheus.label_values("streamconf_alert_firing", "alert")
    assert set(re.findall(r'alert="(\w+)"', queries)) == set(kinds)


def test_every_dashboard_query_finds_data(stack, incident):
    dashboard = json.loads((DEPLOY / "grafana/dashboards/streamconf.json").read_text())
    chosen = {"__rate_interval": "1m"}
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            query = Template(variable["query"]).substitute(chosen)
            selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
            (chosen[variable["name"]],) = stack.prometheus.label_values(selector, label)
        elif variable["type"] == "custom":
            chosen[variable["name"]] = variable["current"]["value"]
    assert (chosen["name"], chosen["level"]) == (stack.service.name, "0.9")

    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    targets = [target for panel in panels for target in panel["targets"]]
    for target in targets + dashboard["annotations"]["list"]:
        query = Template(target["expr"]).substitute(chosen)
        assert stack.prometheus.history(query), query
    (coverage,) = (panel["targets"][0] for panel in panels if panel["title"] == "Coverage")
    assert 0.7 < min(stack.prometheus.history(Template(coverage["expr"]).substitute(chosen))) < 0.85


def test_a_thousand_keys_make_one_ticket_unless_the_stream_has_paged(alertmanager):
    def alert(name, alertname, kind, **labels):
        return {"labels": {"name": name, "alertname": alertname, "alert": kind, **labels}}

    def for_keys(name, alertname, kind, count):
        labels = {"scope": "key", "severity": "warning"}
        return [alert(name, alertname, kind, key=f"k{n}", **labels) for n in range(count)]

    stream = {"scope": "stream", "severity": "critical"}
    alerts = [
        alert("whole", "StreamconfUnderCoverage", "under_coverage", **stream),
        *for_keys("whole", "StreamconfKeyUnderCoverage", "under_coverage", 5),
        *for_keys("whole", "StreamconfKeyErrorGrowth", "error_growth", 5),
        *for_keys("keys", "StreamconfKeyUnderCoverage", "under_coverage", 1_000),
    ]
    url = f"http://{alertmanager.address}/api/v2/alerts"
    headers = {"Content-Type": "application/json"}
    fetch(urllib.request.Request(url, json.dumps(alerts).encode(), headers))
    eventually(lambda: alertmanager.sent("keys", "ticket"), 30)
    time.sleep(2.5)  # one more group interval, in which nothing more should come
    assert [len(each["alerts"]) for each in alertmanager.sent("keys", "ticket")] == [1_000]
    assert len(alertmanager.sent("whole", "page")) == 1
    (ticket,) = alertmanager.sent("whole", "ticket")
    assert ticket["commonLabels"]["alert"] == "error_growth"
