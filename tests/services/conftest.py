import pytest

from tests.support.command import USERS, Dsh


@pytest.fixture(scope="package")
def stocked(registry, tmp_path_factory):
    """A dsh for each user, with the images in its store."""
    made = {user: Dsh(tmp_path_factory.mktemp("services"), registry.url, user) for user in USERS}
    for dsh in made.values():
        dsh.output("container | from alpine | sync; container | from redis | sync")
    yield made
    for dsh in made.values():
        dsh.remove_state()


@pytest.fixture
def dsh(stocked):
    return stocked["invoker"]


@pytest.fixture(params=USERS)
def anyone(request, stocked):
    return stocked[request.param]
