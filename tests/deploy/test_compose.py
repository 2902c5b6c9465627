import shutil
import subprocess
from pathlib import Path

import yaml

from containers import DEPLOY, accepted
from streamconf_connectors.service.process import STOP_SECONDS


def mounts(service):
    return {v["target"]: Path(v["source"]) for v in service["volumes"] if v["type"] == "bind"}


def address(stack, name):
    return f"{name}:{stack[name]['ports'][0]['target']}"


def test_ports_are_on_loopback_and_grafana_has_no_account(stack):
    ports = [port for service in stack.values() for port in service.get("ports", ())]
    assert [port.get("host_ip") for port in ports] == ["127.0.0.1"] * 4
    grafana = stack["grafana"]["environment"]
    assert grafana["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert grafana["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


def test_every_file_that_is_named_exists(stack):
    for service in stack.values():
        if build := service.get("build"):
            assert Path(build["context"], build["dockerfile"]).is_file()
        for source in mounts(service).values() if "volumes" in service else ():
            assert source.exists()


def test_the_worker_takes_its_settings_and_they_fit_the_rest(stack):
    worker = stack["worker"]
    config = accepted(worker["command"], worker["environment"])
    # The loader passes over variables that it does not know.
    assert worker["environment"] == {
        "STREAMCONF_NAME": config.service.name,
        "STREAMCONF_BOOTSTRAP_SERVERS": config.kafka.bootstrap_servers,
    }
    listeners = stack["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert f"STACK://{config.kafka.bootstrap_servers}" in listeners
    assert stack["feed"]["command"] == [
        *("--name", config.service.name),
        *("--bootstrap-servers", config.kafka.bootstrap_servers),
    ]
    assert int(worker["stop_grace_period"].removesuffix("s")) > STOP_SECONDS
    [job] = yaml.safe_load((DEPLOY / "compose/prometheus.yml").read_text())["scrape_configs"]
    [found] = job["dns_sd_configs"]
    assert (job["job_name"], found["names"]) == ("streamconf", ["worker"])
    assert (config.service.metrics_host, config.service.metrics_port) == ("0.0.0.0", found["port"])
    assert f":{found['port']}/readyz" in worker["healthcheck"]["test"][-1]


def test_prometheus_finds_the_shipped_rules_and_alertmanager(stack, program, tmp_path):
    for target, source in mounts(stack["prometheus"]).items():
        copy = shutil.copytree if source.is_dir() else shutil.copy
        copy(source, tmp_path / Path(target).relative_to("/etc/prometheus"))
    config = tmp_path / "prometheus.yml"
    checked = subprocess.check_output([program("promtool"), "check", "config", config], text=True)
    assert f"{len(list(DEPLOY.glob('prometheus/rules/*.yml')))} rule files found" in checked
    assert address(stack, "alertmanager") in config.read_text()


def test_grafana_finds_the_shipped_dashboard_and_prometheus(stack):
    mounted, provisioning = mounts(stack["grafana"]), "/etc/grafana/provisioning"
    providers = mounted[f"{provisioning}/dashboards"] / "streamconf.yml"
    folder = yaml.safe_load(providers.read_text())["providers"][0]["options"]["path"]
    home = Path(stack["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert (mounted[folder] / home.relative_to(folder)).is_file()
    sources = yaml.safe_load(mounted[f"{provisioning}/datasources/streamconf.yml"].read_text())
    assert sources["datasources"][0]["url"] == f"http://{address(stack, 'prometheus')}"
