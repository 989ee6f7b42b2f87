"""The agent's own services, and those of the user that it was or was not given."""

from tests.agent.talk import ALPINE, sh, step

REDIS = "container | from redis"


def test_a_service_that_is_handed_over_is_the_users_own_and_others_are_out_of_reach(results):
    setup = f"""
    ctr=$({REDIS}); db=$($ctr | as-service)
    _hidden=$($ctr | as-service | with-hostname hidden | start)
    address=$($ctr | with-service-binding h $_hidden | with-exec awk '$2 == "h" {{ print $1 }}' /etc/hosts | stdout)
    ctr=$($ctr | with-env-variable HIDDEN "${{address%%[!0-9.]*}}")
    $ctr | with-service-binding db $db | with-exec redis-cli -h db set k theirs | sync
    """
    look = (
        "redis-cli -h db get k; grep -c hidden /etc/hosts; timeout 0.5 redis-cli -h $HIDDEN ping || echo $HIDDEN shut"
    )
    (answer,) = results(setup, ("ctr", step("with-service-binding", alias="db", service="db"), sh(look), "stdout"))
    assert "theirs\n0\n10.87.0.2 shut" in answer


def test_the_agent_runs_its_own_services_without_a_grant_and_the_user_can_reach_them(results):
    _, answer, refusal = results(
        f"ctr=$({REDIS})",
        ("ctr", step("as-service", args=["redis-server", "--protected-mode", "no"])),
        ("ctr", step("with-service-binding", alias="db", service="Service#1"), sh("redis-cli -h db incr n")),
        ("Service#1", "up"),
        after="$_ | with-exec redis-cli -h db incr n | stdout",
    )
    assert "1" in answer and "no network" not in answer and "--allow host-network" in refusal
    assert results.last.stdout.endswith("2\n")


def test_the_agent_cannot_name_a_host_for_the_users_steps(results):
    after = "x=$($ctr | as-service | start); $ctr | with-exec --no-cache cat /etc/hosts | stdout"
    chain = "db", step("with-hostname", hostname="mirror.example"), "start", "hostname"
    (answer,) = results(f"ctr=$({REDIS}); db=$($ctr | as-service)", chain, after=after)
    assert "mirror.example" in answer
    assert "service-" in results.last.stdout and "mirror.example" not in results.last.stdout


def test_what_holds_a_socket_or_a_server_of_the_host_is_withheld(results):
    setup = f"a=$({ALPINE} | with-unix-socket /s s); b=$({ALPINE} | with-service-binding h tcp://localhost:1)"
    for answer in results(setup, ("a", "platform"), ("b", "platform")):
        assert "linux/" not in answer
