"""These tests run only when named: `pytest tests/kubernetes`. docs/kubernetes.md says what they need."""

import ctypes
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.cluster import MIRROR, running_cluster
from tests.support.command import Dsh
from tests.support.scripted_model import running_scripted_model


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return answer


class Namespace:
    def __init__(self, cluster):
        self.name, self._kubectl = f"test-{os.urandom(4).hex()}", cluster.kubectl
        self.kubectl("create", "namespace", self.name)
        eventually(lambda: self.kubectl("get", "serviceaccounts", "-o=name"))

    def kubectl(self, *arguments, **options):
        return self._kubectl.output("--namespace", self.name, *arguments, **options)

    def engine(self, context="admin", **options):
        options = {"workers": 2, "image": "debian:bookworm", **options}
        return f"--engine=kubernetes://{context}/{self.name}?" + "&".join(f"{k}={v}" for k, v in options.items())

    def items(self, kinds):
        return json.loads(self.kubectl("get", kinds, "-o=json"))["items"]

    def pods_by_address(self):
        return {pod["status"].get("podIP"): pod["metadata"]["name"] for pod in self.items("pods")}

    def becomes_empty(self, seconds=40):
        return eventually(lambda: not self.items("jobs,pods"), seconds)


class DshBesideCluster(Dsh):
    def __init__(self, root, cluster):
        super().__init__(root, MIRROR)
        self.env |= cluster.env
        self._enter = cluster.enter

    def as_user(self, *command):
        return [*self._enter, *command]


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def namespace(cluster):
    return Namespace(cluster)


@pytest.fixture
def dsh(cluster, tmp_path):
    return DshBesideCluster(tmp_path, cluster)


@pytest.fixture
def scripted_model(cluster):
    """On the cluster's loopback, where dsh is. Only the thread that opens its socket goes there."""

    def start():
        with open(cluster.network) as network:
            assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
        return stack.enter_context(running_scripted_model())

    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        yield thread.submit(start).result()
