"""The files in deploy/, checked by Prometheus's own tools and against the runbook."""

import re
import subprocess

import pytest

from monitoring import ALERTMANAGER_CONFIG, DEPLOY, ROOT

RULE_TESTS = sorted(DEPLOY.glob("prometheus/tests/*.yml"))
RULES = {
    name: body
    for file in sorted(DEPLOY.glob("prometheus/rules/*.yml"))
    for name, body in re.findall(r"- alert: (\w+)\n((?: {8}.*\n)+)", file.read_text())
}


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_prometheus_example_loads_the_rules(program):
    config = DEPLOY / "prometheus/prometheus.yml"
    assert "4 rule files found" in run(program("promtool"), "check", "config", config)


@pytest.mark.parametrize("file", RULE_TESTS, ids=lambda file: file.stem)
def test_rules(program, file):
    assert "SUCCESS" in run(program("promtool"), "test", "rules", file)


def test_each_alert_is_tested_firing_and_quiet():
    tests = "".join(file.read_text() for file in RULE_TESTS)
    assert RULES
    assert set(re.findall(r"alertname: (\w+)\n +exp_alerts:(?: &\w+)?\n +- ", tests)) == set(RULES)
    assert set(re.findall(r"alertname: (\w+), exp_alerts: \[\]", tests)) == set(RULES)


def test_each_alert_links_to_a_runbook_entry_with_its_severity():
    runbook = (ROOT / "docs/runbook.md").read_text()
    entries = dict(re.findall(r"^### (\w+)\n\n\*\*(\w+)\.\*\*", runbook, re.MULTILINE))
    assert entries.keys() == RULES.keys()
    for name, rule in RULES.items():
        assert f"severity: {entries[name].lower()}" in rule
        assert f"runbook_url: docs/runbook.md#{name.lower()}\n" in rule
        assert "summary:" in rule


def test_the_alertmanager_example_is_valid_and_names_real_alerts(program):
    assert "SUCCESS" in run(program("amtool"), "check-config", ALERTMANAGER_CONFIG)
    endings = re.findall(r'"Streamconf\(?([\w|]+)', ALERTMANAGER_CONFIG.read_text())
    assert {f"Streamconf{each}" for each in "|".join(endings).split("|")} <= RULES.keys()


@pytest.mark.parametrize(
    ("severity", "receiver"), [("critical", "page"), ("warning", "ticket"), ("info", "nobody")]
)
def test_routes(program, severity, receiver):
    command = program("amtool"), "config", "routes", "test", f"--config.file={ALERTMANAGER_CONFIG}"
    assert run(*command, f"severity={severity}").split() == [receiver]
