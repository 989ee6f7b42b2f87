import pytest


@pytest.fixture
def failure(dsh):
    """The error of a script that must fail cleanly."""

    def fail(script, *options, status=1, **keywords):
        result = dsh.run(script, "-q", *options, **keywords)
        assert result.status == status, result
        assert "Traceback" not in result.stderr
        return result.stderr

    return fail
