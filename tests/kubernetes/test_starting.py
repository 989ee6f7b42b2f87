"""Pods that cannot start: a clear error, and nothing left behind."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from tests.kubernetes.conftest import eventually

SCRIPT = "container | from alpine | with-exec echo ran | stdout"
ROLE = re.search(r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/kubernetes.md").read_text(), re.S)[1]


def refusal(dsh, namespace, **options):
    result = dsh.run(SCRIPT, namespace.engine(**options))
    assert (result.status, result.stdout) == (1, ""), result.stderr
    assert namespace.items("jobs") == []
    assert namespace.becomes_empty()
    return result.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"image": "nowhere:1"}, ["cannot pull nowhere:1", "not found", "?image="]),
        ({"image": "alpine"}, ["cannot start", "needs python3"]),
        ({"context": "absent"}, ["absent", "get-contexts"]),
        ({"context": "arn:aws:eks:region:1:cluster/absent"}, ['"arn:aws:eks:region:1:cluster/absent"']),
        ({"context": "developer"}, ["forbidden", "dsh needs to create"]),
    ],
)
def test_a_wrong_image_context_or_user(dsh, namespace, options, words):
    said = refusal(dsh, namespace, **options)
    assert all(each in said for each in words), said


def test_a_namespace_that_does_not_exist(dsh):
    result = dsh.run(SCRIPT, "--engine=kubernetes:///absent")
    assert result.status == 1 and 'namespaces "absent" not found' in result.stderr


def test_pod_security(dsh, namespace):
    namespace.kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce=baseline")
    said = refusal(dsh, namespace)
    assert "violates PodSecurity" in said and "enforce=privileged" in said


def test_a_quota(dsh, namespace):
    namespace.kubectl("create", "quota", "small", "--hard=limits.memory=1Gi,requests.cpu=1")
    eventually(lambda: namespace.items("quota")[0]["status"])
    said = refusal(dsh, namespace, memory="1Gi", cpu="900m")
    assert "exceeded quota" in said and "memory=" in said
    eventually(lambda: set(namespace.items("quota")[0]["status"]["used"].values()) == {"0"})
    assert dsh.output(SCRIPT, namespace.engine(memory="1Gi", cpu="900m", workers=1)) == "ran\n"


def test_the_documented_role_is_enough(dsh, namespace):
    namespace.kubectl("create", "-f-", input=ROLE, stdin=None)
    namespace.kubectl("create", "rolebinding", "dsh", "--role=dsh", "--user=developer")
    assert dsh.output(SCRIPT, namespace.engine("developer")) == "ran\n"
    assert namespace.items("jobs") == []
    without_exec = [rule for rule in namespace.items("roles")[0]["rules"] if "pods/exec" not in rule["resources"]]
    namespace.kubectl("patch", "role", "dsh", "--type=merge", "-p", json.dumps({"rules": without_exec}))
    assert "cannot enter the worker's pod" in refusal(dsh, namespace, context="developer")


@pytest.mark.parametrize("script", [SCRIPT, f"{SCRIPT} & {SCRIPT} & .wait"], ids=["alone", "in jobs"])
def test_ctrl_c_while_waiting_for_a_node(dsh, namespace, script):
    with dsh.start(namespace.engine(cpu=1000), "-c", script, start_new_session=True) as process:
        try:
            assert any(b"Insufficient cpu" in line for line in process.stderr)
            os.killpg(process.pid, signal.SIGINT)
            process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode in (130, -signal.SIGINT)
    assert namespace.items("jobs") == []
    assert namespace.becomes_empty()


def test_a_pod_that_never_starts_goes_when_dsh_is_killed(dsh, namespace):
    with dsh.start(namespace.engine(cpu=1000, workers=1), "-c", SCRIPT) as process:
        assert any(b"Insufficient cpu" in line for line in process.stderr)
        process.kill()
    [job] = namespace.items("jobs")
    assert (job["spec"]["activeDeadlineSeconds"], job["spec"]["ttlSecondsAfterFinished"]) == (360, 30)
    sooner = json.dumps({"spec": {"activeDeadlineSeconds": 1, "ttlSecondsAfterFinished": 1}})
    namespace.kubectl("patch", "job", job["metadata"]["name"], "--type=merge", "-p", sooner)
    assert namespace.becomes_empty()


def test_jobs_that_waited_for_a_start_share_its_failure(dsh, namespace):
    script = f"for n in 1 2 3 4 5; do {SCRIPT} & done; .wait"
    result = dsh.run(script, namespace.engine(image="nowhere:1", workers=1))
    assert result.status == 1 and "cannot pull nowhere:1" in result.stderr
    assert [event["reason"] for event in namespace.items("events")].count("SuccessfulCreate") == 1
