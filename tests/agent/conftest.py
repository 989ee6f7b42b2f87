import pytest


@pytest.fixture
def model(dsh, scripted_model):
    """The scripted model, with `dsh` pointed at it."""
    dsh.env |= scripted_model.environment
    return scripted_model


@pytest.fixture
def results(dsh, model):
    """Make `run` calls in one `>` turn after some set-up, and give the result of each."""

    def run(setup, *calls, options=(), after="", prompt="go"):
        for on, *chain in calls:
            model.call("run", chain=chain, **({"on": on} if on else {}))
        model.say("Done.")
        run.last = dsh.run(f"{setup}\n> {prompt}\n{after}", "-q", *options)
        assert run.last.status == 0, run.last.stderr
        return model.tool_results

    return run
