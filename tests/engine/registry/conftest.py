import os
from contextlib import ExitStack, closing

import pytest

from dsh.engine.registry.client import RegistryClient
from dsh.schema.cancellation import Cancellation
from tests.support.loopback import loopback_server


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    return lambda answer: stack.enter_context(loopback_server(answer))


@pytest.fixture
def make_client(stack):
    return lambda logins=None, mirror=None: stack.enter_context(closing(RegistryClient((logins or {}).get, mirror)))


@pytest.fixture
def waits(monkeypatch):
    """The pauses between attempts, noted instead of slept."""
    noted = []
    monkeypatch.setattr(Cancellation, "sleep", lambda self, seconds: noted.append(seconds))
    return noted
