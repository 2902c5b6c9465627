import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from conda_forge import UnavailableError, fetch

TESTS = Path(__file__).parent.parent
sys.path += [str(TESTS), str(TESTS / "service")]  # for the broker and the workers' harness

from service.conftest import broker, client, program, service, unavailable  # noqa: E402, F401

from containers import DEPLOY  # noqa: E402


def rendered(spec, *arguments):
    name = spec.partition("=")[0]
    try:
        tool = fetch(spec) / "bin" / name
    except UnavailableError as error:
        unavailable(str(error))
    result = subprocess.run([tool, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return list(yaml.safe_load_all(result.stdout))


@pytest.fixture(scope="session")
def stack():
    """The compose services, as Compose itself understands them."""
    [project] = rendered("docker-compose=5.5", "-f", DEPLOY / "compose/compose.yml", "config")
    return project["services"]


@pytest.fixture(scope="session")
def manifests():
    """What `kubectl apply -k` would send, by kind."""
    resources = rendered("kustomize=5", "build", DEPLOY / "kubernetes")
    by_kind = {resource["kind"]: resource for resource in resources}
    assert len(by_kind) == len(resources)
    return by_kind
