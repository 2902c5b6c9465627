"""Servers and programs for the tests of any folder."""

import os
import shutil
import uuid

import pytest

from broker import Broker, free_port, java_program
from conda_forge import UnavailableError


@pytest.fixture(scope="session")
def unavailable():
    """Call it with the reason why a test cannot run here."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def broker(tmp_path_factory, unavailable):
    if address := os.environ.get("KAFKA_BOOTSTRAP_SERVERS"):
        yield address
        return
    try:
        with Broker(tmp_path_factory.mktemp("kafka"), free_port()) as started:
            yield started.address
    except UnavailableError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def java(unavailable):
    """For tests that start a broker of their own."""
    try:
        java_program("java")
    except UnavailableError as error:
        unavailable(str(error))


@pytest.fixture
def client():
    return os.environ.get("STREAMCONF_CLIENT", "kafka-python")


@pytest.fixture
def service(broker, client, tmp_path):
    """Topics under a name of their own, and the means to run workers on them."""
    from harness import Service  # most tests need no Kafka client

    service = Service(broker, f"t{uuid.uuid4().hex[:8]}", tmp_path, client)
    yield service
    service.close()


@pytest.fixture(scope="session")
def program(unavailable):
    return lambda name: shutil.which(name) or unavailable(f"{name} is not installed")
