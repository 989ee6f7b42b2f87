import json

import pytest


@pytest.fixture
def answers(dsh):
    """The results of a script's statements, each exactly as it was."""

    def run(script, *options, **keywords):
        return [json.loads(line) for line in dsh.output(script, "--json", "-q", *options, **keywords).splitlines()]

    return run
