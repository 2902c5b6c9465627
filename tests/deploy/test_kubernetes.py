from importlib import metadata

import kubernetes_validate
import pytest

from containers import DEPLOY, accepted, mounted_arguments, pod_template
from streamconf_connectors.hosting.learner import KEY_VARIABLE
from streamconf_connectors.service.process import STOP_SECONDS

KINDS = {"ConfigMap", "CronJob", "Deployment", "PodDisruptionBudget", "Service"}


@pytest.mark.parametrize("version", ["1.31", kubernetes_validate.utils.latest_version()])
def test_the_manifests_fit_the_strict_schemas(manifests, version):
    assert manifests.keys() == KINDS
    for resource in manifests.values():
        assert kubernetes_validate.validate(resource, version, strict=True) == version[:4]


@pytest.mark.parametrize("kind", ["Deployment", "CronJob"])
def test_pods_are_confined(manifests, kind):
    pod = pod_template(manifests, kind)["spec"]
    [container] = pod["containers"]
    assert container["image"] == f"streamconf:{metadata.version('streamconf')}"
    assert pod["enableServiceLinks"] is pod["automountServiceAccountToken"] is False
    assert pod["securityContext"]["runAsNonRoot"]
    user = "USER {runAsUser}:{runAsGroup}\n".format(**pod["securityContext"])
    assert user in (DEPLOY / "docker/Dockerfile").read_text()
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert [m["mountPath"] for m in container["volumeMounts"] if not m.get("readOnly")] == ["/tmp"]
    assert [v["secret"]["defaultMode"] for v in pod["volumes"] if "secret" in v] == [0o440]
    assert {v["name"] for v in container["env"]} <= {"OMP_NUM_THREADS", KEY_VARIABLE}


def test_the_worker_takes_its_settings_and_is_probed_where_it_listens(manifests, tmp_path):
    config = accepted(mounted_arguments(manifests, "Deployment", tmp_path), {})
    assert config.kafka.sasl_password == "from the secret"
    pod = pod_template(manifests, "Deployment")["spec"]
    [container] = pod["containers"]
    [port] = container["ports"]
    assert config.service.metrics_host == "0.0.0.0"
    assert config.service.metrics_port == port["containerPort"]
    for probe, path in {
        "startup": "/healthz",
        "liveness": "/healthz",
        "readiness": "/readyz",
    }.items():
        assert container[f"{probe}Probe"]["httpGet"] == {"path": path, "port": port["name"]}
    assert manifests["Service"]["spec"]["ports"][0]["targetPort"] == port["name"]
    assert pod["terminationGracePeriodSeconds"] > STOP_SECONDS


def test_the_job_takes_the_workers_settings(manifests, tmp_path):
    job = accepted(mounted_arguments(manifests, "CronJob", tmp_path), {})
    assert job.publish
    assert job.out.is_relative_to(tmp_path / "tmp")
    assert job.config == accepted(mounted_arguments(manifests, "Deployment", tmp_path), {})


def test_the_service_and_the_budget_select_workers_and_not_jobs(manifests):
    budget = manifests["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"]
    for selector in (budget, manifests["Service"]["spec"]["selector"]):
        for kind in ("Deployment", "CronJob"):
            labels = pod_template(manifests, kind)["metadata"]["labels"]
            assert (selector.items() <= labels.items()) == (kind == "Deployment")
