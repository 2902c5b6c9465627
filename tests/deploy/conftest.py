import subprocess

import pytest
import yaml

from conda_forge import UnavailableError, fetch
from containers import DEPLOY


def rendered(unavailable, spec, *arguments):
    name = spec.partition("=")[0]
    try:
        tool = fetch(spec) / "bin" / name
    except UnavailableError as error:
        unavailable(str(error))
    result = subprocess.run([tool, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return list(yaml.safe_load_all(result.stdout))


@pytest.fixture(scope="session")
def stack(unavailable):
    """The compose services, as Compose itself understands them."""
    file = DEPLOY / "compose/compose.yml"
    [project] = rendered(unavailable, "docker-compose=5.5", "-f", file, "config")
    return project["services"]


@pytest.fixture(scope="session")
def manifests(unavailable):
    """What `kubectl apply -k` would send, by kind."""
    resources = rendered(unavailable, "kustomize=5", "build", DEPLOY / "kubernetes")
    by_kind = {resource["kind"]: resource for resource in resources}
    assert len(by_kind) == len(resources)
    return by_kind
