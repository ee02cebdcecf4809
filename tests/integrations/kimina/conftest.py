import os

import pytest

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


@pytest.fixture(autouse=True)
def only_what_the_test_gives(monkeypatch):
    """The client would otherwise take a key and a proxy from the environment."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("LEAN_SERVER_API_URL", "LEAN_SERVER_API_KEY", "LEANSERVER_API_KEY"):
        monkeypatch.delenv(name, raising=False)
