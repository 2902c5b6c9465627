import pytest


@pytest.fixture(autouse=True)
def _signing_key(monkeypatch):
    monkeypatch.setenv("STREAMCONF_SIGNING_KEY", "k" * 32)
