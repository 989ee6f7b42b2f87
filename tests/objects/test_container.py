import pytest

ALPINE = "container | from alpine"


def test_configuration_reaches_the_command(dsh):
    script = f"""
    {ALPINE} | with-env-variable A 1 | with-env-variable B '${{A}}2' --expand | with-workdir /w | with-workdir sub |
      with-user nobody | with-entrypoint sh -c | with-default-args 'echo $B $PWD $(id -un)' |
      with-exec --use-entrypoint --args= | stdout
    """
    assert dsh.output(script) == "12 /w/sub nobody\n"


def test_standard_streams_and_redirects(dsh):
    script = f"""
    c=$({ALPINE} | with-exec --stdin abc --redirect-stdout /o/out --redirect-stderr /err sh -c 'cat; echo e >&2')
    $c | file /o/out | contents; $c | file /err | contents; $c | stdout
    $c | with-exec --redirect-stdin /o/out tr a-c A-C | stdout
    """
    assert dsh.output(script) == "abce\nabcABC"


def test_a_failed_command_gives_its_status_and_last_words(failure):
    error = failure(f"{ALPINE} | with-exec sh -c 'echo it broke >&2; exit 42' | stdout", status=42)
    assert "-c:1:27" in error
    assert "it broke" in error


def test_a_lazy_failure_points_at_the_stage_that_was_written(dsh):
    dsh.write("s.dsh", f"c=$({ALPINE} |\n  with-exec false)\n.echo reached\n$c | stdout\n")
    result = dsh("-q", "s.dsh")
    assert (result.stdout, result.status) == ("reached\n", 1)
    assert "s.dsh:2:3" in result.stderr


def test_expect(dsh, failure):
    assert dsh.output(f"{ALPINE} | with-exec --expect failure false | exit-code") == "1"
    assert "expected to fail" in failure(f"{ALPINE} | with-exec --expect failure true")


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        (f"{ALPINE} | with-exec 'echo hi'", 127, "sh -c"),
        ("container | with-exec ls", 127, "from IMAGE"),
        (f"{ALPINE} | stdout", 1, "no command has run"),
        (f"{ALPINE} | with-user ghost | with-exec true", 1, "no user `ghost`"),
        (f"{ALPINE} | with-env-variable A=1 2", 1, "two words"),
        (f"{ALPINE} | with-secret-variable A env://UNSET | with-exec true", 1, "env://UNSET"),
        (f"{ALPINE} | with-secret-variable A env://B | with-workdir '$A' --expand", 1, "secret variable"),
        (f"{ALPINE} | terminal", 1, "needs a terminal"),
        ("container | from missing-image", 1, "missing-image"),
        ("container | with-exposed-port 70000", 1, "not a port"),
        ("container | with-docker-healthcheck --interval 5 true", 1, "30s"),
    ],
)
def test_errors_name_the_cause(failure, script, status, words):
    assert words in failure(script, status=status)


def test_an_images_configuration_is_taken(dsh, registry):
    config = {
        "Env": ["A=1=2"],
        "WorkingDir": "/app",
        "User": "5",
        "Entrypoint": ["run"],
        "Cmd": ["now"],
        "Labels": {"l": "v"},
        "ExposedPorts": {"53/udp": {}},
        "Healthcheck": {"Test": ["CMD-SHELL", "up"], "Interval": 3_600_500_000_000},
    }
    registry.push_layers("configured", [], config)
    script = f"""
    c=$(container | with-env-variable KEPT k | from {registry.host}/configured)
    .echo $($c | env-variables | value) $($c | workdir) $($c | user) $($c | entrypoint) $($c | default-args)
    .echo $($c | label l) $($c | exposed-ports | protocol) $($c | docker-healthcheck | interval)
    """
    assert dsh.output(script) == "k 1=2 /app 5 run now\nv UDP 1h0m0.5s\n"


def test_a_volatile_variable_reruns_nothing(dsh):
    script = f"{ALPINE} | with-volatile-variable V $V | with-exec sh -c 'echo $V' | stdout"
    assert [dsh.output(script, env={"V": value}) for value in "12"] == ["1\n", "1\n"]


def test_writes_to_a_mount_stay_in_the_container(dsh):
    dsh.write("src/a", "1")
    script = f"""
    c=$({ALPINE} | with-mounted-directory /src src | with-mounted-file /f src/a |
      with-exec sh -c 'echo 2 >> /src/a; echo 3 >> /f')
    $c | file /src/a | contents; $c | with-exec cat /f | stdout; $c | rootfs | exists src
    """
    assert dsh.output(script) == "12\n13\nfalse"
    assert (dsh.folder / "src/a").read_text() == "1"


def test_cache_volumes_belong_to_their_project(dsh):
    script = (
        f"{ALPINE} | with-mounted-cache /c key | with-exec --no-cache sh -c 'echo x >> /c/n; wc -l < /c/n' | stdout"
    )
    other = dsh.write("other/.git/HEAD", "").parent.parent
    counts = [dsh.output(script), dsh.output(script), dsh.output(script, cwd=other)]
    assert counts == ["1\n", "2\n", "1\n"]


def test_text_converts_to_objects(dsh):
    dsh.write("d/f", "hi")
    script = "address alpine | container | with-directory /d d | with-file /g ./d/f | with-exec cat /d/f /g | stdout"
    assert dsh.output(script) == "hihi"
