from contextlib import ExitStack, closing

import pytest

from dsh.agent.providers import choose_provider
from tests.agent.providers.strict_servers import KEY
from tests.support.loopback import loopback_server


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def choose(stack):
    """`choose(settings, model, effort)` gives a provider that is closed after the test."""

    def chosen(settings, model="", effort=""):
        return stack.enter_context(closing(choose_provider(lambda name: settings.get(name, ""), model, effort)))

    return chosen


@pytest.fixture
def connect(stack, choose):
    """`connect(kind)` gives a strict server of that kind, and a provider that talks to it."""

    def connected(kind, model="", effort="", **settings):
        server = kind()
        url = stack.enter_context(loopback_server(server.answer)).url + kind.base
        settings = {f"{kind.family}_BASE_URL": url, f"{kind.family}_API_KEY": KEY, **settings}
        server.provider_for = lambda name: choose(settings, name, effort)
        return server, server.provider_for(model or kind.model)

    return connected
